"""The reply cache: its key, its protocol and the in-process implementation."""

import threading
from dataclasses import dataclass
from typing import Protocol

from cachetools import LRUCache

from citewell.core.access import Scope
from citewell.core.records import Reply

MAX_CACHED_REPLIES = 5000


@dataclass(frozen=True, kw_only=True)
class CacheKey:
    """Everything that a reply depends on."""

    question: str
    snapshot_version: str
    settings_digest: str
    scope: Scope
    mode: str


class Cache(Protocol):
    """It may evict anything, and never raises."""

    def get(self, key: CacheKey) -> Reply | None: ...

    def put(self, key: CacheKey, reply: Reply) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._replies: LRUCache[CacheKey, Reply] = LRUCache(MAX_CACHED_REPLIES)
        self._lock = threading.Lock()

    def get(self, key: CacheKey) -> Reply | None:
        with self._lock:
            return self._replies.get(key)

    def put(self, key: CacheKey, reply: Reply) -> None:
        with self._lock:
            self._replies[key] = reply
