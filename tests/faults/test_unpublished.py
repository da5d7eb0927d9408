"""A change that cannot be published, on a real server whose writes fail and on a real index server."""

import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import COMMAND, SICK_LEAVE, replace_in_file, run_cli, wait_until

from citewell import CitewellError
from citewell.app import Replica

QUESTION = SICK_LEAVE["questions"][0]


def get_problems():
    return {
        row["cause"]: row["message"] for row in json.loads(run_cli("status", "--check", "--json").stdout)["problems"]
    }


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="prlimit is specific to Linux")
def test_a_server_that_cannot_write_stops_the_old_answer_and_recovers(citewell, documents_directory):
    citewell.bank.add([SICK_LEAVE])
    command = [COMMAND, "serve", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as server,
        ThreadPoolExecutor(1) as pool,
    ):
        log = pool.submit(server.stderr.read)
        try:
            client = httpx.Client(base_url=server.stdout.readline().split()[-1], timeout=60)

            def ask_question(question=QUESTION):
                return client.post("/api/ask", json={"question": question}).raise_for_status().text

            assert "60일" in ask_question()
            limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
            replace_in_file(documents_directory / "규칙.md", "60일", "45일")
            wait_until(lambda: client.get("/readyz").status_code == 503)
            assert "60일" not in ask_question()
            assert "three days" in ask_question("How often may I work from home?")
            problems = get_problems()
            assert "is the disk full?" in problems["sync-failed"]
            assert "규칙.md" in problems["unsynced-files"]

            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
            wait_until(lambda: "45일" in ask_question())
            wait_until(lambda: client.get("/readyz").status_code == 200)
            assert get_problems().keys() <= {"no-answers"}  # the polls during the outage got none
        finally:
            server.terminate()
    assert log.result().count('"stopped_entries": 1') == 1


def test_a_read_only_index_server_stops_the_old_answer_on_the_owner_only(
    server_backend, opensearch, citewell, documents_directory
):
    def set_write_block(is_blocked):
        httpx.put(f"{opensearch.url}/citewell-*/_settings", json={"index.blocks.write": is_blocked}).raise_for_status()

    citewell.bank.add([SICK_LEAVE])
    with citewell.watch(), Replica() as replica:
        assert citewell.ask(QUESTION).entry == "sick"
        set_write_block(True)
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        wait_until(citewell.publisher.failures.get_first_failure)
        assert "60일" not in repr(citewell.ask(QUESTION))
        with pytest.raises(CitewellError, match="cannot be published"):
            citewell.pipeline.check_ready()
        assert replica.ask(QUESTION).entry == "sick"

        set_write_block(False)
        wait_until(lambda: "45일" in citewell.ask(QUESTION).answer, 60)
        assert "45일" in replica.ask(QUESTION).answer
