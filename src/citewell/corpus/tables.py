"""Typed access to the workspace's JSON tables: records, single values and the stack of index generations."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from secrets import token_hex
from typing import Literal, Self
from uuid import uuid4

from pydantic import TypeAdapter

from citewell.core.database import Database
from citewell.core.files import compute_digest
from citewell.core.messages import dump_for_storage, get_adapter
from citewell.core.records import ModelStamp
from citewell.core.time_zones import parse_time_zone
from citewell.text import dates

type TableName = Literal[
    "entries",
    "golden",
    "rejects",
    "replies",
    "runs",
    "pieces",
    "keys",
    "generations",
    "rehearsals",
    "reviews",
    "bundles",
]

MAX_GENERATIONS = 3


class RecordTable[Record]:
    """A table of frozen records by key, each stored as JSON. `on_change` runs after every write."""

    def __init__(
        self,
        database: Database,
        name: TableName,
        record_type: type[Record],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._database, self._name, self._on_change = database, name, on_change
        self._adapter: TypeAdapter[Record] = get_adapter(record_type)

    def get(self, key: str) -> Record | None:
        return next(iter(self.get_many([key])), None)

    def get_many(self, keys: Iterable[str]) -> list[Record]:
        return self._select("WHERE key IN (SELECT value FROM json_each(?))", json.dumps(list(keys)))

    def list_all(self) -> list[Record]:
        return self._select("")

    def items(self) -> list[tuple[str, Record]]:
        rows = self._database.execute(f"SELECT key, record FROM {self._name} ORDER BY key")
        return [(key, self._adapter.validate_json(record)) for key, record in rows]

    def get_versions(self) -> dict[str, str]:
        """Map each key to a digest of its record."""
        return self._database.fetch_mapping(f"SELECT key, version FROM {self._name} ORDER BY key")

    def put(self, key: str, record: Record) -> None:
        serialized = dump_for_storage(self._adapter, record).decode()
        self._database.execute(
            f"REPLACE INTO {self._name} VALUES (?, ?, ?)", key, compute_digest(serialized), serialized
        )
        self._on_change()

    def delete(self, key: str) -> None:
        self._database.execute(f"DELETE FROM {self._name} WHERE key = ?", key)
        self._on_change()

    def clear(self) -> None:
        self._database.execute(f"DELETE FROM {self._name}")
        self._on_change()

    def _select(self, condition: str, *values: str) -> list[Record]:
        rows = self._database.execute(f"SELECT record FROM {self._name} {condition} ORDER BY key", *values)
        return [self._adapter.validate_json(record) for (record,) in rows]


class MetadataField[Value]:
    """A typed value in the metadata table. Changing one that `is_published` gives the workspace a new state."""

    def __init__(self, value_type: type[Value], default: Value, *, is_published: bool = False) -> None:
        self._value_type, self._default, self._is_published = value_type, default, is_published

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, metadata: WorkspaceMetadata, _: type) -> Value:
        value = metadata.read_value(self._name, self._value_type)
        return self._default if value is None else value

    def __set__(self, metadata: WorkspaceMetadata, value: Value) -> None:
        if value != self.__get__(metadata, WorkspaceMetadata):
            metadata.write_value(self._name, self._value_type, value)
            if self._is_published:
                metadata.mark_changed()


class WorkspaceMetadata:
    state = MetadataField(str, "")  # a new token for every change that must be published
    namespace = MetadataField(str, "")
    logical_time = MetadataField(int, 0)
    directory = MetadataField[Path | None](Path, None)
    scanned_at = MetadataField[datetime | None](datetime, None)
    versions_applied_on = MetadataField(date, date.min)
    next_effective_date = MetadataField[date | None](date, None)
    uses_index_server = MetadataField(bool, False)
    unreadable_since = MetadataField[datetime | None](datetime, None, is_published=True)
    suspended_documents = MetadataField(list[str], [], is_published=True)  # their files changed after they were stored
    time_zone = MetadataField(str, "")
    graph_digest = MetadataField(str, "", is_published=True)  # of the documents that the reference graph was built from
    glossary = MetadataField(dict[str, str], {}, is_published=True)
    path_rules = MetadataField(dict[str, list[str]], {}, is_published=True)
    # The models that a swap has moved from or to. A setting that names one of them yields to the generation.
    swapped_models = MetadataField(list[str], [], is_published=True)

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_value[Value](self, name: str, value_type: type[Value]) -> Value | None:
        rows = self._database.execute("SELECT value FROM metadata WHERE name = ?", name)
        return get_adapter(value_type).validate_json(rows[0][0]) if rows else None

    def write_value[Value](self, name: str, value_type: type[Value], value: Value | None) -> None:
        if value is None:
            self._database.execute("DELETE FROM metadata WHERE name = ?", name)
        else:
            serialized = dump_for_storage(get_adapter(value_type), value).decode()
            self._database.execute("REPLACE INTO metadata VALUES (?, ?)", name, serialized)

    def get_time_zone(self) -> tzinfo | None:
        """Return None, which means the process's zone, until the first sync."""
        return parse_time_zone(name) if (name := self.time_zone) else None

    def get_today(self) -> date:
        """Return the date in the workspace's zone. A clock that is behind by less than a day does not turn it back."""
        today, applied_on = dates.get_today(self.get_time_zone()), self.versions_applied_on
        return applied_on if applied_on - today == timedelta(days=1) else today

    def advance_logical_time(self) -> int:
        """Order entries and labels independently of the system clock."""
        self.logical_time += 1
        return self.logical_time

    def mark_changed(self) -> None:
        self.state = uuid4().hex


@dataclass(frozen=True, kw_only=True)
class Generation:
    """One build of the index. The index can be deleted, so the workspace records its models."""

    id: str
    embedder: ModelStamp
    reranker: str

    @classmethod
    def create(cls, embedder: ModelStamp, reranker: str) -> Self:
        return cls(id=token_hex(4), embedder=embedder, reranker=reranker)


class GenerationRepository:
    """A stack of generations; the top one is served."""

    def __init__(self, database: Database, metadata: WorkspaceMetadata) -> None:
        self._metadata = metadata
        self._table = RecordTable(database, "generations", Generation, metadata.mark_changed)

    def list_all(self) -> list[Generation]:
        """Oldest first."""
        return self._table.list_all()

    def get_current(self) -> Generation | None:
        return next(reversed(self.list_all()), None)

    def push(self, generation: Generation) -> None:
        self._table.put(f"{self._metadata.advance_logical_time():012}", generation)

    def pop(self) -> None:
        self._table.delete(max(self._table.get_versions()))

    def delete_oldest(self) -> None:
        for key in list(self._table.get_versions())[:-MAX_GENERATIONS]:
            self._table.delete(key)
