"""Language negotiation and the catalogue route."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from citewell.interfaces.web.language import CATALOGUE_PATH, get_catalogue_script


@pytest.fixture
def client():
    app = FastAPI()
    app.add_api_route(CATALOGUE_PATH, get_catalogue_script)
    return TestClient(app)


@pytest.mark.parametrize(
    ("accept_language", "cookie", "expected"),
    [
        ("", "", "en"),
        ("ko-KR,en;q=0.5", "", "ko"),
        ("en;q=0.3,ja,ko;q=0.8", "", "ko"),
        ("ko;q=0", "", "en"),
        ("ko", "language=en", "en"),
        ("ko", "language=fr", "ko"),
    ],
)
def test_language_negotiation(client, accept_language, cookie, expected):
    response = client.get(CATALOGUE_PATH, headers={"Accept-Language": accept_language, "Cookie": cookie})
    assert f'"language": "{expected}"' in response.text


def test_each_language_has_its_own_etag(client):
    headers = {"If-None-Match": client.get(CATALOGUE_PATH).headers["ETag"]}
    assert client.get(CATALOGUE_PATH, headers=headers).status_code == 304
    assert client.get(CATALOGUE_PATH, headers=headers | {"Accept-Language": "ko"}).status_code == 200
