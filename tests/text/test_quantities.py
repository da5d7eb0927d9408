"""Parsing quantities, and checking a claim's quantities against its source."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.text.quantities import find_quantities, find_unsupported_quantities


@pytest.mark.parametrize(
    ("claim", "source"),
    [
        ("15일", "십오 일의 휴가"),
        ("3만 원", "30,000원"),
        ("1억 5천만 원", "150,000,000원"),
        ("삼만원", "3만원"),
        ("1천500만원", "1,500만 원"),
        ("12 weeks", "twelve weeks"),
        ("twenty-five days", "25 calendar days"),
        ("$2,500", "two thousand five hundred dollars"),
        ("50%", "100분의 50"),
        ("절반", "2분의 1"),
        ("1년", "12개월"),
        ("열두 달", "1년"),
        ("이틀", "2일"),
        ("한 시간에 대하여", "근로한 시간에 대하여"),
        ("3 years", "between 3 and 15 years"),
        ("5 days", "five (5) business days"),
        ("1 week", "within a week"),
        ("2026년 3월 1일", "2026. 3. 1."),
        ("9시 30분", "09:30"),
        ("15일", "| 기간 | 일수 |\n| 1년 | 15 |"),
        ("제60조에 따라 사원은 만일 이 일을 하면", ""),
    ],
)
def test_equivalent_quantity_is_supported(claim, source):
    assert find_unsupported_quantities(claim, source) == []


@pytest.mark.parametrize(
    ("claim", "source"),
    [
        ("5일", "15일"),
        ("15개월", "15일"),
        ("1.5일", "15일"),
        ("30만 원", "3만 원"),
        ("4 days", "4 hours per day"),
        ("$50", "50%"),
        ("열흘", "5일"),
        ("두 달", "3개월"),
        ("2일", "② 휴가\n2. 병가 제2조"),
        ("3일", "휴가 <개정 2020.1.3>"),
    ],
)
def test_different_number_or_unit_is_unsupported(claim, source):
    assert [quantity.text for quantity in find_unsupported_quantities(claim, source)] == [claim]


@given(st.integers(0, 10**9), st.integers(0, 10**9), st.sampled_from(["일", "원", " days", "%"]))
def test_only_an_equal_number_is_supported(claimed_number, source_number, unit):
    assert bool(find_unsupported_quantities(f"{claimed_number:,}{unit}", f"{source_number}{unit}")) == (
        claimed_number != source_number
    )


@given(st.text("0129,.:/-십백만억일이분의 $%kone"))
def test_any_text_supports_itself(text):
    assert find_unsupported_quantities(text, text) == []
    assert all(quantity.amount >= 0 for quantity in find_quantities(text))
