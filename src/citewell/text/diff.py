"""Line and word differences between two revisions of a text."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, unified_diff

MAX_DIFF_TOKENS = 3000  # SequenceMatcher takes quadratic time

_DIFF_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|.", re.DOTALL)

type DiffSpan = tuple[str, bool]  # (text, is_changed)


def diff_lines(old_text: str, new_text: str) -> list[str]:
    """Return only the removed and added lines, prefixed with - and +."""
    lines = list(unified_diff(old_text.splitlines(), new_text.splitlines(), lineterm="", n=0))
    return [line for line in lines[2:] if not line.startswith("@@")]


def diff_words(lines: Sequence[str]) -> tuple[list[DiffSpan], list[DiffSpan]]:
    """Split the removed (-) and the added (+) `lines` into spans; an amendment is often one figure in a paragraph."""
    old_tokens, new_tokens = _tokenize_lines(lines, "-"), _tokenize_lines(lines, "+")
    if not old_tokens or not new_tokens or max(len(old_tokens), len(new_tokens)) > MAX_DIFF_TOKENS:
        return _create_unmarked_spans(old_tokens), _create_unmarked_spans(new_tokens)
    opcodes = SequenceMatcher(str.isspace, old_tokens, new_tokens, autojunk=False).get_opcodes()
    return (
        [("".join(old_tokens[start:end]), tag != "equal") for tag, start, end, _, _ in opcodes if end > start],
        [("".join(new_tokens[start:end]), tag != "equal") for tag, _, _, start, end in opcodes if end > start],
    )


def _tokenize_lines(lines: Sequence[str], prefix: str) -> list[str]:
    return _DIFF_TOKEN.findall("\n".join(line[1:] for line in lines if line.startswith(prefix)))


def _create_unmarked_spans(tokens: Sequence[str]) -> list[DiffSpan]:
    return [("".join(tokens), False)] if tokens else []
