"""Runs on background threads the work that would exceed a browser's or a proxy's request timeout."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from citewell.core.errors import BusyError, CitewellError
from citewell.core.messages import Message

logger = logging.getLogger(__name__)

RESULT_TTL_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Job:
    finished_at: float | None = None
    result: object = None
    error: str | None = None

    @property
    def is_running(self) -> bool:
        return self.finished_at is None


class JobRunner:
    """Run at most one job of each name. Jobs are not persisted, so each must be safe to kill and to run again."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start_job(self, name: str, function: Callable[[], object]) -> None:
        with self._lock:
            if self.is_running(name):
                raise BusyError(Message("The last one is still running; try again when it has finished"))
            self._jobs[name] = Job()
        threading.Thread(target=self._run_job, args=(name, function), name=name, daemon=True).start()

    def is_running(self, name: str) -> bool:
        job = self.get_job(name)
        return job is not None and job.is_running

    def get_job(self, name: str) -> Job | None:
        return self._jobs.get(name)

    def get_recent_job(self, name: str) -> Job | None:
        """Return None if the job finished more than RESULT_TTL_SECONDS ago."""
        job = self.get_job(name)
        return None if job and job.finished_at and time.time() - job.finished_at >= RESULT_TTL_SECONDS else job

    def _run_job(self, name: str, function: Callable[[], object]) -> None:
        result, message = None, None
        try:
            result = function()
        except CitewellError as error:
            message = error.message
        except Exception as error:
            logger.exception("The console's %s job failed", name)
            message = Message("It failed: {cause}", cause=error)
        self._jobs[name] = Job(finished_at=time.time(), result=result, error=message)
