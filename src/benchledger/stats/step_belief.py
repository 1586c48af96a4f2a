"""The posterior of where in a history items were lost, and what a further answer would tell.

It extends probabilistic bisection (Horstein, 1963) to noise that is unknown and differs by item.
A flipped item either has one pass rate throughout, and flipped by chance, or one rate before its
own step and another from there on. A hypothesis says how the items' steps are spread over the
history, and a regime how noisy the model is. All three are summed over on grids.

Array axes are named r (regime), h (hypothesis), i (item), c (cut), s (segment) and g (pass rate).
A cut is a version that can have answers, and a segment the versions after one cut up to the next.
Segment 0 is before the good end, so outside the history. The last is after the bad end: an outage
that only the stored run met.
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_RATES = np.array([0.001, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.999])
_STEADY = np.array([0.5, 0, 0, 0, 0, 0, 0, 0.5])
_UNSTEADY = np.array([0, 0.2, 0.16, 0.14, 0.14, 0.16, 0.2, 0])

# A regime has a share of unsteady items, a share of flips that are not chance, the probability
# that one version has a rate of its own for an item, and a prior weight. Such a quirk is the same
# however often it is asked, which is why repeats tell little about a deterministic model.
_NOISY, _REAL, _QUIRKS, _REGIME_PRIOR = np.array(
    [
        (0.01, 0.99, 0.002, 0.25),
        (0.01, 0.99, 0.3, 0.03),
        (0.25, 0.9, 0.005, 0.3),
        (0.3, 0.5, 0.005, 0.05),
        (0.7, 0.55, 0.005, 0.3),
        (0.8, 0.25, 0.005, 0.02),
        (1.0, 0.7, 0.005, 0.05),
        (0.5, 0.0, 0.005, 6.0),
    ]
).T
_RATE_PRIOR = np.outer(1 - _NOISY, _STEADY) + np.outer(_NOISY, _UNSTEADY)
# Of the items that flip by chance, some all but never do so again: a stored answer was a fluke.
# The weights lean to low rates, as a weak model's do, lest its lucky passes be taken for losses.
_CHANCE_RATE_PRIOR = np.array([20, 20, 18, 12, 10, 8, 6, 6]) / _RATES / (1 - _RATES)

# A shape has the shares of the lost items that two steps took, and a prior weight. The rest are
# scattered over the history, as by harmless commits, by further steps or by a slow decline.
_ONE_STEP = [(0.98, 0.6), (0.7, 0.17)]
_TWO_STEPS = [(0.49, 0.49, 0.06), (0.68, 0.3, 0.1), (0.35, 0.35, 0.03)]
_NO_STEP = 0.02
# Two steps may also take the same items, which then pass half of the time on a plateau between.
_PLATEAU = 0.02
_OUTSIDE, _OUTAGE = 0.1, 0.05

# A step is the only one if it took most lost items, and no other took much. Between the two limits
# for the second step both findings are true, so that a history on the border ends the search too.
_MOST, _MUCH, _SOME = 0.55, 0.22, 0.15
_PLAUSIBLE = 0.4


class AnswerCounts(NamedTuple):
    """Passes and answers, with a row for each set of items that have answered alike."""

    passes: Floats
    """Its columns are the stored runs of the good end, each cut, and those of the bad end."""
    answers: Floats
    items: Floats
    """How many items a row stands for."""


class _Hypotheses(NamedTuple):
    prior: Floats
    shares: Floats
    """The share of the lost items in each segment."""
    peaks: Floats
    """The largest share of one version in each segment."""
    twin: Floats
    """The share of the second step, where both are in one segment."""
    first: Integers
    plateaus: tuple[Integers, Integers]
    """The segments of each plateau's two steps. They follow the other hypotheses in `prior`."""


