"""Atomic writes, UTF-8 reads and content digests."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from citewell.core.errors import CitewellError
from citewell.core.messages import Message

WINDOWS_RETRY_COUNT, WINDOWS_RETRY_SECONDS = 100, 0.02


@contextmanager
def replace_atomically(file: Path) -> Iterator[Path]:
    """Yield a hidden temporary path that replaces `file` if the block succeeds, even across a power failure."""
    temporary_file = file.with_name(f".{file.name}.partial")
    try:
        yield temporary_file
        with temporary_file.open("rb+") as stream:
            os.fsync(stream.fileno())
        _replace_file(temporary_file, file)
    finally:
        temporary_file.unlink(missing_ok=True)


def write_atomically(file: Path, data: bytes) -> None:
    with replace_atomically(file) as temporary_file:
        temporary_file.write_bytes(data)


def read_utf8(file: Path) -> str:
    """Read a file that must be UTF-8, with or without a byte order mark."""
    try:
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise CitewellError(Message("{file} cannot be read: {reason}", file=file, reason=error.strerror)) from error
    except UnicodeDecodeError as error:
        raise CitewellError(
            Message(
                "{file} is not UTF-8 (invalid byte at offset {offset}); save it as UTF-8", file=file, offset=error.start
            )
        ) from error


def compute_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _replace_file(source: Path, target: Path) -> None:
    for _ in range(WINDOWS_RETRY_COUNT if os.name == "nt" else 0):  # Windows refuses while a process reads `target`
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(WINDOWS_RETRY_SECONDS)
    source.replace(target)
