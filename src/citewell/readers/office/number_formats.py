"""Renders a spreadsheet cell's value under its number format code."""

import operator
import re
from calendar import day_name, month_name
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

type _Tokens = tuple[str, ...]

_ISO_DATE_FORMAT = "yyyy-mm-dd"
_KOREAN_DATE_FORMAT = 'yyyy"년" mm"월" dd"일"'

# Format codes that files reference only by numFmtId. Locale-dependent ids have their Korean form.
BUILT_IN_FORMATS = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??"},
    **{15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss"},
    **{22: f"{_ISO_DATE_FORMAT} h:mm", 32: 'h"시" mm"분"', 33: 'h"시" mm"분" ss"초"'},
    **{45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss"},
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00"),
    **dict.fromkeys((14, 30, 34, 35, 52, 53, 55, 56), _ISO_DATE_FORMAT),
    **dict.fromkeys((27, 31, 36, 50, 57), _KOREAN_DATE_FORMAT),
    **dict.fromkeys((28, 29, 51, 54, 58), "mm-dd"),
}

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|G/표준|AM/PM|A/P|E[+-]|y+|m+|d+|h+|s+|a{3,4}|.', re.IGNORECASE)
_CONDITION_TOKEN = re.compile(r"\[(<=|>=|<>|<|>|=) ?(-?\d+\.?\d*)\]")
_DATETIME_TOKEN = re.compile(r"[ymdhs]+|aaaa?|am/pm|a/p|\[(?:h+|m+|s+)\]")
_DIGIT_PLACEHOLDERS = ("0", "#", "?")
_GENERAL_TOKENS = ("general", "g/표준", "@")
_NEGATIVE_SIGN_TOKENS = frozenset({"-", "\\-", "(", "\\("})
_SYSTEM_DATE_TOKENS = frozenset({"[$-F800]", "[$-x-sysdate]"})
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MAX_SERIAL_DAYS = 2_957_000  # Keeps both date systems within the year 9999.
_DECIMAL_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)  # Enough precision to quantise any float.


@dataclass(frozen=True, kw_only=True)
class _Condition:
    comparison: str
    operand: float

    def is_satisfied(self, value: float) -> bool:
        return _COMPARISONS[self.comparison](value, self.operand)


@dataclass(frozen=True, kw_only=True)
class _FormatSection:
    """One of the semicolon-separated sections of a format code: positive, negative, zero and text by default."""

    tokens: _Tokens
    condition: _Condition | None
    is_datetime: bool


def format_number(value: float, format_code: str, *, is_1904_date_system: bool = False) -> str:
    if not format_code:
        return _format_general(value)
    section, is_sign_required = _select_section(_parse_format_code(format_code), value)
    if section.is_datetime:
        if 0 <= value < _MAX_SERIAL_DAYS:
            return _format_datetime(value, section.tokens, is_1904_date_system=is_1904_date_system)
        return _format_general(value)
    text = _format_magnitude(abs(value), section.tokens)
    return f"-{text}" if value < 0 and is_sign_required and re.search("[1-9]", text) else text


def format_text(text: str, format_code: str) -> str:
    sections = _parse_format_code(format_code)
    tokens = sections[-1].tokens if len(sections) == 4 or "@" in sections[-1].tokens else ("@",)
    return "".join(text if token.lower() in _GENERAL_TOKENS else _render_literal(token) for token in tokens)


@lru_cache(maxsize=1024)
def _parse_format_code(format_code: str) -> tuple[_FormatSection, ...]:
    token_groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(format_code):
        if token == ";":
            token_groups.append([])
        else:
            token_groups[-1].append(token)
    return tuple(map(_parse_section, token_groups))


def _parse_section(tokens: list[str]) -> _FormatSection:
    match = next(filter(None, map(_CONDITION_TOKEN.fullmatch, tokens)), None)
    return _FormatSection(
        tokens=tuple(tokens),
        condition=_Condition(comparison=match[1], operand=float(match[2])) if match else None,
        is_datetime=any(_DATETIME_TOKEN.fullmatch(token.lower()) for token in tokens),
    )


