"""Follows a comparison on one measure: the score, a metric, or a measure such as latency."""

from functools import cached_property
from math import ceil, log
from typing import NamedTuple

from benchledger.domain.decisions import CategoryChange, Comparison, FigureChange
from benchledger.domain.measures import MEASURES, Measure, Unit, gated_measures
from benchledger.domain.values import Interval
from benchledger.gating.figures import FIGURE_LEVEL, AnswerFigure, figure_change
from benchledger.gating.hypotheses import check_level
from benchledger.gating.inputs import GateInput
from benchledger.gating.review import ComparisonReview
from benchledger.gating.rules.outcome import UNDECIDED_ALPHA, check_name
from benchledger.gating.unscored import has_scores
from benchledger.queries.pairing import Pair

SCORE, PREFERENCE = "score", "preference"


class MeasuredChange(NamedTuple):
    """The change of a measure on all items, or on one category's."""

    category: str | None
    items: int
    baseline: float
    candidate: float
    interval: Interval | None
    """It is None for a category with too few items to give one."""
    level: float
    regressed: bool | None
    """Whether the gate found a drop. None if it made no such test, or none that counts."""

    @property
    def delta(self) -> float:
        return self.candidate - self.baseline


def measure_names(review: ComparisonReview) -> dict[str, str | None]:
    """Map each name that a link may give to its metric or measure, which the score has none of.

    The first is the one to open: that of a failed check, so that an alert leads to its cause.
    """
    case, shown = review.case, review.shown.comparison
    names: dict[str, str | None] = {} if case.candidate.is_unscored else {SCORE: None}
    names |= {PREFERENCE: None} if review.judging else {}
    figures = [each.name for each in review.alone.figures]
    # `latency` is `latency_p50` under the name that `max_growth` has for it.
    further = (n for n in gated_measures() if n != "latency" or n in case.rules.max_growth)
    figures += (name for name in further if case.is_measure(name) and case.of_measure(name))
    names |= {f"metrics.{name}" if name in (SCORE, PREFERENCE) else name: name for name in figures}
    failed = {check.name for check in shown.checks if check.status == "failed"}
    failed |= {SCORE} if failed & {"categories", "min_score", "must_pass"} else set()
    rules = shown.rules or review.shown.decision.policy

    def has_failed(key: str) -> bool:
        name = names[key]
        return key in failed or (name in rules.metrics and check_name(name or "", rules) in failed)

    first = next(filter(has_failed, names), None)
    return ({first: names[first]} if first else {}) | names or {SCORE: None}


class MeasureView:
    """One measure's figures, categories and items. `name` is None for the score."""

    def __init__(self, review: ComparisonReview, name: str | None) -> None:
        self.review, self.name, self._case = review, name, review.case
        self.unit: Unit = MEASURES[name].unit if name and self._case.is_measure(name) else "share"
        self.per_answer = AnswerFigure(self._case, name)
        """What items and categories go by. A metric of the whole run leaves that to another."""

    @property
    def is_of_whole_run(self) -> bool:
        return self.name in self._case.run_metrics

    @property
    def has_values(self) -> bool:
        """Whether answers have a value to compare, which the scorer `none` does not give them."""
        return bool(self.name) or has_scores(self._case)

    @cached_property
    def overall(self) -> MeasuredChange | None:
        """The change on all items, as the verdict that is shown has it where it can."""
        shown = self.review.shown
        if self.name is None:
            dropped = bool(shown.messages("significant_drop"))
            return self._score_change(
                shown.comparison, dropped if self._is_decided(SCORE) else None
            )
        c, rules = shown.comparison, shown.comparison.rules or shown.decision.policy
        figure = next((each for each in c.figures if each.name == self.name), None)
        if not (figure := figure or figure_change(self._case, self.name)):
            return None
        title = check_name(self.name, rules) if figure.status else None
        check = next((each for each in c.checks if each.name == title and each.interval), None)
        level = (check and check_level(c, check)) or FIGURE_LEVEL
        return _figure_change(None, self._case, figure)._replace(level=level)

    @cached_property
    def categories(self) -> list[MeasuredChange]:
        """The change in each category, the worst first."""
        if (name := self.per_answer.name) is None:
            categories = self.review.shown.comparison.categories
            return [_category_change(each, self._is_decided("categories")) for each in categories]
        changes = [
            _figure_change(category, part, figure)
            for category, part in self._case.categories.items()
            if part.compared and (figure := figure_change(part, name))
        ]
        return sorted(changes, key=lambda c: c.delta, reverse=self.per_answer.less_is_better)

    @cached_property
    def moved(self) -> list[Pair]:
        """The items that got worse and then those that got better, the largest change first."""
        moved = self._case.moved_pairs(self.name) if self.has_values else []
        return sorted(moved, key=lambda pair: pair.delta > 0)

    def unmoved(self, item: str) -> Pair | None:
        """Return an item that is not among `moved` as a pair, if both runs have a value for it."""
        content = self._case.hashes.get(item, "")
        sides = self._case.before.get(content), self._case.after.get(content)
        if all(side and self.per_answer.values(side.results) for side in sides):
            return Pair(self._case.after[content], self._case.after[content])
        return None

    def _is_decided(self, check: str) -> bool:
        checks = self.review.shown.comparison.checks
        return all(each.status != "undecided" for each in checks if each.name == check)

    def _score_change(self, c: Comparison, dropped: bool | None) -> MeasuredChange | None:
        if c.baseline_score is None or c.candidate_score is None or not (c.interval and c.level):
            return None
        items = self._case.compared if self._case.unpaired else c.shared_items
        scores = c.baseline_score, c.candidate_score
        return MeasuredChange(None, items, *scores, c.interval, c.level, dropped)


def _category_change(c: CategoryChange, is_decided: bool) -> MeasuredChange:
    regressed = c.regressed if is_decided and c.p_value is not None else None
    scores = c.baseline_score, c.candidate_score
    return MeasuredChange(c.category, c.items, *scores, c.interval, c.level, regressed)


def _figure_change(category: str | None, case: GateInput, figure: FigureChange) -> MeasuredChange:
    name = figure.name
    interval: Interval | None = figure.interval
    if case.is_measure(name):
        items = len(amounts := case.of_measure(name))
        if category is not None and amounts.units < _fewest_units(amounts.measure):
            interval = None
    else:
        items = (case if name in case.run_metrics else case.of_metric(name)).compared
    values = figure.baseline, figure.candidate
    return MeasuredChange(category, items, *values, interval, FIGURE_LEVEL, None)


def _fewest_units(measure: Measure) -> int:
    """Return the fewest values that can bound the measure's quantile, or else its median."""
    return ceil(log(UNDECIDED_ALPHA) / log(measure.quantile or 0.5))
