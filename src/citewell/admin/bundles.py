"""Exports and loads bundles, which transfer verified entries from a generator outside the serving network."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from os import PathLike, fspath

from citewell.admin.bundle_files import BundleManifest, read_bundle, write_bundle
from citewell.answer.log import SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.progress import track_progress
from citewell.core.records import Entry, RevisionReference
from citewell.core.settings import Settings
from citewell.corpus.workspace import Workspace
from citewell.curation.bank import export_entry
from citewell.curation.entries import BundleRecord, EntryEditor, EntryRepository
from citewell.curation.rows.files import Change
from citewell.curation.rows.shapes import BankRow
from citewell.publish.publisher import Publisher
from citewell.text.normalization import normalize_question

DROPPED_NOTE = "the bundle no longer has it; it is served until it is retired or its provision changes"
NO_SHARED_CACHE = "without redis_url, the cache would end with this command"


@dataclass(frozen=True, kw_only=True)
class EntryNote:
    entry: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class LoadReport:
    added: int
    changed: int
    unchanged: int
    skipped: list[EntryNote]  # a local change or a newer bundle takes precedence
    refused: list[EntryNote]  # they do not fit the local documents or golden set
    notes: list[EntryNote]
    warmed: int = 0
    not_warmed: str | None = None  # why cache warming ended early


class MergePolicy:
    """Decides which entries of one bundle may enter the bank. A curator's local change always takes precedence."""

    def __init__(self, workspace: Workspace, exported_at: datetime) -> None:
        self._workspace, self._exported_at = workspace, exported_at
        self._entries = dict(workspace.entries.items())
        self._records = dict(EntryRepository(workspace).bundle_records.items())
        self._local_ids = {entry.id for entry in self._entries.values() if not self._is_unchanged_since_load(entry)}
        # A generator may offer a question again under another id, so a local decision also covers the question.
        retired_entries = [record.entry for entry_id, record in self._records.items() if entry_id not in self._entries]
        local_entries = [
            entry
            for entry in self._entries.values()
            if entry.id in self._local_ids and workspace.are_current(entry.pins)
        ]
        self._local_ids_by_question = {
            normalize_question(question): entry.id
            for entry in retired_entries + local_entries
            for question in entry.questions
        }
        self._get_pins = cache(self._load_pins)

    def find_skip_reason(self, row: BankRow) -> str | None:
        entry, record = self._entries.get(row.id or ""), self._records.get(row.id or "")
        if record and not entry:
            return "it was retired here"
        if record and record.exported_at and record.exported_at > self._exported_at:
            return "a newer bundle has brought it"
        if entry and entry.id in self._local_ids and export_entry(entry, self._workspace) != row:
            return "it was written or edited here"
        new_keys = map(normalize_question, set(row.questions) - set(entry.questions if entry else ()))
        if conflicting_ids := set(filter(None, map(self._local_ids_by_question.get, new_keys))) - {row.id}:
            return f"it shares a question with {min(conflicting_ids)}, which was written, edited or retired here"
        return None

    def check_sources(self, row: BankRow) -> None:
        """Each source must be in force here, at the same address, with the same text and dependencies."""
        if row.held or not row.sources:
            raise CitewellError("it is not verified")
        for source in row.sources:
            address = f"{source.document} {source.provision}"
            if not (local_pin := self._get_pins(source.document).get(source.provision or "")):
                raise CitewellError(f"{address} is not in force here")
            if local_pin.revision != source.revision:
                raise CitewellError(f"{address} reads otherwise here")
            if source.fingerprint and local_pin.fingerprint != source.fingerprint:
                raise CitewellError(f"what {address} depends on reads otherwise here")

    def list_dropped_ids(self, rows: Iterable[BankRow]) -> list[str]:
        """List the entries from an older bundle that `rows` lacks, and that can be served without a new verdict."""
        missing_ids = (self._records.keys() & self._entries.keys()) - self._local_ids - {row.id for row in rows}
        return [
            entry_id
            for entry_id in sorted(missing_ids)
            if (exported_at := self._records[entry_id].exported_at) and exported_at < self._exported_at
            if self._workspace.get_entry_state(self._entries[entry_id]) in ("live", "paused")
        ]

    def _is_unchanged_since_load(self, entry: Entry) -> bool:
        """A curator's confirmation counts as a change only while the confirmed text is current."""
        record = self._records.get(entry.id)
        if not record or not record.exported_at:
            return False
        if not self._workspace.are_current(entry.pins):
            entry = replace(entry, pins=record.entry.pins, held=record.entry.held)
        return entry == record.entry

    def _load_pins(self, document_id: str) -> dict[str, RevisionReference]:
        provisions = self._workspace.provisions.list_provisions(document_id)
        return {
            provision.provision: self._workspace.graph.create_pin(provision)
            for provision in provisions
            if not provision.unsettled
        }


