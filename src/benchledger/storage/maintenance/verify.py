"""Recomputes all that a ledger holds: the chain, the texts, the versions and the read tables."""

import gc
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, get_args

from sqlalchemy import inspect, text
from sqlalchemy.exc import DBAPIError, OperationalError

from benchledger.domain.errors import BenchledgerError, InputError, LedgerError
from benchledger.domain.events import BenchmarkRegistered, Event, ModelRegistered
from benchledger.domain.hashing import GENESIS
from benchledger.storage import tables
from benchledger.storage.maintenance.chain import START, Chain, ChainLink, links, reading_any_bytes
from benchledger.storage.maintenance.contents import TextCheck, version_faults
from benchledger.storage.maintenance.findings import (
    DamageError,
    LedgerProblem,
    ProblemLog,
    TableCode,
    Verification,
)
from benchledger.storage.maintenance.read_tables import Projected, TableCheck
from benchledger.storage.maintenance.stretches import cut, holding_ctrl_c, workers
from benchledger.storage.store import Head, Snapshot, Store

_VERSIONS = {BenchmarkRegistered, ModelRegistered}
_TRIGGERS = {
    "sqlite": (3, "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'events'"),
    "postgresql": (
        3,
        "SELECT 1 FROM pg_trigger WHERE tgrelid = 'events'::regclass AND tgenabled IN ('O', 'A')",
    ),
}


def verify(open_ledger: Callable[[], Store], noted_head: str | None = None) -> Verification:
    """It opens the ledger itself, because a file can be too damaged to open."""
    noted = None if noted_head is None else hash_prefix(noted_head)
    try:
        with open_ledger() as store, store.reading() as snapshot:
            return _found_intact(store, snapshot, noted) or check(snapshot, noted)
    except LedgerError as error:
        cause = getattr(error.__context__, "orig", error.__context__)
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        return _unreadable(f"The ledger's file is damaged: {cause}.")


def check(snapshot: Snapshot, noted: str | None = None) -> Verification:
    for table in (tables.events, tables.texts):
        if not inspect(snapshot.connection).has_table(table.name):
            return _unreadable(f"The table {table.name} is missing.")
    try:
        with _collecting_rarely():
            return _Check(snapshot, noted).run()
    except OperationalError as error:
        if "decode" not in str(error.orig):
            raise
    # Slower, so only a ledger that holds invalid UTF-8 pays for it.
    with reading_any_bytes(snapshot):
        return _Check(snapshot, noted).run()


def hash_prefix(given: str) -> str:
    prefix = given.strip().lower()
    if not re.fullmatch("[0-9a-f]{8,64}", prefix):
        raise InputError("A hash is 64 digits and letters from a to f. Give at least its first 8.")
    return prefix


def _found_intact(store: Store, snapshot: Snapshot, noted: str | None) -> Verification | None:
    """Several processes share a long file. Whatever is amiss, they leave to `check` to name."""
    if snapshot.connection.dialect.name != "sqlite":
        return None
    faults = (BenchledgerError, DBAPIError, BrokenExecutor, OSError, NotImplementedError)
    with suppress(*faults):
        if ends := cut(snapshot):
            with workers() as pool:
                with holding_ctrl_c():
                    tallies = pool.map(partial(_tally, store.location, noted), ends, ends[1:])
                return _Check(snapshot, noted).add_up(tallies, ends[-1])
    return None


class _Tally(NamedTuple):
    """What an intact stretch adds to the checks that need the whole chain."""

    reached: bool
    redacted: set[str]
    rows: Counter[str]


def _tally(file: str, noted: str | None, after: Head, last: Head) -> _Tally | None:
    with Store(file, create=False) as store, store.reading() as snapshot, _collecting_rarely():
        return _Check(snapshot, noted, after).tally(last)


