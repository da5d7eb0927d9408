"""Selects the best entry among a question's candidates, and computes the features of that match.

Kernel ridge regression reconstructs the question from the candidates' phrasings and contrasts, and the entry whose
phrasings get the most weight is selected. It is solved per question, so nothing needs refitting when the bank grows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from citewell.core.records import Floats
from citewell.gate.shards import CHAR_NGRAM, KIND_MASK, WORD, merge_synonyms
from citewell.index.parts import EncodedTexts, Terms

type Vector = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

NO_ENTRY = -1  # the entry index of a contrast
RIDGE_PENALTY = 0.1
DENSE_KERNEL_WEIGHT, WORD_KERNEL_WEIGHT, NGRAM_KERNEL_WEIGHT = 0.5, 0.2, 0.3
DUPLICATE_COSINE = 0.9999
COUNT_SMOOTHING = 0.3


@dataclass(frozen=True, kw_only=True)
class Features:
    """The inputs of the match score, in the order of `GateModel.weights`.

    Term features are weighted by idf in the bank. An unseen term is one of the question's that the entry never uses.
    A competitor is any candidate text that is not a phrasing of the entry.
    """

    entry_weight: float  # the sum of its phrasings' ridge coefficients
    runner_up_weight: float
    contrast_weight: float
    max_phrasing_similarity: float
    mean_phrasing_similarity: float
    max_contrast_similarity: float
    centroid_cosine: float
    max_competitor_cosine: float
    cohesion: float  # the mean pairwise similarity of the entry's phrasings
    log_word_count: float
    unseen_word_idf_sum: float
    unseen_word_ratio: float
    max_unseen_word_idf: float
    max_unseen_bank_word_idf: float  # a word that other entries use is not a typo or a filler
    max_unseen_competitor_word_idf: float
    unseen_ngram_ratio: float
    unseen_competitor_ngram_ratio: float
    unmatched_word_idf_sum: float  # of the words that the nearest phrasing lacks
    missing_keyword_ratio: float  # of the words that the entry's phrasings share
    min_word_log_odds: float  # of the entry against its competitors


@dataclass(frozen=True, kw_only=True)
class Comparison:
    entry_index: int
    phrasing_index: int  # of the entry's nearest phrasing
    features: Vector


def compute_match_score(weights: Vector, features: Vector) -> float:
    """Return the log odds that the match is correct. The last weight is the intercept."""
    return float(weights[:-1] @ features + weights[-1])


class CandidateSet:
    """The kernel matrix of the candidate texts and the question, which is the last row of `texts` and `vectors`.

    For each candidate, `entry_indices` holds its entry or NO_ENTRY, and `text_indices` its index among the entry's
    texts. Golden negative `i`, which substitutes for a contrast, has the text index `-1 - i`.
    """

    def __init__(
        self,
        *,
        texts: EncodedTexts,
        vectors: Floats,
        entry_indices: Indices,
        text_indices: Indices,
        compute_idf: Callable[[Terms], Floats],
    ) -> None:
        self.entry_indices, self.text_indices = entry_indices, text_indices
        self._terms, columns = np.unique(merge_synonyms(texts.terms), return_inverse=True)
        rows = np.repeat(np.arange(len(vectors)), texts.lengths)
        self._incidence = np.zeros((len(vectors), len(self._terms)), np.float32)
        self._incidence[rows, columns] = 1
        self._idf, kinds = compute_idf(self._terms), self._terms & KIND_MASK
        self._is_word = kinds == WORD
        question_terms = texts.terms[texts.offsets[-2] :]
        self._word_columns = self._terms.searchsorted(question_terms[question_terms & KIND_MASK == WORD])
        self._ngram_columns = self._terms.searchsorted(question_terms[question_terms & KIND_MASK == CHAR_NGRAM])

        # In each row, the character n-grams and the remaining terms are L2-normalised separately.
        blocks, idf = (kinds == CHAR_NGRAM)[columns].astype(np.intp), self._idf[columns]
        squared_norms = np.bincount(2 * rows + blocks, idf**2)[2 * rows + blocks]
        block_weights = np.array([WORD_KERNEL_WEIGHT, NGRAM_KERNEL_WEIGHT])[blocks]
        term_vectors = np.zeros_like(self._incidence)
        term_vectors[rows, columns] = idf * np.sqrt(block_weights / squared_norms)
        self._cosines = vectors @ vectors.T
        self._kernel = (DENSE_KERNEL_WEIGHT * self._cosines + term_vectors @ term_vectors.T).astype(np.float64)

    def find_duplicates(self) -> Mask:
        """Mark the candidates that are the question itself."""
        return np.asarray(self._cosines[-1, :-1] > DUPLICATE_COSINE)

    def select_entry(self, mask: Mask, get_answer_words: Callable[[int], Terms]) -> Comparison:
        """Use only the candidates in `mask`, which must include a phrasing."""
        rows = np.flatnonzero(mask)
        entry_indices, similarities = self.entry_indices[rows], self._kernel[-1, rows]
        coefficients = np.linalg.solve(self._kernel[rows][:, rows] + RIDGE_PENALTY * np.eye(len(rows)), similarities)
        weights = {
            index: coefficients[entry_indices == index].sum() for index in set(entry_indices.tolist()) - {NO_ENTRY}
        }
        best_index = max(sorted(weights), key=weights.__getitem__)
        phrasings, competitors = rows[entry_indices == best_index], rows[entry_indices != best_index]
        nearest_row, phrasing_count = phrasings[self._kernel[-1, phrasings].argmax()], len(phrasings)
        centroid_norm = np.sqrt(max(self._cosines[phrasings][:, phrasings].mean(), 1e-3))
        off_diagonal_sum = self._kernel[phrasings][:, phrasings].sum() - phrasing_count
        features = Features(
            entry_weight=weights[best_index],
            runner_up_weight=max((weight for index, weight in weights.items() if index != best_index), default=0),
            contrast_weight=coefficients[entry_indices == NO_ENTRY].sum(),
            max_phrasing_similarity=self._kernel[-1, nearest_row],
            mean_phrasing_similarity=self._kernel[-1, phrasings].mean(),
            max_contrast_similarity=similarities[entry_indices == NO_ENTRY].max(initial=0),
            centroid_cosine=self._cosines[-1, phrasings].mean() / centroid_norm,
            max_competitor_cosine=self._cosines[-1, competitors].max(initial=0),
            cohesion=off_diagonal_sum / max(1, phrasing_count * (phrasing_count - 1)),
            **self._compute_term_features(phrasings, competitors, nearest_row, get_answer_words(best_index)),
        )
        return Comparison(
            entry_index=best_index,
            phrasing_index=int(self.text_indices[nearest_row]),
            features=np.array(list(vars(features).values()), np.float64),
        )

    def _compute_term_features(
        self, phrasings: Indices, competitors: Indices, nearest_row: int, answer_words: Terms
    ) -> dict[str, float]:
        words, ngrams = self._word_columns, self._ngram_columns
        entry_counts = self._incidence[phrasings].sum(axis=0)
        competitor_word_counts = self._incidence[:, words][competitors].sum(axis=0)
        competitor_ngram_counts = self._incidence[:, ngrams][competitors].sum(axis=0)
        word_idf, ngram_idf = self._idf[words], self._idf[ngrams]
        unseen_idf = word_idf * ((entry_counts[words] == 0) & (self._terms[words, None] != answer_words).all(axis=1))
        unseen_ngram_ratios = ngram_idf * (entry_counts[ngrams] == 0) / (ngram_idf.sum() + 1e-6)
        keyword_weights = self._idf * self._is_word * (entry_counts / len(phrasings)) ** 2
        entry_rates = (entry_counts[words] + COUNT_SMOOTHING) / len(phrasings)
        log_odds = np.log(entry_rates * max(1, len(competitors)) / (competitor_word_counts + COUNT_SMOOTHING))
        return {
            "log_word_count": np.log1p(len(words)),
            "unseen_word_idf_sum": unseen_idf.sum(),
            "unseen_word_ratio": unseen_idf.sum() / (word_idf.sum() + 1e-6),
            "max_unseen_word_idf": unseen_idf.max(initial=0),
            "max_unseen_bank_word_idf": unseen_idf[(word_idf < 1) | (competitor_word_counts > 0)].max(initial=0),
            "max_unseen_competitor_word_idf": unseen_idf[competitor_word_counts > 0].max(initial=0),
            "unseen_ngram_ratio": unseen_ngram_ratios.sum(),
            "unseen_competitor_ngram_ratio": unseen_ngram_ratios[competitor_ngram_counts > 0].sum(),
            "unmatched_word_idf_sum": word_idf @ (1 - self._incidence[nearest_row, words]),
            "missing_keyword_ratio": keyword_weights @ (1 - self._incidence[-1]) / (keyword_weights.sum() + 1e-6),
            "min_word_log_odds": log_odds.min() if len(log_odds) else 0,
        }
