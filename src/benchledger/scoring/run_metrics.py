"""Finds the metrics of a whole run among a benchmark version's scorers, without building them."""

from collections.abc import Iterator
from typing import NamedTuple

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.scoring.base import Scorer, takes_results
from benchledger.scoring.composite import metric_prefix
from benchledger.scoring.custom import FunctionScorer
from benchledger.scoring.registry import scorer_class
from benchledger.scoring.summed_metrics import SummedMetric


class RunMetric(NamedTuple):
    name: str
    scorer: ScorerSpec
    """The one of the benchmark's scorers that gives it."""
    summed: SummedMetric | None
    """None if that scorer is a user's function of all results."""


def run_metrics(spec: ScorerSpec) -> dict[str, RunMetric]:
    """Returns the metrics of a whole run by name, the primary scorer's first."""
    found = [RunMetric(each.name, spec.primary, each) for each in _summed_by(spec.primary)]
    for name, other in spec.others.items():
        is_plain = _class_of(other.rule).traits.plain_metric_names
        prefix = metric_prefix(name, other, spec.primary, is_plain)
        found += [RunMetric(prefix + each.name, other, each) for each in _summed_by(other)]
        if takes_results(other):
            found.append(RunMetric(name, other, None))
    return {each.name: each for each in found}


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
