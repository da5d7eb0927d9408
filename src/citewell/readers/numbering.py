"""Parses the label that starts a division, an article or an annex, and distinguishes it from a reference."""

import re
from dataclasses import dataclass
from typing import Literal

from citewell.text.dates import find_dates
from citewell.text.references import ARTICLE_NUMBER
from citewell.text.sentences import CLAUSE

type LabelKind = Literal["division", "article", "addenda", "annex"]

DIVISION_NAMES = ("편", "part", "장", "chapter", "절", "관")  # from the outermost to the innermost
MAX_TITLE_CHARS = 60
MAX_NUMBER_DIGITS = 9

OUTLINE_NUMBER = re.compile(r"^(?:\d{1,2}|[IVX]+)[.)] (?=\S)")
KOREAN_DIVISION_NUMBER = re.compile(r"제 ?\d+ ?([편장절관])(?:의 ?\d+)?")

_DIVISION = re.compile(rf"{KOREAN_DIVISION_NUMBER.pattern}(?!\w)|(?i:(part|chapter)) (?:\d+|[IVXL]+)\b")
_ADDENDA = re.compile(r"(?:부 ?칙|附 ?則)((?: ?[(<\[〈].{0,120}[)>\]〉])?)")
_ANNEX = re.compile(
    r"([\[<【(〔])? ?(별 ?표|별 ?지|별 ?첨) ?제? ?(\d+(?:의\d+)?)? ?호? ?(?:서식)? ?(?(1)[\]>】)〕]|(?!\w| ?\d))"
)
# Unlike a reference, a label may have a space before its branch number: 제19조 의2.
_KOREAN_ARTICLE = re.compile(rf"{ARTICLE_NUMBER}(?:(?<=조) 의 ?\d{{1,{MAX_NUMBER_DIGITS}}}(?!\d))?")
_ENGLISH_ARTICLE = re.compile(r"(?:(?i:(article|section)) |(§) ?)(\d+(?:\.\d+)*[a-zA-Z]?|[IVXL]+)\b(?!\.\d)")
_DECIMAL_ARTICLE = re.compile(r"(\d{1,2}(?:\.\d{1,2})+)\.? (?=[A-Z가-힣(])")

_BRACKETED_TITLE = re.compile(r" ?(?:[(（]((?:[^()（）]|\([^()]*\))+)[)）]|【([^】]+)】|\[([^\]]+)\])")
_ENGLISH_TITLE_START = re.compile(r"$|[.:]$|[.:]? (?:[-–—] )?\(?[A-Z]")
_DELETED_OR_OMITTED = re.compile(r" ?[<(]?(?:삭 ?제|생 ?략)")
# Text that continues a sentence after an article's number, which makes the number a reference.
_REFERENCE_SUFFIX = re.compile(
    r"[,ㆍ·~]|(?:에|의|를|을|는|은|와|과|가|이|로|으로|부터|까지|중|도|만)(?:[가-힣]{0,2})(?!\w)"
    r"| (?:및|또는|내지|부터|중|등|의|에|단서|본문|전단|후단|각 ?호|각 ?항|참조|규정|위반|소정)"
    r"(?:[에의을를은는과와중도]\w?)?(?!\w)"
    r"| ?제? ?\d+ ?[항호]"
)
_SENTENCE_END = re.compile(r"(?:[.;:,]|[한된있없는이]다|[함됨음])$")
_TITLE_SEPARATORS = " .:-–—"


@dataclass(frozen=True, kw_only=True)
class ProvisionLabel:
    """The first line of a provision or division, parsed."""

    kind: LabelKind
    key: str
    title: str = ""
    body: str = ""
    rank: int = 0  # a division's index in DIVISIONS


