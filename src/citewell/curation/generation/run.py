"""Runs the rounds of `bank generate`, within a call budget and resumably."""

import json
import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

from citewell.answer.log import SqliteQuestionLog
from citewell.answer.pipeline import AnswerPipeline
from citewell.core.access import FULL_SCOPE
from citewell.core.errors import CitewellError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Entry
from citewell.core.settings import Settings
from citewell.corpus.workspace import RejectedEntry, Workspace
from citewell.curation.entries import EntryRepository
from citewell.curation.generation import plan
from citewell.curation.generation.drafting import Drafter, build_reject
from citewell.curation.generation.duplicates import Deduplicator
from citewell.curation.generation.plan import Progress, StopReason, Task
from citewell.llm.client import LanguageModelClient, ResponseSchema, Usage, create_client
from citewell.llm.model import BadReplyError
from citewell.publish.publisher import Publisher
from citewell.verification.verifier import Verifier

logger = logging.getLogger(__name__)

type Outcome = Literal["added", "merged", "renewed", "rejected", "empty"]

PROGRESS_KEY = "generator_progress"
ERROR_PREFIX = "!"  # marks a cached error that is a plain string; no JSON starts with it


@dataclass(frozen=True, kw_only=True)
class GenerationReport:
    stopped: StopReason
    added: int
    merged: int
    renewed: int
    rejected: int
    usage: Usage


def generate_bank(
    settings: Settings,
    workspace: Workspace,
    publisher: Publisher,
    pipeline: AnswerPipeline,
    question_log: SqliteQuestionLog,
    max_calls: int | None,
    afresh: bool,
) -> GenerationReport:
    if "generator" not in settings.get_roles():
        raise CitewellError(Message("Generating needs a language model; set `generator` or `writer` in citewell.toml"))
    with workspace.try_lock("generating"):
        if afresh:
            workspace.metadata.write_value(PROGRESS_KEY, Progress, None)
            workspace.replies.clear()
        return GeneratorRun(settings, workspace, publisher, pipeline, question_log, max_calls).run()


class BudgetExhaustedError(Exception):
    """The run has made `max_calls` calls."""


class CachingClient:
    """Stores each reply as it arrives, so that a resumed run repeats no call. Only a cache miss uses the budget."""

    def __init__(self, client: LanguageModelClient, workspace: Workspace, budget: threading.Semaphore | None) -> None:
        self._client, self._budget = client, budget
        self._replies = workspace.replies  # JSON text, or a malformed reply's error

    def generate_object[Response: ResponseSchema](
        self, instructions: str, inputs: Mapping[str, Any], response_type: type[Response]
    ) -> Response:
        key = compute_digest(self._client.settings.identity, instructions, json.dumps(inputs))
        if (reply := self._replies.get(key)) is None:
            if self._budget and not self._budget.acquire(blocking=False):
                raise BudgetExhaustedError
            try:
                reply = self._client.generate_object(instructions, inputs, response_type).model_dump_json()
            except BadReplyError as error:
                reply = error.message if isinstance(error.message, Message) else ERROR_PREFIX + error.message
            self._replies.put(key, reply)
        if isinstance(reply, Message):
            raise BadReplyError(reply)
        if reply.startswith(ERROR_PREFIX):
            raise BadReplyError(reply.removeprefix(ERROR_PREFIX))
        return response_type.model_validate_json(reply)


