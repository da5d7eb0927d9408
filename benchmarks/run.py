"""Citewell against Haystack and GPTCache, with the same models and data: `make bench`. Exits 1 on a missed target."""

import argparse
import json
import math
import re
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, batched, groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import peer
import urllib3
from sets import load_gate_sets, load_search_sets
from timing import (
    COMMAND,
    ROUND_COUNT,
    Target,
    compute_median_ms,
    create_environment,
    measure_process,
    open_warm_workspace,
    report_targets,
    run_server,
    time_call,
)

from citewell import Citewell
from citewell.core.settings import load_settings
from citewell.text.normalization import extract_alphanumerics

MAX_ERROR_RATE = 0.02
BATCH_SIZE = 10  # questions; the systems alternate by batch, so that a change in the machine's speed affects both
GATE_SAMPLE_FACTOR = 8


def time_alternately(ask_citewell, ask_peer, rows):
    """Return, for Citewell and for the peer, the (seconds, result) of each question. `ask_peer` times itself."""
    ask_peer("휴가 leave")  # its first call is slower
    own_results, peer_results = [], []
    for batch in batched(rows, BATCH_SIZE, strict=False):
        own_results += [time_call(ask_citewell, row["question"]) for row in batch]
        peer_results += [ask_peer(row["question"]) for row in batch]
    return own_results, peer_results


def count_correct_at_best_threshold(hits):
    """`hits` are (similarity, is_correct). The threshold is chosen on the same data, within MAX_ERROR_RATE."""
    groups = groupby(sorted(hits, reverse=True), lambda hit: hit[0])
    levels = [[is_correct for _, is_correct in group] for _, group in groups]
    counts = zip(accumulate(map(sum, levels)), accumulate(map(len, levels)), strict=True)
    return max((correct for correct, served in counts if served - correct <= MAX_ERROR_RATE * served), default=0)


def is_gold(source, gold):
    """A peer's provision is a heading, which starts with the key."""
    return (
        source["document"] == gold["document"]
        and ("provision" not in gold or re.match(rf"{re.escape(gold['provision'])}(?![의\d])", source["provision"]))
        and extract_alphanumerics(gold.get("quote", "")) in extract_alphanumerics(source["text"])
    )


def compute_hit_rate(rows, source_lists):
    pairs = zip(rows, source_lists, strict=True)
    hits = (any(is_gold(source, gold) for source in sources for gold in row["gold"]) for row, sources in pairs)
    return sum(hits) / len(rows)


def measure_request_rate(*wrk_arguments):
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d4s", *wrk_arguments], text=True)
    assert "Non-2xx" not in report and "errors" not in report, report
    return float(re.search(r"Requests/sec:\s*(\S+)", report)[1])


@dataclass(frozen=True, kw_only=True)
class IndexedCorpus:
    """One corpus, indexed by Citewell and by Haystack."""

    home: Path
    peer_store: Path
    own_seconds: float
    peer_seconds: float
    peer_embedded_share: float


