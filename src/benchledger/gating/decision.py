"""Makes every check on each candidate, and reaches a verdict on each and on the release.

It also gathers what a decision reports beside its checks: the item-level evidence, and notes.
Neither changes a verdict.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum
from shlex import quote
from typing import Any, NamedTuple

from benchledger.domain.decisions import (
    Comparison,
    Decision,
    Drift,
    GateCheck,
    GateRules,
    Policy,
    Reason,
    verdict_of,
    worst,
)
from benchledger.domain.errors import format_count, format_list
from benchledger.gating.figures import figure_changes
from benchledger.gating.hypotheses import Tests, run_tests
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.coverage import coverage_check
from benchledger.gating.rules.drift import DRIFT, drift_check
from benchledger.gating.rules.drops import (
    categories_check,
    collapsed_categories,
    format_categories,
    score_check,
)
from benchledger.gating.rules.limits import fixed_limit_checks
from benchledger.gating.rules.measures import (
    gated_measure_check,
    growth_check,
    ungated_growth_notes,
)
from benchledger.gating.rules.metrics import metric_check
from benchledger.gating.rules.outcome import CheckOutcome, exceeds
from benchledger.gating.rules.preconditions import check_preconditions, incomplete_finding
from benchledger.gating.rules.preference import preference_check
from benchledger.gating.rules.samples import unpaired_note
from benchledger.queries.classes import grown_confusions
from benchledger.queries.drift import SHARE_OF_ALPHA, drift_at
from benchledger.queries.pairing import ItemOutcome

_CONFUSED = 3
"""A confusion that grew by fewer items than this is in `compare`, but not in a note."""
_EFFECTS = {"failed": "regression", "undecided": "inconclusive"}
_WITHDRAWN = "drift_not_confirmed"
Note = tuple[str, str]
"""The code and the message of a reason that does not affect the verdict."""


def item_evidence(case: GateInput) -> dict[str, Any]:
    """Return the `Comparison` fields that describe its items, such as how many were lost."""
    total = fsum(pair.candidate.weight for pair in case.pairs)
    cut_off = [pair for pair in case.pairs if any(r.truncated for r in pair.candidate.results)]
    filtered = [pair for pair in case.pairs if any(side.filtered for side in pair)]
    before, after = ({outcome.entry.hash for outcome in side} for side in case.sides)
    return {
        "shared_items": len(before & after),
        "lost": sum(pair.delta < 0 for pair in case.pairs),
        "gained": sum(pair.delta > 0 for pair in case.pairs),
        "score_without_errors": case.candidate.score,
        "score_with_errors_as_wrong": case.strict_score,
        "truncated_delta": fsum(pair.delta * pair.candidate.weight / total for pair in cut_off),
        "filtered_delta": fsum(pair.delta * pair.candidate.weight / total for pair in filtered),
        "left_out": _left_out(case) if case.baseline else {},
        "broken": tuple(o.entry.id for o in case.newly_failed if o.entry.hash not in case.flaky),
        "flaky": tuple(o.entry.id for o in case.newly_failed if o.entry.hash in case.flaky),
    }


def _left_out(case: GateInput) -> dict[str, tuple[str, ...]]:
    """Return the ids of the items that the paired test leaves out, by cause."""
    causes = defaultdict(list)
    for content, outcome in (case.before | case.after).items():
        if cause := _left_out_cause(case, case.before.get(content), case.after.get(content)):
            causes[cause].append(outcome.entry.id)
    return {cause: tuple(ids) for cause, ids in causes.items()}


def _left_out_cause(
    case: GateInput, old: ItemOutcome | None, new: ItemOutcome | None
) -> str | None:
    """Return why an item is left out of the paired test, or None if it is compared."""
    if case.unpaired:
        if new is None:  # The baseline's ids are those of other days.
            return None
        old = new
    if old is None or new is None:
        return "only_in_candidate" if old is None else "only_in_baseline"
    if new.errors and not new.scores:
        return "error"
    if not new.scores:
        return "reused" if new.reused else "not_asked"
    return None if old.scores else "unscored_in_baseline"


def candidate_notes(case: GateInput) -> Iterator[Note]:
    """Yield the notes on a candidate: what a reader should know, though no check depends on it."""
    run = case.candidate
    if case.earlier:
        yield "earlier_run", case.earlier
    if case.unpaired and case.compared:
        yield "unpaired", unpaired_note(case)
    yield from _served_model_notes(case)
    in_baseline = sum(old.filtered for old in case.before.values())
    if run.filtered or in_baseline:
        also = f", and {in_baseline:,} of the baseline's" if case.baseline else ""
        yield (
            "filtered_answers",
            f"A content filter refused {run.filtered:,} of this run's answers{also}.",
        )
    if case.rereading:
        yield (
            "dataset_reread",
            f"The dataset is read differently than it was for the baseline: {case.rereading}. "
            f"The baseline's answers to those cannot be compared. {case.how_to_rebase}",
        )
    if case.rescored:
        yield (
            "rescored",
            f"{case.rescored} of the baseline's answers {'was' if case.rescored == 1 else 'were'} "
            "scored anew, under this version's scorer and references.",
        )
    for old in case.old_verdicts:
        yield (
            "old_verdicts",
            f"The verdicts of the baseline {old} are from another revision of the scorer, with the "
            f"same judge and rubric. To ask the judge again: benchledger rescore {old} --to "
            f"{case.version_name}",
        )
    if run.partial:
        yield "partial", f"--limit cut this run to {run.items} items, and the rest are not gated."
    yield from _ungated_metric_notes(case)
    yield from ungated_growth_notes(case)
    if grown := [c for c in grown_confusions(case.classified) if c.after - c.before >= _CONFUSED]:
        yield "confusions_grew", f"Confused more often: {format_list(map(str, grown))}."
    if not case.rules.categories and (collapsed := collapsed_categories(case)):
        words = format_categories(case, collapsed)
        yield "category_collapse", f"Collapsed: {words}. The policy does not check categories."
    if case.audit is None and not run.imported:
        yield (
            "no_audit",
            f"This benchmark version has not been audited: benchledger audit {run.benchmark}",
        )
    elif case.audit_is_stale:
        yield (
            "stale_audit",
            "The `quality` settings have changed since the last audit, which the gate still goes "
            f"by. To apply them: benchledger audit {quote(run.benchmark)}",
        )


def _served_model_notes(case: GateInput) -> Iterator[Note]:
    for old in case.baseline[-1:]:
        served = {
            "model": (old.served_models, case.candidate.served_models),
            "judge": (old.served_judges, case.candidate.served_judges),
        }
        for role, (before, after) in served.items():
            if before and after and before != after:
                change = f"from {format_list(before)} to {format_list(after)}"
                yield f"served_{role}_changed", f"The served {role} changed {change}."


def _ungated_metric_notes(case: GateInput) -> Iterator[Note]:
    run, fallen = case.candidate, []
    for name in sorted(run.metrics.keys() - case.rules.metrics):
        if (test := case.metric_test(name)) and exceeds(0, test.delta):
            words = f"{name} {test.baseline_score:.1%} -> {test.candidate_score:.1%}"
            fallen.append((test.delta, words))
    if fallen:
        each = (words for _, words in sorted(fallen))
        yield "metric_fell", f"These metrics are not gated, and fell: {format_list(each, 10)}."
    for name, errors in run.metric_errors.items():
        if name not in case.rules.metrics:
            answers = format_count(errors, "answer")
            yield "metric_errors", f"{name} could not be scored for {answers}."


class CandidateVerdict(NamedTuple):
    comparison: Comparison
    reasons: list[Reason]


def share_of_alpha(cases: Sequence[GateInput]) -> float:
    """Return each candidate's share of alpha (Bonferroni), counting those that can be tested."""
    return 1 / max(1, sum(check_preconditions(case).is_empty for case in cases))


