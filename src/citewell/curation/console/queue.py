"""The review queue: every entry and question that needs a verdict, in review order."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal

from citewell.answer.log import SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.corpus.workspace import Workspace
from citewell.curation.console.changes import BatchPlanner, Change
from citewell.curation.console.journal import Journal, VerdictKind, get_mark_key
from citewell.curation.entries import EntryIndex
from citewell.curation.mining import Suggestion, find_unhelpful_replies
from citewell.curation.review import Review
from citewell.text.normalization import normalize_question

type QueueGroup = Literal["changed", "dead", "stale", "held", "outdated", "missed", "sample"]

MAX_SAMPLES = 30
SAMPLE_POOL_SIZE = 300


@dataclass(frozen=True, kw_only=True)
class QueueItem:
    group: QueueGroup
    question: str
    entry_id: str | None = None  # the entry to judge, or the entry suggested for the question
    reason: str | None = None
    occurrence_count: int = 1
    change: Change | None = None  # set in the group "changed", where `question` is empty
    entry_count: int = 0  # the entries behind `change`

    @property
    def kind(self) -> VerdictKind:
        if self.change:
            return "change"
        return "entry" if self.group in ("dead", "held") else "question"

    @property
    def key(self) -> str:
        if self.change:
            return self.change.key
        return self.entry_id if self.entry_id and self.kind == "entry" else normalize_question(self.question)


class ReviewQueue:
    def __init__(
        self,
        workspace: Workspace,
        pipeline: AnswerPipeline,
        log: SqliteQuestionLog,
        review: Review,
        inventory: EntryIndex,
        journal: Journal,
        planner: BatchPlanner,
    ) -> None:
        self._workspace, self._pipeline, self._log, self._review = workspace, pipeline, log, review
        self._inventory, self._journal, self._planner = inventory, journal, planner

    def list_items(self) -> list[QueueItem]:
        """Dead entries precede stale rows, so that the rows are judged against the corrected answers.

        An entry or a row that a change's card covers is not listed by itself.
        Paused entries are not listed, because no verdict on an entry settles its document's version.
        """
        review_times = self._journal.get_review_times()
        unhelpful = find_unhelpful_replies(
            self._log.list_ratings(), lambda question: review_times.get(get_mark_key(question), 0)
        )
        mined = [
            candidate for candidate in self._review.mine_log() if get_mark_key(candidate.question) not in review_times
        ]
        batches = self._planner.list_batches().values()
        members = [member for batch in batches for member in batch.members]
        return self._filter_unjudged(
            [
                *(
                    QueueItem(group="changed", question="", change=batch.change, entry_count=len(batch.members))
                    for batch in batches
                ),
                *self._list_entries("dead", excluded_ids={member.entry.id for member in members}),
                *self._list_stale_rows({row.question for member in members for row, _ in member.rows}),
                *self._list_entries("held"),
                *_convert_suggestions("outdated", self._review.list_outdated_rows()),
                *_convert_suggestions("missed", [*unhelpful, *mined]),
            ]
        )

    def list_samples(self) -> list[QueueItem]:
        """Separate from `list_items`, because the models take seconds to select the samples."""
        if not self._pipeline.get_snapshot().bank.model:
            return []
        review_times = self._journal.get_review_times()
        samples = self._review.sample_questions(SAMPLE_POOL_SIZE, SAMPLE_POOL_SIZE)
        unreviewed = [sample for sample in samples if get_mark_key(sample.question) not in review_times]
        return self._filter_unjudged(_convert_suggestions("sample", unreviewed[:MAX_SAMPLES]))

    def _list_entries(self, state: Literal["dead", "held"], excluded_ids: Container[str] = ()) -> list[QueueItem]:
        entries = [record.entry for record in self._inventory.list_entries() if record.state == state]
        entries.sort(key=lambda entry: [pin.provision for pin in entry.pins])
        return [
            QueueItem(group=state, question=entry.questions[0], entry_id=entry.id)
            for entry in entries
            if entry.id not in excluded_ids
        ]

    def _list_stale_rows(self, excluded_questions: Container[str]) -> list[QueueItem]:
        rows = [
            row
            for row in self._workspace.golden.list_all()
            if row.question not in excluded_questions and not self._workspace.are_current(row.pins)
        ]
        rows.sort(key=lambda row: row.entry or "")
        return [QueueItem(group="stale", question=row.question, entry_id=row.entry) for row in rows]

    def _filter_unjudged(self, items: Iterable[QueueItem]) -> list[QueueItem]:
        """Drop duplicates, and items whose verdict is stored but not published yet."""
        judged_keys = self._journal.get_pending_records().keys()
        unique_items: dict[tuple[VerdictKind, str], QueueItem] = {}
        for item in items:
            unique_items.setdefault((item.kind, item.key), item)
        return [item for key, item in unique_items.items() if key not in judged_keys]


def _convert_suggestions(group: QueueGroup, suggestions: Iterable[Suggestion]) -> list[QueueItem]:
    return [
        QueueItem(
            group=group,
            question=suggestion.question,
            entry_id=suggestion.suggested,
            reason=suggestion.reason,
            occurrence_count=suggestion.times,
        )
        for suggestion in suggestions
    ]
