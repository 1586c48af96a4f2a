"""A leaderboard's standings as tables. Scores are in percent."""

from collections.abc import Sequence

import pandas as pd

from benchledger.dashboards.trends.rows import in_points
from benchledger.queries.leaderboard import Standing


def describe(standings: Sequence[Standing]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Rank": each.rank,
            "95% ranks": " to ".join(map(str, dict.fromkeys(each.rank_interval))),
            "Model": each.model,
            "Score": 100 * each.score,
            "95% interval": in_points(each.interval),
            "Cost": each.cost_usd,
            "Items": each.items,
            "Errors": each.errors,
            "Time (UTC)": f"{each.time:%Y-%m-%d %H:%M}",
            "Run": each.run,
        }
        for each in standings
    )


def place(standings: Sequence[Standing]) -> pd.DataFrame:
    """The described standings, with the ends of the intervals that the charts draw."""
    ends = pd.DataFrame(
        [(*(100 * end for end in each.interval), *each.rank_interval) for each in standings],
        columns=["low", "high", "best", "worst"],
    )
    return pd.concat([describe(standings), ends], axis="columns")


def describe_passes(standings: Sequence[Standing], k: int) -> pd.DataFrame:
    """Of the models that have k repeats."""
    return pd.DataFrame(
        {
            "Model": each.model,
            "k": k,
            "pass@k": 100 * passes.pass_at_k,
            "pass@k, 95% interval": in_points(passes.pass_at_k_interval),
            "pass^k": 100 * passes.pass_hat_k,
            "pass^k, 95% interval": in_points(passes.pass_hat_k_interval),
            "Items": passes.items,
            "Run": each.run,
        }
        for each in standings
        for passes in each.passes
        if passes.k == k
    )
