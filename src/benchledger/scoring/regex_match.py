"""The `regex` scorer, which runs users' patterns under a time limit."""

import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.scoring.base import (
    UNREADABLE,
    ScoringError,
    binary_score,
    shorten,
    targets,
)
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.text import TextScorer

if TYPE_CHECKING:
    import regex

TIME_LIMIT_S = 1.0
LONGEST_PATTERN = 10_000
_LARGEST_EXPANSION = 100_000

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(\d{1,12})(?:,\d*)?\}|.", re.DOTALL)
_FILLER = r"\(\?[aimsu]+\)|\\[bAZ]|[$^]|\\s[*+?]?| [*+?]"
_PIECE = re.compile(rf"({_FILLER})|\\(\W)|([^\\.*+?()\[\]{{}}|])")
_ONE_GROUP = re.compile(r"((?:\\.|\(\?[aimsu]+\)|[^\\(])*+)\((?!\?[^P]).*(?<!\\)\)(.*)", re.DOTALL)

ANY_TEXT = r"\S"
"""The pattern under which only an item's constraints decide, and a blank answer fails."""


class Regex(TextScorer):
    """Accepts an answer if the last match of `pattern` captures a target.

    Without a `pattern`, each target is itself a pattern, which must match somewhere in the answer.
    An item that has constraints in place of a target only needs `pattern` to match.
    """

    name = "regex"
    revision = 2

    pattern: str | None = Field(default=None, min_length=1)

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            compiled_pattern(pattern)
        return pattern

    def validate_item(self, item: Item) -> str | None:
        return None if self._has_only_constraints(item) else super().validate_item(item)

    def accepts_any_text(self, item: Item) -> bool:
        return self.pattern == ANY_TEXT and self._has_only_constraints(item)

    def _has_only_constraints(self, item: Item) -> bool:
        is_constrained = item.constraints and item.constraints.restrict_the_answer
        return bool(self.pattern and is_constrained and not targets(item))

    def reference(self, item: Item) -> str | None:
        """Builds an answer that fits the pattern, if the text around its one group is fixed.

        A target that is itself a pattern has a reference answer only if it is literal text.
        """
        if self.pattern is None:
            return next(filter(None, map(_literal_text, targets(item))), None)
        if not isinstance(target := super().reference(item), str):
            return None
        surrounding = _text_around_group(self.pattern)
        before, after = surrounding or ("", "")
        spellings = (target, target.capitalize(), target.upper(), target.lower())
        for answer in (before + spelling + after for spelling in spellings):
            if last_match(self.pattern, answer):
                return answer
        # If the text around the group is known, the target is at fault, which the audit must show.
        return before + target + after if surrounding else None

    def answer_format(self, items: Sequence[Item]) -> str | None:
        """Spells out the pattern, if fixed text precedes its one group and it fits a last line."""
        before, after = (self.pattern and _text_around_group(self.pattern)) or ("", "")
        fits = before.strip() and all(
            self._score_text(item, f"Working.\n{before}{target}{after}".strip()).value
            for item in items
            if not item.is_unanswerable
            for target in targets(item)
        )
        form = f"{before}<your answer>{after}".strip()
        return f'End your reply with a line of the form "{form}".' if fits else None

    def _wanted_text(self, item: Item) -> str:
        return self.pattern or super()._wanted_text(item)

    def _validate_target(self, target: str, item: Item) -> str | None:
        if self.pattern is None:
            try:
                compiled_pattern(target)
            except ValueError as error:
                return f"its target {shorten(target)!r} is {error}"
        return None

    def _score_text(self, item: Item, answer: str) -> Score:
        if self.pattern is None:
            match = next(filter(None, (last_match(t, answer) for t in targets(item))), None)
            return binary_score(match is not None, match[0] if match else answer)
        match = last_match(self.pattern, answer)
        captured = match and next(filter(None, match.groups() or (match[0],)), "").strip()
        if not captured:
            return UNREADABLE
        if self._has_only_constraints(item):
            return binary_score(True, answer)
        return binary_score(
            normalize_answer(captured) in map(normalize_answer, targets(item)), captured
        )


def last_match(pattern: str, answer: str) -> "regex.Match[str] | None":
    """Returns the pattern's last match. Raises `ScoringError` if the search takes too long."""
    try:
        matches = deque(compiled_pattern(pattern).finditer(answer, timeout=TIME_LIMIT_S), maxlen=1)
    except (TimeoutError, MemoryError) as error:
        raise ScoringError(
            f"The pattern {shorten(pattern)!r} could not finish on an answer of {len(answer):,} "
            f"characters within {TIME_LIMIT_S:g} s. Simplify it, above all repeats within repeats."
        ) from error
    return matches[0] if matches else None


@lru_cache(maxsize=1024)
def compiled_pattern(pattern: str) -> "regex.Pattern[str]":
    """Compiles a user's pattern. Raises `ValueError` if it is invalid or too large."""
    import regex

    if len(pattern) > LONGEST_PATTERN or _expanded_size(pattern) > _LARGEST_EXPANSION:
        raise ValueError(
            f"too large a pattern: the limit is {LONGEST_PATTERN:,} characters, "
            f"and {_LARGEST_EXPANSION:,} with its counted repeats written out"
        )
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise ValueError(f"not a valid pattern: {error}") from error


def _expanded_size(pattern: str) -> int:
    """Estimates a pattern's size with its counted repeats written out.

    Compiling writes them out and has no time limit, so the size must be checked first.
    """
    sizes, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            sizes.append(0)
        elif token[1]:
            sizes[-1] += last * max(int(token[1]) - 1, 0)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


def _text_around_group(pattern: str) -> tuple[str, str] | None:
    """Returns the fixed text before and after the pattern's one group, if it has that form."""
    parts = _ONE_GROUP.fullmatch(pattern)
    if not parts or compiled_pattern(pattern).groups != 1:
        return None
    before, after = _literal_text(parts[1]), _literal_text(parts[2])
    return None if before is None or after is None else (before, after)


def _literal_text(pattern: str) -> str | None:
    """Returns the text that `pattern` matches, if it has only literals, spaces and anchors."""
    if _PIECE.sub("", pattern):
        return None
    return "".join(
        " " if filler.startswith((r"\s", " ")) else escaped + plain
        for filler, escaped, plain in _PIECE.findall(pattern)
    )
