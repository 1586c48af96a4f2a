"""What an authoring came to."""

from typing import Literal

from benchledger.analysis import Analysis
from benchledger.authoring.funnel import Funnel
from benchledger.domain.audits import Audit, GradedPrediction
from benchledger.domain.values import FrozenModel, Interval

Outcome = Literal["done", "failed_audit", "incomplete", "empty", "stopped"]
MEANINGS: dict[Outcome, str] = {
    "done": "The benchmark has its size, meets its difficulty target and passed its audit.",
    "failed_audit": "The benchmark is frozen, but it missed its audit. Do not rely on it.",
    "incomplete": "The benchmark is frozen, but a limit was reached before it was complete.",
    "empty": "No candidate survived, so there is no benchmark.",
    "stopped": "The work was cut short, and nothing is frozen.",
}


class PilotScore(FrozenModel):
    model: str
    run: str
    score: float | None
    interval: Interval | None
    errors: int
    repeatable: float | None
    """The share of items whose two answers got the same score."""
    prediction: GradedPrediction | None


class RoundResult(FrozenModel):
    round: int
    benchmark_version: str
    items: int
    pilots: tuple[PilotScore, ...]

    @property
    def strongest(self) -> PilotScore:
        return max(self.pilots, key=lambda pilot: pilot.score or 0)


class Spending(FrozenModel):
    part: str
    """`roles and audits`, `pilots` or `held out`."""
    tokens: int
    cost_usd: float | None


class Authored(FrozenModel):
    """The attributes are the keys of `benchledger author --json`."""

    work: str
    outcome: Outcome
    benchmark: str
    benchmark_version: str | None
    items: int
    size: int
    categories: dict[str, int]
    computed: int
    """New items whose answer a tool worked out."""
    scorer: str | None
    revises: str | None
    kept: int
    """Items of the version in `revises`."""
    target: Interval
    target_met: bool
    limit: str | None
    """What ended the rounds, unless the target did."""
    funnel: Funnel
    rounds: tuple[RoundResult, ...]
    held_out: PilotScore | None
    analysis: Analysis | None
    """Of the pilots of the frozen version."""
    audit: Audit | None
    roles: dict[str, str]
    """The id of each role's model."""
    unusable_replies: dict[str, int]
    """By role: those that were not valid JSON, were cut off, or failed a check."""
    cost_usd: float | None
    """None if a model's price is unknown."""
    tokens: int
    spending: tuple[Spending, ...]
    minutes: float
    notes: tuple[str, ...]
    dataset: str | None = None
    card: str | None = None

    @property
    def headline(self) -> str:
        version = f"@{self.benchmark_version[:8]}" if self.benchmark_version else ""
        return f"{self.outcome.replace('_', ' ').upper()}  {self.benchmark}{version}"
