"""Runs the PDF pipeline: read every page's layout, then assemble the pages into blocks."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import pypdfium2.raw as pdfium
from pypdfium2 import PdfDocument, PdfiumError, PdfMatrix, PdfPage

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content, Heading, Page, Paragraph
from citewell.readers.grid import get_label_kind
from citewell.readers.office.prose import MAX_TITLE_SEARCH_BLOCKS, NOTE_MARKER
from citewell.readers.pdf.faults import PageFault, describe_faults, detect_encoding_fault, is_image_only
from citewell.readers.pdf.glyphs import detect_text_rotation, extract_spans
from citewell.readers.pdf.graphics import StrikethroughIndex, classify_graphics, scan_page_objects
from citewell.readers.pdf.layout import BoundingBox, PageLayout, TextLine, find_dominant_font_size, group_into_lines
from citewell.readers.pdf.line_joining import LineJoiner
from citewell.readers.pdf.margins import extract_footnotes, remove_headers_and_footers
from citewell.readers.pdf.paragraphs import assign_heading_levels, segment_columns
from citewell.readers.pdf.reading_order import build_text_columns
from citewell.readers.pdf.table_detection import detect_ruled_tables
from citewell.readers.pdf.table_merging import build_table_blocks
from citewell.readers.pdf.visibility import PageRaster, select_visible_spans

MAX_PAGES = 2000

_PROTECTION_REASONS = {
    pdfium.FPDF_ERR_PASSWORD: Message("it is password-protected; save a copy without the password"),
    pdfium.FPDF_ERR_SECURITY: Message("it is locked by rights management (DRM); save an unprotected copy"),
}
_INVALID_FILE_REASON = Message("it is not a PDF, or it is damaged; export the PDF again, or use the original document")


def read_pdf(data: bytes) -> Content:
    """Read every legible page, and name the rest in `Content.unread`. Raise UnreadableError if none is legible."""
    pages, faults = _read_pages(data)
    items = [item for page in pages for item in page.items]
    lines = [line for item in items for line in ([item] if isinstance(item, TextLine) else item.lines)]
    body_font_size = find_dominant_font_size([item for item in items if isinstance(item, TextLine)] or lines)
    pages = remove_headers_and_footers(pages, body_font_size)
    illegible_pages = {page_number for page_number, fault in faults.items() if fault is not PageFault.PARTLY_GARBLED}
    nonempty_pages = {page.number for page in pages if page.items}
    if faults and nonempty_pages <= illegible_pages:
        raise UnreadableError(describe_faults(faults))
    blocks = list(_build_blocks(pages, lines, body_font_size, unread_pages=illegible_pages - nonempty_pages))
    return Content(blocks=blocks, title=_find_title(blocks), unread=describe_faults(faults) if faults else None)


def _read_pages(data: bytes) -> tuple[list[PageLayout], dict[int, PageFault]]:
    try:
        document = PdfDocument(data)
    except PdfiumError as error:
        raise UnreadableError(_PROTECTION_REASONS.get(error.err_code, _INVALID_FILE_REASON)) from error
    pages, faults = [], {}
    with closing(document):
        if len(document) > MAX_PAGES:
            raise UnreadableError(
                Message(
                    "it has {count:,} pages, and the limit is {limit:,}; split it", count=len(document), limit=MAX_PAGES
                )
            )
        for page_number in range(1, len(document) + 1):
            try:
                with closing(document[page_number - 1]) as page:
                    layout, fault = _read_page(page, page_number)
                pages.append(layout)
            except PdfiumError:
                fault = PageFault.DAMAGED
            if fault:
                faults[page_number] = fault
    return pages, faults


def _read_page(page: PdfPage, page_number: int) -> tuple[PageLayout, PageFault | None]:
    graphic_objects = scan_page_objects(page.raw)
    text_page = page.get_textpage()
    rotation = detect_text_rotation(text_page.raw)
    to_upright = PdfMatrix().rotate(rotation).scale(1, -1)
    left, top, right, bottom = to_upright.on_rect(*page.get_bbox())
    to_layout, page_box = to_upright.translate(-left, -top), BoundingBox(0, 0, right - left, bottom - top)

    graphics = classify_graphics(graphic_objects, to_layout)
    strikethroughs, raster = StrikethroughIndex(graphics.strokes), PageRaster(page, rotation)
    styled_spans = list(extract_spans(text_page.raw, to_layout, rotation, strikethroughs))
    spans = strikethroughs.remove_struck_spans(select_visible_spans(styled_spans, graphics, page_box, raster))

    fault = detect_encoding_fault("".join(span.text for span in spans))
    if fault is PageFault.GARBLED:
        return PageLayout(number=page_number, box=page_box, items=[]), fault
    # A dark image on the first page is a cover, whereas a scan is mostly blank paper.
    if is_image_only(spans, graphics, page_box) and (page_number > 1 or raster.is_mostly_light()):
        fault = PageFault.IMAGE_ONLY
    grids, remaining_spans = detect_ruled_tables(spans, graphics, page_box)
    return PageLayout(number=page_number, box=page_box, items=[*grids, *group_into_lines(remaining_spans)]), fault


def _build_blocks(
    pages: Sequence[PageLayout], lines: Sequence[TextLine], body_font_size: float, *, unread_pages: set[int]
) -> Iterator[Block]:
    columns, footnotes_by_line_id = extract_footnotes(build_text_columns(pages, body_font_size), body_font_size)
    segments = segment_columns(columns)
    joiner = LineJoiner(lines, [pair for segment in segments for pair in pairwise(segment.lines)])
    texts = [joiner.join_lines(segment.lines) for segment in segments]
    heading_levels = assign_heading_levels(segments, texts, body_font_size)
    page_number = 0
    for segment, text, level in zip(segments, texts, heading_levels, strict=True):
        if segment.page_number != page_number:
            follows_unread = page_number > 0 and not unread_pages.isdisjoint(range(page_number, segment.page_number))
            page_number = segment.page_number
            yield Page(number=page_number, follows_unread=follows_unread)
        if segment.grids:
            yield from build_table_blocks(segment.grids, joiner)
        else:
            yield Heading(level=level, text=text) if level else Paragraph(lines=(text,))
        for line in segment.lines:
            for footnote in footnotes_by_line_id.get(id(line), ()):
                yield Paragraph(lines=(f"{NOTE_MARKER} {joiner.join_lines(footnote)}",))


def _find_title(blocks: Sequence[Block]) -> str:
    """Use the only top-level heading. The title in a PDF's metadata is usually the name of an earlier file."""
    headings = [block for block in blocks if isinstance(block, Heading) and block.level == 1]
    if len({heading.text for heading in headings}) != 1:
        return ""
    heading = headings[0]
    return heading.text if heading in blocks[:MAX_TITLE_SEARCH_BLOCKS] and not get_label_kind(heading.text) else ""
