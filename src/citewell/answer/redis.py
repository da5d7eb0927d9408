"""The cache, conversations and the replicas' log in Redis. During an outage, replies are slower but still correct."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from citewell.answer.cache import CacheKey
from citewell.answer.log import (
    CONVERSATION_TTL_SECONDS,
    SECONDS_PER_DAY,
    LogRecord,
    QuestionLog,
    QuestionRecord,
    RecordBuffer,
    RecordSink,
)
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.records import Reply

logger = logging.getLogger(__name__)

CACHE_TTL_SECONDS = SECONDS_PER_DAY
CIRCUIT_RESET_SECONDS = 2.0
MAX_STREAM_LENGTH = 500_000
DRAIN_BATCH_SIZE = 200

_REPLY, _RECORDS = TypeAdapter(Reply), TypeAdapter(list[LogRecord])


class RedisConnection:
    def __init__(self, url: str, namespace: str) -> None:
        try:
            self._redis = Redis.from_url(url, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1))
        except ValueError:
            raise CitewellError("redis_url must be like redis://user:password@host:6379/0, or rediss://…") from None
        self.prefix, self._retry_time = f"citewell:{namespace}:", 0.0

    @contextmanager
    def connect(self) -> Iterator[Any]:
        """After a failure, fail fast for CIRCUIT_RESET_SECONDS, so that a hung server costs no question a timeout."""
        if time.monotonic() < self._retry_time:
            raise UnavailableError("Redis is not available")
        try:
            yield self._redis
        except RedisError as error:
            if not self._retry_time:
                logger.warning("Redis is not available, so nothing is cached for now: %s", error)
            self._retry_time = time.monotonic() + CIRCUIT_RESET_SECONDS
            raise UnavailableError(f"Redis is not available: {error}") from error
        self._retry_time = 0.0

    def create_cache(self) -> RedisCache:
        return RedisCache(self)

    def create_log(self, local_log: QuestionLog | None) -> RedisLog:
        return RedisLog(self, local_log)

    def drain_log(self, sink: RecordSink) -> None:
        """A batch is deleted only after it is stored, so none is lost; storing one twice is harmless."""
        with suppress(UnavailableError), self.connect() as redis:
            while batches := redis.xrange(f"{self.prefix}log", count=DRAIN_BATCH_SIZE):
                sink([record for _, fields in batches for record in _RECORDS.validate_json(fields[b"rows"])])
                redis.xdel(f"{self.prefix}log", *(batch_id for batch_id, _ in batches))


class RedisCache:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    def get(self, key: CacheKey) -> Reply | None:
        with suppress(UnavailableError, ValidationError), self._connection.connect() as redis:
            if serialized := redis.get(self._format_key(key)):
                return _REPLY.validate_json(serialized)
        return None

    def put(self, key: CacheKey, reply: Reply) -> None:
        with suppress(UnavailableError), self._connection.connect() as redis:
            redis.set(self._format_key(key), _REPLY.dump_json(reply), ex=CACHE_TTL_SECONDS)

    def _format_key(self, key: CacheKey) -> str:
        return f"{self._connection.prefix}reply:{hashlib.sha256(repr(key).encode()).hexdigest()}"


class RedisLog:
    """The owning node passes its `local_log`. A replica has none, and sends its records to the owner on a stream."""

    def __init__(self, connection: RedisConnection, local_log: QuestionLog | None) -> None:
        self._connection, self._destination = connection, local_log or RecordBuffer(self._send_records)

    def record(self, record: LogRecord) -> None:
        self._destination.record(record)
        if isinstance(record, QuestionRecord) and record.conversation:
            with suppress(UnavailableError), self._connection.connect() as redis:
                redis.set(self._format_key(record.conversation), record.resolved_question, ex=CONVERSATION_TTL_SECONDS)

    def get_last_question(self, conversation: str) -> str | None:
        with self._connection.connect() as redis:
            question: bytes | None = redis.get(self._format_key(conversation))
        return question.decode() if question else None

    def close(self) -> None:
        self._destination.close()

    def _format_key(self, conversation: str) -> str:
        return f"{self._connection.prefix}turn:{conversation}"

    def _send_records(self, records: list[LogRecord]) -> None:
        with self._connection.connect() as redis:
            redis.xadd(f"{self._connection.prefix}log", {"rows": _RECORDS.dump_json(records)}, maxlen=MAX_STREAM_LENGTH)
