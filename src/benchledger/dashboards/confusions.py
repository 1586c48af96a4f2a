"""Shows a confusion matrix, in which each count links to its items on the run page."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.tables import show_download_button
from benchledger.domain.errors import format_count
from benchledger.queries.confusions import ConfusionMatrix, MatrixCell

_MOST_IN_VIEW = 8
"""A matrix of more classes is too wide to take in, so its commonest mistakes are listed first."""
_MOST_DRAWN = 150
_MOST_MISTAKES = 10


def show_confusions(matrix: ConfusionMatrix, name: str = "confusions") -> None:
    """Show the matrix under the caller's heading. `name` is unique on its page."""
    st.caption(_describe_counts(matrix))
    if not matrix.items:
        return
    classes = matrix.classes
    values = {"matrix": matrix, "totals": matrix.expected_totals()}
    if len(classes) <= _MOST_IN_VIEW:
        _show_matrix(matrix)
    else:
        show_template("mistakes", **values, mistakes=matrix.mistakes(), most=_MOST_MISTAKES)
        if len(classes) > _MOST_DRAWN:
            st.caption(f"{len(classes):,} classes are too many to draw. The download has them all.")
        else:
            with st.expander(f"The matrix of all {len(classes)} classes"):
                _show_matrix(matrix)
    rows = [(*cell, len(matrix.items[cell])) for cell in sorted(matrix.items, key=str)]
    show_download_button(pd.DataFrame(rows, columns=["Expected", "Given", "Answers"]), name)


def _describe_counts(matrix: ConfusionMatrix) -> str:
    counted = sum(map(len, matrix.items.values()))
    sentences = [f"Counts {format_count(counted, 'answer')}. Click a count to list its items."]
    if matrix.unscored:
        sentences.append(f"It leaves out {matrix.unscored:,} that failed or are still to come.")
    if matrix.unknown:
        sentences.append(f"It leaves out {matrix.unknown:,} whose classes were not recorded.")
    return " ".join(sentences)


def _show_matrix(matrix: ConfusionMatrix) -> None:
    totals = matrix.expected_totals()
    # Unreadable answers come first, where a wide matrix cannot scroll them out of sight.
    given = [None] * any(cell.given is None for cell in matrix.items) + [*matrix.classes]
    rows = {name: [MatrixCell(name, each) for each in given] for name in sorted(totals)}
    upright = len(given) > 4 or sum(len(each or "unreadable") for each in given) > 28
    show_template(
        "confusions", matrix=matrix, totals=totals, given=given, rows=rows, upright=upright
    )
