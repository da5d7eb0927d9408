"""Derives the thresholds from scored golden rows, or the reason why the gate stays off. Every function is pure."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from citewell.core.messages import Message
from citewell.index.calibration import Calibration, Evidence, Thresholds, Trial

MAX_ERROR_RATE = 0.02
SIGNIFICANCE_LEVEL = 0.05
MIN_ACCEPTED_COUNT = 59  # with no error among them, the error rate's upper bound is under 5%
MIN_NEGATIVE_COUNT = 10
MIN_SAMPLE_SIZE = 10  # for any estimate of a rate
MARGIN_LOG_ODDS = 0.25  # above the highest-scoring incorrect match
RERANK_QUANTILE = 0.02
MIN_AUC = 0.55
DUPLICATE_PRECISION = 0.9
HINT_RECALL = 0.9
MAX_REPORTED_ERRORS = 5
SCORE_NAMES = ("match", "rerank")


def find_failed_checks(trial: Trial, thresholds: Thresholds) -> list[str]:
    """The one decision function of serving and calibration."""
    results = {
        "match": thresholds.match is not None and trial.match >= thresholds.match and not trial.objection,
        "rerank": thresholds.rerank is not None and trial.rerank >= thresholds.rerank,
    }
    return [name for name, passed in results.items() if not passed]


def calibrate_thresholds(trials: Sequence[Trial]) -> Calibration:
    ranked = sorted(trials, key=lambda trial: -trial.match)
    rerank_threshold = _fit_rerank_threshold(ranked)
    eligible = _select_eligible(ranked, rerank_threshold)
    zero_error_threshold, bounded_threshold = _fit_zero_error_threshold(eligible), _fit_bounded_threshold(eligible)
    accepted_count = sum(trial.match >= zero_error_threshold for trial in eligible)
    safe_threshold = min(zero_error_threshold if accepted_count >= MIN_ACCEPTED_COUNT else math.inf, bounded_threshold)
    verdict, labels_needed = _explain_closed_gate(ranked, accepted_count, has_threshold=safe_threshold < math.inf)
    match_threshold = None if verdict else safe_threshold
    thresholds = Thresholds(
        match=match_threshold,
        rerank=rerank_threshold,
        duplicate=_fit_duplicate_threshold(ranked),
        hint=_fit_hint_threshold(ranked, match_threshold),
    )
    evidence = _collect_evidence(ranked, thresholds)
    if match_threshold is not None and match_threshold == bounded_threshold:
        # The threshold was selected on these rows, so only the bound that was tested is valid.
        evidence = replace(evidence, wrong_bound=MAX_ERROR_RATE)
    verdict = verdict or Message(
        "The gate is open: {wrong} wrong among {served} golden rows served.",
        wrong=evidence.wrong,
        served=evidence.served,
    )
    return Calibration(
        open=match_threshold is not None,
        verdict=verdict,
        labels_needed=labels_needed,
        thresholds=thresholds,
        evidence=evidence,
        trials=ranked,
    )


def create_closed_calibration(verdict: str) -> Calibration:
    return replace(calibrate_thresholds([]), verdict=verdict, labels_needed=None)


def compute_binomial_cdf(event_count: int, trial_count: int, probability: float) -> float:
    """`status` calls this too, so it does not import SciPy."""

    def compute_log_pmf(count: int) -> float:
        log_choose = math.lgamma(trial_count + 1) - math.lgamma(count + 1) - math.lgamma(trial_count - count + 1)
        return log_choose + count * math.log(probability) + (trial_count - count) * math.log1p(-probability)

    return sum(math.exp(compute_log_pmf(count)) for count in range(event_count + 1))


def compute_error_bound(error_count: int, trial_count: int) -> float:
    """Return the one-sided Clopper-Pearson upper bound on the error rate."""
    if error_count == trial_count:  # includes a closed gate, which must not pay for the import
        return 1.0
    from scipy.special import bdtri

    return float(bdtri(error_count, trial_count, SIGNIFICANCE_LEVEL))


def _compute_auc(trials: list[Trial], score_name: str) -> float:
    """The normalised Mann-Whitney U statistic. Importing `scipy.stats` for it would cost over 30 MB."""
    correct_scores = [getattr(trial, score_name) for trial in trials if trial.is_correct]
    incorrect_scores = np.sort([getattr(trial, score_name) for trial in trials if not trial.is_correct])
    ranks = incorrect_scores.searchsorted(correct_scores, "left") + incorrect_scores.searchsorted(
        correct_scores, "right"
    )
    return float(ranks.mean() / (2 * len(incorrect_scores)))


def _select_eligible(trials: list[Trial], rerank_threshold: float | None) -> list[Trial]:
    """Return the trials that only the match threshold could reject."""
    thresholds = Thresholds(match=-math.inf, rerank=rerank_threshold)
    return [trial for trial in trials if not find_failed_checks(trial, thresholds)]


def _fit_rerank_threshold(ranked: list[Trial]) -> float | None:
    """A low quantile of the better half of the matches. It uses no label, so it needs no multiple-test correction."""
    scores = [trial.rerank for trial in ranked[: (len(ranked) + 1) // 2]]
    return float(np.quantile(scores, RERANK_QUANTILE)) if scores else None


def _fit_zero_error_threshold(ranked: list[Trial]) -> float:
    """Above every incorrect match by the margin, and no lower than the lowest observed score."""
    lower_limits = [trial.match + MARGIN_LOG_ODDS for trial in ranked if not trial.is_correct]
    return max([*lower_limits, ranked[-1].match]) if ranked else math.inf


def _fit_bounded_threshold(ranked: list[Trial]) -> float:
    """Learn-then-Test in fixed sequence: the shortest prefix that tolerates one error, then two, until a test fails."""
    error_counts = list(accumulate(not trial.is_correct for trial in ranked))
    threshold, allowed_errors = math.inf, 1
    for size, trial in enumerate(ranked, 1):
        is_tied = size < len(ranked) and ranked[size].match == trial.match
        if not is_tied and compute_binomial_cdf(allowed_errors, size, MAX_ERROR_RATE) <= SIGNIFICANCE_LEVEL:
            if error_counts[size - 1] > allowed_errors:
                break
            threshold, allowed_errors = trial.match, allowed_errors + 1
    return threshold


def _fit_duplicate_threshold(ranked: list[Trial]) -> float | None:
    if all(trial.is_correct for trial in ranked):
        return None
    precise_sizes = [
        size
        for size, correct_count in enumerate(accumulate(trial.is_correct for trial in ranked), 1)
        if correct_count >= DUPLICATE_PRECISION * size and size >= MIN_SAMPLE_SIZE
    ]
    return ranked[precise_sizes[-1] - 1].match if precise_sizes else None


def _fit_hint_threshold(ranked: list[Trial], match_threshold: float | None) -> float:
    scores = [trial.match for trial in ranked if trial.is_correct]
    threshold = scores[math.ceil(HINT_RECALL * len(scores)) - 1] if len(scores) >= MIN_SAMPLE_SIZE else Thresholds.hint
    return threshold if match_threshold is None else min(threshold, match_threshold - MARGIN_LOG_ODDS)


def _explain_closed_gate(
    trials: list[Trial], accepted_count: int, *, has_threshold: bool
) -> tuple[Message | None, int | None]:
    """Return the verdict and the number of labels that would help. The verdict is None if the gate may open."""
    correct_count = sum(trial.is_correct for trial in trials)
    missing_negatives = max(0, MIN_NEGATIVE_COUNT - sum(trial.label is None for trial in trials))
    if correct_count < MIN_ACCEPTED_COUNT:
        labels_needed = MIN_ACCEPTED_COUNT - correct_count + missing_negatives
        return Message(
            "The gate is off: too few rows. {correct} golden rows match their entry, and {minimum} must be accepted. "
            "Label at least {needed} more.",
            correct=correct_count,
            minimum=MIN_ACCEPTED_COUNT,
            needed=labels_needed,
        ), labels_needed
    if missing_negatives:
        return Message(
            "The gate is off: no negatives to speak of. Label {needed} more look-alikes that no entry answers.",
            needed=missing_negatives,
        ), missing_negatives
    for name in SCORE_NAMES:
        if _compute_auc(trials, name) < MIN_AUC:
            return Message(
                "The gate is off: no safe band. The {name} score does not tell right matches from wrong, "
                "and more labels will not change that.",
                name=name,
            ), None
    if has_threshold:
        return None, None
    if accepted_count < MIN_SAMPLE_SIZE:
        return Message(
            "The gate is off: no safe band. Wrong matches score as high as right ones. "
            "Check the labels of the rows that hold it back, or add contrasts."
        ), None
    labels_needed = math.ceil((MIN_ACCEPTED_COUNT - accepted_count) * len(trials) / accepted_count)
    return Message(
        "The gate is off: too few rows. {accepted} score clear of every wrong match, and {minimum} must. "
        "About {needed} more labels would help.",
        accepted=accepted_count,
        minimum=MIN_ACCEPTED_COUNT,
        needed=labels_needed,
    ), labels_needed


def _collect_evidence(ranked: list[Trial], thresholds: Thresholds) -> Evidence:
    served = [trial for trial in ranked if not find_failed_checks(trial, thresholds)]
    incorrect = [trial for trial in ranked if not trial.is_correct]
    answerable_count = sum(trial.label is not None for trial in ranked)
    error_count = sum(not trial.is_correct for trial in served)
    return Evidence(
        rows=len(ranked),
        answerable=answerable_count,
        served=len(served),
        wrong=error_count,
        hit_rate=(len(served) - error_count) / max(1, answerable_count),
        wrong_rate=error_count / max(1, len(served)),
        wrong_bound=compute_error_bound(error_count, len(served)),
        stopped_only_by={
            name: sum(find_failed_checks(trial, thresholds) == [name] for trial in incorrect) for name in SCORE_NAMES
        },
        holding_back=_select_eligible(incorrect, thresholds.rerank)[:MAX_REPORTED_ERRORS],
    )
