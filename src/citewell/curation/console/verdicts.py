"""A curator's verdicts on cards. Each takes the digest that its card showed, and fails if that is outdated."""

from collections.abc import Collection
from dataclasses import dataclass
from secrets import token_hex

from citewell.core.errors import CitewellError, ConflictError
from citewell.core.messages import Message
from citewell.core.records import Entry
from citewell.corpus.workspace import Workspace
from citewell.curation.console.cards import Cards, EntryView
from citewell.curation.console.changes import BatchPlanner, digest_entry
from citewell.curation.console.journal import ChangeDecision, Journal, Verdict, get_mark_key
from citewell.curation.entries import RECORD_CHANGED, EntryEditor, EntryIndex, EntryRepository, index_phrasings
from citewell.curation.labels import LabelEditor
from citewell.curation.rows.shapes import BankRow, LabelRow, SourceRow
from citewell.curation.rows.sources import export_source
from citewell.text.normalization import normalize_question

UNCONFIRMED_STATES = ("held", "dead")  # a paused entry needs no verdict: it is served once its version is settled


@dataclass(frozen=True, kw_only=True)
class Receipt:
    undo: str  # the verdict's id
    held: str | None = None  # the entry's id, if it still needs confirmation
    confirmed_count: int = 0  # the entries that a verdict on a change has revived


class VerdictService:
    def __init__(
        self, workspace: Workspace, inventory: EntryIndex, journal: Journal, cards: Cards, planner: BatchPlanner
    ) -> None:
        self._workspace, self._inventory, self._journal, self._cards = workspace, inventory, journal, cards
        self._repository, self._planner = EntryRepository(workspace), planner

    def label_question(self, label: LabelRow, digest: str, entry_digest: str = "") -> Receipt:
        key = normalize_question(label.question)
        with self._workspace.transaction():
            previous = self._journal.get_pending_record("question", key)
            if self._cards.compute_card_digest(previous) != digest:
                raise ConflictError(RECORD_CHANGED)
            if label.entry:
                self._get_unchanged_view(label.entry, entry_digest)
            row = LabelEditor(self._workspace).build_judged_row(label, previous)
        verdict = Verdict(kind="question", key=key, before=previous, after=row, looked_at=get_mark_key(label.question))
        return Receipt(undo=self._journal.record_verdict(verdict))

    def dismiss_question(self, question: str) -> Receipt:
        """Mark a logged question as reviewed, without labelling it."""
        verdict = Verdict(kind="question", key="", before=None, after=None, looked_at=get_mark_key(question))
        return Receipt(undo=self._journal.record_verdict(verdict))

    def confirm_entry(
        self, entry_id: str, digest: str, source: SourceRow | None = None, despite_figures: bool = False
    ) -> Receipt:
        with self._workspace.transaction():
            view = self._get_unchanged_view(entry_id, digest)
            entry = EntryEditor(self._workspace).build_confirmed_entry(
                view.entry, source, despite_figures=despite_figures
            )
            if not entry or not self._workspace.are_current(entry.pins):
                raise ConflictError(RECORD_CHANGED)
        return self._record_change(view, entry)

    def confirm_change(self, change_key: str, digest: str, entry_ids: Collection[str]) -> Receipt:
        """Accept `entry_ids` under the change. The card's other entries are left to be judged alone."""
        batch = self._planner.list_batches().get(change_key)
        if not batch or batch.digest != digest:
            raise ConflictError(RECORD_CHANGED)
        verdicts, confirmed_count = [], 0
        for member in (member for member in batch.listed_members if member.entry.id in entry_ids):
            # An entry with another unseen change stays as it is. Its verdict still guards the order of undoing.
            is_confirmed = member.unseen_changes == [batch.change]
            entry = member.confirmed_entry if is_confirmed else member.entry
            verdicts.append(Verdict(kind="entry", key=entry.id, before=member.entry, after=entry))
            if is_confirmed:
                confirmed_count += 1
                verdicts += [
                    Verdict(kind="question", key=normalize_question(row.question), before=row, after=renewed_row)
                    for row, renewed_row in member.rows
                ]
        decision = ChangeDecision(
            change_key=change_key,
            is_accepted={digest_entry(member.entry): member.entry.id in entry_ids for member in batch.listed_members},
        )
        verdict = Verdict(kind="change", key=change_key, before=None, after=None, members=tuple(verdicts))
        verdict_id = self._journal.record_verdict(verdict, wait=True, decision=decision)
        return Receipt(undo=verdict_id, confirmed_count=confirmed_count)

    def retire_entry(self, entry_id: str, digest: str) -> Receipt:
        return self._record_change(self._get_unchanged_view(entry_id, digest), None)

    def save_entry(self, row: BankRow, digest: str = "") -> Receipt:
        """Add or correct an entry. The card shows the current text, so a correction also confirms the entry."""
        self._check_new_phrasings(row)
        with self._workspace.transaction():
            editor, view = EntryEditor(self._workspace), self._get_unchanged_view(row.id, digest) if row.id else None
            previous = view.entry if view else None
            sources = [export_source(pin, self._workspace) for pin in previous.pins] if previous else []
            entry = editor.build_entry(
                row.id or f"c{token_hex(5)}", row.model_copy(update={"sources": sources}), previous
            )
            if view and view.state in UNCONFIRMED_STATES:
                entry = editor.build_confirmed_entry(entry) or entry
            entry = self._repository.prepare_entry(entry, previous)  # report a broken rule before anything is stored
        verdict = Verdict(kind="entry", key=entry.id, before=previous, after=entry)
        verdict_id = self._journal.record_verdict(verdict, wait=True)
        is_unconfirmed = self._cards.build_entry_view(entry.id).state in UNCONFIRMED_STATES
        return Receipt(undo=verdict_id, held=entry.id if is_unconfirmed else None)

    def undo_verdict(self, verdict_id: str) -> None:
        self._journal.undo_verdict(verdict_id)

    def _get_unchanged_view(self, entry_id: str, digest: str) -> EntryView:
        if (
            not self._journal.get_pending_record("entry", entry_id)
            or (view := self._cards.build_entry_view(entry_id)).digest != digest
        ):
            raise ConflictError(RECORD_CHANGED)
        return view

    def _record_change(self, view: EntryView, entry: Entry | None) -> Receipt:
        """No reply can contain a held or dead entry, so a change to one is not waited for."""
        verdict = Verdict(kind="entry", key=view.entry.id, before=view.entry, after=entry)
        verdict_id = self._journal.record_verdict(verdict, wait=view.state not in UNCONFIRMED_STATES)
        return Receipt(undo=verdict_id, held=entry.id if entry and entry.held else None)

    def _check_new_phrasings(self, row: BankRow) -> None:
        """Refuse a phrasing that would have no effect: a golden question is dropped, and a shared one is not served."""
        previous = self._journal.get_pending_record("entry", row.id or "")
        for question in row.questions:
            if previous and question in previous.questions:
                continue
            key = normalize_question(question)
            if self._journal.get_pending_record("question", key):
                raise CitewellError(
                    Message(
                        "“{question}” is a labelled question, which is kept for testing; reword it", question=question
                    )
                )
            for match in self._inventory.search_entries(key):
                if match.entry.id != row.id and key in index_phrasings(match.entry.questions):
                    raise CitewellError(
                        Message(
                            "“{question}” is already a phrasing of “{entry_question}”",
                            question=question,
                            entry_question=match.entry.questions[0],
                        )
                    )
