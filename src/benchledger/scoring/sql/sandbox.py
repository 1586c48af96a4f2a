"""Runs read-only queries on a user's databases, within limits and in separate processes."""

import atexit
import hashlib
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.domain.hashing import text_hash
from benchledger.formats.files import MEGABYTE, read_text, require_file
from benchledger.scoring.base import ScoringError
from benchledger.scoring.sql import worker
from benchledger.scoring.sql.worker import MAX_STEPS

Cell = int | float | str | bytes | None
Row = tuple[Cell, ...]

_INHERITED_VARIABLES = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")

SUFFIXES = (".sqlite", ".sqlite3", ".db", ".sql")
_HEADER = b"SQLite format 3\0"
_LARGEST_SCRIPT = 16 * MEGABYTE
_SCHEMA_QUERY = """SELECT sql FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name"""


class QueryError(BenchledgerError):
    """The SQL is invalid, does more than read, or exceeds a limit."""


class UnusableDatabaseError(QueryError):
    """The fault is in the database or its script, and not in the query."""


class QueryResult(NamedTuple):
    columns: tuple[str, ...]
    rows: list[Row]
    tables: frozenset[str] = frozenset()
    """The tables that the query reads."""


@dataclass(frozen=True)
class QuerySource:
    """A database's URI or the script that builds it, with the hash of its content."""

    hash: str
    uri: str = ":memory:"
    script: str = field(default="", repr=False)

    @classmethod
    def of_script(cls, script: str) -> "QuerySource":
        return cls(text_hash(script), script=script)


def read_only_query(script: str, sql: str) -> QueryResult:
    """Runs one query on the database that `script` builds. Neither needs to be trusted.

    Raises `QueryError` if the query or the script is at fault, and `ScoringError` if the machine
    is.
    """
    return execute(QuerySource.of_script(script), sql)


def execute(source: QuerySource, sql: str, steps: int = worker.MAX_STEPS) -> QueryResult:
    """Runs one query in a worker process, which first opens the database if it has not yet."""
    key = source.hash + source.uri
    with _borrow_worker() as process:
        status, value = process.ask("query", key, sql, steps)
        if status == "closed":
            status, value = process.ask("open", key, source.uri, source.script)
            if status == "failed":
                raise UnusableDatabaseError(value)
            status, value = process.ask("query", key, sql, steps)
    if status == "failed":
        raise QueryError("it may only read" if value == "not authorized" else value)
    return QueryResult(*value)


class _WorkerProcess:
    """A worker process. It gets almost no environment variables, and so no API keys."""

    def __init__(self) -> None:
        try:
            self.child = subprocess.Popen(
                [sys.executable, "-I", "-S", worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
                start_new_session=True,  # Ctrl-C lets a run finish scoring what it has paid for.
            )
        except OSError as error:
            raise ScoringError(f"The process that runs SQL did not start: {error}") from error

    def ask(self, *request: object) -> tuple[str, Any]:
        """Sends a request to the worker, and returns the status and the value of its reply."""
        assert self.child.stdin
        assert self.child.stdout
        try:
            self.child.stdin.write(worker.pack_message(request))
            self.child.stdin.flush()
            reply: tuple[str, Any] = marshal.loads(marshal.load(self.child.stdout))
        except (EOFError, OSError):
            code = self.child.wait()
            if code == worker.OUT_OF_CPU:
                return "failed", "it took too much processor time"
            why = "the machine is too busy" if code == worker.WALL_TIMEOUT else f"exit code {code}"
            raise ScoringError(f"The process that runs SQL ended ({why}). Try again.") from None
        return reply

    def close(self) -> None:
        self.child.kill()
        with suppress(OSError), self.child:
            pass


_idle_workers: list[_WorkerProcess] = []
_worker_slots = threading.Semaphore(4)


@contextmanager
def _borrow_worker() -> Iterator[_WorkerProcess]:
    """Lends an idle worker process or a new one, waiting if too many are in use."""
    with _worker_slots:
        try:
            process = _idle_workers.pop()
        except IndexError:
            process = _WorkerProcess()
        if process.child.poll() is not None:
            process.close()
            process = _WorkerProcess()
        try:
            yield process
        except BaseException:
            process.close()  # Its reply may still come, and be taken for the next query's.
            raise
        _idle_workers.append(process)


@atexit.register
def _close_idle() -> None:
    while _idle_workers:
        _idle_workers.pop().close()


_Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class SqlDatabase:
    """A user's database, which can be queried and must not change while it is in use."""

    source: QuerySource
    path: Path | None = None
    stamp: _Stamp = None
    """A SQLite file's size and modification time when it was hashed, to notice a later change."""

    def run(self, sql: str, steps: int = MAX_STEPS) -> QueryResult:
        try:
            return execute(self.source, sql, steps)
        finally:
            if self.path and self.stamp and _file_stamp(self.path) != self.stamp:
                raise ScoringError(f"{self.path} changed while in use. Restore it, and resume.")

    @cached_property
    def schema(self) -> str:
        """The CREATE statements of its tables and views."""
        name = self.path or "The script of the sql scorer"
        try:
            rows = self.run(_SCHEMA_QUERY).rows
        except QueryError as error:
            raise InputError(
                f"{name} cannot be loaded: {error}. Give a whole SQLite file, or a script in "
                "SQLite's dialect."
            ) from None
        if not rows:
            raise InputError(f"{name} has no tables. Check that it is the right database.")
        return "\n".join(f"{sql!s};" for (sql,) in rows)


def read_database(path: Path) -> SqlDatabase:
    """Hashes a SQLite file or reads a .sql script, and returns it as a database."""
    require_file(path)
    if path.suffix.lower() == ".sql":
        return SqlDatabase(QuerySource.of_script(read_text(path, _LARGEST_SCRIPT)), path)
    path = path.resolve()
    if (log := _file_stamp(Path(f"{path}-wal"))) and log[0]:
        raise InputError(
            f"Part of {path} is still in {path.name}-wal. Close the program that has it open, or "
            f'use a copy: sqlite3 {path.name} ".backup copy.db"'
        )
    stamp = _file_stamp(path)
    # As immutable, it is read without locks, and no file appears beside it.
    source = QuerySource(_file_hash(path, stamp), f"{path.as_uri()}?mode=ro&immutable=1")
    return SqlDatabase(source, path, stamp)


def databases_in(folder: Path) -> dict[str, Path]:
    """Returns the path of each database in a folder, by its name.

    A database is NAME.sqlite, or NAME/NAME.sqlite as in Spider and BIRD. It may also end in
    .sqlite3, .db or .sql.
    """
    found: dict[str, Path] = {}
    for ending in SUFFIXES:
        nested = (path for path in folder.glob(f"*/*{ending}") if path.stem == path.parent.name)
        for path in (*folder.glob(f"*{ending}"), *nested):
            if path.is_file() and not path.name.startswith("."):
                found.setdefault(path.stem, path)
    return dict(sorted(found.items()))


def _file_stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: _Stamp) -> str:
    """Returns the SHA-256 of a SQLite file. `stamp` serves only as part of the cache key."""
    try:
        with path.open("rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise InputError(f"{path} is not a SQLite database. A script's name ends in .sql.")
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
