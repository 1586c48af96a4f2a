"""Outlines a spec's documents for the designer, in a size that does not grow with them."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from benchledger.domain.errors import excerpt
from benchledger.domain.passages import DocumentPassage

_CHARACTERS = 8000
_SHORTEST_LINE, _LONGEST_LINE = 100, 400

_Each = TypeVar("_Each")


def outline(passages: Sequence[DocumentPassage]) -> str:
    """Returns a line for each passage: its section, and as much of its start as there is room for.

    Of too many passages it shows the first of each document, and then others at even steps.
    """
    most = _CHARACTERS // _SHORTEST_LINE
    firsts = [next(each) for _, each in groupby(passages, lambda passage: passage.document)]
    chosen = {each.id for each in at_even_steps(firsts, most)}
    others = [each for each in passages if each.id not in chosen]
    chosen |= {each.id for each in at_even_steps(others, most - len(chosen))}
    length = min(_LONGEST_LINE, _CHARACTERS // max(1, len(chosen)))
    lines = [_line(each, length) for each in passages if each.id in chosen]
    if len(lines) < len(passages):
        lines.append(f"(These are {len(lines)} of {len(passages):,} passages.)")
    return "\n".join(lines)


def at_even_steps(things: Sequence[_Each], most: int) -> list[_Each]:
    count = min(most, len(things))
    return [things[n * len(things) // count] for n in range(count)]


def _line(passage: DocumentPassage, length: int) -> str:
    # The last headings say most, and a page's number says nothing without some of its text.
    heading = excerpt(passage.section, 2 * length // 3, end=True)
    return excerpt(f"{heading}: {passage.text}", length)
