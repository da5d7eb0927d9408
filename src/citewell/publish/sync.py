"""Brings the workspace up to date with the documents directory."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from citewell.core.access import PathRules
from citewell.core.concurrency import PeriodicTask
from citewell.core.errors import CitewellError, UnavailableError, UnreadableError
from citewell.core.messages import Message
from citewell.core.records import Entry, GoldenRow
from citewell.core.settings import Settings
from citewell.core.time_zones import get_local_time_zone_name, parse_time_zone
from citewell.corpus.documents import DocumentSummary, ParsedFile, Refusal
from citewell.corpus.entry_state import ProvisionNode, are_current, get_entry_state
from citewell.corpus.history import ProvisionChange, RevisionChange
from citewell.corpus.in_force import apply_effective_versions, is_version_change_due
from citewell.corpus.workspace import Workspace
from citewell.publish import suspension
from citewell.publish.parsing import ParseQueue
from citewell.publish.publisher import NEVER_SYNCED, Publisher
from citewell.publish.replacements import find_predecessors, record_replacements
from citewell.readers.documents import READER_VERSION
from citewell.sources.directory import get_document_id
from citewell.sources.scanner import DirectoryScanner, Scan, remove_reader_version

logger = logging.getLogger(__name__)

REFUSAL_TTL_SECONDS = 3600  # a refusal can be slow to reach, so it is cached; it can be transient, so it expires
BLOCKING_GRACE_PERIOD_SECONDS = 1.0  # a command's first parse also imports the readers
SUSPENSION_POLL_SECONDS, SUSPENSION_RETRY_SECONDS = 0.2, 3.0
MAX_LOGGED_DOCUMENTS = 10


@dataclass(frozen=True, kw_only=True)
class SyncReport:
    """`documents` counts those that are served; `added`, `revised`, `moved` and `removed` count provisions."""

    documents: int
    provisions: int
    added: int
    revised: int
    moved: int
    removed: int
    embedded: int
    refused: list[Refusal]
    unread: list[Refusal]  # files that were read only in part
    versions: list[DocumentSummary]  # documents that are not served, or are unsettled
    changes: list[ProvisionChange]
    entries: int  # that the changes stopped or revived
    golden: int


@dataclass(frozen=True, kw_only=True)
class _Commit:
    """What one transaction stores."""

    directory: Path
    time_zone: str
    glossary: dict[str, str]
    files: list[ParsedFile]
    removed_ids: set[str]
    refused: dict[str, str]
    attempt_keys: dict[str, str]
    suspended_ids: set[str]  # outdated, but left to a later commit

    def is_reread(self, stored_digests: Mapping[str, str]) -> bool:
        """Whether a newer reader parsed files again whose bytes are unchanged, and nothing else happened."""
        pairs = ((file.digest, stored_digests.get(file.document.id, "")) for file in self.files)
        is_unchanged = all(remove_reader_version(new) == remove_reader_version(old) for new, old in pairs)
        return bool(self.files) and is_unchanged and not self.removed_ids


class Synchronizer:
    """Files are scanned and parsed before the write lock is taken. `reload_settings` reads the settings file again."""

    def __init__(
        self, settings: Settings, reload_settings: Callable[[], Settings], workspace: Workspace, publisher: Publisher
    ) -> None:
        self._settings, self._reload_settings = settings, reload_settings
        self._workspace, self._publisher, self._suspensions = workspace, publisher, publisher.suspensions
        self._scanner = DirectoryScanner(settings.home, settings.exclude)
        self._parse_queue = ParseQueue(self.request_sync)
        self._applied_rules: PathRules | None = None
        self._new_time_zone = settings.time_zone  # stored once, or a server would revert another command's
        self._sync_requested = threading.Event()
        self._wake_sync_task: Callable[[], None] | None = None
        self._has_unpublished_changes = False
        # Copies of the workspace's values, for when the database is locked or damaged.
        self.last_directory = Path()
        self._stored_digests: dict[str, str] = {}

    def sync_directory(self, directory: Path | None = None, *, reindex: bool = False) -> SyncReport:
        """Make `directory`, by default the one synced last, the whole corpus."""
        if reindex and not self._settings.index_url:
            self._workspace.metadata.uses_index_server = False
        with self._track_failure(directory):
            old_nodes = self._workspace.graph.get_nodes()
            changes = self._sync(directory, is_blocking=True, retry_refused=reindex)
        embedded_count = self._publisher.reindex() if reindex else self._publisher.complete_build()
        return self._build_report(changes, old_nodes, embedded_count)

    def withdraw_changes(self) -> None:
        """The watcher's sync. It leaves slow files to a later call, and embedding and calibration to the publisher."""
        with self._track_failure(None):
            with suppress(CitewellError):  # an error in the settings must not keep old text in service
                self.reload_path_rules()
            self._sync(None, is_blocking=not self._wake_sync_task, retry_refused=False)

    def remove_all_documents(self) -> None:
        """For a directory that was emptied on purpose. A sync would take it for a drive that is not mounted."""
        documents = self._workspace.documents
        with self._workspace.lock("scanning"), self._publisher.transaction():
            documents.delete(documents.get_file_digests())
            apply_effective_versions(self._workspace)

    def get_directory(self) -> Path:
        if not (directory := self._workspace.metadata.directory):
            raise UnavailableError(NEVER_SYNCED)
        self.last_directory = directory
        return directory

    def list_unsynced_documents(self) -> list[str]:
        """List the files that were added, changed or removed since the last commit. Nothing is written."""
        documents = self._workspace.documents
        stored = documents.get_file_digests()
        scan = self._scanner.scan_directory(
            self.get_directory(), expects_documents=bool(stored), may_use_cache=lambda: True
        )
        added_ids = scan.digests.keys() - stored.keys() - {refusal.document for refusal in documents.list_refusals()}
        return sorted(scan.find_outdated(stored) | added_ids)

    def check_published(self) -> None:
        """Raise UnavailableError if this process has seen a change that it could not publish."""
        failures = self._publisher.failures
        sync_failure = failures.get_local_failure("sync") if self._has_unpublished_changes else None
        if failure := sync_failure or failures.get_local_failure("publish"):
            raise UnavailableError(Message("A change cannot be published: {reason}", reason=failure.reason))

    def reload_path_rules(self) -> None:
        """A new rule must be in effect before the document that it protects is read."""
        self.apply_path_rules(self._reload_settings().access.paths)

    def apply_path_rules(self, rules: dict[str, list[str]] | None) -> None:
        """Store rules only when they are new to this process, or a server would revert another command's."""
        if rules is not None and rules != self._applied_rules and rules != self._workspace.metadata.path_rules:
            with self._publisher.transaction():
                self._workspace.history.record_path_rules()
                self._workspace.metadata.path_rules = rules
        self._applied_rules = rules

    def close(self) -> None:
        self._parse_queue.close()

    # Called by the watcher

    @contextmanager
    def run_in_background(self, wake_sync_task: Callable[[], None]) -> Iterator[None]:
        """`wake_sync_task` makes another thread call `withdraw_changes`."""
        self._wake_sync_task, self._stored_digests = wake_sync_task, self._workspace.documents.get_file_digests()
        publish = self._publisher.publish_suspensions
        try:
            with PeriodicTask("suspender", publish, SUSPENSION_POLL_SECONDS, retry_seconds=SUSPENSION_RETRY_SECONDS):
                yield
        finally:
            self._wake_sync_task = None

    def suspend_paths(self, paths: Collection[Path], root: Path) -> None:
        """Stop serving the documents at or under `paths`, unless a sync checks them within the grace period."""
        self._scanner.invalidate_paths(paths)
        self._suspensions.add_events(get_document_id(path, root) for path in paths if root in path.parents)

    def request_sync(self) -> None:
        if wake := self._wake_sync_task:
            self._sync_requested.set()
            wake()

    # One sync

    @contextmanager
    def _track_failure(self, directory: Path | None) -> Iterator[None]:
        """If the block fails, suspend every document that is known to be outdated."""
        try:
            yield
        except Exception as error:
            if self._stored_digests and not isinstance(error, CitewellError):  # it may have failed before the scan
                with suppress(CitewellError):
                    self._scan_directory(self.last_directory, self._stored_digests, lambda: True)
            self._suspensions.add_documents(self._suspensions.get_document_ids(), is_immediate=True)
            if self._has_unpublished_changes or not self._is_usage_error(error, directory):
                self._publisher.failures.record_failure("sync", error)
            raise
        self._publisher.failures.clear_failure("sync")

    def _is_usage_error(self, error: Exception, directory: Path | None) -> bool:
        """A mistyped directory, or none at all, says nothing about the corpus that is served."""
        if not isinstance(error, CitewellError):
            return False
        current = self._workspace.metadata.directory
        return not current or directory not in (None, current)

    def _sync(self, directory: Path | None, *, is_blocking: bool, retry_refused: bool) -> list[RevisionChange]:
        with self._workspace.lock("scanning"):  # or a slow scan could commit older text over a newer one's
            stored = self._workspace.documents.get_file_digests()
            if not directory:
                directory, self._stored_digests = self.get_directory(), stored
            # An edit can keep a file's size and time, so every file is read unless a change is waiting.
            is_requested = self._sync_requested.is_set()
            self._sync_requested.clear()
            try:
                scan = self._scan_directory(
                    directory, stored, lambda: not is_blocking and (is_requested or self._sync_requested.is_set())
                )
            except CitewellError:
                self._record_unreadable(directory)
                raise
            return self._commit_scan(directory, scan, stored, is_blocking=is_blocking, retry_refused=retry_refused)

    def _scan_directory(self, directory: Path, stored: Mapping[str, str], may_use_cache: Callable[[], bool]) -> Scan:
        """Scan, and replace the suspensions that file events caused with those of the outdated documents."""
        start_time = time.monotonic()
        scan = self._scanner.scan_directory(directory, expects_documents=bool(stored), may_use_cache=may_use_cache)
        outdated_ids = scan.find_outdated(stored)
        self._suspensions.add_documents(outdated_ids)
        self._suspensions.discard_events(start_time)
        self._has_unpublished_changes |= bool(outdated_ids)
        return scan

    def _record_unreadable(self, directory: Path) -> None:
        """What was read from an unreadable directory is still served, so its file events suspend nothing."""
        metadata = self._workspace.metadata
        is_current = directory == metadata.directory
        paths = self._suspensions.discard_events(time.monotonic()) if is_current else set()
        with self._publisher.transaction():
            if is_current:
                metadata.unreadable_since = metadata.unreadable_since or _get_current_time()
                suspended_ids = metadata.suspended_documents
                resumed_ids = suspension.select_documents(suspended_ids, paths) - self._suspensions.get_document_ids()
                metadata.suspended_documents = [name for name in suspended_ids if name not in resumed_ids]

    def _commit_scan(
        self, directory: Path, scan: Scan, stored: Mapping[str, str], *, is_blocking: bool, retry_refused: bool
    ) -> list[RevisionChange]:
        """Parse the changed files and commit them. Unless `is_blocking`, leave out the batches that are slow."""
        documents, queue = self._workspace.documents, self._parse_queue
        digests, period = (
            {name: _add_reader_version(digest) for name, digest in scan.digests.items()},
            _get_ttl_period(),
        )
        attempt_keys = {name: f"{name} {digest} {period}" for name, digest in digests.items()}
        old_refusals = {refusal.document: refusal.reason for refusal in documents.list_refusals()}
        failures = {} if retry_refused else documents.get_failed_attempts()
        refused = scan.refused | {name: failures[key] for name, key in attempt_keys.items() if key in failures}
        changed_ids = [name for name, digest in digests.items() if stored.get(name) != digest and name not in refused]
        removed_ids = stored.keys() - (digests.keys() - refused.keys())
        new_ids = set(changed_ids) - stored.keys() - old_refusals.keys()
        self._has_unpublished_changes |= bool(changed_ids or removed_ids)

        time_zone = self._new_time_zone or self._workspace.metadata.time_zone or get_local_time_zone_name()
        new_batches = queue.submit_changes(scan, changed_ids, removed_ids, parse_time_zone(time_zone))
        if not is_blocking:
            queue.wait_for_batches(new_batches, suspension.GRACE_PERIOD_SECONDS)
        elif not queue.wait_for_batches(timeout=BLOCKING_GRACE_PERIOD_SECONDS):
            self._suspend_predecessors(new_ids)
            self._publisher.publish_suspensions()
            queue.wait_for_batches()
        batches = queue.list_ready_batches()
        results = queue.get_results(batches, scan)

        files, deferred_ids = [], removed_ids.difference(*(batch.removed_ids for batch in batches))
        for name in changed_ids:
            match results.get(name):
                case ParsedFile() as file:
                    files.append(replace(file, digest=_add_reader_version(file.digest)))
                case UnreadableError() as error:
                    refused[name] = error.message
                case None:
                    deferred_ids.add(name)
        # A deferred file keeps its previous state: stored, refused or unknown.
        refused = {name: reason for name, reason in refused.items() if name not in deferred_ids}
        predecessor_ids = self._suspend_predecessors(new_ids & deferred_ids)
        changes = self._commit(
            _Commit(
                directory=directory,
                time_zone=time_zone,
                glossary=scan.glossary,
                files=files,
                removed_ids=((removed_ids | refused.keys()) & stored.keys()) - deferred_ids,
                refused=refused | {name: old_refusals[name] for name in deferred_ids & old_refusals.keys()},
                attempt_keys={name: key for name, key in attempt_keys.items() if name in refused},
                suspended_ids=(deferred_ids & scan.find_outdated(stored)) | predecessor_ids,
            )
        )
        queue.discard_batches(batches)
        return changes

    def _suspend_predecessors(self, unparsed_ids: set[str]) -> set[str]:
        document_ids = find_predecessors(self._workspace, unparsed_ids)
        self._suspensions.add_documents(document_ids, is_immediate=True)
        return document_ids

    def _commit(self, commit: _Commit) -> list[RevisionChange]:
        workspace = self._workspace
        previous_refusals = {refusal.document for refusal in workspace.documents.list_refusals()}
        changed_ids = {file.document.id for file in commit.files} | commit.removed_ids
        changed_ids |= previous_refusals ^ commit.refused.keys()
        is_logged = bool(self._wake_sync_task and changed_ids)
        live_ids = self._list_live_entries() if is_logged else set()
        with workspace.lock("writing"):
            with self._publisher.transaction():
                changes = self._write_commit(commit, has_changed=bool(changed_ids))
            self._suspensions.retain_documents(commit.suspended_ids)
        self._has_unpublished_changes, self._new_time_zone = False, None
        self.last_directory, self._stored_digests = commit.directory, workspace.documents.get_file_digests()
        if is_logged:
            _log_changes(sorted(changed_ids), changes, len(live_ids - self._list_live_entries()))
        return changes

    def _write_commit(self, commit: _Commit, *, has_changed: bool) -> list[RevisionChange]:
        workspace, documents, metadata = self._workspace, self._workspace.documents, self._workspace.metadata
        metadata.time_zone = commit.time_zone
        is_reread = commit.is_reread(documents.get_file_digests())
        documents.delete(commit.removed_ids)
        for file in commit.files:
            documents.save(file)
        documents.save_refusals(commit.refused, commit.attempt_keys)
        old_documents = {
            provision.id: name
            for name in commit.removed_ids
            for provision in workspace.provisions.list_provisions(name)
        }
        changes = self._apply_versions(keep_pins=is_reread) if has_changed or is_version_change_due(workspace) else []
        record_replacements(workspace, old_documents, changes)
        served_ids = workspace.provisions.get_document_versions()
        paths = self._suspensions.get_active_paths(events_only=True) | commit.suspended_ids
        metadata.suspended_documents = sorted(suspension.select_documents(served_ids, paths))
        metadata.glossary, metadata.unreadable_since = commit.glossary, None
        metadata.directory, metadata.scanned_at = commit.directory, _get_current_time()
        if not metadata.state:
            metadata.mark_changed()  # an empty directory is published too
        return changes

    def _apply_versions(self, *, keep_pins: bool) -> list[RevisionChange]:
        """Also suspend each document that is superseded or overridden, in case the commit or the publish fails."""
        provisions, graph = self._workspace.provisions, self._workspace.graph
        old_versions, old_nodes = provisions.get_document_versions(), graph.get_nodes()
        changes = apply_effective_versions(self._workspace, keep_pins=keep_pins)
        versions, nodes = provisions.get_document_versions(), graph.get_nodes()
        outdated_ids = {name for name, version in old_versions.items() if versions.get(name) != version}
        for provision_id in old_nodes.keys() & nodes.keys():
            is_changed = old_nodes[provision_id].fingerprint != nodes[provision_id].fingerprint
            if is_changed and (provision := provisions.get_provision(provision_id)):
                outdated_ids.add(provision.document)
        self._suspensions.add_documents(outdated_ids)
        return changes

    def _list_live_entries(self) -> set[str]:
        entries, nodes = self._workspace.entries.list_all(), self._workspace.graph.get_nodes()
        return {entry.id for entry in entries if get_entry_state(entry, nodes.get) == "live"}

    def _build_report(
        self, changes_and_moves: list[RevisionChange], old_nodes: Mapping[int, ProvisionNode], embedded_count: int
    ) -> SyncReport:
        workspace, changes = self._workspace, [change for change in changes_and_moves if not change.is_move]
        counts, summaries = Counter(change.kind for change in changes), workspace.documents.list_summaries()
        document_count, provision_count = workspace.provisions.count_served()
        nodes = workspace.graph.get_nodes()

        def count_affected(list_records: Callable[[], Iterable[Entry | GoldenRow]]) -> int:
            pin_sets = (record.pins for record in list_records()) if nodes != old_nodes else ()
            return sum(are_current(pins, old_nodes.get) != are_current(pins, nodes.get) for pins in pin_sets)

        return SyncReport(
            documents=document_count,
            provisions=provision_count,
            added=counts["added"],
            revised=counts["revised"],
            moved=len(changes_and_moves) - len(changes),
            removed=counts["removed"],
            embedded=embedded_count,
            refused=workspace.documents.list_refusals(),
            unread=[Refusal(summary.document, summary.unread) for summary in summaries if summary.unread],
            versions=[summary for summary in summaries if summary.state != "served"],
            changes=[
                ProvisionChange(document=change.document, provision=change.key, change=change.kind)
                for change in changes
            ],
            entries=count_affected(workspace.entries.list_all),
            golden=count_affected(workspace.golden.list_all),
        )


def _add_reader_version(content_digest: str) -> str:
    return f"{READER_VERSION}:{content_digest}"


def _get_ttl_period() -> float:
    return time.time() // REFUSAL_TTL_SECONDS


def _get_current_time() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _log_changes(document_ids: list[str], changes: list[RevisionChange], stopped_count: int) -> None:
    counts = Counter("moved" if change.is_move else change.kind for change in changes)
    provision_counts = {kind: counts[kind] for kind in ("added", "revised", "moved", "removed")}
    logged_ids = document_ids[:MAX_LOGGED_DOCUMENTS]
    logger.info(
        "Synced %d documents (%s); provisions: %s; entries stopped: %d",
        len(document_ids),
        ", ".join(logged_ids + ["…"] * (logged_ids != document_ids)),
        ", ".join(f"{count} {kind}" for kind, count in provision_counts.items()),
        stopped_count,
        extra={"documents": logged_ids, "provisions": provision_counts, "stopped_entries": stopped_count},
    )
