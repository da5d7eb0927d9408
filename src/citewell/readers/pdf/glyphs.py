"""Groups the characters of a PDFium text page into styled spans."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from ctypes import CFUNCTYPE, c_double, c_int, c_size_t, c_uint, c_void_p, cast, create_string_buffer
from itertools import compress, groupby, repeat
from typing import NamedTuple

import pypdfium2.raw as pdfium
from pypdfium2 import PdfMatrix

from citewell.readers.pdf.graphics import Color, Handle, StrikethroughIndex, get_fill_color
from citewell.readers.pdf.layout import Span

REPLACEMENT_CHARACTER = "\ufffd"

# Called once per character. Integers are far cheaper to pass and compare than ctypes pointers.
_get_object_address = cast(pdfium.FPDFText_GetTextObject, CFUNCTYPE(c_size_t, c_void_p, c_int))
_get_code_point = cast(pdfium.FPDFText_GetUnicode, CFUNCTYPE(c_uint, c_void_p, c_int))
_has_mapping_error = cast(pdfium.FPDFText_HasUnicodeMapError, CFUNCTYPE(c_int, c_void_p, c_int))

# PDFium reports a line-end hyphen as U+0002, and can misplace a full-width bracket that overlaps its neighbour.
_TOKEN = re.compile(r"[^\s\x02「『〈《【（]+\x02?|\S")
_LIGATURE = re.compile(r"[ﬀ-ﬄ]")
_BOLD_FONT_NAME = re.compile(rb"bold|black|heavy|demi|cmbx|(?-i:[a-z]E?B$)|[-,]bd?$", re.IGNORECASE)
_ITALIC_FONT_NAME = re.compile(rb"italic|oblique", re.IGNORECASE)
_CHARACTER_REPLACEMENTS = str.maketrans(
    {"\x02": "-", "\0": REPLACEMENT_CHARACTER, "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\ufffe": "-"}
)
_INVISIBLE_RENDER_MODES = (pdfium.FPDF_TEXTRENDERMODE_INVISIBLE, pdfium.FPDF_TEXTRENDERMODE_CLIP)

type _FontCache = dict[bytes, tuple[bool, bool]]  # font address to (is_bold, is_italic)


class TextStyle(NamedTuple):
    font_size: float
    angle: int  # degrees from the page's dominant text direction
    is_bold: bool
    is_italic: bool
    is_painted: bool
    color: Color | None  # None for text that is stroked but not filled


type StyledSpan = tuple[Span, TextStyle]


def detect_text_rotation(text_page: Handle) -> int:
    """Return the dominant text direction, a multiple of 90 degrees, regardless of the page's /Rotate entry."""
    char_count = pdfium.FPDFText_CountChars(text_page)
    rotation_counts = Counter(
        round(_decompose_matrix(text_page, index)[0] / 90) % 4 * 90
        for index in range(0, char_count, char_count // 40 + 1)
        if not pdfium.FPDFText_IsGenerated(text_page, index)
    )
    return max(rotation_counts, key=rotation_counts.__getitem__, default=0)


def extract_spans(
    text_page: Handle, to_layout: PdfMatrix, rotation: int, strikethroughs: StrikethroughIndex
) -> Iterator[StyledSpan]:
    """A word that a stroke crosses yields one span per character, because only part of it may be struck out."""
    indices = range(pdfium.FPDFText_CountChars(text_page))
    characters = _read_characters(text_page, indices)
    addresses = [*map(_get_object_address, repeat(cast(text_page, c_void_p).value), indices), 0]
    font_cache: _FontCache = {}
    index_by_address = dict(zip(addresses, indices, strict=False))
    styles = {
        address: _read_style(text_page, index, rotation, font_cache)
        for address, index in index_by_address.items()
        if address
    }
    # PDFium detects no gaps between separately drawn italic glyphs, so every italic text object starts a new span.
    key_by_address = {address: (style, style.is_italic and address) for address, style in styles.items()}
    group_keys = list(map(key_by_address.get, addresses))
    x, y, char_box = c_double(), c_double(), pdfium.FS_RECTF()
    a, b, c, d, e, f = to_layout.get()  # the PDF specification's names for the matrix elements

    def build_span(start: int, end: int, style: TextStyle) -> Span:
        pdfium.FPDFText_GetCharOrigin(text_page, start, x, y)
        pdfium.FPDFText_GetLooseCharBox(text_page, end - 1, char_box)
        left, baseline = a * x.value + c * y.value + e, b * x.value + d * y.value + f
        right = max(a * char_box.left + c * char_box.top, a * char_box.right + c * char_box.bottom) + e
        text = characters[start:end]
        if not text.isprintable() or _LIGATURE.search(text):
            text = _normalize_characters(text)
        has_space = characters[end : end + 1].isspace() and not pdfium.FPDFText_IsGenerated(text_page, end)
        if has_space and addresses[end] != addresses[end - 1]:  # PDFium may misorder a space from another text object
            pdfium.FPDFText_GetCharOrigin(text_page, end, x, y)
            has_space = abs(a * x.value + c * y.value + e - right) < style.font_size / 2
        return Span(text, left, right, baseline, style.font_size, style.is_bold, style.is_italic, has_space, start)

    for token in _TOKEN.finditer(characters):
        end = token.start()
        for key, group in groupby(group_keys[end : token.end()]):
            start, end = end, end + len(list(group))
            if key:
                style = key[0]
                span = build_span(start, end, style)
                if strikethroughs.find_strokes(span) and len(span.text) == end - start and not style.angle:
                    yield from ((build_span(index, index + 1, style), style) for index in range(start, end))
                else:
                    yield span, style


def _read_characters(text_page: Handle, indices: range) -> str:
    address = cast(text_page, c_void_p).value
    characters = [chr(min(code_point, 0x10FFFF)) for code_point in map(_get_code_point, repeat(address), indices)]
    unmapped_indices = list(compress(indices, map(_has_mapping_error, repeat(address), indices)))
    left, right, bottom, top = (c_double() for _ in range(4))
    for index in unmapped_indices:
        # Some fonts map every glyph to Unicode except the space.
        pdfium.FPDFText_GetCharBox(text_page, index, left, right, bottom, top)
        is_blank = top.value - bottom.value < 0.1 and len(unmapped_indices) < len(indices) / 2
        characters[index] = " " if is_blank else REPLACEMENT_CHARACTER
    return "".join(characters)


def _normalize_characters(text: str) -> str:
    """Expand ligatures, replace PDFium's control characters and combine surrogate pairs."""
    return text.translate(_CHARACTER_REPLACEMENTS).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _decompose_matrix(text_page: Handle, index: int) -> tuple[float, float, bool]:
    """Return a character's rotation in degrees, its vertical scale, and whether it is sheared."""
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(text_page, index, matrix)
    a, b, c, d = matrix.a, matrix.b, matrix.c, matrix.d
    x_scale = math.hypot(a, b) or 1
    y_scale = abs(a * d - b * c) / x_scale
    return math.degrees(math.atan2(b, a)), y_scale, abs(a * c + b * d) / x_scale > y_scale / 10


def _read_style(text_page: Handle, index: int, rotation: int, font_cache: _FontCache) -> TextStyle:
    text_object = pdfium.FPDFText_GetTextObject(text_page, index)
    font = pdfium.FPDFTextObj_GetFont(text_object)
    if (address := bytes(font)) not in font_cache:
        name = create_string_buffer(256)
        pdfium.FPDFFont_GetBaseFontName(font, name, len(name))
        font_cache[address] = bool(_BOLD_FONT_NAME.search(name.value)), bool(_ITALIC_FONT_NAME.search(name.value))
    is_bold, is_italic = font_cache[address]
    angle, scale, is_sheared = _decompose_matrix(text_page, index)
    render_mode = pdfium.FPDFTextObj_GetTextRenderMode(text_object)
    return TextStyle(
        font_size=round(abs(pdfium.FPDFText_GetFontSize(text_page, index)) * scale, 1),
        angle=round(angle - rotation + 180) % 360 - 180,
        is_bold=is_bold or render_mode == pdfium.FPDF_TEXTRENDERMODE_FILL_STROKE,  # synthetic bold
        is_italic=is_italic or is_sheared,
        is_painted=render_mode not in _INVISIBLE_RENDER_MODES,
        color=None if render_mode == pdfium.FPDF_TEXTRENDERMODE_STROKE else get_fill_color(text_object),
    )
