"""64 clients ask a mix of questions while a document changes; then a burst overloads the server. Linux only."""

import argparse
import json
import random
import re
import shutil
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3
from timing import ROOT, Target, compute_median_ms, report_targets, run_server, time_call

from citewell import Citewell

CLIENT_COUNT, BURST_SIZE, EDIT_INTERVAL_SECONDS = 64, 400, 10
EDITED_DOCUMENT_QUESTION = "How many parking permits does a team get?"


class LoadTest:
    def __init__(self, pool, directory, citewell):
        self._pool, self._edited_file, self._citewell = pool, directory / "parking.md", citewell
        golden_lines = (ROOT / "examples/golden.jsonl").read_text("utf-8").splitlines()
        self._questions, self._counter = [json.loads(line)["question"] for line in golden_lines], count()
        self.durations_by_path, self.fault_counts, self.memory_samples_mb = defaultdict(list), Counter(), []
        self.edit_count = 0
        self._edit_document()

    def run_steady_load(self, duration_seconds):
        deadline = time.monotonic() + duration_seconds
        with ThreadPoolExecutor(CLIENT_COUNT) as executor:
            futures = [executor.submit(self._run_client, seed, deadline) for seed in range(CLIENT_COUNT)]
            while time.monotonic() + EDIT_INTERVAL_SECONDS < deadline:
                time.sleep(EDIT_INTERVAL_SECONDS)
                self._sample_memory()
                self._edit_document()
        for future in futures:
            future.result()

    def run_burst(self):
        """Return the seconds that each refused request took."""
        with ThreadPoolExecutor(BURST_SIZE) as executor:
            results = list(
                executor.map(self._post_question, [self._create_unique_question() for _ in range(BURST_SIZE)])
            )
        self.fault_counts["errors"] += sum(response.status not in (200, 429, 503) for _, response in results)
        return [seconds for seconds, response in results if response.status != 200]

    def _run_client(self, seed, deadline):
        generator = random.Random(seed)
        while time.monotonic() < deadline:
            synced_value = self.edit_count
            candidates = [EDITED_DOCUMENT_QUESTION, generator.choice(self._questions), self._create_unique_question()]
            (question,) = generator.choices(candidates, weights=[2, 7, 1])
            seconds, response = self._post_question(question)
            if response.status != 200:
                self.fault_counts["errors"] += 1
                continue
            reply = response.json()
            is_search = reply["path"] != "cache" and any(check["name"] == "relevance" for check in reply["checks"])
            self.durations_by_path["searched" if is_search else reply["path"]].append(seconds)
            if question == EDITED_DOCUMENT_QUESTION:
                answered_value = int(re.search(r"gets (\d+) parking", reply["answer"])[1])
                self.fault_counts["stale answers"] += answered_value < synced_value

    def _edit_document(self):
        self._edited_file.write_text(f"# Parking permits\nEach team gets {self.edit_count + 1} parking permits.")
        self._citewell.sync()
        self.edit_count += 1

    def _post_question(self, question):
        return time_call(lambda: self._pool.request("POST", "/api/ask", json={"question": question}, retries=False))

    def _create_unique_question(self):
        index = next(self._counter)
        return f"{self._questions[index % len(self._questions)]} ({index})"

    def _sample_memory(self):
        metrics = self._pool.request("GET", "/metrics").data.decode()
        resident_bytes = float(re.search(r"^process_resident_memory_bytes (\S+)", metrics, re.MULTILINE)[1])
        self.memory_samples_mb.append(resident_bytes / 2**20)


def report_results(load_test, refusal_durations):
    durations_by_path, memory_samples = load_test.durations_by_path, load_test.memory_samples_mb
    for path, durations in durations_by_path.items():
        median_ms, p95_ms = compute_median_ms(durations), 1000 * statistics.quantiles(durations, n=20)[-1]
        print(f"{path:9}{len(durations):7} replies, median {median_ms:7.1f} ms, 95% within {p95_ms:7.1f} ms")
    print(f"{load_test.edit_count} edits. Memory in MB:", *map(round, memory_samples))
    print(
        f"{len(refusal_durations)} of {BURST_SIZE} searches at once were refused, "
        f"in a median of {compute_median_ms(refusal_durations):.0f} ms"
    )
    search_ms = compute_median_ms(durations_by_path["searched"])
    memory_growth = memory_samples[-1] / memory_samples[len(memory_samples) // 2]
    targets = [Target(name=name, value=load_test.fault_counts[name], maximum=0) for name in ("errors", "stale answers")]
    targets.append(Target(name="memory at the end, against half-way", value=memory_growth, maximum=1.05))
    for path in ("cache", "instant"):
        ratio = compute_median_ms(durations_by_path[path]) / search_ms
        targets.append(Target(name=f"{path}, against a search", value=ratio, maximum=0.1))
    report_targets(targets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    with TemporaryDirectory() as directory, Citewell(home=Path(directory, "home")) as citewell:
        documents_directory = Path(shutil.copytree(ROOT / "examples/handbook", Path(directory, "documents")))
        citewell.sync(documents_directory)
        citewell.bank.import_file(ROOT / "examples/bank.jsonl")
        citewell.golden.import_file(ROOT / "examples/golden.jsonl")
        with run_server(citewell.settings.home) as url, urllib3.connection_from_url(url, maxsize=BURST_SIZE) as pool:
            load_test = LoadTest(pool, documents_directory, citewell)
            load_test.run_steady_load(options.seconds)
            refusal_durations = load_test.run_burst()
    report_results(load_test, refusal_durations)


if __name__ == "__main__":
    main()
