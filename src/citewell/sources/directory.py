"""Lists and reads the documents in a directory."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from pathlib import Path

from citewell.core.access import matches_path
from citewell.core.errors import CitewellError, UnreadableError
from citewell.core.messages import Message
from citewell.readers.formats import TEXT_READERS

MAX_FILE_BYTES = 100 * 2**20
MAX_TEXT_FILE_BYTES = 20 * 2**20  # lower, because a text format embeds no images

_HIDDEN_PREFIXES = (".", "~$")
_TEMPORARY_SUFFIXES = ("~", ".swp", ".tmp", ".lock", ".lck")
_SYSTEM_FILE_NAMES = ("thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin")


@dataclass(frozen=True, kw_only=True)
class DirectoryListing:
    """Each collection is keyed by document id."""

    files: dict[str, Path] = field(default_factory=dict)
    refused: dict[str, Message] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)


def is_hidden(name: str) -> bool:
    """Also true for editors' lock and backup files, and for file managers' metadata."""
    return (
        name.startswith(_HIDDEN_PREFIXES)
        or name.endswith(_TEMPORARY_SUFFIXES)
        or name[:1] == name[-1:] == "#"
        or name.lower() in _SYSTEM_FILE_NAMES
    )


def is_excluded(document_id: str, patterns: Sequence[str]) -> bool:
    """A pattern without a slash matches a name at any depth."""
    posix_patterns = filter(None, (pattern.replace("\\", "/").rstrip("/") for pattern in patterns))
    return any(matches_path(pattern if "/" in pattern else f"**/{pattern}", document_id) for pattern in posix_patterns)


def list_directory(directory: Path, home: Path, exclude: Sequence[str] = ()) -> DirectoryListing:
    """`home` holds Citewell's own state, and is skipped if it is inside `directory`."""
    listing, root, resolved_home = DirectoryListing(), directory.resolve(), home.resolve()

    def handle_walk_error(error: OSError) -> None:
        if Path(error.filename) == root:
            raise CitewellError(
                Message(
                    "The folder {directory} cannot be read: {cause}. Nothing was removed.",
                    directory=directory,
                    cause=error.strerror,
                )
            )
        if not is_excluded(directory_id := get_document_id(Path(error.filename), root), exclude):
            listing.refused[directory_id] = Message("this folder cannot be read: {cause}", cause=error.strerror)

    for parent, directory_names, file_names in os.walk(root, onerror=handle_walk_error):
        directory_names[:] = sorted(
            name for name in directory_names if not is_hidden(name) and Path(parent, name) != resolved_home
        )
        for path in (Path(parent, name) for name in sorted(file_names + directory_names) if not is_hidden(name)):
            document_id, target = get_document_id(path, root), Path(os.path.realpath(path))
            is_file = path.name not in directory_names
            if is_excluded(document_id, exclude):
                if is_file:
                    listing.excluded.append(document_id)
            elif not target.is_relative_to(root) or any(map(is_hidden, target.relative_to(root).parts)):
                listing.refused[document_id] = Message("it is a link that leaves the folder or leads to a hidden file")
            elif target != path and is_excluded(get_document_id(target, root), exclude):
                listing.refused[document_id] = Message("it is a link to an excluded file")
            elif document_id in listing.files:
                listing.refused[document_id] = Message(
                    "two files have this name, in different Unicode forms; rename one"
                )
                del listing.files[document_id]
            elif is_file:
                listing.files[document_id] = target
    return listing


def read_file(path: Path, time_zone: tzinfo | None = None) -> tuple[bytes, date]:
    """Return the file's content and its modification date in `time_zone`."""
    try:
        if not path.is_file():
            raise UnreadableError(Message("it is not a regular file, or is a broken link"))
        max_bytes = MAX_TEXT_FILE_BYTES if path.suffix.lower() in TEXT_READERS else MAX_FILE_BYTES
        if path.stat().st_size > max_bytes:
            raise UnreadableError(Message("it is larger than {megabytes} MB; split it", megabytes=max_bytes // 2**20))
        return path.read_bytes(), datetime.fromtimestamp(max(0, path.stat().st_mtime), time_zone).date()
    except OSError as error:
        raise UnreadableError(Message("it cannot be opened: {cause}", cause=error.strerror)) from error


def get_document_id(path: Path, root: Path) -> str:
    """Bytes that the file system's encoding cannot decode are escaped, so that the id can be stored."""
    relative_path = path.relative_to(root).as_posix().encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", relative_path)
