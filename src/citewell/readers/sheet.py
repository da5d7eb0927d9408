"""Segments a spreadsheet into titles, notes and tables, whose boundaries the format does not mark."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import attrgetter

from citewell.readers.blocks import Block, Heading, Paragraph
from citewell.readers.grid import Cell, Row, convert_table, get_label_kind, has_numeric_cell
from citewell.readers.office.prose import is_title_candidate, split_normalized_lines

HEADER_LOOKAHEAD_ROWS = 5
WIDTH_SAMPLE_ROWS = 4


def create_text_cell(row: int, column: int, text: str, height: int = 1, width: int = 1) -> Cell:
    blocks = [Paragraph((line,)) for line in split_normalized_lines(text)]
    return Cell(row=row, column=column, blocks=blocks, height=height, width=width)


def convert_sheet(cells: list[Cell], level: int) -> list[Block]:
    """`cells` must be in reading order. `level` is the heading level of the tables' titles."""
    rows = _group_by_row(cell for cell in cells if cell.blocks)
    has_articles = any(get_label_kind(row[0].text) == "article" for row in rows if row[0].text.startswith("제"))
    blocks: list[Block] = []
    for text_cells, table in _split_regions(rows):
        sheet_title_candidates = [] if blocks else text_cells[:1]
        title_candidates = text_cells if table and not has_articles else sheet_title_candidates
        title_cell = next((cell for cell in title_candidates if is_title_candidate(cell.text)), None)
        for cell in text_cells:
            blocks += [Heading(level, cell.text)] if cell is title_cell else cell.blocks
        for table_cells in _split_adjacent_tables(table):
            _restore_header_merges(_group_by_row(sorted(table_cells, key=attrgetter("row"))))
            blocks += convert_table(table_cells)
    return blocks


def _group_by_row(cells: Iterable[Cell]) -> list[Row]:
    return [list(row) for _, row in groupby(cells, attrgetter("row"))]


def _split_regions(rows: list[Row]) -> Iterator[tuple[list[Cell], list[Row]]]:
    """Yield the text cells above each table, and its rows. A table may continue after an empty row."""
    text_cells: list[Cell] = []
    table: list[Row] = []
    end_row = 0
    for index, (row, next_row) in enumerate(pairwise([*rows, []])):
        if table and row[0].row > end_row:
            if _is_group_label(table, row, next_row):
                row[0].width = table[-1][-1].column + table[-1][-1].width - row[0].column
            elif not _is_table_continuation(table, row, next_row):
                yield text_cells, table
                text_cells, table = [], []
        if table or (len(row) == 1 and _is_column_group_header(row[0], next_row)):
            table.append(row)
        elif len(row) == 1 or _is_annotation(row, rows[index + 1 : index + 1 + HEADER_LOOKAHEAD_ROWS]):
            text_cells += (
                [create_text_cell(row[0].row, 0, " ".join(cell.text for cell in row))] if has_numeric_cell(row) else row
            )
        else:
            table.append(row)
        end_row = max(end_row, *(cell.row + cell.height for cell in row))
    yield text_cells, table


def _is_annotation(row: Row, next_rows: list[Row]) -> bool:
    """True for a date or a unit beside its label or the title, above a header that has more cells."""
    header = next((next_row for next_row in next_rows if len(next_row) > len(row)), None)
    if header is None or has_numeric_cell(header) or row[0].column > header[0].column or get_label_kind(row[0].text):
        return False
    return len(row) == 2 and (not is_title_candidate(row[1].text) or next_rows[0][0].row > row[0].row + row[0].height)


def _is_column_group_header(cell: Cell, next_row: Row) -> bool:
    """True for a cell in the upper row of a two-row header, such as 숙박비 above 국내 and 해외."""
    subheaders = [lower for lower in next_row if cell.column <= lower.column < cell.column + cell.width]
    return (
        len(subheaders) > 1
        and next_row[0].row == cell.row + 1
        and subheaders[0] is not next_row[0]
        and is_title_candidate(cell.text)
    )


def _is_group_label(table: list[Row], row: Row, next_row: Row) -> bool:
    """True for a single name above further rows of `table` that have no header of their own."""
    has_same_columns = [cell.column for cell in next_row] == [cell.column for cell in table[-1]]
    return (
        len(row) == 1
        and has_same_columns
        and has_numeric_cell(next_row)
        and not has_numeric_cell(table[0])
        and is_title_candidate(row[0].text)
    )


def _is_table_continuation(table: list[Row], row: Row, next_row: Row) -> bool:
    if len(row) == 1:
        return False
    if len(table) == 1:
        return row[0].column <= table[0][-1].column and len(row) <= len(table[0]) + 1
    is_between_data = not has_numeric_cell(row) and has_numeric_cell(next_row) and has_numeric_cell(table[-1])
    is_new_header = is_between_data and next_row[0].row == row[0].row + 1 and len(row) >= len(next_row)
    last_column = max(sample[-1].column + sample[-1].width - 1 for sample in table[:WIDTH_SAMPLE_ROWS])
    return not is_new_header and row[-1].column <= last_column


def _split_adjacent_tables(table: list[Row]) -> list[list[Cell]]:
    """Tables side by side are separated by an empty column, and span different rows or repeat their header."""
    cells = [cell for row in table for cell in row]
    groups: list[list[Cell]] = []
    end_column = -2
    for cell in sorted(cells, key=attrgetter("column")):
        if cell.column > end_column:
            groups.append([])
        groups[-1].append(cell)
        end_column = max(end_column, cell.column + cell.width)
    is_multi_column = all(group[0].column < group[-1].column for group in groups)
    row_ranges = {(min(cell.row for cell in group), max(cell.row for cell in group)) for group in groups}
    has_same_header = len({group[0].text for group in groups}) == 1
    return groups if is_multi_column and (len(row_ranges) > 1 or has_same_header) else [cells]


def _restore_header_merges(rows: list[Row]) -> None:
    """Widen the upper cells of a two-row header that has lost its merges, as in CSV, over the gaps beside them."""
    if len(rows) < 3 or has_numeric_cell(rows[1]):
        return
    upper_columns, lower_columns = {cell.column for cell in rows[0]}, {cell.column for cell in rows[1]}
    is_indented = min(lower_columns) > min(upper_columns)
    if is_indented or (len(lower_columns) >= 2 * len(upper_columns) and has_numeric_cell(rows[2])):
        gap_columns = lower_columns - upper_columns
        for cell in rows[0]:
            while cell.column in lower_columns and cell.column + cell.width in gap_columns:
                cell.width += 1
