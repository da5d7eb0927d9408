"""Removes a table of contents, whose lines would otherwise be parsed as the provisions that they list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from citewell.readers.blocks import Block, Heading, Paragraph, Table
from citewell.readers.numbering import OUTLINE_NUMBER, ProvisionLabel, parse_label
from citewell.text.normalization import extract_alphanumerics
from citewell.text.sentences import PAGE_LEADER, has_sentence_ending

MAX_LINE_CHARS = 500
MAX_COMPARED_CHARS = 80

_CAPTION = re.compile(r"(?:조문)?목차|차례|目次|(?:tableof)?contents")
_PAGE_NUMBER = re.compile(r" (?:\d{1,4}|[ivx]{1,5})$")
_EMPTY_OR_DELETED = re.compile(r"$|[<(]?삭 ?제")

type _Position = tuple[int, int]  # block index, line or row index


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    """A line or row, parsed as if it were in a table of contents."""

    position: _Position
    text: str  # alphanumerics only; for an article with a body, only its number and title
    title: str  # `text` without a page number
    has_leader: bool
    is_table_row: bool
    label: ProvisionLabel | None

    @property
    def has_page_number(self) -> bool:
        return self.title != self.text

    @property
    def has_body(self) -> bool:
        return self.label is not None and not _EMPTY_OR_DELETED.match(self.label.body) and not self.has_leader

    @property
    def has_page_reference(self) -> bool:
        """Without a leader, a trailing number counts only on a line that has a provision's label."""
        return self.has_leader or (self.has_page_number and self.label is not None)


def remove_table_of_contents(blocks: Sequence[Block]) -> Iterator[Block]:
    candidates = [
        _parse_candidate((block_index, line_index), line[:MAX_LINE_CHARS], is_table_row=isinstance(block, Table))
        for block_index, block in enumerate(blocks)
        for line_index, line in enumerate(_get_lines(block))
        if line
    ]
    removed_positions = {candidate.position for candidate in _find_listed_candidates(candidates)}
    if not removed_positions:
        yield from blocks
        return
    for block_index, block in enumerate(blocks):
        lines = _get_lines(block)
        kept_indices = [index for index in range(len(lines)) if (block_index, index) not in removed_positions]
        is_header_only = kept_indices == [0] and len(lines) > 1  # a table's header is removed with its rows
        if isinstance(block, Paragraph):
            yield Paragraph(tuple(lines[index] for index in kept_indices))
        elif not lines or (kept_indices and not is_header_only):
            yield block


def _get_lines(block: Block) -> Sequence[str]:
    match block:
        case Heading(_, text):
            return [text]
        case Paragraph(lines):
            return lines
        case Table(rows):
            return [" ".join(filter(None, row)) for row in rows]
    return []


def _parse_candidate(position: _Position, line: str, *, is_table_row: bool) -> _Candidate:
    leader = PAGE_LEADER.search(line) if line[-1].isalnum() else None
    page_number = leader or _PAGE_NUMBER.search(line[-6:])
    title = line.removesuffix(page_number[0]) if page_number else line
    label = parse_label(title, is_heading=not has_sentence_ending(title), previous_key="")
    if label and label.body and not leader:
        line = title = f"{label.key} {label.title or label.body}"
    return _Candidate(
        position=position,
        text=_normalize_title(line),
        title=_normalize_title(title),
        has_leader=bool(leader),
        is_table_row=is_table_row,
        label=label,
    )


def _normalize_title(title: str) -> str:
    return extract_alphanumerics(OUTLINE_NUMBER.sub("", title)[:MAX_COMPARED_CHARS])


def _find_listed_candidates(candidates: list[_Candidate]) -> Iterator[_Candidate]:
    last_indices = {
        candidate.text: index
        for index, candidate in enumerate(candidates)
        if not (candidate.has_leader or candidate.is_table_row)
    }
    is_repeated_later = [
        bool(candidate.title) and max(last_indices.get(candidate.title, 0), last_indices.get(candidate.text, 0)) > index
        for index, candidate in enumerate(candidates)
    ]
    start = 0
    while start < len(candidates):
        has_caption = bool(_CAPTION.fullmatch(candidates[start].text))
        run_start = start + has_caption
        end = _find_run_end(candidates, is_repeated_later, run_start, has_caption)
        if _is_table_of_contents(candidates[run_start:end], sum(is_repeated_later[run_start:end]), has_caption):
            yield from candidates[start:end]
        start = max(end, start + 1)


def _find_run_end(candidates: list[_Candidate], is_repeated_later: list[bool], start: int, has_caption: bool) -> int:
    """Return the index of the first line that cannot be listed, or that starts a section which the run lists."""
    listed_titles: set[str] = set()
    for index in range(start, len(candidates)):
        candidate = candidates[index]
        has_page = candidate.has_page_reference or (candidate.has_page_number and has_caption)
        # A division's title, or the first half of a wrapped line, has no page number.
        is_between_leaders = (
            start < index < len(candidates) - 1
            and candidates[index - 1].has_leader
            and candidates[index + 1].has_leader
        )
        is_listed_section = candidate.text in listed_titles and not candidate.has_leader and not is_between_leaders
        if candidate.has_body or is_listed_section or not (is_repeated_later[index] or has_page or is_between_leaders):
            return index
        listed_titles.add(candidate.title)
        if is_repeated_later[index]:
            listed_titles.add(candidate.text)
    return len(candidates)


def _is_table_of_contents(run: list[_Candidate], repeated_count: int, has_caption: bool) -> bool:
    """A price list also has leaders and numbers, but its titles are not repeated later in the document."""
    min_count = max(2, len(run) / 2)
    if has_caption:
        return repeated_count >= min_count or sum(candidate.has_leader for candidate in run) >= min_count
    if repeated_count < min_count:
        return False
    if sum(candidate.has_page_reference for candidate in run) >= min_count:
        return True
    # Without page numbers, the evidence is two adjacent labels of the same rank with no text between them.
    labels = [candidate.label for candidate in run if candidate.label and not candidate.is_table_row]
    return len(labels) == len(run) and any(
        (label.kind, label.rank) == (next_label.kind, next_label.rank) and not (label.body and next_label.body)
        for label, next_label in pairwise(labels)
    )
