"""Measures retrieval against labelled questions."""

from collections.abc import Callable, Collection, Mapping, Sequence

from citewell.core.errors import UnavailableError
from citewell.core.progress import track_progress
from citewell.retrieval.retriever import Hit

RECALL_DEPTH = 10


def measure_recall(
    search: Callable[[str, int], list[Hit]], expected_ids: Mapping[str, Collection[int]]
) -> float | None:
    """Return the share of questions for which `search(question, RECALL_DEPTH)` finds an expected provision."""
    outcomes = [
        any(hit.match.provision.id in provision_ids for hit in require_reranked(search(question, RECALL_DEPTH)))
        for question, provision_ids in track_progress(expected_ids.items(), len(expected_ids), "Measuring recall", 20)
    ]
    return sum(outcomes) / len(outcomes) if outcomes else None


def require_reranked[Hits: Sequence[Hit]](hits: Hits) -> Hits:
    """A measurement taken during a reranker outage would be wrong."""
    if any(hit.rerank_score is None for hit in hits):
        raise UnavailableError("The reranker is not available")
    return hits
