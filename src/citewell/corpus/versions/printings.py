"""Selects the sections in force on a day, such as the printing that `[시행일: 2026. 8. 20.] 제60조` dates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import groupby

from citewell.core.messages import Language
from citewell.core.records import UPCOMING_LABELS
from citewell.corpus.versions.effective_dates import find_article_start_dates, find_repeal, find_unamended_sections
from citewell.corpus.versions.old_text import split_old_text
from citewell.readers.blocks import Document, Section
from citewell.text.dates import find_dates
from citewell.text.normalization import detect_language
from citewell.text.references import ARTICLE_KEY, UNIT_NUMBER

_EFFECTIVE_DATE_NOTE = re.compile(
    rf"\s?\[시행일 ?: ?(?P<day>[\d. 년월일-]{{8,16}})\] ?(?P<article>{ARTICLE_KEY})"
    rf"(?P<clause>(?:[ ,ㆍ]{{0,2}}(?:{UNIT_NUMBER}|[가-하]목))*)(?=(?P<prose> ?[^\s\[<])?)"
)
_UPCOMING_LABEL = re.compile(
    rf" ?\[(?:{'|'.join(label.format('[0-9-]{10}') for label in UPCOMING_LABELS.values())})\]$"
)
_OLD_TEXT_LABELS = {"ko": "종전 내용", "en": "old text"}
_DUPLICATE_KEY_SUFFIX = re.compile(r" \(\d+\)$")


@dataclass(frozen=True, kw_only=True)
class Printings:
    """A document's sections, classified as of one day."""

    current: list[Section] = field(default_factory=list)  # in force or upcoming, in the document's order
    upcoming_keys: set[str] = field(default_factory=set)
    expired: list[Section] = field(default_factory=list)  # and old text that the document keeps for reference

    def add_upcoming(self, section: Section, start: date, language: Language) -> None:
        self.current.append(_add_label(section, UPCOMING_LABELS[language].format(start)))
        self.upcoming_keys.add(self.current[-1].key)


def find_printing_dates(document: Document) -> tuple[date, ...]:
    """Return the days on which single articles take effect, or the document ends."""
    note_dates = {day for section in document.sections for day, _ in _find_notes(section)}
    start_dates = [*find_article_start_dates(document).values(), *find_unamended_sections(document).values()]
    repeal_dates = [repeal[1]] if (repeal := find_repeal(document)) else []
    return tuple(sorted(note_dates.union(start_dates, repeal_dates)))


def select_printings(document: Document, day: date, start_date: date | None = None) -> Printings:
    """The printing in force on `day` gets the article's key. The rest are labelled with when they apply.

    Before `start_date`, the document's own, only the sections that are known to be unamended are in force.
    """
    printings, language = Printings(), _detect_document_language(document)
    sections, old_sections = split_old_text(document.sections)
    if (repeal := find_repeal(document)) and repeal[1] <= day:  # only the statement of the repeal still answers
        old_sections += [section for section in sections if section.key != repeal[0].key]
        sections = [section for section in sections if section.key == repeal[0].key]
    document, start_date = replace(document, sections=tuple(sections)), start_date or date.min
    article_start_dates = find_article_start_dates(document)
    unamended_dates = find_unamended_sections(document) if day < start_date else {}
    for key, group in groupby(sections, _get_article_key):
        variants = list(group)
        earliest = min(start_date, unamended_dates.get(variants[0].key, start_date))
        if len(variants) == 1:  # otherwise the notes say which printing a proviso means
            earliest = max(earliest, article_start_dates.get(key, earliest))
        in_force, upcoming, expired = _classify_variants(variants, max(day, earliest))
        for section in in_force:
            if earliest > day:
                printings.add_upcoming(replace(section, dated=earliest), earliest, language)
            elif unamended_dates and section.dated == start_date:  # inherited from the document
                printings.current.append(replace(section, dated=earliest))
            else:
                printings.current.append(section)
        for section, start in upcoming:
            printings.add_upcoming(section, start, language)
        printings.expired.extend(expired)
    printings.expired.extend(_add_label(section, _OLD_TEXT_LABELS[language]) for section in old_sections)
    return printings


def remove_upcoming_label(text: str) -> str:
    """Return a key or a title as it will read once its section is in force."""
    return _UPCOMING_LABEL.sub("", text)


def _classify_variants(
    variants: Sequence[Section], day: date
) -> tuple[list[Section], list[tuple[Section, date]], list[Section]]:
    """Split the printings of an article into those in force, the upcoming with their start dates, and the expired."""
    start_dates = [_find_start_date(section, is_only_printing=len(variants) == 1) for section in variants]
    if len(set(start_dates)) < len(start_dates):  # distinct articles that share a number
        return list(variants), [], []
    in_force, upcoming, expired = [], [], []
    current_start = max((start for start in start_dates if start <= day), default=None)
    for start, variant in zip(start_dates, variants, strict=True):
        section = replace(_remove_notes(variant, start, day), key=_get_article_key(variant))
        if start == current_start:
            in_force.append(replace(section, key=variants[0].key))
        elif start > day:
            upcoming.append((section, start))
        else:
            last_day = min(later for later in start_dates if later > start) - timedelta(days=1)
            expired.append(_add_label(section, f"{last_day}까지 시행"))
    return in_force, upcoming, expired


def _detect_document_language(document: Document) -> Language:
    """Most sections decide, so that a Korean name in an English document does not."""
    languages = [detect_language(section.title + section.text) for section in document.sections]
    return "ko" if 2 * languages.count("ko") >= len(languages) else "en"


def _get_article_key(section: Section) -> str:
    return _DUPLICATE_KEY_SUFFIX.sub("", section.key)


def _find_notes(section: Section) -> Iterator[tuple[date, re.Match[str]]]:
    for match in _EFFECTIVE_DATE_NOTE.finditer(section.text):
        if _get_article_key(section).endswith(match["article"]):
            yield from ((day, match) for day in find_dates(match["day"]))


def _find_start_date(section: Section, *, is_only_printing: bool) -> date:
    """A note on a clause dates the whole printing only if the article is also printed without that change."""
    notes = list(_find_notes(section))
    article_dates = [day for day, match in notes if not (match["clause"] or match["prose"])]
    return min(article_dates or [day for day, _ in notes if not is_only_printing], default=date.min)


def _remove_notes(section: Section, start: date, day: date) -> Section:
    """The next edition drops the note, which must not count as a revision. A clause's later note stays."""
    text = section.text
    for note_date, match in reversed(list(_find_notes(section))):
        if note_date <= max(start, day) and not match["prose"]:
            text = text[: match.start()] + text[match.end() :]
    return replace(section, text=text.strip("\n"), dated=section.dated if start == date.min else start)


def _add_label(section: Section, label: str) -> Section:
    return replace(section, key=f"{section.key} [{label}]", title=f"{section.title} [{label}]".strip())
