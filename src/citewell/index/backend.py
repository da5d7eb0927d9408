"""The protocols of the embedded and the cluster back end. An unreachable back end raises UnavailableError."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Protocol

from citewell.core.records import Floats, ModelStamp
from citewell.index.chunks import ChunkTable, ScopeView
from citewell.index.parts import Segment, Terms


class SearchBackend(Protocol):
    def get_document_frequencies(self, terms: Terms, view: ScopeView) -> list[int]:
        """Count the chunks in `view` that contain each term."""

    def search_dense(self, direction: Floats, view: ScopeView, count: int) -> list[int]:
        """Return the rows of the `count` chunks nearest to `direction`, in any order."""

    def search_lexical(
        self, terms: Terms, weights: list[float], view: ScopeView, count: int, extra_rows: Collection[int]
    ) -> Mapping[int, float]:
        """Return, by row, the BM25 scores of the top `count` chunks and of `extra_rows`. An omitted row scores 0."""


class IndexBackend(Protocol):
    """Generations, each a set of named parts and a pointer to its manifest. One of them is served."""

    def get_pointer(self, generation: str | None = None) -> tuple[str, str] | None:
        """Return a generation's id and its manifest's name, uncached. The default is the served generation."""

    def list_generations(self) -> list[str]: ...

    def get_model(self, generation: str) -> ModelStamp | None:
        """Return None if the generation has no usable index."""

    def create_generation(self, generation: str, model: ModelStamp) -> None: ...

    def drop_generation(self, generation: str) -> None: ...

    def list_parts(self, generation: str) -> set[str]:
        """Return the names of the parts that were written completely."""

    def read_parts(self, generation: str, names: Collection[str]) -> Iterator[tuple[str, bytes]]: ...

    def write_parts(self, generation: str, parts: Iterable[tuple[str, Any]]) -> None: ...

    def delete_parts_except(self, generation: str, names: Collection[str]) -> None: ...

    def set_pointer(self, generation: str, manifest: str) -> None: ...

    def serve_generation(self, generation: str) -> None:
        """Make `generation` the served one, atomically."""

    def create_search_backend(self, generation: str, chunks: ChunkTable) -> SearchBackend: ...

    def count_foreign_vectors(self, generation: str, segments: Mapping[str, Segment]) -> int:
        """Count the searchable vectors that are missing, extra or different from those in `segments`."""
