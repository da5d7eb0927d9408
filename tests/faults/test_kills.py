"""kill -9 at random times, and a full disk. KILLS sets the number of kills for each command."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support import OTHER_EMBEDDER, SICK_LEAVE, replace_in_file, run_cli, write_rows

from citewell import Citewell

KILL_COUNT = int(os.environ.get("KILLS", 2))
LABELS = [{"question": f"아플 때 쉬는 날 {n}", "entry": "sick" if n % 2 else None} for n in range(20)]
DRAFTS = {"One.\n": 50, "Two.\n": 80, "Three.\n": 10}

# The models are loaded before the clock starts, so that each kill interrupts the command's own work.
COMMAND = """
import resource, sys
from citewell import Citewell
from citewell.interfaces.cli import main
from citewell.publish import sync
sync.BLOCKING_GRACE_PERIOD_SECONDS = 60  # a slow parse would suspend the old text
with Citewell() as instance:
    instance.warm_up()
if max_file_bytes := int(sys.argv.pop(1)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
print("ready", flush=True)
main()
"""
ROLE = """
import sys
prompt, drafts = sys.stdin.read(), {drafts}
draft = max((text for text in drafts if text.strip() in prompt), key=lambda text: prompt.rfind(text.strip()))
print(f"Total: {{drafts[draft]}}" if sys.argv[1] == "score" else "Three." if "Two." in prompt else "Two.")
"""
COMMANDS = {
    "sync": ["sync"],
    "bank import": ["bank", "import", "bank.jsonl"],
    "golden import": ["golden", "import", "golden.jsonl"],
    "generate": ["bank", "generate"],
    "calibrate": ["calibrate"],
    "swap": ["model", "swap", OTHER_EMBEDDER],
    "refine": ["refine", "draft.md", *(f"--{r}r={sys.executable} role.py {r}" for r in ("score", "revise"))],
}


@pytest.fixture
def start_command(documents_directory, chat_server):
    """Starts a command on a new copy of one workspace."""
    with Citewell() as instance:
        instance.sync(documents_directory)
        instance.bank.add([SICK_LEAVE])
        instance.golden.add(LABELS)
    shutil.copytree(".citewell", "original")
    Path("citewell.toml").write_text(f'[generator]\nurl = "{chat_server.url}"\nmodel = "stand-in"')
    Path("role.py").write_text(ROLE.format(drafts=DRAFTS))
    write_rows("bank.jsonl", [SICK_LEAVE | {"id": f"e{n}", "questions": [f"병가 질문 {n}"]} for n in range(30)])
    write_rows("golden.jsonl", [{"question": f"주차 {n}", "entry": None} for n in range(30)])
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    replace_in_file(documents_directory / "handbook.md", "three", "two")

    @contextmanager
    def start_process(command, max_file_bytes=0):
        shutil.rmtree(".citewell")
        shutil.copytree("original", ".citewell")
        Path("draft.md").write_text("One.\n")
        arguments = [sys.executable, "-c", COMMAND, str(max_file_bytes), *COMMANDS[command]]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
            assert process.stdout.readline() == "ready\n"
            yield process

    return start_process


def assert_workspace_intact():
    with closing(sqlite3.connect(".citewell/workspace.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert Path("draft.md").read_text() in ("One.\n", "Two.\n")
    with Citewell() as reopened:
        labels = {row.question: row.entry for row in reopened.golden.rows()}
        assert labels.items() >= {(row["question"], row["entry"]) for row in LABELS}
        assert len(labels) in (20, 50)
        assert sum(entry.row.id in {f"e{n}" for n in range(30)} for entry in reopened.bank.entries()) in (0, 30)
        is_synced = "45일" in reopened.show("규칙.md")[1].text
        assert ("two" in reopened.search("remote work")[0].text) is is_synced
        assert ("60일" in reopened.ask("병가는 며칠인가요?").answer) is not is_synced
        assert reopened.models.check() == []
        reopened.sync()
        assert "45일" in reopened.ask("병가는 며칠인가요?").answer


@pytest.mark.parametrize("command", COMMANDS)
def test_a_killed_command_leaves_the_workspace_intact(start_command, command):
    with start_command(command) as process:
        start_time = time.monotonic()
        assert "Traceback" not in process.communicate()[1]
        duration = time.monotonic() - start_time
    assert process.returncode in (0, 1)
    generator = random.Random(command)
    for _ in range(KILL_COUNT):
        with start_command(command) as process:
            time.sleep(generator.uniform(0, 0.9 * duration))
            process.kill()
        assert_workspace_intact()


@pytest.mark.parametrize(
    ("command", "max_file_bytes"), [("sync", 4096), ("sync", 40_000), ("golden import", 200_000), ("refine", 1)]
)
def test_a_full_disk_is_named_and_loses_nothing(start_command, command, max_file_bytes):
    with start_command(command, max_file_bytes) as process:
        error = process.communicate()[1]
    assert process.returncode == 2
    assert re.fullmatch(r"citewell: .*(disk|File too large).*\n", error)
    assert_workspace_intact()


def test_two_commands_at_once_both_succeed(start_command):
    with start_command("bank import") as first:
        assert run_cli("golden", "import", "golden.jsonl").returncode == first.wait() == 0
    with Citewell() as reopened:
        assert (len(reopened.bank.entries()), len(reopened.golden.rows()), reopened.status().published) == (
            31,
            50,
            True,
        )
