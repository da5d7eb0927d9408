"""Revisions, question normalisation, dates and tokens."""

import unicodedata
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.text.dates import find_dates
from citewell.text.normalization import compute_revision, normalize_question
from citewell.text.tokens import tokenize


@given(st.lists(st.sampled_from(["휴가는", "15일", "leave", "days,", "(a)", "1.5"]), min_size=1), st.randoms())
def test_revision_ignores_line_wrapping(parts, random):
    wrapped = "".join(part + random.choice([" ", "\n", "  \n "]) for part in parts)
    assert compute_revision("title", wrapped) == compute_revision("title", " ".join(parts))


def test_revision_ignores_a_line_break_inside_a_korean_word():
    assert compute_revision("", "유급휴\n가") == compute_revision("", "유급휴가")


@pytest.mark.parametrize(("first", "second"), [("1.5일", "1~5일"), ("1.5일", "15일"), ("1 5일", "15일"), ("-5", "5")])
def test_punctuation_distinguishes_revisions_and_questions(first, second):
    assert compute_revision("", first) != compute_revision("", second)
    assert normalize_question(first) != normalize_question(second)


def test_question_ignores_case_unicode_form_and_final_punctuation():
    assert normalize_question(unicodedata.normalize("NFD", " PTO  며칠？")) == normalize_question("pto 며칠")


@pytest.mark.parametrize("text", ["2026-03-01", "2026. 3. 1.", "2026년 3월 1일", "March 1, 2026", "1 Mar 2026"])
def test_date_formats_are_parsed(text):
    assert find_dates(text) == [date(2026, 3, 1)]


@pytest.mark.parametrize("text", ["01/02/2026", "2026-13-01"])
def test_ambiguous_and_invalid_dates_are_ignored(text):
    assert find_dates(text) == []


@pytest.mark.integration
def test_tokenize_drops_particles_and_suffixes():
    assert tokenize("연차는 30,000원 receipts") == ["연차", "30000", "원", "receipt"]


def test_revision_ignores_bullet_style():
    assert compute_revision("", "• Meals\n◦ Lunch") == compute_revision("", "- Meals\n- Lunch")
