"""Every interface, by every answer path: a director asks first, and then someone who may not read the document."""

import json
from datetime import date, timedelta
from types import SimpleNamespace

import httpx
import pytest
from company import (
    RESTRICTED_ENTRY,
    RESTRICTED_PROVISION,
    SECRET_AMOUNT,
    build_auth_headers,
    find_leaks,
    open_company,
    run_mcp_session,
    serve_app,
)
from fastapi.routing import iter_route_contexts
from slack_stand_in import run_slack_server
from stand_in import FakeChatServer
from support import replace_in_file

from citewell import Citewell
from citewell.interfaces.cli.integrations import create_slack_bot
from citewell.interfaces.web.api import STATIC_PATHS, create_app

pytestmark = pytest.mark.integration

SEVERANCE = "What severance pay does a dismissed executive receive?"
QUESTIONS = {
    "instant": RESTRICTED_ENTRY["questions"][1],
    "related": "How much is the retention bonus for an executive?",
    "quoted": SEVERANCE,
    "written": "How much severance pay does an executive get on dismissal?",
}
REFUSAL = "{document} has no provision {provision}".format(**RESTRICTED_PROVISION)  # only what the asker typed
RELEASED_DOCUMENT = """\
# Executive pay

## Severance
An executive who is dismissed receives severance pay of 1,000 dollars for each year served.
"""
CLAIM = "A dismissed executive receives severance pay."


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with FakeChatServer() as model, run_slack_server() as slack:
        write_draft = model.responders["Draft"]
        model.responders["Draft"] = lambda material: (
            {"sentences": []} if SEVERANCE in str(material) else write_draft(material)
        )
        settings = {"writer": model.get_settings(), "slack": slack.get_settings(groups={"directors": ["director"]})}
        with open_company(tmp_path_factory.mktemp("company"), **settings) as instance:
            keys = {
                "director": instance.keys.add("director", ["directors"]),
                "clerk": instance.keys.add("clerk", ["sales"]),
            }
            app = create_app(instance)
            with (
                serve_app(app) as url,
                create_slack_bot(instance.settings, instance.desk),
                httpx.Client(base_url=url) as http,
            ):
                http.timeout = 60
                yield SimpleNamespace(**locals())
        model.shutdown()


@pytest.fixture(scope="module", params=["revised", "deleted", "moved in", "moved out", "deleted with its rule"])
def amended_site(request, tmp_path_factory):
    """The secret is in text that was in force on the day `past_day`, and that an amendment has replaced since."""
    root, past_day = tmp_path_factory.mktemp("amended"), date.today() - timedelta(days=10)
    restricted_file, open_file = root / "documents/board/pay.md", root / "documents/severance.md"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("citewell.text.dates.get_today", lambda *_: past_day)
        with open_company(root) as instance:
            if request.param == "moved in":
                restricted_file.rename(open_file)
                instance.sync()
    with Citewell(home=root / "home", access={"paths": {}} if "rule" in request.param else {}) as instance:
        if request.param == "moved in":
            open_file.rename(restricted_file)
        if request.param == "moved out":
            restricted_file.unlink()
            open_file.write_text(RELEASED_DOCUMENT, "utf-8")
        elif "deleted" in request.param:
            restricted_file.unlink()
        else:
            replace_in_file(restricted_file, SECRET_AMOUNT, "1,000")
        instance.sync()
        keys = {"director": instance.keys.add("director", ["directors"]), "clerk": instance.keys.add("clerk")}
        with serve_app(create_app(instance)) as url, httpx.Client(base_url=url, timeout=60) as http:
            yield SimpleNamespace(keys=keys, url=url, http=http, past_day=str(past_day))


def send_request(site, user, route, body=None, **options):
    return site.http.request(*route.split(), json=body, headers=build_auth_headers(site.keys[user]), **options)


def call_tool(site, user, name, **arguments):
    return run_mcp_session(
        site.url, site.keys[user], lambda client: client.call_tool(name, arguments)
    ).model_dump_json()


def send_chat(site, user, question, **extra):
    messages = [{"role": "user", "content": question}]
    return send_request(site, user, "POST /v1/chat/completions", {"messages": messages, **extra}).text


