"""Describes a regression by what tells it from another: its failed checks, and its drops' sizes."""

from collections.abc import Iterator

from benchledger.domain.alerts import Alert, Topic
from benchledger.domain.decisions import Comparison, Decision, GateCheck
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.preferences import EVEN
from benchledger.domain.values import Interval
from benchledger.storage.decisions import latest_decision, latest_verdicts
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.tracking.alerts.repeats import Pass, is_new, is_recovery

PASSES_TO_RECOVER = 7

_SHARED_BY_METRICS = ("metric_min", "metric_max")
_JUDGED_BY_SIZE = ("significant_drop", "category_drop", "metric_drop")
_RECOVERED_SHARE = 1 / 4
"""A pass is a recovery if at most this share of the drop is left."""


def regression_topic(benchmark: str, model: str) -> Topic:
    return Topic(kind="regression", about=(benchmark, model))


def regression_alert(decision: Decision, c: Comparison) -> tuple[Alert, dict[str, float]]:
    """Return a regression's alert, and the top of the interval of each significant drop."""
    causes = {
        reason.code: reason.message
        for reason in decision.reasons
        if (reason.candidate, reason.effect) == (c.candidate, "regression")
    }
    marks = [f"baseline {' '.join(c.baselines)}"]
    for code in sorted(causes.keys() - set(_JUDGED_BY_SIZE)):
        # That message lists the items, and another item is another failure.
        marks.append(f"{code} {short(text_hash(causes[code]))}" if code == "must_pass" else code)
    marks += (f"limit {check.name}" for check in c.checks if _breaks_a_limit(check, decision))
    floors, ceilings, goals = {}, {}, {}
    for name, delta, (low, high), dropped in _changes(c, "significant_drop" in causes):
        # A part that has not dropped yet alerts again once it is clearly worse than the whole.
        floors[name] = low if dropped else min(delta, c.delta or 0)
        if dropped:
            ceilings[name], goals[name] = high, delta * _RECOVERED_SHARE
    topic = regression_topic(c.benchmark, c.model)
    return Alert(topic=topic, marks=tuple(marks), floors=floors, goals=goals), ceilings


def as_pass(c: Comparison) -> Pass:
    changes = {name: delta for name, delta, *_ in _changes(c, dropped=False)}
    return Pass(regression_topic(c.benchmark, c.model), changes)


def has_stood_since(source: Reader, run: str, decision: Decision, c: Comparison) -> bool:
    """Whether a regression is still that of an earlier run, so that no alert would repeat it."""
    if not (then := latest_decision(source, run)):
        return False
    first, _ = regression_alert(then, next(o for o in then.comparisons if o.candidate == run))
    gated = latest_verdicts(source, c.benchmark)
    series = [r.run for r in list_runs(source, c.benchmark, c.model) if r.night or r.run == run]
    streak = 0
    for each in (gated[later] for later in series[series.index(run) + 1 :] if later in gated):
        streak = streak + 1 if each.verdict == "pass" else 0
        if streak >= PASSES_TO_RECOVER or (streak and is_recovery(as_pass(each), first)):
            return False
    return not is_new(*regression_alert(decision, c), [first])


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
    for check in c.checks:
        if check.name == "preference" and check.candidate is not None and check.interval:
            yield check.name, check.candidate - EVEN, check.interval, check.status == "failed"
