"""Splits any reader's blocks into provisions."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from citewell.core.records import PREAMBLE
from citewell.readers.blocks import Block, Heading, Page, Paragraph, Section, Table
from citewell.readers.numbering import KOREAN_DIVISION_NUMBER, OUTLINE_NUMBER, ProvisionLabel, parse_label
from citewell.readers.table_of_contents import remove_table_of_contents
from citewell.text.dates import find_dates
from citewell.text.sentences import AMENDMENT_NOTE, CLAUSE, ITEM, format_table_row, is_table_row

MIN_WRAPPED_LINE_BYTES = 50  # a shorter line ends in a hard break; UTF-8 length approximates printed width
MAX_JOINED_LINE_CHARS = 20_000  # unbounded joining would take quadratic time
CONTINUED_KEY = "Continued"  # for text whose heading is on an unreadable page
# Outline levels for labels that the file does not mark as headings. They are deeper than any marked heading.
UNMARKED_DIVISION_LEVEL = 10
UNMARKED_PROVISION_LEVEL = 20

_BOX_DRAWING_LINE = re.compile(r"[─-╿ ]+")
_BOX_DRAWING_BORDER = re.compile(r"[│┃]")


@dataclass(kw_only=True)
class _SectionDraft:
    key: str
    title: str = ""
    headings: tuple[str, ...] = ()
    level: int = 0
    is_numbered: bool = False
    dated: date | None = None
    page: int | None = None
    number: str = ""
    lines: list[str] = field(default_factory=list)


def split_sections(blocks: Iterable[Block]) -> list[Section]:
    splitter = _Splitter()
    for block in remove_table_of_contents(list(blocks)):
        match block:
            case Heading(level, text) if text:
                splitter.add_heading(level, text)
            case Paragraph(lines):
                splitter.add_paragraph(filter(None, lines))
            case Table(rows):
                splitter.add_table(rows)
            case Page():
                splitter.start_page(block)
    return _build_sections(splitter.drafts)


class _Splitter:
    def __init__(self) -> None:
        self.drafts = [_SectionDraft(key=PREAMBLE)]
        self._outline: list[tuple[int, str]] = []  # the level and title of each enclosing heading
        self._supplement_key = ""  # the enclosing 부칙 or 별표, which prefixes the keys of its articles
        self._supplement_date: date | None = None
        self._previous_article_key = ""
        self._page_number: int | None = None

    @property
    def _current_draft(self) -> _SectionDraft:
        return self.drafts[-1]

    @property
    def _headings(self) -> tuple[str, ...]:
        return tuple(title for _, title in self._outline)

    def start_page(self, page: Page) -> None:
        self._page_number = page.number
        draft = self._current_draft
        if page.follows_unread:
            self._append_draft(_SectionDraft(key=CONTINUED_KEY, level=UNMARKED_DIVISION_LEVEL))
        elif not (draft.lines or draft.title or draft.is_numbered):
            draft.page = page.number

    def add_heading(self, level: int, text: str) -> None:
        if label := parse_label(text, is_heading=True, previous_key=self._previous_article_key):
            self._add_label(label, level)
        elif self._current_draft.is_numbered and level > self._current_draft.level:
            self._current_draft.lines.append(text)
        else:
            title = OUTLINE_NUMBER.sub("", text)
            self._start_section(title, level, number=text.removesuffix(title).strip())

    def add_paragraph(self, lines: Iterable[str]) -> None:
        is_after_wrap = False
        for line in lines:
            draft_lines = self._current_draft.lines
            if label := parse_label(line, is_heading=False, previous_key=self._previous_article_key):
                level = UNMARKED_DIVISION_LEVEL + label.rank if label.kind == "division" else UNMARKED_PROVISION_LEVEL
                self._add_label(label, level)
            elif _BOX_DRAWING_LINE.fullmatch(line):
                pass
            elif _BOX_DRAWING_BORDER.match(line):
                cells = _BOX_DRAWING_BORDER.split(line.strip("│┃"))
                draft_lines.append(format_table_row(cell.strip() for cell in cells))
            elif is_after_wrap and draft_lines and _is_continuation(line, draft_lines[-1]):
                draft_lines[-1] += " " + line
            else:
                draft_lines.append(line)
            is_after_wrap = len(line.encode()) >= MIN_WRAPPED_LINE_BYTES

    def add_table(self, rows: Iterable[tuple[str, ...]]) -> None:
        draft_lines = self._current_draft.lines
        if draft_lines and is_table_row(draft_lines[-1]):
            draft_lines.append("")  # otherwise these rows would fall under the previous table's header
        draft_lines.extend(map(format_table_row, rows))

    def _add_label(self, label: ProvisionLabel, level: int) -> None:
        draft = self._current_draft
        if label.kind == "article":
            self._start_article(label, level)
        elif label.kind != "division":
            self._start_supplement(label, level)
        elif not draft.lines and _has_same_division_number(draft.title, label.key):
            draft.lines.append(label.key)  # a statute prints a renamed division twice: the current title comes first
        else:
            self._start_section(label.key, level)

    def _start_article(self, label: ProvisionLabel, level: int) -> None:
        self._previous_article_key = label.key
        if level < UNMARKED_DIVISION_LEVEL and not self._supplement_key:
            self._close_headings(level)
        self._append_draft(
            _SectionDraft(
                key=f"{self._supplement_key} {label.key}".strip(),
                title=label.title,
                level=level,
                is_numbered=True,
                dated=self._supplement_date,
                number=label.key if label.key[0].isdigit() else "",
                lines=[label.body] if label.body else [],
            )
        )

    def _start_supplement(self, label: ProvisionLabel, level: int) -> None:
        """Addenda and annexes close every heading except the document's title."""
        is_under_title = bool(self._outline) and self._outline[0][0] == 1 < level
        self._outline = self._outline[:1] if is_under_title else []
        self._supplement_key, self._previous_article_key = label.key, ""
        self._supplement_date = next(iter(find_dates(label.title)), None) if label.kind == "addenda" else None
        self._append_draft(
            _SectionDraft(key=label.key, title=label.title, level=level, is_numbered=True, dated=self._supplement_date)
        )
        if label.kind == "addenda":
            self._outline.append((level, label.title))

    def _start_section(self, title: str, level: int, number: str = "") -> None:
        self._close_headings(level)
        self._supplement_key, self._supplement_date = "", None
        key = " > ".join([*self._headings, title])
        self._append_draft(_SectionDraft(key=key, title=title, level=level, number=number))
        self._outline.append((level, title))

    def _append_draft(self, draft: _SectionDraft) -> None:
        draft.headings, draft.page = self._headings, self._page_number
        self.drafts.append(draft)

    def _close_headings(self, level: int) -> None:
        while self._outline and self._outline[-1][0] >= level:
            self._outline.pop()


