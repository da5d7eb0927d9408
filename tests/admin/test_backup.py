"""Backup and restore."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, RULES, SICK_LEAVE, run_cli

from citewell import Citewell, CitewellError
from citewell.admin.backup import create_backup, restore_backup
from citewell.core.access import hash_key

pytestmark = pytest.mark.integration

QUESTION = SICK_LEAVE["questions"][0]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A backup that another process wrote while the workspace was open. The original home is then deleted."""
    root = tmp_path_factory.mktemp("backup")
    (directory := root / ".citewell/documents/인사").mkdir(parents=True)
    (directory / "규칙.md").write_text(RULES, "utf-8")
    with Citewell(home=root / ".citewell") as citewell:
        citewell.sync(directory.parent)
        citewell.bank.add([SICK_LEAVE | {"sources": [{"document": "인사/규칙.md", "provision": "제2조"}]}])
        citewell.ask(QUESTION)
        assert citewell.status().questions == {"instant": 1}
        assert run_cli("backup", "copy.zip", cwd=root).returncode == 0
    shutil.rmtree(root / ".citewell")
    return root / "copy.zip"


def test_a_restored_home_answers_and_follows_its_own_documents(archive):
    assert run_cli("restore", archive).returncode == 0
    with Citewell() as citewell:
        assert citewell.status().questions == {"instant": 1}
        assert citewell.ask(QUESTION).answer == SICK_LEAVE["answer"]
        assert (citewell.workspace.metadata.directory, citewell.sync().documents) == (
            citewell.settings.home / "documents",
            1,
        )


def test_nothing_is_overwritten_but_an_earlier_backup(archive):
    restore_backup(archive, home := Path("home").absolute())
    with pytest.raises(CitewellError, match="not empty"):
        restore_backup(archive, home)
    Path("notes.txt").write_text("mine")
    with pytest.raises(CitewellError, match="not a Citewell backup"):
        create_backup(home, Path("notes.txt"))
    with pytest.raises(CitewellError, match="no workspace"):
        create_backup(Path("elsewhere"), Path("again.zip"))
    assert create_backup(home, Path("again.zip")) == create_backup(home, Path("again.zip"))


@settings(max_examples=100)
@given(st.integers(0, 500) | st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_archive_is_refused_or_restores_whole(archive, tmp_path_factory, offset_from_end, bit_mask):
    """If `bit_mask` is 0, the file is truncated instead."""
    data, root = bytearray(archive.read_bytes()), tmp_path_factory.mktemp("damaged")
    data[index := -1 - offset_from_end % len(data)] ^= bit_mask
    (root / "copy.zip").write_bytes(data if bit_mask else data[:index])
    try:
        restore_backup(root / "copy.zip", root / "home")
    except CitewellError as error:
        assert ("damaged" in str(error), list((root / "home").iterdir())) == (True, [])
    else:
        assert (root / "home/documents/인사/규칙.md").read_text("utf-8") == RULES
        assert {"workspace.db", "questions.db"} < {path.name for path in (root / "home").iterdir()}


def test_a_format_1_backup_restores_whole():
    """The released version wrote this file from tests/workspace/format-1 and one upload. It never changes."""
    contents = restore_backup(ROOT / "tests/workspace/format-1-backup.zip", home := Path(".citewell").absolute())
    assert contents.files == ["workspace.db", "questions.db", "documents/인사/주차.md"]
    assert (home / "documents/인사/주차.md").read_text("utf-8") == "# 주차\n주차는 무료다.\n"
    with Citewell(log_days=10**6) as citewell:
        assert [record.question for record in citewell.log.list_questions()] == ["병가는 며칠인가요?"]
        assert [rating.feedback for rating in citewell.log.list_ratings()] == ["unhelpful"]
        assert {entry.row.id: entry.state for entry in citewell.bank.entries()} == {"remote": "live", "sick": "dead"}
        assert [row.entry for row in citewell.golden.rows()] == ["sick", None]
        assert [change.change for change in citewell.documents.history("규칙.md", "제2조")] == ["revised", "added"]
        assert citewell.ask("How often may I work from home?").path == "instant"
        holder = citewell.workspace.keys.get(hash_key("cw_format-1")).holder
        assert "45일" in citewell.desk(holder).ask("병가는 며칠인가요?").answer
    assert "passed, best 90" in run_cli("runs", "list").stdout
