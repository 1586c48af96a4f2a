"""Decides whether a query's result is one that a reference query accepts."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import isclose
from typing import NamedTuple

from benchledger.scoring.sql.sandbox import Cell, QueryResult, Row
from benchledger.scoring.sql.syntax import outer_ordering
from benchledger.scoring.sql.worker import MAX_ROWS

_ROWS_PAST_THE_LIMIT = 1000

_FLOAT_NOISE = 1e-9
# strftime('%Y', day) gives a year as text. A code such as 007 stays text.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NO_MATCH = object()


class Tie(NamedTuple):
    """A group of rows that tie in the reference's order.

    The next `places` rows of an answer may be any of `rows`, in any order. There are fewer places
    than rows where a LIMIT or an OFFSET cuts through the group.
    """

    places: int
    rows: list[Row]


@dataclass(frozen=True)
class ExpectedResult:
    """A reference query's result, with its rows grouped into ties."""

    result: QueryResult
    ties: list[Tie]

    @property
    def is_empty(self) -> bool:
        """Whether the result has no rows or only NULLs, as a sum over no rows does."""
        return all(cell is None for row in self.result.rows for cell in row)


def run_reference(reference: str, run: Callable[[str], QueryResult]) -> ExpectedResult:
    """Runs a reference query, and finds which of its rows tie in its ORDER BY.

    The sort keys need not be among the columns, so the ties are found by experiment. With every
    column as a further key, once ascending and once descending, tied rows change places and no
    others do. Without an ORDER BY, all rows are one tie. Sort keys that differ only by
    floating-point noise do not tie.
    """
    result = run(reference)
    ordering = outer_ordering(reference)
    if ordering is None or not result.rows:
        return ExpectedResult(result, [Tie(len(result.rows), result.rows)])
    skipped = run(f"SELECT max(0, CAST(({ordering.offset}\n) AS INT))") if ordering.offset else None
    first = int(skipped.rows[0][0] or 0) if skipped else 0
    last = first + len(result.rows)
    limit = max(last, min(last + _ROWS_PAST_THE_LIMIT, MAX_ROWS))

    def run_with_tiebreak(direction: str) -> list[Row]:
        keys = (f"{n + 1} COLLATE BINARY {direction}" for n in range(len(result.columns)))
        return run(f"{ordering.query}\n, {', '.join(keys)} LIMIT {limit}").rows

    ascending, descending = run_with_tiebreak("ASC"), run_with_tiebreak("DESC")
    ties = []
    for start, end, complete in _tied_spans(ascending, descending):
        if (count := min(end, last) - max(start, first)) > 0:
            rows = ascending[start:end]
            if not complete:
                own = result.rows[max(start - first, 0) :]
                rows = list((Counter(rows) | Counter(descending[start:]) | Counter(own)).elements())
            ties.append(Tie(count, rows))
    return ExpectedResult(result, ties)


def _tied_spans(ascending: list[Row], descending: list[Row]) -> Iterator[tuple[int, int, bool]]:
    """Yields (start, end, complete) for the shortest spans that hold the same rows in both.

    Only the last span can be incomplete, when the limit on rows cuts through it.
    """
    start = 0
    surplus: Counter[Row] = Counter()
    for end, pair in enumerate(zip(ascending, descending, strict=False), 1):
        for row, change in zip(pair, (1, -1), strict=True):
            surplus[row] += change
            if not surplus[row]:
                del surplus[row]
        if not surplus:
            yield start, end, True
            start = end
    if surplus:
        yield start, len(ascending), False


def difference(
    expected: ExpectedResult, result: QueryResult, tolerance: float = 0, extra_columns: bool = False
) -> str | None:
    """Returns a sentence on how `result` differs from what is expected, or None if it does not.

    The names and order of columns do not count. NULL equals only NULL, 2 equals 2.0 and '2' but not
    '02', and floats may differ by one part in a billion beyond `tolerance`.
    """
    width, height = len(expected.result.columns), len(expected.result.rows)
    if len(result.columns) < width or (len(result.columns) > width and not extra_columns):
        return f"Columns: {len(result.columns)}, where the reference has {width}."
    ties = expected.ties
    if len(result.rows) != height:
        # "The best seller" is rightly answered with all that share the first place.
        ties = [*ties[:-1], Tie(len(ties[-1].rows), ties[-1].rows)]
        if len(result.rows) != sum(tie.places for tie in ties):
            return f"Rows: {len(result.rows):,}, where the reference has {height:,}."
    if not result.rows or _ColumnMatcher(ties, result.rows, tolerance).exists():
        return None
    pooled = Tie(len(result.rows), [row for tie in ties for row in tie.rows])
    if len(ties) > 1 and _ColumnMatcher([pooled], result.rows, tolerance).exists():
        return "The rows are in another order than the reference's."
    return "The values differ from the reference's."


