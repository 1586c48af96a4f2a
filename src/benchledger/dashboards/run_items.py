"""Shows a run's items with filters and a search, and the prompt, answer and history of one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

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
from benchledger.dashboards.confusions import show_confusions
from benchledger.dashboards.navigation import choose, choose_item, excerpt, go_to_page, in_words
from benchledger.dashboards.tables import Abridged, results_of, show_table
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.runs import Run
from benchledger.queries.answers import REDACTED, ItemInRun, item_history, read_prompt, with_texts
from benchledger.queries.confusions import ConfusionMatrix, count_confusions
from benchledger.queries.run_items import (
    SCORES,
    STATES,
    RunItem,
    group_errors,
    read_previews,
    read_run_items,
    search_items,
)
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import read_items

_PAGE_SIZE = 1000
_POSITION_KEYS = ("page", "item", "repeat")
_MARKS = {
    "right": "✓ right",
    "partial": "◐ partial",
    "wrong": "✗ wrong",
    "error": "! error",
    "unscored": "no score",
}
_COLUMNS = {
    "Score": st.column_config.NumberColumn(format="%.2f"),
    "Question": st.column_config.TextColumn(width=320),
    "Reference": st.column_config.TextColumn(width=130),
    "Answer": st.column_config.TextColumn(width=260),
}
_Labels = Callable[[RunItem], Iterable[str]]
_HISTORY_COLUMNS = {"Score": st.column_config.NumberColumn(format="%.2f")}


def choose_from_run(source: Reader, run: Run) -> RunItem | None:
    """Show the run's items with filters, and return the chosen one, or None if none passes them."""
    all_items = _cached_items(source, head(source).hash, run.run, run)
    results = ((item.entry, result) for item in all_items for result in item.results)
    if matrix := count_confusions(source, run, results):
        st.subheader("Confusion matrix", anchor=False)
        show_confusions(matrix)
    st.subheader("Items", anchor=False)
    items = _filter_items(source, all_items, matrix)
    if not items:
        st.caption("No item passes these filters.")
        return None
    total = format_count(len(all_items), "item")
    then = "" if run.is_unscored else ", then from the lowest score"
    st.caption(f"{len(items):,} of {total}: errors first{then}.")
    if st.query_params.get("state") == "error":
        for group in group_errors(source, items)[:5]:
            show_text(format_count(len(group.items), "answer"), group.text)
    page = _choose_page(items)
    # Under one name, a table with new rows would keep its selected cell, and miss a click on it.
    rows_hash = short(text_hash("\n".join([run.run, *(item.entry.id for item in page)])))
    download = results_of({run.run: [item.entry.id for item in items]})
    rows = Abridged(_item_rows(source, page), download, len(items))
    chosen = choose_item(rows, f"items-{rows_hash}", _COLUMNS)
    return next(item for item in page if item.entry.id == chosen)


@st.cache_resource(max_entries=2, show_spinner=False)
def _cached_items(_source: Reader, state: str, run: str, _run: Run) -> list[RunItem]:
    """Read a run's items, cached by ledger `state` because every click reruns the page."""
    return read_run_items(_source, _run)


def _filter_items(
    source: Reader, all_items: Sequence[RunItem], matrix: ConfusionMatrix | None
) -> Sequence[RunItem]:
    filters: dict[str, tuple[str, _Labels]] = {
        "state": ("State", _labels_from_tests(STATES)),
        "score": ("Score", _labels_from_tests(SCORES)),
        "category": ("Category", lambda item: filter(None, [item.entry.category])),
        "failure_mode": ("Failure mode", lambda item: item.failure_modes),
    }
    if matrix:
        cells = defaultdict(set)
        for cell, ids in matrix.items.items():
            for each in ids:
                cells[each].add(str(cell))
        filters["confusion"] = "Expected → given", lambda item: cells[item.entry.id]
    *columns, last = st.columns([2] * len(filters) + [3])
    items = all_items
    for column, (key, (label, labels_of)) in zip(columns, filters.items(), strict=True):
        with column:
            chosen = _choose_label(key, label, Counter(n for i in all_items for n in labels_of(i)))
        if chosen:
            items = [item for item in items if chosen in labels_of(item)]
    with last:
        words = _search_box()
    return list(search_items(source, items, words)) if words.strip() else items


