"""From cases to the checks on each, and so to a verdict on each and on the release."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchledger.domain.decisions import (
    Comparison,
    Decision,
    GateRules,
    Policy,
    Reason,
    verdict_of,
    worst,
)
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import Checked
from benchledger.gating.coverage import coverage_check
from benchledger.gating.drops import categories_check, metric_check, score_check
from benchledger.gating.evidence import evidence
from benchledger.gating.measures import Amounts, measure_check
from benchledger.gating.obstacles import find_obstacles, incomplete
from benchledger.gating.remarks import notes
from benchledger.gating.rules import rule_checks
from benchledger.gating.testing import Tests, run_tests

_EFFECTS = {"failed": "regression", "undecided": "inconclusive"}


class CandidateVerdict(NamedTuple):
    comparison: Comparison
    reasons: list[Reason]


def decide(cases: Sequence[GateInput], policy: Policy, ledger_head: str) -> Decision:
    share = share_of_alpha(cases)
    return combine_verdicts([judge(case, policy, share) for case in cases], policy, ledger_head)


def share_of_alpha(cases: Sequence[GateInput]) -> float:
    """Bonferroni, over the candidates whose tests count."""
    return 1 / max(1, sum(find_obstacles(case).are_none for case in cases))


def combine_verdicts(
    judged: Sequence[CandidateVerdict], policy: Policy, ledger_head: str
) -> Decision:
    comparisons = [each.comparison for each in judged]
    blocking = [each for each in comparisons if each.verdict != "pass"]
    return Decision(
        verdict=worst([each.verdict for each in comparisons]),
        overridden=bool(blocking) and all(each.override for each in blocking),
        reasons=tuple(reason for each in judged for reason in each.reasons),
        comparisons=tuple(comparisons),
        policy=policy,
        head=ledger_head,
    )


def judge(case: GateInput, policy: Policy, share: float) -> CandidateVerdict:
    """`share` is this candidate's part of the policy's alpha."""
    run = case.candidate
    limited = [Amounts(case, name) for name in case.rules.max_growth]
    tests = run_tests(case, limited, policy.alpha, share) if case.pairs else None
    made = list(_checks(case, limited, tests))
    checks = tuple(each.check for each in made)
    verdict = verdict_of(checks)
    comparison = Comparison(
        benchmark=run.benchmark,
        model=run.model,
        candidate=run.run,
        baseline=case.baseline[-1].run if case.baseline else None,
        baselines=tuple(each.run for each in case.baseline),
        verdict=verdict,
        checks=checks,
        rules=_own_rules(case.rules, policy),
        override=None if verdict == "pass" else case.override,
        **evidence(case),
        **_figures(tests) if tests else {},
    )
    findings = (finding for each in made for finding in each.findings)
    reasons = [
        Reason(code=code, message=message, candidate=run.run, effect=_EFFECTS[status])
        for code, message, status in sorted(findings, key=lambda each: each.status != "failed")
    ]
    reasons += (Reason(code=code, message=note, candidate=run.run) for code, note in notes(case))
    return CandidateVerdict(comparison, reasons)


def _checks(case: GateInput, limited: Sequence[Amounts], tests: Tests | None) -> Iterator[Checked]:
    """Every check that the policy asks for, whether or not it can be made."""
    obstacles, rules = find_obstacles(case), case.rules
    tested = obstacles.are_none
    score = score_check(case, tests, obstacles.score, tested=tested)
    lines = list(rule_checks(case, run_is_sound=obstacles.run_is_sound))
    if case.stopped_early and all(each.check.status != "failed" for each in (score, *lines)):
        obstacles.coverage.append(incomplete(case))
    yield score
    yield coverage_check(case, obstacles.coverage, tested=tested)
    if rules.categories and case.categories:
        yield categories_check(case, tests, tested=tested)
    for name in rules.metrics:
        yield metric_check(case, name, tests, tested=tested)
    growth = {each.measure: each for each in tests.growth} if tests else {}
    alpha = tests.measure_alpha if tests and tested and not case.stopped_early else None
    for amounts in limited:
        yield measure_check(case, amounts, growth.get(amounts.name), alpha)
    yield from lines


def _figures(tests: Tests) -> dict[str, object]:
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
    own = {name: getattr(rules, name) for name in GateRules.model_fields}
    return GateRules(**own) if any(getattr(policy, k) != v for k, v in own.items()) else None
