"""Which edits to a provision leave a quote's own sentences unchanged."""

import pytest

from citewell.curation.console.own_sentences import find_unchanged_sentences

TEXT = """\
① 병가는 연 60일까지 쓴다. 다만, 수습 중에는 10일로 한다.
② 진단서는 7일 이내에 낸다.
③ 다음 각 호의 휴가를 준다.
1. 결혼
가. 본인: 5일
나. 자녀: 1일
2. 사망
가. 부모: 6일
④ 제2항의 서류는 인사팀이 보관한다."""


@pytest.mark.parametrize(
    ("quote", "old", "new", "is_unchanged"),
    [
        ("연 60일까지", "7일 이내", "5일 이내", True),
        ("7일 이내", "② 진단서", "② 병가는 유급이다.\n③ 진단서", True),
        ("7일 이내", "낸다.", "낸다. <개정 2026. 3. 1.>", True),
        ("본인: 5일", "자녀: 1일", "자녀: 2일", True),
        ("본인: 5일", "2. 사망", "2. 별세", True),
        ("", "7일 이내", "5일 이내", False),
        ("병가는 연", "60일", "6.0일", False),
        ("연 60일까지", "10일로", "5일로", False),
        ("연 60일까지", " 다만, 수습 중에는 10일로 한다.", "", False),
        ("7일 이내", "낸다.", "낸다. 다만, 입원하면 내지 않는다.", False),
        ("연 60일까지", "보관한다.", "보관한다.\n⑤ 제1항에도 불구하고 임원은 30일로 한다.", False),
        ("7일 이내", "③ 다음", "③ 다만, 입원하면 내지 않는다.\n④ 다음", False),
        ("본인: 5일", "휴가를 준다", "무급휴가를 준다", False),
        ("본인: 5일", "1. 결혼", "1. 초혼", False),
        ("각 호의 휴가", "자녀: 1일", "자녀: 2일", False),
        ("인사팀이 보관", "진단서는", "소견서는", False),
    ],
)
def test_edit_is_classified(quote, old, new, is_unchanged):
    assert old in TEXT
    assert bool(find_unchanged_sentences(TEXT, TEXT.replace(old, new), quote)) == is_unchanged


def test_table_row_keeps_its_introduction_header_and_exception():
    text = "Hotel limits are as follows.\n| City | Limit |\n| Paris | $200 |\n| Rome | $180 |\nHowever, ask first."
    expected = ["Hotel limits are as follows.", "| City | Limit |", "| Paris | $200 |", "However, ask first."]
    assert find_unchanged_sentences(text, text.replace("180", "190"), "Paris | $200") == expected
