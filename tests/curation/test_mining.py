"""Selecting questions to label from the question log."""

from citewell.answer.log import QuestionRecord
from citewell.curation.mining import find_candidates, sample_questions


def create_record(asked_at, conversation, question, path="quoted", entry=None, near=None):
    return QuestionRecord(
        asked_at=asked_at,
        conversation=conversation,
        question=question,
        path=path,
        entry=entry,
        resolved=None,
        document=None,
        provision=None,
        near=near,
        rejected=None,
    )


def test_reask_within_the_window_in_the_same_conversation_is_a_candidate():
    records = [
        create_record(0, "a", "missed", "instant", "e"),
        create_record(1, "b", "slow", "cache", "e"),
        create_record(2, "c", "repeated", "instant", "e"),
        create_record(3, None, "anonymous", "instant", "e"),
        create_record(4, None, "other"),
        create_record(5, "c", "Repeated?", "cache", "e"),
        create_record(120, "a", "again"),
        create_record(122, "b", "later"),
    ]
    assert [(suggestion.question, suggestion.suggested) for suggestion in find_candidates(records, ())] == [
        ("missed", "e")
    ]
    assert find_candidates(records, {"missed"}) == []


def test_frequent_near_miss_is_a_candidate():
    records = (
        [create_record(0, None, "often", near="e")] * 3
        + [create_record(0, None, "once", near="e")]
        + [create_record(0, None, "far")] * 5
    )
    assert [(suggestion.question, suggestion.times) for suggestion in find_candidates(records, ())] == [("often", 3)]


def test_samples_alternate_between_entries_and_follow_the_threshold():
    matches = {"a1": ("a", 5), "a2": ("a", 4), "b1": ("b", 1), "done": ("b", 9), "exact": None}
    records = [create_record(0, None, question) for question in matches]
    assert [suggestion.question for suggestion in sample_questions(records, {"done"}, matches.get, None, 9)] == [
        "a1",
        "b1",
        "a2",
    ]
    assert [suggestion.question for suggestion in sample_questions(records, {"done"}, matches.get, 1.5, 2)] == [
        "b1",
        "a2",
    ]
