"""Reads the stored events in order and checks their hash chain, trusting nothing that is stored."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Select, func, select
from sqlalchemy.event import listen

from benchledger.domain.event_base import NewerEventError, UnreadableEventError
from benchledger.domain.events import EVENT_TYPES, Event
from benchledger.domain.hashing import GENESIS, event_hash, text_hash
from benchledger.storage import tables
from benchledger.storage.maintenance.findings import DamageError, LedgerProblem
from benchledger.storage.store import Head, Snapshot

# Few, because one row may be an answer of a megabyte or a whole benchmark.
_ROWS_PER_FETCH = 128
START = Head(0, GENESIS)


class ChainLink(NamedTuple):
    """An event as it is stored."""

    seq: int
    time: str
    name: str
    schema_version: int
    payload: str
    hash: str


class Chain:
    """Checks events one by one against the hash chain."""

    def __init__(self, after: Head = START) -> None:
        self._seq, self._hash = after

    @property
    def head(self) -> Head:
        return Head(self._seq, self._hash)

    def follow(self, link: ChainLink) -> Event:
        """Check the next event and return it parsed, or raise `DamageError`.

        The chain advances even past a bad event, so that later events are not blamed for it.
        """
        seq, time, name, schema_version, payload, digest = link
        expected, previous = self._seq + 1, self._hash
        self._seq, self._hash = seq, digest
        if seq > expected:
            message = f"Event {expected} is missing: the next is {seq} ({name})."
            raise DamageError(LedgerProblem(code="missing_event", message=message, seq=expected))
        try:
            intact = event_hash(previous, seq, time, name, schema_version, payload) == digest
        except UnicodeEncodeError:
            intact = False
        if not intact or seq != expected:
            raise _bad_event(seq, name, "does not match its hash")
        return parse_event(seq, name, schema_version, payload)


def parse_event(seq: int, name: str, schema_version: int, payload: str) -> Event:
    """Read a stored event of any kind. One that cannot be read is reported as damage."""
    if name not in EVENT_TYPES:
        raise NewerEventError(seq, name, schema_version)
    try:
        return EVENT_TYPES[name].from_stored(seq, schema_version, payload)
    except UnreadableEventError as error:
        raise _bad_event(seq, name, "cannot be read") from error


def matches_hash(digest: str, content: object) -> bool:
    """Whether `content` is a text with this hash. A damaged database may hold any value."""
    try:
        return isinstance(content, str) and text_hash(content) == digest
    except UnicodeEncodeError:
        return False


def read_links(snapshot: Snapshot, *conditions: Any) -> Iterable[ChainLink]:
    """Stream the stored events that meet the SQL conditions, in order."""
    query = select(*tables.events.c[*ChainLink._fields]).where(*conditions)
    return stream(snapshot, query.order_by(tables.events.c.seq))


def stream(snapshot: Snapshot, query: Select[Any]) -> Iterator[Any]:
    """Iterate over a query's rows, fetching a few at a time."""

    def pages() -> Iterator[Any]:
        with snapshot.connection.execute(query.execution_options(stream_results=True)) as result:
            # An error's traceback can keep this generator alive for longer than the connection.
            listen(snapshot.connection, "rollback", lambda _: result.close())
            yield from result.partitions(_ROWS_PER_FETCH)

    return chain.from_iterable(pages())


def in_values(
    snapshot: Snapshot, column: Column[Any], values: Collection[Any]
) -> ColumnElement[bool]:
    """Build the condition `column IN values`.

    On SQLite the values go in one JSON parameter, which costs SQLAlchemy far less than thousands of
    parameters do.
    """
    if snapshot.connection.dialect.name != "sqlite":
        return column.in_(values)
    elements = func.json_each(json.dumps(list(values), ensure_ascii=False)).table_valued("value")
    return column.in_(select(elements.c.value))


@contextmanager
def reading_any_bytes(snapshot: Snapshot) -> Iterator[None]:
    """Read invalid UTF-8 during the block as text that matches no hash, instead of failing.

    Only SQLite needs this, since it stores whatever bytes it is given.
    """
    driver = snapshot.connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        yield
        return
    driver.text_factory = lambda data: data.decode(errors="surrogateescape")
    try:
        yield
    finally:
        driver.text_factory = str


def _bad_event(seq: int, name: str, fault: str) -> DamageError:
    message = f"Event {seq} ({name}) {fault}."
    return DamageError(LedgerProblem(code="bad_event", message=message, seq=seq, event=str(name)))