def _labels_from_tests(tests: Mapping[str, Callable[[RunItem], bool]]) -> _Labels:
    """Return a function that lists the names of the `tests` that an item passes."""
    return lambda item: [name for name, test in tests.items() if test(item)]


def _choose_label(key: str, label: str, counts: Mapping[str, int]) -> str:
    format_name = str if key in ("category", "confusion") else in_words
    titles = {"": "Any"} | {
        name: f"{format_name(name)} ({counts[name]:,})" for name in sorted(counts)
    }
    default = st.query_params.get("outcome") if key == "state" else None
    return choose(
        key,
        label,
        list(titles),
        default=default,
        describe=titles.__getitem__,
        clears=_POSITION_KEYS,
    )


def _search_box() -> str:
    def write_to_url() -> None:
        st.query_params["search"] = st.session_state["search"]
        for key in _POSITION_KEYS:
            st.query_params.pop(key, None)

    st.session_state["search"] = st.query_params.get("search", "")
    hint = "Id, question, reference or answer"
    return st.text_input("Search", key="search", placeholder=hint, on_change=write_to_url)


def _choose_page(items: Sequence[RunItem]) -> Sequence[RunItem]:
    """Return one page of `items`, and show a select box of pages if there are several.

    The page follows the item that the URL names, which may move as a running run gains answers.
    """
    if len(items) <= _PAGE_SIZE:
        return items
    asked = st.query_params.get("item")
    for position, item in enumerate(items):
        if item.entry.id == asked:
            st.query_params["page"] = str(position // _PAGE_SIZE + 1)
    spans = {
        str(number): f"{start + 1:,} to {min(start + _PAGE_SIZE, len(items)):,}"
        for number, start in enumerate(range(0, len(items), _PAGE_SIZE), 1)
    }
    with st.columns(5)[0]:
        page = int(
            choose(
                "page", "Rows", list(spans), describe=spans.__getitem__, clears=_POSITION_KEYS[1:]
            )
        )
    return items[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]


def _item_rows(source: Reader, items: Sequence[RunItem]) -> pd.DataFrame:
    rows = (
        {
            "Item": item.entry.id,
            "Outcome": _mark(item),
            "Score": item.score,
            "Category": item.entry.category,
            "Failure mode": ", ".join(map(in_words, item.failure_modes)) or None,
            "Question": excerpt(preview.question),
            "Reference": excerpt(preview.reference),
            "Answer": excerpt(preview.answer),
        }
        for item, preview in zip(items, read_previews(source, items), strict=True)
    )
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _mark(item: RunItem) -> str:
    if item.is_pending:
        return "… pending"
    return _MARKS[outcome(item.score, failed=STATES["error"](item))]


def show_item(source: Reader, run: Run, item: RunItem) -> None:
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
        _show_repeat(source, run, item)


def _show_prompt(source: Reader, run: Run, item: Item) -> None:
    if messages := read_prompt(source, run, item):
        show_turns(messages)
    else:
        st.caption("The prompt around this question was redacted, or cannot be filled in.")
        show_text("Context", item.context)
        show_text("Question", item.question)
    show_reference(item.target)
    show_json("Rubric", item.rubric)
    if item.tools:
        with st.expander(f"Tools offered: {len(item.tools)}"):
            show_json("Definitions", item.tools)
    if item.difficulty or item.reasoning or item.metadata:
        with st.expander("Notes, which the model never sees"):
            show_text("Difficulty", item.difficulty)
            show_text("Reasoning", item.reasoning)
            show_json("Metadata", item.metadata)


def _show_repeat(source: Reader, run: Run, item: RunItem) -> None:
    """Show the answer of one of the item's repeats, by default the worst."""
    if (result := item.worst) is None:
        if run.status == "running":
            st.caption("Not answered yet.")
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
    show_answer(answer)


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
    # A selection lasts as long as its key, and must not follow the reader to the next run.
    name = f"history-{run.run}-{short(entry.hash)}"
    with scrolling_container(len(models)):
        state = st.altair_chart(chart, width="stretch", key=f"chart {name}", on_select="rerun")
    picked = {each["Run"] for each in state.selection.get("picked") or ()}
    if (row := show_table(rows, name, _HISTORY_COLUMNS, selectable=True)) is not None:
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
