"""The cluster back end: an index for each generation, behind one alias.

A part is stored in pieces, and a segment's chunks are also stored as searchable documents. A part's commit record is
written after all of those, and a part without one does not exist.
"""

import base64
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.messages import Message
from citewell.core.records import ModelStamp
from citewell.index.bm25 import BM25_B, BM25_K1
from citewell.index.chunks import ChunkTable
from citewell.index.cluster.client import ClusterClient, Json
from citewell.index.cluster.search import ClusterSearchBackend, format_chunk_id, format_terms
from citewell.index.cluster.vectors import DIALECTS_BY_FIELD_TYPE, VectorDialect, select_dialect
from citewell.index.parts import Segment, serialize_part

INDEX_PREFIX = "citewell-"
POINTER_ID = "current"
PIECE_BYTES = 2**20
PIECES_PER_REQUEST = 32

_SETTINGS = {
    "number_of_shards": 1,  # so that every chunk is scored on the same term statistics
    "auto_expand_replicas": "0-1",
    "similarity": {"default": {"type": "BM25", "k1": BM25_K1, "b": BM25_B}},
}
_FIELDS = {
    "manifest": {"type": "keyword", "index": False},
    "part": {"type": "keyword"},
    "pieces": {"type": "integer"},
    "data": {"type": "binary"},
    "segment": {"type": "keyword"},
    "chunk_index": {"type": "integer"},
    "terms": {"type": "text", "analyzer": "whitespace", "index_options": "freqs"},
}


def find_only_namespace(client: ClusterClient) -> str:
    indices = client.get_resource(f"_alias/{INDEX_PREFIX}*") or {}
    namespaces = sorted({alias.removeprefix(INDEX_PREFIX) for index in indices.values() for alias in index["aliases"]})
    if not namespaces:
        raise CitewellError("The index is empty; run `citewell sync` on the owning node")
    if len(namespaces) > 1:
        raise CitewellError(f"The index has several workspaces; set namespace to one of {', '.join(namespaces)}")
    return str(namespaces[0])


