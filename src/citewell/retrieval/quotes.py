"""Extracts the quote that a reply shows from a passage."""

from citewell.text.passages import Statement, parse_statements

MAX_QUOTE_CHARS = 600
ELLIPSIS = "…"

type Span = tuple[int, int]


def extract_quote(passage: str, start: int, end: int | None = None) -> str:
    """Quote the statements at `start` with their leads and exceptions; without `end`, also the neighbours that fit.

    Each line is verbatim. A line that is only ELLIPSIS marks omitted text.
    """
    if not passage or (end is None and len(passage) <= MAX_QUOTE_CHARS):
        return passage
    statements = parse_statements(passage)
    first = next((index for index, statement in enumerate(statements) if statement.end > start), len(statements) - 1)
    selected = _find_required_statements(statements, first)
    if len(_render_statements(passage, statements, selected)) > MAX_QUOTE_CHARS:
        spans = [
            (start if index == first else statements[index].start, statements[index].end) for index in sorted(selected)
        ]
        return _truncate_spans(passage, spans)
    following = [index for index in range(first + 1, len(statements)) if end is None or statements[index].start < end]
    for neighbours in (following, range(first - 1, -1, -1) if end is None else ()):
        for index in neighbours:
            extended = selected | _find_required_statements(statements, index)
            if len(_render_statements(passage, statements, extended)) > MAX_QUOTE_CHARS:
                break
            selected = extended
    return _render_statements(passage, statements, selected)


def _find_required_statements(statements: list[Statement], index: int) -> set[int]:
    """A statement is misleading without its rule, its leads and the exceptions to any of them."""
    rules = set()
    current: int | None = index
    while current is not None:
        rules.add(statements[current].rule_index)
        current = statements[statements[current].rule_index].lead_index
    return {index for index, statement in enumerate(statements) if statement.rule_index in rules}


def _render_statements(passage: str, statements: list[Statement], selected: set[int]) -> str:
    spans = [(statements[index].start, statements[index].end) for index in sorted(selected)]
    # A truncated list or table must not look complete.
    is_truncated = any(statement.lead_index in selected for statement in statements[max(selected) + 1 :])
    return _join_spans(passage, spans) + (f"\n{ELLIPSIS}" if is_truncated else "")


def _join_spans(passage: str, spans: list[Span]) -> str:
    text, previous_end = "", spans[0][0]
    for start, end in spans:
        gap = passage[previous_end:start]
        text += (f"\n{ELLIPSIS}\n" if gap.strip() else gap) + passage[start:end]
        previous_end = end
    return text


def _truncate_spans(passage: str, spans: list[Span]) -> str:
    """Truncate the longest statements to the same length, so that an exception still appears."""
    for max_chars in range(MAX_QUOTE_CHARS, 0, -10):
        text = _join_spans(passage, [(start, min(end, start + max_chars)) for start, end in spans])
        if len(text) < MAX_QUOTE_CHARS - 1:
            break
    return f"{text[: MAX_QUOTE_CHARS - 2]}\n{ELLIPSIS}"
