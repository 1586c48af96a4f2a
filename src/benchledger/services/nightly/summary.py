"""Collects what a night finds, sums it up, and formats the summary as text or Markdown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from shlex import quote
from typing import Literal, NamedTuple, Self

from benchledger.config.project import Project
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import BenchledgerError, InputError, format_list
from benchledger.domain.markup import code_span, code_span_cell
from benchledger.domain.nights import NIGHT_MEANINGS, NightBisection, NightDrift
from benchledger.domain.runs import Run, is_answered
from benchledger.domain.values import FrozenModel, Text
from benchledger.gating.policy import configured_policy
from benchledger.gating.report import describe, describe_drift, headline, markdown_link, view_url
from benchledger.llm.keys import sanitize_message
from benchledger.services.outcomes import worst_outcome

Fault = Literal["error", "bad_input", "incomplete"]
Outcome = Literal[Fault, "regression", "failed_audit", "pass", "ungated"]

_OUTCOME_OF_VERDICT: dict[str, Outcome] = {
    "pass": "pass",
    "regression": "regression",
    "inconclusive": "incomplete",
}
NOT_RUN = "runs"
"""The subject of the problem that lists the pairs without a run."""


class NightProblem(FrozenModel):
    subject: str
    """BENCHMARK:MODEL, or the step that went wrong."""
    fault: Fault
    message: Text

    @classmethod
    def of(cls, subject: str, error: Exception) -> Self:
        fault: Fault = "bad_input" if isinstance(error, InputError) else "error"
        return cls(subject=subject, fault=fault, message=error_message(error))


class Ungated(FrozenModel):
    """A run that was not gated, because its benchmark and model have no baseline."""

    benchmark: str
    model: str
    run: str
    promote: str | None
    """The command that gives the pair a baseline. None where the run is not fit to be one."""


class NightSummary(FrozenModel):
    """All that a night found. The attributes are the keys of `benchledger nightly --json`."""

    night: str
    outcome: Outcome
    interrupted: bool
    runs: tuple[Run, ...]
    audits: tuple[Audit, ...]
    gate: Decision | None
    drift: tuple[NightDrift, ...]
    """What is new tonight. Drift that has stood since an earlier night is only in `gate`."""
    bisections: tuple[NightBisection, ...]
    ungated: tuple[Ungated, ...]
    problems: tuple[NightProblem, ...]
    warnings: tuple[Text, ...]
    mlflow: str | None
    """Where the ledger was mirrored."""
    dashboard: str
    """The address that its links start with."""

    @property
    def headline(self) -> str:
        meaning = "It was interrupted." if self.interrupted else NIGHT_MEANINGS[self.outcome]
        return f"Night {self.night}: {self.outcome.replace('_', ' ').upper()}. {meaning}"


def error_message(error: Exception) -> str:
    """Return an error's message, scrubbed of keys unless it is our own, which holds none."""
    if isinstance(error, BenchledgerError):
        return str(error)
    return sanitize_message(f"Unexpected {type(error).__name__}: {error}")


class NightFinding(NamedTuple):
    status: str
    """Such as `pass` or `fail`."""
    lines: list[str]
    """A heading, and its details."""
    url: str | None = None


def findings(summary: NightSummary) -> Iterator[NightFinding]:
    """Yield what the night found, from its audits to its warnings, for display."""
    for audit in summary.audits:
        status = "pass" if audit.passed else "fail"
        remarks = [
            f"{check.status}: {check.name}. {check.detail}"
            for check in audit.checks
            if check.status in ("warn", "fail")
        ]
        yield NightFinding(
            status,
            [f"AUDIT {'PASSED' if audit.passed else 'FAILED'}  {audit.benchmark}", *remarks],
        )
    if summary.gate:
        for comparison in summary.gate.comparisons:
            url = view_url(summary.dashboard, comparison)
            yield NightFinding(comparison.verdict, describe(summary.gate, comparison), url)
    yield from _causes_and_drift(summary)
    for each in summary.ungated:
        advice = f" To set one: {each.promote}" if each.promote else ""
        heading = f"UNGATED  {each.benchmark}:{each.model}"
        yield NightFinding("ungated", [heading, f"No baseline yet.{advice}"])
    for problem in summary.problems:
        yield NightFinding("fail", [f"PROBLEM  {problem.subject}", problem.message])
    for warning in summary.warnings:
        yield NightFinding("warn", ["WARNING", warning])


def _causes_and_drift(summary: NightSummary) -> Iterator[NightFinding]:
    for each in summary.bisections:
        when = "" if each.night == summary.night else f", from night {each.night}"
        heading = f"{each.outcome.replace('_', ' ').upper()}  {each.benchmark}:{each.model}{when}"
        status = "warn" if each.outcome == "undecided" else "fail"
        yield NightFinding(status, [f"BISECTION: {heading}", *each.message.split("\n")])
    told = {each.message for each in summary.gate.reasons} if summary.gate else set()
    for found in summary.drift:
        if found.drift.changed or found.drift.message not in told:
            lines = [line for line in describe_drift(found) if line not in told]
            yield NightFinding("warn" if found.drift.changed else "pass", lines)


def format_plain(summary: NightSummary) -> str:
    lines = [summary.headline]
    for run in summary.runs:
        score, interval = _format_score(run)
        lines.append(f"{run.run}  {run.benchmark}:{run.model}  {score} (95% interval {interval})")
    for _, (heading, *details), url in findings(summary):
        lines += [heading, *(f"  {line}" for line in (*details, url) if line)]
    return "\n".join(lines)


