"""`refine` and `write` end to end. The only `claude` and `codex` on the path are fakes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, replace_in_file, run_cli, wait_until

pytestmark = pytest.mark.integration

FAKE_AGENT_SCRIPT = """
import json, os, re, sys, time
prompt, plan = sys.stdin.read(), json.load(open(os.environ["PLAN"]))
draft = (re.findall(r"<draft \\w+>\\n(.*?)\\n*</draft", prompt, re.S) or ["brief"])[0]
if "Opinions" in prompt:
    reply = '{"sentences": []}'
elif "Findings" in prompt:
    inputs = json.loads(prompt.splitlines()[-1])
    claim = {"claim": "", "span": inputs["sources"][0], "is_condition": False, "verdict": "supported"}
    reply = json.dumps({"claims": [claim | {"sentence": int(n)} for n in inputs["sentences"]]})
else:
    task = "revise" if sys.argv[0].endswith("claude") else "style" if "only its writing" in prompt else "score"
    reply = plan.get(task, {}).get(draft, "Total: 90")
if reply == "HANG":
    open(os.environ["PLAN"] + ".hanging", "w").close()
    time.sleep(20)
if reply == "EDIT":
    open(plan["file"], "w").write("mine")
    reply = "Total: 90"
if sys.argv[0].endswith("claude"):
    print(json.dumps({"subtype": "success", "is_error": reply == "FAIL", "result": reply}))
else:
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": reply}}))
    print(json.dumps({"type": "turn.failed" if reply == "FAIL" else "turn.completed"}))
