"""A real Ollama server on loopback."""

import hashlib
import os
import subprocess
from contextlib import contextmanager

import httpx
from servers import find_free_port, require_program
from support import download_safetensors, wait_until


@contextmanager
def run_ollama(home, repository, model_name, **create_options):
    """Serve the hub's `repository` as `model_name`, and yield the URL. `create_options` go to /api/create."""
    program, host = require_program("ollama"), f"127.0.0.1:{find_free_port()}"
    snapshot_directory = download_safetensors(repository)
    variables = {"HOME": str(home), "OLLAMA_MODELS": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    popen_options = {"env": os.environ | variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    url = f"http://{host}"
    with (
        subprocess.Popen([program, "serve"], **popen_options) as server,
        httpx.Client(base_url=url, timeout=180) as client,
    ):
        try:
            wait_until(lambda: subprocess.call([program, "list"], **popen_options) == 0, 60)
            # `ollama create` would flatten the directory, and read 1_Pooling/config.json as the model's config.
            digests = {
                file.relative_to(snapshot_directory).as_posix(): _upload_blob(client, file)
                for file in snapshot_directory.rglob("*.*")
            }
            payload = {"model": model_name, "files": digests, "stream": False, **create_options}
            client.post("/api/create", json=payload).raise_for_status()
            yield url
        finally:
            server.terminate()


def _upload_blob(client, file):
    content = file.read_bytes()
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    client.post(f"/api/blobs/{digest}", content=content).raise_for_status()
    return digest
