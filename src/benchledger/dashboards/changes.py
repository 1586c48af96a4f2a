"""Shows how a text or a setting differs between two versions or runs."""

from collections.abc import Iterable

import streamlit as st

from benchledger.domain.diffs import Change, diff_lines, fits_one_line


def show_changes(changes: Iterable[Change]) -> None:
    """Show each change as `before → after`, or as a diff if it is long or has line breaks."""
    for change in changes:
        before, after = change.before or "", change.after or ""
        if fits_one_line(before, after):
            st.text(f"{change.field}:  {before or '(none)'}  →  {after or '(none)'}")
            continue
        lines = diff_lines(before, after)
        diff = ("…" if line == "@@" else f"{line[0]} {line[1:]}" for line in lines)
        with st.container(gap="xsmall"):
            st.text(f"{change.field}:")
            st.code(
                "\n".join(diff) or "Only spaces or line breaks differ.", "diff", wrap_lines=True
            )
