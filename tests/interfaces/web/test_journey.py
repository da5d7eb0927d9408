"""End to end: a curator uses only the console, in Chromium against a real server."""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import EXAMPLES, run_server

from citewell.curation.rows.sheets import read_workbook_sheets

MARKUP = "<img src=x onerror=document.title='run'>"
RULES_FILE = EXAMPLES / "handbook/취업규칙.md"
SICK_LEAVE_QUESTION = "병가는 1년에 며칠까지 쓸 수 있나요?"
TIMEOUT_MS = 120_000


@pytest.fixture
def page(browser):
    with run_server(env=os.environ | {"CITEWELL_HOME": "home"}) as base_url:
        page = browser.new_page(base_url=base_url, locale="ko-KR")
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
        page.close()
    assert errors == []


def create_file_payload(name, text):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": text.encode()}


def upload_files(page, form_id, files):
    expect(page.locator(f"#{form_id}")).to_be_attached(timeout=TIMEOUT_MS)
    page.wait_for_load_state()  # page.js must be listening before the files are chosen
    with page.expect_navigation(timeout=TIMEOUT_MS):
        page.locator(f"#{form_id} [type=file]").set_input_files(files)


def press_shortcut(page, code, key):
    """Dispatch the event that a browser sends while a Korean IME is on."""
    expect(page.locator("#review:not([aria-busy]) .card")).to_be_visible(timeout=TIMEOUT_MS)
    page.locator("#card").dispatch_event("keydown", {"code": code, "key": key})


def ask_question(page, question):
    page.goto("/")
    page.get_by_role("textbox").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".feedback").first).to_be_visible(timeout=TIMEOUT_MS)


def locate_pending_items(page, group):
    return page.locator(f"#{group} li:not(.done)")


