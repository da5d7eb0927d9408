"""Errors whose messages name the cause and can be shown to a user."""

from collections.abc import Iterable, Mapping
from typing import Any

UNAVAILABLE = "unavailable"  # `Check.reason` when the check could not run


class CitewellError(Exception):
    """Invalid input or settings. Nothing was changed."""

    @property
    def message(self) -> str:
        """The text that the error was raised with. Unlike `str(error)`, it keeps a Message translatable."""
        return self.args[0] if self.args and isinstance(self.args[0], str) else str(self)


class NotFoundError(CitewellError):
    pass


class ConflictError(CitewellError):
    """The record changed after the caller read it."""


class UnavailableError(CitewellError):
    """The request is valid, but a dependency is not ready."""


class BusyError(UnavailableError):
    pass


class UnreadableError(CitewellError):
    """One file cannot be read."""


def describe_error(error: Exception) -> str:
    """Add a hint to SQLite's "disk I/O error", which usually means a full disk."""
    return f"{error}; is the disk full?" if str(error) == "disk I/O error" else str(error)


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Format Pydantic's errors on one line, without the input values, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, error['loc']))}: {error['msg']}".removeprefix(": ") for error in errors)
