"""Read-only queries within limits, in processes that are kept for the next query."""

import atexit
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchledger.domain.errors import BenchledgerError
from benchledger.domain.hashing import text_hash
from benchledger.scoring.base import ScoringError
from benchledger.scoring.sql import worker

Cell = int | float | str | bytes | None
Row = tuple[Cell, ...]

_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class QueryError(BenchledgerError):
    """The SQL is invalid, does more than read, or is past a limit."""


class UnusableDatabaseError(QueryError):
    """The fault is in the database or its script, and not in the query."""


class QueryResult(NamedTuple):
    columns: tuple[str, ...]
    rows: list[Row]
    tables: frozenset[str] = frozenset()
    """Those that the query reads."""


@dataclass(frozen=True)
class QuerySource:
    """A database as SQLite opens it, and the hash of its content."""

    hash: str
    uri: str = ":memory:"
    script: str = field(default="", repr=False)

    @classmethod
    def of_script(cls, script: str) -> "QuerySource":
        return cls(text_hash(script), script=script)


def read_only_query(script: str, sql: str) -> QueryResult:
    """Run one query on the database that `script` builds. Neither needs to be trusted.

    Raises `QueryError` for a fault in either, and `ScoringError` for one of the machine.
    """
    return execute(QuerySource.of_script(script), sql)


def execute(source: QuerySource, sql: str, steps: int = worker.MAX_STEPS) -> QueryResult:
    key = source.hash + source.uri
    with _borrowed() as process:
        status, value = process.ask("query", key, sql, steps)
        if status == "closed":
            status, value = process.ask("open", key, source.uri, source.script)
            if status == "failed":
                raise UnusableDatabaseError(value)
            status, value = process.ask("query", key, sql, steps)
    if status == "failed":
        raise QueryError("it may only read" if value == "not authorized" else value)
    return QueryResult(*value)


class _Process:
    def __init__(self) -> None:
        try:
            self.child = subprocess.Popen(
                [sys.executable, "-I", "-S", worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
                start_new_session=True,  # Ctrl-C lets a run finish scoring what it has paid for.
            )
        except OSError as error:
            raise ScoringError(f"The process that runs SQL did not start: {error}") from error

    def ask(self, *request: object) -> tuple[str, Any]:
        assert self.child.stdin
        assert self.child.stdout
        try:
            self.child.stdin.write(worker.packed(request))
            self.child.stdin.flush()
            reply: tuple[str, Any] = marshal.loads(marshal.load(self.child.stdout))
        except (EOFError, OSError):
            code = self.child.wait()
            if code == worker.OUT_OF_CPU:
                return "failed", "it took too much processor time"
            why = "the machine is too busy" if code == worker.STARVED else f"exit code {code}"
            raise ScoringError(f"The process that runs SQL ended ({why}). Try again.") from None
        return reply

    def close(self) -> None:
        self.child.kill()
        with suppress(OSError), self.child:
            pass


_idle: list[_Process] = []
_places = threading.Semaphore(4)


@contextmanager
def _borrowed() -> Iterator[_Process]:
    with _places:
        try:
            process = _idle.pop()
        except IndexError:
            process = _Process()
        if process.child.poll() is not None:
            process.close()
            process = _Process()
        try:
            yield process
        except BaseException:
            process.close()  # Its reply may still come, and be taken for the next query's.
            raise
        _idle.append(process)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
