"""Merges the parts of a table that page and column breaks have split, and converts the table to blocks."""

import re
from collections.abc import Sequence
from itertools import pairwise

from citewell.readers import grid
from citewell.readers.blocks import Block, Paragraph
from citewell.readers.pdf.layout import TableCell, TableGrid, TableRow, TextLine
from citewell.readers.pdf.line_joining import LineJoiner
from citewell.text.sentences import ITEM, has_sentence_ending

_DOT_LEADER = re.compile(r"(?<![. ]) ?\.{4,}$|^\.{4,}$")


def is_table_continuation(previous: TableGrid, part: TableGrid) -> bool:
    """`previous` and `part` must be separated only by a page or column break."""
    if _get_cell_texts(previous.rows[0]) == _get_cell_texts(part.rows[0]):
        return True
    is_first_row_bold = all(line.is_bold for cell in part.rows[0] for line in cell.lines)
    has_own_header = is_first_row_bold and not all(line.is_bold for line in part.lines)
    return previous.has_same_columns(part) and not has_own_header


def build_table_blocks(parts: Sequence[TableGrid], joiner: LineJoiner) -> list[Block]:
    rows = list(parts[0].rows)
    for part in parts[1:]:
        if new_rows := part.rows[_count_repeated_rows(rows, part.rows) :]:
            _append_rows(rows, new_rows)
    cells: dict[int, grid.Cell] = {}
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            if id(cell) not in cells:
                paragraph = Paragraph(lines=_join_cell_lines(cell, joiner))
                cells[id(cell)] = grid.Cell(row=row_index, column=column_index, blocks=[paragraph])
            grid_cell = cells[id(cell)]
            grid_cell.height, grid_cell.width = row_index - grid_cell.row + 1, column_index - grid_cell.column + 1
    return grid.convert_table(cells.values())


def _get_cell_texts(row: TableRow) -> list[str]:
    """Omit spaces, so that line wrapping does not affect a comparison."""
    return ["".join(span.text for line in cell.lines for span in line.spans) for cell in row]


def _count_repeated_rows(rows: Sequence[TableRow], next_rows: Sequence[TableRow]) -> int:
    count = 0
    for row, next_row in zip(rows, next_rows, strict=False):
        if _get_cell_texts(row) != _get_cell_texts(next_row):
            break
        count += 1
    return count


def _append_rows(rows: list[TableRow], new_rows: Sequence[TableRow]) -> None:
    """Extend `rows` in place, rejoining a row or a vertically merged cell that the break has split."""
    if _get_merge_pattern(rows[-1]) != _get_merge_pattern(new_rows[0]):
        rows += new_rows
        return
    pairs = list(zip(rows[-1], new_rows[0], strict=True))
    leading_empty_count = next(index for index, cell in enumerate(new_rows[0]) if cell.lines)
    previous_row_ids = {id(cell) for row in rows[-2:-1] for cell in row}
    has_finished_cell = any(
        upper.lines and not lower.lines and id(upper) not in previous_row_ids for upper, lower in pairs
    )
    if has_finished_cell and all(_is_cell_overflow(upper, lower) for upper, lower in pairs if lower.lines):
        rows.pop()
    elif len(rows) > 1:
        # The text of a merged cell may be on either side of the break.
        pairs = pairs[: leading_empty_count or int(not rows[-1][0].lines)]
    else:
        pairs = []
    replacements: dict[int, TableCell] = {}
    for upper, lower in pairs:
        replacements[id(upper)] = replacements[id(lower)] = TableCell(upper.box, upper.lines + lower.lines)
    start = len(rows)
    while start and any(id(cell) in replacements for cell in rows[start - 1]):
        start -= 1
    rows[start:] = [tuple(replacements.get(id(cell), cell) for cell in row) for row in [*rows[start:], *new_rows]]


def _get_merge_pattern(row: TableRow) -> list[bool]:
    return [left is right for left, right in pairwise(row)]


def _is_cell_overflow(upper: TableCell, lower: TableCell) -> bool:
    """Whether the text of `lower` continues that of `upper`."""
    if not upper.lines or (len(upper.lines) == 1 and upper.lines[0].text[0].isdigit()):
        return False
    last_line = upper.lines[-1]
    is_at_bottom = upper.box.bottom - last_line.box.bottom < 1.5 * last_line.font_size
    return is_at_bottom and (len(upper.lines) > 1 or _is_line_full(upper, last_line, lower.lines[0]))


def _is_line_full(cell: TableCell, line: TextLine, next_line: TextLine) -> bool:
    """Whether the first span of `next_line` would not have fitted on `line`."""
    span = next_line.spans[0]
    return line.box.width + (span.right - span.left) + 2 * line.font_size > cell.box.width


def _join_cell_lines(cell: TableCell, joiner: LineJoiner) -> tuple[str, ...]:
    paragraphs = [[line] for line in cell.lines[:1]]
    for previous, line in pairwise(cell.lines):
        is_vertical_text = len(previous.text) == len(line.text) == 1
        is_list_item = ITEM.match(line.text) and not line.text.startswith("다.")
        if not is_vertical_text and (
            is_list_item or has_sentence_ending(previous.text) or not _is_line_full(cell, previous, line)
        ):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return tuple(filter(None, (_DOT_LEADER.sub("", joiner.join_lines(lines)) for lines in paragraphs)))
