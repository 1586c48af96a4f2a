"""Ledgers that earlier releases wrote. When one of these fails, mend the code, not the fixture."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchledger.domain.events import EVENT_TYPES
from benchledger.migrations import REVISIONS
from tests.storage.maintenance.support import dump

FIXTURES = Path(__file__).parents[2] / "fixtures"
COPY = "ledger.db"


@pytest.fixture(params=sorted(FIXTURES.glob("ledger-*.db")), ids=lambda path: path.stem)
def recorded(request, monkeypatch):
    """What its own release read from the ledger, a copy of which the commands now find."""
    fixture = request.param
    shutil.copyfile(fixture, COPY)
    monkeypatch.setenv("BENCHLEDGER_LEDGER", COPY)
    return json.loads(fixture.with_suffix(".json").read_text())


def assert_holds(found, recorded):
    """Later releases may add keys."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value)
    elif isinstance(recorded, list):
        for pair in zip(found, recorded, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(recorded)


def assert_reads_as_recorded(cli, recorded):
    assert_holds(cli("verify", "--json").json, recorded["verify"] | {"warnings": []})
    assert_holds(cli("runs", "--json").json, recorded["runs"])
    assert {cli("show", run["run"]).code for run in recorded["runs"]} == {0}
    [comparison] = recorded["gate"]["comparisons"]
    assert_holds(cli("gate", comparison["candidate"], "--json").json, recorded["gate"])


def test_it_reads_as_recorded_and_takes_new_events(cli, recorded):
    assert_reads_as_recorded(cli, recorded)
    later = cli("verify", "--head", recorded["verify"]["head"], "--json").json
    assert later["ok"]
    assert later["events"] > recorded["verify"]["events"]


def test_its_read_tables_are_rebuilt_identical(cli, recorded):
    before = dump(COPY)
    assert cli("rebuild").code == 0
    assert dump(COPY) == before


def test_it_moves_to_postgresql(cli, recorded, postgres_url, monkeypatch):
    assert cli("export", "ledger.gz").code == 0
    monkeypatch.setenv("BENCHLEDGER_LEDGER", postgres_url)
    assert cli("restore", "ledger.gz").code == 0
    assert dump(postgres_url) == dump(COPY)
    assert_reads_as_recorded(cli, recorded)


def test_every_format_has_an_old_ledger():
    assert [r for r in REVISIONS if not (FIXTURES / f"ledger-{r}.db").exists()] == []


def test_every_kind_of_event_stands_in_some_old_ledger():
    """After adding a kind, teach make_ledger to write it, and keep that ledger too."""
    names = set()
    for fixture in FIXTURES.glob("ledger-*.db"):
        with closing(sqlite3.connect(shutil.copyfile(fixture, COPY))) as connection:
            names |= {name for (name,) in connection.execute("SELECT name FROM events")}
    assert names == set(EVENT_TYPES)
