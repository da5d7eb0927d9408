"""OpenID Connect against a provider on loopback that checks the client's secret and PKCE."""

import base64
import hashlib
import time
from secrets import token_hex
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import pytest
from company import RESTRICTED_PROVISION_URL, SECRET_AMOUNT, open_company, serve_app
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.testclient import TestClient
from itsdangerous import TimestampSigner
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

from citewell.interfaces.web.api import create_app
from citewell.interfaces.web.oidc import extract_groups
from citewell.interfaces.web.server import create_listener, format_listener_url

pytestmark = pytest.mark.integration

SECRET = "a-secret-that-the-provider-made"
KEY, FORGED_KEY = (ECKey.generate_key("P-256", {"kid": "one"}) for _ in range(2))


def create_provider_app(identity):
    app, grants = FastAPI(), {}

    @app.get("/.well-known/openid-configuration")
    def get_metadata():
        endpoints = {f"{name}_endpoint": f"{identity.issuer}/{name}" for name in ("authorization", "token", "userinfo")}
        algorithms = {"id_token_signing_alg_values_supported": ["ES256"]}
        return {"issuer": identity.issuer, "jwks_uri": f"{identity.issuer}/keys", **endpoints, **algorithms}

    @app.get("/keys")
    def get_keys():
        return KeySet([KEY]).as_dict(private=False)

    @app.get("/authorization")
    def authorize(request: Request):
        grants[code := token_hex()] = query = request.query_params
        return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}")

    @app.post("/token")
    async def issue_token(request: Request):
        form = await request.form()
        query = grants.pop(form["code"], None)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        basic = f"Basic {base64.b64encode(f'citewell:{SECRET}'.encode()).decode()}"
        if not query or (query["code_challenge"].encode(), request.headers["authorization"]) != (challenge, basic):
            return JSONResponse({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": identity.issuer, "aud": "citewell", "iat": now, "exp": now + 60, "nonce": query["nonce"]}
        id_token = jwt.encode({"alg": "ES256", "kid": "one"}, claims | {"sub": "17"} | identity.claims, identity.key)
        return {
            "access_token": "opaque",
            "token_type": "Bearer",
            **({"id_token": id_token} if identity.has_id_token else {}),
        }

    @app.get("/userinfo")
    def get_userinfo():
        return {"sub": "17"} | identity.extra

    return app


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    identity, listener = SimpleNamespace(), create_listener("127.0.0.1", 0)
    with serve_app(create_provider_app(identity)) as identity.issuer:
        oidc = {"issuer": identity.issuer, "client_id": "citewell", "client_secret": SECRET}
        access = {"oidc": oidc | {"public_url": format_listener_url(listener)}}
        with (
            open_company(tmp_path_factory.mktemp("company"), access) as instance,
            serve_app(create_app(instance), listener) as url,
        ):
            yield SimpleNamespace(identity=identity, instance=instance, url=url)


@pytest.fixture
def identity(site):
    vars(site.identity).update(claims={"name": "김민지", "groups": ["directors"]}, extra={}, key=KEY, has_id_token=True)
    return site.identity


@pytest.fixture
def browser(site):
    with httpx.Client(base_url=site.url, follow_redirects=True, timeout=60) as client:
        yield client


def sign_in(browser, target="/api/me"):
    return browser.get("/signin/oidc/start", params={"next": target})


def get_callback_url(browser):
    authorization_url = browser.get("/signin/oidc/start", follow_redirects=False).headers["location"]
    return browser.get(authorization_url, follow_redirects=False).headers["location"]


def test_sign_in_read_and_sign_out(browser, identity):
    assert "/signin/oidc/start?next=%2Fconsole" in browser.get("/console", headers={"Accept": "text/html"}).text
    assert sign_in(browser).json() == {"name": "김민지", "curator": False, "console": False, "sign_out": "/signout"}
    assert SECRET_AMOUNT in browser.get(RESTRICTED_PROVISION_URL).text
    browser.post("/signout")
    assert browser.get(RESTRICTED_PROVISION_URL).status_code == 401


def test_groups_may_be_many_or_come_from_the_userinfo_endpoint(browser, identity):
    identity.claims, identity.extra = (
        {},
        {"groups": [*(token_hex() for _ in range(300)), "people-team"], "email": "a@b"},
    )
    assert sign_in(browser).json() == {"name": "a@b", "curator": True, "console": True, "sign_out": "/signout"}
    assert len(browser.cookies["citewell_session"]) < 4000


def test_without_groups_only_open_documents_are_read(browser, identity):
    identity.claims = {}
    assert sign_in(browser, RESTRICTED_PROVISION_URL).status_code == 404


@pytest.mark.parametrize(
    "fault",
    [
        {"claims": {"nonce": "another"}},
        {"claims": {"aud": "another"}},
        {"claims": {"iss": "https://another.example"}},
        {"claims": {"exp": 1}},
        {"claims": {}, "extra": {"sub": "18", "groups": ["directors"]}},
        {"key": FORGED_KEY},
        {"has_id_token": False},
    ],
    ids=["nonce", "audience", "issuer", "expired", "someone else's groups", "signature", "no ID token"],
)
def test_a_wrong_token_signs_nobody_in(browser, identity, fault):
    vars(identity).update(fault)
    assert "could not sign you in" in sign_in(browser).text
    assert browser.get("/api/me").status_code == 401


def test_a_callback_works_once_and_only_in_the_browser_that_started_it(browser, identity):
    callback = get_callback_url(browser)
    assert "problem=oidc" in httpx.get(callback).headers["location"]
    assert browser.get(callback).url.path == "/"
    assert "could not sign you in" in browser.get(callback).text


def test_a_refusal_by_the_provider_is_shown(browser):
    assert "could not sign you in" in browser.get("/signin/oidc/callback?error=access_denied").text


def test_the_return_path_stays_on_the_site(browser, identity, site):
    authorization_url = browser.get("/signin/oidc/start?next=//127.0.0.1/x", follow_redirects=False).headers["location"]
    callback = browser.get(authorization_url, follow_redirects=False).headers["location"]
    assert browser.get(callback, follow_redirects=False).headers["location"] == "/"


def test_another_replica_finishes_the_sign_in_and_the_session_expires(browser, identity, site, monkeypatch):
    callback = get_callback_url(browser)
    replica = TestClient(create_app(site.instance), site.url, cookies=browser.cookies.jar, follow_redirects=False)
    cookie = replica.get(callback).cookies["citewell_session"]

    def get_status_code(value):
        return httpx.get(f"{site.url}/api/me", headers={"Cookie": f"citewell_session={value}"}).status_code

    assert (get_status_code(cookie), get_status_code("x" + cookie)) == (200, 401)
    monkeypatch.setattr(TimestampSigner, "get_timestamp", lambda _: int(time.time()) + 8 * 3600 + 1)
    assert get_status_code(cookie) == 401


@pytest.mark.parametrize(
    ("claims", "name", "groups"),
    [
        ({"groups": "hr"}, "groups", ["hr"]),
        ({"groups": ["hr", 7, {}]}, "groups", ["hr"]),
        ({"https://a.example/groups": ["hr"]}, "https://a.example/groups", ["hr"]),
        ({"realm_access": {"roles": ["hr"]}}, "realm_access.roles", ["hr"]),
        ({"realm_access": "hr"}, "realm_access.roles", None),
    ],
)
def test_the_shapes_of_a_groups_claim(claims, name, groups):
    assert extract_groups(claims, name) == groups
