"""The scores of many runs at once, without a Python object for each result."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import BigInteger, String, cast, exists, func, select

from benchledger.stats.means import Floats
from benchledger.storage.chunks import select_in_chunks
from benchledger.storage.store import Reader
from benchledger.storage.tables import responses, scores

_UNITS = 1e15  # Databases print whole numbers faster than fractions, and all in the same way.
_RUNS_PER_QUERY = 500  # Each row holds a whole run, so this bounds the memory.


class RunScores(NamedTuple):
    run: str
    items: str
    """The item's id for each value, one a line. An id holds no line break."""
    values: Floats


def read_scores(source: Reader, runs: Collection[str], *, fresh: bool) -> Iterator[RunScores]:
    """For each of the runs that has any. With `fresh`, those of reused answers are left out."""
    units = cast(cast(scores.c.value * _UNITS, BigInteger), String)
    query = select(
        scores.c.run,
        func.aggregate_strings(scores.c.item, "\n"),
        func.aggregate_strings(units, " "),
    ).group_by(scores.c.run)
    if fresh:
        same = (responses.c[key] == scores.c[key] for key in ("run", "item", "repeat"))
        query = query.where(~exists().where(*same, responses.c.reused))
    for run, items, values in select_in_chunks(source, query, scores.c.run, runs, _RUNS_PER_QUERY):
        yield RunScores(run, items, np.fromstring(values, np.int64, sep=" ") / _UNITS)
