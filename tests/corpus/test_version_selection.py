"""Version selection as a pure function of the documents and the day."""

import random
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.corpus.versions import names, version_matching
from citewell.corpus.versions.metadata import extract_version_metadata, get_document_text
from citewell.corpus.versions.printings import find_printing_dates, select_printings
from citewell.corpus.versions.selection import VersionStatus, select_versions
from citewell.readers.documents import parse_document
from citewell.sources.directory import is_excluded

TODAY = date(2026, 6, 1)


def generate_text(seed, word_count=120):
    generator = random.Random(seed)
    return " ".join("".join(generator.choices("abcdefgh", k=5)) for _ in range(word_count))


def build_rule(days=15, start_date="", title="취업규칙", seed=0, scope=""):
    addenda = f"\n\n부칙\n\n이 규칙은 {start_date}부터 시행한다." if start_date else ""
    return f"# {title}\n\n제1조(목적) {scope} {generate_text(seed)}\n\n제2조(연차) 연차는 {days}일이다.{addenda}"


def build_policy(title, days=15, start_date="", scope=""):
    return (
        f"# {title}\n\n{start_date and f'Effective {start_date}'}\n\n{scope} {generate_text(0)}. You get {days} days."
    )


def select_states(files, refused_ids=(), previous_statuses=(), today=TODAY):
    documents = {name: parse_document(name, text.encode()) for name, text in files.items()}
    metadata = {name: extract_version_metadata(document) for name, document in documents.items()}
    statuses = select_versions(
        metadata,
        today,
        lambda name: get_document_text(documents[name]),
        refused_ids=refused_ids,
        previous_statuses=dict(previous_statuses),
    )
    return [statuses[name].state for name in files]


OLD, NEW = build_rule(15, "2024년 1월 1일"), build_rule(20, "2026년 1월 1일")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("취업규칙_2024.md", "취업규칙_2026.md"),
        ("취업규칙(240101).md", "취업규칙(260101 개정).md"),
        ("20240101_취업규칙.md", "20260101_취업규칙_최종본.md"),
        ("2024년 취업규칙.md", "2026년 취업규칙.md"),
        ("취업규칙 2024.12.md", "취업 규칙 제3차 개정 2025.1.md"),
        ("2024/취업규칙.md", "2026/취업규칙.md"),
        ("인사/old/취업규칙.md", "인사/취업규칙.md"),
        ("취업규칙(구).md", "취업규칙.md"),
        ("rules-v1-march-2024.md", "Rules v2 (Jan 5, 2026).md"),
    ],
)
@pytest.mark.parametrize("texts", [(OLD, NEW), (build_rule(15), build_rule(20))], ids=["dated", "undated"])
def test_the_later_version_is_served(old, new, texts):
    assert select_states(dict(zip((old, new), texts, strict=True))) == ["superseded", "served"]


@pytest.mark.parametrize(
    "files",
    [
        {"취업규칙_최종.md": OLD, "취업규칙.md": NEW},
        {"취업규칙_2024.md": OLD, "취업규칙_2026.md": OLD.replace("15일", "20일")},
        {"취업규칙.md": OLD.replace("# ", "# 한빛 "), "한빛_취업규칙.md": NEW.replace("# ", "한빛 ")},
        {"leave.md": build_policy("Leave", 15, "1 May 2024"), "leave (1).md": build_policy("Leave", 20, "May 1, 2025")},
        {"leave-2024.md": build_policy("Leave", 15), "leave-2026.md": build_policy("Leave", 20)},
        {
            "a-2024.md": build_policy("2024 Employee Handbook", 15),
            "a-2026.md": build_policy("2026 Employee Handbook", 20),
        },
        {"취업규칙.txt": build_rule().replace("# 취업규칙", "취업규칙\n\n인사팀"), "취업규칙.md": build_rule()},
        {"취업규칙.txt": build_rule().replace("# ", ""), "취업규칙.md": build_rule()},
    ],
)
def test_versions_are_ordered_by_text_dates_or_deduplicated(files):
    assert select_states(files) == ["superseded", "served"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "근로기준법.md": build_rule(15, "2024. 1. 1.", "근로기준법"),
            "근로기준법 시행령.md": build_rule(9, "2025. 1. 1.", "근로기준법 시행령"),
        },
        {"서울/취업규칙.md": OLD, "부산/취업규칙.md": NEW},
        {"취업규칙.md": OLD, "자회사/취업규칙.md": OLD},
        {"취업규칙.md": OLD, "취업규칙_부산.md": build_rule(20, "2026. 1. 1.", scope="부산공장에 적용한다.")},
        {
            "us.md": build_policy("US Leave Policy", 15, "2024-01-01"),
            "ca.md": build_policy("Canada Leave Policy", 20, "2025-01-01"),
        },
        {
            "leave-us.md": build_policy("Leave Policy", 15, "2024-01-01", "In the United States"),
            "leave-canada.md": build_policy("Leave Policy", 20, "2025-01-01", "For Canadian staff"),
        },
        {
            "안내_2025.md": build_policy("2025년 연말정산 안내", 15),
            "안내_2026.md": build_policy("2026년 연말정산 안내", 20),
        },
        {"2025/holidays.md": build_policy("Holidays 2025", 15), "2026/holidays.md": build_policy("Holidays 2026", 20)},
        {"회의록_250301.md": build_policy("회의록", 15), "회의록_250401.md": build_policy("회의록", 20)},
        {"별지1.md": build_rule(15, "2024. 1. 1.", "별지1"), "별지2.md": build_rule(20, "2025. 1. 1.", "별지2")},
        {"a.md": OLD, "b.md": build_rule(20, "2026. 1. 1.", seed=1)},
        {"a_2024.md": "", "a_2026.md": ""},
    ],
)
def test_similar_documents_are_not_versions(files):
    assert select_states(files) == ["served", "served"]


