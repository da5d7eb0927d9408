"""Behaviour that needs a real OpenSearch server."""

import zlib
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from support import SICK_LEAVE, replace_in_file, run_cli

from citewell import Citewell, CitewellError, Replica
from citewell.answer import registry
from citewell.core.errors import UnavailableError
from citewell.core.records import ModelStamp
from citewell.index.cluster import index as cluster_index

pytestmark = pytest.mark.usefixtures("server_backend")


def get_alias(citewell):
    return f"citewell-{citewell.workspace.get_namespace()}"


def test_the_ranking_equals_that_of_the_embedded_index(citewell, documents_directory, tmp_path):
    with Citewell(home=tmp_path / "embedded", index_url=None, redis_url=None) as embedded:
        embedded.sync(documents_directory)
        for question in ("수습 중 연차", "아플 때", "sending in receipts", "출장 가서 자는 돈"):
            assert citewell.search(question, 3) == embedded.search(question, 3)


def test_a_partly_failed_bulk_load_publishes_only_the_withdrawal(citewell, documents_directory, opensearch):
    failing_pipeline = {"processors": [{"fail": {"if": "ctx.chunk_index == 1", "message": "no room"}}]}
    httpx.put(f"{opensearch.url}/_ingest/pipeline/failing_pipeline", json=failing_pipeline).raise_for_status()
    settings_url = f"{opensearch.url}/{get_alias(citewell)}/_settings"
    httpx.put(settings_url, json={"index.default_pipeline": "failing_pipeline"}).raise_for_status()
    segments = citewell.pipeline.get_snapshot().manifest.segments
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    with pytest.raises(UnavailableError, match="1 documents were not stored: no room"):
        citewell.sync()
    assert not any("60일" in source.text or "45일" in source.text for source in citewell.search("병가"))
    assert list(citewell.pipeline.get_snapshot().manifest.pending_documents) == ["규칙.md"]
    assert citewell.pipeline.get_snapshot().manifest.segments == segments
    httpx.put(settings_url, json={"index.default_pipeline": None}).raise_for_status()
    citewell.sync()
    assert "45일" in citewell.search("병가")[0].text
    assert citewell.models.check() == []


def test_an_externally_written_vector_is_detected_and_never_served(citewell, opensearch):
    segment = citewell.pipeline.get_snapshot().manifest.segments["규칙.md"]
    index_url = f"{opensearch.url}/{get_alias(citewell)}"
    foreign = {"segment": segment, "chunk_index": 99, "terms": str(zlib.crc32("병가".encode())), "vector": "AAAA"}
    httpx.put(f"{index_url}/_doc/foreign", json=foreign).raise_for_status()
    httpx.post(f"{index_url}/_update/{segment}:0?refresh", json={"doc": {"vector": "AAAA"}}).raise_for_status()
    assert citewell.models.check()[0].startswith("2 vectors")
    assert citewell.search("병가")[0].provision == "제2조"


def test_an_index_with_an_outdated_mapping_is_rebuilt(citewell, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(cluster_index._FIELDS, "chunk_index")
        citewell.sync(reindex=True)
    store = citewell.publisher.store
    store.save_manifest(replace(store.get_manifest(), format_version=1), serve=True)
    with Citewell() as upgraded:
        upgraded.sync()
        assert upgraded.search("병가")[0].provision == "제2조"
        assert upgraded.models.check() == []


def test_a_change_without_index_url_is_refused(citewell, documents_directory, monkeypatch):
    monkeypatch.delenv("CITEWELL_INDEX_URL")
    replace_in_file(documents_directory / "규칙.md", "60일", "45일")
    result = run_cli("sync")
    assert (result.returncode, "served from an index server" in result.stderr) == (2, True)
    assert run_cli("sync", "--reindex").returncode == 0


def test_a_replica_infers_the_namespace_only_if_it_is_unique(citewell, documents_directory, tmp_path):
    with Replica() as replica:
        assert replica.search("병가")[0].provision == "제2조"
    with Citewell(home=tmp_path / "second", namespace="second") as second:
        second.sync(documents_directory)
    with pytest.raises(CitewellError, match=r"set namespace to one of .*second"):
        Replica()


def test_more_than_ten_thousand_provisions_and_entries(tmp_path, monkeypatch):
    def embed_text(text):
        vector = np.random.default_rng(zlib.crc32(text.encode())).normal(size=16).astype(np.float32)
        return vector / np.linalg.norm(vector)

    def embed_texts(texts):
        return map(embed_text, texts)

    stamp = ModelStamp(name="random", fingerprint="random", dimension=16)
    embedder = SimpleNamespace(
        stamp=stamp,
        embed_query=embed_text,
        embed_queries=embed_texts,
        embed_passages=embed_texts,
        fits_window=lambda _: True,
    )
    monkeypatch.setattr(registry, "open_embedder", lambda *_: embedder)
    row_count, directory = 10_200, tmp_path / "many"
    directory.mkdir()
    (directory / "lockers.md").write_text(
        "".join(f"# Locker {index}\nIts code is k{index}x.\n\n" for index in range(row_count))
    )
    with Citewell() as owner:
        assert owner.sync(directory).provisions == row_count
        rows = (
            {
                "id": f"e{index}",
                "questions": [f"Open {index}"],
                "answer": "Ask.",
                "sources": [{"document": "lockers.md", "provision": f"Locker {index}"}],
            }
            for index in range(row_count)
        )
        assert owner.bank.add(rows).added == row_count
        assert owner.models.check() == []
    with Replica() as replica:
        for index in (0, 9_999, row_count - 1):
            assert replica.search(f"k{index}x")[0].provision == f"Locker {index}"
            assert replica.ask(f"Open {index}").entry == f"e{index}"


def test_a_loaded_bundle_warms_the_replicas_cache(citewell):
    citewell.bank.add([SICK_LEAVE])
    citewell.bundles.export("bundle")
    with Replica() as replica:
        replica.ask("병가는 며칠인가요?")
    citewell.calibrate()
    assert citewell.bundles.load("bundle").warmed == 1
    with Replica() as replica:
        assert replica.ask("병가는 며칠인가요?").path == "cache"