class StepBelief:
    """What the answers so far say about the steps.

    `widths` has the number of versions in each segment between the ends, and `divisible` says
    whether any answer could still tell them apart. `regimes` is from `weigh_regimes`.
    """

    def __init__(
        self,
        counts: AnswerCounts,
        widths: Sequence[int],
        divisible: Sequence[bool],
        regimes: Floats,
    ) -> None:
        self._items = _ItemModel(counts)
        self._hypotheses = hypotheses = _hypotheses(tuple(widths), tuple(divisible))
        lost, unchanged = self._items.lost, self._items.unchanged
        self._halved = self._items.halved(*hypotheses.plateaus)
        likelihood = np.hstack([hypotheses.shares @ lost.transpose(0, 2, 1), self._halved])  # rhi
        likelihood += unchanged[:, None]
        self._plain, self._plateau = (
            slice(len(hypotheses.shares)),
            slice(len(hypotheses.shares), None),
        )
        self._inverse = 1 / likelihood

        prior = (np.log(regimes) + self._items.log_scale)[:, None] + np.log(hypotheses.prior)
        joint = prior + np.log(likelihood) @ counts.items
        all_chance = prior + (np.log(unchanged) @ counts.items)[:, None]
        total = joint.max() + np.log(np.exp(joint - joint.max()).sum())
        self._posterior, self._all_chance = np.exp(joint - total), np.exp(all_chance - total)
        self._changed = np.maximum(self._posterior - self._all_chance, 0)
        self.noise = float(self._posterior.sum(axis=1) @ _NOISY)
        """The expected share of unsteady items."""
        self._judge((self._inverse[:, self._plain] * counts.items) @ lost)

    def _judge(self, losses_per_share: Floats) -> None:
        """Say which findings are true under each hypothesis, by the losses that it expects.

        The hypothesis's own shares would not do: once the few items of a small benchmark have all
        been traced to one step, there is no other, whatever further items might have shown.
        """
        hypotheses, segments = self._hypotheses, losses_per_share.shape[-1]
        losses = losses_per_share * hypotheses.shares
        passed, lasting = losses[..., -1], losses[..., :-1].sum(axis=-1)
        peaks = (losses_per_share * hypotheses.peaks)[..., :-1]
        top, largest = peaks.argmax(axis=-1), peaks.max(axis=-1)
        np.put_along_axis(peaks, top[..., None], 0, axis=-1)
        twin = hypotheses.twin * losses_per_share[:, np.arange(len(top[0])), hypotheses.first]
        runner_up = np.where(twin > peaks.max(axis=-1), hypotheses.first, peaks.argmax(axis=-1))
        # A lesser loss outside the history does not clear the commit that took most items.
        second = np.maximum(peaks.max(axis=-1), twin) * (runner_up > 0)

        dropped = (passed < lasting) | (largest > _MUCH * (passed + lasting))
        most = largest >= _MOST * lasting
        alone = dropped & most & (second < _MUCH * lasting)
        is_several = dropped & (~most | (second >= _SOME * lasting))

        def with_plateaus(plain: NDArray[Any], value: ArrayLike) -> NDArray[Any]:
            return np.hstack([plain, np.broadcast_to(value, self._halved.shape[:2])])

        top, runner_up = map(with_plateaus, (top, runner_up), hypotheses.plateaus)
        dropped, alone = with_plateaus(dropped, True), with_plateaus(alone, False)
        several = self._changed * with_plateaus(is_several, True)

        def by_segment(segment: Integers, weights: Floats) -> Floats:
            return np.bincount(segment.ravel(), weights.ravel(), segments).astype(float)

        self.no_drop = float(1 - (self._changed * dropped).sum())
        self.several = float(several.sum())
        self.only_step = by_segment(top, self._changed * alone)
        """For each segment, the probability that it holds the only step."""
        self.any_step = by_segment(top, self._changed * dropped)
        self.any_step += by_segment(runner_up, several * (runner_up != top))
        self._pair = np.minimum(top, runner_up), np.maximum(top, runner_up)
        self.two_steps = [by_segment(step, several) for step in self._pair]
        """The same for the earlier and the later of the two largest, if there are several."""
        self._finding = np.where(alone, top, np.where(dropped, segments, segments - 1))

    def losses(self) -> Floats:
        """The probability that each item was lost in each segment."""
        weights = self._inverse * self._posterior[..., None]
        shares = weights[:, self._plain].transpose(0, 2, 1) @ self._hypotheses.shares
        losses: Floats = (shares * self._items.lost).sum(axis=0)
        halved = (weights[:, self._plateau] * self._halved).sum(axis=0)
        for step in self._hypotheses.plateaus:
            np.add.at(losses.T, step, halved)
        return losses

    def gains(self, *, locating: bool = False) -> Floats:
        """What one more answer of each item at each cut is expected to tell, in nats.

        That is about the finding or, with `locating`, about the places of the two largest steps.
        Where several are plausible it is about both, since no single answer tells a second step
        from scattered losses: only tracing a few items to one version does.
        """
        passing = self._items.next_pass()
        targets = [] if locating else [self._finding]
        if locating or self.several > _PLAUSIBLE:
            targets += self._pair
        return np.asarray(sum(self._information(target, *passing) for target in targets))

    def _information(self, target: Integers, if_lost: Floats, if_unchanged: Floats) -> Floats:
        """The mutual information of an answer and `target`, a label for each hypothesis."""
        shares, model = self._hypotheses.shares, self._items
        plain, plateau, (start, end) = self._plain, self._plateau, self._hypotheses.plateaus
        cuts = np.arange(if_unchanged.shape[-1])
        labels = np.flatnonzero(np.bincount(target.ravel(), self._changed.ravel()) > 1e-5)
        mass = np.zeros(len(labels) + 1)
        passes = np.zeros((len(mass), *if_unchanged.shape[1:]))
        for r in np.flatnonzero(self._posterior.sum(axis=1) > 1e-4):
            member = target[r] == labels[:, None]
            weights, chance = member * self._posterior[r], member @ self._all_chance[r]
            by_segment = (weights[:, None, plain] * shares.T) @ self._inverse[r, plain]
            lost = by_segment.transpose(2, 0, 1) @ (model.lost[r, ..., None] * if_lost[r])
            if self._posterior[r, plateau].sum() > 1e-5:
                if_halved = np.where(cuts < end[:, None], 0.5, if_lost[r][:, end])
                if_halved = np.where(cuts < start[:, None], if_lost[r][:, start], if_halved)
                halved = self._halved[r] * self._inverse[r, plateau]
                lost += weights[:, plateau] @ (halved.T[..., None] * if_halved)
            unchanged = weights @ self._inverse[r] * model.unchanged[r] - chance[:, None]
            passes[:-1] += lost.transpose(1, 0, 2) + unchanged[..., None] * if_unchanged[r]
            mass[:-1] += member @ self._changed[r]
            passes[-1] += self._all_chance[r].sum() * if_unchanged[r]
            mass[-1] += self._all_chance[r].sum()
        given = entropy(passes / np.maximum(mass, 1e-300)[:, None, None])
        overall = entropy(passes.sum(axis=0) / mass.sum())
        return np.asarray(overall - np.tensordot(mass / mass.sum(), given, 1))


