"""Reads CSV that is delimited by commas, semicolons, tabs or vertical bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Content
from citewell.readers.grid import Cell, check_cell_count
from citewell.readers.sheet import convert_sheet, create_text_cell
from citewell.text.decoding import strip_code_fences

type NumberedRow = tuple[int, list[str] | None]  # a line number and its fields; None if the quoting is invalid
NumberedRows = list[NumberedRow]

DELIMITERS = "\t;,|"

_EXCEL_DELIMITER_HINT = re.compile(r"^\"?sep=.\"?$", re.MULTILINE)
_SPLIT_THOUSANDS = re.compile(r"\d\n\d{3}\b")  # matched against the fields of a row, joined by line feeds


def parse_with_each_delimiter(text: str) -> Iterator[NumberedRows]:
    """Yield one parse for the comma, and one for every other delimiter that occurs in `text`."""
    csv_text = _EXCEL_DELIMITER_HINT.sub("", strip_code_fences(text))
    return (list(_parse_rows(csv_text, delimiter)) for delimiter in DELIMITERS if delimiter == "," or delimiter in text)


def read_csv(text: str) -> Content:
    rows = max(parse_with_each_delimiter(text), key=_score_regularity)
    check_cell_count(sum(len(values) - values.count("") for _, values in rows if values))
    cells: list[Cell] = []
    header_width = 0
    for row_index, (line_number, values) in enumerate(rows):
        if values is None:
            raise UnreadableError(
                Message("line {line} has an unmatched quotation mark; close it, or double it", line=line_number)
            )
        header_width = (header_width or len(values)) if len(values) > 1 else 0
        if 0 < header_width < len(values) and values[-1].strip() and _SPLIT_THOUSANDS.search("\n".join(values)):
            raise UnreadableError(
                Message(
                    "line {line} has more cells than its header; put numbers such as 1,000 in quotes", line=line_number
                )
            )
        cells += (create_text_cell(row_index, column, value) for column, value in enumerate(values) if value)
    return Content(blocks=convert_sheet(cells, level=1))


def _score_regularity(rows: NumberedRows) -> tuple[int, int]:
    """Rank a parse by the number of rows with its most common width, then by that width, then by fewest bad rows."""
    width_counts = Counter(len(values) for _, values in rows if values and len(values) > 1)
    if not width_counts:
        return 0, -sum(not values for _, values in rows)
    return max((row_count, width) for width, row_count in width_counts.items())


def _parse_rows(text: str, delimiter: str) -> Iterator[NumberedRow]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line_number = reader.line_num + 1
        try:
            yield line_number, next(reader)
        except csv.Error:
            yield line_number, None
        except StopIteration:
            return
