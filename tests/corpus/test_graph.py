"""Which changes reach a provision's fingerprint. The cases are model-written."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell.core.records import Provision
from citewell.corpus.graph.dependencies import build_graph
from citewell.readers.documents import parse_document
from citewell.text.normalization import compute_revision

RULES = """\
# 주식회사 가람 복무규정

## 제1장 총칙
제1조(목적) 이 규정은 직원의 복무에 관한 사항을 정한다.

제2조(적용범위) ① 이 규정은 모든 직원에게 적용한다.
② 파견 직원에 대해서는 파견 계약에 따른다.

제3조(정의) 이 규정에서 쓰는 용어의 뜻은 다음과 같다.
1. "부양가족"이란 다음 각 목의 사람을 말한다.
가. 배우자
나. 만 19세 미만의 자녀
2. "야간"이란 오후 10시부터 오전 6시까지를 말한다.

## 제2장 수당
이 장의 수당은 재직 중인 직원에게 지급한다.

제4조(가족수당) 부양가족 1명마다 월 4만 원을 지급한다.

제5조(교대수당) ① 교대조에 편성된 직원(이하 "교대직원"이라 한다)에게 월 9만 원을 지급한다.
② 교대조는 공장장이 편성한다.

제6조(통근버스) 교대직원은 통근버스를 무료로 이용한다.

제7조(기숙사) 제5조제1항에 해당하는 직원은 기숙사에 입주할 수 있다.

제8조(벽지수당) 벽지수당의 금액은 [별표 1]과 같다.

제9조(이사비) 제8조의 수당을 받는 직원에게 이사비 50만 원을 지급한다.

## 제3장 휴가
제10조(포상휴가) 「인사규정」 제2조 및 제3조에 따른 수상자에게 3일의 휴가를 준다.

제11조(하계휴가) 직원에게 해마다 4일의 하계휴가를 준다.

제12조(경조휴가) 경조휴가의 일수는 별표 2에 따른다.

제13조(준용) 임원에게는 제10조부터 제12조까지를 준용한다.

## [별표 1] 벽지수당
| 지역 | 금액 |
|---|---|
| 울릉 | 20만 원 |
"""
PERSONNEL = """\
# 인사규정
제1조(채용) 채용은 공개경쟁으로 한다.

제2조(정기포상) 정기포상은 해마다 10명에게 준다.

제3조(특별포상) 특별포상은 대표이사가 정한다.
"""
HANDBOOK = """\
# Staff Handbook 2026

Welcome to the team! This handbook applies to all employees in Canada.

Last updated: May 4, 2026

## 1. Glossary
| Term | Meaning |
|---|---|
| Dependant | A spouse, or a child under 21 |
| Core hours | 10 am to 3 pm |

## 2. Pay
### 2.1 On-call pay
Engineers on call receive $200 a week.

### 2.2 Call-outs
Anyone who is paid under section 2.1 may claim a taxi home.

## 3. Benefits
### Dental plan
The plan covers you and your dependants up to $900 a year.

### Relocation
The limits in Appendix B apply to each move.

### Lunch
Lunch is free on office days. For guests, see Visitors.

