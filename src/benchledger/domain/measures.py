"""Defines the measures: figures such as cost and latency, for which less is better.

To add one, give `MEASURES` an entry with a title, a unit and `of_answer`. A policy can then limit
it, and new runs record its mean for trends, `show`, MLflow and the dashboard.
"""

from collections.abc import Callable
from decimal import Decimal
from math import floor, log10
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # `--help` reads the table, and must not wait for pydantic to load.
    from benchledger.domain.benchmarks import Benchmark
    from benchledger.domain.runs import Result, Summary

Unit = Literal["share", "dollars", "seconds", "count"]
COST_PER_ANSWER = "cost_per_answer"


class Measure(NamedTuple):
    """Says how to compute a figure and how to show it. An unknown value is None, never zero."""

    title: str
    """The label of the figure for a whole run."""
    unit: Unit
    of_answer: "Callable[[Result], float | None] | None" = None
    """Computes one answer's value. Without it, the measure has a trend but cannot be gated."""
    attribute: str | None = None
    """The attribute of a run that holds the figure. If None, it is in the run's `measures`."""
    quantile: float | None = None
    """The quantile of the answers' values that is a run's figure. If None, that is their mean."""
    is_total: bool = False
    """Whether a run's figure is a sum over its answers, rather than a mean or a median."""
    negligible: float = 0.0
    """An increase of up to this much never counts as large, however small the baseline's value."""
    applies_to: "Callable[[Benchmark], bool]" = lambda _: True
    """Whether a benchmark's runs can have this measure. If not, a limit on it is refused."""
    hint: str = ""
    """A sentence that tells the user why a run may lack this measure."""

    def value_of(self, result: "Result") -> float | None:
        return self.of_answer(result) if self.of_answer else None


def _cost(result: "Result") -> float | None:
    return result.cost_usd


def _tokens(result: "Result") -> float | None:
    if result.input_tokens is None or result.output_tokens is None:
        return None
    return result.input_tokens + result.output_tokens


def _has_episodes(benchmark: "Benchmark") -> bool:
    return benchmark.scorer.environment is not None


def _has_tools(benchmark: "Benchmark") -> bool:
    return _has_episodes(benchmark) or any(item.tools for item in benchmark.items)


_MEDIAN_LATENCY = Measure(
    "Median latency",
    "seconds",
    of_answer=lambda result: result.latency_s,
    attribute="latency_s",
    quantile=0.5,
    negligible=0.05,
)

_OTHER_FIGURES = ("latency_p50", "latency_p95", COST_PER_ANSWER)
"""Further figures of the answers' values that `latency` and `cost` have."""

MEASURES: dict[str, Measure] = {
    "cost": Measure(
        "Cost of the run",
        "dollars",
        of_answer=_cost,
        attribute="cost_usd",
        is_total=True,
        hint="A cost needs a price and token counts, and a run's cost those of its judges too.",
    ),
    COST_PER_ANSWER: Measure(
        "Cost per answer",
        "dollars",
        of_answer=_cost,
        hint="It needs a price, token counts and an answer that was not reused.",
    ),
    "latency": _MEDIAN_LATENCY,
    "latency_p50": _MEDIAN_LATENCY,
    "latency_p95": _MEDIAN_LATENCY._replace(title="p95 latency", attribute=None, quantile=0.95),
    "time_to_first_token": Measure(
        "Median time to first token",
        "seconds",
        of_answer=lambda result: result.first_token_s,
        quantile=0.5,
        negligible=0.05,
        hint="Only the streamed replies of an `http` model have it.",
    ),
    "tokens": Measure("Tokens", "count", of_answer=_tokens, attribute="tokens", is_total=True),
    "input_tokens": Measure("Input tokens", "count", attribute="input_tokens", is_total=True),
    "output_tokens": Measure("Output tokens", "count", attribute="output_tokens", is_total=True),
    "errors": Measure("Errors", "count", attribute="errors", is_total=True),
    "truncated": Measure("Truncated answers", "count", attribute="truncated", is_total=True),
    "filtered": Measure("Filtered answers", "count", attribute="filtered", is_total=True),
    "steps": Measure(
        "Steps per episode",
        "count",
        of_answer=lambda result: result.steps,
        attribute="steps",
        applies_to=_has_episodes,
        hint="Only episodes have steps.",
    ),
    "tool_calls": Measure(
        "Tool calls per answer",
        "count",
        of_answer=lambda result: result.metric("tool_calls"),
        attribute="tool_calls",
        applies_to=_has_tools,
        hint="Tool calls are not counted where the items offer no tools.",
    ),
}


def can_be_gated(name: str) -> bool:
    """Whether this is the name of a measure that single answers have a value of."""
    return name in MEASURES and MEASURES[name].of_answer is not None


def gated_measures() -> list[str]:
    """Return the names of the measures that a policy can limit under `max_growth`.

    That limits the mean of the answers' values, which needs only one name.
    """
    return [name for name in MEASURES if can_be_gated(name) and name not in _OTHER_FIGURES]


def run_figure(name: str, run: "Summary") -> float | None:
    """Return the value of the measure `name` for a whole run."""
    attribute = name if name == COST_PER_ANSWER else MEASURES[name].attribute
    return getattr(run, attribute) if attribute else run.measures.get(name)


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{dollar_decimals(cost)}f}"


def dollar_decimals(cost: float) -> int:
    """Count the decimals that give a cost two significant digits, so that it never looks free."""
    return max(4, 1 - floor(log10(cost))) if 0 < cost < 1 else 2


def format_value(value: float | None, unit: Unit) -> str:
    """Format a run's figure, with fixed decimals so that a column of them lines up."""
    if value is None:
        return "-"
    if unit == "share":
        return f"{value:.1%}"
    if unit == "dollars":
        return dollars(value)
    return f"{value:.3f} s" if unit == "seconds" else f"{value:,.2f}".removesuffix(".00")


def format_amount(value: float, unit: Unit) -> str:
    """Format one answer's value to three significant digits, since it may be far below a cent."""
    if unit == "share":
        return format_value(value, unit)
    number = f"{value:,.0f}" if value >= 999.5 else f"{Decimal(f'{value:.3g}'):f}"
    return {"dollars": f"${number}", "seconds": f"{number} s"}.get(unit, number)
