"""The contract of a store. Every test that takes `ledger` runs on both databases."""

import multiprocessing
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select

from benchledger import migrations
from benchledger.domain.errors import InputError, LedgerError, MissingLedgerError
from benchledger.domain.events import ResponseScored
from benchledger.storage import tables
from benchledger.storage.decisions import current_baselines
from benchledger.storage.store import Batch, Store, head
from benchledger.storage.texts import read_texts
from tests.storage.support import checked_chain, promote_many, promotion, sql, write_text


@pytest.fixture
def store(ledger):
    with Store(ledger) as opened:
        yield opened


def test_each_event_is_chained_to_the_one_before(store, ledger):
    store.append(promotion("1"), promotion("2"))
    store.append(promotion("3"))
    assert head(store) == (3, checked_chain(ledger)[-1])


def test_the_database_itself_refuses_to_change_an_event(store, ledger):
    store.append(promotion("1"))
    row = "INTO events VALUES (1, '', '', 1, '', '')"
    own = ["TRUNCATE events"] if "://" in ledger else [f"INSERT OR REPLACE {row}"]
    upsert = f"INSERT {row} ON CONFLICT (seq) DO UPDATE SET payload = ''"
    for statement in ["UPDATE events SET payload = '{}'", "DELETE FROM events", upsert, *own]:
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError), match="append-only"):
            sql(ledger, statement)
    assert len(checked_chain(ledger)) == 1


def test_a_failed_write_leaves_no_event_text_or_row(store):
    batch = Batch()
    digest = batch.text("an answer")
    batch.add(promotion("1"))

    def write_then_fail():
        with store.writing() as writer:
            writer.write(batch)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_then_fail()
    assert (head(store).seq, read_texts(store, [digest]), current_baselines(store)) == (0, {}, {})


def test_a_doubled_result_is_refused_with_all_of_its_batch(store):
    scored = ResponseScored(run="r", item="i", repeat=0, value=1)
    store.append(scored)
    with pytest.raises(LedgerError, match=r"(?i)unique"):
        store.append(promotion("1"), scored)
    store.append(promotion("2"))
    assert head(store).seq == 2


def test_a_text_is_stored_once_and_stays_removed(store, ledger):
    write_text(store, "same")
    write_text(store, "same")
    assert sql(ledger, "SELECT content FROM texts") == [("same",)]
    sql(ledger, "UPDATE texts SET content = NULL")
    write_text(store, "same")
    assert sql(ledger, "SELECT content FROM texts") == [(None,)]


def test_inserted_rows_read_back_exactly_and_sort_by_their_bytes(store):
    ids = ["", "\\N", "\\.", "a\tb\r\n", "%s ? :x", "'\"", "B", "a", "é", "\U0001f600"]
    values = [0.1 + 0.2, 1e-300, -1e300, 1 / 3, 0.0] * 2
    blank = dict.fromkeys(tables.scores.c.keys()) | {"run": "r", "repeat": 0}
    rows = [
        blank | {"item": item, "value": value, "unreadable": value > 0.3}
        for item, value in zip(ids, values, strict=True)
    ]
    with store.writing() as writer:
        writer.insert(tables.scores, [])
        writer.insert(tables.scores, rows)
    found = store.rows(select(tables.scores).order_by(tables.scores.c.item))
    assert [row._asdict() for row in found] == sorted(rows, key=lambda row: row["item"])


def test_a_snapshot_does_not_see_later_writes(store):
    with store.reading() as snapshot:
        assert head(snapshot).seq == 0
        store.append(promotion("1"))
        assert head(snapshot).seq == 0


def test_the_migrations_build_the_tables_that_the_code_declares(store):
    with store.reading() as snapshot:
        options = {"version_table": migrations.VERSION_TABLE}
        context = MigrationContext.configure(snapshot.connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []


def test_the_listed_revisions_are_alembics():
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    assert [s.revision for s in scripts.walk_revisions()][::-1] == list(migrations.REVISIONS)


def test_a_ledger_from_a_newer_release_is_refused(store, ledger):
    sql(ledger, "UPDATE benchledger_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer benchledger"):
        Store(ledger)


def test_another_programs_database_is_refused(ledger):
    sql(ledger, "CREATE TABLE runs (id integer)")
    with pytest.raises(InputError, match="another program"):
        Store(ledger)


def test_reading_starts_no_ledger(ledger):
    sql(ledger, "SELECT 1")
    for _ in range(2):
        with pytest.raises(MissingLedgerError):
            Store(ledger, create=False)


def test_a_writer_waits_only_so_long_and_readers_not_at_all(store, ledger, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LOCK_TIMEOUT", "0.2")
    with store.writing() as writer, Store(ledger) as other:
        writer.append(promotion("1"))
        assert head(other).seq == 0
        with pytest.raises(LedgerError, match=r"locked.*0\.2 s.*BENCHLEDGER_LOCK_TIMEOUT"):
            other.append(promotion("2"))
    assert len(checked_chain(ledger)) == 1


def test_threads_share_a_store(store, ledger):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.append(promotion(str(n))), range(40)))
    assert len(checked_chain(ledger)) == 40


def test_eight_processes_start_one_ledger_at_once_and_lose_nothing(ledger):
    # A fork server loads the libraries once, so the eight really do start together.
    context = multiprocessing.get_context("forkserver")
    libraries = ["benchledger.migrations.upgrade", "sqlalchemy.dialects.postgresql", "pytest"]
    context.set_forkserver_preload(["benchledger.storage.store", "psycopg", *libraries])
    start = context.Barrier(8)
    writers = [
        context.Process(target=promote_many, args=(ledger, str(n), 15, start)) for n in range(8)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8
    assert len(checked_chain(ledger)) == 120
    assert sql(ledger, "SELECT count(DISTINCT runs) FROM baselines") == [(120,)]
