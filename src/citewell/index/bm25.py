"""An in-memory inverted index with BM25 scoring, whose statistics cover only the texts that a mask selects."""

import numpy as np
from numpy.typing import NDArray

from citewell.index.parts import Terms

BM25_K1, BM25_B = 1.2, 0.6


class Bm25Index:
    def __init__(self, terms: Terms, lengths: NDArray[np.int32]) -> None:
        """Text `i` consists of the next `lengths[i]` items of `terms`."""
        text_indices = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
        # A posting packs a term and a text index into 64 bits, so one sort groups the postings by term.
        postings, counts = np.unique(terms.astype(np.uint64) << np.uint64(32) | text_indices, return_counts=True)
        self._terms, self._text_indices = (postings >> np.uint64(32)).astype(np.uint32), postings.astype(np.uint32)
        length_norms = BM25_K1 * (1 - BM25_B + BM25_B * lengths * len(lengths) / max(1, len(terms)))
        self._tf_weights = (counts / (counts + length_norms[self._text_indices])).astype(np.float32)

    def get_document_frequencies(self, terms: Terms, mask: NDArray[np.bool_]) -> list[int]:
        return [
            int(mask[self._text_indices[postings]].sum()) if postings.stop > postings.start else 0
            for postings in self._find_postings(terms)
        ]

    def compute_scores(self, terms: Terms, weights: list[float], mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        scores, text_count = np.zeros(len(mask)), int(mask.sum())
        frequencies = self.get_document_frequencies(terms, mask)
        for postings, weight, frequency in zip(self._find_postings(terms), weights, frequencies, strict=True):
            idf = float(np.log(1 + (text_count - frequency + 0.5) / (frequency + 0.5)))
            scores[self._text_indices[postings]] += weight * idf * self._tf_weights[postings]
        return scores * mask

    def _find_postings(self, terms: Terms) -> list[slice]:
        starts, stops = self._terms.searchsorted(terms, "left"), self._terms.searchsorted(terms, "right")
        return list(map(slice, starts.tolist(), stops.tolist(), strict=True))
