"""Defines the gate's policy, and the decisions that the gate returns."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field, field_validator

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.measures import MEASURES, Unit, gated_measures
from benchledger.domain.preferences import Preference, PreferenceRule
from benchledger.domain.values import FrozenModel, Interval, Text, validate_as

Verdict = Literal["pass", "regression", "inconclusive"]
CheckStatus = Literal["held", "failed", "undecided"]


class ChangeTest(Protocol):
    """A paired test of whether a candidate's value of a metric is lower than a baseline's."""

    @property
    def baseline_score(self) -> float: ...
    @property
    def candidate_score(self) -> float: ...
    @property
    def delta(self) -> float: ...
    @property
    def units(self) -> int: ...
    @property
    def p_value(self) -> float: ...
    def interval(self, alpha: float) -> Interval: ...


class MetricLimits(FrozenModel):
    """What a policy asks of one metric, from 0 to 1, or of one measure, in its own unit."""

    min: float | None = Field(default=None, ge=0)
    max: float | None = Field(default=None, ge=0)
    tolerance: float | None = Field(default=None, ge=0)
    """The largest acceptable change for the worse."""

    @property
    def less_is_better(self) -> bool:
        """Whether a metric is to be low, as toxicity is. It is if it has only an upper limit."""
        return self.max is not None and not self.min

    def restore(self, test: ChangeTest, interval: Interval) -> tuple[float, float, Interval]:
        """Return both values and the interval of a test, which may be of 1 minus the metric."""
        if not self.less_is_better:
            return test.baseline_score, test.candidate_score, interval
        return 1 - test.baseline_score, 1 - test.candidate_score, (-interval[1], -interval[0])


_NO_LIMITS = MetricLimits.model_construct()


def _parse_limits(name: str, given: Any) -> MetricLimits:
    if not isinstance(given, Mapping | MetricLimits | None):
        side = "max" if name in MEASURES else "min"
        raise ValueError(f"say which limit of {name} that is, as in {name}: {{{side}: 0.8}}")
    try:
        limits = validate_as(MetricLimits, given or {}, name)
    except InputError as error:
        raise ValueError(str(error)) from None
    if name not in MEASURES and any((value or 0) > 1 for value in dict(limits).values()):
        hint = suggestion(name, MEASURES) if name.startswith(("latency", "time", "cost")) else ""
        raise ValueError(hint or f"{name} goes from 0 to 1, so write 80% as 0.8")
    if limits.min is not None and limits.max is not None and limits.min > limits.max:
        raise ValueError(f"the min of {name} is above its max")
    return limits


class GateRules(FrozenModel):
    """The part of a policy that a benchmark can set for itself. Scores are from 0 to 1."""

    max_error_rate: float = Field(default=0.02, ge=0, le=1)
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    """The largest acceptable drop. If it is set, a pass requires ruling out a larger drop."""
    min_score: float | None = Field(default=None, ge=0, le=1)
    must_pass: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    max_growth: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """The largest acceptable increase in each measure, as a share of the baseline's value."""
    metrics: tuple[str, ...] | dict[str, MetricLimits] = ()
    """The metrics and measures that must not get worse either, with or without limits."""
    categories: bool = True
    """Whether each category is tested too."""
    drift: bool = False
    """Whether drift blocks a release. Otherwise it is a note."""
    preference: PreferenceRule | None = None

    def limits_of(self, metric: str) -> MetricLimits:
        limits = self.metrics.get(metric) if isinstance(self.metrics, dict) else None
        return limits or _NO_LIMITS

    @field_validator("must_pass", mode="before")
    @classmethod
    def _wrap_single(cls, ids: Any) -> Any:
        return (ids,) if isinstance(ids, str | int) else ids

    @field_validator("metrics", mode="before")
    @classmethod
    def _parse_metrics(cls, given: Any) -> Any:
        """Accept a name, a mapping of names to limits, or a list of either."""
        entries = given if isinstance(given, list | tuple) else [given]
        named: dict[Any, Any] = {}
        for entry in entries:
            if not isinstance(entry, str | Mapping):
                raise ValueError("write [recall, grounded], or {recall: {min: 0.8}, grounded: {}}")
            named |= {entry: None} if isinstance(entry, str) else entry
        if all(isinstance(entry, str) for entry in entries):
            return tuple(named)
        return {str(name): _parse_limits(str(name), each) for name, each in named.items()}

    @field_validator("max_growth")
    @classmethod
    def _reject_unknown_measures(cls, limits: dict[str, float]) -> dict[str, float]:
        known = gated_measures()
        for name in limits.keys() - known:
            raise ValueError(f"there is no measure {name}. {suggestion(name, known)}")
        return limits


