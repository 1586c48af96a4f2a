"""A run's items, to filter, search and choose from."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import outcome
from benchledger.dashboards.picking import choose_item, excerpt, in_words
from benchledger.dashboards.selection import choose
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.runs import Run
from benchledger.queries.run_items import (
    SCORES,
    STATES,
    RunItem,
    read_previews,
    read_run_items,
    search_items,
)
from benchledger.storage.store import Reader, head

_PAGE = 1000
_PLACE = ("page", "item", "repeat")
_MARKS = {
    "right": "✓ right",
    "partial": "◐ partial",
    "wrong": "✗ wrong",
    "error": "! error",
    "unscored": "… pending",
}
_COLUMNS = {
    "Score": st.column_config.NumberColumn(format="%.2f"),
    "Question": st.column_config.TextColumn(width=320),
    "Reference": st.column_config.TextColumn(width=130),
    "Answer": st.column_config.TextColumn(width=260),
}
_Labels = Callable[[RunItem], Iterable[str]]


def choose_from_run(source: Reader, run: Run) -> RunItem | None:
    """None if no item passes the filters."""
    st.subheader("Items", anchor=False)
    every = _read(source, head(source).hash, run.run, run)
    items = _filtered(source, every)
    if not items:
        st.caption("No item passes these filters.")
        return None
    st.caption(f"{len(items):,} of {len(every):,} items: errors first, then from the lowest score.")
    page = _page(items)
    # Under one name, a table with new rows would keep its selected cell, and miss a click on it.
    listed = short(text_hash("\n".join([run.run, *(item.entry.id for item in page)])))
    chosen = choose_item(_rows(source, page), f"items-{listed}", _COLUMNS)
    return next(item for item in page if item.entry.id == chosen)


@st.cache_resource(max_entries=2, show_spinner=False)
def _read(_source: Reader, state: str, run: str, _run: Run) -> list[RunItem]:
    """Kept for one `state` of the ledger, since every click draws the page again."""
    return read_run_items(_source, _run)


def _filtered(source: Reader, every: Sequence[RunItem]) -> Sequence[RunItem]:
    filters: dict[str, tuple[str, _Labels]] = {
        "state": ("State", _passed(STATES)),
        "score": ("Score", _passed(SCORES)),
        "category": ("Category", lambda item: filter(None, [item.entry.category])),
        "failure_mode": ("Failure mode", lambda item: item.failure_modes),
    }
    *columns, last = st.columns([2, 2, 2, 2, 3])
    items = every
    for column, (key, (label, labels_of)) in zip(columns, filters.items(), strict=True):
        with column:
            chosen = _choose_label(key, label, Counter(n for i in every for n in labels_of(i)))
        if chosen:
            items = [item for item in items if chosen in labels_of(item)]
    with last:
        words = _search_box()
    return list(search_items(source, items, words)) if words.strip() else items


def _passed(tests: Mapping[str, Callable[[RunItem], bool]]) -> _Labels:
    return lambda item: [name for name, test in tests.items() if test(item)]


def _choose_label(key: str, label: str, counts: Mapping[str, int]) -> str:
    written = str if key == "category" else in_words
    titles = {"": "Any"} | {name: f"{written(name)} ({counts[name]:,})" for name in sorted(counts)}
    return choose(key, label, list(titles), describe=titles.__getitem__, clears=_PLACE)


def _search_box() -> str:
    def typed() -> None:
        st.query_params["search"] = st.session_state["search"]
        for key in _PLACE:
            st.query_params.pop(key, None)

    st.session_state["search"] = st.query_params.get("search", "")
    hint = "Id, question, reference or answer"
    return st.text_input("Search", key="search", placeholder=hint, on_change=typed)


def _page(items: Sequence[RunItem]) -> Sequence[RunItem]:
    """The one with the item that the URL names, wherever a growing run has moved that."""
    if len(items) <= _PAGE:
        return items
    asked = st.query_params.get("item")
    for position, item in enumerate(items):
        if item.entry.id == asked:
            st.query_params["page"] = str(position // _PAGE + 1)
    spans = {
        str(number): f"{start + 1:,} to {min(start + _PAGE, len(items)):,}"
        for number, start in enumerate(range(0, len(items), _PAGE), 1)
    }
    with st.columns(5)[0]:
        page = int(
            choose("page", "Rows", list(spans), describe=spans.__getitem__, clears=_PLACE[1:])
        )
    return items[(page - 1) * _PAGE : page * _PAGE]


def _rows(source: Reader, items: Sequence[RunItem]) -> pd.DataFrame:
    rows = (
        {
            "Item": item.entry.id,
            "Outcome": _MARKS[outcome(item.score, failed=STATES["error"](item))],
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
