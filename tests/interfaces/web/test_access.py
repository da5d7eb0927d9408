import copy
import json
import re

import pytest
from company import ACCESS, RESTRICTED_PROVISION_URL, SECRET_AMOUNT, build_auth_headers, open_company
from fastapi import APIRouter, Request
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli

from citewell import Citewell
from citewell.app import Replica
from citewell.core.errors import CitewellError
from citewell.interfaces.web import api, rate_limit
from citewell.interfaces.web.callers import MAX_FAILURES_PER_MINUTE, Authenticator
from citewell.interfaces.web.middleware import is_cross_site
from citewell.interfaces.web.rate_limit import RateLimiter
from citewell.interfaces.web.signin import sanitize_return_path

pytestmark = pytest.mark.integration

PROXY = {"addresses": ["10.1.0.0/24"], "user_header": "X-User", "groups_header": "X-Groups"}


def create_client(service, address="127.0.0.1", url="http://127.0.0.1", **options):
    return TestClient(api.create_app(service, **options), url, client=(address, 1), follow_redirects=False)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with open_company(tmp_path_factory.mktemp("company"), {"proxy": PROXY, "requests_per_minute": 60}) as instance:
        yield instance


@pytest.fixture
def key(service, request):
    return service.keys.add(request.node.name[:100], ["directors"])


