"""Tests list number formats and multi-level counters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.readers.office.counter import ListCounter, NumberingLevel, format_list_number


@pytest.mark.parametrize(
    ("number_format", "number", "expected"),
    [
        ("ganada", 14, "하"),
        ("chosung", 3, "ㄷ"),
        ("upperRoman", 49, "XLIX"),
        ("lowerLetter", 28, "bb"),
        ("decimalEnclosedCircle", 21, "㉑"),
        ("CIRCLED_DIGIT", 51, "51"),
        ("CIRCLED_HANGUL_SYLLABLE", 2, "㉯"),
        ("koreanCounting", 21, "이십일"),
        ("koreanDigital", 10, "일영"),
        ("IDEOGRAPH", 10, "十"),
        ("ordinal", 12, "12th"),
        ("unknownFormat", 7, "7"),
    ],
)
def test_list_number_is_rendered_in_its_format(number_format, number, expected):
    assert format_list_number(number, number_format) == expected


@given(st.lists(st.integers(0, 3)))
def test_outline_numbers_increase_strictly(depths):
    levels = {
        depth: NumberingLevel(template=".".join(f"%{index + 1}" for index in range(depth + 1))) for depth in range(4)
    }
    counter = ListCounter()
    paths = [tuple(map(int, counter.generate_label("a", levels, depth).split("."))) for depth in depths]
    assert paths == sorted(set(paths))
    assert [len(path) - 1 for path in paths] == depths
