"""OpenID Connect's authorization code flow. Authlib checks the state, the nonce, PKCE and the ID token."""

import hmac
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from httpx2 import HTTPError
from starlette.concurrency import run_in_threadpool
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from citewell.core.settings import OpenIdSettings
from citewell.interfaces.web.callers import (
    SESSION_COOKIE,
    Authenticator,
    Session,
    SessionSerializer,
    get_client_address,
)
from citewell.interfaces.web.signin import OIDC_PATH, SIGN_IN_PATH, complete_sign_in, sanitize_return_path
from citewell.text.normalization import normalize_text

FLOW_COOKIE = "citewell_flow"
FLOW_TIMEOUT_SECONDS = 30 * 60
MAX_NAME_CHARS = 100
MAX_LOGGED_CAUSE_CHARS = 300

_NAME_CLAIMS = ("name", "preferred_username", "email", "sub")  # in order of preference
_PROVIDER_ERRORS = (AuthlibBaseError, HTTPError, ValueError, KeyError)  # the last two for a malformed response


def create_oidc_app(settings: OpenIdSettings, callers: Authenticator) -> ASGIApp:
    """The routes to mount at OIDC_PATH."""
    secret, sessions = settings.client_secret.get_secret_value(), SessionSerializer(settings)
    is_secure = settings.public_url.startswith("https:")
    redirect_uri = f"{settings.public_url.rstrip('/')}{OIDC_PATH}/callback"
    provider = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=secret,
        server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": " ".join(dict.fromkeys(["openid", *settings.scopes])), "code_challenge_method": "S256"},
    )

    async def start_flow(request: Request) -> Response:
        request.session["next"] = sanitize_return_path(request.query_params.get("next", "/"))
        try:
            response: Response = await provider.authorize_redirect(request, redirect_uri)
        except _PROVIDER_ERRORS as error:
            return handle_failure(request, error)
        return response

    async def handle_callback(request: Request) -> Response:
        try:
            token = await provider.authorize_access_token(request)
            claims = token["userinfo"]  # the ID token's claims
            has_groups = extract_groups(claims, settings.groups_claim) is not None
            if not has_groups and "userinfo_endpoint" in provider.server_metadata:
                claims = await provider.userinfo(token=token) | claims
        except _PROVIDER_ERRORS as error:
            return handle_failure(request, error)
        claimed_groups = extract_groups(claims, settings.groups_claim) or ()
        name = next(claims[claim] for claim in _NAME_CLAIMS if claims.get(claim))
        session = Session(
            subject=str(claims["sub"]),
            name=normalize_text(str(name))[:MAX_NAME_CHARS],
            groups=await run_in_threadpool(callers.select_configured_groups, claimed_groups),
        )
        return complete_sign_in(
            f"oidc:{session.subject}",
            request.session.pop("next", "/"),
            cookie_name=SESSION_COOKIE,
            cookie_value=sessions.encode_session(session),
            max_age_seconds=sessions.max_age_seconds,
            is_secure=is_secure,
        )

    def handle_failure(request: Request, error: Exception) -> Response:
        cause = f"{type(error).__name__}: {error}"[:MAX_LOGGED_CAUSE_CHARS]
        callers.record_failure(get_client_address(request.scope), cause)
        query = urlencode({"problem": "oidc", "next": request.session.get("next", "/")})
        return RedirectResponse(f"{SIGN_IN_PATH}?{query}", 303)

    return SessionMiddleware(
        Router([Route("/start", start_flow), Route("/callback", handle_callback)]),
        secret_key=hmac.digest(secret.encode(), b"flow", "sha256").hex(),
        session_cookie=FLOW_COOKIE,
        max_age=FLOW_TIMEOUT_SECONDS,
        path=OIDC_PATH,
        https_only=is_secure,
    )


def extract_groups(claims: Mapping[str, Any], claim_name: str) -> list[str] | None:
    """Return None if the claim is absent. `claim_name` is a literal key, such as a URL, or else a dotted path."""
    if claim_name not in claims:
        parent, _, child = claim_name.partition(".")
        return extract_groups(claims[parent], child) if isinstance(claims.get(parent), Mapping) else None
    value = claims[claim_name]
    groups = value if isinstance(value, list) else [value]
    return [normalize_text(group) for group in groups if isinstance(group, str)]
