"""The leaderboard page: each model's latest run, ranked on the same items."""

from collections.abc import Sequence

import altair as alt
import pandas as pd
import streamlit as st

from benchledger.dashboards.charts import (
    COLOURS,
    GREY,
    clickable,
    scrolling_container,
    show_runs_chart,
    show_runs_table,
)
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark
from benchledger.dashboards.trend_rows import format_interval
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.queries.leaderboard import UNPAIRED_RANKS, ranked_versions
from benchledger.services.trends import Leaderboard, LeaderboardRow, read_leaderboard
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader, head

_TOOLTIP = [
    alt.Tooltip("Model:N"),
    alt.Tooltip("Score:Q", title="Score (%)", format=".1f"),
    *(alt.Tooltip(f"{column}:N") for column in ("95% interval", "Rank", "95% ranks", "Run")),
]
_MOST_NAMED = 15
_WIDE_RANGE = 30
"""Costs that differ by more than this factor go on a logarithmic scale."""
_FORMATS = {"Median latency": "%.3f s", "Cost": "$%.4f", "Cost per answer": "$%.6f"}
_PERCENT = st.column_config.NumberColumn(format="%.1f%%")


def show() -> None:
    with open_snapshot() as (_, source):
        names = sorted({name for name, _ in list_series(source)})
        if not names:
            show_empty_ledger()
            return
        left, middle, _rest = st.columns(3)
        with left:
            benchmark = choose_benchmark(names)
        versions = [short(each) for each in ranked_versions(source, benchmark)]
        if not versions:
            st.info("It has no complete run with a score to rank. `benchledger run` makes runs.")
            return
        with middle:
            version = choose(
                "version", "Version", ["", *versions], describe=lambda v: v or "Most used"
            )
        board = _cached_leaderboard(
            source, head(source).hash, f"{benchmark}@{version}".removesuffix("@")
        )
    if board.models:
        _show_standings(board)
        _show_passes(board.models)
        _show_costs(board.models)
    else:
        st.info("No run has enough scores to be ranked. `benchledger run` makes another.")
    _show_left_out(board)


def standing_rows(standings: Sequence[LeaderboardRow]) -> pd.DataFrame:
    """Return the table's row for each model, with scores in percent."""
    return pd.DataFrame(
        {
            "Rank": each.rank,
            "95% ranks": " to ".join(map(str, dict.fromkeys(each.rank_interval or ()))),
            "Model": each.model,
            "Score": 100 * each.score,
            "95% interval": format_interval(each.interval),
            "Median latency": each.latency_s,
            "Cost": each.cost_usd,
            "Cost per answer": each.answer_cost_usd,
            "Unbeaten": {True: "yes", False: "no", None: ""}[each.pareto],
            "Items": each.items,
            "Errors": each.errors,
            "Time (UTC)": f"{each.time:%Y-%m-%d %H:%M}",
            "Run": each.run,
        }
        for each in standings
    )


def chart_rows(standings: Sequence[LeaderboardRow]) -> pd.DataFrame:
    """Return `standing_rows` with further columns for the interval ends that the charts draw."""
    ends = pd.DataFrame(
        [
            (*(100 * end for end in each.interval), *(each.rank_interval or ()))
            for each in standings
        ],
        columns=["low", "high", "best", "worst"],
    )
    return pd.concat([standing_rows(standings), ends], axis="columns")


def pass_rows(standings: Sequence[LeaderboardRow], k: int) -> pd.DataFrame:
    """Return a row of pass@k and pass^k for each model that has at least `k` repeats."""
    return pd.DataFrame(
        {
            "Model": each.model,
            "k": k,
            "pass@k": 100 * passes.pass_at_k,
            "pass@k, 95% interval": format_interval(passes.pass_at_k_interval),
            "pass^k": 100 * passes.pass_hat_k,
            "pass^k, 95% interval": format_interval(passes.pass_hat_k_interval),
            "Items": passes.items,
            "Run": each.run,
        }
        for each in standings
        for passes in each.passes
        if passes.k == k
    )


def score_chart(rows: pd.DataFrame) -> alt.LayerChart:
    x = alt.X("low:Q", title="Score (%), with its 95% interval").scale(zero=False)
    names = alt.Axis(
        labelLimit=400,
        maxExtent=420,
        labelOverlap=False,
        labelFlush=False,
        labelFontSize=13,
        grid=True,
    )
    return _interval_chart(
        rows, x.axis(orient="top", tickCount=6, grid=True), "high", "Score", names
    )


def rank_chart(rows: pd.DataFrame) -> alt.LayerChart:
    """Chart each model's rank and its interval, in unlabelled rows aligned with `score_chart`."""
    x = alt.X("best:Q", title="Rank, with its 95% interval")
    x = x.scale(domain=[0.5, len(rows) + 0.5], nice=False, zero=False)
    step = next((step for step in (1, 2, 5, 10, 20, 50) if len(rows) <= 8 * step), 100)
    ticks = sorted({1, *range(step, len(rows) + 1, step)})
    lines = alt.Axis(labels=False, title=None, grid=True)
    x = x.axis(orient="top", values=ticks, format="d", grid=True)
    return _interval_chart(rows, x, "worst", "Rank", lines)


