"""Pure checks for conditions that need an operator. A check on questions requires a minimum sample size."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

from citewell.answer.log import QuestionRecord
from citewell.core.messages import Message
from citewell.curation.mining import is_unanswered, list_instant_answers
from citewell.publish.calibrator import GateChange
from citewell.publish.failures import Failure
from citewell.publish.replacements import Replacement

LOG_WINDOW = timedelta(days=30)
UNANSWERED_WINDOW = timedelta(days=7)
MAX_SCAN_AGE = timedelta(hours=24)
MIN_SAMPLE_SIZE = 30
MAX_RECENT_SAMPLE_SIZE = 500
MAX_UNANSWERED_RATE = 0.15
MIN_MARGIN_RATIO = 0.5  # of the recent margin over the match threshold to the baseline margin
MAX_REASK_RATIO = 1.5  # of the recent re-ask rate to the baseline rate
SIGNIFICANCE_LEVEL = 0.01
MAX_DEAD_RATE = 0.1
MIN_DEAD_COUNT = 5
MAX_LISTED_FILES = 5


@dataclass(frozen=True, kw_only=True)
class Problem:
    cause: str
    message: str


@dataclass(frozen=True, kw_only=True)
class HealthInputs:
    now: datetime
    scanned_at: datetime | None
    unreadable_since: datetime | None = None
    questions: Sequence[QuestionRecord] = ()  # within LOG_WINDOW, oldest first
    match_threshold: float | None = None
    gate_change: GateChange | None = None
    live_count: int = 0
    dead_count: int = 0
    refused_documents: Sequence[str] = ()
    index_problem: str | None = None
    model_problems: Sequence[str] = ()
    failure: Failure | None = None
    unsynced_documents: Sequence[str] = ()
    full_directory: Path | None = None  # the home, if its disk is full
    hidden_replacements: Sequence[Replacement] = ()


def find_problems(inputs: HealthInputs) -> list[Problem]:
    return [Problem(cause=cause, message=message) for cause, check in _CHECKS.items() for message in check(inputs)]


def _check_unanswered_rate(inputs: HealthInputs) -> Iterator[Message]:
    cutoff_time = (inputs.now - UNANSWERED_WINDOW).timestamp()
    outcomes = [is_unanswered(record) for record in inputs.questions if record.asked_at > cutoff_time]
    if len(outcomes) >= MIN_SAMPLE_SIZE and (rate := sum(outcomes) / len(outcomes)) > MAX_UNANSWERED_RATE:
        yield Message(
            "{rate:.0%} of the last week's {count} questions got no answer; the limit is {limit:.0%}.",
            rate=rate,
            count=len(outcomes),
            limit=MAX_UNANSWERED_RATE,
        )


def _check_match_margin(inputs: HealthInputs) -> Iterator[Message]:
    scores = [record.scores["match"] for record in inputs.questions if record.entry and "match" in record.scores]
    if inputs.match_threshold is None or not (samples := _split_baseline_and_recent(scores)):
        return
    baseline_margin, recent_margin = (median(sample) - inputs.match_threshold for sample in samples)
    if baseline_margin > 0 and recent_margin < MIN_MARGIN_RATIO * baseline_margin:
        yield Message(
            "Instant scores are sinking: "
            "their median margin over the threshold was {baseline:.2f} and is {recent:.2f}.",
            baseline=baseline_margin,
            recent=recent_margin,
        )


def _check_reask_rate(inputs: HealthInputs) -> Iterator[Message]:
    if not (
        samples := _split_baseline_and_recent([is_missed for _, is_missed in list_instant_answers(inputs.questions)])
    ):
        return
    baseline, recent = samples
    baseline_rate, recent_rate = sum(baseline) / len(baseline), sum(recent) / len(recent)
    smoothed_rate = (sum(baseline) + 1) / (len(baseline) + 2)  # Laplace smoothing, so that it is never 0
    p_value = _compute_binomial_tail(sum(recent), len(recent), smoothed_rate)
    if recent_rate > MAX_REASK_RATIO * baseline_rate and p_value < SIGNIFICANCE_LEVEL:
        yield Message(
            "Re-asks after instant answers have risen from {baseline:.0%} to {recent:.0%}.",
            baseline=baseline_rate,
            recent=recent_rate,
        )


def _check_dead_entries(inputs: HealthInputs) -> Iterator[Message]:
    total = inputs.dead_count + inputs.live_count
    if inputs.dead_count >= MIN_DEAD_COUNT and inputs.dead_count > MAX_DEAD_RATE * total:
        yield Message(
            "{dead} of {total} entries are dead: their provisions have changed.", dead=inputs.dead_count, total=total
        )


def _check_gate(inputs: HealthInputs) -> Iterator[Message]:
    if (change := inputs.gate_change) and not change.open:
        yield Message("The gate closed at {time}. {verdict}", time=_format_time(change.at), verdict=change.verdict)


def _check_last_scan(inputs: HealthInputs) -> Iterator[Message]:
    if inputs.unreadable_since:
        yield Message(
            "The sync is overdue: the directory has been unreadable since {time}.",
            time=_format_time(inputs.unreadable_since),
        )
    elif not inputs.scanned_at:
        yield Message("The sync is overdue: no directory has been synced yet.")
    elif inputs.now - inputs.scanned_at > MAX_SCAN_AGE:
        yield Message(
            "The sync is overdue: the directory was last read at {time}.", time=_format_time(inputs.scanned_at)
        )


def _check_refused_files(inputs: HealthInputs) -> Iterator[Message]:
    if documents := inputs.refused_documents:
        yield Message("Refused files ({count}): {names}", count=len(documents), names=_format_names(documents))


def _check_failure(inputs: HealthInputs) -> Iterator[Message]:
    if (failure := inputs.failure) and not inputs.unreadable_since:  # "overdue-sync" reports an unreadable directory
        yield Message(
            "Changes have not been published since {time}. {reason}",
            time=_format_time(failure.since),
            reason=failure.reason,
        )


def _check_unsynced_files(inputs: HealthInputs) -> Iterator[Message]:
    if documents := inputs.unsynced_documents:
        yield Message(
            "Files that have changed since the last sync ({count}): {names}",
            count=len(documents),
            names=_format_names(documents),
        )


def _check_disk(inputs: HealthInputs) -> Iterator[Message]:
    if inputs.full_directory:
        yield Message("The disk that holds {directory} is full.", directory=inputs.full_directory)


def _check_hidden_versions(inputs: HealthInputs) -> Iterator[Message]:
    for replacement in inputs.hidden_replacements:
        yield Message(
            "{new} has replaced {old}, but path rules hide it from some who could read {old}. "
            "They now get no answer from either.",
            new=replacement.new_document,
            old=replacement.old_document,
        )


def _split_baseline_and_recent[Item](items: list[Item]) -> tuple[list[Item], list[Item]] | None:
    """Split by count rather than by date, so that both samples are large enough at any traffic level."""
    recent_size = min(max(len(items) // 3, MIN_SAMPLE_SIZE), MAX_RECENT_SAMPLE_SIZE)
    return (items[:-recent_size], items[-recent_size:]) if len(items) >= 2 * MIN_SAMPLE_SIZE else None


def _compute_binomial_tail(min_count: int, trial_count: int, rate: float) -> float:
    """Return P(X >= min_count). It avoids SciPy, whose import would slow every scheduled `status --check`."""
    return math.fsum(
        math.comb(trial_count, count) * rate**count * (1 - rate) ** (trial_count - count)
        for count in range(min_count, trial_count + 1)
    )


def _format_names(documents: Sequence[str]) -> str:
    return ", ".join(documents[:MAX_LISTED_FILES]) + (", …" if len(documents) > MAX_LISTED_FILES else "")


def _format_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


_CHECKS: dict[str, Callable[[HealthInputs], Iterable[str]]] = {
    "no-answers": _check_unanswered_rate,
    "sinking-scores": _check_match_margin,
    "re-asks": _check_reask_rate,
    "dead-entries": _check_dead_entries,
    "mixed-models": lambda inputs: inputs.model_problems,
    "gate-closed": _check_gate,
    "overdue-sync": _check_last_scan,
    "sync-failed": _check_failure,
    "unsynced-files": _check_unsynced_files,
    "full-disk": _check_disk,
    "refused-files": _check_refused_files,
    "hidden-version": _check_hidden_versions,
    "index": lambda inputs: filter(None, [inputs.index_problem]),
}
