"""The remote embedder against a real Ollama."""

import json
from pathlib import Path

import pytest
from real_ollama import run_ollama

from citewell import Citewell
from citewell.core.errors import UnavailableError
from citewell.models.remote import RemoteEmbedder

pytestmark = pytest.mark.integration

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text("utf-8"))[MODEL]


@pytest.fixture(scope="module")
def embeddings_url(tmp_path_factory):
    """The model's window is short, and Ollama silently truncates a longer text."""
    with run_ollama(tmp_path_factory.mktemp("ollama"), MODEL, "mini", parameters={"num_ctx": 128}) as url:
        yield f"{url}/v1/embeddings"


def test_it_agrees_with_the_reference_and_reads_a_long_text_to_its_end(embeddings_url):
    embedder = RemoteEmbedder(f"{embeddings_url}#mini", None)
    for vector, expected in zip(embedder.embed_passages(REFERENCE["texts"]), REFERENCE["vectors"], strict=True):
        assert vector @ expected > 0.99
    leave_vector, parking_vector = embedder.embed_passages(
        ["1 2 3 4 " * 50 + end for end in ("annual leave", "parking fees")]
    )
    assert leave_vector @ parking_vector < 0.999


def test_it_answers(embeddings_url, documents_directory):
    with Citewell(embedder=f"{embeddings_url}#mini") as instance:
        instance.sync(documents_directory)
        assert "three days" in instance.ask("How often can I work remotely?").answer


def test_an_unknown_model_is_named(embeddings_url):
    with pytest.raises(UnavailableError, match=r"404.*absent"):
        RemoteEmbedder(f"{embeddings_url}#absent", None)
