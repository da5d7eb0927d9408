"""Patterns for the clauses, list items and table rows of a provision, and sentence splitting."""

import re
from collections.abc import Iterable, Iterator

CLAUSE = re.compile(r"[①-⑳㉑-㉟]")
ITEM = re.compile(r"(?:[-•·○●◦▪■□※*]|\d{1,4}(?:의\d+)?[.)]|[가나다라마바사아자차카타파하a-z][.)]|\(\w{1,3}\)) ")
EXCEPTION = re.compile(
    r"\W*(?:다만|단,|단 |그러나|예외|그렇지만|(?:however|but|except|exceptions?|unless|provided|only if)\b)",
    re.IGNORECASE,
)
AMENDMENT_NOTE = re.compile(r"[<\[(](?:전문|본조|제목)? ?(?:개정|신설)[^<>\[\]()]{0,400}[>\])]|삭제 ?<[\d. ]+>")
DEFINITION = re.compile(r"[\"“]([^\"“”\n]{1,40})[\"”](?:이?란 |이?라 함은| means )")
PAGE_LEADER = re.compile(
    r"(?<![.·…‥⋯ㆍ_ -]) ?(?:[.·‥ㆍ_-] ?){3,400}(?:\d{1,4}|[ivx]{1,5})$|(?<![…⋯]) ?[…⋯]{1,400} ?\d{1,4}$"
)
_SENTENCE_END = re.compile(r"(?:[^\d\s][.?!][\"”’)]?|[>\]])[⁰¹²³⁴-⁹⁾]*$")
_SENTENCE_BREAK = re.compile(r"(?<=[가-힣)]\.) (?![<\[])|(?<=[a-z)\d”\"][.?!]) (?=[A-Z“\"])")


def is_table_row(line: str) -> bool:
    return line.startswith("| ")


def has_sentence_ending(line: str) -> bool:
    """A closing bracket also counts, because an amendment note follows the full stop."""
    return bool(_SENTENCE_END.search(line[-8:]))


def format_table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "¦") for cell in cells) + " |"


def split_sentences(line: str) -> list[str]:
    return [line[start:end] for start, end in find_sentence_spans(line)]


def find_sentence_spans(line: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offset of each sentence. A table row is a single sentence."""
    start, marker = 0, ITEM.match(line)
    for separator in () if is_table_row(line) else _SENTENCE_BREAK.finditer(line, marker.end() if marker else 0):
        yield start, separator.start()
        start = separator.end()
    if line:
        yield start, len(line)
