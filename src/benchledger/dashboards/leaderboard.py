"""The leaderboard page: each model's latest run, ranked on the same items."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.charts import show_runs_chart, show_runs_table
from benchledger.dashboards.layout import show_template
from benchledger.dashboards.leaderboard_charts import cost_chart, show_ranking
from benchledger.dashboards.leaderboard_rows import number_columns, pass_rows, standing_rows
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import short
from benchledger.queries.leaderboard import (
    UNBEATEN,
    UNPAIRED_RANKS,
    describe_lead,
    ranked_elsewhere,
)
from benchledger.queries.leaderboard_choices import read_choices
from benchledger.services.trends import Leaderboard, LeaderboardRow, report_leaderboard
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader, head


def show() -> None:
    with open_snapshot() as (project, source):
        names = sorted({name for name, _ in list_series(source)})
        if not names:
            show_empty_ledger()
            return
        left, middle, right = st.columns(3)
        with left:
            benchmark = choose_benchmark(names)
        versions, titles = read_choices(source, benchmark)
        if not versions:
            st.info("It has no complete run with a score to rank. `benchledger run` makes runs.")
            return
        with middle:
            options = {"": "Default"} | versions
            version = choose("version", "Version", list(options), describe=options.__getitem__)
        with right:
            measure = _choose_measure(titles)
        state = head(source).hash, repr(project.settings)
        reference = f"{benchmark}@{version}".removesuffix("@")
        board = _cached_leaderboard(project, source, state, reference, measure)
    _show_findings(board)
    if board.models:
        _show_standings(board, titles[measure])
        _show_passes(board.models)
        _show_costs(board.models)
    elif measure == "score":
        st.info("No run has enough scores to be ranked. `benchledger run` makes another.")
    _show_left_out(board)


def _choose_measure(titles: dict[str, str]) -> str:
    """Show a select box with each title once, under the name that the link gave it, if any."""
    names: dict[str, str] = {}
    for name, title in titles.items():
        if title not in names or name == st.query_params.get("measure"):
            names[title] = name
    return choose("measure", "Rank by", list(names.values()), describe=titles.__getitem__)


@st.cache_resource(max_entries=8, show_spinner="Ranking")
def _cached_leaderboard(
    _project: Project, _source: Reader, state: tuple[str, str], reference: str, measure: str
) -> Leaderboard:
    """Rank the models, cached because rank intervals take many resamples.

    `state` is that of the ledger, and of the settings that give a metric its direction.
    """
    return report_leaderboard(_project, _source, reference, measure)


def _show_findings(board: Leaderboard) -> None:
    """Say who leads and who is missing, before the ranks that would mislead without it."""
    lead = describe_lead(board.models)
    versions = {model: at for at, models in ranked_elsewhere(board).items() for model in models}
    by_reason: dict[str, list[str]] = {}
    for each in board.left_out:
        by_reason.setdefault(each.reason, []).append(each.model)
    show_template(
        "leaderboard_findings",
        board=board,
        lead=lead,
        notes=[note for note in board.notes if note not in (lead, UNBEATEN, UNPAIRED_RANKS)],
        missing=format_count(len(board.left_out), "model"),
        groups=[
            (format_list(models, most=3), reason.removeprefix("it "), versions.get(models[0]))
            for reason, models in by_reason.items()
        ],
    )


def _show_standings(board: Leaderboard, title: str) -> None:
    show_ranking(board, title)
    notes = ["A bar is a 95% interval, as is the range under a rank. A name opens its run."]
    if board.unpaired:
        notes.append(UNPAIRED_RANKS)
    else:
        items, version = format_count(board.items, "item"), short(board.benchmark_version)
        notes.append(f"Each model's latest complete run that fits version {version}, on {items}.")
    if board.items_left_out:
        verb, pronoun = ("does", "it") if board.items_left_out == 1 else ("do", "them")
        notes.append(
            f"{board.items_left_out:,} more {verb} not count, since not every model ran {pronoun}."
        )
    st.caption(" ".join(notes))
    st.subheader("All figures", anchor=False)
    if board.metric != "score":
        st.text(f"Value: {title}")
    rows = standing_rows(board)
    show_runs_table(rows, "leaderboard", number_columns(rows, board))


def _show_passes(standings: Sequence[LeaderboardRow]) -> None:
    tries = [str(k) for k in range(1, max(len(each.passes) for each in standings) + 1)]
    if not tries:
        return
    st.subheader("Repeated tries", anchor=False)
    st.caption(
        "pass@k: at least one of k tries gets full marks. pass^k: all of them do. Low and high are "
        "the ends of a 95% interval."
    )
    with st.container(width=160):
        k = int(choose("k", "Tries (k)", tries, default=tries[-1]))
    rows = pass_rows(standings, k)
    show_runs_table(rows, "passes", number_columns(rows))


def _show_costs(standings: Sequence[LeaderboardRow]) -> None:
    st.subheader("Cost against score", anchor=False)
    priced = [each for each in standings if each.answer_cost_usd is not None]
    if not any(each.answer_cost_usd for each in priced):
        st.caption(
            "These runs were free, or their cost is unknown. `benchledger run` records the cost "
            "of a model that has a price."
        )
        return
    show_runs_chart(cost_chart(priced), "costs")
    unknown = len(standings) - len(priced)
    st.caption(
        f"Up and to the left is better, and a ring marks the unbeaten. {UNBEATEN}"
        + (f" Models without a known cost, and not drawn: {unknown}." if unknown else "")
    )


def _show_left_out(board: Leaderboard) -> None:
    if board.left_out:
        st.subheader("Left out", anchor=False)
        rows = [(each.model, each.reason, each.run) for each in board.left_out]
        show_runs_table(pd.DataFrame(rows, columns=["Model", "Because", "Run"]), "left-out")
