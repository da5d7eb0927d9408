"""Back ends that run a program with the prompt on standard input."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from citewell.core.messages import Message
from citewell.llm.model import MAX_DETAIL_CHARS, Completion, ModelError, Prompt, create_timeout_error

type Event = dict[str, Any]

CLAUDE_COMMAND = (
    "claude -p --output-format json --tools '' --strict-mcp-config --setting-sources '' --no-session-persistence"
)
CODEX_COMMAND = (
    "codex exec --json --skip-git-repo-check --sandbox read-only --ephemeral "
    """-c 'web_search="disabled"' -c features.shell_tool=false"""
)


class Command:
    """Any program that prints its reply in UTF-8."""

    def __init__(self, command_line: str) -> None:
        if os.name == "nt":  # POSIX rules would remove the backslashes of a path
            self._arguments = [argument.strip('"') for argument in shlex.split(command_line, posix=False)]
        else:
            self._arguments = shlex.split(command_line)

    def complete_prompt(self, prompt: Prompt, timeout_seconds: float) -> Completion:
        exit_status, output = _run_program(self._arguments, prompt, timeout_seconds)
        if exit_status:  # the error omits the output, which may contain a key
            message = Message("the command exited with status {status}", status=exit_status)
            raise ModelError(message, retry_after_seconds=0)
        return Completion(text=_decode_output(output))


class Claude:
    def __init__(self, model: str | None) -> None:
        self._arguments = shlex.split(CLAUDE_COMMAND) + (["--model", model] if model else [])

    def complete_prompt(self, prompt: Prompt, timeout_seconds: float) -> Completion:
        exit_status, events = _run_agent(self._arguments, prompt, timeout_seconds)
        result = events[-1] if events else {}
        # A failed login is printed as the result.
        if exit_status or result.get("is_error") or result.get("subtype") != "success":
            raise _create_agent_error("claude", str(result.get("result") or result.get("subtype") or exit_status))
        return Completion(
            text=str(result.get("result", "")),
            tokens=_count_tokens(result),
            dollars=result.get("total_cost_usd") or 0.0,
        )


class Codex:
    def __init__(self, model: str | None) -> None:
        self._arguments = shlex.split(CODEX_COMMAND) + (["--model", model] if model else []) + ["-"]

    def complete_prompt(self, prompt: Prompt, timeout_seconds: float) -> Completion:
        exit_status, events = _run_agent(self._arguments, prompt, timeout_seconds)
        last_events = {event.get("type"): event for event in events}  # an `error` event may be only a reconnect
        items = [event.get("item", {}) for event in events if event.get("type") == "item.completed"]
        messages = [item.get("text", "") for item in items if item.get("type") == "agent_message"]
        if exit_status or "turn.failed" in last_events or "turn.completed" not in last_events or not messages:
            error = last_events.get("turn.failed", {}).get("error", {})
            raise _create_agent_error("codex", error.get("message", "the turn did not complete"))
        return Completion(text=messages[-1], tokens=_count_tokens(last_events["turn.completed"]))


def _create_agent_error(program: str, detail: str) -> ModelError:
    return ModelError(Message("{program} failed: {detail}", program=program, detail=detail[:MAX_DETAIL_CHARS]))


def _count_tokens(event: Event) -> int:
    return sum((event.get("usage") or {}).get(name, 0) for name in ("input_tokens", "output_tokens"))


def _run_agent(arguments: list[str], prompt: Prompt, timeout_seconds: float) -> tuple[int, list[Event]]:
    """Run in an empty directory, so that the agent has no project to read. Return its exit status and JSON lines."""
    with TemporaryDirectory() as empty_directory:
        exit_status, output = _run_program(arguments, prompt, timeout_seconds, empty_directory)
    events = []
    for line in _decode_output(output).split("\n"):
        with suppress(ValueError):
            events.append(json.loads(line))
    return exit_status, [event for event in events if isinstance(event, dict)]


def _run_program(
    arguments: list[str], prompt: Prompt, timeout_seconds: float, working_directory: str | None = None
) -> tuple[int, bytes]:
    program = arguments[0]
    try:
        process = subprocess.Popen(
            [shutil.which(program) or program, *arguments[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=working_directory,
            start_new_session=True,
        )
    except OSError as error:
        message = Message("{program} cannot be started: {detail}", program=program, detail=error.strerror)
        raise ModelError(message) from error
    with process:
        try:
            # A question from JSON may hold a lone surrogate, which has no UTF-8 form.
            output, _ = process.communicate(prompt.text.encode(errors="replace"), timeout_seconds)
        except subprocess.TimeoutExpired:
            raise create_timeout_error(timeout_seconds) from None
        finally:
            if process.returncode is None:
                _kill_process_group(process)
    return process.returncode, output


def _decode_output(output: bytes) -> str:
    """Decode strictly, because the text may replace a user's draft, and translate newlines as text mode does."""
    try:
        return output.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        message = Message("the command's output is not UTF-8 (invalid byte at offset {offset})", offset=error.start)
        raise ModelError(message) from None


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
