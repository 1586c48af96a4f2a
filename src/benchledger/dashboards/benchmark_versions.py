"""Shows a benchmark's versions, and the differences between two of them."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.changes import show_changes
from benchledger.dashboards.navigation import (
    choose,
    choose_item,
    excerpt,
    scroll_to,
)
from benchledger.dashboards.tables import Abridged, show_table
from benchledger.domain.audits import Calibration
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.quality.checks.runs import calibration_history
from benchledger.services.results import Change, VersionDiff, diff_versions
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import get_version

_Rows = Callable[[VersionDiff], pd.DataFrame]
_PERCENT = st.column_config.NumberColumn(format="%.1f%%")


def show_versions(project: Project, source: Reader, version: BenchmarkVersion) -> None:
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
    with st.container(width=220):
        against = choose("against", "Differences from", others, clears=["edited"])
    pair = [version, get_version(source, version.benchmark, against)]
    before, after = sorted(pair, key=lambda each: -hashes.index(each.version))
    references = (f"{each.benchmark}@{each.version}" for each in (before, after))
    _show_diff(_cached_diff(source, head(source).hash, *references), project.folder)


@st.cache_resource(max_entries=4, show_spinner=False)
def _cached_diff(_source: Reader, state: str, before: str, after: str) -> VersionDiff:
    """Diff two versions, cached by ledger `state` because a later event may redact an item."""
    return diff_versions(_source, before, after)


@st.cache_resource(max_entries=16, ttl=60, show_spinner=False)
def _cached_settings(_diff: VersionDiff, before: str, after: str, folder: Path) -> list[Change]:
    """List the changed settings, cached for a while because git's history may be long."""
    return _diff.settings(folder)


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


def _show_diff(diff: VersionDiff, folder: Path) -> None:
    lines = [
        f"From {short(diff.before.version)} to {short(diff.after.version)}: {len(diff.added):,} "
        f"added, {len(diff.removed):,} removed, {len(diff.changed):,} edited, "
        f"{diff.unchanged:,} unchanged.",
        diff.after.reason and f"Reason: {diff.after.reason}",
    ]
    st.text("\n".join(filter(None, lines)))
    show_changes(_cached_settings(diff, diff.before.version, diff.after.version, folder))
    old, new = diff.before.scorer, diff.after.scorer
    if old and new and old.edited_code(new):
        st.caption(
            "The ledger keeps only a hash of your code. A file's edit is shown if git or the "
            "project's folder has both texts, with keys masked."
        )
    if diff.added or diff.removed:
        show_table(_abridged(diff, _added_and_removed_rows), "added-and-removed")
    if edited := {item.id: item for item in diff.changed}:
        rows = _abridged(diff, _edited_rows, _edit_rows)
        chosen = choose_item(rows, "edited-items", {}, key="edited")
        scroll_to("edited")
        show_changes(edited[chosen].changes)


def _abridged(diff: VersionDiff, shown: _Rows, whole: _Rows | None = None) -> Abridged:
    """Make a table with excerpts of the questions, whose download has the `whole` rows."""
    rows = shown(diff)
    rows["Question"] = rows["Question"].map(excerpt, na_action="ignore")
    references = [f"{each.benchmark}@{each.version}" for each in (diff.before, diff.after)]
    return Abridged(
        rows.dropna(axis="columns", how="all"),
        lambda source: (whole or shown)(diff_versions(source, *references)),
    )


def _added_and_removed_rows(diff: VersionDiff) -> pd.DataFrame:
    kinds = {"added": diff.added, "removed": diff.removed}
    rows = [(item.id, kind, item.input) for kind, items in kinds.items() for item in items]
    return pd.DataFrame(rows, columns=["Item", "Change", "Question"])


def _edited_rows(diff: VersionDiff) -> pd.DataFrame:
    rows = [(i.id, ", ".join(each.field for each in i.changes), i.input) for i in diff.changed]
    return pd.DataFrame(rows, columns=["Item", "Edited", "Question"])


def _edit_rows(diff: VersionDiff) -> pd.DataFrame:
    rows = [(i.id, c.field, i.input, c.before, c.after) for i in diff.changed for c in i.changes]
    return pd.DataFrame(rows, columns=["Item", "Edited", "Question", "Before", "After"])
