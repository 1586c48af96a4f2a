"""The items whose reference is probably wrong, with what the models answered in its place."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_reference, show_text
from benchledger.dashboards.benchmark.analysis import analysis_of
from benchledger.dashboards.benchmark.checks import show_audit_command
from benchledger.dashboards.navigation import go
from benchledger.dashboards.picking import choose_item, excerpt
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.quality.item_analysis import FEWEST_MODELS
from benchledger.queries.answers import item_history
from benchledger.services.quality import latest_audit
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries, read_items

_PERCENT = st.column_config.NumberColumn(format="%.0f%%")


def show_suspects(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Suspect items", anchor=False)
    audit = latest_audit(source, version.benchmark, version.version)
    if audit is None or audit.item_analysis.skipped:
        st.caption(
            f"Once {FEWEST_MODELS} model versions have run, this looks for wrong references:"
        )
        show_audit_command(version)
        return
    found = audit.item_analysis
    if not audit.suspects:
        st.caption(f"The last audit, over {found.models} model versions, doubts no reference.")
        return
    st.caption(
        f"References to check, the most suspect first. The last audit went by the "
        f"{found.suspects_from} of {found.models} model versions."
    )
    entries = {e.id: e for e in read_entries(source, version.benchmark, version.version)}
    items = read_items(source, (entries[item] for item in audit.suspects))
    chosen = choose_item(_rows(audit, items), "suspects", {"Chance": _PERCENT})
    asked, answered = st.columns(2)
    if item := items.get(chosen):
        with asked:
            show_text("Context", item.context)
            show_text("Question", item.question)
            show_reference(item.target)
    with answered if item else st.container():
        _show_answers(source, version, entries[chosen])


def _rows(audit: Audit, items: dict[str, Item]) -> pd.DataFrame:
    explained = {each.item: each for each in audit.item_analysis.suspicions}
    rows = []
    for suspect in audit.suspects:
        row: dict[str, object] = {"Item": suspect}
        if why := explained.get(suspect):
            row |= {"Chance": 100 * min(why.chance, 0.99), "Why": why.reason}
        if item := items.get(suspect):
            row |= {
                "Question": excerpt(item.question),
                "Reference": excerpt(" | ".join(item.target)),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _show_answers(source: Reader, version: BenchmarkVersion, entry: ItemEntry) -> None:
    runs = [model.run for model in analysis_of(source, version).models]
    history = item_history(source, entry, sorted(runs, key=lambda run: -(run.score or 0)))
    st.caption("The models on this item, the strongest first. Click a row to read the answer.")
    rows = pd.DataFrame(
        {
            "Model": each.run.model,
            "Version": short(each.run.model_version),
            "Overall": 100 * (each.run.score or 0),
            "This item": each.score,
            "Answer": excerpt(each.answer),
        }
        for each in history
    ).dropna(axis="columns", how="all")
    row = show_table(rows, "suspect-answers", {"Overall": _PERCENT}, selectable=True)
    if row is not None:
        go("run", run=history[row].run.run, item=entry.id)
