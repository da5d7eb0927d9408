"""Reads, imports and writes rows in JSON Lines, CSV and XLSX files."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from citewell.core.errors import CitewellError
from citewell.core.files import write_atomically
from citewell.core.messages import Message
from citewell.curation.rows.shapes import describe_validation_errors
from citewell.curation.rows.sheets import (
    Fields,
    encode_csv,
    encode_workbook,
    parse_grid,
    read_csv_fields,
    read_workbook_sheets,
)
from citewell.text.decoding import read_json_lines

type Change = Literal["added", "changed", "unchanged"]

MAX_FILE_MEGABYTES = 200
MAX_FILE_BYTES = MAX_FILE_MEGABYTES * 2**20

_FORMATS_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv", ".xlsx": "xlsx"}


@dataclass(frozen=True, kw_only=True)
class RawRow:
    line: int
    fields: Fields | None  # None if the line could not be parsed
    sheet: str | None = None


@dataclass(frozen=True, kw_only=True)
class RowResult:
    key: str
    change: Change
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class RowNote:
    line: int
    sheet: str | None
    key: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class ImportReport:
    added: int
    changed: int
    unchanged: int
    notes: list[RowNote]  # on rows that were stored but are held, dead, paused or stale
    refused: list[RowNote]


class RowImport[Row: BaseModel]:
    """Validates rows, then prepares and saves them. A row that fails a step is refused, and the rest continue."""

    def __init__(self, raw_rows: Sequence[RawRow], row_type: type[Row]) -> None:
        self._raw_rows = raw_rows
        self._rows: dict[int, Row] = {}
        self._refusals: dict[int, str] = {}
        for index, raw_row in enumerate(raw_rows):
            with self._refuse_on_error(index):
                self._rows[index] = validate_row(raw_row.fields, row_type)

    def prepare_rows(self, prepare_row: Callable[[Row], None]) -> None:
        """Run a slow step, which must not run inside the transaction of `save_rows`."""
        for index, row in list(self._rows.items()):
            with self._refuse_on_error(index):
                prepare_row(row)

    def save_rows(self, save_row: Callable[[Row], RowResult]) -> ImportReport:
        results: dict[int, RowResult] = {}
        for index, row in list(self._rows.items()):
            with self._refuse_on_error(index):
                results[index] = save_row(row)
        counts = Counter(result.change for result in results.values())
        return ImportReport(
            added=counts["added"],
            changed=counts["changed"],
            unchanged=counts["unchanged"],
            notes=[
                self._build_note(index, result.key, result.note) for index, result in results.items() if result.note
            ],
            refused=[self._build_note(index, None, reason) for index, reason in sorted(self._refusals.items())],
        )

    @contextmanager
    def _refuse_on_error(self, index: int) -> Iterator[None]:
        try:
            yield
        except CitewellError as error:
            self._rows.pop(index, None)
            self._refusals[index] = error.message

    def _build_note(self, index: int, key: str | None, reason: str) -> RowNote:
        raw_row = self._raw_rows[index]
        return RowNote(line=raw_row.line, sheet=raw_row.sheet, key=key, reason=reason)


def validate_row[Row: BaseModel](fields: Fields | None, row_type: type[Row]) -> Row:
    if fields is None:
        raise CitewellError(Message("it is not one JSON object, or has an unmatched quotation mark or too many cells"))
    try:
        return row_type.model_validate(fields)
    except ValidationError as error:
        raise CitewellError(describe_validation_errors(error.errors())) from error


def enumerate_rows(rows: Iterable[Mapping[str, Any]]) -> list[RawRow]:
    """Give rows from the Python API their 1-based position as the line number."""
    return [RawRow(line=line, fields=dict(row)) for line, row in enumerate(rows, 1)]


def read_rows(file: Path, value_column: Literal["answer", "entry"]) -> list[RawRow]:
    """A sheet's header is the first line that names both the question column and `value_column`."""
    if not file.is_file():
        raise CitewellError(Message("There is no file {file}", file=file))
    if file.stat().st_size > MAX_FILE_BYTES:
        raise CitewellError(Message("{file} is larger than {size} MB; split it", file=file, size=MAX_FILE_MEGABYTES))
    required_columns = ("question", value_column)
    match "jsonl" if file.suffix.lower() == ".json" else _get_format(file):
        case "csv":
            sheets = {"": read_csv_fields(file, required_columns)}
        case "xlsx":
            sheets = {name: parse_grid(grid, required_columns) for name, grid in read_workbook_sheets(file).items()}
        case _:
            sheets = {"": list(read_json_lines(file))}
    if all(rows is None for rows in sheets.values()):
        raise CitewellError(
            Message("{file} has no header row with the columns question and answer", file=file)
            if value_column == "answer"
            else Message("{file} has no header row with the columns question and entry", file=file)
        )
    return [
        RawRow(line=line, fields=fields, sheet=name or None)
        for name, rows in sheets.items()
        for line, fields in rows or ()
    ]


def write_rows(file: Path, rows: Sequence[Fields]) -> None:
    encode = {"jsonl": _encode_json_lines, "csv": encode_csv, "xlsx": encode_workbook}[_get_format(file)]
    write_atomically(file, encode(rows))


def _encode_json_lines(rows: Sequence[Fields]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def _get_format(file: Path) -> str:
    if file_format := _FORMATS_BY_SUFFIX.get(file.suffix.lower()):
        return file_format
    raise CitewellError(Message("{file} must end in .jsonl, .csv or .xlsx", file=file))
