"""Tests whether some runs disagree with others more than those do with each other.

If nothing changed, it is chance which of an item's results fell to which run. So each item's
results are sorted into two kinds, by a rule that is blind to the runs, and the item counts by how
surprising it is that the kinds divide between the sides as they do. The null distribution of the
total comes from rotating each cluster's results among the runs. That is a permutation test
(Lehmann and Romano, Testing Statistical Hypotheses, 15.2), and it is computed by convolution.
"""

from collections.abc import Iterator, Sequence
from math import lgamma, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.change_points import student_p
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

Draws = Floats
"""One run's results, as views by items by repeats, with NaN where there is none.

The first view has the scores. Each other has a number that is equal for equal answers.
"""
Marks = NDArray[np.bool_]

FEWEST_CHANGED = 3
"""Drift takes so many more items than usual, since a rare flip is no sign of another model."""
_SAME_SCORE = 0.01  # Graded scores that are closer than this do not disagree.
_BLOCKS, _STEPS = 64, 32  # These bound the work of the convolution. It is exact for any values.
_FEWEST_TO_SPREAD = 4
_UNEVEN_Z = 1.96


class Disagreement(NamedTuple):
    """How a candidate's results differ from the reference's."""

    p_value: float
    smallest_p_value: float
    """The smallest that so many items and runs could give, whatever their results."""
    items: int
    disagreeing: Integers
    """The positions of the items on which the sides disagree, the most surprising first."""
    usual: float
    """On how many items the runs disagree if others are cast as the candidate."""
    by_answers: bool = False

    def is_drift(self, level: float) -> bool:
        # Chance explains a flip or two, and rounding must not decide whether there are more.
        return self.p_value <= level and len(self.disagreeing) - round(self.usual) >= FEWEST_CHANGED


def measure_disagreement(
    reference: Sequence[Draws], candidate: Sequence[Draws], clusters: Integers
) -> Disagreement:
    """Test the scores, and each view of the answers that says more. Bonferroni joins the tests.

    `clusters` has a number for each item, which is equal for items that are not independent.
    Answers that never repeat, or that only mirror the scores, cost the scores no power.
    """
    runs = [*candidate, *reference]
    widths = {run.shape[2] for run in runs}
    layout = _Layout(
        sum(run.shape[2] for run in candidate),
        widths.pop() if len(widths) == 1 and len(runs) > 2 else None,
    )
    views: list[_View] = []
    for n, values in enumerate(np.concatenate(runs, axis=2)):
        view = _View(values, clusters, layout, is_score=not n)
        if not n or (len(view.rows) >= FEWEST_CHANGED and not any(map(view.equals, views))):
            views.append(view)
    scores, *answers = views
    # The choice of tests is blind to the runs too, so it leaves the error rate as it is.
    for_answers = 0.5 if len(scores.rows) >= FEWEST_CHANGED else 1.0
    best = scores.test(share=1 - for_answers if answers else 1.0)
    for view in answers:
        found = view.test(share=for_answers / len(answers))._replace(by_answers=True)
        best = found if found.p_value < best.p_value else best
    return best


class _Layout(NamedTuple):
    own: int
    """How many of the first columns are the candidate's."""
    run_width: int | None
    """The repeats of each run, if whole runs can change places."""


class _Rotations(NamedTuple):
    """Some items under each rotation of their results. The first is the one that was seen."""

    rows: Integers
    surprise: Floats
    disagrees: Marks
    typical: Marks
    """The rotations that share no more with the one that was seen than chance would."""
    by_single_runs: bool


