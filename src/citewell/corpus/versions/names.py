"""Parses version information from a file name, a directory name or a title."""

import re
import unicodedata
from calendar import monthrange
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from citewell.corpus.versions import scope
from citewell.text.dates import MONTHS
from citewell.text.references import ARTICLE_KEY


class DateRange(NamedTuple):
    """The days that a date in a name covers: a day, a month or a year. Both ends are inclusive."""

    first: date
    last: date


_YEAR = r"(?P<year>19[5-9]\d|20\d\d)"
_SHORT_YEAR = r"(?P<year>[0-3]\d)"
_MONTH = (
    r"(?<![a-z])(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_SEPARATOR = r"[-., ]{1,2}"
_DATE_PATTERNS = [  # from the most to the least precise
    re.compile(rf"(?<![\d제])(?!(?<=v)\d\d?\b){pattern}(?![\d호])")
    for pattern in (
        rf"{_YEAR}[-.년 ]{{1,2}}(?P<month>\d\d?)[-.월 ]{{1,2}}(?P<day>\d\d?)일?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_MONTH}{_SEPARATOR}(?P<day>\d\d?){_SEPARATOR}{_YEAR}",
        rf"(?P<day>\d\d?){_SEPARATOR}{_MONTH}{_SEPARATOR}{_YEAR}",
        rf"{_SHORT_YEAR}\.?(?P<month>\d\d)\.?(?P<day>\d\d)",
        rf"{_YEAR}[-.년 ]{{0,2}}(?P<month>\d\d?)(?:월|(?!\w))",
        rf"{_MONTH}[-., ]{{0,2}}{_YEAR}",
        rf"(?:fy ?)?{_YEAR}(?:년도?)?",
        rf"{_SHORT_YEAR}년도?",
    )
]
_DRAFT_WORDS = r"초안|(?:개정|제정|수정|변경|검토)안|입법 ?예고|행정 ?예고"
_COMPARISON_TABLE = r"신[ ·ㆍᆞ.]*구 ?(?:조문)? ?(?:대비|대조|비교)표?|(?:조문|개정|전후) ?(?:대비|대조|비교)표"
_DRAFT_MARKER = re.compile(
    rf"{_COMPARISON_TABLE}|(?:{_DRAFT_WORDS})(?![가-힣]| (?:작성|심의|절차|제출|운영|관리|처리|업무))"
    r"|(?:규칙|규정)안(?![가-힣])|[(\[<] ?(?:안|案|draft) ?[)\]>]"
    r"|(?<=[ -])안\W*$|^\W*draft\b|(?<!\ba )(?<!\bthe )(?<!\bto )\b(?:drafts?|redlined?)(?:\W+v?\d+)*\W*$"
)
_OBSOLETE_WORDS = r"구버전|구판|구규정|개정 ?전|폐지|old|archived?|archives|previous|superseded|obsolete|backup|bak"
_OBSOLETE_MARKER = re.compile(rf"(?<![^\W\d])(?:{_OBSOLETE_WORDS}|구|舊|과거|이전|보관|백업)(?!\w)")
_RESTORED_MARKER = re.compile(r"\((?:restored|복원)\)")
_VERSION_MARKER = re.compile(
    rf"{_RESTORED_MARKER.pattern}"
    r"|\(\d\d?\)|(?<![a-z])(?:v|ver|version|rev|revision)[. ]{0,2}\d+(?:\.\d+)*"
    r"|제?\d+[차판](?![가-힣])|제?\d+차(?=개정)"
    r"|(?:(?:전부|일부)?개정|제정|시행|(?:진짜)?최종|수정|현행|최신|확정|복?사본|배포용?|버전)[본판]?(?![가-힣])"
    r"|\b(?:final|new|current|latest|revised|updated|amended|effective|edition|versions?|copy(?: of)?|signed|신|판)\b"
)

_DRAFT_COMPOUND = re.compile(r"(?:(?P<modifier>[a-z']+) )?(?P<noun>drafts?)\b(?: (?=(?P<head>[a-z]+)))?")
_PAYMENT_DRAFT_MODIFIERS = {"bank", "banker's", "bankers", "demand", "sight", "cashier's"}
_DRAFT_STAGES = {"first", "second", "final", "working", "rough", "early", "initial", "my", "old", "new", "this"}

# Adjectives that say that a text is out of force, and nouns for what an archive or an annex holds.
_OUT_OF_FORCE = (
    r"old|older|archived|superseded|obsolete|repealed|rescinded|revoked|withdrawn|retired|expired|deprecated|outdated"
    r"|discontinued|no longer (?:in (?:force|use|effect)|used|valid|applies)|not in (?:force|use)|do not use"
    r"|폐지(?:된|됨|본)?|폐기(?:된|됨|본)|실효된?|만료된?"
    r"|구버전|구판|개정 ?전|변경 ?전|종전의?|구|舊|옛날?|예전|미사용|사용 ?안 ?함"
)
_EARLIER = r"previous|prior|former|past|removed|deleted|replaced|legacy|historical|inactive|과거|이전|지난|삭제된"
_TEXT_NOUNS = (
    r"versions?|editions?|revisions?|texts?|wording|sections?|provisions?|clauses?|articles?|rules?|regulations?"
    r"|polic(?:y|ies)|handbooks?|procedures?|rates?|조문|조항|규정집?|규칙|사규|내규|지침|내용|기준|버전|판"
)
_FILE_NOUNS = rf"{_TEXT_NOUNS}|doc(?:ument)?s?|files?|stuff|items|years?|문서함?|자료|파일|모음|보관함?|폴더|참고용"
_ARCHIVE_NAME = re.compile(
    rf"(?:{_OUT_OF_FORCE}|archive|아카이브|보관[함용]|previous)|(?:archived|superseded|obsolete|repealed|deprecated) .+"
    rf"|(?:{_OUT_OF_FORCE}|{_EARLIER})(?: ?(?:hr|company|인사|사내))?(?: ?(?:{_FILE_NOUNS}))+"
    rf"|(?:{_FILE_NOUNS}) ?(?:archives?|아카이브|보관함)|.+ (?:old|archived|obsolete|superseded|구버전)"
)
# Each of these can also be a topic: backups, an office move, the disposal of waste.
_AMBIGUOUS_ARCHIVE_NAME = re.compile(
    rf"(?:.+ (?=archive))?(?P<word>archive|backup|bak|history|trash|백업|보관|폐기|휴지통|{_EARLIER})s?"
    r"(?: ?(?:문서|자료|파일|본))?"
)
_OBSOLETE_SUFFIX = re.compile(
    rf"(?:[(\[] ?| - )(?:{_OUT_OF_FORCE})(?: (?:{_TEXT_NOUNS}))?[ ,.]*[)\]]?$|^[(\[](?:{_OUT_OF_FORCE})[)\]]"
)
_TITLE_DECORATION = re.compile(
    r"^\W*(?:(?:annex|appendix|attachment|schedule|exhibit)\b(?: (?:\d+|[a-z]|[ivx]+)\b)?|(?:참고|붙임|부록|첨부) ?\d*)"
    r"|(?<=.)\([^()]*\)\W*$|(?:kept )?for reference(?: only)?|참고용?|모음"
)
_OLD_TEXT_HINT = re.compile(rf"(?<!\w)(?:{_OUT_OF_FORCE}|{_EARLIER}|before)|대비|대조|비교", re.IGNORECASE)
_OLD_TEXT_ANNEX_TITLE = re.compile(
    r"(?:종전의?|개정 ?전의?|폐지된|구|superseded|repealed|obsolete|archived|previous)"
    rf"(?: \w+){{0,4}} ?(?:{_TEXT_NOUNS}|전문|{ARTICLE_KEY})|(?:former|old|previous) (?:section|article|clause) \d.*"
)
_OLD_TEXT_TITLE = re.compile(
    rf"(?:{_OUT_OF_FORCE}|{_EARLIER})(?: ?(?:{_TEXT_NOUNS}))+(?: of .+)?|(?:.* )?(?:{_COMPARISON_TABLE})"
    r"|(?:(?:table|comparison) of )?(?:old|previous) (?:and |vs |versus )?new(?: text| wording| provisions)?"
    r"(?: comparison)?(?: table)?"
    rf"|(?:{_TEXT_NOUNS}) (?:before (?:the )?(?:amendment|revision)|no longer in force)|개정 ?전후 ?(?:비교|대비)"
)


def find_date_range(name: str) -> DateRange | None:
    """Return the latest date in `name`."""
    return max(_split_dates(name)[0], default=None)


def extract_base_words(name: str) -> tuple[str, ...]:
    """Return the words that all versions share: those that are neither dates nor markers."""
    text = _OBSOLETE_MARKER.sub(" ", _remove_dates(name))
    # Removing a marker can expose another, as in "개정최종".
    return tuple(re.findall(r"\w+", _VERSION_MARKER.sub(" ", _VERSION_MARKER.sub(" ", text))))


def has_version_marker(name: str) -> bool:
    return bool(_VERSION_MARKER.search(_remove_dates(name)))


def has_obsolete_marker(name: str) -> bool:
    return bool(_OBSOLETE_MARKER.search(_remove_dates(name)))


def has_restored_marker(name: str) -> bool:
    return bool(_RESTORED_MARKER.search(_remove_dates(name)))


def has_obsolete_suffix(name: str) -> bool:
    """Whether `name` has a note such as "(repealed)", which cannot be its topic."""
    return bool(_OBSOLETE_SUFFIX.search(_remove_dates(name).strip()))


def has_draft_marker(name: str, text: str = "", *, is_directory: bool = False) -> bool:
    """The name of a comparison table counts as a draft marker. `text` is the document's, if it is known."""
    remainder = _remove_draft_topics(_remove_dates(name), text, is_directory)
    return bool(_DRAFT_MARKER.search(remainder) or _DRAFT_MARKER.search(_VERSION_MARKER.sub(" ", remainder)))


def is_archive_directory(name: str, topics: str) -> bool:
    """The whole name must say so. An ambiguous word is a topic if it occurs in `topics`, the document's headings."""
    words = re.sub(r"^(?:\d+|z+|x+) ?\b|^\d+", "", _join_words(_remove_dates(name))).strip()
    if _ARCHIVE_NAME.fullmatch(words) or has_obsolete_suffix(name):
        return True
    match = _AMBIGUOUS_ARCHIVE_NAME.fullmatch(words)
    return bool(match and match["word"].removesuffix("e") not in topics.casefold())


def is_old_text_title(title: str, *, is_annex: bool = False) -> bool:
    """Whether `title` announces former wording or a comparison table. An annex may also name what it is about."""
    if not _OLD_TEXT_HINT.search(title):  # this runs on every line, and removing dates is slow
        return False
    words = _join_words(_TITLE_DECORATION.sub(" ", _remove_dates(title)))
    return bool(_OLD_TEXT_TITLE.fullmatch(words) or (is_annex and _OLD_TEXT_ANNEX_TITLE.fullmatch(words)))


def _remove_draft_topics(name: str, text: str, is_directory: bool) -> str:
    """Remove compounds in which "draft" is a topic: means of payment, and any that `text` uses as a common noun."""

    def remove_topic(match: re.Match[str]) -> str:
        modifier, head = match["modifier"], match["head"]
        if modifier in _PAYMENT_DRAFT_MODIFIERS:
            return " "
        word = modifier or head
        if not word or word in _DRAFT_STAGES or scope.is_filing_word(word) or scope.is_department_word(word):
            return match[0]
        if modifier and match["noun"] == "drafts" and not is_directory:  # one document is not several drafts
            return " "
        compound = f"{modifier} draft" if modifier else f"draft {head}"
        return " " if re.search(rf"(?<!\b[Tt]his )(?<!\b[Tt]he )\b{compound}", text) else match[0]

    return _DRAFT_COMPOUND.sub(remove_topic, re.sub(r"(?<=[a-z])-(?=draft)", " ", name))


def _join_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _remove_dates(name: str) -> str:
    return _split_dates(name)[1]


def _split_dates(name: str) -> tuple[list[DateRange], str]:
    """Return the valid dates in `name`, and the normalised name without them."""
    date_ranges = []

    def consume_date(match: re.Match[str]) -> str:
        with suppress(ValueError):
            date_ranges.append(_build_date_range(**match.groupdict()))
            return " "
        return match[0]

    remainder = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    for pattern in _DATE_PATTERNS:
        remainder = pattern.sub(consume_date, remainder)
    return date_ranges, remainder


def _build_date_range(year: str, month: str = "", day: str = "") -> DateRange:
    full_year = int(year if len(year) == 4 else f"20{year}")
    if not month:
        return DateRange(date(full_year, 1, 1), date(full_year, 12, 31))
    month_number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
    first = date(full_year, month_number, int(day or 1))
    return DateRange(first, first if day else first.replace(day=monthrange(full_year, month_number)[1]))
