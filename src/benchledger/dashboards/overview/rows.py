"""Standings as a table. Each colour comes with a sign and a word."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.queries.overview import SPEND_DAYS, PairStatus, Quality, State

_VERDICTS: dict[State, str] = {
    "regression": "✕ Regression",
    "inconclusive": "? Inconclusive",
    "overridden": "! Overridden",
    "pass": "✓ Pass",
    "baseline": "★ Baseline",
    "ungated": "Not gated",
}
_QUALITY: dict[Quality | None, str] = {
    "fail": "✕ Failed",
    "warn": "! Warnings",
    "pass": "✓ Passed",
    None: "Not audited",
}
# Translucent, so that the text keeps its contrast in both themes.
_RED, _AMBER, _GREEN = (
    f"background-color: rgba({rgb}, 0.22)" for rgb in ("230, 40, 40", "230, 159, 0", "0, 158, 115")
)
_TINTS = {"✕": _RED, "?": _AMBER, "!": _AMBER, "✓": _GREEN}

COLUMNS = {
    "Score": st.column_config.NumberColumn(format="%.1f%%", help="Of the latest run"),
    "Change": st.column_config.NumberColumn(
        format="%+.1f", help="Points from the baseline, on shared items, as the gate found"
    ),
    "Its interval": st.column_config.TextColumn(help="Of the change"),
    "Recent scores": st.column_config.LineChartColumn(
        width=130,
        y_min=0,
        y_max=100,
        color="#2b7fb8",
        help="From 0 to 100%, on the current benchmark version",
    ),
    "Spend": st.column_config.NumberColumn(
        format="$%.2f", help=f"The last {SPEND_DAYS} days, with judges, trials and confirmations"
    ),
    "Last run (UTC)": st.column_config.DatetimeColumn(format="YYYY-MM-DD HH:mm"),
    "Errors": st.column_config.NumberColumn(format="%d"),
}


def describe(standings: Sequence[PairStatus]) -> pd.DataFrame:
    """Without the columns that would be blank, such as spend for imported scores."""
    return pd.DataFrame(map(_row, standings)).dropna(axis="columns", how="all")


def tints(row: "pd.Series[Any]") -> list[str]:
    if row["Verdict"].startswith(_VERDICTS["regression"]):
        return [_RED] * len(row)
    return [
        _TINTS.get(cell[0], "") if column in ("Verdict", "Quality") else ""
        for column, cell in row.items()
    ]


def _row(standing: PairStatus) -> dict[str, Any]:
    run, gate, scores = standing.latest, standing.gate, standing.scores
    earlier = " (earlier run)" if gate and gate.candidate != run.run else ""
    return {
        "Verdict": _VERDICTS[standing.state] + earlier,
        "Benchmark": run.benchmark,
        "Model": run.model,
        "Score": _points(run.score),
        "95% interval": _span(run.interval, ".1f"),
        "Change": _points(gate.delta) if gate else None,
        "Its interval": _span(gate.interval, "+.1f") if gate else None,
        "Recent scores": list(map(_points, scores)) if len(scores) > 1 else None,
        "Quality": _QUALITY[standing.quality],
        "Spend": standing.spend_usd,
        "Last run (UTC)": run.time,
        "Unfinished": None if run.status == "complete" else run.status,
        "Errors": run.errors or None,
    }


def _points(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)


def _span(interval: Sequence[float] | None, form: str) -> str | None:
    return " to ".join(format(100 * end, form) for end in interval) if interval else None
