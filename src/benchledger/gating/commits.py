"""Gates a candidate against the run of its model at a commit."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from benchledger.config.project import Project
from benchledger.domain.decisions import Decision, Reason, verdict_of
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.events import GateDecided
from benchledger.domain.runs import Run
from benchledger.domain.thresholds import is_stale
from benchledger.gating.advice import without_promotion
from benchledger.gating.causes import with_causes
from benchledger.gating.decision import (
    CandidateVerdict,
    combine_verdicts,
    share_of_alpha,
)
from benchledger.gating.inputs import GateInput
from benchledger.gating.policy import general_policy, policy_for
from benchledger.gating.preferences import evaluate_with_choices
from benchledger.gating.reading import read_gate_input
from benchledger.gating.rules.outcome import (
    CheckValues,
    GateFinding,
    check_from_findings,
    is_large_drop,
)
from benchledger.storage.store import Reader, Store, head


@dataclass(frozen=True)
class CommitBaseline:
    """What a candidate is compared with, and what its report is to say of that."""

    run: Run | None
    """A complete run on the candidate's items and scorer. Its prompt may be the commit's."""
    absence: str
    """Why there is no run."""
    doubts: list[GateFinding]
    """Why the comparison cannot earn a pass."""
    notes: dict[str, str]
    """Messages by their codes."""
    added: Collection[str]
    """The ids of the items that came together with an edit of the model."""


def read_against(
    source: Reader, project: Project, candidate: Run, baseline: Run | None
) -> GateInput:
    rules = policy_for(source, project, candidate.benchmark, {})
    case = read_gate_input(source, candidate, [baseline] if baseline else [], rules, project.folder)
    case.incomparable = {}  # Only the prompt can differ, and that edit is what is being tested.
    case.audit_is_stale = is_stale(case.audit, project.quality(candidate.benchmark))
    return case


def gate_against(
    store: Store, project: Project, pairs: Sequence[tuple[Run, CommitBaseline]]
) -> Decision:
    """Decide on the candidates as one release under the project's policy, and record that."""
    policy = general_policy(project, {})
    with store.reading() as source:
        cases = [read_against(source, project, run, baseline.run) for run, baseline in pairs]
        share = share_of_alpha(cases)
        evaluate = partial(evaluate_with_choices, source, project, policy=policy, share=share)
        verdicts = []
        for case, (_, baseline) in zip(cases, pairs, strict=True):
            verdict, doubts = evaluate(case), baseline.doubts
            if baseline.added and not doubts and verdict.comparison.verdict == "pass":
                doubts = list(_hidden_by_new_items(case, baseline.added, evaluate))
            verdicts.append(_amend(verdict, replace(baseline, doubts=doubts)))
        decision = combine_verdicts(verdicts, policy, head(source).hash)
        decision = with_causes(source, project, decision)
    store.append(GateDecided(decision=decision))
    return decision


def _hidden_by_new_items(
    case: GateInput, added: Collection[str], evaluate: Callable[[GateInput], CandidateVerdict]
) -> Iterator[GateFinding]:
    """Gate the old items alone, since new ones that suit the change can offset or dilute a drop."""
    hashes = {item: content for item, content in case.hashes.items() if item not in added}
    kept = set(hashes.values())
    before, after = (
        {content: each for content, each in side.items() if content in kept}
        for side in (case.before, case.after)
    )
    old = replace(case, before=before, after=after, hashes=hashes)
    if not old.pairs:
        return
    alone = evaluate(old).comparison
    worse = {each.name for each in alone.checks if each.status == "failed"}
    if worse := worse | ({"score"} if is_large_drop(old.drop, old.rules) else set()):
        scores = f"{old.test.baseline_score:.1%} to {old.test.candidate_score:.1%}"
        change = f"the score goes from {scores}, and " * (alone.delta is not None)
        yield GateFinding(
            "benchmark_loosened",
            f"The new items hide a drop. On the {format_count(len(old.pairs), 'old item')} alone, "
            f"{change}{format_list(sorted(worse))} would not hold. To accept that, merge the new "
            "items on their own first.",
        )


def _amend(verdict: CandidateVerdict, baseline: CommitBaseline) -> CandidateVerdict:
    """Add the doubts as a check and the notes as reasons, and take out advice to promote a run."""
    comparison, run = verdict.comparison, verdict.comparison.candidate
    reworded = {
        each.message: baseline.absence
        if each.code == "no_baseline"
        else without_promotion(each.message, comparison)
        for each in verdict.reasons
    }
    checks = [
        check.model_copy(
            update={"message": "\n".join(reworded.get(n, n) for n in check.message.split("\n"))}
        )
        for check in comparison.checks
    ]
    reasons = [
        each.model_copy(update={"message": reworded[each.message]}) for each in verdict.reasons
    ]
    if baseline.doubts:
        checks.append(check_from_findings("baseline", CheckValues(), baseline.doubts, "").check)
    added = [
        *(Reason(code=code, message=note, candidate=run) for code, note in baseline.notes.items()),
        *(
            Reason(code=each.code, message=each.message, candidate=run, effect="inconclusive")
            for each in baseline.doubts
        ),
    ]
    update = {"checks": tuple(checks), "verdict": verdict_of(checks)}
    ordered = sorted(
        [*added, *reasons], key=lambda r: (r.effect != "regression", r.effect == "note")
    )
    return CandidateVerdict(comparison.model_copy(update=update), ordered)
