"""Going from one page to another. All that a view shows follows from its URL's parameters."""

from typing import NoReturn

import streamlit as st

from benchledger.domain.markup import Page


def remember(pages: dict[Page, st.Page]) -> None:
    st.session_state["pages"] = pages


def go(page: Page, **parameters: str | list[str]) -> NoReturn:
    st.switch_page(st.session_state["pages"][page], query_params=parameters)


def link(label: str, page: Page, **parameters: str | list[str]) -> None:
    """`label` is read as Markdown, so it must hold no user's text."""
    st.page_link(st.session_state["pages"][page], label=label, query_params=parameters)
