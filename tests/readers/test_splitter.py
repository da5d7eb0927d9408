"""Splitting blocks into provisions, and removing tables of contents."""

from dataclasses import replace
from datetime import date
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.readers.blocks import Heading, Page, Paragraph, Table
from citewell.readers.documents import parse_document
from citewell.readers.splitter import split_sections


def parse_sections(text, name="rules.txt"):
    return {section.key: section for section in parse_document(name, text.encode()).sections}


@pytest.mark.parametrize("name", ["rules.txt", "rules.md"])
def test_korean_chapters_articles_addenda_and_annexes(name):
    sections = parse_sections(
        "제1장 총칙\n제19조(휴직) 휴직할 수 있다.\n제19조의2 (단축) ① 줄일 수 있다.\n② 늘릴 수 없다.\n"
        "제20조 삭제 <2023.9.12>\n\n부 칙 <제8372호, 2007.4.11>\n제19조(시행일) 곧 시행한다.\n\n"
        "[별표 1] 여비\n실비로 한다.",
        name,
    )
    assert list(sections) == ["제19조", "제19조의2", "제20조", "부칙 제8372호 제19조", "별표 1"]
    assert sections["제19조의2"].text == "① 줄일 수 있다.\n② 늘릴 수 없다."
    assert (sections["제19조"].title, sections["제19조"].headings) == ("휴직", ("제1장 총칙",))
    assert sections["제20조"].dated == date(2023, 9, 12)
    assert sections["부칙 제8372호 제19조"].dated == date(2007, 4, 11)


@pytest.mark.parametrize(
    "line",
    [
        "제2조에 따른 휴가는 유급으로 한다.",
        "제2조(정의)에 따른 휴가",
        "제2조(정의) 및 제3조는 준용한다.",
        "제2조 제1항의 휴가",
        "제2조의 규정에 의한다.",
        "제2조의2에 따른다.",
        "제2조, 제3조",
        "제2조 단서에 따른다.",
        "제3장에서 정한 바에 따른다.",
        "별표 1과 같다.",
        "[별표 1]에 따른다.",
        "부칙 제2조에 따른다.",
        "Article 5 applies to contractors.",
        "Section 3 of the Act",
        "1.5 days accrue section month.",
        "2.5 Million is the cap.",
    ],
)
def test_reference_at_line_start_is_not_a_heading(line):
    sections = parse_sections(f"제1조(목적) 이 규칙은\n{line}")
    assert list(sections) == ["제1조"]
    assert sections["제1조"].text.endswith(line)


@pytest.mark.parametrize(
    ("text", "expected_keys"),
    [
        ("Article 5. Leave\nTake it.\nARTICLE 6 - Pay\nMonthly.", ["Article 5", "Article 6"]),
        ("§ 5 Leave\nTake it.\n§6 Pay\nMonthly.", ["§ 5", "§ 6"]),
        ("5.1 Leave\nTake it.\n5.2 Staff are paid monthly.\n6.1 Exit\nGive notice.", ["5.1", "5.2", "6.1"]),
        ("제1조 이 규칙은 복무를 정한다.\n제2조 직원은 성실해야 한다.", ["제1조", "제2조"]),
        ("제1조(목적)\n제2조(휴가)\n\n제1조(목적) 정한다.\n제2조(휴가) 준다.", ["제1조", "제2조"]),
        ("부칙\n제1조(시행) 한다.\n부칙\n제1조(시행) 또 한다.", ["부칙 제1조", "부칙 제1조 (2)"]),
        ("Welcome.\n\nSICK LEAVE\nStay home.", ["Preamble", "SICK LEAVE"]),
    ],
)
def test_section_keys(text, expected_keys):
    assert list(parse_sections(text)) == expected_keys


def test_heading_keys_are_stable_after_an_insertion():
    before = parse_sections("# Leave\n## 1. Sick leave\nStay home.", "a.md")
    after = parse_sections("# Leave\n## 1. Annual leave\nRest.\n## 2. Sick leave\nStay home.", "a.md")
    assert replace(before["Leave > Sick leave"], number="2.") == after["Leave > Sick leave"]


def test_box_drawing_table_is_parsed_as_rows():
    sections = parse_sections("제1조(연가)\n┌──┬──┐\n│기간 │일수 │\n├──┼──┤\n│1년  │15   │\n└──┴──┘")
    assert sections["제1조"].text == "| 기간 | 일수 |\n| 1년 | 15 |"


LABELS = ["", "제1조(목적) ", "제1조 ", "제2조의2 ", "제1장 ", "[별표 1] ", "Article 2. ", "1.1 ", "① ", "1. "]


