"""The three checks. Each has its own threshold, and none compensates for another."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from citewell.core.access import Scope
from citewell.core.errors import UNAVAILABLE, UnavailableError
from citewell.core.files import compute_digest
from citewell.core.records import Check, Entry, Floats, Provision
from citewell.gate.features import compute_match_score
from citewell.gate.matcher import Matcher
from citewell.gate.objections import find_objection
from citewell.gate.shards import encode_questions, extract_terms
from citewell.gate.thresholds import find_failed_checks
from citewell.index.calibration import Thresholds, Trial
from citewell.index.parts import GateModel, Shard
from citewell.index.snapshot import Snapshot
from citewell.models.protocols import Reranker
from citewell.text.normalization import normalize_question

MAX_RERANK_ANSWER_CHARS = 200


@dataclass(frozen=True, kw_only=True)
class EntryMatch:
    entry: Entry
    phrasing: str
    score: float


@dataclass(frozen=True, kw_only=True)
class GateDecision:
    entry: Entry
    cited_provisions: list[Provision]  # empty unless the entry is live and in scope
    checks: tuple[Check, ...]
    is_related: bool = False

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


class Gate:
    def __init__(self, shards: Sequence[Shard], model: GateModel, reranker: Reranker) -> None:
        self.model, self._prefetcher = model, _RerankPrefetcher(reranker)
        self._matcher = Matcher(shards, model.mean, model.whitening_matrix, model.golden_negatives)
        calibration = model.calibration
        is_same_reranker = calibration.pins.get("reranker") == reranker.stamp.fingerprint
        self.thresholds = calibration.thresholds if is_same_reranker else Thresholds()
        self._unjudged_ids = {row.entry for row in calibration.requeued}

    def prefetch_rerank_score(self, question: str) -> None:
        def predict_text() -> str:
            entry, phrasing = self._matcher.find_lexical_match(extract_terms(question))
            return build_rerank_text(entry, phrasing)

        self._prefetcher.prefetch_score(question, predict_text)

    def find_match(self, question: str, vector: Floats) -> EntryMatch:
        candidates = self._matcher.find_candidates(encode_questions([question], [vector], len(vector)))
        assert candidates, "a published bank has entries"
        comparison = self._matcher.select_entry(candidates)
        entry = self._matcher.entries[comparison.entry_index]
        score = compute_match_score(self.model.weights, comparison.features)
        return EntryMatch(entry=entry, phrasing=entry.questions[comparison.phrasing_index], score=score)

    def decide_match(self, question: str, match: EntryMatch, snapshot: Snapshot, scope: Scope) -> GateDecision:
        entry, thresholds = match.entry, self.thresholds
        reason = find_objection(question, entry, match.phrasing) or _check_label(question, entry, snapshot)
        is_related = match.score >= thresholds.hint and reason not in ("contrast", "overruled")
        reason = reason or self._check_calibration(entry)
        try:
            rerank_score, outage = self._prefetcher.get_score(question, build_rerank_text(entry, match.phrasing)), None
        except UnavailableError:
            rerank_score, outage = 0.0, UNAVAILABLE
        trial = Trial(
            question=question, label=None, entry=entry.id, match=match.score, rerank=rerank_score, objection=reason
        )
        failed_checks = find_failed_checks(trial, thresholds)
        match_check = Check(
            name="match",
            score=match.score,
            threshold=thresholds.match,
            passed="match" not in failed_checks,
            reason=reason,
        )
        rerank_check = Check(
            name="rerank",
            score=rerank_score,
            threshold=thresholds.rerank,
            passed="rerank" not in failed_checks and not outage,
            reason=outage,
        )
        return _build_decision(entry, snapshot, scope, [match_check, rerank_check], is_related=is_related)

    def _check_calibration(self, entry: Entry) -> str | None:
        if entry.id in self._unjudged_ids:
            return "unjudged"
        return "off" if self.thresholds.match is None else None


def decide_exact_phrasing(question: str, snapshot: Snapshot, scope: Scope) -> GateDecision | None:
    """A phrasing of exactly one entry needs no model and no calibration."""
    if not (entries := snapshot.bank.find_by_phrasing(question)):
        return None
    reason = "ambiguous" if len(entries) > 1 else _check_label(question, entries[0], snapshot)
    check = Check(name="phrasing", score=1.0, threshold=1.0, passed=not reason, reason=reason)
    return _build_decision(entries[0], snapshot, scope, [check])


def build_rerank_text(entry: Entry, phrasing: str) -> str:
    """The reranker was trained on passages, so it scores a phrasing better with the answer appended."""
    return f"{phrasing} {entry.answer[:MAX_RERANK_ANSWER_CHARS]}"


def compute_label_key(question: str) -> str:
    return compute_digest(normalize_question(question))


def _check_label(question: str, entry: Entry, snapshot: Snapshot) -> str | None:
    return "overruled" if snapshot.bank.labels.get(compute_label_key(question), entry.id) != entry.id else None


def _build_decision(
    entry: Entry, snapshot: Snapshot, scope: Scope, checks: list[Check], *, is_related: bool = False
) -> GateDecision:
    cited = snapshot.get_cited_provisions(entry, scope)
    live_check = Check(name="live", score=float(bool(cited)), threshold=1.0, passed=bool(cited))
    return GateDecision(
        entry=entry, cited_provisions=cited, checks=(*checks, live_check), is_related=is_related and bool(cited)
    )


class _RerankPrefetcher:
    """Reranks a predicted match on a second core while the question is embedded. A misprediction costs only time."""

    def __init__(self, reranker: Reranker) -> None:
        self._reranker, self._executor = reranker, ThreadPoolExecutor(1, "rerank-prefetch")
        self._latest: tuple[tuple[str, str], Future[list[float]]] | None = None

    def prefetch_score(self, question: str, predict_text: Callable[[], str]) -> None:
        """Do nothing while a prefetch is running, since a busy server has no idle core."""
        if not self._latest or self._latest[1].done():
            text = predict_text()
            self._latest = (question, text), self._executor.submit(self._reranker.score_texts, question, [text])

    def get_score(self, question: str, text: str) -> float:
        if (latest := self._latest) and latest[0] == (question, text):
            return latest[1].result()[0]
        return self._reranker.score_texts(question, [text])[0]
