"""Replays stored runs under other protect scores. It is pure, and its field names are `--json` keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from citewell.refine.loop import PROTECT_SCORE, Round, decide_outcome, find_best_round

MIN_CONTINUED_RUNS = 30
CALLS_PER_ROUND = 2
# A run stops at a regression above PROTECT_SCORE, so the stored runs have no data on higher values.
CANDIDATE_PROTECT_SCORES = range(50, PROTECT_SCORE + 1, 5)


@dataclass(frozen=True, kw_only=True)
class ProtectScoreEffect:
    protect: int
    points_lost: float
    calls_saved: int


@dataclass(frozen=True, kw_only=True)
class RunStatistics:
    runs: int
    regressed: int  # runs in which a draft scored below the best
    carried_on: int  # of those, the runs that continued
    recovered: int  # of those, the runs that later exceeded that best score
    choices: list[ProtectScoreEffect]
    enough: bool  # at least MIN_CONTINUED_RUNS continued


def compute_run_statistics(runs: Sequence[Sequence[Round]]) -> RunStatistics:
    scored_runs = [rounds for rounds in runs if find_best_round(rounds)]
    regressions = [(rounds, number) for rounds in scored_runs if (number := _find_first_regression(rounds))]
    continued = [(rounds, number) for rounds, number in regressions if number < len(rounds)]
    return RunStatistics(
        runs=len(scored_runs),
        regressed=len(regressions),
        carried_on=len(continued),
        recovered=sum(_get_best_score(rounds) > _get_best_score(rounds[:number]) for rounds, number in continued),
        choices=[_replay_runs(scored_runs, protect_score) for protect_score in CANDIDATE_PROTECT_SCORES],
        enough=len(continued) >= MIN_CONTINUED_RUNS,
    )


def _replay_runs(runs: Sequence[Sequence[Round]], protect_score: int) -> ProtectScoreEffect:
    pairs = [(rounds, _truncate_run(rounds, protect_score)) for rounds in runs]
    return ProtectScoreEffect(
        protect=protect_score,
        points_lost=sum(_get_best_score(actual) - _get_best_score(replayed) for actual, replayed in pairs),
        calls_saved=sum(CALLS_PER_ROUND * (len(actual) - len(replayed)) for actual, replayed in pairs),
    )


def _truncate_run(rounds: Sequence[Round], protect_score: int) -> Sequence[Round]:
    """Return the rounds up to the one at which `protect_score` would have ended the run."""
    prefixes = (rounds[:length] for length in range(1, len(rounds)))
    return next((prefix for prefix in prefixes if decide_outcome(prefix, len(rounds), protect_score)), rounds)


def _find_first_regression(rounds: Sequence[Round]) -> int | None:
    """Return the 1-based number of the first round that scored below the best so far."""
    for number, round_ in enumerate(rounds, 1):
        if round_.review.score is not None and round_.review.score < _get_best_score(rounds[:number]):
            return number
    return None


def _get_best_score(rounds: Sequence[Round]) -> float:
    best = find_best_round(rounds)
    return best.rank[1] if best else 0
