"""The benchmark page: a version's quality, how it was authored, and its differences from others."""

from collections.abc import Sequence
from contextlib import suppress
from shlex import quote

import streamlit as st

from benchledger.config.project import PROJECT_FILE, Project
from benchledger.dashboards.benchmark_audit import audit_command, show_audit, show_command
from benchledger.dashboards.benchmark_authoring import show_authoring, show_unfrozen
from benchledger.dashboards.benchmark_difficulty import show_difficulty
from benchledger.dashboards.benchmark_suspects import show_suspects
from benchledger.dashboards.benchmark_versions import show_versions
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark, show_link
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError, MissingLedgerError, format_count
from benchledger.domain.hashing import short
from benchledger.domain.runs import Run
from benchledger.quality.context import runs_on
from benchledger.quality.purpose import find_purpose, stated_purpose
from benchledger.queries.audits import read_dated_audit
from benchledger.queries.versions import find_current_version
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, list_versions

_PURPOSES = {
    "guard": "It guards a product, so it must detect a drop. High scores are no fault.",
    "rank": "It ranks models, so it must be hard enough to tell them apart.",
}


def show() -> None:
    try:
        with open_snapshot() as (project, source):
            _show_ledger(project, source)
    except MissingLedgerError:
        project = Project.find()
        if not project.settings.benchmarks:
            raise
        with st.columns(2)[0]:
            name = choose_benchmark(sorted(project.settings.benchmarks))
        _show_unused(project, name)


def _show_ledger(project: Project, source: Reader) -> None:
    versions = list_versions(source)
    stored = {each.benchmark for each in versions}
    if not (names := [*sorted(stored), *sorted(project.settings.benchmarks.keys() - stored)]):
        if not show_unfrozen(source):
            show_empty_ledger()
        return
    left, right = st.columns(2)
    with left:
        name = choose_benchmark(names)
    if name in stored:
        current = find_current_version(source, name)
        with right:
            version = _choose_version(source, [v for v in versions if v.benchmark == name], current)
        _show_version(project, source, version, current)
    else:
        _show_unused(project, name)
    show_unfrozen(source)


def _show_unused(project: Project, name: str) -> None:
    """Say how to start on a benchmark that only the project file has."""
    if project.settings.benchmarks[name].is_for_logs:
        st.info(f"This benchmark is in `{PROJECT_FILE}`, but nothing was imported into it yet.")
        show_command(f"benchledger import FILE --benchmark {quote(name)}")
    else:
        st.info(f"This benchmark is in `{PROJECT_FILE}`, but has never been run or audited.")
        show_command(f"{audit_command(name, None)}\nbenchledger run {quote(name)} --model MODEL")


def _show_version(
    project: Project, source: Reader, version: BenchmarkVersion, current: BenchmarkVersion
) -> None:
    name, is_current = version.benchmark, version.version == current.version
    scorer = version.scorer.label if version.scorer else "the tool that the results came from"
    purpose = find_purpose(source, project, version)
    st.text(f"{format_count(version.items, 'item')}, scored by {scorer}")
    st.caption(_PURPOSES[purpose])
    every = list_runs(source, name, with_replaced=True)
    runs = [run for run in every if run.benchmark_version == version.version]
    is_sample = bool(runs) and all(run.sampled for run in runs)
    if is_sample:
        st.info(
            f"This version holds the traffic that was sampled on {runs[-1].time:%Y-%m-%d}. Each "
            "sample has its own items, and so its own version."
        )
    elif not is_current:
        _show_not_current(runs, current)
    has_results = bool(runs or runs_on(source, name, version.version))
    if not has_results:
        st.text("No model has run on this version.")
    last = read_dated_audit(
        source, name, version.version, project.quality(name), stated_purpose(project, name)
    )
    # The name alone audits the project's files as they are now, with any fault mended.
    by_name = is_current and name in project.settings.benchmarks
    command = audit_command(name if by_name else str(version), last)
    show_audit(source, version, last, command)
    if not is_sample:
        show_authoring(source, version)
    if has_results and not is_sample:  # These need several models' answers to the same items.
        show_difficulty(source, version, purpose)
        show_suspects(source, version, last, command)
    show_versions(project, source, version)


def _show_not_current(runs: Sequence[Run], current: BenchmarkVersion) -> None:
    only_tried = runs and all(run.trial or run.partial for run in runs)
    what = "Only trials or partial runs used this version" if only_tried else "This version is old"
    key = short(current.version)
    st.warning(f"**{what}.** The current one is {key}.", icon=":material/history:")
    show_link("Open the current version", "benchmark", benchmark=current.benchmark, version=key)


def _choose_version(
    source: Reader, versions: Sequence[BenchmarkVersion], current: BenchmarkVersion
) -> BenchmarkVersion:
    """Show a select box of versions, and return the chosen one.

    The URL may give any unique prefix of a hash.
    """
    if asked := st.query_params.get("version"):
        with suppress(InputError):
            st.query_params["version"] = short(
                get_version(source, current.benchmark, asked).version
            )
    known = {short(each.version): each for each in reversed(versions)}
    default = short(current.version)
    chosen = choose(
        "version",
        "Version",
        list(known),
        default=default,
        describe=lambda key: f"{key} · {known[key].time:%Y-%m-%d %H:%M}",
        clears=[key for key in st.query_params if key not in ("benchmark", "version")],
    )
    return known[chosen]
