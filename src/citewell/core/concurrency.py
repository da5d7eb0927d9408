"""Concurrency limits, one-time initialisation and background threads."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps

from citewell.core.errors import BusyError, CitewellError
from citewell.core.messages import Message

logger = logging.getLogger(__name__)

_stop_event: ContextVar[threading.Event | None] = ContextVar("stop_event", default=None)


class ConcurrencyLimiter:
    """Run at most `max_concurrent` tasks and queue `max_queued`; otherwise raise BusyError."""

    def __init__(self, max_concurrent: int, max_queued: int) -> None:
        self._admitted = threading.Semaphore(max_concurrent + max_queued)
        self._running = threading.Semaphore(max_concurrent)

    @contextmanager
    def acquire(self, timeout: float | None = None) -> Iterator[None]:
        with ExitStack() as stack:
            for semaphore, seconds in ((self._admitted, 0), (self._running, timeout)):
                if not semaphore.acquire(timeout=seconds):
                    raise BusyError(Message("Too many questions are waiting; ask again in a moment"))
                stack.callback(semaphore.release)
            yield


def initialize_once[Value](factory: Callable[[], Value]) -> Callable[[], Value]:
    """Call `factory` on first use, in one thread only, and cache its result. A failed call is repeated."""
    values: list[Value] = []
    lock = threading.Lock()

    @wraps(factory)
    def get_value() -> Value:
        if not values:
            with lock:
                if not values:
                    values.append(factory())
        return values[0]

    return get_value


class TaskStopped(BaseException):
    """Unwinds a PeriodicTask that is stopped in the middle of a run."""


def raise_if_stopped() -> None:
    """A cancellation point for long loops. It does nothing outside a PeriodicTask."""
    if (event := _stop_event.get()) and event.is_set():
        raise TaskStopped


class PeriodicTask:
    """Inside a `with` block, call `function` on a dedicated thread every `interval_seconds` and after `wake()`.

    After a failure, the interval is `retry_seconds` instead.
    """

    def __init__(
        self, name: str, function: Callable[[], object], interval_seconds: float, *, retry_seconds: float | None = None
    ) -> None:
        self._function, self._interval_seconds = function, interval_seconds
        self._retry_seconds = retry_seconds or interval_seconds
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.last_error: str | None = None  # None once a run succeeds

    def wake(self) -> None:
        self._wake_event.set()

    def __enter__(self) -> PeriodicTask:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._wake_event.set()
        self._thread.join()

    def _run(self) -> None:
        _stop_event.set(self._stop_event)
        with suppress(TaskStopped):
            while True:
                self._wake_event.wait(self._interval_seconds if self.last_error is None else self._retry_seconds)
                self._wake_event.clear()
                raise_if_stopped()
                self._call_function()

    def _call_function(self) -> None:
        try:
            self._function()
        except Exception as error:  # the thread must survive, or nothing would recover
            is_expected = isinstance(error, CitewellError)
            if self.last_error != str(error):
                logger.warning("%s", error, exc_info=not is_expected)
            self.last_error = error.message if isinstance(error, CitewellError) else str(error)
        else:
            self.last_error = None
