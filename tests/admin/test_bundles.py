"""Exporting a bundle from one workspace, and loading it into another."""

import json
import shutil
from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from model_server import ModelServer
from pydantic import SecretStr
from support import RULES, SICK_LEAVE, replace_in_file, run_cli

from citewell import Citewell, CitewellError
from citewell.admin.bundle_files import ENTRIES_FILE, MANIFEST_FILE
from citewell.admin.bundles import Bundles
from citewell.answer.pipeline import Request
from citewell.core.access import OWNER

pytestmark = pytest.mark.integration

REMOTE = {
    "id": "remote",
    "questions": ["How often may I work from home?"],
    "answer": "Up to three days a week.",
    "sources": [{"document": "handbook.md", "quote": "work from home"}],
}
REWORDED = REMOTE | {"answer": "On three days a week at most."}


@pytest.fixture(scope="module")
def models():
    with ModelServer() as server:
        yield {"embedder": server.embedder, "reranker": server.reranker}


@pytest.fixture
def exporter(documents_directory, models):
    with Citewell(home="exporter", generator="generate --key secret", **models) as instance:
        instance.sync(shutil.copytree(documents_directory, "copy"))
        instance.bank.add([SICK_LEAVE, REMOTE])
        yield instance


@pytest.fixture
def importer(documents_directory, models):
    with Citewell(**models) as instance:
        instance.sync(documents_directory)
        yield instance


@pytest.fixture
def transfer_bundle(exporter, importer):
    def export_and_load():
        exporter.bundles.export("bundle")
        return importer.bundles.load("bundle")

    return export_and_load


def get_live_answers(citewell):
    return {listed.row.id: listed.row.answer for listed in citewell.bank.entries() if listed.state == "live"}


def get_reasons(notes):
    return {note.entry: note.reason for note in notes}


def get_cached_reply(citewell, question):
    return citewell.pipeline.answer_from_cache(Request(question=question, asker=OWNER))


def amend_handbook(citewell, old="three days", new="two days"):
    replace_in_file(citewell.workspace.metadata.directory / "handbook.md", old, new)
    citewell.sync()


def test_only_live_entries_are_exported_and_served(exporter, importer):
    exporter.bank.add([REMOTE | {"id": "held", "questions": ["Home days?"], "answer": "9 days."}])
    amend_handbook(exporter)
    manifest = exporter.bundles.export("deep/bundle")
    assert (manifest.entries, manifest.provisions, manifest.models["judge"]) == (1, 1, "a command")
    assert importer.bundles.load("deep/bundle").added == 1
    assert importer.ask("병가는 며칠인가요?").entry == "sick"


def test_second_load_changes_nothing(transfer_bundle, importer):
    transfer_bundle()
    importer.ask("병가는 며칠인가요?")
    report = transfer_bundle()
    assert (report.added, report.changed, report.unchanged, report.skipped, report.notes) == (0, 0, 2, [], [])
    assert importer.ask("병가는 며칠인가요?").path == "cache"


def test_entry_is_refused_until_both_sides_have_same_text(transfer_bundle, exporter, importer):
    transfer_bundle()
    amend_handbook(exporter)
    exporter.bank.add([REMOTE | {"answer": "Up to two days a week."}])
    exporter.bank.confirm("remote")
    assert get_reasons(transfer_bundle().refused) == {
        "remote": "handbook.md Handbook > Remote work reads otherwise here"
    }
    assert get_live_answers(importer)["remote"] == REMOTE["answer"]
    amend_handbook(importer)
    assert transfer_bundle().changed == 1
    assert get_live_answers(importer)["remote"] == "Up to two days a week."


def test_same_text_in_another_document_is_not_a_source(transfer_bundle, importer, documents_directory):
    (documents_directory / "handbook.md").rename(documents_directory / "subsidiary.md")
    importer.sync()
    assert get_reasons(transfer_bundle().refused) == {
        "remote": "handbook.md Handbook > Remote work is not in force here"
    }
    assert [listed.row.id for listed in importer.bank.entries()] == ["sick"]


@pytest.mark.parametrize("id_suffix", ["", " again"])
def test_local_edit_and_retirement_take_precedence(transfer_bundle, exporter, importer, id_suffix):
    transfer_bundle()
    importer.bank.add([REWORDED])
    importer.bank.retire("sick")
    exporter.bank.retire("remote", "sick")
    exporter.bank.add(
        [REMOTE | {"id": f"remote{id_suffix}", "answer": "Three days."}, SICK_LEAVE | {"id": f"sick{id_suffix}"}]
    )
    for _ in range(2):
        assert len(transfer_bundle().skipped) == 2
        assert get_live_answers(importer) == {"remote": REWORDED["answer"]}


def test_entry_retired_before_first_load_is_skipped(transfer_bundle, importer):
    importer.bank.add([REMOTE])
    importer.bank.retire("remote")
    assert [(note.entry, note.reason) for note in transfer_bundle().skipped] == [("remote", "it was retired here")]


def test_local_entry_is_kept_and_identical_entry_follows_bundle(transfer_bundle, exporter, importer):
    importer.bank.add([REWORDED, SICK_LEAVE])
    assert get_reasons(transfer_bundle().skipped) == {"remote": "it was written or edited here"}
    exporter.bank.add([SICK_LEAVE | {"answer": "연 60일입니다."}])
    transfer_bundle()
    assert get_live_answers(importer) == {"remote": REWORDED["answer"], "sick": "연 60일입니다."}


