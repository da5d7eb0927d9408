"""The first download of a model, against a fake hub."""

import hashlib
import json
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support import COMMAND, LoopbackServer, RequestHandler, run_cli, wait_until

from citewell import CitewellError
from citewell.models import store
from citewell.models.store import ModelSpec, prepare_model

pytestmark = pytest.mark.integration

SPEC = ModelSpec(name="acme/tiny", role="embedder", int8=True)
COMMIT = "c" * 40
WEIGHTS = bytes(range(256)) * 8000
HALF_SIZE = len(WEIGHTS) // 2
REQUIRED_FILES = {"config.json": b"{}", "tokenizer.json": b"{}", "onnx/model.onnx": WEIGHTS}
FILES = REQUIRED_FILES | {"tokenizer_config.json": b"{}", "onnx/model_O4.onnx": b"x", "model.safetensors": b"x"}
EXPORT_ARGUMENTS = ("model", "export", "models.zip", "--embedder", SPEC.name)


class FakeHub(LoopbackServer):
    def __init__(self):
        super().__init__(HubHandler)
        self.listing_paths = []
        self.downloads = []  # (file name, offset)
        self.supports_ranges = True
        self.weights = WEIGHTS
        self.on_half_sent = None  # if set, it is called half way through the next weights response, which then ends


class HubHandler(RequestHandler):
    def do_GET(self):
        if self.path.startswith("/api/models/"):
            self.send_listing()
        elif f"/resolve/{COMMIT}/" in self.path:
            self.send_file(self.path.partition(f"/resolve/{COMMIT}/")[2])
        else:
            self.send_error(404)

    def send_listing(self):
        self.server.listing_paths.append(self.path)
        siblings = [
            {
                "rfilename": name,
                "size": len(content),
                "lfs": {"size": len(content), "sha256": hashlib.sha256(content).hexdigest(), "pointerSize": 130},
            }
            for name, content in FILES.items()
        ]
        self.send_headers(200, {"Content-Type": "application/json"})
        self.wfile.write(json.dumps({"id": SPEC.name, "sha": COMMIT, "siblings": siblings}).encode())

    def send_file(self, name):
        hub, is_weights = self.server, name == "onnx/model.onnx"
        offset = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1]) if hub.supports_ranges else 0
        hub.downloads.append((name, offset))
        content = (hub.weights if is_weights else FILES[name])[offset:]
        self.send_headers(206 if offset else 200, {"Content-Length": len(content)})
        if is_weights and (callback := hub.on_half_sent):
            hub.on_half_sent = None
            self.wfile.write(content[:HALF_SIZE])
            callback()
        else:
            self.wfile.write(content)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Both this process and its subprocesses use it, with an empty hub cache and model store."""
    with FakeHub() as server:
        constants = {
            "ENDPOINT": server.origin,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.origin + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_ENDPOINT", server.origin)
        monkeypatch.setenv("HF_HUB_CACHE", constants["HF_HUB_CACHE"])
        monkeypatch.setenv("CITEWELL_MODEL_STORE", "store")
        yield server


def prepare_weights():
    directory, card = prepare_model(SPEC, Path("store"))
    return (directory / card.graph).read_bytes()


def test_only_the_required_files_are_downloaded_with_their_size_and_progress(hub, caplog):
    caplog.set_level("INFO", "citewell")
    assert prepare_weights() == WEIGHTS
    assert hub.downloads == [(name, 0) for name in REQUIRED_FILES]
    assert f"Downloading acme/tiny from {hub.origin} (2.0 MB, once)" in caplog.text
    assert "Downloaded 2.0 MB of 2.0 MB" in caplog.text
    assert [path for path in Path("store").iterdir() if path.is_dir()] == [SPEC.get_directory(Path("store"))]


def test_a_terminal_shows_a_progress_bar(hub, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    prepare_weights()
    assert "2.0/2.0 MB" in capsys.readouterr().err


def test_a_pinned_model_is_requested_at_its_revision(hub, monkeypatch):
    monkeypatch.setitem(store.PINNED_REVISIONS, SPEC.name, COMMIT)
    with pytest.raises(CitewellError, match="can be converted"):  # the fake safetensors
        prepare_weights()
    assert hub.listing_paths[0].startswith(f"/api/models/acme/tiny/revision/{COMMIT}")
    assert hub.downloads[-1] == ("model.safetensors", 0)


@pytest.mark.parametrize(("supports_ranges", "expected_offset"), [(True, HALF_SIZE), (False, 0)])
def test_a_dropped_connection_is_retried(hub, supports_ranges, expected_offset):
    hub.supports_ranges, hub.on_half_sent = supports_ranges, lambda: None
    assert prepare_weights() == WEIGHTS
    assert hub.downloads[-1] == ("onnx/model.onnx", expected_offset)


def test_the_next_start_resumes_a_killed_download(hub):
    killed = threading.Event()
    hub.on_half_sent = lambda: killed.wait(120)
    with subprocess.Popen([COMMAND, *EXPORT_ARGUMENTS], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: any(file.stat().st_size for file in Path("store").rglob(".model.onnx.incomplete")), 120)
        finally:
            process.kill()
    killed.set()
    hub.downloads.clear()
    assert "Resuming after" in run_cli(*EXPORT_ARGUMENTS, check=True).stderr
    ((name, offset),) = hub.downloads
    assert (name, 0 < offset <= HALF_SIZE) == ("onnx/model.onnx", True)
    assert prepare_weights() == WEIGHTS


def test_a_corrupt_download_is_discarded(hub):
    hub.weights = WEIGHTS[::-1]
    with pytest.raises(CitewellError, match="SHA-256"):
        prepare_weights()
    hub.weights = WEIGHTS
    assert prepare_weights() == WEIGHTS


def test_a_file_in_the_hub_cache_is_not_downloaded_again(hub):
    cached_file = Path(f"hub/models--acme--tiny/snapshots/{COMMIT}/onnx/model.onnx")
    cached_file.parent.mkdir(parents=True)
    cached_file.write_bytes(WEIGHTS)
    assert prepare_weights() == WEIGHTS
    assert [name for name, _ in hub.downloads] == ["config.json", "tokenizer.json"]


def test_an_unreachable_hub_fails_quickly_and_says_how_to_import(hub):
    hub.__exit__()
    start_time = time.monotonic()
    with pytest.raises(CitewellError, match=r"download failed.*citewell model import"):
        prepare_weights()
    assert time.monotonic() - start_time < 10