def cost_chart(rows: pd.DataFrame) -> alt.LayerChart:
    costs = rows["Cost per answer"]
    wide = 0 < _WIDE_RANGE * costs.min() < costs.max()
    title = "Cost per answer (USD, logarithmic)" if wide else "Cost per answer (USD)"
    x = alt.X("Cost per answer:Q", title=title).axis(format="$,.3~r", tickCount=6)
    base = alt.Chart(rows).encode(
        x.scale(type="log" if wide else "linear", padding=60, nice=False, zero=False),
        alt.Y("Score:Q", title="Score (%)").scale(zero=False),
        tooltip=[*_TOOLTIP, alt.Tooltip("Cost per answer:Q", format="$,.3~r")],
    )
    bars = base.mark_rule(color=COLOURS[0], opacity=0.4, strokeWidth=2)
    names = base.mark_text(align="left", dx=14, color=GREY, fontSize=13, limit=200)
    layers = [
        bars.encode(alt.Y("low:Q", title="Score (%)"), alt.Y2("high")),
        names.encode(text="Model:N").transform_filter(alt.datum.Rank <= _MOST_NAMED),
        base.mark_point(size=380, color=COLOURS[0]).transform_filter(alt.datum.Unbeaten == "yes"),
        _dots(base),
    ]
    return alt.LayerChart(layer=layers, height=380)


def _interval_chart(
    rows: pd.DataFrame, start: alt.X, end: str, middle: str, models: alt.Axis
) -> alt.LayerChart:
    order = alt.Scale(domain=list(rows["Model"]))
    base = alt.Chart(rows).encode(alt.Y("Model:N", scale=order, axis=models), tooltip=_TOOLTIP)
    bars = base.mark_rule(color=COLOURS[0], opacity=0.45, strokeWidth=5, strokeCap="round")
    centre = start.copy()
    centre.shorthand = f"{middle}:Q"
    layers = [bars.encode(start, alt.X2(end)), _dots(base.encode(centre))]
    return alt.LayerChart(layer=layers, height=alt.Step(26))


def _dots(base: alt.Chart) -> alt.Chart:
    return clickable(base.mark_circle(size=120, opacity=1, color=COLOURS[0], cursor="pointer"))


@st.cache_resource(max_entries=8, show_spinner="Ranking")
def _cached_leaderboard(_source: Reader, state: str, reference: str) -> Leaderboard:
    """Rank the models, cached by ledger `state` because rank intervals take many resamples."""
    return read_leaderboard(_source, reference)


def _show_standings(board: Leaderboard) -> None:
    ranked = (
        f"Each model's latest complete run, on {format_count(board.items, 'item')} of version "
        f"{short(board.benchmark_version)}."
    )
    notes = [UNPAIRED_RANKS if board.unpaired else ranked, "Click a dot or a row to open the run."]
    if board.items_left_out:
        verb, pronoun = ("does", "it") if board.items_left_out == 1 else ("do", "them")
        notes.append(
            f"{board.items_left_out:,} more {verb} not count, since not every model ran {pronoun}."
        )
    if board.left_out:
        notes.append(f"Models left out, and listed at the end: {len(board.left_out)}.")
    st.caption(" ".join(notes))
    rows = chart_rows(board.models)
    with scrolling_container(len(rows)):
        scores, ranks = st.columns([5, 2])
        with scores:
            show_runs_chart(score_chart(rows), "scores")
        with ranks:
            show_runs_chart(rank_chart(rows), "ranks")
    columns = {
        name: st.column_config.NumberColumn(format=form) if rows[name].notna().any() else None
        for name, form in _FORMATS.items()
    }
    columns |= {} if rows["Unbeaten"].any() else {"Unbeaten": None}
    show_runs_table(standing_rows(board.models), "leaderboard", {"Score": _PERCENT, **columns})


def _show_passes(standings: Sequence[LeaderboardRow]) -> None:
    tries = [str(k) for k in range(1, max(len(each.passes) for each in standings) + 1)]
    if not tries:
        return
    st.subheader("Repeated tries", anchor=False)
    st.caption("pass@k: at least one of k tries gets full marks. pass^k: all of them do.")
    with st.columns(6)[0]:
        k = int(choose("k", "Tries (k)", tries, default=tries[-1]))
    columns = {"pass@k": _PERCENT, "pass^k": _PERCENT}
    show_runs_table(pass_rows(standings, k), "passes", columns)


def _show_costs(standings: Sequence[LeaderboardRow]) -> None:
    st.subheader("Cost against score", anchor=False)
    priced = [each for each in standings if each.answer_cost_usd is not None]
    if not any(each.answer_cost_usd for each in priced):
        st.caption(
            "These runs were free, or their cost is unknown. `benchledger run` records the cost "
            "of a model that has a price."
        )
        return
    show_runs_chart(cost_chart(chart_rows(priced)), "costs")
    unknown = len(standings) - len(priced)
    st.caption(
        "Up and to the left is better. A ring marks a model that no other beats on both, as "
        "measured and without allowing for noise. A cost is what an answer cost when it was asked, "
        "without judges."
        + (f" Models without a known cost, and not drawn: {unknown}." if unknown else "")
    )


def _show_left_out(board: Leaderboard) -> None:
    if board.left_out:
        st.subheader("Left out", anchor=False)
        rows = [(each.model, each.reason, each.run) for each in board.left_out]
        show_runs_table(pd.DataFrame(rows, columns=["Model", "Because", "Run"]), "left-out")
