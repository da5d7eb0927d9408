"""Finds Korean, English and ISO dates in text."""

import re
from contextlib import suppress
from datetime import date, datetime, tzinfo

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_ORDINAL = "(?:st|nd|rd|th)?"
APOSTROPHE = "['‘’`′]"
FIRST_SHORT_YEAR = 1970  # a two-digit year is in the century from this one
_DATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<!\d)(?P<year>\d{4}) ?[-./년] ?(?P<month>\d\d?) ?[-./월] ?(?P<day>\d\d?)(?!\d)",
        rf"\b{_MONTH} (?P<day>\d\d?){_ORDINAL},? (?P<year>\d{{4}})",
        rf"\b(?P<day>\d\d?){_ORDINAL} (?:of )?{_MONTH},? (?P<year>\d{{4}})",
        # A two-digit year needs an apostrophe, units or a particle, or it could be an outline number.
        rf"{APOSTROPHE}(?P<year>\d\d) ?[-./] ?(?P<month>\d\d?) ?[-./] ?(?P<day>\d\d?)(?!\d)",
        r"(?<!\d)(?P<year>\d\d)년 ?(?P<month>\d\d?)월 ?(?P<day>\d\d?)일",
        rf"(?<![\d.]|{APOSTROPHE})(?P<year>\d\d)\. ?(?P<month>\d\d?)\. ?(?P<day>\d\d?)\.? ?(?:부터|부로|자로?\b)",
    )
]


def get_today(time_zone: tzinfo | None = None) -> date:
    """Return the date that decides which versions are in force. Tests patch this function."""
    return datetime.now(time_zone).date()


def find_dates(text: str) -> list[date]:
    """Find dates in unambiguous formats only, so 01/02/2026 is ignored."""
    dates = []
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            month = match["month"].lower()
            month_number = int(month) if month.isdigit() else MONTHS.index(month) + 1
            year = int(match["year"])
            if len(match["year"]) == 2:
                year = FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100
            with suppress(ValueError):
                dates.append(date(year, month_number, int(match["day"])))
    return dates
