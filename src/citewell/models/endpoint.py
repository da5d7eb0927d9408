"""An HTTP client for one route of a model server. Every failed call raises UnavailableError."""

import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from pybreaker import CircuitBreaker, CircuitBreakerError
from pydantic import SecretStr, ValidationError
from urllib3 import BaseHTTPResponse, PoolManager, Retry, Timeout
from urllib3.exceptions import HTTPError, ReadTimeoutError

from citewell.core.errors import CitewellError, UnavailableError, format_validation_errors
from citewell.core.messages import Message
from citewell.models.store import Role
from citewell.text.normalization import normalize_text

NAME_PATTERN = re.compile(r"(https?://[^\s/@?#]+/[^\s?#]+?)/?#(\S+)")
CONNECT_TIMEOUT_SECONDS = 2.0
QUESTION_TIMEOUT_SECONDS = 10.0
BULK_TIMEOUT_SECONDS = 120.0
CIRCUIT_RESET_SECONDS = 10.0
MAX_RESPONSE_BYTES = 64 * 2**20
MAX_DETAIL_CHARS = 300
TIMEOUT_ERRORS = (ReadTimeoutError, TimeoutError)
RETRYABLE_STATUSES = (429, 502, 503, 504)
BULK_RETRY = Retry(
    total=5,
    connect=False,
    read=False,
    other=0,
    allowed_methods=None,
    status_forcelist=RETRYABLE_STATUSES,
    backoff_factor=1,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class RejectedError(UnavailableError):
    """The server is up, but rejected the request."""


class Endpoint:
    def __init__(self, name: str, role: Role, key: SecretStr | None) -> None:
        if not (match := NAME_PATTERN.fullmatch(name)):  # the error omits `name`, which may contain a key
            route = "v1/embeddings" if role == "embedder" else "rerank"
            raise CitewellError(
                f"A remote {role} is named like https://host/{route}#model, with no password or query; "
                f"its key goes in {role}_key"
            )
        self.url, self.model = match.groups()
        self.label = f"{role} {name}"
        self._role = role
        self._key = key.get_secret_value().strip() if key else ""
        if not re.fullmatch(r"[!-~]*", self._key):
            raise CitewellError(f"{role}_key has a space or a character that is not ASCII")
        self._pool = PoolManager(headers={"Authorization": f"Bearer {self._key}"} if key else {}, maxsize=16)
        # One timeout opens the circuit, so that the next questions do not each wait for their own.
        self._breaker = CircuitBreaker(
            fail_max=1,
            reset_timeout=CIRCUIT_RESET_SECONDS,
            exclude=[lambda error: not isinstance(error, TIMEOUT_ERRORS)],
        )

    def post_json[Result](self, payload: dict[str, Any], parse: Callable[[bytes], Result], *, is_bulk: bool) -> Result:
        """No asker waits for a bulk request, so it has a longer timeout, is retried, and ignores an open circuit."""
        status, body = self._send_request(payload, is_bulk=is_bulk)
        if status != 200:
            is_key_refused = status in (401, 403)  # such a response may quote part of the key
            detail = f"check {self._role}_key" if is_key_refused else self._redact_key(body.decode(errors="replace"))
            error_type = UnavailableError if is_key_refused or status in RETRYABLE_STATUSES else RejectedError
            raise error_type(
                Message("The {model} answered {status}: {detail}", model=self.label, status=status, detail=detail)
            )
        try:
            return parse(body)
        except ValueError as error:
            detail = format_validation_errors(error.errors()[:1]) if isinstance(error, ValidationError) else str(error)
            raise UnavailableError(
                Message("The {model} gave a reply that cannot be used: {detail}", model=self.label, detail=detail)
            ) from None

    def _send_request(self, payload: dict[str, Any], *, is_bulk: bool) -> tuple[int, bytes]:
        timeout_seconds = BULK_TIMEOUT_SECONDS if is_bulk else QUESTION_TIMEOUT_SECONDS
        try:
            # Unlike `CircuitBreaker.call`, `calling` holds no lock during the request.
            with (
                nullcontext() if is_bulk else self._breaker.calling(),
                self._pool.request(
                    "POST",
                    self.url,
                    json=payload,
                    timeout=Timeout(connect=CONNECT_TIMEOUT_SECONDS, read=timeout_seconds),
                    retries=BULK_RETRY if is_bulk else False,
                    redirect=False,
                    preload_content=False,
                ) as response,
            ):
                return response.status, _read_body(response, deadline=time.monotonic() + timeout_seconds)
        except (CircuitBreakerError, *TIMEOUT_ERRORS):
            if is_bulk:
                self._breaker.open()
            raise UnavailableError(Message("The {model} did not answer in time", model=self.label)) from None
        except HTTPError as error:
            detail = self._redact_key(str(error))
            raise UnavailableError(
                Message("The {model} cannot be reached: {detail}", model=self.label, detail=detail)
            ) from None

    def _redact_key(self, text: str) -> str:
        return normalize_text((text.replace(self._key, "…") if self._key else text)[:MAX_DETAIL_CHARS])


def _read_body(response: BaseHTTPResponse, deadline: float) -> bytes:
    """A socket timeout restarts with every byte, so a slow response needs a deadline too."""
    body = bytearray()
    while chunk := response.read1(2**16):
        body += chunk
        if time.monotonic() > deadline:
            raise TimeoutError
        if len(body) > MAX_RESPONSE_BYTES:
            raise HTTPError(f"its response exceeds {MAX_RESPONSE_BYTES} bytes")
    return bytes(body)
