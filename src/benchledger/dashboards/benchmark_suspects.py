"""Shows the items whose reference an audit doubts or that every model fails, with their answers."""

from collections.abc import Callable, Mapping
from functools import partial

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_reference, show_text
from benchledger.dashboards.benchmark_audit import show_command
from benchledger.dashboards.benchmark_difficulty import read_item_analysis
from benchledger.dashboards.navigation import choose_item, excerpt, go_to_page, scroll_to
from benchledger.dashboards.tables import Abridged, results_of, show_table
from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.quality.item_analysis import FEWEST_MODELS
from benchledger.quality.suspects import with_answers
from benchledger.queries.answers import item_history
from benchledger.queries.audits import DatedAudit
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import read_entries, read_items

_PERCENT = st.column_config.NumberColumn(format="%.0f%%")
_COLUMNS = ("Item", "Chance", "Why", "Reference", "Answers", "Question")
_ANSWER_COLUMNS = {
    "Model": st.column_config.TextColumn(width=130),
    "Answer": st.column_config.TextColumn(width=130),
    "This item": st.column_config.NumberColumn(format="%.2f"),
    "Overall": _PERCENT,
}


def show_suspects(
    source: Reader, version: BenchmarkVersion, last: DatedAudit | None, command: str
) -> None:
    """Show the `last` audit's suspects, or else the `command` that looks for them."""
    st.subheader("Suspect items", anchor=False)
    models = read_item_analysis(source, version).summary.models
    if last is None or (last.audit.item_analysis.skipped and not last.audit.item_analysis.failures):
        st.caption(
            f"No audit has looked for wrong references in the results of the {models} model "
            "versions. This does:"
            if models >= FEWEST_MODELS
            else f"Too few models have run to tell whether a reference is wrong. Once "
            f"{FEWEST_MODELS} model versions have, this looks for wrong references:"
        )
        show_command(command)
        return
    audit = _with_answers(source, last.audit, head(source).hash, version.benchmark, version.version)
    found = audit.item_analysis
    age = ", and is out of date" if last.outdated_by else ""
    st.caption(
        f"{audit.state_of_references} The last audit went by the "
        f"{found.suspects_from or 'results'} of {found.models} model versions{age}."
    )
    if not (listed := _listed(audit)):
        return
    entries = {e.id: e for e in read_entries(source, version.benchmark, version.version)}
    items = read_items(source, (entries[item] for item in listed))
    rows = Abridged(_suspect_rows(audit, items, excerpt), partial(_whole_rows, audit, entries))
    chosen = choose_item(rows, "suspects", {"Chance": _PERCENT})
    scroll_to("item")
    question_column, answers_column = st.columns(2)
    if item := items.get(chosen):
        with question_column:
            show_text("Context", item.context)
            show_text("Question", item.question)
            show_reference(item.target)
    with answers_column if item else st.container():
        _show_answers(source, version, entries[chosen])


@st.cache_resource(max_entries=4, show_spinner="Reading the answers")
def _with_answers(
    _source: Reader, _audit: Audit, state: str, benchmark: str, version: str
) -> Audit:
    """Read the answers to the failed items, cached by ledger `state`, which fixes the audit too."""
    return with_answers(_source, _audit)


def _listed(audit: Audit) -> list[str]:
    """The suspects, the likeliest first, and then the other items that every model fails."""
    failed = (each.item for each in audit.item_analysis.failures)
    return list(dict.fromkeys([*audit.suspects, *failed]))


def _whole_rows(audit: Audit, entries: Mapping[str, ItemEntry], source: Reader) -> pd.DataFrame:
    items = read_items(source, (entries[item] for item in _listed(audit)))
    return _suspect_rows(with_answers(source, audit), items, str)


def _suspect_rows(
    audit: Audit, items: Mapping[str, Item], as_cell: Callable[[str], str | None]
) -> pd.DataFrame:
    explained = {each.item: each for each in audit.item_analysis.suspicions}
    failures = {each.item: each for each in audit.item_analysis.failures}
    rows = []
    for suspect in _listed(audit):
        row: dict[str, object] = {"Item": suspect}
        if why := explained.get(suspect):
            row |= {"Chance": 100 * min(why.chance, 0.99), "Why": why.reason}
        elif suspect in failures:
            row["Why"] = failures[suspect].reason
        if item := items.get(suspect):
            row |= {
                "Question": as_cell(item.question),
                "Reference": as_cell(" | ".join(item.target)),
            }
        if suspect in failures and (answers := failures[suspect].answers):
            row["Answers"] = as_cell(" | ".join(sorted(dict.fromkeys(answers.values()), key=len)))
        rows.append(row)
    return pd.DataFrame(rows, columns=_COLUMNS).dropna(axis="columns", how="all")


def _show_answers(source: Reader, version: BenchmarkVersion, entry: ItemEntry) -> None:
    runs = [model.run for model in read_item_analysis(source, version).models]
    history = item_history(source, entry, sorted(runs, key=lambda run: -(run.score or 0)))
    st.caption("The models on this item, the strongest first. Click a row to read the answer.")
    rows = pd.DataFrame(
        {
            "Model": each.run.model,
            "Answer": excerpt(each.answer),
            "This item": each.score,
            "Overall": 100 * (each.run.score or 0),
            "Version": short(each.run.model_version),
        }
        for each in history
    ).dropna(axis="columns", how="all")
    whole = results_of({each.run.run: [each.item] for each in history})
    row = show_table(Abridged(rows, whole), "suspect-answers", _ANSWER_COLUMNS, selectable=True)
    if row is not None:
        go_to_page("run", run=history[row].run.run, item=entry.id)
