"""A workspace with a restricted document, and a real server around it."""

import asyncio
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from support import HANDBOOK, RULES, SICK_LEAVE, wait_until

from citewell import Citewell
from citewell.interfaces.web.server import create_http_server, create_listener, format_listener_url

RESTRICTED_DOCUMENT = """\
# Zebrawood plan

## Retention award
Each executive gets a retention bonus of 7,391 dollars every quarter.

## Severance
An executive who is dismissed receives severance pay of 7,391 dollars for each year served.
"""
RESTRICTED_ENTRY = {
    "id": "zebrawood-bonus",
    "questions": [
        "What does the Zebrawood retention bonus come to?",
        "How much is the executive retention bonus?",
        "How big is the retention bonus for executives?",
    ],
    "answer": "It is 7,391 dollars every quarter.",
    "sources": [{"document": "board/pay.md", "quote": "a retention bonus of 7,391 dollars"}],
}
SECRET_AMOUNT = "7,391"
SECRETS = (SECRET_AMOUNT, "zebrawood", "pay.md", "retention award", "every quarter")
RESTRICTED_PROVISION = {"document": "board/pay.md", "provision": "Zebrawood plan > Severance"}
RESTRICTED_PROVISION_URL = f"/api/provision?{urlencode(RESTRICTED_PROVISION)}"
ACCESS = {"paths": {"board": ["directors"]}, "curators": ["people-team"]}


def find_leaks(text):
    return [secret for secret in SECRETS if secret in text.lower()]


@contextmanager
def open_company(root, access=(), **settings):
    (root / "documents/board").mkdir(parents=True, exist_ok=True)
    for name, text in {"규칙.md": RULES, "handbook.md": HANDBOOK, "board/pay.md": RESTRICTED_DOCUMENT}.items():
        (root / "documents" / name).write_text(text, "utf-8")
    with Citewell(home=root / "home", access=ACCESS | dict(access), **settings) as instance:
        instance.sync(root / "documents")
        assert instance.bank.add([SICK_LEAVE, RESTRICTED_ENTRY]).refused == []
        yield instance


@contextmanager
def serve_app(app, listener=None):
    with listener or create_listener("127.0.0.1", 0) as bound_socket:
        http_server, url = create_http_server(app), format_listener_url(bound_socket)
        thread = threading.Thread(target=http_server.run, args=([bound_socket],))
        thread.start()
        try:
            wait_until(lambda: http_server.started)
            yield url
        finally:
            http_server.should_exit = True
            thread.join()


def build_auth_headers(key):
    return {"Authorization": f"Bearer {key}"}


def run_mcp_session(url, key, callback, mode="auto"):
    async def run_session():
        async with (
            httpx2.AsyncClient(headers=build_auth_headers(key), timeout=60) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            return await callback(client)

    return asyncio.run(run_session())
