"""The text that a workspace serves as its files and the date change. No model is loaded."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from support import ROOT

from citewell.core.files import compute_digest
from citewell.core.records import RevisionReference
from citewell.corpus.documents import ParsedFile
from citewell.corpus.in_force import apply_effective_versions, is_version_change_due, list_documents_in_force
from citewell.corpus.versions.metadata import extract_version_metadata, get_document_text
from citewell.corpus.workspace import Workspace
from citewell.readers.documents import parse_document

TODAY = date(2026, 6, 1)
OLD, NEW = "73", "94"  # the amount before and after an amendment


def build_korean(amount, start="2022년 1월 1일", title="경조사 지원 규정", scope="회사", suffix=""):
    addenda = f"## 부칙\n\n이 규정은 {start}부터 시행한다.\n\n" if start else ""
    return f"""# {title}

제1조(목적) 이 규정은 {scope} 직원의 경조사를 돕는 데 필요한 사항을 정한다.

제2조(신청) 지원을 받으려는 직원은 사유가 생긴 날부터 한 달 안에 증빙을 내야 한다.

제3조(결혼 축의금) 본인이 결혼하면 축의금 {amount}만 원을 지급한다.

제4조(화환) 직원의 부모가 사망하면 대표 명의로 조화를 보내고 장례 용품을 지원한다.

제5조(환수) 거짓으로 지원을 받은 직원은 받은 금액을 모두 돌려주어야 한다.

{addenda}{suffix}"""


def build_english(amount, start="January 1, 2022", title="Home Working Policy", scope="the company", suffix=""):
    return f"""# {title}

{start and f"Effective {start}"}

## Scope

This document applies to everyone who works for {scope} from home on a regular basis.

## Internet

We refund up to ${amount} a month for a home internet connection.

## Furniture

You may borrow a chair and a monitor, and must return them when you leave.

## Security

Lock your screen when you step away, and never print customer records at home.

