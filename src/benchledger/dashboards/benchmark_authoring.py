"""Shows how models wrote a benchmark: what it covers, samples, and why candidates were rejected."""

import altair as alt
import pandas as pd
import streamlit as st

from benchledger.authoring.result import (
    OUTCOME_MEANINGS,
    AuthoringResult,
    Funnel,
    Rejection,
    funnel_of,
    rejections_of,
)
from benchledger.authoring.state import AuthoringState
from benchledger.dashboards.charts import COLOURS, GREY
from benchledger.dashboards.tables import show_table
from benchledger.domain.benchmarks import BenchmarkVersion, draft_name
from benchledger.domain.events import AuthoringEnded, AuthoringStarted, RoundPiloted
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_entries


def show_authoring(source: Reader, version: BenchmarkVersion) -> None:
    """Show the funnel and rejections of the authoring that made this version, if one did."""
    names = _authoring_benchmarks(source)
    works = [
        stored.event.work
        for stored in read_indexed_events(source, RoundPiloted)
        if stored.event.version == version.version
        and draft_name(names.get(stored.event.work, "")) == draft_name(version.benchmark)
    ]
    if works:
        st.subheader("Authoring", anchor=False)
        st.caption("Models wrote and validated these items. A template counts as one candidate.")
        if result := _read_result(source, works[-1], version.version):
            _show_result(result)
        entries = read_entries(source, version.benchmark, version.version)
        _show_funnel(
            AuthoringState(source, works[-1]), {entry.id for entry in entries}, "authoring"
        )


def show_unfrozen(source: Reader) -> bool:
    """Show the authorings that have not produced a version, and return whether there are any."""
    endings = {each.event.work: each.event for each in read_indexed_events(source, AuthoringEnded)}
    frozen = {work for work, ending in endings.items() if ending.version}
    names = {
        work: name for work, name in _authoring_benchmarks(source).items() if work not in frozen
    }
    if not names:
        return False

    def describe(work: str) -> str:
        empty = work in endings and endings[work].outcome == "empty"
        return f"{names[work]} · {work} · {'nothing survived' if empty else 'not finished'}"

    st.subheader("Authoring without a benchmark", anchor=False)
    work = st.selectbox("Authoring", list(reversed(names)), format_func=describe, key="work")
    _show_funnel(AuthoringState(source, work), set(), "unfrozen")
    return True


def _authoring_benchmarks(source: Reader) -> dict[str, str]:
    """Map the work id of each authoring to the name of its benchmark."""
    return {
        each.event.work: each.event.benchmark
        for each in read_indexed_events(source, AuthoringStarted)
    }


def _read_result(source: Reader, work: str, version: str) -> AuthoringResult | None:
    """Read the result with which `work` last froze the version, if the ledger has it."""
    endings = (stored.event for stored in read_indexed_events(source, AuthoringEnded, work))
    latest = [ending.result for ending in endings if ending.version == version][-1:]
    texts = read_texts(source, filter(None, latest))
    return next(map(AuthoringResult.model_validate_json, texts.values()), None)


def _show_result(result: AuthoringResult) -> None:
    """Show the outcome, what is missing, the sections without an item, and some items."""
    outcome = f"{result.outcome.replace('_', ' ').capitalize()}. {OUTCOME_MEANINGS[result.outcome]}"
    coverage = result.coverage.describe() if result.coverage else ()
    st.text("\n".join([outcome, *coverage]))
    for note in result.notes:
        st.text(note)
    sections = result.coverage.sections if result.coverage else ()
    if rows := [
        {"Section without an item": each.section, "Note": "nothing to ask" * each.nothing_to_ask}
        for each in sections
        if not each.items
    ]:
        show_table(pd.DataFrame(rows), "sections-without-items")
    with st.expander("Sample items"):
        for sample in result.samples:
            with st.container(border=True):
                st.text("\n".join(f"{label}: {text}" for label, text in sample.lines()))
    st.text(f"{result.describe_shortcuts()} {result.describe_cost_per_item()}")


def _show_funnel(state: AuthoringState, frozen: set[str], name: str) -> None:
    """Show how many candidates passed each stage, and why the others were rejected.

    `frozen` holds the ids of the items in the finished version, and `name` is unique on the page.
    """
    funnel = funnel_of(state, frozen)
    st.text(funnel.describe_rejected_share())
    if funnel.proposed:
        st.altair_chart(_funnel_chart(funnel), width="stretch")
    if rejections := rejections_of(state, frozen):
        st.caption("Each rejection. Click a row to read it in full.")
        clicked = show_table(_rejection_rows(rejections), f"{name}-rejections", selectable=True)
        if clicked is not None and clicked < len(rejections):
            with st.container(border=True):
                st.text(rejections[clicked].question)
                st.text(f"→ {rejections[clicked].reason}")


def _rejection_rows(rejections: list[Rejection]) -> pd.DataFrame:
    rows = pd.DataFrame(each.model_dump() for each in rejections)
    rows["code"] = rows["code"].str.replace("_", " ")
    return rows.rename(columns=str.capitalize).rename(columns={"Code": "Fault"})


def _funnel_chart(funnel: Funnel) -> alt.LayerChart | alt.FacetChart:
    rows = pd.DataFrame(funnel.stages(), columns=["Stage", "Candidates"])
    base = alt.Chart(rows).encode(
        alt.X("Candidates:Q").axis(tickMinStep=1, tickCount=8, format="d"),
        alt.Y("Stage:N", sort=None, title=None).axis(labelLimit=200),
        tooltip=list(rows.columns),
    )
    counts = base.mark_text(align="left", dx=6, color=GREY).encode(text="Candidates:Q")
    return alt.layer(base.mark_bar(color=COLOURS[0]), counts, height=220)
