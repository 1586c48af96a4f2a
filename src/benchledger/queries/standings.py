"""Decides how one model stands on one benchmark: by its latest run, or by the lack of one.

Only `pass` is good news, and it is given only to a run that the gate passed, while that verdict
stands, its benchmark has failed no audit, and no later run was due.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Literal, NamedTuple

from benchledger.domain.audits import Purpose
from benchledger.domain.decisions import Comparison, GateRules
from benchledger.domain.nights import DriftSeen, Pair
from benchledger.domain.runs import Run, is_answered, without_partial
from benchledger.domain.thresholds import Limits
from benchledger.queries.audits import DatedAudit
from benchledger.queries.liveness import has_died
from benchledger.queries.nights import NightRecord
from benchledger.queries.samples import scoring_method
from benchledger.queries.verdicts import DatedVerdict, last_verdict
from benchledger.storage.decisions import latest_verdict
from benchledger.storage.store import Reader

State = Literal[
    "regression",
    "failed_audit",
    "died",
    "not_run",
    "stopped",
    "errors",
    "inconclusive",
    "outdated",
    "stale",
    "never_run",
    "overridden",
    "running",
    "waiting",
    "pass",
    "ungated",
    "baseline",
]
"""Worst first. `outdated` is a verdict that no longer stands, and `stale` a run that should have
been followed by a night's."""
Quality = Literal["fail", "outdated", "warn", "unmeasured", "pass"]

_SCORES_KEPT = 30


@dataclass(frozen=True)
class Expectations:
    """What the project file asks for. By default it asks for nothing."""

    pairs: Sequence[Pair] = ()
    borrowed: Mapping[str, str] = field(default_factory=dict)
    """The project's `baseline_names()`."""
    rules: Callable[[str], GateRules] = lambda _: GateRules()
    """Gives a benchmark's rules."""
    quality: Callable[[str], Mapping[str, Limits]] = lambda _: {}
    """Gives a benchmark's `quality` settings."""
    due: datetime | None = None
    """When the last night was scheduled that should have begun by now."""
    purposes: Mapping[str, Purpose | None] = field(default_factory=dict)
    """The `purpose` that each benchmark states."""


class PairStatus(NamedTuple):
    """The current state of one model name on one benchmark."""

    benchmark: str
    model: str
    state: State
    latest: Run | None
    """The one run that the state and the figures are of. None if the pair was not run."""
    verdict: DatedVerdict | None = None
    """The gate's last on that run."""
    night: NightRecord | None = None
    """The last night that set out to run the pair, unless a run has been made since."""
    earlier: Run | None = None
    """Its last run, where `latest` is None."""
    unanswered: Comparison | None = None
    """An earlier run's regression, after which no run has been gated or promoted."""
    has_baseline: bool = False
    drift: DriftSeen | None = None
    """What a night noted of the run's drift, which it does with or without a gate."""
    scores: tuple[float, ...] = ()
    """The scores of the last complete runs on the benchmark version of `latest`, oldest first.

    If that is a sample of traffic, they are those of the last samples that were scored alike.
    """
    last_audit: DatedAudit | None = None
    """A failed audit of the benchmark's current version, or else the last of the run's version."""
    spend_usd: float | None = None
    is_retired: bool = False
    """Whether only nights were running it, and the project file no longer has it."""

    @property
    def gate(self) -> Comparison | None:
        """The comparison behind the verdict, while that stands."""
        return self.verdict.comparison if self.verdict and not self.verdict.outdated else None

    @property
    def quality(self) -> Quality | None:
        if self.last_audit is None:
            return None
        audit = self.last_audit.audit
        if not audit.passed:
            return "fail"
        if self.last_audit.outdated_by:
            return "outdated"
        if any(check.status == "warn" for check in audit.checks):
            return "warn"
        return "unmeasured" if audit.unmeasured else "pass"

    @property
    def has_drifted(self) -> bool:
        """Whether its answers have changed, though the model's version has not."""
        found = self.gate and self.gate.drift
        return bool(self.drift or (found and found.changed and found.same_version))

    @property
    def is_settled(self) -> bool:
        """Whether it has a sound run, and nothing stands against that."""
        if self.state == "ungated":
            return not (self.has_baseline or self.unanswered)
        return self.state in ("pass", "baseline", "overridden")


