"""Finds the day, month or year that a question names."""

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from citewell.text.dates import MONTHS

RECENT_DAYS = 90

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?<![\d$€£₩.,])(?P<year>19[5-9]\d|20\d\d)(?!\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PREPOSITION = r"\b(?:in|during|since|for|from|of|before|until|throughout) "
_KOREAN_MONTH_AND_DAY = r"(?: ?(?P<month>\d\d?) ?월(?: ?(?P<day>\d\d?) ?일)?)?"
_YEARS_AGO = {"올해": 0, "금년": 0, "이번해": 0, "작년": 1, "지난해": 1, "전년": 1, "재작년": 2, "this": 0, "last": 1}
_CALENDAR_PATTERNS = [  # from the most to the least precise
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR} ?[-./] ?(?P<month>\d\d?)(?: ?[-./] ?(?P<day>\d\d?)\.?)?(?!\d)",
        rf"{_YEAR} ?년도?{_KOREAN_MONTH_AND_DAY}",
        rf"(?<!\d)(?P<year>[12]\d)년(?:도|(?= ?\d\d? ?월)){_KOREAN_MONTH_AND_DAY}",
        rf"(?<![가-힣])(?P<relative>올 ?해|금년|이번 ?해|재?작년|지난 ?해|전년)도?{_KOREAN_MONTH_AND_DAY}",
        rf"\b{_MONTH} {_DAY},? {_YEAR}",
        rf"\b(?:the )?{_DAY} (?:of )?{_MONTH},? {_YEAR}",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:{_MONTH} (?:of )?)?(?P<relative>this|last) year(?:['’]s)?\b",
        rf"(?:{_PREPOSITION}|\bthe ){_YEAR}(?! ?(?:dollars?|won|euros?|pounds?|usd|km|miles?|hours?|days?)\b)",
        r"(?:지난 ?)?(?<!\d)(?P<month>\d\d?) ?월(?: ?(?P<day>\d\d?) ?일)?",
        rf"{_PREPOSITION}(?:last )?{_MONTH}(?: {_DAY}\b)?",
    )
]
_YEAR_HINT = re.compile(r"\d{4}|[년해]|[Yy]ear|YEAR")  # every reply is checked, and most questions have none
_CALENDAR_UNIT = re.compile(
    r"(?:(?P<current>이번|이|금|\bthis)|지난|저번|(?<!the )\blast) ?(?P<unit>달|주|분기|(?:month|week|quarter)\b)",
    re.IGNORECASE,
)
_DURATION = re.compile(
    r"(?:최근|지난|\b(?:the last|past|last(?= \w+ \w+s\b))) ?(?P<count>\d{1,3}|[한두세]|two|three|six|few|couple of)? ?"
    r"(?P<unit>일|주일?|개월|달|년|(?:day|week|month|year)(?=s?\b))s?",
    re.IGNORECASE,
)
_RECENTLY = re.compile(r"최근|요즘|요새|근래|이번(?=에| )|\b(?:recent(?:ly)?|lately|latest|of late)\b", re.IGNORECASE)
_SINGLE_DAY = re.compile(r"(?P<today>오늘|\btoday\b)|어제|\byesterday\b", re.IGNORECASE)
_COUNTS = {"한": 1, "두": 2, "세": 3, "two": 2, "three": 3, "six": 6, "few": 3, "couple of": 2}
_UNIT_DAYS = {
    "일": 1,
    "day": 1,
    "주": 7,
    "주일": 7,
    "week": 7,
    "개월": 31,
    "달": 31,
    "month": 31,
    "년": 366,
    "year": 366,
}


@dataclass(frozen=True, kw_only=True)
class Period:
    """Both ends are inclusive."""

    first: date
    last: date
    span: tuple[int, int]  # its offsets in the text
    has_year: bool = False


def find_period(text: str, today: date) -> Period | None:
    """A month without a year is the latest one that has begun."""
    return next(_list_calendar_periods(text, today), None) or _find_relative_period(text, today)


def find_past_period(text: str, today: date) -> Period | None:
    """Find a period that names its year and has ended. A month alone is more often the coming one."""
    period = next(_list_calendar_periods(text, today), None) if _YEAR_HINT.search(text) else None
    return period if period and period.has_year and period.last < today else None


def _list_calendar_periods(text: str, today: date) -> Iterator[Period]:
    for pattern in _CALENDAR_PATTERNS:
        for match in pattern.finditer(text):
            with suppress(ValueError):
                yield _parse_calendar_period(match, today)


def _parse_calendar_period(match: re.Match[str], today: date) -> Period:
    groups = {name: value.lower() for name, value in match.groupdict().items() if value}
    month_name = groups.get("month", "0")
    month = int(month_name) if month_name.isdigit() else MONTHS.index(month_name[:3]) + 1
    day = int(groups.get("day", 0))
    if "year" in groups:
        year = int(groups["year"] if len(groups["year"]) == 4 else f"20{groups['year']}")
    elif "relative" in groups:
        year = today.year - _YEARS_AGO[groups["relative"].replace(" ", "")]
    else:
        year = today.year - ((month, day) > (today.month, today.day))
    return Period(
        first=date(year, month or 1, day or 1),
        last=date(year, month or 12, day or monthrange(year, month or 12)[1]),
        span=match.span(),
        has_year="year" in groups or "relative" in groups,
    )


def _find_relative_period(text: str, today: date) -> Period | None:
    last = today
    if match := _CALENDAR_UNIT.search(text):
        first = _get_unit_start(match["unit"].lower(), today)
        if not match["current"]:
            last = first - timedelta(days=1)
            first = _get_unit_start(match["unit"].lower(), last)
    elif match := _DURATION.search(text):
        count = (match["count"] or "1").lower()
        first = today - timedelta(days=(_COUNTS.get(count) or int(count)) * _UNIT_DAYS[match["unit"].lower()])
    elif match := _RECENTLY.search(text):
        first = today - timedelta(days=RECENT_DAYS)
    elif match := _SINGLE_DAY.search(text):
        first = last = today - timedelta(days=not match["today"])
    else:
        return None
    return Period(first=first, last=last, span=match.span())


def _get_unit_start(unit: str, day: date) -> date:
    if unit in ("주", "week"):
        return day - timedelta(days=day.weekday())
    return day.replace(month=day.month if unit in ("달", "month") else day.month - (day.month - 1) % 3, day=1)
