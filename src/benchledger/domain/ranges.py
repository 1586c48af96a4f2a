"""Formats intervals and changes in the unit of a score or a measure."""

from collections.abc import Callable

from benchledger.domain.measures import Unit, format_amount, format_value


def format_range(
    interval: tuple[float, float] | None,
    unit: Unit,
    format_end: Callable[[float, Unit], str] = format_value,
) -> str:
    """Format an interval, such as "78.5 to 84.0" or "0.120 to 0.135 s"."""
    if interval is None:
        return "-"
    low, high = (format_end(end, unit).removesuffix("%") for end in interval)
    return f"{low.removesuffix(' s')} to {high}"


def format_level(level: float) -> str:
    """Format an interval's level, such as "95%" or "95.7%". It is never rounded up to 100%."""
    decimals = 1 if level < 0.999 else 2 if level < 0.9999 else 6
    return f"{round(100 * level, decimals):.8g}%"


def format_step(delta: float, unit: Unit) -> str:
    """Format a change, such as "-4.5 points" or "+0.31 s"."""
    if unit == "share":
        return f"{100 * delta:+.1f} points"
    return ("-" if delta < 0 else "+") + format_amount(abs(delta), unit)
