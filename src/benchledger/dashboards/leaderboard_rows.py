"""Builds the leaderboard's tables.

Every figure is a number, so that its column sorts as one. The main ones come before the model's
name, which can be wider than a phone.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.domain.values import Interval
from benchledger.services.trends import Leaderboard, LeaderboardRow

_FORMATS = {"share": "%.1f%%", "seconds": "%.3f s", "dollars": "$%.7f", "count": "%.2f"}
_UNITS = {
    **dict.fromkeys(["Score", "pass@k", "pass^k"], "share"),
    "Median latency": "seconds",
    "Cost per answer": "dollars",
}


def standing_rows(board: Leaderboard) -> pd.DataFrame:
    """Return a row for each model, with shares in percent, and no column that is empty."""
    name = "Score" if board.metric == "score" else "Value"
    scale = 100 if board.unit == "share" else 1
    rows = pd.DataFrame(
        {
            "Rank": each.rank,
            name: scale * each.value,
            "Errors": each.value_errors,
            "Model": each.model,
            **_ends(name, each.value_interval, scale),
            **dict(zip(("Best rank", "Worst rank"), each.rank_interval or (), strict=False)),
            "Tied at the top": "yes" if each.tied else None,
            "Score": 100 * each.score,
            **_ends("Score", each.interval),
            "Cost per answer": each.answer_cost_usd,
            "Unbeaten": {True: "yes", False: "no", None: None}[each.pareto],
            "Median latency": each.latency_s,
            "Items": each.items,
            "Repeats": each.repeats,
            "Time (UTC)": f"{each.time:%Y-%m-%d %H:%M}",
            "Run": each.run,
        }
        for each in board.models
    )
    return rows.dropna(axis="columns", how="all")


def pass_rows(standings: Sequence[LeaderboardRow], k: int) -> pd.DataFrame:
    """Return a row of pass@k and pass^k for each model that has at least `k` repeats."""
    return pd.DataFrame(
        {
            "pass@k": 100 * passes.pass_at_k,
            "pass^k": 100 * passes.pass_hat_k,
            "Model": each.model,
            **_ends("pass@k", passes.pass_at_k_interval),
            **_ends("pass^k", passes.pass_hat_k_interval),
            "k": k,
            "Items": passes.items,
            "Run": each.run,
        }
        for each in standings
        for passes in each.passes
        if passes.k == k
    )


def number_columns(rows: pd.DataFrame, board: Leaderboard | None = None) -> dict[str, Any]:
    """Return the format of each figure in `rows`, and of the ends of its interval."""
    units = _UNITS | ({"Value": board.unit} if board else {})
    return {
        str(column): st.column_config.NumberColumn(format=_FORMATS[unit])
        for column in rows
        if (unit := units.get(str(column).partition(",")[0]))
    }


def _ends(name: str, interval: Interval | None, scale: int = 100) -> dict[str, float]:
    ends = zip(("low", "high"), interval or (), strict=False)
    return {f"{name}, {end}": scale * value for end, value in ends}
