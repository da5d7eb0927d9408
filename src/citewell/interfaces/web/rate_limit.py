"""A token bucket for each caller, in bounded memory."""

import math
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from cachetools import LRUCache

if TYPE_CHECKING:
    from pyrate_limiter import GCRA, Rate

MAX_TRACKED_CALLERS = 50_000


class RateLimiter:
    """Allow a burst of `requests_per_minute`, refilled evenly. The least recently seen caller is evicted first."""

    def __init__(self, requests_per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._requests_per_minute, self._clock = requests_per_minute, clock
        self._states: LRUCache[str, tuple[float, ...]] = LRUCache(MAX_TRACKED_CALLERS)
        self._lock = threading.Lock()

    def count_request(self, caller: str) -> int:
        """Return 0 if the request is allowed, or else the seconds until one would be."""
        algorithm, rates = self._policy
        with self._lock:
            state = self._states.get(caller) or algorithm.initial(rates)
            self._states[caller], decision = algorithm.step(rates, state, int(self._clock() * 1000), weight=1)
        return math.ceil((decision.retry_after_ms or 0) / 1000)

    @cached_property
    def _policy(self) -> tuple[GCRA, list[Rate]]:
        # Imported on first use: it would delay start-up, and a server without sign-in never needs it.
        from pyrate_limiter import GCRA, Duration, Rate

        return GCRA(), [Rate(self._requests_per_minute, Duration.MINUTE)]
