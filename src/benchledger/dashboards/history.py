"""Keeps the browser's history to one entry for each step that the visitor takes.

Streamlit adds an entry for every write to the URL: for each default that a page fills in, and for a
link's parameters, which it first puts on the page that is being left. `history.js` has those writes
replace the current entry, unless they follow a choice or a click on a link.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_SIGNAL = "_step"
_Address = tuple[str, dict[str, list[str]]]


@dataclass
class Visit:
    """The stay on a view that a link, Back or Forward led to."""

    number: int = 0
    named: frozenset[str] = frozenset()
    """The parameters that the link had, before any default was filled in."""
    address: _Address | None = None
    """Where the last drawing or choice left the URL. Any other URL is a new visit."""
    tables: set[str] = field(default_factory=set)


def current_visit() -> Visit:
    visit: Visit = st.session_state.setdefault("visit", Visit())
    return visit


def script_is_ready() -> bool:
    """Load `history.js`, and return whether it runs. No page may write to the URL before it does.

    The script asks for a rerun once it is loaded.
    """
    mount = st.components.v2.component("history", js=_SCRIPT)
    ready = st.session_state.get("script is ready", False)
    data = {"signal": _SIGNAL, "ready": ready, "visit": current_visit().number}
    answer = mount(key="history", data=data, on_loaded_change=lambda: None)
    # Without a browser there is no URL, and no history to keep.
    st.session_state["script is ready"] = ready = ready or answer.loaded or not st.context.url
    return bool(ready)


@contextmanager
def visiting(page: str) -> Iterator[None]:
    """Draw `page` in the block, as a new visit if the URL has changed from outside."""
    visit = current_visit()
    if visit.address != (page, _parameters()):
        visit.number += 1
        visit.named = frozenset(st.query_params)
        forget_selections()
    visit.address = page, _parameters()
    try:
        yield
    finally:
        visit.address = visit.address and (page, _parameters())
        visit.tables |= {str(key) for key in st.session_state if str(key).startswith("table ")}


def _start_step() -> None:
    """Have the next change of the URL add an entry, so that Back returns to the present view."""
    # Only the URL reaches the script in order with the writes that follow.
    st.query_params[_SIGNAL] = ""
    del st.query_params[_SIGNAL]


def leave() -> None:
    """Start a step to a new visit, though it may be of the same page."""
    _start_step()
    current_visit().address = None


@contextmanager
def choosing() -> Iterator[None]:
    """Make the block's changes of the URL one step, within the same visit."""
    _start_step()
    yield
    visit = current_visit()
    visit.address = visit.address and (visit.address[0], _parameters())


def forget_selections() -> None:
    """Unselect cells, which would act as clicks again. Call it before any table is drawn."""
    tables = current_visit().tables
    while tables:
        st.session_state[tables.pop()] = {"selection": {"cells": []}}


def _parameters() -> dict[str, list[str]]:
    return {key: values for key in st.query_params if (values := st.query_params.get_all(key))}
