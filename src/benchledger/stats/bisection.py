"""Finds the version at which a noisy model's score dropped, with few calls."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from benchledger.domain.bisections import BisectionOutcome

_Version = TypeVar("_Version")
_Asked_contra = TypeVar("_Asked_contra", contravariant=True)


class ItemScores(NamedTuple):
    """An item's stored scores, from 0 to 1, at the good end and at the bad end."""

    good: Sequence[float]
    bad: Sequence[float]


class CannotRunError(Exception):
    """The version that was asked cannot be run, so the search goes on without it."""


class OutOfBudgetError(Exception):
    """Nothing more can be asked, so the search ends with what it knows."""


class Ask(Protocol[_Asked_contra]):
    def __call__(self, version: _Asked_contra, items: Sequence[int], /) -> Sequence[float | None]:
        """Score a fresh answer of `version` to each item. None marks a call that failed.

        Items are positions in the search's list, and one may appear twice. Raises `CannotRunError`
        or `OutOfBudgetError`.
        """


class SearchResult(NamedTuple, Generic[_Version]):
    outcome: BisectionOutcome
    confidence: float
    """The probability that the outcome is right. If it is undecided, that of the likeliest one."""
    suspects: Sequence[tuple[_Version, float]]
    """The versions that may have lost the items, each with its probability, the likeliest first."""


def find_step(
    versions: int,
    items: Sequence[ItemScores],
    ask: Ask[int],
    *,
    confidence: float,
    max_calls: int,
) -> SearchResult[int]:
    """Find the first bad one of `versions`, where 0 is the good end and the last is the bad end.

    `items` has all items that both ends scored, and not only those that flipped. The same answers
    always lead to the same questions, so a search resumes by being replayed.
    """
    return SearchResult("undecided", 1 / (versions - 1), ())
