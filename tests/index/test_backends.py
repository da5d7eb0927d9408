"""The contract that the embedded back ends share with OpenSearch and Redis."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support import OTHER_EMBEDDER, SICK_LEAVE, replace_in_file, run_cli

from citewell import Asker, Citewell, CitewellError
from citewell.admin import models
from citewell.admin.rehearsal import get_rehearsal_warning
from citewell.core.access import FULL_SCOPE, Scope
from citewell.core.settings import DEFAULT_EMBEDDER

pytestmark = pytest.mark.integration


@pytest.fixture(params=["embedded", "servers"], autouse=True)
def backend_kind(request, isolated_environment):
    if request.param == "servers":
        request.getfixturevalue("server_backend")


def get_serving_embedder(citewell):
    return citewell.pipeline.get_snapshot().manifest.embedder.name


def test_lexical_dense_and_reference_search(citewell):
    assert citewell.search("부장 숙박비")[0].provision == "제3조"
    assert citewell.search("staying in my house")[0].title == "Remote work"
    assert citewell.search("취업규칙 제2조")[0].provision == "제2조"
    assert citewell.search("reciepts")[0].title == "Expenses"
    distinct_words = (f"{chr(0xAC00 + 7 * index)}{chr(0xB000 + index)}" for index in range(660))
    assert citewell.search('" OR * ' + " ".join(distinct_words))


def test_every_read_is_filtered_by_scope(citewell):
    snapshot = citewell.pipeline.get_snapshot()
    assert snapshot.get_document_frequencies(["병가", "receipt", "없는말"], FULL_SCOPE) == [1, 1, 0]
    assert snapshot.get_document_frequencies(["병가", "receipt"], Scope(("규칙.md",))) == [0, 1]
    Citewell(access={"paths": {"규칙.md": ["staff"]}}).close()
    assert {source.document for source in citewell.desk(Asker("guest")).search("제2조 병가", 20)} == {"handbook.md"}
    with Citewell() as without_settings:
        without_settings.sync()
        assert without_settings.desk(Asker("guest")).ask("병가 며칠?").path == "none"


def test_no_path_serves_revised_text(citewell, documents_directory):
    citewell.bank.add([SICK_LEAVE])
    questions = ["병가는 며칠인가요?", "질병으로 일할 수 없을 때"]
    assert [citewell.ask(question).path for question in 2 * questions] == ["instant", "quoted", "cache", "cache"]
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    assert run_cli("sync").returncode == 0
    for reply in map(citewell.ask, questions):
        assert (reply.path, "45일" in reply.answer, "60일" in reply.answer) == ("quoted", True, False)


def test_a_conversation_belongs_to_its_asker(citewell):
    alice, bob = citewell.desk(Asker("alice")), citewell.desk(Asker("bob"))
    alice.ask("부장 출장 숙박비", "conversation-1")
    alice.ask("그럼 사원은?", "conversation-1")
    bob.ask("그럼 대리는?", "conversation-1")
    resolved_questions = [record.resolved for record in citewell.log.list_questions()]
    assert resolved_questions == [None, "부장 출장 숙박비 그럼 사원은?", None]


def test_a_lost_index_is_rebuilt(citewell):
    citewell.publisher.store.backend.drop_generation(citewell.models.generations()[0].id)
    with Citewell() as reopened:
        assert "15일" in reopened.ask("연차 며칠?").answer


def test_embedding_with_a_different_model_writes_nothing(citewell):
    (generation,), backend = citewell.models.generations(), citewell.publisher.store.backend
    part_names = backend.list_parts(generation.id)
    assert backend.get_model(generation.id) == generation.embedder
    mismatched = replace(generation, embedder=replace(generation.embedder, fingerprint="different"))
    with pytest.raises(CitewellError, match="was built with"):
        citewell.publisher.embed_generation(mismatched)
    assert backend.list_parts(generation.id) == part_names


def test_the_drift_check_detects_overwritten_vectors(citewell):
    assert citewell.models.check() == []
    snapshot = citewell.pipeline.get_snapshot()
    name, segment = next(iter(snapshot.chunks.segments.items()))
    foreign = replace(segment, vectors=np.roll(segment.vectors, 1, axis=1))
    citewell.publisher.store.backend.write_parts(snapshot.manifest.generation, [(name, foreign)])
    result = run_cli("model", "check")
    assert (result.returncode, "are not what" in result.stdout) == (1, True)


def test_swap_and_rollback(citewell, documents_directory):
    citewell.bank.add([SICK_LEAVE])
    with Citewell(embedder=DEFAULT_EMBEDDER) as configured:
        report = citewell.models.swap(OTHER_EMBEDDER)
        assert (report.switched, report.recall.basis) == (True, "bank questions")
        assert get_serving_embedder(configured) == OTHER_EMBEDDER
        assert configured.search("staying in my house")[0].title == "Remote work"
        replace_in_file(documents_directory / "handbook.md", "three", "two")
        configured.sync()
        configured.bank.add([SICK_LEAVE | {"questions": ["병가 한도"]}])
        assert "has changed since it was calibrated" in citewell.models.rollback().gate
        assert get_serving_embedder(configured) == DEFAULT_EMBEDDER
        assert "two days" in configured.ask("How many days may I work from home?").answer
        assert configured.ask("병가 한도").path == "instant"
        assert configured.ask("골골찬스 한도").entry is None
    assert "has changed" not in citewell.calibrate().verdict
    assert citewell.publisher.store.backend.list_generations() == [citewell.models.generations()[0].id]
    with pytest.raises(CitewellError, match="no earlier generation"):
        citewell.models.rollback()


def test_lower_recall_keeps_the_current_generation(citewell, monkeypatch):
    recalls = iter([1.0, 0.0])
    monkeypatch.setattr(models, "measure_recall", lambda *_: next(recalls))
    report = citewell.models.swap(OTHER_EMBEDDER)
    assert (report.switched, report.recall.current, report.recall.candidate) == (False, 1.0, 0.0)
    assert get_serving_embedder(citewell) == DEFAULT_EMBEDDER
    assert len(citewell.publisher.store.backend.list_generations()) == 1


def test_a_sync_during_a_swap_is_served_by_both_generations(citewell, documents_directory, monkeypatch):
    compare_recall = models.Models._compare_recall

    def sync_then_compare(self, candidate):
        replace_in_file(documents_directory / "규칙.md", "60일", "45일")
        assert run_cli("sync").returncode == 0
        assert "45일" in citewell.search("병가")[0].text
        assert "Another command" in run_cli("model", "rollback").stderr
        return compare_recall(self, candidate)

    monkeypatch.setattr(models.Models, "_compare_recall", sync_then_compare)
    assert citewell.models.swap(OTHER_EMBEDDER).switched
    assert "45일" in citewell.search("병가")[0].text


def test_three_generations_are_kept(citewell):
    for _ in range(3):
        citewell.sync(reindex=True)
    assert sorted(citewell.publisher.store.backend.list_generations()) == sorted(
        generation.id for generation in citewell.models.generations()
    )
    assert len(citewell.models.generations()) == 3


def test_a_swap_killed_during_the_switch_is_completed_by_the_next_command(citewell):
    script = f"""
