"""Parses changed files in the background, so that a slow file does not delay a later change to another."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import date, tzinfo
from pathlib import Path

from citewell.core.errors import UnreadableError
from citewell.corpus.documents import ParsedFile
from citewell.corpus.versions.metadata import extract_version_metadata
from citewell.readers.documents import parse_documents
from citewell.sources.directory import read_file
from citewell.sources.scanner import Scan, compute_content_digest

MAX_CONCURRENT_BATCHES = 3

type ParseResults = dict[str, ParsedFile | UnreadableError]


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """The changes that one scan was the first to find. They are committed together, so a move is not a removal."""

    digests: dict[str, str]
    removed_ids: set[str]
    future: Future[ParseResults] = field(default_factory=Future)


class ParseQueue:
    """A batch stays until it is discarded, so a failed commit parses nothing again. The caller holds "scanning"."""

    def __init__(self, on_completion: Callable[[], None]) -> None:
        self._on_completion = on_completion
        self._batches: list[Batch] = []
        self._semaphore, self._close_event = threading.Semaphore(MAX_CONCURRENT_BATCHES), threading.Event()

    def submit_changes(
        self, scan: Scan, changed_ids: Collection[str], removed_ids: set[str], time_zone: tzinfo | None
    ) -> list[Batch]:
        """Start a batch for the changes that no batch has yet, and return it if there are any."""
        known_digests = {item for batch in self._batches for item in batch.digests.items()}
        batch = Batch(
            digests={
                name: scan.digests[name] for name in changed_ids if (name, scan.digests[name]) not in known_digests
            },
            removed_ids=removed_ids.difference(*(batch.removed_ids for batch in self._batches)),
        )
        if not (batch.digests or batch.removed_ids):
            return []
        self._batches.append(batch)
        paths = {name: scan.paths[name] for name in batch.digests}
        if paths:  # a daemon thread, because an executor would delay the process's exit until the parse ends
            threading.Thread(target=self._run_batch, args=(batch, paths, time_zone), name="parser", daemon=True).start()
        else:
            batch.future.set_result({})
        return [batch]

    def wait_for_batches(self, batches: Collection[Batch] | None = None, timeout: float | None = None) -> bool:
        """Return whether `batches`, by default all, were parsed within `timeout` seconds."""
        return not wait([batch.future for batch in (self._batches if batches is None else batches)], timeout).not_done

    def list_ready_batches(self) -> list[Batch]:
        """A removal waits for every batch, because a file that is still being parsed may be its new name."""
        parsed = [batch for batch in self._batches if batch.future.done()]
        return [batch for batch in parsed if not batch.removed_ids or len(parsed) == len(self._batches)]

    def get_results(self, batches: Collection[Batch], scan: Scan) -> ParseResults:
        """Leave out a file that has been saved again since its batch began."""
        if failed := [batch for batch in batches if batch.future.exception()]:
            self.discard_batches(failed)  # so that the next sync parses them again
            failed[0].future.result()
        return {
            name: result
            for batch in batches
            for name, result in batch.future.result().items()
            if batch.digests[name] == scan.digests.get(name)
        }

    def discard_batches(self, batches: Collection[Batch]) -> None:
        self._batches = [batch for batch in self._batches if batch not in batches]

    def close(self) -> None:
        self._close_event.set()

    def _run_batch(self, batch: Batch, paths: Mapping[str, Path], time_zone: tzinfo | None) -> None:
        try:
            with self._semaphore:
                batch.future.set_result(self._parse_files(paths, time_zone))
        except Exception as error:  # `get_results` raises it
            batch.future.set_exception(error)
        else:
            self._on_completion()

    def _parse_files(self, paths: Mapping[str, Path], time_zone: tzinfo | None) -> ParseResults:
        results: ParseResults = {}
        file_versions: dict[str, tuple[str, date]] = {}

        def read_files() -> Iterator[tuple[str, bytes]]:
            for name, path in paths.items():
                if self._close_event.is_set():
                    return
                try:
                    data, saved_on = read_file(path, time_zone)
                except UnreadableError as error:
                    results[name] = error
                else:
                    file_versions[name] = compute_content_digest(data), saved_on
                    yield name, data

        for name, result in parse_documents(read_files()):
            if isinstance(result, UnreadableError):
                results[name] = result
            else:
                (digest, saved_on), metadata = file_versions[name], extract_version_metadata(result)
                results[name] = ParsedFile(document=result, metadata=metadata, digest=digest, saved_on=saved_on)
        return results
