"""Segments text columns into paragraphs and tables, and assigns heading levels by font."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from citewell.readers.numbering import DIVISION_NAMES, extract_numbers, parse_label
from citewell.readers.pdf.layout import TableGrid, TextLine
from citewell.readers.pdf.reading_order import TextColumn
from citewell.readers.pdf.table_merging import is_table_continuation
from citewell.text.references import ARTICLE_NUMBER
from citewell.text.sentences import CLAUSE, ITEM, PAGE_LEADER, has_sentence_ending

MAX_LINE_SPACING_EM = 2.4  # double spacing
MAX_HEADING_CHARS = 150
MIN_HEADING_SIZE_RATIO = 1.07  # to the body font size
MAX_HEADING_LEVEL = 9

_STANDALONE_LINE = re.compile(r"\[(?:시행일|전문개정|본조신설|제목개정)|[─-╿]")
_WRAPPED_TITLE_START = re.compile(rf"(?:부 ?칙|{ARTICLE_NUMBER}) ?[(<]")  # the bracket closes on the next line
_PARTIAL_DATE = re.compile(r"(?<!\d)\d{4}\.(?: ?\d\d?\.)?$")
_TRAILING_CONNECTIVE = re.compile(
    r"(?:[,ㆍ·(」』]|[은는을를에와]|[^ 회동협합정]의|따른|따라|에서|으로|[ )]및|같은 법|부칙"
    r"|\b(?:and|or|in|of|to|under|see|by|with|the|per|from))$"
)
_TRAILING_VERB_STEM = re.compile(r"[한된있없는본준둔른친진같니이았었였]$")  # the ending 다. wrapped to the next line
_LIST_MARKER = re.compile(r"\(?(\d+|\w)(?:의\d+)?([.)]) ")
_LIST_ALPHABETS = ("가나다라마바사아자차카타파하", "abcdefghijklmnopqrstuvwxyz")


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Either the lines of one paragraph or the parts of one table."""

    page_number: int
    lines: list[TextLine] = field(default_factory=list)
    grids: list[TableGrid] = field(default_factory=list)


class _HeadingStyle(NamedTuple):
    """A sort key: the most prominent style comes first."""

    negated_font_size: float
    is_regular_weight: bool
    is_italic: bool
    numbering_depth: int

    @property
    def font_key(self) -> tuple[float, bool, bool]:
        return self.negated_font_size, self.is_regular_weight, self.is_italic


class _NumberingState:
    """Tracks the current article, and the list markers that may come next."""

    def __init__(self) -> None:
        self.article_key = ""
        self._expected_markers: set[str] = set()

    def record_paragraph(self, text: str) -> None:
        if (label := parse_label(text, is_heading=False, previous_key=self.article_key)) and label.kind != "division":
            self.article_key = label.key if label.kind == "article" else ""
            self._expected_markers.clear()
        elif match := _LIST_MARKER.match(text):
            ordinal, delimiter = match.groups()
            self._expected_markers.discard(ordinal + delimiter)
            self._expected_markers.update(successor + delimiter for successor in _find_next_ordinals(ordinal))

    def has_expected_marker(self, text: str) -> bool:
        match = _LIST_MARKER.match(text)
        return match is not None and (match[1] + match[2] in self._expected_markers or "의" in match[0])


def segment_columns(columns: Sequence[TextColumn]) -> list[Segment]:
    line_spacings = _measure_line_spacings(columns)
    numbering = _NumberingState()
    segments: list[Segment] = []
    previous_column: TextColumn | None = None  # the column of the previous item
    for column in columns:
        for item in column.items:
            if previous_column is None or column.page_number - previous_column.page_number > 1:
                is_continuation = False
            elif isinstance(item, TableGrid):
                grids = segments[-1].grids
                is_continuation = (
                    bool(grids) and column is not previous_column and is_table_continuation(grids[-1], item)
                )
            else:
                lines = segments[-1].lines
                is_continuation = bool(lines) and _is_paragraph_continuation(
                    lines, previous_column, item, column, line_spacings, numbering
                )
            if not is_continuation:
                segments.append(Segment(page_number=column.page_number))
            if isinstance(item, TableGrid):
                segments[-1].grids.append(item)
            else:
                if not is_continuation:
                    numbering.record_paragraph(item.text)
                segments[-1].lines.append(item)
            previous_column = column
    return segments


