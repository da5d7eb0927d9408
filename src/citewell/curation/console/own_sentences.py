"""Finds the sentences of a provision that a quote rests on, so that an edit elsewhere in it can be recognised."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from citewell.text.normalization import compute_revision, extract_alphanumerics
from citewell.text.passages import Statement, parse_statements
from citewell.text.sentences import AMENDMENT_NOTE, CLAUSE, EXCEPTION, ITEM

_LEADING_NUMBER = re.compile(rf"^(?:{CLAUSE.pattern} ?|{ITEM.pattern})")
# A sentence with this wording can limit any paragraph of its provision, wherever it stands.
_OVERRIDING_WORDING = re.compile(
    r"불구하고|적용(?:하지|되지) (?:아니|않)|\b(?:notwithstanding|regardless of|(?:does|do|shall|will) not apply)\b",
    re.IGNORECASE,
)
_PARAGRAPH_REFERENCE = re.compile(r"제\d+항|전항|\b(?:paragraph|subsection) \(?\w\b|\bthe above\b", re.IGNORECASE)


def find_unchanged_sentences(old_text: str, new_text: str, quote: str) -> list[str] | None:
    """Return the quote's own sentences in `new_text`, or None unless they equal those in `old_text`."""
    old_sentences, new_sentences = find_own_sentences(old_text, quote), find_own_sentences(new_text, quote)
    is_unchanged = list(map(_digest_sentence, old_sentences)) == list(map(_digest_sentence, new_sentences))
    return new_sentences if new_sentences and is_unchanged else None


def find_own_sentences(text: str, quote: str) -> list[str]:
    """Return the sentences that contain `quote`, with their leads, items and exceptions, in order."""
    statements = parse_statements(text)
    sentences = [text[statement.start : statement.end] for statement in statements]
    rule_indices = {statements[index].rule_index for index in _locate_quote(sentences, quote)}
    if not rule_indices:
        return []
    parent_indices = _find_parent_indices(statements, sentences)
    for index, parent_index in enumerate(parent_indices):  # a quoted lead includes its items
        if parent_index in rule_indices:
            rule_indices.add(statements[index].rule_index)
    for index in reversed(range(len(statements))):
        if index in rule_indices and (parent_index := parent_indices[index]) is not None:
            rule_indices.add(statements[parent_index].rule_index)
    if any(_PARAGRAPH_REFERENCE.search(sentences[index]) for index in rule_indices):
        rule_indices.update(range(max(rule_indices)))  # it continues an earlier paragraph
    return [
        sentence
        for statement, sentence in zip(statements, sentences, strict=True)
        if statement.rule_index in rule_indices or _is_general_exception(sentence)
    ]


def _locate_quote(sentences: Sequence[str], quote: str) -> Iterator[int]:
    """Yield the index of each sentence that overlaps an occurrence of `quote`."""
    if not (pattern := re.escape(extract_alphanumerics(quote))):
        return
    texts = list(map(extract_alphanumerics, sentences))
    offsets = [0, *accumulate(map(len, texts))]
    for match in re.finditer(pattern, "".join(texts)):
        yield from (
            index for index in range(len(texts)) if offsets[index] < match.end() and match.start() < offsets[index + 1]
        )


def _find_parent_indices(statements: Sequence[Statement], sentences: Sequence[str]) -> list[int | None]:
    """A statement's parent is its enclosing list item, or else its lead. Marker styles give the nesting."""
    parent_indices: list[int | None] = []
    open_items: dict[str, int] = {}  # by marker style, outermost first
    for index, (statement, sentence) in enumerate(zip(statements, sentences, strict=True)):
        if statement.lead_index is None and CLAUSE.match(sentence):
            open_items.clear()
        if not (marker := ITEM.match(sentence)):
            parent_indices.append(statement.lead_index)
            continue
        style = re.sub(r"[가-힣a-z]", "a", re.sub(r"\d+(?:의\d+)?", "1", marker[0]))
        if any(statements[item].lead_index != statement.lead_index for item in open_items.values()):
            open_items.clear()
        while style in open_items:
            open_items.popitem()
        parent_indices.append(next(reversed(open_items.values()), statement.lead_index))
        open_items[style] = index
    return parent_indices


def _is_general_exception(sentence: str) -> bool:
    """Whether `sentence` overrides other paragraphs, or is an exception that opens a paragraph of its own."""
    clause = CLAUSE.match(sentence)
    return bool(_OVERRIDING_WORDING.search(sentence) or (clause and EXCEPTION.match(sentence, clause.end())))


def _digest_sentence(sentence: str) -> str:
    return compute_revision("", AMENDMENT_NOTE.sub("", _LEADING_NUMBER.sub("", sentence)))
