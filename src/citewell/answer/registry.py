"""The loaded models. They follow the manifest, so a model swap needs no restart."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from cachetools import LRUCache, cached

from citewell.core.settings import Settings
from citewell.gate.gate import Gate
from citewell.index.parts import Manifest, check_same_model
from citewell.index.snapshot import Snapshot
from citewell.models.protocols import Embedder, Reranker, open_embedder, open_reranker
from citewell.retrieval.retriever import Retriever

MAX_LOADED_MODELS = 2  # the one in use, and the one that a swap is building or a rollback needs


class ServingModels:
    """An embedder and a reranker, with the retriever and the gate that run on them."""

    def __init__(self, embedder: Embedder, reranker: Reranker) -> None:
        self.embedder, self.reranker, self.retriever = embedder, reranker, Retriever(embedder, reranker)
        self._gate: Gate | None = None
        self._gate_lock = threading.Lock()

    def get_gate(self, snapshot: Snapshot) -> Gate | None:
        """Return None until the snapshot's bank has been calibrated."""
        check_same_model(snapshot.manifest.embedder, self.embedder.stamp)
        if not (model := snapshot.bank.model):
            return None
        with self._gate_lock:
            if not self._gate or self._gate.model is not model:
                self._gate = Gate(snapshot.bank.shards, model, self.reranker)
            return self._gate


class ModelRegistry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.get_embedder: Callable[[str], Embedder] = _cache_results(lambda name: open_embedder(name, settings))
        self.get_reranker: Callable[[str], Reranker] = _cache_results(lambda name: open_reranker(name, settings))
        self._get_pair = _cache_results(self._load_pair)

    def get_models(self, manifest: Manifest) -> ServingModels:
        embedder = self.resolve_name("embedder", manifest.embedder.name, manifest.swapped_models)
        reranker = self.resolve_name("reranker", manifest.reranker, manifest.swapped_models)
        return self._get_pair((embedder, reranker))

    def resolve_name(self, role: Literal["embedder", "reranker"], built_with: str, swapped: Collection[str]) -> str:
        """An explicit setting overrides the generation's model, unless a swap has moved from or to it."""
        configured: str = getattr(self._settings, role)
        return configured if role in self._settings.model_fields_set and configured not in swapped else built_with

    def _load_pair(self, names: tuple[str, str]) -> ServingModels:
        with ThreadPoolExecutor(1) as pool:
            reranker = pool.submit(self.get_reranker, names[1])
            return ServingModels(self.get_embedder(names[0]), reranker.result())


def _cache_results[Key, Value](function: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """With a condition, each key is loaded once, and no caller waits for another key's download."""
    return cached(LRUCache(MAX_LOADED_MODELS), condition=threading.Condition())(function)
