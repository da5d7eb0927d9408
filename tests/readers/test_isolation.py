"""Parsing in worker processes: limits, crashes and the wire format."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from office_files import build_docx, build_word_paragraph
from pydantic import TypeAdapter
from support import wait_until

from citewell.core.messages import dump_for_storage
from citewell.readers import documents, isolation
from citewell.readers.blocks import Document
from citewell.readers.documents import parse_document, parse_documents

pytestmark = pytest.mark.integration

VALID_DOCX = build_docx(build_word_paragraph("제1조(목적) 정한다."))

# The real worker, with a parser that injects the fault named by the file's content.
FAULTY_WORKER_SCRIPT = """
import os, pathlib, sys, time
from citewell.core.messages import Message
from citewell.readers import worker
from citewell.readers.blocks import Content

def parse_with_faults(suffix, data, parse_content=worker.parse_content):
    print("unexpected output", flush=True)
    if data == b"crash":
        os.abort()
    if data == b"partial":
        return Content([], unread=Message("page {page}: {reason}", page=2, reason=Message("damaged")))
    if data == b"allocate":
        buffer = b"x" * 2**28
    if data in (b"hang", b"allocate"):
        pathlib.Path("pid.new").write_text(str(os.getpid()))
        os.replace("pid.new", "pid")
        time.sleep(600)
    return parse_content(suffix, data)

worker.parse_content = parse_with_faults
worker.main(float(sys.argv[1]))
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def faulty_worker(monkeypatch):
    monkeypatch.setattr(isolation, "WORKER_COMMAND", [sys.executable, "-c", FAULTY_WORKER_SCRIPT])
    monkeypatch.setattr(isolation, "MAX_MEMORY_BYTES", 2**27)


def test_workers_match_in_process_parsing_from_any_thread():
    large_markdown = "---\nupdated: 2026-01-02\n---\n# A\n\na|b\n-|-\n1|2\n" + " " * documents.MAX_IN_PROCESS_BYTES
    files = {"a.docx": VALID_DOCX, "b.docx": VALID_DOCX, "c.md": large_markdown.encode(), "d.txt": b"Rest."}
    initial_children = psutil.Process().children()
    with ThreadPoolExecutor() as executor:
        results = executor.submit(lambda: dict(parse_documents(files.items()))).result()
    assert results == {name: parse_document(name, data) for name, data in files.items()}
    assert psutil.Process().children() == initial_children


def test_crash_or_memory_limit_affects_only_one_file(faulty_worker):
    results = dict(
        parse_documents([("a.pdf", b"crash"), ("b.pdf", b"allocate"), ("c.docx", b"junk"), ("d.docx", VALID_DOCX)])
    )
    assert "crashed" in str(results["a.pdf"])
    assert "128 MB of memory" in str(results["b.pdf"])
    assert "not a .docx file" in str(results["c.docx"])
    assert results["d.docx"] == parse_document("d.docx", VALID_DOCX)


def test_refusal_reason_stays_translatable_across_processes():
    reason = dict(parse_documents([("a.docx", b"{\\rtf")]))["a.docx"].message
    assert reason.template == "it is not really a {suffix} file: {reason}"
    assert reason.parameters["reason"].parameters == {"suffix": ".docx"}


def test_unread_message_stays_translatable_across_processes_and_storage(faulty_worker):
    document = dict(parse_documents([("a.pdf", b"partial")]))["a.pdf"]
    adapter = TypeAdapter(Document)
    unread = adapter.validate_json(dump_for_storage(adapter, document)).unread
    assert (unread, unread.template) == ("page 2: damaged", "page {page}: {reason}")
    assert unread.parameters["reason"].template == "damaged"


def test_file_is_refused_after_the_timeout(faulty_worker, monkeypatch):
    monkeypatch.setattr(isolation, "PARSE_TIMEOUT_SECONDS", 1)
    assert "more than 1 seconds" in str(dict(parse_documents([("a.pdf", b"hang")]))["a.pdf"])


def test_splitter_exception_becomes_a_refusal(monkeypatch):
    monkeypatch.setattr(documents, "split_sections", lambda blocks: 1 / 0)
    assert "ZeroDivisionError" in str(dict(parse_documents([("a.md", b"a")]))["a.md"])


def test_workers_start_lazily(monkeypatch):
    monkeypatch.setattr(isolation, "WORKER_COMMAND", ["no-such-program"])
    assert list(parse_documents([])) == []
    results = dict(parse_documents([("a.md", b"Rest."), ("b.docx", VALID_DOCX)]))
    assert results["a.md"].sections
    assert "no process could be started" in str(results["b.docx"])


def test_input_is_consumed_only_when_a_worker_is_free():
    files = ((f"{index}.docx", VALID_DOCX) for index in range(100))
    results = parse_documents(files)
    next(results)
    results.close()
    assert len(list(files)) >= 100 - documents.MAX_WORKERS


def test_worker_ignores_the_main_script_and_the_working_directory():
    Path("a.docx").write_bytes(VALID_DOCX)
    Path("lxml.py").write_text("raise SystemExit")
    Path("scripts").mkdir()
    Path("scripts/main.py").write_text(
        "from citewell.readers.documents import parse_documents\n"
        "print(len(dict(parse_documents([('a.docx', open('a.docx', 'rb').read())]))['a.docx'].sections))"
    )
    assert subprocess.check_output([sys.executable, "scripts/main.py"], text=True) == "1\n"


def test_busy_worker_exits_with_its_parent():
    script = (
        "import sys; from citewell.readers import isolation\n"
        f"isolation.WORKER_COMMAND = [sys.executable, '-c', {FAULTY_WORKER_SCRIPT!r}]\n"
        "isolation.WorkerPool().parse_content('.pdf', b'hang')"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        wait_until(Path("pid").exists)
        parent.kill()
    wait_until(lambda: not is_alive(int(Path("pid").read_text())))
