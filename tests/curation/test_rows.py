"""Reading and writing rows in JSON Lines, CSV and XLSX files."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from xlsxwriter import Workbook

from citewell import CitewellError
from citewell.core.errors import format_validation_errors
from citewell.curation.rows.files import read_rows, write_rows
from citewell.curation.rows.shapes import BankRow, LabelRow, describe_validation_errors


def read_faq(name):
    return [
        row.fields and (row.line, row.fields["questions"], row.fields["answer"])
        for row in read_rows(Path(name), "answer")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_is_read_in_common_encodings_and_delimiters(encoding, delimiter):
    text = '인사팀 FAQ||\r\n||\r\n번호| 질 문 |답변\r\n1|"병가는\r\n며칠?"|"60일, 무급"\r\n\r\n2|연차는?|15일\r\n'
    Path("FAQ.CSV").write_bytes(text.replace("|", delimiter).encode(encoding))
    assert read_faq("FAQ.CSV") == [(4, ["병가는\n며칠?"], "60일, 무급"), (7, ["연차는?"], "15일")]


def test_cell_split_by_unquoted_comma_is_refused():
    Path("faq.csv").write_text("Question,Answer\nHow much?,30,000 won\n")
    assert read_faq("faq.csv") == [None]


def test_unclosed_quotation_mark_is_refused():
    Path("faq.csv").write_text('Question,Answer\nA?,yes\nB?,"no\nC?,yes\n')
    assert read_faq("faq.csv") == [(2, ["A?"], "yes"), None]


def test_only_visible_sheets_are_read():
    with Workbook("faq.xlsx") as workbook:
        for name in ("notes", "leave", "old"):
            sheet = workbook.add_worksheet(name)
            sheet.write_row(2, 1, ["Q", "A"] if name != "notes" else ["nothing"])
            sheet.write_row(3, 1, [name, 15])
        sheet.hide()
    assert read_faq("faq.xlsx") == [(4, ["leave"], "15")]


@pytest.mark.parametrize(
    ("name", "expected_reason"), [("a.csv", "no header row"), ("a.xlsx", "workbook"), ("a.pdf", "must end in")]
)
def test_invalid_file_is_refused_with_reason(name, expected_reason):
    Path(name).write_text("a,b\n")
    with pytest.raises(CitewellError, match=expected_reason):
        read_faq(name)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.text("=+-@'\",;a가", min_size=1), st.sampled_from(["a.csv", "a.xlsx"]))
def test_text_survives_round_trip(text, name):
    write_rows(Path(name), [{"questions": [text], "answer": text}])
    assert read_faq(name) == [(2, [text], text)]


def test_formula_is_exported_as_text():
    write_rows(Path("a.csv"), [{"questions": ["=1+1"], "answer": "@a"}])
    assert "'=1+1,,'@a" in Path("a.csv").read_text("utf-8-sig")


def test_workbook_yields_formatted_numbers_and_hidden_rows():
    with Workbook("faq.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["Q", "Overtime?"])
        sheet.write_column(0, 1, ["A", 1.5], workbook.add_format({"num_format": "0%"}))
        sheet.set_row(1, options={"hidden": True})
    assert read_faq("faq.xlsx") == [(2, ["Overtime?"], "150%")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '```json\n{"questions": ["A?"], "answer": "yes"}\n```'),
        ("a.json", '[\n{"questions": ["A?"],\n"answer": "yes"}\n]'),
        ("a.csv", "```csv\nsep=;\nQ;A\nA?;yes\n```"),
    ],
)
def test_code_fences_arrays_and_delimiter_hints_are_accepted(name, text):
    Path(name).write_text(text)
    assert [row[1:] for row in read_faq(name)] == [(["A?"], "yes")]


@pytest.mark.parametrize(
    ("row_type", "fields"),
    [
        (BankRow, {"id": " ", "questions": [], "contrasts": ["a"] * 101, "sources": [{"document": "a.md"}]}),
        (BankRow, {"questions": ["a" * 10_000, 1], "answer": " ", "sources": "a.md"}),
        (LabelRow, {"question": "", "answerable": "maybe"}),
        (LabelRow, {"question": "a", "entry": "sick", "answerable": False}),
    ],
)
def test_translatable_validation_errors_keep_english_text(row_type, fields):
    with pytest.raises(ValidationError) as raised:
        row_type.model_validate(fields)
    assert describe_validation_errors(raised.value.errors()) == format_validation_errors(raised.value.errors())
