"""Finds the dates on which a document says that it, or one of its articles, takes effect or ends."""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, timedelta

from citewell.core.records import PREAMBLE
from citewell.corpus.versions.names import extract_base_words, find_date_range
from citewell.readers.blocks import Document, Section
from citewell.text.dates import APOSTROPHE, find_dates
from citewell.text.references import ARTICLE_KEY, ARTICLE_NUMBER
from citewell.text.sentences import AMENDMENT_NOTE

MAX_HEADER_CHARS = 1500  # of each of the first sections
HEADER_SECTION_COUNT = 2
MAX_PROMULGATION_YEAR = 8000  # adding a delay to a later date could overflow

_DAY_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"(?:{APOSTROPHE}?(?:\d\d)?\d\d ?[-./년] ?\d\d? ?[-./월] ?\d\d?[.일]?"
    rf"|[a-z]{{3,9}}\.? {_DAY_NUMBER},? \d{{4}}|(?:the )?{_DAY_NUMBER} (?:of )?[a-z]{{3,9}},? \d{{4}})"
)
_MONTH = r"(?:[a-z]{3,9}\.?,? \d{4}|\d{4} ?[.년] ?\d\d?[.월](?! ?\d))"
_BANNER = re.compile(rf"\[시행 ?({_DATE})\]")
_START_LABEL = (
    r"(?:시 ?행|적용|발효)(?:일자?)?|(?:effective|commencement|in force|valid(?= from))(?: date| as of| from| on)?"
)
_LABEL = (
    rf"{_START_LABEL}|(?:(?:최종 ?|전부 ?|일부 ?)?개 ?정|제 ?정)(?:일자?)?"
    r"|(?:last )?(?:updated|revised|amended)(?: date| as of| from| on)?"
)
# A label, not a sentence: "Effective 1 July 2026, the rate is …" dates only that rate.
_LABELLED_DATE = re.compile(
    rf"(?:^|[|(\[·,.;\d] ?|- )(?:{_LABEL})[ :|)]*(?:{_DATE}|{_MONTH})(?!\d|,|[.일]? ?부터.| (?-i:[a-z]))"
    rf"|^\W*(?:{_DATE}|{_MONTH}) ?자? ?(?:{_LABEL})\W*$",
    re.IGNORECASE | re.MULTILINE,
)
_COMMENCEMENT_TITLE = re.compile(rf"{_START_LABEL}|시행 ?시기|entry into force", re.IGNORECASE)

