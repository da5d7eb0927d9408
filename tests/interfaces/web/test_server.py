"""Probes, overload, logs and stopping."""

import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from company import build_auth_headers, serve_app
from fastapi.testclient import TestClient
from slack_stand_in import run_slack_server
from support import COMMAND, SICK_LEAVE, wait_until

from citewell import Citewell
from citewell.interfaces.web import middleware
from citewell.interfaces.web.api import create_app

pytestmark = pytest.mark.integration

SLOW_QUESTION = "When must receipts be submitted?"


@pytest.fixture
def writer_release(chat_server):
    """The writer blocks until this event is set."""
    released, write = threading.Event(), chat_server.responders["Draft"]
    chat_server.responders["Draft"] = lambda material: released.wait(60) and write(material)
    yield released
    released.set()


def test_a_server_with_nothing_published_is_alive_but_not_ready(documents_directory):
    with Citewell() as empty_instance:
        client = TestClient(create_app(empty_instance), "http://probe.internal")
        assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/api/me")] == [200, 503, 503]
        refused = client.get("/api/me")
        assert (refused.json(), refused.headers["Retry-After"]) == ({"detail": "The index is not available"}, "2")
        empty_instance.sync(documents_directory)
        assert client.get("/readyz").status_code == 200


def test_quick_answers_pass_slow_ones_and_overload_is_refused(citewell, chat_server, writer_release, monkeypatch):
    slow_count = 50  # more than the threads that the framework would have by itself
    citewell.bank.add([SICK_LEAVE])
    with (
        Citewell(writer=chat_server.get_settings(concurrency=64, timeout=90)) as instance,
        serve_app(create_app(instance)) as url,
        httpx.Client(base_url=url, timeout=90) as http,
        ThreadPoolExecutor(slow_count) as clients,
    ):

        def ask_question(question):
            return http.post("/api/ask", json={"question": question})

        futures = [clients.submit(ask_question, SLOW_QUESTION) for _ in range(slow_count)]
        wait_until(lambda: len(chat_server.get_inputs("Draft")) == slow_count, 60)
        assert [ask_question("병가는 며칠인가요?").json()["path"] for _ in range(2)] == ["instant", "cache"]
        monkeypatch.setattr(middleware, "MAX_REQUESTS_IN_FLIGHT", slow_count)
        refused = ask_question("병가는 며칠인가요?")
        assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
        assert http.get("/healthz").status_code == 200
        writer_release.set()
        assert {future.result().json()["path"] for future in futures} == {"written"}
        assert 'citewell_http_errors_total{status="503"} 1.0' in http.get("/metrics").text


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) == 0


def test_sigterm_finishes_the_replies_and_the_log_names_no_key_or_question(citewell, chat_server, writer_release):
    key = citewell.keys.add("wiki")
    with run_slack_server() as slack, ThreadPoolExecutor(1) as clients:
        tables = {"WRITER": chat_server.get_settings(), "SLACK": slack.get_settings()}
        overrides = {
            f"CITEWELL_{table}__{name}".upper(): str(tables[table][name]) for table in tables for name in tables[table]
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen(
            [COMMAND, "serve", "--port", "0", "--slack"], env=os.environ | overrides, **pipes
        ) as server:
            try:
                url = server.stdout.readline().split()[-1]
                httpx.post(f"{url}/signin", data={"key": key}, timeout=60)
                httpx.post(f"{url}/signin", data={"key": key + "x"})
                slack.get_reply(slack.build_event("Who won the football?"))
                metrics = httpx.get(f"{url}/metrics", headers=build_auth_headers(key)).text
                assert 'citewell_reply_seconds_count{path="none",way="slack"} 1.0' in metrics
                request_options = {
                    "json": {"question": SLOW_QUESTION},
                    "headers": build_auth_headers(key),
                    "timeout": 60,
                }
                pending = clients.submit(httpx.post, f"{url}/api/ask", **request_options)
                slack.send(slack.build_event(SLOW_QUESTION))
                wait_until(lambda: len(chat_server.get_inputs("Draft")) == 2)
                server.terminate()
                wait_until(lambda: not is_listening(url))
                writer_release.set()
                _, log = server.communicate(timeout=60)
            finally:
                server.kill()
        assert (pending.result().json()["path"], server.returncode) == ("written", 0)
        assert "30 days" in slack.posted_messages.get_nowait()["text"]
    assert citewell.log.count_paths() == {"none": 1, "written": 2}
    messages = [json.loads(line)["message"] for line in log.splitlines()]
    assert messages[-3:] == ["Signed in", "A sign-in failed", "Stopped"]
    assert not any(secret in log for secret in (key, "xoxb", "xapp", "receipts"))
