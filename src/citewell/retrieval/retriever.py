"""Hybrid search: lexical and dense candidates are normalised, fused and reranked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from citewell.core.access import Scope
from citewell.core.errors import UnavailableError
from citewell.core.messages import Language
from citewell.core.records import Floats, Source
from citewell.index.chunks import ChunkMatch
from citewell.index.snapshot import Candidate, Snapshot
from citewell.models.protocols import Embedder, Reranker
from citewell.retrieval.query import Query, build_query, find_named_provisions
from citewell.retrieval.quotes import extract_quote
from citewell.text.glossary import Glossary
from citewell.text.normalization import detect_language

CANDIDATE_COUNT = 100
RERANK_COUNT = 16


@dataclass(frozen=True, kw_only=True)
class RankingWeights:
    """Every constant of the ranking. The normalised lexical score has the weight 1."""

    dense_korean: float = 0.3  # multilingual embedders are weaker in Korean
    dense_english: float = 1.0
    addenda_penalty: float = 0.5  # 부칙 and upcoming text repeat the rule's words, but rarely hold the rule in force
    other_language_penalty: float = 0.5  # both models place unknown words close to any foreign text
    named_provision_prior: float = 30.0
    rerank: float = 0.2
    short_query_concepts: int = 6  # the reranker was trained on short queries, so its weight decays beyond this
    min_rerank_score: float = -6.0  # differences between lower logits are noise
    fallback_rerank_score: float = -4.0  # during an outage, half of the concepts then reach the default threshold
    relevance_coverage: float = 6.0
    relevance_prior: float = 3.0


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A passage with the score of each stage."""

    match: ChunkMatch
    lexical_score: float  # from 0 to 1, relative to the best candidate
    dense_score: float  # likewise
    prior: float  # from the bank's hint, or from being named in the question
    coverage: float
    fused_score: float
    rerank_score: float | None = None  # None if the reranker is unavailable
    score: float = 0.0  # orders the hits of one question
    relevance: float = 0.0  # comparable between questions; abstention uses it

    def to_source(self) -> Source:
        quote = extract_quote(self.match.passage, self.match.chunk.start)
        return Source.from_provision(self.match.provision, self.match.passage, quote)


class Retriever:
    def __init__(self, embedder: Embedder, reranker: Reranker, weights: RankingWeights | None = None) -> None:
        self._embedder, self._reranker, self._weights = embedder, reranker, weights or RankingWeights()
        self._cached_glossary: tuple[dict[str, str], Glossary] = {}, Glossary({})

    def search(
        self,
        question: str,
        snapshot: Snapshot,
        scope: Scope,
        top: int,
        *,
        vector: Floats | None = None,
        hints: Mapping[int, float] | None = None,
    ) -> list[Hit]:
        """Return the best `top` passages, best first.

        `vector` is the question's embedding, if the caller has it. `hints` maps provision ids to a prior from 0 to 1.
        """
        vector = self._embedder.embed_query(question) if vector is None else vector
        query = build_query(question, self._get_glossary(snapshot), snapshot, scope)
        named_ids = [provision.id for provision in find_named_provisions(question, snapshot, scope)]
        priors = {**(hints or {}), **dict.fromkeys(named_ids, self._weights.named_provision_prior)}
        count = max(CANDIDATE_COUNT, 4 * top)
        candidates = snapshot.find_candidates(query.term_weights, vector, self._embedder.stamp, scope, count, priors)
        shortlist = self._fuse_scores(candidates, query, detect_language(question), priors)[: max(RERANK_COUNT, top)]
        return self._rerank_hits(shortlist, question, query)[:top]

    def _fuse_scores(
        self, candidates: list[Candidate], query: Query, language: Language, priors: Mapping[int, float]
    ) -> list[Hit]:
        """Return the best chunk of each passage, ordered by fused score."""
        weights = self._weights
        dense_weight = weights.dense_korean if language == "ko" else weights.dense_english
        lexical_scores = _normalize_scores([candidate.lexical_score for candidate in candidates])
        dense_scores = _normalize_scores([candidate.dense_score for candidate in candidates])
        hits = []
        for candidate, lexical_score, dense_score in zip(candidates, lexical_scores, dense_scores, strict=True):
            provision, chunk = candidate.match.provision, candidate.match.chunk
            prior = priors.get(provision.id, 0)
            bias = prior - weights.addenda_penalty * (provision.is_addenda or provision.is_upcoming)
            bias -= weights.other_language_penalty * (detect_language(chunk.text) != language)
            hits.append(
                Hit(
                    match=candidate.match,
                    lexical_score=lexical_score,
                    dense_score=dense_score,
                    prior=prior,
                    coverage=query.compute_coverage(candidate.matched_terms),
                    fused_score=lexical_score + dense_weight * dense_score + bias,
                )
            )
        best_by_passage: dict[tuple[int, int], Hit] = {}
        for hit in sorted(hits, key=lambda hit: -hit.fused_score):
            best_by_passage.setdefault((hit.match.provision.id, hit.match.chunk.passage_index), hit)
        return list(best_by_passage.values())

    def _rerank_hits(self, hits: list[Hit], question: str, query: Query) -> list[Hit]:
        weights = self._weights
        expanded_question = " ".join(dict.fromkeys([question, *query.glosses]))
        texts = [_format_rerank_text(hit.match) for hit in hits]
        rerank_scores: list[float | None]
        try:
            rerank_scores = [*self._reranker.score_texts(expanded_question, texts)]
        except UnavailableError:
            rerank_scores = [None] * len(hits)
        concept_count = max(weights.short_query_concepts, len(query.concepts))
        rerank_weight = weights.rerank * weights.short_query_concepts / concept_count
        reranked = []
        for hit, rerank_score in zip(hits, rerank_scores, strict=True):
            logit = weights.fallback_rerank_score if rerank_score is None else rerank_score
            score = hit.fused_score + rerank_weight * max(logit, weights.min_rerank_score)
            relevance = logit + weights.relevance_coverage * hit.coverage + weights.relevance_prior * hit.prior
            reranked.append(replace(hit, rerank_score=rerank_score, score=score, relevance=relevance))
        return sorted(reranked, key=lambda hit: -hit.score)

    def _get_glossary(self, snapshot: Snapshot) -> Glossary:
        meanings, glossary = self._cached_glossary
        if meanings != snapshot.manifest.glossary:
            glossary = Glossary(snapshot.manifest.glossary)
            self._cached_glossary = snapshot.manifest.glossary, glossary
        return glossary


def _normalize_scores(scores: list[float]) -> list[float]:
    max_score = max([*scores, 1e-6])
    return [max(score, 0.0) / max_score for score in scores]


def _format_rerank_text(match: ChunkMatch) -> str:
    """Prepend the document's title, unless the chunk's label already is that title."""
    document_title = match.provision.document_title
    return match.chunk.text if match.provision.title in ("", document_title) else f"{document_title} {match.chunk.text}"