@pytest.mark.parametrize(
    "files",
    [
        {"취업규칙_최종.md": build_rule(15), "취업규칙_진짜최종.md": build_rule(20)},
        {"취업규칙.md": build_rule(15), "취업규칙_2026.md": build_rule(20)},
        {"취업규칙.md": OLD, "취업규칙 (1).md": OLD.replace("15일", "1.5일")},
        {"취업규칙_2025.md": NEW, "취업규칙_2026.md": OLD},
        {"취업규칙_백업.md": NEW, "취업규칙.md": OLD},
        {"취업규칙_인사팀.md": OLD, "취업규칙_총무팀.md": NEW},
        {"취업규칙_2024.md": OLD, "취업규칙_2026.md": build_rule(20, "2026. 1. 1.", seed=1)},
        {"당직_2026-03.md": build_policy("당직", 15), "당직_2026-04.md": build_policy("당직", 20)},
    ],
)
def test_where_the_order_is_unclear_both_are_unsettled(files):
    assert select_states(files) == ["unsettled", "unsettled"]


def test_a_clearly_older_version_is_not_unsettled():
    files = {"취업규칙_2024.md": OLD, "취업규칙_2026.md": NEW, "취업규칙_2026_수정.md": NEW.replace("20일", "21일")}
    assert select_states(files) == ["superseded", "unsettled", "unsettled"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            (name, NEW)
            for name in (
                "취업규칙(안).md",
                "취업규칙_안.md",
                "취업규칙 개정안_v2.md",
                "취업규칙_초안_260101.md",
                "취업규칙안.md",
                "신구조문대비표.md",
                "신·구 대조표.md",
                "drafts/취업규칙.md",
                "DRAFT rules.md",
                "rules-draft-2.md",
            )
        ),
        ("b.md", build_rule(title="취업규칙 (안)")),
        ("b.md", "| 현 행 | 개 정 안 |\n|---|---|\n| 연차는 15일이다. | 연차는 20일이다. |"),
    ],
)
def test_a_draft_never_answers(name, text):
    assert select_states({"취업규칙.md": OLD, name: text}) == ["served", "draft"]
    assert select_states({name: text}) == ["draft"]


@pytest.mark.parametrize(
    "name",
    [
        "정보보안",
        "제안 제도",
        "절감 방안",
        "입사 안내",
        "초안 작성 지침",
        "규정안내",
        "Drafting guide",
        "How to review a draft",
        "Plan comparison table",
    ],
)
def test_a_topic_is_not_a_draft_marker(name):
    assert not names.has_draft_marker(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "법\n[시행 2025. 10. 23.] [법률 제1호, 2024. 10. 22.]\n\n부칙\n이 법은 2030년 1월 1일부터 시행한다.",
            "2025-10-23",
        ),
        ("제정 2020. 1. 1.\n개정 2024. 3. 1.\n\n제1조(목적) 글", "2024-03-01"),
        ("부칙\n이 규정은 2020. 1. 1.부터 시행한다.\n\n부칙\n이 규정은 2024. 3. 1.부터 시행한다.", "2024-03-01"),
        ("부칙\n본 규정은 2024년 3월 1일부터 시행한다.\n\n부칙\n본 규정은 2020년 1월 1일부터 시행한다.", "2024-03-01"),
        ("부칙\n이 규정은 2024. 3. 1.부터 시행한다. 다만, 제5조는 2030. 1. 1.부터 시행한다.", "2024-03-01"),
        ("부칙 <제1호, 2024. 10. 22.>\n이 법은 공포 후 1년이 경과한 날부터 시행한다.", "2025-10-23"),
        ("부칙 <2024. 3. 1.>\n이 규정은 공포한 날부터 시행한다.", "2024-03-01"),
        ("부칙 <제7호, 2024. 3. 1.>\n이 규정은 공포한 날부터 시행한다.", "2024-03-01"),
        ("| Owner | HR |\n|---|---|\n| Effective date | March 1, 2024 |", "2024-03-01"),
        ("This policy takes effect on 1 March 2024.", "2024-03-01"),
        ("---\nupdated: 2024-01-05\n---\n**Effective:** 2024-03-01", "2024-03-01"),
        ("Effective March 1, 2024, the mileage rate is 67 cents.", "None"),
        ("제1조(연차) 2024년 3월 1일 이후 입사자는 15일이다.", "None"),
    ],
)
def test_the_stated_date_is_found(text, expected):
    assert str(extract_version_metadata(parse_document("a.md", text.encode())).stated_date) == expected


