"""Tells which of a night's findings are new to a destination, and which alerts have ended."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from benchledger.domain.alerts import Alert, AlertText, Topic

_RECENT_RUNS = 30


@dataclass(frozen=True)
class Notice:
    """A finding that may be sent: the alert by which repeats are recognised, and its text."""

    alert: Alert
    wording: AlertText
    ceilings: Mapping[str, float] = field(default_factory=dict)
    """The top of the interval of each significant drop, by the names of `Alert.floors`."""


@dataclass(frozen=True)
class ChangePointNotices:
    """The notices for the change points of one series in one direction.

    They share a topic. The marks of each alert are the change point's run, and the series' last run
    at the time.
    """

    runs: Sequence[str]
    """The whole series, oldest first."""
    notices: Sequence[Notice]
    latest: str
    """The run of the series' last change point, in either direction."""


@dataclass(frozen=True)
class Pass:
    """A gate or an audit check that passed, which may end an earlier alert on its topic."""

    topic: Topic
    changes: Mapping[str, float] = field(default_factory=dict)
    """The changes in score, by the names of `Alert.goals`. A pass without any is a recovery."""


@dataclass
class Findings:
    notices: list[Notice] = field(default_factory=list)
    steps: list[ChangePointNotices] = field(default_factory=list)
    passes: list[Pass] = field(default_factory=list)


def recoveries(findings: Findings, open_alerts: Mapping[Topic, Sequence[Alert]]) -> set[Topic]:
    """Return the topics with an open alert that have now recovered."""
    return {
        each.topic
        for each in findings.passes
        if each.topic in open_alerts and is_recovery(each, open_alerts[each.topic][-1])
    }


def is_recovery(passed: Pass, alert: Alert) -> bool:
    """Whether the scores are back up to the alert's goals.

    A drop at the edge of what the gate can detect passes on some nights without having gone.
    """
    return all(passed.changes.get(name, goal) >= goal for name, goal in alert.goals.items())


def new_notices(
    findings: Findings, open_alerts: Mapping[Topic, Sequence[Alert]]
) -> Iterator[Notice]:
    """Yield the notices that do not repeat an earlier alert.

    `open_alerts` has the alerts on each topic since it last recovered, oldest first.
    """
    for notice in findings.notices:
        if is_new(notice.alert, notice.ceilings, open_alerts.get(notice.alert.topic, ())):
            yield notice
    for steps in findings.steps:
        yield from _new_change_points(steps, open_alerts.get(steps.notices[0].alert.topic, ()))


def is_new(alert: Alert, ceilings: Mapping[str, float], earlier: Sequence[Alert]) -> bool:
    """Whether an alert is the first on its topic, has a new mark, or shows a clearly worse drop."""
    if not earlier or set(alert.marks) - {mark for each in earlier for mark in each.marks}:
        return True
    floors = earlier[-1].floors
    return any(name not in floors or top < floors[name] for name, top in ceilings.items())


def _new_change_points(steps: ChangePointNotices, earlier: Sequence[Alert]) -> Iterator[Notice]:
    """Yield the notices of the change points that have not been announced.

    A change point's position is estimated anew each night, so it cannot be recognised by its run.
    Instead, each earlier alert is matched to the nearest change point that had happened by then.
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
    matched = set()
    for _, now, number in pairs:
        if now in found and number not in matched:
            matched.add(number)
            del found[now]
    for place, notice in found.items():
        # A new destination is not told the series' whole history.
        if place >= len(steps.runs) - _RECENT_RUNS or steps.runs[place] == steps.latest:
            yield notice
