"""The event store: appends to the hash chain, and keeps the read tables in step with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, overload

from sqlalchemy import Connection, Executable, Table, select

from benchledger.domain.events import Event
from benchledger.domain.hashing import GENESIS, event_hash, text_hash
from benchledger.domain.values import storable
from benchledger.storage import tables
from benchledger.storage.database import Database
from benchledger.storage.locations import open_database
from benchledger.storage.projections import Row, project, timestamp
from benchledger.storage.schema import ensure_schema


class Reader(Protocol):
    """Something to query: a store, or one transaction on it."""

    def rows(self, query: Executable) -> Sequence[Any]: ...


class Head(NamedTuple):
    seq: int
    hash: str


class Batch:
    """Events, and the texts that they refer to, to be committed together."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.texts: dict[str, str] = {}

    def add(self, event: Event) -> None:
        self.events.append(event)

    @overload
    def text(self, content: str) -> str: ...
    @overload
    def text(self, content: str | None) -> str | None: ...
    def text(self, content: str | None) -> str | None:
        """Include a text, and return the hash by which an event refers to it."""
        if content is None:
            return None
        content = storable(content)
        digest = text_hash(content)
        self.texts[digest] = content
        return digest


class Snapshot:
    """One consistent state of the ledger."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def rows(self, query: Executable) -> Sequence[Any]:
        return self.connection.execute(query).all()


class Writer(Snapshot):
    """Holds the write lock, so what it has read is still true when it appends."""

    def __init__(self, connection: Connection, database: Database) -> None:
        super().__init__(connection)
        self._database = database

    def append(self, *events: Event) -> None:
        seq, previous = head(self)
        time = timestamp(datetime.now(UTC))
        rows: dict[Table, list[Row]] = defaultdict(list)
        for event in events:
            seq += 1
            payload = event.model_dump_json(exclude_defaults=True)
            previous = event_hash(previous, seq, time, event.name, event.schema_version, payload)
            kind = {"name": event.name, "schema_version": event.schema_version}
            rows[tables.events].append(
                {"seq": seq, "time": time, **kind, "payload": payload, "hash": previous}
            )
            for table, row in project(event, seq, time):
                rows[table].append(row)
        for table, added in rows.items():
            self.insert(table, added)

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        """Add rows, all with the same columns, as they are: nothing is chained or projected."""
        if rows:
            columns = ", ".join(f'"{table.c[name].name}"' for name in rows[0])
            values = list(map(itemgetter(*rows[0]), rows))
            self._database.insert(self.connection, f"{table.name} ({columns})", values)

    def write(self, batch: Batch) -> None:
        if batch.texts:
            self._database.insert_texts(self.connection, batch.texts)
        self.append(*batch.events)


class Store:
    """Threads may share one: each transaction has a connection to itself."""

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        self._database = open_database(str(location), create=create)
        self.location = self._database.location
        """Safe to print: it holds no password."""
        try:
            ensure_schema(self._database, create=create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        with self._database.reading() as connection:
            yield Snapshot(connection)

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """Everything written within is committed at the end, or nothing is."""
        with self._database.writing() as connection:
            yield Writer(connection, self._database)

    def rows(self, query: Executable) -> Sequence[Any]:
        with self.reading() as snapshot:
            return snapshot.rows(query)

    def append(self, *events: Event) -> None:
        with self.writing() as writer:
            writer.append(*events)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def head(source: Reader) -> Head:
    """The last event, whose hash vouches for all before it."""
    events = tables.events.c
    last = source.rows(select(events.seq, events.hash).order_by(events.seq.desc()).limit(1))
    return Head(*last[0]) if last else Head(0, GENESIS)
