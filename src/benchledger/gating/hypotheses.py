"""Runs the statistical tests on one candidate, and divides its share of alpha among them.

This includes the sequential test that lets a run stop early.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum

from benchledger.domain.alpha import EACH_MEASURE, OVERALL, PREFERENCE_SHARE, divide_alpha
from benchledger.domain.decisions import (
    CategoryChange,
    ChangeTest,
    Comparison,
    GateCheck,
    Growth,
    MetricChange,
    Sensitivity,
)
from benchledger.domain.hashing import text_hash
from benchledger.domain.values import Interval
from benchledger.gating.inputs import GateInput, ScoreTest
from benchledger.gating.rules.measures import is_compared
from benchledger.queries.paired_measures import PairedMeasure
from benchledger.queries.pairing import ItemOutcome
from benchledger.stats.sequential import SequentialTest
from benchledger.stats.unpaired import FEWEST_UNITS

EARLY_SHARE = 0.5
"""The sequential test's share of a candidate's alpha. The tests at the run's end get the rest."""
_UNTESTED_ALPHA = 0.05
_SMALLEST_DROP = 0.01


def random_order(run: str, clusters: Iterable[str]) -> list[str]:
    """Shuffle the clusters by the run's id, so that the gate can replay the same order later."""
    return sorted(set(clusters), key=lambda cluster: text_hash(f"{run} {cluster}"))


class SequentialMonitor:
    """Feeds a run's results to the sequential test, a cluster at a time.

    Clusters are counted in `random_order` and not as they arrive, since wrong answers may come back
    sooner than right ones.
    """

    def __init__(self, case: GateInput) -> None:
        self.test = SequentialTest(case.rules.tolerance or 0.0)
        self._case = case
        self._members: dict[str, list[ItemOutcome]] = defaultdict(list)
        self._expected: dict[str, int] = defaultdict(int)
        for outcome in case.after.values():
            self._members[outcome.entry.cluster].append(outcome)
        for content in case.hashes.values():
            self._expected[case.after[content].entry.cluster] += case.candidate.repeats
        self._heaviest = max(fsum(o.weight for o in some) for some in self._members.values())
        self._waiting = random_order(case.candidate.run, self._members)[::-1]
        self._results = self._errors = 0

    def advance(self) -> None:
        """Count every cluster whose turn it is and whose results are all in."""
        while self._waiting:
            members = self._members[self._waiting[-1]]
            arrived = sum(len(outcome.scores) + outcome.errors for outcome in members)
            if arrived < self._expected[self._waiting[-1]]:
                return
            self._waiting.pop()
            self._results += arrived
            self._errors += sum(outcome.errors for outcome in members)
            self._count(members)

    def is_certain(self, alpha: float) -> bool:
        """Whether the test has found a drop, with the errors so far within the policy's limit."""
        few_errors = self._errors <= self._case.rules.max_error_rate * self._results
        return few_errors and self.test.p_value <= alpha * EARLY_SHARE

    def _count(self, members: list[ItemOutcome]) -> None:
        changes = [
            (new.weight, new.score - old.score)
            for new in members
            if new.scores and (old := self._case.before.get(new.entry.hash)) and old.scores
        ]
        if changes:
            total = fsum(weight for weight, _ in changes)
            self.test.add(fsum(w * change for w, change in changes) / total, total / self._heaviest)


@dataclass(frozen=True)
class Tests:
    """The results of all the statistical tests on one candidate."""

    overall: ScoreTest
    interval: Interval
    alpha: float
    """The significance level of the overall test."""
    p_value: float
    adjusted_p_value: float
    dropped: bool
    categories: tuple[CategoryChange, ...]
    growth: tuple[Growth, ...] = ()
    metrics: tuple[MetricChange, ...] = ()
    sensitivity: Sensitivity | None = None
    measure_alpha: float = 0.0
    """The significance level of each metric's or measure's test."""
    category_alpha: float = 0.0
    """The significance level that the categories share, if any of them can be tested."""


def run_tests(case: GateInput, alpha: float, share: float) -> Tests:
    """Test the overall score, the categories, the gated metrics and the growth of measures.

    `share` is this candidate's part of `alpha`.
    """
    overall = case.test
    categories = {name: part for name, part in case.categories.items() if part.compared}
    if case.stopped_early:
        return _replay_sequential_test(case, overall, categories, alpha, share)
    if case.candidate.stop_early:
        share *= 1 - EARLY_SHARE
    amounts = [each for name in case.rules.max_growth if (each := case.of_measure(name))]
    metrics = {name: test for name in case.gated_metrics if (test := case.metric_test(name))}
    compared = [name for name in case.gated_measures if is_compared(case.rules.limits_of(name))]
    measures = len(amounts) + len(metrics) + len(compared)
    shares = divide_alpha(case.rules, alpha, share, measures, _category_sizes(case, categories))
    overall_share, per_measure = shares.overall, shares.per_measure
    interval = overall.interval(alpha * overall_share)
    changes = [
        _category_change(name, each, case, alpha, shares.by_category.get(name, 0))
        for name, each in categories.items()
    ]
    return Tests(
        overall=overall,
        interval=interval,
        alpha=alpha * overall_share,
        p_value=overall.p_value,
        adjusted_p_value=min(1.0, overall.p_value / overall_share),
        dropped=_is_regression(interval, case),
        categories=tuple(sorted(changes, key=lambda each: (each.delta, each.category))),
        growth=tuple(
            _growth(a, case.rules.max_growth[a.name], alpha, per_measure) for a in amounts
        ),
        metrics=tuple(
            _metric_change(case, name, test, alpha, per_measure) for name, test in metrics.items()
        ),
        measure_alpha=alpha * per_measure,
        category_alpha=alpha * shares.categories,
        sensitivity=_sensitivity(overall, interval, alpha * overall_share, case),
    )