def brief_lines(summary: NightSummary) -> Iterator[str]:
    """Yield the lines of a summary alert: one for each run, and each further finding."""
    comparisons = (
        {each.candidate: each for each in summary.gate.comparisons} if summary.gate else {}
    )
    for run in summary.runs:
        if (comparison := comparisons.get(run.run)) and comparison.delta is not None:
            yield headline(comparison, summary.gate.reasons if summary.gate else ())
        else:
            verdict = comparison.verdict.upper() if comparison else "UNGATED"
            score, interval = _format_score(run)
            yield f"{verdict}  {run.benchmark}:{run.model}  {score} (95% interval {interval})"
    yield from (each.lines[0] for each in _causes_and_drift(summary))
    yield from (f"AUDIT FAILED  {audit.benchmark}" for audit in summary.audits if not audit.passed)
    yield from (f"WARNING  {warning}" for warning in summary.warnings)


def markdown(summary: NightSummary) -> str:
    lines = [f"## {summary.headline}", ""]
    if summary.runs:
        lines += ["| Benchmark | Model | Score | 95% interval | Items | Errors | Status | Run |"]
        lines += ["|---|---|--:|--:|--:|--:|---|---|", *map(_format_row, summary.runs), ""]
    for _, (heading, *details), url in findings(summary):
        lines += [f"- {code_span(heading)}", *(f"  - {code_span(line)}" for line in details)]
        if url:
            lines.append(f"  - {markdown_link(url)}")
    return "\n".join(lines) + "\n"


def _format_score(run: Run) -> tuple[str, str]:
    score = "-" if run.score is None else f"{run.score:.1%}"
    return score, " to ".join(f"{end:.1%}" for end in run.interval or ()) or "-"


def _format_row(run: Run) -> str:
    names = map(code_span_cell, (run.benchmark, run.model))
    cells = (*names, *_format_score(run), run.items, run.errors, run.status, run.run)
    return f"| {' | '.join(map(str, cells))} |"


@dataclass
class NightLog:
    """Collects what the steps of a night find, and sums it up."""

    project: Project
    runs: list[Run] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    decision: Decision | None = None
    ungated: list[Run] = field(default_factory=list)
    problems: list[NightProblem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    mlflow: str | None = None
    earlier: dict[str, str] = field(default_factory=dict)
    """A note on each run that an earlier attempt at this night made, by its id."""
    confirmations: dict[str, str | None] = field(default_factory=dict)
    """The id of each run that regressed or drifted, and that of its fresh run, if it had one."""
    only_drifted: list[str] = field(default_factory=list)
    """Those of `confirmations` that did not regress."""
    drift: list[NightDrift] = field(default_factory=list)
    bisections: list[NightBisection] = field(default_factory=list)
    searching: set[str] = field(default_factory=set)
    """The ids of the runs whose regressions are still to be bisected."""

    def warn_once(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def summary(self, night: str, planned: Iterable[str], *, interrupted: bool) -> NightSummary:
        """Sum up the night so far. `planned` has a `BENCHMARK:MODEL` for each intended run."""
        problems = list(self.problems)
        known = {f"{r.benchmark}:{r.model}" for r in self.runs} | {p.subject for p in problems}
        if left_out := [pair for pair in planned if pair not in known]:
            message = f"Not run: {format_list(left_out, most=20)}."
            problems.append(NightProblem(subject=NOT_RUN, fault="incomplete", message=message))
        outcomes: set[Outcome] = {"ungated", *(problem.fault for problem in problems)}
        if self.decision:
            outcomes.add(_OUTCOME_OF_VERDICT[self.decision.outcome])
        if not all(audit.passed for audit in self.audits):
            outcomes.add("failed_audit")
        if interrupted:
            outcomes.add("incomplete")
        return NightSummary(
            night=night,
            outcome=worst_outcome(outcomes),
            interrupted=interrupted,
            runs=tuple(self.runs),
            audits=tuple(self.audits),
            gate=self.decision,
            drift=tuple(self.drift),
            bisections=(*self.bisections, *self._unfinished_bisections(night) * interrupted),
            ungated=tuple(map(self._as_ungated, self.ungated)),
            problems=tuple(problems),
            warnings=(*self._warn_of_earlier_runs(), *self.warnings),
            mlflow=self.mlflow,
            dashboard=self.project.settings.dashboard.url,
        )

    def _unfinished_bisections(self, night: str) -> list[NightBisection]:
        message = "The bisection was interrupted. To go on with it: benchledger nightly"
        return [
            NightBisection(benchmark=run.benchmark, model=run.model, night=night, message=message)
            for run in self.runs
            if run.run in self.searching
        ]

    def _warn_of_earlier_runs(self) -> Iterator[str]:
        if old := [run for run in self.runs if run.run in self.earlier]:
            made = (f"{run.benchmark}:{run.model} at {run.time:%Y-%m-%d %H:%M} UTC" for run in old)
            yield (
                "These runs are from an earlier attempt at this night: "
                f"{format_list(made, most=20)}. "
                "To ask their models anew: benchledger nightly --fresh"
            )

    def _as_ungated(self, run: Run) -> Ungated:
        owner = self.project.baseline_names().get(run.model, run.model)
        owners = (r for r in self.runs if (r.benchmark, r.model) == (run.benchmark, owner))
        candidate = next(owners, run)
        command = f"benchledger promote {candidate.run}"
        if candidate.model != owner:
            command += f" --as {quote(owner)}"
        limit = configured_policy(self.project, candidate.benchmark).max_error_rate
        is_sound = is_answered(candidate, limit)
        return Ungated(
            benchmark=run.benchmark,
            model=run.model,
            run=run.run,
            promote=command if is_sound else None,
        )