class _ColumnCoder:
    """Maps the values of one column to codes, so that numbers within the tolerance share a code."""

    def __init__(self, cells: Iterable[Cell], tolerance: float) -> None:
        self._tolerance = tolerance
        self._numbers = sorted({cell for cell in cells if isinstance(cell, int | float)})
        gaps = (not _is_close(a, b, 2 * tolerance) for a, b in pairwise(self._numbers))
        self._codes = list(accumulate(gaps, initial=0))

    def code(self, cell: Cell) -> Hashable:
        if not isinstance(cell, int | float):
            return cell
        above = bisect_left(self._numbers, cell)
        for index in (above, above - 1):
            if 0 <= index < len(self._numbers) and _is_close(
                cell, self._numbers[index], self._tolerance
            ):
                return self._codes[index]
        return _NO_MATCH


class _ColumnMatcher:
    """Searches for an assignment of the answer's columns that makes it equal the reference."""

    def __init__(self, ties: Sequence[Tie], rows: list[Row], tolerance: float) -> None:
        self._tolerance = tolerance
        self._wanted = _columns([row for tie in ties for row in tie.rows])
        self._given = _columns(rows)
        self._coders = [_ColumnCoder(column, tolerance) for column in self._wanted]
        self._wanted_ties = [n for n, tie in enumerate(ties) for _ in tie.rows]
        self._given_ties = [n for n, tie in enumerate(ties) for _ in range(tie.places)]

    def exists(self) -> bool:
        """Whether there is such an assignment, found by backtracking over the reference's columns.

        A row's label stands for its tie and its cells so far, so a wrong choice of column shows
        early.
        """
        pending: list[tuple[list[int], list[int], list[int]]] = [
            ([], self._wanted_ties, self._given_ties)
        ]
        while pending:
            chosen, wanted, given = pending.pop()
            if len(chosen) == len(self._wanted):
                if self._all_close(chosen, wanted, given):
                    return True
                continue
            code, labels = self._coders[len(chosen)].code, dict[Hashable, int]()
            pairs = zip(wanted, map(code, self._wanted[len(chosen)]), strict=True)
            wanted = [labels.setdefault(pair, len(labels)) for pair in pairs]
            available = Counter(wanted)
            # Of equal columns, one is enough to try.
            unused = {cells: n for n, cells in enumerate(self._given) if n not in chosen}
            for cells, n in unused.items():
                found = [labels.get(pair, -1) for pair in zip(given, map(code, cells), strict=True)]
                if Counter(found) <= available:
                    pending.append(([*chosen, n], wanted, found))
        return False

    def _all_close(self, chosen: list[int], wanted: list[int], given: list[int]) -> bool:
        """Whether each row of the answer is within the tolerance of a reference row with its label.

        Equal codes do not prove that: a chain of near values shares a code, though its ends may be
        far apart.
        """
        candidates: dict[int, set[Row]] = {}
        for label, row in zip(wanted, zip(*self._wanted, strict=True), strict=True):
            candidates.setdefault(label, set()).add(row)
        rows = zip(*(self._given[n] for n in chosen), strict=True)
        return all(
            row in candidates[label]
            or any(self._are_rows_close(row, each) for each in candidates[label])
            for label, row in zip(given, rows, strict=True)
        )

    def _are_rows_close(self, one: Row, other: Row) -> bool:
        return all(_is_close(a, b, self._tolerance) for a, b in zip(one, other, strict=True))


def _columns(rows: list[Row]) -> list[tuple[Cell, ...]]:
    return [tuple(map(_normalize_cell, column)) for column in zip(*rows, strict=True)]


def _normalize_cell(cell: Cell) -> Cell:
    return int(cell) if isinstance(cell, str) and _WHOLE_NUMBER.fullmatch(cell) else cell


def _is_close(one: Cell, other: Cell, tolerance: float) -> bool:
    if isinstance(one, int) and isinstance(other, int):
        return abs(one - other) <= tolerance
    if isinstance(one, int | float) and isinstance(other, int | float):
        return isclose(one, other, rel_tol=_FLOAT_NOISE, abs_tol=tolerance + _FLOAT_NOISE)
    return one == other
