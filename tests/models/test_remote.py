"""The remote embedder and reranker against a fake model server."""

import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_server import FAULTS, ModelServer, compute_logit, compute_vector
from pydantic import SecretStr

from citewell import Citewell, CitewellError
from citewell.core.errors import UnavailableError
from citewell.models import endpoint
from citewell.models.remote import RemoteEmbedder, RemoteReranker

pytestmark = pytest.mark.integration

KEY = "sk-very-secret"
TEXTS = [f"rule {index} on {'leave' if index % 3 else 'pay'}" for index in range(70)]


@pytest.fixture
def server():
    with ModelServer() as model_server:
        yield model_server


@pytest.fixture(params=["/v1/embeddings", "/rerank", "/v1/rerank"])
def call_model(request, server):
    """A function that calls one kind of route. It has succeeded once."""
    name = f"{server.url}{request.param}#stand-in"
    model = (RemoteReranker if "rerank" in name else RemoteEmbedder)(name, SecretStr(KEY))

    def send_request():
        return model.score_texts("leave", TEXTS[:2]) if "rerank" in name else model.embed_query("leave").tolist()

    send_request()
    return send_request


def test_each_text_gets_its_own_unit_vector_in_batches(server):
    embedder, expected = RemoteEmbedder(server.embedder, None), np.array([compute_vector(text, 64) for text in TEXTS])
    assert embedder.stamp.dimension == 64
    assert np.allclose([*embedder.embed_passages(TEXTS)], expected / np.linalg.norm(expected, axis=1, keepdims=True))
    assert [*embedder.embed_queries([])] == []
    assert np.linalg.norm(embedder.embed_query("")) == pytest.approx(1)


def test_e5_gets_its_prefixes(server):
    embedder = RemoteEmbedder(f"{server.url}/v1/embeddings#intfloat/multilingual-e5-large", None)
    embedder.embed_query("leave")
    next(embedder.embed_passages(["pay"]))
    assert server.embedded_texts[-2:] == ["query: leave", "passage: pay"]


@pytest.mark.parametrize("window", [128, 256, 384, 512])
@pytest.mark.parametrize("truncates", [True, False])
def test_no_text_is_lost_to_the_window(window, truncates):
    @settings(max_examples=10)
    @given(st.lists(st.sampled_from(["연차휴가", "leave", "a ", " ", ". ", "\n", "😀"]), min_size=40, max_size=300))
    def check_all_text_is_embedded(words):
        server.embedded_texts.clear()
        embedder.embed_query(text := "".join(words) + "end")
        assert "".join("".join(server.embedded_texts).split()) == "".join(text.split())

    with ModelServer(window, truncates=truncates) as server:
        embedder = RemoteEmbedder(server.embedder, None)
        server.has_byte_tokens = True  # the worst case for a tokenizer
        check_all_text_is_embedded()


def test_a_text_that_fits_goes_whole_to_a_model_that_can_read_it(server):
    embedder, text = RemoteEmbedder(server.embedder, None), "가" * 166
    assert embedder.fits_window(text)
    assert not embedder.fits_window(text + "가")
    next(embedder.embed_passages([text]))
    assert server.embedded_texts[-1] == text


@pytest.mark.parametrize("route", ["/rerank", "/v1/rerank"])
def test_logits_come_in_the_order_of_the_texts(server, route):
    reranker = RemoteReranker(f"{server.url}{route}#stand-in", None)
    assert (reranker.stamp.dimension, reranker.score_texts("leave", []), server.requests) == (1, [], [])
    assert reranker.score_texts("leave", TEXTS) == [compute_logit("leave", text) for text in TEXTS]
    pairs = [(("leave", "pay")[index % 2], text) for index, text in enumerate(TEXTS)]
    assert reranker.score_pairs(pairs) == [compute_logit(*pair) for pair in pairs]


def test_probabilities_are_never_taken_for_logits(server):
    server.supports_logits = False
    with pytest.raises(UnavailableError, match="gives probabilities"):
        RemoteReranker(server.reranker, None).score_texts("leave", TEXTS)


