"""The posterior of where in a history items were lost, and what a further answer would tell.

It extends probabilistic bisection (Horstein, 1963) to noise that is unknown and differs by item.
The model has three levels, and each is summed over on a grid:

- A *regime* says how noisy the model is, and what share of the flips is not chance.
- A *hypothesis* says how the real losses are shared among the versions: one step, two, or none.
- Given both, items are independent, and each follows a *course*. One that flipped by chance has one
  pass rate throughout. Any other has one rate before its own step, which is drawn by those shares,
  and another from there on. On a *plateau*, it passes half of the time between two steps.

A *cut* is a version that can have answers, and a *segment* the versions after one cut up to the
next. Segment 0 is before the good end, so outside the history. The last is after the bad end: an
outage that only the stored run met. Array axes are named r (regime), h (hypothesis), i (item),
k (course), c (cut), s (segment) and g (pass rate).
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_RATES = np.array([4e-5, 0.04, 0.2, 0.4, 0.6, 0.8, 0.96, 1 - 4e-5])
_STEADY = np.array([0.5, 0, 0, 0, 0, 0, 0, 0.5])
# With these weights, an unsteady item that has passed once and failed once has a uniform rate.
_UNSTEADY = np.array([0, 0.28, 0.13, 0.09, 0.09, 0.13, 0.28, 0])

# A regime has a share of unsteady items, a lean of the rates (a weak model's are low, and its lucky
# passes must not be taken for losses), a share of flips that are not chance, the probability that
# one version has a rate of its own for an item, and a prior weight. Such a quirk is the same
# however often it is asked, which is why repeats tell little about a deterministic model.
_NOISY, _LEAN, _REAL, _QUIRKS, _REGIME_PRIOR = np.array(
    [
        (0.01, 0, 0.99, 0.0005, 0.25),
        (0.01, 0, 0.99, 0.3, 0.03),
        (0.4, -0.3, 0.95, 0.005, 0.3),
        (0.3, -0.3, 0.5, 0.005, 0.05),
        (0.95, -0.5, 0.8, 0.005, 0.5),
        (1, -2, 0.65, 0.005, 0.08),
        (1, 1, 0.65, 0.005, 0.04),
        (0.9, -0.5, 0.35, 0.005, 0.03),
        (1, -0.3, 0, 0.005, 0.8),
        (1, -2, 0, 0.005, 0.2),
    ]
).T
_TILT = np.exp(np.outer(_LEAN, _RATES))
_RATE_PRIOR = _TILT * (np.outer(1 - _NOISY, _STEADY) + np.outer(_NOISY, _UNSTEADY))
_RATE_PRIOR /= _RATE_PRIOR.sum(axis=1, keepdims=True)

# The priors of a real loss's two rates and of chance's one, scaled so that the regime's share holds
# for one stored pass against one stored failure. Repeats at the ends then move it.
_GOOD = _RATE_PRIOR * (_REAL / (_RATE_PRIOR @ _RATES))[:, None]
_BAD = _RATE_PRIOR / (_RATE_PRIOR @ (1 - _RATES))[:, None]
_CHANCE = _TILT * _UNSTEADY
_CHANCE *= ((1 - _REAL) / (_CHANCE @ (_RATES * (1 - _RATES))))[:, None]

# A shape has the shares of the real losses that two steps took, and a prior weight. The rest are
# scattered over the history, as by harmless commits, by further steps or by a slow decline.
_SHAPES = [
    (0.98, 0, 0.65),
    (0.75, 0, 0.11),
    (0.49, 0.49, 0.09),
    (0.68, 0.3, 0.105),
    (0.35, 0.35, 0.02),
    (0, 0, 0.01),
]
# Two steps may also take the same items, which are then on a plateau between them.
_PLATEAU = 0.015
_OUTSIDE, _OUTAGE = 0.04, 0.025
"""The prior of these two places for a step. The versions share the rest equally."""

# A step is the only one if it took most lost items, and no other took much. Between the two limits
# for the second step both findings are true, so that a history on the border ends the search too.
_MOST, _MUCH, _SOME = 0.55, 0.2, 0.15
_OUTSIDE_DISCOUNT = 0.5

_PLAUSIBLE = 0.7
_NEGLIGIBLE = 3e-6


class AnswerCounts(NamedTuple):
    """Passes and answers, with a row for each set of items that have answered alike."""

    passes: Floats
    """Its columns are the stored runs of the good end, each cut, and those of the bad end."""
    answers: Floats
    items: Floats
    """How many items a row stands for."""


class _Hypotheses(NamedTuple):
    """The first is that all flips were chance."""

    prior: Floats
    shares: Floats
    """The weight of each course. That of chance is 1, since the regime gives its odds."""
    peaks: Floats
    """The largest part of that weight that one version has."""
    spans: Integers
    """The segments in which each course starts and ends to fall. Chance's is after the last."""