class _ItemModel:
    """The likelihood of each item's fresh answers, given its stored ones.

    Conditioning on the stored scores is what allows for the items having been chosen by them.
    """

    def __init__(self, counts: AnswerCounts) -> None:
        passes, fails = counts.passes[..., None], (counts.answers - counts.passes)[..., None]
        logs = passes * np.log(_RATES) + fails * np.log(1 - _RATES)  # icg
        good, good_log = _rates_given(logs[:, 0], _RATE_PRIOR)
        bad, bad_log = _rates_given(logs[:, -1], _RATE_PRIOR)
        _, pooled_log = _rates_given(logs[:, 0] + logs[:, -1], _RATE_PRIOR)
        pooled, _ = _rates_given(logs[:, 0] + logs[:, -1], _CHANCE_RATE_PRIOR[None])
        # The regime's share holds for one pass against one failure. Repeats at the ends move it.
        one_flip = 4 * _RATE_PRIOR @ (_RATES * (1 - _RATES))
        evidence = np.exp(np.clip(good_log + bad_log - pooled_log, -20, 20))
        odds = (_REAL / (1 - _REAL) * one_flip)[:, None] * evidence

        # Each cut's likelihood is divided by that of a quirk, which keeps the products in range.
        plain = np.exp(logs[:, 1:-1])
        scale = np.einsum("icg,rg->ric", plain, _RATE_PRIOR)
        self.log_scale = np.log(scale).sum(axis=-1) @ counts.items
        own = plain / scale[..., None]
        quirks = np.tile(_QUIRKS[:, None, None, None], (1, 1, own.shape[2], 1))
        quirks[:, :, [0, -1]] = 1e-12  # The ends define the two rates.
        cuts = (1 - quirks) * own + quirks
        quirk_passes = np.einsum("ricg,rg->ric", own, _RATE_PRIOR * _RATES)[..., None]
        self._next = ((1 - quirks) * own * _RATES + quirks * quirk_passes) / cuts

        start = np.ones_like(cuts[:, :, :1])
        earlier = np.concatenate([start, cuts], axis=2).cumprod(axis=2)
        later = np.concatenate([start, cuts[:, :, ::-1]], axis=2).cumprod(axis=2)[:, :, ::-1]
        self._before, self._after = good[:, :, None] * earlier, bad[:, :, None] * later  # risg
        self._throughout = pooled[:, :, None] * earlier[:, :, -1:]
        self._until = (odds / (1 + odds))[..., None] * self._before.sum(axis=-1)
        self._since = self._after.sum(axis=-1)
        self._log_halves = (counts.answers[:, 1:-1] * np.log(0.5) - np.log(scale)).cumsum(axis=-1)
        self.lost = self._until * self._since
        """The joint probability of the answers and of a real loss, if that is in each segment."""
        self.unchanged = self._throughout.sum(axis=(2, 3)) / (1 + odds) + 1e-200

    def halved(self, start: Integers, end: Integers) -> Floats:
        """The same as `lost` for plateaus, with a row of items for each."""
        between = np.exp(self._log_halves[..., end - 1] - self._log_halves[..., start - 1])
        joint: Floats = self._until[..., start] * between * self._since[..., end]
        return joint.transpose(0, 2, 1)

    def next_pass(self) -> tuple[Floats, Floats]:
        """The probability of a pass at each cut: if lost in each segment, and if never lost."""
        before, after, throughout = (
            rates / (rates.sum(axis=-1, keepdims=True) + 1e-300) @ self._next.transpose(0, 1, 3, 2)
            for rates in (self._before, self._after, self._throughout)
        )
        is_before = np.tri(before.shape[2], before.shape[3], -1, dtype=bool)
        return np.where(is_before, before, after), throughout[:, :, 0]


