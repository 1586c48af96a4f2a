"""Shows where two texts differ."""

import re
from difflib import unified_diff
from itertools import takewhile

from benchledger.domain.values import FrozenModel

_CONTEXT = 2
LONG_LINE = 160
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？])")


class Change(FrozenModel):
    field: str
    before: str | None
    after: str | None


def fits_one_line(before: str | None, after: str | None) -> bool:
    """Whether a change is best shown as `before → after`: it is short, and its spaces are plain."""
    sides = before or "", after or ""
    return sum(map(len, sides)) < 100 and all(side == " ".join(side.split()) for side in sides)


def diff_lines(before: str, after: str) -> list[str]:
    """Return a unified diff, whose lines start with +, - or a space. `@@` stands for a gap.

    A long line is compared sentence by sentence, so that one word's edit in a paragraph stands out.
    """
    old, new = _pieces(before), _pieces(after)
    # difflib skips lines that recur often, and could miss that the start and the end are the same.
    start, end = (max(0, length - _CONTEXT) for length in _common_ends(old, new))
    old, new = (side[start : len(side) - end] for side in (old, new))
    lines = list(unified_diff(old, new, n=_CONTEXT, lineterm=""))[3:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def _pieces(text: str) -> list[str]:
    pieces = []
    for line in text.split("\n") if text else ():
        if len(line) <= LONG_LINE:
            pieces.append(line)
        else:
            for sentence in _SENTENCE_END.split(line):
                pieces += re.findall(rf".{{1,{LONG_LINE}}}(?: |$)|.{{{LONG_LINE}}}", sentence)
    return pieces


def split_at_difference(text: str, other: str) -> tuple[str, str, str]:
    """Split `text` into the words that `other` starts with, the rest, and those it ends with."""
    words, others = (re.findall(r"\w+|\W", each) for each in (text, other))
    start, end = _common_ends(words, others)
    end = len(words) - end
    return "".join(words[:start]), "".join(words[start:end]), "".join(words[end:])


def _common_ends(a: list[str], b: list[str]) -> tuple[int, int]:
    """Count the elements that both lists start with, and of the rest those that both end with."""
    start = _common_start(a, b)
    return start, _common_start(a[start:][::-1], b[start:][::-1])


def _common_start(a: list[str], b: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda both: both[0] == both[1], zip(a, b, strict=False)))
