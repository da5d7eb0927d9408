"""Importing, exporting, confirming and retiring entries, and the rules that every write path shares."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest
from support import RULES, SICK_LEAVE, replace_in_file, run_cli, write_rows

from citewell import Citewell, CitewellError
from citewell.core.errors import ConflictError
from citewell.core.messages import Message
from citewell.curation.console import journal
from citewell.curation.entries import EntryRepository
from citewell.curation.rows.shapes import MAX_ANSWER_CHARS, MAX_PHRASINGS, BankRow
from citewell.publish.calibrator import Calibrator
from citewell.text.normalization import MAX_QUESTION_CHARS

QUESTION = SICK_LEAVE["questions"][0]
GOLDEN_QUESTION = "병가 rule"  # the fake generator also proposes it


@pytest.fixture(autouse=True)
def short_batch_delay(monkeypatch):
    monkeypatch.setattr(journal, "BATCH_DELAY_SECONDS", 0.01)


@pytest.fixture
def with_entry(citewell):
    assert citewell.bank.add([SICK_LEAVE]).added == 1
    return citewell


def get_served_entry(citewell, question=QUESTION):
    return citewell.ask(question, instant_only=True).entry


def amend_rules(citewell, directory, old="60일까지", new="60일 이내로"):
    replace_in_file(directory / "규칙.md", old, new)
    citewell.sync()


def test_only_exact_phrasings_are_served_without_calibration(with_entry):
    first, second = with_entry.ask("아프면  얼마나 쉬어요?"), with_entry.ask("아프면 얼마나 쉬어요")
    assert (first.path, first.answer, first.question) == ("instant", SICK_LEAVE["answer"], QUESTION)
    assert (second.path, second.entry, second.sources[0].provision) == ("cache", "sick", "제2조")
    assert get_served_entry(with_entry, "병가는 며칠이에요?") is None


def test_phrasing_shared_by_two_entries_is_not_served(with_entry):
    with_entry.bank.add([SICK_LEAVE | {"id": "twin", "questions": [QUESTION]}])
    assert get_served_entry(with_entry) is None


def test_edit_or_retirement_in_another_process_changes_next_reply(with_entry):
    assert with_entry.ask(QUESTION).answer == SICK_LEAVE["answer"]
    assert run_cli("bank", "import", write_rows("b.jsonl", [SICK_LEAVE | {"answer": "60일입니다."}])).returncode == 0
    assert with_entry.ask(QUESTION).answer == "60일입니다."
    assert run_cli("bank", "retire", "sick").returncode == 0
    assert with_entry.ask(QUESTION).path == "quoted"


def test_entry_state_follows_its_provision(with_entry, documents_directory):
    assert get_served_entry(with_entry)
    amend_rules(with_entry, documents_directory)
    assert not get_served_entry(with_entry)
    amend_rules(with_entry, documents_directory, "60일 이내로", "60일까지")
    assert get_served_entry(with_entry)
    moved_file = (documents_directory / "규칙.md").rename(documents_directory.parent / "away.md")
    with_entry.sync()
    assert not get_served_entry(with_entry)
    moved_file.rename(documents_directory / "새 이름.md")
    replace_in_file(documents_directory / "새 이름.md", "제2조", "제2조의5")
    with_entry.sync()
    assert [(source.document, source.provision) for source in with_entry.ask(QUESTION).sources] == [
        ("새 이름.md", "제2조의5")
    ]


def test_reimport_does_not_pin_dead_entry_to_new_text(with_entry, documents_directory):
    amend_rules(with_entry, documents_directory)
    assert "Dead" in with_entry.bank.add([SICK_LEAVE]).notes[0].reason
    assert not get_served_entry(with_entry)
    assert "Held" in with_entry.bank.add([SICK_LEAVE | {"answer": "60일 이내입니다."}]).notes[0].reason
    assert not get_served_entry(with_entry)
    with_entry.bank.confirm("sick")
    assert with_entry.ask(QUESTION).answer == "60일 이내입니다."


@pytest.mark.parametrize("file", ["bank.jsonl", "bank.csv", "bank.xlsx"])
def test_export_keeps_revisions_in_another_workspace(with_entry, documents_directory, file):
    sources = [{"document": "규칙.md", "provision": "제1조"}, {"document": "handbook.md", "quote": "Submit receipts"}]
    with_entry.bank.add([{"id": "007", "questions": ["=1+1", "'=2"], "answer": "-a\n\nb", "sources": sources}])
    with_entry.bank.export_file(file)
    assert with_entry.bank.import_file(file).unchanged == 2
    amend_rules(with_entry, documents_directory)
    with Citewell(home="other") as importer:
        importer.sync(documents_directory)
        importer.bank.import_file(file)
        assert [listed.state for listed in importer.bank.entries()] == ["live", "dead"]
        assert [listed.row for listed in importer.bank.entries()] == [
            listed.row for listed in with_entry.bank.entries()
        ]
        amend_rules(importer, documents_directory, "60일 이내로", "60일까지")
        assert get_served_entry(importer)


def test_entry_becomes_live_when_its_document_is_synced(with_entry, documents_directory):
    with_entry.bank.export_file("bank.jsonl")
    moved_file = (documents_directory / "규칙.md").rename(documents_directory.parent / "away.md")
    with Citewell(home="other") as importer:
        importer.sync(documents_directory)
        importer.bank.import_file("bank.jsonl")
        assert not get_served_entry(importer)
        moved_file.rename(documents_directory / "규칙.md")
        importer.sync()
        assert get_served_entry(importer)


def test_row_without_source_is_held_until_confirmed(citewell):
    row = {"questions": [QUESTION], "answer": "연 60일까지 병가를 쓸 수 있습니다."}
    (note,) = citewell.bank.add([row]).notes
    assert "confirm 규칙.md 제2조" in note.reason
    assert not get_served_entry(citewell)
    assert note.key in run_cli("bank", "list", "--waiting").stdout
    assert run_cli("bank", "confirm", note.key).returncode == 0
    assert citewell.bank.add([row]).unchanged == 1
    assert get_served_entry(citewell) == note.key


def test_unsupported_figure_holds_entry(citewell):
    assert "lacks 90일" in citewell.bank.add([SICK_LEAVE | {"answer": "90일입니다."}]).notes[0].reason
    with pytest.raises(CitewellError, match="lacks 90일"):
        citewell.bank.confirm("sick")
    assert not get_served_entry(citewell)
    citewell.bank.confirm("sick", despite_figures=True)
    assert get_served_entry(citewell)


@pytest.mark.parametrize(
    ("overrides", "expected_reason"),
    [
        ({"questions": []}, "questions"),
        ({"answer": " "}, "empty"),
        ({"id": "sick"}, "same id"),
        ({"contrasts": [QUESTION]}, "both a question and a contrast"),
        ({"sources": [{"document": "x.md", "quote": "a"}]}, "no document x.md"),
        ({"sources": [{"document": "규칙.md", "quote": "없는 문장"}]}, "not in 규칙.md"),
        ({"sources": [{"document": "규칙.md", "quote": "직원"}]}, "fits 2 provisions"),
        ({"sources": [{"document": "규칙.md", "provision": "제9조"}]}, "no provision 제9조"),
        ({"sources": [{"document": "규칙.md"}]}, "quote or a provision"),
    ],
)
def test_invalid_row_is_refused_by_line_and_others_are_saved(citewell, overrides, expected_reason):
    report = citewell.bank.import_file(write_rows("b.jsonl", [SICK_LEAVE, SICK_LEAVE | {"id": "bad"} | overrides]))
    assert (report.added, report.refused[0].line) == (1, 2)
    assert expected_reason in report.refused[0].reason
    assert isinstance(report.refused[0].reason, Message)


def test_phrasings_improve_search(citewell):
    question = "골골찬스 한도 알려줘"
    assert citewell.ask(question).path == "none"
    citewell.bank.add([SICK_LEAVE])
    assert citewell.search(question)[0].provision == "제2조"


def test_rejected_entry_falls_back_to_search(with_entry):
    assert with_entry.ask(QUESTION).path == "instant"
    assert with_entry.ask(QUESTION, rejected="sick").path == "quoted"
    assert [(candidate.reason, candidate.suggested) for candidate in with_entry.candidates()] == [
        ("not what I asked", "sick")
    ]


def test_entry_with_unclear_version_is_paused(with_entry, documents_directory):
    (documents_directory / "규칙 (1).md").write_text(RULES.replace("60일", "45일"), "utf-8")
    with_entry.sync()
    assert ([listed.state for listed in with_entry.bank.entries()], get_served_entry(with_entry)) == (["paused"], None)
    with_entry.bank.export_file("bank.jsonl")
    assert with_entry.bank.import_file("bank.jsonl").notes[0].reason.startswith("Paused")
    (documents_directory / "규칙 (1).md").unlink()
    with_entry.sync()
    assert get_served_entry(with_entry) == "sick"


def test_import_proposes_sources_without_write_lock(with_entry, monkeypatch):
    search_snapshot = with_entry.pipeline.search_snapshot

    def retire_then_search(*arguments):
        pool.submit(with_entry.bank.retire, "sick").result(timeout=60)
        return search_snapshot(*arguments)

    monkeypatch.setattr(with_entry.pipeline, "search_snapshot", retire_then_search)
    with ThreadPoolExecutor(1) as pool:
        report = with_entry.bank.add([{"id": "remote", "questions": ["Remote work?"], "answer": "Work from home."}])
    assert "confirm handbook.md" in report.notes[0].reason
    assert [listed.row.id for listed in with_entry.bank.entries()] == ["remote"]


def test_retirement_needs_no_model(with_entry, monkeypatch):
    def fail_to_load(*_, **__):
        raise CitewellError("the model cannot be loaded")

    with_entry.bank.add([SICK_LEAVE | {"id": "second", "questions": ["병가 한도"]}])
    with monkeypatch.context() as patch:
        for method_name in ("get_models", "get_embedder"):
            patch.setattr(with_entry.pipeline.registry, method_name, fail_to_load)
        with_entry.bank.retire("sick")
    assert get_served_entry(with_entry) is None


def save_by_import(citewell, row):
    citewell.bank.add([row])


def save_by_verdict(citewell, row):
    """Store the verdict directly, as one that was pending when its phrasing was labelled."""
    previous = citewell.workspace.entries.get(row["id"])
    entry = replace(previous, questions=tuple(row["questions"]), answer=row["answer"])
    verdict = journal.Verdict(kind="entry", key=entry.id, before=previous, after=entry)
    citewell.curation.journal.record_verdict(verdict, wait=True)
    citewell.curation.journal.join_worker()


def save_by_bundle(citewell, row):
    citewell.bundles.export("bundle")
    citewell.bundles.load("bundle")  # the local entry now follows the bundle
    with Citewell(home="exporter") as exporter:
        exporter.sync(citewell.workspace.metadata.directory)
        exporter.bank.add([row])
        exporter.bundles.export("bundle")
    citewell.bundles.load("bundle")


@pytest.mark.parametrize("save_row", [save_by_import, save_by_verdict, save_by_bundle])
def test_every_write_path_applies_same_rules(with_entry, save_row):
    with_entry.golden.judge(GOLDEN_QUESTION, "sick")
    label_time = with_entry.workspace.metadata.logical_time
    questions = [QUESTION, f" {QUESTION}?", f"{GOLDEN_QUESTION}?", "병가  한도"]
    save_row(with_entry, SICK_LEAVE | {"questions": questions, "answer": "60일입니다."})
    entry = with_entry.workspace.entries.get("sick")
    assert (entry.questions, entry.answer) == ((QUESTION, "병가 한도"), "60일입니다.")
    assert entry.since > label_time


def test_generator_applies_same_rules(citewell_with_writer):
    citewell_with_writer.golden.judge(GOLDEN_QUESTION, None)
    label_time = citewell_with_writer.workspace.metadata.logical_time
    citewell_with_writer.generate()
    (entry,) = [entry for entry in citewell_with_writer.workspace.entries.list_all() if entry.questions[0] == "병가?"]
    assert entry.questions == ("병가?", "병가? please")
    assert entry.since > label_time


@pytest.mark.parametrize(
    ("overrides", "expected_reason"),
    [
        ({"questions": ()}, "empty"),
        ({"contrasts": (QUESTION,)}, "both a question and a contrast"),
        ({"questions": tuple(f"q{index}" for index in range(MAX_PHRASINGS + 1))}, "limit"),
        ({"questions": ("q" * (MAX_QUESTION_CHARS + 1),)}, "limit"),
        ({"answer": "a" * (MAX_ANSWER_CHARS + 1)}, "limit"),
    ],
)
def test_repository_refuses_invalid_entry(with_entry, overrides, expected_reason):
    entry = with_entry.workspace.entries.get("sick")
    with pytest.raises(CitewellError, match=expected_reason):
        EntryRepository(with_entry.workspace).save_entry(replace(entry, **overrides), expected=entry)


def test_repository_refuses_write_against_outdated_version(with_entry):
    repository, outdated_entry = EntryRepository(with_entry.workspace), with_entry.workspace.entries.get("sick")
    with_entry.bank.add([SICK_LEAVE | {"answer": "60일입니다."}])
    for expected in (outdated_entry, None):
        with pytest.raises(ConflictError):
            repository.save_entry(outdated_entry, expected=expected)
    with pytest.raises(ConflictError):
        repository.retire_entry(outdated_entry)
    assert with_entry.ask(QUESTION).answer == "60일입니다."


def test_undo_restores_entry_exactly_even_if_phrasing_is_now_golden(with_entry):
    curation, entry = with_entry.curation, with_entry.workspace.entries.get("sick")
    with_entry.golden.judge(QUESTION, "sick")
    receipt = curation.verdicts.retire_entry("sick", curation.cards.compute_card_digest(entry))
    curation.verdicts.undo_verdict(receipt.undo)
    curation.journal.join_worker()
    assert with_entry.workspace.entries.get("sick") == entry


def test_verdict_takes_effect_before_calibration(with_entry, monkeypatch):
    calibrate, curation, is_released = Calibrator.calibrate, with_entry.curation, threading.Event()

    def calibrate_when_released(*arguments, **options):
        assert is_released.wait(60)
        return calibrate(*arguments, **options)

    monkeypatch.setattr(Calibrator, "calibrate", calibrate_when_released)
    row = BankRow(id="sick", questions=[QUESTION], answer="60일입니다.")
    curation.verdicts.save_entry(row, curation.cards.compute_card_digest(with_entry.workspace.entries.get("sick")))
    assert (with_entry.ask(QUESTION).answer, with_entry.publisher.needs_calibration()) == ("60일입니다.", True)
    is_released.set()
    curation.journal.join_worker()
    assert (curation.journal.last_error, with_entry.publisher.needs_calibration()) == (None, False)


def test_pending_verdicts_in_format_1_are_applied(with_entry):
    entry = with_entry.workspace.entries.get("sick")
    first_edit = replace(entry, answer="60일입니다.", since=100)
    second_edit = replace(first_edit, answer="연 60일입니다.", since=102)
    reviews = with_entry.workspace.open_table("reviews", dict)
    for verdict_id, before, after in ((101, entry, first_edit), (103, first_edit, second_edit)):
        verdict = {"kind": "entry", "key": "sick", "before": asdict(before), "after": asdict(after), "looked_at": None}
        reviews.put(f"waiting {verdict_id:012}", verdict)
    assert with_entry.curation.journal.start_worker()
    with_entry.curation.journal.join_worker()
    assert with_entry.workspace.entries.get("sick") == second_edit
