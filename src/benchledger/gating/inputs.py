"""Defines what the gate knows about one candidate, and narrows that to a category or a metric."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from json import loads
from typing import TYPE_CHECKING, NamedTuple

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import ChangeTest, GateRules
from benchledger.domain.hashing import short
from benchledger.domain.measures import can_be_gated
from benchledger.domain.preferences import Preference
from benchledger.domain.runs import Run, is_part_of
from benchledger.queries.drift import DriftTest
from benchledger.queries.paired_measures import PairedMeasure, UnpairedMeasure
from benchledger.queries.pairing import (
    ItemOutcome,
    Pair,
    mean_of,
    mean_score,
    paired_test,
    shared_pairs,
)
from benchledger.queries.rereading import Rereading
from benchledger.queries.samples import unpaired_test
from benchledger.stats.paired import PairedTest
from benchledger.stats.unpaired import UnpairedScoreTest

if TYPE_CHECKING:
    from benchledger.queries.preferences import Tally

CERTAIN_REGRESSION = "regression"
"""The `stop_reason` of a run that stopped early because the sequential test found a drop."""
ScoreTest = PairedTest | UnpairedScoreTest


class RunMetricChange(NamedTuple):
    """A metric of the whole run on the shared items: its test, or else why there is none."""

    per_item: str | None
    """The metric that the same scorer gives each item. None stands for the score."""
    test: ChangeTest | None = None
    problem: str | None = None
    with_errors: float | None = None
    """The candidate's value with its errors as blank answers, if it has any."""