_KOREAN_SUBJECT = (
    r"(?<![가-힣])[이본동] ?(?:[가-힣]{1,12} ?){0,2}?"
    r"(?:규정|규칙|세칙|내규|사규|지침|기준|요령|정관|강령|협약|규약|약관|정책|방침|매뉴얼|조례|고시|예규|법률?|영|령)"
)
_ENGLISH_SUBJECT = (
    r"\b(?:this|these) (?:\w+ ){0,4}?(?:polic(?:y|ies)|rules?|regulations?|procedures?|handbook|manual|code|bylaws|act"
    r"|guidelines?|guide|standard|document|version|edition|revision|amendments?|agreement|plan|program(?:me)?|schedule"
    r"|notice|terms)"
)
_KOREAN_START = (
    rf"(?:(?:{_DATE}|(?P<month>\d\d?)월 ?(?P<day>\d\d?)일) ?(?:자 ?)?(?:부터|부로|로|에|을 기하여)?"
    r"|(?:공포|공고)(?:한 날|일)?(?:로?부터)? ?후? ?(?P<delay>\d{1,3})(?P<unit>년|개월|일)이? ?(?:경과한|지난) ?날부터)"
)
_KOREAN_VERB = r" ?(?:(?:개정|제정|전면)[ ·ㆍ]?)?(?:시행|적용|발효|효력)"
_COMMENCEMENT_CLAUSE = re.compile(
    rf"{_KOREAN_SUBJECT}(?:[은는] ?(?:{_DATE})??[가-힣 ,]{{0,30}}?|의 (?:시행일|효력)은 ?(?P<is_named>))"
    rf"{_KOREAN_START}"
    rf"(?(is_named)|{_KOREAN_VERB})"
    rf"|{_ENGLISH_SUBJECT} (?:\w+ ){{0,2}}(?:effective|appl(?:y|ies)|commences?|(?:takes?|in|into) (?:effect|force))"
    rf"(?: as of| from| on| starting| beginning)? {_DATE}"
    rf"|\beffective date of {_ENGLISH_SUBJECT} (?:is|shall be) {_DATE}",
    re.IGNORECASE,
)
# In addenda the subject may be any word or none, unless the sentence is a proviso or names an article.
_ADDENDA_CLAUSE = re.compile(
    rf"^\W*(?:[①1]\.? ?)?(?:\(시행일\) ?)?(?!다만|단,)[가-힣 ,]{{0,40}}?"
    rf"{_KOREAN_START} ?(?:시행|발효|효력|(?<=로) 한다|적용)"
)
_ARTICLE_CLAUSE = re.compile(
    rf"다만,? ?(?P<articles>(?:{ARTICLE_NUMBER}(?:\([^()]*\))?(?:,| 및|와|ㆍ|·)? ?)+)(?:의 ?(?:개정 ?)?규정)?[은는] ?"
    rf"{_KOREAN_START}{_KOREAN_VERB}"
)
_PARTIAL_CLAUSE = re.compile(rf"(?:{_KOREAN_START}|(?P<is_immediate>공[포고](?:한 날|일)로?부터)) ?시행")
# The whole sentence must be about the document: "This policy no longer applies to interns" repeals nothing.
_REPEAL_CLAUSE = re.compile(
    rf"(?:^\W*|(?<=[.:)] )\W*)(?:{_KOREAN_SUBJECT}[은는] ?(?:{_DATE} ?자? ?(?:부터|부로|로|에|을 기하여)? ?)?"
    r"폐지(?:한다|합니다|된다|됩니다|되었|하였|함|됨)"
    rf"|(?:{_ENGLISH_SUBJECT} (?:(?:(?:was|were|is|are|has been|have been) (?:hereby )?"
    r"(?:rescinded|repealed|revoked|withdrawn|discontinued|retired|superseded|no longer in (?:effect|force)))"
    r"|no longer appl(?:y|ies))|status: ?(?:rescinded|repealed|withdrawn|retired|superseded))"
    rf"(?:,? (?:on|as of|from|effective|with effect from) {_DATE})?(?:\W*$|[.;]|,? and ))",
    re.IGNORECASE | re.MULTILINE,
)


def find_stated_date(document: Document) -> date | None:
    """A statute's banner takes precedence. Otherwise the latest date counts, as amended rules keep their older ones."""
    header = _get_header(document)
    if banner_dates := find_dates(" ".join(_BANNER.findall(header))):
        return banner_dates[0]
    clause_dates = [day for section in document.sections for day in _find_commencement_dates(section)]
    addenda_dates = [section.dated for section in document.sections if _is_addenda(section)]
    # Addenda are sorted in either direction, and one in between may set a distant date for its own amendment.
    candidates = [document.dated, *_find_labelled_dates(header), *clause_dates[:1], *clause_dates[-1:], *addenda_dates]
    return max(filter(None, candidates), default=None)


def find_article_start_dates(document: Document) -> dict[str, date]:
    """Map articles to the dates that a proviso in the addenda gives them. A statute marks these in the articles."""
    start_dates: dict[str, date] = {}
    for section in () if _BANNER.search(_get_header(document)) else filter(_is_addenda, document.sections):
        for match in _ARTICLE_CLAUSE.finditer(section.text):
            if start := _resolve_date(match, section):
                for article in re.findall(ARTICLE_NUMBER, match["articles"]):
                    key = article.replace(" ", "")
                    start_dates[key] = max(start, start_dates.get(key, start))
    return start_dates


def find_amendment_start_dates(document: Document) -> tuple[date, ...]:
    """Return every day on which one of the document's amendments, or a part of one, takes effect."""
    days: list[date | None] = [day for section in document.sections for day in _find_commencement_dates(section)]
    for section in filter(_is_addenda, document.sections):
        for match in _PARTIAL_CLAUSE.finditer(section.text):
            days.append(section.dated if match["is_immediate"] else _resolve_date(match, section))
    return tuple(sorted(set(filter(None, days))))


