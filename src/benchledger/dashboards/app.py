"""Draws the frame around every page: navigation, login, errors, and a refresh on new events."""

from functools import partial
from importlib import import_module
from types import ModuleType
from typing import get_args

import streamlit as st

from benchledger.dashboards.access import Access
from benchledger.dashboards.history import visiting
from benchledger.dashboards.layout import apply_style
from benchledger.dashboards.ledger import show_empty_ledger, show_error
from benchledger.dashboards.login import check_login
from benchledger.dashboards.navigation import register_pages
from benchledger.dashboards.refresh import note_ledger_state
from benchledger.domain.errors import BenchledgerError, MissingLedgerError
from benchledger.domain.markup import Page

_WORDMARK = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 190 32" fill="#1f83c4">
<path d="M2 16h6v10H2zM11 6h6v20h-6zM20 11h6v15h-6z"/>
<text x="34" y="24" font-family="sans-serif" font-size="21" font-weight="700">benchledger</text>
</svg>"""


def main(home: Page = "overview", access: Access | None = None) -> None:
    st.set_page_config(page_title="benchledger", page_icon="📈", layout="wide")
    st.logo(_WORDMARK, size="large")
    apply_style()
    pages = {
        name: st.Page(partial(_show, name), title=name.title(), url_path=name, default=name == home)
        for name in get_args(Page)
    }
    register_pages(pages)
    page = st.navigation(list(pages.values()), position="top")
    if not check_login(access or Access()):
        return
    with visiting(page.title):
        _draw(page)


def _draw(page: st.Page) -> None:
    note_ledger_state()
    st.header(page.title, anchor=False)
    try:
        page.run()
    except MissingLedgerError:
        show_empty_ledger()
    except BenchledgerError as error:
        show_error(error)


def load_pages() -> None:
    """Import every page, so that the first visitor does not wait for pandas, Altair and SciPy."""
    for name in get_args(Page):
        _import_page(name)


def _import_page(name: Page) -> ModuleType:
    return import_module(f"benchledger.dashboards.{name}")


def _show(name: Page) -> None:
    _import_page(name).show()
