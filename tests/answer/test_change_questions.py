"""Which questions ask what changed, and which period a question names."""

from datetime import date

import pytest

from citewell.answer.change_questions import parse_change_question
from citewell.text.periods import find_past_period

TODAY = date(2026, 6, 17)


@pytest.mark.parametrize(
    ("question", "since", "until"),
    [
        ("올해 뭐가 바뀌었어요?", "2026-01-01", None),
        ("최근에 달라진 규정 알려 줘", "2026-03-19", None),
        ("3월 이후 변경 사항이 있나요?", "2026-03-01", None),
        ("작년에 개정된 내용은?", "2025-01-01", "2025-12-31"),
        ("2025년 9월부터 뭐가 바뀐 거예요?", "2025-09-01", None),
        ("이번 달에 새로 생긴 규정 있어요?", "2026-06-01", None),
        ("지난주에 바뀐 거", "2026-06-08", "2026-06-14"),
        ("최근 3개월간 개정 내역", "2026-03-16", None),
        ("뭐가 바뀌었나요", None, None),
        ("What changed this year?", "2026-01-01", None),
        ("what has changed recently", "2026-03-19", None),
        ("What's changed since March?", "2026-03-01", None),
        ("What changed since September?", "2025-09-01", None),
        ("Which policies were updated in 2025?", "2025-01-01", "2025-12-31"),
        ("Any changes to the handbook in the last 30 days?", "2026-05-18", None),
        ("Did anything change last month?", "2026-05-01", "2026-05-31"),
        ("What's new?", None, None),
    ],
)
def test_a_change_question_and_its_period_are_recognised(question, since, until):
    parsed = parse_change_question(question, TODAY)
    assert (str(parsed.since), str(parsed.until), parsed.topic_words) == (str(since), str(until), ())


@pytest.mark.parametrize(
    ("question", "expected"),
    [("올해 연차 규정은 뭐가 바뀌었어요?", ("연차",)), ("What changed in the travel policy?", ("travel",))],
)
def test_a_topic_is_extracted(question, expected):
    assert parse_change_question(question, TODAY).topic_words == expected


@pytest.mark.parametrize(
    "question",
    [
        "How do I change my address?",
        "Can I change my shift this week?",
        "Who approves policy changes?",
        "How are the rules changed?",
        "Who can make changes to the handbook?",
        "How can I get my shift changed?",
        "What changes need approval?",
        "계좌번호가 바뀌었어요",
        "What do I do if my address has changed?",
        "What is the new hire bonus?",
        "주소가 바뀌면 어디에 신고해요?",
        "주소가 바뀌었는데 뭘 내야 해요?",
        "취업규칙 변경 절차가 뭐예요?",
        "규정은 어떻게 개정하나요?",
        "근무시간을 바꿀 수 있나요?",
    ],
)
def test_an_ordinary_question_does_not_ask_for_all_changes(question):
    parsed = parse_change_question(question, TODAY)
    assert parsed is None or len(parsed.topic_words) > 1  # no title has them all


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("2024년에는 연차가 며칠이었어요?", "2024-12-31"),
        ("2025년 3월 15일 기준 식대", "2025-03-15"),
        ("작년 3월에는 얼마였죠", "2025-03-31"),
        ("24년도 숙박비", "2024-12-31"),
        ("what was the meal allowance in March 2025", "2025-03-31"),
        ("What was the limit on 3 February 2024?", "2024-02-03"),
        ("How much leave did we get in 2023?", "2023-12-31"),
        ("What was it last year?", "2025-12-31"),
        ("2026년 연차는 며칠이에요?", None),
        ("3월에 휴가 써도 돼요?", None),
        ("20년 근속하면 포상이 있나요?", None),
        ("Do I need approval for 2000 dollars?", None),
        ("Is a $2024 laptop allowed?", None),
        ("What will the fee be in 2029?", None),
    ],
)
def test_a_past_period_is_found(question, expected):
    period = find_past_period(question, TODAY)
    assert (period and str(period.last)) == expected


def test_repeated_particles_do_not_cause_exponential_backtracking():
    assert parse_change_question(f"뭐 바뀐 거 {'에는' * 50}x", TODAY).topic_words
