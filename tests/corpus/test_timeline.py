"""The text of a day and the list of changes, as files, dates and path rules change. No model is loaded."""

import shutil
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from support import ROOT

from citewell.core.access import FULL_SCOPE, OWNER, Asker
from citewell.core.files import compute_digest
from citewell.corpus.documents import ParsedFile
from citewell.corpus.in_force import apply_effective_versions
from citewell.corpus.reconstruction import reconstruct_day
from citewell.corpus.timeline import Timeline
from citewell.corpus.versions.metadata import extract_version_metadata
from citewell.corpus.workspace import Workspace
from citewell.readers.documents import parse_document

EMPLOYEE, DIRECTOR = Asker("kim"), Asker("lee", frozenset({"directors"}))
AMOUNTS = (71, 82, 93)
LATER = "later"
WREATH = "제4조(화환) 직원의 부모가 사망하면 대표 명의로 조화를 보내고 장례 용품을 지원한다.\n\n"
BIRTH = "제6조(출산) 자녀가 태어나면 선물을 보낸다.\n\n"
OTHER_FILES = {"handbook.md": "# Handbook\n\n## Parking\n\nThe car park opens at seven."}


def build_rules(amount, start="", wreath=WREATH, suffix=""):
    return f"""{start and f"---\n시행일자: {start}\n---"}
# 경조사 지원 규정

제1조(목적) 이 규정은 직원의 경조사를 돕는 데 필요한 사항을 정한다.

제2조(신청) 지원을 받으려는 직원은 사유가 생긴 날부터 한 달 안에 증빙을 내야 한다.

제3조(결혼 축의금) 본인이 결혼하면 축의금 {amount}만 원을 지급한다.

{wreath}제5조(환수) 제2조의 증빙을 거짓으로 낸 직원은 받은 금액을 모두 돌려주어야 한다.

{suffix}""".lstrip()


class Corpus:
    """Drives a workspace as a sync does, without the index."""

    def __init__(self):
        self.workspace, self.today = Workspace(Path("home")), date.min
        self.workspace.metadata.path_rules = {"board": ["directors"]}

    def sync(self, today, files):
        self.today, documents, files = date.fromisoformat(today), self.workspace.documents, OTHER_FILES | files
        digests = documents.get_file_digests()
        unchanged_ids = {name for name, text in files.items() if digests.get(name) == compute_digest(text)}
        with self.workspace.transaction():
            documents.delete(digests.keys() - unchanged_ids)
            for name in sorted(files.keys() - unchanged_ids):
                document, digest = parse_document(name, files[name].encode()), compute_digest(files[name])
                metadata = extract_version_metadata(document)
                # A copied file keeps an old modification time, which must date nothing.
                saved_on = date(2019, 5, 5)
                documents.save(ParsedFile(document=document, metadata=metadata, digest=digest, saved_on=saved_on))
            apply_effective_versions(self.workspace)

    def open_timeline(self, asker):
        timeline = Timeline(self.workspace.history, self.workspace.metadata.path_rules)
        return timeline, timeline.get_scope(asker, FULL_SCOPE)

    def list_provisions(self, day, asker=OWNER):
        timeline, scope = self.open_timeline(asker)
        items = reconstruct_day(self.workspace, timeline, date.fromisoformat(day))
        return [item for item in items if item.is_readable(timeline, scope)]

    def list_amounts(self, *days, asker=OWNER):
        """Return each day's amount, LATER if its text is unknown, or None if there is none."""
        amounts = []
        for day in days:
            items = self.list_provisions(day, asker)
            matches = [(item, amount) for item in items for amount in AMOUNTS if f"{amount}만" in item.provision.text]
            assert len(matches) <= 1
            amounts.append(next((LATER if item.is_later else amount for item, amount in matches), None))
        return amounts

    def has_text(self, day, text):
        return any(text in item.provision.text for item in self.list_provisions(day))

    def list_changes(self, since="2000-01-01", asker=OWNER):
        timeline, scope = self.open_timeline(asker)
        return timeline.list_changes(scope, date.fromisoformat(since))

    def summarize_changes(self, since="2000-01-01", asker=OWNER):
        return [(change.provision, change.change) for change in self.list_changes(since, asker)]


