"""The services behind the review console."""

import time
from dataclasses import dataclass
from datetime import date, timedelta

from citewell.answer.log import SECONDS_PER_DAY, SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import PathRules
from citewell.core.settings import Settings
from citewell.corpus.workspace import Workspace
from citewell.curation.audit import Auditor
from citewell.curation.console.cards import Cards
from citewell.curation.console.changes import BatchPlanner
from citewell.curation.console.dashboard import Dashboard, build_dashboard
from citewell.curation.console.jobs import JobRunner
from citewell.curation.console.journal import Journal
from citewell.curation.console.queue import ReviewQueue
from citewell.curation.console.uploads import Uploads
from citewell.curation.console.verdicts import VerdictService
from citewell.curation.entries import EntryIndex
from citewell.curation.review import Review
from citewell.index.calibration import Calibration
from citewell.publish.calibrator import GateChange, get_calibration, get_gate_change
from citewell.publish.publisher import Publisher
from citewell.publish.sync import Synchronizer
from citewell.refine.authoring import Authoring


@dataclass(frozen=True, kw_only=True)
class GateStatus:
    calibration: Calibration
    last_change: GateChange | None
    is_recalibrating: bool
    error: str | None  # why the latest background publish or calibration failed


class Curation:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        publisher: Publisher,
        synchronizer: Synchronizer,
        pipeline: AnswerPipeline,
        log: SqliteQuestionLog,
        review: Review,
    ) -> None:
        self._workspace, self._publisher, self._pipeline, self._log = workspace, publisher, pipeline, log
        self.inventory = EntryIndex(workspace)
        self.journal = Journal(settings, workspace, publisher)
        self.planner = BatchPlanner(workspace, self.inventory, self.journal)
        self.queue = ReviewQueue(workspace, pipeline, log, review, self.inventory, self.journal, self.planner)
        self.cards = Cards(workspace, pipeline, self.inventory, self.journal)
        self.verdicts = VerdictService(workspace, self.inventory, self.journal, self.cards, self.planner)
        self.auditor = Auditor(workspace)
        self.uploads = Uploads(settings, workspace, synchronizer)
        self.jobs = JobRunner()
        self.runs = Authoring(settings, workspace).runs

    def get_gate_status(self) -> GateStatus:
        # Read before the snapshot, or a publish in between would make an outdated calibration look final.
        is_publishing = self.journal.start_worker()
        snapshot = self._pipeline.get_snapshot()
        error = self.journal.last_error or self._publisher.last_error
        return GateStatus(
            calibration=get_calibration(snapshot),
            last_change=get_gate_change(self._workspace),
            is_recalibrating=is_publishing or (snapshot.manifest.needs_calibration and not error),
            error=error,
        )

    def get_dashboard(self, day_count: int) -> Dashboard:
        records, today = self._log.list_questions(time.time() - (day_count + 1) * SECONDS_PER_DAY), date.today()
        return build_dashboard(records, self._log.list_ratings(), today - timedelta(day_count - 1), today)

    def has_documents(self) -> bool:
        return self._workspace.provisions.count_served()[0] > 0

    def get_path_rules(self) -> PathRules:
        return self._pipeline.get_snapshot().manifest.rules
