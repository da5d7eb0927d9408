"""Reads the formatted cell values of an XLSX workbook's visible worksheets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from string import digits

from citewell.readers.delimited import NumberedRows
from citewell.readers.grid import check_cell_count
from citewell.readers.office.number_formats import BUILT_IN_FORMATS, format_number, format_text
from citewell.readers.office.package import (
    EMPTY_ELEMENT,
    RELATIONSHIPS_NS,
    Element,
    OfficePackage,
    find_child,
    is_attribute_true,
)

type Coordinate = tuple[int, int]  # One-based row and column.

_SHEET_NS = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_CHARACTER_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MAX_COLUMN_COUNT = 16384


@dataclass(kw_only=True)
class Worksheet:
    """Mutable, because it is filled while its part is streamed."""

    name: str
    part_name: str
    cell_texts: dict[Coordinate, str] = field(default_factory=dict)
    merged_ranges: dict[Coordinate, Coordinate] = field(default_factory=dict)  # Top-left to bottom-right.
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncached_formula_reference: str = ""  # The first cell, such as "B2", whose formula has no cached value.

    def to_grid(self) -> NumberedRows:
        """Return each row with its row number, omitting empty rows and columns."""
        rows = sorted({row for row, _ in self.cell_texts})
        columns = sorted({column for _, column in self.cell_texts})
        check_cell_count(len(rows) * len(columns))
        return [(row, [self.cell_texts.get((row, column), "") for column in columns]) for row in rows]


@dataclass(frozen=True, kw_only=True)
class _CellFormat:
    format_code: str = ""
    has_strikethrough: bool = False


_DEFAULT_CELL_FORMAT = _CellFormat()


@dataclass(frozen=True, kw_only=True, slots=True)
class _StringItem:
    text: str  # Without the runs that have strikethrough.
    styled_text: str  # Only the runs with their own properties, which override a cell's strikethrough.


class Workbook:
    def __init__(self, package: OfficePackage) -> None:
        self._package = package
        self._main_part = package.get_main_part_name()
        self._root = package.parse_part(self._main_part)
        self._is_1904_date_system = is_attribute_true(find_child(self._root, "workbookPr"), "date1904")
        self._shared_strings = [
            _parse_string_item(element)
            for part_name in package.read_relationships(self._main_part, "sharedStrings").values()
            for element in package.stream_elements(part_name, _SHEET_NS + "si")
        ]
        self._cell_formats = _parse_cell_formats(package.parse_related_part(self._main_part, "styles"))

    def read_sheets(self) -> Iterator[Worksheet]:
        """Yield the visible worksheets in tab order."""
        part_names = self._package.read_relationships(self._main_part, "worksheet")
        for element in find_child(self._root, "sheets"):
            part_name = part_names.get(element.get(RELATIONSHIPS_NS + "id", ""))
            if part_name and element.get("state", "visible") == "visible":
                yield self._read_sheet(element.get("name", ""), part_name)

    def _read_sheet(self, name: str, part_name: str) -> Worksheet:
        sheet = Worksheet(name=name, part_name=part_name)
        row_tag, column_tag, merge_tag = _SHEET_NS + "row", _SHEET_NS + "col", _SHEET_NS + "mergeCell"
        row_index = 0
        for element in self._package.stream_elements(part_name, row_tag, column_tag, merge_tag):
            if element.tag == row_tag:
                row_index = int(element.get("r", row_index + 1))
                self._add_row(sheet, row_index, element)
                check_cell_count(len(sheet.cell_texts))
            elif element.tag == merge_tag:
                first, _, last = element.get("ref", "").partition(":")
                sheet.merged_ranges[_parse_cell_reference(first)] = _parse_cell_reference(last or first)
            elif is_attribute_true(element, "hidden"):
                last_column = min(int(element.get("max", 0)), _MAX_COLUMN_COUNT)
                sheet.hidden_columns.update(range(int(element.get("min", 1)), last_column + 1))
        return sheet

    def _add_row(self, sheet: Worksheet, row_index: int, row: Element) -> None:
        if is_attribute_true(row, "hidden"):
            sheet.hidden_rows.add(row_index)
        column_index = 0
        for cell in row:
            reference = cell.get("r", "")
            column_index = _parse_column_letters(reference.rstrip(digits)) or column_index + 1
            if not len(cell):
                continue
            if text := self._read_cell_text(cell):
                sheet.cell_texts[row_index, column_index] = text
            elif not sheet.uncached_formula_reference and _has_uncached_formula(cell):
                sheet.uncached_formula_reference = reference

    def _read_cell_text(self, cell: Element) -> str:
        cell_format = self._cell_formats.get(cell.get("s", "0"), _DEFAULT_CELL_FORMAT)
        cell_type = cell.get("t", "n")
        value = next((element.text for element in cell if element.tag == _SHEET_NS + "v"), None)
        if cell_type == "inlineStr" or (cell_type == "s" and value):
            item = self._shared_strings[int(value)] if value else _parse_string_item(find_child(cell, "is"))
            text = item.styled_text if cell_format.has_strikethrough else item.text
            return format_text(text, cell_format.format_code) if cell_format.format_code and text else text
        if cell_format.has_strikethrough or not value:
            return ""
        if cell_type == "n":
            return format_number(float(value), cell_format.format_code, is_1904_date_system=self._is_1904_date_system)
        if cell_type == "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        return value.removesuffix("T00:00:00")  # An ISO 8601 date, an error or a formula's string result.


def _parse_cell_formats(stylesheet: Element) -> dict[str, _CellFormat]:
    """Key the formats by the style index in a cell's `s` attribute."""
    format_codes = BUILT_IN_FORMATS | {
        int(element.get("numFmtId", 0)): element.get("formatCode", "") for element in find_child(stylesheet, "numFmts")
    }
    fonts = find_child(stylesheet, "fonts")
    strikethrough_font_ids = {str(index) for index, font in enumerate(fonts) if _has_strikethrough(font)}
    return {
        str(index): _CellFormat(
            format_code=format_codes.get(int(element.get("numFmtId", 0)), ""),
            has_strikethrough=element.get("fontId") in strikethrough_font_ids,
        )
        for index, element in enumerate(find_child(stylesheet, "cellXfs"))
    }


