"""The log of curators' verdicts. Each is stored at once, applied in a batch, and can be undone."""

import logging
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

from citewell.answer.log import SECONDS_PER_DAY
from citewell.core.errors import CitewellError, ConflictError, NotFoundError, UnavailableError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Entry, GoldenRow
from citewell.core.settings import Settings
from citewell.corpus.workspace import Workspace
from citewell.curation.entries import RECORD_CHANGED, EntryRepository
from citewell.publish.publisher import Publisher
from citewell.text.normalization import normalize_question

logger = logging.getLogger(__name__)

VerdictKind = Literal["entry", "question", "change"]

# Key prefixes in the "reviews" table.
PENDING_PREFIX, APPLIED_PREFIX, MARK_PREFIX, DECISION_PREFIX = "waiting ", "done ", "looked ", "decided "
MAX_UNDOABLE_VERDICTS = 500
BATCH_DELAY_SECONDS = 1.0
NOT_UNDOABLE = Message("This verdict can no longer be undone")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Replaces `before` with `after`. None stands for a record that does not exist.

    A verdict on a change has no record of its own. Its `members` are applied, and undone, all together or not at all.
    """

    kind: VerdictKind
    key: str
    before: Entry | GoldenRow | None
    after: Entry | GoldenRow | None
    looked_at: str | None = None  # the key of the review mark that it sets on a logged question
    is_undo: bool = False
    members: tuple[Verdict, ...] = ()

    @property
    def record_verdicts(self) -> tuple[Verdict, ...]:
        return self.members if self.kind == "change" else (self,)

    def invert(self) -> Verdict:
        members = tuple(member.invert() for member in self.members)
        return replace(self, before=self.after, after=self.before, looked_at=None, is_undo=True, members=members)


@dataclass(frozen=True, kw_only=True)
class ChangeDecision:
    """Which entries a curator accepted under one change. It is kept as long as its verdict can be undone."""

    change_key: str
    is_accepted: dict[str, bool]  # by entry digest


@dataclass(frozen=True, kw_only=True)
class ReviewMark:
    key: str
    at: float  # a Unix timestamp


def get_mark_key(question: str) -> str:
    """The key is a digest, so that a question's text is not kept beyond the log's retention period."""
    return MARK_PREFIX + compute_digest(normalize_question(question))


class Journal:
    def __init__(self, settings: Settings, workspace: Workspace, publisher: Publisher) -> None:
        self._settings, self._workspace, self._publisher = settings, workspace, publisher
        self._repository = EntryRepository(workspace)
        self._verdicts = workspace.open_table("reviews", Verdict)
        self._marks = workspace.open_table("reviews", ReviewMark)
        self._decisions = workspace.open_table("reviews", ChangeDecision)
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._needs_build = False  # verdicts were applied, and calibration has not been started since
        self.last_error: str | None = None  # the error of the latest background step

    def get_pending_record(self, kind: VerdictKind, key: str) -> Any:
        """Return the entry or golden row as it will be once every pending verdict is applied."""
        return self.get_pending_records().get((kind, key), self._get_stored_record(kind, key))

    def get_pending_records(self) -> dict[tuple[VerdictKind, str], Entry | GoldenRow | None]:
        """Map the kind and key of each record with a pending verdict to its result."""
        verdicts = (member for verdict in self.list_pending_verdicts() for member in verdict.record_verdicts)
        return {(verdict.kind, verdict.key): verdict.after for verdict in verdicts}

    def get_change_decisions(self) -> dict[str, dict[str, bool]]:
        """Map an entry's digest, then a change's key, to whether a curator accepted the entry under that change."""
        decisions: defaultdict[str, dict[str, bool]] = defaultdict(dict)
        for decision in self._decisions.get_many(self._list_keys(DECISION_PREFIX)):
            for entry_digest, is_accepted in decision.is_accepted.items():
                decisions[entry_digest][decision.change_key] = is_accepted
        return decisions

    def list_pending_verdicts(self) -> list[Verdict]:
        return self._verdicts.get_many(self._list_keys(PENDING_PREFIX))

    def get_review_times(self) -> dict[str, float]:
        """Map each logged question's mark key to the time of its latest review."""
        return {mark.key: mark.at for mark in self._marks.get_many(self._list_keys(MARK_PREFIX))}

    def record_verdict(self, verdict: Verdict, *, wait: bool = False, decision: ChangeDecision | None = None) -> str:
        """Return the id that `undo_verdict` takes. With `wait`, the verdict is in effect on return."""
        with self._workspace.transaction():
            verdict_id = f"{self._workspace.metadata.advance_logical_time():012}"
            prefix = APPLIED_PREFIX if verdict.before == verdict.after and not verdict.members else PENDING_PREFIX
            self._verdicts.put(prefix + verdict_id, verdict)
            if decision:
                self._decisions.put(DECISION_PREFIX + verdict_id, decision)
            if verdict.looked_at:
                self._marks.put(verdict.looked_at, ReviewMark(key=verdict.looked_at, at=time.time()))
        if wait:
            try:
                self._apply_pending_verdicts()
            except CitewellError as error:
                message = Message("It is saved, but not in effect yet. {reason}", reason=error.message)
                raise UnavailableError(message) from error
            verdict = self._verdicts.get(APPLIED_PREFIX + verdict_id) or verdict
        self.start_worker()
        if wait and not self._is_in_effect(verdict):
            raise ConflictError(RECORD_CHANGED)
        return verdict_id

    def undo_verdict(self, verdict_id: str) -> None:
        with self._workspace.transaction():
            applied_verdict = self._verdicts.get(APPLIED_PREFIX + verdict_id)
            if not (verdict := applied_verdict or self._verdicts.get(PENDING_PREFIX + verdict_id)):
                raise NotFoundError(NOT_UNDOABLE)
            if not self._is_in_effect(verdict):
                raise CitewellError(NOT_UNDOABLE)
            self._verdicts.delete((APPLIED_PREFIX if applied_verdict else PENDING_PREFIX) + verdict_id)
            self._decisions.delete(DECISION_PREFIX + verdict_id)
            if verdict.looked_at:
                self._marks.delete(verdict.looked_at)
        if applied_verdict:
            self.record_verdict(verdict.invert(), wait=verdict.kind != "question")

    def start_worker(self) -> bool:
        """Start the worker if there is work, including verdicts from before a restart. Return whether it is running."""
        with self._lock:
            if not self._worker and self._has_work():
                self._worker = threading.Thread(target=self._run_worker, name="verdicts", daemon=True)
                self._worker.start()
            return bool(self._worker)

    def join_worker(self) -> None:
        if worker := self._worker:
            worker.join()

    def _get_stored_record(self, kind: VerdictKind, key: str) -> Entry | GoldenRow | None:
        return self._workspace.entries.get(key) if kind == "entry" else self._workspace.golden.get(key)

    def _is_in_effect(self, verdict: Verdict) -> bool:
        """Whether each of its records is, or is about to be, as it left them."""
        pending = self.get_pending_records()
        return all(
            pending.get((member.kind, member.key), self._get_stored_record(member.kind, member.key)) == member.after
            for member in verdict.record_verdicts
        )

    def _has_work(self) -> bool:
        return self._needs_build or bool(self._list_keys(PENDING_PREFIX))

    def _run_worker(self) -> None:
        while True:
            time.sleep(BATCH_DELAY_SECONDS)
            try:
                self._apply_pending_verdicts()
                self._needs_build = False
                self._publisher.complete_build()
                self.last_error = None
            except Exception as error:  # the verdicts are stored, and the next `resume` retries
                is_expected = isinstance(error, CitewellError)
                logger.warning("Verdicts are not published yet: %s", error, exc_info=not is_expected)
                self.last_error = error.message if isinstance(error, CitewellError) else str(error)
            with self._lock:
                if self.last_error or not self._has_work():
                    self._worker = None
                    return

    def _apply_pending_verdicts(self) -> None:
        self._publisher.check_synced()
        with self._publisher.transaction():
            keys = self._list_keys(PENDING_PREFIX)
            for key, verdict in zip(keys, self._verdicts.get_many(keys), strict=True):
                self._verdicts.delete(key)
                if any(self._get_stored_record(member.kind, member.key) != member.before for member in verdict.members):
                    logger.info("The verdict on change %s was not applied: one of its records has changed", verdict.key)
                    self._decisions.delete(key.replace(PENDING_PREFIX, DECISION_PREFIX))
                    continue
                self._verdicts.put(key.replace(PENDING_PREFIX, APPLIED_PREFIX), self._apply_verdict(verdict))
            self._delete_expired_records()
        self._needs_build = True

    def _apply_verdict(self, verdict: Verdict) -> Verdict:
        """Return the verdict with the record as it was stored. One that no longer applies changes nothing."""
        if verdict.kind == "change":
            return replace(verdict, members=tuple(map(self._apply_verdict, verdict.members)))
        if verdict.kind == "question":
            self._apply_label(verdict)
            return verdict
        previous = verdict.before if isinstance(verdict.before, Entry) else None
        try:
            if isinstance(verdict.after, Entry):
                entry = self._repository.save_entry(verdict.after, expected=previous, is_undo=verdict.is_undo)
                return replace(verdict, after=entry)
            if previous:
                self._repository.retire_entry(previous)
        except CitewellError as error:  # an import, a label or the generator came first; the entry stays in the queue
            logger.info("The verdict on entry %s was not applied: %s", verdict.key, error)
        return verdict

    def _apply_label(self, verdict: Verdict) -> None:
        golden = self._workspace.golden
        if golden.get(verdict.key) != verdict.before:  # an import came first
            return
        if isinstance(verdict.after, GoldenRow):
            golden.put(verdict.key, verdict.after)
        else:
            golden.delete(verdict.key)

    def _delete_expired_records(self) -> None:
        cutoff = time.time() - self._settings.log_days * SECONDS_PER_DAY
        for key in self._list_keys(APPLIED_PREFIX)[:-MAX_UNDOABLE_VERDICTS]:
            self._verdicts.delete(key)
            self._decisions.delete(key.replace(APPLIED_PREFIX, DECISION_PREFIX))
        for key, reviewed_at in self.get_review_times().items():
            if reviewed_at < cutoff:
                self._marks.delete(key)

    def _list_keys(self, prefix: str) -> list[str]:
        return [key for key in self._verdicts.get_versions() if key.startswith(prefix)]
