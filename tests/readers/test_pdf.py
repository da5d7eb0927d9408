"""PDF layout analysis: reading order, line joining, headers and footers, visibility and tables."""

from datetime import date
from io import BytesIO
from pathlib import Path

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pdfs import (
    GUTTER_POINTS,
    INVISIBLE_RENDER_MODE,
    MARGIN_POINTS,
    PAGE_HEIGHT_POINTS,
    PAGE_WIDTH_POINTS,
    PdfBuilder,
    typeset_markdown,
    wrap_text,
)

from citewell.answer.rendering import format_citation
from citewell.core.records import Source
from citewell.readers.documents import parse_document
from citewell.text.normalization import compute_revision

HANDBOOK_DIRECTORY = Path(__file__).parents[2] / "examples" / "handbook"
SENTENCE = "Staff who travel for work are repaid what they spend on fares, rooms and meals within a month of the claim."


def parse_sections(pdf):
    data = pdf if isinstance(pdf, bytes) else pdf.to_bytes()
    return {section.key: section for section in parse_document("a.pdf", data).sections}


def extract_text(pdf):
    return "\n".join(section.text for section in parse_sections(pdf).values())


def compute_revisions(name, data):
    return [
        (section.key, compute_revision(section.title, section.text)) for section in parse_document(name, data).sections
    ]


def load_prose(name):
    lines = (HANDBOOK_DIRECTORY / name).read_text("utf-8").split("---\n", 2)[2].replace("·", "/").splitlines()
    return "\n\n".join([line for line in lines if line and not line.startswith("|")][:70])


@pytest.mark.parametrize("name", ["취업규칙.md", "employee-handbook.md"])
@settings(max_examples=12, deadline=None)
@given(
    column_width=st.integers(170, 300),
    column_count=st.integers(1, 3),
    column_height=st.integers(200, 680),
    break_words=st.booleans(),
    keep_trailing_spaces=st.booleans(),
)
def test_revisions_match_the_markdown_source_for_any_layout(
    name, column_width, column_count, column_height, break_words, keep_trailing_spaces
):
    source, page_width = load_prose(name), 2 * MARGIN_POINTS + column_count * (column_width + GUTTER_POINTS)
    pdf = typeset_markdown(
        source,
        page_width=page_width,
        column_count=column_count,
        column_height=column_height,
        break_words=break_words,
        keep_trailing_spaces=keep_trailing_spaces,
    )
    assert compute_revisions("a.pdf", pdf) == compute_revisions("a.md", source.encode())


def test_run_in_articles_match_the_docx_source():
    source = load_prose("취업규칙.md").replace(")\n\n", ") ").replace("#", "").replace("\n ", "\n").strip()
    document, buffer = docx.Document(), BytesIO()
    for line in filter(None, source.splitlines()):
        document.add_paragraph(line)
    document.save(buffer)
    _title, *articles = compute_revisions("a.pdf", typeset_markdown(source, page_width=420, break_words=True))
    assert articles == compute_revisions("a.docx", buffer.getvalue())


def test_provision_has_its_start_page():
    pdf = (
        PdfBuilder()
        .add_lines("들어가는 말이다.", "제1조(목적) 정한다.")
        .end_page()
        .end_page()
        .add_lines("② 또 정한다.", "제2조(휴가) 준다.")
    )
    assert [(section.key, section.page) for section in parse_sections(pdf).values()] == [
        ("Preamble", 1),
        ("제1조", 1),
        ("제2조", 3),
    ]


@pytest.mark.parametrize("keep_trailing_spaces", [True, False])
def test_korean_words_split_by_line_breaks_are_joined(keep_trailing_spaces):
    text = " ".join(["회사는 근로자에게 연차 유급휴가를 주어야 하고 근로자는 이를 미리 신청하여야 한다."] * 12)
    pdf = typeset_markdown(text, page_width=330, break_words=True, keep_trailing_spaces=keep_trailing_spaces)
    assert extract_text(pdf) == text


