"""Writes to the synced directory. A file that is replaced or removed is first copied to `<home>/removed`."""

import re
import shutil
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath

from citewell.core.errors import CitewellError, NotFoundError, UnreadableError
from citewell.core.files import replace_atomically
from citewell.core.messages import Message
from citewell.core.settings import Settings
from citewell.corpus.documents import Refusal
from citewell.corpus.workspace import Workspace
from citewell.publish.sync import Synchronizer
from citewell.readers.documents import check_file_type, parse_documents
from citewell.readers.formats import TEXT_READERS
from citewell.sources.directory import MAX_FILE_BYTES, MAX_TEXT_FILE_BYTES, is_excluded, is_hidden, list_directory
from citewell.text.decoding import decode_text, read_text
from citewell.text.glossary import GLOSSARY_FILE, parse_glossary

MAX_NAME_BYTES = 240  # leaves room for the temporary file's prefix and suffix
MAX_PATH_DEPTH = 10

# Refused on every platform, because the directory may be a Windows share.
_INVALID_WINDOWS_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|[. ]\Z|\A(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|\Z)', re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class UploadReport:
    stored: list[str]
    refused: list[Refusal]


class Uploads:
    """The caller syncs after each change."""

    def __init__(self, settings: Settings, workspace: Workspace, synchronizer: Synchronizer) -> None:
        self._settings, self._workspace, self._synchronizer = settings, workspace, synchronizer

    def store_files(self, subdirectory: str, files: Sequence[tuple[str, bytes]]) -> UploadReport:
        """Each file is parsed before it is written, so an unreadable file never replaces a readable one."""
        directory_names = [name.strip() for name in re.split(r"[/\\]", subdirectory) if name.strip()]
        report = UploadReport(stored=[], refused=[])
        for file_name, data in files:
            parts = [unicodedata.normalize("NFC", name) for name in (*directory_names, file_name)]
            try:
                self._store_file(parts, data)
            except UnreadableError as error:
                report.refused.append(Refusal(document="/".join(parts), reason=error.message))
            else:
                report.stored.append("/".join(parts))
        return report

    def remove_file(self, document_id: str) -> None:
        documents = self._workspace.documents
        with self._lock_directory():
            known_ids = {*documents.get_file_digests(), *(refusal.document for refusal in documents.list_refusals())}
            path = self._resolve_path(document_id.split("/")) if document_id in known_ids else None
            if not path or not (path.is_file() or path.is_symlink()):
                raise NotFoundError(Message("There is no file {file}", file=document_id))
            self._back_up_file(path, document_id)
            path.unlink()
            # A sync refuses an empty directory, which it cannot tell from an unmounted drive.
            if not list_directory(self._get_root(), self._settings.home).files.keys() - {GLOSSARY_FILE}:
                self._synchronizer.remove_all_documents()

    def read_glossary(self) -> str:
        file = self._resolve_path([GLOSSARY_FILE])
        return read_text(file) if file.is_file() else ""

    def save_glossary(self, text: str) -> None:
        self._store_file([GLOSSARY_FILE], text.replace("\r\n", "\n").encode())

    def _store_file(self, parts: Sequence[str], data: bytes) -> None:
        document_id = "/".join(parts)
        if len(parts) > MAX_PATH_DEPTH or not all(map(_is_valid_name, parts)):
            raise UnreadableError(
                Message("its name or its folder's is hidden, too long, or has a character like : * ? or /")
            )
        if is_excluded(document_id, self._settings.exclude):
            raise UnreadableError(Message("the settings exclude files of this name"))
        _check_content(document_id, data)
        with self._lock_directory():
            target = self._resolve_path(parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with replace_atomically(target) as temporary_file:
                temporary_file.unlink(missing_ok=True)  # others write to this directory too, so follow no link
                with temporary_file.open("xb") as stream:
                    stream.write(data)
                self._back_up_file(target, document_id)

    def _back_up_file(self, path: Path, document_id: str) -> None:
        if path.is_file() and not path.is_symlink():
            backup = self._settings.home / "removed" / f"{datetime.now():%Y%m%d-%H%M%S-%f}" / document_id
            backup.parent.mkdir(parents=True)
            shutil.copy2(path, backup)

    def _resolve_path(self, parts: Sequence[str]) -> Path:
        """Map NFC names to a path, which need not exist. A name on disk may be in another Unicode form."""
        path = root = self._get_root()
        for name in parts:
            children = path.iterdir() if path.is_dir() else ()
            path = next((child for child in children if unicodedata.normalize("NFC", child.name) == name), path / name)
        parent, home = path.parent.resolve(), self._settings.home.resolve()
        is_in_home = home.is_relative_to(root) and home != root and parent.is_relative_to(home)
        if parent != path.parent or is_in_home:
            raise UnreadableError(Message("its folder is a link, or is Citewell's own"))
        return path

    def _get_root(self) -> Path:
        directory = self._workspace.metadata.directory
        if not directory or not Path(directory).is_dir():
            raise CitewellError(Message("The documents' folder cannot be reached"))
        return Path(directory).resolve()

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Exclude a concurrent scan, and convert OSError to UnreadableError."""
        try:
            with self._workspace.lock("scanning"):
                yield
        except OSError as error:
            raise UnreadableError(Message("the folder cannot be written to: {cause}", cause=error.strerror)) from error


def _is_valid_name(name: str) -> bool:
    return (
        bool(name)
        and not is_hidden(name)
        and not _INVALID_WINDOWS_NAME.search(name)
        and len(name.encode()) <= MAX_NAME_BYTES
    )


def _check_content(document_id: str, data: bytes) -> None:
    """Raise UnreadableError if a sync would refuse the file, or would find no text in it."""
    check_file_type(document_id)
    max_bytes = MAX_TEXT_FILE_BYTES if PurePosixPath(document_id).suffix.lower() in TEXT_READERS else MAX_FILE_BYTES
    if len(data) > max_bytes:
        raise UnreadableError(Message("it is larger than {megabytes} MB; split it", megabytes=max_bytes // 2**20))
    if document_id == GLOSSARY_FILE:
        parse_glossary(decode_text(data))
        return
    for _, result in parse_documents([(document_id, data)]):
        if isinstance(result, UnreadableError):
            raise result
        if not result.sections:
            raise UnreadableError(Message("it is empty"))