def _parse_string_item(item: Element) -> _StringItem:
    text = styled_text = ""
    for element in item:
        if element.tag == _SHEET_NS + "t":
            text += element.text or ""
        elif element.tag == _SHEET_NS + "r" and not _has_strikethrough(run_properties := find_child(element, "rPr")):
            run_text = find_child(element, "t").text or ""
            text += run_text
            if run_properties is not EMPTY_ELEMENT:
                styled_text += run_text
    return _StringItem(text=_unescape_text(text), styled_text=_unescape_text(styled_text))


def _unescape_text(text: str) -> str:
    return _CHARACTER_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def _has_strikethrough(font: Element) -> bool:
    strike = find_child(font, "strike")
    return strike is not EMPTY_ELEMENT and strike.get("val") not in ("0", "false")


def _has_uncached_formula(cell: Element) -> bool:
    """A formula of type "str" is excluded, because its cached value may be the empty string."""
    return cell[0].tag == _SHEET_NS + "f" and cell.get("t") != "str" and not find_child(cell, "v").text


def _parse_cell_reference(reference: str) -> Coordinate:
    letters = reference.rstrip(digits)
    return int(reference[len(letters) :]), _parse_column_letters(letters)


@lru_cache(maxsize=_MAX_COLUMN_COUNT)
def _parse_column_letters(letters: str) -> int:
    """Return 1 for "A", 27 for "AA", and 0 for an empty string."""
    column_index = 0
    for letter in letters.strip("$").upper()[:3]:
        column_index = column_index * 26 + ord(letter) - ord("A") + 1
    return column_index
