"""Finds what deserves an alert in a night's results, and words it."""

from collections.abc import Collection, Sequence

from benchledger.domain.alerts import Alert, AlertText, Topic
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.markup import page_url
from benchledger.domain.nights import NightBisection, NightDrift
from benchledger.domain.runs import is_answered
from benchledger.gating.report import describe, describe_drift, view_url
from benchledger.queries.change_points import ChangePoint, read_changes
from benchledger.queries.trends import history_of
from benchledger.storage.decisions import latest_verdicts
from benchledger.storage.store import Reader
from benchledger.tracking.alerts.regressions import (
    PASSES_TO_RECOVER,
    as_pass,
    regression_alert,
    regression_topic,
)
from benchledger.tracking.alerts.repeats import ChangePointNotices, Findings, Notice, Pass

_SEARCHING = "The night is looking for the cause, and will send what it finds."


class AlertCollector:
    """Collects the findings of one night."""

    def __init__(self, night: str | None, dashboard: str) -> None:
        self.findings = Findings()
        self._night, self._dashboard = night, dashboard

    def add(self, alert: Alert, heading: str, *details: str) -> None:
        """Add a finding that has no page of its own, with a link to the dashboard's overview."""
        url = page_url(self._dashboard, "overview")
        self.findings.notices.append(Notice(alert, self._make_wording(url, heading, *details)))

    def read_decision(
        self,
        decision: Decision | None,
        drift: Sequence[NightDrift] = (),
        bisections: Sequence[NightBisection] = (),
        searching: Collection[str] = (),
    ) -> None:
        """Collect the regressions and passes of a gate decision, and any confirmed drift.

        An inconclusive or overridden comparison neither raises an alert nor ends one. `searching`
        has the candidates whose bisections have yet to end.
        """
        swaps = {(each.benchmark, each.model): each for each in drift if each.drift.confirmed}
        causes = {(each.benchmark, each.model): each for each in bisections}
        for c in decision.comparisons if decision else ():
            pair = c.benchmark, c.model
            if c.verdict == "pass":
                self.findings.passes.append(as_pass(c))
            elif decision and c.verdict == "regression" and c.override is None:
                more = swaps.pop(pair, None), causes.get(pair), c.candidate in searching
                self.findings.notices.append(self._regression(decision, c, *more))
        self.findings.notices += map(self._drift, swaps.values())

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
            runs = [run.run for run in history_of(source, benchmark, [model]) if is_answered(run)]
            verdicts = [gated[run].verdict for run in runs if run in gated]
            if verdicts[-PASSES_TO_RECOVER:] == ["pass"] * PASSES_TO_RECOVER:
                self.findings.passes.append(Pass(regression_topic(benchmark, model)))
            for direction in ("down", "up"):
                topic = Topic(kind="change_point", about=(benchmark, model, direction))
                alike = [point for point in own if (point.delta < 0) == (direction == "down")]
                if notices := [self._change_point(topic, point, runs[-1]) for point in alike]:
                    self.findings.steps.append(
                        ChangePointNotices(runs, notices, latest=own[-1].run)
                    )

    def _regression(
        self,
        decision: Decision,
        c: Comparison,
        drift: NightDrift | None,
        found: NightBisection | None,
        is_searching: bool,
    ) -> Notice:
        """A cause or a swap that comes to light later is a new mark, and so is told once."""
        alert, ceilings = regression_alert(decision, c)
        heading, *details = describe(decision, c)
        marks, news = list(alert.marks), [_SEARCHING] * is_searching
        if found:
            marks.append(f"cause {found.outcome} {short(text_hash(found.culprit or ''))}")
            news += found.message.split("\n")
        if drift:
            marks.append(f"drift {drift.run}")
            # The gate's note is on all drift since the baseline, and this on what is new.
            details = [each for each in details if not (c.drift and each == c.drift.message)]
            news += [drift.drift.message] * all(drift.drift.message not in each for each in details)
        wording = self._make_wording(view_url(self._dashboard, c), heading, *news, *details)
        return Notice(alert.model_copy(update={"marks": tuple(marks)}), wording, ceilings)

    def _drift(self, found: NightDrift) -> Notice:
        topic = Topic(kind="drift", about=(found.benchmark, found.model))
        sides = {"baseline": found.drift.reference[-1], "candidate": found.run}
        url = page_url(self._dashboard, "compare", **sides)
        return Notice(
            Alert(topic=topic, marks=(found.run,)), self._make_wording(url, *describe_drift(found))
        )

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
