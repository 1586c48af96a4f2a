"""Finds what is worth an alert in a night's results, and which of it a destination has not heard."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from benchledger.domain.alerts import Alert, Topic, Wording
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.markup import page_url
from benchledger.domain.runs import is_usable
from benchledger.domain.values import Interval
from benchledger.gating.report import describe, view_url
from benchledger.queries.change_points import ChangePoint, read_changes
from benchledger.queries.trends import history_of
from benchledger.storage.decisions import latest_verdicts
from benchledger.storage.store import Reader

_RECENT_RUNS = 30


@dataclass(frozen=True)
class Notice:
    alert: Alert
    wording: Wording
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """The top of the interval of each significant drop, by the names of `Alert.floors`."""


@dataclass(frozen=True)
class Steps:
    """The change points of one series in one direction.

    They share a topic. The marks of each are its run, and the series' last run at the time.
    """

    runs: Sequence[str]
    """The whole series, oldest first."""
    notices: Sequence[Notice]
    latest: str
    """The run of the series' last change point, in either direction."""


@dataclass(frozen=True)
class Pass:
    topic: Topic
    changes: Mapping[str, float] = field(default_factory=dict)
    """By the names of `Alert.goals`. Without any, it is a recovery outright."""


@dataclass
class Findings:
    notices: list[Notice] = field(default_factory=list)
    steps: list[Steps] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)


def recoveries(findings: Findings, heard: Mapping[Topic, Sequence[Alert]]) -> set[Topic]:
    """A drop at the edge of what the gate can see passes on some nights, and has not gone."""
    return {
        each.topic
        for each in findings.passes
        if each.topic in heard
        and all(
            each.changes.get(name, goal) >= goal
            for name, goal in heard[each.topic][-1].goals.items()
        )
    }


def news(findings: Findings, heard: Mapping[Topic, Sequence[Alert]]) -> Iterator[Notice]:
    """`heard` has the alerts on each topic since it last recovered, oldest first."""
    for notice in findings.notices:
        if _is_new(notice, heard.get(notice.alert.topic, ())):
            yield notice
    for steps in findings.steps:
        yield from _new_steps(steps, heard.get(steps.notices[0].alert.topic, ()))


def _is_new(notice: Notice, earlier: Sequence[Alert]) -> bool:
    if not earlier or set(notice.alert.marks) - {mark for each in earlier for mark in each.marks}:
        return True
    floors = earlier[-1].floors
    return any(name not in floors or top < floors[name] for name, top in notice.ceilings.items())


def _new_steps(steps: Steps, earlier: Sequence[Alert]) -> Iterator[Notice]:
    """A change point's place is estimated anew each night, so it is not known by its run.

    Each one that was announced accounts for the nearest that had happened by then.
    """
    places = {run: place for place, run in enumerate(steps.runs)}
    found = {places[notice.alert.marks[0]]: notice for notice in steps.notices}
    announced = [[places.get(run, -1) for run in alert.marks] for alert in earlier]
    pairs = sorted(
        (abs(now - then), now, number)
        for now in found
        for number, (then, last_seen) in enumerate(announced)
        if now <= last_seen + 1
    )
    spent = set()
    for _, now, number in pairs:
        if now in found and number not in spent:
            spent.add(number)
            del found[now]
    for place, notice in found.items():
        # A new destination is not told the series' whole history.
        if place >= len(steps.runs) - _RECENT_RUNS or steps.runs[place] == steps.latest:
            yield notice


_JUDGED_BY_SIZE = ("significant_drop", "category_drop", "metric_drop")
_SHARE_LEFT = 1 / 4
"""Of a drop that counts as recovered."""
_PASSES_TO_RECOVER = 7


