"""Parses amounts, durations, counts and dates: 15일 = 십오 일, 3만 원 = 30,000원 and twelve weeks = 12 weeks."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from citewell.text.references import UNIT_NUMBER
from citewell.text.sentences import AMENDMENT_NOTE, CLAUSE


@dataclass(frozen=True, kw_only=True)
class Quantity:
    amount: Fraction  # in the base unit of `kind`, so that one year equals twelve months
    kind: str  # empty if the text has no unit
    number: Fraction = field(compare=False)  # before conversion to the base unit
    text: str = field(compare=False)


def _expand_aliases[Value](values: dict[str, Value]) -> dict[str, Value]:
    """Split each key at its spaces into several keys with the same value."""
    return {alias: value for aliases, value in values.items() for alias in aliases.split()}


def _enumerate_words(words: str, start: int = 1, step: int = 1) -> dict[str, int]:
    """Assign consecutive values to space-separated `words`. Variants joined by a slash share a value."""
    return {word: start + step * index for index, variants in enumerate(words.split()) for word in variants.split("/")}


def _build_alternation(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


# Maps a unit to its kind and to its size in the base unit of that kind.
_UNITS = _expand_aliases(
    {
        "초 second": ("second", 1),
        "분 minute min": ("minute", 1),
        "시간 hour hr": ("minute", 60),
        "일 영업일 근무일 day workday": ("day", 1),
        "주 주일 week wk": ("day", 7),
        "개월 달 month": ("month", 1),
        "년 해 year yr": ("month", 12),
        "월": ("calendar month", 1),
        "시 am pm a.m p.m": ("clock", 1),
        "세 살": ("age", 1),
        "원 won krw ₩": ("won", 1),
        "달러 dollar usd $": ("dollar", 1),
        "유로 euro €": ("euro", 1),
        "파운드 pound £": ("pound", 1),
        "퍼센트 프로 percent %": ("percent", 1),
        "회 번 차례 time": ("times", 1),
        "명 인 people person employee": ("people", 1),
        "박 night": ("night", 1),
        "배": ("multiple", 1),
        "킬로미터 km kilometer": ("km", 1),
        "마일 mile": ("mile", 1),
    }
)
_SINO_DIGITS = _enumerate_words("일 이 삼 사 오 육 칠 팔 구")
_MAGNITUDES = {"십": 10, "백": 100, "천": 1000, "만": 10**4, "억": 10**8}
_NATIVE_NUMERALS = _enumerate_words("한 두 세/석 네/넉 다섯 여섯 일곱 여덟 아홉") | _enumerate_words(
    "열 스무/스물 서른 마흔 쉰", 10, 10
)
_DAY_COUNTS = _enumerate_words("하루 이틀 사흘 나흘 닷새 엿새") | {"열흘": 10, "보름": 15}
_ENGLISH_NUMERALS = _enumerate_words(
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
)
_ENGLISH_NUMERALS |= _enumerate_words("sixteen seventeen eighteen nineteen", 16)
_ENGLISH_NUMERALS |= _enumerate_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_MONTHS = _enumerate_words("january february march april may june july august september october november december")
_ENGLISH_SCALES = {"hundred": 100, "thousand": 1000, "k": 1000, "million": 10**6}
_QUANTITY_WORDS = {name: (days, "일") for name, days in _DAY_COUNTS.items()} | {"절반": (50, "%"), "twice": (2, "time")}

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,15})(?:\.\d{1,6})?(?!\d)"
_MAGNITUDE = "[십백천만억]"
_KOREAN_UNIT = _build_alternation([name for name in _UNITS if not name.isascii()]).replace("초", "초(?!과)")
_ENGLISH_UNIT = _build_alternation([name for name in _UNITS if name.isascii() and name != "$"])
_UNIT = re.compile(
    rf"(?: ?(?:[~–-]|to|or|and|내지) ?{_DIGITS})?"  # a range's lower bound takes the unit of its upper bound
    rf"(?:[ +)]{{0,2}}({_KOREAN_UNIT})"
    rf"|[+)]?(?:[ -](?!per\b|an?\b|of\b|in\b|to\b|and\b|or\b|for\b)[a-z]+){{0,2}}?[ -]?({_ENGLISH_UNIT})s?(?![a-z]))"
)
_NUMBER = re.compile(
    rf"{UNIT_NUMBER}|(?:별표|§|\barticle|\bsection) ?[\d.]+"  # consumes references, which are not quantities
    r"|(?<!\d)(?P<year>\d{4}) ?[-./] ?(?P<month>\d\d?) ?[-./] ?(?P<day>\d\d?)(?!\d)"
    rf"|\b(?P<named_month>{_build_alternation(_MONTHS)})\b(?<!may)|\b(?P<may>may)(?= \d)"
    r"|(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)(?!\d)"
    r"|(?<!\d)(?P<denominator>[1-9]\d{0,5}|백|천) ?분의 ?(?P<numerator>\d{1,6})"
    rf"|(?<![a-z\d])(?P<currency>[$€£₩] ?)?"
    rf"(?P<digits>{_DIGITS}(?:(?:{_MAGNITUDE}+ ?{_DIGITS}){{0,4}}{_MAGNITUDE}+)?)"
    rf"(?: ?(?P<scale>{_build_alternation(_ENGLISH_SCALES)})\b)?"
    # Sino-Korean numerals need a unit and a minimum length, or 사원, 만일 and 이 일 would match.
    rf"|(?<![가-힣])(?P<sino>(?=.?{_MAGNITUDE})[{''.join(_SINO_DIGITS)}십백천만억]{{2,12}}"
    rf"(?= ?(?:{_KOREAN_UNIT}))"
    r"|[십백천](?= (?:일|원|분)|원|년| ?개월)|만(?= ?원)|[일삼사오육칠팔구](?= ?(?:개월|주일|년)))"
    rf"|(?<![가-힣])(?P<native>(?:{_build_alternation(_NATIVE_NUMERALS)}){{1,2}})"
    r"(?= ?(?:달|시간|번|명|주|살|차례|배(?!우)|개))"
    rf"|(?<![가-힣a-z])(?P<quantity_word>{'|'.join(_QUANTITY_WORDS)})"
    rf"|\b(?P<english>(?:{_build_alternation(_ENGLISH_NUMERALS)})"
    rf"(?:[ -](?:{_build_alternation(_ENGLISH_NUMERALS | _ENGLISH_SCALES)})){{0,5}})\b"
)
_ITEM_NUMBER = re.compile(r"^\(?\d{1,3}(?:의\d+)?[.)] ", re.MULTILINE)
_NUMERIC_CELL = re.compile(r"(?<=\| )[\d,.]+(?= \|)")
_IMPLICIT_ONE = re.compile(r"\b(?:an?|per|each|every|first)\b|(?<![가-힣])[매첫]")


def find_quantities(text: str) -> list[Quantity]:
    text = unicodedata.normalize("NFKC", CLAUSE.sub("", _ITEM_NUMBER.sub("", text))).lower()
    return [quantity for match in _NUMBER.finditer(text) for quantity in _parse_quantities(match)]


def find_unsupported_quantities(claim: str, source: str) -> list[Quantity]:
    """Return the quantities in `claim` that `source` does not state with an equivalent unit."""
    if claim in source and not re.search(r"\d", claim):
        return []  # a substring with digits is still checked, because it may have truncated 15일 to 5일
    claim = AMENDMENT_NOTE.sub(lambda note: "" if note[0] in source else note[0], claim)
    source = AMENDMENT_NOTE.sub("", source)
    stated_quantities = find_quantities(source)
    implied_quantities = [quantity for quantity in find_quantities(_IMPLICIT_ONE.sub(" 1", source)) if quantity.kind]
    supported_quantities = {*stated_quantities, *implied_quantities}
    source_numbers = {quantity.number for quantity in stated_quantities}
    # A table often states its unit only in the header, so a numeric cell supports any unit.
    cell_numbers = {quantity.number for cell in _NUMERIC_CELL.findall(source) for quantity in find_quantities(cell)}
    return [
        quantity
        for quantity in find_quantities(claim)
        if quantity not in supported_quantities
        and quantity.number not in (cell_numbers if quantity.kind else source_numbers)
    ]


def _parse_quantities(match: re.Match[str]) -> Iterator[Quantity]:
    def create_quantity(number: Fraction | int | str, unit: str = "", text: str = match[0]) -> Quantity:
        kind, unit_size = _UNITS.get(unit, ("", 1))
        return Quantity(amount=Fraction(number) * unit_size, kind=kind, number=Fraction(number), text=text)

    if match["year"]:
        for group, unit in (("year", "년"), ("month", "월"), ("day", "일")):
            yield create_quantity(match[group], unit)
    elif match["named_month"] or match["may"]:
        yield create_quantity(_MONTHS[match[0]], "월")
    elif match["hour"]:
        yield create_quantity(match["hour"], "시")
        if int(match["minute"]):
            yield create_quantity(match["minute"], "분")
    elif match["numerator"]:
        yield create_quantity(100 * int(match["numerator"]) / _parse_sino_numeral(match["denominator"]), "%")
    elif match["quantity_word"]:
        number, unit = _QUANTITY_WORDS[match["quantity_word"]]
        yield create_quantity(number, unit)
    elif match.lastgroup:  # a reference matches no named group
        unit_match = _UNIT.match(match.string, match.end())
        unit = (match["currency"] or "").strip() or (unit_match[1] or unit_match[2] if unit_match else "")
        if unit or match[0] != "one":  # without a unit, "one" is usually a pronoun
            unit_text = unit_match[0] if unit_match and not match["currency"] else ""
            yield create_quantity(_parse_number(match), unit, match[0] + unit_text)


def _parse_number(match: re.Match[str]) -> Fraction | int:
    if match["native"]:
        return sum(_NATIVE_NUMERALS[word] for word in re.findall(_build_alternation(_NATIVE_NUMERALS), match["native"]))
    if match["english"]:
        return _parse_english_numeral(match["english"])
    return _parse_sino_numeral(match["sino"] or match["digits"]) * _ENGLISH_SCALES.get(match["scale"], 1)


def _parse_english_numeral(numeral: str) -> int:
    total = group = 0
    for word in re.split("[ -]", numeral):
        group = group * _ENGLISH_SCALES[word] if word in _ENGLISH_SCALES else group + _ENGLISH_NUMERALS[word]
        if _ENGLISH_SCALES.get(word, 0) >= 1000:
            total, group = total + group, 0
    return total + group


def _parse_sino_numeral(numeral: str) -> Fraction:
    """Parse Sino-Korean numerals, digits or a mixture: 십오, 30,000 or 1억 5천만."""
    total = group = coefficient = Fraction(0)
    for token in re.findall(r"[\d.]+|[가-힣]", numeral.replace(",", "")):
        if token not in _MAGNITUDES:
            coefficient = Fraction(_SINO_DIGITS.get(token) or token)
            continue
        if _MAGNITUDES[token] < 10**4:
            group += (coefficient or 1) * _MAGNITUDES[token]
        else:
            total, group = total + (group + coefficient or 1) * _MAGNITUDES[token], Fraction(0)
        coefficient = Fraction(0)
    return total + group + coefficient
