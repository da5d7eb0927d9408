"""Fits the match score, and scores the golden rows out of fold for calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from citewell.core.progress import track_progress
from citewell.core.records import GoldenRow
from citewell.gate.features import NO_ENTRY, CandidateSet, Comparison, Features, Indices, Vector, compute_match_score
from citewell.gate.gate import build_rerank_text, compute_label_key
from citewell.gate.matcher import Matcher, fit_whitening
from citewell.gate.objections import find_objection
from citewell.gate.shards import encode_questions
from citewell.gate.thresholds import calibrate_thresholds
from citewell.index.calibration import RequeuedRow, Trial
from citewell.index.parts import EncodedTexts, GateModel, Shard
from citewell.models.protocols import Embedder, Reranker
from citewell.text.normalization import normalize_question

FOLD_COUNT = 10
MAX_BANK_EXAMPLES = 1500
BANK_SAMPLE_WEIGHT = 0.1  # one author wrote the bank's texts, so they represent real questions less than golden rows do
MIN_EXAMPLES_PER_CLASS = 5
L2_PENALTY, INTERCEPT_PENALTY = 2.0, 1e-3
MIN_FEATURE_SCALE = 0.02
DEFAULT_ENTRY_WEIGHT, DEFAULT_INTERCEPT = 8.0, -4.0


@dataclass(frozen=True, kw_only=True)
class TrainingExample:
    features: Vector
    is_correct: bool
    sample_weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class _MatchedRow:
    row: GoldenRow
    fold: int
    comparison: Comparison  # with every golden negative except the row itself
    fold_comparisons: list[Comparison]  # by fold, also without that fold's negatives


def fit_gate_model(
    shards: Sequence[Shard], rows: Sequence[GoldenRow], embedder: Embedder, reranker: Reranker
) -> GateModel:
    questions = [row.question for row in rows]
    encoded = encode_questions(questions, embedder.embed_queries(questions), embedder.stamp.dimension)
    negative_rows = [index for index, row in enumerate(rows) if row.entry is None]
    negatives = EncodedTexts.concatenate(
        [encoded.slice_rows(0, 0), *(encoded.slice_rows(index, index + 1) for index in negative_rows)]
    )
    mean, whitening = fit_whitening(shards)
    matcher = Matcher(shards, mean, whitening, negatives)
    matched_rows, outdated_rows = _match_rows(shards, matcher, rows, encoded, negative_rows)
    bank_examples = list(_sample_bank_examples(matcher))

    def fit_weights(held_out_fold: int | None) -> Vector:
        return fit_logistic_regression([*bank_examples, *_build_golden_examples(matcher, matched_rows, held_out_fold)])

    weights, fold_weights = fit_weights(None), [fit_weights(fold) for fold in range(FOLD_COUNT)]
    calibration = calibrate_thresholds(_build_trials(matcher, reranker, matched_rows, fold_weights))
    requeued = [
        RequeuedRow(question=row.question, entry=matcher.entries[comparison.entry_index].id)
        for row, comparison in outdated_rows
        if compute_match_score(weights, comparison.features) >= calibration.thresholds.hint
    ]
    return GateModel(
        mean=mean,
        whitening_matrix=whitening,
        weights=weights,
        golden_negatives=negatives,
        labels={compute_label_key(row.question): row.entry for row in rows},
        calibration=replace(calibration, requeued=requeued),
    )


def fit_logistic_regression(examples: Sequence[TrainingExample]) -> Vector:
    """Minimise the weighted log loss with an L2 penalty on the standardised features.

    Return the weights of the raw features, then the intercept. With too few examples, only `entry_weight` counts.
    """
    targets = np.array([example.is_correct for example in examples], np.float64)
    if min(targets.sum(), (1 - targets).sum()) < MIN_EXAMPLES_PER_CLASS:
        default_weights = [DEFAULT_ENTRY_WEIGHT * (field.name == "entry_weight") for field in fields(Features)]
        return np.array([*default_weights, DEFAULT_INTERCEPT])

    # Imported only when there is something to fit. scikit-learn would take twice the time and memory.
    from scipy.optimize import minimize
    from scipy.special import expit

    features = np.array([example.features for example in examples])
    sample_weights = np.array([example.sample_weight for example in examples])
    mean, scale = features.mean(axis=0), np.maximum(features.std(axis=0), MIN_FEATURE_SCALE)
    design = np.column_stack([(features - mean) / scale, np.ones(len(features))])
    penalties = np.append(np.full(len(mean), L2_PENALTY), INTERCEPT_PENALTY)

    def compute_loss_and_gradient(weights: Vector) -> tuple[float, Vector]:
        logits = design @ weights
        loss = sample_weights @ (np.logaddexp(0, logits) - targets * logits) + penalties @ weights**2 / 2
        return loss, design.T @ (sample_weights * (expit(logits) - targets)) + penalties * weights

    def compute_hessian(weights: Vector) -> Vector:
        probabilities = expit(design @ weights)
        variances = sample_weights * probabilities * (1 - probabilities)
        return np.asarray((design.T * variances) @ design + np.diag(penalties))

    initial_weights = np.zeros(len(penalties))
    weights = minimize(
        compute_loss_and_gradient, initial_weights, method="trust-ncg", jac=True, hess=compute_hessian, tol=1e-7
    ).x
    return np.append(weights[:-1] / scale, weights[-1] - weights[:-1] @ (mean / scale))


def _match_rows(
    shards: Sequence[Shard],
    matcher: Matcher,
    rows: Sequence[GoldenRow],
    encoded: EncodedTexts,
    negative_rows: list[int],
) -> tuple[list[_MatchedRow], list[tuple[GoldenRow, Comparison]]]:
    """Also return the rows whose best match is newer than their label, and so was never ruled out."""
    folds = np.array([int(compute_label_key(row.question), 16) % FOLD_COUNT for row in rows], np.intp)
    matched_rows, outdated_rows = [], []
    for index, row in track_progress(enumerate(rows), len(rows), "Calibrating"):
        if any(shard.find_by_phrasing(normalize_question(row.question)) for shard in shards):
            continue  # an exact phrasing bypasses the scores, so it is no evidence for them
        for as_of in (np.inf, row.judged):
            if not (candidates := matcher.find_candidates(encoded.slice_rows(index, index + 1), as_of=as_of)):
                break
            source_rows = _get_source_rows(candidates, negative_rows)
            mask = source_rows != index
            comparison = matcher.select_entry(candidates, mask)
            entry = matcher.entries[comparison.entry_index]
            if entry.since <= row.judged or entry.id == row.entry:
                held_out_masks = [
                    (source_rows >= 0) & mask & (folds[source_rows] == fold) for fold in range(FOLD_COUNT)
                ]
                fold_comparisons = [
                    matcher.select_entry(candidates, mask & ~held_out) if held_out.any() else comparison
                    for held_out in held_out_masks
                ]
                matched_rows.append(
                    _MatchedRow(
                        row=row, fold=int(folds[index]), comparison=comparison, fold_comparisons=fold_comparisons
                    )
                )
                break
            outdated_rows.append((row, comparison))
            if row.entry:  # only a negative is matched again, against the bank as it was when the row was labelled
                break
    return matched_rows, outdated_rows


def _get_source_rows(candidates: CandidateSet, negative_rows: list[int]) -> Indices:
    """For each candidate, the index of the golden row that it comes from, or -1 for a text of the bank."""
    indices = candidates.text_indices.tolist()
    return np.array([negative_rows[-1 - index] if index < 0 else -1 for index in indices], np.intp)


def _build_golden_examples(
    matcher: Matcher, matched_rows: list[_MatchedRow], held_out_fold: int | None
) -> Iterator[TrainingExample]:
    for matched in matched_rows:
        if matched.fold != held_out_fold:
            comparison = matched.comparison if held_out_fold is None else matched.fold_comparisons[held_out_fold]
            is_correct = matcher.entries[comparison.entry_index].id == matched.row.entry
            yield TrainingExample(features=comparison.features, is_correct=is_correct)


def _sample_bank_examples(matcher: Matcher) -> Iterator[TrainingExample]:
    """Match a bounded sample of the bank's own texts, leaving out one at a time."""
    addresses = [
        (entry_index, text_index)
        for entry_index, entry in enumerate(matcher.entries)
        if entry.contrasts and len(entry.questions) > 1
        for text_index in range(len(entry.questions) + len(entry.contrasts))
    ]
    for sample_index in np.random.default_rng(0).permutation(len(addresses))[:MAX_BANK_EXAMPLES]:
        entry_index, text_index = addresses[sample_index]
        text = matcher.texts[entry_index].slice_rows(text_index, text_index + 1)
        candidates = matcher.find_candidates(text, source_index=entry_index)
        assert candidates
        mask = ~candidates.find_duplicates()
        if (candidates.entry_indices[mask] == NO_ENTRY).all():
            continue
        comparison = matcher.select_entry(candidates, mask)
        is_phrasing = text_index < len(matcher.entries[entry_index].questions)
        is_source_entry = comparison.entry_index == entry_index
        if is_phrasing or is_source_entry:  # a contrast is a negative only for its own entry
            yield TrainingExample(
                features=comparison.features,
                is_correct=is_phrasing and is_source_entry,
                sample_weight=BANK_SAMPLE_WEIGHT,
            )


def _build_trials(
    matcher: Matcher, reranker: Reranker, matched_rows: list[_MatchedRow], fold_weights: list[Vector]
) -> list[Trial]:
    matches = []
    for matched in matched_rows:
        comparison = matched.fold_comparisons[matched.fold]
        entry = matcher.entries[comparison.entry_index]
        score = compute_match_score(fold_weights[matched.fold], comparison.features)
        matches.append((matched.row, entry, entry.questions[comparison.phrasing_index], score))
    rerank_scores = reranker.score_pairs(
        [(row.question, build_rerank_text(entry, phrasing)) for row, entry, phrasing, _ in matches]
    )
    return [
        Trial(
            question=row.question,
            label=row.entry,
            entry=entry.id,
            match=match_score,
            rerank=rerank_score,
            objection=find_objection(row.question, entry, phrasing),
        )
        for (row, entry, phrasing, match_score), rerank_score in zip(matches, rerank_scores, strict=True)
    ]
