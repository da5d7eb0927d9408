"""Computes the labels of automatically numbered paragraphs, which files store as definitions and not as text."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase, digits

type NumberFormatter = Callable[[int], str]

BULLET = "-"  # Every bullet glyph is normalised to Markdown's.
MAX_LEVEL_COUNT = 10

_LEVEL_PLACEHOLDER = re.compile(r"%(10|[1-9])")
_MAX_ALPHABETIC_NUMBER = 780  # Word wraps around after 30 repetitions of "z".
_ROMAN_SYMBOLS = dict(
    zip((1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1), "M CM D CD C XC L XL X IX V IV I".split(), strict=True)
)
_CARDINALS = (
    "one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"


def _make_fixed_formatter(symbols: Sequence[str]) -> NumberFormatter:
    """Numbers outside `symbols` fall back to decimal digits."""
    return lambda number: symbols[number - 1] if 0 < number <= len(symbols) else str(number)


def _make_cyclic_formatter(symbols: str) -> NumberFormatter:
    return lambda number: symbols[(number - 1) % len(symbols)]


def _make_alphabetic_formatter(letters: str) -> NumberFormatter:
    """The sequence is a to z, then aa, bb and so on."""

    def format_alphabetic(number: int) -> str:
        cycle_count, index = divmod((number - 1) % _MAX_ALPHABETIC_NUMBER, len(letters))
        return letters[index] * (cycle_count + 1)

    return format_alphabetic


def _make_positional_formatter(digit_symbols: str) -> NumberFormatter:
    """Each decimal digit is replaced separately: 10 is 일영."""
    translation = str.maketrans(digits, digit_symbols)
    return lambda number: str(number).translate(translation)


def _make_additive_formatter(unit_symbols: str, ten_symbol: str) -> NumberFormatter:
    """Numbers from 1 to 99 are written with a symbol for ten: 21 is 이십일."""
    tens_prefixes = ["", ten_symbol, *(unit + ten_symbol for unit in unit_symbols[1:])]
    return _make_fixed_formatter([prefix + unit for prefix in tens_prefixes for unit in ["", *unit_symbols]][1:])


def _expand_range(first: str, last: str) -> str:
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


def _format_roman(number: int) -> str:
    numeral, remainder = "", number % 4000
    for value, symbol in _ROMAN_SYMBOLS.items():
        count, remainder = divmod(remainder, value)
        numeral += symbol * count
    return numeral


def _format_ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


# A key lists one number format's names in WordprocessingML, OWPML and DrawingML.
_FORMATTERS_BY_ALIASES: dict[str, NumberFormatter] = {
    "none": lambda _: "",
    "decimalZero": "{:02}".format,
    "ordinal": _format_ordinal,
    "cardinalText": _make_fixed_formatter(_CARDINALS.title().split()),
    "ordinalText": _make_fixed_formatter(_ORDINALS.title().split()),
    "upperRoman ROMAN_CAPITAL romanUc": _format_roman,
    "lowerRoman ROMAN_SMALL romanLc": lambda number: _format_roman(number).lower(),
    "upperLetter LATIN_CAPITAL alphaUc": _make_alphabetic_formatter(ascii_uppercase),
    "lowerLetter LATIN_SMALL alphaLc": _make_alphabetic_formatter(ascii_lowercase),
    "decimalEnclosedCircle decimalEnclosedCircleChinese CIRCLED_DIGIT circleNum": _make_fixed_formatter(
        _expand_range("①", "⑳") + _expand_range("㉑", "㉟") + _expand_range("㊱", "㊿")
    ),
    "decimalEnclosedParen": "({})".format,
    "decimalEnclosedFullstop": "{}.".format,
    "ganada HANGUL_SYLLABLE": _make_cyclic_formatter(
        "가나다라마바사아자차카타파하거너더러머버서어저처커터퍼허고노도로모보소오조초코토포호"
    ),
    "chosung HANGUL_JAMO": _make_cyclic_formatter("ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ"),
    "CIRCLED_HANGUL_SYLLABLE": _make_cyclic_formatter(_expand_range("㉮", "㉻")),
    "CIRCLED_HANGUL_JAMO": _make_cyclic_formatter(_expand_range("㉠", "㉭")),
    "CIRCLED_LATIN_CAPITAL": _make_cyclic_formatter(_expand_range("Ⓐ", "Ⓩ")),
    "CIRCLED_LATIN_SMALL": _make_cyclic_formatter(_expand_range("ⓐ", "ⓩ")),
    "CIRCLED_IDEOGRAPH ideographEnclosedCircle": _make_fixed_formatter(_expand_range("㊀", "㊉")),
    "koreanCounting HANGUL_PHONETIC": _make_additive_formatter("일이삼사오육칠팔구", "십"),
    "koreanDigital": _make_positional_formatter("영일이삼사오육칠팔구"),
    "koreanDigital2 ideographDigital": _make_positional_formatter("〇一二三四五六七八九"),
    "koreanLegal": _make_fixed_formatter("하나 둘 셋 넷 다섯 여섯 일곱 여덟 아홉 열".split()),
    "IDEOGRAPH chineseCounting japaneseCounting": _make_additive_formatter("一二三四五六七八九", "十"),
    "DECAGON_CIRCLE": _make_cyclic_formatter("갑을병정무기경신임계"),
    "DECAGON_CIRCLE_HANJA ideographTraditional": _make_cyclic_formatter("甲乙丙丁戊己庚辛壬癸"),
}
_FORMATTERS = {name: formatter for aliases, formatter in _FORMATTERS_BY_ALIASES.items() for name in aliases.split()}


def format_list_number(number: int, number_format: str) -> str:
    """An unknown `number_format` falls back to decimal digits."""
    return _FORMATTERS.get(number_format, str)(number)


@dataclass(frozen=True, kw_only=True)
class NumberingLevel:
    template: str = ""  # %1 is the placeholder for the number at depth 0.
    number_format: str = ""
    start: int = 1
    restart_depth: int = MAX_LEVEL_COUNT  # Only an item at a depth less than this restarts the level.
    is_legal: bool = False  # Legal numbering renders every level in digits: "Section 1.01" under "Article I".


_DEFAULT_LEVEL = NumberingLevel()


class ListCounter:
    """Tracks the current number at each depth of each list in a document."""

    def __init__(self) -> None:
        self._numbers_by_list: defaultdict[str, dict[int, int]] = defaultdict(dict)

    def restart_level(self, list_id: str, depth: int, start: int) -> None:
        self._numbers_by_list[list_id][depth] = start - 1

    def generate_label(self, list_id: str, levels: Mapping[int, NumberingLevel], depth: int) -> str:
        """Advance the list by one item at `depth`, and return that item's label."""
        numbers = self._numbers_by_list[list_id]
        item_level = levels.get(depth, _DEFAULT_LEVEL)
        for ancestor_depth, level in levels.items():
            if ancestor_depth < depth:  # A skipped level consumes its first number.
                numbers.setdefault(ancestor_depth, level.start)
        for nested_depth in list(numbers):
            if depth < min(nested_depth, levels.get(nested_depth, _DEFAULT_LEVEL).restart_depth):
                del numbers[nested_depth]
        numbers[depth] = numbers.get(depth, item_level.start - 1) + 1

        def format_placeholder(match: re.Match[str]) -> str:
            placeholder_depth = int(match[1]) - 1
            level = levels.get(placeholder_depth, _DEFAULT_LEVEL)
            is_decimal = item_level.is_legal and level.number_format != "decimalZero"
            number = numbers.get(placeholder_depth, level.start)
            return format_list_number(number, "decimal" if is_decimal else level.number_format)

        return _LEVEL_PLACEHOLDER.sub(format_placeholder, item_level.template)
