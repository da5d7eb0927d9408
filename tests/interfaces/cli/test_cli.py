"""The command line, run as a subprocess."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import typer.main
from support import ROOT, SICK_LEAVE, run_cli, run_server, write_rows

from citewell.interfaces.cli import app

pytestmark = pytest.mark.integration


def test_json_output_has_the_documented_keys(documents_directory):
    (documents_directory / "scan.tiff").touch()
    sync_process = run_cli("sync", documents_directory, "--json")
    assert (sync_process.returncode, json.loads(sync_process.stdout)["refused"][0]["document"]) == (1, "scan.tiff")
    provision = json.loads(run_cli("show", "규칙.md", "--json").stdout)["provisions"][0]
    assert (provision["provision"], provision["title"], "15일" in provision["text"]) == ("제1조", "연차휴가", True)
    batch = write_rows("batch.jsonl", [{"question": "연차 며칠?"}] * 2)
    results = [
        json.loads(line) for line in run_cli("search", "--batch", batch, "--top", 2, "--json").stdout.splitlines()
    ]
    assert [len(result["sources"]) for result in results] == [2, 2]
    replies = [json.loads(line) for line in run_cli("ask", "--batch", batch, "--json").stdout.splitlines()]
    assert [(reply["path"], reply["entry"]) for reply in replies] == [("quoted", None), ("cache", None)]
    assert {"document", "provision", "title", "revision", "text", "quote"} <= replies[0]["sources"][0].keys()
    assert json.loads(run_cli("status", "--json").stdout)["questions"] == {"quoted": 1, "cache": 1}


def test_plain_output(citewell):
    assert "relevance: " in run_cli("ask", "연차 며칠?", "--explain").stdout
    assert "2 documents, 5 provisions" in run_cli("status").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sync", "nowhere"], "nowhere cannot be read"),
        (["ask", " "], "empty"),
        (["ask"], "either a question or --batch"),
        (["ask", "--batch", "bad.jsonl"], "line 2"),
        (["search", "연차", "--top", "0"], "top must be between 1 and 100, got 0"),
        (["show", "nothing.md"], "no document nothing.md"),
        (["serve", "--host", "0.0.0.0"], "loopback only"),
        (["serve", "--replica", "--bank", "bad.jsonl"], "cannot be used with --replica"),
        (["serve", "--replica", "--golden", "bad.jsonl"], "cannot be used with --replica"),
        (["serve", "--bank", "missing.jsonl"], "missing.jsonl"),
    ],
)
def test_invalid_input_exits_2_and_names_the_cause(arguments, cause):
    write_rows("bad.jsonl", [{"question": "a"}, {"q": "b"}])
    process = run_cli(*arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert cause in process.stderr


def test_variables_override_the_settings_file():
    Path("citewell.toml").write_text('home = "from-file"', "utf-8-sig")
    assert "from-file" in run_cli("status").stdout
    assert "from-variable" in run_cli("status", env=os.environ | {"CITEWELL_HOME": "from-variable"}).stdout


@pytest.mark.parametrize(("text", "cause"), [('embeder = "x"', "embeder"), ("home =", "citewell.toml")])
def test_invalid_settings_exit_2(text, cause):
    Path("citewell.toml").write_text(text)
    process = run_cli("status")
    assert (process.returncode, cause in process.stderr) == (2, True)


def test_start_up_imports_no_model_library():
    script = "import sys, citewell.interfaces.cli; print({'onnxruntime', 'kiwipiepy', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def list_commands(command, parent_names=()):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_commands(subcommand, (*parent_names, name))
    if not getattr(command, "commands", None):
        yield (
            " ".join(parent_names),
            [flag for option in command.params for flag in option.opts if flag.startswith("--")],
        )


@pytest.mark.parametrize(("name", "flags"), list(list_commands(typer.main.get_command(app))))
def test_the_reference_has_every_command_and_option(name, flags):
    row = re.search(rf"^\| `{name}\b.*", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert [flag for flag in flags if flag != "--json" and flag not in row[0]] == []


def test_show_gives_a_heading_with_its_printed_number(citewell, documents_directory):
    (documents_directory / "guide.md").write_text("# 1. Parking\nIt is free.\n\n# 2.1 Lockers\nBring a lock.\n")
    citewell.sync()
    provisions = json.loads(run_cli("show", "guide.md", "--json").stdout)["provisions"]
    assert [(provision["provision"], provision["title"]) for provision in provisions] == [
        ("Parking", "1. Parking"),
        ("2.1", "2.1 Lockers"),
    ]


def test_version_prints_the_installed_version():
    process = run_cli("--version")
    assert (process.returncode, process.stdout) == (0, f"citewell {version('citewell')}\n")


def test_serve_imports_initial_rows_only_into_an_empty_workspace(citewell, documents_directory):
    def serve_and_ask():
        options = "--bank", "bank.jsonl", "--golden", "golden.jsonl"
        with (
            Path("server.log").open("w") as log_file,
            run_server(documents_directory, *options, stderr=log_file) as url,
        ):
            reply = httpx.post(f"{url}/api/ask", json={"question": SICK_LEAVE["questions"][0]}, timeout=60).json()
        return reply["answer"], Path("server.log").read_text("utf-8")

    write_rows("bank.jsonl", [SICK_LEAVE, {"id": "incomplete"}])
    write_rows("golden.jsonl", [{"question": "병가 며칠 돼요", "entry": "sick"}])
    answer, log = serve_and_ask()
    assert answer == SICK_LEAVE["answer"]
    assert "Imported bank.jsonl: 1 added" in log
    assert "Line 2 was refused" in log
    assert "Imported golden.jsonl: 1 added" in log

    citewell.bank.add([SICK_LEAVE | {"answer": "병가는 연 60일까지 쓸 수 있습니다."}])
    citewell.golden.judge("병가 며칠 돼요", None)
    answer, log = serve_and_ask()
    assert answer == "병가는 연 60일까지 쓸 수 있습니다."
    assert [row.entry for row in citewell.golden.rows()] == [None]
    assert ("Skipped bank.jsonl" in log, "Skipped golden.jsonl" in log) == (True, True)
