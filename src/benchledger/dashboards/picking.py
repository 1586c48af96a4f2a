"""Choosing a run, and one of its items."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.dashboards.selection import choose
from benchledger.dashboards.tables import show_table
from benchledger.domain.errors import InputError
from benchledger.domain.runs import Run
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader

_EXCERPT = 200


def asked_run(source: Reader, key: str) -> str | None:
    """A link may name a run as a command does: by a prefix, or as BENCHMARK:MODEL."""
    with suppress(InputError):
        st.query_params[key] = find_run(source, st.query_params.get(key, "")).run
    return st.query_params.get(key)


def choose_run(
    source: Reader,
    key: str,
    runs: Sequence[Run],
    *,
    default: str | None = None,
    clears: Collection[str] = (),
) -> Run:
    """`runs` are oldest first. Without a `default`, the latest that is no trial."""
    asked_run(source, key)
    by_id = {run.run: run for run in reversed(runs)}
    default = default or next((run.run for run in by_id.values() if not run.trial), None)
    titles = {run.run: _title(run) for run in runs}
    chosen = choose(
        key, key.title(), list(by_id), default=default, describe=titles.__getitem__, clears=clears
    )
    return by_id[chosen]


def choose_item(
    rows: pd.DataFrame, name: str, columns: Mapping[str, Any], key: str = "item"
) -> str:
    """The id in the column Item of a row that is clicked or picked, at first the first."""
    clicked = show_table(rows, name, columns, selectable=True)
    # A table keeps its selection, which must not undo a later choice in the box or in the URL.
    if clicked is not None and clicked != st.session_state.get(f"clicked {name}"):
        st.query_params[key] = rows["Item"].iloc[min(clicked, len(rows) - 1)]
        st.query_params.pop("repeat", None)
    st.session_state[f"clicked {name}"] = clicked
    questions = dict(zip(rows["Item"], rows.get("Question", rows["Item"]), strict=True))
    titles = {
        item: f"{item} · {question}" if isinstance(question, str) and question != item else item
        for item, question in questions.items()
    }
    return choose(
        key, "Item (or click a row)", list(titles), describe=titles.__getitem__, clears=["repeat"]
    )


def excerpt(text: str | None) -> str | None:
    """Enough for a table's cell."""
    if text is None:
        return None
    return " ".join(text[:_EXCERPT].split()) + ("…" if len(text) > _EXCERPT else "")


def in_words(name: str) -> str:
    """For a name such as `wrong_tool`."""
    return name.replace("_", " ")


def _title(run: Run) -> str:
    parts = [
        f"{run.benchmark}:{run.model}",
        f"{run.time:%Y-%m-%d %H:%M}",
        "no score" if run.score is None else f"{run.score:.1%}",
        run.status != "complete" and run.status,
        run.trial and "trial",
        run.derived_from and "rescored",
        run.run,
    ]
    return " · ".join(part for part in parts if part)
