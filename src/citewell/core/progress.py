"""Progress bars for long loops."""

import sys
import threading
from collections.abc import Iterable, Iterator

from citewell.core.concurrency import raise_if_stopped


def track_progress[Item](items: Iterable[Item], total: int, label: str, min_total: int = 200) -> Iterator[Item]:
    """Yield `items`, with a bar if the main thread runs on a terminal. Each item is a cancellation point."""
    if total >= min_total and sys.stderr.isatty() and threading.current_thread() is threading.main_thread():
        from rich import console, progress

        items = progress.track(items, label, total, console=console.Console(stderr=True), transient=True)
    for item in items:
        raise_if_stopped()
        yield item
