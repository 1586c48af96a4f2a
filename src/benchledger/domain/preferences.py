"""Defines a judge's preference between two runs' answers, and what a policy asks of it."""

from typing import Any, Literal

from pydantic import Field, model_validator

from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.values import FrozenModel, Interval, Json, Name, Text

EVEN = 0.5
"""The win rate of a candidate that is as good as its baseline."""

Position = Literal["first", "second", "tie"]

_CAUSES = {
    "not_judged": "without a reply of the judge",
    "unreadable": "with a verdict that was cut off or unreadable",
    "error": "with an error for an answer",
    "no_answer": "without a stored answer",
    "redacted": "with a redacted answer",
    "withheld": "with an answer that the provider withheld",
    "both_blank": "with two blank answers",
    "no_question": "without a stored question",
}


class PreferenceRule(FrozenModel):
    """A policy's demand that a judge does not prefer the baseline's answers."""

    judge: Name
    rubric: Json = None
    """What makes one answer better, in any form that the `judge` scorer takes."""
    tolerance: float | None = Field(default=None, ge=0, lt=EVEN)
    """How far the win rate may fall below one half."""

    @model_validator(mode="before")
    @classmethod
    def _judge_alone(cls, given: Any) -> Any:
        return {"judge": given} if isinstance(given, str) else given


class Leaning(FrozenModel):
    """The share of a judge's choices that went one way, with ties as half. Even is 0.5."""

    rate: float
    interval: Interval
    """The two-sided 95% interval."""
    pairs: int


class Preference(FrozenModel):
    """How often a judge preferred the candidate's answer to the baseline's.

    The counts are of pairs of answers. It holds no text of theirs, since decisions are events.
    """

    judge: Text = ""
    wins: int
    losses: int
    ties: int
    win_rate: float | None
    """The weighted mean over the items, with a tie as half a win. None if no pair was judged."""
    interval: Interval | None
    level: float = 0.95
    verdict: Literal["better", "worse", "inconclusive"]
    p_value: float | None = None
    """The one-sided p-value, against the hypothesis that the candidate is no worse."""
    identical: int = 0
    """The ties between identical answers, which the judge was not asked about."""
    inconsistent: int = 0
    """The ties in which the two orders got different choices."""
    informative: int = 0
    """The independent items with differing answers on which the two orders agreed."""
    unjudged: dict[str, int] = Field(default_factory=dict)
    """The pairs that are neither wins, losses nor ties, by the cause."""
    position: Leaning | None = None
    """The judge's leaning to the answer that it is shown first."""
    length: Leaning | None = None
    """Its leaning to the longer answer."""
    discerning: bool | None = None
    """Whether it has shown that it reads the answers, by steady choices or against blank answers.

    None if it has yet to be tested on those.
    """
    problem: Text | None = None
    """Why there is no verdict, whatever the counts are."""
    warnings: tuple[Text, ...] = ()

    @property
    def counts(self) -> str:
        return f"{self.wins:,} won, {self.losses:,} lost, {self.ties:,} tied"


def unjudged_in_words(unjudged: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {_CAUSES.get(cause, cause)}" for cause, count in unjudged.items())


class JudgedItem(FrozenModel):
    """A pair of answers of which the judge preferred the same one in both orders."""

    item: str
    input: Text
    baseline: Text
    candidate: Text
    winner: Literal["baseline", "candidate"]
    reason: Text | None
    """The judge's words when it saw the baseline's answer as A. None if they were redacted."""


class ChoiceRecorded(IndexedEvent):
    """A judge replied on two answers in one order. It names content, so it holds for any run."""

    name = "choice_recorded"
    text_fields = ("reply", "judge")
    key: str
    """A hash of the judge's version and of its prompt: the rubric, question and ordered answers."""
    about: tuple[str, ...]
    """The hashes of the stored texts that the judge was shown, which its reply may quote."""
    reply: str
    choice: Position | None = None
    """None if the reply was cut off, withheld or unreadable."""
    runs: tuple[str, ...] = ()
    """The two runs, if `compare --judge` asked. No policy says then who their judge was."""
    judge: str | None = None
    """The hash of that command's `JudgeIdentity`, as JSON."""

    @property
    def subject(self) -> str:
        return self.key
