"""Keeps a ledger in an SQLite file.

Writers take turns through BEGIN IMMEDIATE, and the write-ahead log lets readers go on meanwhile.
That log does not work over a network file system, and even a reader must be able to write in the
file's folder. While the ledger is in use, the `-wal` file beside it is part of it.
"""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event

from benchledger.domain.errors import BenchledgerError, InputError, LedgerError
from benchledger.storage.database import Database, lock_timeout, locked_error, missing_ledger_error

_NO_ACCESS = (
    "Check that you may write both the file and its folder, or work on a copy in a folder of "
    "your own."
)
_FAULTS = {
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space and try again; what was "
    "committed is safe.",
    sqlite3.SQLITE_IOERR: "met a disk error: the disk may be full, over a quota or failing. Free "
    "some space and try again; what was committed is safe.",
    sqlite3.SQLITE_READONLY: f"is read-only. {_NO_ACCESS}",
    sqlite3.SQLITE_CANTOPEN: f"cannot be opened. {_NO_ACCESS}",
    sqlite3.SQLITE_CORRUPT: "is damaged. Keep a copy of the file, and restore the ledger from a "
    "backup or an export.",
}


class SQLite(Database):
    _driver_error = sqlite3.Error

    def __init__(self, path: Path, *, create: bool) -> None:
        options = {"timeout": lock_timeout(), "isolation_level": None}
        _prepare_path(path, create)
        super().__init__(str(path), URL.create("sqlite", database=str(path)), connect_args=options)
        event.listen(self._engine, "connect", _commit_durably)

    def prepare(self) -> None:
        # When two processes switch to WAL at once, SQLite fails one of them without waiting.
        deadline = time.monotonic() + lock_timeout()
        while True:
            try:
                with closing(self._engine.raw_connection()) as connection:
                    connection.cursor().execute("PRAGMA journal_mode=WAL")
                return
            except sqlite3.Error as error:
                if _result_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explain(error) from error
            time.sleep(0.01)

    def insert(self, connection: Connection, into: str, rows: Sequence[Sequence[Any]]) -> None:
        placeholders = ",".join("?" * len(rows[0]))
        _driver(connection).executemany(f"INSERT INTO {into} VALUES ({placeholders})", rows)

    def insert_texts(self, connection: Connection, texts: Mapping[str, str]) -> None:
        statement = "INSERT INTO texts (hash, content) VALUES (?, ?) ON CONFLICT DO NOTHING"
        _driver(connection).executemany(statement, texts.items())

    @contextmanager
    def _begin(self, connection: Connection, *, writing: bool) -> Iterator[None]:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
        yield

    def _explain(self, error: sqlite3.Error) -> BenchledgerError:
        code = _result_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return InputError(
                f"{self.location} is not a ledger, or its start is damaged. Name another file, or "
                "restore this one from a backup."
            )
        if code == sqlite3.SQLITE_BUSY:
            return locked_error(self.location)
        fault = _FAULTS.get(code, f"cannot be used: {error}.")
        return LedgerError(f"The ledger at {self.location} {fault}")


def _prepare_path(path: Path, create: bool) -> None:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as {path / 'ledger.db'}.")
        if not create and not path.exists():
            raise missing_ledger_error(str(path))
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep a ledger in {path.parent}: {error.strerror}.") from error


def _commit_durably(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA synchronous=FULL")


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _result_code(error: sqlite3.Error) -> int:
    """Return the primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