class _View:
    """The scores or the answers of all runs, as two kinds of result for each item."""

    def __init__(self, values: Floats, clusters: Integers, layout: _Layout, *, is_score: bool):
        self._layout, self._clusters = layout, clusters
        present = ~np.isnan(values)
        self._own, self._all = present[:, : layout.own].sum(axis=1), present.sum(axis=1)
        self._tested = (self._own > 0) & (self._all > np.maximum(self._own, 2))
        if not present.all():
            self._tested &= _has_pattern_of_cluster(present, self._own, self._tested, clusters)
        spread = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
        rows = np.flatnonzero(self._tested & (spread >= _SAME_SCORE))
        if is_score:
            marks, gaps = _high_and_low(values[rows])
        else:
            larger_side = np.maximum(self._own, self._all - self._own)[rows]
            marks, gaps = _usual_and_other(values[rows], larger_side)
        self.rows = rows[gaps > 0]
        """The items that have results of both kinds. No other can tell the sides apart."""
        self._marks, self._gaps, self._present = marks[gaps > 0], gaps[gaps > 0], present[self.rows]

    def equals(self, other: "_View") -> bool:
        """Whether both divide the same results in the same way."""
        if not np.array_equal(self.rows, other.rows) or (self._present != other._present).any():
            return False
        differs = (self._marks != other._marks).sum(axis=1)
        return bool(((differs == 0) | (differs == self._all[self.rows])).all())

    def test(self, share: float) -> Disagreement:
        """`share` is this test's part of the error rate."""
        found = Disagreement(
            1.0, self._smallest_p_value(), int(self._tested.sum()), self.rows[:0], 0.0
        )
        if not (parts := list(self._rotations())):
            return found
        tables = [self._blocks(part) for part in parts]
        p_value = max(
            _upper_tail(tables),
            *(_p_among_runs(t) * p.by_single_runs for t, p in zip(tables, parts, strict=True)),
        )
        rows = np.concatenate([part.rows[part.disagrees[:, 0]] for part in parts])
        surprise = np.concatenate([part.surprise[part.disagrees[:, 0], 0] for part in parts])
        return found._replace(
            p_value=min(1.0, p_value / share) if share else 1.0,
            disagreeing=rows[np.lexsort((rows, -surprise))],
            usual=sum(float(p.disagrees[:, p.typical].sum(axis=0).mean()) for p in parts),
        )

    def _step(self, total: int) -> int:
        """Return by how many results an item rotates.

        Whole runs change places where they can, since one run's repeats may resemble each other.
        """
        return (self._layout.run_width or 1) if total == self._present.shape[1] else 1

    def _smallest_p_value(self) -> float:
        if self._tested.sum() < FEWEST_CHANGED:
            return 1.0
        _, first = np.unique(self._clusters[self._tested], return_index=True)
        own, total = self._own[self._tested][first], self._all[self._tested][first]
        width = self._present.shape[1]
        places = np.where(total == width, width // self._step(width), total)
        return float(np.prod((1 + (2 * own == total)) / places))

    def _rotations(self) -> Iterator[_Rotations]:
        """Yield the items in sets that have as many results on each side."""
        base = self._present.shape[1] + 1
        shapes = (self._own * base + self._all)[self.rows]
        for shape in np.unique(shapes).tolist():
            (own, total), at = divmod(shape, base), shapes == shape
            marks = self._marks[at][self._present[at]].reshape(-1, total)
            step, rows = self._step(total), self.rows[at]
            if step == 1 and 1 < own < total - 1:
                marks = _shuffle_sides(marks, own, self._clusters[rows])
            starts = np.arange(0, total, step)
            inside = (np.arange(total)[:, None] - starts) % total < own
            mine = (marks.astype(float) @ inside).astype(np.int64)
            marked = marks.sum(axis=1, keepdims=True)
            chance = _log_choose(marked, mine) + _log_choose(total - marked, own - mine)
            overlap = np.abs(inside[:own].sum(axis=0) - own * own / total)
            yield _Rotations(
                rows,
                surprise=(_log_choose(total, own) - chance) * self._gaps[at, None],
                disagrees=np.abs(mine / own - (marked - mine) / (total - own)) > 0.5 + 1e-9,
                typical=overlap == overlap[1:].min(),
                by_single_runs=total == base - 1 and own == self._layout.run_width,
            )

    def _blocks(self, part: _Rotations) -> Floats:
        """Sum the surprise in blocks of whole clusters, each of which then rotates as one."""
        _, clusters = np.unique(self._clusters[part.rows], return_inverse=True)
        blocks = clusters % max(_BLOCKS * len(part.rows) // len(self.rows), _BLOCKS // 8)
        return np.stack([np.bincount(blocks, column) for column in part.surprise.T], axis=1)


def _has_pattern_of_cluster(
    present: Marks, own: Integers, tested: Marks, clusters: Integers
) -> Marks:
    """Mark the items that lack the same results as their cluster's most complete one.

    Only those can rotate together with it.
    """
    order = np.lexsort((-own * (present.sum(axis=1) - own), ~tested, clusters))
    leaders = order[np.searchsorted(clusters[order], clusters)]
    same: Marks = (present == present[leaders]).all(axis=1)
    return same


def _high_and_low(scores: Floats) -> tuple[Marks, Floats]:
    """Mark the scores in the upper half of each item's range, and give the gap to the others."""
    high = scores > (np.fmax.reduce(scores, axis=1) + np.fmin.reduce(scores, axis=1))[:, None] / 2
    low = ~high & ~np.isnan(scores)
    return high, scores.mean(axis=1, where=high) - scores.mean(axis=1, where=low)


def _usual_and_other(answers: Floats, larger_side: Integers) -> tuple[Marks, Floats]:
    """Mark each item's commonest answer. The gap is 0 if it cannot be a side's usual one."""
    ordered, places = np.sort(answers, axis=1), np.arange(answers.shape[1])
    is_new = np.diff(ordered, axis=1, prepend=np.nan) != 0
    earlier_copies = places - np.maximum.accumulate(is_new * places, axis=1)
    usual = answers == np.take_along_axis(ordered, earlier_copies.argmax(axis=1)[:, None], axis=1)
    return usual, (2 * usual.sum(axis=1) > larger_side).astype(float)


def _shuffle_sides(marks: Marks, own: int, clusters: Integers) -> Marks:
    """Shuffle the results within each side, since a file may list an item's right answers first."""
    _, numbers = np.unique(clusters, return_inverse=True)
    keys = np.random.default_rng(0).random((numbers.max() + 1, marks.shape[1]))
    keys[:, own:] += 1
    return np.take_along_axis(marks, keys.argsort(axis=1)[numbers], axis=1)


def _log_choose(n: Integers | int, k: Integers | int) -> Floats:
    log_factorials = np.array([lgamma(each + 1) for each in range(int(np.max(n)) + 1)])
    ways: Floats = log_factorials[n] - log_factorials[k] - log_factorials[n - k]
    return ways


def _upper_tail(tables: Sequence[Floats]) -> float:
    """Return the chance that a random value from each row adds up to the first values or more."""
    tables = [table - table.min(axis=1, keepdims=True) for table in tables]
    if (largest := max(float(table.max()) for table in tables)) < 1e-9:
        return 1.0
    chances, seen = np.ones(1), 0
    for table in tables:
        for row in np.rint(table * (_STEPS / largest)).astype(np.int64):
            chances, seen = np.convolve(chances, np.bincount(row) / len(row)), seen + row[0]
    return float(chances[seen:].sum())


def _p_among_runs(table: Floats) -> float:
    """Hold the candidate's total against the other runs', if those are too uneven for chance.

    Something then moves many items at once from night to night, and the items are no independent
    witnesses. Otherwise this returns 0.
    """
    totals, others = table.sum(axis=0), table.shape[1] - 1
    if others < _FEWEST_TO_SPREAD:
        return 0.0
    spread, expected = totals[1:].var(ddof=1), table[:, 1:].var(axis=1, ddof=1).sum()
    ninth = 2 / (9 * (others - 1))  # Wilson and Hilferty's (1931) quantile of chi-square
    if spread <= expected * (1 - ninth + _UNEVEN_Z * sqrt(ninth)) ** 3 + 1e-9:
        return 0.0
    t = (totals[0] - totals[1:].mean()) / sqrt(spread * (1 + 1 / others))
    return student_p(t, others - 1) / 2 if t > 0 else 1.0
