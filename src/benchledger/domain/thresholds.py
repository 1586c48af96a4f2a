"""Defines the ranges in which an audit's measurements should lie, and applies them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from benchledger.domain.audits import Audit, Check, Measurement, Purpose
from benchledger.domain.hashing import content_hash
from benchledger.domain.values import FrozenModel, JsonObject

TableName = Literal["items", "results"]

# Values are rounded before they are compared: in floating point, 0.6 - 0.4 is just below 0.2.
_DECIMALS = 12

_UNTRUSTED = "This judge cannot be trusted. Use a stronger model, or a clearer rubric."
_JUDGED_REFERENCES = 0.95
_JUDGE_OR_TARGETS = f"Unless these items' targets are wrong: {_UNTRUSTED}"
_OR_TOLERATE = "That is the gate's `tolerance`, which you could raise instead."
_TOO_WEAK = "This judge cannot be trusted. Use a stronger model."

JUDGE_CHECKS = (
    "blank_answer",
    "reference_answer",
    "wrong_answer",
    "judge_consistency",
    "judge_agreement",
    "judge_bias",
)
"""The checks that each secondary judge gets too, under the name METRIC.CHECK."""

JudgeKind = Literal["grounded", "beyond_targets"]
"""A judge of groundedness, or one that asks for more than an item's target may give."""

_CHANGES_BY_KIND: dict[tuple[JudgeKind | None, str], dict[str, Any]] = {
    ("grounded", "reference_answer"): {"remedy": _TOO_WEAK},
    # Noticing a planted claim is all that this judge is for.
    ("grounded", "wrong_answer"): {"remedy": _TOO_WEAK, "blocks": True},
    ("grounded", "judge_consistency"): {"remedy": _TOO_WEAK},
    ("beyond_targets", "reference_answer"): {
        "remedy": f"Unless this judge asks for more than the targets give: {_UNTRUSTED}",
        "blocks": False,
    },
}

_RANKING_CEILING = 0.6

DETECTABLE_DROP = "detectable_drop"
"""The check that only a guard has."""

NOT_MEASURED = "Not measured."
"""Starts the finding of a check that broke down, to which no limit or remedy applies."""


@dataclass(frozen=True)
class Threshold:
    """The limits on one measurement. Breaking them fails the audit if `blocks`, or else warns."""

    measure: str
    """A check's name, or CHECK.PART for one of its parts."""
    remedy: str
    at_least: float | None = None
    at_most: float | None = None
    blocks: bool = False
    unit: Literal["share", "number"] = "share"
    purpose: Purpose | None = None
    """The kind of benchmark that it is meant for. None is every kind."""

    @property
    def check(self) -> str:
        return self.measure.partition(".")[0]

    def admits(self, value: float) -> bool:
        low, high = self.at_least, self.at_most
        return (low is None or value >= low) and (high is None or value <= high)


# A check reports the first threshold that it breaks, preferring one that blocks, so the most severe
# comes first.
DEFAULTS = (
    Threshold(
        "blank_answer",
        "Correct these items' targets, or use a scorer that gives a blank no credit.",
        at_most=0.02,
        blocks=True,
    ),
    Threshold(
        "reference_answer",
        "Correct these items' targets, or use a scorer that can read them.",
        at_least=1,
        blocks=True,
    ),
    Threshold(
        "wrong_answer",
        "Use a stricter scorer or rubric, and vary the right answers more.",
        at_most=0.1,
    ),
    Threshold(
        "missing_reference",
        "Write items that cannot be answered without their context or tools.",
        at_most=0.8,
    ),
    Threshold(
        "reproducible",
        "Make the scorer deterministic, and check the ledger with `benchledger verify`.",
        at_least=1,
        blocks=True,
    ),
    Threshold("judge_consistency", _UNTRUSTED, at_least=0.8, blocks=True, unit="number"),
    Threshold(
        "judge_agreement",
        "This scorer cannot be trusted. Use another: for a judge, a stronger model or a clearer "
        "rubric.",
        at_least=0.6,
        unit="number",
    ),
    Threshold(
        "judge_bias",
        "Sharpen the rubric, or use a panel of judges from several vendors.",
        unit="number",
    ),
    Threshold(
        "truncation", "Raise the model's max_tokens, or ask for shorter answers.", at_most=0.02
    ),
    Threshold("budget", "Raise the budget and resume the run, or use fewer items.", at_most=0),
    Threshold("dominance.evenness", "Even out the weights of these items.", at_least=0.5),
    Threshold(
        "dominance.by_variance",
        "Add items that tell the models apart.",
        at_least=10,
        unit="number",
        purpose="rank",
    ),
    Threshold(
        "difficulty",
        "The benchmark is likely broken: read some answers with `benchledger show`, and check the "
        "prompt, the targets and the scorer.",
        at_least=0.05,
    ),
    Threshold(
        "difficulty",
        "The benchmark is saturated: it can show a drop, but hardly a gain. Add harder items.",
        at_most=0.9,
        purpose="rank",
    ),
    Threshold(
        "difficulty", "Add easier items, or run a stronger model.", at_least=0.4, purpose="rank"
    ),
    Threshold("difficulty", "Add harder items.", at_most=_RANKING_CEILING, purpose="rank"),
    Threshold(
        "spread",
        "Add items that tell these models apart, or run a model of another strength.",
        at_least=0.2,
        purpose="rank",
    ),
    # The gate passes no drop as large as this, so its test should be able to confirm one.
    Threshold(DETECTABLE_DROP, "A real drop could pass the gate.", at_most=0.2, purpose="guard"),
    Threshold("coverage", "Add items.", at_least=24, unit="number"),
    Threshold(
        "coverage.categories",
        "Give the items a category, and cover more kinds of task.",
        at_least=4,
        unit="number",
        purpose="rank",
    ),
    Threshold("duplicates", "Remove the copies, or give them one `group`.", at_most=0),
    Threshold("leakage", "Reword these items so that they don't hold their answer.", at_most=0.02),
    Threshold("multiple_choice", "Ask for open answers, which cannot be guessed.", at_most=0.5),
)


