"""The embedded back end: a directory for each generation, and a pointer file that names the served one."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from citewell.core.concurrency import initialize_once
from citewell.core.files import write_atomically
from citewell.core.records import Floats, ModelStamp
from citewell.index.bm25 import Bm25Index
from citewell.index.chunks import ChunkTable, ScopeView
from citewell.index.parts import Segment, Terms, serialize_part

POINTER_FILE, METADATA_FILE = "current", "_meta"
MAX_POINTER_BYTES = 64


class EmbeddedIndex:
    def __init__(self, directory: Path) -> None:
        self._directory, self._pointer_path = directory, directory / POINTER_FILE

    def get_pointer(self, generation: str | None = None) -> tuple[str, str] | None:
        path = self._directory / generation / POINTER_FILE if generation else self._pointer_path
        try:  # every request reads the pointer, and `open` takes three times as long as `os.open`
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            generation, _, manifest = os.read(descriptor, MAX_POINTER_BYTES).decode(errors="replace").partition(" ")
        finally:
            os.close(descriptor)
        return (generation, manifest) if generation.isalnum() and manifest.isalnum() else None

    def list_generations(self) -> list[str]:
        return [path.name for path in self._directory.glob("*") if path.is_dir()]

    def get_model(self, generation: str) -> ModelStamp | None:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return ModelStamp(**json.loads((self._directory / generation / METADATA_FILE).read_bytes()))
        return None

    def create_generation(self, generation: str, model: ModelStamp) -> None:
        (self._directory / generation).mkdir(parents=True, exist_ok=True)
        write_atomically(self._directory / generation / METADATA_FILE, json.dumps(vars(model)).encode())

    def drop_generation(self, generation: str) -> None:
        shutil.rmtree(self._directory / generation, ignore_errors=True)

    def list_parts(self, generation: str) -> set[str]:
        return {file.name for file in (self._directory / generation).iterdir()} - {POINTER_FILE, METADATA_FILE}

    def read_parts(self, generation: str, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        for name in names:
            with suppress(FileNotFoundError):
                yield name, (self._directory / generation / name).read_bytes()

    def write_parts(self, generation: str, parts: Iterable[tuple[str, Any]]) -> None:
        for name, part in parts:
            write_atomically(self._directory / generation / name, serialize_part(part))

    def delete_parts_except(self, generation: str, names: Collection[str]) -> None:
        for name in self.list_parts(generation).difference(names):
            with suppress(OSError):  # on Windows, while a reader has it open
                (self._directory / generation / name).unlink()

    def set_pointer(self, generation: str, manifest: str) -> None:
        write_atomically(self._directory / generation / POINTER_FILE, f"{generation} {manifest}".encode())

    def serve_generation(self, generation: str) -> None:
        write_atomically(self._pointer_path, (self._directory / generation / POINTER_FILE).read_bytes())

    def create_search_backend(self, generation: str, chunks: ChunkTable) -> EmbeddedSearchBackend:
        return EmbeddedSearchBackend(list(chunks.segments.values()))

    def count_foreign_vectors(self, generation: str, segments: Mapping[str, Segment]) -> int:
        return 0  # search reads the segments themselves


class EmbeddedSearchBackend:
    def __init__(self, segments: list[Segment]) -> None:
        self._segments = segments
        # Built by the first search, so that cached and instant answers never wait for it.
        self._get_bm25 = initialize_once(partial(_build_bm25, segments))

    def get_document_frequencies(self, terms: Terms, view: ScopeView) -> list[int]:
        return self._get_bm25().get_document_frequencies(terms, view.rows)

    def search_dense(self, direction: Floats, view: ScopeView, count: int) -> list[int]:
        # `einsum` avoids BLAS, whose threads would busy-wait while the reranker needs the cores.
        scores = np.concatenate([np.einsum("ij,j->i", segment.vectors, direction) for segment in self._segments])
        return _select_top_rows(np.where(view.rows, scores, -np.inf), count)

    def search_lexical(
        self, terms: Terms, weights: list[float], view: ScopeView, count: int, extra_rows: Collection[int]
    ) -> dict[int, float]:
        scores = self._get_bm25().compute_scores(terms, weights, view.rows)
        return {row: float(scores[row]) for row in [*_select_top_rows(scores, count), *extra_rows] if scores[row] > 0}


def _build_bm25(segments: list[Segment]) -> Bm25Index:
    return Bm25Index(
        np.concatenate([np.empty(0, np.uint32), *(segment.terms for segment in segments)]),
        np.concatenate([np.empty(0, np.int32), *(segment.lengths for segment in segments)]),
    )


def _select_top_rows(scores: NDArray[np.floating], count: int) -> list[int]:
    return list(np.argpartition(-scores, min(count, len(scores) - 1))[:count].tolist())
