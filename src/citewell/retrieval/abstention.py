"""Decides whether any hit is relevant enough to quote, and fits the threshold for that."""

from collections.abc import Sequence

import numpy as np

from citewell.core.errors import UNAVAILABLE
from citewell.core.records import Check, ModelStamp
from citewell.index.parts import RelevanceThreshold
from citewell.retrieval.retriever import Hit

MAX_QUOTES = 3
DEFAULT_THRESHOLD = -1.0  # until golden rows provide one
MAX_RELEVANCE_GAP = 4.0  # between the most relevant quote and any other
MIN_QUESTIONS_PER_CLASS = 10
GRID_SIZE = 400
COST_TEMPERATURE = 0.05


def select_relevant_hits(
    hits: Sequence[Hit], fitted: RelevanceThreshold | None, reranker: ModelStamp
) -> tuple[list[Hit], Check]:
    """Return the hits to quote, which is none if the reply should abstain, and the check that decided."""
    relevance, is_reranked = get_max_relevance(hits), hits[0].rerank_score is not None
    threshold = fitted.value if fitted and is_reranked and fitted.reranker == reranker.fingerprint else None
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    check = Check(
        name="relevance",
        score=relevance,
        threshold=threshold,
        passed=relevance >= threshold,
        reason=None if is_reranked else UNAVAILABLE,
    )
    return [hit for hit in hits if check.passed and hit.relevance >= relevance - MAX_RELEVANCE_GAP], check


def get_max_relevance(hits: Sequence[Hit]) -> float:
    return max((hit.relevance for hit in hits), default=DEFAULT_THRESHOLD)


def fit_relevance_threshold(answerable: Sequence[float], unanswerable: Sequence[float]) -> float | None:
    """Abstaining on an answerable question costs as much as quoting for an unanswerable one."""
    if min(len(answerable), len(unanswerable)) < MIN_QUESTIONS_PER_CLASS:
        return None
    thresholds = np.linspace(min(*answerable, *unanswerable), max(*answerable, *unanswerable), GRID_SIZE)
    false_negative_rates = (np.array(answerable) < thresholds[:, None]).mean(1)
    false_positive_rates = (np.array(unanswerable) >= thresholds[:, None]).mean(1)
    # The minimum alone would jump between near ties, so take a softmin-weighted mean.
    weights = np.exp(-(false_negative_rates + false_positive_rates) / COST_TEMPERATURE)
    return float(np.average(thresholds, weights=weights))
