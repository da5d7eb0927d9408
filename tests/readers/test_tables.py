"""Converting data tables and layout tables to blocks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office_files import parse_provisions, parse_text

from citewell.core.errors import UnreadableError
from citewell.readers.blocks import Paragraph
from citewell.readers.grid import Cell, convert_table, extract_lines


def build_html_table(*rows):
    """Cells are separated by "|". The prefix "2>" spans two columns, and "2v" spans two rows."""

    def render_cell(text):
        span_attributes = {">": "colspan", "v": "rowspan"}
        return f"<td {span_attributes[text[1]]}={text[0]}>{text[2:]}" if text[1:2] in span_attributes else f"<td>{text}"

    body = "".join("<tr>" + "".join(map(render_cell, row.split("|"))) for row in rows)
    return f"<table>{body}</table>".encode()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["2>여비표", "직급|한도", "부장|12", "2>※ 1박 기준"], ["여비표", "직급|한도", "부장|12", "※ 1박 기준"]),
        (["2v직급|2>숙박비", "국내|해외", "부장|12|20"], ["직급|숙박비 국내|숙박비 해외", "부장|12|20"]),
        (["|2>숙박비", "직급|국내|해외", "부장|12|20"], ["직급|숙박비 국내|숙박비 해외", "부장|12|20"]),
        (["2>구분|비고", "국내|부장|", "해외|부장|실비"], ["구분|구분|비고", "국내|부장|", "해외|부장|실비"]),
        (["직급|한도", "2>국내", "부장|12", "2>해외", "부장|20"], ["|직급|한도", "국내|부장|12", "해외|부장|20"]),
        (["직급|한도", "부장|12", "직급|한도", "사원|9"], ["직급|한도", "부장|12", "사원|9"]),
        (["2>직급||한도", "2>부장||12"], ["직급|한도", "부장|12"]),
        (["근거|징계", "제5조(복무)|견책", "제6조(보안)|감봉"], ["근거|징계", "제5조(복무)|견책", "제6조(보안)|감봉"]),
        (["현행|개정안", "제5조(휴가) 10일로 한다.|삭제"], ["현행|개정안", "제5조(휴가) 10일로 한다.|삭제"]),
        (["Ⅰ||추진 배경"], ["Ⅰ 추진 배경"]),
        (["3>가나", "3>다라"], ["가나", "다라"]),
    ],
)
def test_data_rows_are_self_contained(rows, expected):
    lines = parse_text("a.html", build_html_table(*rows)).split("\n")
    assert [line.removeprefix("| ").removesuffix(" |").replace(" | ", "|") for line in lines] == expected


@pytest.mark.parametrize(
    "rows",
    [
        ["제1조(목적) 정한다.", "제2조(휴가) 준다."],
        ["제1조(목적)|정한다.", "제2조(휴가)|준다."],
        ["제1조|목적|정한다.", "제2조|휴가|준다."],
        ["제1조|(목적) 정한다.", "제2조|(휴가) 준다."],
        ["2v제1장 총칙|제1조(목적)|정한다.", "제2조(휴가)|준다."],
    ],
)
def test_layout_table_is_flattened_to_articles(rows):
    assert parse_provisions("a.html", build_html_table(*rows)) == [("제1조", "정한다."), ("제2조", "준다.")]


def test_nested_table_stays_in_its_row():
    nested_table = build_html_table("국내|9", "해외|20").decode()
    assert parse_text("a.html", build_html_table("직급|한도", f"부장|{nested_table}")).endswith(
        "| 부장 | 국내, 9; 해외, 20; |"
    )


@given(st.lists(st.lists(st.tuples(st.booleans(), st.integers(1, 3), st.integers(1, 3)), max_size=5), max_size=6))
def test_no_cell_text_is_lost(rows):
    cells, occupied_positions = [], set()
    for row, shapes in enumerate(rows):
        for column, (has_text, height, width) in enumerate(shapes):
            positions = {
                (row + row_offset, column + column_offset)
                for row_offset in range(height)
                for column_offset in range(width)
            }
            if has_text and not positions & occupied_positions:
                occupied_positions |= positions
                cells.append(Cell(row, column, [Paragraph((f"<{row}.{column}>",))], height, width))
    text = " ".join(extract_lines(convert_table(cells)))
    assert all(cell.text in text for cell in cells)


def test_table_over_the_size_limits_is_refused():
    with pytest.raises(UnreadableError, match="cells"):
        convert_table(Cell(index, index, [Paragraph(("x",))]) for index in range(2000))
    rows = [Cell(index, 1, [Paragraph(("x",))]) for index in range(1000)]
    with pytest.raises(UnreadableError, match="characters"):
        convert_table([Cell(0, 0, [Paragraph(("x" * 100_000,))], height=1000), *rows])
