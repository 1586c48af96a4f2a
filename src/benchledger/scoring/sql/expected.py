"""What a reference query accepts: its rows, and how far their order is settled."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchledger.scoring.sql.sandbox import QueryResult, Row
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