def weigh_regimes(lost: int, gained: int) -> Floats:
    """The prior of the regimes, given how many items flipped each way between the ends.

    Chance gains as many items as it loses, so a regime is as likely as it is that its losses by
    chance are no more than the gains.
    """
    by_chance = (1 - _REAL) * lost
    excess = (by_chance - gained) / np.sqrt(by_chance + gained + 1)
    fits = np.array([NormalDist().cdf(-z) for z in excess])
    return np.asarray(_REGIME_PRIOR * fits + 1e-12)


@lru_cache(maxsize=2)
def _hypotheses(widths: tuple[int, ...], divisible: tuple[bool, ...]) -> _Hypotheses:
    scatter = np.array([0, *widths, 0]) / sum(widths)
    places = (1 - _OUTSIDE - _OUTAGE) * scatter
    places[[0, -1]] = _OUTSIDE, _OUTAGE
    parts = np.array([1, *np.where(divisible, widths, 1), 1])
    pairs = np.outer(places, places) * (1 - np.diag(1 / parts))

    each = np.arange(len(places))
    rows = [(each, each, share, 0.0, weight * places) for share, weight in _ONE_STEP]
    rows.append((each[:1], each[:1], 0.0, 0.0, np.array([_NO_STEP])))
    for larger, smaller, weight in _TWO_STEPS:
        table = np.triu(pairs) + np.triu(pairs, 1) if larger == smaller else pairs
        at, other_at = np.nonzero(table)
        rows.append((at, other_at, larger, smaller, weight * table[at, other_at]))
    first, second, prior = (np.concatenate([row[n] for row in rows]) for n in (0, 1, 4))
    one, other = np.repeat([row[2:4] for row in rows], [len(row[0]) for row in rows], axis=0).T
    at_first, at_second = (first[:, None] == each), (second[:, None] == each)
    scattered = np.outer(1 - one - other, scatter)
    shares = at_first * one[:, None] + at_second * other[:, None] + scattered
    peaks = np.maximum(at_first * one[:, None], at_second * other[:, None]) + scattered / parts
    start, end = np.add(np.triu_indices(len(widths), 1), 1)
    prior = np.append(prior, 2 * _PLATEAU * pairs[start, end])
    return _Hypotheses(prior, shares, peaks, other * (first == second), first, (start, end))


def _rates_given(log_likelihood: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The posterior of each item's rate in each regime, and the log of its normaliser."""
    peak = log_likelihood.max(axis=-1)
    joint = prior[:, None] * np.exp(log_likelihood - peak[:, None])
    total = joint.sum(axis=-1)
    return joint / total[..., None], np.log(total) + peak


def entropy(probability: Floats) -> Floats:
    p = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.asarray(-p * np.log(p) - (1 - p) * np.log(1 - p))
