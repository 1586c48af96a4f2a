"""Defines what a night finds beside its gate's decision, and the events that later nights read."""

from benchledger.domain.bisections import BisectionOutcome
from benchledger.domain.decisions import Drift
from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.values import FrozenModel, Text


class NightDrift(FrozenModel):
    """A change in a model's answers that is new, though nothing changed on the user's side."""

    benchmark: str
    model: str
    run: str
    """The first run that showed it."""
    confirmation: str | None
    """The fresh run that was to confirm it, which may be that of the next night."""
    drift: Drift


class NightBisection(FrozenModel):
    """What the search for the cause of a regression found, or why it could not tell."""

    benchmark: str
    model: str
    night: str
    """The night that searched. It is an earlier one if the regression has stood since."""
    bisection: str | None = None
    """None if no search came to a conclusion."""
    outcome: BisectionOutcome = "undecided"
    culprit: Text | None = None
    confidence: float | None = None
    calls: int = 0
    message: Text


def pair_subject(benchmark: str, model: str) -> str:
    return f"{benchmark}:{model}"


class _PairEvent(IndexedEvent):
    benchmark: str
    model: str
    run: str

    @property
    def subject(self) -> str:
        return pair_subject(self.benchmark, self.model)


class DriftSeen(_PairEvent):
    """A night's run drifted from `reference`, and no fresh run spoke against that."""

    name = "drift_seen"
    model_version: str
    reference: tuple[str, ...]
    confirmation: str | None = None
    """The run that confirmed it. Without one, the next night's run may."""


class RegressionBisected(_PairEvent):
    """A night looked for the cause of a run's regression."""

    name = "regression_bisected"
    text_fields = ("finding",)
    finding: str
    """The hash of a `NightBisection`, as JSON."""
    is_final: bool
    """Whether another attempt would find no more."""
    was_costly: bool
    """Whether it made calls, or used up its time."""
