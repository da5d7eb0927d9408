"""The model interfaces, and factories that import only the runtime that a model's name needs."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from citewell.core.records import Floats, ModelStamp
from citewell.core.settings import Settings


class Embedder(Protocol):
    """Returns unit vectors. A remote embedder raises UnavailableError while its server is down."""

    stamp: ModelStamp

    def embed_query(self, text: str) -> Floats: ...

    def embed_queries(self, texts: Sequence[str]) -> Iterator[Floats]: ...

    def embed_passages(self, texts: Sequence[str]) -> Iterator[Floats]: ...

    def fits_window(self, passage: str) -> bool:
        """Whether `passage` is embedded without truncation."""


class Reranker(Protocol):
    """Returns the logit that a text answers a question. A remote reranker raises UnavailableError while it is down."""

    stamp: ModelStamp

    def score_texts(self, question: str, texts: Sequence[str]) -> list[float]: ...

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]: ...


def is_remote(name: str) -> bool:
    return "://" in name


def open_embedder(name: str, settings: Settings) -> Embedder:
    """`name` is a URL, a directory or a hub repository."""
    if is_remote(name):
        from citewell.models.remote import RemoteEmbedder

        return RemoteEmbedder(name, settings.embedder_key)
    from citewell.models.local import OnnxEmbedder

    return OnnxEmbedder(name, settings.model_store, settings.provider)


def open_reranker(name: str, settings: Settings) -> Reranker:
    """`name` is a URL, a directory or a hub repository."""
    if is_remote(name):
        from citewell.models.remote import RemoteReranker

        return RemoteReranker(name, settings.reranker_key)
    from citewell.models.local import OnnxReranker

    return OnnxReranker(name, settings.model_store, settings.provider)
