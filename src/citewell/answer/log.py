"""The question log. It never stores who asked."""

import atexit
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Literal, Protocol

from pydantic import TypeAdapter

from citewell.core.concurrency import PeriodicTask
from citewell.core.database import Database
from citewell.core.errors import UnavailableError
from citewell.core.records import ReplyPath

logger = logging.getLogger(__name__)

Feedback = Literal["helpful", "unhelpful"]

SECONDS_PER_DAY = 24 * 60 * 60
CONVERSATION_TTL_SECONDS = 30 * 60
FLUSH_INTERVAL_SECONDS = 0.25
MAX_BUFFERED_RECORDS = 100_000
MAX_LISTED_RECORDS = 100_000
MIGRATIONS = [
    """
    CREATE TABLE questions (id TEXT NOT NULL, at REAL NOT NULL, conversation TEXT, path TEXT, record TEXT NOT NULL);
    CREATE UNIQUE INDEX questions_by_time ON questions (at, id);
    CREATE INDEX questions_by_conversation ON questions (conversation, at) WHERE conversation NOT NULL;
    CREATE TABLE ratings (id TEXT PRIMARY KEY, at REAL NOT NULL, record TEXT NOT NULL);
    CREATE INDEX ratings_by_time ON ratings (at)
    """,
]


@dataclass(frozen=True, kw_only=True)
class QuestionRecord:
    asked_at: float
    conversation: str | None
    question: str
    path: ReplyPath
    entry: str | None
    resolved: str | None  # the standalone question, if this one was a follow-up
    document: str | None  # with `provision`, the first source
    provision: str | None
    near: str | None  # the entry that was offered as related
    rejected: str | None  # the entry that the asker said was not what they meant
    scores: dict[str, float] = field(default_factory=dict)  # by check name
    milliseconds: float = 0.0
    id: str = field(default_factory=partial(token_hex, 8))  # makes delivery idempotent

    @property
    def resolved_question(self) -> str:
        return self.resolved or self.question


@dataclass(frozen=True, kw_only=True)
class Rating:
    rated_at: float
    question: str
    entry: str | None
    feedback: Feedback
    id: str = field(default_factory=partial(token_hex, 8))


LogRecord = QuestionRecord | Rating
type RecordSink = Callable[[list[LogRecord]], None]

_QUESTION, _RATING = TypeAdapter(QuestionRecord), TypeAdapter(Rating)


class QuestionLog(Protocol):
    def record(self, record: LogRecord) -> None:
        """It never raises."""

    def get_last_question(self, conversation: str) -> str | None:
        """Return the resolved question, within CONVERSATION_TTL_SECONDS. Raise UnavailableError if it is unknown."""

    def close(self) -> None: ...


class RecordBuffer:
    """Delivers records in batches, off the reply's path. It keeps the newest while `sink` raises UnavailableError."""

    def __init__(self, sink: RecordSink) -> None:
        self._sink = sink
        self._records: deque[LogRecord] = deque(maxlen=MAX_BUFFERED_RECORDS)
        self._flush_lock, self._is_failing = threading.Lock(), False
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(PeriodicTask("log buffer", self.flush, FLUSH_INTERVAL_SECONDS))
        atexit.register(self.close)

    def record(self, record: LogRecord) -> None:
        self._records.append(record)

    def flush(self) -> None:
        with self._flush_lock:
            if not (batch := [self._records.popleft() for _ in range(len(self._records))]):
                return
            try:
                self._sink(batch)
                self._is_failing = False
            except UnavailableError as error:
                if not self._is_failing:
                    logger.warning("Questions are not being logged for now: %s", error)
                self._is_failing = True
                self._records.extendleft(reversed(batch))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._exit_stack.close()
        self.flush()


class SqliteQuestionLog:
    """The log of the node that owns the workspace. `drain_replicas` passes the replicas' records to a sink."""

    def __init__(
        self, file: Path, retention_days: float, drain_replicas: Callable[[RecordSink], None] | None = None
    ) -> None:
        self._database, self._retention_days = Database(file, MIGRATIONS, synchronous="NORMAL"), retention_days
        self._database.execute("PRAGMA secure_delete = ON")
        self._buffer, self._drain_replicas = RecordBuffer(self._save_records), drain_replicas

    def record(self, record: LogRecord) -> None:
        self._buffer.record(record)

    def get_last_question(self, conversation: str) -> str | None:
        query = "SELECT record FROM questions WHERE conversation = ? AND at > ? ORDER BY at DESC LIMIT 1"
        rows = self._select_rows(query, conversation, time.time() - CONVERSATION_TTL_SECONDS)
        return _QUESTION.validate_json(rows[0][0]).resolved_question if rows else None

    def list_questions(self, since: float = 0) -> list[QuestionRecord]:
        """Oldest first."""
        query = "SELECT record FROM questions WHERE at > ? ORDER BY at DESC LIMIT ?"
        rows = self._select_rows(query, max(since, self._get_cutoff_time()), MAX_LISTED_RECORDS)
        return [_QUESTION.validate_json(record) for (record,) in reversed(rows)]

    def list_ratings(self) -> list[Rating]:
        """Oldest first."""
        query = "SELECT record FROM ratings WHERE at > ? ORDER BY at DESC LIMIT ?"
        rows = self._select_rows(query, self._get_cutoff_time(), MAX_LISTED_RECORDS)
        return [_RATING.validate_json(record) for (record,) in reversed(rows)]

    def count_paths(self) -> dict[str, int]:
        query = "SELECT path, count(*) FROM questions WHERE at > ? GROUP BY path"
        return {row[0]: row[1] for row in self._select_rows(query, self._get_cutoff_time())}

    def flush(self) -> None:
        """Store the buffered and the replicas' records, and delete those past the retention period."""
        self._buffer.flush()
        if self._drain_replicas:
            self._drain_replicas(self._save_records)
        for table in ("questions", "ratings"):
            if self._database.execute(f"SELECT 1 FROM {table} WHERE at <= ? LIMIT 1", self._get_cutoff_time()):
                self._database.execute(f"DELETE FROM {table} WHERE at <= ?", self._get_cutoff_time())

    def close(self) -> None:
        self._buffer.close()
        self._database.close()

    def _save_records(self, records: list[LogRecord]) -> None:
        question_rows = [
            (record.id, record.asked_at, record.conversation, record.path, _QUESTION.dump_json(record).decode())
            for record in records
            if isinstance(record, QuestionRecord)
        ]
        rating_rows = [
            (record.id, record.rated_at, _RATING.dump_json(record).decode())
            for record in records
            if isinstance(record, Rating)
        ]
        try:
            with self._database.transaction():
                self._database.execute_many("REPLACE INTO questions VALUES (?, ?, ?, ?, ?)", question_rows)
                self._database.execute_many("REPLACE INTO ratings VALUES (?, ?, ?)", rating_rows)
        except sqlite3.OperationalError as error:  # a full disk must not fail a reply
            raise UnavailableError(str(error)) from error

    def _get_cutoff_time(self) -> float:
        return time.time() - self._retention_days * SECONDS_PER_DAY

    def _select_rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        self.flush()
        return self._database.execute(query, *values)