@pytest.fixture
def corpus(monkeypatch):
    corpus = Corpus()
    monkeypatch.setattr("citewell.text.dates.get_today", lambda *_: corpus.today)
    yield corpus
    corpus.workspace.close()


def test_undated_edits_take_effect_on_the_day_of_their_sync(corpus):
    for today, amount in zip(("2024-02-01", "2025-02-01", "2026-02-01"), AMOUNTS, strict=True):
        corpus.sync(today, {"a.md": build_rules(amount)})
    days = "2024-01-31", "2024-02-01", "2025-01-31", "2025-02-01", "2026-01-31", "2026-02-01", "2030-01-01"
    assert corpus.list_amounts(*days) == [LATER, 71, 71, 82, 82, 93, 93]


@pytest.mark.parametrize("names", [("a.md", "a.md", "a.md"), ("a_v1.md", "a_v2.md", "a_v3.md")])
@pytest.mark.parametrize("keeps_files", [False, True])
def test_stated_dates_order_versions_that_were_synced_on_one_day(corpus, names, keeps_files):
    files = {}
    for name, amount, start in zip(names, AMOUNTS, ("2022-01-01", "2024-03-01", "2025-07-01"), strict=True):
        text = build_rules(amount, start, wreath=WREATH * (amount == 71), suffix=BIRTH * (amount == 93))
        corpus.sync("2026-06-01", files := (files if keeps_files else {}) | {name: text})
    days = "2021-12-31", "2022-01-01", "2024-02-29", "2024-03-01", "2025-06-30", "2025-07-01"
    assert corpus.list_amounts(*days) == [LATER, 71, 71, 82, 82, 93]
    assert [corpus.has_text(day, "조화") for day in days[1:]] == [True, True, False, False, False]
    assert [corpus.has_text(day, "선물") for day in days[1:]] == [False, False, False, False, True]
    changes = {change.provision: (change.change, str(change.effective)) for change in corpus.list_changes()}
    assert changes == {
        "제3조": ("revised", "2025-07-01"),
        "제4조": ("removed", "2024-03-01"),
        "제6조": ("added", "2025-07-01"),
    }


def test_an_edit_under_an_unchanged_date_is_not_backdated(corpus):
    corpus.sync("2024-02-01", {"a.md": build_rules(71, "2022-01-01")})
    corpus.sync("2025-02-01", {"a.md": build_rules(82, "2022-01-01", suffix=BIRTH)})
    corpus.sync("2025-06-01", {"moved/b.md": build_rules(93, "2022-01-01", suffix=BIRTH)})
    corpus.today = date(2026, 1, 1)
    assert corpus.list_amounts("2022-01-01", "2025-01-31", "2025-02-01", "2025-06-01") == [71, 71, 82, 93]
    assert [corpus.has_text(day, "선물") for day in ("2025-01-31", "2025-02-01")] == [False, True]


def test_a_stated_date_may_precede_the_first_sync(corpus):
    corpus.sync("2026-06-01", {"a.md": build_rules(71)})
    corpus.sync("2026-06-02", {"a.md": build_rules(82, "2026-03-01")})
    assert corpus.list_amounts("2026-02-28", "2026-03-01", "2026-06-01") == [LATER, 82, 82]


def test_versions_that_were_never_served_fill_their_periods(corpus):
    files = {"a_2025.md": build_rules(93, "2025-01-01"), "a_2020.md": build_rules(71, "2020-01-01")}
    corpus.sync("2026-06-01", files)
    assert corpus.list_amounts("2019-12-31", "2020-01-01", "2024-12-31", "2025-01-01") == [LATER, 71, 71, 93]
    corpus.sync("2026-06-02", files | {"a_2023.md": build_rules(82, "2023-01-01")})
    assert corpus.list_amounts("2022-12-31", "2023-01-01", "2025-01-01") == [71, 82, 93]
    assert corpus.list_changes() == []


