"""The old answers of a changed file stop although parsing, a lock or a failure delays the sync."""

import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import RULES, SICK_LEAVE, replace_in_file, wait_until

from citewell import Citewell, CitewellError
from citewell.publish import parsing
from citewell.sources.scanner import DirectoryScanner

SICK_QUESTION, LEAVE_QUESTION, REMOTE_QUESTION = (
    SICK_LEAVE["questions"][0],
    "연차는 며칠인가요?",
    "Can I work remotely?",
)
ENTRIES = [
    SICK_LEAVE,
    {
        "id": "leave",
        "questions": [LEAVE_QUESTION],
        "answer": "15일입니다.",
        "sources": [{"document": "규칙.md", "provision": "제1조"}],
    },
    {
        "id": "remote",
        "questions": [REMOTE_QUESTION],
        "answer": "Up to three days a week.",
        "sources": [{"document": "handbook.md", "quote": "three days a week"}],
    },
]


@pytest.fixture
def instance(citewell):
    citewell.bank.add(ENTRIES)
    assert list_served_entries(citewell) == list_served_entries(citewell) == ["sick", "leave", "remote"]  # now cached
    return citewell


@pytest.fixture
def block_parse(block_method):
    return lambda name: block_method(parsing, "extract_version_metadata", lambda document: document.id == name)


def list_served_entries(instance):
    replies = (instance.ask(entry["questions"][0], instant_only=True) for entry in ENTRIES)
    return [reply.entry for reply in replies if reply.entry]


def wait_for_entries(instance, *expected):
    wait_until(lambda: list_served_entries(instance) == list(expected))


def list_history(instance):
    return [(row.provision, row.change) for row in instance.workspace.history.list_recent(99) if row.change != "added"]


def test_a_slow_parse_suspends_the_file_and_its_unchanged_entries_return(instance, documents_directory, block_parse):
    provision_ids = [provision.id for provision in instance.show("규칙.md")]
    with instance.watch(every=3600), Citewell() as other_instance:
        with block_parse("규칙.md"):
            replace_in_file(documents_directory / "규칙.md", "60일", "45일")
            wait_for_entries(instance, "remote")
            assert "60일" not in repr(instance.ask(SICK_QUESTION))
            wait_for_entries(other_instance, "remote")
        wait_for_entries(instance, "leave", "remote")
        wait_for_entries(other_instance, "leave", "remote")
    assert [provision.id for provision in instance.show("규칙.md")] == provision_ids
    assert list_history(instance) == [("제2조", "revised")]


def test_an_entry_that_depends_on_a_suspended_file_stops_too(citewell, documents_directory, block_parse):
    annex_file = documents_directory / "limits.md"
    annex_file.write_text("# Limits\n\n## Hotels\nThe limit is 200 dollars.\n\n## Meals\nThe limit is 50 dollars.\n")
    replace_in_file(documents_directory / "handbook.md", "a week.", "a week. See [the limits](limits.md#hotels).")
    citewell.sync()
    citewell.bank.add(ENTRIES)
    with citewell.watch(every=3600):
        with block_parse("limits.md"):
            replace_in_file(annex_file, "is 50", "is\n50")  # line wrapping is no revision
            wait_for_entries(citewell, "sick", "leave")
        wait_for_entries(citewell, "sick", "leave", "remote")


def test_a_slow_parse_does_not_delay_another_file(instance, documents_directory, block_parse):
    with instance.watch(every=3600), block_parse("handbook.md") as entered:
        replace_in_file(documents_directory / "handbook.md", "30 days", "20 days")
        assert entered.wait(20)
        new_version = RULES.replace("2026-01-01", "2026-02-01").replace("60일", "45일")
        (documents_directory / "규칙_개정.md").write_text(new_version, "utf-8")
        wait_for_entries(instance, "leave")


def test_a_new_version_with_a_slow_parse_suspends_its_predecessor(instance, documents_directory, block_parse):
    with instance.watch(every=3600):
        with block_parse("규칙_개정.md"):
            new_version = RULES.replace("2026-01-01", "2026-02-01").replace("60일", "45일")
            (documents_directory / "규칙_개정.md").write_text(new_version, "utf-8")
            wait_for_entries(instance, "remote")
        wait_for_entries(instance, "leave", "remote")


