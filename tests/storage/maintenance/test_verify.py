from pathlib import Path

import pytest

from benchledger.domain.benchmarks import benchmark_hash
from benchledger.domain.events import BenchmarkRegistered, ModelRegistered
from benchledger.domain.items import Item
from benchledger.domain.models import ModelVersion
from benchledger.storage.maintenance import read_tables
from benchledger.storage.store import Batch, Store
from tests.storage.maintenance.support import DEFAULT, answer_hash, append_raw, dump, sql, unguard


@pytest.fixture(autouse=True)
def _several_batches(monkeypatch):
    monkeypatch.setattr(read_tables, "_ROWS_PER_BATCH", 25)


def damage(cli, *arguments):
    outcome = cli("verify", "--json", *arguments)
    assert (outcome.code, outcome.json["ok"]) == (1, False), outcome.err
    return outcome.json


def test_the_first_bad_event_is_named_and_nothing_builds_on_it(cli, ledger, filled):
    filled()
    intact = cli("verify", "--json")
    assert (intact.code, intact.json["warnings"]) == (0, [])
    unguard(ledger)
    assert "append-only" in cli("verify").err
    sql(ledger, "UPDATE events SET payload = '{' WHERE seq = 3", "DELETE FROM events WHERE seq = 9")
    found, before = damage(cli), dump(ledger)
    assert (found["first_bad_event"], found["rebuild_mends"]) == (3, False)
    assert found["counts"] == {"bad_event": 1, "missing_event": 1}
    assert cli("verify").out.startswith("DAMAGED  Event 3 (run_started)")
    assert [cli("rebuild").code, cli("export", "out.gz").code] == [1, 1]
    assert dump(ledger) == before
    assert not Path("out.gz").exists()


def test_a_noted_head_shows_a_cut_off_tail(cli, ledger, filled):
    live = filled()
    early = cli("verify", "--json").json["head"]
    cli("promote", live)
    late = cli("verify", "--json").json
    assert cli("verify", "--head", early[:8].upper()).code == 0
    unguard(ledger)
    sql(ledger, f"DELETE FROM events WHERE seq = {late['events']}")
    assert cli("rebuild").code == 0
    assert cli("verify", "--head", early).code == 0
    assert damage(cli, "--head", late["head"])["counts"] == {"head_not_found": 1}
    assert [cli("verify", "--head", bad).code for bad in ("", "abc", "z" * 64)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("DELETE FROM texts", "missing_text"),
        ("UPDATE texts SET content = NULL", "missing_text"),
        ("UPDATE texts SET content = 'x'", "corrupted_text"),
    ],
)
def test_a_missing_response_is_told_from_a_corrupted_one(cli, ledger, run, change, code):
    live = run("acc80").json["run"]
    digest = answer_hash(ledger, "sum-0000")
    sql(ledger, f"{change} WHERE hash = '{digest}'")
    [problem] = damage(cli)["problems"]
    assert (problem["code"], problem["run"], problem["item"]) == (code, live, "sum-0000")
    assert cli("redact", digest, "--yes", "--reason", "Lost").code == 0
    assert cli("verify").code == 0


def test_rebuild_mends_changed_missing_and_extra_rows_and_tables(cli, ledger, filled):
    filled()
    before = dump(ledger)
    sql(
        ledger,
        "UPDATE scores SET value = 0.5 WHERE item = 'sum-0007'",
        "UPDATE responses SET item = 'other' WHERE item = 'sum-0008'",
        "DROP TABLE baselines",
        "ALTER TABLE verdicts DROP COLUMN comparison",
    )
    found = damage(cli)
    counts = {"changed_row": 1, "missing_row": 1, "extra_rows": 1, "missing_table": 2}
    assert (found["counts"], found["rebuild_mends"]) == (counts, True)
    assert "benchledger rebuild" in cli("verify").out
    assert cli("rebuild").code == 0
    assert dump(ledger) == before
    assert cli("verify").code == 0


def test_versions_must_match_what_they_stand_for(cli, ledger):
    item, batch = Item(id="q", input="1 + 1?", target="2"), Batch()
    batch.text(item.stored())
    entries = [item.entry().model_copy(update={"hash": "0" * 64})]
    unscored = {"benchmark": "b", "prompt": None, "scorer": None}
    version = benchmark_hash(entries, None, None)
    batch.add(BenchmarkRegistered(version=version, items=entries, **unscored))
    batch.add(BenchmarkRegistered(version="1" * 64, items=[item.entry()], **unscored))
    batch.add(ModelRegistered(version="2" * 64, definition=ModelVersion(id="m")))
    with Store(ledger) as store, store.writing() as writer:
        writer.write(batch)
    found = [(each["code"], each["seq"]) for each in damage(cli)["problems"]]
    assert found == [("bad_version", seq) for seq in (1, 2, 3)]


@pytest.mark.parametrize(
    ("event", "code", "words"),
    [
        (("run_finished", "{not json"), 1, "cannot be read"),
        (("planet_named", "{}"), 2, "newer benchledger"),
        (("run_finished", "{}", 2), 2, "newer benchledger"),
        (("run_resumed", '{"run": "a", "later": 1}'), 2, "newer benchledger"),
    ],
)
def test_a_newer_event_is_told_from_an_unreadable_one(cli, event, code, words):
    append_raw(DEFAULT, *event)
    outcome = cli("verify")
    assert outcome.code == code
    assert words in outcome.out + outcome.err


def test_invalid_utf8_is_damage(cli, run):
    run("acc80")
    unguard(DEFAULT)
    invalid = "CAST(x'ff41' AS TEXT)"
    sql(
        DEFAULT,
        f"UPDATE texts SET content = {invalid} WHERE hash = '{answer_hash(DEFAULT, 'sum-0000')}'",
        f"UPDATE events SET name = {invalid} WHERE seq = 2",
        f"UPDATE scores SET extracted = {invalid} WHERE item = 'sum-0001'",
    )
    assert damage(cli)["counts"] == {"bad_event": 1, "corrupted_text": 1, "changed_row": 1}
    assert [cli("verify").code, cli("rebuild").code] == [1, 1]


def test_a_file_that_is_cut_short_is_damage(cli, run):
    run("acc80")
    file = Path(DEFAULT)
    file.write_bytes(file.read_bytes()[:50_000])
    assert damage(cli)["counts"] == {"unreadable": 1}
