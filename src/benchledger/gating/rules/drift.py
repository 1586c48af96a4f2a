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
_ENOUGH_CLUSTERS = 4  # With three repeats, fewer cannot reach the default level.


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
    tests = (test for test in case.drift_tests if test.is_against_baseline)
    return any(drift.reference == tuple(run.run for run in test.reference) for test in tests)


def _why_untested(case: GateInput) -> str:
    if case.unpaired:
        return (
            "Drift cannot be tested between samples of traffic, which have different items. Set "
            "`drift: false` in this benchmark's `gate`."
        )
    if case.edited_prompt is not None:
        return (
            "Drift cannot be tested across an edit of the benchmark's prompt. Move `prompt` from "
            "the benchmark to the model, so that its edits are compared."
        )
    if len({new.entry.cluster for new in case.after.values()}) < _ENOUGH_CLUSTERS:
        return (
            "There are too few independent items to test drift. Add items, or set `drift: false` "
            "in this benchmark's `gate`."
        )
    how = "Import it with 3 repeats" if case.candidate.imported else "Run it with --repeats 3"
    return (
        "There are too few fresh answers to show how much the model usually varies, so the "
        f"candidate cannot be tested for drift. {how}, or promote several runs together."
    )
