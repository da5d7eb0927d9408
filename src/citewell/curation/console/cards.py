"""Builds cards: everything that a curator sees before giving one verdict."""

from dataclasses import dataclass

from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import NotFoundError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Entry, GoldenRow, Source
from citewell.corpus.entry_state import EntryState
from citewell.corpus.workspace import Workspace
from citewell.curation.console.changes import ChangeAnalyzer, CitedProvision
from citewell.curation.console.journal import Journal
from citewell.curation.entries import EntryEditor, EntryIndex
from citewell.text.normalization import MAX_QUESTION_CHARS, normalize_question

MAX_CHOICES = 5


@dataclass(frozen=True, kw_only=True)
class EntryView:
    """An entry as a card displays it."""

    entry: Entry
    state: EntryState
    provisions: list[CitedProvision]
    digest: str  # a digest that is posted with the verdict, to detect a change since the card was built

    @property
    def needs_confirmation(self) -> bool:
        """Confirming does not help a paused entry, which is served again once its document's version is settled."""
        return self.state in ("held", "dead")


@dataclass(frozen=True, kw_only=True)
class EntryCard:
    view: EntryView
    confirmed_entry: Entry | None  # the result of confirming it; None if it has no source that still exists
    candidate_sources: list[Source]


@dataclass(frozen=True, kw_only=True)
class QuestionCard:
    question: str
    golden_row: GoldenRow | None
    provisions: list[CitedProvision]
    digest: str
    suggestion: EntryView | None
    alternatives: list[EntryView]
    passages: list[Source]


class Cards:
    def __init__(self, workspace: Workspace, pipeline: AnswerPipeline, inventory: EntryIndex, journal: Journal) -> None:
        self._workspace, self._pipeline, self._inventory, self._journal = workspace, pipeline, inventory, journal

    def build_entry_card(self, entry_id: str, query: str = "") -> EntryCard:
        """`query` searches for other sources. An entry without a source is its own query."""
        view = self.build_entry_view(entry_id)
        confirmed_entry = EntryEditor(self._workspace).build_confirmed_entry(view.entry)
        if not query and not confirmed_entry:
            query = f"{view.entry.questions[0]} {view.entry.answer}"
        return EntryCard(view=view, confirmed_entry=confirmed_entry, candidate_sources=self._search_passages(query))

    def build_question_card(self, question: str, suggested_id: str | None = None, query: str = "") -> QuestionCard:
        """`query` searches for other entries, and for passages of the documents."""
        row: GoldenRow | None = self._journal.get_pending_record("question", normalize_question(question))
        labelled_id = row.entry if row else None
        matching_ids = (
            [result.entry.id for result in self._inventory.search_entries(query)[:MAX_CHOICES]] if query else []
        )
        nearest_id = self._find_nearest_entry_id(query or question)
        suggested_id = suggested_id or (labelled_id if row or query else nearest_id)
        entry_ids = dict.fromkeys(filter(None, [suggested_id, labelled_id, *matching_ids, nearest_id]))
        views = {
            entry_id: self.build_entry_view(entry_id)
            for entry_id in entry_ids
            if self._journal.get_pending_record("entry", entry_id)
        }
        suggestion = views.pop(suggested_id or "", None)
        return QuestionCard(
            question=question,
            golden_row=row,
            provisions=self._list_cited_provisions(row),
            digest=self.compute_card_digest(row),
            suggestion=suggestion,
            alternatives=list(views.values())[:MAX_CHOICES],
            passages=self._search_passages(query),
        )

    def build_entry_view(self, entry_id: str) -> EntryView:
        """The view includes verdicts that are not published yet."""
        if not (entry := self._journal.get_pending_record("entry", entry_id)):
            raise NotFoundError(Message("The bank has no entry {entry_id}", entry_id=entry_id))
        return EntryView(
            entry=entry,
            state=self._workspace.get_entry_state(entry),
            provisions=self._list_cited_provisions(entry),
            digest=self.compute_card_digest(entry),
        )

    def compute_card_digest(self, record: Entry | GoldenRow | None) -> str:
        """Hash `record` together with the current text and dependencies of its provisions."""
        texts = [
            provision.status.current_text + provision.status.current_fingerprint
            for provision in self._list_cited_provisions(record)
        ]
        return compute_digest(repr(record), *texts)

    def _list_cited_provisions(self, record: Entry | GoldenRow | None) -> list[CitedProvision]:
        return ChangeAnalyzer(self._workspace).list_cited_provisions(record.pins if record else ())

    def _find_nearest_entry_id(self, question: str) -> str | None:
        snapshot = self._pipeline.get_snapshot()
        models = self._pipeline.registry.get_models(snapshot.manifest)
        gate = models.get_gate(snapshot)
        return gate.find_match(question, models.embedder.embed_query(question)).entry.id if gate else None

    def _search_passages(self, query: str) -> list[Source]:
        if not query:
            return []
        snapshot = self._pipeline.get_snapshot()
        hits = self._pipeline.search_snapshot(query[:MAX_QUESTION_CHARS], snapshot, FULL_SCOPE, MAX_CHOICES)
        return [hit.to_source() for hit in hits]
