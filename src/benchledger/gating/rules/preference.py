"""Checks that a judge does not prefer the baseline's answers."""

from benchledger.gating.hypotheses import Tests
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import (
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
)


def preference_check(case: GateInput, tests: Tests | None, *, tested: bool) -> CheckOutcome:
    finding = GateFinding("not_judged", "The judge has not compared the answers.")
    return check_from_findings("preference", CheckValues(), [finding], "")