### Hotels
Book a hotel within [the nightly limits](finance/rates.md#hotel-limits).

## 4. Visitors
Register a visitor one day ahead.

## Appendix A: Offices
Toronto and Halifax.

## Appendix B: Relocation limits
Up to $5,000.
"""
RATES = "# Rates\n\n## Hotel limits\n$180 a night.\n\n## Mileage\n60 cents a kilometre.\n"
FILES = {
    "복무규정.md": RULES,
    "인사규정.md": PERSONNEL,
    "복무규정_별표2.md": "| 사유 | 일수 |\n|---|---|\n| 결혼 | 5 |",
    "handbook.md": HANDBOOK,
    "finance/rates.md": RATES,
}


def build_nodes(files):
    """Map each provision's title to its node."""
    documents = [parse_document(name, text.encode()) for name, text in files.items()]
    sections = [(document, section) for document in documents for section in document.sections]
    provisions = [
        Provision(
            id=index,
            document=document.id,
            document_title=document.title,
            provision=section.key,
            title=section.title,
            headings=section.headings,
            text=section.text,
            revision=compute_revision(section.title, section.text),
            revised=date(2026, 1, 1),
            number=section.number,
        )
        for index, (document, section) in enumerate(sections, 1)
    ]
    titled_ids = {document.id for document in documents if document.has_title}
    graph = build_graph(provisions, {document.id: document.links for document in documents}, titled_ids)
    return {provision.title: graph[provision.id] for provision in reversed(provisions)}


def replace_text(*replacements):
    files = dict(FILES)
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert any(old in text for text in files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
    return files


def append_text(name, text):
    return FILES | {name: f"{FILES.get(name, '')}\n{text}\n"}


def insert_article(text):
    return replace_text("## [별표 1]", f"{text}\n\n## [별표 1]")


CHANGES = {
    "sub-item of a definition": ("가족수당", replace_text("만 19세", "만 15세")),
    "abbreviation": ("통근버스", replace_text("교대조에 편성된", "3교대조에 편성된 정규")),
    "cited paragraph": ("기숙사", replace_text("월 9만 원", "월 7만 원")),
    "annex": ("벽지수당", replace_text("20만 원", "10만 원")),
    "annex behind a cited article": ("이사비", replace_text("| 울릉 |", "| 제주 |")),
    "annex in its own file": ("경조휴가", replace_text("| 결혼 | 5 |", "| 결혼 | 3 |")),
    "annex file removed": ("경조휴가", {name: text for name, text in FILES.items() if "별표2" not in name}),
    "second article of a list in another file": ("포상휴가", replace_text("대표이사가", "이사회가")),
    "inside a range": ("준용", replace_text("4일의 하계", "2일의 하계")),
    "scope clause": ("하계휴가", replace_text("모든 직원에게", "정규직 직원에게")),
    "scope clause without a verb of scope": ("하계휴가", replace_text("파견 직원에 대해서는", "파견 직원과 인턴은")),
    "new exclusion article": ("하계휴가", insert_article("제14조(적용 제외) 이 규정은 인턴에게 적용하지 않는다.")),
    "chapter opening": ("가족수당", replace_text("재직 중인", "1년 이상 재직한")),
    "chapter heading": ("하계휴가", replace_text("제3장 휴가", "제3장 관리직의 휴가")),
    "special rule": ("하계휴가", insert_article("제14조(특례) 제11조의 규정에 불구하고 생산직은 2일로 한다.")),
    "disapplied chapter": ("가족수당", insert_article("제14조(수습) 수습 직원에게는 제2장을 적용하지 아니한다.")),
    "special rule by title": ("하계휴가", insert_article("제14조(특례) 2027년에는 한시적으로 하계휴가를 2일로 한다.")),
    "override from another rule": (
        "하계휴가",
        append_text("인사규정.md", "제4조(임원) 복무규정 제11조에도 불구하고 7일로 한다."),
    ),
    "addendum by title": ("가족수당", append_text("복무규정.md", "## 부칙 <2026. 9. 1.>\n가족수당은 지급을 중단한다.")),
    "addendum repeals the rule": ("가족수당", append_text("복무규정.md", "## 부칙 <2026. 9. 1.>\n이 규정은 폐지한다.")),
    "another rule repeals it": ("가족수당", append_text("인사규정.md", "## 부칙\n제2조(폐지) 복무규정은 폐지한다.")),
    "notice by title": ("통근버스", append_text("공지/0901.md", "# 운행 안내\n9월부터 통근버스 운행을 중단합니다.")),
    "notice with the number apart": (
        "기숙사",
        append_text("공지/0902.md", "# 복무규정 변경\n제7조는 신입에게만 적용합니다."),
    ),
    "undeclared notice": (
        "가족수당",
        append_text("2027 임금협상 결과.md", "복무규정 제4조의 수당을 월 5만 원으로 인상합니다."),
    ),
    "agreement by title": ("가족수당", append_text("노사 협의 결과.md", "1. 가족수당은 7월부터 폐지한다.")),
    "exclusion by title": (
        "Dental plan",
        append_text("handbook.md", "## Interns\nThe dental plan does not apply to interns."),
    ),
    "glossary row": ("Dental plan", replace_text("under 21", "under 18")),
    "subsection": ("Call-outs", replace_text("Engineers on call", "Senior engineers on call")),
    "appendix": ("Relocation", replace_text("$5,000", "$3,000")),
    "section by title": ("Lunch", replace_text("one day ahead", "one week ahead")),
    "link": ("Hotels", replace_text("$180", "$150")),
    "scope sentence in the opening": ("Lunch", replace_text("all employees in Canada", "managers in Canada")),
    "status line": ("Lunch", replace_text("Last updated", "Status: under review, not in force\n\nLast updated")),
    "document title": ("Lunch", replace_text("# Staff Handbook", "# Executive Handbook")),
    "notwithstanding": ("On-call pay", append_text("handbook.md", "## Interns\nDespite Section 2.1, interns get $50.")),
    "suspension by title": ("Dental plan", append_text("handbook.md", "## Savings\nThe dental plan is suspended.")),
    "memo by title": ("Dental plan", append_text("memos/june.md", "# Memo\nFrom July the dental plan will be $500.")),
    "memo by number": ("On-call pay", append_text("memos/may.md", "Section 2.1 of the Staff Handbook now pays $250.")),
    "newer policy replaces a section": (
        "Relocation",
        append_text("moving.md", "# Moving Policy\nThis policy replaces the Relocation section of the Staff Handbook."),
    ),
}
HARMLESS_EDITS = {
    "routine replacement": ("Dental plan", append_text("tips.md", "Dental plan cards are replaced every 4 years.")),
    "unused definition": ("가족수당", replace_text("오후 10시", "오후 9시")),
    "other paragraph of a cited article": ("기숙사", replace_text("공장장이", "부장이")),
    "uncited article of a cited file": ("포상휴가", replace_text("공개경쟁", "서류전형")),
    "purpose": ("하계휴가", replace_text("복무에 관한", "복무와 수당에 관한")),
    "other chapter's opening": ("하계휴가", replace_text("재직 중인", "1년 이상 재직한")),
    "definitions renumbered": (
        "가족수당",
        replace_text('1. "부양', '1. "본사"란 서울 사무소를 말한다.\n2. "부양', '2. "야간', '3. "야간'),
    ),
    "articles renumbered": ("이사비", replace_text("제8조", "제18조", "제9조", "제19조")),
    "annex renumbered": ("벽지수당", replace_text("별표 1", "별표 3")),
    "article of another file renumbered": (
        "포상휴가",
        replace_text("제3조(특별", "제5조(특별", "및 제3조", "및 제5조"),
    ),
    "amendment note on a dependency": (
        "기숙사",
        replace_text("9만 원을 지급한다.", "9만 원을 지급한다. <개정 2026. 9. 1.>"),
    ),
    "override of another article": (
        "가족수당",
        insert_article("제14조(특례) 제11조에도 불구하고 생산직은 2일로 한다."),
    ),
    "article that only cites it": ("하계휴가", insert_article("제14조(신청) 제11조의 휴가는 전날까지 신청한다.")),
    "commencement": (
        "가족수당",
        append_text("복무규정.md", "## 부칙 <2026. 9. 1.>\n이 규정은 2026년 9월 1일부터 시행한다."),
    ),
    "same number in another rule": (
        "가족수당",
        append_text("인사규정.md", "제5조(특례) 제4조에도 불구하고 따로 정한다."),
    ),
    "unrelated notice": ("가족수당", append_text("공지/0901.md", "# 운행 안내\n9월부터 통근버스 운행을 중단합니다.")),
    "moved file": ("포상휴가", {name.replace("인사규정", "hr/인사규정_최종"): text for name, text in FILES.items()}),
    "unused glossary row": ("Dental plan", replace_text("10 am", "11 am")),
    "other appendix": ("Relocation", replace_text("Halifax", "Regina")),
    "other section behind a link": ("Hotels", replace_text("60 cents", "70 cents")),
    "welcome": ("Lunch", replace_text("Welcome to the team!", "We are glad to have you!")),
    "date and year": ("Lunch", replace_text("May 4, 2026", "June 1, 2027", "Handbook 2026", "Handbook 2027")),
    "sections renumbered": ("Call-outs", replace_text("2. Pay", "5. Pay", "2.1", "5.1", "2.2", "5.2")),
    "social memo": ("Lunch", append_text("memos/party.md", "# Memo\nJoin us for lunch on Friday.")),
}


@pytest.mark.parametrize(("title", "files"), CHANGES.values(), ids=CHANGES)
def test_a_change_to_a_dependency_changes_the_fingerprint(title, files):
    assert build_nodes(files)[title].fingerprint != build_nodes(FILES)[title].fingerprint


@pytest.mark.parametrize(("title", "files"), HARMLESS_EDITS.values(), ids=HARMLESS_EDITS)
def test_a_harmless_edit_keeps_the_fingerprint(title, files):
    assert build_nodes(files)[title].fingerprint == build_nodes(FILES)[title].fingerprint


def test_pointing_a_reference_at_another_article_changes_the_fingerprint():
    assert build_nodes(replace_text("제8조의 수당", "제4조의 수당"))["이사비"] != build_nodes(FILES)["이사비"]


def test_missing_targets_are_listed_but_other_statutes_are_not():
    text = "제14조(교육) 별표 9와 제99조, 「근로기준법」 제60조에 따른다."
    links = build_nodes(insert_article(text))["교육"].links
    assert (links.annexes, links.missing_articles) == ((("별표 9", ()),), ("제99조",))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Rates are in Schedule 9.", ["Schedule 9"]), ("Schedule 30 minutes. Then schedule 1-on-1s.", [])],
)
def test_a_verb_is_not_a_missing_schedule(text, expected):
    links = build_nodes(append_text("handbook.md", f"## Coaching\n{text}"))["Coaching"].links
    assert [label for label, _ in links.annexes] == expected


@given(st.permutations(list(FILES)))
def test_the_order_of_files_does_not_matter(names):
    expected = {title: node.fingerprint for title, node in build_nodes(FILES).items()}
    assert {title: node.fingerprint for title, node in build_nodes({n: FILES[n] for n in names}).items()} == expected


FRAGMENTS = [
    "제1조",
    "(",
    ")",
    "부터 ",
    "별표 ",
    "1",
    "에도 불구하고 ",
    '"',
    "란 ",
    "\n",
    "① ",
    "Section ",
    " of the ",
    "「",
    "」",
    "전조 ",
    "같은 조 제1항",
    "이하 ",
    "[a](#b)",
    "\n## ",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_any_text_gives_a_graph(text):
    nodes = build_nodes({"a.md": f"제1조(가) 본문\n\n{text}", "공지.md": text})
    assert all(node.fingerprint for node in nodes.values())