def test_a_refused_successor_unsettles_and_restores_no_old_version():
    files = {"취업규칙_2024.md": OLD}
    assert select_states(files, ["취업규칙_2026.pdf"]) == ["unsettled"]
    previous = {"취업규칙_2024.md": VersionStatus(state="superseded", alternatives=("2026/a.md",))}
    assert select_states(files, ["2026/a.md"], previous) == select_states(files, ["2026"], previous) == ["superseded"]
    assert select_states(files | {"2026/a.md": ""}, [], previous) == ["superseded", "served"]
    assert select_states(files, [], previous) == ["served"]
    for unrelated_id in (
        "취업규칙_2020.pdf",
        "취업규칙_2024.doc",
        "취업규칙_2030.pdf",
        "취업규칙(안).pdf",
        "복무규정_2026.pdf",
    ):
        assert select_states(files, [unrelated_id]) == ["served"]


DATES = st.dates(date(2000, 1, 1), date(2040, 1, 1))


@given(st.lists(DATES, min_size=1, max_size=12, unique=True), DATES)
def test_exactly_the_version_in_force_is_served(start_dates, today):
    files = {f"취업규칙_v{index}.md": build_rule(index, str(start)) for index, start in enumerate(start_dates)}
    in_force = max((start for start in start_dates if start <= today), default=min(start_dates))
    expected = [
        "served" if start == in_force else "superseded" if start < in_force else "upcoming" for start in start_dates
    ]
    assert select_states(files, today=today) == expected


@given(st.text("0123456789년월일.-_ ()v안구jan", max_size=30))
def test_any_name_parses_to_a_valid_range(name):
    date_range = names.find_date_range(name)
    assert not date_range or date_range.first <= date_range.last


def test_the_comparison_count_is_linear(monkeypatch):
    compared_pairs = []
    monkeypatch.setattr(version_matching, "estimate_similarity", lambda *pair: compared_pairs.append(pair) or 1.0)
    assert (
        select_states(
            {f"취업규칙_v{index}.md": build_rule(index, f"{1800 + index}. 1. 1.") for index in range(200)}
        ).count("served")
        == 1
    )
    assert len(compared_pairs) <= 200 * version_matching.MAX_COMPARISON_COUNT


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("*.PDF", ["a/b.pdf"]),
        ("old", ["old/a.md", "a/old/b.md"]),
        ("old/", ["old/a.md", "a/old/b.md"]),
        ("/old", ["old/a.md"]),
        ("a\\old", ["a/old/b.md"]),
        ("", []),
    ],
)
def test_exclude_patterns(pattern, excluded):
    paths = ["a/b.pdf", "old/a.md", "a/old/b.md", "golden.md"]
    assert [path for path in paths if is_excluded(path, [pattern])] == excluded


PRINTED = """\
제1조(연차) 15일이다.
제1조(연차) 20일이다.
[시행일: 2026. 8. 20.] 제1조
제1조(연차) 25일이다.
[시행일: 2028. 1. 1.] 제1조제2호
[시행일: 2027. 1. 1.] 제1조
제2조(신설) 새 조문이다.
[시행일:2026.8.20] 제2조
제3조(일부) 한 항만 늦다.
[시행일: 2026. 8. 20.] 제3조제2항
"""


@pytest.mark.parametrize(
    ("today", "current_text", "keys", "expired_count"),
    [
        (
            "2026-08-19",
            "15일이다.",
            ["제1조 [2026-08-20 시행 예정]", "제1조 [2027-01-01 시행 예정]", "제2조 [2026-08-20 시행 예정]"],
            0,
        ),
        ("2026-08-20", "20일이다.", ["제1조 [2027-01-01 시행 예정]", "제2조"], 1),
        ("2027-01-01", "25일이다.\n[시행일: 2028. 1. 1.] 제1조제2호", ["제2조"], 2),
        ("2028-01-01", "25일이다.", ["제2조"], 2),
    ],
)
def test_the_printing_in_force_has_the_key(today, current_text, keys, expired_count):
    document = parse_document("a.txt", PRINTED.encode())
    printings = select_printings(document, date.fromisoformat(today))
    assert [section.key for section in printings.current] == ["제1조", *keys, "제3조"]
    assert printings.current[0].text == current_text
    assert printings.upcoming_keys == {key for key in keys if "예정" in key}
    assert [section.key for section in printings.expired] == [
        "제1조 [2026-08-19까지 시행]",
        "제1조 [2026-12-31까지 시행]",
    ][:expired_count]
    assert list(map(str, find_printing_dates(document))) == ["2026-08-20", "2027-01-01", "2028-01-01"]
