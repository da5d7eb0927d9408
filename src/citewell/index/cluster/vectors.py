"""The three dialects in which a server stores and searches vectors. Only their ranking is used, not their scores."""

import base64
from typing import Any, Protocol

import numpy as np

from citewell.core.records import Floats
from citewell.index.cluster.client import ClusterClient, Json

_DOT_PRODUCT_SCRIPT = """
if (doc['vector'].size() == 0) return 0;
BytesRef stored = doc['vector'].value;
String query = params.query_vector;
int sum = 0, count = stored.length < query.length() ? stored.length : query.length();
for (int i = 0; i < count; i++) sum += stored.bytes[stored.offset + i] * ((int) query.charAt(i) - 384);
return 1e7 + sum;
"""


class VectorDialect(Protocol):
    def build_mapping(self, dimension: int) -> Json: ...

    def encode_vector(self, vector: Floats) -> Any: ...

    def is_same_vector(self, stored: Any, vector: Floats) -> bool: ...

    def build_query(self, direction: Floats, scope_filter: Json, count: int) -> Json: ...


class ScriptScan:
    """An exact scan over int8, for OpenSearch without its k-NN plugin."""

    def build_mapping(self, dimension: int) -> Json:
        return {"type": "binary", "doc_values": True}

    def encode_vector(self, vector: Floats) -> str:
        return base64.b64encode(np.round(vector * 127).astype(np.int8).tobytes()).decode()

    def is_same_vector(self, stored: Any, vector: Floats) -> bool:
        return bool(stored == self.encode_vector(vector))

    def build_query(self, direction: Floats, scope_filter: Json, count: int) -> Json:
        # The script reads a string's characters far faster than boxed numbers. It subtracts the offset again.
        quantized = np.round(direction / max(float(np.abs(direction).max()), 1e-9) * 127).astype(int)
        script = {"source": _DOT_PRODUCT_SCRIPT, "params": {"query_vector": "".join(map(chr, quantized + 384))}}
        return {"query": {"script_score": {"query": scope_filter, "script": script}}}


class OpenSearchKnn:
    """OpenSearch's k-NN, on the Lucene engine, which filters during the search."""

    def build_mapping(self, dimension: int) -> Json:
        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        return {"type": "knn_vector", "dimension": dimension, "method": method}

    def encode_vector(self, vector: Floats) -> Any:
        return vector.astype(np.float64).round(5).tolist()

    def is_same_vector(self, stored: Any, vector: Floats) -> bool:
        return np.shape(stored) == vector.shape and np.allclose(stored, vector, atol=1e-3)

    def build_query(self, direction: Floats, scope_filter: Json, count: int) -> Json:
        return {"query": {"knn": {"vector": {"vector": direction.tolist(), "k": count, "filter": scope_filter}}}}


class ElasticsearchKnn(OpenSearchKnn):
    """Elasticsearch's k-NN. Without explicit index options, 9.1 would use binary quantisation."""

    def build_mapping(self, dimension: int) -> Json:
        hnsw = {"type": "hnsw", "m": 16, "ef_construction": 100}
        return {"type": "dense_vector", "dims": dimension, "index": True, "similarity": "cosine", "index_options": hnsw}

    def build_query(self, direction: Floats, scope_filter: Json, count: int) -> Json:
        knn = {"field": "vector", "query_vector": direction.tolist(), "k": count, "num_candidates": 4 * count}
        return {"knn": knn | {"filter": scope_filter}}


DIALECTS_BY_FIELD_TYPE: dict[str, VectorDialect] = {
    "binary": ScriptScan(),
    "knn_vector": OpenSearchKnn(),
    "dense_vector": ElasticsearchKnn(),
}


def select_dialect(client: ClusterClient) -> tuple[VectorDialect, Json]:
    """Return the server's best dialect, and the settings that a new index needs for it."""
    version = client.get_resource("")["version"]
    if version.get("distribution") == "opensearch":
        plugins = client.get_resource("_cat/plugins?format=json")
        has_plugin = any(plugin["component"] == "opensearch-knn" for plugin in plugins)
        return (OpenSearchKnn(), {"knn": True}) if has_plugin else (ScriptScan(), {})
    # From 9.2 vectors are left out of _source, where the drift check reads them.
    excludes_vectors = tuple(map(int, version["number"].split(".")[:2])) >= (9, 2)
    return ElasticsearchKnn(), {"mapping.exclude_source_vectors": False} if excludes_vectors else {}
