"""What can be measured of an answer besides its score. Less is better, and None is unknown."""

from collections.abc import Callable

from benchledger.domain.runs import TOOL_CALLS, Result


def _tokens(result: Result) -> float | None:
    if result.input_tokens is None or result.output_tokens is None:
        return None
    return result.input_tokens + result.output_tokens


MEASURES: dict[str, Callable[[Result], float | None]] = {
    "cost": lambda result: result.cost_usd,
    "latency": lambda result: result.latency_s,
    "tokens": _tokens,
    "steps": lambda result: result.steps,
    TOOL_CALLS: lambda result: result.metric(TOOL_CALLS),
}


def amount_in_words(measure: str, value: float) -> str:
    number = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    return {"cost": f"${number}", "latency": f"{number} s"}.get(measure, number)
