"""What the gate is asked to enforce, and what it decided."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from benchledger.domain.errors import suggestion
from benchledger.domain.measures import gated_measures
from benchledger.domain.values import FrozenModel, Interval, Text

Verdict = Literal["pass", "regression", "inconclusive"]
CheckStatus = Literal["held", "failed", "undecided"]


class GateRules(FrozenModel):
    """The part of a policy that a benchmark can set for itself. Scores are from 0 to 1."""

    max_error_rate: float = Field(default=0.02, ge=0, le=1)
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    """A drop that is acceptable. With it, a pass needs a larger one to be ruled out."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    must_pass: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    max_growth: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """By measure, as a share of the baseline's."""
    metrics: tuple[str, ...] = ()
    """Further scores that must not drop either, such as `constraints_kept`."""
    categories: bool = True
    """Whether each category is tested too."""

    @field_validator("must_pass", "metrics", mode="before")
    @classmethod
    def _one_or_many(cls, ids: Any) -> Any:
        return (ids,) if isinstance(ids, str | int) else ids

    @field_validator("metrics")
    @classmethod
    def _scores_only(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in set(gated_measures()) & set(names):
            raise ValueError(f"{name} is no score, and less is better. Limit it under max_growth")
        return tuple(dict.fromkeys(names))

    @field_validator("max_growth")
    @classmethod
    def _known_measures(cls, limits: dict[str, float]) -> dict[str, float]:
        known = gated_measures()
        for name in limits.keys() - known:
            raise ValueError(f"there is no measure {name}. {suggestion(name, known)}")
        return limits


class Policy(GateRules):
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The chance of any false alarm in one decision."""


class Reason(FrozenModel):
    code: str
    message: str
    candidate: str | None = None
    effect: Literal["regression", "inconclusive", "note"] = "note"


class GateCheck(FrozenModel):
    """One condition of a pass. Values are None where a run has none."""

    name: str
    status: CheckStatus
    baseline: float | None = None
    candidate: float | None = None
    interval: Interval | None = None
    """Of the change from the baseline's value to the candidate's."""
    message: str


class CategoryChange(FrozenModel):
    """The p-values are None where the category was not tested."""

    category: str
    items: int
    lost: int
    baseline_score: float
    candidate_score: float
    delta: float
    interval: Interval
    level: float
    p_value: float | None = None
    adjusted_p_value: float | None = None
    regressed: bool = False


class Growth(FrozenModel):
    """A measure such as cost, as a mean over the shared items."""

    measure: str
    baseline: float
    candidate: float
    limit: float
    p_value: float
    adjusted_p_value: float
    regressed: bool


class MetricChange(FrozenModel):
    """A further score, as a mean over the shared items that have it."""

    metric: str
    items: int
    baseline: float
    candidate: float
    interval: Interval
    p_value: float
    adjusted_p_value: float
    regressed: bool


class Sensitivity(FrozenModel):
    """What a comparison could not see, and what it would take to see more."""

    drop_not_ruled_out: float
    smaller_drop: float
    items_needed: int
    """To catch `smaller_drop` four times in five."""
    repeats_needed: int | None
    """On both sides, with these items. None if repeats would not help enough."""


class Comparison(FrozenModel):
    """One candidate against its baseline. Scores are over the items that both have."""

    benchmark: str
    model: str
    candidate: str
    baseline: str | None
    """The newest of `baselines`."""
    baselines: tuple[str, ...] = ()
    verdict: Verdict
    checks: tuple[GateCheck, ...] = ()
    """They give the verdict. A stored decision may have none."""
    baseline_score: float | None = None
    candidate_score: float | None = None
    delta: float | None = None
    interval: Interval | None = None
    level: float | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    shared_items: int = 0
    lost: int = 0
    gained: int = 0
    categories: tuple[CategoryChange, ...] = ()
    """The largest drop first."""
    growth: tuple[Growth, ...] = ()
    metrics: tuple[MetricChange, ...] = ()
    sensitivity: Sensitivity | None = None
    score_without_errors: float | None = None
    """This and the next are over all of the candidate's items."""
    score_with_errors_as_wrong: float | None = None
    truncated_delta: float = 0.0
    """The part of `delta` that falls on items with a cut-off answer."""
    left_out: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Item ids, by the cause."""
    broken: tuple[str, ...] = ()
    """Items with full marks in each baseline result and in no new one, apart from `flaky`."""
    flaky: tuple[str, ...] = ()
    rules: GateRules | None = None
    """Where the benchmark's differ from the decision's policy."""
    confirmation: str | None = None
    """The fresh run that was made to confirm a regression."""
    override: Text | None = None
    """Why someone let this candidate through."""


class Decision(FrozenModel):
    """The gate's verdict. The attributes are the keys of `benchledger gate --json`."""

    verdict: Verdict
    overridden: bool = False
    """Every comparison that did not pass has an override, so the release may go ahead."""
    reasons: tuple[Reason, ...]
    comparisons: tuple[Comparison, ...]
    policy: Policy
    head: str
    """The hash of the last event that the gate could see."""

    @property
    def outcome(self) -> Verdict:
        """The verdict on the candidates that nobody let through."""
        return worst([each.verdict for each in self.comparisons if each.override is None])


def verdict_of(checks: Sequence[GateCheck]) -> Verdict:
    """A pass needs every check to have held."""
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "regression"
    return "pass" if statuses == {"held"} else "inconclusive"


def worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=("regression", "inconclusive", "pass").index, default="pass")
