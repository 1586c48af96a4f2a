"""One item over all runs of its benchmark: has it always failed, and for every model?"""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import outcome
from benchledger.dashboards.navigation import go
from benchledger.dashboards.picking import excerpt
from benchledger.dashboards.run.charts import history_chart
from benchledger.dashboards.run_charts import scrolling
from benchledger.dashboards.tables import show_table
from benchledger.domain.hashing import short
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.queries.answers import Appearance, item_history
from benchledger.storage.store import Reader

_COLUMNS = {"Score": st.column_config.NumberColumn(format="%.2f")}


def show_history(source: Reader, run: Run, entry: ItemEntry, runs: Sequence[Run]) -> None:
    st.subheader("This item in every run", anchor=False)
    history = item_history(source, entry, runs)[::-1]
    if len(history) == 1:
        st.caption("No other run has it. `benchledger run` makes one.")
        return
    right = sum(each.score == 1 for each in history)
    st.caption(
        f"Full marks in {right:,} of {len(history):,} runs. The ring is this run. "
        "Click a mark or a row to read that answer."
    )
    rows = pd.DataFrame(map(_row, history)).dropna(axis="columns", how="all")
    models = list(dict.fromkeys([run.model, *rows["Model"]]))
    chart = history_chart(rows.assign(time=[each.run.time for each in history]), run.run, models)
    # A selection lasts as long as its key, and must not follow the reader to the next run.
    name = f"history-{run.run}-{short(entry.hash)}"
    with scrolling(len(models)):
        state = st.altair_chart(chart, width="stretch", key=f"chart {name}", on_select="rerun")
    picked = {each["Run"] for each in state.selection.get("picked") or ()}
    if (row := show_table(rows, name, _COLUMNS, selectable=True)) is not None:
        picked.add(history[row].run.run)
    for each in history:
        if each.run.run in picked - {run.run}:
            go("run", run=each.run.run, item=each.item)


def _row(each: Appearance) -> dict[str, object]:
    run = each.run
    notes = [each.differs, run.trial and "trial", run.derived_from and "rescored"]
    return {
        "Time (UTC)": f"{run.time:%Y-%m-%d %H:%M}",
        "Model": run.model,
        "Model version": short(run.model_version),
        "Outcome": "no score" if each.score is None else outcome(each.score),
        "Score": each.score,
        "Answer": excerpt(each.answer),
        "Notes": ", ".join(note for note in notes if note) or None,
        "Run": run.run,
    }
