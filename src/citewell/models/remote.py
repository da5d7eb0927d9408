"""Models on a server: OpenAI's embeddings route, and TEI's and vLLM's rerank routes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, islice

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, SecretStr, TypeAdapter

from citewell.core.errors import UnavailableError
from citewell.core.files import compute_digest
from citewell.core.messages import Message
from citewell.core.records import Floats, ModelStamp
from citewell.models.endpoint import Endpoint, RejectedError
from citewell.models.store import get_default_prefixes
from citewell.text.passages import split_text

BATCH_SIZE = 32  # TEI's default limit
# The tokenizer is unknown, but no token is shorter than a byte of UTF-8. Each size leaves room for special tokens.
WINDOW_SIZES_BYTES = (500, 245, 120)
MIN_IDENTICAL_COSINE = 0.9999  # two embeddings of one text stay above it, despite rounding on a GPU
PROBE_QUESTION = "How many days of leave do I get?"
PROBE_TEXTS = ("You get 15 days of leave.", "Granite is an igneous rock.")


class _Embedding(BaseModel):
    index: int
    embedding: list[FiniteFloat]


class _EmbeddingResponse(BaseModel):
    data: list[_Embedding]


class _RerankResult(BaseModel):
    index: int
    score: FiniteFloat = Field(validation_alias=AliasChoices("score", "relevance_score"))


class _VllmResponse(BaseModel):
    results: list[_RerankResult]


_TEI_RESPONSE_ADAPTER = TypeAdapter(list[_RerankResult])


class RemoteEmbedder:
    """Servers truncate silently, so a long text is split to fit the window and gets its pieces' weighted mean."""

    def __init__(self, name: str, key: SecretStr | None) -> None:
        self._endpoint = Endpoint(name, "embedder", key)
        self._query_prefix, self._passage_prefix = get_default_prefixes(self._endpoint.model)
        self._dimension: int | None = None  # the first response sets it
        self._dimension = len(self._fetch_vectors(["leave"], is_bulk=False)[0])
        self._window_bytes = next(filter(self._has_window, WINDOW_SIZES_BYTES[:-1]), WINDOW_SIZES_BYTES[-1])
        self.stamp = ModelStamp(name=name, fingerprint=compute_digest(name), dimension=self._dimension)

    def embed_query(self, text: str) -> Floats:
        return next(self._embed_texts(self._query_prefix, [text], is_bulk=False))

    def embed_queries(self, texts: Sequence[str]) -> Iterator[Floats]:
        return self._embed_texts(self._query_prefix, texts, is_bulk=True)

    def embed_passages(self, texts: Sequence[str]) -> Iterator[Floats]:
        return self._embed_texts(self._passage_prefix, texts, is_bulk=True)

    def fits_window(self, passage: str) -> bool:
        return len((self._passage_prefix + passage).encode()) <= WINDOW_SIZES_BYTES[0]

    def _has_window(self, token_count: int) -> bool:
        """Whether the end of a text of `token_count` tokens affects its vector."""
        suffix_length = token_count // 5
        texts = ["a " * (token_count - suffix_length) + word * suffix_length for word in ("no ", "in ")]
        try:
            first_vector, second_vector = self._fetch_vectors(texts, is_bulk=False)
        except RejectedError:
            return False
        return bool(first_vector @ second_vector < MIN_IDENTICAL_COSINE)

    def _embed_texts(self, prefix: str, texts: Sequence[str], *, is_bulk: bool) -> Iterator[Floats]:
        def is_within_window(piece: str) -> bool:
            return len((prefix + piece).encode()) <= self._window_bytes

        # Servers reject an empty text.
        pieces_by_text = [[piece.text for piece in split_text(text.strip() or ".", is_within_window)] for text in texts]
        batches = batched((prefix + piece for pieces in pieces_by_text for piece in pieces), BATCH_SIZE, strict=False)
        vectors = (vector for batch in batches for vector in self._fetch_vectors(batch, is_bulk=is_bulk))
        for pieces in pieces_by_text:
            weights = np.array([len(piece) for piece in pieces], np.float32)
            weighted_sum = weights @ np.array(list(islice(vectors, len(pieces))))
            yield weighted_sum / np.linalg.norm(weighted_sum)

    def _fetch_vectors(self, texts: Sequence[str], *, is_bulk: bool) -> Floats:
        def parse_response(body: bytes) -> Floats:
            embeddings = _EmbeddingResponse.model_validate_json(body).data
            rows = _sort_by_index({item.index: item.embedding for item in embeddings}, len(texts))
            dimension = self._dimension or len(rows[0])
            if any(len(row) != dimension for row in rows):
                raise ValueError(f"its vectors no longer have {dimension} dimensions")
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            if not (norms.all() and np.isfinite(norms).all()):
                raise ValueError("a vector's norm is zero or not finite")
            return np.asarray(rows / norms, np.float32)

        payload = {"model": self._endpoint.model, "input": texts, "encoding_format": "float"}
        return self._endpoint.post_json(payload, parse_response, is_bulk=is_bulk)


