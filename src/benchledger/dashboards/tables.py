"""Shows tables, each with a CSV download. A cell's text is never read as markup."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from io import BytesIO
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.dashboards.ledger import open_snapshot
from benchledger.domain.markup import spreadsheet_safe
from benchledger.formats.result_files import ResultWriter
from benchledger.queries.result_rows import ResultRows
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader

Download = Callable[[Reader], pd.DataFrame | ResultRows]
"""Reads a download's rows when it is asked for. The page's snapshot is closed by then, so it is
given a new one."""


class Abridged(pd.DataFrame):
    """Rows to show in place of a whole table, which may have more rows, columns or text.

    `download` reads the whole. `total` is its number of such rows, if some are not shown.
    """

    _metadata = ["download", "total"]  # noqa: RUF012

    def __init__(self, rows: pd.DataFrame, download: Download, total: int | None = None) -> None:
        super().__init__(rows)  # type: ignore[call-arg]
        self.download, self.total = download, total or len(rows)


def results_of(items: Mapping[str, Collection[str] | None]) -> Download:
    """Return a download like the file of `benchledger results`, of these items of each run.

    The keys are the ids of runs. None stands for all of a run's items.
    """
    return lambda source: ResultRows(source, [find_run(source, run) for run in items], items)


def show_table(
    rows: pd.DataFrame,
    name: str,
    columns: Mapping[str, Any] | None = None,
    *,
    selectable: bool = False,
) -> int | None:
    """Show a table with a download button, and return the position of a clicked row, if any.

    `name` is unique on its page. The download holds the cells, unless `rows` are `Abridged`.
    """
    state: Any = st.dataframe(
        pd.DataFrame(rows),
        hide_index=True,
        placeholder="",
        column_config=columns,
        key=f"table {name}",
        on_select="rerun" if selectable else "ignore",
        selection_mode="single-cell",
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        show_download_button(rows.download if isinstance(rows, Abridged) else rows, name)
        if isinstance(rows, Abridged) and rows.total > len(rows):
            st.caption(f"The table shows {len(rows):,} of {rows.total:,}. The download has all.")
    cells = state.selection.cells if selectable else ()
    return int(cells[0][0]) if cells else None


def show_download_button(
    rows: pd.DataFrame | Download, name: str, label: str = "Download CSV"
) -> None:
    """Show a button that makes the file NAME.csv when it is pressed."""
    st.download_button(
        label,
        partial(as_csv, rows) if isinstance(rows, pd.DataFrame) else partial(read_csv, rows),
        f"{name}.csv",
        "text/csv",
        key=f"download {name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def read_csv(download: Download) -> bytes:
    """Read a download from the ledger as it is now, so that a later redaction is honoured."""
    with open_snapshot() as (_, source):
        rows = download(source)
        if isinstance(rows, pd.DataFrame):
            return as_csv(rows)
        file = BytesIO()
        ResultWriter(rows).write(file, "csv")
        return file.getvalue()


def as_csv(rows: pd.DataFrame) -> bytes:
    """Encode `rows` as CSV, with ' before any text that a spreadsheet would run as a formula."""

    def safe(cell: Any) -> Any:
        return spreadsheet_safe(cell) if isinstance(cell, str) else cell

    # Only the terminator's characters get a cell quoted, and a bare \r would start a new row.
    text = rows.map(safe).rename(columns=safe).to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig")
