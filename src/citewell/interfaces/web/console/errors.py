"""Converts errors to responses in the curator's language."""

from collections.abc import Callable, Coroutine
from typing import Any, override

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError

from citewell.core.errors import CitewellError
from citewell.core.messages import Message, join_messages
from citewell.curation.rows.shapes import describe_validation_errors
from citewell.interfaces.web.console.rendering import render_template, translate_reason
from citewell.interfaces.web.errors import get_status_code
from citewell.interfaces.web.language import negotiate_language


class TranslatedErrorRoute(APIRoute):
    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_with_error_response(request: Request) -> Response:
            try:
                return await handle_request(request)
            except (CitewellError, ValidationError, RequestValidationError) as error:
                return _create_error_response(request, _describe_error(error), get_status_code(error))

        return handle_with_error_response


def _create_error_response(request: Request, reason: str, status_code: int) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return render_template(request, "error", status_code=status_code, reason=reason)
    return JSONResponse({"problem": translate_reason(reason, negotiate_language(request))}, status_code)


def _describe_error(error: CitewellError | ValidationError | RequestValidationError) -> str:
    match error:
        case CitewellError():
            return error.message
        case ValidationError():  # from a bank or golden row
            return describe_validation_errors(error.errors())
    reasons = [
        Message("The parameter {name} is not valid: {detail}", name=detail["loc"][-1], detail=detail["msg"])
        for detail in error.errors()
    ]
    return join_messages("; ", reasons)
