"""Every version with the reason for it, and what differs between two."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.differences import show_changes
from benchledger.dashboards.picking import choose_item, excerpt
from benchledger.dashboards.selection import choose
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import Calibration
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.quality.checks.runs import history
from benchledger.services.results import VersionDiff, diff_versions
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import get_version

_PERCENT = st.column_config.NumberColumn(format="%.1f%%")


def show_versions(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Versions", anchor=False)
    versions = history(source, version.benchmark)[::-1]
    rows = pd.DataFrame(map(_row, versions)).dropna(axis="columns", how="all")
    show_table(rows, "versions", {"Strongest": _PERCENT, "Weakest": _PERCENT})
    hashes = [each.version for each in versions]
    position = hashes.index(version.version)
    # The one before it comes first, and so is the default.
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
    _show_diff(_diff(source, head(source).hash, version.benchmark, before.version, after.version))


@st.cache_resource(max_entries=4, show_spinner=False)
def _diff(_source: Reader, state: str, benchmark: str, before: str, after: str) -> VersionDiff:
    """Kept for one `state` of the ledger, since a later one may have redacted an item."""
    return diff_versions(_source, f"{benchmark}@{before}", f"{benchmark}@{after}")


def _row(each: Calibration) -> dict[str, object]:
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
    moved = [
        (item.id, kind, excerpt(item.input))
        for kind, items in (("+ added", diff.added), ("- removed", diff.removed))
        for item in items
    ]
    if moved:
        rows = pd.DataFrame(moved, columns=["Item", "Change", "Question"])
        show_table(rows.dropna(axis="columns", how="all"), "added-and-removed")
    if edited := {item.id: item for item in diff.changed}:
        rows = pd.DataFrame(
            [(i.id, ", ".join(c.field for c in i.changes), excerpt(i.input)) for i in diff.changed],
            columns=["Item", "Edited", "Question"],
        ).dropna(axis="columns", how="all")
        show_changes(edited[choose_item(rows, "edited-items", {}, key="edited")].changes)