def test_a_later_version_is_no_evidence_for_its_unamended_articles(corpus):
    addenda = "".join(f"부칙 <{year}. 1. 1.>\n이 규정은 {year}년 1월 1일부터 시행한다.\n\n" for year in (2018, 2025))
    wreath = WREATH.replace("지원한다.", "지원한다. <개정 2025. 1. 1.>")
    corpus.sync("2026-06-01", {"a.md": build_rules(71, "2025-01-01", wreath, addenda)})
    assert corpus.list_amounts("2024-12-31", "2025-01-01") == [LATER, 71]


def test_a_future_version_is_known_before_it_starts(corpus):
    corpus.sync("2026-06-01", {"a.md": build_rules(71, "2022-01-01")})
    corpus.sync("2026-06-02", {"a.md": build_rules(82, "2029-03-01")})
    assert corpus.list_amounts("2026-06-01", "2029-02-28", "2029-03-01") == [71, 71, 82]
    corpus.sync("2029-04-01", {"a.md": build_rules(82, "2029-03-01")})
    assert corpus.list_amounts("2029-02-28", "2029-03-01") == [71, 82]


@pytest.mark.parametrize("first_sync", ["2025-01-01", "2026-06-01"])
def test_each_printing_of_an_article_has_its_period(corpus, first_sync):
    printing = "제3조(결혼 축의금) 본인이 결혼하면 축의금 82만 원을 지급한다.\n[시행일: 2026. 3. 1.] 제3조\n\n"
    files = {"a.md": build_rules(71, "2022-01-01", wreath=printing)}
    corpus.sync(first_sync, files)
    corpus.sync("2026-06-01", files)
    assert corpus.list_amounts("2022-01-01", "2026-02-28", "2026-03-01") == [71, 71, 82]
    assert corpus.summarize_changes() == [("제3조", "revised")] * (first_sync < "2026")


def test_text_that_returns_does_not_erase_the_period_in_between(corpus):
    for today, amount in [("2024-02-01", 71), ("2025-02-01", 82), ("2026-02-01", 71)]:
        corpus.sync(today, {"a.md": build_rules(amount, "2022-01-01")})
    assert corpus.list_amounts("2024-06-01", "2025-06-01", "2026-02-01") == [71, 82, 71]
    assert (corpus.summarize_changes(), corpus.summarize_changes("2026-01-01")) == ([], [("제3조", "revised")])


def test_a_deleted_file_applies_until_its_deletion(corpus):
    corpus.sync("2024-02-01", {"a.md": build_rules(71)})
    corpus.sync("2025-02-01", {})
    corpus.today = date(2026, 1, 1)
    assert corpus.list_amounts("2025-01-31", "2025-02-01") == [71, None]
    assert {(change.document_title, change.change) for change in corpus.list_changes()} == {
        ("경조사 지원 규정", "removed")
    }


def test_only_the_first_syncs_additions_are_not_changes(corpus):
    corpus.sync("2026-06-01", {"a.md": build_rules(71)})
    assert corpus.list_changes() == []
    corpus.sync("2026-06-01", {"a.md": build_rules(71, suffix=BIRTH)})
    assert corpus.summarize_changes() == [("제6조", "added")]


def test_renumbering_and_moving_are_not_changes(corpus):
    corpus.sync("2026-06-01", {"a.md": build_rules(71)})
    renumbered = build_rules(71).replace("제5조", "제9조").replace("제2조", "제1조의2")
    for files in ({"a.md": renumbered}, {"hr/b.md": renumbered}, {}, {"hr/b.md": renumbered}):
        corpus.sync("2026-06-02", files)
        assert not files or corpus.list_changes() == []


def test_a_provision_that_changed_twice_is_listed_once(corpus):
    for today, amount in zip(("2024-02-01", "2025-02-01", "2026-02-01"), AMOUNTS, strict=True):
        corpus.sync(today, {"a.md": build_rules(amount)})
    for since, old_amount in [("2025-02-01", "71"), ("2025-02-02", "82")]:
        (change,) = corpus.list_changes(since)
        assert (old_amount in change.old_text, "93" in change.new_text, str(change.on)) == (True, True, "2026-02-01")
    assert corpus.list_changes("2026-02-02") == []


