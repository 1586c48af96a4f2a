"""Gives a user's function of all results its table, and calls it on resamples of that table."""

import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.domain.runs import Result
from benchledger.llm.threads import ThreadCall, start_thread
from benchledger.scoring.base import ScoringError
from benchledger.scoring.custom import FunctionScorer
from benchledger.stats.means import Floats

_OFFERED = ("input", "answer", "target", "targets", "passages", "data", "variables", "references")
_redirecting = threading.Lock()
"""Runs end on several threads, and standard output and the warning filters are the process's."""


def table_row(
    function: FunctionScorer, item: Item, response: Response, result: Result, extracted: str | None
) -> dict[str, Any]:
    """Returns one row of `results`. A missing text is "", since scikit-learn cannot sort None."""
    row: dict[str, Any] = {"item": item.id, "repeat": result.repeat}
    row |= {name: function.parameters.value(name, item, response) for name in _OFFERED}
    texts = {"target": row["target"], "extracted": extracted, "category": item.category}
    return row | {name: text or "" for name, text in texts.items()} | {"score": result.score}


class FunctionRows:
    """A user's function of some rows, as a `RowMetric`. All its calls share one `timeout`."""

    def __init__(self, function: FunctionScorer, rows: Sequence[dict[str, Any]]) -> None:
        import pandas as pd

        # Python's own strings are not copied with each resample, as Arrow's would be.
        self._table = pd.DataFrame(rows, dtype=object).astype({"repeat": int, "score": float})
        self._function, self._seconds_left, self._calls = function, function.timeout, 0
        self.is_slow, self.imbalance = True, 1.0
        self.is_graded = 2 * sum(0 < row["score"] < 1 for row in rows) > len(rows)
        self.last_failure = ""

    def __call__(self, counts: Floats, weights: Floats) -> Floats:
        """A failure gives NaN, since a resample may lack what the function needs, as a class."""
        with _redirecting, redirect_stdout(sys.stderr), warnings.catch_warnings():
            if len(counts) > 1:
                warnings.simplefilter("ignore")
            deadline = monotonic() + self._seconds_left
            # One thread makes all the calls, since handing each over would cost more than the call.
            start_thread(call := ThreadCall(partial(self._measure, counts, weights, deadline)))
            try:
                values, error, seconds = call.outcome.result(self._seconds_left)
            except TimeoutError:
                raise ScoringError(self._too_slow()) from None
        if error is not None:
            raise error
        self._seconds_left -= seconds
        return np.asarray(values)

    def _measure(self, counts: Floats, weights: Floats, deadline: float) -> Floats:
        table, rows = self._table.assign(weight=weights), np.arange(len(weights))
        values = np.full(len(counts), np.nan)
        for index, line in enumerate(counts.astype(int)):
            if monotonic() > deadline:
                raise ScoringError(self._too_slow())
            try:
                results = table.take(rows.repeat(line)).reset_index(drop=True)
                values[index] = self._function.measure(results)
            except ScoringError as error:
                self.last_failure = str(error)
            self._calls += 1
        return values

    def _too_slow(self) -> str:
        name, timeout = self._function.spec.name, self._function.timeout
        return (
            f"{name} ended {self._calls:,} calls within {timeout:g} s. Its value and interval take "
            "201 calls, and a test up to 2,400. Raise its timeout."
        )
