"""From a computation of any kind to its one answer."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from benchledger.authoring.ground_truth.arithmetic import Value, is_exact, number, shown
from benchledger.authoring.ground_truth.forms import (
    Computation,
    Expression,
    Query,
    TooSlowError,
    TruthError,
)
from benchledger.authoring.ground_truth.formulas import calculate, filled
from benchledger.scoring.sql.sandbox import QueryError, read_only_query

_LONGEST_ANSWER = 1000
_CLOCK = re.compile(
    r"""[(,]\s*['"]now['"]\s*[,)]|\bcurrent_(?:date|time|timestamp)\b"""
    r"|\b(?:date|time|datetime|julianday|unixepoch)\s*\(\s*\)",
    re.IGNORECASE,
)


class GroundTruth(NamedTuple):
    text: str
    """Ready to be a target. True and false are yes and no."""
    value: Value
    exact: bool
    """False if the text is rounded, as for 1/3: then the question should say how to round."""


def evaluate(computation: Computation, values: Mapping[str, Value] | None = None) -> GroundTruth:
    """Raises `TruthError`. `values` are those of a template's parameters."""
    values = values or {}
    if isinstance(computation, Expression):
        value = calculate(computation.formula, values)
    elif isinstance(computation, Query):
        value = _queried(computation, values)
    else:
        from benchledger.authoring.ground_truth.programmes import solve

        value = solve(computation, values)
    if not 0 < len(text := shown(value).strip()) <= _LONGEST_ANSWER:
        raise TruthError(f"the answer must have 1 to {_LONGEST_ANSWER:,} characters")
    return GroundTruth(text, value, is_exact(value))


def filled_sql(text: str, values: Mapping[str, Value]) -> str:
    # After a minus, a negative number would begin a comment.
    return filled(text, values, lambda v: " " * v.startswith("-") + v.replace("'", "''"))


def _queried(query: Query, values: Mapping[str, Value]) -> Value:
    setup, sql = filled_sql(query.setup, values), filled_sql(query.query, values)
    if _CLOCK.search(setup) or _CLOCK.search(sql):
        raise TruthError("the SQL reads the clock, so its answer would not last: state a date")
    try:
        result = read_only_query(setup, sql)
    except QueryError as error:
        slow = str(error).startswith(("it took", "it needs more", "it returns more"))
        raise (TooSlowError if slow else TruthError)(f"the SQL fails: {error}") from None
    if len(result.rows) != 1 or len(result.columns) != 1:
        shape = f"{len(result.rows)} rows of {len(result.columns)} columns"
        raise TruthError(f"the query must return one value, not {shape}")
    [[cell]] = result.rows
    if cell is None or isinstance(cell, bytes):
        raise TruthError("the query returns NULL or a blob, not a number or text")
    if isinstance(cell, float):
        cell = float(f"{cell:.14g}")  # Sums of floats are off in their last digits.
    return cell if isinstance(cell, str) else number(cell)
