"""Derives from a document the metadata that identifies its rule and orders its versions."""

import re
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from operator import eq
from pathlib import PurePosixPath

from rensa import RMinHash

from citewell.core.files import compute_digest
from citewell.core.messages import Message, Translatable
from citewell.core.records import PREAMBLE
from citewell.corpus.versions import names
from citewell.corpus.versions.effective_dates import find_amendment_start_dates, find_stated_date
from citewell.corpus.versions.names import DateRange
from citewell.corpus.versions.old_text import split_old_text
from citewell.corpus.versions.printings import find_printing_dates
from citewell.readers.blocks import Document
from citewell.text.references import ARTICLE_KEY
from citewell.text.sentences import is_table_row

# Increment the first part whenever `extract_version_metadata` changes: stored metadata is then derived again.
METADATA_VERSION = f"3.{RMinHash.ALGORITHM_VERSION}"
MINHASH_PERMUTATION_COUNT = 256
MINHASH_SEED = 0
MAX_TITLE_CHARS = 80

_DOCUMENT_KIND = re.compile(
    r"(?P<rule>규칙|규정|규약|세칙|내규|사규|정관|강령|협약|약관|편람|핸드북|매뉴얼|정책|방침|(?:(?<!방)법|법률|령)$"
    r"|\b(?:polic(?:y|ies)|handbook|manual|rules|regulations?|code|bylaws|act)\b)"
    r"|(?P<notice>공지|공고|공문|회의록|보고서?|소식지|일정표?|계획서?"
    r"|\b(?:(?<!privacy )notice|announcement|memo|minutes|report|newsletter|calendar|agenda)\b)"
    r"|(?P<guide>안내)|(?P<standard>기준|지침)"
)
_ARTICLE_KEY = re.compile(rf"{ARTICLE_KEY}|Article |Section |§")
_COMPARISON_HEADER = re.compile(
    r"^\|.{0,30}(?:현 ?행|개정 ?전|변경 ?전) ?\| ?(?:개 ?정|변경)[ (안후)]*\|", re.MULTILINE
)
# Words, separators between digits, and the symbols that change a quantity's meaning.
_SIGNIFICANT_TEXT = re.compile(r"[^\W_]+|(?<=\d)[^\w\s|](?=\d)|[%$€£₩<>≤≥]")


@dataclass(frozen=True, kw_only=True)
class VersionMetadata:
    """What decides whether two documents are versions of one rule, and which is the later."""

    document_id: str
    directory_words: tuple[str, ...]  # without dates and version markers, so "hr/2024" equals "hr/old"
    name_words: tuple[str, ...]
    path_date: DateRange | None
    is_marked_obsolete: bool
    draft_marker: Translatable | None  # describes what marks it as a draft or a comparison table
    archive_marker: Translatable | None  # describes what marks it as no longer in force
    is_marked_restored: bool
    title_words: tuple[str, ...] = ()
    stated_date: date | None = None  # from its text or the file's metadata
    period: date | None = None  # that a notice covers; the notice for another period does not replace it
    is_rule: bool = False
    is_serial: bool = False  # it may belong to a series, such as rotas, in which no issue replaces another
    fingerprint: str = ""  # equal for the same text in any file format
    minhash: tuple[int, ...] = ()  # of its word bigrams; empty if it has no text
    printing_dates: tuple[date, ...] = ()  # on which single articles take effect
    amendment_start_dates: tuple[date, ...] = ()
    old_text_keys: tuple[str, ...] = ()  # of the sections that keep former wording

    @property
    def start_date(self) -> date | None:
        return max(filter(None, [self.stated_date, self.path_date and self.path_date.first]), default=None)

    @property
    def effective_date(self) -> date | None:
        """The day before which its text does not apply. A notice about a later period already does."""
        return self.stated_date if self.period else self.start_date

    @property
    def has_text(self) -> bool:
        return bool(self.minhash)

    def outdates(self, earlier: VersionMetadata, day: date) -> bool:
        """Whether it records an amendment that `earlier` lacks and that is in force on `day`, even if it is not."""
        unknown_dates = set(self.amendment_start_dates).difference(earlier.amendment_start_dates)
        return any((earlier.start_date or day) < start <= day for start in unknown_dates)


def extract_path_metadata(document_id: str, topics: str = "", text: str = "") -> VersionMetadata:
    """Only the path is known of a refused file. Headings (`topics`) and `text` tell a marker from a topic."""
    path = PurePosixPath(document_id)
    parts = [path.stem, *reversed(path.parent.parts)]
    archives = [part for part in path.parent.parts if names.is_archive_directory(part, f"{path.stem} {topics}")]
    directories = [part for part in path.parent.parts if part not in archives]
    archive_parts = [*archives, *filter(names.has_obsolete_suffix, [path.stem])]
    draft_parts = [part for part in parts if names.has_draft_marker(part, text, is_directory=part != path.stem)]
    return VersionMetadata(
        document_id=document_id,
        directory_words=tuple(word for part in directories for word in names.extract_base_words(part)),
        name_words=names.extract_base_words(path.stem),
        path_date=next(filter(None, map(names.find_date_range, parts)), None),
        is_marked_obsolete=bool(archive_parts) or names.has_obsolete_marker(path.stem),
        draft_marker=_describe_name(draft_parts[0]) if draft_parts else None,
        archive_marker=_describe_name(archive_parts[0]) if archive_parts else None,
        is_marked_restored=names.has_restored_marker(path.stem),
    )