def _select_section(sections: tuple[_FormatSection, ...], value: float) -> tuple[_FormatSection, bool]:
    """Return the section that applies to `value`, and whether the caller must add the minus sign."""
    if any(section.condition for section in sections):
        candidates = (section for section in sections if not section.condition or section.condition.is_satisfied(value))
        section = next(candidates, _parse_format_code("General")[0])
        return section, _NEGATIVE_SIGN_TOKENS.isdisjoint(section.tokens[:3])
    numeric_sections = [sections[0], *(section for section in sections[1:3] if "@" not in section.tokens)]
    index = 1 if value < 0 else 2 if value == 0 else 0
    return (numeric_sections[index], False) if index < len(numeric_sections) else (numeric_sections[0], True)


def _render_literal(token: str) -> str:
    """Unquote or unescape `token`. Padding, fill, colour and condition tokens render as nothing."""
    if token.startswith("[$"):  # [$symbol-locale]
        return token[2:-1].partition("-")[0]
    if len(token) == 1:
        return token
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": "", "[": ""}.get(token[0], token)


def _format_general(value: float) -> str:
    return format(Decimal(f"{value:.15g}" if abs(value) >= 1e9 else f"{value:.10g}"), "f")


def _format_magnitude(value: float, tokens: _Tokens) -> str:
    """Format a non-negative `value`. The digit pattern is `tokens[start:end]`; the tokens around it are literals."""
    digit_indices = [index for index, token in enumerate(tokens) if token in _DIGIT_PLACEHOLDERS]
    if not digit_indices:
        return "".join(
            _format_general(value) if token.lower() in _GENERAL_TOKENS else _render_literal(token) for token in tokens
        )
    start, end = digit_indices[0], digit_indices[-1] + 1
    if start and tokens[start - 1] == ".":
        start -= 1
    pattern = tokens[start:end]
    if "/" in tokens[start : end + 1]:
        while end < len(tokens) and (tokens[end] == "/" or tokens[end].isdecimal()):
            end += 1
        numeral = _format_fraction(value, "".join(tokens[start:end]))
    elif any(token.upper() in ("E+", "E-") for token in pattern):
        mantissa_pattern = re.split("[Ee]", "".join(pattern))[0]
        numeral = f"{value:.{len(mantissa_pattern.partition('.')[2])}E}"
    else:
        # Each trailing comma divides by 1,000, and each percent sign multiplies by 100.
        suffix = "".join(tokens[end:])
        comma_count = len(suffix) - len(suffix.lstrip(","))
        end += comma_count
        numeral = _format_decimal(Decimal(f"{value:.15g}").scaleb(2 * tokens.count("%") - 3 * comma_count), pattern)
    return "".join([*map(_render_literal, tokens[:start]), numeral, *map(_render_literal, tokens[end:])])


def _format_decimal(value: Decimal, pattern: _Tokens) -> str:
    point_index = pattern.index(".") if "." in pattern else len(pattern)
    integer_pattern = pattern[:point_index]
    fraction_pattern = [token for token in pattern[point_index:] if token in _DIGIT_PLACEHOLDERS]
    rounded_value = _DECIMAL_CONTEXT.quantize(value, Decimal(1).scaleb(-len(fraction_pattern)))
    integer_part, _, fraction_part = format(rounded_value, "f").partition(".")
    integer_part = integer_part.lstrip("0").zfill(integer_pattern.count("0"))
    fraction_part = fraction_part.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    if "," in integer_pattern:
        integer_part = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", integer_part)
    else:
        integer_part = _fill_placeholders(integer_part, integer_pattern)
    return f"{integer_part}.{fraction_part}" if fraction_part else integer_part


def _fill_placeholders(digits: str, pattern: _Tokens) -> str:
    """Assign `digits` to the placeholders from the right, keeping the literals between them, as in 000-0000."""
    remaining_digits = list(digits)
    reversed_output = []
    for token in reversed(pattern):
        if token not in _DIGIT_PLACEHOLDERS:
            reversed_output.append(_render_literal(token))
        elif remaining_digits:
            reversed_output.append(remaining_digits.pop())
        elif token == "0":
            reversed_output.append(token)
    return "".join([*remaining_digits, *reversed(reversed_output)])


def _format_fraction(value: float, pattern: str) -> str:
    numerator_pattern, _, denominator_pattern = pattern.partition("/")
    integer_part = int(value) if " " in numerator_pattern else 0
    remainder = value - integer_part
    if denominator_pattern.isdecimal() and (denominator := int(denominator_pattern)):
        numerator = round(remainder * denominator)
    else:
        max_denominator = 10 ** len(denominator_pattern or "?") - 1
        numerator, denominator = Fraction(remainder).limit_denominator(max_denominator).as_integer_ratio()
    if numerator % denominator == 0:
        return str(integer_part + numerator // denominator)
    return f"{integer_part or ''} {numerator}/{denominator}".strip()


def _format_datetime(serial_days: float, tokens: _Tokens, *, is_1904_date_system: bool) -> str:
    if not _SYSTEM_DATE_TOKENS.isdisjoint(tokens):  # The output must not depend on the system locale.
        tokens = _parse_format_code(_ISO_DATE_FORMAT)[0].tokens
    total_seconds = round(serial_days * _SECONDS_PER_UNIT["d"])
    # The 1900 date system counts 29 February 1900, which did not exist, as day 60.
    epoch = datetime(1904, 1, 1) if is_1904_date_system else datetime(1899, 12, 30 if serial_days > 60 else 31)
    timestamp = epoch + timedelta(seconds=total_seconds)

    codes = {index: token.lower() for index, token in enumerate(tokens) if _DATETIME_TOKEN.fullmatch(token.lower())}
    padded_units = ["", *(code.strip("[")[0] for code in codes.values()), ""]
    names = _get_datetime_names(timestamp, is_korean=any(token.endswith(("412]", "ko-KR]")) for token in tokens))
    is_12_hour_clock = any("/" in code for code in codes.values())
    hour = (timestamp.hour - 1) % 12 + 1 if is_12_hour_clock else timestamp.hour

    output = list(map(_render_literal, tokens))
    for position, (index, code) in enumerate(codes.items()):
        if code in names:
            output[index] = names[code]
        elif code[0] == "[":  # Elapsed time, such as [h].
            output[index] = str(total_seconds // _SECONDS_PER_UNIT[code[1]]).zfill(len(code) - 2)
        elif code[0] == "y":
            output[index] = str(timestamp.year)[-2 if len(code) < 3 else 0 :]
        else:
            # "m" means minutes after an hour code or before a second code, and the month otherwise.
            is_minute = padded_units[position] == "h" or padded_units[position + 2] == "s"
            minute_or_month = timestamp.minute if is_minute else timestamp.month
            values = {"m": minute_or_month, "d": timestamp.day, "h": hour, "s": timestamp.second}
            output[index] = str(values[code[0]]).zfill(min(2, len(code)))
    return "".join(output)


def _get_datetime_names(timestamp: datetime, *, is_korean: bool) -> dict[str, str]:
    """Map each non-numeric date or time code to its text."""
    korean_weekday, english_weekday = "월화수목금토일"[timestamp.weekday()], day_name[timestamp.weekday()]
    month, is_afternoon = month_name[timestamp.month], timestamp.hour >= 12
    return {
        "aaa": korean_weekday,
        "aaaa": f"{korean_weekday}요일",
        "ddd": korean_weekday if is_korean else english_weekday[:3],
        "dddd": f"{korean_weekday}요일" if is_korean else english_weekday,
        "mmm": month[:3],
        "mmmm": month,
        "mmmmm": month[0],
        "am/pm": (("오전", "오후") if is_korean else ("AM", "PM"))[is_afternoon],
        "a/p": "P" if is_afternoon else "A",
    }
