"""Parsing the replies of the scorer and the reviser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.llm.model import BadReplyError
from citewell.refine.roles import parse_draft
from citewell.refine.scores import parse_review


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"findings": ["Total: 3"], "score": 72}\n```',
        '{"parts": [{"score": 30}], "total": "72/100"}',
        '{"score": 3.6, "max": 5}',
        "72",
        "合計(100点満点): 72",
        "総合評価は７２点です。",
        "총점은 100점 만점에 72점입니다.",
        "최종 점수: 72점 (합격 기준 85점)",
        "Style total: 25/30\n## Total: 36/50",
        "A passing total is 85. I give it a total score of 72.",
        "Accuracy score: 9\nScore: 7.2 out of 10",
        "| Total | 100 | **72** |",
        "Total: 40 + 32 = 72",
        "Total: 3 problems\nOverall score: 72%",
    ],
)
def test_a_total_is_parsed_on_any_scale(reply):
    assert parse_review(reply).score == 72


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Error 429",
        "500",
        '{"error": {"code": 90}}',
        '{"score": true}',
        '{"score": -90}',
        '{"parts": [{"score": 90}, {"sco',
        "Total: 70\nTotal: 90",
        '{"score": 90}\nTotal: 70',
        "합격 점수: 85점",
        "총점 85점 이상이면 합격",
        "Subtotal: 90",
        "Total: -90",
        "Total: 80-90",
        "Total: 1,090",
        "Total: 5/0",
        "Total (pass mark): 85",
    ],
)
def test_an_ambiguous_reply_has_no_score(reply):
    assert parse_review(reply).score is None


@given(st.lists(st.sampled_from([*'0159./:|(){}" =+\n', "total", "합계", "점", "만점", '"score"'])).map("".join))
def test_any_reply_gives_a_score_in_range_or_none(reply):
    score = parse_review(reply).score
    assert score is None or 0 <= score <= 100


PREVIOUS_DRAFT = "The first point stands. The second point stands too.\n"


@pytest.mark.parametrize(
    "reply",
    ["", "The first point stands. The sec", "New start. The rest is unchanged.", "새 문장.\n(이하 동일)", "```\nText."],
)
def test_a_partial_draft_is_rejected(reply):
    with pytest.raises(BadReplyError):
        parse_draft(reply, PREVIOUS_DRAFT)


def test_a_wrapping_code_fence_is_removed():
    assert parse_draft("```markdown\nText.\n```py\nx\n```\n```", PREVIOUS_DRAFT) == "Text.\n```py\nx\n```\n"
