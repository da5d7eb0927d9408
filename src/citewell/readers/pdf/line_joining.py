"""Joins wrapped lines, deciding whether every line break stands for a space, a hyphen or nothing."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from citewell.readers.pdf.layout import TextLine
from citewell.text.normalization import HANGUL, normalize_text

CONFIDENT_LOG_ODDS = 2
MAX_TRAINING_CHARS = 200_000

_SOFT_HYPHEN = "\xad"
_DIGIT = re.compile(r"\d")
_ENGLISH_WORD = re.compile(r"[a-z]+(?:-[a-z]+)*")
_HYPHENATED_PREFIX = re.compile(r"[A-Za-z]+(?=-$)")
_NO_SPACE_BEFORE = re.compile(
    r"[)\]}>」』〉》”’,.;:ㆍ·%]|(?:[을를은는의에와과로며고서야여게터]|으로|에[서는게도]|부터|까지),?$|다\."
)
_NO_SPACE_AFTER = re.compile(r"(?:[(\[{<「『〈《“‘ㆍ·]|\S[/–—~@])$")
_KOREAN_WORD_END = re.compile(r"(?:.[은는을를에며고야서로와한된할의]|^[및등그각수])$")
_URL = re.compile(r"://|www\.")
_COMPOUND_PREFIXES = {"self", "non", "well", "full", "part", "long", "short", "half", "cross", "third", "follow", "off"}


class LineJoiner:
    """Learns spelling from all of a document's `lines`, and its line-breaking style from `wrapped_pairs`."""

    def __init__(self, lines: Iterable[TextLine], wrapped_pairs: Sequence[tuple[TextLine, TextLine]]) -> None:
        self._text = "\n".join(line.text for line in lines)
        self._wrapped_pairs = wrapped_pairs

    def join_lines(self, lines: Sequence[TextLine]) -> str:
        parts = [line.text for line in lines[:1]]
        for previous, line in pairwise(lines):
            if previous.text.endswith(_SOFT_HYPHEN) or self._is_hyphenation(previous.text, line.text):
                parts[-1] = parts[-1][:-1]
            elif self._is_space(previous, line):
                parts.append(" ")
            parts.append(line.text)
        return normalize_text("".join(parts))

    def _is_space(self, previous: TextLine, line: TextLine) -> bool:
        last_word, next_word = _get_boundary_words(previous, line)
        if last_word.endswith("-") and len(last_word) > 1:
            return next_word in ("and", "or", "to")  # a suspended hyphen: "full- and part-time"
        if previous.spans[-1].has_trailing_space:
            return True
        if _URL.search(last_word) and re.search(r"\w[-/_=?&#.]\w", next_word):
            return False
        if last_word == previous.text and self._is_split_word(last_word, next_word):
            return False
        if _is_break_between_digits(previous, line) and self._has_breaks_inside_numbers:
            return False
        if _NO_SPACE_AFTER.search(last_word) or _NO_SPACE_BEFORE.match(next_word):
            return False
        if not (HANGUL.search(last_word[-2:]) or HANGUL.search(next_word[:2])) or last_word[-1] in ",.;:":
            return True
        if last_word[0].isdigit() and next_word[0].isdigit():
            return True  # two separate quantities
        return self._compute_space_log_odds(last_word, next_word) > self._space_threshold

    def _is_split_word(self, prefix: str, suffix: str) -> bool:
        """An English word that is wider than its table cell breaks without a hyphen."""
        if not (prefix.isalpha() and suffix.islower() and suffix.isascii()):
            return False
        counts = self._word_counts
        return counts[prefix.lower() + suffix] > 0 or (len(prefix) > 5 and len(suffix) < 3 and counts[suffix] < 2)

    def _is_hyphenation(self, previous_text: str, text: str) -> bool:
        """Whether `previous_text` ends in a hyphen that only the line break caused."""
        verdict = self._classify_hyphen(previous_text, text)
        return self._has_automatic_hyphenation if verdict is None else verdict

    def _classify_hyphen(self, previous_text: str, text: str) -> bool | None:
        """Return True for hyphenation, False for a compound or no hyphen, and None if the vocabulary cannot tell."""
        prefix_match, suffix_match = _HYPHENATED_PREFIX.search(previous_text[-40:]), re.match(r"[A-Za-z]+", text)
        if not prefix_match or not suffix_match or _URL.search(previous_text.rpartition(" ")[2]):
            return False
        prefix, suffix, counts = prefix_match[0].lower(), suffix_match[0].lower(), self._word_counts
        joined_count, compound_count = counts[prefix + suffix], counts[f"{prefix}-{suffix}"]
        if joined_count or compound_count:
            return joined_count > compound_count
        is_compound = prefix in _COMPOUND_PREFIXES or (counts[prefix] and counts[suffix] and len(suffix) > 2)
        has_case_change = prefix_match[0][-1].isupper() != suffix_match[0][0].isupper()
        return False if is_compound or has_case_change else None

    def _compute_space_log_odds(self, last_word: str, next_word: str) -> float:
        """Score a space by how the document spaces the same characters inside its lines."""
        left, right = _DIGIT.sub("0", f" {last_word}"[-2:]), _DIGIT.sub("0", f"{next_word} "[:2])
        counts = self._ngram_counts
        contexts = (left[1], right[0]), (left, right[0]), (left[1], right)
        joint_score = sum(
            math.log((counts[f"{before} {after}"] + 0.1) / (counts[before + after] + 0.1)) for before, after in contexts
        )
        marginals = [(counts[f"{ngram} "], counts[ngram] - counts[f"{ngram}\n"]) for ngram in (left, left[1])]
        marginals += [(counts[f" {ngram}"], counts[ngram] - counts[f"\n{ngram}"]) for ngram in (right, right[0])]
        marginal_score = sum(math.log((spaced + 0.4) / (max(0, total - spaced) + 0.8)) for spaced, total in marginals)
        return 0.4 * joint_score + 0.5 * marginal_score + 1.2 * bool(_KOREAN_WORD_END.search(last_word)) + 1.8

    @cached_property
    def _word_counts(self) -> Counter[str]:
        """English words and hyphenated pairs, excluding those that a line break splits."""
        words = _ENGLISH_WORD.findall(re.sub(r"\b[a-z]+-\n[a-z]+", " ", self._text.lower()))
        pairs = ("-".join(pair) for word in words if "-" in word for pair in pairwise(word.split("-")))
        return Counter(word for word in words if "-" not in word) + Counter(pairs)

    @cached_property
    def _ngram_counts(self) -> Counter[str]:
        """Character n-grams of length 1 to 4, with every digit replaced by 0."""
        text = _DIGIT.sub("0", self._text[:MAX_TRAINING_CHARS])
        counts = Counter(map("".join, zip(text, text[1:], text[2:], text[3:], strict=False)))
        for length in (4, 3, 2):
            for ngram in [ngram for ngram in counts if len(ngram) == length]:
                counts[ngram[:-1]] += counts[ngram]
        return counts

    @cached_property
    def _has_automatic_hyphenation(self) -> bool:
        """Word processors do not hyphenate by default, and then only compounds break at a hyphen."""
        votes = Counter(
            self._classify_hyphen(previous.text, line.text)
            for previous, line in self._wrapped_pairs
            if previous.text.endswith("-")
        )
        has_evidence = votes[True] > 0 or votes[None] > len(self._wrapped_pairs) / 20
        return has_evidence and votes[True] + votes[None] > votes[False]

    @cached_property
    def _has_breaks_inside_numbers(self) -> bool:
        """Korean layout may break a line anywhere. Then more breaks fall between digits than spaces would explain."""
        break_count = sum(_is_break_between_digits(previous, line) for previous, line in self._wrapped_pairs)
        return break_count > 1 + len(re.findall(r"\d \d", self._text)) / 3

    @cached_property
    def _space_threshold(self) -> float:
        """The log odds above which a break in Korean text is a space."""
        pairs = [
            (previous, line)
            for previous, line in self._wrapped_pairs
            if HANGUL.match(previous.text[-1]) and HANGUL.match(line.text)
        ]
        if sum(previous.spans[-1].has_trailing_space for previous, _ in pairs) > len(pairs) / 8:
            return CONFIDENT_LOG_ODDS  # the file keeps trailing spaces, so a missing one is evidence
        scores = [self._compute_space_log_odds(*_get_boundary_words(previous, line)) for previous, line in pairs]
        is_word_wrapped = len(scores) >= 10 and sum(score < -CONFIDENT_LOG_ODDS for score in scores) < len(scores) / 10
        return -math.inf if is_word_wrapped else 0


def _get_boundary_words(previous: TextLine, line: TextLine) -> tuple[str, str]:
    return previous.text.rpartition(" ")[2], line.text.partition(" ")[0]


def _is_break_between_digits(previous: TextLine, line: TextLine) -> bool:
    return (
        previous.text[-1].isdigit()
        and line.text[0].isdigit()
        and " " in previous.text
        and bool(HANGUL.search(previous.text + line.text))
    )
