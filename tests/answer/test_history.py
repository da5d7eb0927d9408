"""Replies as of a day, replies about changes, and the notes on a recent change."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from support import SICK_LEAVE, replace_in_file, run_cli

from citewell import CitewellError
from citewell.answer import history
from citewell.answer.cache import MemoryCache
from citewell.answer.client import ScopedClient
from citewell.answer.pipeline import AnswerPipeline
from citewell.answer.rendering import create_url_formatter, format_reply
from citewell.core.access import OWNER
from citewell.retrieval.chunking import SegmentBuilder
from citewell.text import dates

QUESTION = SICK_LEAVE["questions"][0]
BEFORE, AMENDED_ON = date(2026, 2, 1), date(2026, 7, 1)


@pytest.fixture
def amended(citewell, documents_directory):
    """Sick leave went from 60 to 45 days on AMENDED_ON, and the bank has the new answer."""
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    replace_in_file(documents_directory / "규칙.md", "2026-01-01", str(AMENDED_ON))
    citewell.sync()
    citewell.bank.add([SICK_LEAVE | {"answer": "연 45일까지입니다."}])
    return citewell


def test_a_historical_reply_is_marked_and_bypasses_the_bank_and_the_cache(amended):
    for expected_path in ("instant", "cache"):
        current, past = amended.ask(QUESTION), amended.ask(QUESTION, as_of=BEFORE)
        assert (current.path, current.as_of, "45일" in current.answer) == (expected_path, None, True)
        assert (past.path, past.entry, past.related, past.as_of) == ("quoted", None, None, BEFORE)
        assert past.answer.startswith("2026-02-01 당시")
        assert ("60일" in past.sources[0].quote, "45일" in repr(past)) == (True, False)
    on_the_day = amended.ask(QUESTION, as_of=str(AMENDED_ON))
    assert (on_the_day.path, "45일" in on_the_day.sources[0].quote) == ("quoted", True)


@pytest.mark.parametrize(
    ("question", "day", "expected"),
    [
        (QUESTION, "2025-12-31", "동기화된 적이 없습니다"),
        ("How many days a week may I work from home?", BEFORE, "never synced"),
        ("How many days a week may I work from home?", date.min, "never synced"),
    ],
)
def test_later_text_is_not_passed_off_as_that_of_the_day(amended, question, day, expected):
    reply = amended.ask(question, as_of=day)
    assert (reply.path, reply.sources, expected in reply.notice, expected in reply.answer) == ("none", (), True, True)


def test_a_future_day_gets_the_text_that_is_known_for_it(citewell, documents_directory):
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    replace_in_file(documents_directory / "규칙.md", "2026-01-01", "2099-01-01")
    citewell.sync()
    for day, expected in [(None, "60일"), ("2098-12-31", "60일"), ("2099-01-01", "45일"), (date.max, "45일")]:
        reply = citewell.ask(QUESTION, as_of=day)
        assert (expected in reply.sources[0].quote, "지금까지 알려진" in reply.answer) == (True, bool(day))


def test_a_question_that_names_a_past_date_gets_an_offer(amended):
    question = "2026년 2월에는 병가가 며칠이었어요?"
    for reply in (amended.ask(question), amended.ask(question)):
        assert (reply.suggested_as_of, reply.as_of) == (date(2026, 2, 28), None)
    past = amended.ask(question, as_of=reply.suggested_as_of)
    assert ("60일" in past.sources[0].quote, past.suggested_as_of) == (True, None)
    assert amended.ask(QUESTION).suggested_as_of is None


def test_only_differing_text_is_embedded_once_and_a_sync_does_not_wait_for_it(
    amended, documents_directory, monkeypatch
):
    builders, is_building, may_continue = [], threading.Event(), threading.Event()

    def create_builder(*arguments):
        builders.append(SegmentBuilder(*arguments))
        is_building.set()
        assert may_continue.wait(60)
        return builders[-1]

    monkeypatch.setattr(history, "SegmentBuilder", create_builder)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(amended.ask, QUESTION, as_of=BEFORE)
        assert is_building.wait(60)
        replace_in_file(documents_directory / "handbook.md", "30 days", "20 days")
        assert amended.sync().revised == 1
        may_continue.set()
        assert "60일" in reply.result().answer
    build_count = len(builders)
    for days in range(5):
        amended.ask(QUESTION, as_of=BEFORE + timedelta(days))
    assert (len(builders), sum(builder.embedded_count for builder in builders)) == (build_count, 1)


def test_a_day_that_differs_too_much_is_refused(amended, monkeypatch):
    monkeypatch.setattr(history, "MAX_EMBEDDED_CHARS", 10)
    with pytest.raises(CitewellError, match="differs too much"):
        amended.ask(QUESTION, as_of=BEFORE)


def test_historical_questions_are_not_offered_for_labelling(amended):
    amended.ask("병가 한도가 어떻게 되나요", as_of=BEFORE)
    amended.ask("올해 뭐가 바뀌었어요?")
    assert [(bool(record.resolved), record.document) for record in amended.log.list_questions()] == [(True, None)] * 2


def test_a_pipeline_without_a_workspace_refuses(amended):
    pipeline = AnswerPipeline(
        amended.settings, amended.publisher, amended.pipeline.registry, MemoryCache(), amended.log
    )
    client = ScopedClient(pipeline, OWNER)
    for call in (lambda: client.ask(QUESTION, as_of=BEFORE), client.changes):
        with pytest.raises(CitewellError, match="replica"):
            call()
    assert "replica" in client.ask("What changed this year?").answer


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("올해 뭐가 바뀌었어요?", "취업규칙 제2조 (병가): 개정, 2026-07-01 시행"),
        ("병가 규정 뭐가 달라졌어요?", "취업규칙 제2조 (병가): 개정, 2026-07-01 시행"),
        ("What changed recently?", "취업규칙 제2조 (병가): revised, effective 2026-07-01"),
    ],
)
def test_a_change_question_gets_the_list_with_sources(amended, question, expected):
    for reply in (amended.ask(question), amended.ask(question)):
        assert (reply.path, expected in reply.answer, bool(reply.changes_since)) == ("quoted", True, True)
        assert ["45일" in source.quote for source in reply.sources] == [True]


def test_other_questions_about_change_go_to_the_documents(amended):
    for question in ("How do I change my address?", "출장비 규정 뭐가 바뀌었어요?"):
        assert amended.ask(question).changes_since is None
    assert "No change is recorded between 2020-01-01" in amended.ask("What changed in 2020?").answer


def test_a_change_is_noted_for_90_days(amended, monkeypatch):
    today = dates.get_today()
    for age_days, is_noted in [(0, True), (90, True), (91, False)]:
        monkeypatch.setattr(dates, "get_today", lambda *_, age_days=age_days: today + timedelta(age_days))
        reply = amended.ask(QUESTION)
        text = format_reply(reply, "en", create_url_formatter("https://rules.example.com/"))
        assert (reply.sources[0].changed_on, bool(reply.sources[0].diff_url)) == (today, is_noted)
        assert (f"changed on {today}. See what changed: https://rules.example.com/changes?" in text) == is_noted


def test_the_commands(amended):
    today = dates.get_today()
    (change,) = map(json.loads, run_cli("changes", "--json", "--since", today).stdout.splitlines())
    assert (change["provision"], change["change"], change["on"]) == ("제2조", "revised", str(today))
    assert run_cli("changes", "--json", "--since", today + timedelta(1)).stdout == ""
    reply = json.loads(run_cli("ask", QUESTION, "--as-of", BEFORE, "--json").stdout)
    assert (reply["as_of"], "60일" in reply["answer"]) == (str(BEFORE), True)
    assert "--as-of 2026-02-28" in run_cli("ask", "2026년 2월에는 병가가 며칠이었어요?").stdout
    assert f"citewell changes --since {today} --document" in run_cli("ask", QUESTION).stdout
    refused = run_cli("ask", QUESTION, "--as-of", "yesterday")
    assert (refused.returncode, "--as-of must be a date" in refused.stderr) == (2, True)
