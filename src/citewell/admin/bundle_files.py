"""Reads and writes a bundle's two files, in a directory or at an fsspec URL."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from citewell.core.errors import CitewellError, format_validation_errors
from citewell.curation.rows.files import MAX_FILE_BYTES, MAX_FILE_MEGABYTES
from citewell.curation.rows.shapes import BankRow

ENTRIES_FILE, MANIFEST_FILE = "bundle.entries.jsonl", "bundle.manifest.json"
MAX_REPORTED_ERRORS = 3

_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)\S*@")


class BundleManifest(BaseModel):
    format: Literal[1]
    exported_at: AwareDatetime
    entries: int
    provisions: int
    models: dict[str, str]  # by role
    checksums: dict[str, str]  # SHA-256, by file name


def write_bundle(target: str, rows: Sequence[BankRow], models: Mapping[str, str]) -> BundleManifest:
    """It never reads, renames or deletes, so write permission is enough. The manifest is written last."""
    data = "".join(f"{row.model_dump_json(exclude_none=True)}\n" for row in rows).encode()
    manifest = BundleManifest(
        format=1,
        exported_at=datetime.now(UTC),
        entries=len(rows),
        provisions=len({(source.document, source.provision) for row in rows for source in row.sources}),
        models=dict(models),
        checksums=_compute_checksums(data),
    )
    with _open_file_system(target, "written") as (file_system, root):
        with suppress(PermissionError):
            file_system.makedirs(root, exist_ok=True)
        file_system.pipe_file(f"{root}/{ENTRIES_FILE}", data)
        file_system.pipe_file(f"{root}/{MANIFEST_FILE}", manifest.model_dump_json(indent=2).encode())
    return manifest


def read_bundle(source: str) -> tuple[BundleManifest, list[BankRow]]:
    """Raise CitewellError unless the whole bundle is valid."""
    with _open_file_system(source, "loaded") as (file_system, root):
        manifest = BundleManifest.model_validate_json(_read_file(file_system, root, MANIFEST_FILE))
        data = _read_file(file_system, root, ENTRIES_FILE)
        if _compute_checksums(data) != manifest.checksums:
            raise CitewellError(
                f"{ENTRIES_FILE} does not match its checksum; it was changed, or an export is unfinished"
            )
        rows = [BankRow.model_validate_json(line) for line in data.splitlines()]
        if not len(rows) == len({row.id for row in rows if row.id}) == manifest.entries:
            raise CitewellError(f"it does not have the {manifest.entries} entries that its manifest counts")
        return manifest, rows


def _compute_checksums(entries_data: bytes) -> dict[str, str]:
    return {ENTRIES_FILE: hashlib.sha256(entries_data).hexdigest()}


def _read_file(file_system: Any, root: str, name: str) -> bytes:
    try:
        if (file_system.size(f"{root}/{name}") or 0) > MAX_FILE_BYTES:
            raise CitewellError(f"{name} is larger than {MAX_FILE_MEGABYTES} MB")
        return bytes(file_system.cat_file(f"{root}/{name}"))
    except FileNotFoundError, NotADirectoryError:
        raise CitewellError(f"there is no {name} in it") from None


@contextmanager
def _open_file_system(url: str, operation: Literal["written", "loaded"]) -> Iterator[tuple[Any, str]]:
    """Yield the file system and the root path. Any error in the block is re-raised without URL credentials."""
    from fsspec import url_to_fs

    try:
        yield url_to_fs(url, skip_instance_cache=True)
    except Exception as error:  # the file systems' errors share no base class
        cause = str(error)
        if isinstance(error, ValidationError):
            cause = format_validation_errors(error.errors()[:MAX_REPORTED_ERRORS])
        message = f"The bundle {url} cannot be {operation}: {cause}"
        raise CitewellError(_URL_CREDENTIALS_PATTERN.sub("", message)) from None