class RemoteReranker:
    """Opening it sends no request. A versioned route uses vLLM's format, and any other route TEI's."""

    def __init__(self, name: str, key: SecretStr | None) -> None:
        self._endpoint = Endpoint(name, "reranker", key)
        self._is_vllm = self._endpoint.url.endswith(("/v1/rerank", "/v2/rerank"))
        self._has_verified_logits = False
        self.stamp = ModelStamp(name=name, fingerprint=compute_digest(name), dimension=1)

    def score_texts(self, question: str, texts: Sequence[str]) -> list[float]:
        return self._score_in_batches(question, texts, is_bulk=False)

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        texts_by_question = defaultdict(list)
        for question, text in pairs:
            texts_by_question[question].append(text)
        scores_by_question = {
            question: iter(self._score_in_batches(question, texts, is_bulk=True))
            for question, texts in texts_by_question.items()
        }
        return [next(scores_by_question[question]) for question, _ in pairs]

    def _score_in_batches(self, question: str, texts: Sequence[str], *, is_bulk: bool) -> list[float]:
        if texts and not self._has_verified_logits:
            self._verify_logits(is_bulk=is_bulk)
        batches = batched(texts, BATCH_SIZE, strict=False)
        return [score for batch in batches for score in self._fetch_scores(question, batch, is_bulk=is_bulk)]

    def _verify_logits(self, *, is_bulk: bool) -> None:
        """Read as logits, probabilities would put every text above the relevance floor."""
        if all(0 <= score <= 1 for score in self._fetch_scores(PROBE_QUESTION, PROBE_TEXTS, is_bulk=is_bulk)):
            raise UnavailableError(
                Message("The {model} gives probabilities, though it was asked for logits", model=self._endpoint.label)
            )
        self._has_verified_logits = True

    def _fetch_scores(self, question: str, texts: Sequence[str], *, is_bulk: bool) -> list[float]:
        def parse_response(body: bytes) -> list[float]:
            if self._is_vllm:
                results = _VllmResponse.model_validate_json(body).results
            else:
                results = _TEI_RESPONSE_ADAPTER.validate_json(body)
            return _sort_by_index({result.index: result.score for result in results}, len(texts))

        fields = (
            {"model": self._endpoint.model, "documents": texts, "use_activation": False, "truncate_prompt_tokens": -1}
            if self._is_vllm
            else {"texts": texts, "raw_scores": True, "truncate": True}
        )
        return self._endpoint.post_json({"query": question, **fields}, parse_response, is_bulk=is_bulk)


def _sort_by_index[Item](results: dict[int, Item], expected_count: int) -> list[Item]:
    if sorted(results) != list(range(expected_count)):
        raise ValueError(f"it does not have one result for each of the {expected_count} texts")
    return [results[index] for index in range(expected_count)]