{suffix}"""


class Corpus:
    """Drives a workspace as a sync does, without the index."""

    def __init__(self):
        self.workspace, self.today = Workspace(Path("home")), TODAY

    def sync(self, files):
        documents = self.workspace.documents
        digests = documents.get_file_digests()
        unchanged_ids = {name for name, text in files.items() if digests.get(name) == compute_digest(text)}
        with self.workspace.transaction():
            documents.delete(digests.keys() - unchanged_ids)
            for name in sorted(files.keys() - unchanged_ids):
                document, digest = parse_document(name, files[name].encode()), compute_digest(files[name])
                metadata = extract_version_metadata(document)
                documents.save(ParsedFile(document=document, metadata=metadata, digest=digest, saved_on=self.today))
            apply_effective_versions(self.workspace)

    def restart_on(self, today):
        self.workspace.close()
        self.workspace, self.today = Workspace(Path("home")), today
        if is_version_change_due(self.workspace):
            with self.workspace.transaction():
                apply_effective_versions(self.workspace)

    def find_provisions(self, text):
        repository = self.workspace.provisions
        served = [
            provision for name in repository.get_source_digests() for provision in repository.list_provisions(name)
        ]
        return [provision for provision in served if text in provision.text]

    def list_amounts(self):
        return [amount for amount in (OLD, NEW) if self.find_provisions(amount)]

    def list_amounts_on(self, day):
        text = " ".join(map(get_document_text, list_documents_in_force(self.workspace, date.fromisoformat(day))))
        return [amount for amount in (OLD, NEW) if amount in text]

    def pin_provision(self, text):
        (provision,) = self.find_provisions(text)
        return RevisionReference(provision=provision.id, revision=provision.revision, quote=text)

    def get_pin_state(self, pin):
        return self.workspace.provisions.get_status(pin).state

    def get_summary(self, name):
        return self.workspace.documents.list_summaries(name)[0]


@pytest.fixture
def corpus(monkeypatch):
    corpus = Corpus()
    monkeypatch.setattr("citewell.text.dates.get_today", lambda *_: corpus.today)
    yield corpus
    corpus.workspace.close()


KOREAN_OLD, KOREAN_NEW = build_korean(OLD), build_korean(NEW, "2025년 3월 1일")
ENGLISH_OLD, ENGLISH_NEW = build_english(OLD), build_english(NEW, "March 1, 2025")
KOREAN_FUTURE, ENGLISH_FUTURE = build_korean(NEW, "2029년 3월 1일"), build_english(NEW, "March 1, 2029")
OLD_ARTICLE = f"제3조(결혼 축의금) 본인이 결혼하면 축의금 {OLD}만 원을 지급한다."
OLD_SENTENCE = f"We refund up to ${OLD} a month for a home internet connection."


def format_case_id(value):
    """Keep whole documents out of the test ids."""
    return "text" if isinstance(value, str) and len(value) > 30 else None


@pytest.mark.parametrize(
    ("build", "suffix"),
    [
        (build_korean, f"## [별첨 2] 종전 규정\n\n{OLD_ARTICLE}"),
        (build_korean, f"## 참고: 개정 전 내용\n\n{OLD_ARTICLE}"),
        (build_korean, f"[참고] 구 조문\n\n{OLD_ARTICLE}"),
        (build_korean, f"## [별표 1] 참고 자료\n\n아래 조문은 개정으로 효력을 잃었다.\n\n{OLD_ARTICLE}"),
        (build_korean, f"<신·구 조문 대비표>\n\n현행: 축의금 {OLD}만 원\n\n개정: 축의금 {NEW}만 원"),
        (build_korean, f"| 조문 | 개정 전 | 개정 후 | 비고 |\n|-|-|-|-|\n| 축의금 | {OLD}만 원 | {NEW}만 원 | 인상 |"),
        (build_english, f"## Appendix B: Superseded wording\n\n### Internet\n\n{OLD_SENTENCE}"),
        (build_english, f"## Annex 1 - Previous version (for reference only)\n\n{OLD_SENTENCE}"),
        (build_korean, f"[별표 3] 개정 전 제3조\n\n{OLD_ARTICLE}"),
        (build_korean, f"## 개정 이력\n\n### 2022년 조문 (폐지)\n\n{OLD_ARTICLE}"),
        (build_english, f"## Appendix: Previous Home Working Policy\n\n{OLD_SENTENCE}"),
        (build_korean, f"## [참고] 개정 전 경조사 지원 규정\n\n{OLD_ARTICLE}"),
        (build_english, f"## Appendix A. Former Section 2\n\n{OLD_SENTENCE}"),
        (build_english, f"## Internet (repealed)\n\n{OLD_SENTENCE}"),
        (build_english, f"## Appendix\n\nThe text below is no longer in force.\n\n### Internet\n\n{OLD_SENTENCE}"),
        (build_english, f"## What changed\n\n| Topic | Old text | New text |\n|-|-|-|\n| Internet | ${OLD} | ${NEW} |"),
    ],
    ids=format_case_id,
)
def test_old_text_in_a_document_is_not_served(corpus, build, suffix):
    corpus.sync({"a.md": build(OLD)})
    pin = corpus.pin_provision(OLD)
    corpus.sync({"a.md": build(NEW, suffix=suffix)})
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([NEW], "revised")
    assert "old text" in corpus.get_summary("a.md").reason


@pytest.mark.parametrize(
    "suffix",
    [
        f"제2조(종전 규정의 폐지) 종전의 지침 {OLD}호는 폐지한다.",
        f"## [별표 1] 이전 비용\n\n이사하면 {OLD}만 원을 준다.",
        f"## Former employees\n\nReturn the chair within {OLD} days.",
        f"## Old equipment\n\nYou may buy it for ${OLD}.",
        f"## Rates\n\n| Item | Current staff | New staff |\n|-|-|-|\n| Desk | ${OLD} | $5 |",
    ],
    ids=format_case_id,
)
def test_a_section_about_something_old_is_served(corpus, suffix):
    corpus.sync({"a.md": build_korean(NEW, suffix=suffix)})
    assert corpus.list_amounts() == [OLD, NEW]


@pytest.mark.parametrize(
    "path",
    [
        "old/a.md",
        "HR/_Archive/2021/a.md",
        "99_폐지된 규정/a.md",
        "구버전/a.md",
        "Retired policies/a.md",
        "Policies (obsolete)/a.md",
        "지난 규정/a.md",
        "backup/a.md",
        "a (폐지).md",
    ],
)
def test_an_archived_file_is_not_served(corpus, path):
    corpus.sync({"a.md": ENGLISH_OLD})
    pin = corpus.pin_provision(OLD)
    corpus.sync({path: ENGLISH_OLD})
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([], "deleted")
    assert "no longer in force" in corpus.get_summary(path).reason
    corpus.sync({"a.md": ENGLISH_OLD})
    assert corpus.get_pin_state(pin) == "live"


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("Archive policy/a.md", "Retention"),
        ("폐지 수거/a.md", "분리배출 안내"),
        ("Old Street office/a.md", "Parking"),
        ("IT/backup/a.md", "Backup schedule"),
        ("총무/이전/a.md", "사옥 이전 안내"),
        ("문서 보관/a.md", "보존 기간"),
        ("Retired staff/a.md", "Pensions"),
        ("Bank drafts.md", "Bank drafts"),
        ("Foreign drafts.md", "Foreign drafts"),
        ("demand-draft.md", "Demand draft"),
        ("Draft beer.md", "Draft beer"),
        ("입법예고 운영 규정.md", "입법예고 운영 규정"),
    ],
)
def test_a_topic_is_neither_an_archive_nor_a_draft(corpus, path, title):
    corpus.sync({path: build_english(OLD, title=title, suffix="We serve no draft beer.")})
    assert corpus.list_amounts() == [OLD]


@pytest.mark.parametrize("build", [build_korean, build_english])
@pytest.mark.parametrize("sibling", ["부산/a.md", "b.md", "a - Copy.md"])
def test_an_amended_article_does_not_move_to_a_new_sibling(corpus, build, sibling):
    corpus.sync({"a.md": build(OLD)})
    pin = corpus.pin_provision(OLD)
    corpus.sync({"a.md": build(NEW), sibling: build(OLD)})
    assert corpus.get_pin_state(pin) == "revised"


def test_a_copy_of_the_text_that_a_file_had_before_is_superseded(corpus):
    corpus.sync({"a.md": KOREAN_OLD})
    for suffix in ("", "문의는 담당자에게 한다."):
        corpus.sync({"a.md": build_korean(NEW, suffix=suffix), "a (1).md": KOREAN_OLD})
        assert corpus.list_amounts() == [NEW]


@pytest.mark.parametrize("is_same_sync", [True, False])
def test_a_removed_article_is_not_revived_by_another_document(corpus, is_same_sync):
    corpus.sync({"a.md": KOREAN_OLD})
    pin, files = corpus.pin_provision(OLD), {"a.md": KOREAN_OLD.replace(OLD_ARTICLE, "")}
    if not is_same_sync:
        corpus.sync(files)
    corpus.sync(files | {"b.md": OLD_ARTICLE})
    assert corpus.get_pin_state(pin) == "deleted"
    corpus.sync({"a.md": KOREAN_OLD})
    assert corpus.get_pin_state(pin) == "live"


@pytest.mark.parametrize(
    ("text", "expected"), [(KOREAN_OLD, "live"), (build_korean(OLD, scope="부산 공장"), "deleted")], ids=format_case_id
)
def test_a_deleted_document_is_revived_only_by_itself(corpus, text, expected):
    corpus.sync({"a.md": KOREAN_OLD})
    pin = corpus.pin_provision(OLD)
    corpus.sync({})
    corpus.sync({"부산/b.md": text})
    assert corpus.get_pin_state(pin) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"공유폴더/경조사.md": KOREAN_OLD, "인사팀/경조사.md": KOREAN_NEW},
        {"신입 교육/자료/경조.md": KOREAN_OLD, "사규/경조사 지원 규정.md": KOREAN_NEW},
        {"wiki/export/wfh.md": ENGLISH_OLD, "People/home-working.md": ENGLISH_NEW},
        {"Jane/wfh.md": ENGLISH_OLD, "wfh.md": ENGLISH_NEW},
        {"경조규정_2022.md": KOREAN_OLD, "경조사지원규정_2025.md": KOREAN_NEW},
        {"a.md": build_korean(OLD, title="경조사 규정"), "b.md": KOREAN_NEW},
        {"Home Working 2022.md": ENGLISH_OLD, "Home Working Policy approved 2025.md": ENGLISH_NEW},
        {"a.md": ENGLISH_OLD, "b.md": build_english(NEW, "March 1, 2025", "Home and Hybrid Working Rules")},
    ],
)
def test_dated_versions_are_found_across_directories_and_names(corpus, files):
    corpus.sync(files)
    assert corpus.list_amounts() == [NEW]


@pytest.mark.parametrize(
    "files",
    [
        {"대전/a.md": KOREAN_OLD, "울산/a.md": KOREAN_NEW},
        {"a.md": KOREAN_OLD, "베트남 법인/인사/a.md": KOREAN_NEW},
        {"New York/a.md": ENGLISH_OLD, "a.md": ENGLISH_NEW},
        {"UK/a.md": ENGLISH_OLD, "Germany/HR/a.md": ENGLISH_NEW},
        {"x/a.md": ENGLISH_OLD, "y/z/a.md": ENGLISH_NEW.replace("$", "£")},
        {"Acme/a.md": build_english(OLD, scope="Acme"), "HR/a.md": ENGLISH_NEW},
        {"a.md": build_english(OLD, scope="us in Ireland"), "b.md": ENGLISH_NEW.replace("the company", "us in Spain")},
        {"Sales/a.md": build_english(OLD, scope="Sales"), "IT/a.md": ENGLISH_NEW.replace("the company", "IT")},
        {"a.md": build_korean(OLD, title="임원 경조사 지원 규정"), "b.md": KOREAN_NEW},
        {"a.md": build_english(OLD, title="Home Working Policy for Contractors"), "b.md": ENGLISH_NEW},
    ],
)
def test_similar_rules_with_different_scopes_are_both_served(corpus, files):
    corpus.sync(files)
    assert [corpus.get_summary(name).state for name in files] == ["served", "served"]


@pytest.mark.parametrize(
    "files",
    [
        {"HR/a.md": build_english(OLD, ""), "Shared/a.md": build_english(NEW, "")},
        {"Alder/a.md": ENGLISH_OLD, "Birch/a.md": ENGLISH_NEW},
        {"Alder/a.md": ENGLISH_OLD, "Birch/a.md": ENGLISH_NEW, "a.md": build_english(5, "May 1, 2023")},
    ],
)
def test_an_unclear_order_across_directories_is_unsettled(corpus, files):
    corpus.sync(files)
    assert {corpus.get_summary(name).state for name in files} == {"unsettled"}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (KOREAN_FUTURE, "[2029-03-01 시행 예정]"),
        (ENGLISH_FUTURE, "[not in force until 2029-03-01]"),
        (
            build_korean(NEW, suffix="다만, 제3조 및 제4조의 개정규정은 2029. 3. 1.부터 시행한다."),
            "[2029-03-01 시행 예정]",
        ),
    ],
    ids=format_case_id,
)
def test_the_only_version_is_labelled_until_it_starts(corpus, text, label):
    corpus.sync({"a.md": text})
    (upcoming,) = corpus.find_provisions(NEW)
    assert (upcoming.provision.endswith(label), upcoming.title.endswith(label), upcoming.unsettled) == (True,) * 3
    assert (corpus.list_amounts_on("2029-02-28"), corpus.list_amounts_on("2029-03-01")) == ([], [NEW])
    corpus.restart_on(date(2029, 3, 1))
    (current,) = corpus.find_provisions(NEW)
    assert ("[" in current.provision + current.title, current.unsettled, current.id) == (False, False, upcoming.id)


@pytest.mark.parametrize(
    ("old", "future"), [(KOREAN_OLD, KOREAN_FUTURE), (ENGLISH_OLD, ENGLISH_FUTURE)], ids=["ko", "en"]
)
def test_a_future_version_saved_over_the_file_waits_for_its_day(corpus, old, future):
    corpus.sync({"a.md": old})
    pin = corpus.pin_provision(OLD)
    for files in ({"a.md": future}, {"a.md": future + "\nx"}, {"a.md": ""}, {}, {"a.md": future}):
        corpus.sync(files)
        if files.get("a.md"):
            assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([OLD], "live")
    corpus.restart_on(date(2029, 2, 28))
    assert corpus.list_amounts() == [OLD]
    assert "2029-03-01" in corpus.get_summary("a.md").reason
    corpus.restart_on(date(2029, 3, 1))
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([NEW], "revised")
    assert corpus.list_amounts_on("2028-01-01") == [OLD]


def test_only_the_marked_articles_of_an_upcoming_amendment_are_labelled(corpus):
    text = build_korean(NEW, "").replace("지급한다.", "지급한다. <개정 2026. 2. 1.>")
    addenda = "부칙 <2022. 1. 1.>\n공포한 날부터 시행한다.\n\n부칙 <2026. 2. 1.>\n이 규정은 2029. 3. 1.부터 시행한다."
    corpus.sync({"a.md": text + addenda})
    assert [provision.provision for provision in corpus.find_provisions("") if provision.unsettled] == [
        "제3조 [2029-03-01 시행 예정]",
        "부칙 2026-02-01 [2029-03-01 시행 예정]",
    ]
    assert corpus.find_provisions("조화")[0].revised == date(2022, 1, 1)


def test_a_future_version_does_not_restore_a_file_that_was_deleted_long_before(corpus):
    corpus.sync({"a.md": KOREAN_OLD})
    corpus.sync({})
    corpus.restart_on(date(2027, 1, 1))
    corpus.sync({"a.md": KOREAN_FUTURE})
    assert corpus.list_amounts() == [NEW]


@pytest.mark.parametrize(
    ("syncs", "expected"),
    [
        ([{"a_2019.md": build_korean(OLD, "")}], "2019-01-01"),
        ([{"a.md": build_english(OLD, "March 2019")}], "2019-03-01"),
        ([{"a.md": build_korean(OLD, "", suffix="제6조(기타) 따로 정한다. <개정 2019. 4. 2.>")}], "2019-04-02"),
        ([{"a.md": KOREAN_NEW}, {"a.md": KOREAN_OLD}], "2022-01-01"),
        ([{"a.md": build_english(NEW, "")}, {"a.md": ENGLISH_OLD}], "2022-01-01"),
        ([{"a.md": build_korean(NEW)}, {"a.md": KOREAN_OLD}], str(TODAY)),  # edited under an unchanged date
    ],
)
def test_a_provision_is_dated_by_its_document(corpus, syncs, expected):
    for files in syncs:
        corpus.sync(files)
    assert str(corpus.find_provisions(OLD)[0].revised) == expected


@pytest.mark.parametrize(("old", "new"), [(KOREAN_OLD, KOREAN_NEW), (ENGLISH_OLD, ENGLISH_NEW)], ids=["ko", "en"])
@pytest.mark.parametrize("steps", [["both"], ["new"], ["both", "neither"]], ids=str)
def test_a_superseded_version_returns_only_on_purpose(corpus, old, new, steps):
    old_files, new_files = {"a_2022.md": old}, {"a_2025.md": new}
    corpus.sync(old_files)
    pin = corpus.pin_provision(OLD)
    for step in steps:
        corpus.sync({"both": old_files | new_files, "new": new_files, "neither": {}}[step])
    for files in (old_files, old_files | {"b.md": "Parking is free."}):
        corpus.sync(files)
        assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([], "deleted")
    assert "(restored)" in corpus.get_summary("a_2022.md").reason
    assert (corpus.list_amounts_on("2023-01-01"), corpus.list_amounts_on("2026-01-01")) == ([OLD], [])
    corpus.sync({"a_2022 (restored).md": old})
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([OLD], "live")


def test_withdrawing_an_upcoming_version_changes_nothing(corpus):
    corpus.sync({"a.md": KOREAN_OLD, "a_개정.md": KOREAN_FUTURE})
    corpus.sync({"a.md": KOREAN_OLD})
    corpus.restart_on(date(2030, 1, 1))
    corpus.sync({"a.md": KOREAN_OLD})
    assert corpus.list_amounts() == [OLD]


@pytest.mark.parametrize(
    "clause",
    [
        "부칙\n이 규정은 ’29. 3. 1.부터 시행한다.",
        "부칙\n본 지침은 29년 3월 1일부터 적용함",
        "부칙\n이 취업 규칙은 이사회 의결을 거쳐 2029년 3월 1일 자로 시행한다.",
        "부칙 <2028. 12. 20.>\n이 규정은 3월 1일자로 시행한다.",
        "부칙 (2026. 1. 5.)\n① (시행일) 2029. 3. 1.부터 시행한다.",
        "부칙 <2026. 1. 5.>\n제1조(시행일) 개정된 규정은 2029.03.01.부로 효력을 발생한다.",
        "부칙 <2026. 1. 5.>\n시행일: 2029-03-01",
        "부칙 <2029. 1. 29.>\n이 규정은 공포한 날부터 30일이 지난 날부터 시행한다.",
        "부칙\n이 규정은 2026년 1월 5일 개정하여 2029년 3월 1일부터 시행한다.",
        "부칙\n본 규정의 효력은 2029년 3월 1일부터 발생한다.",
        "## Commencement\nThese rules shall come into force on the 1st of March 2029.",
        "## Approval\nThe effective date of this policy is March 1st, 2029.",
        "## Effective date\n1 March 2029",
    ],
)
def test_effective_dates_are_found(clause):
    document = parse_document("a.md", build_korean(NEW, suffix=clause).encode())
    assert extract_version_metadata(document).stated_date == date(2029, 3, 1)


@pytest.mark.parametrize(
    "clause", ["## 수당\n이 수당은 2029년 3월 1일부터 적용한다.", "## Rates\nThis rate is effective March 1, 2029."]
)
def test_the_date_of_one_rate_is_not_the_documents(clause):
    document = parse_document("a.md", build_korean(NEW, suffix=clause).encode())
    assert extract_version_metadata(document).stated_date == date(2022, 1, 1)


@pytest.mark.parametrize("old_path", ["a_2022.md", "archive/a.md"])
def test_the_version_in_force_on_a_day_is_listed(corpus, old_path):
    corpus.sync({old_path: KOREAN_OLD, "a.md": KOREAN_NEW})
    state = corpus.workspace.metadata.state
    days = ["2021-12-31", "2022-01-01", "2025-02-28", "2025-03-01"]
    assert list(map(corpus.list_amounts_on, days)) == [[], [OLD], [OLD], [NEW]]
    assert corpus.workspace.metadata.state == state


def test_outdated_metadata_is_derived_again_without_the_source_directory():
    home = shutil.copytree(ROOT / "tests/workspace/format-1", Path("home"))
    with closing(sqlite3.connect(home / "workspace.db")) as connection, connection:
        status = '{"state": "superseded", "reason": "a.md is a later version", "rivals": ["a.md"]}'
        connection.execute("INSERT INTO standings VALUES ('b.md', ?)", [status])
    with closing(Workspace(home)) as workspace:
        assert workspace.documents.get_version_statuses()["b.md"].alternatives == ("a.md",)
        summaries = workspace.documents.list_summaries()
        assert [(summary.state, str(summary.dated)) for summary in summaries] == [
            ("served", "None"),
            ("served", "2026-01-01"),
        ]
        assert is_version_change_due(workspace)
        with workspace.transaction():
            assert apply_effective_versions(workspace) == []
        assert not is_version_change_due(workspace)
        assert workspace.documents.list_summaries() == summaries


@pytest.mark.parametrize("future_name", ["a.md", "a_2029.md"])
@pytest.mark.parametrize(
    "addenda",
    [
        "부칙 <2026. 5. 1.>\n이 규정은 2026. 9. 1.부터 시행한다.\n\n"
        "부칙 <2026. 5. 20.>\n이 규정은 2029. 3. 1.부터 시행한다.",
        "부칙 <2026. 5. 20.>\n이 규정은 2029. 3. 1.부터 시행한다. 다만, 제3조제1항은 2026년 9월 1일부터 시행한다.",
    ],
    ids=["skipped version", "early article"],
)
def test_text_is_not_kept_once_a_future_version_shows_that_it_is_outdated(corpus, future_name, addenda):
    corpus.sync({"a.md": KOREAN_OLD})
    pin = corpus.pin_provision(OLD)
    corpus.sync({"a.md": KOREAN_OLD, future_name: build_korean(NEW, suffix=addenda)})
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([OLD], "live")
    corpus.restart_on(date(2026, 9, 1))
    assert (corpus.list_amounts(), corpus.get_pin_state(pin)) == ([NEW], "revised")


def add_opening(text, sentence):
    return text.replace("\n", f"\n\n{sentence}\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        add_opening(ENGLISH_OLD, "This policy was withdrawn on 3 March 2025."),
        add_opening(ENGLISH_OLD, "Note: these rules no longer apply."),
        add_opening(ENGLISH_OLD, "Status: Rescinded"),
        add_opening(KOREAN_OLD, "이 규정은 2025. 12. 31.자로 폐지되었습니다."),
        build_korean(OLD, suffix="부칙 <2025. 12. 1.>\n이 규정은 폐지한다."),
    ],
    ids=format_case_id,
)
def test_a_repealed_document_serves_only_the_repeal(corpus, text):
    corpus.sync({"a.md": text})
    assert (corpus.list_amounts(), len(corpus.find_provisions(""))) == ([], 1)


@pytest.mark.parametrize(
    "text",
    [
        add_opening(ENGLISH_OLD, "This policy no longer applies to interns."),
        add_opening(ENGLISH_OLD, "This policy is superseded by local law where they conflict."),
        add_opening(ENGLISH_OLD, "Tell us if this policy is withdrawn."),
        build_english(OLD, suffix="## Gym\n\nThis program was discontinued."),
        build_korean(OLD, suffix="이 규정의 시행과 동시에 종전의 규정은 폐지한다."),
        build_korean(OLD, suffix="이 규정 시행 전의 경조금 지침은 폐지한다."),
    ],
    ids=format_case_id,
)
def test_a_repeal_of_something_else_leaves_the_document_in_force(corpus, text):
    corpus.sync({"a.md": text})
    assert corpus.list_amounts() == [OLD]


@pytest.mark.parametrize(("name", "expected"), [("home_working_2024.txt", []), ("handbook.txt", [OLD])])
def test_a_first_heading_in_plain_text_is_the_title_if_the_file_is_named_after_it(corpus, name, expected):
    corpus.sync({name: f"HOME WORKING POLICY\n\nThis policy was withdrawn.\n\nINTERNET\n\nWe refund ${OLD} a month.\n"})
    assert corpus.list_amounts() == expected


def test_a_dated_repeal_waits_for_its_day(corpus):
    corpus.sync({"a.md": add_opening(ENGLISH_OLD, "This policy is rescinded as of March 1, 2027.")})
    assert corpus.list_amounts() == [OLD]
    corpus.restart_on(date(2027, 3, 1))
    assert corpus.list_amounts() == []
