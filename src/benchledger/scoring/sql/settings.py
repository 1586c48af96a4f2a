"""The `sql` scorer's arguments, and the databases that they lead to."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.values import FrozenModel, Text
from benchledger.scoring.sql.databases import SqlDatabase, databases_in, read_database
from benchledger.scoring.sql.sandbox import QuerySource
from benchledger.scoring.sql.worker import MAX_STEPS

ONLY = "database"
"""The name of a database that is not one of a folder's."""


class SqlRules(FrozenModel):
    """What can move a score, and so is hashed."""

    script: Text | None = None
    database_column: Text | None = None
    absolute_tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)
    extra_columns: bool = False
    allow_empty: bool = False
    max_steps: int = Field(default=MAX_STEPS, ge=100_000, le=10**12)


class SqlSettings(SqlRules):
    database: Text | None = None
    show_schema: bool = True


def open_databases(
    settings: SqlSettings, folder: Path, recorded: Mapping[str, str] | None = None
) -> dict[str, SqlDatabase]:
    """With `recorded`, exactly the databases that have these hashes."""
    if (settings.database is None) == (settings.script is None):
        raise InputError(
            "The sql scorer needs either a database or a script. In benchledger.yaml, write "
            "scorer: {name: sql, database: shop.db}"
        )
    if settings.script is not None:
        return {ONLY: SqlDatabase(QuerySource.of_script(settings.script))}
    place = folder / Path(str(settings.database)).expanduser()
    if recorded is None:
        return {name: read_database(path) for name, path in _paths(settings, place).items()}
    paths = databases_in(place) if settings.database_column else {ONLY: place}
    found = {
        name: read_database(path)
        for name, path in paths.items()
        if name in recorded and path.is_file()
    }
    missing = [name for name in recorded if name not in found]
    changed = [name for name, each in found.items() if each.source.hash != recorded[name]]
    if names := missing or changed:
        what = f"{format_list(names)} in {place}" if settings.database_column else place
        raise InputError(
            f"The database {what} {'is missing' if missing else 'has changed'}, and this benchmark "
            "version was made with it. Restore it, or run the benchmark from its dataset again, "
            "which makes a new version."
        )
    return found


def _paths(settings: SqlSettings, place: Path) -> dict[str, Path]:
    if not settings.database_column:
        if place.is_dir():
            raise InputError(
                f"{place} is a folder. Name a database in it, or the dataset's column that names "
                "each item's: scorer: {name: sql, database: FOLDER, database_column: db_id}"
            )
        return {ONLY: place}
    if paths := databases_in(place):
        return paths
    raise InputError(
        f"With database_column, database should be a folder of .sqlite, .db or .sql files, and "
        f"{place} is not. Check the name and the folder."
    )
