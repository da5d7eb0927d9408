import pytest
from fastapi.testclient import TestClient

from citewell.interfaces.web.api import create_app


@pytest.fixture
def client(citewell):
    return TestClient(create_app(citewell), base_url="http://127.0.0.1:8000")


def test_ask_and_open_the_citation(client):
    reply = client.post("/api/ask", json={"question": "연차 며칠?", "conversation": "c"}).json()
    query = {name: reply["sources"][0][name] for name in ("document", "provision")}
    assert reply["sources"][0]["quote"] in client.get("/api/provision", params=query).json()["text"]
    assert client.get("/api/provision", params=query | {"provision": "제9조"}).status_code == 404


def test_openapi_describes_the_reply(client):
    assert "sources" in client.get("/openapi.json").json()["components"]["schemas"]["Reply"]["properties"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "rules.example"}, 403),
        ({"Host": "127.0.0.1.rules.example"}, 403),
        ({"Origin": "http://rules.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, headers, status):
    assert client.get("/api/me", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"question": ""}', 422, "empty"),
        ('{"question": "%s"}' % ("a" * 2001), 422, "limit"),
        ("{}", 422, "question"),
        ("{", 422, "JSON"),
        ('{"question": "a", "conversation": "\\ud800"}', 422, "escape"),
        (" " * 70_000, 413, "64 KB"),
    ],
    ids=range(6),
)
def test_bad_requests_name_the_cause(client, body, status, cause):
    response = client.post("/api/ask", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert cause in response.json()["detail"]
