"""Reviewing changed dependencies in the console: the cards, and confirming entries together."""

import re
from dataclasses import replace
from html import unescape

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from support import replace_in_file, run_server

from citewell.curation.console import changes
from citewell.interfaces.web.api import create_app

RULES = """\
# 복무규정

제1조(적용범위) 이 규정은 모든 직원에게 적용한다.

제2조(휴직) ① 휴직은 6개월까지 할 수 있다. 다만, 수습 중에는 할 수 없다.
② 휴직원은 14일 전까지 낸다.

제3조(벽지수당) 벽지수당은 별표 1에 따라 매월 지급한다.

## [별표 1] 벽지수당
울릉 지역은 20만 원으로 한다.
"""
ENTRIES = {
    "length": ("휴직 기간은?", "6개월까지입니다.", {"quote": "휴직은 6개월까지"}),
    "notice": ("휴직원은 언제 내나요?", "14일 전까지 냅니다.", {"quote": "14일 전까지 낸다"}),
    "unquoted": ("휴직할 수 있나요?", "할 수 있습니다.", {"provision": "제2조"}),
    "remote": ("벽지수당은 언제 나오나요?", "매월 나옵니다.", {"quote": "매월 지급한다"}),
}
LABELLED_QUESTION = "얼마나 오래 쉴 수 있어요"
SCOPE_EDIT = "모든 직원에게", "정규 직원에게"
ANNEX_EDIT = "20만 원", "25만 원"
TIMEOUT_MS = 120_000


@pytest.fixture
def amend_rules(citewell, documents_directory):
    """Add the rules with their entries and a golden row, and return a function that edits and syncs them."""
    (file := documents_directory / "복무규정.md").write_text(RULES, "utf-8")
    citewell.sync()
    citewell.bank.add(
        {"id": entry_id, "questions": [question], "answer": answer, "sources": [{"document": file.name, **source}]}
        for entry_id, (question, answer, source) in ENTRIES.items()
    )
    citewell.golden.judge(LABELLED_QUESTION, "length")

    def amend(*edits):
        for old, new in edits:
            replace_in_file(file, old, new)
        citewell.sync()

    return amend


@pytest.fixture
def client(citewell):
    with TestClient(create_app(citewell), base_url="http://127.0.0.1/console/") as instance:
        yield instance


def list_queue(citewell):
    return [
        (item.group, item.change.kind if item.change else item.entry_id)
        for item in citewell.curation.queue.list_items()
    ]


def list_live_ids(citewell):
    return [item.entry.id for item in citewell.curation.inventory.list_entries() if item.state == "live"]


def get_change_card(client, index=0):
    key = re.findall(r'data-change="(\w+)"', client.get("/../console").text)[index]
    return client.get("card", params={"kind": "change", "change": key}).text


def parse_form(card):
    fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', card))
    return fields | {"entries": list(map(unescape, re.findall(r'name="entries" value="(.*?)"', card)))}


def confirm_change(client, **overrides):
    return client.post("confirm-change", data=parse_form(get_change_card(client)) | overrides)


def undo_verdict(client, response):
    return client.post("undo", data={"verdict_id": response.json()["undo"]})


def test_entry_and_row_cards_show_the_changed_dependency(client, amend_rules):
    amend_rules(SCOPE_EDIT, ("제3조(", "제4조(특례) 제2조에도 불구하고 임원은 휴직할 수 없다.\n\n제3조("))
    amend_rules((RULES[RULES.index("## [별표") :], ""))
    for parameters in ({"kind": "entry", "entry": "length"}, {"kind": "question", "question": LABELLED_QUESTION}):
        card = client.get("card", params=parameters).text
        assert "Whom or what it applies to changed" in card
        assert "<del>모든</del>" in card
        assert re.search(
            "A new provision overrides it.*임원은.*Its own text is unchanged.*6개월까지 할", card, re.DOTALL
        )
    assert "referred to is gone" in client.get("card", params={"kind": "entry", "entry": "remote"}).text


def test_ticked_entries_and_their_rows_are_confirmed_and_undone_together(client, citewell, amend_rules):
    amend_rules(SCOPE_EDIT)
    assert list_queue(citewell) == [("changed", "scope")]
    response = confirm_change(client, entries=["length", "notice", "remote", "unknown"])
    assert (list_live_ids(citewell), citewell.golden.stale()) == (["length", "notice", "remote"], [])
    assert citewell.ask(ENTRIES["length"][0]).entry == "length"
    assert list_queue(citewell) == [("dead", "unquoted")]
    assert undo_verdict(client, response).status_code == 200
    assert (citewell.ask(ENTRIES["length"][0]).entry, len(citewell.golden.stale())) == (None, 1)
    assert (list_live_ids(citewell), list_queue(citewell)) == ([], [("changed", "scope")])

    confirm_change(client, entries=[])
    assert [group for group, _ in list_queue(citewell)] == ["dead"] * len(ENTRIES) + ["stale"]


