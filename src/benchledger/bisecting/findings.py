"""Words what both kinds of bisection can find."""

from math import floor
from typing import Any

from benchledger.bisecting.probes import Probes
from benchledger.domain.errors import format_count
from benchledger.running.runner import INTERRUPTED
from benchledger.stats.bisection import SearchResult

STOPPED: SearchResult[Any] = SearchResult("undecided", 0.0, (), obstacle="budget")
"""The result of a bisection that stopped before its search began."""


def format_confidence(probability: float) -> str:
    """Format a probability, rounding down so that it never claims more than is known."""
    return f"{min(floor(probability * 1000 + 1e-9), 999) / 10:g}%"


def why_undecided(probes: Probes, search: SearchResult[Any]) -> str:
    """Say what ended a search before it was sure, and what to do about it."""
    again = "the same command goes on from here."
    if probes.stop == INTERRUPTED:
        return f"It was interrupted, and {again}"
    if probes.stop:
        is_budget = probes.stop.reason == "budget" and not probes.task.job.options.night
        when = "With a larger --budget or --budget-tokens" if is_budget else "Later"
        return f"{probes.stop.message} {when}, {again}"
    if search.obstacle == "budget":
        calls = format_count(probes.task.max_calls, "call")
        return f"The limit of {calls} is reached. With a larger --max-calls, {again}"
    if search.obstacle == "too_few_items":
        return "Too few items flipped to tell more. Add items, or repeats at both ends."
    if search.obstacle == "skipped":
        return f"Some versions cannot be run. Once they can, {again}"
    first = next(iter([*probes.skipped.values(), *probes.errors.values()]), "")
    return f"Too many calls failed. {first.rstrip('.')}. Once that is mended, {again}"