@dataclass(frozen=True)
class StandingReader:
    """Reads the standings of pairs, given what they all need from the ledger."""

    source: Reader
    expected: Expectations
    starts: Mapping[str, int]
    """The `seq` at which each run began."""
    gated: Collection[str]
    baselines: Mapping[Pair, Sequence[str]]
    drift: Mapping[str, DriftSeen]
    """By the id of each run that showed it."""
    failing: Mapping[str, DatedAudit]
    """The audit of each benchmark whose current version has failed it."""
    audit_of: Callable[[str, str], DatedAudit | None]
    """Gives the last audit of a benchmark's version."""

    def read(self, pair: Pair, runs: Sequence[Run], night: NightRecord | None) -> PairStatus:
        """Read a pair's standing from its runs, oldest first, and the last night that had it."""
        tracked = without_partial([run for run in runs if not run.trial])
        history = [run for run in tracked if not run.derived_from]
        last = self._as_judged(history[-1], tracked) if history else None
        is_nightly = night is not None
        latest: Run | None = last
        if night and not (history and self._is_of(night, history[-1])):
            # A run that was made by hand between two attempts is later than the night's own too.
            has_own = any(self._is_of(night, run) for run in history)
            if has_own or (history and self.starts[history[-1].run] > night.seq):
                night = None
            else:
                latest = None
        benchmark, model = pair
        expected = self.expected
        standing = PairStatus(
            benchmark,
            model,
            "never_run",
            latest,
            night=night,
            earlier=None if latest else last,
            unanswered=self._unanswered_regression(tracked, latest),
            has_baseline=bool(self._baseline_of(benchmark, model)),
            last_audit=self.failing.get(benchmark),
            is_retired=bool(night and expected.pairs) and pair not in expected.pairs,
        )
        if latest is None:
            return standing._replace(state=_state_without_run(standing))
        is_gated = latest.run in self.gated
        standing = standing._replace(
            verdict=last_verdict(self.source, latest, expected.borrowed) if is_gated else None,
            last_audit=standing.last_audit or self.audit_of(benchmark, latest.benchmark_version),
            drift=self.drift.get(latest.run),
            scores=self._recent_scores([*history[:-1], latest]),
        )
        state = self._state_of_run(latest, standing)
        is_due = is_nightly and (pair in expected.pairs or not expected.pairs)
        # A night that goes on with an earlier attempt keeps that attempt's runs.
        made = max(filter(None, [latest.time, history[-1].finished, night and night.began]))
        if state in ("pass", "baseline", "ungated") and is_due and made < (expected.due or made):
            state = "stale"
        return standing._replace(state=state)

    def _baseline_of(self, benchmark: str, model: str) -> Sequence[str]:
        return self.baselines.get((benchmark, self.expected.borrowed.get(model, model)), ())

    def _is_baseline(self, run: Run) -> bool:
        """Whether its own pair is gated against it, and not only another model."""
        return run.run in self._baseline_of(run.benchmark, run.model)

    def _is_of(self, night: NightRecord, run: Run) -> bool:
        """Whether the run is the night's. One of an earlier attempt may no longer have fitted."""
        if night.night is None or run.night != night.night:
            return False
        is_new = self.starts[run.run] > night.seq
        return is_new or night.reported is None or run.run in night.reported

    def _as_judged(self, run: Run, tracked: Sequence[Run]) -> Run:
        """Return the run's last rescoring that was gated or promoted, or else the run itself."""
        rescored = (each for each in reversed(tracked) if each.derived_from == run.run)
        return next((r for r in rescored if r.run in self.gated or self._is_baseline(r)), run)

    def _state_of_run(self, run: Run, standing: PairStatus) -> State:
        if run.status == "running":
            return "died" if has_died(self.source, run) else "running"
        verdict = standing.verdict.state if standing.verdict and standing.gate else None
        is_baseline = self._is_baseline(run)
        if verdict == "regression" and not is_baseline:
            return verdict
        if standing.quality == "fail":
            return "failed_audit"
        if verdict == "overridden":
            return verdict
        if run.status == "stopped":
            return "stopped"
        # The gate may have been given another limit on errors than the project file's.
        limit = self.expected.rules(run.benchmark).max_error_rate if run.errors else 1
        if verdict != "pass" and not is_answered(run, limit):
            return "errors"
        if verdict:
            return verdict
        return "baseline" if is_baseline else "outdated" if standing.verdict else "ungated"

    def _unanswered_regression(self, runs: Sequence[Run], shown: Run | None) -> Comparison | None:
        """Return the last verdict on the runs if it is a regression, and not on the `shown` one.

        An inconclusive verdict answers nothing, so it is passed over.
        """
        for run in reversed(runs):
            if self._is_baseline(run):
                return None
            if run.run in self.gated and (c := latest_verdict(self.source, run.run)):
                if c.verdict == "regression" and not c.override:
                    return None if run is shown else c
                if c.verdict == "pass" or c.override:
                    return None
        return None

    def _recent_scores(self, history: Sequence[Run]) -> tuple[float, ...]:
        def scale(run: Run) -> str:
            return scoring_method(self.source, run) if run.sampled else run.benchmark_version

        latest = scale(history[-1])
        alike = (r for r in reversed(history) if r.status == "complete" and scale(r) == latest)
        return tuple(islice((r.score for r in alike if r.score is not None), _SCORES_KEPT))[::-1]


def _state_without_run(standing: PairStatus) -> State:
    if (night := standing.night) is None:
        return "never_run"
    pair = standing.benchmark, standing.model
    is_left_out = any(pair in problem.pairs for problem in night.problems)
    return "waiting" if night.ending == "going" and not is_left_out else "not_run"
