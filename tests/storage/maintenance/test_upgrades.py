"""Events of an earlier schema version are upgraded on read, and stay as they are stored."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from sqlalchemy import select

from benchledger.domain.event_base import NewerEventError, UnreadableEventError
from benchledger.domain.events import EVENT_TYPES, Event, IndexedEvent, NightEnded
from benchledger.domain.hashing import GENESIS, event_hash
from benchledger.storage import tables
from benchledger.storage.decisions import latest_decision
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Store
from tests.storage.maintenance.support import append_raw, dump

FIXTURE = Path(__file__).parents[2] / "fixtures" / "ledger-0001.db"
OLD = "old.db"


@pytest.fixture
def old_ledger(monkeypatch):
    """Every kind of event, in a shape that only two further upgrades make readable."""
    with Store(shutil.copyfile(FIXTURE, "original.db")) as original, Store(OLD) as store:
        rows = {
            table: [row._asdict() for row in original.rows(select(table))]
            for table in (tables.events, tables.texts, *tables.DERIVED)
        }
        digest = GENESIS
        for row in sorted(rows[tables.events], key=lambda row: row["seq"]):
            row["payload"] = f'{{"first":{row["payload"]}}}'
            fields = (row[key] for key in ("seq", "time", "name", "schema_version", "payload"))
            row["hash"] = digest = event_hash(digest, *fields)
        with store.writing() as writer:
            for table, copied in rows.items():
                writer.insert(table, copied)
    for kind in EVENT_TYPES.values():
        steps = {1: lambda old: {"second": old["first"]}, 2: lambda old: old["second"]}
        steps |= {version + 2: step for version, step in kind.upgrades.items()}
        monkeypatch.setattr(kind, "upgrades", steps)
        monkeypatch.setattr(kind, "schema_version", kind.schema_version + 2)
    monkeypatch.setenv("BENCHLEDGER_LEDGER", OLD)
    return dump(OLD)


def test_old_events_are_verified_and_rebuilt_and_stay_as_stored(cli, old_ledger):
    assert cli("verify", "--json").json["problems"] == []
    assert cli("rebuild").code == 0
    assert dump(OLD) == old_ledger


def test_an_export_keeps_the_stored_bytes(cli, old_ledger, monkeypatch):
    assert cli("export", "ledger.gz").code == 0
    assert rb"{\"first\":" in gzip.decompress(Path("ledger.gz").read_bytes())
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "restored.db")
    assert cli("restore", "ledger.gz").code == 0
    assert dump("restored.db") == old_ledger


def test_old_events_make_a_bundle(cli, old_ledger, monkeypatch):
    assert cli("export", "bundle.gz", "--baseline", "--benchmark", "sums").code == 0
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "restored.db")
    assert cli("restore", "bundle.gz", "--json").json["baselines"] == ["sums:prod"]


def test_an_old_bundle_is_restored(cli, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", shutil.copyfile(FIXTURE, "source.db"))
    assert cli("export", "bundle.gz", "--baseline", "--benchmark", "sums").code == 0
    kind = EVENT_TYPES["baseline_promoted"]
    rename = {kind.schema_version: lambda old: old | {"model": "renamed"}}
    monkeypatch.setattr(kind, "upgrades", rename)
    monkeypatch.setattr(kind, "schema_version", kind.schema_version + 1)
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "restored.db")
    assert cli("restore", "bundle.gz", "--json").json["baselines"] == ["sums:renamed"]


def test_queries_upgrade_the_events_that_they_read(old_ledger):
    with Store(OLD) as store:
        kinds = [kind for kind in EVENT_TYPES.values() if issubclass(kind, IndexedEvent)]
        found = [filing for kind in kinds for filing in read_indexed_events(store, kind)]
        assert len(found) == len(old_ledger["filings"]) > 0
        candidate = store.rows(select(tables.verdicts.c.candidate))[0].candidate
        assert latest_decision(store, candidate).verdict == "regression"


def test_new_events_follow_old_ones_in_the_current_version(cli, old_ledger):
    removed = cli("redact", "--containing", "It adds up.", "--reason", "Test", "--yes")
    assert removed.code == 0, removed.err
    assert cli("verify").code == 0
    added = {row[2:4] for row in dump(OLD)["events"] - old_ledger["events"]}
    assert added == {("content_redacted", EVENT_TYPES["content_redacted"].schema_version)}


@pytest.mark.parametrize(
    ("ahead", "payload", "error"),
    [
        (1, {"night": "n", "outcome": "pass"}, NewerEventError),
        (0, {"night": "n", "outcome": "pass", "later": 1}, NewerEventError),
        (0, {"night": "n"}, UnreadableEventError),
        (-1, {"night": "n", "outcome": "pass"}, UnreadableEventError),
        (-1, {"second": {"night": "n", "outcome": "pass", "stray": 1}}, UnreadableEventError),
    ],
)
def test_a_newer_or_unreadable_event_is_refused(cli, old_ledger, ahead, payload, error):
    append_raw(OLD, NightEnded.name, json.dumps(payload), NightEnded.schema_version + ahead)
    seq = len(old_ledger["events"]) + 1
    with Store(OLD) as store:
        with store.writing() as writer:
            writer.insert(tables.filings, [{"seq": seq, "name": NightEnded.name, "subject": "n"}])
        with pytest.raises(error, match=f"Event {seq} "):
            read_indexed_events(store, NightEnded, "n")
    assert cli("verify").code == (2 if error is NewerEventError else 1)


def test_a_version_without_an_upgrade_is_refused_where_it_is_defined():
    with pytest.raises(TypeError, match="no upgrade from schema version 2"):

        class Skipping(Event):
            name = "skipping"
            schema_version = 3
            upgrades = {1: dict}  # noqa: RUF012

    assert "skipping" not in EVENT_TYPES


def test_a_subclass_at_any_depth_is_registered_under_a_name_of_its_own():
    class Unnamed(IndexedEvent): ...

    class Named(Unnamed):
        name = "named"

    assert EVENT_TYPES.pop("named") is Named
    with pytest.raises(TypeError, match="NightEnded has the name night_ended"):

        class Twin(Unnamed):
            name = "night_ended"
