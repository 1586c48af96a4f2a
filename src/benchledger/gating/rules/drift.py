"""Checks that the candidate answers as the earlier runs did, where the policy asks for that."""

from benchledger.domain.decisions import Drift
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import (
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
    skipped_check,
)

DRIFT = "drift"
"""The name of the check, and the code of the reason that reports drift."""
_ENOUGH_CLUSTERS = 5


def drift_check(case: GateInput, drift: Drift | None, *, tested: bool) -> CheckOutcome:
    """Build the check. Its values are the usual and the candidate's share of disagreeing items."""
    values = CheckValues()
    if drift:
        values = CheckValues(drift.usual / drift.items, drift.disagreeing / drift.items)
    if not tested or case.stopped_early:
        return skipped_check(DRIFT, values)
    findings = []
    if drift and drift.changed:
        accept = f"If that is meant: benchledger promote {case.candidate.run}"
        findings.append(GateFinding(DRIFT, f"{drift.message} {accept}", "failed"))
    elif not drift or 2 * drift.items < case.compared or not _has_baseline(case, drift):
        findings.append(GateFinding("drift_untested", _why_untested(case)))
    return check_from_findings(DRIFT, values, findings, drift.message if drift else "")


def _has_baseline(case: GateInput, drift: Drift) -> bool:
    """Whether the test was against the baseline, and not only against the nights before."""
    return any(run.run in drift.reference for run in case.baseline)


def _why_untested(case: GateInput) -> str:
    if case.unpaired:
        return (
            "Drift cannot be tested between samples of traffic, which have different items. Set "
            "`drift: false` in this benchmark's `gate`."
        )
    if len({new.entry.cluster for new in case.after.values()}) < _ENOUGH_CLUSTERS:
        return (
            "There are too few independent items to test drift. Add items, or set `drift: false` "
            "in this benchmark's `gate`."
        )
    if case.candidate.imported:
        how = "Import results with repeats, or promote several runs of one model together."
    else:
        how = "Run the candidate with --repeats 3, or promote several runs of one model together."
    return f"Too few items have three fresh answers, which it takes to test drift. {how}"
