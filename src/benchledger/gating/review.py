"""Sets two runs as they are today beside what the gate has recorded of the candidate."""

from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Comparison, Decision, Drift, GateRules
from benchledger.domain.events import GateOverridden
from benchledger.domain.nights import DriftSeen, pair_subject
from benchledger.domain.runs import Run
from benchledger.gating.causes import with_causes
from benchledger.gating.decision import combine_verdicts
from benchledger.gating.policy import policy_for
from benchledger.gating.preferences import (
    Judging,
    evaluate_with_choices,
    judged_items,
    read_judging_by_hand,
)
from benchledger.gating.reading import read_gate_input
from benchledger.queries.drift_marks import read_confirmed_drift
from benchledger.queries.verdicts import DatedVerdict, verdict_history
from benchledger.storage.decision_history import decision_at
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, head

_FROM_THE_FRESH_RUN = ("not_confirmed", "unconfirmed")


class CandidateDecision(NamedTuple):
    """One candidate's comparison, with the decision that it is part of."""

    decision: Decision
    comparison: Comparison

    def messages(self, *codes: str) -> list[str]:
        """Return the messages of this candidate's reasons that have one of these codes."""
        own = (r for r in self.decision.reasons if r.candidate == self.comparison.candidate)
        return [reason.message for reason in own if reason.code in codes]


class ComparisonReview:
    """Two runs' comparison, and the verdict that applies to it. `source` must stay open."""

    def __init__(self, source: Reader, project: Project, baseline: Run, candidate: Run) -> None:
        self.source, self.project = source, project
        self.baseline, self.candidate = baseline, candidate
        self.policy = policy_for(source, project, candidate.benchmark, {})
        self.case = read_gate_input(source, candidate, [baseline], self.policy, project.folder)
        self._alone = evaluate_with_choices(source, project, self.case, self.policy, 1)
        self.alone = self._alone.comparison
        """The verdict on just these two runs, by today's policy."""
        self.history = verdict_history(source, candidate, project.baseline_names())
        """The gate's verdicts on the candidate, against any baseline, newest first."""

    @cached_property
    def standing(self) -> DatedVerdict | None:
        """The gate's verdict, if it is not out of date and this baseline was among its own."""
        last = next((each for each in self.history if not each.outdated), None)
        return last if last and self.baseline.run in last.comparison.baselines else None

    @cached_property
    def shown(self) -> CandidateDecision:
        """The verdict that is `standing`, or else the one on these runs `alone`."""
        if self.standing:
            return self.recorded(self.standing)
        decision = combine_verdicts([self._alone], self.policy, head(self.source).hash)
        return CandidateDecision(with_causes(self.source, self.project, decision), self.alone)

    def recorded(self, verdict: DatedVerdict) -> CandidateDecision:
        return CandidateDecision(decision_at(self.source, verdict.seq), verdict.comparison)

    @property
    def rests_on_fresh_run(self) -> bool:
        """Whether the figures that are shown may be those of the run that was to confirm them."""
        return bool(
            self.shown.comparison.confirmation and self.shown.messages(*_FROM_THE_FRESH_RUN)
        )

    @property
    def rests_on_other_runs(self) -> bool:
        """Whether the figures that are shown come from more than the two runs' answers."""
        return self.rests_on_fresh_run or len(self.shown.comparison.baselines) > 1

    @property
    def other_rules(self) -> list[str]:
        """Name the settings in which today's policy differs from that of the verdict shown."""
        decision, comparison = self.shown
        then = dict(comparison.rules or decision.policy) | {"alpha": decision.policy.alpha}
        names = (*GateRules.model_fields, "alpha")
        return [name for name in names if then[name] != getattr(self.policy, name)]

    @property
    def newest(self) -> Run | None:
        """The last whole run of the candidate's model on its benchmark, if that is a later one."""
        run = self.candidate
        series = list_runs(self.source, run.benchmark, run.model, with_replaced=True)
        later = takewhile(lambda each: each.run != run.run, reversed(series))
        return next((r for r in later if not (r.trial or r.derived_from or r.partial)), None)

    @cached_property
    def overrider(self) -> str | None:
        """Who let the candidate through, if the verdict shown is overridden."""
        stored = read_indexed_events(self.source, GateOverridden, self.candidate.run)
        reason = self.shown.comparison.override
        return next((each.by for *_, each in reversed(stored) if each.reason == reason), None)

    @cached_property
    def drift(self) -> Drift | None:
        """The candidate's drift. If a fresh run has settled it, that holds for any baseline."""
        run = self.candidate
        seen = read_indexed_events(self.source, DriftSeen, pair_subject(run.benchmark, run.model))
        confirmed = [each for *_, each in seen if each.run == run.run and each.confirmation]
        for night in read_confirmed_drift(self.source, confirmed[-1:]):
            return night.drift
        own = self.shown.comparison.drift
        if own and own.changed:
            gated = filter(None, (each.comparison.drift for each in self.history))
            settled = (d for d in gated if d.confirmed is not None and d.reference == own.reference)
            return next(settled, own)
        return own

    @property
    def has_drifted(self) -> bool:
        """Whether there is drift that no change of the model's version or address explains."""
        return bool(self.drift and self.drift.changed and self.drift.same_version)

    @cached_property
    def judging(self) -> Judging | None:
        """The preference of the policy's judge, or else of one that was asked by hand."""
        found, case = self.shown.comparison.preference, self.case
        if found is None or found.win_rate is None:
            by_hand = read_judging_by_hand(self.source, case, self.policy)
            return by_hand or (Judging(found, []) if found else None)
        rules = self.shown.comparison.rules or self.shown.decision.policy
        return Judging(
            found, judged_items(self.source, self.project, replace(case, rules=rules), found)
        )
