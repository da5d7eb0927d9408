"""Stores every round of every run, so that it can be shown, restored or resumed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import unified_diff
from typing import Any

from citewell.core.errors import NotFoundError
from citewell.corpus.tables import RecordTable
from citewell.refine.loop import Refined, Reviser, Round, Scorer, find_best_round, refine


@dataclass(frozen=True, kw_only=True)
class Run:
    """The field names are stored JSON."""

    id: str
    file: str
    models: str  # a digest of the scorer, the reviser and the rubric
    original: str
    rounds: tuple[Round, ...] = ()
    unscored: str | None = None  # a revision that awaits its score, so that resuming does not generate it again
    outcome: str | None = None  # None while the run can be resumed

    def get_text(self, round_number: int) -> str:
        if not 1 <= round_number <= len(self.rounds):
            raise NotFoundError(f"Run {self.id} has no round {round_number}; it has {len(self.rounds)}")
        return self.rounds[round_number - 1].text

    def diff_rounds(self, old_number: int, new_number: int) -> str:
        old_lines, new_lines = self.get_text(old_number).splitlines(), self.get_text(new_number).splitlines()
        return "\n".join(unified_diff(old_lines, new_lines, f"round {old_number}", f"round {new_number}", lineterm=""))

    def summarize(self) -> dict[str, Any]:
        """Return the `--json` form, which omits the texts."""
        best = find_best_round(self.rounds)
        rounds = [
            {
                "round": round_.number,
                **vars(round_.review),
                "status": "score-parse-failed" if round_.review.score is None else "scored",
            }
            for round_ in self.rounds
        ]
        return {
            "run": self.id,
            "file": self.file,
            "outcome": self.outcome or "interrupted",
            "score": best.review.score if best else None,
            "best_round": best.number if best else None,
            "rounds": rounds,
        }


class RunRepository:
    def __init__(self, table: RecordTable[Run]) -> None:
        self._table = table

    def list_runs(self) -> list[Run]:
        """Oldest first."""
        return self._table.list_all()

    def get_run(self, run_id: str) -> Run:
        if run := self._table.get(run_id):
            return run
        raise NotFoundError(f"There is no run {run_id}; see `citewell runs list`")

    def resume_or_create(self, file: str, models_digest: str, text: str) -> Run:
        """Return the latest interrupted run that could have left `text` in `file`, or else a new, unsaved run."""
        for run in reversed(self.list_runs()):
            best = find_best_round(run.rounds)
            has_text = text in (run.original, run.unscored, best.text if best else None)
            if (run.file, run.models, run.outcome) == (file, models_digest, None) and has_text:
                return run
        return Run(id=f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}", file=file, models=models_digest, original=text)

    def save_run(self, run: Run) -> Run:
        self._table.put(run.id, run)
        return run

    def execute_run(
        self, run: Run, score: Scorer, revise: Reviser, max_rounds: int, on_best: Callable[[str], None] = lambda _: None
    ) -> Refined:
        """Run the loop, and store each model call's result before the next call. `on_best` gets the best text."""
        self.save_run(run)

        def revise_and_save(best: Round, last: Round | None) -> str:
            nonlocal run
            text = run.unscored or revise(best, last)
            run = self.save_run(replace(run, unscored=text))
            return text

        def save_rounds(rounds: Sequence[Round]) -> None:
            nonlocal run
            try:
                if best := find_best_round(rounds):
                    on_best(best.text)
            finally:
                run = self.save_run(replace(run, rounds=tuple(rounds), unscored=None))

        if best := find_best_round(run.rounds):
            on_best(best.text)
        refined = refine(run.original, score, revise_and_save, max_rounds, earlier=run.rounds, keep=save_rounds)
        self.save_run(replace(run, outcome=refined.outcome))
        return refined
