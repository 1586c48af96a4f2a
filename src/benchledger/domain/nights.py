"""Defines what a night finds beside its gate's decision, and the events that later nights read."""

from collections.abc import Iterable
from json import dumps

from benchledger.domain.bisections import BisectionOutcome
from benchledger.domain.decisions import Drift
from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.hashing import text_hash
from benchledger.domain.values import FrozenModel, Text

Pair = tuple[str, str]
"""The names of a benchmark and a model."""

NIGHT_MEANINGS = {
    "error": "Something unexpected went wrong.",
    "bad_input": "A model, a benchmark or a setting needs mending.",
    "regression": "A model is worse than its baseline.",
    "failed_audit": "A benchmark failed its quality checks.",
    "incomplete": "Not all of the night could be measured and vouched for.",
    "pass": "Every check of every gated run held.",
    "ungated": "Every run is complete. None has a baseline to be gated against yet.",
}
"""What each outcome of a night means."""


class StoredProblem(FrozenModel):
    """Something that went wrong in a night, as its events hold it."""

    subject: Text
    """The pairs that it befell, or the step that went wrong."""
    pairs: tuple[Pair, ...] = ()
    message: str
    """The hash of its text, which may quote a dataset or a server and so can be redacted."""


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


def plan_hash(pairs: Iterable[Pair]) -> str:
    return text_hash(dumps(sorted(pairs)))


def night_lease(benchmark: str) -> str:
    """Name the work that a night leases for as long as it runs this benchmark."""
    return f"a night of {benchmark}"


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