@pytest.mark.parametrize(
    ("line_end", "next_line"),
    [
        ("이 경우에는", "제2조(휴가)의 기준에 따른다."),
        ("그러하지 아니하다.", "제60조에 따른 휴가도 같다."),
        ("「근로기준법」", "제2조(정의) 소정의 근로자를 말한다."),
        ("<개정 2020. 3.", "1. 시행>"),
        ("휴가를 주어야 한", "다. 다만, 예외가 있다."),
    ],
)
def test_wrapped_line_starts_no_provision(line_end, next_line):
    sections = parse_sections(
        PdfBuilder().add_lines(
            f"제1조(목적) 이 규칙은 사원의 복무와 근로조건에 관한 사항을 정하며 {line_end}", next_line
        )
    )
    assert list(sections) == ["제1조"]
    assert "\n" not in sections["제1조"].text


def test_article_starts_after_a_full_line_without_a_period():
    pdf = PdfBuilder().add_lines(
        "제1조(서류) 다음을 낸다.", "1. 주민등록등본과 최종 학력 증명서 및 경력증명서 각 1부", "제3조(계약) 맺는다."
    )
    assert list(parse_sections(pdf)) == ["제1조", "제3조"]


def test_duplicate_article_keeps_its_effective_date_note():
    article = "제60조(연차) 회사는 1년간 80퍼센트 이상 출근한 사원에게 {}일의 유급휴가를 준다."
    sections = parse_sections(
        PdfBuilder().add_lines(article.format(15), article.format(16), "[시행일: 2026. 8. 20.] 제60조")
    )
    assert list(sections) == ["제60조", "제60조 (2)"]
    assert sections["제60조 (2)"].text.endswith("준다.\n[시행일: 2026. 8. 20.] 제60조")


def test_numbers_split_by_line_breaks_are_joined():
    text = "회사는 사원에게 1500000원을 준다. " * 20
    pdf = PdfBuilder().add_lines(*(text[start : start + 31].strip() for start in range(0, len(text), 31)))
    assert compute_revision("", extract_text(pdf)) == compute_revision("", text)


def test_line_end_hyphens_are_kept_only_in_compounds():
    lines = (
        "Each employee who is on-call is paid, and an em-",
        "ployee who is asked to come in while being on-",
        "call for the whole of a long weekend is reim-",
        "bursed.",
    )
    pdf = PdfBuilder().add_lines(*lines, font="Helvetica")
    expected = "an employee who is asked to come in while being on-call for the whole of a long weekend is reimbursed."
    assert expected in extract_text(pdf)


