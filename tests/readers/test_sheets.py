"""Tests spreadsheet number formats, the XLSX reader and table detection."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from office_files import build_xlsx, parse_provisions, parse_text

from citewell.readers.documents import parse_document
from citewell.readers.office.number_formats import format_number

NEW_YEAR_SERIAL = 46023  # Thursday 1 January 2026
ACCOUNTING_FORMAT = '_-"₩"* #,##0_-;\\-"₩"* #,##0_-;_-"₩"* "-"_-;_-@_-'


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1234567890123, "", "1234567890123"),
        (0.145, "0%", "15%"),
        (0.045, "0.0%", "4.5%"),
        (120000, '#,##0"원"', "120,000원"),
        (15, 'General"일"', "15일"),
        (120000, ACCOUNTING_FORMAT, "₩120,000"),
        (0, ACCOUNTING_FORMAT, "₩-"),
        (-5, ACCOUNTING_FORMAT, "-₩5"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (200, "[$$-409]#,##0", "$200"),
        (1500000, '#,##0,"천원"', "1,500천원"),
        (1.5, "0.##", "1.5"),
        (7, "000", "007"),
        (21234567, "[<=999999]####\\-####;\\(0#\\)\\ ####\\-####", "(0) 2123-4567"),
        (1.5, "# ?/?", "1 1/2"),
        (12345, "0.00E+00", "1.23E+04"),
        (5, ";;;", ""),
        (NEW_YEAR_SERIAL, 'yyyy"년" m"월" d"일"\\(aaa\\);@', "2026년 1월 1일(목)"),
        (NEW_YEAR_SERIAL, "yyyy\\.mm\\.dd", "2026.01.01"),
        (NEW_YEAR_SERIAL, "[$-409]mmmm d, yy", "January 1, 26"),
        (NEW_YEAR_SERIAL, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2026-01-01"),
        (0.75, "[$-412]AM/PM h:mm", "오후 6:00"),
        (0.375, "hh:mm", "09:00"),
        (52 / 24, "[h]:mm", "52:00"),
    ],
)
def test_number_is_rendered_under_its_format_code(value, format_code, expected):
    assert format_number(value, format_code) == expected


@given(st.integers(-(10**14), 10**14))
def test_integer_keeps_all_digits(number):
    assert (format_number(number, "#,##0"), format_number(number, "General")) == (f"{number:,}", str(number))


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?.,%/E+ymdhs;[]<=1"\\_*@ ', max_size=12))
def test_arbitrary_format_code_does_not_raise(value, format_code):
    assert isinstance(format_number(value, format_code), str)


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"in_memory": False, "constant_memory": True}])
def test_cell_formats_are_applied(options):
    def customize(workbook, sheet):
        sheet.write(1, 0, date(2026, 3, 1), workbook.add_format({"num_format": 14}))
        sheet.write_formula(1, 1, "=1/4", workbook.add_format({"num_format": 9}), 0.25)
        sheet.write(1, 2, "부장", workbook.add_format({"num_format": '@"급"'}))

    assert parse_text("a.xlsx", build_xlsx([["a", "b", "c"]], customize, **options)).endswith(
        "| 2026-03-01 | 25% | 부장급 |"
    )


def test_hidden_and_strikethrough_content_is_ignored():
    def customize(workbook, sheet):
        strikethrough = workbook.add_format({"font_strikeout": True})
        sheet.merge_range("A2:A3", "국내", workbook.add_format())
        sheet.set_row(1, options={"hidden": True})
        sheet.set_column("C:C", options={"hidden": True})
        sheet.write_rich_string("B3", strikethrough, "10", "12")
        sheet.write_row("A4", ["폐지", 1], strikethrough)
        sheet.write_comment("A1", "메모")
        sheet.insert_textbox("F1", "상자")
        hidden_sheet = workbook.add_worksheet("old")
        hidden_sheet.write("A1", "작년")
        hidden_sheet.hide()

    rows = [["구분", "한도", "원가"], ["", 99, 1], ["", "", 2]]
    assert parse_text("a.xlsx", build_xlsx(rows, customize)) == "| 구분 | 한도 |\n| 국내 | 12 |\n상자"


def test_each_sheet_and_each_titled_table_is_a_provision():
    def customize(workbook, sheet):
        sheet.name = "여비"
        workbook.add_worksheet("휴가").write_column("A1", ["15일을 준다."])

    rows = [
        ["국내"],
        ["", "(단위: 원)"],
        ["직급", "한도"],
        ["부장", 12],
        [],
        ["사원", 9],
        [],
        ["해외"],
        ["a", "b"],
        [1, 2],
    ]
    assert parse_provisions("a.xlsx", build_xlsx(rows, customize)) == [
        ("여비 > 국내", "(단위: 원)\n| 직급 | 한도 |\n| 부장 | 12 |\n| 사원 | 9 |"),
        ("여비 > 해외", "| a | b |\n| 1 | 2 |"),
        ("휴가", "15일을 준다."),
    ]


def test_formula_without_cached_value_is_reported():
    data = build_xlsx([["a", "b"]], lambda _, sheet: sheet.write_formula("B2", "=1+1", None, ""))
    assert "Sheet1!B2" in parse_document("a.xlsx", data).unread


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sep=;\n직급;한도\n부장;120,000\n", "| 직급 | 한도 |\n| 부장 | 120,000 |"),
        ("직급,숙박비,\n,국내,해외\n부장,12,20\n", "| 직급 | 숙박비 국내 | 숙박비 해외 |\n| 부장 | 12 | 20 |"),
        ("a,b\nx,1\n\nc,d\ny,2\n", "| a | b |\n| x | 1 |\n\n| c | d |\n| y | 2 |"),
        ("a,b,,c,d\nx,1,,y,2\nz,3,,,\n", "| a | b |\n| x | 1 |\n| z | 3 |\n\n| c | d |\n| y | 2 |"),
        ("a,b,,c,d\nx,1,,y,2\n", "| a | b | c | d |\n| x | 1 | y | 2 |"),
        ("a,,b,\nc,d,e,f\nx,y,1,2\n", "| a c | a d | b e | b f |\n| x | y | 1 | 2 |"),
        ("작성일,2026-01-01\na,b,c\nx,1,2\n", "작성일 2026-01-01\n| a | b | c |\n| x | 1 | 2 |"),
        ("여비표,,(단위: 원)\na,b,c\nx,1,2\n", "(단위: 원)\n| a | b | c |\n| x | 1 | 2 |"),
        (",국내,해외\n부장,실비,정액\n", "|  | 국내 | 해외 |\n| 부장 | 실비 | 정액 |"),
        ("a,b\nx,1\n\n해외\nx,2\n", "|  | a | b |\n|  | x | 1 |\n| 해외 | x | 2 |"),
        ("", ""),
    ],
)
def test_tables_are_detected_in_unformatted_grid(text, expected):
    assert parse_text("a.csv", text.encode()) == expected
