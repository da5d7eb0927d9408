"""The health checks, and `status`."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, SICK_LEAVE, run_cli

from citewell import Citewell
from citewell.admin.health import MIN_SAMPLE_SIZE, HealthInputs, find_problems
from citewell.answer.log import QuestionRecord
from citewell.core.errors import UnavailableError
from citewell.core.messages import Message
from citewell.curation.console.dashboard import build_dashboard
from citewell.publish.calibrator import GateChange, record_gate_change
from citewell.publish.failures import Failure
from citewell.publish.replacements import Replacement

NOW = datetime(2026, 6, 1, tzinfo=UTC)
HEALTHY = HealthInputs(now=NOW, scanned_at=NOW, match_threshold=1.0, live_count=100)


def create_records(path, count=1, conversation=None, question="q", days_ago=0, **scores):
    asked_at, entry = (NOW - timedelta(days_ago)).timestamp(), "e" if path == "instant" else None
    return [
        QuestionRecord(
            asked_at=asked_at,
            conversation=conversation,
            question=question,
            path=path,
            entry=entry,
            resolved=None,
            document=None,
            provision=None,
            near=None,
            rejected=None,
            scores=scores,
        )
        for _ in range(count)
    ]


def create_conversations(prefix, count, reask_count):
    conversation_ids = [f"{prefix}{number}" for number in range(count)]
    return [row for conversation_id in conversation_ids for row in create_records("instant", 1, conversation_id)] + [
        row
        for conversation_id in conversation_ids[:reask_count]
        for row in create_records("quoted", 1, conversation_id, "again")
    ]


def find_causes(**changes):
    return [problem.cause for problem in find_problems(replace(HEALTHY, **changes))]


@pytest.mark.parametrize(
    ("cause", "unhealthy", "healthy"),
    [
        (
            "no-answers",
            {"questions": create_records("none", 16) + create_records("quoted", 84)},
            {"questions": create_records("none", 15) + create_records("cache", 85)},
        ),
        (
            "no-answers",
            {"questions": create_records("none", 40, days_ago=6)},
            {"questions": create_records("none", 40, days_ago=8)},
        ),
        (
            "no-answers",
            {"questions": create_records("none", 40, match=0, relevance=-9)},
            {"questions": create_records("none", 40, match=0)},
        ),
        (
            "sinking-scores",
            {"questions": create_records("instant", 60, match=4) + create_records("instant", 30, match=1.5)},
            {"questions": create_records("instant", 60, match=1.5) + create_records("instant", 30, match=1.4)},
        ),
        (
            "re-asks",
            {"questions": create_conversations("a", 100, 5) + create_conversations("b", 50, 15)},
            {"questions": create_conversations("a", 100, 0) + create_conversations("b", 50, 2)},
        ),
        (
            "re-asks",
            {"questions": create_conversations("a", 100, 30) + create_conversations("b", 50, 35)},
            {"questions": create_conversations("a", 100, 30) + create_conversations("b", 50, 17)},
        ),
        ("dead-entries", {"dead_count": 12}, {"dead_count": 11}),
        ("dead-entries", {"dead_count": 5, "live_count": 0}, {"dead_count": 4, "live_count": 0}),
        ("mixed-models", {"model_problems": ["another embedder"]}, {}),
        (
            "gate-closed",
            {"gate_change": GateChange(at=NOW, open=False, verdict="off", lapsed=0)},
            {"gate_change": GateChange(at=NOW, open=True, verdict="open", lapsed=0)},
        ),
        ("sync-failed", {"failure": Failure(since=NOW, reason="disk I/O error")}, {}),
        ("unsynced-files", {"unsynced_documents": ["a.md"]}, {}),
        ("full-disk", {"full_directory": "home"}, {}),
        ("hidden-version", {"hidden_replacements": [Replacement("a.md", "b.md")]}, {}),
        ("overdue-sync", {"unreadable_since": NOW, "failure": Failure(since=NOW, reason="unreadable")}, {}),
        ("overdue-sync", {"scanned_at": NOW - timedelta(hours=25)}, {"scanned_at": NOW - timedelta(hours=23)}),
        ("overdue-sync", {"unreadable_since": NOW}, {}),
        ("overdue-sync", {"scanned_at": None}, {}),
        ("refused-files", {"refused_documents": ["a.exe"]}, {}),
        ("index", {"index_problem": "no route"}, {}),
    ],
)
def test_each_check_reports_only_its_own_cause(cause, unhealthy, healthy):
    assert (find_causes(**unhealthy), find_causes(**healthy)) == ([cause], [])
    (problem,) = find_problems(replace(HEALTHY, **unhealthy))
    assert isinstance(problem.message, Message) or cause in ("mixed-models", "index")  # these two are passed through


@given(
    st.lists(
        st.tuples(st.sampled_from(["none", "instant"]), st.floats(-9, 9), st.text(max_size=1)),
        max_size=MIN_SAMPLE_SIZE - 1,
    )
)
def test_a_sample_below_the_minimum_size_reports_nothing(rows):
    assert (
        find_causes(
            questions=[create_records(path, 1, "c", text, match=score, relevance=0)[0] for path, score, text in rows]
        )
        == []
    )


def test_the_dashboard_counts_what_was_logged():
    unanswered_records = (
        create_records("none", 3, question="gym")
        + create_records("none", 5, question="parking")
        + create_records("none", 9, question="pay")
    )
    timed_records = [
        replace(row, milliseconds=number) for number, row in enumerate(create_records("cache", 100, question="Pay?"), 1)
    ]
    log = create_records("none", 50, days_ago=9) + unanswered_records + timed_records + create_conversations("a", 10, 3)
    today = date.fromtimestamp(NOW.timestamp())
    result = build_dashboard(log, [], today - timedelta(6), today)
    assert [(summary.path, summary.count) for summary in result.paths] == [
        ("cache", 100),
        ("instant", 10),
        ("quoted", 3),
        ("none", 17),
    ]
    assert (result.paths[0].median_ms, result.paths[0].p95_ms, result.unanswered) == (
        50,
        95,
        [("parking", 5), ("gym", 3)],
    )
    assert (len(result.days), result.days[today].instant_count, result.days[today].reask_count) == (7, 10, 3)


def test_the_command_names_each_cause(citewell, documents_directory):
    assert run_cli("status", "--check").returncode == 0  # a gate that never opened has not closed
    record_gate_change(citewell.workspace, replace(citewell.calibration(), open=True))
    citewell.calibrate()
    (documents_directory / "tool.exe").write_bytes(b"MZ")
    citewell.sync()
    process = run_cli("status", "--check", "--json")
    messages = {problem["cause"]: problem["message"] for problem in json.loads(process.stdout)["problems"]}
    assert (process.returncode, list(messages)) == (1, ["gate-closed", "refused-files"])
    assert "the bank is empty" in messages["gate-closed"]
    assert "tool.exe" in messages["refused-files"]


def test_the_check_compares_the_files_with_the_workspace(citewell, documents_directory):
    (documents_directory / "handbook.md").unlink()
    (documents_directory / "new.md").write_text("Parking is free.")
    (documents_directory / "규칙.md").write_text("연차는 없다.", "utf-8")
    (problem,) = citewell.monitor.list_problems()
    assert problem.message == "Files that have changed since the last sync (3): handbook.md, new.md, 규칙.md"
    citewell.sync()
    assert citewell.monitor.list_problems() == []


def test_the_check_names_a_damaged_database(citewell):
    with closing(sqlite3.connect(".citewell/workspace.db", autocommit=True)) as database:
        database.execute("DROP TABLE refusals")
    process = run_cli("status", "--check")
    assert (process.returncode, process.stdout.split(":")[0]) == (1, "database")


def test_status_warns_calls_a_model_once_and_reports_an_unreachable_index(citewell, chat_server, monkeypatch):
    def raise_unavailable():
        raise UnavailableError("The index cannot be reached")

    with Citewell(
        writer=chat_server.get_settings(), access={"paths": {"handbook.md": ["a"], "payrol": ["b"]}}
    ) as instance:
        monkeypatch.setattr(instance.models, "get_rehearsal_warning", lambda: "Rehearse.")
        warnings = instance.status().warnings
        assert ["payrol" in warning for warning in warnings if "path rule" in warning] == [True]
        assert (warnings[-1], len(chat_server.calls)) == ("Rehearse.", 1)
        monkeypatch.setattr(instance.publisher.store, "find_snapshot", raise_unavailable)
        assert instance.status().index_problem == "The index cannot be reached"


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_status_does_not_import_scipy(citewell, options):
    citewell.bank.add([SICK_LEAVE])
    command_line = [sys.executable, "-X", "importtime", COMMAND, "status", *options]
    import_log = subprocess.run(command_line, capture_output=True, encoding="utf-8", check=True).stderr
    assert ("citewell.admin.health" in import_log, "scipy" in import_log) == (True, False)
