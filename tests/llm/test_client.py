"""The language model client against a fake chat server and fake programs."""

import json
import os
import shlex
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from stand_in import FAULTS, format_completion
from support import run_cli

from citewell import Citewell, CitewellError
from citewell.core.settings import LanguageModelSettings, load_settings
from citewell.llm.client import MAX_ATTEMPTS, create_client
from citewell.llm.model import ModelError

pytestmark = pytest.mark.integration

READY = '{"status": "ready"}'


def create_judge(settings):
    return create_client("judge", LanguageModelSettings.model_validate(settings))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_never_content_and_retries_are_bounded(chat_server, fault):
    chat_server.responders["_Ready"] = FAULTS[fault]
    assert create_judge(chat_server.get_settings(timeout=1.2)).check_connection().startswith("The judge")
    assert len(chat_server.calls) <= MAX_ATTEMPTS


def test_a_transient_fault_is_retried(chat_server):
    chat_server.responders["_Ready"] = lambda inputs: (
        FAULTS["429"](inputs) if len(chat_server.calls) == 1 else {"status": "ready"}
    )
    judge = create_judge(chat_server.get_settings())
    assert (judge.check_connection(), judge.usage.calls, judge.usage.tokens) == (None, 2, 10)


@pytest.mark.parametrize("text", [f"<think>{{no}}</think>\n{READY}", f"```json\n{READY}\n```\n"])
def test_reasoning_and_fences_are_removed(chat_server, text):
    chat_server.responders["_Ready"] = lambda _: (200, format_completion(text), {})
    assert create_judge(chat_server.get_settings()).check_connection() is None


def test_concurrency_is_bounded(chat_server):
    semaphore, overflowed = threading.Semaphore(2), []

    def reply_slowly(_):
        overflowed.append(not semaphore.acquire(blocking=False))
        time.sleep(0.05)
        semaphore.release()
        return {"status": "ready"}

    chat_server.responders["_Ready"], judge = reply_slowly, create_judge(chat_server.get_settings(concurrency=2))
    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(lambda _: judge.check_connection(), range(8))) == {None}
    assert overflowed == [False] * 8


@pytest.mark.parametrize("status", [400, 401])
def test_a_key_goes_only_to_its_own_server_and_into_no_message(chat_server, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-server")
    create_judge(chat_server.get_settings()).check_connection()
    assert "another" not in chat_server.calls[0][2]
    chat_server.responders["_Ready"] = lambda _: (status, '{"error": {"message": "bad key sk-secret"}}', {})
    Path("citewell.toml").write_text(f'[writer]\nurl = "{chat_server.url}"\nmodel = "m"')
    process = run_cli("status", env=os.environ | {"CITEWELL_WRITER__KEY": "sk-secret"})
    assert (chat_server.calls[-1][2], f"HTTP {status}" in process.stdout) == ("Bearer sk-secret", True)
    assert "sk-secret" not in process.stdout + process.stderr


def test_status_tries_each_role_and_warns_of_a_judge_that_is_the_writer(chat_server):
    with Citewell(writer=chat_server.get_settings()) as citewell:
        assert citewell.status().roles == {"writer": "ready", "generator": "ready", "judge": "ready"}
        assert "same model as the writer" in citewell.status().warnings[0]
    with Citewell(writer=chat_server.get_settings(), judge=chat_server.get_settings(model="another")) as citewell:
        assert citewell.status().warnings == []


@pytest.mark.parametrize("settings", [{"url": "http://127.0.0.1"}, {"url": "nonsense", "model": "m"}, " ", "'open"])
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(CitewellError, match="writer"):
        load_settings(writer=settings)


def build_python_command(script):
    return shlex.join([sys.executable, "-c", script])


def test_a_command_reads_its_prompt_and_prints_its_reply(monkeypatch):
    monkeypatch.setenv(
        "CITEWELL_JUDGE", build_python_command(f"import sys; assert 'schema' in sys.stdin.read(); print({READY!r})")
    )
    assert create_client("judge", load_settings().judge).check_connection() is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (build_python_command(f"print({READY!r}); exit(3)"), "status 3"),
        (build_python_command("import subprocess; subprocess.run(['sleep', '60'])"), "no reply within"),
        ("/no/such/program", "cannot be started"),
    ],
)
def test_a_failing_command_reports_its_cause(command, cause):
    assert cause in create_judge({"command": command, "timeout": 2}).check_connection()


def build_output_command(output):
    return build_python_command(f"import sys; sys.stdout.buffer.write({output!r})")


def test_command_output_is_decoded_as_utf8_with_universal_newlines():
    assert create_judge(build_output_command("연차\r\n15일".encode())).generate_text("", {}) == "연차\n15일"


def test_command_output_in_another_encoding_is_an_error():
    judge = create_judge(build_output_command("15일".encode("cp949")))
    with pytest.raises(ModelError, match=r"not UTF-8 \(invalid byte at offset 2\)"):
        judge.generate_text("", {})
    assert judge.usage.calls == 1


MESSAGE = {"type": "item.completed", "item": {"type": "agent_message", "text": READY}}
SUCCESS = {"type": "result", "subtype": "success", "is_error": False, "result": READY}


@pytest.mark.parametrize(
    ("agent", "events", "status", "cause"),
    [
        ("claude", [SUCCESS], 0, None),
        ("claude", [SUCCESS | {"is_error": True, "result": "Not logged in"}], 0, "Not logged in"),
        ("claude", [SUCCESS | {"subtype": "error_max_turns"}], 0, "failed"),
        ("claude", [SUCCESS], 1, "failed"),
        ("codex", [{"type": "error", "message": "Reconnecting"}, MESSAGE, {"type": "turn.completed"}], 0, None),
        ("codex", [MESSAGE, {"type": "turn.failed", "error": {"message": "usage limit"}}], 1, "usage limit"),
        ("codex", [MESSAGE], 0, "did not complete"),
    ],
)
def test_agents_run_without_tools_in_an_empty_directory(tmp_path, monkeypatch, agent, events, status, cause):
    """The only program on the path is a fake that prints the documented output."""
    program, invocation_file = tmp_path / "bin" / agent, tmp_path / "invocation.json"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        f"json.dump([sys.argv, os.listdir(), sys.stdin.read()], open({str(invocation_file)!r}, 'w'))\n"
        f"for event in {events!r}: print(json.dumps(event))\nsys.exit({status})"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    error_message = create_judge(agent).check_connection()
    assert cause in error_message if cause else error_message is None
    arguments, files, prompt = json.loads(invocation_file.read_text())
    assert (files, "ready" in prompt) == ([], True)
    assert (
        arguments[arguments.index("--tools") + 1] == ""
        if agent == "claude"
        else "features.shell_tool=false" in arguments
    )
