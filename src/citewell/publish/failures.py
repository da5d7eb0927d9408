"""The steps of publishing whose latest attempt failed. They are kept outside the database, which may be the cause."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from citewell.core.errors import CitewellError, describe_error
from citewell.core.files import write_atomically
from citewell.core.messages import Message, Translatable, dump_for_storage, get_adapter

Step = Literal["sync", "publish", "embed"]


@dataclass(frozen=True, kw_only=True)
class Failure:
    since: datetime
    reason: Translatable


class FailureLog:
    """A failure is held in memory and, if the disk allows it, in a file that other processes read."""

    def __init__(self, home: Path) -> None:
        self._files: dict[Step, Path] = {step: home / f"{step}-failure.json" for step in get_args(Step)}
        self._local_failures: dict[Step, Failure] = {}

    @contextmanager
    def track_step(self, step: Step) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.record_failure(step, error)
            raise
        self.clear_failure(step)

    def record_failure(self, step: Step, error: Exception) -> None:
        previous = self._get_failure(step)
        failure = Failure(since=previous.since if previous else datetime.now(UTC), reason=describe_failure(error))
        self._local_failures[step] = failure
        if failure != self._read_failure(step):
            with suppress(OSError):
                write_atomically(self._files[step], dump_for_storage(get_adapter(Failure), failure))

    def clear_failure(self, step: Step) -> None:
        self._local_failures.pop(step, None)
        with suppress(OSError):
            self._files[step].unlink()

    def get_local_failure(self, step: Step) -> Failure | None:
        return self._local_failures.get(step)

    def get_first_failure(self) -> Failure | None:
        """The failure of the earliest step, in this process or another."""
        return next(filter(None, map(self._get_failure, self._files)), None)

    def _get_failure(self, step: Step) -> Failure | None:
        return self.get_local_failure(step) or self._read_failure(step)

    def _read_failure(self, step: Step) -> Failure | None:
        with suppress(OSError, ValueError):
            return get_adapter(Failure).validate_json(self._files[step].read_bytes())
        return None


def describe_failure(error: Exception) -> str:
    """The text of an unexpected error may quote a document, so only its type is named."""
    match error:
        case CitewellError():
            return error.message
        case sqlite3.Error():
            return Message("The workspace database failed: {cause}", cause=describe_error(error))
        case OSError():
            return Message("A file operation failed: {cause}", cause=error.strerror or type(error).__name__)
        case _:
            return Message("An unexpected {error_type} occurred; see the log", error_type=type(error).__name__)