def test_setup_calibration_and_amendment_from_an_empty_workspace(page):
    page.goto("/")
    page.get_by_role("link", name="문서 올리기").click()
    handbook = [create_file_payload(file.name, file.read_text("utf-8")) for file in RULES_FILE.parent.iterdir()]
    upload_files(
        page,
        "upload",
        [
            *handbook,
            create_file_payload("badges.txt", f"Badges must be worn. {MARKUP}"),
            create_file_payload("tool.exe", "MZ"),
        ],
    )
    expect(page.locator("#documents .served")).to_have_count(3)
    expect(page.locator(".report")).to_contain_text("tool.exe 올리지 못함: 지원하지 않는 형식입니다.")
    page.get_by_role("link", name="검토", exact=True).click()
    expect(page.locator(".steps .done")).to_have_count(1)

    page.get_by_role("link", name="FAQ 파일 가져오기").click()
    upload_files(page, "import-bank", EXAMPLES / "bank.jsonl")
    upload_files(
        page,
        "import-bank",
        create_file_payload("faq.csv", f"질문,답변\n=Badges? {MARKUP},@all: badges must be worn.\n"),
    )
    page.get_by_role("link", name="검토하러 가기").click()
    expect(page.locator("#card h2")).to_contain_text(MARKUP)
    expect(page.locator("#card .provision")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator("#gate progress")).to_be_visible(timeout=TIMEOUT_MS)  # calibration runs in the background
    press_shortcut(page, "KeyY", "ㅛ")
    expect(page.locator("#finished")).to_be_visible()

    page.goto("/console/bank")
    with page.expect_download() as download:
        page.locator("#import-bank").get_by_role("link", name="XLSX").click()
    download.value.save_as("bank.xlsx")
    assert f"=Badges? {MARKUP}" in [
        cells[1] for grid in read_workbook_sheets(Path("bank.xlsx")).values() for _, cells in grid
    ]
    assert ",'@all: badges" in page.request.get("/console/export?table=bank&extension=csv").text()
    upload_files(page, "import-golden", EXAMPLES / "golden.jsonl")
    page.goto("/console")
    expect(page.locator("#gate.open:not([aria-busy])")).to_contain_text("즉시 답변 켜짐", timeout=TIMEOUT_MS)
    expect(page.locator("#finished")).to_be_visible()
    ask_question(page, SICK_LEAVE_QUESTION)
    expect(page.locator(".answer")).to_contain_text("30일")

    page.goto("/console/documents")
    upload_files(
        page,
        "upload",
        create_file_payload(
            RULES_FILE.name, RULES_FILE.read_text("utf-8").replace("연간 30일까지 병가", "연간 45일까지 병가")
        ),
    )
    expect(page.locator("#amendments ins")).to_have_text("45")
    ask_question(page, SICK_LEAVE_QUESTION)
    expect(page.locator(".badge")).to_have_count(0)

    page.get_by_role("link", name="관리").click()
    golden_rows = map(json.loads, (EXAMPLES / "golden.jsonl").read_text("utf-8").splitlines())
    stale_questions = {row["question"] for row in golden_rows if row["entry"] == "sick-leave-days"}
    assert set(locate_pending_items(page, "stale").all_inner_texts()) == stale_questions
    assert page.locator("li[data-kind]:not([data-group=sample])").count() == len(stale_questions) + 2
    expect(page.locator("#card del")).to_have_text("30")
    expect(page.locator("#card .unchanged")).to_contain_text("진단서")
    press_shortcut(page, "KeyY", "ㅛ")  # the certificate's answer still holds, and its labels with it
    expect(locate_pending_items(page, "changed")).to_have_count(0, timeout=TIMEOUT_MS)
    assert set(locate_pending_items(page, "stale").all_inner_texts()) == stale_questions
    press_shortcut(page, "KeyR", "ㄱ")
    expect(locate_pending_items(page, "dead")).to_have_count(0)
    press_shortcut(page, "KeyZ", "ㅋ")
    expect(locate_pending_items(page, "dead")).to_have_count(1, timeout=TIMEOUT_MS)
    expect(page.locator("#review:not([aria-busy])")).to_be_visible()
    expect(page.locator("#card .notice")).to_contain_text("없는 숫자가 답변에 있습니다: 30일")
    page.keyboard.press("e")
    page.keyboard.press("Control+a")
    page.keyboard.type("연간 45일까지 병가를 쓸 수 있습니다. yes")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".suggestion")).to_be_visible(timeout=TIMEOUT_MS)
    for remaining_count in reversed(range(len(stale_questions))):
        press_shortcut(page, "KeyY", "ㅛ")
        expect(locate_pending_items(page, "stale")).to_have_count(remaining_count)
    expect(page.locator("#gate.open:not([aria-busy])")).to_be_visible(timeout=TIMEOUT_MS)
    ask_question(page, SICK_LEAVE_QUESTION)
    expect(page.locator(".answer")).to_have_text("연간 45일까지 병가를 쓸 수 있습니다. yes")

    page.get_by_role("button", name="도움 안 됐어요").click()
    expect(page.get_by_role("status")).to_contain_text("고맙습니다")
    page.goto("/console")
    expect(page.locator("li[data-kind]:not([data-group=sample])")).to_have_text([SICK_LEAVE_QUESTION])
    expect(page.locator("#reason")).to_contain_text("도움이 안 됐다고 함")

    page.goto("/console/documents")
    page.on("dialog", lambda dialog: dialog.accept())
    for name in (RULES_FILE.name, "employee-handbook.md"):
        with page.expect_navigation(timeout=TIMEOUT_MS):
            page.locator("#documents li", has_text=name).get_by_role("button").click()
    page.goto("/console/dashboard")
    lapsed_labels = re.compile(r"판정 \d{3}건이 근거에서 빠졌습니다")
    expect(page.locator("#gate.closed")).to_contain_text(lapsed_labels, timeout=TIMEOUT_MS)
    page.get_by_role("button", name="English").click()
    expect(page.locator("#gate")).to_contain_text("Turned off:")