BLOCK_FACTORIES = [
    lambda text: Paragraph((text,)),
    *(partial(Heading, level) for level in (1, 2, 3)),
    lambda text: Table(((text,),)),
    lambda text: Paragraph((text + " 한다.",)),
]


@given(st.lists(st.tuples(st.sampled_from(BLOCK_FACTORIES), st.sampled_from([*LABELS, "부칙 <{}>"])), max_size=25))
def test_no_text_is_lost_and_keys_are_unique(specifications):
    markers = [f"W{index}x" for index in range(len(specifications))]
    blocks = [
        create_block(label.format(marker) if "{}" in label else label + marker)
        for (create_block, label), marker in zip(specifications, markers, strict=True)
    ]
    sections = split_sections(blocks)
    output_text = " ".join(" ".join([*section.headings, section.title, section.text]) for section in sections)
    assert all(marker in output_text for marker in markers)
    assert len({section.key for section in sections}) == len(sections)


RULES = "제1장 총칙\n제1조(목적) 정한다.\n제2조 삭제\n제2장 휴가\n제3조(연차) 준다.\n부칙\n제1조(시행일) 곧 시행한다."
LISTED_TITLES = ["제1장 총칙", "제1조(목적)", "제2조 삭제", "제2장 휴가", "제3조(연차)", "부칙"]


@pytest.mark.parametrize("caption", ["", "목 차\n", "< 차례 >\n\n"])
@pytest.mark.parametrize("page_suffix", ["", " 3", " ........ 3", "·········12", " …… 7", " . . . . . 4", "\t5"])
def test_table_of_contents_is_removed(caption, page_suffix):
    assert parse_sections(
        caption + "".join(f"{line}{page_suffix}\n" for line in LISTED_TITLES) + RULES
    ) == parse_sections(RULES)


def test_table_of_contents_is_removed_from_a_table_or_list():
    table = "| 조문 | 쪽 |\n|-|-|\n" + "".join(f"| {line} | 3 |\n" for line in LISTED_TITLES)
    assert parse_sections(f"{table}\n{RULES}", "a.md") == parse_sections(RULES, "a.md")
    handbook = "# Leave\nRest.\n# Pay\nMonthly."
    assert parse_sections(f"# Contents\n- Leave\n- Pay\n\n{handbook}", "a.md") == parse_sections(handbook, "a.md")


@pytest.mark.parametrize(
    "text",
    [
        "Meals ........ 30\nRooms ........ 120\nFares ........ 45",
        "There are two kinds:\n1. Sick leave\n2. Annual leave\n\nSICK LEAVE\nStay home.\n\nANNUAL LEAVE\nRest.",
        "부칙\n제2조 생략\n제3조(개정) ① 생략\n부칙\n제2조 생략\n제3조(개정) ① 생략",
    ],
)
def test_text_that_resembles_a_table_of_contents_is_kept(text):
    sections = parse_sections(text).values()
    output_text = "".join(f"{section.key}{section.title}{section.text}" for section in sections)
    assert all(
        output_text.count(phrase) >= text.count(phrase) for phrase in ("생략", "Meals", "120", "1. Sick", "2. Annual")
    )


@pytest.mark.parametrize("label", ["제19조의2", "제 19 조의 2", "제19조 의2", "제019조 의 2"])
def test_article_number_spellings_share_one_key(label):
    assert list(parse_sections(f"{label}(단축) 줄일 수 있다.")) == ["제19조의2"]


def test_renamed_chapter_keeps_its_current_title():
    sections = parse_sections("제2장 근로감독관\n제2장 노동감독관\n[시행일: 2026. 12. 8.]\n제5조(감독) 둔다.")
    assert sections["제5조"].headings == ("제2장 근로감독관",)


LINE_FRAGMENTS = [
    *LABELS,
    "부칙",
    "목차",
    "별표",
    "삭제",
    " ..... 3",
    "(",
    ")",
    "<",
    ">",
    " ",
    "9" * 4400,
    "의",
    "│",
    "─",
    ".",
]
line_strategy = st.lists(st.sampled_from(LINE_FRAGMENTS) | st.text(max_size=4), max_size=5).map("".join)
row_strategy = st.lists(line_strategy, min_size=1, max_size=3).map(tuple)


@given(
    st.lists(
        st.builds(Heading, st.integers(1, 4), line_strategy)
        | st.builds(Paragraph, row_strategy)
        | st.builds(Table, st.lists(row_strategy, max_size=3).map(tuple))
        | st.builds(Page, st.integers(1, 9), st.booleans()),
        max_size=15,
    )
)
def test_arbitrary_blocks_yield_unique_keys(blocks):
    keys = [section.key for section in split_sections(blocks)]
    assert len(set(keys)) == len(keys)
