"""Compares the read tables with what the events say, and rebuilds them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Table, func, inspect, select

from benchledger.domain.events import Event
from benchledger.storage.maintenance.chain import Chain, in_values, read_links, reading_any_bytes
from benchledger.storage.maintenance.findings import LedgerProblem
from benchledger.storage.projections import Row, project
from benchledger.storage.store import Head, Snapshot, Store, Writer
from benchledger.storage.tables import DERIVED

_ROWS_PER_BATCH = 2000


class RowBuffer:
    """Buffers the rows projected from events, so that they are inserted or checked in batches."""

    def __init__(self) -> None:
        self._rows: dict[Table, list[Row]] = defaultdict(list)
        self._count = 0

    def add(self, event: Event, seq: int, time: str) -> bool:
        """Buffer an event's rows, and return whether a full batch is now waiting."""
        for table, row in project(event, seq, time):
            self._rows[table].append(row)
            self._count += 1
        return self._count >= _ROWS_PER_BATCH

    def put(self, table: Table, row: Row) -> None:
        self._rows[table].append(row)

    def take(self) -> Iterator[tuple[Table, list[Row]]]:
        """Empty the buffer, yielding its rows in batches for one table each."""
        taken, self._rows, self._count = self._rows, defaultdict(list), 0
        for table, rows in taken.items():
            for start in range(0, len(rows), _ROWS_PER_BATCH):
                yield table, rows[start : start + _ROWS_PER_BATCH]

    def insert(self, writer: Writer) -> None:
        for table, rows in self.take():
            writer.insert(table, rows)


class TableCheck:
    """Checks that the read tables hold exactly the rows that the events project to.

    Each expected row is looked up, and extra rows are found by comparing counts at the end.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._unusable = _unusable_tables(snapshot)
        self.found: Counter[str] = Counter()

    def check(self, projected: RowBuffer) -> Iterator[LedgerProblem]:
        for table, rows in projected.take():
            if table not in self._unusable:
                self.found[table.name] += len(rows)
                for group in _group_by_leading_key(table, rows):
                    yield from self._compare(table, group)

    def finish(self) -> Iterator[LedgerProblem]:
        for table in DERIVED:
            if table in self._unusable:
                message = f"The table {table.name} is missing, or lacks a column."
                yield LedgerProblem(code="missing_table", message=message, table=table.name)
                continue
            [[count]] = self._snapshot.rows(select(func.count()).select_from(table))
            if extra := count - self.found[table.name]:
                message = f"The table {table.name} has {extra} rows that no event accounts for."
                yield LedgerProblem(code="extra_rows", message=message, table=table.name)

    def _compare(self, table: Table, rows: list[Row]) -> Iterator[LedgerProblem]:
        keys = table.primary_key.columns.keys()
        # Three key columns identify a result. Filtering on a fourth would only add look-ups.
        wanted = (in_values(self._snapshot, table.c[k], {row[k] for row in rows}) for k in keys[:3])
        # Fetch the driver's own tuples: building SQLAlchemy's rows costs as much as the query.
        with self._snapshot.connection.execute(select(table).where(*wanted)) as result:
            stored = result.cursor.fetchall()
        values, key_of = itemgetter(*table.c.keys()), itemgetter(*keys)
        differing = set(map(values, rows)).difference(stored)
        if not differing:
            return
        named = (dict(zip(table.c.keys(), row, strict=True)) for row in stored)
        by_key = {key_of(row): row for row in named}
        for row in rows:
            if values(row) in differing:
                actual = by_key.get(key_of(row))
                self.found[table.name] -= actual is None
                yield _describe_difference(table, row, actual)


def rebuild(store: Store) -> Head:
    """Recreate the read tables from the events, and return the head.

    It works in one transaction, so a broken chain leaves the tables as they were.
    """
    with store.writing() as writer, reading_any_bytes(writer):
        for table in _unusable_tables(writer):
            table.drop(writer.connection, checkfirst=True)
            table.create(writer.connection)
        for table in DERIVED:
            # Emptied and not dropped, which would lose what a PostgreSQL owner has granted.
            writer.connection.execute(table.delete())
            for index in table.indexes:
                index.create(writer.connection, checkfirst=True)
        chain, projected = Chain(), RowBuffer()
        for link in read_links(writer):
            if projected.add(chain.follow(link), link.seq, link.time):
                projected.insert(writer)
        projected.insert(writer)
    return chain.head


def _unusable_tables(snapshot: Snapshot) -> list[Table]:
    """Return the read tables that are missing or lack a column."""
    inspector = inspect(snapshot.connection)
    return [
        table
        for table in DERIVED
        if not inspector.has_table(table.name)
        or set(table.c.keys()) - {column["name"] for column in inspector.get_columns(table.name)}
    ]


def _group_by_leading_key(table: Table, rows: list[Row]) -> Iterator[list[Row]]:
    """Group rows by their first key column, so that one run's items aren't looked up in another."""
    first, *others = table.primary_key.columns.keys()
    if not others:
        return iter([rows])
    leading = itemgetter(first)
    return (list(group) for _, group in groupby(sorted(rows, key=leading), leading))


def _describe_difference(table: Table, row: Row, actual: Any) -> LedgerProblem:
    which = ", ".join(f"{key} {row[key]}" for key in table.primary_key.columns.keys())  # noqa: SIM118
    where = {"table": table.name, "run": row.get("run"), "item": row.get("item")}
    if actual is None:
        message = f"The table {table.name} lacks the row for {which}."
        return LedgerProblem(code="missing_row", message=message, **where)
    changed = ", ".join(name for name, value in actual.items() if value != row[name])
    message = f"The table {table.name} has another {changed} than the events for {which}."
    return LedgerProblem(code="changed_row", message=message, **where)
