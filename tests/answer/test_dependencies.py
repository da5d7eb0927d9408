"""A changed dependency, followed from the file to entries, labels, exports and replies."""

import shutil
from pathlib import Path

import pytest
from stand_in import write_draft
from support import replace_in_file

from citewell import Asker, Citewell

RULES = """\
# 수당규정

제1조(당직수당) 당직을 선 직원에게 하루 3만 원을 지급한다.

제2조(자격수당) 자격증이 있는 직원에게 별표 1에 따라 자격수당을 지급한다.

제3조(주택수당) 주택수당은 별표 7에 따른다.

제4조(도서비) 제2조의 수당을 받는 직원에게 도서비를 준다.

## [별표 1] 자격수당
| 자격 | 월 지급액 |
|---|---|
| 회계사 | 40만 원 |
| 노무사 | 25만 원 |
"""
NOTICE = "# 당직 안내\n수당규정 제1조의 당직수당을 하루 5만 원으로 올립니다."
DUTY, LICENCE, BOOKS = "당직수당은 얼마인가요?", "자격수당을 받을 수 있나요?", "도서비를 주나요?"


@pytest.fixture
def rules_file(citewell, documents_directory):
    (file := documents_directory / "수당규정.md").write_text(RULES, "utf-8")
    citewell.sync()
    citewell.bank.add(
        {"id": key, "questions": [question], "answer": "네.", "sources": [{"document": file.name, "provision": key}]}
        for key, question in [("제1조", DUTY), ("제2조", LICENCE), ("제4조", BOOKS)]
    )
    return file


def list_live_ids(citewell):
    return [entry.row.id for entry in citewell.bank.entries() if entry.state == "live"]


def test_a_changed_annex_stops_entries_and_labels_until_they_are_confirmed(citewell, rules_file):
    citewell.golden.judge("자격증 수당 나와요", "제2조")
    assert [citewell.ask(LICENCE).path for _ in range(2)] == ["instant", "cache"]
    replace_in_file(rules_file, "| 노무사 | 25만 원 |\n", "")
    report = citewell.sync()
    assert (report.entries, report.golden, list_live_ids(citewell)) == (2, 1, ["제1조"])
    assert citewell.ask(LICENCE).entry is None
    assert "-| 노무사 | 25만 원 |" in citewell.golden.stale()[0].diff
    citewell.bank.confirm("제2조")
    assert citewell.ask(LICENCE).entry == "제2조"


def test_reverting_a_dependency_revives_its_entries(citewell, rules_file):
    for old, new, expected in [("40만", "45만", None), ("45만", "40만", "제2조")]:
        replace_in_file(rules_file, old, new)
        citewell.sync()
        assert citewell.ask(LICENCE).entry == expected


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
def test_an_export_carries_the_dependencies_to_another_workspace(citewell, rules_file, suffix):
    citewell.bank.export_file(f"bank.{suffix}")
    replace_in_file(rules_file, "40만", "45만")
    with Citewell(home="other") as other:
        other.sync(rules_file.parent)
        other.bank.import_file(f"bank.{suffix}")
        assert list_live_ids(other) == ["제1조"]


def test_a_renumbered_entry_stays_live_here_and_in_its_export(citewell, rules_file):
    replace_in_file(rules_file, "제2조", "제12조")
    assert citewell.sync().entries == 0
    citewell.bank.export_file("bank.jsonl")
    assert citewell.bank.import_file("bank.jsonl").unchanged == 3
    with Citewell(home="other") as other:
        other.sync(rules_file.parent)
        other.bank.import_file("bank.jsonl")
        assert other.ask(BOOKS).entry == citewell.ask(BOOKS).entry == "제4조"


def test_a_bundle_is_refused_where_a_notice_overrides_its_source(citewell, rules_file):
    citewell.bundles.export("bundle")
    (rules_file.parent / "안내.md").write_text(NOTICE, "utf-8")
    with Citewell(home="other") as other:
        other.sync(rules_file.parent)
        assert [note.entry for note in other.bundles.load("bundle").refused] == ["제1조"]


def test_a_quote_is_followed_by_what_overrides_it_unless_that_is_hidden(citewell, rules_file):
    (rules_file.parent / "안내.md").write_text(NOTICE, "utf-8")
    citewell.sync()
    reply = citewell.ask("수당규정 제1조")
    assert [(source.document, source.relation) for source in reply.sources] == [
        ("수당규정.md", None),
        ("안내.md", "overrides"),
    ]
    assert "5만 원" in reply.answer
    Citewell(access={"paths": {"안내.md": ["hr"]}}).close()
    reply = citewell.desk(Asker("guest")).ask(DUTY)
    assert (reply.entry, "5만 원" in repr(reply), "안내" in repr(reply)) == (None, False, False)


def test_a_quote_reaches_its_annex_row_or_says_that_the_annex_is_missing(citewell, rules_file):
    reply = citewell.ask("수당규정 제2조 노무사")
    assert [source.relation for source in reply.sources if "노무사 | 25만 원" in source.quote] == ["annex"]
    assert reply.notice is None
    assert "별표 7" in citewell.ask("주택수당은 얼마예요?").notice


def test_a_dependency_that_changes_during_writing_discards_the_answer(citewell, rules_file, chat_server):
    def add_notice_then_write(inputs):
        (rules_file.parent / "안내.md").write_text(NOTICE, "utf-8")
        citewell.sync()
        return write_draft(inputs)

    chat_server.responders["Draft"] = add_notice_then_write
    with Citewell(writer=chat_server.get_settings()) as instance:
        reply = instance.ask("당직 서면 하루 얼마 받아요?")
    assert (reply.path, "5만 원" in reply.answer) == ("quoted", True)


@pytest.mark.integration
def test_a_format_1_entry_takes_its_dependencies_from_the_stored_text(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "workspace/format-1", ".citewell")
    (directory := tmp_path / "documents").mkdir()
    with Citewell() as citewell:
        sections = "".join(f"## {item.title}\n{item.text}\n" for item in citewell.show("handbook.md"))
        for opening, expected in [("", ["remote"]), ("This handbook applies only to managers.", [])]:
            (directory / "handbook.md").write_text(f"# Handbook\n{opening}\n{sections}", "utf-8")
            citewell.sync(directory)
            assert list_live_ids(citewell) == expected
