"""File events survive an unreadable directory, and their absence is logged once."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support import replace_in_file, wait_until

from citewell.publish import watcher

# Root can read every directory, so the process drops its privileges once its imports are done.
WATCH_AS_USER = """
import os, sys, threading, time
from pathlib import Path
from citewell.publish.watcher import watch_events
if os.geteuid() == 0:
    os.setuid(65534)
root = Path(sys.argv[1], "documents")
for name in "abcdefgh":
    (root / name).mkdir(parents=True)
(root / "d").chmod(0)
assert not os.access(root / "d", os.R_OK)

def iterate_events():
    while True:
        yield from watch_events(root, root / ".citewell", threading.Event())

def assert_event(file):
    deadline = time.monotonic() + 10
    for events in iterator:
        if str(file) in {path for _, path in events}:
            return
        assert time.monotonic() < deadline, f"no event for {file}"
        file.write_text("text")

iterator = iterate_events()
for name in ".abcefgh":
    assert_event(root / name / "rule.md")
(root / "new").mkdir()
assert_event(root / "new" / "rule.md")
"""


@pytest.mark.integration
@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_an_unreadable_directory_does_not_stop_the_events_of_the_others():
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        command = [sys.executable, "-c", WATCH_AS_USER, Path(directory).resolve()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


def test_without_events_the_directory_is_polled_and_that_is_logged_once(
    citewell, documents_directory, monkeypatch, caplog
):
    def raise_watch_limit(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watcher.watchfiles, "watch", raise_watch_limit)
    with citewell.watch(every=3600):
        for old, new in [("60일", "45일"), ("45일", "40일")]:
            replace_in_file(documents_directory / "규칙.md", old, new)
            wait_until(lambda new=new: new in citewell.show("규칙.md")[1].text)
    assert caplog.text.count("File events are unavailable") == 1
