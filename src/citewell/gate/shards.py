"""Encodes questions as a vector and hashed terms, and groups the bank's encoded entries into shards."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from citewell.core.records import Entry, Floats
from citewell.index.parts import EncodedTexts, Shard, Terms, hash_terms
from citewell.models.protocols import Embedder
from citewell.text.glossary import load_builtin_glossary
from citewell.text.normalization import HANGUL, detect_language, normalize_question
from citewell.text.tokens import QUESTION_TAGS, build_word_bigrams, tokenize, tokenize_batch

# A term's kind is stored in the two lowest bits of its hash.
WORD, SYNONYM, BIGRAM, CHAR_NGRAM = range(4)
KIND_MASK = np.uint32(3)

HANGUL_NGRAM_SIZES, DEFAULT_NGRAM_SIZES = (1, 2), (3, 4)


def build_shard(entries: list[Entry], embedder: Embedder, previous_shards: Sequence[Shard]) -> Shard:
    """Embed only the entries whose questions and contrasts are not in `previous_shards`."""
    encodings = {_get_texts(entry): encoded for shard in previous_shards for entry, encoded in iterate_entries(shard)}
    new_groups = [texts for texts in map(_get_texts, entries) if texts not in encodings]
    new_texts, start = [text for texts in new_groups for text in texts], 0
    new_encoded = encode_questions(new_texts, embedder.embed_queries(new_texts), embedder.stamp.dimension)
    for texts in new_groups:
        encodings[texts] = new_encoded.slice_rows(start, start + len(texts))
        start += len(texts)
    encoded_entries = [encodings[_get_texts(entry)] for entry in entries]
    centroids = [
        encoded.vectors[: len(entry.questions)].mean(0, np.float32)
        for entry, encoded in zip(entries, encoded_entries, strict=True)
    ]
    return Shard(
        entries=entries,
        texts=EncodedTexts.concatenate(encoded_entries),
        keys=hash_terms(normalize_question(text) for entry in entries for text in _get_texts(entry)),
        centroids=np.array(centroids),
        vocabulary=np.concatenate([np.unique(merge_synonyms(encoded.terms)) for encoded in encoded_entries]),
    )


def iterate_entries(shard: Shard) -> Iterator[tuple[Entry, EncodedTexts]]:
    """Yield each entry with its encoded questions and contrasts."""
    start = 0
    for entry in shard.entries:
        stop = start + len(_get_texts(entry))
        yield entry, shard.texts.slice_rows(start, stop)
        start = stop


def encode_questions(questions: Sequence[str], vectors: Iterable[Floats], dimension: int) -> EncodedTexts:
    term_arrays = list(map(_build_terms, questions, tokenize_batch(questions, QUESTION_TAGS), strict=True))
    return EncodedTexts(
        vectors=np.fromiter(vectors, np.dtype((np.float16, dimension)), len(questions)),
        terms=np.concatenate([np.empty(0, np.uint32), *term_arrays]),
        lengths=np.array([len(terms) for terms in term_arrays], np.int32),
    )


def extract_terms(question: str) -> Terms:
    return _build_terms(question, tokenize(question, QUESTION_TAGS))


def hash_with_kind(kind: int, tokens: Iterable[str]) -> Terms:
    return hash_terms(tokens) & ~KIND_MASK | np.uint32(kind)


def merge_synonyms(terms: Terms) -> Terms:
    """Give each SYNONYM term the kind WORD, so that it equals the same word used literally."""
    return np.where(terms & KIND_MASK == SYNONYM, terms & ~KIND_MASK, terms)


def _get_texts(entry: Entry) -> tuple[str, ...]:
    return entry.questions + entry.contrasts


def _build_terms(question: str, tokens: list[str]) -> Terms:
    glossary = load_builtin_glossary(detect_language(question))
    synonyms = {word for _, meaning in glossary.find_meanings(tokens) for word in glossary.tokenize_meaning(meaning)}
    tokens_by_kind = {
        WORD: set(tokens),
        SYNONYM: synonyms - set(tokens),
        BIGRAM: set(build_word_bigrams(tokens)),
        CHAR_NGRAM: set(_iterate_char_ngrams(question)) - {" "},
    }
    return np.sort(np.concatenate([hash_with_kind(kind, group) for kind, group in tokens_by_kind.items()]))


def _iterate_char_ngrams(question: str) -> Iterator[str]:
    for word in re.findall(r"\w+", normalize_question(question)):
        padded = f" {word} "
        for size in HANGUL_NGRAM_SIZES if HANGUL.search(word) else DEFAULT_NGRAM_SIZES:
            yield from (padded[start : start + size] for start in range(len(padded) - size + 1))
