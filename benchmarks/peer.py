"""Runs a peer in a subprocess. As a script, it is that subprocess: it times one method call per JSON line."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path

PYTHON = Path(__file__).parents[1] / ".venv-peers/bin/python"
ENVIRONMENT = os.environ | {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "TQDM_DISABLE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


def build_command_line(module, settings, *calls):
    """With `calls`, the process makes them and exits, instead of reading standard input."""
    return [PYTHON, __file__, module, settings.embedder, settings.reranker, *map(json.dumps, calls)]


@contextmanager
def start_peer(module, settings):
    """Yield a function that calls a method of the peer, and returns the elapsed seconds and the result."""

    def call_method(*method_and_arguments):
        print(json.dumps(method_and_arguments, default=str), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline() or sys.exit(f"{module} has stopped"))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(build_command_line(module, settings), env=ENVIRONMENT, text=True, **pipes) as process:
        yield call_method


def _serve_calls(module, embedder, reranker, *calls):
    result_stream = sys.stdout
    with redirect_stdout(sys.stderr):
        peer = import_module(module).Peer(embedder, reranker)
        for method, *arguments in map(json.loads, calls or sys.stdin):
            start_time = time.perf_counter()
            result = getattr(peer, method)(*arguments)
            print(json.dumps([time.perf_counter() - start_time, result]), file=result_stream, flush=True)


if __name__ == "__main__":
    _serve_calls(*sys.argv[1:])