class AlertCollector:
    """Collects the findings of one night."""

    def __init__(self, night: str | None, dashboard: str) -> None:
        self.findings = Findings()
        self._night, self._dashboard = night, dashboard

    def add(self, alert: Alert, heading: str, *details: str) -> None:
        """A finding that no single page is about."""
        url = page_url(self._dashboard, "overview")
        self.findings.notices.append(Notice(alert, self._worded(url, heading, *details)))

    def read_decision(self, decision: Decision) -> None:
        """An inconclusive night, or an override, neither raises a regression nor ends one."""
        for each in decision.comparisons:
            topic = Topic(kind="regression", about=(each.benchmark, each.model))
            if each.verdict == "pass":
                changes = {name: delta for name, delta, *_ in _changes(each, dropped=False)}
                self.findings.passes.append(Pass(topic, changes))
            elif each.verdict == "regression" and each.override is None:
                self.findings.notices.append(self._regression(topic, decision, each))

    def read_audit(self, audit: Audit) -> None:
        url = page_url(
            self._dashboard, "benchmark", benchmark=audit.benchmark, version=audit.benchmark_version
        )
        for check in audit.checks:
            topic = Topic(kind="failed_audit", about=(audit.benchmark, check.name))
            if check.status == "fail":
                heading = f"AUDIT FAILED  {audit.benchmark}: {check.name}"
                wording = self._worded(url, heading, check.detail)
                self.findings.notices.append(Notice(Alert(topic=topic), wording))
            elif check.status != "skipped":
                self.findings.passes.append(Pass(topic))

    def read_trends(self, source: Reader, benchmark: str, models: Collection[str]) -> None:
        """Change points, and streaks of passes."""
        points = read_changes(source, benchmark, models).change_points
        gated = latest_verdicts(source, benchmark)
        for model in models:
            own = [point for point in points if point.model == model]
            runs = [run.run for run in history_of(source, benchmark, [model]) if is_usable(run)]
            verdicts = [gated[run].verdict for run in runs if run in gated]
            if verdicts[-_PASSES_TO_RECOVER:] == ["pass"] * _PASSES_TO_RECOVER:
                self.findings.passes.append(
                    Pass(Topic(kind="regression", about=(benchmark, model)))
                )
            for way in ("down", "up"):
                topic = Topic(kind="change_point", about=(benchmark, model, way))
                alike = [point for point in own if (point.delta < 0) == (way == "down")]
                if notices := [self._change_point(topic, point, runs[-1]) for point in alike]:
                    self.findings.steps.append(Steps(runs, notices, latest=own[-1].run))

    def _regression(self, topic: Topic, decision: Decision, c: Comparison) -> Notice:
        causes = {
            reason.code: reason.message
            for reason in decision.reasons
            if (reason.candidate, reason.effect) == (c.candidate, "regression")
        }
        marks = [f"baseline {' '.join(c.baselines)}"]
        for code in sorted(causes.keys() - set(_JUDGED_BY_SIZE)):
            # That message lists the items, and another item is another failure.
            marks.append(
                f"{code} {short(text_hash(causes[code]))}" if code == "must_pass" else code
            )
        floors, ceilings, goals = {}, {}, {}
        for name, delta, (low, high), dropped in _changes(c, "significant_drop" in causes):
            # A part that has not dropped yet is news once it is shown to be worse than the whole.
            floors[name] = low if dropped else min(delta, c.delta or 0)
            if dropped:
                ceilings[name], goals[name] = high, delta * _SHARE_LEFT
        wording = self._worded(view_url(self._dashboard, c), *describe(decision, c))
        alert = Alert(topic=topic, marks=tuple(marks), floors=floors, goals=goals)
        return Notice(alert, wording, ceilings)

    def _change_point(self, topic: Topic, point: ChangePoint, last_run: str) -> Notice:
        benchmark = topic.about[0]
        wording = self._worded(
            page_url(self._dashboard, "trends", benchmark=benchmark, model=point.model),
            f"CHANGE POINT  {benchmark}:{point.model}  {100 * point.delta:+.1f} points since run "
            f"{point.run} of {point.time:%Y-%m-%d}",
            f"What changed then: {point.causes}.",
        )
        return Notice(Alert(topic=topic, marks=(point.run, last_run)), wording)

    def _worded(self, url: str, heading: str, *details: str) -> Wording:
        return Wording(heading=heading, url=url, details=details, night=self._night)


def _changes(c: Comparison, dropped: bool) -> Iterator[tuple[str, float, Interval, bool]]:
    """Each tested change in score, its interval, and whether it is a significant drop."""
    if c.delta is not None and c.interval:
        yield "score", c.delta, c.interval, dropped
    for part in c.categories:
        yield f"category {part.category}", part.delta, part.interval, part.regressed
    for each in c.metrics:
        yield f"metric {each.metric}", each.candidate - each.baseline, each.interval, each.regressed