def combine_verdicts(
    verdicts: Sequence[CandidateVerdict], policy: Policy, ledger_head: str
) -> Decision:
    """Combine the candidates' verdicts into a decision, whose verdict is the worst of them."""
    comparisons = [each.comparison for each in verdicts]
    blocking = [each for each in comparisons if each.verdict != "pass"]
    return Decision(
        verdict=worst([each.verdict for each in comparisons]),
        overridden=bool(blocking) and all(each.override for each in blocking),
        reasons=tuple(reason for each in verdicts for reason in each.reasons),
        comparisons=tuple(comparisons),
        policy=policy,
        head=ledger_head,
    )


def evaluate_candidate(case: GateInput, policy: Policy, share: float) -> CandidateVerdict:
    """Test one candidate, make its checks and return its verdict.

    `share` is this candidate's part of the policy's alpha.
    """
    run = case.candidate
    # As a note, drift can raise no false alarm of the gate, and so takes nothing from other tests.
    for_drift = SHARE_OF_ALPHA * share if case.rules.drift else 0
    drift = drift_at(case.drift_tests, policy.alpha * (for_drift or SHARE_OF_ALPHA))
    tests = run_tests(case, policy.alpha, share - for_drift) if case.compared else None
    results = list(_checks(case, tests, drift))
    checks = tuple(each.check for each in results)
    verdict = verdict_of(checks)
    comparison = Comparison(
        benchmark=run.benchmark,
        model=run.model,
        candidate=run.run,
        baseline=case.baseline[-1].run if case.baseline else None,
        baselines=tuple(each.run for each in case.baseline),
        verdict=verdict,
        checks=checks,
        figures=tuple(figure_changes(case, {check.name: check for check in checks})),
        drift=drift,
        preference=case.preference,
        rules=_own_rules(case.rules, policy),
        override=None if verdict == "pass" else case.override,
        **item_evidence(case),
        **_test_figures(tests) if tests else {},
    )
    findings = (finding for each in results for finding in each.findings)
    reasons = [
        Reason(code=code, message=message, candidate=run.run, effect=_EFFECTS[status])
        for code, message, status in sorted(findings, key=lambda each: each.status != "failed")
    ]
    reasons += drift_notes(comparison)
    reasons += (
        Reason(code=code, message=note, candidate=run.run) for code, note in candidate_notes(case)
    )
    if replaced := [
        each.name for each in comparison.figures if each.name in policy.metrics and not each.status
    ]:
        message = (
            f"The benchmark's own `metrics` replace the general ones, so {format_list(replaced)} "
            "is not gated here."
        )
        reasons.append(Reason(code="metrics_replaced", message=message, candidate=run.run))
    return CandidateVerdict(comparison, reasons)


