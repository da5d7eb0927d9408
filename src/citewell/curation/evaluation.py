"""`citewell evaluate`: asks every golden question, and checks recall and the instant answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import CitewellError
from citewell.core.progress import track_progress
from citewell.core.records import GoldenRow
from citewell.gate.thresholds import MAX_ERROR_RATE
from citewell.retrieval.evaluation import RECALL_DEPTH, measure_recall


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    rows: int
    recall_at_10: float | None  # None if no row has a source
    paths: dict[str, float]
    wrong_instant: list[str]
    answerable_declined: float | None
    unanswerable_declined: float | None
    failures: list[str]


def evaluate_golden_rows(rows: Sequence[GoldenRow], pipeline: AnswerPipeline, min_recall: float) -> Evaluation:
    """Nothing is logged or cached."""
    if not rows:
        raise CitewellError("There are no golden rows to evaluate; run `citewell golden import FILE`")
    snapshot = pipeline.get_snapshot()
    results = [
        (row, pipeline.compute_reply(row.question, snapshot, FULL_SCOPE))
        for row in track_progress(rows, len(rows), "Evaluating")
    ]
    recall = measure_recall(
        lambda question, top: pipeline.search_snapshot(question, snapshot, FULL_SCOPE, top),
        {row.question: {pin.provision for pin in row.pins} for row in rows if row.pins},
    )
    path_counts = Counter(reply.path for _, reply in results)
    wrong_questions = [row.question for row, reply in results if reply.entry not in (None, row.entry)]
    failures = []
    if recall is not None and recall < min_recall:
        failures.append(f"recall@{RECALL_DEPTH} is {recall:.1%}, under {min_recall:.0%}")
    if len(wrong_questions) > MAX_ERROR_RATE * path_counts["instant"]:
        failures.append(f"{len(wrong_questions)} of {path_counts['instant']} instant answers are wrong")

    def compute_abstention_rate(is_answerable: bool) -> float | None:
        outcomes = [reply.path == "none" for row, reply in results if row.answerable is is_answerable]
        return sum(outcomes) / len(outcomes) if outcomes else None

    return Evaluation(
        rows=len(rows),
        recall_at_10=recall,
        paths={str(path): count / len(rows) for path, count in path_counts.most_common()},
        wrong_instant=wrong_questions,
        answerable_declined=compute_abstention_rate(True),
        unanswerable_declined=compute_abstention_rate(False),
        failures=failures,
    )
