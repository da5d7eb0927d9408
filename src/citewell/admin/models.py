"""`citewell.models`: swaps, rollbacks and rehearsals of the models, while questions are being answered."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from citewell.admin.rehearsal import (
    RecallBasis,
    RecallComparison,
    Rehearsal,
    StepTimer,
    ask_continuously,
    get_rehearsal_warning,
)
from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import CitewellError
from citewell.core.files import compute_digest
from citewell.corpus.tables import Generation
from citewell.corpus.workspace import Workspace
from citewell.index.parts import check_same_model
from citewell.index.snapshot import Snapshot
from citewell.publish.calibrator import get_calibration, record_gate_change
from citewell.publish.publisher import Publisher
from citewell.retrieval.evaluation import measure_recall

MAX_RECALL_QUESTIONS = 200
DRIFT_SAMPLE_SIZE = 200
MIN_COSINE_SIMILARITY = 0.98  # another processor only rounds differently; another model is far below this


@dataclass(frozen=True, kw_only=True)
class SwapReport:
    switched: bool
    serving: Generation
    gate: str
    recall: RecallComparison | None = None


class Models:
    def __init__(self, workspace: Workspace, publisher: Publisher, pipeline: AnswerPipeline) -> None:
        self._workspace, self._publisher, self._pipeline = workspace, publisher, pipeline
        self._rehearsals = workspace.open_table("rehearsals", Rehearsal)

    def generations(self) -> list[Generation]:
        """The one that is served, then those that a rollback would go to."""
        return self._workspace.generations.list_all()[::-1]

    def swap(self, embedder: str, reranker: str | None = None) -> SwapReport:
        """Build and calibrate a generation, and serve it if its recall is no worse."""
        self._pipeline.get_snapshot()
        with self._publisher.change_generations():
            generation = self._create_candidate(embedder, reranker)
            self._publisher.embed_generation(generation)
            recall = self._compare_recall(self._publisher.calibrate_generation(generation))
            if recall.holds:
                self._switch_to(generation, keep_all=False)
                self._publisher.complete_build()
            return self._build_report(switched=recall.holds, recall=recall)

    def rollback(self) -> SwapReport:
        self._pipeline.get_snapshot()
        with self._publisher.change_generations():
            if len(self.generations()) < 2:
                raise CitewellError("There is no earlier generation to go back to")
            self._switch_back()
            return self._build_report(switched=True)

    def rehearse(self, embedder: str) -> Rehearsal:
        """Swap and roll back. Recall is recorded but blocks nothing: the model serves for seconds, calibrated."""
        questions, timer = list(self._select_questions(self._pipeline.get_snapshot())[1]) or ["leave"], StepTimer()
        with self._publisher.change_generations():
            generation = self._create_candidate(embedder, None)
            with timer.measure("reindex"):
                self._publisher.embed_generation(generation)
            with timer.measure("recalibrate"):
                candidate = self._publisher.calibrate_generation(generation)
            with timer.measure("recall"):
                recall = self._compare_recall(candidate)
            with ask_continuously(questions, self._ask_uncached) as traffic:
                try:
                    with timer.measure("switch"):
                        self._switch_to(generation, keep_all=True)
                    with timer.measure("health check"):
                        problems = self.check()
                finally:
                    with timer.measure("roll back"):
                        if self._workspace.generations.get_current() == generation:
                            self._switch_back()
        self._publisher.complete_build()
        rehearsal = Rehearsal(
            at=datetime.now(UTC),
            embedder=embedder,
            seconds=timer.seconds,
            recall=recall,
            asked=traffic.count,
            problems=problems + [f"A question failed: {failure}" for failure in dict.fromkeys(traffic.failures)],
        )
        self._rehearsals.put(rehearsal.at.isoformat(), rehearsal)
        return rehearsal

    def check(self, snapshot: Snapshot | None = None) -> list[str]:
        """Look for vectors of another model: compare each stored one with its segment's, and embed a sample again."""
        snapshot, backend = snapshot or self._pipeline.get_snapshot(), self._publisher.store.backend
        generation_id, chunks = snapshot.manifest.generation, snapshot.chunks
        embedder = self._pipeline.registry.get_models(snapshot.manifest).embedder
        name = embedder.stamp.name
        for stamp in (snapshot.manifest.embedder, backend.get_model(generation_id)):
            if not stamp or not stamp.is_same_model(embedder.stamp):
                return [f"The index is marked as built with {stamp.name if stamp else 'no model'}, not {name}."]
        problems = []
        if foreign_count := backend.count_foreign_vectors(generation_id, chunks.segments):
            problems.append(
                f"{foreign_count} vectors in the index are missing, or are not the ones that were published."
            )
        rows = np.linspace(0, len(chunks) - 1, min(DRIFT_SAMPLE_SIZE, len(chunks)), dtype=int)
        sample = chunks.read_rows(sorted(set(rows.tolist())))
        vectors = embedder.embed_passages([match.chunk.text for match, _, _ in sample])
        similarities = (stored @ fresh for (_, stored, _), fresh in zip(sample, vectors, strict=True))
        if mismatch_count := sum(similarity < MIN_COSINE_SIMILARITY for similarity in similarities):
            problems.append(
                f"{mismatch_count} of {len(sample)} vectors tried are not what {name} gives for their text."
            )
        return problems

    def list_rehearsals(self) -> list[Rehearsal]:
        return self._rehearsals.list_all()

    def get_rehearsal_warning(self) -> str | None:
        return get_rehearsal_warning(self.list_rehearsals(), datetime.now(UTC))

    def _create_candidate(self, embedder: str, reranker: str | None) -> Generation:
        current = self._pipeline.get_snapshot().manifest
        generation = self._publisher.create_generation(embedder, reranker or current.reranker)
        if generation.embedder.is_same_model(current.embedder) and generation.reranker == current.reranker:
            raise CitewellError(f"{embedder} is the model that is serving; name a different one")
        return generation

    def _switch_to(self, generation: Generation, *, keep_all: bool) -> None:
        with self._publisher.switch_generation(generation):
            self._record_swap(generation)
            self._workspace.generations.push(generation)
            if not keep_all:
                self._workspace.generations.delete_oldest()
        record_gate_change(self._workspace, get_calibration(self._pipeline.get_snapshot()))

    def _switch_back(self) -> None:
        previous = self.generations()[1]
        check_same_model(previous.embedder, self._pipeline.registry.get_embedder(previous.embedder.name).stamp)
        with self._publisher.switch_generation(previous):
            self._record_swap(previous)
            self._workspace.generations.pop()
        record_gate_change(self._workspace, get_calibration(self._pipeline.get_snapshot()))

    def _record_swap(self, target: Generation) -> None:
        metadata, served = self._workspace.metadata, self._publisher.store.get_manifest()
        names = {name for side in (served, target) if side for name in (side.embedder.name, side.reranker)}
        metadata.swapped_models = sorted(names.union(metadata.swapped_models))

    def _compare_recall(self, candidate: Snapshot) -> RecallComparison:
        current = self._pipeline.get_snapshot()
        basis, expected_ids = self._select_questions(current)

        def measure(snapshot: Snapshot) -> float:
            # Without the bank's hints, which would hide a poor model.
            retriever = self._pipeline.registry.get_models(snapshot.manifest).retriever
            recall = measure_recall(lambda text, top: retriever.search(text, snapshot, FULL_SCOPE, top), expected_ids)
            return 1.0 if recall is None else recall

        return RecallComparison(
            basis=basis, questions=len(expected_ids), current=measure(current), candidate=measure(candidate)
        )

    def _select_questions(self, snapshot: Snapshot) -> tuple[RecallBasis, dict[str, set[int]]]:
        """Return the best evidence that the workspace has: questions, each with the ids of its provisions."""
        workspace = self._workspace
        rows = [row for row in workspace.list_valid_golden_rows() if row.pins]
        entries = [entry for entry in workspace.entries.list_all() if snapshot.get_cited_provisions(entry, FULL_SCOPE)]
        provisions = [provision for segment in snapshot.chunks.segments.values() for provision in segment.provisions]
        options: dict[RecallBasis, dict[str, set[int]]] = {
            "golden rows": {row.question: {pin.provision for pin in row.pins} for row in rows},
            "bank questions": {entry.questions[0]: {pin.provision for pin in entry.pins} for entry in entries},
            "provision titles": {item.title: {item.id} for item in provisions if item.title and item.text},
        }
        basis: RecallBasis = next((basis for basis, questions in options.items() if questions), "provision titles")
        sample = sorted(options[basis], key=compute_digest)[:MAX_RECALL_QUESTIONS]
        return basis, {question: options[basis][question] for question in sample}

    def _ask_uncached(self, question: str) -> None:
        self._pipeline.compute_reply(question, self._pipeline.get_snapshot(), FULL_SCOPE)

    def _build_report(self, *, switched: bool, recall: RecallComparison | None = None) -> SwapReport:
        verdict = get_calibration(self._pipeline.get_snapshot()).verdict
        return SwapReport(switched=switched, serving=self.generations()[0], gate=verdict, recall=recall)