"""


@pytest.fixture(autouse=True)
def set_replies(tmp_path, monkeypatch):
    """Install the fake agents. Return a function that sets their replies, by task and then by draft."""
    (tmp_path / "bin").mkdir()
    for name in ("claude", "codex"):
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable}{FAKE_AGENT_SCRIPT}")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PLAN", str(tmp_path / "plan"))
    Path("a.md").write_text("One.\n")
    return lambda **replies: Path("plan").write_text(json.dumps(replies | {"file": str(tmp_path / "a.md")}))


def run_cli_json(*arguments):
    process = run_cli(*arguments, "--json")
    return process.returncode, json.loads(process.stdout)


def test_a_kill_leaves_the_best_draft_and_the_run_resumes(set_replies):
    revisions = {"One.": "Two.", "Two.": "Three."}
    set_replies(score={"One.": "Total: 50", "Two.": "Total: 70", "Three.": "HANG"}, revise=revisions)
    with subprocess.Popen([COMMAND, "refine", "a.md"]) as process:
        wait_until(Path("plan.hanging").exists)
        process.kill()
    assert Path("a.md").read_text() == "Two.\n"
    set_replies(score={"One.": "FAIL", "Two.": "FAIL"}, revise=dict.fromkeys(revisions, "FAIL"))
    exit_status, report = run_cli_json("refine", "a.md")
    assert (exit_status, [round_["score"] for round_ in report["rounds"]], Path("a.md").read_text()) == (
        0,
        [50, 70, 90],
        "Three.\n",
    )

    assert "+Three." in run_cli("runs", "diff", report["run"], 1, 3).stdout
    assert "90 ← best" in run_cli("runs", "show", report["run"]).stdout
    Path("a.md").write_text("mine")
    run_cli("runs", "restore", report["run"], 1)
    assert Path("a.md").read_text() == "One.\n"
    run_cli("runs", "restore", run_cli_json("runs", "list")[1]["runs"][-1]["run"], 1)
    assert Path("a.md").read_text() == "mine"
    assert "too few to tell" in run_cli("runs", "report").stdout


@pytest.mark.parametrize(
    ("revision", "score", "expected_outcome", "expected_text"),
    [
        ("FAIL", "", "model-failed", "One.\n"),
        ("", "", "model-failed", "One.\n"),
        ("Two.", "FAIL", "model-failed", "One.\n"),
        ("Two.", "EDIT", "edited", "mine"),
    ],
)
def test_a_model_failure_or_an_edit_leaves_the_file_intact(
    set_replies, revision, score, expected_outcome, expected_text
):
    set_replies(score={"One.": "Total: 50", "Two.": score}, revise={"One.": revision})
    exit_status, report = run_cli_json("refine", "a.md")
    assert (exit_status, report["outcome"], Path("a.md").read_text()) == (1, expected_outcome, expected_text)


def test_refine_imports_no_embedding_model():
    script = "import sys, citewell.refine.authoring; print({'onnxruntime', 'kiwipiepy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


TRUE_DRAFT, FALSE_DRAFT = "You may work from home three days a week. [1]", "You may work from home 4 days a week. [1]"


def test_a_piece_is_corrected_published_and_later_reported_as_outdated(set_replies, citewell, documents_directory):
    set_replies(revise={"brief": FALSE_DRAFT, FALSE_DRAFT: TRUE_DRAFT}, score={FALSE_DRAFT: "Total: 99"})
    exit_status, piece = run_cli_json("write", "remote work", "--corpus")
    assert (exit_status, Path("out/remote-work.md").read_text()) == (
        0,
        f"{TRUE_DRAFT}\n\n[1] handbook.md Handbook > Remote work\n",
    )
    assert citewell.status().outdated == []
    replace_in_file(documents_directory / "handbook.md", "three", "two")
    citewell.sync()
    assert piece["file"] in run_cli("status").stdout


@pytest.mark.parametrize(
    ("replies", "verdicts", "expected_notice"),
    [
        (
            {
                "score": {TRUE_DRAFT: "Total: 80", "Worse, and longer than before, by some way.": "Total: 5"},
                "revise": {TRUE_DRAFT: "Worse, and longer than before, by some way."},
            },
            [False],
            "score 80",
        ),
        (
            {"style": {TRUE_DRAFT: "Total: 50"}, "revise": {TRUE_DRAFT: TRUE_DRAFT}},
            [True, False, True],
            "Failed stylecheck",
        ),
        (
            {"style": {TRUE_DRAFT: "Total: 50"}, "revise": {TRUE_DRAFT: FALSE_DRAFT}},
            [True, True, False],
            "last draft that passed factcheck",
        ),
    ],
)
def test_a_failed_stage_blocks_the_best_draft(set_replies, documents_directory, replies, verdicts, expected_notice):
    set_replies(**replies)
    Path("a.md").write_text(TRUE_DRAFT)
    exit_status, piece = run_cli_json("write", "--draft", "a.md", "--source", documents_directory / "handbook.md")
    blocked = Path("_blocked/a.md").read_text("utf-8")
    assert (exit_status, [stage["passed"] for stage in piece["stages"]], Path("out").exists()) == (1, verdicts, False)
    assert (blocked.startswith("> **DO NOT PUBLISH"), expected_notice in blocked, TRUE_DRAFT in blocked) == (
        True,
        True,
        True,
    )


def test_the_release_gate_and_the_note_on_missing_sources(set_replies):
    set_replies()
    Path("a.md").write_text("TODO: World  Class results [3]. `TODO x[4]`")
    Path("banned.txt").write_text("world class\n")
    exit_status, piece = run_cli_json("write", "--draft", "a.md", "--banned", "banned.txt")
    assert piece["stages"][-1]["findings"] == [
        "placeholder: TODO",
        "banned phrase: world class",
        "broken citation: [3]",
    ]
    assert (exit_status, "scorer's own knowledge" in piece["notes"][0]) == (1, True)


def test_a_failed_login_is_not_used_as_a_draft(set_replies):
    set_replies(revise={"brief": "FAIL"})
    process = run_cli("write", "anything")
    assert (process.returncode, "claude failed" in process.stderr, Path("out").exists()) == (2, True, False)
