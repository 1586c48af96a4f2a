"""Faults of a ledger in a file."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError, LedgerError
from benchledger.storage.store import Batch, Store, head
from tests.storage.support import checked_chain, promotion, sql, write_text


def python(code):
    loaded = "from benchledger.storage.store import *\n"
    return subprocess.run([sys.executable, "-c", loaded + code], capture_output=True, text=True)


@pytest.fixture
def file():
    with Store("ledger.db") as store:
        store.append(promotion("1"))
    return Path("ledger.db")


def test_a_full_database_says_so_and_takes_writes_again_later(file):
    batch = Batch()
    batch.add(promotion(batch.text("x" * 1_000_000)))

    def write_without_room(store):
        with store.writing() as writer:
            writer.connection.exec_driver_sql("PRAGMA max_page_count = 1").all()
            writer.write(batch)

    with Store(file) as store, pytest.raises(LedgerError, match=r"disk is full\. Free some space"):
        write_without_room(store)
    with Store(file) as store:
        write_text(store, "x" * 1_000_000)
    assert len(checked_chain(str(file))) == 2


def test_a_write_that_the_disk_cuts_short_leaves_the_ledger_valid(file):
    done = python("""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
batch = Batch()
batch.text("x" * 1_000_000)
with Store("ledger.db").writing() as writer:
    writer.write(batch)
""")
    assert "Free some space" in done.stderr.splitlines()[-1]
    assert sql(str(file), "PRAGMA integrity_check") == [("ok",)]
    assert sql(str(file), "SELECT * FROM texts") == []
    assert len(checked_chain(str(file))) == 1


def test_a_read_only_file_can_be_read_but_not_written(file):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        copy = Path(folder, "ledger.db")
        copy.write_bytes(file.read_bytes())
        copy.chmod(0o444)
        # Root may write anything, so the child gives up its rights once it has loaded the code.
        done = python(f"""
import os
head(Store("ledger.db"))
if {os.geteuid() == 0}:
    os.setuid(65534)
store = Store({str(copy)!r})
print(head(store).seq)
with store.writing() as writer:
    writer.insert(tables.texts, [{{"hash": "h", "content": "c"}}])
""")
    assert done.stdout == "1\n"
    assert "is read-only. Check that you may write" in done.stderr


def test_a_damaged_file_says_how_to_recover(file):
    file.write_bytes(file.read_bytes()[:20_000])
    with pytest.raises(LedgerError, match=r"is damaged.*backup"), Store(file) as store:
        head(store)


def test_other_files_are_refused_and_left_alone():
    Path("notes.txt").write_text("my notes " * 100)
    sql("other.db", "CREATE TABLE runs (id)")
    before = [Path(name).read_bytes() for name in ("notes.txt", "other.db")]
    for name, message in [("notes.txt", "not a ledger"), ("other.db", "another"), (".", "folder")]:
        with pytest.raises(InputError, match=message):
            Store(name)
    assert [Path(name).read_bytes() for name in ("notes.txt", "other.db")] == before


def test_a_new_ledger_waits_for_whoever_else_is_making_it(file):
    options = {"isolation_level": None, "check_same_thread": False}
    with closing(sqlite3.connect("new.db", **options)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.rollback).start()
        Store("new.db").close()
    assert sql("new.db", "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("setting", ["soon", "0", "-1", "nan", "inf"])
def test_a_time_out_must_be_a_number_of_seconds(setting, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LOCK_TIMEOUT", setting)
    with pytest.raises(InputError, match="BENCHLEDGER_LOCK_TIMEOUT"):
        Store("ledger.db")


def test_neither_a_new_file_nor_a_current_one_loads_psycopg_or_alembic(file):
    loaded = "{'psycopg', 'alembic'} & set(sys.modules)"
    opened = "Store('ledger.db'); Store('new.db')"
    assert python(f"import sys; {opened}; print({loaded})").stdout == "set()\n"
