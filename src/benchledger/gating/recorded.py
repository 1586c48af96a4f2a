"""What the gate said of a run, and what that run is best compared with."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from benchledger.domain.decisions import Comparison, Decision, Policy, Reason
from benchledger.domain.runs import Run, without_partial
from benchledger.gating.baselines import baseline_of
from benchledger.gating.compare import SideBySide
from benchledger.storage.decisions import latest_decision
from benchledger.storage.runs import oldest_first
from benchledger.storage.store import Reader, head


class RecordedVerdict(NamedTuple):
    decision: Decision
    comparison: Comparison

    @property
    def reasons(self) -> list[Reason]:
        return [r for r in self.decision.reasons if r.candidate == self.comparison.candidate]


def verdict_alone(source: Reader, sides: SideBySide, policy: Policy) -> RecordedVerdict:
    """As if the gate had decided on just this pair."""
    found = {"verdict": sides.verdict, "reasons": sides.reasons, "comparisons": (sides,)}
    return RecordedVerdict(Decision(**found, policy=policy, head=head(source).hash), sides)


def recorded_verdict(source: Reader, candidate: str) -> RecordedVerdict | None:
    decision = latest_decision(source, candidate)
    if decision is None:
        return None
    return RecordedVerdict(
        decision, next(c for c in decision.comparisons if c.candidate == candidate)
    )


def usual_baseline(
    source: Reader, candidate: Run, runs: Sequence[Run], borrowed: Mapping[str, str]
) -> str | None:
    """The run that it was gated against, else its baseline, else the nearest before it.

    `runs` are oldest first.
    """
    recorded = recorded_verdict(source, candidate.run)
    gated = recorded.comparison.baselines if recorded else ()
    promoted = baseline_of(source, candidate.benchmark, candidate.model, borrowed)
    earlier = [
        run
        for run in takewhile(lambda each: each.run != candidate.run, runs)
        if run.benchmark == candidate.benchmark and run.status == "complete" and not run.trial
    ]
    own = [run for run in earlier if run.model == candidate.model]
    choices = (*earlier, *without_partial(own), *oldest_first(source, promoted))
    worst_first = [run.run for run in choices]
    return next((run for run in reversed([*worst_first, *gated]) if run != candidate.run), None)
