"""Computes the gate's and retrieval's thresholds from the bank and the golden rows, and compares calibrations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from citewell.answer.registry import ModelRegistry, ServingModels
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import CitewellError, format_validation_errors
from citewell.core.files import compute_digest, read_utf8, write_atomically
from citewell.core.messages import Message, Translatable, get_adapter
from citewell.core.progress import track_progress
from citewell.core.records import Entry, GoldenRow
from citewell.corpus.workspace import Workspace
from citewell.gate.fitting import fit_gate_model
from citewell.gate.gate import compute_label_key
from citewell.gate.shards import build_shard
from citewell.gate.thresholds import create_closed_calibration
from citewell.index.calibration import Calibration
from citewell.index.parts import GateModel, Manifest, RelevanceThreshold, Shard, check_same_model
from citewell.index.snapshot import Snapshot
from citewell.index.store import SnapshotStore
from citewell.retrieval.abstention import (
    MAX_QUOTES,
    MIN_QUESTIONS_PER_CLASS,
    fit_relevance_threshold,
    get_max_relevance,
)
from citewell.retrieval.evaluation import require_reranked

MAX_QUESTIONS_PER_CLASS = 40  # for the relevance threshold; each costs a search
# Processors round differently, so `calibrate --check` tolerates this much.
THRESHOLD_TOLERANCE, SERVED_TOLERANCE = 0.2, 0.05


@dataclass(frozen=True, kw_only=True)
class CalibrationResult:
    shards: dict[str, Shard]
    gate_model: GateModel | None  # None for an empty bank
    relevance_threshold: RelevanceThreshold | None

    @property
    def calibration(self) -> Calibration:
        return _build_calibration(self.gate_model, self.relevance_threshold)


@dataclass(frozen=True, kw_only=True)
class GateChange:
    """When the gate last opened or closed, and why."""

    at: datetime
    open: bool
    verdict: Translatable
    lapsed: int  # golden rows that were left out, because their provision was revised or their entry retired


class Calibrator:
    """It takes no lock and stores nothing; the publisher installs its result."""

    def __init__(self, store: SnapshotStore, registry: ModelRegistry) -> None:
        self._store, self._registry = store, registry
        self._recent_shards: dict[str, Shard] = {}  # so that a discarded result's embeddings are not lost

    def calibrate(
        self, manifest: Manifest, entries_by_shard: Mapping[str, list[Entry]], rows: list[GoldenRow], *, force: bool
    ) -> CalibrationResult:
        """`force` repeats the searches for the relevance threshold."""
        shards, gate_model = {}, None
        if entries_by_shard:
            models = self._registry.get_models(manifest)
            check_same_model(manifest.embedder, models.embedder.stamp)
            models.reranker.score_texts("?", ["?"])  # detect an outage before the slow part
            shards = self._recent_shards = self._build_shards(manifest, entries_by_shard, models)
            gate_model = _fit_gate(list(shards.values()), rows, models)
        threshold = self._fit_relevance(manifest, rows, None if force else manifest.relevance_threshold)
        return CalibrationResult(shards=shards, gate_model=gate_model, relevance_threshold=threshold)

    def _build_shards(
        self, manifest: Manifest, entries_by_shard: Mapping[str, list[Entry]], models: ServingModels
    ) -> dict[str, Shard]:
        known = self._store.load_parts(Shard, manifest.generation, manifest.shards)
        known |= {name: shard for name, shard in self._recent_shards.items() if name in entries_by_shard}
        outdated = [shard for name, shard in known.items() if name not in entries_by_shard]
        return {
            name: known.get(name) or build_shard(entries, models.embedder, outdated)
            for name, entries in track_progress(
                entries_by_shard.items(), len(entries_by_shard), "Embedding the bank", 64
            )
        }

    def _fit_relevance(
        self, manifest: Manifest, rows: list[GoldenRow], previous: RelevanceThreshold | None
    ) -> RelevanceThreshold | None:
        answerable, unanswerable = (_sample_questions(rows, is_answerable) for is_answerable in (True, False))
        if min(len(answerable), len(unanswerable)) < MIN_QUESTIONS_PER_CLASS:
            return None
        questions, models = answerable | unanswerable, self._registry.get_models(manifest)
        fingerprint = models.reranker.stamp.fingerprint
        known = previous.scores if previous and previous.reranker == fingerprint else {}
        scores = {key: known[key] for key in questions if key in known}
        if missing := [key for key in questions if key not in scores]:
            if not (snapshot := self._store.assemble_snapshot(manifest) or self._store.find_snapshot()):
                return None
            for key in track_progress(missing, len(missing), "Measuring relevance", 20):
                hits = models.retriever.search(questions[key], snapshot, FULL_SCOPE, MAX_QUOTES)
                scores[key] = get_max_relevance(require_reranked(hits))
        value = fit_relevance_threshold([scores[key] for key in answerable], [scores[key] for key in unanswerable])
        return RelevanceThreshold(value=value, reranker=fingerprint, scores=scores)


def get_calibration(snapshot: Snapshot) -> Calibration:
    """Return the calibration that is in use. Its verdict says if a newer one is due."""
    bank = snapshot.bank
    calibration = _build_calibration(bank.model, snapshot.manifest.relevance_threshold)
    if not bank.changes or not (bank.model or bank.changes.entries):
        return calibration
    if calibration.open:
        verdict = Message(
            "{verdict} The bank or the golden set has changed since it was calibrated.", verdict=calibration.verdict
        )
    else:
        verdict = Message("The gate is off: the bank or the golden set has changed since it was calibrated.")
    return replace(calibration, verdict=verdict)


def get_gate_change(workspace: Workspace) -> GateChange | None:
    """Return None if the gate has never opened."""
    return workspace.metadata.read_value("gate_change", GateChange)


def record_gate_change(workspace: Workspace, calibration: Calibration) -> None:
    previous = get_gate_change(workspace)
    if calibration.open != bool(previous and previous.open):
        lapsed = len(workspace.golden.get_versions()) - len(workspace.list_valid_golden_rows())
        change = GateChange(at=datetime.now(UTC), open=calibration.open, verdict=calibration.verdict, lapsed=lapsed)
        workspace.metadata.write_value("gate_change", GateChange, change)


def compare_calibrations(saved: Calibration, fresh: Calibration) -> Iterator[str]:
    for name in sorted(saved.pins.keys() | fresh.pins.keys()):
        if saved.pins.get(name) != fresh.pins.get(name):
            yield f"It was made with another {'golden set' if name == 'golden' else name}."
    for name, new in asdict(fresh.thresholds).items():
        old = getattr(saved.thresholds, name)
        if old != new and (None in (old, new) or abs(old - new) > THRESHOLD_TOLERANCE):
            yield f"The {name} threshold was {_format_threshold(old)} and would be {_format_threshold(new)}."
    if not math.isclose(saved.evidence.served, fresh.evidence.served, rel_tol=SERVED_TOLERANCE):
        yield f"It served {saved.evidence.served} golden rows and would serve {fresh.evidence.served}."


def summarize_calibration(calibration: Calibration) -> Calibration:
    return replace(calibration, trials=[])


def save_report(file: Path, calibration: Calibration) -> None:
    write_atomically(file, get_adapter(Calibration).dump_json(summarize_calibration(calibration), indent=2) + b"\n")


def load_report(file: Path) -> Calibration:
    try:
        return get_adapter(Calibration).validate_json(read_utf8(file))
    except ValidationError as error:
        raise CitewellError(
            f"{file} is not a calibration report: {format_validation_errors(error.errors())}"
        ) from error


def _fit_gate(shards: Sequence[Shard], rows: list[GoldenRow], models: ServingModels) -> GateModel:
    gate_model = fit_gate_model(shards, rows, models.embedder, models.reranker)
    entries = (entry for shard in shards for entry in shard.entries)
    pins = {
        "embedder": models.embedder.stamp.fingerprint,
        "reranker": models.reranker.stamp.fingerprint,
        "bank": compute_digest(
            *(repr((entry.id, entry.questions, entry.contrasts, entry.answer)) for entry in entries)
        ),
        "golden": compute_digest(*(repr((row.question, row.entry, row.answerable)) for row in rows)),
    }
    return replace(gate_model, calibration=replace(gate_model.calibration, pins=pins))


def _sample_questions(rows: list[GoldenRow], is_answerable: bool) -> dict[str, str]:
    """Sampling by digest keeps the sample stable, so that earlier scores can be reused."""
    keyed = ((f"{is_answerable} {compute_label_key(row.question)}", row) for row in rows)
    questions = sorted((key, row.question) for key, row in keyed if row.answerable is is_answerable)
    return dict(questions[:MAX_QUESTIONS_PER_CLASS])


def _build_calibration(gate_model: GateModel | None, threshold: RelevanceThreshold | None) -> Calibration:
    if gate_model:
        calibration = gate_model.calibration
    else:
        calibration = create_closed_calibration(Message("The gate is off: the bank is empty."))
    thresholds = replace(calibration.thresholds, relevance=threshold.value if threshold else None)
    return replace(calibration, thresholds=thresholds)


def _format_threshold(threshold: float | None) -> str:
    return "unset" if threshold is None else f"{threshold:.2f}"
