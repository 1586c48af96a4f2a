"""A regression stands only if a fresh run shows one too."""

from benchledger.domain.decisions import Reason, verdict_of
from benchledger.gating.decision import CandidateVerdict


def confirmed(first: CandidateVerdict, second: CandidateVerdict | None) -> CandidateVerdict:
    """The verdict on the first run, given that on the second. None means that none could be made.

    A verdict keeps the figures that support it, so one that is withdrawn has the second run's.
    """
    run = first.comparison.candidate
    trial = second.comparison.candidate if second else None
    if second and second.comparison.verdict == "regression":
        message = f"A fresh run, {trial}, confirms it{_change(second)}."
        note = Reason(code="confirmed", message=message, candidate=run)
        comparison = first.comparison.model_copy(update={"confirmation": trial})
        return CandidateVerdict(comparison, [*first.reasons, note])
    seen = f"Run {run} looked like a regression{_change(first)}"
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
        doubted = {"status": "undecided", "message": message}
        failed = {c.name: c for c in first.comparison.checks if c.status == "failed"}
        checks = tuple(
            failed[c.name].model_copy(update=doubted) if c.name in failed else c for c in checks
        )
    update = {
        "candidate": run,
        "confirmation": trial,
        "checks": checks,
        "verdict": verdict_of(checks),
    }
    kept = [each for each in (second.reasons if second else reasons) if each.effect != "regression"]
    return CandidateVerdict(
        shown.model_copy(update=update),
        [each.model_copy(update={"candidate": run}) for each in (reason, *kept)],
    )


def _change(judged: CandidateVerdict) -> str:
    delta = judged.comparison.delta
    return "" if delta is None else f" ({100 * delta:+.1f} points overall)"
