"""Checks every request, and gives each route its RequestContext. A path needs sign-in unless it is listed as public."""

import asyncio
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from citewell.answer.client import ScopedClient
from citewell.app import Service
from citewell.core.errors import BusyError
from citewell.core.records import Reply
from citewell.interfaces.web.callers import Authenticator, Caller, get_client_address
from citewell.interfaces.web.errors import CONTEXT_SCOPE_KEY, HANDLED_ERRORS, create_error_response
from citewell.interfaces.web.monitoring import Interface, Metrics

KB, MB = 1024, 1024 * 1024
MAX_REQUESTS_IN_FLIGHT = 512  # well above the number of searches and writer calls that may be running or queued
MAX_BODY_BYTES = 64 * KB

# A prefix is the path's first segment.
_MAX_BODY_BYTES_BY_PREFIX = {"console": 110 * MB, "v1": 4 * MB, "mcp": MB}
_INTERFACE_BY_PREFIX: dict[str, Interface] = {"v1": "openai", "mcp": "mcp"}

_SECURITY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
_PUBLIC_HEADERS = [*_SECURITY_HEADERS, (b"cache-control", b"no-cache")]
_PRIVATE_HEADERS = [*_SECURITY_HEADERS, (b"cache-control", b"no-store")]


@dataclass(frozen=True, kw_only=True)
class RequestContext:
    """A route's only access to the service, scoped to the caller."""

    caller: Caller
    client: ScopedClient
    is_nonblocking: bool  # whether the cache can be read on the event loop

    def get_cached_reply(self, question: str, conversation: str | None, earlier: str | None = None) -> Reply | None:
        return self.client.get_cached_reply(question, conversation, earlier=earlier) if self.is_nonblocking else None

    async def ask_question(
        self,
        question: str,
        conversation: str | None,
        *,
        earlier: str | None = None,
        rejected: str | None = None,
        as_of: date | None = None,
    ) -> Reply:
        """Serve a cache hit on the event loop, and anything else in a worker thread."""
        if not (rejected or as_of) and (reply := self.get_cached_reply(question, conversation, earlier)):
            return reply
        return await run_in_threadpool(
            self.client.ask, question, conversation, earlier=earlier, rejected=rejected, as_of=as_of
        )


def get_request_context(request: Request) -> RequestContext:
    """AuthMiddleware sets it on every path that is not public."""
    context: RequestContext = request.scope[CONTEXT_SCOPE_KEY]
    return context


async def require_curator(request: Request) -> None:
    """A FastAPI dependency."""
    _check_curator(get_request_context(request).caller)


class AuthMiddleware:
    """Applies the origin check, load shedding, authentication, the body size limit and the security headers."""

    def __init__(
        self, app: ASGIApp, *, service: Service, callers: Authenticator, metrics: Metrics, public_paths: Set[str]
    ) -> None:
        self._app, self._service, self._callers, self._metrics = app, service, callers, metrics
        self._public_paths = public_paths
        self._in_flight_count = 0
        self._cached_nonblocking: bool | None = None
        metrics.in_flight.set_function(lambda: self._in_flight_count)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        is_private, headers = scope["path"] not in self._public_paths, _decode_headers(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *(_PRIVATE_HEADERS if is_private else _PUBLIC_HEADERS)]
                if message["status"] >= 400:
                    self._metrics.errors.labels(int(message["status"])).inc()
            await send(message)

        self._in_flight_count += is_private
        try:
            app, max_body_bytes = self._app, MAX_BODY_BYTES
            try:
                if is_cross_site(scope["method"], headers):
                    raise HTTPException(403, "Requests from another origin are refused")
                if is_private:
                    prefix = scope["path"][1:].partition("/")[0]
                    await self._authorize_request(scope, headers, prefix)
                    max_body_bytes = _MAX_BODY_BYTES_BY_PREFIX.get(prefix, MAX_BODY_BYTES)
                receive = _limit_body_size(receive, headers, max_body_bytes)
            except HANDLED_ERRORS as error:
                app = _redirect_to_sign_in(scope, headers, error) or await create_error_response(Request(scope), error)
            await app(scope, receive, send_with_headers)
        finally:
            self._in_flight_count -= is_private

    async def _authorize_request(self, scope: Scope, headers: Mapping[str, str], prefix: str) -> None:
        """Store the caller's RequestContext in `scope`, or raise."""
        if self._in_flight_count > MAX_REQUESTS_IN_FLIGHT:
            raise BusyError("The server is busy; try again in a moment")
        client_address = get_client_address(scope)
        if is_nonblocking := self._is_nonblocking():
            caller = self._callers.authenticate_request(headers, client_address)
        else:
            caller = await run_in_threadpool(self._callers.authenticate_request, headers, client_address)
        client = self._service.desk(caller.asker, _INTERFACE_BY_PREFIX.get(prefix, "api"))
        scope[CONTEXT_SCOPE_KEY] = RequestContext(caller=caller, client=client, is_nonblocking=is_nonblocking)
        if prefix == "console":  # here as well as in the router, so that only a curator gets the larger body limit
            _check_curator(caller)

    def _is_nonblocking(self) -> bool:
        """The check costs a read and only selects the thread, so it is cached for one iteration of the event loop."""
        if self._cached_nonblocking is None:
            self._cached_nonblocking = self._service.pipeline.is_nonblocking()
            asyncio.get_running_loop().call_soon(setattr, self, "_cached_nonblocking", None)
        return self._cached_nonblocking


def is_cross_site(method: str, headers: Mapping[str, str]) -> bool:
    """A navigation from another site does not count. Browsers send Sec-Fetch-Site only over HTTPS and to loopback."""
    if fetch_site := headers.get("sec-fetch-site"):
        is_navigation = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        return fetch_site not in ("same-origin", "none") and not is_navigation
    if "origin" not in headers:
        return False
    host = (headers.get("x-forwarded-host") or headers.get("host", "")).lower()
    return headers["origin"].lower() not in (f"http://{host}", f"https://{host}")


def _check_curator(caller: Caller) -> None:
    if not caller.asker.is_curator:
        raise HTTPException(403, "The console is for curators")


def _decode_headers(scope: Scope) -> dict[str, str]:
    """Join a repeated header's values with a newline, which no single value can contain."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="backslashreplace")
        headers[name] = f"{headers[name]}\n{value}" if name in headers else value
    return headers


def _limit_body_size(receive: Receive, headers: Mapping[str, str], max_bytes: int) -> Receive:
    """Check Content-Length now. A chunked body is counted as it arrives."""
    received_bytes = 0

    async def receive_with_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        _check_body_size(received_bytes, max_bytes)
        return message

    _check_body_size(int(headers.get("content-length", 0)), max_bytes)
    return receive_with_limit if "transfer-encoding" in headers else receive


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        limit = f"{max_bytes // MB} MB" if max_bytes >= MB else f"{max_bytes // KB} KB"
        raise HTTPException(413, f"The body is larger than {limit}")


def _redirect_to_sign_in(scope: Scope, headers: Mapping[str, str], error: Exception) -> Response | None:
    """Return a redirect if a signed-out browser requested a page, or else None."""
    is_page_request = scope["method"] == "GET" and "text/html" in headers.get("accept", "")
    if not (is_page_request and isinstance(error, HTTPException) and error.status_code == 401):
        return None
    return_path = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
    return RedirectResponse(f"/signin?{urlencode({'next': return_path})}", 303)
