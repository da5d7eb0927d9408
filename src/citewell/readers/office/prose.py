"""Builds paragraphs from formatted runs, and infers a document's title and headings from their formatting."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content, Heading, Paragraph
from citewell.readers.grid import extract_lines, get_label_kind
from citewell.readers.office.counter import BULLET
from citewell.text.normalization import normalize_text
from citewell.text.sentences import CLAUSE, ITEM

MAX_HEADING_CHARS = 100
MAX_TITLE_SEARCH_BLOCKS = 12  # Only this many leading blocks are searched for the title.
NOTE_MARKER = "※"

_PRIVATE_USE_CHARACTER = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")  # Glyphs of symbol fonts.
_SUPERSCRIPT_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SENTENCE_END = re.compile(r"(?:[다요함음됨임]\.|[한된있없니는]다|[,;:])$|(?: \S+){5} \S+[a-z)]\.$")
# A list item, a note, a parenthetical, a bare date or number, or a labelled date.
_ANNOTATION = re.compile(r"[-※*#`(<\[〈]|[\W\d년월일]+$|\w+(?:일자?:?|:) \d{4}")


@dataclass(frozen=True, kw_only=True)
class RunProperties:
    font_size: float = 0  # In the file format's own unit, so it is comparable only within one document.
    is_bold: bool = False
    is_superscript: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    text: str
    properties: RunProperties


@dataclass(frozen=True, kw_only=True)
class _StyledParagraph(Paragraph):
    """A paragraph that keeps its formatting until `infer_structure` has classified it."""

    properties: RunProperties  # The smallest font size of its runs; bold only if all of them are.
    is_centered: bool
    has_title_style: bool

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def split_normalized_lines(text: str) -> tuple[str, ...]:
    """Split `text` into normalised, non-empty lines without private-use characters."""
    return tuple(filter(None, map(normalize_text, _PRIVATE_USE_CHARACTER.sub(" ", text).split("\n"))))


def prepend_label(label: str, text: str) -> tuple[str, ...]:
    """Return the labelled lines. A bullet before a typed number is omitted, so that the splitter sees the number."""
    text = text.lstrip()
    if label == BULLET and (
        CLAUSE.match(text) or ITEM.match(text) or get_label_kind(normalize_text(text)) == "article"
    ):
        return split_normalized_lines(text)
    return split_normalized_lines(f"{label} {text}")


def build_paragraph(
    runs: list[Run], *, label: str, outline_level: int | None, is_centered: bool, has_title_style: bool = False
) -> list[Block]:
    """Return one block, or none for an empty paragraph. `outline_level` is one-based, and None for body text."""
    text = "".join(
        run.text.translate(_SUPERSCRIPT_DIGITS) if run.properties.is_superscript else run.text for run in runs
    )
    if not (text.strip() or get_label_kind(label)):
        return []
    lines = prepend_label(label, text)
    if not lines:
        return []
    if outline_level and not has_title_style:
        return [Heading(level=outline_level, text=" ".join(lines))]
    run_properties = [run.properties for run in runs if run.text.strip()] or [RunProperties()]
    properties = RunProperties(
        font_size=min(properties.font_size for properties in run_properties),
        is_bold=all(properties.is_bold for properties in run_properties),
    )
    return [
        _StyledParagraph(lines=lines, properties=properties, is_centered=is_centered, has_title_style=has_title_style)
    ]


def build_note(blocks: Iterable[Block]) -> list[Block]:
    """Flatten a footnote or endnote. Its number is omitted, so that adding an earlier note changes no revision."""
    text = " ".join(extract_lines(blocks))
    return [Paragraph(lines=(f"{NOTE_MARKER} {text}",))] if text else []


def is_heading_like(text: str) -> bool:
    return len(text) <= MAX_HEADING_CHARS and not (_SENTENCE_END.search(text) or CLAUSE.match(text))


def is_title_candidate(text: str) -> bool:
    """Return whether `text` could be a title: heading-like, but not an annotation, a division or an article."""
    return is_heading_like(text) and not (_ANNOTATION.match(text) or get_label_kind(text))


def reject_image_only(blocks: list[Block], *, has_images: bool) -> None:
    if has_images and not extract_lines(blocks):
        raise UnreadableError(
            Message("it has pictures but no text; use the original file, or run text recognition (OCR) on it")
        )


def infer_structure(blocks: list[Block], *, unread: str | None = None) -> Content:
    """Promote the paragraphs that are formatted as the title or as headings, and discard all formatting."""
    blocks = list(_demote_sentence_headings(blocks))
    body_properties = _find_body_properties(blocks)
    title = _find_title(blocks, body_properties)
    if title and _is_emphasized(title.properties, body_properties):
        title, blocks = _merge_title_continuation(title, blocks)
    heading_levels = _infer_heading_levels([block for block in blocks if block is not title], body_properties)
    level_offset = 1 if title else 0
    output: list[Block] = []
    for block in blocks:
        if isinstance(block, Heading):
            output.append(Heading(level=block.level + level_offset, text=block.text))
        elif not isinstance(block, _StyledParagraph):
            output.append(block)
        elif block is title:
            output.append(Heading(level=1, text=block.text))
        elif block.properties in heading_levels and is_title_candidate(block.text):
            output.append(Heading(level=heading_levels[block.properties] + level_offset, text=block.text))
        else:
            output.append(Paragraph(lines=block.lines))
    return Content(blocks=output, title=title.text if title else "", unread=unread)


def _demote_sentence_headings(blocks: list[Block]) -> Iterator[Block]:
    """Authors also number clauses by outline level, so demote each heading that is a sentence, and its descendants."""
    sentence_level = None
    for block in blocks:
        if isinstance(block, Heading):
            if sentence_level is None or block.level <= sentence_level:
                sentence_level = None if is_heading_like(block.text) else block.level
            yield Paragraph(lines=(block.text,)) if sentence_level else block
        else:
            yield block


def _find_body_properties(blocks: list[Block]) -> RunProperties:
    """Return the formatting that covers the most characters."""
    char_counts: Counter[RunProperties] = Counter()
    for block in blocks:
        if isinstance(block, _StyledParagraph):
            char_counts[block.properties] += sum(map(len, block.lines))
    return max(char_counts, key=char_counts.__getitem__, default=RunProperties())


def _find_title(blocks: list[Block], body_properties: RunProperties) -> _StyledParagraph | None:
    """Select the most prominent leading paragraph. The file's metadata is ignored, because templates leave it stale."""
    candidates: list[_StyledParagraph] = []
    is_followed_by_provision = False
    for block in blocks[:MAX_TITLE_SEARCH_BLOCKS]:
        text = " ".join(extract_lines([block]))
        is_followed_by_provision = bool(get_label_kind(text))
        if is_followed_by_provision or isinstance(block, Heading):
            break
        if isinstance(block, _StyledParagraph) and (
            block.has_title_style or (is_title_candidate(text) and not ITEM.match(text))
        ):
            candidates.append(block)
    if not candidates:
        return None
    title = max(candidates, key=_get_prominence)
    if title.has_title_style or (title is blocks[0] and (title.is_centered or is_followed_by_provision)):
        return title
    same_format_indices = [index for index, block in enumerate(blocks) if _has_properties(block, title.properties)]
    has_unique_format = same_format_indices[-1] - same_format_indices[0] < 2  # A title may span two paragraphs.
    if _is_emphasized(title.properties, body_properties) and (title.is_centered or has_unique_format):
        return title
    return None


