"""Reads the fresh scores and answers of many runs, in a compact form for comparing them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, ColumnElement, String, and_, cast, func, select

from benchledger.domain.runs import Result
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import responses, scores

_NO_TEXT = "0" * 8  # Only one item's answers are compared, so the start of a hash is enough.
_UNITS = 1e9
_RUNS_PER_QUERY = 100


class FreshResults(NamedTuple):
    """The scored results of one run that were not reused, in any order."""

    items: str
    """The item's id for each result, one a line."""
    values: Floats
    """Three rows: the score, and numbers for the extracted answer and for the whole one, or NaN."""

    @classmethod
    def of(cls, results: Sequence[Result]) -> "FreshResults":
        kept = [each for each in results if each.score is not None and not each.reused]
        views = [r.extracted for r in kept], [r.tool_calls or r.answer for r in kept]
        texts = ("".join((each or _NO_TEXT)[: len(_NO_TEXT)] for each in view) for view in views)
        values = np.array([each.score for each in kept], float)
        return cls("\n".join(r.item for r in kept), np.stack([values, *map(_numbers, texts)]))


def read_fresh_results(
    source: Reader, runs: Collection[str], only: Collection[str] | None = None
) -> Iterator[tuple[str, FreshResults]]:
    """Yield the id and the fresh results of each run that has any. `only` has some item ids."""
    same = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
    query = (
        select(
            scores.c.run,
            func.aggregate_strings(scores.c.item, "\n"),
            func.aggregate_strings(cast(cast(scores.c.value * _UNITS, BigInteger), String), " "),
            _joined(scores.c.extracted),
            _joined(responses.c.tool_calls, responses.c.answer),
        )
        .select_from(scores.outerjoin(responses, same))
        .where(responses.c.reused.is_not(True))
        .group_by(scores.c.run)
    )
    query = query if only is None else query.where(scores.c.item.in_(only))
    for run, ids, units, *texts in select_in_chunks(
        source, query, scores.c.run, runs, _RUNS_PER_QUERY
    ):
        values = np.fromstring(units, np.int64, sep=" ") / _UNITS
        yield run, FreshResults(ids, np.stack([values, *map(_numbers, texts)]))


def _joined(*hashes: ColumnElement[Any]) -> ColumnElement[str]:
    start = func.substr(func.coalesce(*hashes, _NO_TEXT), 1, len(_NO_TEXT))
    return func.aggregate_strings(start, "")


def _numbers(hashes: str) -> Floats:
    numbers = np.frombuffer(bytes.fromhex(hashes), ">u4")
    return np.where(numbers, numbers, np.nan)
