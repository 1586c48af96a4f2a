"""A user's databases: SQLite files and SQL scripts, alone or in a folder."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from benchledger.domain.errors import InputError
from benchledger.formats.files import MEGABYTE, read_text, require_file
from benchledger.scoring.base import ScoringError
from benchledger.scoring.sql.sandbox import QueryError, QueryResult, QuerySource, execute
from benchledger.scoring.sql.worker import MAX_STEPS

_ENDINGS = (".sqlite", ".sqlite3", ".db", ".sql")
_HEADER = b"SQLite format 3\0"
_LARGEST_SCRIPT = 16 * MEGABYTE
_SCHEMA = """SELECT sql FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name"""

_Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class SqlDatabase:
    source: QuerySource
    path: Path | None = None
    stamp: _Stamp = None
    """A SQLite file is read as the queries come, so it must stay as it was when it was hashed."""

    def run(self, sql: str, steps: int = MAX_STEPS) -> QueryResult:
        try:
            return execute(self.source, sql, steps)
        finally:
            if self.path and self.stamp and _stamp(self.path) != self.stamp:
                raise ScoringError(f"{self.path} changed while in use. Restore it, and resume.")

    @cached_property
    def schema(self) -> str:
        name = self.path or "The script of the sql scorer"
        try:
            rows = self.run(_SCHEMA).rows
        except QueryError as error:
            raise InputError(
                f"{name} cannot be loaded: {error}. Give a whole SQLite file, or a script in "
                "SQLite's dialect."
            ) from None
        if not rows:
            raise InputError(f"{name} has no tables. Check that it is the right database.")
        return "\n".join(f"{sql!s};" for (sql,) in rows)


def read_database(path: Path) -> SqlDatabase:
    require_file(path)
    if path.suffix.lower() == ".sql":
        return SqlDatabase(QuerySource.of_script(read_text(path, _LARGEST_SCRIPT)), path)
    path = path.resolve()
    if (log := _stamp(Path(f"{path}-wal"))) and log[0]:
        raise InputError(
            f"Part of {path} is still in {path.name}-wal. Close the program that has it open, or "
            f'use a copy: sqlite3 {path.name} ".backup copy.db"'
        )
    stamp = _stamp(path)
    # As immutable, it is read without locks, and no file appears beside it.
    source = QuerySource(_file_hash(path, stamp), f"{path.as_uri()}?mode=ro&immutable=1")
    return SqlDatabase(source, path, stamp)


def databases_in(folder: Path) -> dict[str, Path]:
    """By name: NAME.sqlite, or NAME/NAME.sqlite as in Spider and BIRD."""
    found: dict[str, Path] = {}
    for ending in _ENDINGS:
        nested = (path for path in folder.glob(f"*/*{ending}") if path.stem == path.parent.name)
        for path in (*folder.glob(f"*{ending}"), *nested):
            if path.is_file() and not path.name.startswith("."):
                found.setdefault(path.stem, path)
    return dict(sorted(found.items()))


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: _Stamp) -> str:
    try:
        with path.open("rb") as file:
            if file.read(len(_HEADER)) != _HEADER:
                raise InputError(f"{path} is not a SQLite database. A script's name ends in .sql.")
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