def preference_alpha(case: GateInput, alpha: float, share: float) -> float:
    """Return the significance level that `run_tests` leaves for the test of the preference."""
    return alpha * share * (1 - EARLY_SHARE * case.candidate.stop_early) * PREFERENCE_SHARE


def check_level(c: Comparison, check: GateCheck) -> float | None:
    """Return the level of a check's interval, which follows from its share of alpha."""
    if check.name == "preference":
        return c.preference.level if c.preference else None
    if check.name == "categories":
        category = checked_category(c, check)
        return category.level if category else None
    if c.level is None or check.name == "score":
        return c.level
    return 1 - (1 - c.level) * EACH_MEASURE / OVERALL


def checked_category(c: Comparison, check: GateCheck) -> CategoryChange | None:
    """Return the category whose values the check `categories` has."""
    values = check.baseline, check.candidate, check.interval
    own = (k for k in c.categories if (k.baseline_score, k.candidate_score, k.interval) == values)
    return next(own, None) if check.name == "categories" else None


def is_within_tolerance(interval: Interval, case: GateInput) -> bool:
    """Whether the policy has a tolerance, and the interval rules out a drop beyond it."""
    return case.rules.tolerance is not None and interval[0] >= -case.rules.tolerance


def _is_regression(interval: Interval, case: GateInput) -> bool:
    return interval[1] < 0 and not is_within_tolerance(interval, case)


def _replay_sequential_test(
    case: GateInput,
    overall: ScoreTest,
    categories: dict[str, GateInput],
    alpha: float,
    share: float,
) -> Tests:
    """Replay the sequential test of a run that stopped early.

    No other test is valid, because the run's length depended on its results.
    """
    monitor, own_share = SequentialMonitor(case), share * EARLY_SHARE
    monitor.advance()
    low, high = monitor.test.interval(alpha * own_share)
    changes = (_category_change(name, each, case, alpha, 0) for name, each in categories.items())
    return Tests(
        overall=overall,
        interval=(min(low, overall.delta), high),
        alpha=alpha * own_share,
        p_value=monitor.test.p_value,
        adjusted_p_value=min(1.0, monitor.test.p_value / own_share),
        dropped=monitor.test.p_value <= alpha * own_share,
        categories=tuple(sorted(changes, key=lambda each: (each.delta, each.category))),
    )


def _category_sizes(case: GateInput, categories: dict[str, GateInput]) -> dict[str, int]:
    """Count the independent items of each category that might get a test of its own.

    One that holds all the items gets none, since the overall test covers it.
    """
    return {
        name: part.test.units
        for name, part in categories.items()
        if sum(map(len, part.sides)) < sum(map(len, case.sides))
        and not (case.unpaired and part.test.units < FEWEST_UNITS)
    }


def _category_change(
    name: str, category: GateInput, case: GateInput, alpha: float, share: float
) -> CategoryChange:
    """Test one category's change. With no share of alpha, the change is only described."""
    own_alpha, test = alpha * share or _UNTESTED_ALPHA, category.test
    interval = test.interval(own_alpha)
    return CategoryChange(
        category=name,
        items=category.compared,
        lost=sum(pair.delta < 0 for pair in category.pairs),
        baseline_score=test.baseline_score,
        candidate_score=test.candidate_score,
        delta=test.delta,
        interval=interval,
        level=1 - 2 * own_alpha,
        p_value=test.p_value if share else None,
        adjusted_p_value=min(1.0, test.p_value / share) if share else None,
        regressed=bool(share) and _is_regression(interval, case),
    )


def _metric_change(
    case: GateInput, name: str, test: ChangeTest, alpha: float, share: float
) -> MetricChange:
    limits, (low, high) = case.rules.limits_of(name), test.interval(alpha * share)
    before, after, interval = limits.restore(test, (low, high))
    return MetricChange(
        metric=name,
        items=(case if name in case.run_metrics else case.of_metric(name)).compared,
        baseline=before,
        candidate=after,
        interval=interval,
        p_value=test.p_value,
        adjusted_p_value=min(1.0, test.p_value / share),
        regressed=high < 0 and (limits.tolerance is None or low < -limits.tolerance),
        less_is_better=limits.less_is_better,
    )


def _growth(amounts: PairedMeasure, limit: float, alpha: float, share: float) -> Growth:
    """Test whether a measure's mean grew by more than `limit`, at this `share` of `alpha`."""
    p_value = amounts.growth_p_value(factor=1 + limit)
    return Growth(
        measure=amounts.name,
        baseline=amounts.means[0],
        candidate=amounts.means[1],
        limit=limit,
        p_value=p_value,
        adjusted_p_value=min(1.0, p_value / share),
        regressed=p_value <= alpha * share,
    )


def _sensitivity(test: ScoreTest, interval: Interval, alpha: float, case: GateInput) -> Sensitivity:
    """Return the largest drop that is not ruled out, and what it takes to detect less.

    The smaller drop is the tolerance if that is not yet ruled out, and otherwise half of the
    largest.
    """
    not_ruled_out, tolerance = max(0.0, -interval[0]), case.rules.tolerance
    smaller = not_ruled_out / 2 or _SMALLEST_DROP
    if tolerance and tolerance < not_ruled_out:
        smaller = tolerance
    items, repeats = test.required_sample_size(smaller, alpha)
    return Sensitivity(
        drop_not_ruled_out=not_ruled_out,
        smaller_drop=smaller,
        items_needed=items,
        repeats_needed=repeats,
    )