def parse_label(line: str, *, is_heading: bool, previous_key: str) -> ProvisionLabel | None:
    """`previous` is the previous article's key: a bare number starts an article only if it continues the sequence."""
    if match := _ADDENDA.fullmatch(line):
        return ProvisionLabel(kind="addenda", key=_build_addenda_key(match[1]), title=line)
    if match := _ANNEX.match(line):
        remainder = line[match.end() :]
        if is_heading or _is_title(remainder):
            key = f"{match[2].replace(' ', '')} {match[3] or ''}".strip()
            return ProvisionLabel(kind="annex", key=key, title=remainder.strip())
    elif match := _DIVISION.match(line):
        if is_heading or _is_title(line[match.end() :]):
            return ProvisionLabel(kind="division", key=line, rank=DIVISION_NAMES.index((match[1] or match[2]).lower()))
    elif match := _KOREAN_ARTICLE.match(line):
        if article_key := _build_korean_article_key(match[0]):
            return _parse_korean_article(article_key, line[match.end() :], is_heading, previous_key)
    elif match := _ENGLISH_ARTICLE.match(line):
        remainder = line[match.end() :]
        if is_heading or _ENGLISH_TITLE_START.match(remainder):
            return _parse_article(f"{(match[1] or match[2]).title()} {match[3]}", remainder, is_heading)
    elif (match := _DECIMAL_ARTICLE.match(line)) and (is_heading or _is_successor(match[1], previous_key)):
        return _parse_article(match[1], line[match.end() :], is_heading)
    return None


def extract_numbers(key: str) -> list[int]:
    return [int(digits) for digits in re.findall(rf"\d{{1,{MAX_NUMBER_DIGITS}}}", key)]


def _build_addenda_key(annotation: str) -> str:
    """Addenda are identified by the number of the amending act, or else by its date."""
    if act_number := re.search(r"제 ?(\d+) ?호", annotation):
        return f"부칙 제{act_number[1]}호"
    dates = find_dates(annotation)
    return f"부칙 {dates[0].isoformat()}" if dates else "부칙"


def _build_korean_article_key(article_number: str) -> str | None:
    if any(len(digits) > MAX_NUMBER_DIGITS for digits in re.findall(r"\d+", article_number)):
        return None
    number, *branch = extract_numbers(article_number)
    return f"제{number}조의{branch[0]}" if branch else f"제{number}조"


def _parse_korean_article(key: str, remainder: str, is_heading: bool, previous_key: str) -> ProvisionLabel | None:
    if match := _BRACKETED_TITLE.match(remainder):
        body = remainder[match.end() :]
        # In "(목적)이 규칙은", 이 is the first word of the body and not a particle.
        if _REFERENCE_SUFFIX.match(body) and not is_heading and not body.startswith("이 "):
            return None
        return ProvisionLabel(
            kind="article", key=key, title=(match[1] or match[2] or match[3]).strip(), body=body.strip()
        )
    if _REFERENCE_SUFFIX.match(remainder) or remainder[:1].isalpha():
        return None
    if _DELETED_OR_OMITTED.match(remainder):
        return ProvisionLabel(kind="article", key=key, body=remainder.strip())
    if (
        is_heading
        or _is_successor(key, previous_key)
        or CLAUSE.match(remainder.strip())
        or (remainder and _is_title(remainder))
    ):
        return _parse_article(key, remainder, is_heading)
    return None


def _parse_article(key: str, remainder: str, is_heading: bool) -> ProvisionLabel:
    text = remainder.lstrip(_TITLE_SEPARATORS)
    if match := _BRACKETED_TITLE.fullmatch(text):
        return ProvisionLabel(kind="article", key=key, title=match[1] or match[2] or match[3])
    if is_heading or (_is_title(" " + text) and not CLAUSE.match(text)):
        return ProvisionLabel(kind="article", key=key, title=text)
    return ProvisionLabel(kind="article", key=key, body=text)


def _is_title(remainder: str) -> bool:
    text = remainder.lstrip(_TITLE_SEPARATORS)
    is_sentence = text[:1].islower() or _SENTENCE_END.search(text) or _REFERENCE_SUFFIX.match(remainder)
    return len(text) <= MAX_TITLE_CHARS and not is_sentence


def _is_successor(key: str, previous_key: str) -> bool:
    """5.3, 5.2.1 and 6.1 are successors of 5.2. Branch numbers start at 2, so 제5조의2 is a successor of 제5조."""
    is_korean = key.startswith("제")
    numbers = extract_numbers(key)
    previous_numbers = extract_numbers(previous_key) if previous_key.startswith("제") == is_korean else []
    if not previous_numbers:
        return numbers[-1] == 1
    for index, (number, previous_number) in enumerate(zip(numbers, [*previous_numbers, 0], strict=False)):
        if number != previous_number:
            is_first_branch = is_korean and index > 0 and (previous_number, number) == (0, 2)
            is_next = number == previous_number + 1 or is_first_branch
            return is_next and all(subnumber == 1 for subnumber in numbers[index + 1 :])
    return False
