"""Defines what the store needs of a database, and creates or migrates the ledger's schema."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlalchemy import URL, Connection, column, create_engine, event, inspect, select, table
from sqlalchemy.exc import DBAPIError

from benchledger.domain.errors import BenchledgerError, InputError, LedgerError, MissingLedgerError
from benchledger.domain.values import storable
from benchledger.migrations import REVISIONS, VERSION_TABLE
from benchledger.storage.tables import metadata

_TIMEOUT_VARIABLE = "BENCHLEDGER_LOCK_TIMEOUT"
_DEFAULT_TIMEOUT_S = 30
_LONGEST_TIMEOUT_S = 86_400

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"
_SQLITE_TRIGGERS_AND_VERSION = (
    f"CREATE TRIGGER events_no_update BEFORE UPDATE ON events {_REFUSE}",
    f"CREATE TRIGGER events_no_delete BEFORE DELETE ON events {_REFUSE}",
    "CREATE TRIGGER events_no_replace BEFORE INSERT ON events "
    f"WHEN NEW.seq IN (SELECT seq FROM events) {_REFUSE}",
    f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL, "
    f"CONSTRAINT {VERSION_TABLE}_pkc PRIMARY KEY (version_num))",
    f"INSERT INTO {VERSION_TABLE} VALUES ('{REVISIONS[-1]}')",
)


class Database(ABC):
    """The operations that differ between databases. `sqlite` and `postgresql` implement them."""

    _driver_error: type[Exception]

    def __init__(self, location: str, url: URL, **options: Any) -> None:
        self.location = location
        """Safe to print: it holds no password."""
        self._writer = threading.RLock()
        self._engine = create_engine(url, hide_parameters=True, max_overflow=-1, **options)
        event.listen(self._engine, "before_cursor_execute", _escape_parameters, retval=True)

    def reading(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that sees one state of the ledger, and blocks no writer."""
        return self._transaction(writing=False)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Begin a transaction that holds the ledger's one write lock."""
        # Our own threads queue here, so that they do not each hold a connection while they wait.
        if not self._writer.acquire(timeout=lock_timeout()):
            raise locked_error(self.location)
        try:
            with self._transaction(writing=True) as connection:
                yield connection
        finally:
            self._writer.release()

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def prepare(self) -> None:
        """Configure or check the database before its tables are created or migrated."""

    @abstractmethod
    def insert(self, connection: Connection, into: str, rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows by the driver's fastest method. `into` is SQL: a table and its columns."""

    @abstractmethod
    def insert_texts(self, connection: Connection, texts: Mapping[str, str]) -> None:
        """Insert, by their hashes, the texts that have no row yet."""

    @abstractmethod
    def _begin(self, connection: Connection, *, writing: bool) -> AbstractContextManager[None]:
        """Begin a transaction. The block ends just before its commit or rollback."""

    @abstractmethod
    def _explain(self, error: Any) -> BenchledgerError:
        """Translate the driver's error into one that tells the user what to do."""

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[Connection]:
        # Drivers are set not to begin transactions, so that we can say which kind we need.
        try:
            with self._engine.begin() as connection, self._begin(connection, writing=writing):
                yield connection
        except DBAPIError as error:
            raise self._explain(error.orig) from None  # The cause may quote a password.
        except self._driver_error as error:
            raise self._explain(error) from None


def lock_timeout() -> float:
    """Return how many seconds a writer waits for the write lock."""
    setting = os.environ.get(_TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT_S
    try:
        seconds = float(setting)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_TIMEOUT_S:
        raise InputError(
            f"{_TIMEOUT_VARIABLE} is {setting!r}. Set it to a number of seconds, above 0 and up "
            f"to {_LONGEST_TIMEOUT_S}."
        )
    return seconds


def locked_error(location: str) -> LedgerError:
    return LedgerError(
        f"The ledger at {location} is locked: another process has been writing to it for over "
        f"{lock_timeout():g} s. Try again when that has ended, or set {_TIMEOUT_VARIABLE} to more "
        "seconds."
    )


def missing_ledger_error(location: str) -> MissingLedgerError:
    return MissingLedgerError(
        f"There is no ledger at {location}. `benchledger run` or `benchledger import` starts one; "
        "BENCHLEDGER_LEDGER names one elsewhere."
    )


def _escape_parameters(
    connection: Connection, cursor: Any, statement: str, values: Any, context: Any, many: bool
) -> tuple[str, Any]:
    """Escape NUL and lone surrogates in a query's parameters, so that they match stored text."""
    if many:
        return statement, values
    if isinstance(values, dict):
        return statement, {name: _escape_value(value) for name, value in values.items()}
    return statement, tuple(map(_escape_value, values))


def _escape_value(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def ensure_schema(database: Database, *, create: bool) -> None:
    """Apply any missing migrations. An empty database gets the tables only if `create` is set."""
    with database.reading() as connection:
        revision = _read_revision(connection, database.location)
    if revision == REVISIONS[-1]:
        return
    if revision is None and not create:
        raise missing_ledger_error(database.location)
    try:
        _bring_up_to_date(database)
    except LedgerError as error:
        if revision is None:
            raise
        raise LedgerError(
            f"This benchledger must first upgrade the ledger from format {revision} to "
            f"{REVISIONS[-1]}, which any command does when the ledger's owner runs it. {error}"
        ) from None


def _bring_up_to_date(database: Database) -> None:
    database.prepare()
    with database.writing() as connection:
        # Another process may have got here first.
        revision = _read_revision(connection, database.location)
        if revision is None and connection.dialect.name == "sqlite":
            _create_sqlite_schema(connection)
        elif revision != REVISIONS[-1]:
            from benchledger.migrations.upgrade import upgrade

            upgrade(connection)


def _create_sqlite_schema(connection: Connection) -> None:
    """Create in SQLite what the migrations would build, without using Alembic.

    Alembic takes as long to load as a small run takes.
    """
    metadata.create_all(connection, checkfirst=False)
    for statement in _SQLITE_TRIGGERS_AND_VERSION:
        connection.exec_driver_sql(statement)


def _read_revision(connection: Connection, location: str) -> str | None:
    """Return the ledger's schema revision, or None if the database has no ledger yet."""
    present = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in present:
        if taken := sorted(present & set(metadata.tables)):
            raise InputError(
                f"{location} is another program's database: it has a table named {taken[0]}. "
                "Give the ledger a database of its own."
            )
        return None
    revision: str | None = connection.scalar(select(table(VERSION_TABLE, column("version_num"))))
    if revision not in REVISIONS:
        raise InputError(
            f"The ledger at {location} was written by a newer benchledger (format {revision}; this "
            f"one reads up to {REVISIONS[-1]}). Upgrade benchledger to open it."
        )
    return revision
