"""What the audit reports, on a workspace that is filled without models. The cases are model-written."""

from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from citewell.core.files import compute_digest
from citewell.corpus.documents import ParsedFile
from citewell.corpus.in_force import apply_effective_versions
from citewell.corpus.versions.metadata import extract_version_metadata
from citewell.corpus.workspace import Workspace
from citewell.curation.audit import Auditor
from citewell.readers.documents import parse_document

ANNUAL_LEAVE = "# 취업규칙\n제1조(연차휴가) 1년간 80퍼센트 이상 출근한 직원에게 15일의 연차휴가를 준다."
MEALS = "# Expense policy\n## Meals\nThe meal allowance is $50 per day."

CONFLICTS = [
    {"취업규칙.md": ANNUAL_LEAVE, "핸드북.md": "# 핸드북\n## 연차\n연차는 1년에 12일입니다."},
    {
        "보수규정.md": "# 보수규정\n제1조(식대) 직원에게 월 20만 원의 식대를 지급한다.",
        "복지.md": "# 복지\n## 식비\n식비는 매월 150,000원을 지원합니다.",
    },
    {
        "a.md": "# 인사규정\n제1조(수습) 수습기간은 3개월로 한다.",
        "b.md": "# 입사 가이드\n## 수습\n수습 기간은 6개월입니다.",
    },
    {
        "a.md": "# 복무규정\n제1조(경조휴가) 경조휴가는 다음과 같다.\n1. 본인 결혼: 5일\n2. 자녀 결혼: 1일",
        "b.md": "# 가이드\n## 경조휴가\n- 본인 결혼: 7일\n- 자녀 결혼: 1일",
    },
    {"a.md": MEALS, "b.md": "# Handbook\n## Benefits\nEmployees receive a meal allowance of $40 a day."},
    {
        "a.md": MEALS,
        "b.md": "# Handbook\n## Allowances\n| Allowance | Amount |\n|---|---|\n| Meal | $45 |\n| Phone | $30 |",
    },
    {
        "a.md": "# Leave policy\n## Sick leave\nYou get 10 sick days a year.",
        "b.md": "# Handbook\n## Sick leave\nEmployees are entitled to eight days of sick leave per year.",
    },
    {
        "a.md": "# Leave policy\n## Annual leave\nStaff receive 25 days of annual leave.",
        "b.md": "# Handbook\n## Vacation\nYou earn 20 vacation days each year.",
    },
]
AGREEMENTS = [
    {"취업규칙.md": ANNUAL_LEAVE, "b.md": "# 핸드북\n## 연차\n연차는 최대 25일입니다."},
    {"a.md": "# 복무규정\n제1조(병가) 병가는 연 60일로 한다.", "b.md": "# 가이드\n## 병가\n유급 병가는 연 10일입니다."},
    {"취업규칙.md": ANNUAL_LEAVE, "b.md": "# 핸드북\n## 연차\n연차는 십오 일입니다."},
    {"취업규칙.md": ANNUAL_LEAVE, "b.md": "# 핸드북\n## 연차\n수습 직원의 연차는 11일입니다."},
    {"취업규칙.md": ANNUAL_LEAVE, "b.md": "# 부산공장 핸드북\n## 연차\n연차는 12일입니다."},
    {
        "취업규칙.md": ANNUAL_LEAVE,
        "b.md": "# 핸드북\n## 연차\n취업규칙 제1조에도 불구하고 다음과 같이 한다.\n\n연차는 12일입니다.",
    },
    {"a.md": "# 복무규정\n제1조(병가) 신청은 3일 전까지 한다.\n\n제2조(육아휴직) 신청은 30일 전까지 한다."},
    {
        "a.md": "# 여비규정\n제1조(숙박비) 숙박비는 다음과 같다.\n\n"
        "| 직급 | 숙박비 |\n|---|---|\n| 부장 | 12만 원 |\n| 사원 | 9만 원 |"
    },
    {
        "a.md": "# 보수규정\n제1조(식대) 식대는 월 20만 원으로 한다.",
        "b.md": "# 복지\n## 식대\n식대는 하루 1만 원입니다.",
    },
    {"a.md": MEALS, "b.md": "# Handbook\n## Meals\nThe meal allowance is $70 per day when you travel abroad."},
    {
        "a.md": MEALS,
        "b.md": "# Handbook\nThis handbook applies to employees in Canada.\n"
        "## Meals\nThe meal allowance is $70 per day.",
    },
    {"a.md": MEALS, "b.md": "# Handbook\n## Austin office\n### Meals\nThe meal allowance is $70 per day."},
    {
        "a.md": "# 보안규정\n제1조(벌칙) 다음 각 호의 자에게 30만 원을 부과한다.\n1. 자료를 유출한 자",
        "b.md": "# 주차규정\n제1조(벌칙) 다음 각 호의 자에게 5만 원을 부과한다.\n1. 통로를 막은 자",
    },
    {"a.md": MEALS, "b.md": "# Handbook\n## Meals\nThe meal allowance is €45 per day."},
    {"a.md": MEALS, "b.md": "# Handbook\n## Meals\nThe meal allowance is $70 per day. See [the details](a.md#meals)."},
    {"north/a.md": MEALS, "south/a.md": "# Site guide\n## Meals\nYou receive a meal allowance of $70 a day."},
    {
        "a.md": "# Leave policy\n## Vacation\nYou get three weeks of vacation.",
        "b.md": "# Handbook\n## Vacation\nYou get 15 days of vacation.",
    },
    {"a.md": "# Handbook\n## Overtime\nThe meal allowance is $15.\n## Travel\nThe meal allowance is $50."},
]


@pytest.fixture
def workspace():
    with closing(Workspace(Path("home"))) as instance:
        yield instance


def store_documents(workspace, texts):
    with workspace.transaction():
        for name, text in texts.items():
            document = parse_document(name, text.encode())
            metadata, digest = extract_version_metadata(document), compute_digest(text)
            workspace.documents.save(
                ParsedFile(document=document, metadata=metadata, digest=digest, saved_on=date(2026, 1, 1))
            )
        apply_effective_versions(workspace)
    assert workspace.provisions.count_served()[0] >= len(texts)


@pytest.mark.parametrize("texts", CONFLICTS)
def test_different_quantities_for_one_subject_are_reported(workspace, texts):
    store_documents(workspace, texts)
    [conflict] = Auditor(workspace).get_audit().conflicts
    assert sorted(claim.provision.document for claim in conflict) == sorted(texts)


@pytest.mark.parametrize("texts", AGREEMENTS)
def test_quantities_that_can_both_hold_are_not_reported(workspace, texts):
    store_documents(workspace, texts)
    assert Auditor(workspace).get_audit().conflicts == []


def test_missing_references_are_grouped_and_cached_until_the_text_changes(workspace):
    rules = "# 여비규정\n제1조(숙박비) 숙박비는 별표 2에 따른다.\n\n제2조(운임) 운임은 별표2 및 제9조에 따른다."
    store_documents(workspace, {"여비규정.md": rules})
    auditor = Auditor(workspace)
    audit = auditor.get_audit()
    references = [(reference.label, reference.provision_keys) for reference in audit.missing_references["여비규정.md"]]
    assert references == [("별표 2", ["제1조", "제2조"]), ("제9조", ["제2조"])]
    assert auditor.get_audit() is audit
    store_documents(workspace, {"여비규정 별표 2.md": "# 여비규정 별표 2\n숙박비는 9만 원이다."})
    assert auditor.get_audit().finding_count == 1
