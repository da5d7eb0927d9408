"""SQLite files that are shared between threads and processes, with numbered migrations."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from citewell.core.errors import CitewellError, describe_error

BUSY_TIMEOUT_SECONDS = 30


class Database:
    def __init__(self, file: Path, migrations: Sequence[str], synchronous: Literal["FULL", "NORMAL"] = "FULL") -> None:
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(
                file, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            self._connection.executescript(f"PRAGMA foreign_keys = ON; PRAGMA synchronous = {synchronous}")
            if self._get_format_version() != len(migrations):
                self._migrate(file, migrations)
        except sqlite3.DatabaseError as error:
            raise CitewellError(f"{file} cannot be opened: {describe_error(error)}") from error

    def execute(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._lock:
            self._connection.executemany(statement, rows)

    def fetch_mapping(self, statement: str, *values: Any) -> dict[Any, Any]:
        """Map each row's first column to its second."""
        return {row[0]: row[1] for row in self.execute(statement, *values)}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _get_format_version(self) -> int:
        return int(self.execute("PRAGMA user_version")[0][0])

    def _migrate(self, file: Path, migrations: Sequence[str]) -> None:
        with FileLock(f"{file}.lock"):  # SQLite ignores the busy timeout when it changes the journal mode
            version = self._get_format_version()
            if version > len(migrations):
                raise CitewellError(f"{file} is in format {version}, from a later Citewell; upgrade to open it")
            self.execute("PRAGMA journal_mode = WAL")
            for next_version, script in enumerate(migrations[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {next_version}; COMMIT")
