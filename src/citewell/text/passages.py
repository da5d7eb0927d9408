"""Splits a provision into self-contained pieces of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from citewell.text.sentences import EXCEPTION, ITEM, find_sentence_spans, is_table_row

MAX_PASSAGE_CHARS = 2000


@dataclass(frozen=True, kw_only=True)
class Statement:
    """A sentence, list item or table row. Indices refer to the list that `parse_statements` returns."""

    start: int
    end: int
    rule_index: int  # its own index or, for an exception (다만 …), the index of the statement that it limits
    lead_index: int | None  # the index of its table's header, or of the rule that introduces its list


@dataclass(frozen=True, kw_only=True)
class TextPiece:
    start: int
    end: int
    text: str  # prefixed with the lead if the piece starts inside a list or table


def parse_statements(text: str) -> list[Statement]:
    statements: list[Statement] = []
    introduction_index: int | None = None
    header_index: int | None = None
    offset = 0
    for line in text.split("\n"):
        is_row = is_table_row(line)
        is_item = is_row or bool(ITEM.match(line))
        header_index = header_index if is_row else None
        lead_index = header_index if header_index is not None else introduction_index if is_item else None
        for start, end in find_sentence_spans(line):
            rule_index = len(statements)
            if statements and not is_row and EXCEPTION.match(line, start):
                previous = statements[-1]
                # An exception on its own line after a list or table limits the whole list or table.
                list_lead_index = previous.lead_index if start == 0 and not is_item else None
                rule_index = previous.rule_index if list_lead_index is None else list_lead_index
            statements.append(
                Statement(start=offset + start, end=offset + end, rule_index=rule_index, lead_index=lead_index)
            )
        if is_row and header_index is None:
            header_index = len(statements) - 1
        elif line and not is_item:
            introduction_index = statements[-1].rule_index
        offset += len(line) + 1
    return statements


def split_passages(text: str) -> list[str]:
    return [piece.text for piece in split_text(text, lambda passage: len(passage) <= MAX_PASSAGE_CHARS)]


def split_text(text: str, is_within_limit: Callable[[str], bool]) -> Iterator[TextPiece]:
    """Cover `text` with pieces within the limit. An exception stays with its rule if the limit allows."""
    if is_within_limit(text) or text.isspace():
        yield TextPiece(start=0, end=len(text), text=text)
        return
    statements = parse_statements(text)
    rule_indices = [index for index, statement in enumerate(statements) if statement.rule_index == index]
    pending: TextPiece | None = None
    for rule_index, next_rule_index in pairwise([*rule_indices, len(statements)]):
        rule = statements[rule_index]
        end = statements[next_rule_index - 1].end
        if pending and is_within_limit(extended_text := pending.text + text[pending.end : end]):
            pending = TextPiece(start=pending.start, end=end, text=extended_text)
            continue
        if pending:
            yield pending
        prefix = (
            ""
            if rule.lead_index is None
            else text[statements[rule.lead_index].start : statements[rule.lead_index].end] + "\n"
        )
        if not is_within_limit(prefix * 2):  # a lead may use half of a piece, which keeps the output size linear
            prefix = ""
        *complete_pieces, pending = _bisect_span(text, rule.start, end, prefix, is_within_limit)
        yield from complete_pieces
    if pending:
        yield pending


def _bisect_span(
    text: str, start: int, end: int, prefix: str, is_within_limit: Callable[[str], bool]
) -> Iterator[TextPiece]:
    """Halve the span recursively, at a space if there is one near the middle."""
    if end - start < 2 or is_within_limit(prefix + text[start:end]):
        yield TextPiece(start=start, end=end, text=prefix + text[start:end])
        return
    middle = (start + end) // 2
    space_index = text.rfind(" ", (start + middle) // 2 + 1, middle + 1)
    left_end, right_start = (space_index, space_index + 1) if space_index > 0 else (middle, middle)
    yield from _bisect_span(text, start, left_end, prefix, is_within_limit)
    yield from _bisect_span(text, right_start, end, prefix, is_within_limit)
