"""Lays out the parts that many pages have, so that they can be read at any width."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st

from benchledger.domain.markup import Page, page_url
from benchledger.formats.html_templates import load_templates

_TEMPLATES = load_templates(__package__)
_STYLE = Path(__file__).with_suffix(".css")


def apply_style() -> None:
    """Adapt Streamlit's own elements to long names and narrow screens."""
    st.html(_STYLE)


def show_figures(figures: Mapping[str, object], meanings: Mapping[str, str] | None = None) -> None:
    """Show headline figures, each as wide as its text, on as many lines as they need.

    The labels, the values and their `meanings` are read as Markdown.
    """
    with st.container(horizontal=True):
        for label, value in figures.items():
            meaning = (meanings or {}).get(label)
            st.metric(label, str(value), help=meaning, border=True, width="content")


def show_template(name: str, **values: Any) -> None:
    """Show `templates/NAME.html`, in which every value is escaped and `href` links to a page."""
    st.html(_TEMPLATES.get_template(f"{name}.html").render(href=_href, **values))


def _href(page: Page, **parameters: str | list[str]) -> str:
    return page_url(".", page, **parameters)
