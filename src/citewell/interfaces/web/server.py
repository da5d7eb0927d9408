"""The listening socket and the uvicorn server."""

import socket

import uvicorn
from starlette.types import ASGIApp

from citewell.core.errors import CitewellError

SHUTDOWN_TIMEOUT_SECONDS = 120  # for the requests in flight


def create_listener(host: str, port: int) -> socket.socket:
    """Bind before the first sync, which is slow, so that a wrong address fails at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = f"Port {port} of {host} cannot be used ({error.strerror})"
        raise CitewellError(f"{cause}; choose another with --port or --host") from error


def format_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_http_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,  # it would link client addresses to the provisions that they read
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
