"""Exports and a bundle that the first release wrote from the documents in `support.py` load without loss."""

import json
from pathlib import Path

import pytest
from support import SICK_LEAVE

EXPORTS_DIRECTORY = Path(__file__).with_name("format-1-exports")


def read_expected_rows(file_name):
    return [json.loads(line) for line in (EXPORTS_DIRECTORY / file_name).read_text("utf-8").splitlines()]


def dump_released_fields(row):
    return row.model_dump(exclude={"sources": {"__all__": {"fingerprint"}}})


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
def test_exports_import_without_loss(citewell, suffix):
    bank_report = citewell.bank.import_file(EXPORTS_DIRECTORY / f"bank.{suffix}")
    golden_report = citewell.golden.import_file(EXPORTS_DIRECTORY / f"golden.{suffix}")
    assert (bank_report.added, golden_report.added, bank_report.refused + golden_report.refused) == (3, 3, [])
    entries = citewell.bank.entries()
    assert [dump_released_fields(listed.row) for listed in entries] == read_expected_rows("bank.jsonl")
    assert [listed.state for listed in entries] == ["live", "held", "live"]
    assert [dump_released_fields(row) for row in citewell.golden.rows()] == read_expected_rows("golden.jsonl")
    assert citewell.golden.stale() == []
    assert citewell.ask(SICK_LEAVE["questions"][0]).entry == "sick"


def test_bundle_loads_without_loss(citewell):
    report = citewell.bundles.load(EXPORTS_DIRECTORY / "bundle")
    assert (report.added, report.skipped, report.refused, report.notes) == (2, [], [], [])
    expected_rows = [row for row in read_expected_rows("bank.jsonl") if not row["held"]]
    assert [dump_released_fields(listed.row) for listed in citewell.bank.entries()] == expected_rows
    assert citewell.ask(SICK_LEAVE["questions"][0]).entry == "sick"