@pytest.mark.parametrize("is_drawn_row_by_row", [False, True])
def test_reading_order_of_columns_between_full_width_titles(is_drawn_row_by_row):
    pdf = PdfBuilder()
    for top, title in (
        (100, "Travel and other expenses of staff in every office"),
        (400, "Claims made after the year has ended, and appeals"),
    ):
        pdf.add_text(MARGIN_POINTS, top, title, 16)
        lines = wrap_text(f"{title}. " + " ".join([SENTENCE] * 5), 210)
        lines_per_column = len(lines) // 2 + 1
        positioned_lines = [
            (top + 30 + index % lines_per_column * 15, MARGIN_POINTS + index // lines_per_column * 235, line)
            for index, line in enumerate(lines)
        ]
        for y, x, line in sorted(positioned_lines) if is_drawn_row_by_row else positioned_lines:
            pdf.add_text(x, y, line.strip())
    sections = parse_sections(pdf)
    assert [" ".join(section.text.split()) for section in sections.values()] == [
        f"{key}. " + " ".join([SENTENCE] * 5) for key in sections
    ]
    assert len(sections) == 2


@pytest.mark.parametrize("page_count", [1, 2, 5])
def test_headers_and_footers_are_removed_and_repeated_body_text_is_kept(page_count):
    pdf = PdfBuilder()
    for page in range(1, page_count + 1):
        pdf.add_text(MARGIN_POINTS, 40, "한빛 취업규칙").add_text(MARGIN_POINTS, 810, "인사팀").add_text(
            290, 810, f"{page} / {page_count}"
        )
        pdf.add_lines("모든 사원에게 적용한다.", f"제{page}조(휴가) {page}일을 준다.", y=80).end_page()
    assert extract_text(pdf) == "\n".join(
        f"모든 사원에게 적용한다.\n{page}일을 준다." for page in range(1, page_count + 1)
    )


def test_annex_title_at_the_top_of_every_page_is_not_a_header():
    pdf = PdfBuilder()
    for page in (1, 2, 3):
        pdf.add_text(MARGIN_POINTS, 70, f"[별표 {page}]", 12).add_lines(
            f"{'가나다'[page - 1]}급은 실비로 한다.", y=120
        ).end_page()
    assert list(parse_sections(pdf)) == ["별표 1", "별표 2", "별표 3"]


def test_header_table_and_page_frame_are_removed():
    pdf = PdfBuilder()
    for page, name in enumerate(["목적", "휴가", "급여"], 1):
        pdf.add_table([("취업규칙", "문서번호", "HR-01", "개정 3"), ("한빛", "쪽", f"{page}/3", "2026")], y=40)
        pdf.add_cell(MARGIN_POINTS, 80, 440, 700).add_lines(
            f"제{page}조({name}) {name}를 정한다.", x=80, y=110
        ).end_page()
    assert extract_text(pdf) == "목적를 정한다.\n휴가를 정한다.\n급여를 정한다."


def test_table_of_contents_yields_no_provisions():
    pdf = PdfBuilder().add_lines(
        "제1장 총칙 " + "." * 90 + " 2", "제1조(목적) " + "." * 90 + " 2", "제2조(휴가) " + "." * 90 + " 2"
    )
    sections = parse_sections(pdf.end_page().add_lines("제1장 총칙", "제1조(목적) 정한다.", "제2조(휴가) 준다."))
    assert [(section.key, section.page) for section in sections.values()] == [("제1조", 2), ("제2조", 2)]


def test_font_size_and_weight_determine_headings():
    pdf = (
        PdfBuilder()
        .add_text(MARGIN_POINTS, 80, "Handbook", 20, "Helvetica")
        .add_text(MARGIN_POINTS, 120, "Leave", 14, "Helvetica")
    )
    pdf.add_text(MARGIN_POINTS, 150, "Sick leave", font="Helvetica-Bold").add_text(
        MARGIN_POINTS, 165, SENTENCE, font="Helvetica"
    )
    document = parse_document("a.pdf", pdf.to_bytes())
    assert (document.title, [section.key for section in document.sections]) == (
        "Handbook",
        ["Handbook > Leave > Sick leave"],
    )


def test_footnote_follows_the_paragraph_that_cites_it():
    pdf = (
        PdfBuilder()
        .add_text(MARGIN_POINTS, 100, "Article 1. Leave")
        .add_text(MARGIN_POINTS, 115, "Days of leave: 15", font="Helvetica")
    )
    pdf.add_text(MARGIN_POINTS + 77, 111, "1", 6, "Helvetica").add_lines("Article 2. Pay", SENTENCE, y=145)
    sections = parse_sections(pdf.add_text(MARGIN_POINTS, 740, "1 Part-time staff get half.", 8))
    assert sections["Article 1"].text == "Days of leave: 15\n※ Part-time staff get half."
    assert sections["Article 2"].text == SENTENCE


def test_hidden_text_and_watermarks_are_removed():
    pdf = (
        PdfBuilder()
        .add_lines("제1조(휴가) 15일을 준다.")
        .add_text(MARGIN_POINTS, 130, "보이지 않는 글", render_mode=INVISIBLE_RENDER_MODE)
        .add_text(700, 130, "쪽 밖의 글")
    )
    pdf.add_text(MARGIN_POINTS, 145, "지운 글").add_horizontal_stroke(MARGIN_POINTS, MARGIN_POINTS + 35, y=142)
    pdf.add_text(MARGIN_POINTS, 160, "가린 글").add_rectangle(MARGIN_POINTS - 2, 148, 60, 16, fill=1)
    pdf.add_rectangle(MARGIN_POINTS - 2, 188, 160, 16, fill=1)
    pdf.canvas.setFillGray(1)
    pdf.add_text(MARGIN_POINTS, 180, "흰 글").add_text(MARGIN_POINTS, 200, "바탕 위의 글이다.")
    pdf.canvas.setFillGray(0.85)
    pdf.add_text(200, 400, "대외비", 60)
    pdf.canvas.setFillGray(0)
    pdf.canvas.rotate(30)
    assert extract_text(pdf.add_text(300, 600, "DRAFT", 12)) == "15일을 준다.\n바탕 위의 글이다."


def test_clipped_fill_hides_no_text():
    pdf = PdfBuilder()
    pdf.canvas.saveState()
    clip_path = pdf.canvas.beginPath()
    clip_path.rect(0, 0, 20, 20)
    pdf.canvas.clipPath(clip_path, stroke=0)
    pdf.add_rectangle(0, 0, PAGE_WIDTH_POINTS, PAGE_HEIGHT_POINTS, fill=1, stroke=0)
    pdf.canvas.restoreState()
    assert extract_text(pdf.add_lines(SENTENCE, font="Helvetica", font_size=9)) == SENTENCE


def test_only_struck_out_characters_are_removed():
    pdf = PdfBuilder().add_lines("Leave is 1015 days.", font="Courier")
    pdf.add_horizontal_stroke(MARGIN_POINTS + 54, MARGIN_POINTS + 66, y=97)
    assert extract_text(pdf) == "Leave is 15 days."


def test_overprinted_text_is_read_once():
    lines = [f"제{number}조(휴가) {number}일을 준다." for number in range(1, 9)]
    assert extract_text(
        PdfBuilder().add_lines(*lines).add_lines(*lines, x=MARGIN_POINTS + 0.4, y=100.3)
    ) == extract_text(PdfBuilder().add_lines(*lines))


@pytest.mark.parametrize(("page_rotation", "text_rotation"), [(90, 0), (0, 90), (90, 90), (180, 180), (0, 270)])
def test_rotated_page_is_read_upright(page_rotation, text_rotation):
    pdf = PdfBuilder(PAGE_HEIGHT_POINTS)
    pdf.canvas.setPageRotation(page_rotation)
    pdf.canvas.translate(PAGE_HEIGHT_POINTS / 2, PAGE_HEIGHT_POINTS / 2)
    pdf.canvas.rotate(text_rotation)
    pdf.canvas.translate(-PAGE_HEIGHT_POINTS / 2, -PAGE_HEIGHT_POINTS / 2)
    pdf.add_lines("제1조(여비) 표와 같다.").add_table([("직급", "금액"), ("부장", "12만원")])
    assert extract_text(pdf) == "표와 같다.\n| 직급 | 금액 |\n| 부장 | 12만원 |"


def test_merged_cells_are_repeated_under_one_header():
    pdf = (
        PdfBuilder()
        .add_lines("[별표 1] 여비")
        .add_cell(72, 110, 300, 20, "출장 여비")
        .add_cell(72, 130, 100, 40, "직급")
    )
    pdf.add_cell(172, 130, 200, 20, "숙박비").add_cell(172, 150, 100, 20, "국내").add_cell(272, 150, 100, 20, "해외")
    pdf.add_cell(72, 170, 100, 20, "임원").add_cell(172, 170, 100, 40, "실비").add_cell(272, 170, 100, 20, "300달러")
    pdf.add_cell(72, 190, 100, 20, "부장").add_cell(272, 190, 100, 20, "220달러")
    assert extract_text(pdf).splitlines() == [
        "출장 여비",
        "| 직급 | 숙박비 국내 | 숙박비 해외 |",
        "| 임원 | 실비 | 300달러 |",
        "| 부장 | 실비 | 220달러 |",
    ]


TABLE_ROWS = [
    ("직급", "일비", "숙박비"),
    *((f"{name}급", f"{amount}만원", f"{amount}0달러") for amount, name in enumerate("가나다라마", 1)),
]
EXPECTED_TABLE = "\n".join(f"| {' | '.join(row)} |" for row in TABLE_ROWS)


@pytest.mark.parametrize("has_repeated_header", [True, False])
@pytest.mark.parametrize("split_index", [1, 3, 5])
def test_table_split_across_pages_is_merged(split_index, has_repeated_header):
    pdf = (
        PdfBuilder()
        .add_lines("[별표 1] 여비")
        .add_table(TABLE_ROWS[:split_index], y=640)
        .add_text(290, 810, "1")
        .end_page()
    )
    assert (
        extract_text(
            pdf.add_table(TABLE_ROWS[:has_repeated_header] + TABLE_ROWS[split_index:], y=72).add_text(290, 810, "2")
        )
        == EXPECTED_TABLE
    )


def test_row_and_merged_cell_split_by_a_page_break_are_merged():
    pdf = PdfBuilder().add_table([("구분", "내용"), ("결혼", "본인이 혼인하는 경우")], y=700).end_page()
    pdf.add_table([("", "5일을 준다."), ("사망", "3일")], y=72).end_page().add_table(
        [("", "조부모 2일"), ("출산", "10일")], y=72
    )
    assert extract_text(pdf).splitlines()[1:4] == [
        "| 결혼 | 본인이 혼인하는 경우 5일을 준다. |",
        "| 사망 | 3일 |",
        "| 사망 | 조부모 2일 |",
    ]


def test_numeric_rows_beside_a_merged_cell_stay_separate_across_a_page_break():
    pdf = PdfBuilder().add_table([("구분", "금액")], y=680, column_width=50).add_cell(72, 700, 50, 40, "결혼")
    pdf.add_cell(122, 700, 50, 20, "16,000원").add_cell(122, 720, 50, 20, "17,000원").end_page()
    pdf.add_table([("", "18,000원"), ("사망", "19,000원")], y=72, column_width=50)
    assert extract_text(pdf).splitlines()[2:4] == ["| 결혼 | 17,000원 |", "| 결혼 | 18,000원 |"]


def test_table_with_only_horizontal_rulings_is_detected():
    pdf = PdfBuilder()
    for row_index, row in enumerate(TABLE_ROWS):
        y = 130 + 40 * row_index
        pdf.add_text(72, y + 7, row[0]).add_lines(row[1][0], row[1][1:], x=180, y=y).add_text(290, y + 7, row[2])
        pdf.add_horizontal_stroke(70, 400, y=y + 20)
    assert extract_text(pdf).replace(" ", "") == EXPECTED_TABLE.replace(" ", "")


@pytest.mark.parametrize("has_vertical_rulings", [True, False])
def test_table_without_row_rulings_is_detected(has_vertical_rulings):
    pdf = PdfBuilder().add_lines("[별표 1] 여비")
    for column_index, cells in enumerate(zip(*TABLE_ROWS, strict=True)):
        if has_vertical_rulings:
            pdf.add_cell(72 + 110 * column_index, 130, 110, 20, cells[0]).add_cell(
                72 + 110 * column_index, 150, 110, 90, *cells[1:]
            )
        else:
            pdf.add_lines(*cells, x=72 + 110 * column_index, y=130)
    assert extract_text(pdf) == EXPECTED_TABLE


@pytest.mark.integration
def test_answer_quotes_the_table_row_with_its_header_and_page(documents_directory, citewell):
    pdf = PdfBuilder().add_lines("제1조(목적) 이 규정은 여비를 정한다.").end_page().add_lines("[별표 1] 출장 여비")
    pdf.add_table(
        [("직급", "국내 숙박비", "해외 숙박비"), ("임원", "15만원", "300달러"), ("부장", "12만원", "220달러")]
    )
    (documents_directory / "여비규정.pdf").write_bytes(pdf.to_bytes())
    citewell.sync(documents_directory)
    answer = citewell.ask("부장 해외 출장 숙박비").answer
    assert "여비규정 별표 1 (출장 여비), 2쪽, " in answer
    assert "| 직급 | 국내 숙박비 | 해외 숙박비 |" in answer
    assert "| 부장 | 12만원 | 220달러 |" in answer


def test_english_citation_includes_the_page():
    source = Source(
        document="a.pdf",
        document_title="Handbook",
        provision="Article 5",
        title="Leave",
        revision="",
        revised=date(2026, 1, 1),
        text="",
        quote="",
        page=3,
    )
    assert format_citation(source, "en") == "Handbook Article 5 (Leave), p. 3, as of 2026-01-01"
