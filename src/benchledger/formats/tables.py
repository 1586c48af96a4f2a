"""The rows of a file in any format, and how to find them among titles, sheets and wrappers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from benchledger.domain.errors import InputError, format_list
from benchledger.formats.cells import quoted
from benchledger.formats.files import check_shape

HEADER_SEARCH_ROWS = 50

T = TypeVar("T")
Required = Sequence[Collection[str]]
"""For each column that a table must have, the `name_key`s that it may go by."""
Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[Any]]
    """None is empty, and each is as long as the header."""
    numbers: Sequence[int]
    """The line or row of the file at which each row starts."""
    unit: str = "line"
    json_in_text: bool = True
    """Whether the format leaves users no way to write some lists but as JSON in a text cell."""

    def error(self, problem: str, *rows: int, column: int | None = None) -> InputError:
        """`problem`, after its place in the file. `rows` and `column` are indexes."""
        numbers = " and ".join(str(self.numbers[row]) for row in rows)
        place = f"{self.path}, {self.unit}{'s' if len(rows) > 1 else ''} {numbers}"
        if column is not None:
            place += f", column {quoted(self.header[column])}"
        return InputError(f"{place}: {problem.removesuffix('.')}.")

    def column(self, index: int | None, read: Callable[[Any], T]) -> list[T]:
        """`read` of each cell. A column that the table lacks reads as absent values."""
        if index is None:
            return [read(None)] * len(self.rows)
        values: list[T] = []
        try:
            for row in self.rows:
                values.append(read(row[index]))
        except ValueError as error:
            raise self.error(str(error), len(values), column=index) from error
        return values

    def found(self) -> str:
        names = (
            name if name.isprintable() and len(name) < 60 else quoted(name) for name in self.header
        )
        return f"found: {format_list(filter(None, names), most=20)}"


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name[:200].casefold()))


def fit(names: Iterable[Any], required: Required) -> int:
    """How many of the required columns are among `names`."""
    keys = {name_key(str(name)) for name in names}
    return sum(not keys.isdisjoint(choices) for choices in required)


def best_fit(lines: Sequence[Line], required: Required) -> int:
    return max((fit(cells, required) for _, cells in lines[:HEADER_SEARCH_ROWS]), default=0)


def usual_width(lines: Sequence[Line]) -> int:
    """How many filled cells most of the first lines have."""
    widths = Counter(_filled(cells) for _, cells in lines[:HEADER_SEARCH_ROWS])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def from_grid(path: Path, lines: list[Line], required: Required, unit: str) -> Table:
    """The table in non-empty lines of text cells, under whatever titles come first."""
    if not lines:
        raise no_rows(path)
    start = _header_index(lines, required)
    names = lines[start][1]
    width = len(names)
    check_shape(path, len(lines), width)
    # Files joined end to end repeat their header.
    body = [line for line in lines[start + 1 :] if line[1] != names]
    header = [name.strip() for name in names]
    table = Table(path, header, [row for _, row in body], [at for at, _ in body], unit)
    for index, row in enumerate(table.rows):
        if len(row) != width:
            if _filled(row[width:]):
                raise table.error(
                    f"the row has {len(row)} cells, but the header has {width} ({table.found()}). "
                    "Put double quotes around a value that holds the separator",
                    index,
                )
            row[:] = row[:width] + [""] * (width - len(row))
    return table


def _header_index(lines: list[Line], required: Required) -> int:
    if (best := best_fit(lines, required)) > 1:
        return next(i for i, (_, cells) in enumerate(lines) if fit(cells, required) == best)
    # The file will be refused. Its likeliest header makes the most useful message.
    width = min(usual_width(lines), 2)
    return next(i for i, (_, cells) in enumerate(lines) if _filled(cells) >= width)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def no_rows(path: Path) -> InputError:
    return InputError(f"{path} is empty: it has no rows of data. Add some, or name another file.")
