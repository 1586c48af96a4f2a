"""Revises a regression or drift in the light of a fresh run that was made to confirm it."""

from benchledger.domain.decisions import Reason, verdict_of
from benchledger.gating.decision import CandidateVerdict, drift_notes, failed_checks
from benchledger.gating.rules.drift import DRIFT
from benchledger.queries.drift import confirm_drift


def apply_confirmation(
    first: CandidateVerdict, second: CandidateVerdict | None
) -> CandidateVerdict:
    """Revise a regression and any drift, given the verdict on a fresh run made to confirm them.

    `second` is None if no run could be made. A verdict that is no regression stays as it is,
    whatever the run that was made for its drift shows.
    """
    trial = second.comparison.candidate if second else None
    drift = confirm_drift(first.comparison.drift, second and second.comparison.drift, trial)
    revised = first
    if first.comparison.verdict == "regression":
        failed = failed_checks(first.comparison)
        if second and drift and DRIFT in failed and not drift.confirmed:
            # Another check that fails in the fresh run is no confirmation of drift.
            if len(failed) == 1 and second.comparison.verdict == "regression":
                second = None
            elif second.comparison.verdict == "regression":
                first = _with_drift_check(first, second)
        revised = _confirm_regression(first, second, trial)
    comparison = revised.comparison.model_copy(update={"drift": drift, "confirmation": trial})
    reasons = [each for each in revised.reasons if each.code != DRIFT or each.effect != "note"]
    return CandidateVerdict(comparison, [*reasons, *drift_notes(comparison)])


def _with_drift_check(first: CandidateVerdict, second: CandidateVerdict) -> CandidateVerdict:
    """Put the fresh run's check of drift in place of the one that failed."""
    fresh = next(check for check in second.comparison.checks if check.name == DRIFT)
    checks = tuple(fresh if check.name == DRIFT else check for check in first.comparison.checks)
    reasons = [each for each in first.reasons if each.code != DRIFT]
    return CandidateVerdict(first.comparison.model_copy(update={"checks": checks}), reasons)


def _confirm_regression(
    first: CandidateVerdict, second: CandidateVerdict | None, trial: str | None
) -> CandidateVerdict:
    """Let a regression stand if `second` regresses too, and withdraw it if `second` passes.

    Otherwise it becomes inconclusive. A verdict keeps the figures that support it, so one that is
    withdrawn has the second run's.
    """
    run = first.comparison.candidate
    if second and second.comparison.verdict == "regression":
        message = f"A fresh run, {trial}, confirms it{_format_delta(second)}."
        note = Reason(code="confirmed", message=message, candidate=run)
        return CandidateVerdict(first.comparison, [*first.reasons, note])
    seen = f"Run {run} looked like a regression{_format_delta(first)}"
    if second and second.comparison.verdict == "pass":
        message = (
            f"{seen}, and a fresh run did not confirm it. These figures are from that, {trial}."
        )
        reason = Reason(code="not_confirmed", message=message)
    else:
        message = f"{seen}, and no fresh run could settle it."
        reason = Reason(code="unconfirmed", message=message, effect="inconclusive")
    shown, reasons = second if second and second.comparison.delta is not None else first
    checks = shown.checks
    if reason.effect != "note":
        # What failed at first stays in view, though it no longer decides.
        undecided = {"status": "undecided", "message": message}
        failed = failed_checks(first.comparison)
        checks = tuple(
            failed[c.name].model_copy(update=undecided) if c.name in failed else c for c in checks
        )
    update = {"candidate": run, "checks": checks, "verdict": verdict_of(checks)}
    kept = [each for each in (second.reasons if second else reasons) if each.effect != "regression"]
    return CandidateVerdict(
        shown.model_copy(update=update),
        [each.model_copy(update={"candidate": run}) for each in (reason, *kept)],
    )


def _format_delta(verdict: CandidateVerdict) -> str:
    delta = verdict.comparison.delta
    return "" if delta is None else f" ({100 * delta:+.1f} points overall)"
