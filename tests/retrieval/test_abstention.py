"""Fitting the relevance threshold."""

import pytest

from citewell.retrieval.abstention import fit_relevance_threshold


def test_the_threshold_lies_midway_between_separable_classes():
    assert fit_relevance_threshold([2.0] * 10, [-4.0] * 10) == pytest.approx(-1, abs=0.02)


def test_there_is_no_threshold_without_unanswerable_questions():
    assert fit_relevance_threshold([2.0] * 10, []) is None