class ClusterIndex:
    def __init__(self, client: ClusterClient, namespace: str) -> None:
        self._client, self.namespace, self._alias = client, namespace, INDEX_PREFIX + namespace

    def get_pointer(self, generation: str | None = None) -> tuple[str, str] | None:
        index = self._get_index_name(generation) if generation else self._alias
        document = self._client.get_resource(f"{index}/_doc/{POINTER_ID}")
        return (_parse_generation(document["_index"]), document["_source"]["manifest"]) if document else None

    def list_generations(self) -> list[str]:
        return list(map(_parse_generation, self._client.get_resource(f"{self._get_index_name('*')}/_alias") or ()))

    def get_model(self, generation: str) -> ModelStamp | None:
        """An index that lacks one of the current fields could not be searched, so it counts as lost and is rebuilt."""
        mappings = self._get_mappings(generation)
        if not (metadata := mappings.get("_meta")) or _FIELDS.keys() - mappings["properties"].keys():
            return None
        return ModelStamp(name=metadata["model"], fingerprint=metadata["fingerprint"], dimension=metadata["dimension"])

    def create_generation(self, generation: str, model: ModelStamp) -> None:
        dialect, settings = select_dialect(self._client)
        mappings = {
            "_meta": {"model": model.name, "fingerprint": model.fingerprint, "dimension": model.dimension},
            "dynamic": False,
            "properties": _FIELDS | {"vector": dialect.build_mapping(model.dimension)},
        }
        body = {"settings": {"index": _SETTINGS | settings}, "mappings": mappings}
        self._client.modify_resource("PUT", self._get_index_name(generation), body)

    def drop_generation(self, generation: str) -> None:
        self._client.modify_resource("DELETE", self._get_index_name(generation))

    def list_parts(self, generation: str) -> set[str]:
        body = {"query": {"exists": {"field": "pieces"}}, "sort": ["part"], "_source": False}
        return {hit["_id"] for hit in self._client.scan_index(self._get_index_name(generation), body)}

    def read_parts(self, generation: str, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        index = self._get_index_name(generation)
        commit_records = self._client.get_documents(index, list(names)) if names else {}
        piece_counts = {name: record["pieces"] for name, record in commit_records.items()}
        ids = [f"{name}.{piece_index}" for name, count in piece_counts.items() for piece_index in range(count)]
        pieces: dict[str, list[bytes]] = defaultdict(list)
        for batch in batched(ids, PIECES_PER_REQUEST, strict=False):
            for document in self._client.get_documents(index, list(batch)).values():
                name = document["part"]
                pieces[name].append(base64.b64decode(document["data"]))
                if len(pieces[name]) == piece_counts[name]:
                    yield name, b"".join(pieces.pop(name))

    def write_parts(self, generation: str, parts: Iterable[tuple[str, Any]]) -> None:
        index, dialect, commit_records = self._get_index_name(generation), self._get_dialect(generation), []

        def generate_documents() -> Iterator[tuple[str, Json]]:
            for name, part in parts:
                data = serialize_part(part)
                offsets = range(0, len(data), PIECE_BYTES)
                commit_records.append((name, {"part": name, "pieces": len(offsets)}))
                for piece_index, offset in enumerate(offsets):
                    piece = base64.b64encode(data[offset : offset + PIECE_BYTES]).decode()
                    yield f"{name}.{piece_index}", {"part": name, "data": piece}
                if isinstance(part, Segment):
                    yield from _generate_chunk_documents(name, part, dialect)

        self._client.write_documents(index, generate_documents())
        self._client.write_documents(index, commit_records)
        self._client.modify_resource("POST", f"{index}/_refresh")

    def delete_parts_except(self, generation: str, names: Collection[str]) -> None:
        retained = [
            {"ids": {"values": [POINTER_ID]}},
            *({"terms": {field: list(names)}} for field in ("part", "segment")),
        ]
        path = f"{self._get_index_name(generation)}/_delete_by_query?conflicts=proceed&refresh=true"
        self._client.modify_resource("POST", path, {"query": {"bool": {"must_not": retained}}})

    def set_pointer(self, generation: str, manifest: str) -> None:
        path = f"{self._get_index_name(generation)}/_doc/{POINTER_ID}"
        self._client.modify_resource("PUT", path, {"manifest": manifest})

    def serve_generation(self, generation: str) -> None:
        index, aliased = (
            self._get_index_name(generation),
            list(self._client.get_resource(f"_alias/{self._alias}") or ()),
        )
        if aliased != [index]:
            # Without must_exist, the remaining actions are applied even if a removal matches nothing.
            removals = [{"remove": {"index": name, "alias": self._alias, "must_exist": True}} for name in aliased]
            actions = [*removals, {"add": {"index": index, "alias": self._alias}}]
            self._client.modify_resource("POST", "_aliases", {"actions": actions})

    def create_search_backend(self, generation: str, chunks: ChunkTable) -> ClusterSearchBackend:
        return ClusterSearchBackend(
            self._client, self._get_index_name(generation), chunks, self._get_dialect(generation)
        )

    def count_foreign_vectors(self, generation: str, segments: Mapping[str, Segment]) -> int:
        dialect, mismatch_count = self._get_dialect(generation), 0
        unseen_vectors = {
            format_chunk_id(name, chunk_index): vector
            for name, segment in segments.items()
            for chunk_index, vector in enumerate(segment.vectors)
        }
        query = {"terms": {"segment": list(segments)}}
        body = {"query": query, "sort": ["segment", "chunk_index", "_seq_no"], "_source": ["vector"]}
        for hit in self._client.scan_index(self._get_index_name(generation), body):
            expected = unseen_vectors.pop(hit["_id"], None)
            mismatch_count += expected is None or not dialect.is_same_vector(hit["_source"].get("vector"), expected)
        return mismatch_count + len(unseen_vectors)

    def _get_index_name(self, generation: str) -> str:
        return f"{self._alias}-{generation}"

    def _get_mappings(self, generation: str) -> Json:
        index = self._get_index_name(generation)
        response = self._client.get_resource(f"{index}/_mapping")
        return dict(response[index]["mappings"]) if response else {}

    def _get_dialect(self, generation: str) -> VectorDialect:
        """Read it from the index's mapping, since the server may have gained a plugin after the index was created."""
        if "_meta" not in (mappings := self._get_mappings(generation)):
            raise UnavailableError(Message("The index {name} no longer exists", name=self._get_index_name(generation)))
        return DIALECTS_BY_FIELD_TYPE[mappings["properties"]["vector"]["type"]]


def _parse_generation(index_name: str) -> str:
    return index_name.rpartition("-")[2]


def _generate_chunk_documents(name: str, segment: Segment, dialect: VectorDialect) -> Iterator[tuple[str, Json]]:
    for chunk_index, vector in enumerate(segment.vectors):
        terms = format_terms(segment.get_terms(chunk_index).tolist())
        document = {
            "segment": name,
            "chunk_index": chunk_index,
            "terms": terms,
            "vector": dialect.encode_vector(vector),
        }
        yield format_chunk_id(name, chunk_index), document
