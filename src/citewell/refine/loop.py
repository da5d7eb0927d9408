"""The score-and-revise loop. It depends on no file or model, so it works for any text and any scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from citewell.core.errors import CitewellError

Outcome = Literal["passed", "regressed", "rounds-spent", "score-parse-failed"]

PASS_SCORE = 85
PROTECT_SCORE = 75  # once the best draft has this score, a lower score ends the run
DEFAULT_ROUNDS, MAX_ROUNDS = 5, 10


@dataclass(frozen=True)
class Review:
    score: float | None  # None if it could not be parsed, which is distinct from 0
    findings: tuple[str, ...] = ()
    verified: bool = True  # False if the verifier failed the draft, whatever its score


@dataclass(frozen=True, kw_only=True)
class Round:
    number: int
    text: str
    review: Review

    @property
    def rank(self) -> tuple[bool, float]:
        """The sort key: a verified draft outranks an unverified one, and an unscored draft ranks last."""
        return (False, -1) if self.review.score is None else (self.review.verified, self.review.score)


@dataclass(frozen=True, kw_only=True)
class Refined:
    outcome: Outcome
    rounds: tuple[Round, ...]

    @property
    def best(self) -> Round | None:
        return find_best_round(self.rounds)

    @property
    def text(self) -> str:
        """The best scored draft, or else the original."""
        return (self.best or self.rounds[0]).text


type Scorer = Callable[[str], Review | float | None]
type Reviser = Callable[[Round, Round | None], str]  # takes the best round, and the last round unless it is the best


def find_best_round(rounds: Sequence[Round]) -> Round | None:
    """The earliest round wins a tie. Return None if no round has a score."""
    scored_rounds = (round_ for round_ in rounds if round_.review.score is not None)
    return max(scored_rounds, key=lambda round_: round_.rank, default=None)


def decide_outcome(rounds: Sequence[Round], max_rounds: int, protect_score: float = PROTECT_SCORE) -> Outcome | None:
    """Return None if the loop should continue."""
    best = find_best_round(rounds)
    if best and best.rank >= (True, PASS_SCORE):
        return "passed"
    if best and best.rank >= (True, protect_score) and rounds[-1].rank < best.rank:
        return "score-parse-failed" if rounds[-1].review.score is None else "regressed"
    if len(rounds) >= max_rounds:
        return "rounds-spent" if best else "score-parse-failed"
    return None


def validate_max_rounds(max_rounds: int) -> None:
    if not 1 <= max_rounds <= MAX_ROUNDS:
        raise CitewellError(f"max_rounds must be between 1 and {MAX_ROUNDS}, got {max_rounds}")


def refine(
    text: str,
    score: Scorer,
    revise: Reviser,
    max_rounds: int = DEFAULT_ROUNDS,
    *,
    earlier: Sequence[Round] = (),
    keep: Callable[[Sequence[Round]], None] = lambda _: None,
) -> Refined:
    """Score and revise `text` until it passes, regresses or reaches `max_rounds`. Every revision is scored.

    `keep` is called with all the rounds after each round. Pass them as `earlier` to resume.
    """
    validate_max_rounds(max_rounds)
    rounds = list(earlier)
    while not (outcome := decide_outcome(rounds, max_rounds)):
        if rounds:
            base = find_best_round(rounds) or rounds[0]
            text = revise(base, None if rounds[-1] is base else rounds[-1])
        review = _request_review(score, text)
        if review.score is None:
            review = _request_review(score, text)
        rounds.append(Round(number=len(rounds) + 1, text=text, review=review))
        keep(rounds)
    return Refined(outcome=outcome, rounds=tuple(rounds))


def _request_review(score: Scorer, text: str) -> Review:
    """A score outside 0 to 100 counts as unparsed."""
    result = score(text)
    review = result if isinstance(result, Review) else Review(result)
    return review if review.score is not None and 0 <= review.score <= 100 else Review(None, review.findings)