class GeneratorRun:
    """The write lock is held only while a round is stored, so syncs and edits continue during the run."""

    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        publisher: Publisher,
        pipeline: AnswerPipeline,
        question_log: SqliteQuestionLog,
        max_calls: int | None,
    ) -> None:
        self._workspace, self._publisher, self._pipeline, self._log = workspace, publisher, pipeline, question_log
        roles = settings.get_roles()
        generator, judge = create_client("generator", roles["generator"]), create_client("judge", roles["judge"])
        self._clients, self._concurrency = (generator, judge), generator.settings.concurrency
        budget = None if max_calls is None else threading.Semaphore(max_calls)
        self._generator = CachingClient(generator, workspace, budget)
        self._verifier = Verifier(CachingClient(judge, workspace, budget), settings.min_score)
        self._counts: Counter[Outcome] = Counter()
        stored_progress = workspace.metadata.read_value(PROGRESS_KEY, Progress) or Progress()
        models_digest = compute_digest(generator.settings.identity, judge.settings.identity)
        # Different models may find more entries, so they start from the beginning.
        is_resumed = stored_progress.generator == models_digest
        self._progress = stored_progress if is_resumed else Progress(generator=models_digest)

    def run(self) -> GenerationReport:
        try:
            stop_reason = self._run_until_converged()
        except BudgetExhaustedError:
            stop_reason = "max calls"
        return GenerationReport(
            stopped=stop_reason,
            added=self._counts["added"],
            merged=self._counts["merged"],
            renewed=self._counts["renewed"],
            rejected=self._counts["rejected"],
            usage=self._sum_usage(),
        )

    def _run_until_converged(self) -> StopReason:
        progress, topic_tasks = self._progress, self._plan_topic_tasks()
        while True:
            snapshot, entries = self._pipeline.get_snapshot(), self._workspace.entries.list_all()
            provisions = {provision.id: provision for provision in self._workspace.provisions.list_all()}
            live_entries = [entry for entry in entries if snapshot.get_cited_provisions(entry, FULL_SCOPE)]
            covered_ids = {pin.provision for entry in live_entries for pin in entry.pins}
            candidates = plan.select_candidates(provisions.values(), entries, progress)
            dead_entries = [entry for entry in entries if self._workspace.get_entry_state(entry) == "dead"]
            targeted_tasks = [*plan.plan_renewals(dead_entries, provisions), *topic_tasks]
            if tasks := [task for task in targeted_tasks if task.key not in progress.done]:
                self._run_round(tasks[: plan.TASKS_PER_ROUND], live_entries)
            elif stop_reason := plan.get_stop_reason(candidates, covered_ids, progress):
                progress.record_convergence(provisions.values())
                with self._publisher.edit_bank():
                    self._save_progress()
                    self._workspace.replies.clear()
                return stop_reason
            else:
                self._run_round(plan.plan_round(candidates, covered_ids, progress), live_entries)
            self._log_progress(plan.compute_coverage(candidates, covered_ids, progress))

    def _plan_topic_tasks(self) -> list[Task]:
        snapshot = self._pipeline.get_snapshot()
        topics = plan.find_topics(
            self._log.list_questions(), lambda word: any(snapshot.get_document_frequencies([word], FULL_SCOPE))
        )
        return [
            Task(provision=provision, topic=topic)
            for (document_id, key), topic in topics.items()
            if (provision := snapshot.get_provision(document_id, key, FULL_SCOPE))
        ]

    def _run_round(self, tasks: list[Task], live_entries: list[Entry]) -> None:
        """The finished tasks are stored even if an error ends the round."""
        covered_questions: dict[int, list[str]] = defaultdict(list)
        for entry in live_entries:
            covered_questions[entry.pins[0].provision].append(entry.questions[0])
        dead_entries = [task.dead_entry for task in tasks if task.dead_entry]
        drafter = Drafter(self._generator, self._verifier, self._workspace.graph)
        deduplicator, initial_counts = self._create_deduplicator(live_entries), self._counts.copy()
        rejects: list[RejectedEntry] = []
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            drafts = pool.map(lambda task: drafter.draft_entry(task, covered_questions[task.provision.id]), tasks)
            for task, draft in zip(tasks, drafts, strict=True):
                self._counts[_collect_draft(task, draft, deduplicator, rejects)] += 1
                self._progress.record_task(task, is_empty=draft is None)
            if not tasks[0].is_targeted:
                round_counts = self._counts - initial_counts
                self._progress.rounds.append((round_counts.total() - round_counts["empty"], round_counts["added"]))
        finally:
            pool.shutdown(cancel_futures=True)
            self._save_round(deduplicator.batch, {entry.id: entry for entry in live_entries + dead_entries}, rejects)

    def _create_deduplicator(self, live_entries: list[Entry]) -> Deduplicator:
        self._publisher.calibrate()  # a server defers this, but the gate must cover the previous round
        snapshot = self._pipeline.get_snapshot()
        models = self._pipeline.registry.get_models(snapshot.manifest)
        return Deduplicator(
            live_entries=live_entries,
            gate=models.get_gate(snapshot),
            embedder=models.embedder,
            reranker=models.reranker,
            verifier=self._verifier,
        )

    def _save_round(self, batch: dict[str, Entry], originals: dict[str, Entry], rejects: list[RejectedEntry]) -> None:
        repository = EntryRepository(self._workspace)
        with self._publisher.edit_bank():
            for entry in batch.values():
                try:
                    repository.save_entry(entry, expected=originals.get(entry.id))
                except CitewellError as error:  # a curator has changed it, or has labelled all of its phrasings
                    logger.debug("The generated entry %s was not saved: %s", entry.id, error)
            for reject in rejects:
                self._workspace.rejects.put(compute_digest(repr(reject)), reject)
            self._save_progress()

    def _save_progress(self) -> None:
        self._workspace.metadata.write_value(PROGRESS_KEY, Progress, self._progress)

    def _log_progress(self, coverage: float) -> None:
        usage, counts = self._sum_usage(), ", ".join(f"{count} {outcome}" for outcome, count in self._counts.items())
        template = "%s; %.0f%% covered before this round; %d calls, %d tokens"
        logger.info(template, counts, 100 * coverage, usage.calls, usage.tokens)

    def _sum_usage(self) -> Usage:
        usages = [client.usage for client in self._clients]
        return Usage(
            calls=sum(usage.calls for usage in usages),
            tokens=sum(usage.tokens for usage in usages),
            dollars=sum(usage.dollars for usage in usages),
        )


def _collect_draft(
    task: Task, draft: Entry | RejectedEntry | None, deduplicator: Deduplicator, rejects: list[RejectedEntry]
) -> Outcome:
    """Add `draft` to the deduplicator's batch or to `rejects`."""
    if draft is None:
        return "empty"
    if isinstance(draft, Entry):
        if task.dead_entry:
            deduplicator.batch[draft.id] = draft
            return "renewed"
        try:
            return "added" if deduplicator.add_entry(draft) else "merged"
        except BadReplyError as error:
            draft = build_reject(task, error.message, question=draft.questions[0], answer=draft.answer)
    rejects.append(draft)
    return "rejected"
