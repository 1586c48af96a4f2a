"""Takes the score out of a verdict on a benchmark that has none."""

from benchledger.domain.decisions import Comparison, GateCheck, Reason, verdict_of
from benchledger.gating.decision import CandidateVerdict
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.preconditions import check_preconditions

_OF_THE_SCORE = (
    *("baseline_score", "candidate_score", "delta", "interval", "level", "p_value"),
    *("adjusted_p_value", "sensitivity", "score_without_errors", "score_with_errors_as_wrong"),
    *("lost", "gained", "broken", "flaky", "truncated_delta", "filtered_delta", "categories"),
)
_LIMITS = ("min_score", "must_pass")
_NO_LIMIT = "The benchmark has no score for `{}` to limit. Remove that from its policy."
_NO_JUDGE = (
    "The benchmark has no score, so only a judge can tell whether the answers got worse. Name one "
    "in benchledger.yaml: gate: {preference: {judge: MODEL}}"
)


def has_scores(case: GateInput) -> bool:
    """Whether both sides have a score, which a baseline may get by being scored anew."""
    is_old_unscored = any(run.is_unscored for run in case.baseline)
    return not (case.candidate.is_unscored or (is_old_unscored and check_preconditions(case).score))


def without_score(case: GateInput, verdict: CandidateVerdict) -> CandidateVerdict:
    """Drop the figures and the checks of a score that only says whether each item was answered.

    They cannot earn a pass, which takes a preference or a gated metric. The check `score` stays
    only to say that there is nothing to compare with.
    """
    if has_scores(case):
        return verdict
    comparison, run = _without_figures(verdict.comparison), case.candidate.run
    if not case.candidate.is_unscored:
        return CandidateVerdict(comparison, verdict.reasons)
    void = {"categories", *_LIMITS, *(() if check_preconditions(case).score else ["score"])}
    voided = "\n".join(each.message for each in comparison.checks if each.name in void)
    unmet = {c.name: _NO_LIMIT.format(c.name) for c in comparison.checks if c.name in _LIMITS}
    if not (case.rules.preference or case.gated_metrics):
        unmet["preference"] = _NO_JUDGE
    checks = (
        *(each for each in comparison.checks if each.name not in void),
        *(GateCheck(name=name, status="undecided", message=why) for name, why in unmet.items()),
    )
    reasons = [
        *(each for each in verdict.reasons if each.message not in voided),
        *(
            Reason(code="no_score", message=why, candidate=run, effect="inconclusive")
            for why in unmet.values()
        ),
    ]
    outcome = verdict_of(checks)
    override = None if outcome == "pass" else case.override
    update = {"checks": checks, "verdict": outcome, "override": override}
    return CandidateVerdict(comparison.model_copy(update=update), reasons)


def _without_figures(comparison: Comparison) -> Comparison:
    blank = dict.fromkeys(("baseline", "candidate", "interval"))
    checks = (c.model_copy(update=blank) if c.name == "score" else c for c in comparison.checks)
    update = {name: Comparison.model_fields[name].default for name in _OF_THE_SCORE}
    return comparison.model_copy(update=update | {"checks": tuple(checks)})
