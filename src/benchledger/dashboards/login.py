"""Shows who is logged in above every page. `login_guard` has already decided who may enter."""

from typing import NamedTuple
from urllib.parse import unquote

import streamlit as st

from benchledger.dashboards.access import VISITOR, Access


class Visitor(NamedTuple):
    name: str | None
    """None where there is no login."""
    may_write: bool


def check_login(access: Access) -> bool:
    """Return whether the visitor may see the page, and show a login button if not."""
    name = None
    if access.login:
        if not (name := unquote(str(st.user.get(VISITOR) or ""))):  # `st.logout` empties it.
            st.info("Log in to see this dashboard.")
            st.button("Log in", on_click=st.login, type="primary")
            return False
        _show_account(name)
    elif access.exposed:
        can = "read every answer and record labels" if access.writes else "read every answer"
        st.warning(
            f"This dashboard has no login: anyone who reaches it can {can}. "
            "Add `[auth]` to `.streamlit/secrets.toml`."
        )
    st.session_state["visitor"] = Visitor(name, access.writes)
    return True


def _show_account(name: str) -> None:
    row = st.container(
        key="account",  # login.js looks for it.
        horizontal=True,
        horizontal_alignment="right",
        vertical_alignment="center",
    )
    row.text(name)
    row.button("Log out", on_click=st.logout, type="tertiary")


def current_visitor() -> Visitor:
    """Return the visitor whom `check_login` admitted in this session."""
    admitted: Visitor = st.session_state["visitor"]
    return admitted
