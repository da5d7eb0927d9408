"""Separates running headers, footers, page numbers and footnotes from the body text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from citewell.readers.numbering import parse_label
from citewell.readers.pdf.layout import (
    LayoutItem,
    PageLayout,
    Span,
    TableGrid,
    TextLine,
    build_line,
    group_into_rows,
    merge_boxes,
)
from citewell.readers.pdf.reading_order import TextColumn
from citewell.text.sentences import has_sentence_ending

# Distances from the top or bottom edge, as fractions of the page height.
MAX_HEADER_OFFSET_RATIO = 0.18
MIN_BODY_OFFSET_RATIO = 0.07

MAX_HEADER_ROWS = 4

_PAGE_NUMBER = re.compile(
    r"(?:page|p\.|페이지)? ?[-–—(\[<]? ?(?:\d{1,4}|[ivx]{1,5})(?: ?(?:/|of) ?\d{1,4})? ?[-–—)\]>]? ?(?:쪽|페이지|면)?",
    re.IGNORECASE,
)
_FOOTNOTE_MARKER = re.compile(r"\(?(\d{1,3}|[*†‡]+)\)?")

type Footnote = list[TextLine]
type _FootnoteKey = tuple[int, str]  # page number, marker


@dataclass(frozen=True, kw_only=True, eq=False)
class _MarginRow:
    """A candidate header or footer row."""

    page_number: int
    items: Sequence[LayoutItem]
    offset: float  # from the page edge to the row's outer side
    offset_ratio: float  # from the page edge to the row's center, as a fraction of the page height
    inner_gap: float  # to the next row towards the page center

    @property
    def font_size(self) -> float:
        return max((item.font_size for item in self.items if isinstance(item, TextLine)), default=0)

    @property
    def text(self) -> str:
        return " ".join(item.text for item in self.items)


def remove_headers_and_footers(pages: Sequence[PageLayout], body_font_size: float) -> list[PageLayout]:
    rows_by_page = [group_into_rows(page.items) for page in pages]
    removed_ids: set[int] = set()
    for is_top in (True, False):
        margins = [
            list(_find_margin_rows(page, rows, is_top=is_top)) for page, rows in zip(pages, rows_by_page, strict=True)
        ]
        removed_ids.update(id(item) for row in _select_header_rows(margins, body_font_size) for item in row.items)
    return [replace(page, items=[item for item in page.items if id(item) not in removed_ids]) for page in pages]


def extract_footnotes(
    columns: list[TextColumn], body_font_size: float
) -> tuple[list[TextColumn], dict[int, list[Footnote]]]:
    """Return the columns without footnotes, and the footnotes by the `id` of the line that cites them.

    Markers are removed, because repagination may renumber them.
    """
    cited_keys = {
        (column.page_number, marker)
        for column in columns
        for item in column.items
        if isinstance(item, TextLine)
        for _, marker in _find_footnote_references(item)
    }
    footnotes: dict[_FootnoteKey, Footnote] = {}
    columns = [
        replace(column, items=_split_off_footnotes(column, cited_keys, footnotes, body_font_size)) for column in columns
    ]
    footnotes_by_line_id: dict[int, list[Footnote]] = {}
    for column in columns:
        for index, item in enumerate(column.items):
            if not isinstance(item, TextLine):
                continue
            footnote_by_span = {
                span: footnotes.pop(key)
                for span, marker in _find_footnote_references(item)
                if (key := (column.page_number, marker)) in footnotes
            }
            if footnote_by_span:
                column.items[index] = line = _remove_markers(item, list(footnote_by_span))
                footnotes_by_line_id[id(line)] = list(footnote_by_span.values())
    # The remaining footnotes are cited only by footnotes, so they return to the end of their page.
    for (page_number, _), footnote in footnotes.items():
        next(column for column in reversed(columns) if column.page_number == page_number).items.extend(footnote)
    return columns, footnotes_by_line_id


# Headers and footers. A footer is handled as a header that is measured from the bottom edge.


def _find_margin_rows(page: PageLayout, rows: list[list[LayoutItem]], *, is_top: bool) -> Iterator[_MarginRow]:
    """Yield the rows near the top or bottom edge, outermost first."""
    rows = (rows if is_top else rows[::-1])[: MAX_HEADER_ROWS + 1]
    boxes = [merge_boxes(item.box for item in row) for row in rows]
    height = page.box.height
    extents = [(box.top, box.bottom) if is_top else (height - box.bottom, height - box.top) for box in boxes]
    next_offsets = [*(outer for outer, _ in extents[1:]), height]
    for row, (outer, inner), next_offset in zip(rows[:MAX_HEADER_ROWS], extents, next_offsets, strict=False):
        if outer < MAX_HEADER_OFFSET_RATIO * height and inner < 1.5 * MAX_HEADER_OFFSET_RATIO * height:
            yield _MarginRow(
                page_number=page.number,
                items=row,
                offset=outer,
                offset_ratio=(outer + inner) / 2 / height,
                inner_gap=next_offset - inner,
            )


def _select_header_rows(margins: list[list[_MarginRow]], body_font_size: float) -> Iterator[_MarginRow]:
    """`margins` holds one list of candidate rows per page."""
    running_rows = _find_running_rows(margins, body_font_size)

    def is_header(row: _MarginRow) -> bool:
        return row in running_rows or (len(margins) < 3 and _is_header_by_position(row, body_font_size))

    for margin in margins:
        rows = list(takewhile(is_header, margin))
        while rows and not _is_separate_from_body(rows[-1], body_font_size):
            rows.pop()
        yield from rows


def _find_running_rows(margins: list[list[_MarginRow]], body_font_size: float) -> set[_MarginRow]:
    """Return the rows at offsets where content repeats across pages."""
    rows_by_offset = defaultdict(list)
    band_offset = -10.0
    for row in sorted((row for margin in margins for row in margin), key=lambda row: row.offset):
        if row.offset - band_offset > 2.5:
            band_offset = row.offset
        rows_by_offset[band_offset].append(row)
    running_rows: set[_MarginRow] = set()
    body_pages: set[int] = set()  # pages whose body text starts at a smaller offset
    for band in rows_by_offset.values():
        signature_counts = Counter(signature for row in band for signature in _compute_signatures(row))
        repeated_rows = {
            row
            for row in band
            if any(signature_counts[signature] > 1 for signature in _compute_signatures(row)) or _has_page_number(row)
        }
        unique_pages = {row.page_number for row in band if row not in repeated_rows}
        if len(repeated_rows) > len(body_pages | unique_pages) / 2 and (len(margins) < 4 or len(repeated_rows) > 1):
            font_sizes = {row.font_size for row in repeated_rows}
            running_rows.update(row for row in band if row.font_size in font_sizes and not _is_provision_start(row))
        body_pages.update(
            row.page_number
            for row in band
            if row not in running_rows and not _is_header_by_position(row, body_font_size)
        )
    return running_rows


def _compute_signatures(row: _MarginRow) -> set[tuple[str, int]]:
    """Return keys that are equal across pages: a text, or a text whose number increases with the page number."""
    signatures = set()
    for item in row.items:
        text = item.text.replace(" ", "")
        if len(text) > 3 or len(row.items) == 1:  # not a list marker
            signatures.add((text, 0))
        for match in list(re.finditer(r"\d{1,6}", text))[-20:]:
            if match.start() or not re.match(r"\d+[.)]$", text):
                signatures.add((f"{text[: match.start()]}\0{text[match.end() :]}", int(match[0]) - row.page_number))
    return signatures


def _has_page_number(row: _MarginRow) -> bool:
    return (
        row.inner_gap > row.font_size
        and (len(row.items) == 1 or row.offset_ratio < MIN_BODY_OFFSET_RATIO)
        and any(isinstance(item, TextLine) and _PAGE_NUMBER.fullmatch(item.text) for item in row.items)
    )


def _is_provision_start(row: _MarginRow) -> bool:
    label = parse_label(row.text, is_heading=False, previous_key="")
    return label is not None and label.kind != "division" and row.offset_ratio > MIN_BODY_OFFSET_RATIO * 0.8


def _is_header_by_position(row: _MarginRow, body_font_size: float) -> bool:
    """The test for a document with too few pages to compare."""
    is_body_text = (
        row.font_size > body_font_size * 1.1
        or parse_label(row.text, is_heading=False, previous_key="")
        or (has_sentence_ending(row.text) and row.font_size >= body_font_size)
    )
    return row.offset_ratio < MIN_BODY_OFFSET_RATIO and row.font_size > 0 and not is_body_text


def _is_separate_from_body(row: _MarginRow, body_font_size: float) -> bool:
    """Body text that happens to repeat has the body font size and no gap after it."""
    if any(isinstance(item, TableGrid) for item in row.items) or _PAGE_NUMBER.fullmatch(row.text):
        return True
    if abs(row.font_size - body_font_size) > 0.4:
        return row.inner_gap > 0.4 * body_font_size
    return row.inner_gap > body_font_size and (
        row.offset_ratio < MIN_BODY_OFFSET_RATIO or not has_sentence_ending(row.text)
    )


# Footnotes


def _find_footnote_references(line: TextLine) -> list[tuple[Span, str]]:
    superscripts = (span for span in line.spans[1:] if span.is_superscript_in(line))
    return [(span, match[1]) for span in superscripts if (match := _FOOTNOTE_MARKER.fullmatch(span.text))]


def _remove_markers(line: TextLine, markers: Sequence[Span]) -> TextLine:
    spans: list[Span] = []
    for span in line.spans:
        if span in markers:
            spans[-1] = spans[-1]._replace(right=span.right, has_trailing_space=span.has_trailing_space)
        else:
            spans.append(span)
    return build_line(spans)


def _split_off_footnotes(
    column: TextColumn, cited_keys: set[_FootnoteKey], footnotes: dict[_FootnoteKey, Footnote], body_font_size: float
) -> list[LayoutItem]:
    """Add the column's footnotes to `footnotes`, and return its remaining items.

    A footnote is in a small font at the bottom of the column, and starts with a marker that its page cites.
    """
    trailing_items = takewhile(
        lambda item: isinstance(item, TextLine) and item.font_size < 0.95 * body_font_size, reversed(column.items)
    )
    small_lines = [item for item in trailing_items if isinstance(item, TextLine)][::-1]
    body_items = column.items[: len(column.items) - len(small_lines)]
    footnote = (
        _find_unfinished_footnote(footnotes, column.page_number, small_lines[0]) if small_lines and body_items else None
    )
    for line in small_lines:
        first_span, *spans = line.spans
        match = _FOOTNOTE_MARKER.match(first_span.text)
        if match and (key := (column.page_number, match[1])) in cited_keys and key not in footnotes:
            if text := first_span.text[match.end() :].lstrip("."):
                spans.insert(0, first_span._replace(text=text))
            footnote = footnotes[key] = [build_line(spans)] if spans else []
        elif footnote is not None and (not footnote or abs(line.font_size - footnote[-1].font_size) < 0.3):
            footnote.append(line)
        else:
            body_items.append(line)
    return body_items


def _find_unfinished_footnote(
    footnotes: dict[_FootnoteKey, Footnote], page_number: int, next_line: TextLine
) -> Footnote | None:
    """Return the latest footnote if `next_line` may continue it from the previous column or page."""
    if not footnotes:
        return None
    (footnote_page, _), footnote = next(reversed(footnotes.items()))
    if not footnote or footnote_page < page_number - 1:
        return None
    last_line = footnote[-1]
    return footnote if last_line.font_size == next_line.font_size and not has_sentence_ending(last_line.text) else None