# Each gives all that comes back for a question, under the name of the route or tool that it covers.
QUESTION_ENDPOINTS = [
    (
        "POST /api/ask",
        lambda site, user, question: send_request(site, user, "POST /api/ask", {"question": question}).text,
    ),
    (
        "POST /api/ask",
        lambda site, user, question: (
            send_request(site, user, "POST /api/ask", {"question": question, "rejected": "x"}).text
        ),
    ),
    (
        "POST /api/ask/stream",
        lambda site, user, question: send_request(site, user, "POST /api/ask/stream", {"question": question}).text,
    ),
    ("POST /v1/chat/completions", send_chat),
    ("POST /v1/chat/completions", lambda site, user, question: send_chat(site, user, question, stream=True)),
    ("tool ask", lambda site, user, question: call_tool(site, user, "ask", question=question)),
    ("tool search", lambda site, user, question: call_tool(site, user, "search", question=question, top=100)),
    (
        "slack",
        lambda site, user, question: str(site.slack.get_reply(site.slack.build_event(question, user, direct=True))),
    ),
]
READ_ENDPOINTS = [
    (
        "GET /api/provision",
        lambda site, user: send_request(site, user, "GET /api/provision", params=RESTRICTED_PROVISION).text,
    ),
    ("tool read_provision", lambda site, user: call_tool(site, user, "read_provision", **RESTRICTED_PROVISION)),
    ("tool verify_claim", lambda site, user: call_tool(site, user, "verify_claim", claim=CLAIM)),
]
CHANGE_ENDPOINTS = [
    ("GET /api/changes", lambda site, user: send_request(site, user, "GET /api/changes").text),
    ("GET /changes", lambda site, user: send_request(site, user, "GET /changes").text),
    ("tool changes", lambda site, user: call_tool(site, user, "changes")),
    ("POST /v1/chat/completions", lambda site, user: send_chat(site, user, "What changed recently?")),
    ("tool ask", lambda site, user: call_tool(site, user, "ask", question="올해 뭐가 바뀌었어요?")),
]
AS_OF_ENDPOINTS = {
    "ask": lambda site, user, **body: send_request(site, user, "POST /api/ask", body).text,
    "stream": lambda site, user, **body: send_request(site, user, "POST /api/ask/stream", body).text,
    "chat": send_chat,
    "tool": lambda site, user, **arguments: call_tool(site, user, "ask", **arguments),
}
# These hold nothing of any document, whoever asks.
CONTENT_FREE_ROUTES = {
    "POST /api/feedback": {"question": SEVERANCE, "entry": RESTRICTED_ENTRY["id"], "feedback": "unhelpful"},
    **dict.fromkeys(("GET /api/me", "GET /metrics", "GET /openapi.json", "GET /v1/models", "GET /v1/models/{name}")),
}
PUBLIC_ROUTES = {"GET /healthz", "GET /readyz", "GET /signin", "POST /signin", "GET /catalogue.js", "POST /signout"}
STATIC_ROUTES = {f"GET {path}" for path in STATIC_PATHS}


def list_routes(site):
    contexts = iter_route_contexts(site.app.routes)
    return {f"{method} {route.path}" for route in contexts for method in route.methods or "*" if method != "HEAD"}


def list_console_routes(site):
    return {route for route in list_routes(site) - STATIC_ROUTES if route.split(" ")[1].startswith("/console")}


def make_concrete(route):
    return route.replace("{name}", "citewell").replace("*", "POST")


def test_the_matrix_covers_every_route_and_tool(site):
    listed = run_mcp_session(site.url, site.keys["clerk"], lambda client: client.list_tools())
    existing = (
        list_routes(site) - list_console_routes(site) | {f"tool {tool.name}" for tool in listed.tools} | {"slack"}
    )
    assert existing == {name for name, _ in QUESTION_ENDPOINTS + READ_ENDPOINTS + CHANGE_ENDPOINTS} | set(
        CONTENT_FREE_ROUTES
    ) | PUBLIC_ROUTES | STATIC_ROUTES | {"* /mcp"}


@pytest.mark.parametrize("path", QUESTIONS)
def test_the_questions_take_each_path_and_then_the_cache(site, path):
    site.instance.keys.add(path)  # any change empties the cache
    first, second = (
        send_request(site, "director", "POST /api/ask", {"question": QUESTIONS[path]}).json() for _ in range(2)
    )
    assert (
        (first["related"] or {}).get("entry") == RESTRICTED_ENTRY["id"] if path == "related" else first["path"] == path
    )
    assert second["path"] == "cache"


@pytest.mark.parametrize("path", QUESTIONS)
@pytest.mark.parametrize("ask", [ask for _, ask in QUESTION_ENDPOINTS], ids=[name for name, _ in QUESTION_ENDPOINTS])
def test_a_question_leaks_nothing_after_a_director_has_asked_it(site, ask, path):
    assert SECRET_AMOUNT in ask(site, "director", QUESTIONS[path])
    site.model.calls.clear()
    for _ in ("afresh", "from the cache"):
        assert find_leaks(ask(site, "clerk", QUESTIONS[path])) == []
    assert find_leaks(json.dumps(site.model.calls)) == []