def test_entry_behind_two_changes_is_live_only_after_both(client, citewell, amend_rules):
    amend_rules(SCOPE_EDIT, ANNEX_EDIT)
    assert "Other changes to review before it is used again: 1" in get_change_card(client)
    first_response = confirm_change(client)
    assert (list_live_ids(citewell), list_queue(citewell)) == (
        ["length", "notice", "unquoted"],
        [("changed", "reference")],
    )
    second_response = confirm_change(client)
    assert "remote" in list_live_ids(citewell)
    assert undo_verdict(client, first_response).status_code == 422
    undo_verdict(client, second_response)
    assert list_queue(citewell) == [("changed", "reference")]
    amend_rules(("정규 직원에게", "본사 직원에게"))
    client.post("confirm-change", data=parse_form(get_change_card(client, 1)))
    assert list_live_ids(citewell) == []


@pytest.mark.parametrize("edit", [("정규 직원", "본사 직원"), ANNEX_EDIT, ("14일", "7일")])
def test_verdict_is_refused_after_any_text_has_changed(client, citewell, amend_rules, edit):
    amend_rules(SCOPE_EDIT)
    form = parse_form(get_change_card(client))
    amend_rules(edit)
    assert (client.post("confirm-change", data=form).status_code, list_live_ids(citewell)) == (409, [])


def test_edit_to_another_paragraph_batches_only_unchanged_sentences(client, citewell, amend_rules):
    amend_rules(("14일 전까지 낸다", "14일 전까지 낸다. 다만, 급하면 나중에 낸다"))
    assert list_queue(citewell) == [("changed", "text"), ("dead", "notice"), ("dead", "unquoted")]
    assert re.search("Its own sentences are unchanged.*6개월까지.*\n다만, 수습", get_change_card(client))
    confirm_change(client, entries=list(ENTRIES))
    assert (list_live_ids(citewell), citewell.golden.stale()) == (["length", "remote"], [])


def test_entry_whose_figure_is_gone_is_not_confirmed(client, citewell, amend_rules):
    with citewell.publisher.transaction():
        entry = citewell.workspace.entries.get("length")
        citewell.workspace.entries.put("length", replace(entry, answer="14일 전에 내면 6개월까지입니다."))
    amend_rules(("14일", "7일"), SCOPE_EDIT)
    confirm_change(client, entries=list(ENTRIES))
    assert list_live_ids(citewell) == ["remote"]
    assert "14일</p>" in client.get("card", params={"kind": "entry", "entry": "length"}).text


def test_hundreds_of_entries_take_one_publish(client, citewell, amend_rules, monkeypatch):
    monkeypatch.setattr(changes, "MAX_BATCH_ENTRIES", 300)
    amend_rules(SCOPE_EDIT)
    with citewell.publisher.transaction():
        entry = citewell.workspace.entries.get("length")
        for index in range(300):
            citewell.workspace.entries.put(f"e{index}", replace(entry, id=f"e{index}", questions=(f"휴직 {index}",)))
    manifests, save_manifest = [], citewell.publisher.store.save_manifest

    def record_manifest(manifest, **options):
        manifests.append(manifest)
        save_manifest(manifest, **options)

    monkeypatch.setattr(citewell.publisher.store, "save_manifest", record_manifest)
    monkeypatch.setattr(citewell.publisher, "complete_build", lambda: 0)
    assert confirm_change(client).json()["confirmed_count"] == 300
    assert len({manifest.state for manifest in manifests}) == 1
    assert len(parse_form(get_change_card(client))["entries"]) == len(ENTRIES)


def test_curator_confirms_a_change_and_opens_the_audit_by_keyboard(browser, citewell, amend_rules):
    amend_rules(SCOPE_EDIT, ("제3조(", "제4조(이사비) 이사비는 별표 3에 따른다.\n\n제3조("))
    with run_server() as base_url, browser.new_page(base_url=base_url, locale="ko-KR") as page:

        def press_keys(*keys):
            expect(page.locator("#review:not([aria-busy]) .card")).to_be_visible(timeout=TIMEOUT_MS)
            for key in keys:
                page.keyboard.press(key)

        page.goto("/console")
        press_keys("t", "t", "ArrowDown", "ArrowDown", "Space", "ArrowDown", "Enter", "Enter")
        expect(page.locator("[data-checked-count]")).to_have_text("3")
        press_keys("y")
        expect(page.locator("#dead li")).to_have_text([ENTRIES["notice"][0]], timeout=TIMEOUT_MS)
        expect(page.locator("#card .change")).to_contain_text("적용 대상이나 범위가 바뀌었습니다")
        press_keys("z")
        expect(page.locator("[data-checked-count]")).to_have_text("4", timeout=TIMEOUT_MS)
        page.goto("/console/dashboard")
        expect(page.locator("#audit-summary")).to_contain_text("1건", timeout=TIMEOUT_MS)
        page.get_by_role("link", name="문서 점검").press("Enter")
        expect(page.locator("#missing li")).to_contain_text("별표 3")
