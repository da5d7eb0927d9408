"""How a sync and a question grow with the corpus. Exits 1 if ten times the size costs over 12x or 2x."""

import argparse
import json
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sets import load_search_sets, multiply_corpus
from timing import Target, compute_median_ms, measure_process, open_warm_workspace, report_targets, time_call

from citewell import Citewell
from citewell.text.passages import split_passages

QUESTION_COUNT = 60


@dataclass(frozen=True, kw_only=True)
class Measurement:
    sync_seconds: float
    question_ms: float
    passage_count: int
    chunk_count: int


def time_sync(home, directory):
    with open_warm_workspace(home) as citewell:
        seconds, report = time_call(citewell.sync, directory)
        documents = [file.relative_to(directory).as_posix() for file in Path(directory).rglob("*.md")]
        provisions = (provision for document in documents for provision in citewell.show(document))
        passage_count = sum(len(split_passages(provision.text)) for provision in provisions)
    return seconds, passage_count, report.provisions, report.embedded


def time_questions(home, *questions):
    with Citewell(home=home) as citewell:
        citewell.warm_up()
        return compute_median_ms(time_call(citewell.ask, question)[0] for question in questions)


def run_step_in_subprocess(step, *arguments):
    """Return the step's result and the subprocess's peak megabytes."""
    _, peak_mb, output = measure_process([sys.executable, __file__, "--step", step, *arguments])
    return json.loads(output), peak_mb


def measure_corpus(search_set, factor, temporary_directory):
    home = temporary_directory / f"home-{factor}"
    directory = multiply_corpus(search_set.directory, factor, temporary_directory / f"corpus-{factor}")
    (sync_seconds, passage_count, provision_count, chunk_count), sync_mb = run_step_in_subprocess(
        "sync", home, directory
    )
    questions = [row["question"] for row in search_set.questions[:QUESTION_COUNT]]
    question_ms, question_mb = run_step_in_subprocess("ask", home, *questions)
    print(
        f"{factor}x, {provision_count} provisions, {passage_count} passages, {chunk_count} chunks embedded: "
        f"sync {sync_seconds:.1f} s in {sync_mb:.0f} MB; a question {question_ms:.0f} ms in {question_mb:.0f} MB",
        flush=True,
    )
    return Measurement(
        sync_seconds=sync_seconds, question_ms=question_ms, passage_count=passage_count, chunk_count=chunk_count
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="a data directory; by default, the example is used")
    parser.add_argument("--passages", type=int, help="also report a corpus of this many, such as 100000")
    parser.add_argument("--corpus", type=Path, help="a directory of Markdown, instead of the first set's")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        search_set = load_search_sets(options.data, temporary_directory := Path(directory), seed=0)[0]
        search_set = replace(search_set, directory=options.corpus or search_set.directory)
        small, large = (measure_corpus(search_set, factor, temporary_directory) for factor in (1, 10))
        if (factor := math.ceil((options.passages or 0) / small.passage_count)) > 10:
            measure_corpus(search_set, factor, temporary_directory)
    prefix = "ten times the size: times the"
    report_targets(
        [
            # A lower ratio means that the copies were deduplicated, which invalidates the other two.
            Target(name=f"{prefix} chunks embedded", value=large.chunk_count / small.chunk_count, minimum=9.5),
            Target(name=f"{prefix} cost of a question", value=large.question_ms / small.question_ms, maximum=2),
            Target(name=f"{prefix} cost of a sync", value=large.sync_seconds / small.sync_seconds, maximum=12),
        ]
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--step", step, *arguments]:
            print(json.dumps({"sync": time_sync, "ask": time_questions}[step](*arguments)))
        case _:
            main()
