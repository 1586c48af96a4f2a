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


class Tie(NamedTuple):
    """The next `places` rows are any of `rows`, in any order. A LIMIT may leave some out."""

    places: int
    rows: list[Row]


@dataclass(frozen=True)
class Expected:
    result: QueryResult
    ties: list[Tie]

    @property
    def is_empty(self) -> bool:
        """A sum over no rows is one NULL, which says as little as no rows do."""
        return all(cell is None for row in self.result.rows for cell in row)


def expected_of(reference: str, run: Callable[[str], QueryResult]) -> Expected:
    """The sort keys need not be among the columns, so the ties are found by experiment.

    With every column as a further key, once ascending and once descending, tied rows change places
    and no others do.
    """
    result = run(reference)
    ordering = outer_ordering(reference)
    if ordering is None or not result.rows:
        return Expected(result, [Tie(len(result.rows), result.rows)])
    skipped = run(f"SELECT max(0, CAST(({ordering.offset}\n) AS INT))") if ordering.offset else None
    first = int(skipped.rows[0][0] or 0) if skipped else 0
    last = first + len(result.rows)
    limit = max(last, min(last + _ROWS_PAST_THE_LIMIT, MAX_ROWS))

    def tie_broken(direction: str) -> list[Row]:
        keys = (f"{n + 1} COLLATE BINARY {direction}" for n in range(len(result.columns)))
        return run(f"{ordering.query}\n, {', '.join(keys)} LIMIT {limit}").rows

    up, down = tie_broken("ASC"), tie_broken("DESC")
    ties = []
    for start, end, whole in _stretches(up, down):
        if (count := min(end, last) - max(start, first)) > 0:
            rows = up[start:end]
            if not whole:
                own = result.rows[max(start - first, 0) :]
                rows = list((Counter(rows) | Counter(down[start:]) | Counter(own)).elements())
            ties.append(Tie(count, rows))
    return Expected(result, ties)


def _stretches(up: list[Row], down: list[Row]) -> Iterator[tuple[int, int, bool]]:
    """The shortest stretches that hold the same rows in both. The last may be cut short."""
    start = 0
    surplus: Counter[Row] = Counter()
    for end, pair in enumerate(zip(up, down, strict=False), 1):
        for row, change in zip(pair, (1, -1), strict=True):
            surplus[row] += change
            if not surplus[row]:
                del surplus[row]
        if not surplus:
            yield start, end, True
            start = end
    if surplus:
        yield start, len(up), False


_NOISE = 1e-9
# strftime('%Y', day) gives a year as text. A code such as 007 stays text.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FOREIGN = object()


def difference(
    expected: Expected, result: QueryResult, tolerance: float = 0, extra_columns: bool = False
) -> str | None:
    """How `result` differs, in a sentence, or None if it is accepted."""
    width, height = len(expected.result.columns), len(expected.result.rows)
    if len(result.columns) < width or (len(result.columns) > width and not extra_columns):
        return f"Columns: {len(result.columns)}, where the reference has {width}."
    ties = expected.ties
    if len(result.rows) != height:
        # "The best seller" is rightly answered with all that share the first place.
        ties = [*ties[:-1], Tie(len(ties[-1].rows), ties[-1].rows)]
        if len(result.rows) != sum(tie.places for tie in ties):
            return f"Rows: {len(result.rows):,}, where the reference has {height:,}."
    if not result.rows or _Match(ties, result.rows, tolerance).exists():
        return None
    pooled = Tie(len(result.rows), [row for tie in ties for row in tie.rows])
    if len(ties) > 1 and _Match([pooled], result.rows, tolerance).exists():
        return "The rows are in another order than the reference's."
    return "The values differ from the reference's."


class _Scale:
    """Gives the values of one column codes that are equal where the values may be."""

    def __init__(self, cells: Iterable[Cell], tolerance: float) -> None:
        self._tolerance = tolerance
        self._numbers = sorted({cell for cell in cells if isinstance(cell, int | float)})
        gaps = (not _close(a, b, 2 * tolerance) for a, b in pairwise(self._numbers))
        self._codes = list(accumulate(gaps, initial=0))

    def code(self, cell: Cell) -> Hashable:
        if not isinstance(cell, int | float):
            return cell
        above = bisect_left(self._numbers, cell)
        for index in (above, above - 1):
            if 0 <= index < len(self._numbers) and _close(
                cell, self._numbers[index], self._tolerance
            ):
                return self._codes[index]
        return _FOREIGN


class _Match:
    """The search for the answer's column that stands for each of the reference's."""

    def __init__(self, ties: Sequence[Tie], rows: list[Row], tolerance: float) -> None:
        self._tolerance = tolerance
        self._wanted = _columns([row for tie in ties for row in tie.rows])
        self._given = _columns(rows)
        self._scales = [_Scale(column, tolerance) for column in self._wanted]
        self._wanted_ties = [n for n, tie in enumerate(ties) for _ in tie.rows]
        self._given_ties = [n for n, tie in enumerate(ties) for _ in range(tie.places)]

    def exists(self) -> bool:
        """A row's label stands for its tie and its cells so far, so a wrong choice shows early."""
        pending: list[tuple[list[int], list[int], list[int]]] = [
            ([], self._wanted_ties, self._given_ties)
        ]
        while pending:
            chosen, wanted, given = pending.pop()
            if len(chosen) == len(self._wanted):
                if self._all_close(chosen, wanted, given):
                    return True
                continue
            code, labels = self._scales[len(chosen)].code, dict[Hashable, int]()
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
        """A chain of near values shares a code, though its ends may be far apart."""
        candidates: dict[int, set[Row]] = {}
        for label, row in zip(wanted, zip(*self._wanted, strict=True), strict=True):
            candidates.setdefault(label, set()).add(row)
        rows = zip(*(self._given[n] for n in chosen), strict=True)
        return all(
            row in candidates[label] or any(self._near(row, each) for each in candidates[label])
            for label, row in zip(given, rows, strict=True)
        )

    def _near(self, one: Row, other: Row) -> bool:
        return all(_close(a, b, self._tolerance) for a, b in zip(one, other, strict=True))


def _columns(rows: list[Row]) -> list[tuple[Cell, ...]]:
    return [tuple(map(_plain, column)) for column in zip(*rows, strict=True)]


def _plain(cell: Cell) -> Cell:
    return int(cell) if isinstance(cell, str) and _WHOLE_NUMBER.fullmatch(cell) else cell


def _close(one: Cell, other: Cell, tolerance: float) -> bool:
    if isinstance(one, int) and isinstance(other, int):
        return abs(one - other) <= tolerance
    if isinstance(one, int | float) and isinstance(other, int | float):
        return isclose(one, other, rel_tol=_NOISE, abs_tol=tolerance + _NOISE)
    return one == other
