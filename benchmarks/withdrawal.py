"""Measures the time from saving a file to the withdrawal of its old answer, in a server that is calibrating.

    python benchmarks/withdrawal.py [DIRECTORY]

It runs on the example, and then on a copy of DIRECTORY, which holds statutes in Markdown.
"""

import argparse
import os
import shutil
import statistics
import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3
from timing import ROOT, Target, report_targets, run_server

from citewell import Citewell
from citewell.core.errors import BusyError

EXAMPLES = ROOT / "examples"
SAVE_COUNT = 5
GENERATED_ENTRY_COUNT = 100
NEW_GOLDEN_ROW_COUNT = 300  # for each save, so that the calibration outlasts the withdrawal
MAX_WITHDRAWAL_SECONDS = 2.0
POLL_SECONDS, TIMEOUT_SECONDS = 0.02, 600
PHRASINGS = ("{} 규정이 어떻게 되나요?", "{}에 대해 알려 주세요", "{} 기준", "{} 내용이 궁금합니다")


@dataclass(frozen=True, kw_only=True)
class Measurement:
    withdrawal_seconds: float  # until the first request that does not get the entry is sent
    reply_seconds: float  # until the first reply without the entry has arrived
    was_calibrating: bool  # at the save and at the withdrawal


def build_entry(provision):
    topic = f"{provision.document_title} {provision.provision} {provision.title}"
    return {
        "id": f"provision-{provision.id}",
        "questions": [phrasing.format(topic) for phrasing in PHRASINGS],
        "answer": "규정에서 정한 바에 따릅니다.",
        "sources": [{"document": provision.document, "provision": provision.provision}],
    }


def build_workspace(citewell, directory, *, is_example):
    """Return the provisions to amend. They are in the largest file, which takes longest to parse and store."""
    citewell.sync(directory)
    file = max(directory.glob("*.md"), key=lambda path: path.stat().st_size)
    text = file.read_text("utf-8")
    provisions = [
        provision
        for provision in citewell.show(file.name)
        if provision.title and text.count(get_anchor(provision)) == 1
    ]
    amended = provisions[len(provisions) // 2 :][:SAVE_COUNT]
    if is_example:
        citewell.bank.import_file(EXAMPLES / "bank.jsonl")
        citewell.golden.import_file(EXAMPLES / "golden.jsonl")
    entries = [
        build_entry(provision) for provision in {*amended, *provisions[: 0 if is_example else GENERATED_ENTRY_COUNT]}
    ]
    citewell.bank.add(entries)
    if not is_example:
        rows = [{"question": f"{entry['questions'][2]} 좀 설명해 줘", "entry": entry["id"]} for entry in entries]
        citewell.golden.add([*rows, {"question": "구내식당 메뉴", "entry": None}])
    return amended


def get_anchor(provision):
    return provision.text[-20:]


def is_calibrating(citewell):
    try:
        with citewell.workspace.try_lock("calibrating"):
            return False
    except BusyError:
        return True


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition was still false after {TIMEOUT_SECONDS} s")
        time.sleep(POLL_SECONDS)


def start_calibration(citewell, prefix):
    """Add golden rows without calibrating, which leaves that to the server."""
    golden = citewell.workspace.golden
    template = next(row for row in golden.list_all() if row.entry is None)
    with citewell.publisher.transaction():
        for index in range(NEW_GOLDEN_ROW_COUNT):
            question = f"{prefix} 회의실 {index}호는 누가 예약하나요?"
            golden.put(question, replace(template, question=question))
    wait_until(lambda: is_calibrating(citewell))


def measure_save(citewell, pool, directory, provision):
    entry, file, anchor = build_entry(provision), directory / provision.document, get_anchor(provision)

    def is_served():
        response = pool.request("POST", "/api/ask", json={"question": entry["questions"][0]})
        assert response.status == 200, response.data
        return response.json()["entry"] == entry["id"]

    wait_until(is_served)
    start_calibration(citewell, provision.provision)
    new_text = file.read_text("utf-8").replace(anchor, f"{anchor} 다만, 수습 기간에는 적용하지 않는다.")
    start_time = last_served_time = time.perf_counter()
    file.write_text(new_text, "utf-8")
    # The first reply without the entry needs a search, so its arrival is later than the withdrawal.
    while is_served():
        last_served_time = time.perf_counter()
        if last_served_time - start_time > TIMEOUT_SECONDS:
            raise TimeoutError(f"{entry['id']} was still served after {TIMEOUT_SECONDS} s")
        time.sleep(POLL_SECONDS)
    reply_time, was_calibrating = time.perf_counter(), is_calibrating(citewell)
    return Measurement(
        withdrawal_seconds=last_served_time + POLL_SECONDS - start_time,
        reply_seconds=reply_time - start_time,
        was_calibrating=was_calibrating,
    )


def measure_directory(name, source, *, is_example):
    with TemporaryDirectory() as temporary_directory, Citewell(home=Path(temporary_directory, "home")) as citewell:
        directory = Path(temporary_directory, "documents")
        shutil.copytree(source, directory, copy_function=shutil.copyfile)
        directory.chmod(0o700)
        provisions = build_workspace(citewell, directory, is_example=is_example)
        with run_server(citewell.settings.home) as url, urllib3.connection_from_url(url) as pool:
            measurements = [measure_save(citewell, pool, directory, provision) for provision in provisions]
    for label, values in (
        ("withdrawal", [measurement.withdrawal_seconds for measurement in measurements]),
        ("first reply without it", [measurement.reply_seconds for measurement in measurements]),
    ):
        print(f"{name}: {label}: median {statistics.median(values):.2f} s, maximum {max(values):.2f} s", flush=True)
    print(f"{name}: load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)
    slowest_seconds = max(measurement.withdrawal_seconds for measurement in measurements)
    calibrating_count = sum(measurement.was_calibrating for measurement in measurements)
    return [
        Target(
            name=f"{name}: longest time from save to withdrawal, s",
            value=slowest_seconds,
            maximum=MAX_WITHDRAWAL_SECONDS,
        ),
        Target(name=f"{name}: saves during a calibration", value=calibrating_count, minimum=SAVE_COUNT),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help="statutes in Markdown")
    directory = parser.parse_args().directory
    targets = measure_directory("example", EXAMPLES / "handbook", is_example=True)
    report_targets(targets + (measure_directory("statutes", directory, is_example=False) if directory else []))


if __name__ == "__main__":
    main()
