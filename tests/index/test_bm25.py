"""BM25 against its definition."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.index.bm25 import BM25_B, BM25_K1, Bm25Index
from citewell.index.parts import hash_terms


@given(st.lists(st.lists(st.sampled_from("abcd"), min_size=1), min_size=1), st.sampled_from("abcde"))
def test_scores_equal_the_bm25_formula(texts, term):
    index = Bm25Index(hash_terms(word for text in texts for word in text), np.array([*map(len, texts)], np.int32))
    frequency, mean_length = sum(term in text for text in texts), sum(map(len, texts)) / len(texts)
    idf = math.log(1 + (len(texts) - frequency + 0.5) / (frequency + 0.5))
    length_norms = [BM25_K1 * (1 - BM25_B + BM25_B * len(text) / mean_length) for text in texts]
    expected = [
        idf * text.count(term) / (text.count(term) + norm) for text, norm in zip(texts, length_norms, strict=True)
    ]
    scores = index.compute_scores(hash_terms([term]), [1.0], np.ones(len(texts), bool))
    assert scores.tolist() == pytest.approx(expected, rel=1e-5)
