"""The chat page in a real Chromium, against a real server."""

import json
import os
import threading

import pytest
from playwright.sync_api import expect
from support import HANDBOOK, RULES, SICK_LEAVE, replace_in_file, run_cli, run_server, write_rows

MARKUP = "<img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("documents")
    (directory / "규칙.md").write_text(RULES, "utf-8")
    (directory / "handbook.md").write_text(HANDBOOK, "utf-8")
    (directory / "badges.txt").write_text(f"Badges must be worn in the office. {MARKUP}")
    cities = "".join(f"| Town number {index} | {index} dollars |\n" for index in range(40))
    (directory / "meals.md").write_text(
        f"# Meal allowance\n\n| City | Allowance |\n|---|---|\n{cities}| Zurich | 95 dollars |\n"
    )
    environment = os.environ | {"CITEWELL_HOME": str(tmp_path_factory.mktemp("home"))}
    with run_server(directory, env=environment) as address:
        yield address, directory, environment


@pytest.fixture
def page(browser, site):
    phone = browser.new_page(locale="ko-KR", viewport={"width": 360, "height": 700})
    errors = []
    phone.on("pageerror", lambda error: errors.append(error))
    phone.goto(site[0])
    yield phone
    phone.close()
    assert errors == []


def ask_question(page, question):
    page.get_by_role("textbox").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".waiting")).to_have_count(0)


def test_by_keyboard_a_citation_opens_its_provision_with_the_quote_marked(page):
    expect(page.get_by_role("textbox")).to_be_focused()
    ask_question(page, "병가 며칠 쓸 수 있어요?")
    citation = page.get_by_role("button", name="취업규칙 제2조 (병가)")
    for _ in range(page.locator(".reply :is(button, summary)").count()):
        page.keyboard.press("Shift+Tab")
    expect(citation).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("dialog mark")).to_contain_text("60일")
    page.keyboard.press("Escape")
    expect(citation).to_be_focused()


def test_a_table_is_a_table_and_fits_a_phone(page):
    ask_question(page, "부장 출장 숙박비")
    expect(page.get_by_role("columnheader", name="직급")).to_be_visible()
    assert page.evaluate("document.querySelector('main').scrollWidth") <= 360


def test_rows_after_a_gap_are_no_header(page):
    ask_question(page, "What is the meal allowance in Zurich?")
    expect(page.get_by_role("cell", name="…").first).to_be_visible()
    expect(page.locator("blockquote").first.locator("th")).to_have_text(["City", "Allowance"])


def test_a_citation_gives_its_page(page):
    def add_page_number(route):
        route.fulfill(body=route.fetch().text().replace('"page":null', '"page":7'))

    page.route("**/api/ask/stream", add_page_number)
    ask_question(page, "병가 며칠 쓸 수 있어요?")
    expect(page.locator(".origin").first).to_contain_text("규칙.md · 7쪽 · 기준일")


@pytest.mark.parametrize(("status", "expected_text"), [(429, "너무 잦습니다"), (503, "바쁘거나")])
def test_a_refusal_is_explained(page, status, expected_text):
    page.route("**/api/ask/stream", lambda route: route.fulfill(status=status, json={"detail": "No"}))
    ask_question(page, "병가")
    expect(page.get_by_role("alert")).to_contain_text(expected_text)


def test_the_language_switches_and_is_remembered(page):
    expect(page.get_by_role("button", name="질문")).to_be_visible()
    page.get_by_role("button", name="English").click()
    page.reload()
    expect(page.get_by_role("button", name="Ask")).to_be_visible()


def test_a_language_switch_keeps_and_translates_the_conversation(page):
    ask_question(page, "병가 며칠 쓸 수 있어요?")
    page.get_by_role("button", name="English").click()
    expect(page.locator(".origin").first).to_contain_text("규칙.md · As of")
    expect(page.get_by_placeholder("Your question")).to_be_visible()