def assign_heading_levels(segments: Sequence[Segment], texts: Sequence[str], body_font_size: float) -> list[int | None]:
    """Return the heading level of every segment, or None where it is no heading. `texts` holds their joined lines."""
    lines = [line for segment in segments for line in segment.lines]
    is_bold_distinctive = sum(len(line.text) for line in lines if line.is_bold) < 0.7 * sum(
        len(line.text) for line in lines
    )
    styles: list[_HeadingStyle | None] = []
    article_key, article_style = "", None
    for segment, text in zip(segments, texts, strict=True):
        is_heading = bool(segment.lines) and _is_heading(
            segment.lines, text, body_font_size, is_bold_distinctive=is_bold_distinctive
        )
        style = _get_heading_style(segment.lines, text) if is_heading else None
        label = parse_label(text, is_heading=is_heading, previous_key=article_key)
        if label and label.kind != "division":
            style = None if label.body else style
            article_key, article_style = label.key, style
        elif label:
            article_key = ""
        elif style and article_key and _is_inline_emphasis(style, article_style, body_font_size):
            style = None
        elif style and article_style is None:
            article_key = ""
        styles.append(style)
    levels = {style: min(level, MAX_HEADING_LEVEL) for level, style in enumerate(sorted(set(filter(None, styles))), 1)}
    return [levels[style] if style else None for style in styles]


# Paragraph boundaries


def _measure_line_spacings(columns: Sequence[TextColumn]) -> dict[float, float]:
    """Return, per font size, the most common baseline distance after a line that wraps."""
    spacing_counts: dict[float, Counter[int]] = defaultdict(Counter)
    for column in columns:
        for line, next_line in pairwise(column.items):
            if (
                isinstance(line, TextLine)
                and isinstance(next_line, TextLine)
                and line.font_size == next_line.font_size
                and not has_sentence_ending(line.text)
            ):
                is_at_margin = line.box.right > column.right - 3 * line.font_size
                spacing_counts[line.font_size][round(next_line.baseline - line.baseline)] += is_at_margin
    return {
        font_size: counts.most_common(1)[0][0] for font_size, counts in spacing_counts.items() if counts.total() > 2
    }


def _find_next_ordinals(ordinal: str) -> Iterator[str]:
    if ordinal.isdecimal():
        yield str(int(ordinal[:9]) + 1)
    yield from (
        successor for alphabet in _LIST_ALPHABETS for letter, successor in pairwise(alphabet) if letter == ordinal
    )


def _is_paragraph_continuation(
    paragraph: list[TextLine],
    previous_column: TextColumn,
    line: TextLine,
    column: TextColumn,
    line_spacings: dict[float, float],
    numbering: _NumberingState,
) -> bool:
    previous, font_size = paragraph[-1], line.font_size
    if abs(previous.font_size - font_size) > 0.06 * font_size:
        return False
    if PAGE_LEADER.search(previous.text) or _STANDALONE_LINE.match(line.text):
        return False
    is_sentence_end = has_sentence_ending(previous.text)
    max_spacing = line_spacings.get(font_size, MAX_LINE_SPACING_EM * font_size) + font_size / 3
    if not is_sentence_end and previous.box.right > previous_column.right - font_size / 2:
        max_spacing = max(max_spacing, MAX_LINE_SPACING_EM * font_size)  # line spacing may vary within a document
    if column is previous_column and line.baseline - previous.baseline > max_spacing:
        return False
    is_lowercase_start = line.text[0].islower() and not ITEM.match(line.text)
    is_previous_long = previous.box.width > (previous_column.right - previous_column.left) / 2
    if is_lowercase_start and is_previous_long and not is_sentence_end and not paragraph[0].is_bold:
        return True
    if not _is_line_full(previous, previous_column, line, is_sentence_end=is_sentence_end):
        return False
    if _is_numbered_start(previous, line, numbering, is_sentence_end=is_sentence_end):
        return False
    if paragraph[0].is_bold and previous.is_bold and not line.spans[0].is_bold:
        return is_lowercase_start
    if line.is_bold and not previous.spans[-1].is_bold:
        return not is_sentence_end
    indent_change = (line.box.left - column.left) - (previous.box.left - previous_column.left)
    return not (
        is_sentence_end and len(paragraph) > 1 and column is previous_column and abs(indent_change) > font_size / 2
    )


