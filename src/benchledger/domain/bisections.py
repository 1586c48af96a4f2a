"""Defines the result of a bisection, which looks for the commit or the edit behind a drop."""

from typing import Literal

from benchledger.domain.values import FrozenModel, Text

BisectionOutcome = Literal["culprit", "several_steps", "outside", "no_drop", "undecided"]
"""`outside` means that the good version now fails too, and `no_drop` that the bad one does not."""


class AnswerChange(FrozenModel):
    """One item's answers from just before the culprit, and with it."""

    item: str
    input: Text
    before: Text
    after: Text


class Bisection(FrozenModel):
    """What a bisection found. The attributes are the keys of `benchledger bisect --json`."""

    bisection: str
    benchmark: str
    model: str
    outcome: BisectionOutcome
    culprit: Text | None = None
    """A full commit hash, or the text of the prompt's edits. It is None for any other outcome."""
    confidence: float
    """The probability that the outcome is right. If it is undecided, that of the likeliest one."""
    calls: int
    """The answers that it asked for, beyond the runs at the two ends."""
    message: Text
    """The finding in plain sentences, which name the culprit or say what to do next."""
    diff: Text | None = None
    answers: tuple[AnswerChange, ...] = ()