def test_markup_stays_text(page):
    ask_question(page, f"Must badges be worn in the office? {MARKUP}")
    expect(page.locator("blockquote").first).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_an_over_long_question_is_explained_and_kept(page):
    ask_question(page, "가" * 2001)
    expect(page.get_by_role("alert")).to_contain_text("2,000자")
    expect(page.get_by_role("textbox")).to_have_value("가" * 2001)


def test_an_old_answers_citation_says_that_the_provision_changed(page, site):
    _, directory, environment = site
    ask_question(page, "How many days can I work from home?")
    replace_in_file(directory / "handbook.md", "three", "two")
    run_cli("sync", env=environment)
    page.locator(".citation").first.click()
    expect(page.locator("dialog")).to_contain_text("바뀌었습니다")
    expect(page.locator("dialog")).to_contain_text("two days")


def test_an_instant_answer_shows_its_question_and_can_be_turned_down(page, site):
    run_cli("bank", "import", write_rows("bank.jsonl", [SICK_LEAVE]), env=site[2])
    ask_question(page, "아프면 얼마나 쉬어요")
    expect(page.locator(".label")).to_have_text("검증된 답변병가는 며칠인가요?")
    expect(page.locator(".answer")).to_have_text(SICK_LEAVE["answer"])
    page.get_by_role("button", name="제가 물은 내용이 아니에요").click()
    expect(page.locator("article").last.locator("details")).to_be_visible()
    expect(page.locator(".badge")).to_have_count(1)
    assert "not what I asked" in run_cli("golden", "candidates", env=site[2]).stdout

    ask_question(page, "병가는 며칠인가요 궁금해요")
    page.locator("summary").last.click()
    expect(page.get_by_role("cell", name="즉시 답변이 꺼져 있음")).to_be_visible()
    page.get_by_role("button", name="병가는 며칠인가요?").click()
    expect(page.locator(".badge")).to_have_count(2)


def test_the_written_answer_joins_the_quotes(browser, citewell, chat_server):
    writer_release = threading.Event()
    chat_server.responders["Draft"] = lambda _: (
        writer_release.wait(20) and {"sentences": [{"text": "Three days.", "sources": [1]}]}
    )
    with run_server(
        env=os.environ | {"CITEWELL_WRITER__URL": chat_server.url, "CITEWELL_WRITER__MODEL": "m"}
    ) as address:
        page = browser.new_page(locale="en-US")
        page.goto(address)
        page.get_by_role("textbox").fill("How many days can I work from home?")
        page.keyboard.press("Enter")
        expect(page.locator("blockquote").first).to_contain_text("three days")
        expect(page.locator(".answer")).to_have_count(0)
        writer_release.set()
        expect(page.locator(".answer")).to_have_text("Three days. [1]")
        expect(page.locator(".citation").first).to_contain_text("[1] Handbook")
        page.close()


def test_a_curator_signs_in_adds_an_answer_watches_generation_and_signs_out(browser, citewell, chat_server):
    key = json.loads(run_cli("keys", "add", "hr", "--curator", "--json").stdout)["key"]
    with run_server(
        env=os.environ | {"CITEWELL_WRITER__URL": chat_server.url, "CITEWELL_WRITER__MODEL": "m"}
    ) as address:
        page = browser.new_page(base_url=address, locale="en-US")
        page.goto("/")
        page.locator("[name=key]").fill(key)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Console").click()
        page.goto("/console/one")
        page.get_by_label("Ways to ask").fill("Home office?")
        page.get_by_label("Answer", exact=True).fill("You may work from home on up to three days a week.")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#review:not([aria-busy]) .choice").first).to_contain_text("Remote work", timeout=60_000)
        page.keyboard.press("1")
        expect(page.locator("#card .live")).to_be_visible()
        page.goto("/console/generation")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("status")).to_contain_text("Finished", timeout=60_000)
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/signin*")
        assert page.request.get("/console/start").status == 401
        page.close()
