"""The workspace: the SQLite database that is the only source of truth, and the locks that guard it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Literal, get_args

from filelock import FileLock, Timeout

from citewell.core.access import ApiKey
from citewell.core.concurrency import raise_if_stopped
from citewell.core.database import Database
from citewell.core.errors import BusyError, CitewellError
from citewell.core.files import compute_digest
from citewell.core.messages import Message, Translatable
from citewell.core.records import Entry, GoldenRow, RevisionReference
from citewell.corpus.documents import DocumentRepository
from citewell.corpus.entry_state import EntryState, are_current, get_entry_state
from citewell.corpus.graph.repository import GraphRepository
from citewell.corpus.history import ChangeHistory
from citewell.corpus.migrations import MIGRATIONS
from citewell.corpus.provisions import ProvisionRepository
from citewell.corpus.tables import GenerationRepository, RecordTable, TableName, WorkspaceMetadata

logger = logging.getLogger(__name__)

# Each job runs in one thread of one process at a time. Only "writing" is needed to withdraw an answer, so it is held
# briefly, is acquired last, and never covers parsing or a model call.
Job = Literal["writing", "scanning", "embedding", "calibrating", "generating", "swapping"]

LOCK_POLL_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class RejectedEntry:
    """What the generator proposed for a provision, and why it stayed out of the bank."""

    document: str
    provision: str
    question: str
    answer: str
    reason: Translatable


class Workspace:
    def __init__(self, home: Path) -> None:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CitewellError(f"The home directory {home} cannot be created: {error.strerror}") from error
        self._database = database = Database(home / "workspace.db", MIGRATIONS)
        self._locks = {job: FileLock(home / f"{job}.lock") for job in get_args(Job)}
        self.transaction = database.transaction
        self.metadata = metadata = WorkspaceMetadata(database)
        self.documents = DocumentRepository(database, metadata)
        self.graph = GraphRepository(database)
        self.provisions = ProvisionRepository(database, metadata, self.graph)
        self.history = ChangeHistory(database)
        self.generations = GenerationRepository(database, metadata)
        self.entries = RecordTable(database, "entries", Entry, metadata.mark_changed)
        self.golden = RecordTable(database, "golden", GoldenRow, metadata.mark_changed)
        self.keys = RecordTable(database, "keys", ApiKey, metadata.mark_changed)
        self.rejects = RecordTable(database, "rejects", RejectedEntry)
        self.replies = RecordTable[str](database, "replies", Translatable)
        if metadata.state and not metadata.graph_digest:  # format 1: its pins take the dependencies of the stored text
            with self.lock("writing"), self.transaction():
                self.update_graph()

    def update_graph(self, *, keep_pins: bool = False) -> None:
        """Rebuild the reference graph if the served documents have changed. The caller holds a transaction."""
        digest = compute_digest(*self.provisions.get_document_versions().values())
        if digest != self.metadata.graph_digest:
            self.graph.rebuild(self.provisions.list_all(), keep_pins=keep_pins)
            self.metadata.graph_digest = digest

    def open_table[Record](self, name: TableName, record_type: type[Record]) -> RecordTable[Record]:
        """Open a table whose record type belongs to a higher package."""
        return RecordTable(self._database, name, record_type)

    def get_entry_state(self, entry: Entry) -> EntryState:
        return get_entry_state(entry, self.graph.get_node)

    def are_current(self, pins: Iterable[RevisionReference]) -> bool:
        return are_current(pins, self.graph.get_node)

    def list_valid_golden_rows(self) -> list[GoldenRow]:
        """The rows whose entry still exists and whose provisions are unchanged."""
        entry_ids, get_node = self.entries.get_versions(), cache(self.graph.get_node)
        return [
            row
            for row in self.golden.list_all()
            if (row.entry is None or row.entry in entry_ids) and are_current(row.pins, get_node)
        ]

    @contextmanager
    def lock(self, job: Job) -> Iterator[None]:
        """Wait for exclusive use of `job`. The lock is reentrant within a thread."""
        lock, is_logged = self._locks[job], False
        while True:
            try:
                lock.acquire(timeout=LOCK_POLL_SECONDS)
                break
            except Timeout:
                raise_if_stopped()
                if not is_logged:
                    logger.info("Waiting for another command that is %s", job)
                is_logged = True
        try:
            yield
        finally:
            lock.release()

    def try_lock(self, job: Job) -> AbstractContextManager[object]:
        """Like `lock`, but raise BusyError instead of waiting."""
        try:
            return self._locks[job].acquire(blocking=False)
        except Timeout:
            raise BusyError(_BUSY_MESSAGES.get(job, f"Another command is {job}")) from None

    def get_namespace(self) -> str:
        """The prefix that separates this workspace from others on a shared server."""
        if not self.metadata.namespace:
            with self.transaction():
                self.metadata.namespace = self.metadata.namespace or token_hex(6)
        return self.metadata.namespace

    def close(self) -> None:
        self._database.close()


_BUSY_MESSAGES: dict[Job, str] = {
    "generating": Message("Another `bank generate` is running on this workspace"),
    "swapping": Message("Another command is changing this workspace's models"),
}
