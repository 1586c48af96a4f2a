"""Finds the metrics of a whole run among a benchmark version's scorers, without building them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.scoring.base import Scorer, takes_results
from benchledger.scoring.composite import metric_prefix
from benchledger.scoring.custom import FunctionScorer
from benchledger.scoring.per_item import PerItem, original_id
from benchledger.scoring.registry import scorer_class
from benchledger.scoring.summed_metrics import SummedMetric


class RunMetric(NamedTuple):
    name: str
    scorer: ScorerSpec
    """The one of the benchmark's scorers that gives it."""
    summed: SummedMetric | None
    """None if that scorer is a user's function of all results."""
    items: frozenset[str] | None = None
    """The ids of the items that it covers, where others have another scorer."""

    def covers(self, item: str) -> bool:
        return self.items is None or item in self.items or original_id(item) in self.items


def run_metrics(spec: ScorerSpec) -> dict[str, RunMetric]:
    """Returns the metrics of a whole run by name, the primary scorer's first."""
    found = list(_metrics_by_item(spec.primary)) or [
        RunMetric(each.name, spec.primary, each) for each in _summed_by(spec.primary)
    ]
    for name, other in spec.others.items():
        is_plain = _class_of(other.rule).traits.plain_metric_names
        prefix = metric_prefix(name, other, spec.primary, is_plain)
        found += [RunMetric(prefix + each.name, other, each) for each in _summed_by(other)]
        if takes_results(other):
            found.append(RunMetric(name, other, None))
    return {each.name: each for each in found}


def _metrics_by_item(spec: ScorerSpec) -> Iterator[RunMetric]:
    """Yields the metrics of a compact benchmark's scorers, each over the items that have it."""
    owners: dict[str, dict[str, RunMetric]] = defaultdict(dict)
    for part, ids in PerItem.listed_parts(spec):
        for name, metric in run_metrics(part).items():
            owners[name] |= dict.fromkeys(ids, metric)
    for by_id in owners.values():
        scorer = PerItem.spec_of({item: metric.scorer for item, metric in by_id.items()})
        yield next(iter(by_id.values()))._replace(scorer=scorer, items=frozenset(by_id))


def function_in(scorer: Scorer, metric: RunMetric) -> FunctionScorer | None:
    """Finds the user's function of a metric among the parts of a scorer that is built already."""
    if isinstance(scorer, FunctionScorer):
        return scorer if takes_results(scorer.spec) and scorer.spec == metric.scorer else None
    return next(filter(None, (function_in(part, metric) for part in scorer.parts)), None)


def _summed_by(spec: ScorerSpec) -> Iterator[SummedMetric]:
    kind = _class_of(spec)
    if kind.summed_metric:
        yield kind.summed_metric
    for part in kind.part_specs(spec):
        yield from _summed_by(part)


def _class_of(spec: ScorerSpec) -> type[Scorer]:
    try:
        return scorer_class(spec.name)
    except InputError:  # It is another tool's scorer, or one of a package that is not installed.
        return Scorer
