"""Queries about more values than a database takes as the parameters of one statement."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select

from benchledger.storage.store import Reader

_PER_QUERY = 5000
_Value = TypeVar("_Value")


def split_into_chunks(values: Iterable[_Value], size: int = _PER_QUERY) -> Iterator[list[_Value]]:
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk


def select_in_chunks(
    source: Reader,
    query: Select[*tuple[Any, ...]],
    column: ColumnElement[Any],
    values: Iterable[Any],
    size: int = _PER_QUERY,
) -> Iterator[Any]:
    """The query's rows where `column` is among the distinct `values`.

    Any order or grouping that the query asks for holds within each chunk of `size` values.
    """
    for chunk in split_into_chunks(values, size):
        yield from source.rows(query.where(column.in_(chunk)))
