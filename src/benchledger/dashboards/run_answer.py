"""Shows one item of a run: its prompt, its answer, and how every other run did on it."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import (
    outcome,
    show_answer,
    show_json,
    show_reference,
    show_text,
    show_turns,
)
from benchledger.dashboards.charts import history_chart, scrolling_container
from benchledger.dashboards.history import current_visit
from benchledger.dashboards.navigation import choose, excerpt, go_to_page, scroll_to
from benchledger.dashboards.tables import Abridged, results_of, show_table
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.runs import Run
from benchledger.queries.answers import REDACTED, ItemInRun, item_history, read_prompt, with_texts
from benchledger.queries.grounding import read_relevance
from benchledger.queries.liveness import has_died
from benchledger.queries.run_items import RunItem
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

_HISTORY_COLUMNS = {"Score": st.column_config.NumberColumn(format="%.2f")}


def show_item(source: Reader, run: Run, item: RunItem) -> None:
    with st.container():
        # Where the link's item is not in the list, another is shown, and must not pass for it.
        if st.query_params.get("item") == item.entry.id:
            scroll_to("item")
        st.text(f"Item {item.entry.id}")
    prompt_column, answer_column = st.columns(2, border=True)
    with prompt_column:
        st.markdown("**Prompt**")
        if content := read_items(source, [item.entry]).get(item.entry.id):
            _show_prompt(source, run, content)
        elif item.entry.text:
            show_text("Question", REDACTED)
        else:
            st.caption("Only the id was imported. `benchledger run` keeps the questions too.")
    with answer_column:
        st.markdown("**Answer**")
        _show_repeat(source, run, item, content)


def _show_prompt(source: Reader, run: Run, item: Item) -> None:
    if messages := read_prompt(source, run, item):
        show_turns(messages)
    else:
        st.caption("The prompt around this question was redacted, or cannot be filled in.")
        show_text("Context", item.context)
        show_text("Question", item.question)
    show_reference(item.target)
    show_json("Variables", item.variables)
    show_json("References for the scorers", item.references)
    show_json("Rubric", item.rubric)
    if item.tools:
        with st.expander(f"Tools offered: {len(item.tools)}"):
            show_json("Definitions", item.tools)
    if item.difficulty or item.reasoning or item.metadata:
        with st.expander("Notes, which the model never sees"):
            show_text("Difficulty", item.difficulty)
            show_text("Reasoning", item.reasoning)
            show_json("Metadata", item.metadata)


def _show_repeat(source: Reader, run: Run, item: RunItem, content: Item | None) -> None:
    """Show the answer of one of the item's repeats, by default the worst."""
    if (result := item.worst) is None:
        if run.status == "running" and not has_died(source, run):
            st.caption("Not answered yet.")
        elif run.imported or run.derived_from:
            st.caption("The answers that this run was made from lack this one.")
        else:
            st.caption("The run stopped before this item. `benchledger resume` asks it.")
        return
    if len(item.results) > 1:
        repeats = {str(each.repeat + 1): each for each in item.results}
        titles = {
            number: f"{number}: {outcome(each.score, failed=bool(each.error_kind))}"
            for number, each in repeats.items()
        }
        worst = str(result.repeat + 1)
        chosen = choose(
            "repeat", "Repeat", list(titles), default=worst, describe=titles.__getitem__
        )
        result = repeats[chosen]
    [answer] = with_texts(source, [item.entry], [result])
    show_answer(answer, read_relevance(source, run, content, answer) if content else None)


def show_history(source: Reader, run: Run, entry: ItemEntry, runs: Sequence[Run]) -> None:
    """Show an item's outcome in each of `runs` that has it, and open a run that is clicked."""
    st.subheader("This item in every run", anchor=False)
    history = item_history(source, entry, runs)[::-1]
    if len(history) == 1:
        st.caption("No other run has it." + " `benchledger run` makes one." * (not run.sampled))
        return
    right = sum(each.score == 1 for each in history)
    marks = "" if run.is_unscored else f"Full marks in {right:,} of {len(history):,} runs. "
    st.caption(f"{marks}The ring is this run. Click a mark or a row to read that answer.")
    rows = pd.DataFrame(map(_history_row, history)).dropna(axis="columns", how="all")
    models = list(dict.fromkeys([run.model, *rows["Model"]]))
    chart = history_chart(rows.assign(time=[each.run.time for each in history]), run.run, models)
    name = f"history-{run.run}-{short(entry.hash)}"
    # A selection lasts as long as its key, and would open its run again on the next visit.
    key = f"chart {name} {current_visit().number}"
    with scrolling_container(len(models)):
        state = st.altair_chart(chart, width="stretch", key=key, on_select="rerun")
    picked = {each["Run"] for each in state.selection.get("picked") or ()}
    table = Abridged(rows, results_of({each.run.run: [each.item] for each in history}))
    if (row := show_table(table, name, _HISTORY_COLUMNS, selectable=True)) is not None:
        picked.add(history[row].run.run)
    for each in history:
        if each.run.run in picked - {run.run}:
            go_to_page("run", run=each.run.run, item=each.item)


def _history_row(each: ItemInRun) -> dict[str, object]:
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
