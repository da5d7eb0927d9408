"""Loads and publishes snapshots on either back end. Parts never change, and the manifest's pointer is replaced last."""

import hashlib
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakValueDictionary

from safetensors import SafetensorError

from citewell.core.errors import UnavailableError
from citewell.core.messages import Message
from citewell.index.backend import IndexBackend
from citewell.index.chunks import ChunkTable
from citewell.index.parts import (
    FORMAT_VERSION,
    BankChanges,
    GateModel,
    Graph,
    Manifest,
    Segment,
    Shard,
    deserialize_part,
    serialize_part,
)
from citewell.index.snapshot import Bank, Snapshot

CORRUPT_PART_ERRORS = (SafetensorError, ValueError, KeyError, TypeError)


class SnapshotSource(Protocol):
    def get_snapshot(self) -> Snapshot:
        """Return the snapshot that is served now, or raise UnavailableError."""

    def is_loaded(self) -> bool:
        """Whether `get_snapshot` would return without loading or waiting."""


class SnapshotStore:
    def __init__(self, backend: IndexBackend) -> None:
        self.backend = backend
        self._load_lock = threading.Lock()
        self._loaded: tuple[tuple[str, str], Snapshot] | None = None  # with the pointer that it was loaded from
        self._part_cache: WeakValueDictionary[tuple[str, str], Any] = WeakValueDictionary()

    def get_snapshot(self) -> Snapshot:
        if snapshot := self.find_snapshot():
            return snapshot
        raise UnavailableError(Message("Nothing has been published to the index yet"))

    def find_snapshot(self) -> Snapshot | None:
        """The pointer is read on every call, so another process's change shows in the next reply."""
        while pointer := self.backend.get_pointer():
            loaded = self._loaded
            if loaded and loaded[0] == pointer:
                return loaded[1]
            with self._load_lock:
                if self._loaded is loaded:
                    manifest = self._load_manifest(*pointer)
                    if manifest and (snapshot := self.assemble_snapshot(manifest, pointer[1])):
                        self._loaded = pointer, snapshot
                    elif self.backend.get_pointer() == pointer:  # otherwise a newer manifest's cleanup took the parts
                        break
        return None

    def is_loaded(self) -> bool:
        return self._loaded is not None and self._loaded[0] == self.backend.get_pointer()

    def get_manifest(self, generation: str | None = None) -> Manifest | None:
        """By default, of the generation that is served."""
        pointer = self.backend.get_pointer(generation)
        return self._load_manifest(*pointer) if pointer else None

    def load_parts[Part](self, part_type: type[Part], generation: str, names: Collection[str]) -> dict[str, Part]:
        """Return the parts that exist and are intact, in order. One that a snapshot still holds is not read again."""
        parts = {name: self._part_cache.get((generation, name)) for name in names}
        for name, data in self.backend.read_parts(generation, [name for name, part in parts.items() if part is None]):
            with suppress(*CORRUPT_PART_ERRORS):
                self._part_cache[generation, name] = parts[name] = deserialize_part(part_type, data)
        return {name: part for name, part in parts.items() if part is not None}

    def load_part[Part](self, part_type: type[Part], generation: str, name: str | None) -> Part | None:
        return self.load_parts(part_type, generation, [name]).get(name) if name else None

    def assemble_snapshot(self, manifest: Manifest, version: str = "") -> Snapshot | None:
        """Load the snapshot of a manifest, published or not. Return None if a part is missing."""
        generation = manifest.generation
        segments = self.load_parts(Segment, generation, manifest.segments.values())
        bank = Bank(
            shards=list(self.load_parts(Shard, generation, manifest.shards).values()),
            model=self.load_part(GateModel, generation, manifest.gate_model),
            changes=self.load_part(BankChanges, generation, manifest.bank_changes),
        )
        graph = self.load_part(Graph, generation, manifest.graph)
        if not graph or 1 + len(segments) + len(bank.shards) + bool(bank.model) + bool(bank.changes) < len(
            manifest.list_parts()
        ):
            return None
        previous = self._loaded[1] if self._loaded else None
        if previous and previous.manifest.generation == generation and list(previous.chunks.segments) == list(segments):
            return Snapshot(version, manifest, previous.chunks, previous.search_backend, bank, graph)
        chunks = ChunkTable(segments, manifest.embedder.dimension)
        return Snapshot(version, manifest, chunks, self.backend.create_search_backend(generation, chunks), bank, graph)

    def save_manifest(self, manifest: Manifest, *, serve: bool) -> None:
        """Point the manifest's generation at it and, with `serve`, make that generation the served one."""
        generation, name = manifest.generation, _compute_manifest_name(manifest)
        if self.backend.get_pointer(generation) != (generation, name) or not self._load_manifest(generation, name):
            self.backend.write_parts(generation, [(name, manifest)])
            self.backend.set_pointer(generation, name)
        if serve and self.backend.get_pointer() != (generation, name):
            self.backend.serve_generation(generation)

    def delete_unused_parts(self, manifest: Manifest) -> None:
        self.backend.delete_parts_except(
            manifest.generation, [_compute_manifest_name(manifest), *manifest.list_parts()]
        )

    def _load_manifest(self, generation: str, name: str) -> Manifest | None:
        manifest = self.load_part(Manifest, generation, name)
        return manifest if manifest and manifest.format_version == FORMAT_VERSION else None


def _compute_manifest_name(manifest: Manifest) -> str:
    return hashlib.sha256(serialize_part(manifest)).hexdigest()[:16]
