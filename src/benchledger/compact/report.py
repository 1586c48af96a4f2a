"""What `compact` found. The attributes are the keys of `benchledger compact --json`."""

from typing import Literal

from benchledger.domain.audits import Check
from benchledger.domain.values import FrozenModel, Interval, Text


class ChosenItem(FrozenModel):
    benchmark: str
    id: str
    """In the benchmark that it came from."""
    weight: float
    compact_id: str


class Fit(FrozenModel):
    pairwise: float
    interval: Interval | None
    """Of `pairwise`: 95%, over models."""
    correlation: float


class TargetComparison(FrozenModel):
    """How several scores rank unseen models, against one target. None is no figure."""

    target: str
    kind: Literal["source", "sources", "sealed"]
    models: int
    compact: Fit | None
    random: Fit | None
    pick: Fit | None
    all_items: Fit | None
    """Of the sources: what a compact benchmark without any loss would get."""
    ceiling: Fit | None
    """The mean over the other targets."""
    gain: float | None
    """In pairwise agreement: compact minus random."""
    gain_interval: Interval | None
    looks: int | None = None
    """How often this sealed target has been read, with this time."""
    versions_tried: int | None = None
    """For how many different compact versions."""


class Cost(FrozenModel):
    """Of one run in dollars, over the models whose cost is known."""

    mean: float
    most: float
    models: int


class Research(FrozenModel):
    kept: bool
    steps: tuple[Text, ...]
    """What came of each turn."""
    ending: Text
    validation: float | None
    """Pairwise agreement of its pick, if possible on models whose scores it was not shown."""
    to_beat: float | None
    commissioned: tuple[str, ...]
    cost_usd: float | None
    tokens: int


class Compaction(FrozenModel):
    benchmark: str
    benchmark_version: str
    frozen: bool
    """False where a blocking check failed. Then no version is stored, and no seal is broken."""
    runnable: bool
    items: tuple[ChosenItem, ...]
    method: str
    validation: dict[str, float]
    selection_helps: bool | None
    """Whether a method other than sampling clearly beat random on unseen models."""
    selection_models: tuple[str, ...]
    held_out_models: tuple[str, ...]
    tested_on: Literal["folds", "held_out"] | None
    """`folds`: the whole selection was done again without each part of the models."""
    targets: tuple[TargetComparison, ...]
    cost_usd: Cost | None
    pick_cost_usd: Cost | None
    full_cost_usd: Cost | None
    checks: tuple[Check, ...]
    researcher: Research | None
    notes: tuple[str, ...]