@pytest.fixture
def immediate_circuit_reset(monkeypatch):
    monkeypatch.setattr(endpoint, "CIRCUIT_RESET_SECONDS", 0)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_server_is_unavailable_until_it_recovers(
    immediate_circuit_reset, server, call_model, fault, monkeypatch
):
    expected, server.fault = call_model(), FAULTS[fault]
    with monkeypatch.context() as patch:
        patch.setattr(endpoint, "QUESTION_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(UnavailableError, match="stand-in"):
            call_model()
    server.fault = None
    assert call_model() == expected


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda rows: [*rows][1:],
        lambda rows: [row | {"index": 7} for row in rows],
        lambda rows: [row | {"score": float("nan"), "embedding": [float("nan")] * 64} for row in rows],
        lambda rows: [row | {"score": None, "embedding": [0] * 64} for row in rows],
        lambda rows: [row | {"score": "high", "embedding": [1] * 63} for row in rows],
    ],
)
def test_invalid_results_are_never_used(server, call_model, corrupt):
    server.transform_results = corrupt
    with pytest.raises(UnavailableError, match="cannot be used"):
        call_model()


def test_askers_do_not_queue_behind_a_hung_server(server, call_model, monkeypatch):
    monkeypatch.setattr(endpoint, "QUESTION_TIMEOUT_SECONDS", 0.3)
    server.fault, request_count = FAULTS["hang"], len(server.requests)
    for _ in range(3):
        with pytest.raises(UnavailableError, match="in time"):
            call_model()
    assert len(server.requests) <= request_count + 1


def test_questions_are_sent_concurrently(server):
    embedder, barrier = RemoteEmbedder(server.embedder, None), threading.Barrier(3, timeout=5)

    def wait_for_all_requests():
        barrier.wait()
        return server.embed_texts(["leave"])

    server.fault = wait_for_all_requests
    with ThreadPoolExecutor(3) as executor:
        assert len(list(executor.map(embedder.embed_query, ["leave"] * 3))) == 3


def test_a_bulk_timeout_opens_the_circuit_for_questions_only(server, monkeypatch):
    monkeypatch.setattr(endpoint, "CIRCUIT_RESET_SECONDS", 1.5)
    embedder = RemoteEmbedder(server.embedder, None)
    server.fault = FAULTS["hang"]
    with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="in time"):
        patch.setattr(endpoint, "BULK_TIMEOUT_SECONDS", 0.2)
        next(embedder.embed_passages(["leave"]))
    server.fault = None
    with pytest.raises(UnavailableError, match="in time"):
        embedder.embed_query("leave")
    expected = next(embedder.embed_passages(["leave"]))
    time.sleep(1.5)
    assert (embedder.embed_query("leave") == expected).all()


def test_a_stopped_server_is_used_again_when_it_is_back(server, call_model):
    expected = call_model()
    server.__exit__()
    with pytest.raises(UnavailableError, match="cannot be reached"):
        call_model()
    with ModelServer(port=server.server_port):
        assert call_model() == expected


def test_bulk_work_waits_for_a_busy_server(server):
    embedder = RemoteEmbedder(server.embedder, None)

    def reject_once():
        server.fault = None
        return 429, "slow down"

    server.fault = reject_once
    assert len([*embedder.embed_passages(TEXTS)]) == len(TEXTS)


@pytest.mark.parametrize("status", [400, 401, 500])
def test_the_key_goes_to_the_server_and_into_no_error(server, call_model, status, caplog):
    caplog.set_level("DEBUG")
    server.fault = lambda: (status, f"bad key {KEY}")
    with pytest.raises(UnavailableError, match=str(status)) as error_info:
        call_model()
    assert server.keys == {f"Bearer {KEY}"}
    assert KEY not in "".join(traceback.format_exception(error_info.value)) + caplog.text


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("http://me:secret@{}/rerank#m", None),
        ("http://{}/rerank?key=secret#m", None),
        ("http://{}/rerank", None),
        ("http://{}#m", None),
        ("ftp://{}/rerank#m", None),
        ("http://{}/rerank#m", SecretStr("secret\nline")),
    ],
)
def test_a_wrong_name_or_key_is_refused_and_not_repeated(server, name, key):
    with pytest.raises(CitewellError, match="reranker_key") as error_info:
        RemoteReranker(name.format(server.url.removeprefix("http://")), key)
    assert "secret" not in str(error_info.value)


def test_it_answers_with_both_models_on_a_server(server, documents_directory, tmp_path):
    models = {"embedder": server.embedder, "reranker": server.reranker, "embedder_key": "one", "reranker_key": "two"}
    with Citewell(**models, model_store=tmp_path / "store") as instance:
        instance.sync(documents_directory)
        assert "three days" in instance.ask("How many days may I work from home?").answer
    assert server.keys == {"Bearer one", "Bearer two"}
    assert not (tmp_path / "store").exists()
