"""Selects the questions that a curator should label next."""

from citewell.answer.log import SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.core.errors import CitewellError
from citewell.core.messages import Message
from citewell.corpus.workspace import Workspace
from citewell.curation import mining
from citewell.curation.mining import Suggestion
from citewell.publish.calibrator import get_calibration


class Review:
    def __init__(self, workspace: Workspace, pipeline: AnswerPipeline, log: SqliteQuestionLog) -> None:
        self._workspace, self._pipeline, self._log = workspace, pipeline, log

    def list_candidates(self) -> list[Suggestion]:
        """Outdated golden rows come first, because they keep entries from being served."""
        return [*self.list_outdated_rows(), *self.mine_log()]

    def list_outdated_rows(self) -> list[Suggestion]:
        """List the golden rows that a newer entry matches, then those whose entry was retired."""
        suggestions = [
            Suggestion(question=row.question, reason=Message("a newer entry matches it"), suggested=row.entry)
            for row in get_calibration(self._pipeline.get_snapshot()).requeued
        ]
        entry_ids = self._workspace.entries.get_versions()
        for row in self._workspace.golden.list_all():
            if row.entry and row.entry not in entry_ids:
                reason = Message("its entry, {entry}, was retired", entry=row.entry)
                suggestions.append(Suggestion(question=row.question, reason=reason, suggested=None))
        return suggestions

    def mine_log(self) -> list[Suggestion]:
        records = mining.exclude_follow_ups(self._log.list_questions())
        return mining.find_candidates(records, self._workspace.golden.get_versions())

    def sample_questions(self, count: int = 20, pool_size: int = mining.DEFAULT_POOL_SIZE) -> list[Suggestion]:
        snapshot = self._pipeline.get_snapshot()
        models = self._pipeline.registry.get_models(snapshot.manifest)
        if not (gate := models.get_gate(snapshot)):
            raise CitewellError(Message("The bank is empty, so there is no entry to label a question with"))

        def find_match(question: str) -> tuple[str, float] | None:
            if snapshot.bank.find_by_phrasing(question):
                return None
            match = gate.find_match(question, models.embedder.embed_query(question))
            return match.entry.id, match.score

        records = mining.exclude_follow_ups(self._log.list_questions())
        labelled_keys = self._workspace.golden.get_versions()
        return mining.sample_questions(records, labelled_keys, find_match, gate.thresholds.match, count, pool_size)
