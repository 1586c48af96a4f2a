"""Finds the version at which a noisy model's score dropped, with few calls."""

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from benchledger.domain.bisections import BisectionOutcome

DEFAULT_CONFIDENCE = 0.99
DEFAULT_MAX_CALLS = 400

Obstacle = Literal["budget", "skipped", "failed_calls", "too_few_items"]
"""Why a search is undecided. With `too_few_items`, no further answer could settle it."""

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


class LosingStep(NamedTuple):
    """A loss of items, at one of the versions from `first` to `last`, both included."""

    first: int
    last: int
    items: Sequence[int]
    """The items that it probably lost, the surest first."""


class SearchResult(NamedTuple, Generic[_Version]):
    outcome: BisectionOutcome
    confidence: float
    """The probability that the outcome is right. If it is undecided, that of the likeliest one."""
    suspects: Sequence[tuple[_Version, float]]
    """The versions that may have lost the items, each with its probability, the likeliest first."""
    steps: Sequence[LosingStep] = ()
    """The culprit's step, or each of several steps in the order of the history."""
    lost_outside: Sequence[int] = ()
    """The items that the good end now fails too. Beside a culprit, they are part of the drop."""
    obstacle: Obstacle | None = None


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
    lost = [i for i, item in enumerate(items) if min(item.good) > max(item.bad)]
    if not lost:
        return SearchResult("no_drop", 1.0, ())
    asked, calls = lost[:5], 0

    def passes(version: int) -> bool:
        nonlocal calls
        if (calls := calls + len(asked)) > max_calls:
            raise OutOfBudgetError
        votes = [
            score > max(items[i].bad)
            for i, score in zip(asked, ask(version, asked), strict=True)
            if score is not None
        ]
        if not votes:
            raise CannotRunError
        return 2 * sum(votes) > len(votes)

    left = list(range(versions))
    obstacle: Obstacle = "skipped"
    try:
        if not passes(0):
            return SearchResult("outside", confidence, (), lost_outside=asked)
        if passes(versions - 1):
            return SearchResult("no_drop", confidence, ())
        while len(left) > 2:
            middle = len(left) // 2
            try:
                left = left[middle:] if passes(left[middle]) else left[: middle + 1]
            except CannotRunError:
                del left[middle]
    except OutOfBudgetError:
        obstacle = "budget"
    except CannotRunError:
        obstacle = "failed_calls"
    span = range(left[0] + 1, left[-1] + 1)
    suspects = [(version, 1 / len(span)) for version in span]
    if len(span) > 1:
        return SearchResult("undecided", 1 / len(span), suspects, obstacle=obstacle)
    return SearchResult("culprit", confidence, suspects, [LosingStep(span[0], span[0], asked)])
