"""Serves the workspace's history to askers: a snapshot of any day, and the list of changes."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from cachetools import LRUCache

from citewell.answer.registry import ModelRegistry
from citewell.core.access import Asker
from citewell.core.concurrency import ConcurrencyLimiter
from citewell.core.errors import CitewellError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Provision, Source
from citewell.corpus.entry_state import ProvisionNode
from citewell.corpus.graph.dependencies import build_graph
from citewell.corpus.reconstruction import DatedProvision, reconstruct_day
from citewell.corpus.timeline import Change, Timeline
from citewell.corpus.workspace import Workspace
from citewell.index.chunks import ChunkTable
from citewell.index.embedded import EmbeddedSearchBackend
from citewell.index.parts import Graph, Segment
from citewell.index.snapshot import Bank, Snapshot
from citewell.retrieval.chunking import SegmentBuilder
from citewell.text import dates

MAX_CACHED_SNAPSHOTS = 4
MAX_CACHED_DAYS = 16
MAX_QUEUED_BUILDS = 8
MAX_EMBEDDED_CHARS = 2_000_000  # of text that one day has and today lacks


@dataclass(frozen=True, kw_only=True)
class DaySnapshot:
    """What one asker may read of the text in force on a day."""

    snapshot: Snapshot
    later_addresses: frozenset[tuple[str, str]]  # the document and key of each stand-in for text that was never synced

    def is_later(self, source: Source) -> bool:
        return (source.document, source.provision) in self.later_addresses


class History:
    """It only reads the workspace, and takes none of its locks. One snapshot is built at a time, in memory."""

    def __init__(self, workspace: Workspace, registry: ModelRegistry) -> None:
        self._workspace, self._registry = workspace, registry
        self._time_zone = workspace.metadata.get_time_zone()  # a copy, so that a cache hit never reads the database
        self._timeline: tuple[str, Timeline] | None = None  # with the workspace state that it reflects
        self._timeline_lock, self._cache_lock = threading.Lock(), threading.Lock()
        self._build_limiter = ConcurrencyLimiter(1, MAX_QUEUED_BUILDS)
        self._snapshots: LRUCache[str, DaySnapshot] = LRUCache(MAX_CACHED_SNAPSHOTS)  # by content digest
        self._digests: LRUCache[tuple[object, ...], str] = LRUCache(MAX_CACHED_DAYS)

    def get_today(self) -> date:
        return dates.get_today(self._time_zone)

    def list_changes(
        self,
        asker: Asker,
        current: Snapshot,
        since: date | None = None,
        until: date | None = None,
        document: str | None = None,
    ) -> list[Change]:
        timeline = self._get_timeline()
        scope = timeline.get_scope(asker, current.get_scope(asker))
        return timeline.list_changes(scope, since or date.min, until or date.max, document)

    def get_first_day(self) -> date | None:
        """Return the day of the first sync, before which no change is known."""
        return self._get_timeline().first_day

    def find_change_date(self, provision: Provision, asker: Asker, current: Snapshot) -> date | None:
        """Cached replies are shared between askers with one scope, so removed rules apply whatever the groups."""
        scope, loaded = current.get_scope(asker), self._timeline
        try:  # an ordinary reply should neither wait for a commit nor fail with the database
            timeline = loaded[1] if loaded and loaded[0] == current.manifest.state else self._get_timeline()
        except sqlite3.Error:
            return None
        removed_rules = timeline.get_scope(Asker(""), scope).removed_rules
        history_scope = replace(timeline.get_scope(asker, scope), removed_rules=removed_rules)
        return timeline.find_change_date(provision.id, history_scope)

    def get_day_snapshot(self, day: date, asker: Asker, current: Snapshot) -> DaySnapshot:
        """Hidden text is left out of the snapshot altogether. Raise BusyError if too many builds are waiting."""
        timeline = self._get_timeline()
        key = timeline, current.version, self.get_today(), day, timeline.get_scope(asker, current.get_scope(asker))
        if cached := self._find_cached(key):
            return cached
        with self._build_limiter.acquire():
            if cached := self._find_cached(key):
                return cached
            items = self._read_consistently(lambda: self._list_readable(day, asker, current))
            digest = compute_digest(current.version, *(repr((item.provision, item.is_later)) for item in items))
            with self._cache_lock:
                day_snapshot, reusable = self._snapshots.get(digest), list(self._snapshots.values())
            day_snapshot = day_snapshot or self._build_snapshot(items, digest, current, reusable)
            with self._cache_lock:
                self._snapshots[digest], self._digests[key] = day_snapshot, digest
            return day_snapshot

    def _find_cached(self, key: tuple[object, ...]) -> DaySnapshot | None:
        with self._cache_lock:
            return self._snapshots.get(self._digests.get(key, ""))

    def _get_timeline(self) -> Timeline:
        metadata = self._workspace.metadata
        with self._timeline_lock:
            if not self._timeline or self._timeline[0] != metadata.state:
                self._timeline = self._read_consistently(
                    lambda: (metadata.state, Timeline(self._workspace.history, metadata.path_rules))
                )
                self._time_zone = metadata.get_time_zone()
            return self._timeline[1]

    def _read_consistently[Result](self, read: Callable[[], Result]) -> Result:
        """Repeat `read` until no change is committed during it. A transaction would delay withdrawals."""
        while True:
            state = self._workspace.metadata.state
            try:
                result = read()
            except LookupError, ValueError:  # a row may have been deleted between two queries
                if state == self._workspace.metadata.state:
                    raise
            else:
                if state == self._workspace.metadata.state:
                    return result

    def _list_readable(self, day: date, asker: Asker, current: Snapshot) -> list[DatedProvision]:
        timeline = self._get_timeline()
        scope = timeline.get_scope(asker, current.get_scope(asker))
        return [item for item in reconstruct_day(self._workspace, timeline, day) if item.is_readable(timeline, scope)]

    def _build_snapshot(
        self, items: Sequence[DatedProvision], digest: str, current: Snapshot, reusable: Iterable[DaySnapshot]
    ) -> DaySnapshot:
        documents: dict[str, list[Provision]] = defaultdict(list)
        known = []
        for index, item in enumerate(items, 1):
            # A served provision keeps its id, so that an unchanged document equals its current segment.
            provision = item.provision if item.provision.id else replace(item.provision, id=-index)
            documents[provision.document].append(provision)
            if not item.is_later:
                known.append(provision)
        generation = current.manifest.generation
        snapshots = [current, *(day.snapshot for day in reusable if day.snapshot.manifest.generation == generation)]
        segments = self._build_segments(documents, snapshots)
        graph = build_graph(known, {}, ())  # hyperlinks and titles only affect whether an entry is live
        nodes = {
            provision.id: ProvisionNode(
                revision=provision.revision,
                fingerprint=graph[provision.id].fingerprint,
                links=graph[provision.id].links,
            )
            for provision in known
        }
        snapshot = Snapshot(
            digest,
            replace(current.manifest, segments={document: document for document in segments}, pending_documents={}),
            ChunkTable(segments, current.manifest.embedder.dimension),
            EmbeddedSearchBackend(list(segments.values())),
            Bank(shards=(), model=None, changes=None),
            Graph(nodes=nodes),
        )
        later_addresses = {(item.provision.document, item.provision.provision) for item in items if item.is_later}
        return DaySnapshot(snapshot=snapshot, later_addresses=frozenset(later_addresses))

    def _build_segments(
        self, documents: Mapping[str, list[Provision]], snapshots: Sequence[Snapshot]
    ) -> dict[str, Segment]:
        """Reuse each segment of `snapshots` that is equal, and the vectors of the rest. The first is current."""
        segments: dict[str, Segment] = {}
        available: dict[int, Segment] = {}  # by object id, since snapshots share them
        for snapshot in snapshots:
            for document, name in snapshot.manifest.segments.items():
                segment = available[id(snapshot.chunks.segments[name])] = snapshot.chunks.segments[name]
                if segment.provisions == documents.get(document):
                    segments[document] = segment
        if missing := {document: provisions for document, provisions in documents.items() if document not in segments}:
            embedded = {item.revision for segment in available.values() for item in segment.provisions}
            new_texts = (item.text for items in missing.values() for item in items if item.revision not in embedded)
            if sum(map(len, new_texts)) > MAX_EMBEDDED_CHARS:
                raise CitewellError(Message("The text of that day differs too much from today's to be searched"))
            embedder = self._registry.get_models(snapshots[0].manifest).embedder
            segments |= SegmentBuilder(embedder, available.values()).build_segments(missing)
        return {document: segments[document] for document in documents}
