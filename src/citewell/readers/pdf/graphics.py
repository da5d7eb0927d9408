"""Extracts a page's non-text content: ruling lines, strikethroughs, bullets, filled areas and images."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from ctypes import c_float, c_int, c_uint
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium
from pypdfium2 import PdfMatrix

from citewell.readers.pdf.layout import BoundingBox, Span, has_space_between, merge_boxes

MAX_STROKE_THICKNESS_POINTS = 3.5
MAX_BULLET_DIAMETER_POINTS = 7
WHITE = (255, 255, 255, 255)

type Color = tuple[int, int, int, int]  # RGBA
type Handle = Any  # a ctypes pointer from PDFium, whose raw API is untyped
type Point = tuple[float, float]


@dataclass(kw_only=True)
class PageGraphics:
    strokes: list[BoundingBox] = field(default_factory=list)  # thin, horizontal or vertical
    bullets: list[BoundingBox] = field(default_factory=list)
    fills: list[tuple[BoundingBox, Color | None]] = field(default_factory=list)  # in z-order; None if not uniform
    images: list[BoundingBox] = field(default_factory=list)
    curve_point_count: int = 0


class GraphicObject(NamedTuple):
    handle: Handle
    object_type: int
    bounds: tuple[float, float, float, float]
    to_page: PdfMatrix  # from the enclosing form XObject's space


class StrikethroughIndex:
    """Horizontal strokes sorted by height, to find struck-out text such as printed tracked deletions."""

    def __init__(self, strokes: Iterable[BoundingBox]) -> None:
        self._strokes = sorted(((box.top + box.bottom) / 2, box) for box in strokes if box.width > box.height)

    def find_strokes(self, span: Span) -> list[BoundingBox]:
        """Return the strokes that cross any part of `span` at mid-height."""
        start = bisect_left(self._strokes, (span.baseline - 0.5 * span.font_size,))
        end = bisect_left(self._strokes, (span.baseline - 0.18 * span.font_size,), start)
        return [
            stroke for _, stroke in self._strokes[start:end] if stroke.left < span.right and span.left < stroke.right
        ]

    def remove_struck_spans(self, spans: list[Span]) -> list[Span]:
        """A stroke that extends well past its spans decorates a title and removes nothing."""
        if not self._strokes:
            return spans
        spans_by_stroke = defaultdict(list)
        for span in spans:
            for stroke in self.find_strokes(span):
                if stroke.left < span.center[0] < stroke.right:
                    spans_by_stroke[stroke].append(span)
        struck_orders: set[int] = set()
        for stroke, crossed in spans_by_stroke.items():
            text_width = max(span.right for span in crossed) - min(span.left for span in crossed)
            if text_width > stroke.width - 1.5 * crossed[0].font_size:
                struck_orders.update(span.draw_order for span in crossed)
        remaining: list[Span] = []
        for span in spans:
            if span.draw_order not in struck_orders:
                remaining.append(span)
            elif (
                remaining
                and (previous := remaining[-1]).baseline == span.baseline
                and span.left - previous.right < span.font_size
            ):
                # Extend the previous span, so that the deletion leaves no gap that would read as a space.
                has_space = span.has_trailing_space or has_space_between(previous, span)
                remaining[-1] = previous._replace(right=span.right, has_trailing_space=has_space)
        return remaining


def scan_page_objects(page: Handle) -> list[GraphicObject]:
    """Return the non-text objects, and widen zero-width text in place. Call this before loading the text page."""
    graphic_objects = []
    left, bottom, right, top = (c_float() for _ in range(4))
    objects = _walk_objects(page, pdfium.FPDFPage_CountObjects, pdfium.FPDFPage_GetObject, PdfMatrix())
    for handle, object_type, to_page in objects:
        pdfium.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
        if object_type != pdfium.FPDF_PAGEOBJ_TEXT:
            bounds = left.value, bottom.value, right.value, top.value
            graphic_objects.append(GraphicObject(handle, object_type, bounds, to_page))
        elif right.value - left.value < 0.02:
            _widen_text_object(handle)
    return graphic_objects


def classify_graphics(graphic_objects: Iterable[GraphicObject], to_layout: PdfMatrix) -> PageGraphics:
    graphics = PageGraphics()
    for handle, object_type, bounds, to_page in graphic_objects:
        matrix = to_page.multiply(to_layout)
        box = BoundingBox._make(matrix.on_rect(*bounds))
        if object_type == pdfium.FPDF_PAGEOBJ_PATH:
            _add_path(graphics, handle, box, matrix)
        else:
            graphics.fills.append((box, None))
            if object_type == pdfium.FPDF_PAGEOBJ_IMAGE:
                graphics.images.append(box)
    return graphics


def get_fill_color(page_object: Handle) -> Color:
    red, green, blue, alpha = c_uint(), c_uint(), c_uint(), c_uint(255)
    pdfium.FPDFPageObj_GetFillColor(page_object, red, green, blue, alpha)
    return red.value, green.value, blue.value, alpha.value


def _walk_objects(
    parent: Handle,
    count_objects: Callable[[Handle], int],
    get_object: Callable[[Handle, int], Handle],
    to_page: PdfMatrix,
) -> Iterator[tuple[Handle, int, PdfMatrix]]:
    for index in range(count_objects(parent)):
        handle = get_object(parent, index)
        object_type = pdfium.FPDFPageObj_GetType(handle)
        if object_type == pdfium.FPDF_PAGEOBJ_FORM:
            form_to_page = _get_matrix(handle).multiply(to_page)
            yield from _walk_objects(
                handle, pdfium.FPDFFormObj_CountObjects, pdfium.FPDFFormObj_GetObject, form_to_page
            )
        else:
            yield handle, object_type, to_page


def _widen_text_object(text_object: Handle) -> None:
    """PDFium skips zero-width text (a lone space, or a glyph in no installed font). A stroke width gives it bounds."""
    render_mode = pdfium.FPDFTextObj_GetTextRenderMode(text_object)
    pdfium.FPDFTextObj_SetTextRenderMode(text_object, pdfium.FPDF_TEXTRENDERMODE_STROKE)
    pdfium.FPDFPageObj_SetStrokeWidth(text_object, 1)
    pdfium.FPDFPageObj_Transform(text_object, 1, 0, 0, 1, 0, 0)  # the identity transform recomputes the bounds
    pdfium.FPDFTextObj_SetTextRenderMode(text_object, render_mode)


def _get_matrix(page_object: Handle) -> PdfMatrix:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFPageObj_GetMatrix(page_object, matrix)
    return PdfMatrix.from_raw(matrix)


def _add_path(graphics: PageGraphics, path: Handle, box: BoundingBox, matrix: PdfMatrix) -> None:
    if 1.2 < box.width < MAX_BULLET_DIAMETER_POINTS and abs(box.width - box.height) < 0.8:
        graphics.bullets.append(box)
        return
    is_filled, is_stroked = c_int(), c_int()
    pdfium.FPDFPath_GetDrawMode(path, is_filled, is_stroked)
    subpaths, curve_point_count = _read_subpaths(path, _get_matrix(path).multiply(matrix))
    graphics.curve_point_count += curve_point_count
    for points in subpaths:
        bounds = _enclose_points(points)
        if min(bounds.width, bounds.height) <= MAX_STROKE_THICKNESS_POINTS:
            segments = [bounds]
        else:
            if is_filled:
                is_rectangle = len(subpaths) == 1 and len(points) <= 5
                graphics.fills.append((bounds, get_fill_color(path) if is_rectangle else None))
            segments = [_enclose_points(endpoints) for endpoints in pairwise(points)] if is_stroked else []
        graphics.strokes += filter(_is_thin_line, segments)


def _enclose_points(points: Iterable[Point]) -> BoundingBox:
    return merge_boxes(BoundingBox(x, y, x, y) for x, y in points)


def _is_thin_line(box: BoundingBox) -> bool:
    return min(box.width, box.height) <= MAX_STROKE_THICKNESS_POINTS < max(box.width, box.height)


def _read_subpaths(path: Handle, matrix: PdfMatrix) -> tuple[list[list[Point]], int]:
    """Return the points of every subpath, and the count of points that belong to Bézier curves."""
    subpaths: list[list[Point]] = []
    x, y, curve_point_count = c_float(), c_float(), 0
    for index in range(pdfium.FPDFPath_CountSegments(path)):
        segment = pdfium.FPDFPath_GetPathSegment(path, index)
        segment_type = pdfium.FPDFPathSegment_GetType(segment)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if segment_type == pdfium.FPDF_SEGMENT_MOVETO or not subpaths:
            subpaths.append([])
        subpaths[-1].append(matrix.on_point(x.value, y.value))
        curve_point_count += segment_type == pdfium.FPDF_SEGMENT_BEZIERTO
    return subpaths, curve_point_count