def find_repeal(document: Document) -> tuple[Section, date] | None:
    """Find where the opening or the last addenda say that the whole document is repealed, and from which day."""
    opening = [item for item in document.sections[:1] if _is_opening(item, document)]
    for section in [*opening, *filter(_is_addenda, document.sections[-1:])]:
        if match := _REPEAL_CLAUSE.search(section.text[:MAX_HEADER_CHARS]):
            return section, max(find_dates(match[0]), default=date.min)
    return None


def find_unamended_sections(document: Document) -> dict[str, date]:
    """Map the sections that the latest amendment left alone to the date of the amendment before it.

    The result is empty unless the document marks what the latest amendment changed, as in `<개정 2026. 3. 17.>`.
    """
    addenda_dates = sorted({section.dated for section in filter(_is_addenda, document.sections) if section.dated})
    if len(addenda_dates) < 2:
        return {}
    *_, previous_date, latest_date = addenda_dates
    marked_keys = {
        section.key
        for section in document.sections
        for day in find_dates(" ".join(AMENDMENT_NOTE.findall(f"{section.title} {section.text}")))
        if day >= latest_date
    }
    return {
        section.key: previous_date
        for section in (document.sections if marked_keys else ())
        if section.key not in marked_keys and not (_is_addenda(section) and section.dated == latest_date)
    }


def _get_header(document: Document) -> str:
    sections = document.sections[:HEADER_SECTION_COUNT]
    return "\n".join([document.title, *(f"{section.title}\n{section.text[:MAX_HEADER_CHARS]}" for section in sections)])


def _is_opening(section: Section, document: Document) -> bool:
    """In plain text the title is an ordinary heading, which has the words of the file's name."""
    title_words = set(extract_base_words(document.title))
    return section.key == PREAMBLE or (bool(title_words) and title_words <= set(extract_base_words(section.title)))


def _is_addenda(section: Section) -> bool:
    return section.key.startswith("부칙")


def _find_labelled_dates(text: str) -> Iterator[date]:
    """A month stands for its first day."""
    for match in _LABELLED_DATE.finditer(text):
        if days := find_dates(match[0]):
            yield from days
        elif (month := find_date_range(match[0])) and month.first.month == month.last.month:
            yield month.first


def _find_commencement_dates(section: Section) -> Iterator[date]:
    matches = list(_COMMENCEMENT_CLAUSE.finditer(section.text))
    has_commencement_title = bool(_COMMENCEMENT_TITLE.fullmatch(section.title))
    if not matches and (has_commencement_title or (_is_addenda(section) and not re.search(ARTICLE_KEY, section.key))):
        matches = list(_ADDENDA_CLAUSE.finditer(section.text))
        opening = section.text[:MAX_HEADER_CHARS]
        yield from _find_labelled_dates(f"{section.title}: {opening}" if has_commencement_title else opening)
    yield from filter(None, (_resolve_date(match, section) for match in matches))


def _resolve_date(match: re.Match[str], section: Section) -> date | None:
    """A delay, and a date without a year, count from the date of the addenda."""
    if days := find_dates(match[0]):
        return max(days)  # a clause may first give the day of the amendment
    if not (promulgated := section.dated) or promulgated.year >= MAX_PROMULGATION_YEAR:
        return None
    if match["unit"] == "일":
        return promulgated + timedelta(days=int(match["delay"]) + 1)
    if match["unit"]:
        month_count = int(match["delay"]) * (12 if match["unit"] == "년" else 1)
        return _add_months(promulgated, month_count) + timedelta(days=1)
    # The nearest such day, because a rule may also apply retroactively.
    days = find_dates(" ".join(f"{promulgated.year + shift}-{match['month']}-{match['day']}" for shift in (-1, 0, 1)))
    return min(days, key=lambda day: abs(day - promulgated), default=None)


def _add_months(day: date, month_count: int) -> date:
    year, month_index = divmod(day.year * 12 + day.month - 1 + month_count, 12)
    return date(year, month_index + 1, min(day.day, monthrange(year, month_index + 1)[1]))
