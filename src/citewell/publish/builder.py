"""Derives a generation's manifest from the workspace, and builds the segments that it lacks."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from citewell.core.files import compute_digest
from citewell.core.records import GoldenRow, Provision
from citewell.corpus.tables import Generation
from citewell.corpus.workspace import Workspace
from citewell.gate.gate import compute_label_key
from citewell.index.parts import FORMAT_VERSION, BankChanges, Graph, Manifest, RelevanceThreshold, Segment, Shard
from citewell.index.store import SnapshotStore
from citewell.models.protocols import Embedder
from citewell.retrieval.chunking import SegmentBuilder

SHARD_COUNT = 64
SEGMENT_PREFIX = "segment-"


@dataclass(frozen=True, kw_only=True)
class CalibrationInputs:
    shards: dict[str, list[str]]  # part name: entry ids
    golden_rows: list[GoldenRow]
    digest: str


@dataclass(frozen=True, kw_only=True)
class CalibrationParts:
    """The stored result of a calibration. The default is that of a bank that has never been calibrated."""

    digest: str | None = None
    shards: tuple[str, ...] = ()
    gate_model: str | None = None
    relevance_threshold: RelevanceThreshold | None = None


class IndexBuilder:
    """A part's name is a digest of its inputs, so a part that was built without the lock is used only if still current.

    The caller holds the "writing" lock, except for `embed_documents`.
    """

    def __init__(self, workspace: Workspace, store: SnapshotStore, generation: Generation) -> None:
        self._workspace, self._store, self.generation = workspace, store, generation

    def build_manifest(self, calibration: CalibrationParts | None = None) -> Manifest | None:
        """Describe the workspace as it is now with the parts that exist. No model runs.

        `calibration` replaces the installed one. Return None while the generation's first segments are missing.
        """
        generation, metadata = self.generation, self._workspace.metadata
        previous = self._store.get_manifest(generation.id)
        segments, pending_documents = self._select_segments(previous.segments if previous else {})
        if pending_documents and not previous:
            return None
        calibration = calibration or _get_installed_calibration(previous)
        inputs = self.read_calibration_inputs()
        return Manifest(
            state=metadata.state,
            generation=generation.id,
            embedder=generation.embedder,
            reranker=generation.reranker,
            swapped_models=metadata.swapped_models,
            glossary=metadata.glossary,
            unreadable_since=metadata.unreadable_since,
            rules=metadata.path_rules,
            keys={key_hash: key.holder for key_hash, key in self._workspace.keys.items()},
            graph=self._save_graph(),
            segments=segments,
            pending_documents=pending_documents,
            shards=list(calibration.shards),
            gate_model=calibration.gate_model,
            relevance_threshold=calibration.relevance_threshold,
            calibration_digest=calibration.digest,
            bank_changes=None if calibration.digest == inputs.digest else self._save_bank_changes(calibration, inputs),
        )

    def read_calibration_inputs(self) -> CalibrationInputs:
        groups: dict[int, dict[str, str]] = defaultdict(dict)
        for entry_id, version in self._workspace.entries.get_versions().items():
            groups[zlib.crc32(entry_id.encode()) % SHARD_COUNT][entry_id] = version
        shards = {self._name_part("shard-", *group.values()): list(group) for _, group in sorted(groups.items())}
        rows = self._workspace.list_valid_golden_rows()
        digest = compute_digest(self.generation.id, self.generation.reranker, *shards, repr(rows))
        return CalibrationInputs(shards=shards, golden_rows=rows, digest=digest)

    def read_pending_documents(self) -> dict[str, list[Provision]]:
        """Map the name of each missing segment to its provisions."""
        stored = self._store.backend.list_parts(self.generation.id)
        list_provisions = self._workspace.provisions.list_provisions
        return {
            name: list_provisions(document) for document, name in self._name_segments().items() if name not in stored
        }

    def embed_documents(self, documents: Mapping[str, list[Provision]], embedder: Embedder) -> int:
        """Store a segment for each of `read_pending_documents`, and return the number of chunks that were embedded."""
        generation_id, backend = self.generation.id, self._store.backend
        stored = {name for name in backend.list_parts(generation_id) if name.startswith(SEGMENT_PREFIX)}
        outdated = self._store.load_parts(Segment, generation_id, stored.difference(self._name_segments().values()))
        builder = SegmentBuilder(embedder, outdated.values())
        backend.write_parts(generation_id, builder.build_segments(documents))
        return builder.embedded_count

    def _select_segments(self, previous: Mapping[str, str]) -> tuple[dict[str, str], dict[str, list[int]]]:
        """A document whose segment is missing keeps its previous one, without the provisions that have changed."""
        stored = self._store.backend.list_parts(self.generation.id)
        segments: dict[str, str] = {}
        pending_documents: dict[str, list[int]] = {}
        for document, name in self._name_segments().items():
            if name in stored:
                segments[document] = name
            elif outdated := self._store.load_part(Segment, self.generation.id, previous.get(document)):
                current = set(self._workspace.provisions.list_provisions(document))
                segments[document] = previous[document]
                pending_documents[document] = [old.id for old in outdated.provisions if old not in current]
            else:
                pending_documents[document] = []
        return segments, pending_documents

    def _save_graph(self) -> str:
        name = self._name_part("graph-", self._workspace.metadata.graph_digest)
        if name not in self._store.backend.list_parts(self.generation.id):
            self._store.backend.write_parts(
                self.generation.id, [(name, Graph(nodes=self._workspace.graph.get_nodes()))]
            )
        return name

    def _save_bank_changes(self, calibration: CalibrationParts, inputs: CalibrationInputs) -> str:
        name = self._name_part("changes-", *calibration.shards, inputs.digest)
        if self._store.load_part(BankChanges, self.generation.id, name):
            return name
        outdated = self._store.load_parts(Shard, self.generation.id, set(calibration.shards) - inputs.shards.keys())
        old_entries = {entry for shard in outdated.values() for entry in shard.entries}
        new_ids = (ids for shard_name, ids in inputs.shards.items() if shard_name not in calibration.shards)
        new_entries = self._workspace.entries.get_many(entry_id for ids in new_ids for entry_id in ids)
        changes = BankChanges(
            entries=[entry for entry in new_entries if entry not in old_entries],
            withdrawn_ids=frozenset(entry.id for entry in old_entries.difference(new_entries)),
            labels={compute_label_key(row.question): row.entry for row in inputs.golden_rows},
        )
        self._store.backend.write_parts(self.generation.id, [(name, changes)])
        return name

    def _name_segments(self) -> dict[str, str]:
        versions = self._workspace.provisions.get_document_versions()
        return {document: self._name_part(SEGMENT_PREFIX, version) for document, version in versions.items()}

    def _name_part(self, prefix: str, *versions: str) -> str:
        return prefix + compute_digest(*versions, self.generation.embedder.fingerprint, str(FORMAT_VERSION))


def _get_installed_calibration(manifest: Manifest | None) -> CalibrationParts:
    if not manifest:
        return CalibrationParts()
    return CalibrationParts(
        digest=manifest.calibration_digest,
        shards=tuple(manifest.shards),
        gate_model=manifest.gate_model,
        relevance_threshold=manifest.relevance_threshold,
    )