class Comparison:
    """Each `compare_` method prints its measurements and yields its targets."""

    def __init__(self, options, temporary_directory, exit_stack):
        self._options, self._directory, self._settings = options, temporary_directory, load_settings()
        self._search_sets = load_search_sets(options.data, temporary_directory, options.seed)
        self._get_peer = cache(lambda module: exit_stack.enter_context(peer.start_peer(module, self._settings)))
        self._get_corpus = cache(self._index_corpus)

    def compare_instant_answers(self):
        gptcache, all_outcomes = self._get_peer("peer_cache"), []
        for gate_set in load_gate_sets(self._options.data, self._directory, self._options.seed):
            name, rows = gate_set.name, gate_set.held_out[: GATE_SAMPLE_FACTOR * self._options.sample]
            gptcache("load_bank", self._directory / f"cache-{name}", gate_set.bank)
            with open_warm_workspace(self._directory / f"gate-{name}") as citewell:
                gate_set.load_into(citewell)
                own_results, peer_results = time_alternately(
                    partial(citewell.ask, instant_only=True), partial(gptcache, "find_nearest_entry"), rows
                )
            outcomes = [
                reply.entry == row["entry"] for row, (_, reply) in zip(rows, own_results, strict=True) if reply.entry
            ]
            peer_hits = [
                (score, entry == row["entry"]) for row, (_, (entry, score)) in zip(rows, peer_results, strict=True)
            ]
            _, default_threshold = gptcache("get_default_threshold")
            peer_outcomes = [is_correct for score, is_correct in peer_hits if score >= default_threshold]
            peer_best_count = count_correct_at_best_threshold(peer_hits)
            # A stored phrasing skips the models, so it is not timed.
            own_ms = compute_median_ms(
                seconds for seconds, reply in own_results if reply.path == "instant" and len(reply.checks) == 3
            )
            peer_ms = compute_median_ms(seconds for seconds, _ in peer_results)
            print(
                f"instant, {name}, {sum(bool(row['entry']) for row in rows)} of {len(rows)} answerable: "
                f"{own_ms:.1f} ms, {sum(outcomes)} right, {outcomes.count(False)} wrong; GPTCache {peer_ms:.1f} ms, "
                f"{sum(peer_outcomes)} right, {peer_outcomes.count(False)} wrong at {default_threshold}, "
                f"or {peer_best_count} right at its best for 2% wrong"
            )
            all_outcomes += outcomes
            yield Target(name=f"instant answer, {name}: times faster", value=peer_ms / own_ms, minimum=2)
            correct_ratio = sum(outcomes) / peer_best_count if peer_best_count else math.inf if any(outcomes) else 0
            yield Target(name=f"instant answer, {name}: times the right answers", value=correct_ratio, minimum=2)
        error_rate = all_outcomes.count(False) / max(1, len(all_outcomes))
        yield Target(name="instant answer: share wrong", value=error_rate, maximum=MAX_ERROR_RATE)

    def compare_quoted_answers(self):
        haystack = self._get_peer("peer_search")
        for search_set in self._search_sets:
            name, rows = search_set.name, search_set.questions[: self._options.sample]
            corpus = self._get_corpus(search_set.directory)
            haystack("load_store", corpus.peer_store)
            with Citewell(home=corpus.home) as citewell:
                own_hit_rate = compute_hit_rate(rows, [[*map(vars, citewell.search(row["question"]))] for row in rows])
                own_results, peer_results = time_alternately(citewell.ask, partial(haystack, "search"), rows)
            own_ms = compute_median_ms(seconds for seconds, _ in own_results)
            peer_ms = compute_median_ms(seconds for seconds, _ in peer_results)
            peer_hit_rate = compute_hit_rate(rows, [sources for _, sources in peer_results])
            print(
                f"quoted, {name}, {len(rows)} questions: {own_ms:.0f} ms, hit@5 {own_hit_rate:.3f}; "
                f"Haystack {peer_ms:.0f} ms, hit@5 {peer_hit_rate:.3f}"
            )
            yield Target(name=f"quoted answer, {name}: times faster", value=peer_ms / own_ms, minimum=3)
            yield Target(name=f"quoted answer, {name}: hit@5", value=own_hit_rate, minimum=peer_hit_rate)

    def compare_first_sync(self):
        """The peer truncates long passages, so throughput counts only the text that is embedded."""
        for directory in dict.fromkeys(search_set.directory for search_set in self._search_sets):
            corpus = self._get_corpus(directory)
            speedup = corpus.peer_seconds / corpus.own_seconds
            print(
                f"sync, {directory.name}: {corpus.own_seconds:.1f} s; Haystack {corpus.peer_seconds:.1f} s "
                f"({speedup:.2f}x), embedding {corpus.peer_embedded_share:.0%} of the text"
            )
            yield Target(
                name=f"first sync, {directory.name}: times the text embedded a second",
                value=speedup / corpus.peer_embedded_share,
                minimum=3,
            )

    def compare_cached_answers(self):
        search_set, script_file = self._search_sets[0], self._directory / "ask.lua"
        body = {"question": search_set.questions[0]["question"]}
        script_file.write_text(
            f'wrk.method, wrk.body = "POST", [[{json.dumps(body)}]]\nwrk.headers["Content-Type"] = "application/json"'
        )
        with run_server(self._get_corpus(search_set.directory).home) as url:
            urllib3.request("POST", f"{url}/api/ask", json=body, timeout=60)  # fills the cache
            rounds = [
                (measure_request_rate("-s", script_file, f"{url}/api/ask"), measure_request_rate(f"{url}/healthz"))
                for _ in range(ROUND_COUNT)
            ]
        answer_rate, baseline_rate = map(max, zip(*rounds, strict=True))
        print(f"cached, {search_set.name}: {answer_rate:.0f} answers a second; the empty route {baseline_rate:.0f}")
        yield Target(
            name="cached answer over HTTP: share of the empty route's throughput",
            value=answer_rate / baseline_rate,
            minimum=0.6,
        )

    def compare_start_up(self):
        search_set = self._search_sets[0]
        corpus, question = self._get_corpus(search_set.directory), search_set.questions[0]["question"]
        peer_command_line = peer.build_command_line(
            "peer_search", self._settings, ["load_store", str(corpus.peer_store)], ["search", question]
        )
        rounds = [
            (
                measure_process([COMMAND, "ask", question], create_environment(corpus.home)),
                measure_process(peer_command_line, peer.ENVIRONMENT | {"HF_HUB_OFFLINE": "1"}),
            )
            for _ in range(ROUND_COUNT)
        ]
        (own_seconds, own_mb, _), (peer_seconds, peer_mb, _) = map(min, zip(*rounds, strict=True))
        print(
            f"start, {search_set.name}: {own_seconds:.1f} s, {own_mb:.0f} MB; "
            f"Haystack {peer_seconds:.1f} s, {peer_mb:.0f} MB"
        )
        yield Target(name="warm start to first answer: times faster", value=peer_seconds / own_seconds, minimum=3)
        yield Target(name="warm start to first answer: share of the memory", value=own_mb / peer_mb, maximum=2 / 3)

    def _index_corpus(self, directory):
        """Both systems load their models before the timer starts."""
        home, peer_store = self._directory / f"home-{directory.name}", self._directory / f"{directory.name}.json"
        with open_warm_workspace(home) as citewell:
            own_seconds, _ = time_call(citewell.sync, directory)
        haystack = self._get_peer("peer_search")
        haystack("prepare_indexing")
        peer_seconds, _ = haystack("index_directory", directory)
        haystack("save_store", peer_store)
        return IndexedCorpus(
            home=home,
            peer_store=peer_store,
            own_seconds=own_seconds,
            peer_seconds=peer_seconds,
            peer_embedded_share=haystack("compute_embedded_share")[1],
        )


ROWS = {
    "instant": Comparison.compare_instant_answers,
    "quoted": Comparison.compare_quoted_answers,
    "sync": Comparison.compare_first_sync,
    "cached": Comparison.compare_cached_answers,
    "start": Comparison.compare_start_up,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="a data directory; by default, the example is used")
    parser.add_argument("--row", choices=ROWS, action="append", help="only this row; it may be repeated")
    parser.add_argument("--sample", type=int, default=50, help="searches per set; the gate gets eight times as many")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as directory, ExitStack() as exit_stack:
        comparison = Comparison(options, Path(directory), exit_stack)
        report_targets([target for row in options.row or ROWS for target in ROWS[row](comparison)])


if __name__ == "__main__":
    main()
