"""The one rule by which thresholds turn measurements into checks."""

from collections.abc import Iterable, Sequence

from benchledger.domain.audits import Check, Measurement
from benchledger.domain.thresholds import Threshold

# Binary fractions put 60% minus 40% just short of 20 points.
_DECIMALS = 12


def decide(measurements: Iterable[Measurement], limits: Sequence[Threshold]) -> tuple[Check, ...]:
    """A check for each measurement. One without a value is skipped."""
    return tuple(_decide(each, limits) for each in measurements)


def not_measured(name: str, cause: str, *, blocks: bool) -> Check:
    """A check that broke down. It counts as broken, so that a fault in it cannot hide others."""
    finding = f"Not measured. {cause}"
    status = "fail" if blocks else "warn"
    return Check(name=name, value=None, finding=finding, status=status, detail=finding)


def _decide(measured: Measurement, limits: Sequence[Threshold]) -> Check:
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
    gravest = max(broken, key=lambda threshold: threshold.blocks)
    detail = f"{measured.finding} {_limits(gravest)} {gravest.remedy}".strip()
    return Check(**fields, status="fail" if gravest.blocks else "warn", detail=detail)


def _limits(threshold: Threshold) -> str:
    limits = {"minimum": threshold.at_least, "maximum": threshold.at_most}
    part = threshold.measure.partition(".")[2].replace("_", " ")
    return " ".join(
        f"The {kind}{f' for {part}' if part else ''} is "
        + (f"{100 * limit:g}%." if threshold.unit == "share" else f"{limit:g}.")
        for kind, limit in limits.items()
        if limit is not None
    )
