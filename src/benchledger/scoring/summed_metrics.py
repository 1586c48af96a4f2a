"""The metrics of a whole run that are a formula over sums of each answer's stored statistics.

Each formula takes many lines of sums at once, so that a run can be resampled quickly.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchledger.stats.means import Floats

_CHRF_BETA = 2


class SummedMetric(NamedTuple):
    name: str
    tabulate: Callable[[Sequence[Any]], Any]
    """Makes a matrix, dense or sparse, with a row for each answer's statistics."""
    formula: Callable[[Floats], Floats]
    """Gives the metric for each line of that matrix's column sums."""
    is_graded: bool = True
    imbalance: Callable[[Sequence[Any]], float] = lambda _: 1.0


class SummedRows:
    """A summed metric of some answers, as a `RowMetric`."""

    def __init__(self, metric: SummedMetric, statistics: Sequence[Any]) -> None:
        self._formula, self._table = metric.formula, metric.tabulate(statistics)
        self.is_slow, self.is_graded = False, metric.is_graded
        self.imbalance = metric.imbalance(statistics)

    def __call__(self, counts: Floats, weights: Floats) -> Floats:
        return self._formula((counts * weights) @ self._table).round(14).clip(0, 1)


def _ratio(above: Any, below: Any) -> Floats:
    """Divides, with 0 wherever there is nothing to divide by."""
    return np.asarray(np.where(below > 0, above, 0) / np.where(below > 0, below, 1))


def _tabulate_counts(statistics: Sequence[Any]) -> Floats:
    return np.array(statistics, float)


def _bleu(sums: Floats) -> Floats:
    """sacreBLEU's corpus BLEU, from two lengths, then matched and all n-grams of each order."""
    length, wanted, matched, total = sums[:, 0], sums[:, 1], sums[:, 2:6], sums[:, 6:]
    smoothed = np.where(matched > 0, matched, 0.5 ** (matched <= 0).cumsum(axis=1))
    brevity = np.exp(np.minimum(1 - _ratio(wanted, length), 0))
    return np.asarray(brevity * _ratio(smoothed, total).prod(axis=1) ** 0.25 * matched.any(axis=1))


def _chrf(sums: Floats) -> Floats:
    """sacreBLEU's chrF, from the answers', the references' and the matched n-grams by order."""
    given, wanted, matched = sums[:, 0::3], sums[:, 1::3], sums[:, 2::3]
    orders = ((given > 0) & (wanted > 0)).sum(axis=1)
    precision, recall = (_ratio(_ratio(matched, n).sum(axis=1), orders) for n in (given, wanted))
    return _ratio((1 + _CHRF_BETA**2) * precision * recall, _CHRF_BETA**2 * precision + recall)


def _tabulate_classes(statistics: Sequence[Any]) -> Any:
    """Gives each class a column for its hits, and one for being expected or given."""
    from scipy.sparse import csr_array

    classes = sorted({name for pair in statistics for name in pair if name is not None})
    column = {name: 2 * index for index, name in enumerate(classes)}
    cells = []
    for row, (expected, given) in enumerate(statistics):
        cells += [(row, column[name] + 1) for name in (expected, given) if name is not None]
        if expected == given:
            cells.append((row, column[given]))
    shape = len(statistics), 2 * len(classes)
    return csr_array((np.ones(len(cells)), tuple(np.array(cells).T)), shape)


def _macro_f1(sums: Floats) -> Floats:
    """The mean F1 of the classes that are expected or given, as scikit-learn has it."""
    hits, mentions = sums[:, 0::2], sums[:, 1::2]
    return _ratio(_ratio(2 * hits, mentions).sum(axis=1), (mentions > 0).sum(axis=1))


def _class_imbalance(statistics: Sequence[Any]) -> float:
    """Kish's design effect of weighting the expected classes equally."""
    sizes = np.array(list(Counter(expected for expected, _ in statistics).values()))
    return float(sizes.mean() * (1 / sizes).mean())


CORPUS_BLEU = SummedMetric("corpus_bleu", _tabulate_counts, _bleu)
CORPUS_CHRF = SummedMetric("corpus_chrf", _tabulate_counts, _chrf)
MACRO_F1 = SummedMetric("macro_f1", _tabulate_classes, _macro_f1, False, _class_imbalance)
"""An answer's statistics are the expected class and the given one, which is None if unreadable."""
