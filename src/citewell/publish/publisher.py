"""The only writer of the index. A change reaches askers in steps, and none waits for a later one.

0. Suspend: if step 1 is late or fails, stop serving the changed documents as a whole (see `suspension`).
1. Withdraw: publish a manifest without anything that the change outdated. It takes the write lock and no model.
2. Embed the new text, outside the write lock, and publish again.
3. Calibrate, outside the write lock, and install the result if the digest of its inputs is still current.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from uuid import uuid4

from citewell.answer.registry import ModelRegistry
from citewell.core.concurrency import PeriodicTask
from citewell.core.errors import BusyError, CitewellError, UnavailableError
from citewell.core.messages import Message
from citewell.core.settings import Settings
from citewell.core.time_zones import get_local_time_zone_name
from citewell.corpus.in_force import apply_effective_versions, is_version_change_due
from citewell.corpus.tables import Generation
from citewell.corpus.workspace import Workspace
from citewell.index.parts import Manifest, Segment, check_same_model
from citewell.index.snapshot import Snapshot
from citewell.index.store import SnapshotStore
from citewell.models.protocols import Embedder
from citewell.publish.builder import CalibrationInputs, CalibrationParts, IndexBuilder
from citewell.publish.calibrator import CalibrationResult, Calibrator, record_gate_change
from citewell.publish.failures import FailureLog
from citewell.publish.suspension import Suspensions, select_documents, withdraw_documents
from citewell.text import dates

logger = logging.getLogger(__name__)

NEVER_SYNCED = Message("No directory has been synced yet; run `citewell sync DIRECTORY`")
INDEX_UNREADABLE = Message("The index cannot be read")
POLL_INTERVAL_SECONDS = 2.0
MAX_CALIBRATION_ATTEMPTS = 3


class Publisher:
    def __init__(self, settings: Settings, workspace: Workspace, store: SnapshotStore, registry: ModelRegistry) -> None:
        self._settings, self._workspace, self.store, self._registry = settings, workspace, store, registry
        self._calibrator = Calibrator(store, registry)
        self.suspensions, self.failures = Suspensions(), FailureLog(settings.home)
        self._recovery_thread, self._recovered_on = ThreadPoolExecutor(1, "recovery"), date.min
        self._embedding_task: PeriodicTask | None = None
        self._calibration_task: PeriodicTask | None = None
        self._defers_calibration = False
        if workspace.metadata.state and not workspace.metadata.time_zone:  # it has just been upgraded from format 1
            workspace.metadata.time_zone = settings.time_zone or get_local_time_zone_name()
        self._time_zone = workspace.metadata.get_time_zone()  # a copy, so that answering never waits for the database

    # Changing the workspace

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block, and withdraw what it outdated. Embedding and calibration are left to `complete_build`."""
        with self._workspace.lock("writing"):
            self._check_backend()
            self.store.backend.get_pointer()  # if the index is unreachable, fail before the commit
            with self._workspace.transaction():
                yield
            self.catch_up()
        if self._embedding_task:
            self._embedding_task.wake()

    def check_synced(self) -> None:
        if not self._workspace.metadata.state:
            raise UnavailableError(NEVER_SYNCED)

    @contextmanager
    def edit_bank(self) -> Iterator[None]:
        """A transaction on entries or labels, followed by calibration."""
        self.check_synced()
        with self.transaction():
            yield
        self.complete_build()

    def catch_up(self) -> None:
        """Apply the versions that have come into force, and publish if the manifest is behind the workspace."""
        self._time_zone = self._workspace.metadata.get_time_zone()
        if not (is_version_change_due(self._workspace) or self._is_behind()):
            self.failures.clear_failure("publish")
            return
        with self._workspace.lock("writing"), self.failures.track_step("publish"):
            if is_version_change_due(self._workspace):
                with self._workspace.transaction():
                    changes = apply_effective_versions(self._workspace)
                if changes:
                    logger.info("The date changed the text in force: %d provisions differ", len(changes))
            self._publish_current()

    def publish_suspensions(self) -> None:
        """Extend this process's suspensions to other processes and to replicas. The next commit lifts them."""
        if not self.suspensions.get_active_paths():
            return
        with self._workspace.lock("writing"):
            metadata, served_ids = self._workspace.metadata, self._workspace.provisions.get_document_versions()
            document_ids = select_documents(served_ids, self.suspensions.get_active_paths())
            if not document_ids.issubset(metadata.suspended_documents):
                with self.transaction():
                    metadata.suspended_documents = sorted(document_ids.union(metadata.suspended_documents))

    def complete_build(self) -> int:
        """Embed and calibrate whatever is pending. Return the number of chunks that were embedded."""
        embedded_count = self.embed_documents()
        if self._calibration_task and self._defers_calibration:
            self._calibration_task.wake()
            return embedded_count
        try:
            self.calibrate()
        except UnavailableError as error:  # exact phrasings are served meanwhile
            logger.warning("The gate has not been recalibrated: %s", error)
        return embedded_count

    def embed_documents(self) -> int:
        if not self._workspace.metadata.state or not self._has_pending_documents():
            self.failures.clear_failure("embed")
            return 0
        with self._workspace.lock("embedding"), self.failures.track_step("embed"):
            self._check_backend()
            builder = self._get_current_builder() or self._start_generation()
            embedded_count = self._embed_documents(builder)
            self._publish_current()
            return embedded_count

    def calibrate(self, *, force: bool = False) -> None:
        """Without `force`, do nothing unless the bank or the golden set has changed."""
        if not force and not self.needs_calibration():
            return
        with self._workspace.lock("calibrating"):
            for _ in range(MAX_CALIBRATION_ATTEMPTS):  # after that, whoever keeps editing calibrates
                builder = self._get_current_builder()
                if not builder or not (force or self.needs_calibration()) or self._calibrate(builder, force=force):
                    return

    def compute_calibration(self) -> CalibrationResult:
        """Calibrate on the current bank and golden set, without installing the result."""
        self.get_snapshot()
        if not (builder := self._get_current_builder()):
            raise UnavailableError(INDEX_UNREADABLE)
        return self._compute_calibration(builder, force=True)[1]

    def needs_calibration(self) -> bool:
        manifest = self.store.get_manifest()
        return manifest is not None and manifest.needs_calibration

    @property
    def last_error(self) -> str | None:
        """The failure of the latest background step, if any."""
        return next(
            (task.last_error for task in (self._embedding_task, self._calibration_task) if task and task.last_error),
            None,
        )

    @contextmanager
    def run_in_background(self, *, defer_calibration: bool = False) -> Iterator[None]:
        """Embed and calibrate on two threads. With `defer_calibration`, `complete_build` only embeds."""
        with (
            PeriodicTask("calibrator", self._calibrate_if_embedded, POLL_INTERVAL_SECONDS) as self._calibration_task,
            PeriodicTask("embedder", self._catch_up_and_embed, POLL_INTERVAL_SECONDS) as self._embedding_task,
        ):
            self._defers_calibration = defer_calibration
            try:
                yield
            finally:
                self._embedding_task = self._calibration_task = None

    # Reading

    def get_snapshot(self) -> Snapshot:
        """Before the day's first reply, and if the index is lost, wait for the recovery thread."""
        paths = self.suspensions.get_active_paths()  # read first, since a suspension is lifted after the publish
        if self._recovered_on != dates.get_today(self._time_zone) or not (snapshot := self.store.find_snapshot()):
            snapshot = self._recovery_thread.submit(self._recover).result()
        return self.suspensions.filter_snapshot(snapshot, paths)

    def is_loaded(self) -> bool:
        return self._recovered_on == dates.get_today(self._time_zone) and self.store.is_loaded()

    # Generations

    def create_generation(self, embedder: str | None = None, reranker: str | None = None) -> Generation:
        """By default, with the models of the settings or else of the current generation."""
        current, swapped = self._workspace.generations.get_current(), self._workspace.metadata.swapped_models
        if current:
            embedder = embedder or self._registry.resolve_name("embedder", current.embedder.name, swapped)
            reranker = reranker or self._registry.resolve_name("reranker", current.reranker, swapped)
        stamp = self._registry.get_embedder(embedder or self._settings.embedder).stamp
        return Generation.create(stamp, reranker or self._settings.reranker)

    def embed_generation(self, generation: Generation) -> int:
        """Bring a generation that is not served up to the current text. The caller holds the "swapping" lock."""
        if not self.store.backend.get_model(generation.id):
            self._create_index(generation)
        builder, embedded_count = IndexBuilder(self._workspace, self.store, generation), 0
        embedder = self._registry.get_embedder(generation.embedder.name)
        while True:  # a generation's first manifest needs every segment, and syncs go on meanwhile
            embedded_count += self._embed_documents(builder, embedder)
            if self._publish(builder, serve=False):
                return embedded_count

    def calibrate_generation(self, generation: Generation) -> Snapshot:
        """Calibrate a generation that `embed_generation` has built, and return its snapshot."""
        builder = IndexBuilder(self._workspace, self.store, generation)
        self._calibrate(builder, force=True, is_candidate=True)
        manifest = self.store.get_manifest(generation.id)
        if not manifest or not (snapshot := self.store.assemble_snapshot(_prefer_own_models(manifest, self._settings))):
            raise UnavailableError(f"The generation {generation.id} cannot be read back")
        return snapshot

    @contextmanager
    def switch_generation(self, generation: Generation) -> Iterator[None]:
        """The block makes `generation` current in the workspace; it is then served in one step."""
        with self._workspace.lock("embedding"):
            self.embed_generation(generation)
            builder = IndexBuilder(self._workspace, self.store, generation)
            with self._workspace.lock("writing"):
                manifest = builder.build_manifest()
                if manifest and manifest.needs_calibration:  # thresholds from before this generation's pause are void
                    self._publish(builder, CalibrationParts(), serve=False)
                with self._workspace.transaction():
                    yield
                    self._workspace.metadata.uses_index_server = bool(self._settings.index_url)
                self._publish_current()
            self.embed_documents()

    @contextmanager
    def change_generations(self) -> Iterator[None]:
        """Hold the "swapping" lock, and afterwards drop each generation that the workspace does not list."""
        with self._workspace.try_lock("swapping"):
            try:
                yield
            finally:
                with suppress(UnavailableError):
                    kept_ids = {generation.id for generation in self._workspace.generations.list_all()}
                    for generation_id in set(self.store.backend.list_generations()) - kept_ids:
                        self.store.backend.drop_generation(generation_id)

    def reindex(self) -> int:
        """Build and serve a new generation with the models of the settings."""
        with self.change_generations():
            generation = self.create_generation()
            embedded_count = self.embed_generation(generation)
            with suppress(UnavailableError):
                self.calibrate_generation(generation)
            with self.switch_generation(generation):
                self._push_generation(generation)
        return embedded_count + self.complete_build()

    def close(self) -> None:
        self._recovery_thread.shutdown()

    def _is_behind(self) -> bool:
        state, manifest = self._workspace.metadata.state, self.store.get_manifest()
        return bool(state) and (not manifest or manifest.state != state)

    def _has_pending_documents(self) -> bool:
        manifest = self.store.get_manifest()
        return not manifest or bool(manifest.pending_documents) or self._is_behind()

    def _publish_current(self) -> None:
        with self._workspace.lock("writing"):
            self._check_backend()
            if builder := self._get_current_builder():
                self._publish(builder, serve=True)

    def _publish(self, builder: IndexBuilder, calibration: CalibrationParts | None = None, *, serve: bool) -> bool:
        with self._workspace.lock("writing"):
            if not (manifest := builder.build_manifest(calibration)):
                return False
            if suspended_ids := self._workspace.metadata.suspended_documents:
                names = [manifest.segments[name] for name in suspended_ids if name in manifest.segments]
                segments = self.store.load_parts(Segment, manifest.generation, names)
                manifest = withdraw_documents(manifest, segments, suspended_ids)
            self.store.save_manifest(manifest, serve=serve)
            if not manifest.pending_documents:  # until then, the outdated segments' vectors are reused
                with suppress(BusyError), self._workspace.try_lock("embedding"):
                    self.store.delete_unused_parts(manifest)
            return True

    def _embed_documents(self, builder: IndexBuilder, embedder: Embedder | None = None) -> int:
        with self._workspace.lock("writing"):
            documents = builder.read_pending_documents()
        if not documents:
            return 0
        stamp, swapped = builder.generation.embedder, self._workspace.metadata.swapped_models
        embedder = embedder or self._registry.get_embedder(self._registry.resolve_name("embedder", stamp.name, swapped))
        check_same_model(stamp, embedder.stamp)
        return builder.embed_documents(documents, embedder)

    def _compute_calibration(
        self, builder: IndexBuilder, *, force: bool, is_candidate: bool = False
    ) -> tuple[CalibrationInputs, CalibrationResult]:
        with self._workspace.lock("writing"):
            manifest, inputs = builder.build_manifest(), builder.read_calibration_inputs()
            entries = {name: self._workspace.entries.get_many(ids) for name, ids in inputs.shards.items()}
        if not manifest:
            raise UnavailableError(INDEX_UNREADABLE)
        manifest = _prefer_own_models(manifest, self._settings) if is_candidate else manifest
        return inputs, self._calibrator.calibrate(manifest, entries, inputs.golden_rows, force=force)

    def _calibrate(self, builder: IndexBuilder, *, force: bool, is_candidate: bool = False) -> bool:
        """Compare and swap: return False, and install nothing, if the inputs changed during the calibration."""
        inputs, result = self._compute_calibration(builder, force=force, is_candidate=is_candidate)
        with self._workspace.lock("writing"):
            current = builder if is_candidate else self._get_current_builder()
            if not current or current.read_calibration_inputs().digest != inputs.digest:
                return False
            generation_id, backend = builder.generation.id, self.store.backend
            stored = backend.list_parts(generation_id)
            backend.write_parts(generation_id, [part for part in result.shards.items() if part[0] not in stored])
            model_name = f"gate-{uuid4().hex[:16]}" if result.gate_model else None
            if model_name:
                backend.write_parts(generation_id, [(model_name, result.gate_model)])
            parts = CalibrationParts(
                digest=inputs.digest,
                shards=tuple(result.shards),
                gate_model=model_name,
                relevance_threshold=result.relevance_threshold,
            )
            self._publish(current, parts, serve=not is_candidate)
            if not is_candidate:
                record_gate_change(self._workspace, result.calibration)
            return True

    def _catch_up_and_embed(self) -> None:
        self.catch_up()
        self.embed_documents()
        if self._calibration_task and self.needs_calibration():
            self._calibration_task.wake()

    def _calibrate_if_embedded(self) -> None:
        if not self._has_pending_documents():
            self.calibrate()

    def _recover(self) -> Snapshot:
        """Finish what a killed process left, apply today's versions, and rebuild an index that is lost or damaged."""
        today = dates.get_today(self._time_zone)
        if self._recovered_on != today:
            self.catch_up()
            if not self._embedding_task and self.store.find_snapshot():
                with suppress(BusyError), self._workspace.try_lock("embedding"):  # otherwise its holder embeds
                    self.embed_documents()
            self._recovered_on = today
        if snapshot := self.store.find_snapshot():
            return snapshot
        self.check_synced()
        with self._workspace.lock("embedding"):
            if is_lost := not self.store.find_snapshot():
                self._check_backend()
                if builder := self._get_current_builder():
                    self._create_index(builder.generation)
                self.embed_documents()
        if is_lost:
            self.complete_build()
        if snapshot := self.store.find_snapshot():
            return snapshot
        raise UnavailableError(INDEX_UNREADABLE)

    def _get_current_builder(self) -> IndexBuilder | None:
        """Return None if there is no generation, or its index is gone."""
        generation = self._workspace.generations.get_current()
        return self._get_builder(generation) if generation and self.store.backend.get_model(generation.id) else None

    def _get_builder(self, generation: Generation) -> IndexBuilder:
        reranker = self._registry.resolve_name("reranker", generation.reranker, self._workspace.metadata.swapped_models)
        return IndexBuilder(self._workspace, self.store, replace(generation, reranker=reranker))

    def _start_generation(self) -> IndexBuilder:
        generation = self.create_generation()
        with self._workspace.lock("writing"), self._workspace.transaction():
            self._push_generation(generation)
            self._workspace.metadata.uses_index_server = bool(self._settings.index_url)
        self._create_index(generation)
        with suppress(BusyError), self.change_generations():
            pass  # drops what is left of the lost generation
        return self._get_builder(generation)

    def _push_generation(self, generation: Generation) -> None:
        generations = self._workspace.generations
        if generations.get_current() and not self._get_current_builder():
            generations.pop()
        generations.push(generation)
        generations.delete_oldest()

    def _create_index(self, generation: Generation) -> None:
        self.store.backend.drop_generation(generation.id)
        self.store.backend.create_generation(generation.id, generation.embedder)

    def _check_backend(self) -> None:
        """A change that reached only the embedded index would leave the replicas answering from old text."""
        if self._workspace.metadata.uses_index_server and not self._settings.index_url:
            raise CitewellError(
                Message(
                    "This workspace is served from an index server. Set index_url, "
                    "or run `citewell sync --reindex` to go back to the embedded index."
                )
            )


def _prefer_own_models(manifest: Manifest, settings: Settings) -> Manifest:
    """The settings yield to a candidate's models, as they will after the switch."""
    return replace(manifest, swapped_models=[settings.embedder, settings.reranker])
