"""Runs parsers in worker processes, under a timeout and a memory limit."""

import os
import sys
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Event, Lock, Thread

from citewell.core.errors import UnreadableError
from citewell.core.messages import Message
from citewell.readers.blocks import Content
from citewell.readers.worker import decode_response, read_frame, write_frame

PARSE_TIMEOUT_SECONDS = 60.0
MAX_MEMORY_BYTES = 2 * 2**30
MONITOR_INTERVAL_SECONDS = 0.1

# multiprocessing would re-run the user's main script. -P keeps the working directory off the import path.
WORKER_COMMAND = [sys.executable, "-P", "-m", "citewell.readers.worker"]


class WorkerPool:
    """Each calling thread has exclusive use of one process. A process starts only when none is idle."""

    def __init__(self) -> None:
        self._workers: list[_Worker] = []
        self._idle_workers: list[_Worker] = []
        self._lock = Lock()
        self._is_closed = False

    def parse_content(self, suffix: str, data: bytes) -> Content:
        worker = self._acquire_worker()
        response = worker.send_request(suffix, data)
        with self._lock:
            self._idle_workers.append(worker)
        return decode_response(response)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._workers:
            worker.stop()

    def _acquire_worker(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise UnreadableError(Message("reading was stopped"))
            if self._idle_workers:
                return self._idle_workers.pop()
            worker = _Worker()
            self._workers.append(worker)
            return worker


class _Worker:
    def __init__(self) -> None:
        command = [*WORKER_COMMAND, str(PARSE_TIMEOUT_SECONDS)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        try:
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
        except OSError as error:
            raise UnreadableError(
                Message("no process could be started to read it ({cause}); sync again", cause=error.strerror)
            ) from error
        assert self._process.stdin and self._process.stdout
        self._request_pipe, self._response_pipe = self._process.stdin, self._process.stdout
        self._kill_reason: Message | None = None

    def send_request(self, suffix: str, data: bytes) -> bytes:
        """Return the encoded response. If this raises UnreadableError, the process has been stopped."""
        finished, response = Event(), b""
        monitor = Thread(target=self._enforce_limits, args=(finished,), daemon=True)
        monitor.start()
        with suppress(EOFError, OSError, ValueError):  # the pipes close when the process exits or is stopped
            write_frame(self._request_pipe, suffix.encode())
            write_frame(self._request_pipe, data)
            response = read_frame(self._response_pipe)
        finished.set()
        monitor.join()
        if self._kill_reason or not response:
            self.stop()
            raise UnreadableError(
                self._kill_reason or Message("it crashed the parser, so it may be damaged; save it again")
            )
        return response

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._response_pipe.close()
        with suppress(OSError):
            self._request_pipe.close()

    def _enforce_limits(self, finished: Event) -> None:
        deadline = time.monotonic() + PARSE_TIMEOUT_SECONDS
        while not (self._kill_reason or finished.wait(MONITOR_INTERVAL_SECONDS)):
            if time.monotonic() > deadline:
                self._kill_reason = Message(
                    "reading it takes more than {seconds:g} seconds; split it, or save it again",
                    seconds=PARSE_TIMEOUT_SECONDS,
                )
            elif self._measure_memory_bytes() > MAX_MEMORY_BYTES:
                self._kill_reason = Message(
                    "reading it takes more than {megabytes} MB of memory; split it, or save it again",
                    megabytes=MAX_MEMORY_BYTES // 2**20,
                )
        if self._kill_reason:
            self._process.kill()

    def _measure_memory_bytes(self) -> int:
        import psutil

        try:
            root = psutil.Process(self._process.pid)
            # In a virtual environment on Windows, the interpreter is the child of a launcher.
            children = root.children() if psutil.WINDOWS else []
            return sum(process.memory_info().rss for process in [root, *children])
        except psutil.Error:
            return 0
