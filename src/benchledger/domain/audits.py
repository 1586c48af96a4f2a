"""What quality checks found about a benchmark version, and the predictions that they grade."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from benchledger.domain.values import FrozenModel, Interval, JsonObject, Name, Text

Outcome = Literal["hit", "miss", "pending", "late"]


class Prediction(FrozenModel):
    model: Name
    low: float = Field(ge=0, le=1)
    high: float = Field(ge=0, le=1)
    rank: int | None = Field(default=None, ge=1, le=1_000_000)
    """1 is the strongest."""
    held_out: bool = False
    """The model played no part in making the benchmark."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high. Swap them")
        return self


class GradedPrediction(Prediction):
    seq: int
    """Its place in the ledger."""
    time: datetime
    status: Outcome
    """Of the score's interval."""
    rank_status: Outcome | None = None
    run: str | None = None
    """The run that it is graded by."""
    score: float | None = None
    actual_rank: int | None = None
    preceded_by: str | None = None
    """The run that makes it late."""
    imported: bool = False
    """The result was measured elsewhere, so it may have been known before it reached the ledger."""


class Measurement(FrozenModel):
    """What a check measured, before any threshold is applied."""

    name: str
    value: float | None
    """None where the data is lacking."""
    finding: Text = ""
    """The value in words, with the items or models behind it; or how to supply the data."""
    interval: Interval | None = None
    parts: dict[str, float] = Field(default_factory=dict)
    """Further values, which may have thresholds of their own."""
    items: tuple[str, ...] = ()
    """The ids of those at fault."""
    evidence: tuple[JsonObject, ...] = ()
    """The rows of a small table. It holds no text of items or answers."""


class Check(Measurement):
    status: Literal["pass", "warn", "fail", "skipped"]
    detail: Text
    """The finding, and for a broken threshold its limit and the remedy."""


class Calibration(FrozenModel):
    """How hard one version of the benchmark proved."""

    version: str
    time: datetime
    reason: str | None
    items: int
    models: int
    strongest: float | None
    weakest: float | None


class Suspicion(FrozenModel):
    item: str
    chance: float
    """That the reference is wrong, by the model in stats/dawid_skene.py."""
    reason: str
    """It holds no text of items or answers."""


class ItemSummary(FrozenModel):
    """What item analysis found over the models that ran a version."""

    models: int = 0
    skipped: str | None = None
    """Why there is no analysis beyond `flaky`, and how to supply what it lacks."""
    reliability: float | None = None
    reliability_interval: Interval | None = None
    flaky: tuple[str, ...] | None = None
    """None where no model answered an item twice."""
    dead: tuple[str, ...] = ()
    saturated: tuple[str, ...] = ()
    suspects_from: Literal["scores", "answers"] | None = None
    suspicions: tuple[Suspicion, ...] = ()
    """The reasons for the first few suspects."""


class Audit(FrozenModel):
    """The attributes are the keys of `benchledger audit --json`."""

    benchmark: str
    benchmark_version: str
    passed: bool
    strict: bool = False
    checks: tuple[Check, ...]
    suspects: tuple[str, ...] = ()
    """Items whose reference is probably wrong, the most suspect first."""
    item_analysis: ItemSummary = Field(default_factory=ItemSummary)
    predictions: tuple[GradedPrediction, ...] = ()
    history: tuple[Calibration, ...] = ()
    served_judges: tuple[str, ...] = ()
