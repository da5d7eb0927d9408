"""Stops serving a document between the moment that its file changes and the moment that the change is published.

A suspension changes no provision and leaves no history, so an entry on unchanged text is served again afterwards.
"""

import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from citewell.core.files import compute_digest
from citewell.index.parts import Manifest, Segment
from citewell.index.snapshot import Snapshot

GRACE_PERIOD_SECONDS = 0.5  # most changes are published within it, so their other provisions are never interrupted


@dataclass(frozen=True, kw_only=True)
class _FileEvent:
    deadline: float
    latest_time: float


class Suspensions:
    """This process's suspensions. They need no disk, database or write lock, so nothing can delay them.

    A path is a document id, or a directory that contains documents. Times are those of `time.monotonic`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: dict[str, _FileEvent] = {}  # by path; no scan has checked them yet
        self._deadlines: dict[str, float] = {}  # by id, of the documents that are known to be outdated
        self._cached: tuple[Snapshot, frozenset[str], Snapshot] | None = None

    def add_events(self, paths: Iterable[str]) -> None:
        now = time.monotonic()
        with self._lock:
            for path in paths:
                deadline = self._events[path].deadline if path in self._events else now + GRACE_PERIOD_SECONDS
                self._events[path] = _FileEvent(deadline=deadline, latest_time=now)

    def add_documents(self, document_ids: Iterable[str], *, is_immediate: bool = False) -> None:
        default_deadline = time.monotonic() + (0 if is_immediate else GRACE_PERIOD_SECONDS)
        with self._lock:
            for name in document_ids:
                deadlines = [self._events[path].deadline for path in _list_paths(name) if path in self._events]
                self._deadlines[name] = min(self._deadlines.get(name, default_deadline), default_deadline, *deadlines)

    def discard_events(self, scan_time: float) -> set[str]:
        """Discard the events that a scan which began at `scan_time` has checked, and return their paths."""
        with self._lock:
            paths = {path for path, event in self._events.items() if event.latest_time < scan_time}
            self._events = {path: event for path, event in self._events.items() if path not in paths}
        return paths

    def retain_documents(self, document_ids: Collection[str]) -> None:
        with self._lock:
            self._deadlines = {name: deadline for name, deadline in self._deadlines.items() if name in document_ids}

    def get_document_ids(self) -> set[str]:
        """The documents that are known to be outdated, including those within the grace period."""
        with self._lock:
            return set(self._deadlines)

    def get_active_paths(self, *, events_only: bool = False) -> frozenset[str]:
        if not (self._events or self._deadlines):
            return frozenset()
        now = time.monotonic()
        with self._lock:
            paths = [path for path, event in self._events.items() if event.deadline <= now]
            paths += [name for name, deadline in self._deadlines.items() if deadline <= now and not events_only]
        return frozenset(paths)

    def filter_snapshot(self, snapshot: Snapshot, paths: frozenset[str]) -> Snapshot:
        """Return `snapshot` without the documents under `paths`. Its version differs, so cached replies miss."""
        if not paths:
            self._cached = None
            return snapshot
        if (cached := self._cached) and cached[0] is snapshot and cached[1] == paths:
            return cached[2]
        filtered = snapshot
        if document_ids := select_documents(snapshot.manifest.segments, paths):
            manifest = withdraw_documents(snapshot.manifest, snapshot.chunks.segments, document_ids)
            version = compute_digest(snapshot.version, *sorted(document_ids))
            filtered = Snapshot(
                version, manifest, snapshot.chunks, snapshot.search_backend, snapshot.bank, snapshot.graph
            )
        self._cached = snapshot, paths, filtered
        return filtered


def select_documents(document_ids: Iterable[str], paths: frozenset[str] | set[str]) -> set[str]:
    return {name for name in document_ids if not paths.isdisjoint(_list_paths(name))} if paths else set()


def withdraw_documents(manifest: Manifest, segments: Mapping[str, Segment], document_ids: Collection[str]) -> Manifest:
    """Withdraw the documents' provisions, and the entries that depend on them. `segments` is keyed by part name."""
    withdrawn = {
        name: [provision.id for provision in segment.provisions]
        for name in sorted(document_ids)
        if (segment := segments.get(manifest.segments.get(name, "")))
    }
    return replace(
        manifest,
        pending_documents=manifest.pending_documents | withdrawn,
        suspended_documents=tuple(sorted({*manifest.suspended_documents, *document_ids})),
    )


def _list_paths(document_id: str) -> list[str]:
    return [document_id, *map(str, PurePosixPath(document_id).parents)]
