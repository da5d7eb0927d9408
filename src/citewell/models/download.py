"""Resumable downloads from the Hugging Face hub.

`hf_hub_download` discards a partial file when its process ends, so this module requests the byte ranges itself.
"""

import hashlib
import logging
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, constants, get_session, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]  # documented, but not in __all__
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from citewell.core.concurrency import raise_if_stopped
from citewell.core.errors import CitewellError
from citewell.core.files import compute_digest, replace_atomically

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 5.0
IMPORT_HINT = (
    "Without a network, run `citewell model export models.zip` on a machine that has one, "
    "then `citewell model import models.zip` here."
)


@dataclass(frozen=True, kw_only=True)
class HubFile:
    repository: str
    commit: str
    name: str
    size_bytes: int
    sha256: str | None  # the hub lists it for large files only


def download_model(
    repository: str, revision: str | None, select_files: Callable[[Collection[str]], list[str]], directory: Path
) -> Path:
    """Download the files that `select_files` names, and return the subdirectory of `directory` that holds them.

    A later call with the same `directory` resumes an interrupted download.
    """
    with _convert_errors(IMPORT_HINT):
        available = _list_files(repository, revision)
    files = [available[name] for name in select_files(available)]
    snapshot_directory = directory / compute_digest(files[0].commit)  # never mix the bytes of two commits
    targets = {file: snapshot_directory / file.name for file in files}
    for file, target in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_from_hub_cache(file, target)
    if missing := {file: target for file, target in targets.items() if not target.exists()}:
        with _convert_errors(f"The next start resumes it. {IMPORT_HINT}"):
            _download_files(repository, missing)
    return snapshot_directory


@contextmanager
def _convert_errors(hint: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client's exceptions share no base class
        raise CitewellError(f"it is not a directory, and the download failed ({error}). {hint}") from error


def _list_files(repository: str, revision: str | None) -> dict[str, HubFile]:
    info = HfApi().model_info(
        repository, revision=revision, files_metadata=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    )
    return {
        sibling.rfilename: HubFile(
            repository=repository,
            commit=revision or info.sha or constants.DEFAULT_REVISION,
            name=sibling.rfilename,
            size_bytes=sibling.size or 0,
            sha256=sibling.lfs.sha256 if sibling.lfs else None,
        )
        for sibling in info.siblings or []
    }


def _copy_from_hub_cache(file: HubFile, target: Path) -> None:
    cached_path = try_to_load_from_cache(file.repository, file.name, revision=file.commit)
    if isinstance(cached_path, str) and not target.exists():
        with replace_atomically(target) as temporary_file:
            shutil.copyfile(cached_path, temporary_file)


def _download_files(repository: str, targets: dict[HubFile, Path]) -> None:
    partial_files = {file: target.with_name(f".{target.name}.incomplete") for file, target in targets.items()}
    for partial_file in partial_files.values():
        partial_file.touch()
    total_bytes = sum(file.size_bytes for file in targets)
    resumed_bytes = sum(partial_file.stat().st_size for partial_file in partial_files.values())
    logger.info("Downloading %s from %s (%s, once)", repository, constants.ENDPOINT, _format_size(total_bytes))
    if resumed_bytes:
        logger.info("Resuming after %s", _format_size(resumed_bytes))
    with _show_progress(resumed_bytes, total_bytes) as advance:
        for file, partial_file in partial_files.items():
            _append_remaining_bytes(file, partial_file, advance)
            if not _is_intact(file, partial_file):
                partial_file.unlink()
                raise ValueError(f"{file.name} does not match the size or SHA-256 that the hub lists")
            partial_file.rename(targets[file])


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(error, httpx2.TransportError)


@retry(
    retry=retry_if_exception(_is_transient),
    stop=stop_after_attempt(MAX_ATTEMPTS),
    wait=wait_exponential(multiplier=INITIAL_BACKOFF_SECONDS),
    reraise=True,
)
def _append_remaining_bytes(file: HubFile, partial_file: Path, advance: Callable[[int], None]) -> None:
    offset = partial_file.stat().st_size
    if 0 < file.size_bytes <= offset:
        return
    url = hf_hub_url(file.repository, file.name, revision=file.commit)
    headers = build_hf_headers() | {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT  # a proxy may ignore Range
        advance(0 if is_resumed else -offset)
        with partial_file.open("ab" if is_resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                raise_if_stopped()
                advance(stream.write(chunk))


def _is_intact(file: HubFile, path: Path) -> bool:
    if file.size_bytes and path.stat().st_size != file.size_bytes:
        return False
    with path.open("rb") as stream:
        return file.sha256 is None or hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256


@contextmanager
def _show_progress(completed_bytes: int, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts bytes. A terminal shows a bar; any other output gets periodic log lines."""
    if sys.stderr.isatty():
        columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("", total=total_bytes, completed=completed_bytes)
            yield lambda byte_count: progress.advance(task, byte_count)
        return

    logged_at = time.monotonic()

    def advance(byte_count: int) -> None:
        nonlocal completed_bytes, logged_at
        completed_bytes += byte_count
        if byte_count > 0 and (completed_bytes == total_bytes or time.monotonic() - logged_at >= LOG_INTERVAL_SECONDS):
            logged_at = time.monotonic()
            logger.info("Downloaded %s of %s", _format_size(completed_bytes), _format_size(total_bytes))

    yield advance


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB"