@dataclass
class GateInput:
    """A candidate run, its baseline and its rules, with the results of both sides item by item.

    The gate's functions call it a `case`. It can be narrowed to one category or one metric, so that
    the same checks apply to those. Unpaired samples have no `pairs`: what a check compares is in
    `sides`, and its test is `test`.
    """

    candidate: Run
    baseline: Sequence[Run]
    """The runs that are pooled as the baseline, oldest first."""
    before: dict[str, ItemOutcome]
    """The baseline's outcomes, by item hash."""
    after: dict[str, ItemOutcome]
    """The candidate's outcomes, by item hash."""
    rules: GateRules
    hashes: dict[str, str] = field(default_factory=dict)
    """The keys of `after`, by item id."""
    audit: Audit | None = None
    audit_is_stale: bool = False
    """Whether the project's `quality` settings are not those that the audit applied."""
    incomparable: dict[str, str] = field(default_factory=dict)
    """For each baseline run that cannot be compared, what differs: `prompt` or `scorer`."""
    rescored: int = 0
    """How many of the baseline's answers were scored anew under the candidate's version."""
    old_verdicts: list[str] = field(default_factory=list)
    """The baseline runs whose judge's verdicts are from another revision of the scorer."""
    rereading: Rereading | None = None
    """The items that come from the baseline's rows, but are shown to the model in another way."""
    flaky: set[str] = field(default_factory=set)
    """The hashes of newly failed items that the baseline's model has failed and then passed."""
    override: str | None = None
    has_died: bool = False
    """Whether the candidate's process ended before the run did."""
    earlier: str | None = None
    """A note on when the run was made, where a reader would otherwise take it for the newest."""
    metric: str | None = None
    """The metric whose values stand in for the scores."""
    scorer: str | None = None
    """The name of the primary scorer. As a gated metric, it stands for the score."""
    run_metrics: dict[str, RunMetricChange] = field(default_factory=dict)
    classified: Sequence[Pair] = ()
    """The shared items with their expected and given classes, if a scorer is `label`."""
    retried_timeouts: int = 0
    """How many of the candidate's answers came after a time-out, which their latency leaves out."""
    edited_prompt: str | None = None
    """The benchmark's prompt, if the baseline's version has another."""
    unpaired: bool = False
    """Whether the sides are independent samples, whose outcomes are by row and not by item hash."""
    overlaps: bool = False
    """Whether the baseline is an earlier import of the same day, and so no independent sample."""
    drift_tests: Sequence[DriftTest] = ()
    preference: Preference | None = None
    """The stored choices of the policy's judge between the two sides' answers."""
    tally: "Tally | None" = None
    """The choices that `preference` sums up."""

    @property
    def stopped_early(self) -> bool:
        return self.candidate.stop_reason == CERTAIN_REGRESSION

    @property
    def version_name(self) -> str:
        return f"{self.candidate.benchmark}@{short(self.candidate.benchmark_version)}"

    @property
    def how_to_rebase(self) -> str:
        if self.candidate.sampled:
            return "Import an earlier day with this run's scorer, and promote that run."
        return f"Run the baseline's model on {self.version_name}, and promote that run."

    @property
    def how_to_retry(self) -> str:
        run = self.candidate
        if run.imported or run.derived_from:
            return "Make the run again."
        return f"To ask again: benchledger resume {run.run}"

    @cached_property
    def removed(self) -> list[ItemOutcome]:
        """The baseline's items that the candidate's version lacks. A sample is meant to."""
        if self.unpaired:
            return []
        return [old for content, old in self.before.items() if content not in self.after]

    @cached_property
    def pairs(self) -> list[Pair]:
        """The items that have a score on both sides, which the paired test compares."""
        return shared_pairs(self.before, self.after)

    @cached_property
    def sides(self) -> tuple[list[ItemOutcome], list[ItemOutcome]]:
        """The baseline's and the candidate's outcomes that are compared."""
        if not self.unpaired:
            return [old for old, _ in self.pairs], [new for _, new in self.pairs]
        before, after = (
            [o for o in side.values() if o.scores] for side in (self.before, self.after)
        )
        return before, after

    @property
    def compared(self) -> int:
        """How many of the candidate's items are compared with something."""
        return len(self.sides[1]) if self.sides[0] else 0

    @cached_property
    def test(self) -> ScoreTest:
        """The test of whether the score dropped. It needs items that are `compared`."""
        return unpaired_test(*self.sides) if self.unpaired else paired_test(self.pairs)

    @cached_property
    def newly_failed(self) -> list[ItemOutcome]:
        """The items that got full marks in every baseline result and in none of the candidate's."""
        return [new for old, new in self.pairs if min(old.scores) == 1 > max(new.scores)]

    @cached_property
    def asked_pairs(self) -> list[Pair]:
        """The items of `pairs`, and also those for which the candidate has only errors."""
        return [
            Pair(old, new)
            for content, new in self.after.items()
            if (new.scores or new.errors) and (old := self.before.get(content)) and old.scores
        ]

    @cached_property
    def asked(self) -> list[ItemOutcome]:
        """The candidate's items that have a baseline, and a score or an error."""
        if self.unpaired and self.sides[0]:
            return [new for new in self.after.values() if new.scores or new.errors]
        return [new for _, new in self.asked_pairs]

    @cached_property
    def baseline_score(self) -> float:
        """The baseline's score on `asked_pairs`, or on its own sample."""
        if self.unpaired:
            return mean_score(self.sides[0])
        return mean_of([(old.score, new.weight) for old, new in self.asked_pairs])

    @cached_property
    def drop(self) -> float:
        """How far the score fell on the `asked` items, with the candidate's errors as wrong."""
        if self.unpaired:
            before = self.baseline_score
            return mean_of([(before - new.strict_score, new.weight) for new in self.asked])
        return mean_of(
            [(old.score - new.strict_score, new.weight) for old, new in self.asked_pairs]
        )

    @property
    def strict_score(self) -> float | None:
        """The candidate's score on all that it was asked, with its errors as wrong."""
        if not self.candidate.errors:
            return self.candidate.score
        return mean_of([(new.strict_score, new.weight) for new in self.after.values() if new.asked])

    @cached_property
    def categories(self) -> dict[str, "GateInput"]:
        """Each of the candidate's categories as a case of its own."""
        before: dict[str | None, dict[str, ItemOutcome]] = defaultdict(dict)
        after: dict[str | None, dict[str, ItemOutcome]] = defaultdict(dict)
        for content, new in self.after.items():
            after[new.entry.category][content] = new
        for content, old in self.before.items():
            before[self.category_now(old)][content] = old
        return {
            name: replace(self, before=before[name], after=outcomes)
            for name, outcomes in after.items()
            if name is not None
        }

    def category_now(self, old: ItemOutcome) -> str | None:
        """Return the category that a baseline item has in the candidate's version.

        The item is found by its content or else by its id. One that is gone keeps its old category.
        """
        if self.unpaired:  # Ids may be row numbers, which mean another item each day.
            return old.entry.category
        new = self.after.get(old.entry.hash) or self.after.get(self.hashes.get(old.entry.id, ""))
        return (new or old).entry.category

    def is_measure(self, name: str) -> bool:
        """Whether a name is a measure's. A metric of the user's own that has the name keeps it."""
        return can_be_gated(name) and name not in self.candidate.metrics

    @property
    def gated_metrics(self) -> list[str]:
        return [name for name in self.rules.metrics if not self.is_measure(name)]

    @property
    def gated_measures(self) -> list[str]:
        return [name for name in self.rules.metrics if self.is_measure(name)]

    def value_of(self, metric: str, run: Run) -> float | None:
        """Return a metric's value over the whole of a run."""
        return run.score if self.is_score(metric) else run.metrics.get(metric)

    def is_score(self, metric: str) -> bool:
        return metric == self.scorer and metric not in self.candidate.metrics

    def about(self, metric: str) -> "GateInput":
        """Return this case under a metric's name and with its tolerance."""
        limits = self.rules.limits_of(metric)
        tolerance = self.rules.tolerance if limits.tolerance is None else limits.tolerance
        rules = self.rules.model_copy(update={"tolerance": tolerance})
        name = f"1 - {metric}" if limits.less_is_better else metric
        return replace(self, rules=rules, metric=name)

    def of_metric(self, name: str) -> "GateInput":
        """Return this case with a metric in place of the score, on the items that it applies to.

        Where less is better, the scores are 1 minus the metric.
        """
        if name not in self._metrics:
            before, after = (
                {content: self._metric_outcome(outcome, name) for content, outcome in side.items()}
                for side in (self.before, self.after)
            )
            # An item whose baseline gave no value and no error has nothing to be compared with.
            absent = {c for c, old in before.items() if self.before[c].scores and not old.asked}
            absent = set() if self.rescored else absent
            kept = {c: new for c, new in after.items() if new.asked and c not in absent}
            before = {c: old for c, old in before.items() if c in kept or c not in after}
            self._metrics[name] = replace(self.about(name), before=before, after=kept)
        return self._metrics[name]

    def of_measure(self, name: str) -> PairedMeasure:
        if name not in self._measures:
            self._measures[name] = (
                UnpairedMeasure(self.sides, name)
                if self.unpaired
                else PairedMeasure(self.pairs, name)
            )
        return self._measures[name]

    def metric_test(self, name: str) -> ChangeTest | None:
        """Return the test of whether a metric got worse, or None if no item has it in both runs."""
        if name in self.run_metrics:
            return self.run_metrics[name].test
        case = self.of_metric(name)
        return case.test if case.compared else None

    def moved_pairs(self, name: str | None) -> list[Pair]:
        """Return the items whose score, metric or measure changed, the largest change first.

        An item that got worse has a negative `delta`. For a metric of the whole run, these are the
        items whose own score from the same scorer changed.
        """
        if name in self.run_metrics:
            name = self.run_metrics[name].per_item
        if name and self.is_measure(name):
            pairs = self.of_measure(name).moved()
        else:
            pairs = self.of_metric(name).pairs if name else self.pairs
        return sorted((pair for pair in pairs if pair.delta), key=lambda pair: -abs(pair.delta))

    @cached_property
    def _metrics(self) -> dict[str, "GateInput"]:
        return {}

    @cached_property
    def _measures(self) -> dict[str, PairedMeasure]:
        return {}

    def presence_test(self, metric: str) -> ScoreTest:
        """Test whether fewer results have a metric. Of pairs, those count that have it on a side.

        A result scores 1 if it has a value of the metric or its scorer failed, and 0 otherwise.
        """
        if self.unpaired:
            return unpaired_test(*([self._presence(o, metric) for o in s] for s in self.sides))
        pairs = (Pair(*(self._presence(side, metric) for side in pair)) for pair in self.pairs)
        return paired_test(p for p in pairs if any(p.baseline.scores + p.candidate.scores))

    def _metric_outcome(self, outcome: ItemOutcome, name: str) -> ItemOutcome:
        """Return an item's outcome with a metric's values as scores, and its scorer's errors."""
        measured = ItemOutcome(outcome.entry, outcome.weight)
        is_score, is_inverted = self.is_score(name), self.rules.limits_of(name).less_is_better
        for result in outcome.results:
            metrics = loads(result.metrics or "{}")
            if (value := result.score if is_score else metrics.get(name)) is not None:
                measured.scores.append(1 - value if is_inverted else value)
            else:
                failed = (scorer for scorer, value in metrics.items() if value is None)
                measured.errors += any(is_part_of(name, scorer) for scorer in failed)
        return measured

    def _presence(self, outcome: ItemOutcome, name: str) -> ItemOutcome:
        present = self._metric_outcome(outcome, name).asked
        marks = [1.0] * present + [0.0] * (len(outcome.scores) - present)
        return ItemOutcome(outcome.entry, outcome.weight, marks)