def test_sign_in_is_needed_from_the_first_key_and_stays_so_after_the_last(citewell):
    client = create_client(citewell)
    assert client.get("/api/me").json() == {"name": "", "curator": True, "console": True, "sign_out": None}
    assert client.get("/api/me", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403
    key = citewell.keys.add("김민지")
    assert client.get("/api/me").status_code == 401
    me = client.get("/api/me", headers=build_auth_headers(key)).json()
    assert me == {"name": "김민지", "curator": False, "console": False, "sign_out": None}
    citewell.keys.revoke("김민지")
    with Citewell() as restarted:
        for http in (client, create_client(restarted)):
            assert [http.get("/api/me", headers=headers).status_code for headers in ({}, build_auth_headers(key))] == [
                401,
                401,
            ]
    citewell.keys.clear()
    assert client.get("/api/me").json()["curator"]
    assert create_client(citewell, is_exposed=True).get("/api/me").status_code == 401


def test_a_server_that_nobody_could_sign_in_to_does_not_start():
    with Citewell() as empty_instance:
        Authenticator(empty_instance, is_exposed=False).check_settings()
        with pytest.raises(CitewellError, match="loopback only"):
            Authenticator(empty_instance, is_exposed=True).check_settings()
    with Citewell(access={"proxy": PROXY}) as proxied:
        Authenticator(proxied, is_exposed=True).check_settings()
    Citewell(access=ACCESS).close()
    with Citewell() as unconfigured:
        with pytest.raises(CitewellError, match="path rules"):
            Authenticator(unconfigured, is_exposed=False).check_settings()
        assert create_client(unconfigured).get("/api/me").status_code == 401
        unconfigured.keys.add("first")
        Authenticator(unconfigured, is_exposed=True).check_settings()


def test_keys_from_the_command_line(tmp_path):
    key = run_cli("keys", "add", "wiki", "--group", "sales", "--group", "인사팀").stdout.strip()
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert run_cli("keys", "revoke", "wiki").returncode == 0
    (listed,) = json.loads(run_cli("keys", "list", "--json").stdout)["keys"]
    assert (listed["name"], listed["groups"], listed["revoked"]) == ("wiki", ["sales", "인사팀"], True)


def test_wrong_key_names_are_refused(service, key, request):
    with pytest.raises(CitewellError, match="has a key already"):
        service.keys.add(request.node.name)
    with pytest.raises(CitewellError, match="between 1 and 100"):
        service.keys.add(" ")
    with pytest.raises(CitewellError, match="nobody"):
        service.keys.revoke("nobody")


def test_a_browser_signs_in_with_a_key_and_out(service):
    key, client = service.keys.add("browser", ["people-team"]), create_client(service, url="https://rules.example")
    redirect_url = client.get("/console/bank?page=2", headers={"Accept": "text/html"}).headers["location"]
    page = client.get(redirect_url, headers={"Accept-Language": "ko-KR"}).text
    assert "API 키" in page
    form, origin_headers = {"next": re.search('name="next" value="(.*)"', page)[1]}, {"Origin": "https://rules.example"}
    assert "is wrong" in client.post("/signin", data=form | {"key": "cw_no"}, headers=origin_headers).text
    assert client.post("/signin", data=form | {"key": key}, headers={"Origin": "https://x.example"}).status_code == 403
    response = client.post("/signin", data=form | {"key": f" {key}\n"}, headers=origin_headers)
    assert response.headers["location"] == "/console/bank?page=2"
    assert re.search("HttpOnly.*SameSite=lax; Secure", response.headers["set-cookie"])
    me = client.get("/api/me").json()
    assert me == {"name": "browser", "curator": True, "console": True, "sign_out": "/signout"}
    client.post(me["sign_out"], headers=origin_headers)
    assert client.get("/api/me").status_code == 401
    client.post("/signin", data={"key": key})
    service.keys.revoke("browser")
    assert client.get("/api/me").status_code == 401


def test_only_the_proxy_is_trusted(service):
    claims = {"X-User": "김민지".encode(), "X-Groups": "sales, directors"}
    proxy = create_client(service, "10.1.0.7")
    assert (
        SECRET_AMOUNT
        in proxy.get(RESTRICTED_PROVISION_URL, headers=claims | build_auth_headers("the proxy's own token")).text
    )
    assert proxy.get("/api/me", headers=claims).json()["name"] == "김민지"
    assert proxy.get(RESTRICTED_PROVISION_URL, headers={"X-User": "clerk"}).status_code == 404
    assert proxy.get(RESTRICTED_PROVISION_URL, headers={"X-Groups": "directors"}).status_code == 401
    assert (
        proxy.get(
            RESTRICTED_PROVISION_URL, headers=[("X-User", "a"), ("X-Groups", "directors"), ("X-Groups", "")]
        ).status_code
        == 400
    )
    for address in ("10.1.1.7", "127.0.0.1", "::1"):
        assert (
            create_client(service, address)
            .get(RESTRICTED_PROVISION_URL, headers=claims | {"X-Forwarded-For": "10.1.0.7"})
            .status_code
            == 401
        )


def test_one_name_by_two_sign_in_methods_is_two_callers(service):
    callers, key = Authenticator(service, is_exposed=True), service.keys.add("sam")
    header_sets = ({"x-user": "sam"}, {"x-user": "key:sam"}, {"authorization": f"Bearer {key}"})
    assert len({callers.authenticate_request(headers, "10.1.0.7").asker.name for headers in header_sets}) == 3


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        ({"proxy": PROXY | {"addresses": ["0.0.0.0/0"]}}, "not every address"),
        ({"proxy": {"addresses": ["10.0.0.1"]}}, "user_header"),
        ({"oidc": {"issuer": "http://id.example"}}, "issuer"),
        ({"oidc": {"client_secret": "guessable"}}, "client_secret: .*20"),
    ],
)
def test_unsafe_settings_are_refused(access, cause):
    with pytest.raises(CitewellError, match=cause):
        Citewell(access=access)


@pytest.mark.parametrize(
    ("method", "headers", "refused"),
    [
        ("POST", {}, False),
        ("POST", {"origin": "https://rules.example", "sec-fetch-site": "same-origin", "host": "10.0.0.2"}, False),
        ("POST", {"origin": "https://rules.example"}, False),
        ("POST", {"origin": "http://wiki:81", "host": "10.0.0.2", "x-forwarded-host": "wiki:81"}, False),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, False),
        ("POST", {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, True),
        ("POST", {"sec-fetch-site": "same-site", "origin": "https://wiki.rules.example"}, True),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, True),
        ("POST", {"origin": "https://rules.example:8443"}, True),
        ("POST", {"origin": "null"}, True),
    ],
)
def test_cross_site_requests(method, headers, refused):
    assert is_cross_site(method, {"host": "rules.example"} | headers) is refused


