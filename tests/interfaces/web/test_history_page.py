"""The date picker, the notes on a source and the changes page, in a real Chromium."""

import httpx
import pytest
from company import serve_app
from playwright.sync_api import expect

from citewell import Citewell
from citewell.interfaces.web.api import create_app
from citewell.interfaces.web.changes import PAGE_SIZE

MARKUP = "<img src=x onerror=document.title='run'>"


def build_policy(start, amount, suffix=""):
    return f"""Travel Policy

Effective {start}

Article 1 (Meals)
The meal allowance is {amount} dollars a day.

Article 2 (Taxis)
You may take a taxi home after ten in the evening.

{suffix}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("documents")
    (directory / "travel.txt").write_text(build_policy("January 1, 2024", 40))
    with Citewell(home=tmp_path_factory.mktemp("home")) as instance:
        instance.sync(directory)
        (directory / "rooms.md").write_text("".join(f"## Room {n}\n\nIt seats {n}.\n\n" for n in range(PAGE_SIZE)))
        instance.sync()
        override = f"Article 3 (Interns)\nNotwithstanding Article 2, interns need approval first. {MARKUP}"
        (directory / "travel.txt").write_text(build_policy("July 1, 2025", 55, override))
        instance.sync()
        with serve_app(create_app(instance)) as server_url:
            yield server_url


@pytest.fixture
def page(browser, url):
    phone, errors = browser.new_page(locale="en-GB", viewport={"width": 360, "height": 700}), []
    phone.on("pageerror", lambda error: errors.append(error))
    phone.goto(url)
    yield phone
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    phone.close()
    assert errors == []


def ask_question(page, question):
    page.locator("#question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".waiting")).to_have_count(0, timeout=60_000)
    return page.locator(".reply").last


def test_a_picked_date_gives_a_marked_reply_until_it_is_cleared(page):
    page.get_by_role("button", name="Pick a date").click()
    page.get_by_label("Rules as of").fill("2025-03-01")
    reply = ask_question(page, "What is the meal allowance?")
    expect(reply.locator(".badge")).to_have_text("Rules as of 2025-03-01")
    expect(reply.get_by_role("button", name="Helpful", exact=True)).to_have_count(0)
    reply.locator(".citation").first.click()
    expect(page.locator("dialog mark")).to_contain_text("40 dollars")
    page.keyboard.press("Escape")
    page.get_by_label("Rules as of").fill("2023-03-01")
    expect(ask_question(page, "What is the meal allowance?").get_by_text("never synced")).to_have_count(1)
    page.get_by_role("button", name="Back to today").click()
    reply = ask_question(page, "What is the meal allowance?")
    expect(reply).to_contain_text("55 dollars")
    expect(reply.locator(".badge")).to_have_count(0)


def test_a_past_date_in_a_question_is_offered(page):
    reply = ask_question(page, "what was the meal allowance in March 2025")
    reply.get_by_role("button", name="See the rules as of 2025-03-31").click()
    expect(page.locator(".historical")).to_contain_text("40 dollars", timeout=60_000)


def test_an_override_is_labelled(page):
    reply = ask_question(page, "May I take a taxi home?")
    expect(reply.locator(".overrides").get_by_text("This changes or limits the rule above")).to_be_visible()


def test_a_recent_change_links_to_its_word_diff(page):
    link = ask_question(page, "What is the meal allowance?").get_by_role("link", name="See what changed")
    page.goto(link.evaluate("link => link.href"))
    expect(page.locator("del")).to_have_text(["40"])
    expect(page.locator("ins")).to_have_text(["55"])


def test_the_changes_page_shows_markup_as_text_and_has_pages(page):
    expect(ask_question(page, "What changed this year?").locator(".answer")).to_contain_text("Article 1")
    page.get_by_role("link", name="What changed", exact=True).click()
    expect(page.locator(".change")).to_have_count(PAGE_SIZE)
    expect(page.get_by_text(MARKUP)).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("link", name="Earlier changes").click()
    expect(page.locator(".change").last).to_contain_text(f"Room {PAGE_SIZE - 1}")
    page.get_by_role("button", name="한국어").click()
    page.get_by_label("시작일").fill("2999-01-01")
    page.get_by_role("button", name="조회").click()
    expect(page.get_by_text("이 기간에 기록된 변경이 없습니다.")).to_be_visible()


def test_an_invalid_date_is_refused(url):
    responses = [
        httpx.get(f"{url}/changes", params={"since": MARKUP}),
        httpx.get(f"{url}/api/changes", params={"since": "2025-02-30"}),
        httpx.post(f"{url}/api/ask", json={"question": "Meals?", "as_of": "last year"}),
    ]
    assert [response.status_code for response in responses] == [422] * 3
    assert "<img src=x" not in responses[0].text