import os
from citewell import Citewell
citewell = Citewell()
citewell.publisher.store.backend.serve_generation = lambda _: os._exit(9)
citewell.models.swap({OTHER_EMBEDDER!r})
"""
    citewell.warm_up()
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert get_serving_embedder(citewell) == DEFAULT_EMBEDDER
    with Citewell() as reopened:
        assert get_serving_embedder(reopened) == OTHER_EMBEDDER


def test_a_rehearsal_swaps_and_rolls_back(citewell):
    with pytest.raises(CitewellError, match="name a different one"):
        citewell.models.rehearse(DEFAULT_EMBEDDER)
    generations = citewell.models.generations()
    rehearsal = citewell.models.rehearse(OTHER_EMBEDDER)
    assert list(rehearsal.seconds) == ["reindex", "recalibrate", "recall", "switch", "health check", "roll back"]
    assert (rehearsal.problems, rehearsal.asked > 0) == ([], True)
    assert (citewell.models.generations(), get_serving_embedder(citewell)) == (generations, DEFAULT_EMBEDDER)
    assert citewell.models.get_rehearsal_warning() is None
    assert "over a quarter" in get_rehearsal_warning(
        citewell.models.list_rehearsals(), datetime.now(UTC) + timedelta(days=93)
    )
    assert "passed" in run_cli("model", "list").stdout
