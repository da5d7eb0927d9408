"""Authentication: identifies the caller by API key, proxy headers or session cookie, and applies the rate limits."""

import hashlib
import ipaddress
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache

from itsdangerous import BadData, URLSafeTimedSerializer
from starlette.exceptions import HTTPException
from starlette.requests import cookie_parser
from starlette.types import Scope

from citewell.admin.keys import HOLDER_PREFIX, KEY_PREFIX
from citewell.app import Citewell, Service
from citewell.core.access import OWNER, Asker, hash_key
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.settings import OpenIdSettings, ProxySettings
from citewell.index.parts import Manifest
from citewell.interfaces.web.rate_limit import RateLimiter
from citewell.text.normalization import normalize_text

logger = logging.getLogger(__name__)

KEY_COOKIE = "citewell_key"
SESSION_COOKIE = "citewell_session"
MAX_FAILURES_PER_MINUTE = 30

_SIGN_IN_HINT = "run `citewell keys add NAME --curator`, or set [access.oidc] or [access.proxy] in citewell.toml"
_HOST_HEADER_PATTERN = re.compile(r"(?:\[([\da-f:]+)\]|([^:]+))(?::\d+)?")
_PROXY_HEADERS = frozenset(
    {"forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"}
)


@dataclass(frozen=True, kw_only=True)
class Caller:
    asker: Asker  # its name is prefixed with the sign-in method, so names from two methods cannot collide
    display_name: str
    has_cookie: bool = False


OWNER_CALLER = Caller(asker=OWNER, display_name="")


@dataclass(frozen=True, kw_only=True)
class Session:
    subject: str
    name: str
    groups: list[str]


class SessionSerializer:
    """A session is a signed cookie, so any replica can read it and none has to store it."""

    def __init__(self, settings: OpenIdSettings) -> None:
        self.max_age_seconds = round(settings.session_hours * 3600)
        self._serializer = URLSafeTimedSerializer(
            settings.client_secret.get_secret_value(),
            salt=f"session {settings.issuer} {settings.public_url}",
            signer_kwargs={"digest_method": hashlib.sha256},
        )

    def encode_session(self, session: Session) -> str:
        return self._serializer.dumps(asdict(session))

    def decode_session(self, cookie: str) -> Session | None:
        """Return None if the cookie is malformed, forged or expired."""
        try:
            return Session(**self._serializer.loads(cookie, max_age=self.max_age_seconds))
        except BadData:
            return None