class StepBelief:
    """What the answers so far say about the steps.

    `widths` has the number of versions in each segment between the ends, and `regimes` is from
    `weigh_regimes`.
    """

    def __init__(self, counts: AnswerCounts, widths: Sequence[int], regimes: Floats) -> None:
        prior, shares, peaks, spans = _hypotheses(tuple(widths))
        model = _ItemModel(counts)
        courses = model.likelihood(spans)
        likelihood = shares @ courses.transpose(0, 2, 1)  # rhi
        log_joint = np.log(likelihood) @ counts.items + np.log(prior) + np.log(regimes)[:, None]
        posterior = np.exp(log_joint - log_joint.max())
        posterior /= posterior[:, 1:].sum()

        # Most of the work is saved by leaving out what the answers have ruled out.
        r = posterior.sum(axis=1) > _NEGLIGIBLE
        h = np.append(True, posterior[:, 1:].sum(axis=0) > _NEGLIGIBLE)
        k = shares[h].any(axis=0)
        self._courses, self._shares = courses[r][..., k], shares[h][:, k]
        self._passing = model.next_pass(r, spans[:, k])
        self._taken = np.eye(len(widths) + 3)[spans[:, k], :-1].mean(axis=0)  # ks
        self._inverse, self._posterior = 1 / likelihood[r][:, h], posterior[r][:, h]
        # Under any hypothesis all flips may be chance. That part of it belongs to the first.
        self._all_chance = self._posterior[:, :1] * prior[h]
        self._posterior[:, 0] = self._all_chance[:, 0] = 0
        noisy = _NOISY[r] > 0.5
        self.is_noisy = bool(self._posterior[noisy].sum() > 0.5)
        per_share = (self._inverse * counts.items) @ self._courses
        losses, peaks = (
            (per_share * part) @ self._taken for part in (self._shares, peaks[h][:, k])
        )
        self._judge(losses, peaks[..., :-1], noisy[:, None])

    def _judge(self, losses: Floats, peaks: Floats, noisy: NDArray[np.bool_]) -> None:
        """Say which findings are true under each hypothesis, by the losses that it expects.

        The hypothesis's own shares would not do: once the few items of a small benchmark have all
        been traced to one step, there is no other, whatever further items might have shown.
        """
        segments = losses.shape[-1]
        passed, lasting = losses[..., -1], losses[..., :-1].sum(axis=-1)
        top, largest = peaks.argmax(axis=-1), peaks.max(axis=-1)
        np.put_along_axis(peaks, top[..., None], -1, axis=-1)
        runner_up, second = peaks.argmax(axis=-1), peaks.max(axis=-1)
        # A noisy model's lucky passes look like losses outside the history, so a second step there
        # must be larger. A lesser one is still reported beside the culprit.
        second[noisy & (runner_up == 0)] *= _OUTSIDE_DISCOUNT

        dropped = (passed < lasting) | (largest > _MUCH * (passed + lasting))
        most = largest >= _MOST * lasting
        alone = dropped & most & (second < _MUCH * lasting)
        changed = np.maximum(self._posterior - self._all_chance, 0)
        several = changed * (dropped & (~most | (second >= _SOME * lasting)))

        def by_segment(segment: Integers, weights: Floats) -> Floats:
            return np.bincount(segment.ravel(), weights.ravel(), segments).astype(float)

        self.no_drop = float(1 - (changed * dropped).sum())
        self.several = float(several.sum())
        self.only_step = by_segment(top, changed * alone)
        """For each segment, the probability that it holds the only step."""
        self.any_step = by_segment(top, changed * dropped) + by_segment(runner_up, several)
        self._pair = np.minimum(top, runner_up), np.maximum(top, runner_up)
        self.two_steps = [by_segment(step, several) for step in self._pair]
        """The same for the earlier and the later of the two largest, if there are several."""
        self._finding = np.where(alone, top, np.where(dropped, segments, segments - 1))

    def losses(self) -> Floats:
        """The probability that each item was lost in each segment."""
        weights = (self._inverse * self._posterior[..., None]).transpose(0, 2, 1)
        courses = (weights @ self._shares * self._courses).sum(axis=0)
        return np.asarray(courses @ (self._taken > 0))

    def gains(self, *, locating: bool = False) -> Floats:
        """What one more answer of each item at each cut is expected to tell, in nats.

        That is about the finding or, with `locating`, about the places of the two largest steps.
        Where several are plausible it is about both, since no single answer tells a second step
        from scattered losses: only tracing a few items to one version does.
        """
        targets = [] if locating else [self._finding]
        if locating or self.several > _PLAUSIBLE:
            targets += self._pair
        return np.asarray(sum(map(self._information, targets)))

    def _information(self, target: Integers) -> Floats:
        """The mutual information of an answer and `target`, a label for each hypothesis."""
        labels = np.flatnonzero(np.bincount(target.ravel(), self._posterior.ravel()) > 1e-5)
        member = target == labels[:, None, None]
        chance = (member * self._all_chance).sum(axis=-1)  # lr
        weights = np.concatenate([member * self._posterior, np.zeros_like(member[:1])])  # lrh
        weights[..., 0] = np.vstack([-chance, self._all_chance.sum(axis=-1)])
        mass = np.maximum(weights.sum(axis=(1, 2)), 1e-300)

        passes = np.zeros((self._courses.shape[1], len(mass), self._passing.shape[-1]))  # ilc
        for label, weight in enumerate(weights):
            h = np.flatnonzero(weight.any(axis=0))
            courses = (self._inverse[:, h] * weight[:, h, None]).transpose(0, 2, 1) @ self._shares[
                h
            ]
            passes[:, label] = ((courses * self._courses)[:, :, None] @ self._passing).sum((0, 2))
        given = mass @ entropy(passes / mass[:, None])
        return np.asarray(entropy(passes.sum(axis=1) / mass.sum()) - given / mass.sum())


