"""Versions, renames and effective dates, from a sync to the replies."""

import json
import shutil
from dataclasses import replace
from datetime import date

import docx
import pytest
from support import RULES, SICK_LEAVE, replace_in_file, run_cli, write_rows

from citewell import Citewell, CitewellError
from citewell.publish import sync
from citewell.readers import documents

ANNUAL = {
    "id": "annual",
    "questions": ["연차는 며칠인가요?"],
    "answer": "15일입니다.",
    "sources": [{"document": "규칙.md", "quote": "15일의 연차휴가"}],
}
LATER = RULES.replace("2026-01-01", "2026-09-01").replace("60일", "30일")


@pytest.fixture
def set_today(monkeypatch):
    def patch_today(day):
        monkeypatch.setattr("citewell.text.dates.get_today", lambda *_: date.fromisoformat(day))

    patch_today("2026-06-01")
    return patch_today


@pytest.fixture
def app(set_today, citewell):
    citewell.bank.import_file(write_rows("bank.jsonl", [SICK_LEAVE, ANNUAL]))
    citewell.golden.import_file(write_rows("golden.jsonl", [{"question": "병가 한도는?", "entry": "sick"}]))
    return citewell


def get_instant_citations(app):
    """Map each entry that answers its own question instantly to its citation."""
    replies = [app.ask(entry["questions"][0], instant_only=True) for entry in (SICK_LEAVE, ANNUAL)]
    return {
        reply.entry: f"{reply.sources[0].document} {reply.sources[0].provision}" for reply in replies if reply.entry
    }


def get_states(app):
    return {summary.document: summary.state for summary in app.documents.listing() if summary.document != "handbook.md"}


def test_a_later_version_takes_over_on_its_day(app, documents_directory, set_today):
    (documents_directory / "규칙_개정.md").write_text(LATER, "utf-8")
    (documents_directory / "규칙(안).md").write_text(LATER.replace("30일", "90일"), "utf-8")
    assert app.sync().changes == []
    assert get_states(app) == {"규칙.md": "served", "규칙_개정.md": "upcoming", "규칙(안).md": "draft"}
    assert get_instant_citations(app) == {"sick": "규칙.md 제2조", "annual": "규칙.md 제1조"}

    set_today("2026-09-01")
    report = app.sync()
    assert [(change.document, change.provision, change.change) for change in report.changes] == [
        ("규칙_개정.md", "제2조", "revised")
    ]
    assert (report.moved, report.entries, report.golden) == (2, 1, 1)
    assert get_instant_citations(app) == {"annual": "규칙_개정.md 제1조"}
    assert {hit.document for hit in app.search("병가", 20)} <= {"규칙_개정.md", "handbook.md"}
    assert "60일" in app.show("규칙.md")[1].text
    revised, added = app.documents.history("규칙_개정.md", "제2조")
    assert [line[0] for line in revised.diff.splitlines()] == ["-", "+"]
    assert (revised.on, added.change, added.document) == (date(2026, 9, 1), "added", "규칙.md")
    assert app.documents.recent(1) == [revised]
    assert app.documents.history("규칙.md", "제2조") == [revised, added]

    (documents_directory / "규칙_개정.md").unlink()
    assert app.sync().removed == 3
    assert get_instant_citations(app) == {}
    (documents_directory / "규칙.md").rename(documents_directory / "규칙(복원).md")
    app.sync()
    assert len(get_instant_citations(app)) == 2


def test_a_takeover_needs_no_source_directory(app, documents_directory, set_today):
    (documents_directory / "규칙_개정.md").write_text(LATER, "utf-8")
    app.sync()
    shutil.rmtree(documents_directory)
    set_today("2026-09-01")
    with pytest.raises(CitewellError, match="cannot be read"):
        app.sync()
    assert "30일" in app.ask("병가는 며칠인가요?").answer


def test_a_damaged_successor_does_not_restore_the_old_text(app, documents_directory, set_today):
    set_today("2026-09-01")
    (documents_directory / "규칙_개정.md").write_text(LATER, "utf-8")
    app.sync()
    (documents_directory / "규칙_개정.md").write_bytes(bytes(range(256)))
    app.sync()
    assert get_states(app) == {"규칙.md": "superseded", "규칙_개정.md": "refused"}
    assert "60일" not in app.ask("병가는 며칠인가요?").answer


@pytest.mark.parametrize(
    ("resolve_order", "expected"),
    [
        (lambda directory: (directory / "규칙_최종.md").unlink(), {"sick": "규칙.md 제2조", "annual": "규칙.md 제1조"}),
        (lambda directory: (directory / "규칙.md").unlink(), {"annual": "규칙_최종.md 제1조"}),
        (
            lambda directory: replace_in_file(directory / "규칙_최종.md", "2026-01-01", "2026-05-01"),
            {"annual": "규칙_최종.md 제1조"},
        ),
        (lambda directory: (directory / "규칙.md").rename(directory / "규칙(구).md"), {"annual": "규칙_최종.md 제1조"}),
        (
            lambda directory: (directory / "규칙_최종.md").rename(directory / "규칙(구).md"),
            {"sick": "규칙.md 제2조", "annual": "규칙.md 제1조"},
        ),
    ],
)
def test_an_unclear_order_stops_instant_answers_until_it_is_settled(app, documents_directory, resolve_order, expected):
    (documents_directory / "규칙_최종.md").write_text(RULES.replace("60일", "30일"), "utf-8")
    assert [(summary.state, "unclear" in summary.reason) for summary in app.sync().versions] == [
        ("unsettled", True)
    ] * 2
    assert get_instant_citations(app) == {}
    assert {hit.document for hit in app.search("병가")} >= {"규칙.md", "규칙_최종.md"}
    resolve_order(documents_directory)
    app.sync()
    assert get_instant_citations(app) == expected


