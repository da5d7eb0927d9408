"""Pure statistics over the question log."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil
from typing import get_args

from citewell.answer.log import QuestionRecord, Rating
from citewell.core.records import ReplyPath
from citewell.curation.mining import is_unanswered, list_instant_answers
from citewell.text.normalization import normalize_question

MAX_UNANSWERED_QUESTIONS = 15


@dataclass(frozen=True, kw_only=True)
class PathStatistics:
    path: ReplyPath
    count: int
    median_ms: float  # latency in milliseconds
    p95_ms: float  # 95th percentile of the latency


@dataclass(frozen=True, kw_only=True)
class DayStatistics:
    path_counts: Counter[ReplyPath]
    instant_count: int  # answers from the bank that were part of a conversation
    reask_count: int  # those of them after which the asker asked again


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    question_count: int
    paths: list[PathStatistics]
    days: dict[date, DayStatistics]
    unanswered: list[tuple[str, int]]  # (question, count), most frequent first
    rating_counts: Counter[str]


def build_dashboard(
    records: Sequence[QuestionRecord], ratings: Sequence[Rating], first_day: date, last_day: date
) -> Dashboard:
    """The period includes both `first_day` and `last_day`."""
    records = [record for record in records if first_day <= date.fromtimestamp(record.asked_at) <= last_day]
    ratings = [rating for rating in ratings if first_day <= date.fromtimestamp(rating.rated_at) <= last_day]
    days = [first_day + timedelta(offset) for offset in range((last_day - first_day).days + 1)]
    return Dashboard(
        question_count=len(records),
        paths=_summarize_paths(records),
        days=_summarize_days(records, days),
        unanswered=_list_unanswered(records),
        rating_counts=Counter(rating.feedback for rating in ratings),
    )


def _summarize_paths(records: Sequence[QuestionRecord]) -> list[PathStatistics]:
    return [
        PathStatistics(
            path=path,
            count=len(latencies),
            median_ms=_get_quantile(latencies, 0.5),
            p95_ms=_get_quantile(latencies, 0.95),
        )
        for path in get_args(ReplyPath)
        if (latencies := sorted(record.milliseconds for record in records if record.path == path))
    ]


def _get_quantile(sorted_values: Sequence[float], fraction: float) -> float:
    """Use the nearest-rank method."""
    return sorted_values[ceil(fraction * len(sorted_values)) - 1]


def _summarize_days(records: Sequence[QuestionRecord], days: Sequence[date]) -> dict[date, DayStatistics]:
    path_counts: defaultdict[date, Counter[ReplyPath]] = defaultdict(Counter)
    reask_flags: defaultdict[date, list[bool]] = defaultdict(list)
    for record in records:
        path_counts[date.fromtimestamp(record.asked_at)][record.path] += 1
    for record, is_reasked in list_instant_answers(records):
        reask_flags[date.fromtimestamp(record.asked_at)].append(is_reasked)
    return {
        day: DayStatistics(
            path_counts=path_counts[day], instant_count=len(reask_flags[day]), reask_count=sum(reask_flags[day])
        )
        for day in days
    }


def _list_unanswered(records: Sequence[QuestionRecord]) -> list[tuple[str, int]]:
    """Leave out a question whose latest occurrence was answered."""
    latest = {normalize_question(record.resolved_question): record for record in records}
    counts = Counter(normalize_question(record.resolved_question) for record in records if is_unanswered(record))
    unanswered = [
        (latest[key].resolved_question, count) for key, count in counts.most_common() if latest[key].path == "none"
    ]
    return unanswered[:MAX_UNANSWERED_QUESTIONS]
