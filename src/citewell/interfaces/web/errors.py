"""The mapping from errors to HTTP responses, in the format that each API's clients read."""

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from citewell.core.errors import (
    BusyError,
    CitewellError,
    ConflictError,
    NotFoundError,
    UnavailableError,
    format_validation_errors,
)

HANDLED_ERRORS = (HTTPException, RequestValidationError, CitewellError, ClientDisconnect)
RETRY_AFTER_SECONDS = 2
CONTEXT_SCOPE_KEY = "citewell.context"  # in the ASGI scope once the caller is authenticated

_OPENAI_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    429: "rate_limit_error",
    503: "server_error",
}


class Problem(BaseModel):
    detail: str


class OpenAIProblem(BaseModel):
    error: dict[str, str | None]


def get_status_code(error: Exception) -> int:
    """Any error that is not listed counts as invalid input."""
    match error:
        case HTTPException():
            return error.status_code
        case NotFoundError():
            return 404
        case ConflictError():
            return 409
        case UnavailableError():
            return 503
    return 422


async def create_error_response(request: Request, error: Exception) -> Response:
    status_code, headers = get_status_code(error), _get_headers(error)
    detail = _get_detail(error, is_authenticated=CONTEXT_SCOPE_KEY in request.scope)
    detail = detail.encode(errors="replace").decode()  # echoed input may contain lone surrogates
    if not request.scope["path"].startswith("/v1/"):
        return JSONResponse({"detail": detail}, status_code, headers)
    error_type = _OPENAI_ERROR_TYPES.get(status_code, "invalid_request_error")
    problem = {"message": detail, "type": error_type, "param": None, "code": None}
    return JSONResponse({"error": problem}, 400 if status_code == 422 else status_code, headers)


def _get_detail(error: Exception, *, is_authenticated: bool) -> str:
    match error:
        case HTTPException():
            return error.detail
        case RequestValidationError():
            return format_validation_errors(error.errors())
        case UnavailableError() if not (is_authenticated or isinstance(error, BusyError)):
            return "The index is not available"  # the cause may name an internal host
    return str(error)


def _get_headers(error: Exception) -> dict[str, str]:
    match error:
        case HTTPException():
            return dict(error.headers or {})
        case UnavailableError():
            return {"Retry-After": str(RETRY_AFTER_SECONDS)}
    return {}
