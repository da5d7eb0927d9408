"""Computes the content digest of each document in a directory, without parsing it."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from citewell.core.concurrency import raise_if_stopped
from citewell.core.errors import CitewellError, UnreadableError
from citewell.core.messages import Message
from citewell.readers.documents import check_file_type
from citewell.sources.directory import list_directory, read_file
from citewell.text.decoding import decode_text
from citewell.text.glossary import GLOSSARY_FILE, parse_glossary

# A second write within the file system's timestamp resolution can leave the signature unchanged.
TIMESTAMP_RESOLUTION_SECONDS = 2.0

type FileSignature = tuple[int, int, int, int]


@dataclass(frozen=True, kw_only=True)
class Scan:
    """`paths`, `digests` and `refused` are keyed by document id."""

    paths: dict[str, Path]
    digests: dict[str, str]
    refused: dict[str, str]
    glossary: dict[str, str]

    def find_outdated(self, stored_digests: Mapping[str, str]) -> set[str]:
        """Find the stored documents whose file has changed or is gone. A digest's reader version is ignored."""
        return {name for name, digest in stored_digests.items() if digest.rpartition(":")[2] != self.digests.get(name)}


class DirectoryScanner:
    """Caches each file's digest under its inode, size, modification time and change time."""

    def __init__(self, home: Path, exclude: Sequence[str]) -> None:
        self._home, self._exclude = home, exclude
        self._cache: dict[Path, tuple[FileSignature, str]] = {}

    def scan_directory(self, directory: Path, *, expects_documents: bool, may_use_cache: Callable[[], bool]) -> Scan:
        """`may_use_cache` is called for each file, so that a long scan can be made to finish early."""
        listing = list_directory(directory, self._home, self._exclude)
        if expects_documents and not listing.excluded and not listing.files.keys() - {GLOSSARY_FILE}:
            raise CitewellError(
                Message(
                    "The directory {directory} has no documents; is its drive mounted? Nothing was removed.",
                    directory=directory,
                )
            )
        scan = Scan(paths=listing.files, digests={}, refused=dict(listing.refused), glossary={})
        for name, path in listing.files.items():
            raise_if_stopped()
            try:
                check_file_type(name)
                if name == GLOSSARY_FILE:
                    scan.glossary.update(parse_glossary(decode_text(read_file(path)[0])))
                else:
                    scan.digests[name] = self._get_digest(path, use_cache=may_use_cache())
            except UnreadableError as error:
                scan.refused[name] = error.message
        self.invalidate_paths(set(self._cache).difference(listing.files.values()))
        return scan

    def invalidate_paths(self, paths: Collection[Path]) -> None:
        for path in paths:
            self._cache.pop(path, None)

    def _get_digest(self, path: Path, *, use_cache: bool) -> str:
        signature, cached = _read_signature(path), self._cache.get(path)
        if use_cache and cached and cached[0] == signature:
            return cached[1]
        digest = compute_content_digest(read_file(path)[0])
        if signature:
            self._cache[path] = signature, digest
        return digest


def compute_content_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_signature(path: Path) -> FileSignature | None:
    """Return None if the file is missing, or changed too recently for its signature to identify its content."""
    with suppress(OSError):
        status = path.stat()
        if time.time() - max(status.st_mtime, status.st_ctime) > TIMESTAMP_RESOLUTION_SECONDS:
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
