"""The chunks of all of a snapshot's segments, as one table with consecutive row numbers."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, compress

import numpy as np
from numpy.typing import NDArray

from citewell.core.records import Floats, Provision
from citewell.index.parts import Chunk, Segment, Terms


@dataclass(frozen=True, kw_only=True)
class ChunkMatch:
    provision: Provision
    passage: str
    chunk: Chunk


@dataclass(frozen=True, kw_only=True)
class ScopeView:
    """The part of the table that one scope may read."""

    segments: list[str]
    rows: NDArray[np.bool_]
    centroid: Floats


class ChunkTable:
    def __init__(self, segments: Mapping[str, Segment], dimension: int) -> None:
        self.segments, self._dimension = segments, dimension
        self._names = list(segments)
        self._sizes = [len(segment.chunks) for segment in segments.values()]
        self._offsets = list(accumulate(self._sizes, initial=0))
        self._offsets_by_name = dict(zip(segments, self._offsets, strict=False))

    def __len__(self) -> int:
        return self._offsets[-1]

    def create_view(self, segment_mask: list[bool], withdrawn_rows: list[int]) -> ScopeView:
        names = list(compress(self._names, segment_mask))
        rows = np.repeat(np.array(segment_mask, np.bool_), self._sizes)
        total = sum((self.segments[name].vector_sum for name in names), np.zeros(self._dimension, np.float32))
        centroid = np.asarray(total / max(1, int(rows.sum())), np.float32)
        rows[withdrawn_rows] = False
        return ScopeView(segments=names, rows=rows, centroid=centroid)

    def get_row(self, segment_name: str, chunk_index: int) -> int | None:
        exists = segment_name in self.segments and 0 <= chunk_index < len(self.segments[segment_name].chunks)
        return self._offsets_by_name[segment_name] + chunk_index if exists else None

    def get_address(self, row: int) -> tuple[str, int]:
        """Return the segment's name and the chunk's index in it."""
        segment_index = bisect_right(self._offsets, row) - 1
        return self._names[segment_index], row - self._offsets[segment_index]

    def get_provision_rows(self, segment_name: str, provision_ids: list[int]) -> list[int]:
        chunk_indices = np.flatnonzero(np.isin(self.segments[segment_name].provision_ids, provision_ids))
        return [self._offsets_by_name[segment_name] + chunk_index for chunk_index in chunk_indices.tolist()]

    def read_rows(self, rows: Iterable[int]) -> list[tuple[ChunkMatch, Floats, Terms]]:
        results = []
        for segment_name, chunk_index in map(self.get_address, rows):
            segment = self.segments[segment_name]
            chunk = segment.chunks[chunk_index]
            passage = segment.passages[chunk.passage_index]
            match = ChunkMatch(provision=segment.provisions[passage.provision_index], passage=passage.text, chunk=chunk)
            results.append((match, segment.vectors[chunk_index], segment.get_terms(chunk_index)))
        return results
