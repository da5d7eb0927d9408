"""The official clients, and schemathesis, against a running server."""

import asyncio
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest
from company import (
    RESTRICTED_PROVISION,
    SECRET_AMOUNT,
    build_auth_headers,
    find_leaks,
    open_company,
    run_mcp_session,
    serve_app,
)
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mcp import Client, StdioServerParameters
from prometheus_client.parser import text_string_to_metric_families
from support import COMMAND, run_cli

from citewell.interfaces.web.api import create_app
from citewell.interfaces.web.completions import escape_markdown

pytestmark = pytest.mark.integration

HISTORY = "### Chat History:\n<chat_history>\nUSER: 연차 며칠?\nASSISTANT: 15일입니다.\n</chat_history>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("company")
    (root / "citewell.toml").write_text('home = "home"')
    with open_company(root, {"requests_per_minute": 100_000}) as instance, serve_app(create_app(instance)) as url:
        key = instance.keys.add("front end")
        with openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0) as client:
            yield SimpleNamespace(root=root, instance=instance, url=url, key=key, openai=client)


def create_completion(site, *turns, **extra):
    messages = [turn if isinstance(turn, dict) else {"role": "user", "content": turn} for turn in turns]
    return site.openai.chat.completions.create(model="citewell", messages=messages, **extra)


def get_chat_text(site, *turns, **extra):
    return create_completion(site, *turns, **extra).choices[0].message.content


def get_reply_counts(site):
    families = text_string_to_metric_families(
        httpx.get(f"{site.url}/metrics", headers=build_auth_headers(site.key)).text
    )
    samples = (
        sample for family in families for sample in family.samples if sample.name == "citewell_reply_seconds_count"
    )
    return {(sample.labels["way"], sample.labels["path"]): sample.value for sample in samples}


def test_openai_lists_the_model(site):
    assert [model.id for model in site.openai.models.list()] == [site.openai.models.retrieve("citewell").id]


def test_openai_gets_a_cited_answer_whole_or_streamed(site):
    whole = create_completion(site, "병가는 며칠인가요?", temperature=0.7, extra_body={"chat_id": "c", "features": {}})
    text = openai.types.chat.ChatCompletion.model_validate(whole.to_dict()).choices[0].message.content
    assert "연 60일까지입니다" in text
    assert "[1] 취업규칙 제2조" in text
    messages = [{"role": "user", "content": "병가는 며칠인가요?"}]
    options = {"stream_options": {"include_usage": True}}
    with site.openai.chat.completions.stream(model="any", messages=messages, **options) as stream:
        streamed = stream.get_final_completion()
    assert (streamed.choices[0].message.content, streamed.choices[0].finish_reason) == (text, "stop")
    assert streamed.usage is not None


def test_openai_takes_parts_and_follows_a_long_conversation(site):
    parts = [
        {"type": "image_url", "image_url": {"url": "data:,"}},
        {"type": "text", "text": "출장 숙박비는 얼마인가요?"},
    ]
    answer = {"role": "assistant", "content": "가" * 100_000}
    turns = {"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}, answer
    assert "9만 원" in get_chat_text(site, *turns, "그럼 부장은?", answer, "그럼 사원은?")
    assert site.instance.log.list_questions()[-1].resolved == "출장 숙박비는 얼마인가요? 그럼 부장은? 그럼 사원은?"


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (f'### Task:\nName it.\nJSON format: {{ "title": "x" }}\n{HISTORY}', {"title": "연차 며칠?"}),
        (f'### Task:\nTag it.\nJSON format: {{ "tags": ["x"] }}\n{HISTORY}', {"tags": []}),
        (f'### Task:\nGo on.\nJSON format: {{ "follow_ups": ["x"] }}\n{HISTORY * 99}', {"follow_ups": []}),
        (f'### Task:\nSearch.\n{{\n  "queries": ["x"]\n}}\n{HISTORY}', {"queries": []}),
        (f"An administrator's own wording.\n{HISTORY}", {"title": "연차 며칠?"}),
    ],
    ids=range(5),
)
def test_a_front_ends_own_prompts_are_not_questions(site, prompt, reply):
    before = site.instance.log.list_questions(), get_reply_counts(site)
    assert json.loads(get_chat_text(site, prompt)) == reply
    assert (site.instance.log.list_questions(), get_reply_counts(site)) == before


def test_a_prompt_with_attachments_is_told_to_leave_them_out(site):
    assert "attachments" in get_chat_text(site, "### Task:\nUse this.\n<context>\nA file.\n</context>\nHow much leave?")