class Authenticator:
    """Authenticates requests. `is_exposed` means that the server listens on more than loopback."""

    def __init__(self, service: Service, is_exposed: bool) -> None:
        self._service, self._is_exposed = service, is_exposed
        self._access = access = service.settings.access
        self._sessions = SessionSerializer(access.oidc) if access.oidc else None
        self._request_limiter = RateLimiter(access.requests_per_minute)
        self._failure_limiter = RateLimiter(MAX_FAILURES_PER_MINUTE)

    def check_settings(self) -> None:
        """Raise CitewellError if sign-in is required but no method is configured."""
        try:
            manifest = self._get_manifest()
            has_keys, has_rules = bool(manifest.keys), bool(manifest.rules)
        except UnavailableError:
            # A new workspace has neither. A replica cannot know yet, and rejects every request until it does.
            has_keys, has_rules = not isinstance(self._service, Citewell), False
        if (self._is_exposed or has_rules) and not (has_keys or self._access.oidc or self._access.proxy):
            cause = "Citewell listens on loopback only" if self._is_exposed else "the path rules cannot be applied"
            raise CitewellError(f"With no way to sign in, {cause}: {_SIGN_IN_HINT}")

    def authenticate_request(self, headers: Mapping[str, str], client_address: str) -> Caller:
        """Identify the caller and count the request against their rate limit, or raise HTTPException."""
        if not self._is_sign_in_required():
            if not _is_local_request(headers):
                detail = f"Without sign-in, only this machine is served, and not by a proxy: {_SIGN_IN_HINT}"
                raise HTTPException(403, detail)
            return OWNER_CALLER
        if not (caller := self._identify_caller(headers, client_address)):
            raise _create_unauthorized_error("Sign in, or send an API key as `Authorization: Bearer KEY`")
        _enforce_rate_limit(self._request_limiter, caller.asker.name, "Too many requests")
        return caller

    def authenticate_key(self, key: str, client_address: str, *, has_cookie: bool = False) -> Caller:
        if not (holder := self._get_manifest().keys.get(hash_key(key))):
            self.record_failure(client_address, "an unknown or revoked key")
            raise _create_unauthorized_error("The API key is wrong, or has been revoked")
        return Caller(
            asker=self._create_asker(holder.name, holder.groups, is_curator=holder.is_curator),
            display_name=holder.name.removeprefix(HOLDER_PREFIX),
            has_cookie=has_cookie,
        )

    def record_failure(self, client_address: str, cause: str) -> None:
        """Only failures are limited by address, because all callers behind a proxy share one."""
        _enforce_rate_limit(self._failure_limiter, client_address, "Too many failed sign-ins")
        logger.warning("A sign-in failed", extra={"address": client_address, "cause": cause})

    def has_keys(self) -> bool:
        return bool(self._get_manifest().keys)

    def select_configured_groups(self, groups: Iterable[str]) -> list[str]:
        """Keep the groups that a path rule or `access.curators` names. A full list may not fit in a cookie."""
        configured_groups = set(self._access.curators).union(*self._get_manifest().rules.values())
        return sorted(configured_groups.intersection(groups))

    def _get_manifest(self) -> Manifest:
        return self._service.pipeline.get_snapshot().manifest

    def _is_sign_in_required(self) -> bool:
        """Keys or path rules imply other users, and a proxy on this machine would be mistaken for the owner."""
        if self._is_exposed or self._access.oidc or self._access.proxy:
            return True
        manifest = self._get_manifest()
        return bool(manifest.keys or manifest.rules)

    def _identify_caller(self, headers: Mapping[str, str], client_address: str) -> Caller | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # A bearer token without the prefix may be the proxy's own.
        if scheme.lower() == "bearer" and (token := token.strip()).startswith(KEY_PREFIX):
            return self.authenticate_key(token, client_address)
        if (proxy := self._access.proxy) and (caller := self._read_proxy_headers(proxy, headers, client_address)):
            return caller
        cookies = cookie_parser(headers.get("cookie", ""))
        if self._sessions and (session := self._sessions.decode_session(cookies.get(SESSION_COOKIE, ""))):
            asker = self._create_asker(f"oidc:{session.subject}", session.groups)
            return Caller(asker=asker, display_name=session.name, has_cookie=True)
        if key := cookies.get(KEY_COOKIE):
            return self.authenticate_key(key, client_address, has_cookie=True)
        return None

    def _read_proxy_headers(
        self, proxy: ProxySettings, headers: Mapping[str, str], client_address: str
    ) -> Caller | None:
        name = headers.get(proxy.user_header.lower(), "")
        groups = headers.get(proxy.groups_header.lower(), "") if proxy.groups_header else ""
        if not name or not any(ipaddress.ip_address(client_address) in network for network in proxy.addresses):
            return None
        if "\n" in name + groups:  # the middleware joins a repeated header's values with a newline
            raise HTTPException(400, "The proxy must replace the user and group headers, not add to them")
        asker = self._create_asker(f"proxy:{name}", map(normalize_text, groups.split(proxy.separator)))
        return Caller(asker=asker, display_name=normalize_text(name))

    def _create_asker(self, name: str, groups: Iterable[str], *, is_curator: bool = False) -> Asker:
        group_set = frozenset(filter(None, groups))
        return Asker(name, group_set, is_curator or self._access.has_curator_group(group_set))


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def get_client_address(scope: Scope) -> str:
    """Return the socket's peer address. Forwarding headers are not trusted."""
    return str(scope["client"][0]) if scope.get("client") else "::"


def _is_local_request(headers: Mapping[str, str]) -> bool:
    """False for a proxied request, and for DNS rebinding, where Host is a foreign name."""
    match = _HOST_HEADER_PATTERN.fullmatch(headers.get("host", "").lower())
    return match is not None and is_loopback(match[1] or match[2]) and _PROXY_HEADERS.isdisjoint(headers)


def _create_unauthorized_error(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _enforce_rate_limit(limiter: RateLimiter, key: str, cause: str) -> None:
    if seconds := limiter.count_request(key):
        raise HTTPException(429, f"{cause}; try again in {seconds} s", {"Retry-After": str(seconds)})
