"""One published version of the index. Every read of a provision takes the asker's scope."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from citewell.core.access import Asker, Scope, get_scope
from citewell.core.records import Entry, Floats, ModelStamp, Provision, Source
from citewell.corpus.entry_state import ProvisionNode, get_entry_state
from citewell.index.backend import SearchBackend
from citewell.index.chunks import ChunkMatch, ChunkTable, ScopeView
from citewell.index.parts import BankChanges, GateModel, Graph, Manifest, Shard, Terms, check_same_model, hash_terms
from citewell.text.normalization import normalize_question

VIEW_CACHE_SIZE = 256


@dataclass(frozen=True, kw_only=True)
class Candidate:
    match: ChunkMatch
    lexical_score: float  # BM25
    dense_score: float  # the dot product with the query, after the scope's centroid is subtracted from both
    matched_terms: set[str]


@dataclass(frozen=True, kw_only=True)
class Bank:
    """The entries of a snapshot. One reaches an asker only through `Snapshot.get_cited_provisions`."""

    shards: Sequence[Shard]
    model: GateModel | None  # None until the bank has been calibrated
    changes: BankChanges | None

    @property
    def labels(self) -> Mapping[str, str | None]:
        source = self.changes or self.model
        return source.labels if source else {}

    def find_by_phrasing(self, question: str) -> list[Entry]:
        """Find the current entries that have exactly this question as a phrasing."""
        phrasing = normalize_question(question)
        entries = [entry for shard in self.shards for entry in shard.find_by_phrasing(phrasing)]
        if not self.changes:
            return entries
        unchanged = [entry for entry in entries if entry.id not in self.changes.withdrawn_ids]
        return unchanged + self.changes.entries_by_phrasing.get(phrasing, [])

    def is_withdrawn(self, entry: Entry) -> bool:
        """Whether `entry` has been edited or retired since the calibration."""
        return bool(self.changes and entry.id in self.changes.withdrawn_ids and entry not in self.changes.entries)


class Snapshot:
    def __init__(
        self,
        version: str,
        manifest: Manifest,
        chunks: ChunkTable,
        search_backend: SearchBackend,
        bank: Bank,
        graph: Graph,
    ) -> None:
        self.version, self.manifest, self.bank, self.graph = version, manifest, bank, graph
        self.chunks, self.search_backend = chunks, search_backend
        self._provisions_by_id: dict[int, Provision] = {}
        self._provisions_by_key: dict[str, dict[str, Provision]] = defaultdict(dict)
        for document, segment_name in manifest.segments.items():
            withdrawn_ids = set(manifest.pending_documents.get(document, ()))
            for provision in chunks.segments[segment_name].provisions:
                if provision.id not in withdrawn_ids:
                    self._provisions_by_id[provision.id] = provision
                    self._provisions_by_key[provision.provision][document] = provision
        self._get_view: Callable[[Scope], ScopeView] = lru_cache(VIEW_CACHE_SIZE)(
            lambda scope: _create_view(manifest, chunks, scope)
        )

    def get_scope(self, asker: Asker) -> Scope:
        return get_scope(asker, self.manifest.rules)

    def get_provision(self, document: str, key: str, scope: Scope) -> Provision | None:
        provision = self._provisions_by_key.get(key, {}).get(document)
        return provision if provision and scope.allows(document) else None

    def find_by_key(self, key: str, scope: Scope) -> list[Provision]:
        provisions = self._provisions_by_key.get(key, {})
        return [provision for document, provision in provisions.items() if scope.allows(document)]

    def get_cited_provisions(self, entry: Entry, scope: Scope) -> list[Provision]:
        """Return the provision of each pin if the entry is live and `scope` allows them all; otherwise none."""
        if self.bank.is_withdrawn(entry) or get_entry_state(entry, self._find_node) != "live":
            return []
        provisions = [self._provisions_by_id[pin.provision] for pin in entry.pins]
        return provisions if all(scope.allows(provision.document) for provision in provisions) else []

    def find_by_ids(self, provision_ids: Iterable[int], scope: Scope) -> list[Provision]:
        provisions = filter(None, map(self._provisions_by_id.get, provision_ids))
        return [provision for provision in provisions if scope.allows(provision.document)]

    def get_node(self, provision: Provision) -> ProvisionNode:
        """A provision that the graph lacks, as in a snapshot of a past day, has no dependencies."""
        node = self.graph.nodes.get(provision.id)
        if node and node.revision == provision.revision:
            return node
        return ProvisionNode(revision=provision.revision, fingerprint=provision.revision)

    def are_sources_current(self, sources: Iterable[Source], scope: Scope, origin: Snapshot) -> bool:
        """Whether sources that were found in `origin` are readable here, with the same text and dependencies."""
        for source in sources:
            old, new = (snapshot.get_provision(source.document, source.provision, scope) for snapshot in (origin, self))
            if not (old and new and new.revision == source.revision):
                return False
            if origin is not self and origin.get_node(old).fingerprint != self.get_node(new).fingerprint:
                return False
        return True

    def _find_node(self, provision_id: int) -> ProvisionNode | None:
        node = self.graph.nodes.get(provision_id) if provision_id in self._provisions_by_id else None
        is_suspended = node and any(name in self.manifest.suspended_documents for name in node.dependency_documents)
        return None if is_suspended else node

    def get_document_frequencies(self, terms: Sequence[str], scope: Scope) -> list[int]:
        return self.search_backend.get_document_frequencies(hash_terms(terms), self._get_view(scope)) if terms else []

    def find_candidates(
        self,
        term_weights: Mapping[str, float],
        vector: Floats,
        embedder: ModelStamp,
        scope: Scope,
        count: int,
        provision_ids: Iterable[int] = (),
    ) -> list[Candidate]:
        """Return the top `count` chunks of the dense and of the lexical search, and all those of `provision_ids`."""
        check_same_model(self.manifest.embedder, embedder)
        view, term_hashes = self._get_view(scope), hash_terms(term_weights)
        if not view.rows.any():
            return []
        # Subtracting the centroid keeps generic chunks from being close to every question.
        direction = vector - view.centroid
        selected_rows = set(self.search_backend.search_dense(direction, view, count))
        for provision in filter(None, map(self._provisions_by_id.get, provision_ids)):
            selected_rows.update(
                self.chunks.get_provision_rows(self.manifest.segments[provision.document], [provision.id])
            )
        weights = list(term_weights.values())
        lexical_scores = self.search_backend.search_lexical(term_hashes, weights, view, count, selected_rows)
        if not (rows := [row for row in sorted(selected_rows | lexical_scores.keys()) if view.rows[row]]):
            return []
        matches, vectors, chunk_terms = zip(*self.chunks.read_rows(rows), strict=True)
        dense_scores = np.einsum("ij,j->i", vectors - view.centroid, direction).tolist()
        matched_terms = _find_matched_terms(list(term_weights), term_hashes, chunk_terms)
        return [
            Candidate(match=match, lexical_score=lexical_scores.get(row, 0.0), dense_score=score, matched_terms=terms)
            for row, match, score, terms in zip(rows, matches, dense_scores, matched_terms, strict=True)
        ]


def _create_view(manifest: Manifest, chunks: ChunkTable, scope: Scope) -> ScopeView:
    withdrawn_rows = [
        row
        for document, provision_ids in manifest.pending_documents.items()
        if provision_ids
        for row in chunks.get_provision_rows(manifest.segments[document], provision_ids)
    ]
    return chunks.create_view([scope.allows(document) for document in manifest.segments], withdrawn_rows)


def _find_matched_terms(terms: list[str], term_hashes: Terms, chunk_terms: Sequence[Terms]) -> list[set[str]]:
    """For each chunk, the query terms that it contains."""
    terms_by_hash, all_hashes = dict(zip(term_hashes.tolist(), terms, strict=True)), np.concatenate(chunk_terms)
    is_query_term = np.isin(all_hashes, term_hashes)
    chunk_indices = np.repeat(np.arange(len(chunk_terms)), [len(hashes) for hashes in chunk_terms])
    matched: list[set[str]] = [set() for _ in chunk_terms]
    for index, term_hash in zip(chunk_indices[is_query_term].tolist(), all_hashes[is_query_term].tolist(), strict=True):
        matched[index].add(terms_by_hash[term_hash])
    return matched
