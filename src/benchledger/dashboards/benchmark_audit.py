"""Shows a benchmark version's last audit: its verdict, its age and each of its checks."""

from collections.abc import Sequence
from shlex import quote

import streamlit as st

from benchledger.dashboards.benchmark_evidence import show_evidence
from benchledger.dashboards.navigation import in_words
from benchledger.domain.audits import Check
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import format_count
from benchledger.queries.audits import DatedAudit
from benchledger.storage.store import Reader

_BADGES = {
    "fail": ":red-badge[:material/close: Fail]",
    "warn": ":orange-badge[:material/warning: Warn]",
    "pass": ":green-badge[:material/check: Pass]",
    "skipped": ":gray-badge[Skipped]",
}


def audit_command(reference: str, last: DatedAudit | None) -> str:
    """Write the command that audits `reference` again, as strictly as the `last` audit did."""
    return f"benchledger audit {quote(reference)}" + " --strict" * bool(last and last.audit.strict)


def show_command(command: str) -> None:
    st.code(command, language=None, wrap_lines=True)


def show_audit(
    source: Reader, version: BenchmarkVersion, last: DatedAudit | None, command: str
) -> None:
    st.subheader("Quality checks", anchor=False)
    if last is None:
        st.info("This version has not been audited. This command checks it:")
        show_command(command)
        return
    _show_verdict(last)
    if last.outdated_by:
        st.text(" ".join([*last.outdated_by, "This command brings it up to date:"]))
        show_command(command)
    # A failure holds the gate back until another audit passes, however old it is.
    if failed := [check for check in last.audit.checks if check.status == "fail"]:
        with st.container(border=True):
            if last.outdated_by:
                st.caption(f"What failed {_when(last)}:")
            _show_checks(source, version, failed)
    if last.outdated_by:
        with st.expander(f"What {'else ' * bool(failed)}it found {_when(last)}"):
            _show_other_checks(source, version, last)
    else:
        _show_other_checks(source, version, last)


def _when(last: DatedAudit) -> str:
    return f"{'before' if last.restored else 'on'} {last.time:%Y-%m-%d %H:%M} UTC"


def _show_verdict(last: DatedAudit) -> None:
    audit = last.audit
    statuses = [check.status for check in audit.checks]
    counts = {
        "failed": statuses.count("fail"),
        "warned": statuses.count("warn"),
        "passed": statuses.count("pass"),
        "not measured": len(audit.unmeasured),
    }
    title = "The last strict audit" if audit.strict else "The last audit"
    tally = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    made = f"It was made {_when(last)}. Checks: {tally}."
    if not audit.passed:
        verdict = "failed, and is out of date" if last.outdated_by else "failed"
        effect = "The gate passes no run on this version until an audit passes."
        st.error(f"**{title} {verdict}.** {made} {effect}", icon=":material/cancel:")
    elif last.outdated_by:
        st.warning(
            f"**{title} is out of date.** It passed {_when(last)}.", icon=":material/history:"
        )
    elif counts["warned"]:
        st.warning(f"**{title} passed, with warnings.** {made}", icon=":material/warning:")
    elif audit.unmeasured:
        missing = format_count(len(audit.unmeasured), "check")
        st.info(
            f"**{title} found no fault, but could not make {missing}.** {made}",
            icon=":material/help:",
        )
    else:
        st.success(f"**{title} passed.** {made}", icon=":material/check_circle:")


def _show_other_checks(source: Reader, version: BenchmarkVersion, last: DatedAudit) -> None:
    checks, unmeasured = last.audit.checks, last.audit.unmeasured
    for corrected in last.audit.corrected:
        st.text(corrected.with_its_run)
    if warned := [check for check in checks if check.status == "warn"]:
        with st.container(border=True):
            _show_checks(source, version, warned)
    groups = {
        "Not measured, for lack of data": unmeasured,
        "Passed": [check for check in checks if check.status == "pass"],
        "Not applicable": [c for c in checks if c.status == "skipped" and c not in unmeasured],
    }
    for title, group in groups.items():
        if group:
            with st.expander(f"{title}: {len(group)}"):
                _show_checks(source, version, group)


def _show_checks(source: Reader, version: BenchmarkVersion, checks: Sequence[Check]) -> None:
    for check in checks:
        with st.container(gap="xsmall"):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(_BADGES[check.status], width="content")
                st.text(in_words(check.name).capitalize())
            st.text(check.finding or check.detail)
            if check.finding and (remedy := check.detail.removeprefix(check.finding).strip()):
                st.text(f"→ {remedy}")
            if check.evidence or check.items or check.parts or check.interval:
                with st.expander("Evidence"):
                    show_evidence(source, version, check)