class Limits(FrozenModel):
    """A user's changes to the thresholds of one measure."""

    at_least: float | None = None
    at_most: float | None = None
    blocks: bool | None = None


class Expectation(Limits):
    """A user-defined check: a Great Expectations expectation on one of the audit's tables."""

    table: TableName
    type: str
    arguments: JsonObject
    blocks: bool = True


def thresholds(
    overrides: Mapping[str, Limits],
    *,
    judged: bool,
    strict: bool = False,
    kind: JudgeKind | None = None,
    purpose: Purpose = "rank",
    tolerance: float | None = None,
) -> list[Threshold]:
    """Return the default thresholds with the user's `overrides` applied.

    Where a measure has several thresholds, a user's minimum replaces every minimum, and a maximum
    every maximum. `judged` says that the scorer is a judge, which may reject a few reference
    answers, and `kind` what sort of judge. `strict` makes every threshold block.

    A guard has the thresholds of a ranking only where the user asks for them. It should detect a
    drop as small as its gate's `tolerance`.
    """
    found = []
    for default in DEFAULTS:
        changes = overrides.get(default.measure, Limits()).model_dump(exclude_unset=True)
        siblings = [each for each in DEFAULTS if each.measure == default.measure]
        if len(siblings) > 1:
            changes.pop("at_most" if default.at_most is None else "at_least", None)
        if default.purpose not in (None, purpose) and not _is_asked_for(default, overrides):
            continue
        if tolerance and default.measure == DETECTABLE_DROP:
            changes = {"at_most": tolerance, "remedy": _OR_TOLERATE} | changes
        changes = _CHANGES_BY_KIND.get((kind, default.measure), {}) | changes
        if judged and default.measure == "reference_answer":
            changes = {"at_least": _JUDGED_REFERENCES, "remedy": _JUDGE_OR_TARGETS} | changes
        if strict:
            changes["blocks"] = True
        threshold = replace(default, **changes)
        if threshold.at_least is not None or threshold.at_most is not None:
            found.append(threshold)
    return found


def _is_asked_for(default: Threshold, overrides: Mapping[str, Limits]) -> bool:
    """Whether a user's settings ask for a threshold that is meant for the other purpose.

    Naming a measure asks for all its thresholds. But a floor on `difficulty` brings no ceiling,
    unless the check blocks and a score could meet both.
    """
    if (given := overrides.get(default.measure)) is None:
        return False
    is_ceiling = default.measure == "difficulty" and default.at_most is not None
    if not is_ceiling or given.at_least is None or "at_most" in given.model_fields_set:
        return True
    return bool(given.blocks) and given.at_least < _RANKING_CEILING


def settings_hash(settings: Mapping[str, Limits]) -> str:
    """Return a hash of a benchmark's `quality` settings."""
    given = {name: each.model_dump_json(exclude_unset=True) for name, each in settings.items()}
    return content_hash("quality", given)


def is_stale(audit: Audit | None, settings: Mapping[str, Limits]) -> bool:
    """Whether an audit is known to have applied other settings than these."""
    if audit is None:
        return False
    if audit.settings_hash is None:  # It is older than a team's own expectations.
        return any(isinstance(each, Expectation) for each in settings.values())
    return audit.settings_hash != settings_hash(settings)


def apply_thresholds(
    measurements: Iterable[Measurement], limits: Sequence[Threshold]
) -> tuple[Check, ...]:
    """Apply the thresholds to each measurement. A measurement without a value is skipped."""
    return tuple(_check_measurement(each, limits) for each in measurements)


def not_measured(name: str, cause: str, *, blocks: bool) -> Check:
    """Return the result of a check that could not be carried out.

    It fails or warns, rather than being skipped, so that a fault in the check cannot hide a fault
    in the benchmark.
    """
    finding = f"{NOT_MEASURED} {cause}"
    status = "fail" if blocks else "warn"
    return Check(name=name, value=None, finding=finding, status=status, detail=finding)


def _check_measurement(measured: Measurement, limits: Sequence[Threshold]) -> Check:
    fields = {name: getattr(measured, name) for name in Measurement.model_fields}
    if measured.value is None:
        return Check(**fields, status="skipped", detail=measured.finding)
    values = {f"{measured.name}.{part}": value for part, value in measured.parts.items()}
    values[measured.name] = measured.value
    broken = [
        each
        for each in limits
        if each.measure in values and not each.admits(round(values[each.measure], _DECIMALS))
    ]
    if not broken:
        return Check(**fields, status="pass", detail=measured.finding)
    most_severe = max(broken, key=lambda threshold: threshold.blocks)
    detail = f"{measured.finding} {_describe_limits(most_severe)} {most_severe.remedy}".strip()
    if measured.finding.startswith(NOT_MEASURED):
        detail = measured.finding
    return Check(**fields, status="fail" if most_severe.blocks else "warn", detail=detail)


def _describe_limits(threshold: Threshold) -> str:
    limits = {"minimum": threshold.at_least, "maximum": threshold.at_most}
    part = threshold.measure.partition(".")[2].replace("_", " ")
    return " ".join(
        f"The {kind}{f' for {part}' if part else ''} is "
        + (f"{100 * limit:g}%." if threshold.unit == "share" else f"{limit:g}.")
        for kind, limit in limits.items()
        if limit is not None
    )
