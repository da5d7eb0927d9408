"""Selects the spans that are visible body text, dropping hidden text, watermarks, stamps and overprinted copies."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median

from pypdfium2 import PdfBitmap, PdfPage

from citewell.readers.office.counter import BULLET
from citewell.readers.pdf.glyphs import REPLACEMENT_CHARACTER, StyledSpan, TextStyle
from citewell.readers.pdf.graphics import WHITE, Color, PageGraphics
from citewell.readers.pdf.layout import MIN_WORD_GAP_EM, BoundingBox, Span
from citewell.text.normalization import HANGUL

MIN_FONT_SIZE_POINTS = 2
MAX_SKEW_DEGREES = 5  # an OCR layer is skewed with its scan
RASTER_LONG_SIDE_PIXELS = 1000

# Symbol fonts map their bullets to the private use area.
_BULLET_GLYPH = re.compile(rf"[•◦▪\uf020-\uf0ff{REPLACEMENT_CHARACTER}]")
# Character pairs that never have a space between them, although justification may separate them.
_UNSPACED_PAIR = re.compile(r"[(「『].|.[)」』]|[一-鿿]{2}")


class PageRaster:
    """A lazily rendered grayscale page, for the few checks that the page objects cannot settle."""

    def __init__(self, page: PdfPage, rotation: int) -> None:
        self._page = page
        self._rotation = rotation
        self._scale = RASTER_LONG_SIDE_PIXELS / max(page.get_size())

    @cached_property
    def _bitmap(self) -> PdfBitmap:
        return self._page.render(self._scale, (self._rotation - self._page.get_rotation()) % 360, grayscale=True)

    @cached_property
    def _pixels(self) -> bytes:
        return bytes(self._bitmap.buffer)

    def has_contrast(self, span: Span) -> bool:
        offset = self._bitmap.stride * round(span.center[1] * self._scale)
        start, end = max(0, round(span.left * self._scale)), round(span.right * self._scale)
        scanline = self._pixels[offset + start : offset + end]
        return max(scanline, default=0) - min(scanline, default=0) > 30

    def is_mostly_light(self) -> bool:
        sample = self._pixels[::97]
        return sum(luminance > 170 for luminance in sample) > len(sample) / 2


def select_visible_spans(
    styled_spans: Sequence[StyledSpan], graphics: PageGraphics, page_box: BoundingBox, raster: PageRaster
) -> list[Span]:
    candidates = [(span, style) for span, style in styled_spans if style.is_painted]
    if 2 * len(candidates) < len(styled_spans):  # an OCR layer is unpainted text over an image
        candidates = [
            (span, style)
            for span, style in styled_spans
            if style.is_painted or any(image.contains_point(span.center) for image in graphics.images)
        ]
    if not candidates:
        return []
    median_font_size = median(span.font_size for span, _ in candidates)
    styles = {style for _, style in candidates}
    excluded_styles = {
        style for style in styles if style.font_size < MIN_FONT_SIZE_POINTS or _is_watermark(style, median_font_size)
    }
    backgrounds = {WHITE, *(color for _, color in graphics.fills)}
    low_contrast_styles = {
        style for style in styles if any(_is_same_color(style.color, color) for color in backgrounds)
    }
    visible_spans = [
        (span, style)
        for span, style in candidates
        if style not in excluded_styles
        and page_box.contains_point(span.center)
        and not (style in low_contrast_styles and _is_hidden_by_background(span, style, graphics, raster))
    ]
    spans = _merge_overprinted_spans(list(_collapse_rotated_spans(visible_spans)))
    return _normalize_bullets(_close_script_gaps(spans), graphics.bullets)


def _is_watermark(style: TextStyle, median_font_size: float) -> bool:
    *channels, alpha = style.color or WHITE
    is_faint = alpha < 160 or 160 < min(channels) < 250
    is_diagonal = MAX_SKEW_DEGREES < style.angle % 90 < 90 - MAX_SKEW_DEGREES
    return is_diagonal or alpha == 0 or (is_faint and style.font_size > 2 * median_font_size)


def _is_same_color(foreground: Color | None, background: Color | None) -> bool:
    if foreground is None or background is None:
        return False
    return all(abs(first - second) < 12 for first, second in zip(foreground, background, strict=True))


def _is_hidden_by_background(span: Span, style: TextStyle, graphics: PageGraphics, raster: PageRaster) -> bool:
    for box, color in reversed(graphics.fills):
        if box.contains_point(span.center):
            # The fill may be clipped away, which only the raster shows.
            return _is_same_color(style.color, color) and not raster.has_contrast(span)
    return _is_same_color(style.color, WHITE)


def _collapse_rotated_spans(styled_spans: list[StyledSpan]) -> Iterator[Span]:
    """Rotated text inside the text area, as in a table header, becomes one span. In the margin it is a stamp."""

    def get_rotated_line_x(styled_span: StyledSpan) -> int | None:
        span, style = styled_span
        return None if abs(style.angle) <= MAX_SKEW_DEGREES else round(span.left)

    horizontal_spans = [span for span, style in styled_spans if abs(style.angle) <= MAX_SKEW_DEGREES]
    left = min((span.left for span in horizontal_spans), default=0)
    right = max((span.right for span in horizontal_spans), default=0)
    for x, group in groupby(styled_spans, get_rotated_line_x):
        spans = [span for span, _ in group]
        if x is None:
            yield from spans
        elif left <= x <= right:
            first, text = spans[0], " ".join(span.text for span in spans)
            yield first._replace(text=text, left=first.left - 1, right=first.left + 1, has_trailing_space=True)


def _merge_overprinted_spans(spans: list[Span]) -> list[Span]:
    """A span that is drawn again at almost the same position is one bold span."""
    duplicate_orders: set[int] = set()
    bold_orders: set[int] = set()
    for first, second in pairwise(sorted(spans, key=lambda span: (span.text, span.left + 3 * span.baseline))):
        if first.text == second.text and math.dist(first.center, second.center) < min(
            1.5, (first.right - first.left) / 2
        ):
            bold_orders.add(first.draw_order)
            duplicate_orders.add(second.draw_order)
    return [
        span._replace(is_bold=True) if span.draw_order in bold_orders else span
        for span in spans
        if span.draw_order not in duplicate_orders
    ]


def _close_script_gaps(spans: list[Span]) -> list[Span]:
    """Word processors pad Latin letters and digits in Korean text, which would turn 제1조 into 제 1 조."""
    if not any(span.has_trailing_space for span in spans):
        return spans  # the page encodes all of its spaces as gaps
    for index, (previous, span) in enumerate(pairwise(spans), 1):
        gap_em, pair = (span.left - previous.right) / previous.font_size, previous.text[-1] + span.text[0]
        if previous.has_trailing_space or not MIN_WORD_GAP_EM < gap_em < 1:
            continue
        if _UNSPACED_PAIR.match(pair) or (gap_em < 0.3 and len(HANGUL.findall(pair)) == 1):
            spans[index] = span._replace(left=previous.right)
    return spans


def _normalize_bullets(spans: list[Span], bullet_boxes: list[BoundingBox]) -> list[Span]:
    """Write every bullet, whether a glyph or a path, as the `BULLET` that all readers use."""
    bullet_boxes = sorted(bullet_boxes, key=lambda box: box.top)
    tops = [box.top for box in bullet_boxes]
    result: list[Span] = []
    for span in spans:
        is_line_start = (
            not result or abs(result[-1].baseline - span.baseline) > span.font_size / 2 or span.left < result[-1].left
        )
        if is_line_start:
            start, end = bisect_left(tops, span.baseline - 0.7 * span.font_size), bisect_right(tops, span.baseline - 2)
            adjacent_boxes = (
                box for box in bullet_boxes[start:end] if 0 < span.left - box.right < 1.5 * span.font_size
            )
            if _BULLET_GLYPH.fullmatch(span.text):
                span = span._replace(text=BULLET, has_trailing_space=True)
            elif box := next(adjacent_boxes, None):
                result.append(span._replace(text=BULLET, left=box.left, right=span.left - 1, has_trailing_space=True))
        result.append(span)
    return result