def test_openai_errors_have_its_shape(site):
    for turns, cause in (([], "role `user`"), ([""], "empty"), (["a" * 2001], "limit"), ([{"role": 1}], "role")):
        with pytest.raises(openai.BadRequestError) as refused:
            create_completion(site, *turns, stream=True)
        assert cause in refused.value.body["message"]
    with pytest.raises(openai.AuthenticationError, match="revoked"):
        site.openai.with_options(api_key="cw_no").models.list()
    with pytest.raises(openai.NotFoundError) as refused:
        site.openai.embeddings.create(model="citewell", input="a")
    assert refused.value.type == "invalid_request_error"


@given(st.lists(st.sampled_from(["![a]", "[a]", "(/x)", ": /x", "<img src=x>", "<!-- ", "\\", "\n", "\n\n", "<", "a"])))
def test_a_documents_text_is_not_markup_to_a_front_end(pieces):
    page = MarkdownIt().render(escape_markdown("".join(pieces)))
    assert not any(tag in page for tag in ("<img", "<a", "<!--"))


def test_ordinary_text_is_left_as_it_is():
    assert escape_markdown(text := "[1] 제2조(병가) <개정 2026. 3. 1.> 3 < 5 C:\\a") == text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mcp_over_http(site, mode):
    async def callback(client):
        async def invoke_tool(name, **arguments):
            return (await client.call_tool(name, arguments)).structured_content

        source = (await invoke_tool("search", question="재택 remote work", top=1))["sources"][0]
        page = await invoke_tool("read_provision", document=source["document"], provision=source["provision"])
        assert source["quote"] in page["text"]
        assert (await invoke_tool("ask", question="병가는 며칠인가요?"))["entry"] == "sick"
        assert (await invoke_tool("verify_claim", claim="Submit receipts within 45 days."))["verdict"] == "unsupported"
        assert (await invoke_tool("verify_claim", claim="Submit receipts within 30 days."))["verdict"] == "unjudged"
        return await client.call_tool("ask", {"question": " "})

    refused = run_mcp_session(site.url, site.key, callback, mode)
    assert (refused.is_error, "empty" in refused.content[0].text) == (True, True)


def test_mcp_over_stdio_from_another_directory_as_a_group(site):
    async def callback():
        arguments, environment = ["mcp", "--directory", str(site.root), "--group", "sales"], dict(os.environ)
        async with Client(StdioServerParameters(command=COMMAND, args=arguments, env=environment)) as client:
            return await client.call_tool("search", {"question": "Retention bonus and receipts", "top": 100})

    result = asyncio.run(callback()).model_dump_json()
    assert ("30 days" in result, find_leaks(result)) == (True, [])


def test_mcp_over_stdio_reads_everything_by_default_and_stops_on_sigterm(site):
    initialize_params = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    calls = {
        "initialize": initialize_params,
        "tools/call": {"name": "read_provision", "arguments": RESTRICTED_PROVISION},
    }
    with subprocess.Popen([COMMAND, "mcp"], cwd=site.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for method, params in calls.items():
            process.stdin.write(
                json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode() + b"\n"
            )
            process.stdin.flush()
            reply = process.stdout.readline().decode()
        process.terminate()
        assert (SECRET_AMOUNT in reply, process.wait(30)) == (True, 0)


def test_mcp_in_the_wrong_directory_reports_an_error():
    process = run_cli("mcp")
    assert (process.returncode, process.stdout, "No directory has been synced" in process.stderr) == (2, "", True)


def test_metrics_count_each_reply_once_by_interface_and_path(site):
    before, question = get_reply_counts(site), {"question": "When must receipts be submitted?"}
    for route in ("ask/stream", "ask", "ask/stream"):
        httpx.post(f"{site.url}/api/{route}", json=question, headers=build_auth_headers(site.key), timeout=60)
    get_chat_text(site, question["question"])
    run_mcp_session(site.url, site.key, lambda client: client.call_tool("ask", question))
    increases = {
        labels: count - before[labels] for labels, count in get_reply_counts(site).items() if count > before[labels]
    }
    assert increases == {("api", "quoted"): 1, ("api", "cache"): 2, ("openai", "cache"): 1, ("mcp", "cache"): 1}


def test_schemathesis_finds_no_server_error(site):
    options = ["--checks", "not_a_server_error,response_schema_conformance", "--seed", 1, "--max-examples", 20]
    options += ["--phases", "coverage,fuzzing", "--header", f"Authorization: Bearer {site.key}"]
    process = run_cli("run", f"{site.url}/openapi.json", *options, command=Path(COMMAND).with_name("schemathesis"))
    assert process.returncode == 0, process.stdout
