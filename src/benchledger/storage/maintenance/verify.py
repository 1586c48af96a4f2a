"""Recomputes all that a ledger holds, in several processes where its chain is long."""

import gc
import multiprocessing
import os
import re
import signal
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, get_args

import psutil
from pydantic import ValidationError
from sqlalchemy import func, inspect, select, text
from sqlalchemy.exc import DBAPIError, OperationalError

from benchledger.domain.benchmarks import benchmark_hash
from benchledger.domain.errors import BenchledgerError, InputError, LedgerError
from benchledger.domain.events import BenchmarkRegistered, ContentRedacted, Event, ModelRegistered
from benchledger.domain.hashing import GENESIS, short
from benchledger.domain.items import Item, ItemEntry
from benchledger.processes.lifetime import on_parent_exit
from benchledger.processes.signals import ctrl_c_blocked
from benchledger.storage import tables
from benchledger.storage.maintenance.chain import (
    START,
    Chain,
    ChainLink,
    in_values,
    matches_hash,
    read_links,
    reading_any_bytes,
    stream,
)
from benchledger.storage.maintenance.findings import (
    Code,
    DamageError,
    LedgerProblem,
    ProblemLog,
    TableCode,
    Verification,
    run_of,
)
from benchledger.storage.maintenance.read_tables import RowBuffer, TableCheck
from benchledger.storage.store import Head, Reader, Snapshot, Store, head, split_into_chunks
from benchledger.storage.tables import events, texts
from benchledger.storage.texts import read_texts

_EVENTS_PER_STRETCH = 40_000
# A process takes about as long to start as one stretch to read.
_FEWEST_STRETCHES = 4
_MOST_PROCESSES = 4


def split_chain(snapshot: Snapshot) -> list[Head]:
    """The start, the end of each stretch, and so the head. Nothing, if cutting would not pay."""
    ends, last = [START], head(snapshot)
    if last.seq < _FEWEST_STRETCHES * _EVENTS_PER_STRETCH or _processes() == 1:
        return []
    first = select(events.c.seq, events.c.hash).order_by(events.c.seq).limit(1)
    while (further := ends[-1].seq + _EVENTS_PER_STRETCH) < last.seq:
        ends.append(Head(*snapshot.rows(first.where(events.c.seq >= further))[0]))
    return ends if ends[-1] == last else [*ends, last]


@contextmanager
def workers() -> Iterator[Executor]:
    # Not forked: an open SQLite connection must not be carried into a child.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(_processes(), context, initializer=_start_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _processes() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return min(cores or 1, _MOST_PROCESSES)


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and exit if that is killed rather than wait for ever."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    on_parent_exit(lambda: os._exit(1))


class TextCheck:
    """Hashes every text at once, and then learns from the events what each bad one was."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.count = 0
        self.redacted: set[str] = set()
        self._emptied: set[str] = set()
        self._corrupted: set[str] = set()
        self._first_use: dict[str, LedgerProblem] = {}

    def hash_all(self) -> None:
        for digest, content in stream(self._snapshot, select(texts.c.hash, texts.c.content)):
            self.count += 1
            if not matches_hash(digest, content):
                (self._emptied if content is None else self._corrupted).add(digest)

    def check(self, events: Sequence[tuple[int, Event]]) -> Iterator[LedgerProblem]:
        self.redacted |= {event.text for _, event in events if type(event) is ContentRedacted}
        used = {digest for _, event in events for _, digest in event.texts()}
        missing = missing_hashes(self._snapshot, used)
        suspect = missing | (used & self._emptied) | (used & self._corrupted)
        for seq, event in events if suspect else ():
            for role, digest in event.texts():
                if digest in missing:
                    yield _about_use("missing_text", seq, event, role, digest)
                elif digest in suspect and digest not in self._first_use:
                    code: Code = "missing_text" if digest in self._emptied else "corrupted_text"
                    self._first_use[digest] = _about_use(code, seq, event, role, digest)

    def finish(self) -> Iterator[LedgerProblem]:
        """Only the end of the chain tells whether an emptied text was redacted."""
        bad = self._corrupted | (self._emptied - self.redacted)
        yield from (problem for digest, problem in self._first_use.items() if digest in bad)
        for digest in bad - self._first_use.keys():
            yield _about_text("corrupted_text", digest, "does not match its hash")
        for digest in self.redacted - self._emptied:
            yield _about_text("unredacted_text", digest, "was redacted, but is not marked so")


def missing_hashes(snapshot: Snapshot, hashes: Collection[str]) -> set[str]:
    """Those that have no row, not even that of a redacted text."""
    lacking = set()
    for some in split_into_chunks(sorted(hashes)):
        chosen = in_values(snapshot, texts.c.hash, some)
        if snapshot.rows(select(func.count()).where(chosen))[0][0] != len(some):
            lacking |= set(some) - {
                row.hash for row in snapshot.rows(select(texts.c.hash).where(chosen))
            }
    return lacking


def version_faults(source: Reader, event: Event) -> Iterator[str]:
    if isinstance(event, ModelRegistered) and event.definition.hash() != event.version:
        yield f"Model version {short(event.version)} does not match its definition."
    if isinstance(event, BenchmarkRegistered):
        name = f"{event.benchmark}@{short(event.version)}"
        if benchmark_hash(event.items, event.prompt, event.scorer) != event.version:
            yield f"{name} does not match its items, prompt and scorer."
        stored = read_texts(source, (entry.text for entry in event.items))
        for entry in event.items:
            content = stored.get(entry.text, "")
            if matches_hash(entry.text or "", content) and not _describes(entry, content):
                yield f"Item {entry.id} of {name} does not match its stored content."


def _describes(entry: ItemEntry, content: str) -> bool:
    try:
        actual = Item.model_validate_json(content).entry()
    except ValidationError:
        return False
    # A later release may spell the same item in other JSON.
    return vars(actual) | {"text": entry.text} == vars(entry)


def _about_use(code: Code, seq: int, event: Event, role: str, digest: str) -> LedgerProblem:
    run, item = run_of(event), getattr(event, "item", None)
    owner = (f" to item {item}" if item else "") + (f" in run {run}" if run else "")
    state = "missing" if code == "missing_text" else "corrupted"
    return LedgerProblem(
        code=code,
        message=f"The {role}{owner} is {state}: text {short(digest)}, event {seq} ({event.name}).",
        seq=seq,
        event=event.name,
        run=run,
        item=item,
        text=digest,
    )


def _about_text(code: Code, digest: str, fault: str) -> LedgerProblem:
    return LedgerProblem(code=code, message=f"Text {short(digest)} {fault}.", text=str(digest))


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
        if ends := split_chain(snapshot):
            with workers() as pool:
                with ctrl_c_blocked():  # The workers then print no traceback while they load.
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
        self._walk(read_links(self._snapshot))
        return self._finish(self._chain.head)

    def tally(self, last: Head) -> _Tally | None:
        after, seq = self._chain.head, tables.events.c.seq
        # The first stretch takes in any event that is numbered below 1.
        since = () if after == START else (seq > after.seq,)
        self._walk(read_links(self._snapshot, *since, seq <= last.seq))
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
        projected = RowBuffer()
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

    def _look_up(self, events: list[tuple[int, Event]], projected: RowBuffer) -> None:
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
