"""Splits pages into text columns in reading order, by recursive XY-cut, and estimates where their lines wrap."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

from citewell.readers.pdf.layout import (
    BoundingBox,
    LayoutItem,
    PageLayout,
    TableGrid,
    TextLine,
    group_into_rows,
    merge_boxes,
    merge_lines_by_row,
)
from citewell.readers.pdf.table_detection import detect_unruled_tables
from citewell.text.sentences import has_sentence_ending

MIN_COLUMN_WIDTH_EM = 8
MIN_GUTTER_EM = 0.7
MAX_CUT_DEPTH = 8

type _Row = list[LayoutItem]


@dataclass(frozen=True, kw_only=True, eq=False)
class TextColumn:
    page_number: int
    left: float
    right: float  # the margin at which lines wrap
    items: list[LayoutItem]


@dataclass(frozen=True, kw_only=True)
class _Cut:
    """A vertical cut at `x` through `rows[start:end]`."""

    start: int
    end: int
    x: float


def build_text_columns(pages: Sequence[PageLayout], body_font_size: float) -> list[TextColumn]:
    regions = [
        (page, items) for page in _unwrap_text_boxes(pages) for items in _split_columns(page.items, body_font_size)
    ]
    boxes = [merge_boxes(item.box for item in items) for _, items in regions]
    margins = [
        _measure_right_margin(items, box, body_font_size) for (_, items), box in zip(regions, boxes, strict=True)
    ]
    # A column of short lines does not show its margin, so it borrows one from a column at a similar position.
    buckets = [
        (round(page.box.width), round(box.left / (4 * body_font_size)))
        for (page, _), box in zip(regions, boxes, strict=True)
    ]
    margins_by_bucket = defaultdict(set)
    for bucket, margin in zip(buckets, margins, strict=True):
        if margin:
            margins_by_bucket[bucket].add(round(margin))
    sorted_margins = {bucket: sorted(values) for bucket, values in margins_by_bucket.items()}
    columns = []
    for (page, items), box, margin, (page_width, left_bucket) in zip(regions, boxes, margins, buckets, strict=True):
        neighbours = (sorted_margins.get((page_width, left_bucket + offset), []) for offset in (-1, 0, 1))
        candidates = [
            values[index]
            for values in neighbours
            if (index := bisect_left(values, box.right - body_font_size)) < len(values)
        ]
        right = margin or min(candidates, default=_estimate_right_margin(items, box, page))
        columns.append(
            TextColumn(page_number=page.number, left=box.left, right=right, items=detect_unruled_tables(items))
        )
    return columns


def _unwrap_text_boxes(pages: Sequence[PageLayout]) -> Iterator[PageLayout]:
    """A one-row grid is a border around a title or text columns, unless it matches a table on an adjacent page."""
    tables_by_page = [
        [item for item in page.items if isinstance(item, TableGrid) and len(item.rows) > 1] for page in pages
    ]
    for index, page in enumerate(pages):
        nearby_tables = [table for tables in tables_by_page[max(0, index - 1) : index + 2] for table in tables]
        items: list[LayoutItem] = []
        for item in page.items:
            if (
                isinstance(item, TableGrid)
                and len(item.rows) == 1
                and not any(map(item.has_same_columns, nearby_tables))
            ):
                items += item.lines
            else:
                items.append(item)
        yield replace(page, items=items)


def _measure_right_margin(items: Sequence[LayoutItem], box: BoundingBox, body_font_size: float) -> float | None:
    """Return the x at which at least three lines stop in mid-sentence."""
    lines = [item for item in items if isinstance(item, TextLine) and item.box.width > box.width / 2]
    line_ends = sorted((line.box.right for line in lines if not has_sentence_ending(line.text)), reverse=True)
    for first_end, third_end in zip(line_ends[: len(line_ends) // 3 + 1], line_ends[2:], strict=False):
        if first_end - third_end < 2 * body_font_size:
            return first_end
    return None


def _estimate_right_margin(items: Sequence[LayoutItem], box: BoundingBox, page: PageLayout) -> float:
    """The rightmost line marks the margin only if it wrapped. Otherwise assume symmetric page margins."""
    rightmost = max(items, key=lambda item: item.box.right)
    return max(box.right, page.box.right - box.left) if has_sentence_ending(rightmost.text) else box.right


def _split_columns(
    items: Sequence[LayoutItem], body_font_size: float, max_depth: int = MAX_CUT_DEPTH
) -> Iterator[list[LayoutItem]]:
    """Yield every region that reads from top to bottom, with the fragments of its lines merged."""
    rows = group_into_rows(items)
    left_counts = Counter(round(item.box.left) for item in items)
    cut_positions = [
        left - 1
        for left, _ in left_counts.most_common(12)
        if max_depth and left > min(left_counts) + MIN_COLUMN_WIDTH_EM * body_font_size
    ]
    if cuts := [cut for x in cut_positions for cut in _find_cuts(rows, x, body_font_size)]:
        cut = max(cuts, key=lambda cut: (cut.end - cut.start, -cut.x))
        left_items, right_items = _partition_items(rows[cut.start : cut.end], cut.x)
        for region in (_flatten_rows(rows[: cut.start]), left_items, right_items, _flatten_rows(rows[cut.end :])):
            yield from _split_columns(region, body_font_size, max_depth - 1)
    elif rows:
        yield [item for row in rows for item in _merge_row(row)]


def _flatten_rows(rows: list[_Row]) -> list[LayoutItem]:
    return [item for row in rows for item in row]


def _partition_items(rows: list[_Row], x: float) -> tuple[list[LayoutItem], list[LayoutItem]]:
    items = _flatten_rows(rows)
    return [item for item in items if item.box.left < x], [item for item in items if item.box.left >= x]


def _merge_row(row: _Row) -> Iterator[LayoutItem]:
    yield from merge_lines_by_row(item for item in row if isinstance(item, TextLine))
    yield from (item for item in row if isinstance(item, TableGrid))


def _find_cuts(rows: list[_Row], x: float, body_font_size: float) -> Iterator[_Cut]:
    """Yield the runs of rows that a gutter ending at `x` divides into text columns."""
    gutter_left = x - MIN_GUTTER_EM * body_font_size + 1
    blocked_flags = (
        _is_gutter_blocked(row, previous_row, gutter_left, x) for previous_row, row in pairwise([[], *rows])
    )
    end = 0
    for is_blocked, group in groupby(zip(blocked_flags, rows, strict=True), itemgetter(0)):
        run = [row for _, row in group]
        start, end = end, end + len(run)
        if is_blocked or len(run) < 2:
            continue
        band_cuts = [
            _Cut(start=start + band_start, end=start + band_end, x=x)
            for band_start, band_end in _find_bands(run)
            if _is_two_column_band(run[band_start:band_end], x, body_font_size)
        ]
        if band_cuts:
            yield from band_cuts
        elif _is_two_column_text(run, x, body_font_size):
            yield _Cut(start=start, end=end, x=x)


def _is_gutter_blocked(row: _Row, previous_row: _Row, gutter_left: float, gutter_right: float) -> bool:
    """A line whose draw order is between the two columns of `previous_row` is left-column overflow; ignore it."""

    def is_overflow(item: LayoutItem) -> bool:
        return (
            bool(previous_row)
            and previous_row[-1].box.left >= gutter_right
            and _get_draw_order(previous_row[0]) < _get_draw_order(item) < _get_draw_order(previous_row[-1])
        )

    return any(not is_overflow(item) for item in row if item.box.left < gutter_right and item.box.right > gutter_left)


def _find_bands(rows: list[_Row]) -> Iterator[tuple[int, int]]:
    """Yield row ranges, split wherever everything above is drawn before everything below, as around an image."""
    prefix_maxima = accumulate((max(map(_get_draw_order, row)) for row in rows), max)
    suffix_minima = list(accumulate((min(map(_get_draw_order, row)) for row in reversed(rows)), min))[::-1]
    order_pairs = zip(prefix_maxima, suffix_minima[1:], strict=False)
    boundaries = (index for index, (max_above, min_below) in enumerate(order_pairs, 1) if max_above < min_below)
    return ((start, end) for start, end in pairwise([0, *boundaries, len(rows)]) if end - start > 1)


def _is_two_column_band(rows: list[_Row], x: float, body_font_size: float) -> bool:
    """Also exclude a single row of an unruled table, whose first cell is the narrower."""
    if not _is_two_column_text(rows, x, body_font_size):
        return False
    left_width, right_width = (max(item.box.width for item in side) for side in _partition_items(rows, x))
    return left_width > max(1.5 * MIN_COLUMN_WIDTH_EM * body_font_size, 0.8 * right_width)


def _is_two_column_text(rows: list[_Row], x: float, body_font_size: float) -> bool:
    """Tell text columns from an unruled table, which is drawn row by row and whose lines do not fill their width."""
    left_items, right_items = _partition_items(rows, x)
    if not _has_column_width(left_items, body_font_size) or not right_items:
        return False
    if not _has_column_width(right_items, body_font_size) and not has_sentence_ending(right_items[-1].text):
        return False
    left_box, right_box = merge_boxes(item.box for item in left_items), merge_boxes(item.box for item in right_items)
    if right_box.top >= left_box.bottom or left_box.top >= right_box.bottom:
        return False
    draw_sequence = sorted(
        (_get_draw_order(item), side) for side, items in enumerate((left_items, right_items)) for item in items
    )
    switch_count = sum(side != next_side for (_, side), (_, next_side) in pairwise(draw_sequence))
    adjacent_items = [item for item in right_items if item.box.top < left_box.bottom]
    if len(adjacent_items) == 1 or len(left_items) == 1:  # may be a right-aligned date
        last_left, first_right = max(left_items, key=_get_draw_order), adjacent_items[0]
        return switch_count == 1 and (isinstance(first_right, TableGrid) or last_left.box.top > first_right.box.bottom)
    if switch_count <= max(1, min(len(left_items), len(adjacent_items)) / 3):
        return True
    return (
        0.8 < left_box.width / right_box.width < 1.25
        and _is_prose(left_items, body_font_size)
        and _is_prose(right_items, body_font_size)
    )


def _has_column_width(items: list[LayoutItem], body_font_size: float) -> bool:
    return any(item.box.width >= MIN_COLUMN_WIDTH_EM * body_font_size for item in items)


def _is_prose(items: list[LayoutItem], body_font_size: float) -> bool:
    width = merge_boxes(item.box for item in items).width
    full_line_count = sum(item.box.width > 0.75 * width for item in items)
    return width > 1.5 * MIN_COLUMN_WIDTH_EM * body_font_size and full_line_count >= max(4, len(items) / 2)


def _get_draw_order(item: LayoutItem) -> int:
    return (item if isinstance(item, TextLine) else item.lines[0]).spans[0].draw_order
