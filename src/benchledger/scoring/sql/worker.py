"""The process that runs untrusted SQL. It imports only the standard library, to start fast.

It is a separate process for two reasons. SQLite's memory limit holds for a whole process, so it
would bind the ledger too. And a single step of SQLite cannot be interrupted, so it could hang a
run.
"""

import marshal
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

MAX_STEPS = 50_000_000
MAX_ROWS = 100_000
OUT_OF_CPU, WALL_TIMEOUT = 71, 72
"""The exit codes for exceeding the limit on processor time, and that on wall-clock time."""

_HEAP_BYTES = 256_000_000
_VALUE_BYTES = 10_000_000
_RESULT_BYTES = 32_000_000
_BYTES_PER_CELL = 16
_SCRIPT_STEPS = 2 * MAX_STEPS
_STEPS_PER_CHECK = 10_000
_STEPS_PER_CPU_SECOND = 5_000_000  # Several times slower than SQLite, so that steps run out first.
_WALL_PER_CPU_SECOND = 30
_KEPT_OPEN = 8
_READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_BARRED_FUNCTIONS = ("load_extension", "fts3_tokenizer", "random", "randomblob")


class _LimitError(Exception):
    pass


class _Watchdog(threading.Thread):
    """Ends the process when a few steps take very long, as a search in a huge string does."""

    deadlines: tuple[float, float] | None = None

    def run(self) -> None:
        while True:
            time.sleep(0.2)
            if deadlines := self.deadlines:
                if time.process_time() > deadlines[0]:
                    os._exit(OUT_OF_CPU)
                if time.monotonic() > deadlines[1]:
                    os._exit(WALL_TIMEOUT)

    @contextmanager
    def limiting(self, connection: sqlite3.Connection, steps: int) -> Iterator[None]:
        """Limits the steps, processor time and wall-clock time of the SQL that runs inside it.

        The step limit comes first because a busy machine does not affect it. Exceeding the
        processor time is the query's fault, while exceeding only the wall-clock time is the
        machine's.
        """
        checks = iter(range(steps // _STEPS_PER_CHECK))
        connection.set_progress_handler(lambda: next(checks, None) is None, _STEPS_PER_CHECK)
        cpu = max(1, steps / _STEPS_PER_CPU_SECOND)
        self.deadlines = time.process_time() + cpu, time.monotonic() + cpu * _WALL_PER_CPU_SECOND
        try:
            yield
        except sqlite3.OperationalError as error:
            if str(error) == "interrupted":
                raise _LimitError(f"it took more than {steps:,} steps") from None
            raise
        except MemoryError:
            raise _LimitError(f"it needs more than {_HEAP_BYTES // 10**6} MB of memory") from None
        finally:
            self.deadlines = None


def _open(uri: str, script: str, watchdog: _Watchdog) -> sqlite3.Connection:
    """Opens a database, runs its script within the limits, and then makes it read-only."""
    # A cached statement would carry its count of steps over, and skip the authorizer.
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, cached_statements=0)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    connection.execute(f"PRAGMA hard_heap_limit = {_HEAP_BYTES}")
    connection.execute("PRAGMA temp_store = MEMORY")  # Sorts count as memory, and fill no disk.
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _VALUE_BYTES)
    connection.set_authorizer(_authorize_script)
    with watchdog.limiting(connection, _SCRIPT_STEPS):
        connection.executescript(script)
        connection.commit()
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    connection.set_authorizer(None)
    connection.execute("PRAGMA query_only = ON")
    return connection


def _authorize_script(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        return sqlite3.SQLITE_IGNORE  # Dumps start with some, and none bears on the rows.
    barred = action == sqlite3.SQLITE_FUNCTION and second in _BARRED_FUNCTIONS
    return sqlite3.SQLITE_DENY if barred or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _query(connection: sqlite3.Connection, sql: str) -> tuple[object, ...]:
    """Runs a query that may only read, and returns its columns, its rows and the tables it read."""
    tables = set()

    def authorize_query(action: int, first: str | None, second: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            tables.add(str(first).lower())
            return sqlite3.SQLITE_OK
        if action == sqlite3.SQLITE_UPDATE and first == "sqlite_master":
            return sqlite3.SQLITE_IGNORE  # SQLite asks this itself, to set up json_each().
        if action == sqlite3.SQLITE_PRAGMA and first == "data_version":
            return sqlite3.SQLITE_IGNORE  # And this, to read a full-text table.
        barred = action == sqlite3.SQLITE_FUNCTION and second in _BARRED_FUNCTIONS
        return sqlite3.SQLITE_OK if action in _READ_ACTIONS and not barred else sqlite3.SQLITE_DENY

    connection.set_authorizer(authorize_query)
    cursor = connection.execute(sql)
    rows, size = [], 0
    try:
        if cursor.description is None:
            raise _LimitError("it is not a query")
        for row in cursor:
            rows.append(row)
            size += _BYTES_PER_CELL * len(row)
            size += sum(len(cell) for cell in row if isinstance(cell, str | bytes))
            if len(rows) > MAX_ROWS:
                raise _LimitError(f"it returns more than {MAX_ROWS:,} rows")
            if size > _RESULT_BYTES:
                raise _LimitError(f"it returns more than {_RESULT_BYTES // 10**6} MB")
        return tuple(column[0] for column in cursor.description), rows, frozenset(tables)
    finally:
        cursor.close()


def _serve() -> None:
    """Answers ("open", key, uri, script) and ("query", key, sql, steps) until its input ends."""
    watchdog = _Watchdog(daemon=True)
    watchdog.start()
    connections: dict[str, sqlite3.Connection] = {}

    def reply(verb: str, key: str, uri_or_sql: str, script_or_steps: Any) -> tuple[str, object]:
        if verb == "open":
            if len(connections) == _KEPT_OPEN:
                connections.pop(next(iter(connections))).close()
            connections[key] = _open(uri_or_sql, script_or_steps, watchdog)
            return "done", None
        if key not in connections:
            return "closed", None
        with watchdog.limiting(connections[key], script_or_steps):
            return "done", _query(connections[key], uri_or_sql)

    while True:
        request = marshal.loads(marshal.load(sys.stdin.buffer))
        try:
            outcome = reply(*request)
        except (sqlite3.Error, _LimitError, ValueError) as error:
            outcome = "failed", str(error)
        sys.stdout.buffer.write(pack_message(outcome))
        sys.stdout.buffer.flush()


def pack_message(message: Any) -> bytes:
    """Serialises a message as one string of bytes, which is read at once and not cell by cell."""
    return marshal.dumps(marshal.dumps(message))


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
