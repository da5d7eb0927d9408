"""Detects tables from ruling lines, from horizontal rulings alone, or from text alignment."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, pairwise, product
from typing import NamedTuple

from citewell.readers.numbering import parse_label
from citewell.readers.pdf.graphics import WHITE, PageGraphics
from citewell.readers.pdf.layout import (
    MIN_CELL_GAP_EM,
    BoundingBox,
    LayoutItem,
    Span,
    TableCell,
    TableGrid,
    TableRow,
    TextLine,
    build_line,
    group_into_lines,
    merge_boxes,
    merge_lines_by_row,
)
from citewell.text.sentences import CLAUSE, ITEM, has_sentence_ending

SNAP_TOLERANCE_POINTS = 3  # rulings this close coincide or intersect
MAX_RULING_PAIRS = 100_000  # more than this is a chart or hatching
MAX_UNRULED_ROWS = 200
MAX_ROW_HEIGHT_POINTS = 150
MIN_COLUMN_GAP_EM = 0.6  # narrower than a cell gap, because spaces do not align across several rows by chance

_NUMERIC_CELL = re.compile(r"\D{0,12}\d.{0,20}")

type _GridPosition = tuple[int, int]  # row, column
type _Gap = tuple[float, float]  # left, right


class _Ruling(NamedTuple):
    """A ruling line. `position` is y for a horizontal one and x for a vertical one."""

    is_horizontal: bool
    position: float
    start: float
    end: float

    def covers_coordinate(self, coordinate: float) -> bool:
        return self.start - SNAP_TOLERANCE_POINTS <= coordinate <= self.end + SNAP_TOLERANCE_POINTS


def detect_ruled_tables(
    spans: list[Span], graphics: PageGraphics, page_box: BoundingBox
) -> tuple[list[TableGrid], list[Span]]:
    """Return the tables, and the spans outside them."""
    horizontals, verticals = _extract_rulings(graphics)
    if len(horizontals) * len(verticals) > MAX_RULING_PAIRS:
        return [], spans
    intersections = [
        (horizontal, vertical)
        for horizontal, vertical in product(horizontals, verticals)
        if horizontal.covers_coordinate(vertical.position) and vertical.covers_coordinate(horizontal.position)
    ]
    intersected = {horizontal for horizontal, _ in intersections}
    isolated = [ruling for ruling in horizontals if ruling not in intersected]
    tables = [*_find_connected_components(intersections), *_infer_vertical_rulings(isolated, spans)]
    grids: list[TableGrid] = []
    # Smallest first, so that a table inside a frame claims its spans before the frame does.
    for rulings in sorted(tables, key=lambda rulings: max(ruling.end - ruling.start for ruling in rulings)):
        new_grids = list(_build_ruled_grids(rulings, spans, page_box))
        if claimed_orders := {span.draw_order for grid in new_grids for line in grid.lines for span in line.spans}:
            spans = [span for span in spans if span.draw_order not in claimed_orders]
        grids += new_grids
    return grids, spans


def detect_unruled_tables(items: Sequence[LayoutItem]) -> list[LayoutItem]:
    """Return the items of one text column, with every run of aligned lines replaced by a table."""
    result: list[LayoutItem] = []
    column_right = max(item.box.right for item in items)
    index = 0
    while index < len(items):
        lines, gaps = _collect_aligned_lines(items, index)
        rows = _group_aligned_rows(lines, gaps) if len(lines) > 1 else []
        has_wide_gaps = all(right - left > 1.5 * lines[0].font_size for left, right in gaps)
        if len(rows) > 3 or (len(rows) > 1 and has_wide_gaps and not _is_justified(lines[0], column_right)):
            if result and isinstance(above := result[-1], TextLine) and _is_header_line(above, lines[0], gaps):
                rows.insert(0, [above])
                result.pop()
            result.append(_build_unruled_grid(rows, gaps))
        else:
            result += lines or [items[index]]
        index += len(lines) or 1
    return result


# Ruling lines


def _extract_rulings(graphics: PageGraphics) -> tuple[list[_Ruling], list[_Ruling]]:
    """Return the horizontal and the vertical rulings."""
    verticals = [
        _Ruling(is_horizontal=False, position=(box.left + box.right) / 2, start=box.top, end=box.bottom)
        for box in graphics.strokes
        if box.width <= box.height
    ]
    horizontals = [
        _Ruling(is_horizontal=True, position=(box.top + box.bottom) / 2, start=box.left, end=box.right)
        for box in graphics.strokes
        if box.width > box.height
    ]
    # The top and bottom edges of a shaded cell act as rulings.
    vertical_positions = {round(ruling.position) + offset for ruling in verticals for offset in (-1, 0, 1)}
    horizontals += (
        _Ruling(is_horizontal=True, position=y, start=box.left, end=box.right)
        for box, color in graphics.fills
        if color not in (None, WHITE) and {round(box.left), round(box.right)} & vertical_positions
        for y in (box.top, box.bottom)
    )
    return _merge_collinear(horizontals), _merge_collinear(verticals)


def _merge_collinear(segments: list[_Ruling]) -> list[_Ruling]:
    positions = _snap_coordinates((segment.position for segment in segments), SNAP_TOLERANCE_POINTS)
    snapped = (
        segment._replace(position=positions[bisect_right(positions, segment.position) - 1]) for segment in segments
    )
    rulings: list[_Ruling] = []
    for segment in sorted(snapped):
        if rulings and rulings[-1].position == segment.position and rulings[-1].covers_coordinate(segment.start):
            rulings[-1] = rulings[-1]._replace(end=max(rulings[-1].end, segment.end))
        else:
            rulings.append(segment)
    return rulings


def _snap_coordinates(coordinates: Iterable[float], tolerance: float) -> list[float]:
    """Return the lowest coordinate of every cluster, in ascending order."""
    snapped: list[float] = []
    for coordinate in sorted(coordinates):
        if not snapped or coordinate - snapped[-1] > tolerance:
            snapped.append(coordinate)
    return snapped


def _infer_vertical_rulings(horizontals: Sequence[_Ruling], spans: Sequence[Span]) -> Iterator[list[_Ruling]]:
    """Yield the rulings of every table that has only horizontal ones, with verticals added in its column gaps."""
    rulings_by_extent = defaultdict(list)
    for ruling in horizontals:
        rulings_by_extent[
            round(ruling.start / SNAP_TOLERANCE_POINTS), round(ruling.end / SNAP_TOLERANCE_POINTS)
        ].append(ruling)
    for stack in rulings_by_extent.values():
        if len(stack) < 3:
            continue
        inner_spans = sorted(
            (span for span in spans if stack[0].covers_coordinate(span.center[0])), key=lambda span: span.baseline
        )
        row_borders = pairwise([_infer_top_ruling(stack[0], inner_spans), *stack])
        for is_table, group in groupby(row_borders, partial(_is_table_row, inner_spans)):
            rulings = sorted(set(chain.from_iterable(group)))
            top, bottom = rulings[0], rulings[-1]
            if (
                is_table
                and len(rulings) > 3
                and (gap_centers := _find_gap_centers(inner_spans, top, bottom, MIN_COLUMN_GAP_EM))
            ):
                yield rulings + [
                    _Ruling(is_horizontal=False, position=x, start=top.position, end=bottom.position)
                    for x in gap_centers
                ]


def _infer_top_ruling(first_ruling: _Ruling, spans: Sequence[Span]) -> _Ruling:
    """Return a ruling above the text that directly precedes `first_ruling`, because a header row may have none."""
    top = initial_top = first_ruling.position - SNAP_TOLERANCE_POINTS
    for span in reversed(spans):
        if top - (1.2 if top == initial_top else 0.6) * span.font_size < span.baseline < first_ruling.position:
            top = span.baseline - span.font_size
    return first_ruling._replace(position=top)


def _is_table_row(spans: Sequence[Span], borders: tuple[_Ruling, _Ruling]) -> bool:
    top, bottom = borders
    return bottom.position - top.position < MAX_ROW_HEIGHT_POINTS and bool(
        _find_gap_centers(spans, top, bottom, MIN_CELL_GAP_EM)
    )


def _find_gap_centers(spans: Sequence[Span], top: _Ruling, bottom: _Ruling, min_gap_em: float) -> list[float]:
    """Return the x of every gap that is clear from `top` to `bottom`. `spans` must be sorted by baseline."""
    start, end = (bisect_left(spans, ruling.position, key=lambda span: span.baseline) for ruling in (top, bottom))
    centers, max_right = [], None
    for span in sorted(spans[start:end], key=lambda span: span.left):
        if max_right is not None and span.left - max_right > min_gap_em * span.font_size:
            centers.append((span.left + max_right) / 2)
        max_right = max(max_right or 0, span.right)
    return centers


# Ruled tables


def _find_connected_components[Node](edges: Iterable[tuple[Node, Node]]) -> list[list[Node]]:
    components: dict[Node, list[Node]] = {}
    for source, target in edges:
        smaller, larger = sorted(
            (components.setdefault(source, [source]), components.setdefault(target, [target])), key=len
        )
        if smaller is not larger:
            larger += smaller
            components.update(dict.fromkeys(smaller, larger))
    return list({id(component): component for component in components.values()}.values())


def _find_grid_edges(rulings: list[_Ruling], *, is_horizontal: bool) -> list[float]:
    """Where a table has no border, at its sides or at a page break, it ends with its perpendicular rulings."""
    perpendicular = [ruling for ruling in rulings if ruling.is_horizontal != is_horizontal]
    limits = min(ruling.start for ruling in perpendicular), max(ruling.end for ruling in perpendicular)
    positions = (ruling.position for ruling in rulings if ruling.is_horizontal == is_horizontal)
    return _snap_coordinates([*limits, *positions], 2 * SNAP_TOLERANCE_POINTS)


def _build_ruled_grids(rulings: list[_Ruling], spans: list[Span], page_box: BoundingBox) -> Iterator[TableGrid]:
    column_edges, row_edges = (
        _find_grid_edges(rulings, is_horizontal=False),
        _find_grid_edges(rulings, is_horizontal=True),
    )
    if len(column_edges) < 3 or len(row_edges) < 2:
        return
    cells = _build_cells(rulings, column_edges, row_edges, spans)
    all_rows = [
        tuple(cells[row, column] for column in range(len(column_edges) - 1)) for row in range(len(row_edges) - 1)
    ]
    # A very tall full-width cell is a frame around the body text, which may be attached to a table in the page header.
    for is_frame, group in groupby(all_rows, lambda row: row[0] is row[-1] and row[0].box.height > page_box.height / 3):
        rows = [row for row in group if any(cell.lines for cell in row)]
        if not is_frame and rows:
            box = merge_boxes(cell.box for row in rows for cell in row)
            if len(rows) == 2:
                rows[1:] = _split_body_row(rows[1])
            yield TableGrid(box=box, column_edges=tuple(column_edges), rows=tuple(rows))


def _split_body_row(body: TableRow) -> list[TableRow]:
    """Where only the header row is ruled, split the body at the baselines of a numeric column."""
    row_count = min(len(cell.lines) for cell in body)
    columns = [cell.lines for cell in body if 1 < len(cell.lines) == row_count <= MAX_UNRULED_ROWS]
    numeric_column = next(
        (lines for lines in columns if all(_NUMERIC_CELL.fullmatch(line.text.rstrip(". ")) for line in lines)), None
    )
    if numeric_column is None:
        return [body]
    baselines = [line.baseline for line in numeric_column]
    if not all(
        any(abs(line.baseline - baseline) < 1 for line in cell.lines) for cell in body for baseline in baselines
    ):
        return [body]
    return [
        tuple(TableCell(cell.box, tuple(line for line in cell.lines if top <= line.baseline < bottom)) for cell in body)
        for top, bottom in pairwise([0, *(baseline - 1 for baseline in baselines[1:]), math.inf])
    ]


def _build_cells(
    rulings: list[_Ruling], column_edges: list[float], row_edges: list[float], spans: list[Span]
) -> dict[_GridPosition, TableCell]:
    spans_by_position = defaultdict(list)
    for span in spans:
        x, y = span.center
        spans_by_position[bisect_left(row_edges, y) - 1, bisect_left(column_edges, x) - 1].append(span)
    cells = {}
    for positions in chain.from_iterable(map(_split_into_rectangles, _find_regions(rulings, column_edges, row_edges))):
        cell_spans = sorted(
            (span for position in positions for span in spans_by_position[position]), key=lambda span: span.draw_order
        )
        box = merge_boxes(
            BoundingBox(column_edges[column], row_edges[row], column_edges[column + 1], row_edges[row + 1])
            for row, column in positions
        )
        cell = TableCell(box, tuple(merge_lines_by_row(group_into_lines(cell_spans))))
        cells.update(dict.fromkeys(positions, cell))
    return cells


def _find_regions(
    rulings: list[_Ruling], column_edges: list[float], row_edges: list[float]
) -> list[list[_GridPosition]]:
    """Group the grid positions that no ruling separates."""
    top_borders: set[_GridPosition] = set()
    left_borders: set[_GridPosition] = set()
    for ruling in rulings:
        parallel_edges, crossing_edges = (
            (row_edges, column_edges) if ruling.is_horizontal else (column_edges, row_edges)
        )
        edge_index = bisect_right(parallel_edges, ruling.position) - 1
        start = bisect_left(crossing_edges, ruling.start - 3 * SNAP_TOLERANCE_POINTS)
        end = bisect_right(crossing_edges, ruling.end + SNAP_TOLERANCE_POINTS) - 1
        if ruling.is_horizontal:
            top_borders.update((edge_index, column) for column in range(start, end))
        else:
            left_borders.update((row, edge_index) for row in range(start, end))
    positions = list(product(range(len(row_edges) - 1), range(len(column_edges) - 1)))
    links = [(position, position) for position in positions]
    links += [
        ((row, column), (row - 1, column)) for row, column in positions if row and (row, column) not in top_borders
    ]
    links += [
        ((row, column), (row, column - 1)) for row, column in positions if column and (row, column) not in left_borders
    ]
    return _find_connected_components(links)


def _split_into_rectangles(region: list[_GridPosition]) -> list[list[_GridPosition]]:
    """Split a region that is not a rectangle into horizontal runs."""
    if len({row for row, _ in region}) * len({column for _, column in region}) == len(region):
        return [region]
    runs: list[list[_GridPosition]] = []
    for row, column in sorted(region):
        if not runs or runs[-1][-1] != (row, column - 1):
            runs.append([])
        runs[-1].append((row, column))
    return runs


# Unruled tables


def _find_cell_gaps(line: TextLine) -> list[_Gap]:
    min_gap = MIN_CELL_GAP_EM * line.font_size
    return [
        (previous.right, span.left) for previous, span in pairwise(line.spans) if span.left - previous.right > min_gap
    ]


def _is_justified(line: TextLine, column_right: float) -> bool:
    """The stretched spaces of two or three justified lines can align by chance."""
    space_widths = [
        span.left - previous.right for previous, span in pairwise(line.spans) if previous.has_trailing_space
    ]
    return (
        len(space_widths) == len(_find_cell_gaps(line))
        and max(space_widths) - min(space_widths) < 1
        and line.box.right > column_right - line.font_size
    )


def _is_header_line(line: TextLine, first_body_line: TextLine, gaps: list[_Gap]) -> bool:
    """Column names may be wider than the numbers under them, and leave gaps too narrow to detect."""
    return (
        not any(map(str.isdigit, line.text))
        and any(map(str.isdigit, first_body_line.text))
        and all(any(left < span.left < right for span in line.spans[1:]) for left, right in gaps)
        and len(line.spans) <= 3 * (len(gaps) + 1)
        and first_body_line.baseline - line.baseline < 2 * line.font_size
        and not has_sentence_ending(line.text)
        and not line.text.endswith(":")
    )


def _collect_aligned_lines(items: Sequence[LayoutItem], start: int) -> tuple[list[TextLine], list[_Gap]]:
    """Return the lines from index `start` that keep the first line's gaps clear, and the gaps that they share."""
    first_line = items[start]
    if not isinstance(first_line, TextLine) or not (gaps := _find_cell_gaps(first_line)):
        return [], []
    label = build_line([span for span in first_line.spans if span.right <= gaps[0][0]]).text
    is_list_marker = ITEM.fullmatch(f"{label} ") or CLAUSE.fullmatch(label) or (len(label) < 2 and len(gaps) < 2)
    if is_list_marker or parse_label(label, is_heading=True, previous_key=""):
        return [], []
    lines = [first_line]
    for index in range(start + 1, len(items)):
        line = items[index]
        if (
            not isinstance(line, TextLine)
            or line.baseline - lines[-1].baseline > 3.5 * line.font_size
            or line.font_size > 1.15 * first_line.font_size
        ):
            break
        narrowed_gaps = [_narrow_gap(gap, line.spans) for gap in gaps]
        if any(right - left < MIN_CELL_GAP_EM * line.font_size for left, right in narrowed_gaps):
            break
        has_only_first_cell = not _find_cell_gaps(line) and line.box.left < gaps[0][0]
        if has_only_first_cell and not _is_cell_continuation(lines[-1], line):
            break
        lines.append(line)
        gaps = narrowed_gaps
    return lines, gaps


