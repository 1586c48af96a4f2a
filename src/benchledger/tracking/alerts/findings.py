"""Finds what deserves an alert in a night's results, and words it."""

from collections.abc import Collection, Iterator

from benchledger.domain.alerts import Alert, AlertText, Topic
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison, Decision, GateCheck
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.markup import page_url
from benchledger.domain.runs import is_usable
from benchledger.domain.values import Interval
from benchledger.gating.report import describe, view_url
from benchledger.queries.change_points import ChangePoint, read_changes
from benchledger.queries.trends import history_of
from benchledger.storage.decisions import latest_verdicts
from benchledger.storage.store import Reader
from benchledger.tracking.alerts.repeats import ChangePointNotices, Findings, Notice, Pass

_SHARED_BY_METRICS = ("metric_min", "metric_max")
_JUDGED_BY_SIZE = ("significant_drop", "category_drop", "metric_drop")
_RECOVERED_SHARE = 1 / 4
"""A pass is a recovery if at most this share of the drop is left."""
_PASSES_TO_RECOVER = 7


class AlertCollector:
    """Collects the findings of one night."""

    def __init__(self, night: str | None, dashboard: str) -> None:
        self.findings = Findings()
        self._night, self._dashboard = night, dashboard

    def add(self, alert: Alert, heading: str, *details: str) -> None:
        """Add a finding that has no page of its own, with a link to the dashboard's overview."""
        url = page_url(self._dashboard, "overview")
        self.findings.notices.append(Notice(alert, self._make_wording(url, heading, *details)))

    def read_decision(self, decision: Decision) -> None:
        """Collect the regressions and passes of a gate decision.

        An inconclusive or overridden comparison neither raises an alert nor ends one.
        """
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
                wording = self._make_wording(url, heading, check.detail)
                self.findings.notices.append(Notice(Alert(topic=topic), wording))
            elif check.status != "skipped":
                self.findings.passes.append(Pass(topic))

    def read_trends(self, source: Reader, benchmark: str, models: Collection[str]) -> None:
        """Collect the models' change points, and the streaks of passes that count as recoveries."""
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
            for direction in ("down", "up"):
                topic = Topic(kind="change_point", about=(benchmark, model, direction))
                alike = [point for point in own if (point.delta < 0) == (direction == "down")]
                if notices := [self._change_point(topic, point, runs[-1]) for point in alike]:
                    self.findings.steps.append(
                        ChangePointNotices(runs, notices, latest=own[-1].run)
                    )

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
        marks += (f"limit {check.name}" for check in c.checks if _breaks_a_limit(check, decision))
        floors, ceilings, goals = {}, {}, {}
        for name, delta, (low, high), dropped in _changes(c, "significant_drop" in causes):
            # A part that has not dropped yet alerts again once it is clearly worse than the whole.
            floors[name] = low if dropped else min(delta, c.delta or 0)
            if dropped:
                ceilings[name], goals[name] = high, delta * _RECOVERED_SHARE
        wording = self._make_wording(view_url(self._dashboard, c), *describe(decision, c))
        alert = Alert(topic=topic, marks=tuple(marks), floors=floors, goals=goals)
        return Notice(alert, wording, ceilings)

    def _change_point(self, topic: Topic, point: ChangePoint, last_run: str) -> Notice:
        benchmark = topic.about[0]
        wording = self._make_wording(
            page_url(self._dashboard, "trends", benchmark=benchmark, model=point.model),
            f"CHANGE POINT  {benchmark}:{point.model}  {100 * point.delta:+.1f} points since run "
            f"{point.run} of {point.time:%Y-%m-%d}",
            f"What changed then: {point.causes}.",
        )
        return Notice(Alert(topic=topic, marks=(point.run, last_run)), wording)

    def _make_wording(self, url: str, heading: str, *details: str) -> AlertText:
        return AlertText(heading=heading, url=url, details=details, night=self._night)


def _breaks_a_limit(check: GateCheck, decision: Decision) -> bool:
    limits = (each for each in decision.reasons if each.code in _SHARED_BY_METRICS)
    return any(each.message in check.message for each in limits)


def _changes(c: Comparison, dropped: bool) -> Iterator[tuple[str, float, Interval, bool]]:
    """Each tested change in score, its interval, and whether it is a significant drop."""
    if c.delta is not None and c.interval:
        yield "score", c.delta, c.interval, dropped
    for part in c.categories:
        yield f"category {part.category}", part.delta, part.interval, part.regressed
    for each in c.metrics:
        delta, (low, high) = each.candidate - each.baseline, each.interval
        if each.less_is_better:
            delta, low, high = -delta, -high, -low
        yield f"metric {each.metric}", delta, (low, high), each.regressed
