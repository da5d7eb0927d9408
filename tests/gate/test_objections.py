"""The rules that reject a match after a small edit."""

import pytest

from citewell.core.records import Entry
from citewell.gate.objections import find_objection

pytestmark = pytest.mark.integration  # the Korean analyser is a model


def get_objection(question, phrasing, answer="See the rule."):
    return find_objection(
        question, Entry(id="a", questions=(phrasing,), contrasts=("Is lunch free?",), answer=answer, pins=()), phrasing
    )


@pytest.mark.parametrize(
    ("question", "phrasing", "reason"),
    [
        ("3년 일하면 연차 며칠?", "1년 일하면 연차 며칠?", "number"),
        ("1개월 일하면 연차 며칠?", "1년 일하면 연차 며칠?", "number"),
        ("leave after five years", "leave after 3 years", "number"),
        ("연차 안 쓰면 수당 나오나요?", "연차 쓰면 수당 나오나요?", "negation"),
        ("영수증 있으면 정산되나요?", "영수증 없으면 정산되나요?", "negation"),
        ("Can I claim without a receipt?", "Can I claim with a receipt?", "negation"),
        ("회사가 직원에게 언제 통보해요?", "직원이 회사에 언제 통보해요?", "direction"),
        ("본사에서 지사로 옮기려면?", "지사에서 본사로 옮기려면?", "direction"),
        ("moving from Seoul to Berlin", "moving from Berlin to Seoul", "direction"),
        ("Can my manager review me?", "Can I review my manager?", "direction"),
        ("육아휴직 급여", "육아휴직 기간", "subject"),
        ("Do contractors get sick leave?", "Do employees get sick leave?", "subject"),
        ("is lunch free", "Is parking free?", "contrast"),
        ("일년 일하면 연차 며칠?", "12개월 일하면 연차 며칠?", None),
        ("회사에 직원이 언제 통보해요?", "직원이 회사에 언제 통보해요?", None),
        ("How do I submit recipts?", "How do I submit receipts?", None),
        ("월차 며칠이에요?", "연차 유급휴가 연가 며칠이에요?", None),
    ],
)
def test_a_small_edit_is_detected(question, phrasing, reason):
    assert get_objection(question, phrasing) == reason


def test_a_relative_that_the_answer_does_not_name_is_rejected():
    phrasing, answer = "아버지 장례 휴가 일수", "부모가 사망하면 5일입니다."
    assert get_objection("어제 할아버지가 돌아가셨는데 며칠 쉬나요", phrasing, answer) == "subject"
    assert get_objection("어제 아버지가 돌아가셨는데 며칠 쉬나요", phrasing, answer) is None