@pytest.mark.parametrize("path", QUESTIONS)
def test_no_check_reveals_a_hidden_entry(site, path):
    reply = send_request(site, "clerk", "POST /api/ask", {"question": QUESTIONS[path]}).json()
    assert {check["name"] for check in reply["checks"]} <= {"relevance"}
    assert (reply["path"], reply["related"]) == ("none", None)


@pytest.mark.parametrize("path", QUESTIONS)
def test_in_a_channel_even_a_director_gets_only_open_documents(site, path):
    assert (
        SECRET_AMOUNT in site.slack.get_reply(site.slack.build_event(QUESTIONS[path], "director", direct=True))["text"]
    )
    assert find_leaks(str(site.slack.get_reply(site.slack.build_event(QUESTIONS[path], "director")))) == []


@pytest.mark.parametrize("read", [read for _, read in READ_ENDPOINTS], ids=[name for name, _ in READ_ENDPOINTS])
def test_reading_leaks_nothing(site, read):
    assert SECRET_AMOUNT in read(site, "director")
    assert find_leaks(read(site, "clerk").replace(REFUSAL, "")) == []


@pytest.mark.parametrize("ask", AS_OF_ENDPOINTS.values(), ids=AS_OF_ENDPOINTS)
def test_a_question_as_of_a_past_day_leaks_nothing(amended_site, ask):
    assert SECRET_AMOUNT in ask(amended_site, "director", question=SEVERANCE, as_of=amended_site.past_day)
    for day in (amended_site.past_day, "2001-01-01"):
        assert find_leaks(ask(amended_site, "clerk", question=SEVERANCE, as_of=day)) == []


@pytest.mark.parametrize("read", [read for _, read in CHANGE_ENDPOINTS], ids=[name for name, _ in CHANGE_ENDPOINTS])
def test_the_changes_leak_nothing(amended_site, read):
    assert "Severance" in read(amended_site, "director")
    assert find_leaks(read(amended_site, "clerk")) == []


def test_a_reply_does_not_reveal_that_hidden_text_changed(amended_site):
    reply = send_request(amended_site, "clerk", "POST /api/ask", {"question": SEVERANCE}).json()
    assert not any(source["changed_on"] or source["diff_url"] for source in reply["sources"])
    changes = send_request(amended_site, "clerk", "GET /api/changes").json()["changes"]
    assert not any(change["old_text"] for change in changes)


def test_a_hidden_provision_looks_like_one_that_does_not_exist(site):
    hidden, absent = (
        send_request(site, "clerk", "GET /api/provision", params=RESTRICTED_PROVISION | {"document": name})
        for name in ("board/pay.md", "board/other.md")
    )
    assert (hidden.status_code, hidden.text.replace("pay", "other")) == (absent.status_code, absent.text)


def test_another_persons_conversation_is_not_continued(site):
    def ask_follow_up(user):
        site.model.calls.clear()
        reply = send_request(
            site, user, "POST /api/ask", {"question": "And what about that?", "conversation": "shared"}
        )
        return reply.text + json.dumps(site.model.calls)

    send_request(
        site, "director", "POST /api/ask", {"question": RESTRICTED_ENTRY["questions"][0], "conversation": "shared"}
    )
    assert find_leaks(ask_follow_up("clerk")) == []
    assert "zebrawood" in find_leaks(ask_follow_up("director"))


@pytest.mark.parametrize("route", [*CONTENT_FREE_ROUTES, *sorted(PUBLIC_ROUTES)])
def test_the_other_routes_hold_nothing_of_a_document(site, route):
    send_request(site, "director", "POST /api/ask", {"question": RESTRICTED_ENTRY["questions"][0]})
    response = send_request(site, "clerk", make_concrete(route), CONTENT_FREE_ROUTES.get(route))
    assert response.status_code in (200, 204, 303) or route == "POST /signin"
    assert find_leaks(response.text) == []


def test_the_public_files_hold_nothing_of_a_document(site):
    for path in STATIC_PATHS:
        assert find_leaks(site.http.get(path).raise_for_status().text) == []


def test_the_console_refuses_an_asker(site):
    for route in list_console_routes(site) | {"GET /console", "POST /console/anything"}:
        assert send_request(site, "director", make_concrete(route)).status_code == 403, route


def test_every_route_that_is_not_public_needs_sign_in(site):
    for route in list_routes(site) - PUBLIC_ROUTES - STATIC_ROUTES | {
        "GET /not-there",
        "GET /signin/../api/me",
        "GET /healthz/",
    }:
        assert site.http.request(*make_concrete(route).split()).status_code == 401, route
