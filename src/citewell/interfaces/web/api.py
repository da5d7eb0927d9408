"""Assembles the ASGI application from the routers and the middleware.

The released OpenAPI schema is built from each route's `name=` and each model's class name, so those do not change.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from anyio.to_thread import current_default_thread_limiter
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from citewell.app import Citewell, Service
from citewell.core.concurrency import initialize_once
from citewell.interfaces.web import answers, changes, completions
from citewell.interfaces.web.callers import Authenticator
from citewell.interfaces.web.console import create_console_router
from citewell.interfaces.web.errors import HANDLED_ERRORS, OpenAIProblem, Problem, create_error_response
from citewell.interfaces.web.language import CATALOGUE_PATH, get_catalogue_script
from citewell.interfaces.web.middleware import (
    MAX_REQUESTS_IN_FLIGHT,
    AuthMiddleware,
    get_request_context,
    require_curator,
)
from citewell.interfaces.web.monitoring import PROBE_PATHS, Metrics, create_monitoring_router
from citewell.interfaces.web.signin import OIDC_PATH, SIGN_IN_PATHS, SIGN_OUT_PATH, create_sign_in_router

if TYPE_CHECKING:
    from mcp.server import MCPServer

STATIC_DIRECTORY = Path(__file__).parent / "static"
STATIC_PATHS = {"/", *(f"/{file.relative_to(STATIC_DIRECTORY).as_posix()}" for file in STATIC_DIRECTORY.rglob("*.*"))}
PUBLIC_PATHS = frozenset({CATALOGUE_PATH, *STATIC_PATHS, *PROBE_PATHS, *SIGN_IN_PATHS})
MAX_WORKER_THREADS = MAX_REQUESTS_IN_FLIGHT + 32  # no request waits for a thread; they start on demand


class Me(BaseModel):
    name: str
    curator: bool
    console: bool
    sign_out: str | None


def create_app(service: Service, *, is_exposed: bool = False) -> FastAPI:
    """`is_exposed` means that the server listens on more than loopback."""
    callers, metrics = Authenticator(service, is_exposed), Metrics()
    service.pipeline.observers.append(metrics.observe_reply)

    # The interactive docs are off because they load scripts from another site.
    app = FastAPI(
        title="Citewell", version=version("citewell"), docs_url=None, redoc_url=None, lifespan=_enlarge_thread_pool
    )
    app.add_middleware(FastPathMiddleware, routers=[answers.fast_path_router, completions.fast_path_router])
    app.add_middleware(AuthMiddleware, service=service, callers=callers, metrics=metrics, public_paths=PUBLIC_PATHS)
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, create_error_response)

    monitoring_router = create_monitoring_router(service.pipeline.check_ready, metrics)
    for router in (monitoring_router, answers.fast_path_router, answers.router):
        app.include_router(router, responses=_describe_error_responses(Problem))
    for router in (completions.fast_path_router, completions.router):
        app.include_router(router, responses=_describe_error_responses(OpenAIProblem))

    app.include_router(changes.router, include_in_schema=False)

    oidc_settings = service.settings.access.oidc
    app.include_router(create_sign_in_router(callers, has_oidc=bool(oidc_settings)))
    if oidc_settings:
        from citewell.interfaces.web.oidc import create_oidc_app  # Authlib is slow to import

        app.mount(OIDC_PATH, create_oidc_app(oidc_settings, callers))
    if has_console := isinstance(service, Citewell):
        app.include_router(
            create_console_router(service), dependencies=[Depends(require_curator)], include_in_schema=False
        )

    @app.get("/api/me", name="me", responses=_describe_error_responses(Problem))
    async def get_current_user(request: Request) -> Me:
        """The authenticated caller."""
        caller = get_request_context(request).caller
        return Me(
            name=caller.display_name,
            curator=caller.asker.is_curator,
            console=caller.asker.is_curator and has_console,
            sign_out=SIGN_OUT_PATH if caller.has_cookie else None,
        )

    app.add_api_route(CATALOGUE_PATH, get_catalogue_script, include_in_schema=False)
    app.routes.append(Route("/mcp", McpEndpoint()))
    static_files = StaticFiles(directory=STATIC_DIRECTORY, html=True)
    app.routes.extend(Route(path, static_files, methods=["GET"]) for path in STATIC_PATHS)
    return app


class FastPathMiddleware:
    """Calls each `endpoint(request, body)` of `routers` directly: FastAPI's dispatch costs more than a cache hit."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        self._endpoints = {
            route.path: (route.endpoint, get_type_hints(route.endpoint)["body"])
            for router in routers
            for route in router.routes
            if isinstance(route, APIRoute)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in self._endpoints:
            await self._app(scope, receive, send)
            return
        endpoint, body_model = self._endpoints[scope["path"]]
        request = Request(scope, receive)
        try:
            response = await endpoint(request, _parse_body(body_model, await request.body()))
        except HANDLED_ERRORS as error:
            response = await create_error_response(request, error)
        await response(scope, receive, send)


class McpEndpoint:
    """MCP over stateless HTTP. The SDK is slow to import, so the first request loads it."""

    def __init__(self) -> None:
        self._get_server = initialize_once(_create_mcp_server)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = await run_in_threadpool(self._get_server)
        from mcp.server.transport_security import TransportSecuritySettings

        # AuthMiddleware has already checked Host and Origin.
        security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(stateless_http=True, json_response=True, transport_security=security)
        session_manager = server.session_manager  # a new one, made by the call above
        async with session_manager.run():
            await session_manager.handle_request(scope, receive, send)


def _create_mcp_server() -> MCPServer:
    from citewell.interfaces.mcp import create_server

    return create_server(lambda request: get_request_context(request).client)


def _parse_body(model: type[BaseModel], body: bytes) -> BaseModel:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _describe_error_responses(model: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    return {"4XX": {"model": model}, 503: {"model": model}}


@asynccontextmanager
async def _enlarge_thread_pool(_: FastAPI) -> AsyncIterator[None]:
    current_default_thread_limiter().total_tokens = MAX_WORKER_THREADS
    yield