def _is_cell_continuation(previous: TextLine, line: TextLine) -> bool:
    is_tightly_spaced = line.baseline - previous.baseline < 1.35 * line.font_size
    return is_tightly_spaced and not parse_label(line.text, is_heading=False, previous_key="")


def _narrow_gap(gap: _Gap, spans: Sequence[Span]) -> _Gap:
    """Return the widest part of `gap` that `spans` leave clear."""
    left, right = gap
    overlapping = [span for span in spans if span.right > left and span.left < right]
    lefts, rights = [left, *(span.right for span in overlapping)], [*(span.left for span in overlapping), right]
    return max(zip(lefts, rights, strict=True), key=lambda part: part[1] - part[0])


def _group_aligned_rows(lines: list[TextLine], gaps: list[_Gap]) -> list[list[TextLine]]:
    """Extra line spacing starts a row. Where spacing is uniform, a line that fills the first cell and another does."""
    spacings = [line.baseline - previous.baseline for previous, line in pairwise(lines)]
    max_cell_spacing = min(spacings) + lines[0].font_size / 4
    has_row_padding = sum(spacing > max_cell_spacing for spacing in spacings) > 1
    rows = [[lines[0]]]
    for line, spacing in zip(lines[1:], spacings, strict=True):
        is_row_start = (
            spacing > max_cell_spacing if has_row_padding else line.box.left < gaps[0][1] - 1 < line.box.right
        )
        if is_row_start:
            rows.append([])
        rows[-1].append(line)
    return rows


def _build_unruled_grid(rows: list[list[TextLine]], gaps: list[_Gap]) -> TableGrid:
    box = merge_boxes(line.box for row in rows for line in row)
    # A column starts at the end of the preceding gap, or earlier if its header starts inside that gap.
    header_spans = rows[0][0].spans[1:]
    column_starts = (
        min((span.left for span in header_spans if left < span.left < right), default=right) for left, right in gaps
    )
    edges = (box.left - 1, *(start - 0.5 for start in column_starts), box.right + 1)
    table_rows = tuple(tuple(_slice_cell(row, left, right) for left, right in pairwise(edges)) for row in rows)
    return TableGrid(box=box, column_edges=edges, rows=table_rows)


def _slice_cell(row: list[TextLine], left: float, right: float) -> TableCell:
    spans_by_line = ([span for span in line.spans if left <= span.left < right] for line in row)
    box = BoundingBox(left, row[0].box.top, right, row[-1].box.bottom)
    return TableCell(box, tuple(build_line(spans) for spans in spans_by_line if spans))
