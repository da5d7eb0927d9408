"""Searches chunks on the server. Terms are sent as hashes, so a query never contains an asker's text."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from citewell.core.records import Floats
from citewell.index.chunks import ChunkTable, ScopeView
from citewell.index.cluster.client import ClusterClient, Json
from citewell.index.cluster.vectors import VectorDialect
from citewell.index.parts import Terms

MAX_QUERY_CLAUSES = 1000  # the servers reject more than 1,024
MAX_EXTRA_ROWS = 9000  # the servers return at most 10,000 hits


def format_terms(terms: Iterable[int]) -> str:
    return " ".join(map(str, terms))


def format_chunk_id(segment_name: str, chunk_index: int) -> str:
    return f"{segment_name}:{chunk_index}"


class ClusterSearchBackend:
    def __init__(self, client: ClusterClient, index: str, chunks: ChunkTable, dialect: VectorDialect) -> None:
        self._client, self._index, self._chunks, self._dialect = client, index, chunks, dialect

    def get_document_frequencies(self, terms: Terms, view: ScopeView) -> list[int]:
        tokens = [str(term) for term in terms.tolist()]
        aggregation = {"filters": {"filters": [{"term": {"terms": token}} for token in tokens]}}
        query = {"bool": {"filter": [_build_scope_filter(view), {"terms": {"terms": tokens}}]}}
        response = self._client.search_index(self._index, {"size": 0, "query": query, "aggs": {"by_term": aggregation}})
        return [bucket["doc_count"] for bucket in response["aggregations"]["by_term"]["buckets"]]

    def search_dense(self, direction: Floats, view: ScopeView, count: int) -> list[int]:
        return list(self._fetch_scores(self._dialect.build_query(direction, _build_scope_filter(view), count), count))

    def search_lexical(
        self, terms: Terms, weights: list[float], view: ScopeView, count: int, extra_rows: Collection[int]
    ) -> dict[int, float]:
        terms_by_weight: dict[float, list[int]] = defaultdict(list)
        for weight, term in sorted(zip(weights, terms.tolist(), strict=True), reverse=True)[:MAX_QUERY_CLAUSES]:
            terms_by_weight[weight].append(term)
        if not terms_by_weight:
            return {}
        clauses = [
            {"match": {"terms": {"query": format_terms(group), "boost": weight}}}
            for weight, group in terms_by_weight.items()
        ]

        def build_query(chunk_filter: Json) -> Json:
            return {"query": {"bool": {"filter": chunk_filter, "should": clauses, "minimum_should_match": 1}}}

        scores = self._fetch_scores(build_query(_build_scope_filter(view)), count)
        unscored_rows = [row for row in extra_rows if row not in scores][:MAX_EXTRA_ROWS]
        if ids := [format_chunk_id(*self._chunks.get_address(row)) for row in unscored_rows]:
            scores |= self._fetch_scores(build_query({"ids": {"values": ids}}), len(ids))
        return scores

    def _fetch_scores(self, body: Json, count: int) -> dict[int, float]:
        """Return the scores by row. A hit that is not a chunk of this snapshot is dropped."""
        options = {"size": count, "stored_fields": "_none_", "docvalue_fields": ["segment", "chunk_index"]}
        scores = {}
        for hit in self._client.search_index(self._index, body | options)["hits"]["hits"]:
            row = self._chunks.get_row(hit["fields"]["segment"][0], hit["fields"].get("chunk_index", [-1])[0])
            if row is not None:
                scores[row] = hit["_score"]
        return scores


def _build_scope_filter(view: ScopeView) -> Json:
    """Exclude both the chunks of other snapshots and those that the asker may not read."""
    return {"terms": {"segment": view.segments}}