def test_an_article_printed_twice_swaps_on_its_day(app, documents_directory, set_today):
    second_printing = "### 제2조(병가)\n병가는 연 30일이다.\n[시행일: 2026. 8. 20.] 제2조\n\n### 제3조"
    replace_in_file(documents_directory / "규칙.md", "### 제3조", second_printing)
    assert [change.provision for change in app.sync().changes] == ["제2조 [2026-08-20 시행 예정]"]
    assert "sick" in get_instant_citations(app)
    set_today("2026-08-20")
    assert ("제2조", "revised") in [(change.provision, change.change) for change in app.sync().changes]
    assert "sick" not in get_instant_citations(app)
    provisions = {provision.provision: provision for provision in app.show("규칙.md")}
    assert (provisions["제2조"].text, provisions["제2조"].revised) == ("병가는 연 30일이다.", date(2026, 8, 20))
    assert "60일" in provisions["제2조 [2026-08-19까지 시행]"].text
    assert not any("60일" in hit.text for hit in app.search("병가 60일", 20))


def test_renaming_renumbering_and_amending_at_once(app, documents_directory):
    (documents_directory / "규칙.md").unlink()
    (documents_directory / "인사").mkdir()
    text = RULES.replace("제3조", "제4조").replace("제2조", "제3조").replace("60일", "30일")
    text = text.replace("### 제1조", "### 제1조(목적)\n휴가를 정한다.\n\n### 제2조")
    (documents_directory / "인사" / "복무.md").write_text(text, "utf-8")
    assert [(change.provision, change.change) for change in app.sync().changes] == [
        ("제1조", "added"),
        ("제3조", "revised"),
    ]
    assert get_instant_citations(app) == {"annual": "인사/복무.md 제2조"}


def test_another_format_keeps_the_entries_and_two_formats_answer_once(app, documents_directory):
    word_document = docx.Document()
    word_document.add_heading("취업규칙", 0)
    for provision in app.show("규칙.md")[:2]:
        word_document.add_paragraph(f"{provision.provision}({provision.title}) {provision.text}")
    text = RULES[: RULES.index("### 제3조")]
    (documents_directory / "규칙.md").write_text(text, "utf-8")
    word_document.save(documents_directory / "규칙.docx")
    app.sync()
    assert get_states(app) == {"규칙.md": "served", "규칙.docx": "superseded"}
    (documents_directory / "규칙.md").unlink()
    assert app.sync().changes == []
    assert get_instant_citations(app) == {"sick": "규칙.docx 제2조", "annual": "규칙.docx 제1조"}


def test_excluded_files_are_neither_read_nor_refused(citewell, documents_directory):
    (documents_directory / "chart.bmp").write_bytes(b"BM")
    (documents_directory / "link.md").symlink_to(documents_directory / "규칙.md")
    with Citewell(exclude=["*.bmp", "규칙*"]) as instance:
        instance.sync()
        assert [(summary.document, summary.state) for summary in instance.documents.listing()] == [
            ("handbook.md", "served"),
            ("link.md", "refused"),
        ]
    with Citewell(exclude=["*"]) as instance:
        assert instance.sync().documents == 0


def test_pages_and_unread_parts_are_kept_and_nothing_is_read_twice(citewell, documents_directory, monkeypatch):
    parsed_names = []

    def parse_documents(files):
        for name, result in documents.parse_documents(files):
            parsed_names.append(name)
            if name == "a.md":
                result = replace(result, sections=(replace(result.sections[0], page=7),), unread="page 2 is a scan")
            yield name, result

    monkeypatch.setattr("citewell.publish.parsing.parse_documents", parse_documents)
    monkeypatch.setattr(sync, "REFUSAL_TTL_SECONDS", 10**12)
    (documents_directory / "a.md").write_text("Parking is free.")
    (documents_directory / "b.md").write_bytes(bytes(range(256)))
    for report in (citewell.sync(), citewell.sync()):
        assert [(refusal.document, refusal.reason) for refusal in report.unread] == [("a.md", "page 2 is a scan")]
        assert [refusal.document for refusal in report.refused] == ["b.md"]
    assert sorted(parsed_names) == ["a.md", "b.md"]
    assert citewell.search("parking")[0].page == 7
    assert citewell.documents.get_summary("a.md").reason == "page 2 is a scan"


def test_the_command_line_reports_what_changed(citewell, documents_directory):
    (documents_directory / "규칙_개정.md").write_text(
        RULES.replace("2026-01-01", "2026-01-02").replace("60일", "30일"), "utf-8"
    )
    assert run_cli("sync").stdout.splitlines()[1:] == [
        "  revised 규칙_개정.md 제2조",
        "That touched 0 entries and 0 golden rows",
        "Not serving 규칙.md (dated 2026-01-01): 규칙_개정.md is a later version",
    ]
    assert json.loads(run_cli("show", "규칙.md", "--json").stdout)["state"] == "superseded"
    assert "\n+직원은 질병으로 일할 수 없을 때 연 30일" in run_cli("show", "규칙_개정.md", "제2조", "--history").stdout
    assert "has no provision 제9조" in run_cli("show", "규칙_개정.md", "제9조", "--history").stderr
