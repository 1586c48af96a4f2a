"""Lists a run's items, with filters and a search."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import outcome, show_text
from benchledger.dashboards.history import current_visit
from benchledger.dashboards.navigation import (
    bind_to_url,
    choose,
    choose_item,
    excerpt,
    in_words,
    scroll_to,
)
from benchledger.dashboards.tables import Abridged, results_of
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.runs import Run
from benchledger.queries.confusions import ConfusionMatrix, count_confusions
from benchledger.queries.run_items import (
    GRADES,
    STATES,
    RunItem,
    count_errors,
    read_previews,
    read_run_items,
    search_items,
)
from benchledger.storage.store import Reader, head

_PAGE_SIZE = 1000
_MOST_ERRORS = 3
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
    "Error": st.column_config.TextColumn(width=360),
    "Question": st.column_config.TextColumn(width=280),
    "Reference": st.column_config.TextColumn(width=130),
    "Answer": st.column_config.TextColumn(width=240),
    "Extracted": st.column_config.TextColumn(width=110),
}


class _Filter(NamedTuple):
    label: str
    names_of: Callable[[RunItem], Iterable[str]]
    """Lists the choices under which an item passes."""
    describe: Callable[[str], str] = str
    outcomes: Collection[str] = ()
    """The choices that any run has, which the URL's `outcome` can make too."""


def read_items_and_matrix(source: Reader, run: Run) -> tuple[list[RunItem], ConfusionMatrix | None]:
    return _read_cached(source, head(source).hash, run.run, run)


@st.cache_resource(max_entries=2, show_spinner=False)
def _read_cached(
    _source: Reader, state: str, run: str, _run: Run
) -> tuple[list[RunItem], ConfusionMatrix | None]:
    """Cached by the ledger's `state`, because every click reruns the page."""
    items = read_run_items(_source, _run)
    results = ((item.entry, result) for item in items for result in item.results)
    return items, count_confusions(_source, _run, results)


def choose_from_run(
    source: Reader, run: Run, all_items: Sequence[RunItem], matrix: ConfusionMatrix | None
) -> RunItem | None:
    """Show the run's items with filters, and return the chosen one, or None if none passes them."""
    with st.container():
        scroll_to("outcome")
        scroll_to("confusion")
        st.subheader("Items", anchor=False)
        items, choices = _filter_items(source, all_items, matrix)
        if choices["state"] == "error":
            _show_errors(source, items)
        if not items:
            st.caption("No item passes these filters.")
            return None
        view = [str(current_visit().number), run.run, *choices.values()]
        listed, order = _keep_places(view, items, all_items)
        with st.container(horizontal=True, vertical_alignment="center"):
            _describe_list(run, items, listed, len(all_items))
        number, page = _choose_page(listed)
    ids = None if len(items) == len(all_items) else [item.entry.id for item in items]
    cells = _item_rows(source, page)
    if choices["state"] == "error" and "Error" in cells:
        cells.insert(1, "Error", cells.pop("Error"))
    rows = Abridged(cells, results_of({run.run: ids}), len(items))
    # Under one name, a table of other rows would keep its selected cell, and miss a click on it.
    name = f"results-{run.run}-{short(text_hash(f'{order} {number}'))}"
    chosen = choose_item(rows, name, _COLUMNS)
    return next(item for item in page if item.entry.id == chosen)


def _filter_items(
    source: Reader, all_items: Sequence[RunItem], matrix: ConfusionMatrix | None
) -> tuple[Sequence[RunItem], dict[str, str]]:
    """Show the filters. Return the items that pass, and each filter's choice by its parameter."""
    filters = {
        "state": _Filter("State", lambda item: item.states, in_words, STATES),
        "score": _Filter("Score", lambda item: item.grades, in_words, GRADES),
        "category": _Filter("Category", lambda item: filter(None, [item.entry.category])),
        "failure_mode": _Filter("Failure mode", lambda item: item.failure_modes, in_words),
    }
    if matrix or "confusion" in st.query_params:
        filters["confusion"] = _filter_by_cell(matrix)
    items, choices = all_items, {}
    with st.container(horizontal=True):
        for key, each in filters.items():
            with st.container(width=330 if key == "confusion" else 170):
                choices[key] = _choose_name(key, each, all_items)
            if choices[key]:
                items = [item for item in items if choices[key] in each.names_of(item)]
        choices["search"] = words = _search_box()
    if (asked := st.query_params.get("outcome")) and asked not in STATES + GRADES:
        st.text(f"The link's outcome is not here: {asked}")
    return list(search_items(source, items, words)) if words.strip() else items, choices


def _filter_by_cell(matrix: ConfusionMatrix | None) -> _Filter:
    cells = defaultdict(set)
    for cell, ids in matrix.items.items() if matrix else ():
        for item in ids:
            cells[item].add(str(cell))
    return _Filter(
        "Expected → given",
        lambda item: cells[item.entry.id],
        lambda name: f"{name} unreadable" if name.endswith("→") else name,
    )


