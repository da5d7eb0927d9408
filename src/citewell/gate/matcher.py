"""Finds the entry nearest to a question. Entries that are not live compete too."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from citewell.core.records import Entry, Floats
from citewell.gate.blas import limit_blas_threads
from citewell.gate.features import NO_ENTRY, CandidateSet, Comparison, Mask
from citewell.gate.shards import KIND_MASK, WORD, hash_with_kind, iterate_entries, merge_synonyms
from citewell.index.bm25 import Bm25Index
from citewell.index.parts import EncodedTexts, Shard, Terms
from citewell.text.tokens import QUESTION_TAGS, tokenize

SHORTLIST_SIZE = 5
LEXICAL_WEIGHT = 0.5  # of the normalised BM25 score against the cosine, in the shortlist
MAX_NEGATIVES = 12  # golden negatives that substitute for an entry's contrasts
VECTOR_CACHE_ENTRIES = 1024
WHITENING_SAMPLE_ENTRIES = 500
COVARIANCE_SHRINKAGE = 0.5
MEAN_PRIOR_COUNT = 10


def fit_whitening(shards: Sequence[Shard]) -> tuple[Floats, Floats]:
    """Return the mean, and the matrix that whitens the within-entry covariance of the phrasings."""
    limit_blas_threads()
    sample = islice(chain.from_iterable(map(iterate_entries, shards)), WHITENING_SAMPLE_ENTRIES)
    groups = [texts.vectors[: len(entry.questions)].astype(np.float64) for entry, texts in sample]
    residuals = np.concatenate([group - group.mean(axis=0) for group in groups])
    eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    matrix = eigenvectors / np.sqrt(np.maximum(eigenvalues + COVARIANCE_SHRINKAGE * eigenvalues.mean(), 1e-9))
    # The mean is shrunk towards the origin; otherwise a bank of one question would centre to the zero vector.
    mean = np.concatenate(groups).sum(axis=0) / (len(residuals) + MEAN_PRIOR_COUNT)
    return mean.astype(np.float32), matrix.astype(np.float32)


class Matcher:
    """It takes no lock, so any number of threads may match at once."""

    def __init__(self, shards: Sequence[Shard], mean: Floats, whitening: Floats, negatives: EncodedTexts) -> None:
        """`negatives` substitute for contrasts where an entry has none."""
        limit_blas_threads()
        self._mean, self._whitening, self._negatives = mean, whitening, negatives
        self._negative_vectors = self._whiten_vectors(negatives.vectors)
        pairs = list(chain.from_iterable(map(iterate_entries, shards)))
        self.entries, self.texts = [entry for entry, _ in pairs], [texts for _, texts in pairs]
        self._get_entry_vectors = lru_cache(VECTOR_CACHE_ENTRIES)(
            lambda index: self._whiten_vectors(self.texts[index].vectors)
        )
        self._entry_times = np.array([entry.since for entry in self.entries])
        self._centroids = self._whiten_vectors(np.concatenate([shard.centroids for shard in shards]))
        self._vocabulary, counts = np.unique(np.concatenate([shard.vocabulary for shard in shards]), return_counts=True)
        self._document_frequencies = counts.astype(np.float32)
        entry_words = [_select_words(texts.terms[: texts.offsets[len(entry.questions)]]) for entry, texts in pairs]
        self._bm25 = Bm25Index(np.concatenate(entry_words), np.array([len(words) for words in entry_words], np.int32))

    def find_lexical_match(self, terms: Terms) -> tuple[Entry, str]:
        """Return the likeliest entry and phrasing without the question's embedding."""
        words = _select_words(terms)
        index = int(self._bm25.compute_scores(words, [1.0] * len(words), np.ones(len(self.entries), np.bool_)).argmax())
        entry, phrasing_count = self.entries[index], len(self.entries[index].questions)
        phrasings = self.texts[index].slice_rows(0, phrasing_count)
        entry_terms, rows = merge_synonyms(phrasings.terms), np.repeat(np.arange(phrasing_count), phrasings.lengths)
        weights = self._compute_idf(entry_terms) ** 2
        overlaps = np.bincount(rows, weights * np.isin(entry_terms, merge_synonyms(terms)), phrasing_count)
        norms = np.sqrt(np.bincount(rows, weights, phrasing_count) + 1e-9)
        return entry, entry.questions[(overlaps / norms).argmax()]

    def find_candidates(
        self, question: EncodedTexts, *, as_of: float = np.inf, source_index: int | None = None
    ) -> CandidateSet | None:
        """Leave out entries newer than `as_of`, and return None if none remains.

        `source_index` is the entry that `question` is a text of, when the bank itself provides training examples.
        """
        vector, entry_mask = self._whiten_vectors(question.vectors)[0], self._entry_times <= as_of
        if not entry_mask.any():
            return None
        shortlist = self._build_shortlist(vector, _select_words(question.terms), entry_mask)
        texts = [self.texts[index] for index in shortlist]
        vectors = [self._get_entry_vectors(index) for index in shortlist]
        text_indices = [np.arange(len(encoded.lengths)) for encoded in texts]
        entry_indices = [
            np.where(indices < len(self.entries[index].questions), index, NO_ENTRY)
            for index, indices in zip(shortlist, text_indices, strict=True)
        ]
        if source_index is None and not self.entries[shortlist[0]].contrasts:
            # Twice as many are fetched as are used, so that those that cross-validation holds out are replaced.
            negative_indices = np.argsort(-(self._negative_vectors @ vector))[: 2 * MAX_NEGATIVES]
            texts += [self._negatives.slice_rows(index, index + 1) for index in negative_indices.tolist()]
            vectors.append(self._negative_vectors[negative_indices])
            entry_indices.append(np.full(len(negative_indices), NO_ENTRY))
            text_indices.append(-1 - negative_indices)
        held_out_terms = None if source_index is None else self._find_unique_terms(question, source_index)
        return CandidateSet(
            texts=EncodedTexts.concatenate([*texts, question]),
            vectors=np.concatenate([*vectors, vector[None]]),
            entry_indices=np.concatenate(entry_indices),
            text_indices=np.concatenate(text_indices),
            compute_idf=lambda terms: self._compute_idf(terms, held_out_terms),
        )

    def select_entry(self, candidates: CandidateSet, mask: Mask | None = None) -> Comparison:
        mask = np.ones(len(candidates.entry_indices), np.bool_) if mask is None else mask
        is_negative = mask & (candidates.text_indices < 0)
        is_surplus = is_negative & (is_negative.cumsum() > MAX_NEGATIVES)
        return candidates.select_entry(mask & ~is_surplus, lambda index: _hash_words(self.entries[index].answer))

    def _build_shortlist(self, vector: Floats, words: Terms, entry_mask: Mask) -> list[int]:
        lexical_scores = self._bm25.compute_scores(words, [1.0] * len(words), entry_mask)
        fused_scores = self._centroids @ vector + LEXICAL_WEIGHT * lexical_scores / max(lexical_scores.max(), 1e-6)
        scores, size = np.where(entry_mask, fused_scores, -np.inf), min(SHORTLIST_SIZE, int(entry_mask.sum()))
        return sorted(np.argpartition(-scores, size - 1)[:size].tolist(), key=lambda index: -scores[index])

    def _whiten_vectors(self, vectors: NDArray[np.floating]) -> Floats:
        whitened = (vectors.astype(np.float32) - self._mean) @ self._whitening
        return np.asarray(whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-9), np.float32)

    def _compute_idf(self, terms: Terms, held_out_terms: Terms | None = None) -> Floats:
        """Scaled from 1, for a term that no entry has, down towards 0."""
        indices = np.minimum(self._vocabulary.searchsorted(terms), len(self._vocabulary) - 1)
        frequencies = self._document_frequencies[indices] * (self._vocabulary[indices] == terms)
        if held_out_terms is not None:
            frequencies -= np.isin(terms, held_out_terms)
        return np.asarray(1 - np.log1p(2 * frequencies) / np.log(2 * len(self.entries) + 2), np.float32)

    def _find_unique_terms(self, text: EncodedTexts, entry_index: int) -> Terms:
        """Return the terms that the entry would lose without `text`."""
        terms, counts = np.unique(merge_synonyms(self.texts[entry_index].terms), return_counts=True)
        return np.intersect1d(terms[counts == 1], merge_synonyms(text.terms))


def _select_words(terms: Terms) -> Terms:
    terms = merge_synonyms(terms)
    return np.compress(terms & KIND_MASK == WORD, terms)


@lru_cache(maxsize=4096)
def _hash_words(text: str) -> Terms:
    return hash_with_kind(WORD, tokenize(text, QUESTION_TAGS))
