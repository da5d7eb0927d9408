"""The sign-in page, sign-in with an API key, and sign-out."""

import logging
import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from citewell.core.messages import Message
from citewell.interfaces.web.callers import KEY_COOKIE, SESSION_COOKIE, Authenticator, get_client_address
from citewell.interfaces.web.language import create_template_environment, negotiate_language

logger = logging.getLogger(__name__)

SIGN_IN_PATH = "/signin"
SIGN_OUT_PATH = "/signout"
OIDC_PATH = "/signin/oidc"
SIGN_IN_PATHS = {SIGN_IN_PATH, SIGN_OUT_PATH, f"{OIDC_PATH}/start", f"{OIDC_PATH}/callback"}
KEY_COOKIE_MAX_AGE_SECONDS = 30 * 24 * 3600

# Keyed by the `problem` query parameter, so that a link cannot put its own text on the page.
_PROBLEM_MESSAGES = {
    "wrong_key": Message("The key is wrong, or has been revoked."),
    "too_many": Message("Too many failures. Try again shortly."),
    "oidc": Message("Your company account could not sign you in. Try again, and tell whoever runs this if it goes on."),
}
# Printable ASCII without the backslash: browsers read it as a slash, and ignore tabs and newlines.
_LOCAL_PATH_PATTERN = re.compile(r"/(?!/)[!-\[\]-~]{0,500}")


def create_sign_in_router(callers: Authenticator, *, has_oidc: bool) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def render_page(request: Request, return_path: str, problem: str, *, has_keys: bool) -> str:
        template = create_template_environment(__package__, negotiate_language(request)).get_template("signin.html")
        return template.render(
            problem=_PROBLEM_MESSAGES.get(problem),
            return_path=sanitize_return_path(return_path),
            has_oidc=has_oidc,
            has_keys=has_keys,
        )

    @router.get(SIGN_IN_PATH)
    def show_page(
        request: Request, return_path: Annotated[str, Query(alias="next")] = "/", problem: str = ""
    ) -> Response:
        return HTMLResponse(render_page(request, return_path, problem, has_keys=callers.has_keys()))

    @router.post(SIGN_IN_PATH)
    def sign_in_with_key(
        request: Request, key: Annotated[str, Form()] = "", return_path: Annotated[str, Form(alias="next")] = "/"
    ) -> Response:
        key = key.strip()
        try:
            caller = callers.authenticate_key(key, get_client_address(request.scope))
        except HTTPException as error:
            problem = "wrong_key" if error.status_code == 401 else "too_many"
            page = render_page(request, return_path, problem, has_keys=True)
            return HTMLResponse(page, error.status_code, error.headers)
        is_secure = any(request.headers.get(name, "").startswith("https") for name in ("origin", "x-forwarded-proto"))
        return complete_sign_in(
            caller.asker.name,
            return_path,
            cookie_name=KEY_COOKIE,
            cookie_value=key,  # the key itself, so revoking it ends the session at once
            max_age_seconds=KEY_COOKIE_MAX_AGE_SECONDS,
            is_secure=is_secure,
        )

    @router.post(SIGN_OUT_PATH)
    async def sign_out() -> Response:
        response = RedirectResponse(SIGN_IN_PATH, 303)
        for cookie_name in (KEY_COOKIE, SESSION_COOKIE):
            response.delete_cookie(cookie_name)
        return response

    return router


def complete_sign_in(
    caller_name: str, return_path: str, *, cookie_name: str, cookie_value: str, max_age_seconds: int, is_secure: bool
) -> Response:
    """Redirect to `return_path` with the cookie set, and delete any cookie from the other sign-in method."""
    logger.info("Signed in", extra={"caller": caller_name})
    response = RedirectResponse(sanitize_return_path(return_path), 303)
    response.delete_cookie(SESSION_COOKIE if cookie_name == KEY_COOKIE else KEY_COOKIE)
    response.set_cookie(cookie_name, cookie_value, max_age_seconds, secure=is_secure, httponly=True, samesite="lax")
    return response


def sanitize_return_path(path: str) -> str:
    """Replace anything but a path on this site with "/", to prevent an open redirect."""
    return path if _LOCAL_PATH_PATTERN.fullmatch(path) else "/"