def test_confirmation_does_not_block_answer_to_later_amendment(transfer_bundle, exporter, importer):
    transfer_bundle()
    amend_handbook(importer, "You may", "Staff may")
    importer.bank.confirm("remote")
    amend_handbook(exporter, "You may", "Staff may")
    for instance in (importer, exporter):
        amend_handbook(instance)
    exporter.bank.add([REMOTE | {"answer": "Up to two days a week."}])
    exporter.bank.confirm("remote")
    transfer_bundle()
    assert get_live_answers(importer)["remote"] == "Up to two days a week."


def test_older_bundle_reverts_nothing_and_dropped_entry_is_reported(transfer_bundle, exporter, importer):
    transfer_bundle()
    shutil.copytree("bundle", "older")
    exporter.bank.add([REWORDED])
    exporter.bank.retire("sick")
    assert "no longer" in get_reasons(transfer_bundle().notes)["sick"]
    assert "newer" in get_reasons(importer.bundles.load("older").skipped)["remote"]
    assert get_live_answers(importer)["remote"] == REWORDED["answer"]


@pytest.mark.parametrize(
    ("corrupt_bundle", "expected_reason"),
    [
        (lambda bundle: (bundle / MANIFEST_FILE).unlink(), f"no {MANIFEST_FILE}"),
        (lambda bundle: (bundle / ENTRIES_FILE).unlink(), f"no {ENTRIES_FILE}"),
        (lambda bundle: replace_in_file(bundle / ENTRIES_FILE, "three", "five"), "checksum"),
        (lambda bundle: replace_in_file(bundle / MANIFEST_FILE, '"entries": 2', '"entries": 3'), "3 entries"),
        (lambda bundle: replace_in_file(bundle / MANIFEST_FILE, '"format": 1', '"format": 2'), "format"),
        (lambda bundle: (bundle / MANIFEST_FILE).write_text('{"format'), "JSON"),
    ],
)
def test_damaged_bundle_loads_nothing(exporter, importer, corrupt_bundle, expected_reason):
    exporter.bundles.export("bundle")
    corrupt_bundle(Path("bundle"))
    with pytest.raises(CitewellError, match=expected_reason):
        importer.bundles.load("bundle")
    assert importer.bank.entries() == []


def test_interrupted_export_over_older_bundle_does_not_load(exporter, importer, monkeypatch, tmp_path):
    def write_entries_only(self, path, data):
        if path.endswith(MANIFEST_FILE):
            raise ConnectionError("lost ftp://me:secret@host")
        pipe_file(self, path, data)

    url, pipe_file = f"memory://{tmp_path.name}", MemoryFileSystem.pipe_file
    exporter.bundles.export(url)
    assert importer.bundles.load(url).added == 2
    exporter.bank.add([REWORDED])
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", write_entries_only)
    with pytest.raises(CitewellError, match=r"cannot be written: lost ftp://host"):
        exporter.bundles.export(url)
    with pytest.raises(CitewellError, match="unfinished"):
        importer.bundles.load(url)


def test_frequent_questions_are_warmed_only_for_shared_cache(transfer_bundle, importer):
    for question in ("병가는 며칠인가요?", "receipts?", "Receipts", "병가는 며칠인가요", "remote work", "Receipts?"):
        importer.ask(question)
    assert "redis_url" in transfer_bundle().not_warmed
    assert get_cached_reply(importer, "receipts") is None
    settings = importer.settings.model_copy(update={"redis_url": SecretStr("set")})
    bundles = Bundles(settings, importer.workspace, importer.publisher, importer.pipeline, importer.log)
    assert bundles.load("bundle", warm=2).warmed == 2
    assert len(importer.log.list_questions()) == 6
    assert get_cached_reply(importer, "병가는 며칠인가요").entry == "sick"
    assert get_cached_reply(importer, "receipts")
    assert get_cached_reply(importer, "remote work") is None


def test_export_and_load_commands(exporter, importer, models, monkeypatch):
    amend_handbook(importer)
    for role, name in models.items():
        monkeypatch.setenv(f"CITEWELL_{role.upper()}", name)
    with monkeypatch.context() as patch:
        patch.setenv("CITEWELL_HOME", "exporter")
        assert json.loads(run_cli("bundle", "export", "bundle", "--json").stdout)["entries"] == 2
    result = run_cli("bundle", "load", "bundle")
    assert (result.returncode, result.stdout.split("\n")[0]) == (
        1,
        "1 added, 0 changed, 0 unchanged, 0 skipped, 1 refused",
    )
    assert run_cli("bundle", "load", "nowhere").returncode == 2


def test_paused_entry_is_not_exported(exporter):
    (exporter.workspace.metadata.directory / "규칙 (1).md").write_text(RULES.replace("60일", "45일"), "utf-8")
    exporter.sync()
    assert {listed.row.id: listed.state for listed in exporter.bank.entries()} == {"remote": "live", "sick": "paused"}
    assert exporter.bundles.export("bundle").entries == 1
