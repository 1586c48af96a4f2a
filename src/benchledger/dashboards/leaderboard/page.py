"""The leaderboard page: each model's latest run, ranked on the same items."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from benchledger.dashboards.leaderboard.charts import cost_chart, rank_chart, score_chart
from benchledger.dashboards.leaderboard.rows import describe, describe_passes, place
from benchledger.dashboards.ledger import reading
from benchledger.dashboards.notices import show_empty_ledger
from benchledger.dashboards.run_charts import scrolling, show_runs_chart, show_runs_table
from benchledger.dashboards.selection import choose, choose_benchmark
from benchledger.domain.hashing import short
from benchledger.queries.leaderboard import ranked_versions
from benchledger.services.trends import Leaderboard, Standing, read_leaderboard
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader, head

_PERCENT = st.column_config.NumberColumn(format="%.1f%%")


def show() -> None:
    with reading() as (_, source):
        names = sorted({name for name, _ in list_series(source)})
        if not names:
            show_empty_ledger()
            return
        left, middle, _rest = st.columns(3)
        with left:
            benchmark = choose_benchmark(names)
        versions = [short(each) for each in ranked_versions(source, benchmark)]
        if not versions:
            st.info("This benchmark has no complete run to rank. `benchledger run` makes one.")
            return
        with middle:
            version = choose(
                "version", "Version", ["", *versions], describe=lambda v: v or "Most used"
            )
        board = _read(source, head(source).hash, f"{benchmark}@{version}".removesuffix("@"))
    if board.models:
        _show_standings(board)
        _show_passes(board.models)
        _show_costs(board.models)
    else:
        st.info("No run has enough scores to be ranked. `benchledger run` makes another.")
    _show_left_out(board)


@st.cache_resource(max_entries=8, show_spinner="Ranking")
def _read(_source: Reader, state: str, reference: str) -> Leaderboard:
    """Kept for one `state` of the ledger, since rank intervals take thousands of resamples."""
    return read_leaderboard(_source, reference)


def _show_standings(board: Leaderboard) -> None:
    notes = [
        f"Each model's latest complete run, on {board.items:,} items of version "
        f"{short(board.benchmark_version)}. Click a dot or a row to open the run."
    ]
    if board.items_left_out:
        notes.append(f"{board.items_left_out:,} more do not count, since not every model ran them.")
    if board.left_out:
        notes.append(f"Models left out, and listed at the end: {len(board.left_out)}.")
    st.caption(" ".join(notes))
    rows = place(board.models)
    with scrolling(len(rows)):
        scores, ranks = st.columns([5, 2])
        with scores:
            show_runs_chart(score_chart(rows), "scores")
        with ranks:
            show_runs_chart(rank_chart(rows), "ranks")
    cost = st.column_config.NumberColumn(format="$%.4f") if rows["Cost"].notna().any() else None
    show_runs_table(describe(board.models), "leaderboard", {"Score": _PERCENT, "Cost": cost})


def _show_passes(standings: Sequence[Standing]) -> None:
    tries = [str(k) for k in range(1, max(len(each.passes) for each in standings) + 1)]
    if not tries:
        return
    st.subheader("Repeated tries", anchor=False)
    st.caption("pass@k: at least one of k tries gets full marks. pass^k: all of them do.")
    with st.columns(6)[0]:
        k = int(choose("k", "Tries (k)", tries, default=tries[-1]))
    columns = {"pass@k": _PERCENT, "pass^k": _PERCENT}
    show_runs_table(describe_passes(standings, k), "passes", columns)


def _show_costs(standings: Sequence[Standing]) -> None:
    st.subheader("Cost against score", anchor=False)
    priced = [each for each in standings if each.cost_usd is not None]
    if not any(each.cost_usd for each in priced):
        st.caption(
            "These runs were free, or their cost is unknown. `benchledger run` records the cost "
            "of a model that has a price."
        )
        return
    show_runs_chart(cost_chart(place(priced)), "costs")
    unknown = len(standings) - len(priced)
    st.caption(
        "Up and to the left is better. A cost covers all repeats, and no answer that was reused."
        + (f" Models without a known cost, and not drawn: {unknown}." if unknown else "")
    )


def _show_left_out(board: Leaderboard) -> None:
    if board.left_out:
        st.subheader("Left out", anchor=False)
        rows = [(each.model, each.reason, each.run) for each in board.left_out]
        show_runs_table(pd.DataFrame(rows, columns=["Model", "Because", "Run"]), "left-out")