def test_a_rename_with_a_slow_parse_is_not_a_removal(instance, documents_directory, block_parse):
    with instance.watch(every=3600):
        with block_parse("새규칙.md"):
            (documents_directory / "규칙.md").rename(documents_directory / "새규칙.md")
            wait_for_entries(instance, "remote")
        wait_for_entries(instance, "sick", "leave", "remote")
    assert list_history(instance) == []


def test_a_slow_command_suspends_the_file_for_other_processes(instance, documents_directory, block_parse):
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    with Citewell() as command, ThreadPoolExecutor(1) as pool:
        with block_parse("규칙.md"):
            future = pool.submit(command.sync)
            wait_for_entries(instance, "remote")
        assert future.result().revised == 1
    assert list_served_entries(instance) == ["leave", "remote"]


@pytest.mark.parametrize("obstacle", ["backup", "import", "scan"])
def test_an_edit_and_a_deletion_wait_for_nothing(instance, documents_directory, block_method, obstacle):
    (documents_directory / "other.md").write_text("Parking is free.")
    instance.sync()
    obstacles = {
        "backup": lambda: instance.workspace.lock("scanning"),
        "import": instance.publisher.transaction,
        "scan": lambda: block_method(DirectoryScanner, "scan_directory"),
    }
    with instance.watch(every=3600):
        replace_in_file(documents_directory / "other.md", "free", "paid")  # it shows that the watch has begun
        wait_until(lambda: "paid" in instance.show("other.md")[0].text)
        with obstacles[obstacle]():
            replace_in_file(documents_directory / "규칙.md", "60일", "45일")
            (documents_directory / "handbook.md").unlink()
            wait_for_entries(instance)
        wait_for_entries(instance, "leave")


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        ("ALTER TABLE files RENAME TO lost", "ALTER TABLE lost RENAME TO files"),
        ("CREATE TRIGGER t BEFORE INSERT ON changes BEGIN SELECT raise(ABORT, 'damaged'); END", "DROP TRIGGER t"),
    ],
    ids=["unreadable", "unwritable"],
)
def test_a_damaged_database_stops_the_old_answers_until_it_is_repaired(
    instance, documents_directory, monkeypatch, damage, repair
):
    monkeypatch.setattr("citewell.publish.watcher.is_document_path", lambda *_: False)  # as on a network share
    with instance.watch(every=0.3), closing(sqlite3.connect(".citewell/workspace.db", autocommit=True)) as database:
        database.execute(damage)
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        wait_for_entries(instance, "remote")
        wait_until(instance.publisher.failures.get_first_failure)
        with pytest.raises(CitewellError, match="cannot be published: The workspace database failed"):
            instance.pipeline.check_ready()
        database.execute(repair)
        wait_for_entries(instance, "leave", "remote")
        wait_until(lambda: not instance.publisher.failures.get_first_failure())
        instance.pipeline.check_ready()


def test_a_version_that_is_superseded_but_not_published_stops_at_once(instance, documents_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    new_version = RULES.replace("2026-01-01", "2026-02-01").replace("60일", "45일")
    (documents_directory / "규칙_개정.md").write_text(new_version, "utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(instance.publisher.store.backend, "write_parts", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            instance.sync()
        assert list_served_entries(instance) == ["remote"]
    instance.sync()
    assert list_served_entries(instance) == ["leave", "remote"]


def test_a_mistyped_directory_is_not_a_failure_of_the_workspace(citewell):
    with pytest.raises(CitewellError, match="cannot be read"):
        citewell.sync("missing")
    assert citewell.publisher.failures.get_first_failure() is None


def test_only_a_sync_that_changed_something_is_logged(instance, documents_directory, caplog):
    caplog.set_level(logging.INFO, "citewell.publish.sync")
    with instance.watch(every=0.1):
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        wait_until(lambda: "Synced" in caplog.text)
        instance.synchronizer.withdraw_changes()
    assert [record.message for record in caplog.records if record.name == "citewell.publish.sync"] == [
        "Synced 1 documents (규칙.md); provisions: 0 added, 1 revised, 0 moved, 0 removed; entries stopped: 1"
    ]
