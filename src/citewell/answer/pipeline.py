"""From a question to a reply: cache, gate, retrieve, write, verify."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from citewell.answer import rendering
from citewell.answer.cache import Cache, CacheKey
from citewell.answer.conversation import is_follow_up, resolve_follow_up
from citewell.answer.log import QuestionLog, QuestionRecord
from citewell.answer.registry import ModelRegistry
from citewell.answer.writer import Writer
from citewell.core.access import Asker, Scope
from citewell.core.concurrency import ConcurrencyLimiter, initialize_once
from citewell.core.errors import UNAVAILABLE, UnavailableError
from citewell.core.records import Floats, Related, Reply, Source
from citewell.core.settings import Settings
from citewell.gate.gate import EntryMatch, GateDecision, decide_exact_phrasing
from citewell.index.snapshot import Snapshot
from citewell.index.store import SnapshotSource
from citewell.llm.client import LanguageModelClient, create_client
from citewell.retrieval.abstention import MAX_QUOTES, select_relevant_hits
from citewell.retrieval.retriever import Hit
from citewell.retrieval.sources import collect_sources
from citewell.text.normalization import detect_language, normalize_question
from citewell.verification.claims import ClaimCheck, check_claim
from citewell.verification.verifier import Verifier

Mode = Literal["full", "instant only", "search only"]
type Observer = Callable[[Request, Reply, float], None]  # receives the final reply and its duration in seconds

CPU_COUNT = os.cpu_count() or 1
MAX_CONCURRENT_MATCHES = 2 * CPU_COUNT
MAX_CONCURRENT_SEARCHES = max(2, CPU_COUNT // 4)  # one search already uses several cores
MAX_QUEUED_QUESTIONS = 100
CLAIM_SOURCE_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class Request:
    question: str
    asker: Asker
    mode: Mode = "full"
    conversation: str | None = None
    previous_question: str | None = None
    rejected_entry: str | None = None
    interface: str | None = None


class AnswerPipeline:
    """It reads only the index, the cache and the question log, so it also runs on a stateless replica."""

    def __init__(
        self, settings: Settings, snapshots: SnapshotSource, registry: ModelRegistry, cache: Cache, log: QuestionLog
    ) -> None:
        self._settings, self._snapshots, self._cache = settings, snapshots, cache
        self.registry, self.log, self.get_snapshot = registry, log, snapshots.get_snapshot
        self.observers: list[Observer] = []
        self.readiness_checks: list[Callable[[], None]] = []
        self._settings_digest = settings.compute_reply_digest()
        self._match_limiter = ConcurrencyLimiter(MAX_CONCURRENT_MATCHES, MAX_QUEUED_QUESTIONS)
        self._search_limiter = ConcurrencyLimiter(MAX_CONCURRENT_SEARCHES, MAX_QUEUED_QUESTIONS)
        self._get_writer_client = initialize_once(lambda: self._create_client("writer"))
        self._get_judge_client = initialize_once(lambda: self._create_client("judge"))

    def answer_question(self, request: Request) -> Iterator[Reply]:
        """Yield the quotes as soon as there are any, then the final reply if a writer is configured."""
        start_time, reply, resolved_question = time.perf_counter(), None, self._resolve_follow_up(request)
        try:
            for reply, snapshot in self._run_stages(request, resolved_question):
                yield rendering.add_notice(reply, request.question, snapshot, request.asker)
        finally:
            if reply:
                self._record_reply(request, resolved_question, reply, start_time)

    def _run_stages(self, request: Request, resolved_question: str | None) -> Iterator[tuple[Reply, Snapshot]]:
        # A follow-up's meaning depends on its conversation, so it skips the cache and the gate.
        question, is_standalone = resolved_question or request.question, not resolved_question
        mode = request.mode

        # 1. Cache.
        if is_standalone and (reply := self._read_cache(request, snapshot := self.get_snapshot())):
            yield reply, snapshot
            return

        # 2. Gate, and 3. retrieve.
        def compute_reply(snapshot: Snapshot) -> Reply:
            scope = snapshot.get_scope(request.asker)
            return self.compute_reply(question, snapshot, scope, mode, use_gate=is_standalone)

        reply, snapshot = self._retry_on_snapshot_change(compute_reply)
        is_cacheable = is_standalone

        # 4. Write, and 5. verify.
        if reply.path == "quoted" and (writer := self._create_writer()):
            yield replace(reply, pending=True), snapshot
            reply = writer.write_answer(question, reply, _find_related_answer(reply, snapshot))
            latest = self.get_snapshot()
            if not latest.are_sources_current(reply.sources, latest.get_scope(request.asker), snapshot):
                (reply, snapshot), is_cacheable = self._retry_on_snapshot_change(compute_reply), False

        if is_cacheable and all(check.reason != UNAVAILABLE for check in reply.checks):
            cached_reply = reply if reply.path == "none" else replace(reply, path="cache")
            self._cache.put(self._build_cache_key(request, snapshot), cached_reply)
        yield reply, snapshot

    def compute_reply(
        self, question: str, snapshot: Snapshot, scope: Scope, mode: Mode = "full", *, use_gate: bool = True
    ) -> Reply:
        """Run the gate and then retrieval on one snapshot. Nothing is cached, written or logged."""
        models = self.registry.get_models(snapshot.manifest)
        gate, use_gate = models.get_gate(snapshot), use_gate and mode != "search only"
        decision = decide_exact_phrasing(question, snapshot, scope) if use_gate else None
        if decision and decision.passed:
            return rendering.build_instant_reply(decision, snapshot)

        gate = gate if use_gate else None
        with self._match_limiter.acquire():
            if gate and not decision:
                gate.prefetch_rerank_score(question)
            vector = models.embedder.embed_query(question)
            match = gate.find_match(question, vector) if gate else None
            if gate and match and not decision:
                decision = gate.decide_match(question, match, snapshot, scope)
        if decision and decision.passed:
            return rendering.build_instant_reply(decision, snapshot)

        language = detect_language(question)
        if mode == "instant only":
            reply = rendering.build_refusal(rendering.NO_INSTANT_ANSWER, language)
        elif hits := self._retrieve(question, vector, match, snapshot, scope, MAX_QUOTES):
            hits, check = select_relevant_hits(hits, snapshot.manifest.relevance_threshold, models.reranker.stamp)
            reply = rendering.build_quoted_reply(collect_sources(hits, question, snapshot, scope), check, language)
        else:
            reply = rendering.build_refusal(rendering.NOTHING_FOUND, language)
        return _add_gate_decision(reply, decision, scope) if decision else reply

    def answer_from_cache(self, request: Request) -> Reply | None:
        start_time = time.perf_counter()
        if _may_be_follow_up(request) or not (reply := self._read_cache(request, snapshot := self.get_snapshot())):
            return None
        self._record_reply(request, None, reply, start_time)
        return rendering.add_notice(reply, request.question, snapshot, request.asker)

    def warm_cache(self, question: str) -> None:
        """Cache the reply for an asker in no group, without logging it."""
        for _ in self._run_stages(Request(question=question, asker=Asker("")), None):
            pass

    def search(self, question: str, asker: Asker, top: int) -> list[Hit]:
        hits, _ = self._retry_on_snapshot_change(
            lambda snapshot: self.search_snapshot(question, snapshot, snapshot.get_scope(asker), top)
        )
        return hits

    def search_snapshot(self, question: str, snapshot: Snapshot, scope: Scope, top: int) -> list[Hit]:
        models = self.registry.get_models(snapshot.manifest)
        gate = models.get_gate(snapshot)
        with self._match_limiter.acquire():
            vector = models.embedder.embed_query(question)
            match = gate.find_match(question, vector) if gate else None
        return self._retrieve(question, vector, match, snapshot, scope, top)

    def verify_claim(self, claim: str, asker: Asker) -> ClaimCheck:
        def find_sources(snapshot: Snapshot) -> list[Source]:
            scope = snapshot.get_scope(asker)
            return collect_sources(
                self.search_snapshot(claim, snapshot, scope, CLAIM_SOURCE_COUNT), claim, snapshot, scope
            )

        while True:
            sources, snapshot = self._retry_on_snapshot_change(find_sources)
            result, latest = check_claim(claim, sources, self._create_verifier()), self.get_snapshot()
            if latest.are_sources_current(result.sources, latest.get_scope(asker), snapshot):
                return result

    def check_ready(self) -> None:
        """Load the snapshot, the models and the gate, or raise CitewellError."""
        for check in self.readiness_checks:
            check()
        snapshot = self.get_snapshot()
        self.registry.get_models(snapshot.manifest).get_gate(snapshot)

    def is_nonblocking(self) -> bool:
        """Whether `get_snapshot` and `answer_from_cache` would return now without I/O worth a thread."""
        return not (self._settings.index_url or self._settings.redis_url) and self._snapshots.is_loaded()

    def _retrieve(
        self, question: str, vector: Floats, match: EntryMatch | None, snapshot: Snapshot, scope: Scope, top: int
    ) -> list[Hit]:
        # The nearest entry hints at its provisions, even if they have been revised since.
        pins = match.entry.pins if match and not match.entry.held else ()
        hints = {pin.provision: (1 + math.tanh(match.score / 2)) / 2 for pin in pins if match}
        with self._search_limiter.acquire():
            retriever = self.registry.get_models(snapshot.manifest).retriever
            return retriever.search(question, snapshot, scope, top, vector=vector, hints=hints)

    def _retry_on_snapshot_change[Result](self, compute: Callable[[Snapshot], Result]) -> tuple[Result, Snapshot]:
        """A result may be stale if a change was published while it was computed, so compute it again."""
        latest = self.get_snapshot()
        while True:
            snapshot = latest
            try:
                result = compute(snapshot)
            except UnavailableError:  # also raised when the snapshot's generation has just been dropped
                if snapshot.version == (latest := self.get_snapshot()).version:
                    raise
            else:
                if snapshot.version == (latest := self.get_snapshot()).version:
                    return result, snapshot

    def _resolve_follow_up(self, request: Request) -> str | None:
        """Return the standalone question if this one depends on the previous turn."""
        if not _may_be_follow_up(request):
            return None
        try:
            previous = request.previous_question or (
                request.conversation and self.log.get_last_question(request.conversation)
            )
        except UnavailableError:
            return request.question  # the previous turn is unknown, so the question cannot count as standalone
        if not previous or normalize_question(previous) == normalize_question(request.question):
            return None
        client = self._get_writer_client() if request.mode != "instant only" else None
        return resolve_follow_up(request.question, previous, client)

    def _read_cache(self, request: Request, snapshot: Snapshot) -> Reply | None:
        reply = self._cache.get(key := self._build_cache_key(request, snapshot))
        return reply if reply and snapshot.are_sources_current(reply.sources, key.scope, snapshot) else None

    def _build_cache_key(self, request: Request, snapshot: Snapshot) -> CacheKey:
        return CacheKey(
            question=normalize_question(request.question),
            snapshot_version=snapshot.version,
            settings_digest=self._settings_digest,
            scope=snapshot.get_scope(request.asker),
            mode=request.mode,
        )

    def _record_reply(self, request: Request, resolved_question: str | None, reply: Reply, start_time: float) -> None:
        seconds, source = time.perf_counter() - start_time, next(iter(reply.sources), None)
        self.log.record(
            QuestionRecord(
                asked_at=time.time(),
                conversation=request.conversation,
                question=request.question,
                path=reply.path,
                entry=reply.entry,
                resolved=resolved_question,
                document=source.document if source else None,
                provision=source.provision if source else None,
                near=reply.related.entry if reply.related else None,
                rejected=request.rejected_entry,
                scores={check.name: check.score for check in reply.checks},
                milliseconds=1000 * seconds,
            )
        )
        for observer in () if reply.pending else self.observers:
            observer(request, reply, seconds)

    def _create_client(self, role: str) -> LanguageModelClient | None:
        model = self._settings.get_roles().get(role)
        return create_client(role, model) if model else None

    def _create_verifier(self) -> Verifier | None:
        judge = self._get_judge_client()
        return Verifier(judge, self._settings.min_score) if judge else None

    def _create_writer(self) -> Writer | None:
        client = self._get_writer_client()
        verifier = self._create_verifier() if client else None
        return Writer(client, verifier, self._settings.min_score) if client and verifier else None


def _may_be_follow_up(request: Request) -> bool:
    has_context = bool(request.previous_question or request.conversation)
    return has_context and not request.rejected_entry and is_follow_up(request.question)


def _add_gate_decision(reply: Reply, decision: GateDecision, scope: Scope) -> Reply:
    entry = decision.entry
    related = Related(entry=entry.id, question=entry.questions[0]) if decision.is_related else None
    # The gate's scores, or their absence, would reveal an entry on a hidden document.
    return replace(reply, related=related, checks=(() if scope.hidden_patterns else decision.checks) + reply.checks)


def _find_related_answer(reply: Reply, snapshot: Snapshot) -> str | None:
    if not (related := reply.related):
        return None
    entries = snapshot.bank.find_by_phrasing(related.question)
    return next((entry.answer for entry in entries if entry.id == related.entry), None)
