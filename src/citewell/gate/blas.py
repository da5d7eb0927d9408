"""Keeps BLAS on one thread."""

from functools import cache

from threadpoolctl import threadpool_limits


@cache
def limit_blas_threads() -> None:
    """On the gate's small matrices BLAS threads gain nothing, and their busy-waiting takes cores from the models.

    The limit is process-wide and is never restored, so matching and calibration can overlap without a lock.
    """
    threadpool_limits(limits=1, user_api="blas")
