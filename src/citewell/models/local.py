"""Models that run in this process, on ONNX Runtime.

Int8 activations are scaled over the whole input, so in a batch a text's output would depend on the other texts.
Each sequence therefore runs alone, with no padding, and a thread pool uses the cores.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from cachetools import cached
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from citewell.core.errors import CitewellError
from citewell.core.records import Floats, ModelStamp
from citewell.models.store import CPU_PROVIDER, TOKENIZER_FILE, ModelSpec, Role, prepare_model


class OnnxEmbedder:
    def __init__(self, name: str, store: Path, provider: str = CPU_PROVIDER) -> None:
        self._encoder = Encoder(name, "embedder", store, provider)
        self._card = self._encoder.card
        token_vectors = self._encoder.encode_text("")
        if token_vectors.ndim != 2:
            raise CitewellError(f"{name} is not an embedder: it outputs no vector for each token")
        self.stamp = ModelStamp(name=name, fingerprint=self._card.fingerprint, dimension=token_vectors.shape[1])

    def embed_query(self, text: str) -> Floats:
        return self._embed_text(self._card.query_prefix + text)

    def embed_queries(self, texts: Sequence[str]) -> Iterator[Floats]:
        return self._encoder.map_concurrently(self.embed_query, texts)

    def embed_passages(self, texts: Sequence[str]) -> Iterator[Floats]:
        return self._encoder.map_concurrently(self._embed_text, [self._card.passage_prefix + text for text in texts])

    def fits_window(self, passage: str) -> bool:
        return self._encoder.count_tokens(self._card.passage_prefix + passage) <= self._card.window

    def _embed_text(self, text: str) -> Floats:
        token_vectors = self._encoder.encode_text(text)
        match self._card.pooling:
            case "cls":
                vector = token_vectors[0]
            case "lasttoken":
                vector = token_vectors[-1]
            case "max":
                vector = token_vectors.max(axis=0)
            case _:
                vector = token_vectors.mean(axis=0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)


class OnnxReranker:
    def __init__(self, name: str, store: Path, provider: str = CPU_PROVIDER) -> None:
        self._encoder = Encoder(name, "reranker", store, provider)
        if self._encoder.encode_text(("", "")).size != 1:
            raise CitewellError(f"The reranker {name} is not a cross-encoder with one score")
        self.stamp = ModelStamp(name=name, fingerprint=self._encoder.card.fingerprint, dimension=1)

    def score_texts(self, question: str, texts: Sequence[str]) -> list[float]:
        return self.score_pairs([(question, text) for text in texts])

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return [logit.item() for logit in self._encoder.map_concurrently(self._encoder.encode_text, pairs)]


class Encoder:
    """A prepared model's tokenizer and inference session. Several threads may open and use encoders at once."""

    def __init__(self, name: str, role: Role, store: Path, provider: str) -> None:
        if provider not in (providers := onnxruntime.get_available_providers()):
            raise CitewellError(
                f"The provider {provider} is not in this build of ONNX Runtime, which has {', '.join(providers)}"
            )
        directory, self.card = prepare_model(ModelSpec.for_provider(provider, name, role), store)
        try:
            self._session = _create_session(directory / self.card.graph, provider)
            self._tokenizer = _load_tokenizer(directory / TOKENIZER_FILE)
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise CitewellError(f"The {role} {name} does not load from {directory}: {error}") from error
        if provider not in self._session.get_providers():  # ONNX Runtime only warns if its libraries are missing
            raise CitewellError(f"The provider {provider} did not start; check its driver and libraries")
        self._input_names = [node.name for node in self._session.get_inputs()]
        self._executor = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=role)

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, encode_special_tokens=True))

    def encode_text(self, text: str | tuple[str, str]) -> Floats:
        tokens = self._tokenizer.encode(text, encode_special_tokens=True, truncation=Truncation(self.card.window))
        values = {"input_ids": tokens.ids, "token_type_ids": tokens.type_ids, "attention_mask": tokens.attention_mask}
        inputs = {name: np.array([values[name]], np.int64) for name in self._input_names}
        output: Floats = self._session.run(None, inputs)[0][0]
        return output

    def map_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        return self._executor.map(function, items) if len(items) > 1 else map(function, items)


def _create_session(graph_file: Path, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a memory plan for every sequence length
    return onnxruntime.InferenceSession(
        graph_file,
        options,
        [provider],
        enable_fallback=False,
        disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel is slower than its two parts
    )


@cached(cache={}, key=lambda file: hashlib.sha256(file.read_bytes()).digest(), condition=threading.Condition())
def _load_tokenizer(file: Path) -> CompiledTokenizer:
    """Compile each distinct tokenizer once, even for concurrent callers: a multilingual one takes 340 MB."""
    return Tokenizer.from_file(file).compile()
