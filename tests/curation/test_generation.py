"""Generating the bank against a fake language model."""

import json
import signal
import subprocess
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from stand_in import FAULTS, propose_entries
from support import COMMAND, replace_in_file, run_cli, wait_until

from citewell import CitewellError
from citewell.core.messages import Message
from citewell.curation.generation.plan import QUESTION_KINDS


def override_proposal(**fields):
    return lambda inputs: {"entries": [propose_entries(inputs)["entries"][0] | fields]}


def get_rows_by_provision(citewell):
    return {listed.row.sources[0].provision: listed.row for listed in citewell.bank.entries()}


def configure_generator(model):
    Path("citewell.toml").write_text(f'[generator]\nurl = "{model.url}"\nmodel = "stand-in"\nconcurrency = 1')


def test_run_saturates_and_second_run_makes_no_call(citewell_with_writer, chat_server):
    report = citewell_with_writer.generate()
    assert (report.stopped, report.added, report.merged, report.usage.calls) == (
        "saturated",
        5,
        15,
        len(chat_server.calls),
    )
    assert [inputs["kind"] for inputs in chat_server.get_inputs("Proposals") if inputs["title"] == "병가"] == list(
        QUESTION_KINDS[:4]
    )
    assert (
        get_rows_by_provision(citewell_with_writer)["제2조"].questions,
        get_rows_by_provision(citewell_with_writer)["제2조"].contrasts,
    ) == (
        ["병가?", "병가? please", "병가 rule"],
        ["other 병가"],
    )
    assert citewell_with_writer.ask("병가 rule").path == "instant"
    assert citewell_with_writer.generate().usage.calls == 0


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (override_proposal(answer="It is 99 days."), "lacks 99 days"),
        (override_proposal(quote="never written"), "quote is not in"),
        (override_proposal(question="some other question"), "does not answer"),
        (FAULTS["cut off"], "cut off"),
        (FAULTS["bad JSON"], "malformed"),
    ],
)
def test_run_stops_dry_and_stores_rejects_with_reasons(citewell_with_writer, chat_server, handler, reason):
    chat_server.responders["Proposals"] = handler
    report = citewell_with_writer.generate()
    assert (report.stopped, report.rejected, citewell_with_writer.bank.entries()) == ("dry", 15, [])
    assert {reason in reject.reason for reject in citewell_with_writer.bank.rejects()} == {True}
    assert all(isinstance(reject.reason, Message) for reject in citewell_with_writer.bank.rejects())


def test_two_empty_replies_exhaust_provision(citewell_with_writer, chat_server):
    chat_server.responders["Proposals"] = lambda _: {"entries": []}
    assert (citewell_with_writer.generate().stopped, len(chat_server.calls)) == ("nothing left", 10)
    assert (citewell_with_writer.generate().usage.calls, citewell_with_writer.generate(afresh=True).usage.calls) == (
        0,
        10,
    )


def test_exhausted_budget_resumes_without_repeating_calls(citewell_with_writer, chat_server):
    reports = [citewell_with_writer.generate(max_calls=7) for _ in range(12)]
    assert (reports[0].stopped, reports[0].usage.calls) == ("max calls", 7)
    assert "saturated" in [report.stopped for report in reports]
    assert len(get_rows_by_provision(citewell_with_writer)) == 5
    assert max(Counter(map(str, chat_server.calls)).values()) == 1


def test_run_holds_lock_and_resumes_after_kill(citewell, chat_server):
    configure_generator(chat_server)
    chat_server.responders["Proposals"] = lambda inputs: (
        FAULTS["hang"](inputs) if len(chat_server.calls) > 9 else propose_entries(inputs)
    )
    with subprocess.Popen([COMMAND, "bank", "generate"], stderr=subprocess.DEVNULL) as first_run:
        wait_until(lambda: len(chat_server.calls) > 9, 60)
        first_run.send_signal(signal.SIGSTOP)  # it keeps its lock
        second_run = run_cli("bank", "generate")
        first_run.kill()
    assert (second_run.returncode, "is running" in second_run.stderr) == (2, True)
    chat_server.responders["Proposals"], completed_calls = propose_entries, list(map(str, chat_server.calls[:9]))
    assert json.loads(run_cli("bank", "generate", "--json").stdout)["added"] == 5
    assert not set(completed_calls) & set(map(str, chat_server.calls[9:]))


def test_unavailable_model_is_error_not_convergence(citewell_with_writer, chat_server):
    chat_server.responders["Findings"], original_handler = FAULTS["500"], chat_server.responders["Findings"]
    with pytest.raises(CitewellError, match="judge failed: HTTP 500"):
        citewell_with_writer.generate()
    chat_server.responders["Findings"] = original_handler
    assert citewell_with_writer.generate().added == 5


def test_only_dead_entry_is_renewed_after_revision(citewell_with_writer, chat_server, documents_directory):
    citewell_with_writer.generate()
    before = get_rows_by_provision(citewell_with_writer)["제2조"]
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    citewell_with_writer.sync()
    report, after = citewell_with_writer.generate(), get_rows_by_provision(citewell_with_writer)["제2조"]
    assert (report.renewed, report.added, report.usage.calls) == (1, 0, 3)
    assert (after.id, after.questions) == (before.id, before.questions)
    assert "45일" in citewell_with_writer.ask("병가 rule").answer


def test_duplicates_merge_only_if_answers_have_same_figures(citewell_with_writer, chat_server, documents_directory):
    (documents_directory / "규칙.md").unlink()
    offices = [("Seoul", 15), ("Busan", 20), ("Daegu", 15)]
    (documents_directory / "handbook.md").write_text(
        "".join(f"# {name}\nStaff get {days} days of leave.\n" for name, days in offices)
    )
    citewell_with_writer.sync()
    chat_server.responders["Proposals"] = override_proposal(question="How much leave do staff get?")
    citewell_with_writer.generate()
    assert sorted(row.answer for row in get_rows_by_provision(citewell_with_writer).values()) == [
        f"Staff get {days} days of leave." for days in (15, 20)
    ]
    assert any(
        {"Seoul rule", "Daegu rule"} <= set(row.questions)
        for row in get_rows_by_provision(citewell_with_writer).values()
    )


def test_frequent_topic_is_generated_without_askers_wording(citewell_with_writer, citewell, chat_server):
    citewell_with_writer.generate()
    conversation_ids = count()
    for prefix in ("Xq asks:", "Xq here.", "Xq again."):
        assert citewell_with_writer.generate().usage.calls == 0
        assert (
            citewell.ask(f"{prefix} How many days can I work from home?", f"person {next(conversation_ids)}").path
            == "quoted"
        )
        citewell.log.flush()  # otherwise `writing` may read the log before the batch is written
    citewell_with_writer.generate()
    assert chat_server.get_inputs("Proposals")[-1]["topic words"] == ["day", "home", "work"]
    assert "xq" not in str(chat_server.calls).lower()


def test_generation_requires_language_model(citewell):
    with pytest.raises(CitewellError, match="needs a language model"):
        citewell.generate()
