"""Sample documents and helpers that the tests share."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
COMMAND = str(Path(sys.executable).with_name("citewell"))
OTHER_EMBEDDER = "Xenova/all-MiniLM-L6-v2"

RULES = """\
---
시행일자: 2026-01-01
---
# 취업규칙

## 제1장 휴가

### 제1조(연차휴가)
① 1년간 80퍼센트 이상 출근한 직원에게 15일의 연차휴가를 준다. 다만, 수습 중에는 주지 않는다. <개정 2026. 3. 1.>

### 제2조(병가)
직원은 질병으로 일할 수 없을 때 연 60일까지 병가를 쓸 수 있다.

### 제3조(출장비)
출장 숙박비는 다음과 같다.

| 직급 | 숙박비 |
|---|---|
| 부장 | 12만 원 |
| 사원 | 9만 원 |
"""

HANDBOOK = """\
# Handbook

## Remote work
You may work from home on up to three days a week.

## Expenses
Submit receipts within 30 days of a purchase.
"""

SICK_LEAVE = {
    "id": "sick",
    "questions": ["병가는 며칠인가요?", "아프면 얼마나 쉬어요", "골골찬스 한도"],
    "answer": "연 60일까지입니다.",
    "sources": [{"document": "규칙.md", "quote": "병가를 **쓸 수**있다"}],
}


def replace_in_file(file, old, new):
    text = file.read_text("utf-8")
    assert old in text
    file.write_text(text.replace(old, new), "utf-8")


def write_rows(file, rows):
    Path(file).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return file


def download_safetensors(repository):
    """Return a cached directory with a hub model's JSON files and safetensors."""
    from citewell.models.download import download_model

    def select_files(file_names):
        return [name for name in file_names if name.endswith(".json") or name == "model.safetensors"]

    return download_model(repository, None, select_files, user_cache_path("citewell") / "test-models" / repository)


def run_cli(*arguments, command=COMMAND, **options):
    return subprocess.run([command, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)


def wait_until(condition, timeout_seconds=20):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)


@contextmanager
def run_server(*arguments, command=COMMAND, **options):
    """Run `citewell serve` on a free port, and yield its URL."""
    command_line = [command, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command_line, stdout=subprocess.PIPE, encoding="utf-8", **options) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


class LoopbackServer(ThreadingHTTPServer):
    """The base of the fake HTTP servers. It serves on a thread from construction until the `with` block ends."""

    def __init__(self, handler_class, port=0):
        super().__init__(("127.0.0.1", port), handler_class)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore a client that timed out and disconnected."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class RequestHandler(BaseHTTPRequestHandler):
    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        """Write no access log."""
