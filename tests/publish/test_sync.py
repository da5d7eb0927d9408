"""A sync stores exactly what changed in the directory, or nothing."""

import os
import shutil
import signal
import subprocess
import sys
import unicodedata
from datetime import date

import pytest
from support import replace_in_file, wait_until

from citewell import Citewell, CitewellError
from citewell.sources import directory as directory_module


def test_only_what_changed_is_embedded_again(citewell, documents_directory):
    assert citewell.sync().embedded == 0
    replace_in_file(documents_directory / "규칙.md", "60일", "30일")
    report = citewell.sync()
    assert (report.revised, report.added, report.removed, report.embedded) == (1, 0, 0, 1)


def test_an_edit_that_keeps_size_and_time_is_seen(citewell, documents_directory):
    before = (documents_directory / "규칙.md").stat()
    replace_in_file(documents_directory / "규칙.md", "60일", "30일")
    os.utime(documents_directory / "규칙.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert citewell.sync().revised == 1


def test_a_moved_file_keeps_its_provisions(citewell, documents_directory):
    before = [(item.id, item.revision) for item in citewell.show("규칙.md")]
    (documents_directory / "인사").mkdir()
    (documents_directory / "규칙.md").rename(documents_directory / "인사" / unicodedata.normalize("NFD", "새규칙.md"))
    report = citewell.sync()
    assert (report.moved, report.embedded) == (3, 0)
    assert [(item.id, item.revision) for item in citewell.show("인사/새규칙.md")] == before


def test_revision_dates(citewell, documents_directory):
    assert [item.revised for item in citewell.show("규칙.md")[:2]] == [date(2026, 3, 1), date(2026, 1, 1)]
    replace_in_file(documents_directory / "규칙.md", "60일", "30일")
    citewell.sync()
    assert [item.revised for item in citewell.show("규칙.md")[:2]] == [date(2026, 3, 1), date.today()]


def test_a_refused_file_stops_being_served_and_the_others_are_synced(citewell, documents_directory):
    (documents_directory / "규칙.md").write_bytes(bytes(range(256)))
    (documents_directory / "empty.md").touch()
    (documents_directory / "chart.bmp").write_bytes(b"BM")
    report = citewell.sync()
    assert [item.document for item in report.refused] == ["chart.bmp", "규칙.md"]
    assert {source.document for source in citewell.search("연차")} == {"handbook.md"}
    assert citewell.show("empty.md") == []
    with pytest.raises(CitewellError, match="was refused: it is not text"):
        citewell.show("규칙.md")


def test_a_file_past_the_limit_is_refused(citewell, monkeypatch):
    monkeypatch.setattr(directory_module, "MAX_TEXT_FILE_BYTES", 200)
    assert [(item.document, "larger" in item.reason) for item in citewell.sync().refused] == [("규칙.md", True)]


def test_hidden_files_locks_and_links_out_are_not_read(citewell, documents_directory, tmp_path):
    (documents_directory / ".git").mkdir()
    for name in (".git/a.md", ".draft.md", "~$규칙.md", "규칙.md~", "#규칙.md#", "../outside.md"):
        (documents_directory / name).write_text("secret")
    (documents_directory / "file.md").symlink_to(tmp_path / "outside.md")
    (documents_directory / "folder").symlink_to(tmp_path)
    (documents_directory / "loop.md").symlink_to(documents_directory / "loop.md")
    report = citewell.sync()
    assert report.documents == 2
    assert [item.document for item in report.refused] == ["file.md", "folder", "loop.md"]


def test_a_missing_or_emptied_directory_deletes_nothing(citewell, documents_directory):
    shutil.rmtree(documents_directory)
    with pytest.raises(CitewellError, match="cannot be read"):
        citewell.sync()
    documents_directory.mkdir()
    with pytest.raises(CitewellError, match="has no documents"):
        citewell.sync()
    assert "15일" in citewell.ask("연차 며칠?").answer


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda index: [file.write_text("?") for file in index.glob("*/*")]])
def test_the_index_is_derived(citewell, damage):
    damage(citewell.settings.home / "index")
    with Citewell() as reopened:
        assert "15일" in reopened.ask("연차 며칠?").answer


KILLED_AT = """
import os, signal, sys
from citewell import Citewell
from citewell.index.embedded import EmbeddedIndex
from citewell.corpus.documents import DocumentRepository
from citewell.publish import sync
sync.BLOCKING_GRACE_PERIOD_SECONDS = 60  # a slow parse would suspend the old text
setattr(globals()[sys.argv[1]], sys.argv[2], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
Citewell().sync()
"""


@pytest.mark.parametrize(
    ("method", "is_new"),
    [
        ("DocumentRepository save_refusals", False),
        ("EmbeddedIndex write_parts", True),
        ("EmbeddedIndex serve_generation", True),
    ],
)
def test_a_killed_sync_is_all_or_nothing(citewell, documents_directory, method, is_new):
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    replace_in_file(documents_directory / "handbook.md", "three", "two")
    assert subprocess.run([sys.executable, "-c", KILLED_AT, *method.split()]).returncode == -signal.SIGKILL
    with Citewell() as reopened:
        assert ("45일" in reopened.search("병가")[0].text) is is_new
        assert ("two" in reopened.search("remote work")[0].text) is is_new
        assert ("45일" in reopened.show("규칙.md")[1].text) is is_new


def test_saving_a_file_triggers_a_sync(citewell, documents_directory):
    with citewell.watch(every=3600):
        for old, new in [("60일", "45일"), ("45일", "40일")]:
            replace_in_file(documents_directory / "규칙.md", old, new)
            wait_until(lambda new=new: new in citewell.ask("병가 며칠?").answer)


def test_the_directory_is_rescanned_when_no_event_comes(citewell, documents_directory, monkeypatch):
    monkeypatch.setattr("citewell.publish.watcher.is_document_path", lambda *_: False)
    with citewell.watch(every=0.3):
        for old, new in [("60일", "45일"), ("45일", "40일")]:
            replace_in_file(documents_directory / "규칙.md", old, new)
            wait_until(lambda new=new: new in citewell.ask("병가 며칠?").answer)


def test_watching_survives_a_replaced_directory(citewell, documents_directory):
    with citewell.watch(every=0.3):
        moved = documents_directory.rename(documents_directory.with_name("moved"))
        wait_until(lambda: citewell.status().unreadable_since)
        replace_in_file(moved / "규칙.md", "60일", "45일")
        moved.rename(documents_directory)
        wait_until(lambda: "45일" in citewell.ask("병가 며칠?").answer)
    assert not citewell.status().unreadable_since