def extract_version_metadata(source: Document) -> VersionMetadata:
    sections, old_sections = split_old_text(source.sections)
    document = replace(source, sections=tuple(sections))
    stem, text = PurePosixPath(document.id).stem, get_document_text(document)
    title = _find_title_line(source) if document.title == stem else document.title
    topics = " ".join([title, *(section.title for section in sections)])
    metadata = replace(extract_path_metadata(document.id, topics, text), stated_date=find_stated_date(document))
    if not metadata.archive_marker and (names.is_old_text_title(title) or names.has_obsolete_suffix(title)):
        metadata = replace(metadata, archive_marker=_describe_title(title), is_marked_obsolete=True)
    kind = _classify_title(title) or _classify_title(stem)
    has_articles = any(_ARTICLE_KEY.match(section.key) for section in document.sections)
    period = _find_period(title, stem) or (metadata.start_date if kind == "notice" else None)
    is_dated_by_month = bool(metadata.path_date and metadata.path_date.first.month == metadata.path_date.last.month)
    return replace(
        metadata,
        title_words=names.extract_base_words(title or stem),
        draft_marker=metadata.draft_marker or _find_draft_marker(source, title, has_articles=has_articles),
        period=None if kind == "rule" else period,
        is_rule=kind == "rule" or (kind != "notice" and has_articles),
        is_serial=kind == "guide" or is_dated_by_month or _is_mostly_table(text),
        fingerprint=_compute_fingerprint(document, title),
        minhash=_compute_minhash(text),
        printing_dates=find_printing_dates(document),
        amendment_start_dates=find_amendment_start_dates(document),
        old_text_keys=tuple(section.key for section in old_sections),
    )


def get_document_text(document: Document) -> str:
    return "\n".join(f"{section.title}\n{section.text}" for section in document.sections)


def estimate_similarity(first: VersionMetadata, second: VersionMetadata) -> float:
    """Estimate the Jaccard similarity of the two texts' word bigrams."""
    return sum(map(eq, first.minhash, second.minhash, strict=False)) / MINHASH_PERMUTATION_COUNT


def _compute_minhash(text: str) -> tuple[int, ...]:
    if not (bigrams := list(map(" ".join, pairwise(re.findall(r"\w+", text.casefold()))))):
        return ()
    minhash = RMinHash(MINHASH_PERMUTATION_COUNT, MINHASH_SEED)
    minhash.update(bigrams)
    return tuple(minhash.digest())


def _compute_fingerprint(document: Document, title: str) -> str:
    """Ignore what differs between file formats: the title, and any cover before the first article."""
    sections = document.sections
    if len(sections) > 1 and sections[0].key == PREAMBLE and _ARTICLE_KEY.match(sections[1].key):
        document = replace(document, sections=sections[1:])
    body = get_document_text(document).strip().removeprefix(title)
    return compute_digest("".join(_SIGNIFICANT_TEXT.findall(body)))


def _find_title_line(document: Document) -> str:
    """Return the first line if it can be the title of a file that marks none."""
    line = next((section.text.partition("\n")[0] for section in document.sections[:1] if section.key == PREAMBLE), "")
    return line if len(line) <= MAX_TITLE_CHARS and not re.search(r"^\||[a-z다요]\.$", line) else ""


def _classify_title(title: str) -> str | None:
    """The last matching word is the head of the phrase: "취업규칙 개정 공지" is a notice."""
    matches = list(_DOCUMENT_KIND.finditer(" ".join(names.extract_base_words(title))))
    return matches[-1].lastgroup if matches else None


def _find_period(title: str, stem: str) -> date | None:
    """A title like "2026년 연말정산 안내" covers its year, whereas "출장비 기준 (2026 개정)" only dates from it."""
    for name in (title, stem if re.match(r"\d+년", stem) else ""):
        if not names.has_version_marker(name) and (date_range := names.find_date_range(name)):
            return date_range.first
    return None


def _find_draft_marker(document: Document, title: str, *, has_articles: bool) -> Message | None:
    """Articles outside a comparison table make the document a rule with that table appended."""
    text, first_headings = get_document_text(document), document.sections[0].headings if document.sections else ()
    for heading in (title, _find_title_line(document), *first_headings):
        if names.has_draft_marker(heading, text):
            return _describe_title(heading)
    header = None if has_articles else _COMPARISON_HEADER.search(text)
    return Message("its table of old and new text") if header and _is_mostly_table(text, header.start()) else None


def _describe_name(name: str) -> Message:
    return Message("the name “{text}”", text=name)


def _describe_title(title: str) -> Message:
    return Message("the title “{text}”", text=title)


def _is_mostly_table(text: str, start: int = 0) -> bool:
    """Whether the table rows from offset `start` make up more than half of `text`."""
    return 2 * sum(map(len, filter(is_table_row, text[start:].splitlines()))) > len(text)
