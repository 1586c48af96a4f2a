"""Pairs what is expected with what was given, where one given thing may suit several."""

from collections.abc import Callable, Sequence
from typing import TypeVar

MOST_PAIRED = 200

Expected = TypeVar("Expected")
Given = TypeVar("Given")


def unpaired(
    expected: Sequence[Expected], given: Sequence[Given], fits: Callable[[Expected, Given], bool]
) -> tuple[list[Expected], list[Given]]:
    """What a largest pairing leaves over on each side."""
    suited = [[n for n, each in enumerate(given) if fits(wanted, each)] for wanted in expected]
    pairs = _first_fits(suited)
    if _may_grow(pairs, suited):
        pairs = _largest_matching(suited, len(given))
    paired = set(pairs.values())
    lacking = [wanted for index, wanted in enumerate(expected) if index not in pairs]
    return lacking, [each for n, each in enumerate(given) if n not in paired]


def _first_fits(suited: list[list[int]]) -> dict[int, int]:
    """Each expected thing in turn takes the first given one that suits it and is still free."""
    owners: dict[int, int] = {}
    for index, choices in enumerate(suited):
        if (free := next((n for n in choices if n not in owners), None)) is not None:
            owners[free] = index
    return {index: n for n, index in owners.items()}


def _may_grow(pairs: dict[int, int], suited: list[list[int]]) -> bool:
    """Only if both sides have something left, and some choices overlap without being the same."""
    usable = {n for choices in suited for n in choices}
    overlap = sum(map(len, set(map(tuple, suited)))) > len(usable)
    return overlap and len(pairs) < min(len(usable), sum(map(bool, suited)))


def _largest_matching(suited: list[list[int]], given: int) -> dict[int, int]:
    # SciPy takes up to a second to load, and most answers never get here.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array([[n in choices for n in range(given)] for choices in map(set, suited)])
    matched = maximum_bipartite_matching(graph, perm_type="column")
    return {index: int(n) for index, n in enumerate(matched) if n >= 0}
