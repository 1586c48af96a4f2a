"""Defines the report, whose attributes are the keys of `benchledger compact --json`."""

from typing import Literal

from benchledger.domain.audits import Check
from benchledger.domain.values import FrozenModel, Interval, Text


class ChosenItem(FrozenModel):
    benchmark: str
    id: str
    """The item's id in the benchmark that it came from."""
    weight: float
    compact_id: str


class Fit(FrozenModel):
    """How well one score ranks models in the order of a target."""

    pairwise: float
    interval: Interval | None
    """The 95% interval of `pairwise`, over models."""
    correlation: float


class TargetComparison(FrozenModel):
    """How well several scores rank unseen models on one target. None means no figure."""

    target: str
    kind: Literal["source", "sources", "sealed"]
    models: int
    """The versions of one model count once."""
    compact: Fit | None
    random: Fit | None
    pick: Fit | None
    all_items: Fit | None
    """The fit of all the sources' items, which a compact benchmark without any loss would have."""
    ceiling: Fit | None
    """The mean fit of the other targets, which shows how well the targets agree with each other."""
    gain: float | None
    """In pairwise agreement: compact minus random."""
    gain_interval: Interval | None
    looks: int | None = None
    """How often this sealed target or a copy of it has been read, including this time."""
    versions_tried: int | None = None
    """For how many different compact versions or picks it has been read."""
    seen_items: int | None = None
    """The most items that it shares with a source, now or earlier. With any, it is not sealed."""


class Cost(FrozenModel):
    """The cost of one run in dollars, over the models whose cost is known."""

    mean: float
    most: float
    models: int


class Research(FrozenModel):
    """What the researcher agent did, and whether its selection was kept."""

    kept: bool
    steps: tuple[Text, ...]
    """What came of each turn."""
    ending: Text
    validation: float | None
    """Pairwise agreement of its pick, if possible on models whose scores it was not shown."""
    to_beat: float | None
    """The same figure for the automatic pick, or for random samples if that one is blocked."""
    commissioned: tuple[str, ...]
    cost_usd: float | None
    tokens: int


class Compaction(FrozenModel):
    benchmark: str
    benchmark_version: str
    frozen: bool
    """False where a blocking check failed. Then nothing is stored, and no sealed target read."""
    runnable: bool
    items: tuple[ChosenItem, ...]
    method: str
    validation: dict[str, float]
    selection_helps: bool | None
    """Whether a method other than sampling clearly beat random on unseen models."""
    selection_models: tuple[str, ...]
    held_out_models: tuple[str, ...]
    tested_on: Literal["folds", "held_out"] | None
    """`folds`: the selection by `method` was done again without each part of the models."""
    targets: tuple[TargetComparison, ...]
    cost_usd: Cost | None
    pick_cost_usd: Cost | None
    full_cost_usd: Cost | None
    checks: tuple[Check, ...]
    researcher: Research | None
    notes: tuple[str, ...]
