"""The workspace's time zone decides what is in force, whatever the zone and the clock of a command."""

import os
import sqlite3
from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from support import RULES, run_cli

from citewell import Citewell, CitewellError

pytestmark = pytest.mark.integration

# They are 26 hours apart, so their dates always differ.
EAST, WEST = "Pacific/Kiritimati", "Etc/GMT+12"


def write_new_version(directory, effective_date):
    text = RULES.replace("2026-01-01", str(effective_date)).replace("60일", "30일")
    (directory / "규칙_개정.md").write_text(text, "utf-8")


def run_in_zone(zone, *arguments):
    result = run_cli(*arguments, env=os.environ | {"TZ": zone})
    assert result.returncode == 0, result.stderr


def get_state():
    with Citewell() as instance:
        return instance.workspace.metadata.time_zone, "규칙_개정.md" in instance.workspace.provisions.get_document_versions()


def dump_workspace():
    with closing(sqlite3.connect(".citewell/workspace.db")) as database:
        return list(database.iterdump()), Path(".citewell/index/current").read_text()


@pytest.fixture
def set_today(monkeypatch):
    return lambda day: monkeypatch.setattr("citewell.text.dates.get_today", lambda *_: date.fromisoformat(day))


@pytest.mark.parametrize(("zone", "other_zone", "is_in_force"), [(EAST, WEST, True), (WEST, EAST, False)])
def test_a_command_in_another_zone_changes_nothing(documents_directory, zone, other_zone, is_in_force):
    write_new_version(documents_directory, datetime.now(ZoneInfo(EAST)).date())
    run_in_zone(zone, "sync", documents_directory)
    assert get_state() == (zone, is_in_force)
    (documents_directory / "parking.md").write_text("Parking is free.")
    run_in_zone(other_zone, "sync")
    assert get_state() == (zone, is_in_force)


def test_the_setting_changes_the_zone_at_the_next_sync(documents_directory):
    write_new_version(documents_directory, datetime.now(ZoneInfo(EAST)).date())
    for setting, expected in [(WEST, (WEST, False)), (EAST, (EAST, True)), (None, (EAST, True))]:
        with Citewell(time_zone=setting) as instance:
            instance.sync(documents_directory)
        assert get_state() == expected


def test_a_workspace_without_a_zone_takes_that_of_its_next_command(citewell):
    citewell.workspace.metadata.write_value("time_zone", str, None)  # as in format 1
    run_in_zone("KST-9", "keys", "list")
    assert get_state()[0] == "+09:00"


@pytest.mark.parametrize("name", ["Mars/Olympus", "../UTC", "Asia", "+25:00", ""])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(CitewellError, match="time_zone must be"):
        Citewell(time_zone=name)


@pytest.mark.parametrize(("day", "is_in_force"), [("2026-08-31", True), ("2026-08-30", False)])
def test_only_a_clock_that_is_more_than_a_day_behind_reverts_a_version(
    documents_directory, set_today, day, is_in_force
):
    write_new_version(documents_directory, "2026-09-01")
    for today in ("2026-09-01", day, day):
        set_today(today)
        (documents_directory / "notes.md").write_text(f"Written on {datetime.now()}")
        with Citewell() as instance:
            instance.sync(documents_directory)
    assert get_state()[1] is is_in_force


def test_status_and_its_check_change_nothing_on_an_effective_date(documents_directory, set_today):
    write_new_version(documents_directory, "2026-09-01")
    set_today("2026-08-31")
    with Citewell() as instance:
        instance.sync(documents_directory)
    set_today("2026-09-01")
    before = dump_workspace()
    with Citewell(time_zone=EAST) as instance:
        instance.status()
        instance.monitor.list_problems()
    assert dump_workspace() == before
