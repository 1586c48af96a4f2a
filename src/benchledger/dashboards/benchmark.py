"""The benchmark page: a version's quality, how it was authored, and its differences from others."""

from collections.abc import Sequence
from contextlib import suppress

import altair as alt
import pandas as pd
import streamlit as st

from benchledger.authoring.result import Funnel, Rejection, funnel_of, rejections_of
from benchledger.authoring.state import AuthoringState
from benchledger.dashboards.benchmark_quality import show_checks, show_difficulty, show_suspects
from benchledger.dashboards.changes import show_changes
from benchledger.dashboards.charts import COLOURS, GREY
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark, choose_item, excerpt
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import Calibration
from benchledger.domain.benchmarks import BenchmarkVersion, draft_name
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.events import AuthoringEnded, AuthoringStarted, RoundPiloted
from benchledger.domain.hashing import short
from benchledger.quality.checks.runs import calibration_history
from benchledger.queries.versions import find_version
from benchledger.services.results import VersionDiff, diff_versions, list_versions
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import get_version, read_entries

_PERCENT = st.column_config.NumberColumn(format="%.1f%%")


def show() -> None:
    with open_snapshot() as (_, source):
        if not (versions := [each.version for each in list_versions(source)]):
            if not show_unfrozen(source):
                show_empty_ledger()
            return
        left, right = st.columns(2)
        with left:
            name = choose_benchmark(sorted({each.benchmark for each in versions}))
        with right:
            version = _choose_version(source, [each for each in versions if each.benchmark == name])
        scorer = version.scorer.label if version.scorer else "the tool that the results came from"
        st.text(f"{format_count(version.items, 'item')}, scored by {scorer}")
        is_sample = _show_sample_note(source, version)
        show_checks(source, version)
        if not is_sample:  # These need several models' answers to the same items.
            show_authoring(source, version)
            show_difficulty(source, version)
            show_suspects(source, version)
        show_versions(source, version)
        show_unfrozen(source)


def _show_sample_note(source: Reader, version: BenchmarkVersion) -> bool:
    """Say so if a version's only runs are samples of traffic, and return whether they are."""
    every = list_runs(source, version.benchmark, with_replaced=True)
    runs = [run for run in every if run.benchmark_version == version.version]
    if is_sample := bool(runs) and all(run.sampled for run in runs):
        st.info(
            f"This version holds the traffic that was sampled on {runs[-1].time:%Y-%m-%d}. Each "
            "sample has its own items, and so its own version."
        )
    return is_sample


def show_versions(source: Reader, version: BenchmarkVersion) -> None:
    """Show a table of the benchmark's versions, and the differences between two of them."""
    st.subheader("Versions", anchor=False)
    versions = calibration_history(source, version.benchmark)[::-1]
    rows = pd.DataFrame(map(_version_row, versions)).dropna(axis="columns", how="all")
    show_table(rows, "versions", {"Strongest": _PERCENT, "Weakest": _PERCENT})
    hashes = [each.version for each in versions]
    position = hashes.index(version.version)
    # The previous version comes first, and so is the default.
    others = [short(each) for each in hashes[position + 1 :] + hashes[:position][::-1]]
    if not others:
        st.caption(
            "After a change to the items, prompt or scorer, `benchledger run --reason TEXT` "
            "records another version, and why."
        )
        return
    with st.columns(4)[0]:
        against = choose("against", "Differences from", others, clears=["edited"])
    pair = [version, get_version(source, version.benchmark, against)]
    before, after = sorted(pair, key=lambda each: -hashes.index(each.version))
    _show_diff(
        _cached_diff(source, head(source).hash, version.benchmark, before.version, after.version)
    )


@st.cache_resource(max_entries=4, show_spinner=False)
def _cached_diff(
    _source: Reader, state: str, benchmark: str, before: str, after: str
) -> VersionDiff:
    """Diff two versions, cached by ledger `state` because a later event may redact an item."""
    return diff_versions(_source, f"{benchmark}@{before}", f"{benchmark}@{after}")


def _version_row(each: Calibration) -> dict[str, object]:
    return {
        "Version": short(each.version),
        "Registered (UTC)": f"{each.time:%Y-%m-%d %H:%M}",
        "Items": each.items,
        "Models": each.models,
        "Strongest": each.strongest and 100 * each.strongest,
        "Weakest": each.weakest and 100 * each.weakest,
        "Reason": each.reason,
    }


def _show_diff(diff: VersionDiff) -> None:
    lines = [
        f"From {short(diff.before.version)} to {short(diff.after.version)}: {len(diff.added):,} "
        f"added, {len(diff.removed):,} removed, {len(diff.changed):,} edited, "
        f"{diff.unchanged:,} unchanged.",
        diff.after.reason and f"Reason: {diff.after.reason}",
    ]
    st.text("\n".join(filter(None, lines)))
    show_changes(filter(None, (diff.prompt, diff.scorer)))
    added_or_removed = [
        (item.id, kind, excerpt(item.input))
        for kind, items in (("+ added", diff.added), ("- removed", diff.removed))
        for item in items
    ]
    if added_or_removed:
        rows = pd.DataFrame(added_or_removed, columns=["Item", "Change", "Question"])
        show_table(rows.dropna(axis="columns", how="all"), "added-and-removed")
    if edited := {item.id: item for item in diff.changed}:
        rows = pd.DataFrame(
            [(i.id, ", ".join(c.field for c in i.changes), excerpt(i.input)) for i in diff.changed],
            columns=["Item", "Edited", "Question"],
        ).dropna(axis="columns", how="all")
        show_changes(edited[choose_item(rows, "edited-items", {}, key="edited")].changes)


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


def _choose_version(source: Reader, versions: Sequence[BenchmarkVersion]) -> BenchmarkVersion:
    """Show a select box of versions, and return the chosen one.

    The URL may give any unique prefix of a hash. The default is the version of the latest run.
    """
    name = versions[0].benchmark
    if asked := st.query_params.get("version"):
        with suppress(InputError):
            st.query_params["version"] = short(get_version(source, name, asked).version)
    known = {short(each.version): each for each in reversed(versions)}
    default = None if st.query_params.get("version") in known else find_version(source, name)
    chosen = choose(
        "version",
        "Version",
        list(known),
        default=short(default.version) if default else None,
        describe=lambda key: f"{key} · {known[key].time:%Y-%m-%d %H:%M}",
        clears=[key for key in st.query_params if key not in ("benchmark", "version")],
    )
    return known[chosen]