class Bundles:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        publisher: Publisher,
        pipeline: AnswerPipeline,
        log: SqliteQuestionLog,
    ) -> None:
        self._settings, self._workspace, self._publisher = settings, workspace, publisher
        self._pipeline, self._log = pipeline, log

    def export(self, target: str | PathLike[str]) -> BundleManifest:
        """Write the live entries to a directory or an fsspec URL."""
        workspace, roles = self._workspace, self._settings.get_roles()
        models = {"embedder": self._pipeline.get_snapshot().manifest.embedder.name}
        # A command line or a URL may hold a secret, so only the model's name is written.
        models |= {role: roles[role].model or "a command" for role in ("generator", "judge") if role in roles}
        with workspace.lock("writing"):
            entries = [entry for entry in workspace.entries.list_all() if workspace.get_entry_state(entry) == "live"]
            rows = [export_entry(entry, workspace) for entry in entries]
        return write_bundle(fspath(target), rows, models)

    def load(self, source: str | PathLike[str], *, warm: int = 200) -> LoadReport:
        """Merge a bundle's entries in one transaction, then cache the `warm` most frequent questions."""
        manifest, rows = read_bundle(fspath(source))
        self._pipeline.check_ready()  # a missing corpus or model fails before anything is written
        with self._publisher.edit_bank():
            report = self._merge_rows(rows, manifest.exported_at)
        warmed_count, stop_reason = self._warm_cache(warm) if self._settings.redis_url else (0, NO_SHARED_CACHE)
        return replace(report, warmed=warmed_count, not_warmed=stop_reason)

    def _merge_rows(self, rows: list[BankRow], exported_at: datetime) -> LoadReport:
        policy, editor = MergePolicy(self._workspace, exported_at), EntryEditor(self._workspace)
        repository, counts = EntryRepository(self._workspace), Counter[Change]()
        notes = [EntryNote(entry=entry_id, reason=DROPPED_NOTE) for entry_id in policy.list_dropped_ids(rows)]
        skipped, refused = [], []
        for row in rows:
            if skip_reason := policy.find_skip_reason(row):
                skipped.append(EntryNote(entry=str(row.id), reason=skip_reason))
                continue
            try:
                policy.check_sources(row)
                result = editor.save_row(row)
            except CitewellError as error:
                refused.append(EntryNote(entry=str(row.id), reason=error.message))
                continue
            record = BundleRecord(entry=repository.get_entry(result.key), exported_at=exported_at)
            repository.bundle_records.put(result.key, record)
            counts[result.change] += 1
            if result.note:
                notes.append(EntryNote(entry=result.key, reason=result.note))
        return LoadReport(
            added=counts["added"],
            changed=counts["changed"],
            unchanged=counts["unchanged"],
            skipped=skipped,
            refused=refused,
            notes=notes,
        )

    def _warm_cache(self, max_questions: int) -> tuple[int, str | None]:
        """Return the number of questions that were cached, and the error that ended the warming, if any."""
        # A follow-up is never cached.
        questions = [record.question for record in self._log.list_questions() if not record.resolved]
        questions_by_key = {normalize_question(question): question for question in questions}
        keys = [key for key, _ in Counter(map(normalize_question, questions)).most_common(max_questions)]
        for warmed_count, key in enumerate(track_progress(keys, len(keys), "Warming the cache", min_total=20)):
            try:
                self._pipeline.warm_cache(questions_by_key[key])
            except UnavailableError as error:
                return warmed_count, error.message
        return len(keys), None