def _choose_name(key: str, each: _Filter, items: Sequence[RunItem]) -> str:
    counts = Counter(name for item in items for name in each.names_of(item))
    default, clears = None, [*_POSITION_KEYS]
    if st.query_params.get("outcome") in each.outcomes:
        default, clears = st.query_params["outcome"], [*clears, "outcome"]
    # A link to the errors of a run that has none lists nothing, rather than every item.
    linked = [name for name in each.outcomes if name in (default, st.query_params.get(key))]
    titles = {"": "Any"} | {
        name: f"{each.describe(name)} ({counts[name]:,})" for name in sorted({*counts, *linked})
    }
    return choose(
        key, each.label, list(titles), default=default, describe=titles.__getitem__, clears=clears
    )


def _search_box() -> str:
    st.session_state["search"] = st.query_params.get("search", "")
    hint = "Id, question, reference or answer"
    on_change = bind_to_url("search", _POSITION_KEYS)
    return st.text_input("Search", key="search", placeholder=hint, on_change=on_change)


def _show_errors(source: Reader, items: Sequence[RunItem]) -> None:
    errors = count_errors(source, items)
    for text, count in errors[:_MOST_ERRORS]:
        show_text(f"The error of {format_count(count, 'answer')}", text)
    if others := sum(count for _, count in errors[_MOST_ERRORS:]):
        st.caption(f"The table below leads to the text of {others:,} more.")


def _keep_places(
    view: Sequence[str], items: Sequence[RunItem], all_items: Sequence[RunItem]
) -> tuple[list[RunItem], str]:
    """Return the items in the order in which the reader first saw them, and that order's name.

    A table knows its scroll position and selection by row number, so the results of a live run must
    move no row. An item that comes to pass the filters goes last, and one that ceases to stays.
    """
    ids = [item.entry.id for item in items]
    held_view, order, held = st.session_state.get("item order", (None, "", []))
    if held_view != view:
        order, held = text_hash("\n".join([*view, *ids])), []
    held = list(dict.fromkeys([*held, *ids]))
    st.session_state["item order"] = view, order, held
    by_id = {item.entry.id: item for item in all_items}
    return [by_id[each] for each in held], order


def _describe_list(
    run: Run, items: Sequence[RunItem], listed: Sequence[RunItem], total: int
) -> None:
    count = f"{len(items):,} of {format_count(total, 'item')}"
    repeats = " A row has the mean score and the worst repeat's answer." * (run.repeats > 1)
    if [item.entry.id for item in listed] == [item.entry.id for item in items]:
        then = "" if run.is_unscored else ", then from the lowest score"
        st.caption(f"{count}: errors first{then}.{repeats}")
        return
    gone = len(listed) - len(items)
    stay = f", and {gone:,} that the filters no longer pass" * bool(gone)
    # At the right, the table's toolbar would cover the button.
    st.button("Sort again", on_click=lambda: st.session_state.pop("item order", None))
    st.caption(f"{count}{stay}. Rows have kept their places while results arrived.{repeats}")


def _choose_page(items: Sequence[RunItem]) -> tuple[int, Sequence[RunItem]]:
    """Return the number and the items of one page, and show a select box if there are several.

    The page follows the item that the URL names.
    """
    if len(items) <= _PAGE_SIZE:
        return 1, items
    spans = {
        str(number): f"{start + 1:,} to {min(start + _PAGE_SIZE, len(items)):,}"
        for number, start in enumerate(range(0, len(items), _PAGE_SIZE), 1)
    }
    asked = st.query_params.get("item")
    for position, item in enumerate(items):
        if item.entry.id == asked:
            st.query_params["page"] = str(position // _PAGE_SIZE + 1)
    with st.container(width=220):
        page = int(
            choose(
                "page", "Rows", list(spans), describe=spans.__getitem__, clears=_POSITION_KEYS[1:]
            )
        )
    return page, items[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]


def _item_rows(source: Reader, items: Sequence[RunItem]) -> pd.DataFrame:
    rows = (
        {
            "Item": item.entry.id,
            "Outcome": _mark(item),
            "Score": item.score,
            "Question": excerpt(preview.question),
            "Reference": excerpt(preview.reference),
            "Answer": excerpt(preview.answer),
            "Extracted": excerpt(preview.extracted),
            "Error": excerpt(preview.error),
            "Failure mode": ", ".join(map(in_words, item.failure_modes)) or None,
            "Category": item.entry.category,
        }
        for item, preview in zip(items, read_previews(source, items), strict=True)
    )
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _mark(item: RunItem) -> str:
    if "pending" in item.states:
        return "… pending"
    return _MARKS["error" if item.has_failed else outcome(item.score)]