class _ItemModel:
    """The probability of each item's fresh answers, given its stored ones.

    Conditioning on the stored scores is what allows for the items having been chosen by them.
    """

    def __init__(self, counts: AnswerCounts) -> None:
        passes, fails = counts.passes[..., None], (counts.answers - counts.passes)[..., None]
        logs = passes * np.log(_RATES) + fails * np.log(1 - _RATES)  # icg
        scale = logs.max(axis=-1)  # Dividing by it keeps the products in range.
        fits = np.exp(logs - scale[..., None]) + 1e-30
        good, bad = _GOOD[:, None] * fits[:, 0], _BAD[:, None] * fits[:, -1]  # rig
        chance = _CHANCE[:, None] * fits[:, 0] * fits[:, -1]
        self._stored = good.sum(axis=-1) * bad.sum(axis=-1) + chance.sum(axis=-1)

        fresh, prior = fits[:, 1:-1], _RATE_PRIOR[:, None, :, None]
        quirks = np.tile(_QUIRKS[:, None, None, None], (1, 1, fresh.shape[1], 1))
        quirks[:, :, [0, -1]] = 0  # The ends define the two rates.
        cuts = (1 - quirks) * fresh + quirks * (fresh @ prior)  # ricg
        self._next = ((1 - quirks) * fresh * _RATES + quirks * (fresh * _RATES @ prior)) / cuts

        before = np.concatenate([good[:, :, None], cuts], axis=2).cumprod(axis=2)  # risg
        after = np.concatenate([bad[:, :, None], cuts[:, :, ::-1]], axis=2).cumprod(axis=2)
        # Chance is a course whose earlier rate holds at every cut, and which has no later one.
        throughout = (chance * cuts.prod(axis=2))[:, :, None]
        nothing = np.full_like(throughout, 1 / len(_RATES))
        self._before = np.concatenate([before, throughout], axis=2) + 1e-150
        self._after = np.concatenate([after[:, :, ::-1], nothing], axis=2) + 1e-150
        self._until, self._since = self._before.sum(axis=-1), self._after.sum(axis=-1)
        # Column s sums the cuts before segment s, and a plateau takes the difference of two.
        halves = counts.answers * np.log(0.5) - scale
        self._log_halves = halves.cumsum(axis=-1)

    def likelihood(self, spans: Integers) -> Floats:
        """The joint probability of each course and the answers (rik), up to a factor by item."""
        start, end = spans
        between = np.exp(self._log_halves[:, end] - self._log_halves[:, start])
        joint = self._until[..., start] * between * self._since[..., end]
        return np.asarray(joint / self._stored[..., None])

    def next_pass(self, regimes: NDArray[np.bool_], spans: Integers) -> Floats:
        """The probability of a pass at each cut, under each course (rikc)."""
        (start, end), cuts = spans, np.arange(self._next.shape[2])
        by_rate = self._next[regimes].transpose(0, 1, 3, 2)
        before = self._before[regimes] @ by_rate / self._until[regimes, ..., None]
        after = self._after[regimes] @ by_rate / self._since[regimes, ..., None]
        later = np.where(cuts < end[:, None], 0.5, after[:, :, end])
        return np.where(cuts < start[:, None], before[:, :, start], later)


