import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from support import wait_until

from citewell.core.concurrency import ConcurrencyLimiter, PeriodicTask, initialize_once
from citewell.core.errors import BusyError, CitewellError
from citewell.core.progress import track_progress


@pytest.mark.parametrize(("max_queued", "timeout"), [(0, None), (1, 0.01)])
def test_a_full_limiter_raises_and_keeps_its_capacity(max_queued, timeout):
    limiter = ConcurrencyLimiter(1, max_queued)
    for _ in range(3):
        with limiter.acquire(), pytest.raises(BusyError), limiter.acquire(timeout):
            pass


def test_a_value_is_initialized_once_across_threads():
    get_value = initialize_once(count().__next__)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: get_value(), range(100))) == {0}


def test_a_periodic_task_reports_its_error_until_it_succeeds():
    errors = [CitewellError("down")]

    def raise_pending_error():
        if errors:
            raise errors[0]

    with PeriodicTask("test", raise_pending_error, 0.01) as task:
        wait_until(lambda: task.last_error == "down")
        errors.clear()
        wait_until(lambda: task.last_error is None)


def test_stopping_a_periodic_task_interrupts_a_long_loop():
    started = threading.Event()

    def loop_forever():
        for _ in track_progress(count(), 0, "Counting"):
            started.set()

    with PeriodicTask("endless", loop_forever, 0):
        assert started.wait(10)
    assert "endless" not in [thread.name for thread in threading.enumerate()]
