"""Reads XLSX as a document, with a provision for each worksheet or titled table."""

import re
from bisect import bisect_left

from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content, Heading
from citewell.readers.grid import Cell
from citewell.readers.office.drawing import iter_visible_shapes, read_shape
from citewell.readers.office.package import OfficePackage
from citewell.readers.office.prose import reject_image_only
from citewell.readers.office.workbook import Workbook, Worksheet
from citewell.readers.sheet import convert_sheet, create_text_cell
from citewell.text.normalization import normalize_text

_DEFAULT_SHEET_NAME = re.compile(r"(?:Sheet|시트) ?\d*", re.IGNORECASE)


def read_excel(data: bytes) -> Content:
    package = OfficePackage(data)
    sheets = list(Workbook(package).read_sheets())
    is_single_sheet = sum(bool(sheet.cell_texts) for sheet in sheets) < 2
    blocks: list[Block] = []
    has_images = False
    for sheet in sheets:
        body = convert_sheet(_get_visible_cells(sheet), 1 if is_single_sheet else 2)
        for drawing_part in package.read_relationships(sheet.part_name, "drawing").values():
            for shape in iter_visible_shapes(package.parse_part(drawing_part)):
                body += read_shape(package, drawing_part, shape)
            has_images |= bool(package.read_relationships(drawing_part, "image"))
        if not body:
            continue
        if not (is_single_sheet and (_DEFAULT_SHEET_NAME.fullmatch(sheet.name) or isinstance(body[0], Heading))):
            # A single level 1 heading would be taken for the document's title.
            blocks.append(Heading(level=2 if is_single_sheet else 1, text=normalize_text(sheet.name)))
        blocks += body
    reject_image_only(blocks, has_images=has_images)
    return Content(blocks=blocks, unread=_describe_uncached_formula(sheets))


def _describe_uncached_formula(sheets: list[Worksheet]) -> Message | None:
    for sheet in sheets:
        if sheet.uncached_formula_reference:
            reference = f"{sheet.name}!{sheet.uncached_formula_reference}"
            return Message("formulas such as {reference} have no saved result; save it in Excel", reference=reference)
    return None


def _get_visible_cells(sheet: Worksheet) -> list[Cell]:
    """Return the cells in reading order, at the coordinates that they have without hidden rows and columns."""
    hidden_rows, hidden_columns = sorted(sheet.hidden_rows), sorted(sheet.hidden_columns)
    cells = []
    for (row, column), text in sheet.cell_texts.items():
        last_row, last_column = sheet.merged_ranges.get((row, column), (row, column))
        visible_row, height = _collapse_range(row, last_row, hidden_rows)
        visible_column, width = _collapse_range(column, last_column, hidden_columns)
        if height > 0 and width > 0:
            cells.append(create_text_cell(visible_row, visible_column, text, height=height, width=width))
    return sorted(cells, key=lambda cell: (cell.row, cell.column))


def _collapse_range(first: int, last: int, hidden_indices: list[int]) -> tuple[int, int]:
    """Return the start and length of an inclusive range after the sorted `hidden_indices` are removed."""
    start = first - bisect_left(hidden_indices, first)
    end = last + 1 - bisect_left(hidden_indices, last + 1)
    return start, end - start
