"""Suspends a document as soon as its file changes, and starts a sync."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import watchfiles
from watchfiles import Change

from citewell.core.concurrency import PeriodicTask
from citewell.publish.sync import Synchronizer
from citewell.sources.directory import is_hidden

logger = logging.getLogger(__name__)

RESCAN_INTERVAL_SECONDS = 60.0  # network shares send no events
SYNC_RETRY_SECONDS = 3.0
WATCH_RETRY_SECONDS = 1.0
DEBOUNCE_MILLISECONDS = 100
IDLE_TIMEOUT_MILLISECONDS = 100  # a sync starts after this long without an event, so that it reads whole files
MAX_SYNC_DELAY_SECONDS = 1.0  # or after this long, if the events do not stop

type Events = set[tuple[Change, str]]


@contextmanager
def watch_directory(synchronizer: Synchronizer, home: Path, interval_seconds: float) -> Iterator[None]:
    """Inside the block, sync after each file event and every `interval_seconds`."""
    synchronizer.get_directory()  # raises if there is none
    retry_seconds = min(interval_seconds, SYNC_RETRY_SECONDS)
    task = PeriodicTask("sync", synchronizer.withdraw_changes, interval_seconds, retry_seconds=retry_seconds)
    stop_event = threading.Event()
    with task, synchronizer.run_in_background(task.wake):
        arguments = synchronizer, home.resolve(), stop_event
        thread = threading.Thread(target=_run_watcher, args=arguments, name="watcher", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def watch_events(directory: Path, home: Path, stop_event: threading.Event) -> Iterator[Events]:
    """Yield file events, or an empty set when idle. Return when the watch must be set up again."""
    inode = directory.stat().st_ino
    for events in _watch_readable_directories(directory, home, stop_event):
        yield {(change, path) for change, path in events if is_document_path(Path(path), directory, home)}
        if directory.stat().st_ino != inode:  # further events would be those of the replaced directory
            return


def is_document_path(path: Path, directory: Path, home: Path) -> bool:
    is_own_state = path.is_relative_to(home) and not directory.is_relative_to(home)
    return not is_own_state and not any(map(is_hidden, path.parts[len(directory.parts) :]))


def _run_watcher(synchronizer: Synchronizer, home: Path, stop_event: threading.Event) -> None:
    """This thread takes no lock and reads no database, so nothing else delays a suspension."""
    is_available = True
    while not stop_event.is_set():
        try:
            for _ in _forward_events(synchronizer, home, stop_event):
                if not is_available:
                    logger.info("File events are available again")
                is_available = True
        except (OSError, RuntimeError) as error:
            if is_available:
                logger.warning("File events are unavailable, so the directory is polled instead: %s", error)
            is_available = False
            synchronizer.request_sync()
            stop_event.wait(WATCH_RETRY_SECONDS)


def _forward_events(synchronizer: Synchronizer, home: Path, stop_event: threading.Event) -> Iterator[None]:
    """Yield after each poll for events."""
    directory = synchronizer.last_directory
    root = directory.resolve()
    sync_deadline: float | None = 0  # the first sync covers a file that was saved before the watch began
    for events in watch_events(root, home, stop_event):
        if events:
            # Some systems report a directory as modified whenever one of its files is.
            paths = [Path(path) for change, path in events if change != Change.modified or not Path(path).is_dir()]
            synchronizer.suspend_paths(paths, root)
            sync_deadline = time.monotonic() + MAX_SYNC_DELAY_SECONDS if sync_deadline is None else sync_deadline
        if sync_deadline is not None and (not events or time.monotonic() >= sync_deadline):
            synchronizer.request_sync()
            sync_deadline = None
        yield
        if synchronizer.last_directory != directory:
            return


def _watch_readable_directories(directory: Path, home: Path, stop_event: threading.Event) -> Iterator[Events]:
    try:
        yield from _watch_paths([directory], stop_event, recursive=True)
    except PermissionError:
        # A recursive watch ends at the first unreadable directory, even with `ignore_permission_denied`.
        directories = _list_readable_directories(directory, home)
        if not directories:
            raise
        for events in _watch_paths(directories, stop_event, recursive=False):
            yield events
            if any(Path(path).is_dir() and is_document_path(Path(path), directory, home) for _, path in events):
                return


def _watch_paths(paths: list[Path], stop_event: threading.Event, *, recursive: bool) -> Iterator[Events]:
    return watchfiles.watch(
        *paths,
        watch_filter=None,
        debounce=DEBOUNCE_MILLISECONDS,
        stop_event=stop_event,
        rust_timeout=IDLE_TIMEOUT_MILLISECONDS,
        yield_on_timeout=True,
        recursive=recursive,
        ignore_permission_denied=False,
    )


def _list_readable_directories(directory: Path, home: Path) -> list[Path]:
    directories = []
    for parent, names, _ in directory.walk():  # it skips a directory that cannot be listed
        names[:] = [name for name in names if is_document_path(parent / name, directory, home)]
        directories.append(parent)
    return directories
