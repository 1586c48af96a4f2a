"""Shows the evidence for one check of an audit: its figures, and the items or answers at fault."""

from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.navigation import in_words
from benchledger.dashboards.tables import show_download_button, show_table
from benchledger.domain.audits import Check
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import format_count
from benchledger.quality.evidence import Exhibit, items_at_fault, read_exhibits
from benchledger.storage.store import Reader, head

_ITEMS_SHOWN, _EXHIBITS_SHOWN, _LONGEST_TEXT = 10, 30, 2000


def show_evidence(source: Reader, version: BenchmarkVersion, check: Check) -> None:
    figures = {"value": check.value, "interval": check.interval, **check.parts}
    known = {name: value for name, value in figures.items() if value is not None}
    if check.interval or check.parts:  # The finding gives a value that stands alone.
        st.text(" · ".join(f"{in_words(name)}: {_rounded(n)}" for name, n in known.items()))
    if summary := [row for row in check.evidence if "item" not in row]:
        rows = pd.DataFrame(summary).map(_rounded_cell).rename(columns=_title)
        show_table(rows, f"{check.name}-evidence")
    if items := items_at_fault(check):
        exhibits = _first_exhibits(
            source, head(source).hash, str(version), check.name, version, check
        )
        shown = exhibits[:_EXHIBITS_SHOWN]
        show_template("exhibits", exhibits=map(_for_display, shown))
        with st.container(horizontal=True, vertical_alignment="center"):
            show_download_button(partial(_all_rows, version, check), f"{check.name}-items")
            if len(items) > _ITEMS_SHOWN or len(exhibits) > len(shown):
                count = format_count(len(items), "item")
                st.caption(f"These are the first. The download has all {count}.")


@st.cache_resource(max_entries=64, show_spinner=False)
def _first_exhibits(
    _source: Reader,
    state: str,
    reference: str,
    name: str,
    _version: BenchmarkVersion,
    _check: Check,
) -> list[Exhibit]:
    """Read a check's first exhibits, cached by ledger `state` because disputes read every run."""
    return read_exhibits(_source, _version, _check, items_at_fault(_check)[:_ITEMS_SHOWN])


def _all_rows(version: BenchmarkVersion, check: Check, source: Reader) -> pd.DataFrame:
    rows = pd.DataFrame(
        {"item": each.item, "run": each.run, **each.facts, **each.texts}
        for each in read_exhibits(source, version, check, items_at_fault(check))
    )
    return rows.dropna(axis="columns", how="all").rename(columns=_title)


def _for_display(exhibit: Exhibit) -> Exhibit:
    return exhibit._replace(
        facts={_title(name): _rounded(value) for name, value in exhibit.facts.items()},
        texts={
            _title(name): text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT) or "(empty)"
            for name, text in exhibit.texts.items()
            if text is not None
        },
    )


def _title(name: str) -> str:
    """Turn a key into a heading. One with spaces holds the name of a person or a model."""
    return name[:1].upper() + (name if " " in name else in_words(name))[1:]


def _rounded_cell(value: Any) -> Any:
    """Round a table's cell, leaving a number a number so that its column sorts."""
    if isinstance(value, list):
        return _rounded(value)
    return round(value, 3) if isinstance(value, float) else value


def _rounded(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " to ".join(map(_rounded, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "none" if value is None else str(value)
