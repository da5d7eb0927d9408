"""Two replica processes, and an owning node that runs no server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import httpx
import pytest
from support import OTHER_EMBEDDER, SICK_LEAVE, replace_in_file, run_server, wait_until

SICK_LEAVE_QUESTION = "병가는 며칠인가요?"


@pytest.fixture
def replicas(server_backend, citewell, tmp_path, monkeypatch):
    citewell.bank.add([SICK_LEAVE])
    headers = {"Authorization": f"Bearer {citewell.keys.add('portal')}"}
    (working_directory := tmp_path / "working_directory").mkdir()
    monkeypatch.setenv("CITEWELL_ACCESS__REQUESTS_PER_MINUTE", "100000")
    with (
        run_server("--replica", cwd=working_directory) as first,
        run_server("--replica", cwd=working_directory) as second,
    ):
        yield [httpx.Client(base_url=address, headers=headers, timeout=120) for address in (first, second)]
    assert not any(working_directory.iterdir())


def post_question(replica, question, **fields):
    return replica.post("/api/ask", json={"question": question, **fields})


def ask_question(replica, question, **fields):
    return post_question(replica, question, **fields).raise_for_status().json()


@contextmanager
def ask_continuously(replicas, expected_provisions):
    """Ask every replica during the block. Raise if a request fails or a reply cites an unexpected provision."""
    stop_event = threading.Event()

    def ask_until_stopped(replica):
        for index in count():
            for template, expected in expected_provisions.items():
                assert ask_question(replica, template.format(index=index))["sources"][0]["provision"] == expected
            if stop_event.wait(0.05):
                return

    with ThreadPoolExecutor() as pool:
        results = pool.map(ask_until_stopped, replicas)
        try:
            yield
        finally:
            stop_event.set()
        list(results)


def test_replicas_follow_every_change_and_share_cache_and_log(replicas, citewell, documents_directory):
    first, second = replicas
    assert [ask_question(replica, SICK_LEAVE_QUESTION)["path"] for replica in replicas] == ["instant", "cache"]
    with ask_continuously(replicas, {"부장 출장 숙박비 {index}": "제3조"}):
        for switch_generation, (old, new) in [
            (lambda: citewell.models.swap(OTHER_EMBEDDER), ("60일", "45일")),
            (citewell.models.rollback, ("45일", "30일")),
        ]:
            # A revised provision is withdrawn until it is embedded, so it is not asked for during the sync.
            with ask_continuously(replicas, {SICK_LEAVE_QUESTION: "제2조"}):
                assert switch_generation().switched
            replace_in_file(documents_directory / "규칙.md", old, new)
            citewell.sync()
            for reply in [ask_question(replica, SICK_LEAVE_QUESTION) for replica in replicas]:
                assert (new in reply["answer"], old in reply["answer"]) == (True, False)
    ask_question(first, "부장 출장 숙박비", conversation="conversation-1")
    assert ask_question(second, "그럼 사원은?", conversation="conversation-1")["sources"][0]["provision"] == "제3조"
    second.post("/api/feedback", json={"question": SICK_LEAVE_QUESTION, "feedback": "unhelpful"}).raise_for_status()
    wait_until(lambda: citewell.log.list_ratings())
    assert citewell.log.list_questions()[-1].resolved == "부장 출장 숙박비 그럼 사원은?"
    citewell.keys.revoke("portal")
    assert [post_question(replica, SICK_LEAVE_QUESTION).status_code for replica in replicas] == [401, 401]


def test_replicas_recover_from_redis_and_index_outages(replicas, citewell, documents_directory, redis, opensearch):
    first, second = replicas
    with redis.simulate_outage():
        assert [ask_question(replica, SICK_LEAVE_QUESTION)["path"] for replica in 2 * replicas] == 4 * ["instant"]
        assert ask_question(first, "Can I work from home?")["path"] == "quoted"
    wait_until(
        lambda: (
            ask_question(first, SICK_LEAVE_QUESTION)["path"]
            == ask_question(second, SICK_LEAVE_QUESTION)["path"]
            == "cache"
        )
    )
    wait_until(lambda: "Can I work from home?" in [record.question for record in citewell.log.list_questions()])
    with opensearch.simulate_outage():
        assert [post_question(replica, SICK_LEAVE_QUESTION).status_code for replica in replicas] == [503, 503]
        assert first.get("/readyz").status_code == 503
    wait_until(lambda: post_question(first, SICK_LEAVE_QUESTION).is_success, 60)
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    citewell.sync()
    assert all("45일" in ask_question(replica, SICK_LEAVE_QUESTION)["answer"] for replica in replicas)
