"""Detects scanned and garbled pages, and describes them to the user."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import groupby

from citewell.core.messages import Message, join_messages
from citewell.readers.pdf.glyphs import REPLACEMENT_CHARACTER
from citewell.readers.pdf.graphics import PageGraphics
from citewell.readers.pdf.layout import BoundingBox, Span
from citewell.text.normalization import HANGUL

MAX_CAPTION_CHARS = 120
MAX_LOGO_CURVE_POINTS = 3000  # more than this is text that was converted to outlines

_NON_TEXT_CHARACTER = re.compile(rf"[\x00-\x1f\x80-\x9f\ue000-\uf8ff\U000f0000-\U0010ffff{REPLACEMENT_CHARACTER}]")
_MOJIBAKE = re.compile(r"[\xa1-\xff]{3,}|(?:[Â-ï][\x80-\xbfŒ-™]{1,2}){2,}")  # CP949 or UTF-8 decoded as Western text
_ASCII_SYMBOL = re.compile(r"[!\"#$%&'*+;<=>?@\\^`{|}~]")


class PageFault(Enum):
    IMAGE_ONLY = auto()
    GARBLED = auto()
    PARTLY_GARBLED = auto()
    DAMAGED = auto()


_FAULT_REASONS = {
    PageFault.IMAGE_ONLY: Message(
        "scanned, or a picture with no text; run text recognition (OCR) on the file, or use the original document"
    ),
    PageFault.GARBLED: Message(
        "garbled, because the fonts do not say which characters they draw; "
        "export the PDF again with its fonts embedded, or use the original document"
    ),
    PageFault.PARTLY_GARBLED: Message(
        "some characters are garbled, and are shown as {mark}; export the PDF again, or use the original document",
        mark=REPLACEMENT_CHARACTER,
    ),
    PageFault.DAMAGED: Message("damaged; export the PDF again, or use the original document"),
}


def detect_encoding_fault(text: str) -> PageFault | None:
    """`text` is the text of one page, without spaces."""
    syllables = "".join(HANGUL.findall(text))
    # Nearly all Korean is written with the 2,350 syllables that take two bytes in EUC-KR; the other 8,822 take eight.
    rare_syllable_count = (len(syllables.encode("euc-kr")) - 2 * len(syllables)) // 6
    invalid_count = (
        len(_NON_TEXT_CHARACTER.findall(text)) + sum(map(len, _MOJIBAKE.findall(text))) + rare_syllable_count
    )
    symbols = _ASCII_SYMBOL.findall(text)
    if invalid_count > len(text) / 4 or (len(symbols) > len(text) / 3 and len(set(symbols)) > 5):
        return PageFault.GARBLED
    return PageFault.PARTLY_GARBLED if REPLACEMENT_CHARACTER in text else None


def is_image_only(spans: Sequence[Span], graphics: PageGraphics, page_box: BoundingBox) -> bool:
    """An image with text over it does not count: it is a background, or a scan with an OCR layer."""
    body_spans = [span for span in spans if 0.07 < span.baseline / page_box.height < 0.9]  # no stamps or page numbers
    if sum(len(span.text) for span in body_spans) > MAX_CAPTION_CHARS:
        return False
    image_area = sum(
        image.width * image.height
        for image in graphics.images
        if not any(image.contains_point(span.center) for span in body_spans)
    )
    max_image_area = page_box.width * page_box.height / (5 if body_spans else 20)
    return image_area > max_image_area or graphics.curve_point_count > MAX_LOGO_CURVE_POINTS


def describe_faults(faults: Mapping[int, PageFault]) -> Message:
    """Name the pages that have each fault, with its remedy. `faults` is keyed by page number."""
    pages_by_fault = defaultdict(list)
    for page_number, fault in sorted(faults.items()):
        pages_by_fault[fault].append(page_number)
    return join_messages(". ", (_describe_fault(fault, page_numbers) for fault, page_numbers in pages_by_fault.items()))


def _describe_fault(fault: PageFault, page_numbers: list[int]) -> Message:
    pages, reason = _format_page_ranges(page_numbers), _FAULT_REASONS[fault]
    if len(page_numbers) == 1:
        return Message("page {pages}: {reason}", pages=pages, reason=reason)
    return Message("pages {pages}: {reason}", pages=pages, reason=reason)


def _format_page_ranges(page_numbers: list[int]) -> str:
    groups = groupby(enumerate(page_numbers), lambda pair: pair[1] - pair[0])
    ranges = [[page_number for _, page_number in group] for _, group in groups]
    return ", ".join(f"{pages[0]}-{pages[-1]}" if len(pages) > 1 else str(pages[0]) for pages in ranges)
