import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support import replace_in_file, run_cli

from citewell import Citewell, CitewellError
from citewell.answer import rendering
from citewell.retrieval.retriever import Retriever


def test_a_quote_has_its_exception_citation_and_date(citewell):
    reply = citewell.ask("연차 며칠이에요?")
    assert reply.path == "quoted"
    assert reply.answer.startswith("문서에는 이렇게 적혀 있습니다.\n\n[1] 취업규칙 제1조 (연차휴가), 2026-03-01 기준\n")
    assert "15일의 연차휴가를 준다. 다만, 수습 중에는" in reply.sources[0].quote


@pytest.mark.parametrize(
    ("question", "expected"), [("고양이 사료 추천", "찾지 못했습니다"), ("who won the world cup", "I found nothing")]
)
def test_a_refusal_is_in_the_askers_language_and_stays_none(citewell, question, expected):
    for _ in range(2):
        reply = citewell.ask(question)
        assert (reply.path, expected in reply.answer, reply.sources) == ("none", True, ())


def test_the_cache_is_exact(citewell):
    questions = ["병가 1.5일", "병가  1.5일?", "병가 1~5일"]
    assert [citewell.ask(question).path for question in questions] == ["quoted", "cache", "quoted"]


def test_a_change_invalidates_cached_refusals(citewell, documents_directory):
    assert citewell.ask("Is parking free?").path == "none"
    (documents_directory / "parking.md").write_text("Parking is free for staff.")
    citewell.sync()
    assert citewell.ask("Is parking free?").path == "quoted"


def test_another_process_sync_shows_in_the_next_reply(citewell, documents_directory):
    assert "60일" in citewell.ask("병가 며칠?").answer
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    assert run_cli("sync", documents_directory).returncode == 0
    assert "45일" in citewell.ask("병가 며칠?").answer


@pytest.mark.parametrize("method", ["ask", "search"])
def test_a_sync_that_returns_during_a_question_is_honoured(citewell, documents_directory, monkeypatch, method):
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    search = Retriever.search
    monkeypatch.setattr(Retriever, "search", lambda *args, **kwargs: (search(*args, **kwargs), citewell.sync())[0])
    assert "60일" not in repr(getattr(citewell, method)("병가 며칠?"))


def test_a_reply_says_when_the_directory_has_long_been_unreadable(citewell, documents_directory, monkeypatch):
    shutil.rmtree(documents_directory)
    with pytest.raises(CitewellError):
        citewell.sync()
    assert citewell.ask("remote work").notice is None
    monkeypatch.setattr(rendering, "UNREADABLE_NOTICE_DELAY", timedelta(0))
    reply = citewell.ask("remote work")
    assert "unreadable since" in reply.notice
    assert reply.answer.endswith(reply.notice)


def test_questions_are_logged(citewell):
    citewell.ask("연차 며칠?", "c1")
    (record,) = citewell.log.list_questions()
    assert (record.question, record.path) == ("연차 며칠?", "quoted")
    assert record.scores["relevance"] > 0
    assert record.milliseconds > 0


@pytest.mark.parametrize(("question", "cause"), [(" \u200b\n", "empty"), ("가" * 2001, "limit is 2,000")])
def test_an_invalid_question_is_rejected(citewell, question, cause):
    with pytest.raises(CitewellError, match=cause):
        citewell.ask(question)


@pytest.mark.parametrize(
    "question", ["?", "\ud800a\0", "</s> <mask>", '" OR * NEAR(', "😀" * 2000, "제" + "9" * 1900 + "조"]
)
def test_unusual_questions_get_a_reply(citewell, question):
    assert citewell.ask(question).path in ("none", "quoted")


def test_threads_share_one_object(citewell):
    questions = [f"{topic} {number}" for number in range(8) for topic in ("연차휴가", "remote work")]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(citewell.search, questions)) == list(map(citewell.search, questions))


def test_asking_before_any_sync_says_what_to_do():
    with Citewell() as citewell, pytest.raises(CitewellError, match="citewell sync DIRECTORY"):
        citewell.ask("연차")
