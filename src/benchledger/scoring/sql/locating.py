"""Finds databases by their content, once they are no longer where a version recorded them."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from benchledger.domain.errors import InputError
from benchledger.scoring.paid import written_scorers
from benchledger.scoring.sql.sandbox import SUFFIXES, SqlDatabase, databases_in, read_database

_MOST_ENTRIES = 50_000
"""How many files and folders are looked at, since the project's folder may be a home folder."""
_NOT_SEARCHED = {"node_modules", "site-packages", "__pycache__"}


def find_databases(wanted: Mapping[str, str], folder: Path) -> dict[str, SqlDatabase]:
    """Returns those of the databases that can be found. `wanted` has their hashes, by name.

    It looks at the databases that the project file names, and then within the project's folder.
    """
    found: dict[str, SqlDatabase] = {}
    for path in chain(_named_in_project(folder), islice(_entries(folder), _MOST_ENTRIES)):
        if path.suffix.lower() in SUFFIXES:
            with suppress(InputError):  # It is some other file, or one that is in use.
                database = read_database(path)
                found |= {n: database for n, each in wanted.items() if each == database.source.hash}
        if len(found) == len(wanted):
            break
    return found


def _named_in_project(folder: Path) -> Iterator[Path]:
    for scorer in written_scorers(folder):
        if scorer.get("name") == "sql" and isinstance(written := scorer.get("database"), str):
            location = folder / Path(written).expanduser()
            yield from databases_in(location).values() if location.is_dir() else [location]


def _entries(folder: Path) -> Iterator[Path]:
    """Yields what a folder holds, the shallowest first, without hidden or installed files."""
    waiting, seen = deque([folder]), set()
    while waiting:
        current = waiting.popleft()
        if (real := os.path.realpath(current)) in seen:
            continue
        seen.add(real)
        with suppress(OSError):
            for path in sorted(current.iterdir()):
                if not (path.name.startswith(".") or path.name in _NOT_SEARCHED):
                    yield path
                    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises without access.)
                        waiting.append(path)
