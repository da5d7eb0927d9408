"""The real models, against what sentence-transformers gives (see benchmarks/reference.py)."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import download_safetensors, run_cli

from citewell import Citewell, CitewellError
from citewell.core.settings import DEFAULT_EMBEDDER, DEFAULT_RERANKER, load_settings
from citewell.models.local import OnnxEmbedder, OnnxReranker, _load_tokenizer
from citewell.models.store import ModelSpec

pytestmark = pytest.mark.integration

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text("utf-8"))
PUBLISHED_ONNX = "Xenova/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"


@pytest.fixture
def store():
    return load_settings().model_store


@pytest.mark.parametrize(
    ("name", "reference_name"),
    [(DEFAULT_EMBEDDER, DEFAULT_EMBEDDER), (E5, E5), (PUBLISHED_ONNX, "sentence-transformers/all-MiniLM-L6-v2")],
)
def test_embeddings_agree_with_the_reference(name, reference_name, store):
    (question, passage), expected = REFERENCE[reference_name]["texts"], np.array(REFERENCE[reference_name]["vectors"])
    embedder = OnnxEmbedder(name, store)
    assert embedder.embed_query(question) @ expected[0] > 0.98
    assert next(embedder.embed_passages([passage])) @ expected[1] > 0.98


@pytest.mark.parametrize(
    ("name", "role", "expected"),
    [
        (DEFAULT_EMBEDDER, "embedder", "paraphrase-multilingual-MiniLM-L12-v2-4ad69ea73026"),
        (DEFAULT_RERANKER, "reranker", "mmarco-mMiniLMv2-L12-H384-v1-1f646938294b"),
    ],
)
def test_the_default_models_keep_their_released_directory_names(name, role, expected, store):
    assert ModelSpec(name=name, role=role, int8=True).get_directory(store).name == expected


def test_the_default_models_keep_their_released_fingerprints(store):
    assert OnnxEmbedder(DEFAULT_EMBEDDER, store).stamp.fingerprint == "1fe6efd1a56acf7a"
    assert OnnxReranker(DEFAULT_RERANKER, store).stamp.fingerprint == "eba4090e642052ea"


def test_concurrent_threads_compile_identical_tokenizers_once(tmp_path, monkeypatch):
    def compile_slowly():
        time.sleep(0.2)
        return object()

    monkeypatch.setattr("citewell.models.local.Tokenizer", Mock(**{"from_file.return_value.compile": compile_slowly}))
    files = [tmp_path / "embedder.json", tmp_path / "reranker.json"]
    for file in files:
        file.write_text(str(tmp_path))
    with ThreadPoolExecutor(2) as executor:
        embedder_tokenizer, reranker_tokenizer = executor.map(_load_tokenizer, files)
    assert embedder_tokenizer is reranker_tokenizer


def test_prefixes_are_applied(store):
    (question, _), (expected, _) = REFERENCE[E5].values()
    embedder = OnnxEmbedder(E5, store)
    assert embedder.embed_query(question) @ expected > next(embedder.embed_passages([question])) @ expected + 0.01


@pytest.mark.parametrize("name", [DEFAULT_RERANKER, "cross-encoder/ms-marco-MiniLM-L6-v2"])
def test_logits_agree_with_the_reference(name, store):
    expected = REFERENCE[name]
    scores = OnnxReranker(name, store).score_texts(expected["question"], expected["texts"])
    assert scores == pytest.approx(expected["logits"], abs=0.7)


def test_a_text_gets_the_same_output_in_any_batch(store):
    embedder, reranker = OnnxEmbedder(DEFAULT_EMBEDDER, store), OnnxReranker(DEFAULT_RERANKER, store)
    texts = ["연차 며칠?", "a much longer neighbour " * 30]
    assert (next(embedder.embed_queries(texts)) == embedder.embed_query(texts[0])).all()
    assert reranker.score_texts("연차", texts)[0] == reranker.score_texts("연차", texts[:1])[0]


def test_a_local_model_is_used_with_its_own_pooling(tmp_path):
    directory = shutil.copytree(download_safetensors(E5), tmp_path / "model")
    mean_embedder = OnnxEmbedder(str(directory), tmp_path / "store")
    (directory / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    cls_embedder = OnnxEmbedder(str(directory), tmp_path / "store")
    assert cls_embedder.stamp.fingerprint != mean_embedder.stamp.fingerprint
    assert cls_embedder.embed_query("leave") @ mean_embedder.embed_query("leave") < 0.99


def test_a_wrong_model_is_named_with_the_cause(tmp_path, store):
    with pytest.raises(CitewellError, match=r"needs tokenizer\.json"):
        OnnxEmbedder(str(tmp_path), tmp_path / "store")
    with pytest.raises(CitewellError, match="not a cross-encoder"):
        OnnxReranker(PUBLISHED_ONNX, store)
    with pytest.raises(CitewellError, match="not an embedder"):
        OnnxEmbedder(DEFAULT_RERANKER, store)


def test_it_starts_with_no_network(citewell, tmp_path):
    citewell.ask("연차")
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert "15일" in run_cli("ask", "연차 며칠?", env=environment).stdout


def test_the_index_refuses_another_embedder_until_it_is_rebuilt(citewell, documents_directory):
    (documents_directory / "new.md").write_text("Parking is free.")
    with Citewell(embedder=PUBLISHED_ONNX) as instance:
        for operation in (lambda: instance.ask("remote work"), instance.sync):
            with pytest.raises(CitewellError, match="--reindex"):
                operation()
        assert not instance.status().published  # outdated text is withdrawn, and nothing is embedded
        instance.sync(reindex=True)
        assert instance.search("parking")[0].document == "new.md"
    assert citewell.search("parking")[0].document == "new.md"  # with no embedder set, it follows the index


def test_another_provider_gets_the_model_in_float(store):
    """The CPU build has one other provider. It takes no nodes, so this runs the graph that a GPU would get."""
    expected = REFERENCE[name := "cross-encoder/ms-marco-MiniLM-L6-v2"]
    reranker = OnnxReranker(name, store, "AzureExecutionProvider")
    assert reranker.score_texts(expected["question"], expected["texts"]) == pytest.approx(expected["logits"], abs=0.05)
    assert reranker.stamp.fingerprint != OnnxReranker(name, store).stamp.fingerprint


def test_a_missing_provider_is_an_error(documents_directory):
    with Citewell(provider="NoSuchExecutionProvider") as instance, pytest.raises(CitewellError, match="not in this"):
        instance.sync(documents_directory)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error(store, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["NoSuchExecutionProvider"])
    with pytest.raises(CitewellError, match=r"did not start|does not load"):
        OnnxReranker("cross-encoder/ms-marco-MiniLM-L6-v2", store, "NoSuchExecutionProvider")
