from dataclasses import replace

import pytest

from citewell.core.records import Entry, RevisionReference
from citewell.corpus.entry_state import ProvisionNode, get_entry_state

NODE = ProvisionNode(revision="a", fingerprint="x")
PIN = RevisionReference(provision=1, revision="a", quote="", fingerprint="x")
ENTRY = Entry(id="leave", questions=("How much leave?",), contrasts=(), answer="15 days.", pins=(PIN,))
FORMAT_1_ENTRY = replace(ENTRY, pins=(replace(PIN, fingerprint=""),))


@pytest.mark.parametrize(
    ("entry", "node", "expected"),
    [
        (ENTRY, NODE, "live"),
        (ENTRY, replace(NODE, revision="b"), "live"),  # only the numbers in its references changed
        (ENTRY, replace(NODE, fingerprint="y"), "dead"),
        (ENTRY, None, "dead"),
        (replace(ENTRY, pins=()), NODE, "dead"),
        (ENTRY, replace(NODE, unsettled=True), "paused"),
        (replace(ENTRY, held="it names no source"), NODE, "held"),
        (FORMAT_1_ENTRY, NODE, "live"),
        (FORMAT_1_ENTRY, replace(NODE, revision="b"), "dead"),
        (FORMAT_1_ENTRY, replace(NODE, has_first_dependencies=False), "dead"),
    ],
)
def test_entry_state(entry, node, expected):
    assert get_entry_state(entry, {1: node}.get) == expected
