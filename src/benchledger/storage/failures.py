"""Counts the errors of many runs at once."""

from collections.abc import Collection, Iterable

from sqlalchemy import exists, func, select

from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import failures, scores

_SCORED_SINCE = exists().where(*(failures.c[k] == scores.c[k] for k in ("run", "item", "repeat")))


def count_errors(source: Reader, runs: Collection[str]) -> Iterable[tuple[str, str, int]]:
    """Give the run, the item and the number of its repeats that ended in an error."""
    query = (
        select(failures.c.run, failures.c.item, func.count(failures.c.repeat.distinct()))
        .where(failures.c.final, ~_SCORED_SINCE)
        .group_by(failures.c.run, failures.c.item)
    )
    return select_in_chunks(source, query, failures.c.run, runs)
