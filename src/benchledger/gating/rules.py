"""The checks of the lines that a user drew. They need no baseline and no test."""

from collections.abc import Iterator

from benchledger.domain.errors import format_list
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import (
    MOST_NAMED,
    Checked,
    GateFinding,
    Values,
    checked,
    exceeds,
    not_made,
)
from benchledger.queries.pairing import ItemOutcome


def rule_checks(case: GateInput, *, run_is_sound: bool) -> Iterator[Checked]:
    if case.rules.min_score is not None:
        yield _min_score(case, case.rules.min_score, run_is_sound)
    if case.rules.must_pass:
        yield _must_pass(case, run_is_sound)


def _min_score(case: GateInput, floor: float, run_is_sound: bool) -> Checked:
    run, minimum = case.candidate, f"the minimum of {floor:.1%}"
    values = Values(case.baseline[-1].score if case.baseline else None, run.score)
    if not run_is_sound or run.status != "complete" or run.score is None:
        return not_made("min_score", values)
    findings, strictly = [], case.strict_score
    if exceeds(floor, run.score):
        message = f"The score of {run.score:.1%} is below {minimum}."
        findings.append(GateFinding("min_score", message, "failed"))
    elif strictly is not None and exceeds(floor, strictly):
        message = f"With its errors as wrong, the run scores {strictly:.1%}, below {minimum}."
        findings.append(GateFinding("errors", f"{message} {case.how_to_retry}"))
    return checked("min_score", values, findings, f"The score is not below {minimum}.")


def _must_pass(case: GateInput, run_is_sound: bool) -> Checked:
    """Its values are the share of these items with full marks in every repeat."""
    required = case.rules.must_pass
    by_id = {old.entry.id: old for old in case.before.values()}
    before = {i: case.before.get(case.hashes.get(i, ""), by_id.get(i)) for i in required}
    after = {item: case.after.get(case.hashes.get(item, "")) for item in required}
    shares = [sum(map(_passed, side.values())) / len(required) for side in (before, after)]
    values = Values(shares[0] if case.baseline else None, shares[1])
    failed = [item for item, each in after.items() if each and min(each.scores, default=1) < 1]
    missing = [item for item, each in after.items() if item not in failed and not _passed(each)]
    findings = []
    if failed and run_is_sound:
        message = f"These items must pass, and did not: {format_list(failed, MOST_NAMED)}."
        findings.append(GateFinding("must_pass", message, "failed"))
    if missing and not case.stopped_early:
        named = format_list(missing, MOST_NAMED)
        message = f"These items must pass, and lack a fresh score in this run: {named}."
        findings.append(GateFinding("must_pass_missing", message))
    if not findings and (failed or missing or not run_is_sound):
        return not_made("must_pass", values)
    return checked("must_pass", values, findings, f"{format_list(required, MOST_NAMED)} passed.")


def _passed(outcome: ItemOutcome | None) -> bool:
    return outcome is not None and not outcome.errors and min(outcome.scores, default=0) == 1
