"""Converts between a row's fields and the cells of a CSV or XLSX sheet. A cell holds a list as one item per line."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from citewell.core.errors import CitewellError, UnreadableError
from citewell.core.messages import Message
from citewell.readers.delimited import NumberedRows, parse_with_each_delimiter
from citewell.readers.formats import confirm_file_type, wrap_parser_errors
from citewell.text.decoding import read_text
from citewell.text.normalization import extract_alphanumerics, normalize_text

type Fields = dict[str, Any]
type NumberedFields = list[tuple[int, Fields | None]]  # by line number; None for a malformed line

COLUMN_WIDTH_CHARS = 40
NO_ENTRY_VALUES = ("none", "null", "없음")

_SOURCE_COLUMNS = ("document", "provision", "quote", "revision", "fingerprint")
_HEADERS_BY_COLUMN = {
    "id": "id 아이디",
    "question": "question questions q 질문 질문내용 문의 문의내용 질의",
    "phrasings": "phrasings 유사질문 다른표현",
    "contrasts": "contrasts 대조질문",
    "answer": "answer answers a 답변 답변내용 답",
    "document": "document 문서 근거문서",
    "provision": "provision 조항 근거조항",
    "quote": "quote 인용 인용문",
    "revision": "revision",
    "fingerprint": "fingerprint",
    "held": "held",
    "entry": "entry 항목",
    "answerable": "answerable",
}
_COLUMNS_BY_HEADER = {header: column for column, headers in _HEADERS_BY_COLUMN.items() for header in headers.split()}
_KOREAN_BOOLEANS = {"예": True, "아니오": False, "아니요": False}
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")


def read_csv_fields(file: Path, required_columns: Collection[str]) -> NumberedFields | None:
    """Use the first delimiter that yields a header with `required_columns`. Return None if none does."""
    for grid in parse_with_each_delimiter(read_text(file)):
        unescaped = [(line, cells and [_unescape_formula(cell) for cell in cells]) for line, cells in grid]
        if (rows := parse_grid(unescaped, required_columns)) is not None:
            return rows
    return None


def read_workbook_sheets(file: Path) -> dict[str, NumberedRows]:
    """Read the cells of each visible sheet, including rows that a filter hides."""
    from citewell.readers.office.package import OfficePackage
    from citewell.readers.office.workbook import Workbook

    try:
        with wrap_parser_errors():
            data = file.read_bytes()
            confirm_file_type(".xlsx", data)
            return {sheet.name: sheet.to_grid() for sheet in Workbook(OfficePackage(data)).read_sheets()}
    except UnreadableError as error:
        message = Message("{file} cannot be read as a workbook: {reason}", file=file, reason=error.message)
        raise CitewellError(message) from error


def parse_grid(grid: NumberedRows, required_columns: Collection[str]) -> NumberedFields | None:
    """Parse the rows below the first line that names `required_columns`. Return None if no line does."""
    for index, (_, cells) in enumerate(grid):
        columns = [_COLUMNS_BY_HEADER.get(extract_alphanumerics(cell), "") for cell in cells or ()]
        if cells and set(required_columns) <= set(columns):
            return list(_parse_body(grid[index + 1 :], cells, columns))
    return None


def encode_csv(rows: Sequence[Fields]) -> bytes:
    """Excel needs the byte order mark to read UTF-8, and an apostrophe before a cell that it would evaluate."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, cells) for cells in _build_table(rows))
    return buffer.getvalue().encode("utf-8-sig")


def encode_workbook(rows: Sequence[Fields]) -> bytes:
    from xlsxwriter import Workbook as WorkbookWriter  # slow to import, and only an export needs it

    table, buffer = _build_table(rows), io.BytesIO()
    with WorkbookWriter(buffer, {"in_memory": True}) as workbook:
        sheet, cell_format = workbook.add_worksheet(), workbook.add_format({"text_wrap": True, "valign": "top"})
        sheet.set_column(0, len(table[0]) - 1, COLUMN_WIDTH_CHARS, cell_format)
        for row_index, cells in enumerate(table):
            for column_index, cell in enumerate(cells):
                if sheet.write_string(row_index, column_index, cell):  # non-zero if truncated or out of range
                    raise CitewellError(
                        Message("Row {number} does not fit in a sheet; export to .jsonl instead", number=row_index + 1)
                    )
    return buffer.getvalue()


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell


def _parse_body(grid: NumberedRows, header: list[str], columns: list[str]) -> Iterator[tuple[int, Fields | None]]:
    for line, cells in grid:
        if cells is None or any(map(str.strip, cells[len(header) :])):  # an unquoted delimiter has split a cell
            yield line, None
        elif any(map(str.strip, cells)) and cells != header:
            pairs = reversed(list(zip(columns, cells, strict=False)))  # the first of two equivalent columns wins
            yield line, _parse_cells({column: cell for column, cell in pairs if cell.strip()})


def _parse_cells(cells: dict[str, str]) -> Fields:
    fields: Fields = {column: cell.strip() for column, cell in cells.items()}
    fields["questions"] = [*filter(None, [cells.get("question")]), *_split_items(cells.get("phrasings", ""))]
    fields["contrasts"] = _split_items(cells.get("contrasts", ""))
    fields["sources"] = _parse_sources(cells)
    if fields.get("entry", "").lower() in NO_ENTRY_VALUES:
        fields["entry"] = None
    if "answerable" in fields:
        fields["answerable"] = _KOREAN_BOOLEANS.get(fields["answerable"], fields["answerable"])
    return fields


def _parse_sources(cells: dict[str, str]) -> list[Fields]:
    max_splits = -1 if len(_split_items(cells.get("document", ""))) > 1 else 0  # a single source's quote may span lines
    columns = (map(normalize_text, cells.get(column, "").split("\n", max_splits)) for column in _SOURCE_COLUMNS)
    return [
        {column: value for column, value in zip(_SOURCE_COLUMNS, values, strict=True) if value}
        for values in zip_longest(*columns, fillvalue="")
        if any(values)
    ]


def _split_items(cell: str) -> list[str]:
    return [line for line in cell.splitlines() if line.strip()]


def _build_table(rows: Sequence[Fields]) -> list[list[str]]:
    """The first line is the header."""
    cell_rows = [_format_cells(fields) for fields in rows]
    header = list(cell_rows[0]) if cell_rows else ["question"]
    return [header, *(list(cells.values()) for cells in cell_rows)]


def _format_cells(fields: Fields) -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in fields.items():
        if name == "questions":
            cells |= {"question": value[0], "phrasings": "\n".join(value[1:])}
        elif name == "sources":
            for column in _SOURCE_COLUMNS:
                cells[column] = "\n".join(normalize_text(source[column] or "") for source in value)
        elif isinstance(value, list):
            cells[name] = "\n".join(value)
        elif value is None:
            cells[name] = NO_ENTRY_VALUES[0] if name == "entry" else ""
        else:
            cells[name] = str(value)
    return cells
