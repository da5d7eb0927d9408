"""Real Redis and OpenSearch servers on loopback, which a test may kill and restart."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import redis
from support import ROOT, wait_until

STARTUP_TIMEOUT_SECONDS = 240


class ServerProcess:
    def __init__(self, url, arguments, is_ready, **popen_options):
        self.url, self._arguments, self._is_ready, self._popen_options = url, arguments, is_ready, popen_options

    def start(self):
        self._process = subprocess.Popen(self._arguments, stdout=subprocess.DEVNULL, **self._popen_options)
        try:
            wait_until(self._has_started, STARTUP_TIMEOUT_SECONDS)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def simulate_outage(self):
        """Kill the server, and restart it after the block."""
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _has_started(self):
        assert self._process.poll() is None, f"{self._arguments[0]} exited with status {self._process.returncode}"
        with suppress(httpx.TransportError, redis.ConnectionError):
            return self._is_ready()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


def require_program(name):
    """Find `name` on the path or in `.tools/bin`, or skip the test."""
    if not (path := shutil.which(name) or shutil.which(name, path=ROOT / ".tools/bin")):
        pytest.skip(f"{name} is not installed")
    return Path(path)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_redis():
    port = find_free_port()
    url = f"redis://:secret@127.0.0.1:{port}"
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "secret"]
    return ServerProcess(url, [require_program("redis-server"), *options], lambda: redis.from_url(url).ping())


@contextmanager
def run_opensearch():
    """It expects conda-forge's directory layout."""
    program, port = require_program("opensearch").resolve(), find_free_port()
    home, url = program.parents[1], f"http://127.0.0.1:{port}"
    (home / "plugins").mkdir(exist_ok=True)
    user = "nobody" if os.geteuid() == 0 else None  # OpenSearch refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        config_directory = Path(shutil.copytree(home / "config", Path(directory, "config")))
        jvm_options_file = config_directory / "jvm.options"
        jvm_options = [line for line in jvm_options_file.read_text().splitlines() if "logs/" not in line]
        jvm_options_file.write_text("\n".join(jvm_options))
        if user:
            for path in (Path(directory), *Path(directory).rglob("*")):
                shutil.chown(path, user)
        settings = {
            "path.data": f"{directory}/data",
            "path.logs": f"{directory}/logs",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": find_free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(home.parents[1] / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(config_directory),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }
        arguments = [program, *(f"-E{name}={value}" for name, value in settings.items())]
        health_url = f"{url}/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=1s"
        with ServerProcess(
            url, arguments, lambda: httpx.get(health_url).is_success, env=environment, user=user, cwd=directory
        ) as server:
            yield server
