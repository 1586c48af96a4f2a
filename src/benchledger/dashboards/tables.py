"""Shows tables, each with a CSV download. A cell's text is never read as markup."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.domain.markup import spreadsheet_safe


def show_table(
    rows: pd.DataFrame,
    name: str,
    columns: Mapping[str, Any] | None = None,
    *,
    selectable: bool = False,
    tints: Callable[[Any], list[str]] | None = None,
) -> int | None:
    """Show a table with a download button, and return the position of a clicked row, if any.

    `name` is unique on its page. `tints` returns the CSS for each cell of a row.
    """
    state: Any = st.dataframe(
        rows.style.apply(tints, axis="columns").format(na_rep="") if tints else rows,
        hide_index=True,
        placeholder="",
        column_config=columns,
        key=f"table {name}",
        on_select="rerun" if selectable else "ignore",
        selection_mode="single-cell",
    )
    show_download_button(rows, name)
    cells = state.selection.cells if selectable else ()
    return int(cells[0][0]) if cells else None


def show_download_button(rows: pd.DataFrame, name: str) -> None:
    st.download_button(
        "Download CSV",
        partial(as_csv, rows),
        f"{name}.csv",
        "text/csv",
        key=f"download {name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def as_csv(rows: pd.DataFrame) -> bytes:
    """Encode `rows` as CSV, with ' before any text that a spreadsheet would run as a formula."""

    def safe(cell: Any) -> Any:
        return spreadsheet_safe(cell) if isinstance(cell, str) else cell

    return rows.map(safe).rename(columns=safe).to_csv(index=False).encode("utf-8-sig")
