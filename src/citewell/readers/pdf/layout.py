"""Layout records, in points from the top left corner of a page that is rotated so that its text is upright."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

# An em is the font size.
MIN_WORD_GAP_EM = 0.14
MIN_CELL_GAP_EM = 0.9
MAX_JUSTIFIED_SPACE_EM = 4

_TO_SUPERSCRIPT = str.maketrans("0123456789()+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁺⁻")


# BoundingBox and Span are built for every word of a document, and a tuple is cheaper to build than a frozen dataclass.
class BoundingBox(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def contains_point(self, point: tuple[float, float]) -> bool:
        x, y = point
        return self.left <= x <= self.right and self.top <= y <= self.bottom


class Span(NamedTuple):
    """Adjacent characters in one style; at most a word."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    is_bold: bool
    is_italic: bool
    has_trailing_space: bool  # an explicit space character, as opposed to a gap
    draw_order: int

    @property
    def center(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, self.baseline - self.font_size / 3

    def is_superscript_in(self, line: TextLine | Span) -> bool:
        return self.font_size < 0.85 * line.font_size and self.baseline < line.baseline - 0.15 * line.font_size


@dataclass(frozen=True, kw_only=True)
class TextLine:
    spans: tuple[Span, ...]
    text: str
    box: BoundingBox
    baseline: float
    font_size: float

    @property
    def is_bold(self) -> bool:
        are_words_bold = all(span.is_bold for span in self.spans if any(map(str.isalpha, span.text)))
        return are_words_bold and any(span.is_bold for span in self.spans)


@dataclass(frozen=True)
class TableCell:
    box: BoundingBox
    lines: tuple[TextLine, ...]


type TableRow = tuple[TableCell, ...]


@dataclass(frozen=True, kw_only=True)
class TableGrid:
    """The part of a table in one column of one page. A merged cell is the same object at every position it covers."""

    box: BoundingBox
    column_edges: tuple[float, ...]
    rows: tuple[TableRow, ...]

    @property
    def lines(self) -> list[TextLine]:
        cells = {id(cell): cell for row in self.rows for cell in row}
        return [line for cell in cells.values() for line in cell.lines]

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    def has_same_columns(self, grid: TableGrid) -> bool:
        return len(self.column_edges) == len(grid.column_edges) and all(
            abs((own_edge - self.column_edges[0]) - (edge - grid.column_edges[0])) < 4
            for own_edge, edge in zip(self.column_edges, grid.column_edges, strict=True)
        )


type LayoutItem = TextLine | TableGrid


@dataclass(frozen=True, kw_only=True)
class PageLayout:
    number: int
    box: BoundingBox
    items: Sequence[LayoutItem]  # lines are split at every wide gap, which may be a column gutter


def merge_boxes(boxes: Iterable[BoundingBox]) -> BoundingBox:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return BoundingBox(min(lefts), min(tops), max(rights), max(bottoms))


def build_line(spans: Iterable[Span]) -> TextLine:
    """Join spans from left to right. The span with the most ink sets the baseline and the font size."""
    ordered = sorted(spans, key=lambda span: span.right)
    dominant = max(ordered, key=lambda span: (span.right - span.left) * span.font_size**2)
    parts = [ordered[0].text]
    for previous, span in pairwise(ordered):
        # Without superscript characters, 15¹ would read as 151.
        text = span.text.translate(_TO_SUPERSCRIPT) if span.is_superscript_in(dominant) else span.text
        parts += " " * has_space_between(previous, span), text
    baseline, font_size = dominant.baseline, dominant.font_size
    box = BoundingBox(ordered[0].left, baseline - 0.8 * font_size, ordered[-1].right, baseline + font_size / 5)
    return TextLine(spans=tuple(ordered), text="".join(parts), box=box, baseline=baseline, font_size=font_size)


def has_space_between(previous: Span, span: Span) -> bool:
    min_gap = MIN_WORD_GAP_EM * max(previous.font_size, span.font_size)
    return previous.has_trailing_space or span.left - previous.right > min_gap


def group_into_lines(spans: Iterable[Span]) -> list[TextLine]:
    """Group consecutive spans that share a baseline and have no wide gap between them."""
    groups: list[list[Span]] = []
    for span in spans:
        previous = groups[-1][-1] if groups else span
        font_size = max(previous.font_size, span.font_size)
        max_gap = font_size * (MAX_JUSTIFIED_SPACE_EM if previous.has_trailing_space else 1)
        max_shift = font_size * (0.25 if span.font_size == previous.font_size else 0.6)
        if (
            groups
            and abs(span.baseline - previous.baseline) < max_shift
            and -font_size < span.left - previous.right < max_gap
        ):
            groups[-1].append(span)
        else:
            groups.append([span])
    return [build_line(group) for group in groups]


def group_into_rows[Item: LayoutItem](items: Iterable[Item]) -> list[list[Item]]:
    """Group items that overlap vertically, from top to bottom and from left to right."""
    rows: list[list[Item]] = []
    row_bottom = 0.0
    for item in sorted(items, key=lambda item: item.box.top):
        if rows and item.box.top < row_bottom - 0.45 * min(item.box.height, rows[-1][0].box.height):
            rows[-1].append(item)
        else:
            rows.append([item])
            row_bottom = item.box.bottom
    return [sorted(row, key=lambda item: item.box.left) for row in rows]


def merge_lines_by_row(lines: Iterable[TextLine]) -> list[TextLine]:
    return [
        row[0] if len(row) == 1 else build_line(span for line in row for span in line.spans)
        for row in group_into_rows(lines)
    ]


def find_dominant_font_size(lines: Iterable[TextLine]) -> float:
    char_counts: Counter[float] = Counter()
    for line in lines:
        char_counts[line.font_size] += len(line.text)
    return max(char_counts, key=char_counts.__getitem__, default=10)
