"""Draws the leaderboard's ranking, and its chart of cost against score."""

from collections.abc import Sequence
from math import ceil, floor, log10

import altair as alt
import pandas as pd

from benchledger.dashboards.charts import COLOURS, GREY, clickable
from benchledger.dashboards.layout import show_template
from benchledger.domain.errors import format_count
from benchledger.domain.measures import Unit, format_amount
from benchledger.domain.ranges import format_range
from benchledger.services.trends import Leaderboard, LeaderboardRow

_ROWS_SHOWN = 20
_MOST_STEPS = 4
_MOST_NAMED = 8
_WIDE_RANGE = 30
"""Costs that differ by more than this factor go on a logarithmic scale."""


def show_ranking(board: Leaderboard, title: str) -> None:
    """Show a row for each model, with its interval under an axis that stays in view.

    It is a page's own markup, since a chart can neither wrap a long name nor hold its axis.
    """
    ends = [end for each in board.models for end in (each.value, *(each.value_interval or ()))]
    ticks = axis_ticks(min(ends), max(ends), board.unit)
    show_template(
        "leaderboard",
        board=board,
        title=title,
        shown=_ROWS_SHOWN,
        colour=COLOURS[0],
        ticks=[format_amount(tick, board.unit).replace(".0%", "%") for tick in ticks],
        place=lambda value: f"{(value - ticks[0]) / (ticks[-1] - ticks[0]):.2%}",
        format_amount=format_amount,
        format_count=format_count,
        format_range=format_range,
    )


def axis_ticks(low: float, high: float, unit: Unit) -> list[float]:
    """Return a few round numbers, evenly spaced, that span `low` to `high`."""
    # Labels have three digits, so a shorter axis would repeat one.
    least = 0.01 if unit == "share" else high / 10 or 1
    if high - low < least:
        low = max(high - least, 0)
        high = low + least
    power = 10 ** floor(log10((high - low) / _MOST_STEPS))
    spans = (
        (step, floor(low / step + 1e-9), ceil(high / step - 1e-9))
        for step in (power * factor for factor in (1, 2, 5, 10, 20))
    )
    step, first, last = next(each for each in spans if each[2] - each[1] <= _MOST_STEPS + 1)
    return [step * n for n in range(first, last + 1)]


def cost_chart(standings: Sequence[LeaderboardRow]) -> alt.LayerChart:
    rows = pd.DataFrame(
        {
            "Model": each.model,
            "Score": 100 * each.score,
            "low": 100 * each.interval[0],
            "high": 100 * each.interval[1],
            "95% interval": format_range(each.interval, "share"),
            "Errors": each.errors,
            "Cost per answer": each.answer_cost_usd,
            "unbeaten": each.pareto,
            "Run": each.run,
        }
        for each in standings
    )
    costs = rows["Cost per answer"]
    wide = 0 < _WIDE_RANGE * costs.min() < costs.max()
    title = "Cost per answer (USD, logarithmic)" if wide else "Cost per answer (USD)"
    x = alt.X("Cost per answer:Q", title=title).axis(format="$,.3~r", tickCount=4)
    tooltip = [
        alt.Tooltip("Model:N"),
        alt.Tooltip("Score:Q", title="Score (%)", format=".1f"),
        *(alt.Tooltip(f"{column}:N") for column in ("95% interval", "Errors", "Run")),
        alt.Tooltip("Cost per answer:Q", format="$,.3~r"),
    ]
    base = alt.Chart(rows).encode(
        x.scale(type="log" if wide else "linear", padding=20, nice=False, zero=False),
        alt.Y("Score:Q", title="Score (%)").scale(zero=False),
        tooltip=tooltip,
    )
    bars = base.mark_rule(color=COLOURS[0], opacity=0.4, strokeWidth=2)
    # A name goes on the side with more room, and is cut to it, so that it never narrows the plot.
    at = "scale('x', datum['Cost per answer'])"
    names = base.mark_text(
        align=alt.ExprRef(f"{at} < width / 2 ? 'left' : 'right'"),
        dx=alt.ExprRef(f"{at} < width / 2 ? 14 : -14"),
        limit=alt.ExprRef(f"max(max({at}, width - {at}) - 14, 1)"),
        color=GREY,
        fontSize=13,
    ).encode(text="Model:N")
    layers = [
        bars.encode(alt.Y("low:Q", title="Score (%)"), alt.Y2("high")),
        names.transform_filter(alt.datum.unbeaten) if len(rows) > _MOST_NAMED else names,
        base.mark_point(size=380, color=COLOURS[0]).transform_filter(alt.datum.unbeaten),
        clickable(base.mark_circle(size=120, opacity=1, color=COLOURS[0], cursor="pointer")),
    ]
    return alt.LayerChart(layer=layers, height=380)
