"""The last audit of a version: each check, with its evidence and its remedy."""

from shlex import quote

import pandas as pd
import streamlit as st

from benchledger.dashboards.picking import in_words
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import Audit, Check
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.storage.decisions import latest_audit
from benchledger.storage.store import Reader

_BADGES = {
    "fail": ":red-badge[:material/close: Fail]",
    "warn": ":orange-badge[:material/warning: Warn]",
    "pass": ":green-badge[:material/check: Pass]",
    "skipped": ":gray-badge[Skipped]",
}
_FOLDED = {"pass": "Passed", "skipped": "Skipped for lack of data"}


def show_checks(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Quality checks", anchor=False)
    audit = latest_audit(source, version.benchmark, version.version)
    if audit is None:
        st.info("This version has not been audited. This command checks it:")
        show_audit_command(version)
        return
    _show_verdict(audit)
    for status in _BADGES:
        if checks := [check for check in audit.checks if check.status == status]:
            title = f"{_FOLDED.get(status)}: {len(checks)}"
            with st.expander(title) if status in _FOLDED else st.container(border=True):
                for check in checks:
                    _show_check(check)


def show_audit_command(version: BenchmarkVersion) -> None:
    st.code(f"benchledger audit {quote(str(version))}", language=None)


def _show_verdict(audit: Audit) -> None:
    statuses = [check.status for check in audit.checks]
    counts = ", ".join(f"{statuses.count(each)} {each}" for each in _BADGES if each in statuses)
    title = "The last strict audit" if audit.strict else "The last audit"
    if not audit.passed:
        st.error(f"**{title} failed.** Checks: {counts}.", icon=":material/cancel:")
    elif "warn" in statuses:
        st.warning(
            f"**{title} passed, with warnings.** Checks: {counts}.", icon=":material/warning:"
        )
    else:
        st.success(f"**{title} passed.** Checks: {counts}.", icon=":material/check_circle:")


def _show_check(check: Check) -> None:
    badge, name, body = st.columns([1, 2, 10], gap="small")
    badge.markdown(_BADGES[check.status])
    name.text(in_words(check.name).capitalize())
    with body:
        st.text(check.finding or check.detail)
        if check.finding and (remedy := check.detail.removeprefix(check.finding).strip()):
            st.text(f"→ {remedy}")
        if check.evidence or check.items or check.parts or check.interval:
            with st.expander("Evidence"):
                _show_evidence(check)


def _show_evidence(check: Check) -> None:
    figures = {"value": check.value, **check.parts}
    lines = [f"{in_words(name)}: {n:.3g}" for name, n in figures.items() if n is not None]
    if check.interval:
        lines.insert(1, "interval: " + " to ".join(f"{end:.3g}" for end in check.interval))
    st.text("\n".join(lines))
    if check.evidence:
        rows = pd.DataFrame(check.evidence).rename(columns=lambda key: in_words(key).capitalize())
        show_table(rows, f"{check.name}-evidence")
    named = {str(row.get("item")) for row in check.evidence}
    if not named.issuperset(check.items):
        show_table(pd.DataFrame({"Item at fault": check.items}), f"{check.name}-items")
