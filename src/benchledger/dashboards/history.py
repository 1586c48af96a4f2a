"""Keeps the browser's history to one entry for each step that the visitor takes.

Streamlit adds an entry for every write to the URL: for each default that a page fills in, and for a
link's parameters, which it first puts on the page that is being left. `history.js` has those writes
replace the current entry, unless they follow a choice or a click on a link.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import streamlit as st

_SIGNAL = "_step"  # As in history.js.
_Address = tuple[str, dict[str, list[str]]]


@dataclass
class Visit:
    """The stay on a view that a link, Back or Forward led to."""

    number: int = 0
    named: frozenset[str] = frozenset()
    """The parameters that the link had, before any default was filled in."""
    address: _Address | None = None
    """Where the last drawing or choice left the URL. Any other URL is a new visit."""
    defaults: dict[str, str] = field(default_factory=dict)
    """The defaults that are shown but not in the URL, which a redraw must not change."""
    tables: set[str] = field(default_factory=set)


def current_visit() -> Visit:
    visit: Visit = st.session_state.setdefault("visit", Visit())
    return visit


@contextmanager
def visiting(page: str) -> Iterator[None]:
    """Draw `page` in the block, as a new visit if the URL has changed from outside."""
    visit = current_visit()
    if visit.address != (page, _parameters()):
        visit.number += 1
        visit.named = frozenset(key for key, value in st.query_params.items() if value)
        visit.defaults.clear()
        forget_selections()
    visit.address = page, _parameters()
    st.html(f'<div data-visit="{visit.number}"></div>')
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
    visit.defaults.clear()
    visit.address = visit.address and (visit.address[0], _parameters())


def forget_selections() -> None:
    """Unselect cells, which would act as clicks again. Call it before any table is drawn."""
    tables = current_visit().tables
    while tables:
        st.session_state[tables.pop()] = {"selection": {"cells": []}}


def _parameters() -> dict[str, list[str]]:
    return {key: values for key in st.query_params if (values := st.query_params.get_all(key))}