def drift_notes(comparison: Comparison) -> Iterator[Reason]:
    """Yield the note on drift that was seen, unless a check that failed says as much.

    A drop that follows a change of ours is a change in the answers, and no news as drift.
    """
    drift, failed = comparison.drift, failed_checks(comparison)
    if drift and drift.changed:
        if DRIFT not in failed and (drift.same_version or "score" not in failed):
            yield Reason(code=DRIFT, message=drift.message, candidate=comparison.candidate)
    elif drift and drift.confirmed is False:
        yield Reason(code=_WITHDRAWN, message=drift.message, candidate=comparison.candidate)


def failed_checks(comparison: Comparison) -> dict[str, GateCheck]:
    return {check.name: check for check in comparison.checks if check.status == "failed"}


def _checks(case: GateInput, tests: Tests | None, drift: Drift | None) -> Iterator[CheckOutcome]:
    """Yield a result for every check that the policy asks for, whether or not it can be made."""
    unmet, rules = check_preconditions(case), case.rules
    tested = unmet.is_empty
    score = score_check(case, tests, unmet.score, tested=tested)
    fixed_limits = list(fixed_limit_checks(case, run_is_sound=unmet.run_is_sound))
    if case.stopped_early and all(each.check.status != "failed" for each in (score, *fixed_limits)):
        unmet.coverage.append(incomplete_finding(case))
    yield score
    yield coverage_check(case, unmet.coverage, tested=tested)
    if rules.categories and case.categories:
        yield categories_check(case, tests, tested=tested)
    alpha = tests.measure_alpha if tests and tested and not case.stopped_early else None
    for name in case.gated_metrics:
        yield metric_check(case, name, tests, tested=tested, run_is_sound=unmet.run_is_sound)
    for name in case.gated_measures:
        yield gated_measure_check(case, name, alpha, run_is_sound=unmet.run_is_sound)
    growth = {each.measure: each for each in tests.growth} if tests else {}
    for name in rules.max_growth:
        yield growth_check(case, case.of_measure(name), growth.get(name), alpha)
    if rules.drift:
        yield drift_check(case, drift, tested=tested)
    if rules.preference:
        yield preference_check(case, tests, tested=tested)
    yield from fixed_limits


def _test_figures(tests: Tests) -> dict[str, object]:
    """Return the fields of a `Comparison` that come from the statistical tests."""
    kept = ("interval", "p_value", "adjusted_p_value", "categories", "growth", "metrics")
    return {
        "baseline_score": tests.overall.baseline_score,
        "candidate_score": tests.overall.candidate_score,
        "delta": tests.overall.delta,
        "level": round(1 - 2 * tests.alpha, 12),
        "sensitivity": tests.sensitivity,
        **{name: getattr(tests, name) for name in kept},
    }


def _own_rules(rules: GateRules, policy: Policy) -> GateRules | None:
    """Return a benchmark's rules if they differ from the general policy, or else None."""
    own = {name: getattr(rules, name) for name in GateRules.model_fields}
    return GateRules(**own) if any(getattr(policy, k) != v for k, v in own.items()) else None