@given(st.text("/\\\t\n .:@a%한"))
def test_the_return_path_never_leaves_the_site(target):
    normalized_path = re.sub("[\t\n]", "", sanitize_return_path(target)).replace("\\", "/")
    assert re.match("/(?!/)", normalized_path)


def test_each_caller_has_a_rate_limit_of_their_own(service, key):
    client = create_client(service, "10.1.0.7")
    responses = (client.get("/v1/models", headers=build_auth_headers(key)) for _ in range(1000))
    refused = next(response for response in responses if response.status_code != 200)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert refused.json()["error"]["type"] == "rate_limit_error"
    assert client.get("/v1/models", headers={"X-User": "other"}).status_code == 200


def test_failed_sign_ins_are_rate_limited_but_lock_nobody_out(service, key):
    client = create_client(service)
    statuses = [
        client.get("/api/me", headers=build_auth_headers("cw_no")).status_code
        for _ in range(3 * MAX_FAILURES_PER_MINUTE)
    ]
    assert (statuses[0], 429 in statuses) == (401, True)
    assert client.get("/api/me", headers=build_auth_headers(key)).status_code == 200


@given(st.integers(1, 20), st.lists(st.floats(0, 10), max_size=100))
def test_the_rate_is_enforced_and_retry_after_suffices(per_minute, pauses):
    now = 0.0
    limiter = RateLimiter(per_minute, lambda: now)
    for allowed_count, pause in enumerate(pauses, 1):
        now += pause
        if seconds := limiter.count_request("a"):
            now += seconds + 1e-6
            assert limiter.count_request("a") == 0
        assert allowed_count <= per_minute * (1 + now / 60) + 1e-6


def test_the_rate_limit_evicts_the_least_recent_caller(monkeypatch):
    monkeypatch.setattr(rate_limit, "MAX_TRACKED_CALLERS", 2)
    limiter = RateLimiter(1, lambda: 0)
    assert [limiter.count_request(caller) for caller in "abacab"] == [0, 0, 60, 0, 60, 0]


def test_only_a_curator_may_send_the_console_a_large_body(service, key, monkeypatch):
    router = APIRouter()

    @router.post("/console/upload")
    @router.post("/misplaced")
    async def receive_upload(request: Request):
        return len(await request.body())

    monkeypatch.setattr(api, "create_console_router", lambda _: router)
    client, curator, large_body = (
        create_client(service),
        build_auth_headers(service.keys.add("uploader", curator=True)),
        b" " * 100_000,
    )
    assert client.post("/console/upload", content=large_body, headers=curator).json() == len(large_body)
    assert client.post("/console/upload", headers=curator | {"Content-Length": str(111 << 20)}).status_code == 413
    assert client.post("/console/upload", content=large_body, headers=build_auth_headers(key)).status_code == 403
    assert client.post("/misplaced", headers=build_auth_headers(key)).status_code == 403
    for path in ("/api/ask", "/api/feedback", "/signin"):
        for content in (large_body, iter([large_body])):
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            assert client.post(path, content=content, headers=curator | form).status_code == 413
    assert client.post("/api/ask", content=iter([b'{"question":', b'"leave"}']), headers=curator).status_code == 200


def test_a_service_that_does_not_own_the_workspace_has_no_console(service):
    replica = copy.copy(service)
    replica.__class__ = Replica
    client, curator = create_client(replica), build_auth_headers(service.keys.add("on a replica", curator=True))
    assert client.get("/api/me", headers=curator).json()["console"] is False
    assert client.get("/console", headers=curator).status_code == 404