class _Check:
    def __init__(self, snapshot: Snapshot, noted: str | None, after: Head = START) -> None:
        self._snapshot, self._noted = snapshot, noted
        self._reached = noted is None or GENESIS.startswith(noted)
        self._findings = ProblemLog()
        self._chain, self._broken = Chain(after), False
        self._texts, self._tables = TextCheck(snapshot), TableCheck(snapshot)

    def run(self) -> Verification:
        self._texts.hash_all()
        self._walk(links(self._snapshot))
        return self._finish(self._chain.head)

    def tally(self, last: Head) -> _Tally | None:
        after, seq = self._chain.head, tables.events.c.seq
        # The first stretch takes in any event that is numbered below 1.
        since = () if after == START else (seq > after.seq,)
        self._walk(links(self._snapshot, *since, seq <= last.seq))
        if self._findings.counts or self._chain.head != last:
            return None
        return _Tally(self._reached, self._texts.redacted, self._tables.found)

    def add_up(self, tallies: Iterable[_Tally | None], head: Head) -> Verification | None:
        self._texts.hash_all()
        for tally in tallies:
            if tally is None:
                return None
            self._reached |= tally.reached
            self._texts.redacted |= tally.redacted
            self._tables.found += tally.rows
        found = self._finish(head)
        return found if found.ok else None

    def _finish(self, head: Head) -> Verification:
        if not self._reached:
            message = (
                f"No event has the hash {self._noted}. Events were cut off the end or rewritten, "
                "or the hash is of another ledger."
            )
            self._findings.add(LedgerProblem(code="head_not_found", message=message))
        # The rows of a bad event would be reported as extra, though they may be the true ones.
        for problem in (*self._texts.finish(), *(() if self._broken else self._tables.finish())):
            self._findings.add(problem)
        return self._report(head)

    def _walk(self, stretch: Iterable[ChainLink]) -> None:
        events: list[tuple[int, Event]] = []
        projected = Projected()
        for link in stretch:
            self._reached = self._reached or str(link[5]).startswith(self._noted or "")
            try:
                event = self._chain.follow(link)
            except DamageError as error:
                self._findings.add(error.problem)
                self._broken = True
                continue
            seq, time = link[:2]
            events.append((seq, event))
            if type(event) in _VERSIONS:
                for fault in version_faults(self._snapshot, event):
                    where = {"seq": seq, "event": event.name}
                    self._findings.add(LedgerProblem(code="bad_version", message=fault, **where))
            if projected.add(event, seq, time):
                self._look_up(events, projected)
                events.clear()
        self._look_up(events, projected)

    def _look_up(self, events: list[tuple[int, Event]], projected: Projected) -> None:
        for problem in (*self._texts.check(events), *self._tables.check(projected)):
            self._findings.add(problem)

    def _report(self, head: Head) -> Verification:
        counts = self._findings.counts
        problems = sorted(self._findings.listed, key=_gravity)
        first = problems[0] if problems else None
        return Verification(
            ok=not counts,
            head=str(head.hash),
            events=head.seq,
            texts=self._texts.count,
            redacted=len(self._texts.redacted),
            first_bad_event=first.seq if first else None,
            problems=tuple(problems),
            counts=counts,
            rebuild_mends=bool(counts) and counts.keys() <= set(get_args(TableCode)),
            warnings=_warnings(self._snapshot),
        )


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A batch is many objects without cycles, and looking for those took a quarter of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _gravity(problem: LedgerProblem) -> tuple[bool, bool, int]:
    """Events in their order, and last what derives from them."""
    return problem.seq is None, problem.table is not None, problem.seq or 0


def _warnings(snapshot: Snapshot) -> tuple[str, ...]:
    expected, query = _TRIGGERS[snapshot.connection.dialect.name]
    if len(snapshot.rows(text(query))) >= expected:
        return ()
    return (
        "A trigger that keeps events append-only was dropped or disabled. To get it back, export "
        "the ledger and restore it into a new one.",
    )


def _unreadable(message: str) -> Verification:
    problem = LedgerProblem(code="unreadable", message=message)
    return Verification(ok=False, problems=(problem,), counts={problem.code: 1})