UNRELATED_TEXT = "# Board notes\n\n## Dinners\n\nDinners are booked by the secretary.\n\n"


@pytest.mark.parametrize(
    "last_files",
    [
        {"board/a.md": build_rules(82)},
        {},
        {"a.md": build_rules(93)},
        {"board/b.md": UNRELATED_TEXT},
    ],
    ids=["stays", "deleted", "moved out and edited", "replaced"],
)
def test_old_text_of_a_restricted_file_is_hidden(corpus, last_files):
    corpus.sync("2024-02-01", {"board/a.md": build_rules(71)})
    corpus.sync("2025-02-01", {"board/a.md": build_rules(82)})
    corpus.sync("2026-02-01", last_files)
    days = "2024-06-01", "2025-06-01"
    assert corpus.list_amounts(*days, asker=DIRECTOR) == [71, 82]
    assert (corpus.list_amounts(*days, asker=EMPLOYEE), corpus.list_changes(asker=EMPLOYEE)) == ([None, None], [])
    assert not [
        item for day in days for item in corpus.list_provisions(day, EMPLOYEE) if "board" in repr(item.provision)
    ]


def test_changes_after_a_file_left_a_restricted_directory_are_listed(corpus):
    for today, name, amount in [("2024", "board/a.md", 71), ("2025", "a.md", 82), ("2026", "a.md", 93)]:
        corpus.sync(f"{today}-02-01", {name: build_rules(amount)})
    (change,) = corpus.list_changes(asker=EMPLOYEE)
    assert "82" in change.old_text
    assert corpus.list_amounts("2024-06-01", "2025-06-01", asker=EMPLOYEE) == [None, 82]


@pytest.mark.parametrize(
    "last_files",
    [
        {"board/a.md": build_rules(82)},
        {"a.md": build_rules(82).replace("제3조(결혼 축의금) 본인이 결혼하면 축의금 82만 원을 지급한다.", "")}
        | {"board/b.md": "# 임원 규정\n\n제1조(결혼 축의금) 본인이 결혼하면 축의금 82만 원을 지급한다."},
    ],
    ids=["file", "article"],
)
def test_old_text_that_moved_into_a_restricted_directory_is_hidden(corpus, last_files):
    corpus.sync("2024-02-01", {"a.md": build_rules(71)})
    corpus.sync("2025-02-01", {"a.md": build_rules(82)})
    corpus.sync("2026-02-01", last_files)
    assert (corpus.list_amounts("2025-06-01", asker=EMPLOYEE), corpus.list_changes(asker=EMPLOYEE)) == ([None], [])


def test_a_version_in_a_restricted_directory_is_hidden(corpus):
    corpus.workspace.metadata.path_rules = {"archive": ["directors"]}
    corpus.sync("2026-06-01", {"archive/a.md": build_rules(71, "2020-01-01"), "a.md": build_rules(82, "2025-01-01")})
    assert corpus.list_amounts("2022-01-01", asker=DIRECTOR) == [71]
    assert corpus.list_amounts("2022-01-01", asker=EMPLOYEE) in ([None], [LATER])


def test_a_removed_rule_still_protects_a_deleted_file(corpus):
    corpus.sync("2024-02-01", {"board/a.md": build_rules(71)})
    corpus.workspace.metadata.path_rules = {}
    corpus.sync("2025-02-01", {})
    assert (corpus.list_amounts("2024-06-01", asker=EMPLOYEE), corpus.list_changes(asker=EMPLOYEE)) == ([None], [])
    assert corpus.list_amounts("2024-06-01", asker=DIRECTOR) == [71]


def test_the_log_of_format_1_is_read():
    with closing(Workspace(shutil.copytree(ROOT / "tests/workspace/format-1", Path("home")))) as workspace:
        timeline = Timeline(workspace.history, {})
        changes = timeline.list_changes(timeline.get_scope(OWNER, FULL_SCOPE))
        assert all(change.change != "added" for change in changes)
        items = reconstruct_day(workspace, timeline, date(2001, 1, 1))
        assert [item.is_later for item in items] == [True] * workspace.provisions.count_served()[1]
