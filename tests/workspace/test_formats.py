"""A workspace as a release stored it. The files never change; a later format gets its own directory."""

import shutil
from pathlib import Path

import pytest
from support import run_cli

from citewell import Asker, Citewell
from citewell.core.access import hash_key

pytestmark = pytest.mark.integration

KEY = "cw_format-1"


def test_format_1_opens_whole():
    shutil.copytree(Path(__file__).with_name("format-1"), ".citewell")
    with Citewell(log_days=10**6) as instance:
        assert [(item.question, item.path) for item in instance.log.list_questions()] == [
            ("병가는 며칠인가요?", "quoted")
        ]
        assert [item.feedback for item in instance.log.list_ratings()] == ["unhelpful"]
        assert {item.row.id: item.state for item in instance.bank.entries()} == {"remote": "live", "sick": "dead"}
        assert [(row.question, row.entry) for row in instance.golden.rows()] == [
            ("병가 며칠 돼요", "sick"),
            ("주차비", None),
        ]
        assert "-직원은 질병으로 일할 수 없을 때 연 60일" in instance.golden.stale()[0].diff
        assert [item.change for item in instance.documents.history("규칙.md", "제2조")] == ["revised", "added"]
        assert instance.ask("How often may I work from home?").path == "instant"
        assert (
            "45일"
            in instance.desk(instance.pipeline.get_snapshot().manifest.keys[hash_key(KEY)])
            .ask("병가는 며칠인가요?")
            .answer
        )
        assert instance.desk(Asker("guest")).ask("병가는 며칠인가요?").path == "none"
    assert "90" in run_cli("runs", "list").stdout