def _is_line_full(line: TextLine, column: TextColumn, next_line: TextLine, *, is_sentence_end: bool) -> bool:
    """Whether the first word of `next_line` would not have fitted on `line`."""
    first_word, font_size = next_line.text.partition(" ")[0], next_line.font_size
    required_width = next_line.box.width * (len(first_word) + 1) / len(next_line.text) * 1.2 + font_size / 2
    free_width, indent, column_width = (
        column.right - line.box.right,
        line.box.left - column.left,
        column.right - column.left,
    )
    if abs(free_width - indent) < font_size and free_width > 3 * font_size:  # centered
        return 2 * free_width < required_width + column_width / 4 and not is_sentence_end
    if indent > column_width / 3 and abs(next_line.box.left - line.box.left) > 2 * font_size:  # right-aligned
        return False
    tolerance = 0 if is_sentence_end or line.is_bold else column_width / 8
    return free_width < required_width + tolerance


def _is_numbered_start(
    previous: TextLine, line: TextLine, numbering: _NumberingState, *, is_sentence_end: bool
) -> bool:
    """Whether `line`, after a full line, starts an article or a list item instead of continuing the sentence."""
    if _PARTIAL_DATE.search(previous.text) and line.text[0].isdigit():
        return False
    is_complete = is_sentence_end or previous.is_bold or previous.text.endswith(":")
    is_bold_start = line.spans[0].is_bold and not previous.spans[-1].is_bold
    if not is_complete and _TRAILING_CONNECTIVE.search(previous.text[-12:]) and not is_bold_start:
        return line.text.startswith("- ") or (
            numbering.has_expected_marker(line.text) and previous.text.endswith((",", "and", "or", "및", "또는"))
        )
    if label := parse_label(line.text, is_heading=line.is_bold, previous_key=numbering.article_key):
        is_titled = label.title or not label.body or label.body.startswith(("삭제", "생략"))
        is_in_sequence = label.kind != "article" or extract_numbers(label.key) > extract_numbers(numbering.article_key)
        return is_complete or bool(is_titled and is_in_sequence) or is_bold_start
    if _WRAPPED_TITLE_START.match(line.text):
        return is_complete or line.text.startswith("부")
    if line.text.startswith("다.") and _TRAILING_VERB_STEM.search(previous.text):
        return False
    if CLAUSE.match(line.text):
        return is_complete or line.text[1:2] == " "
    is_bullet = not line.text[0].isalnum() and line.text[0] != "("
    return bool(ITEM.match(line.text)) and (is_complete or is_bullet or numbering.has_expected_marker(line.text))


# Headings


def _is_heading(lines: Sequence[TextLine], text: str, body_font_size: float, *, is_bold_distinctive: bool) -> bool:
    if len(text) > MAX_HEADING_CHARS or not any(map(str.isalpha, text)) or PAGE_LEADER.search(text):
        return False
    if text.startswith("- ") or CLAUSE.match(text):
        return False
    font_size, is_bold = lines[0].font_size, all(line.is_bold for line in lines)
    is_sentence = has_sentence_ending(text) and text.endswith(".")
    if font_size < MIN_HEADING_SIZE_RATIO * body_font_size:
        return (
            is_bold
            and is_bold_distinctive
            and font_size > 0.8 * body_font_size
            and not is_sentence
            and text[-1] not in ":,"
        )
    return is_bold or not is_sentence or font_size >= 1.3 * body_font_size


def _get_heading_style(lines: Sequence[TextLine], text: str) -> _HeadingStyle:
    # In the same font, a chapter (장) still ranks above a section (절), and both rank above an article.
    if not (label := parse_label(text, is_heading=True, previous_key="")):
        numbering_depth = 0
    elif label.kind == "article":
        numbering_depth = 3
    else:
        numbering_depth = max(0, label.rank - DIVISION_NAMES.index("chapter"))
    return _HeadingStyle(
        negated_font_size=-round(lines[0].font_size * 2) / 2,
        is_regular_weight=not all(line.is_bold for line in lines),
        is_italic=all(span.is_italic for span in lines[0].spans),
        numbering_depth=numbering_depth,
    )


def _is_inline_emphasis(style: _HeadingStyle, article_style: _HeadingStyle | None, body_font_size: float) -> bool:
    """Bold body-size text inside an article is a heading only if it is more prominent than the article's own."""
    is_body_size = -style.negated_font_size < MIN_HEADING_SIZE_RATIO * body_font_size
    return is_body_size and (article_style is None or style.font_key >= article_style.font_key)
