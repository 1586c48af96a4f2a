"""Shows how a text or a setting differs between two versions or runs."""

from collections.abc import Iterable
from difflib import unified_diff

import streamlit as st

from benchledger.queries.versions import Change

# A change of fewer characters, before and after together, is shown on one line.
_ONE_LINE = 100


def show_changes(changes: Iterable[Change]) -> None:
    """Show each change as `before → after`, or as a diff if it is long or has line breaks."""
    for change in changes:
        before, after = change.before or "", change.after or ""
        if len(before + after) < _ONE_LINE and "\n" not in before + after:
            st.text(f"{change.field}:  {before or '(none)'}  →  {after or '(none)'}")
            continue
        lines = list(unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm=""))[3:]
        st.text(f"{change.field}:")
        diff = ("…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)
        st.code("\n".join(diff) or "Only the line endings differ.", "diff", wrap_lines=True)
