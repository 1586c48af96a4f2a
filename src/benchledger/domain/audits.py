"""Defines the results of an audit: its checks, its item analysis and its graded predictions."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.errors import format_count
from benchledger.domain.values import FrozenModel, Interval, JsonObject, Name, Text

Outcome = Literal["hit", "miss", "pending", "late"]
Purpose = Literal["guard", "rank"]
"""A benchmark guards a product against drops, or ranks models."""

# Stored audits are read by these findings, so they must not change.
NO_JUDGE = "No judge gives the score. To use one: --scorer judge --scorer-arg model=MODEL"
NO_SCORE = "The benchmark has no score."
NO_CONTEXT = "No item has a `context` or `tools` to take away."
NO_WRONG_ANSWER = "No item expects a call or a particular answer, so any text is right."
NO_RANKING = "A benchmark that guards a product need not tell models apart."


class Prediction(FrozenModel):
    """The range in which a model is predicted to score on a benchmark, and optionally its rank."""

    model: Name
    low: float = Field(ge=0, le=1)
    high: float = Field(ge=0, le=1)
    rank: int | None = Field(default=None, ge=1, le=1_000_000)
    """1 is the strongest."""
    held_out: bool = False
    """The model played no part in making the benchmark."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high. Swap them")
        return self


class GradedPrediction(Prediction):
    """A prediction together with how it compares with the model's actual result."""

    seq: int
    """The sequence number of the event that recorded the prediction."""
    time: datetime
    status: Outcome
    """Whether the score fell in the predicted range. `late` means that a run came first."""
    rank_status: Outcome | None = None
    run: str | None = None
    """The run that the prediction is graded against."""
    score: float | None = None
    actual_rank: int | None = None
    preceded_by: str | None = None
    """The earlier run that makes the prediction late."""
    imported: bool = False
    """The result was measured elsewhere, so it may have been known before it reached the ledger."""


class Measurement(FrozenModel):
    """What a check measured, before any threshold is applied."""

    name: str
    value: float | None
    """None if the data that the check needs is missing."""
    finding: Text = ""
    """The value in words, with the items or models behind it, or else how to supply the data."""
    interval: Interval | None = None
    parts: dict[str, float] = Field(default_factory=dict)
    """Further values, which may have thresholds of their own."""
    items: tuple[str, ...] = ()
    """The ids of the items at fault."""
    evidence: tuple[JsonObject, ...] = ()
    """The rows of a small table. It holds no text of items or answers."""


class Check(Measurement):
    """A measurement with the status that its thresholds give it."""

    status: Literal["pass", "warn", "fail", "skipped"]
    detail: Text
    """The finding, followed by the limit and the remedy if a threshold was broken."""


class Calibration(FrozenModel):
    """The difficulty of one benchmark version: the scores of its strongest and weakest models."""

    version: str
    time: datetime
    reason: str | None
    items: int
    models: int
    strongest: float | None
    weakest: float | None


class SuspectItem(FrozenModel):
    """An item whose reference answer may be wrong, and why."""

    item: str
    chance: float
    """The probability that the reference is wrong, under the model in stats/dawid_skene.py."""
    reason: str
    """The evidence in words. It quotes no item and no answer."""


class FailedItem(FrozenModel):
    """An item that every model fails. A stored audit has neither its reference nor its answers."""

    item: str
    models: int
    """How many models have a score for it."""
    agreeing: int
    """The most models that state the same other answer."""
    reference: tuple[str, ...] = ()
    answers: dict[str, str] = Field(default_factory=dict)
    """By model, the strongest first."""

    @property
    def reason(self) -> str:
        same = f"; {self.agreeing} give the same other answer" if self.agreeing > 1 else ""
        return f"all {self.models} models fail{same}"


class ItemSummary(FrozenModel):
    """What item analysis found over the models that ran a version."""

    models: int = 0
    skipped: str | None = None
    """Why the analysis stopped after finding `flaky`, and how to supply the missing data."""
    reliability: float | None = None
    reliability_interval: Interval | None = None
    flaky: tuple[str, ...] | None = None
    """The items that half or more of the models both passed and failed. None without repeats."""
    dead: tuple[str, ...] = ()
    """The items on which every model scored zero."""
    saturated: tuple[str, ...] = ()
    """The items on which every model got full marks."""
    failed_by_all: tuple[FailedItem, ...] = ()
    """The items on which two or more models have a score, and none gets half marks."""
    suspects_from: Literal["scores", "answers"] | None = None
    suspicions: tuple[SuspectItem, ...] = ()
    """The reasons for the first few suspects."""

    @property
    def failures(self) -> tuple[FailedItem, ...]:
        """The items that every model fails. An old audit recorded only the dead ones."""
        dead = (FailedItem(item=item, models=self.models, agreeing=0) for item in self.dead)
        return self.failed_by_all or tuple(dead)


class Audit(FrozenModel):
    """The result of auditing a benchmark version, as `benchledger audit --json` prints it."""

    benchmark: str
    benchmark_version: str
    passed: bool
    strict: bool = False
    purpose: Purpose = "rank"
    """What the benchmark was checked for. Old audits took every benchmark for a ranking."""
    checks: tuple[Check, ...]
    suspects: tuple[str, ...] = ()
    """Items whose reference is probably wrong, the most suspect first."""
    item_analysis: ItemSummary = Field(default_factory=ItemSummary)
    predictions: tuple[GradedPrediction, ...] = ()
    history: tuple[Calibration, ...] = ()
    settings_hash: str | None = None
    """Identifies the `quality` settings that were applied. An old audit may have none."""
    corrected: tuple[CorrectedScore, ...] = ()
    """Each model's score as people would have given it, where they labelled its answers."""
    served_judges: tuple[str, ...] = ()

    @property
    def state_of_references(self) -> str:
        """Say what the models' results show of the references, or that they can show nothing."""
        found = self.item_analysis
        failed = f"Every model fails {format_count(len(found.failures), 'item')}."
        if self.suspects:
            verdict = f"The audit doubts {format_count(len(self.suspects), 'reference')}."
        elif found.skipped == NO_SCORE:
            verdict = "Without scores, a wrong reference cannot be found."
        elif found.skipped or not found.models:
            verdict = "Too few models have run to tell whether a reference is wrong."
        elif found.failures:
            return f"{failed} Read their answers, since the reference or the scorer may be wrong."
        else:
            verdict = "No reference is in doubt."
        return f"{verdict} {failed}" if found.failures else verdict

    @property
    def unmeasured(self) -> list[Check]:
        """The skipped checks that lacked data, as against those that do not apply."""
        # Without a judge, a comparison with people's labels is optional.
        has_judge = all(check.finding != NO_JUDGE for check in self.checks)
        return [
            check
            for check in self.checks
            if check.status == "skipped"
            and check.finding not in (NO_JUDGE, NO_SCORE, NO_CONTEXT, NO_WRONG_ANSWER, NO_RANKING)
            and (has_judge or check.name != "judge_agreement")
        ]
