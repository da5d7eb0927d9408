"""Pure functions that select, from the question log, the questions that are worth labelling."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from citewell.answer.log import QuestionRecord, Rating
from citewell.core.messages import Message
from citewell.text.normalization import normalize_question

REASK_WINDOW_SECONDS = 120
MIN_NEAR_MISS_COUNT = 3
DEFAULT_POOL_SIZE = 2000  # samples are drawn from this many of the most frequent questions; each costs one match

type MatchFinder = Callable[[str], tuple[str, float] | None]  # question: (entry id, score), or None to skip it


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    """It has no `entry` field, so it cannot be imported as a golden row until a curator adds one."""

    question: str
    reason: str
    suggested: str | None  # an entry id
    times: int = 1


def find_candidates(records: Sequence[QuestionRecord], labelled_keys: Collection[str]) -> list[Suggestion]:
    """List the unlabelled questions that show a sign of a wrong or missed match, most frequent first."""
    suggestions: dict[str, Suggestion] = {}
    for suggestion in _find_miss_signals(records):
        suggestions.setdefault(normalize_question(suggestion.question), suggestion)
    counts = _count_questions(records)
    candidates = [
        replace(suggestion, times=counts[key]) for key, suggestion in suggestions.items() if key not in labelled_keys
    ]
    return sorted(candidates, key=lambda candidate: -candidate.times)


def find_unhelpful_replies(ratings: Iterable[Rating], get_review_time: Callable[[str], float]) -> list[Suggestion]:
    """List the questions rated unhelpful since their last review. Labelled ones count too: the answer may be wrong."""
    unreviewed = [
        rating
        for rating in ratings
        if rating.feedback == "unhelpful" and rating.rated_at > get_review_time(rating.question)
    ]
    latest = {normalize_question(rating.question): rating for rating in unreviewed}
    reason = Message("rated unhelpful")
    return [
        Suggestion(question=latest[key].question, reason=reason, suggested=latest[key].entry, times=count)
        for key, count in _count_questions(unreviewed).most_common()
    ]


def sample_questions(
    records: Sequence[QuestionRecord],
    labelled_keys: Collection[str],
    find_match: MatchFinder,
    threshold: float | None,
    count: int,
    pool_size: int = DEFAULT_POOL_SIZE,
) -> list[Suggestion]:
    """Select the questions whose labels are most informative, round-robin over their entries.

    While the gate is off (`threshold` is None), those are the highest scores; afterwards, the closest to `threshold`.
    """
    questions = {normalize_question(record.question): record.question for record in records}
    counts = Counter(key for record in records if (key := normalize_question(record.question)) not in labelled_keys)
    reason = Message("evidence for the gate") if threshold is None else Message("near the gate's threshold")
    costs: dict[Suggestion, float] = {}
    for key, frequency in counts.most_common(pool_size):
        if match := find_match(questions[key]):
            entry_id, score = match
            suggestion = Suggestion(question=questions[key], reason=reason, suggested=entry_id, times=frequency)
            costs[suggestion] = (-score if threshold is None else abs(score - threshold)) - frequency**0.5

    counts_by_entry: Counter[str | None] = Counter()
    ranks_within_entry: dict[Suggestion, int] = {}
    for suggestion in sorted(costs, key=costs.__getitem__):
        ranks_within_entry[suggestion] = counts_by_entry[suggestion.suggested]
        counts_by_entry[suggestion.suggested] += 1
    return sorted(ranks_within_entry, key=ranks_within_entry.__getitem__)[:count]


def exclude_follow_ups(records: Iterable[QuestionRecord]) -> list[QuestionRecord]:
    """A follow-up cannot be labelled without its context, and is no sign that the previous answer missed."""
    return [record for record in records if not record.resolved]


def is_unanswered(record: QuestionRecord) -> bool:
    """False for a question that only the gate saw, because the documents were not searched."""
    return record.path == "none" and ("relevance" in record.scores or not record.scores)


def list_instant_answers(records: Sequence[QuestionRecord]) -> list[tuple[QuestionRecord, bool]]:
    """Pair each answer from the bank in a conversation with whether the asker asked again."""
    reasked_ids = {previous.id for previous, _ in _find_reasks(exclude_follow_ups(records))}
    return [(record, record.id in reasked_ids) for record in records if record.entry and record.conversation]


def _find_miss_signals(records: Sequence[QuestionRecord]) -> Iterator[Suggestion]:
    """Yield the strongest signals first: rejections, re-asks, then frequent near misses."""
    for record in records:
        if record.rejected:
            yield Suggestion(question=record.question, reason=Message("not what I asked"), suggested=record.rejected)
    for previous, reask in _find_reasks(records):
        reason = Message("followed by “{question}”", question=reask.question)
        yield Suggestion(question=previous.question, reason=reason, suggested=previous.entry)
    near_misses = [record for record in records if record.near]
    counts, reason = _count_questions(near_misses), Message("often just misses the gate")
    for record in near_misses:
        if counts[normalize_question(record.question)] >= MIN_NEAR_MISS_COUNT:
            yield Suggestion(question=record.question, reason=reason, suggested=record.near)


def _find_reasks(records: Iterable[QuestionRecord]) -> Iterator[tuple[QuestionRecord, QuestionRecord]]:
    """Yield (previous, re-ask) where an instant or cached answer was rejected, or soon followed by a new question."""
    latest_by_conversation: dict[str | None, QuestionRecord] = {}
    for record in records:
        previous = latest_by_conversation.get(record.conversation)
        latest_by_conversation[record.conversation] = record
        if (
            record.conversation
            and previous
            and previous.path in ("instant", "cache")
            and record.asked_at - previous.asked_at <= REASK_WINDOW_SECONDS
            and (record.rejected or normalize_question(record.question) != normalize_question(previous.question))
        ):
            yield previous, record


def _count_questions(records: Iterable[QuestionRecord | Rating]) -> Counter[str]:
    return Counter(normalize_question(record.question) for record in records)
