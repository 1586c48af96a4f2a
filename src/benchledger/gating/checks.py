"""What a check is made of, and the rules that several checks share."""

from collections.abc import Iterable
from math import ceil, log2
from typing import Literal, NamedTuple

from benchledger.domain.decisions import CheckStatus, GateCheck, GateRules
from benchledger.domain.values import Interval

LARGE_DROP = 0.2
"""A drop of this size is never a pass, whether or not it is significant."""
BY_CHANCE = 0.05
"""The level of the tests that can only leave a check undecided."""
MOST_NAMED = 20
_ROUNDING = 1e-9


class GateFinding(NamedTuple):
    """Why a check did not hold. It becomes one of the decision's reasons."""

    code: str
    message: str
    status: Literal["failed", "undecided"] = "undecided"


class Checked(NamedTuple):
    check: GateCheck
    findings: list[GateFinding]


class Values(NamedTuple):
    baseline: float | None = None
    candidate: float | None = None
    interval: Interval | None = None


def checked(name: str, values: Values, findings: Iterable[GateFinding], if_held: str) -> Checked:
    """A check that was made. It holds if nothing was found."""
    found = sorted(findings, key=lambda each: each.status != "failed")
    status: CheckStatus = found[0].status if found else "held"
    message = "\n".join(each.message for each in found) or if_held
    return Checked(GateCheck(name=name, status=status, message=message, **values._asdict()), found)


def not_made(name: str, values: Values, remark: str = "") -> Checked:
    """A check that the findings of another make impossible."""
    message = f"It is not checked, for the cause that another check gives.{remark}"
    return Checked(
        GateCheck(name=name, status="undecided", message=message, **values._asdict()), []
    )


def exceeds(value: float, limit: float) -> bool:
    return value > limit + _ROUNDING


def reaches(value: float, limit: float) -> bool:
    return not exceeds(limit, value)


def is_large(drop: float, rules: GateRules) -> bool:
    return reaches(drop, LARGE_DROP) and exceeds(drop, rules.tolerance or 0)


def fewest_units(alpha: float) -> int:
    """The fewest independent items with which a paired test can reject at `alpha`."""
    return ceil(-log2(alpha) - _ROUNDING)