def _get_prominence(paragraph: _StyledParagraph) -> tuple[bool, float, bool, bool]:
    properties = paragraph.properties
    return paragraph.has_title_style, properties.font_size, paragraph.is_centered, properties.is_bold


def _merge_title_continuation(title: _StyledParagraph, blocks: list[Block]) -> tuple[_StyledParagraph, list[Block]]:
    """A long title is often typed as two identically formatted paragraphs. Return the title and blocks, merged."""
    index = next(index for index, block in enumerate(blocks) if block is title)
    match blocks[index + 1 : index + 2]:
        case [_StyledParagraph() as continuation] if is_title_candidate(continuation.text):
            if replace(continuation, lines=title.lines) == title:
                merged_title = replace(title, lines=title.lines + continuation.lines)
                return merged_title, [*blocks[:index], merged_title, *blocks[index + 2 :]]
    return title, blocks


def _has_properties(block: Block, properties: RunProperties) -> bool:
    return isinstance(block, _StyledParagraph) and block.properties == properties


def _is_emphasized(properties: RunProperties, body_properties: RunProperties) -> bool:
    return (properties.font_size, properties.is_bold) > (body_properties.font_size, body_properties.is_bold)


def _infer_heading_levels(blocks: list[Block], body_properties: RunProperties) -> dict[RunProperties, int]:
    """Assign levels to the emphasised formats that recur mostly on titles, unless headings or articles exist."""
    paragraphs = [block for block in blocks if isinstance(block, _StyledParagraph)]
    has_headings = any(isinstance(block, Heading) for block in blocks)
    if has_headings or any(get_label_kind(paragraph.lines[0]) == "article" for paragraph in paragraphs):
        return {}
    paragraph_counts = Counter(
        paragraph.properties for paragraph in paragraphs if _is_emphasized(paragraph.properties, body_properties)
    )
    title_counts = Counter(
        block.properties
        for block, next_block in pairwise(blocks)
        if isinstance(block, _StyledParagraph)
        and block.properties in paragraph_counts
        and is_title_candidate(block.text)
        if not _has_properties(next_block, block.properties)
    )
    heading_formats = [
        properties for properties, count in title_counts.items() if count > max(1, paragraph_counts[properties] / 2)
    ]
    heading_formats.sort(key=lambda properties: (-properties.font_size, not properties.is_bold))
    return {properties: level for level, properties in enumerate(heading_formats, 1)}
