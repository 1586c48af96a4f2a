"""Items that someone chose by their ids."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetTable
from benchledger.domain.errors import InputError, format_list
from benchledger.formats.files import read_text, split_name
from benchledger.formats.reading import read_table
from benchledger.formats.tables import name_key
from benchledger.stats.linking import Integers

_ID_COLUMNS = ("compactid", "id", "itemid", "item")


def own_pick(table: TargetTable, given: str) -> Subset:
    """From a table with an id column, a .txt file of ids, or ids with commas between them."""
    ids = [each.strip() for each in _listed(given) if each.strip()]
    if not ids:
        raise InputError("--pick names no item. Give ids with commas between them, or a file.")
    try:
        items = columns_of(table, ids)
    except ValueError as error:
        raise InputError(f"In --pick, {error}.") from error
    weights = np.array([table.columns[item].entry.weight for item in items])
    return Subset(items, weights)


def columns_of(table: TargetTable, ids: Iterable[str]) -> Integers:
    """An item goes by its id or by BENCHMARK/ID. One that is named twice counts once."""
    known: dict[str, set[int]] = defaultdict(set)
    start = 0
    for part in table.parts:
        for item, place in part.places[part.version.version].items():
            for name in (item, f"{part.name}/{item}"):
                known[name].add(start + place)
        start += len(part.entries)
    ids = list(ids)
    if unknown := [each[:80] for each in ids if each not in known]:
        raise ValueError(f"the benchmarks have no item {format_list(unknown)}")
    if several := [each for each in ids if len(known[each]) > 1]:
        raise ValueError(f"several benchmarks have {format_list(several)}: write BENCHMARK/ID")
    return np.array(list(dict.fromkeys(min(known[each]) for each in ids)), dtype=np.int64)


def _listed(given: str) -> list[str]:
    path = Path(given)
    if given.lower().endswith(".txt"):
        return read_text(path).split("\n")
    if not split_name(path.name)[1]:
        return given.split(",")
    table = read_table(path, [_ID_COLUMNS])
    keys = [name_key(name) for name in table.header]
    column = next((keys.index(key) for key in _ID_COLUMNS if key in keys), None)
    if column is None:
        raise InputError(f"{path} has no column of ids ({table.found()}). Name it id.")
    return table.column(column, lambda cell: "" if cell is None else str(cell))
