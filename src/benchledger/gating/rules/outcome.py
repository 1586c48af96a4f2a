"""Defines the result of a gate check, and the thresholds that several checks share."""

from collections.abc import Iterable
from math import ceil, log2
from typing import Literal, NamedTuple

from benchledger.domain.decisions import NOT_CHECKED, CheckStatus, GateCheck, GateRules
from benchledger.domain.values import Interval

LARGE_DROP = 0.2
"""A drop of this size is never a pass, whether or not it is significant."""
UNDECIDED_ALPHA = 0.05
"""The significance level of the tests that can leave a check undecided but never fail it."""
MAX_NAMES_LISTED = 20
_ROUNDING = 1e-9
_BUILT_IN_CHECKS = (
    "score",
    "coverage",
    "categories",
    "min_score",
    "must_pass",
    "drift",
    "preference",
)


class GateFinding(NamedTuple):
    """Why a check did not hold. It becomes one of the decision's reasons."""

    code: str
    message: str
    status: Literal["failed", "undecided"] = "undecided"


class CheckOutcome(NamedTuple):
    """A check's result, with the findings that kept it from holding."""

    check: GateCheck
    findings: list[GateFinding]


class CheckValues(NamedTuple):
    """The figures that a check reports: each side's value, and the interval of the change."""

    baseline: float | None = None
    candidate: float | None = None
    interval: Interval | None = None


def check_name(metric: str, rules: GateRules) -> str:
    """Name a gated metric's check: `metrics.NAME` if another check has that name."""
    return f"metrics.{metric}" if metric in (*_BUILT_IN_CHECKS, *rules.max_growth) else metric


def check_from_findings(
    name: str, values: CheckValues, findings: Iterable[GateFinding], if_held: str
) -> CheckOutcome:
    """Build a check's result from its findings. With none it holds, and says `if_held`."""
    found = sorted(findings, key=lambda each: each.status != "failed")
    status: CheckStatus = found[0].status if found else "held"
    message = "\n".join(each.message for each in found) or if_held
    return CheckOutcome(
        GateCheck(name=name, status=status, message=message, **values._asdict()), found
    )


def skipped_check(name: str, values: CheckValues, remark: str = "") -> CheckOutcome:
    """Build the undecided result of a check that another check's findings make impossible."""
    message = NOT_CHECKED + remark
    return CheckOutcome(
        GateCheck(name=name, status="undecided", message=message, **values._asdict()), []
    )


def exceeds(value: float, limit: float) -> bool:
    """Whether `value` is above `limit` by more than a rounding error."""
    return value > limit + _ROUNDING


def reaches(value: float, limit: float) -> bool:
    """Whether `value` is at least `limit`, allowing for a rounding error."""
    return not exceeds(limit, value)


def is_large_drop(drop: float, rules: GateRules) -> bool:
    """Whether a drop is at least `LARGE_DROP` and beyond the policy's tolerance."""
    return reaches(drop, LARGE_DROP) and exceeds(drop, rules.tolerance or 0)


def min_units_to_reject(alpha: float) -> int:
    """Return the fewest independent items with which a paired test can reject at `alpha`.

    The smallest p-value that n items can give is 0.5 ** n.
    """
    return ceil(-log2(alpha) - _ROUNDING)
