"""Collects the state of a workspace for `status`, `status --check` and the dashboard."""

import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from citewell.admin.health import LOG_WINDOW, HealthInputs, Problem, find_problems
from citewell.admin.models import Models
from citewell.answer.log import SqliteQuestionLog
from citewell.core.access import matches_path
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.records import ModelStamp
from citewell.core.settings import LanguageModelSettings, Settings
from citewell.corpus.documents import Refusal
from citewell.corpus.entry_state import EntryState
from citewell.corpus.workspace import Workspace
from citewell.curation.entries import EntryIndex
from citewell.curation.labels import list_stale_rows
from citewell.index.snapshot import Snapshot
from citewell.llm.client import create_client
from citewell.publish.calibrator import get_calibration, get_gate_change
from citewell.publish.failures import describe_failure
from citewell.publish.publisher import Publisher
from citewell.publish.replacements import list_hidden_replacements
from citewell.publish.sync import Synchronizer
from citewell.refine.authoring import Authoring

MIN_FREE_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Status:
    """The field names are the keys of `status --json`."""

    home: Path
    folder: str | None
    scanned_at: str | None
    unreadable_since: str | None
    documents: int
    provisions: int
    refused: list[Refusal]
    published: bool
    index_problem: str | None
    embedder: ModelStamp | None  # the model that built the index
    reranker: str
    entries: dict[EntryState, int]
    golden: int
    stale: int
    gate: str | None
    roles: dict[str, str]  # by configured role: "ready", or the error of a test call
    warnings: list[str]
    outdated: list[Path]  # published pieces whose sources have been revised since
    questions: dict[str, int]


class Monitor:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        publisher: Publisher,
        synchronizer: Synchronizer,
        log: SqliteQuestionLog,
        models: Models,
    ) -> None:
        self._settings, self._workspace, self._publisher = settings, workspace, publisher
        self._synchronizer = synchronizer
        self._log, self._models, self._inventory = log, models, EntryIndex(workspace)

    def get_status(self) -> Status:
        settings, workspace, (snapshot, index_problem) = self._settings, self._workspace, self._find_snapshot()
        metadata, manifest = workspace.metadata, snapshot.manifest if snapshot else None
        document_count, provision_count = workspace.provisions.count_served()
        has_entries = snapshot and (snapshot.bank.model or (snapshot.bank.changes and snapshot.bank.changes.entries))
        is_published = (
            (metadata.state == manifest.state and not manifest.pending_documents) if manifest else not metadata.state
        )
        return Status(
            home=settings.home,
            folder=str(metadata.directory) if metadata.directory else None,
            scanned_at=metadata.scanned_at.isoformat() if metadata.scanned_at else None,
            unreadable_since=metadata.unreadable_since.isoformat() if metadata.unreadable_since else None,
            documents=document_count,
            provisions=provision_count,
            refused=workspace.documents.list_refusals(),
            published=is_published,
            index_problem=index_problem,
            embedder=manifest.embedder if manifest else None,
            reranker=manifest.reranker if manifest else settings.reranker,
            entries=self._inventory.count_by_state(),
            golden=len(workspace.golden.get_versions()),
            stale=len(list_stale_rows(workspace)),
            gate=get_calibration(snapshot).verdict if snapshot and has_entries else None,
            roles=_check_language_models(settings.get_roles()),
            warnings=list(self._list_warnings(snapshot)),
            outdated=Authoring(settings, workspace).list_outdated_files(),
            questions=self._log.count_paths(),
        )

    def list_problems(self, *, check_models: bool = True) -> list[Problem]:
        """List what needs an operator. No language model is called, and nothing is published."""
        try:
            return find_problems(self._collect_inputs(check_models=check_models))
        except sqlite3.DatabaseError as error:
            return [Problem(cause="database", message=describe_failure(error))]

    def _collect_inputs(self, *, check_models: bool) -> HealthInputs:
        home = self._settings.home
        workspace, now, (snapshot, index_problem) = self._workspace, datetime.now(UTC), self._find_snapshot()
        entry_counts = self._inventory.count_by_state()
        return HealthInputs(
            now=now,
            scanned_at=workspace.metadata.scanned_at,
            unreadable_since=workspace.metadata.unreadable_since,
            questions=self._log.list_questions((now - LOG_WINDOW).timestamp()),
            match_threshold=get_calibration(snapshot).thresholds.match if snapshot else None,
            gate_change=get_gate_change(workspace),
            live_count=entry_counts["live"],
            dead_count=entry_counts["dead"],
            refused_documents=[refusal.document for refusal in workspace.documents.list_refusals()],
            index_problem=index_problem,
            model_problems=self._models.check(snapshot) if check_models and snapshot else [],
            failure=self._publisher.failures.get_first_failure(),
            unsynced_documents=self._list_unsynced_documents(),
            full_directory=home if shutil.disk_usage(home).free < MIN_FREE_BYTES else None,
            hidden_replacements=list_hidden_replacements(workspace),
        )

    def _list_unsynced_documents(self) -> list[str]:
        try:
            return self._synchronizer.list_unsynced_documents()
        except CitewellError:  # there is no directory, or it is unreadable; "overdue-sync" covers both
            return []

    def _find_snapshot(self) -> tuple[Snapshot | None, str | None]:
        """Return the snapshot as it is, without recovery, or why the index is unreachable."""
        try:
            return self._publisher.store.find_snapshot(), None
        except UnavailableError as error:
            return None, error.message

    def _list_warnings(self, snapshot: Snapshot | None) -> Iterator[str]:
        roles, documents = self._settings.get_roles(), self._workspace.provisions.get_document_versions()
        for role in ("writer", "generator"):
            if role in roles and roles[role].identity == roles["judge"].identity:
                yield f"The judge is the same model as the {role}, and may share its mistakes."
        for pattern in snapshot.manifest.rules if snapshot else ():
            if not any(matches_path(pattern, document) for document in documents):
                yield f"The path rule “{pattern}” covers no document, so it protects nothing; is it misspelt?"
        if warning := self._models.get_rehearsal_warning():
            yield warning


def _check_language_models(roles: dict[str, LanguageModelSettings]) -> dict[str, str]:
    """Make one test call to each distinct model, however many roles it has."""
    results: dict[LanguageModelSettings, str] = {}
    for role, model_settings in roles.items():
        if model_settings not in results:
            results[model_settings] = create_client(role, model_settings).check_connection() or "ready"
    return {role: results[model_settings] for role, model_settings in roles.items()}
