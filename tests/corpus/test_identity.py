"""Provision ids across renumbering, moves and revisions."""

import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citewell import Citewell, CitewellError
from citewell.corpus.identity import ProvisionAddress, match_provisions


def build_address(document, key, revision):
    return ProvisionAddress(document=document, key=key, revision=revision)


def test_an_insertion_renumbers_and_does_not_revise():
    inserted, shifted = (
        build_address("a", "제5조", "new"),
        build_address("a", "제6조", "old"),
    )
    assert match_provisions([inserted, shifted], {1: build_address("a", "제5조", "old")}, {}, {}) == {shifted: 1}


def test_repeated_text_is_not_matched_ambiguously():
    stored = {
        1: build_address("a", "제1조", "삭제"),
        2: build_address("a", "제2조", "삭제"),
    }
    assert match_provisions([build_address("b", "제9조", "삭제")], stored, {}, {}) == {}


def test_repeated_text_follows_a_renamed_file():
    stored = {
        1: build_address("a", "제1조", "삭제"),
        2: build_address("a", "제2조", "삭제"),
    }
    incoming = [
        build_address("b", "제1조", "삭제"),
        build_address("b", "제2조", "삭제"),
    ]
    assert match_provisions(incoming, stored, {}, {}) == dict(zip(incoming, [1, 2], strict=True))


CORPORA = st.dictionaries(st.tuples(st.sampled_from("ab"), st.sampled_from("123")), st.sampled_from("wxyz")).map(
    lambda texts: [build_address(document, key, revision) for (document, key), revision in texts.items()]
)


@given(CORPORA, CORPORA, CORPORA)
def test_matches_are_one_to_one_and_untouched_provisions_keep_their_ids(incoming, present, removed):
    known = dict(enumerate(present))
    matches = match_provisions(incoming, known, dict(enumerate(removed, 100)), {})
    assert len(set(matches.values())) == len(matches)
    assert all(matches[address] == provision_id for provision_id, address in known.items() if address in incoming)


def test_a_later_format_is_refused():
    Citewell().close()
    sqlite3.connect(".citewell/workspace.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(CitewellError, match="later Citewell"):
        Citewell()
