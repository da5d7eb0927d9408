"""Query analysis: weighted terms, synonyms, spelling corrections, and the provisions that a question names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from string import ascii_lowercase

from citewell.core.access import Scope
from citewell.core.records import Provision
from citewell.index.snapshot import Snapshot
from citewell.text.glossary import Glossary, load_builtin_glossary
from citewell.text.normalization import detect_language, extract_alphanumerics
from citewell.text.references import REFERENCE, list_reference_keys
from citewell.text.tokens import STOP_WORDS, build_syllable_bigrams, build_word_bigrams, stem_word, tokenize

SYLLABLE_BIGRAM_WEIGHT = 0.5
WORD_BIGRAM_WEIGHT = 0.3
EXPANSION_WEIGHT = 0.7  # of a built-in synonym or a spelling correction
MAX_CORRECTED_WORDS = 5

_STATUTE_NAME_END = re.compile(r"\w(?:법|법률|령|규칙|규정)\W*$")


@dataclass(frozen=True, kw_only=True)
class Query:
    term_weights: dict[str, float]
    concepts: dict[str, set[str]]  # each content word of the question: the terms that can represent it
    glosses: list[str]  # the meanings of the question's words that no document contains

    def compute_coverage(self, terms: set[str]) -> float:
        """Return the share of the question's concepts that a text with `terms` mentions."""
        return sum(not terms.isdisjoint(concept) for concept in self.concepts.values()) / max(1, len(self.concepts))


def build_query(question: str, glossary: Glossary, snapshot: Snapshot, scope: Scope) -> Query:
    tokens = tokenize(question)
    query = Query(term_weights={}, concepts={token: {token} for token in tokens if token not in STOP_WORDS}, glosses=[])
    synonyms = load_builtin_glossary(detect_language(question)).find_meanings(tokens)
    expansions = [*synonyms, *_correct_spelling(question, snapshot, scope)]
    for weight, meanings in [(EXPANSION_WEIGHT, expansions), (1.0, glossary.find_meanings(tokens))]:
        for phrase, meaning in meanings:
            meaning_tokens = tokenize(meaning)
            query.term_weights.update(_weight_terms(meaning_tokens, meaning, weight))
            if not all(snapshot.get_document_frequencies(build_word_bigrams(phrase) or phrase, scope)):
                query.glosses.append(meaning)
            for token in query.concepts.keys() & phrase:
                query.concepts[token].update(meaning_tokens)
    query.term_weights.update(_weight_terms(tokens, question, 1.0))
    return query


def find_named_provisions(question: str, snapshot: Snapshot, scope: Scope) -> list[Provision]:
    """Find the provisions that the question names, as in "근로기준법 제60조"."""
    named: list[Provision] = []
    for match in REFERENCE.finditer(question):
        provisions = [provision for key in list_reference_keys(match) for provision in snapshot.find_by_key(key, scope)]
        # A name directly before the number qualifies it: 민법 제60조 is not another statute's 제60조.
        prefix = question[: match.start()]
        is_qualified = bool(_STATUTE_NAME_END.search(prefix))
        context = extract_alphanumerics(prefix if is_qualified else question)
        lengths = [_measure_name_match(provision, context, at_end=is_qualified) for provision in provisions]
        max_length = max([int(is_qualified), *lengths])
        named += [provision for provision, length in zip(provisions, lengths, strict=True) if length == max_length]
    return named


def _weight_terms(tokens: list[str], text: str, weight: float) -> dict[str, float]:
    groups = [
        (build_syllable_bigrams(text), SYLLABLE_BIGRAM_WEIGHT),
        (build_word_bigrams(tokens), WORD_BIGRAM_WEIGHT),
        ([token for token in tokens if token not in STOP_WORDS], 1.0),
    ]
    return {term: weight * group_weight for terms, group_weight in groups for term in terms}


def _correct_spelling(question: str, snapshot: Snapshot, scope: Scope) -> Iterator[tuple[list[str], str]]:
    """Correct a missing, doubled or swapped letter in an English word that no document contains."""
    words = re.findall(r"\b[a-z]{4,16}\b", question.lower())
    frequencies = snapshot.get_document_frequencies([stem_word(word) for word in words], scope)
    unknown_words = [word for word, frequency in zip(words, frequencies, strict=True) if not frequency]
    for word in unknown_words[:MAX_CORRECTED_WORDS]:
        splits = [(word[:index], word[index:]) for index in range(1, len(word))]
        edits = [left + letter + right for left, right in splits for letter in ascii_lowercase]
        edits += [left + right[1:] for left, right in splits if left[-1] == right[0]]
        edits += [left + right[1] + right[0] + right[2:] for left, right in splits[:-1]]
        edit_frequencies = snapshot.get_document_frequencies([stem_word(edit) for edit in edits], scope)
        frequency, correction = max(zip(edit_frequencies, edits, strict=True))
        if frequency:
            yield [stem_word(word)], correction


def _measure_name_match(provision: Provision, text: str, *, at_end: bool) -> int:
    """Return the length of the document's title or file name if `text` contains it, or ends with it; otherwise 0."""
    names = map(extract_alphanumerics, (provision.document_title, PurePosixPath(provision.document).stem))
    return max((len(name) for name in names if (text.endswith(name) if at_end else name in text)), default=0)
