"""The loop, the file that it maintains, and the statistics on its runs."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell import CitewellError
from citewell.corpus.workspace import Workspace
from citewell.llm.model import ModelError
from citewell.refine import Review, refine
from citewell.refine.files import ConcurrentEditError, read_draft, refine_file, write_draft
from citewell.refine.run_statistics import compute_run_statistics
from citewell.refine.runs import Run, RunRepository


class ScriptedRoles:
    """Draft n is the text `n` and gets the nth score. The call numbered `fail_at` raises `failure`."""

    rubric = ""
    scorer = reviser = SimpleNamespace(settings=SimpleNamespace(identity="roles"))

    def __init__(self, scores, fail_at=None, failure=None):
        self.scores, self.fail_at, self.failure = scores, fail_at, failure
        self.call_count, self.revision_inputs, self.scored_indexes = 0, [], []

    def count_call(self):
        self.call_count += 1
        if self.call_count == self.fail_at:
            raise self.failure

    def score_draft(self, text):
        self.count_call()
        self.scored_indexes.append(int(text))
        return self.scores[int(text)]

    def revise_draft(self, best, last):
        self.count_call()
        self.revision_inputs.append((int(best.text), last and int(last.text)))
        return str(len(self.revision_inputs))

    def run_loop(self):
        return refine("0", self.score_draft, self.revise_draft, len(self.scores))


@pytest.mark.parametrize(
    ("scores", "outcome", "round_count", "expected_text"),
    [
        ([10, 85, 99], "passed", 2, "1"),
        ([75, 74, 99], "regressed", 2, "0"),
        ([74, 10, 74], "rounds-spent", 3, "0"),
        ([75, None, 99], "score-parse-failed", 2, "0"),
        ([None, float("nan")], "score-parse-failed", 2, "0"),
        ([Review(99, verified=False), 20], "rounds-spent", 2, "1"),
    ],
)
def test_the_scores_decide_the_outcome(scores, outcome, round_count, expected_text):
    roles = ScriptedRoles(scores)
    refined = roles.run_loop()
    assert (refined.outcome, len(refined.rounds), refined.text, len(roles.revision_inputs)) == (
        outcome,
        round_count,
        expected_text,
        round_count - 1,
    )


def test_the_best_draft_is_revised_and_an_unparsed_score_is_retried():
    roles = ScriptedRoles([60, 30, None, 90])
    roles.run_loop()
    assert (roles.revision_inputs, roles.scored_indexes) == ([(0, None), (0, 1), (0, 2)], [0, 1, 2, 2, 3])


@given(
    st.lists(st.none() | st.integers(0, 100), min_size=1, max_size=10),
    st.integers(1, 25),
    st.sampled_from([ModelError("down"), KeyboardInterrupt()]),
)
def test_the_file_holds_the_best_draft_and_a_resumed_run_repeats_no_call(scores, fail_at, failure):
    roles, uninterrupted = ScriptedRoles(scores, fail_at, failure), ScriptedRoles(scores)
    with TemporaryDirectory() as directory, closing(Workspace(Path(directory))) as workspace:
        file, runs = Path(directory, "draft"), RunRepository(workspace.open_table("runs", Run))
        file.write_text("0")
        run, abort_reason = refine_file(file, roles, runs, len(scores))
        best_score = max((scores[index] for index in roles.scored_indexes if scores[index] is not None), default=None)
        assert run.summarize()["score"] == best_score
        assert file.read_text() == ("0" if best_score is None else str(scores.index(best_score)))
        if abort_reason:
            refine_file(file, roles, runs, len(scores))
        assert (file.read_text(), roles.revision_inputs) == (
            uninterrupted.run_loop().text,
            uninterrupted.revision_inputs,
        )
        assert [index for index in roles.scored_indexes if scores[index] is not None] == [
            index for index in uninterrupted.scored_indexes if scores[index] is not None
        ]


def test_run_statistics_replay_other_protect_scores():
    statistics = compute_run_statistics(
        [ScriptedRoles(scores).run_loop().rounds for scores in ([60, 50, 90], [80, 70], [90])]
    )
    assert (statistics.runs, statistics.regressed, statistics.carried_on, statistics.recovered, statistics.enough) == (
        3,
        2,
        1,
        1,
        False,
    )
    costs = {effect.protect: (effect.points_lost, effect.calls_saved) for effect in statistics.choices}
    assert (costs[60], costs[65]) == ((30, 2), (0, 0))


def test_max_rounds_is_bounded():
    with pytest.raises(CitewellError, match="max_rounds must be between 1 and 10, got 12"):
        ScriptedRoles([0] * 12).run_loop()


@pytest.mark.parametrize(
    ("text", "encoding"), [("연차", "cp949"), ("café", "cp1252"), ("a", "utf-16"), ("a", "utf-16-le")]
)
def test_a_draft_in_another_encoding_is_neither_read_nor_overwritten(text, encoding):
    (file := Path("draft.md")).write_text(text, encoding)
    with pytest.raises(CitewellError, match="not UTF-8"):
        read_draft(file)
    with pytest.raises(ConcurrentEditError):
        write_draft(file, "Revised.", expected_text=text)
    assert file.read_text(encoding) == text


def test_a_draft_keeps_its_line_endings_and_mode():
    (file := Path("draft.md")).write_text("하나.\n둘.\n", "utf-8-sig", newline="\r\n")
    file.chmod(0o640)
    mode = file.stat().st_mode
    assert read_draft(file) == "하나.\n둘.\n"
    write_draft(file, "셋.\n", expected_text="하나.\n둘.\n")
    assert (file.read_bytes(), file.stat().st_mode) == ("셋.\r\n".encode(), mode)
