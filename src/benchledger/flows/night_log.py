"""What a night has found so far, and the summary of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from shlex import quote

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import listing
from benchledger.domain.runs import Run, is_usable
from benchledger.flows.summary import MEANINGS, NOT_RUN, NightSummary, Outcome, Problem, Ungated
from benchledger.gating.policies import configured_policy
from benchledger.project.project import Project

_OF_VERDICT: dict[str, Outcome] = {
    "pass": "pass",
    "regression": "regression",
    "inconclusive": "incomplete",
}


@dataclass
class NightLog:
    project: Project
    runs: list[Run] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    decision: Decision | None = None
    ungated: list[Run] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    mlflow: str | None = None
    earlier: dict[str, str] = field(default_factory=dict)
    """A note on each run that an earlier attempt at this night made, by its id."""

    def summary(self, night: str, planned: Iterable[str], *, interrupted: bool) -> NightSummary:
        """`planned` has a `BENCHMARK:MODEL` for each run that was to be made."""
        problems = list(self.problems)
        known = {f"{r.benchmark}:{r.model}" for r in self.runs} | {p.subject for p in problems}
        if left_out := [pair for pair in planned if pair not in known]:
            message = f"Not run: {listing(left_out, most=20)}."
            problems.append(Problem(subject=NOT_RUN, fault="incomplete", message=message))
        outcomes: set[Outcome] = {"ungated", *(problem.fault for problem in problems)}
        if self.decision:
            outcomes.add(_OF_VERDICT[self.decision.outcome])
        if not all(audit.passed for audit in self.audits):
            outcomes.add("failed_audit")
        if interrupted:
            outcomes.add("incomplete")
        return NightSummary(
            night=night,
            outcome=next(outcome for outcome in MEANINGS if outcome in outcomes),
            interrupted=interrupted,
            runs=tuple(self.runs),
            audits=tuple(self.audits),
            gate=self.decision,
            ungated=tuple(map(self._as_ungated, self.ungated)),
            problems=tuple(problems),
            warnings=(*self._earlier_runs(), *self.warnings),
            mlflow=self.mlflow,
            dashboard=self.project.settings.dashboard.url,
        )

    def is_sound(self, run: Run) -> bool:
        limit = configured_policy(self.project, run.benchmark).max_error_rate
        return is_usable(run, limit)

    def _earlier_runs(self) -> Iterator[str]:
        if old := [run for run in self.runs if run.run in self.earlier]:
            made = (f"{run.benchmark}:{run.model} at {run.time:%Y-%m-%d %H:%M} UTC" for run in old)
            yield (
                f"These runs are from an earlier attempt at this night: {listing(made, most=20)}. "
                "To ask their models anew: benchledger nightly --fresh"
            )

    def _as_ungated(self, run: Run) -> Ungated:
        owner = self.project.baseline_names().get(run.model, run.model)
        owners = (r for r in self.runs if (r.benchmark, r.model) == (run.benchmark, owner))
        fit = next(owners, run)
        command = f"benchledger promote {fit.run}"
        if fit.model != owner:
            command += f" --as {quote(owner)}"
        return Ungated(
            benchmark=run.benchmark,
            model=run.model,
            run=run.run,
            promote=command if self.is_sound(fit) else None,
        )