def weigh_regimes(lost: int, gained: int) -> Floats:
    """The weight of each regime, given how many items flipped each way between the ends.

    Chance gains as many items as it loses. A real change gains from none to as many, uniformly.
    """
    # Noise is not quite independent between items, so thousands of flips count as hundreds.
    lost_seen, gained_seen = np.array([lost, gained]) * min(1, 300 / (lost + gained + 1))
    gains_per_loss = 1 - np.outer(_REAL, np.linspace(0.01, 1, 50))
    logs = gained_seen * np.log(gains_per_loss) - (lost_seen + gained_seen) * np.log1p(
        gains_per_loss
    )
    fits = np.exp(logs - logs.max()).mean(axis=1)
    # Noise and quirks go both ways, so a model that has much of either shows some gains.
    fits[(_QUIRKS > 0.1) | (_NOISY > 0.5) & (_REAL > 0)] *= (gained + 0.1) / (gained + 3)
    return np.asarray(_REGIME_PRIOR * fits + 1e-12)


@lru_cache(maxsize=2)
def _hypotheses(widths: tuple[int, ...]) -> _Hypotheses:
    """Every shape with its steps in every segment. Two steps in one segment count as one."""
    scatter = np.array([0, *widths, 0]) / sum(widths)
    places = (1 - _OUTSIDE - _OUTAGE) * scatter
    places[[0, -1]] = _OUTSIDE, _OUTAGE
    plain, plateaus = np.arange(len(places)), np.add(np.triu_indices(len(widths), 1), 1)
    spans = np.hstack([[plain, plain], plateaus, [[len(places)]] * 2])
    at = np.eye(spans.shape[1])
    priors = [np.ones(1), 2 * _PLATEAU * places[plateaus].prod(axis=0)]
    steps = [at[-1:], 0.98 * at[len(places) : -1]]
    for larger, smaller, weight in _SHAPES:
        # A step that takes nothing needs no place, and two equal steps need no order.
        table = np.outer(places if larger else [1], places if smaller else [1])
        if larger == smaller:
            table = np.triu(table) + np.triu(table, 1)
        first, second = np.nonzero(table)
        priors.append(weight * table[first, second])
        steps.append(larger * at[first] + smaller * at[second])
    stepped = np.vstack(steps)
    scattered = np.outer(1 - stepped.sum(axis=1), scatter)
    shares = stepped + scattered @ at[plain]
    shares[:, -1] = 1
    peaks = stepped + scattered / [1, *widths, 1] @ at[plain]
    return _Hypotheses(np.hstack(priors), shares, peaks, spans)


def entropy(probability: Floats) -> Floats:
    p = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.asarray(-p * np.log(p) - (1 - p) * np.log(1 - p))
