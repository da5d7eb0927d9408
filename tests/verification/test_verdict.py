"""The verdict that follows from a judge's findings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.core.messages import Message
from citewell.verification.verdict import Claim, compute_verdict, split_cited_sentences

SOURCE = "Staff get twelve weeks of paid leave."


def create_claim(
    sentence=1, verdict="supported", span="weeks of  PAID leave", text="leave is paid", is_condition=False
):
    return Claim(sentence=sentence, claim=text, span=span, is_condition=is_condition, verdict=verdict)


def get_problems(claims, answer="You get 12 weeks."):
    return " ".join(compute_verdict(split_cited_sentences(answer, [SOURCE]), claims, 0.85).problems)


def test_one_unsupported_claim_without_a_condition_is_tolerated():
    assert get_problems([create_claim()]) == ""
    assert get_problems([create_claim()] * 6 + [create_claim(verdict="unsupported")]) == ""


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ([], "0 of 0"),
        ([create_claim(span="generous leave")], "0 of 1"),
        ([create_claim(span="e")], "0 of 1"),
        ([create_claim(sentence=2)], "sentence 1 was not judged"),
        ([create_claim()] * 5 + [create_claim(verdict="unsupported")], "5 of 6"),
        ([create_claim()] * 20 + [create_claim(verdict="contradicted")], "contradicted"),
        ([create_claim()] * 20 + [create_claim(verdict="unsupported", is_condition=True)], "condition"),
        ([create_claim()] * 20 + [create_claim(verdict="unsupported", text="only if approved")], "condition"),
    ],
)
def test_a_rejection_names_its_cause(claims, cause):
    assert cause in get_problems(claims)


def test_every_sentence_must_be_judged():
    assert "sentence 2" in get_problems([create_claim()], "Leave is paid. It may be split.")


def test_every_problem_is_translatable():
    claims = [create_claim(verdict="contradicted"), create_claim(verdict="unsupported", is_condition=True)]
    verdict = compute_verdict(split_cited_sentences("You get 13 weeks. It may be split.", [SOURCE]), claims, 0.85)
    assert [type(problem) for problem in verdict.problems] == 5 * [Message]


@given(st.integers(0, 500), st.sampled_from(["days", "weeks", "months", "hours", "%"]))
def test_the_judge_cannot_pass_a_different_quantity(number, unit):
    is_correct = (number, unit) in ((12, "weeks"), (84, "days"))
    assert (get_problems([create_claim()], f"You get {number} {unit}.") == "") == is_correct