class Policy(GateRules):
    """The rules that the gate enforces, and its significance level."""

    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The chance of any false alarm in one decision."""


class Reason(FrozenModel):
    code: str
    message: str
    candidate: str | None = None
    effect: Literal["regression", "inconclusive", "note"] = "note"


# Stored decisions are read by this message, so it must not change.
NOT_CHECKED = "It is not checked, for the cause that another check gives."


class GateCheck(FrozenModel):
    """One condition of a pass. Values are None where a run has none."""

    name: str
    status: CheckStatus
    baseline: float | None = None
    candidate: float | None = None
    interval: Interval | None = None
    """The confidence interval of the change from the baseline's value to the candidate's."""
    message: str

    @property
    def is_skipped(self) -> bool:
        """Whether it is undecided only for the cause that another check gives."""
        return self.message.startswith(NOT_CHECKED)


class CategoryChange(FrozenModel):
    """The change in one category's score. The p-values are None if it was not tested."""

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
    """The change in a measure such as cost. The values are means over the shared items."""

    measure: str
    baseline: float
    candidate: float
    limit: float
    p_value: float
    adjusted_p_value: float
    regressed: bool


class MetricChange(FrozenModel):
    """The change in a metric. The values are means over the shared items that have it."""

    metric: str
    items: int
    baseline: float
    candidate: float
    interval: Interval
    p_value: float
    adjusted_p_value: float
    regressed: bool
    less_is_better: bool = False


class FigureChange(FrozenModel):
    """The change in a metric or a measure on the shared items, whether or not it is gated."""

    name: str
    unit: Unit
    baseline: float
    candidate: float
    interval: Interval
    """The interval of the change: that of its check, or else at 90%."""
    lost: int | None
    """How many items got worse. It is None between unpaired samples."""
    gained: int | None
    errors: int
    """How many of the candidate's answers its scorer failed on."""
    status: CheckStatus | None
    """The status of its check, or None if it is not gated."""


class Sensitivity(FrozenModel):
    """The drop that a comparison could not rule out, and what it takes to detect a smaller one."""

    drop_not_ruled_out: float
    smaller_drop: float
    items_needed: int
    """The number of items needed to detect `smaller_drop` with 80% power."""
    repeats_needed: int | None
    """The repeats that both runs would need with these items. None if repeats are not enough."""


class Drift(FrozenModel):
    """Whether a candidate disagrees with earlier answers more than they do with each other."""

    changed: bool
    p_value: float
    items: int = 0
    """How many items had enough fresh results to be tested."""
    disagreeing: int = 0
    usual: float = 0.0
    """How many items disagree if another of the runs is cast as the candidate."""
    examples: tuple[str, ...] = ()
    """The ids of a few items that disagree, if it changed."""
    reference: tuple[str, ...] = ()
    """The runs that the candidate was tested against, oldest first."""
    same_version: bool = False
    """Whether those had the same model version, and asked it at the same address."""
    confirmed: bool | None = None
    """Whether a fresh run confirmed the drift or withdrew it. None if no run settled it."""
    message: Text = ""


class Comparison(FrozenModel):
    """The result of comparing a candidate with its baseline, over the items that both have."""

    benchmark: str
    model: str
    candidate: str
    baseline: str | None
    """The newest of `baselines`."""
    baselines: tuple[str, ...] = ()
    verdict: Verdict
    checks: tuple[GateCheck, ...] = ()
    """The checks that determine the verdict. A stored decision may have none."""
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
    figures: tuple[FigureChange, ...] = ()
    sensitivity: Sensitivity | None = None
    drift: Drift | None = None
    """None if there are too few earlier answers to tell."""
    preference: Preference | None = None
    score_without_errors: float | None = None
    """This score and the next cover all of the candidate's items, not only the shared ones."""
    score_with_errors_as_wrong: float | None = None
    truncated_delta: float = 0.0
    """The part of `delta` that falls on items with a cut-off answer."""
    filtered_delta: float = 0.0
    """The part of `delta` that falls on items that a content filter refused in either run."""
    left_out: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The ids of the items that were left out of the comparison, by the cause."""
    broken: tuple[str, ...] = ()
    """Items with full marks in each baseline result and in no new one, apart from `flaky`."""
    flaky: tuple[str, ...] = ()
    rules: GateRules | None = None
    """The benchmark's own rules, if they differ from the decision's policy."""
    confirmation: str | None = None
    """The fresh run that was made to confirm a regression or drift."""
    override: Text | None = None
    """Why someone let this candidate through."""


class Decision(FrozenModel):
    """The gate's verdict. The attributes are the keys of `benchledger gate --json`."""

    verdict: Verdict
    overridden: bool = False
    """Whether every comparison that did not pass has an override, so the release may go ahead."""
    reasons: tuple[Reason, ...]
    comparisons: tuple[Comparison, ...]
    policy: Policy
    head: str
    """The hash of the last event that the gate could see."""

    @property
    def outcome(self) -> Verdict:
        """The worst verdict among the comparisons that have no override."""
        return worst([each.verdict for each in self.comparisons if each.override is None])


def verdict_of(checks: Sequence[GateCheck]) -> Verdict:
    """Combine checks into a verdict: a regression if any failed, and a pass only if all held."""
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "regression"
    return "pass" if statuses == {"held"} else "inconclusive"


def worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=("regression", "inconclusive", "pass").index, default="pass")
