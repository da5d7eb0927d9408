"""Converts any format's table to self-contained rows, or to plain text if it is a layout table."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Block, Heading, Paragraph, Table
from citewell.readers.numbering import LabelKind, parse_label
from citewell.text.references import ARTICLE_NUMBER

MAX_TABLE_CELLS = 2_000_000
MAX_TABLE_CHARS = 50_000_000  # after merged cells are expanded
MAX_HEADER_ROWS = 4
MAX_LABEL_CHARS = 40

_ARTICLE_NUMBER = re.compile(ARTICLE_NUMBER)
_ARTICLE_PREFIX = re.compile(r"제 ?\d|Article ")  # a cheap filter before the label is parsed
_NUMERIC_PREFIX = re.compile(r"\W{0,2}\d")
_SENTENCE_END = re.compile(r"다\.|다$|[a-z]\.(?: |$)")
_COMPARISON_HEADER = re.compile(r"현 ?행|(?:개 ?정|변 ?경) ?전")  # of a table that compares old and amended text


@dataclass(eq=False, slots=True)
class Cell:
    """Compared by identity: a merged cell is one object at every position that it spans."""

    row: int
    column: int
    blocks: Sequence[Block]
    height: int = 1
    width: int = 1
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = " ".join(extract_lines(self.blocks))


type Row = list[Cell]


def extract_lines(blocks: Iterable[Block]) -> list[str]:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Paragraph):
            lines += block.lines
        elif isinstance(block, Heading):
            lines.append(block.text)
        elif isinstance(block, Table):
            lines += (", ".join(row) + ";" for row in block.rows)
    return lines


_EMPTY_CELL = Cell(row=0, column=0, blocks=())


def get_label_kind(line: str) -> LabelKind | None:
    """Return the kind of provision or division that `line` would start if it were a heading."""
    label = parse_label(line, is_heading=True, previous_key="")
    return label.kind if label else None


def has_numeric_cell(row: Row) -> bool:
    return any(_NUMERIC_PREFIX.match(cell.text) for cell in row)


def convert_table(cells: Iterable[Cell]) -> list[Block]:
    rows = _expand_merged_cells([cell for cell in cells if cell.text])
    if len(rows) < 2 or len(rows[0]) < 2 or _is_layout_table(rows):
        return _flatten_layout_table(rows)
    return list(_convert_data_table(rows))


def check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_TABLE_CELLS:
        raise UnreadableError(Message("it has a table of more than {limit:,} cells; split it", limit=MAX_TABLE_CELLS))


def _expand_merged_cells(cells: list[Cell]) -> list[Row]:
    """Repeat a merged cell at every position that it spans. Omit rows and columns in which no cell starts."""
    row_starts, column_starts = sorted({cell.row for cell in cells}), sorted({cell.column for cell in cells})
    check_cell_count(len(row_starts) * len(column_starts))
    rows = [[_EMPTY_CELL] * len(column_starts) for _ in row_starts]
    char_count = 0
    for cell in cells:
        left = bisect_left(column_starts, cell.column)
        right = bisect_left(column_starts, cell.column + max(1, cell.width))
        top = bisect_left(row_starts, cell.row)
        bottom = bisect_left(row_starts, cell.row + max(1, cell.height))
        for row in rows[top:bottom]:
            row[left:right] = [cell] * (right - left)
            char_count += len(cell.text) * (right - left)
        if char_count > MAX_TABLE_CHARS:
            raise UnreadableError(
                Message("it has a table of more than {limit:,} characters; split it", limit=MAX_TABLE_CHARS)
            )
    return rows


def _get_distinct_cells(row: Row) -> Row:
    return [cell for cell in dict.fromkeys(row) if cell is not _EMPTY_CELL]


def _is_layout_table(rows: list[Row]) -> bool:
    """True if the table lays out sections or articles; false if it cites articles or compares their versions."""
    if any(_COMPARISON_HEADER.match(cell.text) for row in rows[:2] for cell in row):
        return False
    article_row_count = prose_row_count = 0
    for cells in map(_get_distinct_cells, rows):
        if any(isinstance(block, Heading) for cell in cells if len(cell.blocks) > 1 for block in cell.blocks):
            return True
        if any(map(_has_article, cells[:2])):
            if sum(map(_has_article, cells)) > 1:
                return False
            if _has_article(cells[0]) or get_label_kind(cells[0].text) == "division":
                article_row_count += 1
                prose_row_count += any(_SENTENCE_END.search(cell.text) for cell in cells)
    return prose_row_count > article_row_count / 2


def _has_article(cell: Cell) -> bool:
    lines = extract_lines(cell.blocks) if _ARTICLE_PREFIX.search(cell.text) else ()
    return any(_ARTICLE_PREFIX.match(line) and get_label_kind(line) == "article" for line in lines)


def _is_short_label(cell: Cell) -> bool:
    return len(cell.text) <= MAX_LABEL_CHARS and not _SENTENCE_END.search(cell.text)


def _flatten_layout_table(rows: list[Row]) -> list[Block]:
    blocks: list[Block] = []
    seen_cells: set[Cell] = set()
    for row in rows:
        cells = [cell for cell in _get_distinct_cells(row) if cell not in seen_cells]
        seen_cells.update(cells)
        if len(cells) > 1 and get_label_kind(cells[0].text) == "division" and _has_article(cells[1]):
            blocks += cells.pop(0).blocks
        if len(cells) > 1 and _ARTICLE_NUMBER.fullmatch(cells[0].text):
            number_cell, next_cell, *cells = cells
            is_title = cells and _is_short_label(next_cell)
            first_line, *lines = [f"({next_cell.text.strip('()')})"] if is_title else extract_lines(next_cell.blocks)
            blocks += (Paragraph((line,)) for line in (f"{number_cell.text} {first_line}", *lines))
        elif len(cells) > 1 and all(len(cell.text) <= MAX_LABEL_CHARS for cell in cells):
            blocks.append(Paragraph((" ".join(cell.text for cell in cells),)))
            continue
        blocks += chain.from_iterable(cell.blocks for cell in cells)
    return blocks


def _convert_data_table(rows: list[Row]) -> Iterator[Block]:
    """A full-width cell is a title, a note, or the group label of the rows below it."""
    header: tuple[str, ...] = ()
    body: list[tuple[str, ...]] = []
    group_label = ""
    index = 0
    while index < len(rows):
        row = rows[index]
        if _is_full_width(row):
            next_row = rows[index + 1] if index + 1 < len(rows) else None
            is_above_data = next_row and not _is_full_width(next_row) and _join_header_rows([next_row]) != header
            if header and is_above_data and _is_short_label(row[0]):
                group_label = row[0].text
            else:
                yield from _build_table(header, body)
                yield from row[0].blocks
                body = []
                group_label = group_label if is_above_data else ""
        elif not header:
            header_row_count = _count_header_rows(rows[index : index + MAX_HEADER_ROWS + 1])
            header = _join_header_rows(rows[index : index + header_row_count])
            index += header_row_count - 1
            if all(map(_is_full_width, rows[index + 1 :])):
                yield Table((header,))
        elif (texts := tuple(cell.text for cell in row)) != header:  # authors repeat the header on each page
            body.append((group_label, *texts))
        index += 1
    yield from _build_table(header, body)


def _build_table(header: tuple[str, ...], body: list[tuple[str, ...]]) -> Iterator[Table]:
    """The first column of `body` holds group labels, and is dropped if they are all empty."""
    if body:
        first_column = 0 if any(row[0] for row in body) else 1
        yield Table(tuple(row[first_column:] for row in [("", *header), *body]))


def _is_full_width(row: Row) -> bool:
    return row[0] is row[-1] is not _EMPTY_CELL


def _count_header_rows(rows: list[Row]) -> int:
    count = 1
    while count < len(rows) - 1 and _is_subheader(rows[count], previous_row=rows[count - 1], next_row=rows[count + 1]):
        count += 1
    return count


def _is_subheader(row: Row, *, previous_row: Row, next_row: Row) -> bool:
    """True if `row` holds no data and names the columns under a merged cell of `previous_row`."""
    columns = range(len(previous_row))
    merged_columns = [
        index for index in columns[1:] if previous_row[index] is previous_row[index - 1] is not _EMPTY_CELL
    ]
    split_columns = [index for index in merged_columns if row[index] is not row[index - 1]]
    if not split_columns:
        return False
    if any(upper is lower is not _EMPTY_CELL for upper, lower in zip(previous_row, row, strict=True)):
        return True
    single_columns = [index for index in columns if index not in merged_columns and index + 1 not in merged_columns]
    is_above_data = not has_numeric_cell(row) and has_numeric_cell(next_row)
    if is_above_data and all(previous_row[index] is _EMPTY_CELL for index in single_columns):
        return True
    has_same_names = all(
        _EMPTY_CELL in (previous_row[index], row[index]) or previous_row[index].text == row[index].text
        for index in {0, *single_columns}
    )
    return has_same_names and any(previous_row[index] is not previous_row[0] for index in split_columns)


def _join_header_rows(rows: list[Row]) -> tuple[str, ...]:
    columns = zip(*rows, strict=True)
    return tuple(" ".join(dict.fromkeys(cell.text for cell in column if cell.text)) for column in columns)
