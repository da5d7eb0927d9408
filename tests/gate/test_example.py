"""The whole gate, with the real models, on the example bank and golden rows."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import EXAMPLES, replace_in_file, run_cli

from citewell import Asker, Citewell
from citewell.core.errors import UnavailableError
from citewell.gate import fitting
from citewell.models.local import OnnxEmbedder
from citewell.publish.calibrator import compare_calibrations, load_report, save_report

PARAPHRASE = "연차 몇개 생겨요"


@pytest.fixture
def example(example_home, tmp_path):
    shutil.copytree(example_home, tmp_path / ".citewell")
    with Citewell() as instance:
        instance.sync(shutil.copytree(EXAMPLES / "handbook", tmp_path / "handbook"))
        yield instance


def get_check_results(reply):
    return {check.name: check.reason or check.passed for check in reply.checks}


def test_a_paraphrase_passes_three_checks(example):
    reply = example.ask(PARAPHRASE)
    assert (reply.path, reply.entry, reply.sources[0].provision) == ("instant", "annual-leave-days", "제21조")
    assert get_check_results(reply) == {"match": True, "rerank": True, "live": True}
    assert "match: " in run_cli("ask", PARAPHRASE, "--explain").stdout
    with Citewell(access={"paths": {"취업규칙.md": ["staff"]}}) as restricted:
        assert restricted.desk(Asker("guest")).ask(PARAPHRASE).entry is None


@pytest.mark.parametrize(
    "question",
    [
        "육아휴직 급여",
        "할머니 돌아가시면 휴가 며칠이에요?",
        "7년 다니면 연차 몇개 생겨요",
        "동생 결혼하면 휴가 며칠 줘요?",
    ],
)
def test_look_alikes_go_to_search(example, question):
    assert example.ask(question).entry is None


def test_a_near_match_is_only_offered_as_related(example):
    reply = example.ask("7년 다니면 연차 몇개 생겨요")
    assert (reply.path, reply.related.entry) == ("quoted", "annual-leave-days")
    assert example.ask(reply.related.question).entry == "annual-leave-days"


def test_a_dead_entry_keeps_its_questions_from_siblings_and_a_revert_revives_it(example, tmp_path):
    rules = tmp_path / "handbook/취업규칙.md"
    assert example.ask(PARAPHRASE).entry
    replace_in_file(rules, "15일의 연차", "16일의 연차")
    example.sync()
    reply = example.ask(PARAPHRASE)
    assert (reply.path, reply.entry, reply.related, get_check_results(reply)["live"]) == ("quoted", None, None, False)
    assert "16일" in reply.answer
    replace_in_file(rules, "16일의 연차", "15일의 연차")
    example.sync()
    assert example.ask(PARAPHRASE).entry == "annual-leave-days"


def test_a_calibration_of_another_reranker_is_not_used(example):
    with Citewell(reranker="cross-encoder/ms-marco-MiniLM-L6-v2") as reconfigured:
        assert get_check_results(reconfigured.ask(PARAPHRASE))["match"] == "off"
        assert "another reranker" in reconfigured.check_calibration()[0]


def test_a_newer_entry_requeues_the_negatives_that_it_matches(example):
    question = "점심 식대는 한 달에 얼마 나오나요?"
    meals = next(provision for provision in example.show("취업규칙.md") if "식대" in provision.text)
    phrasings = [
        "식대는 한 달에 얼마인가요?",
        "점심 식대 얼마 나와요",
        "식대 금액",
        "한 달 식대 얼마 줘요",
        "밥값 지원 얼마예요",
    ]
    source = {"document": meals.document, "provision": meals.provision}
    example.bank.add(
        [{"id": "meals", "questions": phrasings, "answer": "식대를 매월 지급합니다.", "sources": [source]}]
    )
    assert example.calibration().open
    assert (question, "meals") in [(candidate.question, candidate.suggested) for candidate in example.candidates()]
    assert get_check_results(example.ask("식대는 한 달에 얼마 나와요"))["match"] == "unjudged"
    assert example.ask(phrasings[0]).entry == "meals"
    for candidate in example.candidates():
        example.golden.judge(candidate.question, "meals" if candidate.question == question else None)
    assert example.candidates() == []
    assert get_check_results(example.ask("식대는 한 달에 얼마 나와요"))["match"] in (True, False)


def test_a_change_to_the_bank_embeds_only_that_entry_and_recalibrates(example, monkeypatch):
    before, embedded, embed = example.calibration(), [], OnnxEmbedder.embed_query
    monkeypatch.setattr(OnnxEmbedder, "embed_query", lambda self, text: (embedded.append(text), embed(self, text))[1])
    row = example.bank.entries()[0].row
    example.bank.add([row.model_dump() | {"questions": [*row.questions, "one more wording"]}])
    unchanged_texts = {
        text for entry in example.bank.entries() if entry.row.id != row.id for text in entry.row.questions
    }
    assert "one more wording" in embedded
    assert unchanged_texts.isdisjoint(set(embedded) - set(row.contrasts))
    assert example.calibration().pins["bank"] != before.pins["bank"]


def test_a_fresh_calibration_agrees_with_its_report_and_with_the_committed_one(example, tmp_path):
    save_report(tmp_path / "report.json", example.calibration())
    result = run_cli("calibrate", "--check", "--report", tmp_path / "report.json", "--json")
    assert (result.returncode, json.loads(result.stdout)) == (0, {"differences": []})
    # The quantised reranker's scores depend on the processor's instruction set, and so does its threshold.
    differences = compare_calibrations(load_report(EXAMPLES / "calibration.json"), example.calibration())
    assert [difference for difference in differences if "rerank threshold" not in difference] == []


def test_the_comparison_tolerates_only_rounding(example):
    saved = example.calibration()

    def shift_threshold(offset):
        return replace(saved, thresholds=replace(saved.thresholds, match=saved.thresholds.match + offset))

    assert list(compare_calibrations(saved, shift_threshold(0.001))) == []
    assert "match threshold" in next(compare_calibrations(saved, shift_threshold(1)))


def test_every_row_is_scored_out_of_fold(example, monkeypatch):
    """Flipping a row's label must not change its own score, even where negatives substitute for contrasts."""
    monkeypatch.setattr(fitting, "MAX_BANK_EXAMPLES", 0)
    shards = [
        replace(
            shard,
            entries=[
                replace(entry, contrasts=(), questions=entry.questions + entry.contrasts) for entry in shard.entries
            ],
        )
        for shard in example.pipeline.get_snapshot().bank.shards
    ]
    rows = example.workspace.golden.list_all()[::3]
    index = next(index for index, row in enumerate(rows) if row.entry)

    def compute_scores(rows):
        models = example.pipeline.registry.get_models(example.pipeline.get_snapshot().manifest)
        trials = fitting.fit_gate_model(shards, rows, models.embedder, models.reranker).calibration.trials
        return {trial.question: trial.match for trial in trials}

    before, after = (
        compute_scores(rows),
        compute_scores([*rows[:index], replace(rows[index], entry=None), *rows[index + 1 :]]),
    )
    assert after[rows[index].question] == pytest.approx(before[rows[index].question], abs=1e-3)
    assert not np.allclose([*map(after.get, before)], [*before.values()], atol=1e-3)


def test_no_paraphrase_passes_during_a_reranker_outage(example, monkeypatch):
    def raise_unavailable(*_):
        raise UnavailableError

    with monkeypatch.context() as outage:
        outage.setattr(
            example.pipeline.registry.get_models(example.pipeline.get_snapshot().manifest).reranker,
            "score_texts",
            raise_unavailable,
        )
        reply = example.ask(PARAPHRASE)
    assert (reply.entry, get_check_results(reply)["rerank"]) == (None, "unavailable")
    assert example.ask(PARAPHRASE).path == "instant"
