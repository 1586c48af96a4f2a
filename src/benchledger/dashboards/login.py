"""Puts Streamlit's OpenID Connect login in front of every page."""

from typing import NamedTuple

import streamlit as st

from benchledger.dashboards.access import Access


class Visitor(NamedTuple):
    name: str | None
    """None where there is no login."""
    may_write: bool


def check_login(access: Access) -> bool:
    """Return whether the visitor may see the page, and show a login button or a refusal if not."""
    name = None
    if access.login:
        claims = st.user.to_dict()
        if not claims.get("is_logged_in"):
            st.info("Log in to see this dashboard.")
            st.button("Log in", on_click=st.login, type="primary")
            return False
        name = str(claims.get("email") or claims.get("name") or claims["sub"])
        with st.container(
            horizontal=True, horizontal_alignment="right", vertical_alignment="center"
        ):
            st.text(name)
            st.button("Log out", on_click=st.logout, type="tertiary")
        if not access.admits(claims):
            st.error("This account has no verified address that `dashboard.allow` lists.")
            return False
    elif access.exposed:
        can = "read every answer and record labels" if access.writes else "read every answer"
        st.warning(
            f"This dashboard has no login: anyone who reaches it can {can}. "
            "Add `[auth]` to `.streamlit/secrets.toml`."
        )
    st.session_state["visitor"] = Visitor(name, access.writes)
    return True


def current_visitor() -> Visitor:
    """Return the visitor whom `check_login` admitted in this session."""
    admitted: Visitor = st.session_state["visitor"]
    return admitted