def _is_continuation(line: str, previous_line: str) -> bool:
    return len(previous_line) < MAX_JOINED_LINE_CHARS and not (
        ITEM.match(line) or CLAUSE.match(line) or is_table_row(previous_line)
    )


def _has_same_division_number(first_title: str, second_title: str) -> bool:
    first_match, second_match = KOREAN_DIVISION_NUMBER.match(first_title), KOREAN_DIVISION_NUMBER.match(second_title)
    return bool(first_match and second_match and first_match[0] == second_match[0])


def _build_sections(drafts: list[_SectionDraft]) -> list[Section]:
    """Omit an empty draft only if its title survives, as a parent heading or on a draft that has text."""
    nonempty_labels = {(draft.key, draft.title) for draft in drafts if draft.lines}
    parent_titles = {heading for draft in drafts for heading in draft.headings} | {"", "부칙"}
    key_counts: Counter[str] = Counter()
    sections = []
    for draft in drafts:
        is_parent = draft.title in parent_titles and (not draft.is_numbered or draft.key.startswith("부칙"))
        if not draft.lines and (is_parent or (draft.key, draft.title) in nonempty_labels):
            continue
        text = "\n".join(draft.lines)
        amendment_dates = find_dates(" ".join(AMENDMENT_NOTE.findall(f"{draft.title} {text}")))
        sections.append(
            Section(
                key=_allocate_unique_key(draft.key, key_counts),
                title=draft.title,
                headings=draft.headings,
                text=text,
                dated=max(amendment_dates, default=draft.dated),
                page=draft.page,
                number=draft.number,
            )
        )
    return sections


def _allocate_unique_key(key: str, key_counts: Counter[str]) -> str:
    """Append " (2)", " (3)" and so on until the key is unused, and record it in `key_counts`."""
    unique_key = key
    while key_counts[unique_key]:
        key_counts[key] += 1
        unique_key = f"{key} ({key_counts[key]})"
    key_counts[unique_key] += 1
    return unique_key
