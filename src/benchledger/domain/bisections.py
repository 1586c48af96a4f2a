"""Defines the result and events of a bisection, which finds the commit or edit behind a drop."""

from typing import Literal

from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.values import FrozenModel, Text

BisectionOutcome = Literal["culprit", "several_steps", "outside", "no_drop", "undecided"]
"""`outside` means that the good version now fails too, and `no_drop` that the bad one does not."""

BISECTION_TAG = "bisection"
"""The tag on the trials that a bisection makes at its two ends. Its value is the bisection's id."""


class AnswerChange(FrozenModel):
    """One item's answers from just before the culprit, and with it."""

    item: str
    input: Text
    before: Text
    after: Text


class AnswerHashes(FrozenModel):
    """Refers to the texts of an answer that another event holds, so a redaction reaches both."""

    answer: str | None = None
    tool_calls: str | None = None
    trace: str | None = None


class RecordedAnswerChange(FrozenModel):
    """An `AnswerChange` as an event holds it."""

    item: str
    before: AnswerHashes
    after: AnswerHashes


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
    notes: tuple[Text, ...] = ()
    """What qualifies the finding, such as the commits that could not be run."""


class BisectionStarted(IndexedEvent):
    name = "bisection_started"
    bisection: str
    question: str
    """A hash of the benchmark's version, the model and the two ends."""
    benchmark: str
    model: str

    @property
    def subject(self) -> str:
        return self.question


class _BisectionEvent(IndexedEvent):
    bisection: str

    @property
    def subject(self) -> str:
        return self.bisection


class BisectionEndsChosen(_BisectionEvent):
    """The runs whose scores say which items flipped. A resumed search keeps to the same ones."""

    name = "bisection_ends_chosen"
    good: tuple[str, ...]
    bad: tuple[str, ...]
    also_read: tuple[Text, ...] = ()
    """The files that a function was seen to read, for which the search began again."""


class ProbeAnswered(_BisectionEvent):
    """A version answered an item for a bisection. What that cost is in a `CallRecorded`."""

    name = "probe_answered"
    text_fields = ("answer", "reasoning", "tool_calls", "trace", "passages", "data")
    version: str
    item: str
    repeat: int
    answer: str
    reasoning: str | None = None
    tool_calls: str | None = None
    trace: str | None = None
    passages: str | None = None
    data: str | None = None
    finish_reason: str | None = None


class ProbeScored(_BisectionEvent):
    """A bisection's call ended in a score, or else in an error, which a resumption tries again."""

    name = "probe_scored"
    text_fields = ("error",)
    version: str
    item: str
    repeat: int
    value: float | None = None
    error: str | None = None


class BisectionEnded(_BisectionEvent):
    """A bisection's finding. The diff is left to git, since it may hold a secret of any shape."""

    name = "bisection_ended"
    text_fields = ("culprit", "message")
    outcome: BisectionOutcome
    confidence: float
    calls: int
    is_final: bool
    """Otherwise more answers could settle it, and the same command goes on with it."""
    culprit: str | None = None
    message: str
    benchmark_version: str | None = None
    """The version that has the items of `answers`."""
    answers: tuple[RecordedAnswerChange, ...] = ()
