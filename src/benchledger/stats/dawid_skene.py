"""The chance that an item's reference is wrong, from a latent-class model (Dawid and Skene, 1979).

A model finds an item's true answer with a chance that rises with its ability. Under a sound
reference, those are the models that scored. Under a wrong one they are among those that did not,
and a model scores only by making the reference's mistake. An item's difficulty and slope are
integrated out. Each category has its own mean difficulty and its own share of wrong references,
both fitted by EM, since the items of a category tend to have one source.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln, gammaln, softmax

from benchledger.stats.item_response import logistic
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

_USUAL_SHARE = 0.05
"""Audits of public benchmarks find a few wrong references in a hundred."""
_PRIOR_ITEMS = 20
"""A category's priors weigh as much as so many items."""
_LURE = (2 / 3, 4 / 3)
"""Beta prior on the share of mistakes that match a wrong reference: a third, but it varies."""
_LURES = betaincinv(*_LURE, (np.arange(8) + 0.5) / 8)
_LEVELS, _SLOPES = np.linspace(-10, 10, 41), (0.5, 1, 1.5)
_CONCENTRATIONS = np.geomspace(0.25, 256, 21)
_ROUNDS = 30


class _Rivals(NamedTuple):
    """Each distinct wrong answer to each item."""

    items: Integers
    givers: Floats
    """Rivals by models: 1 where the model gave it."""
    commonness: Floats
    """Its share of the rivals of all items."""


def chances_from_scores(scores: Floats, abilities: Floats, categories: Integers) -> Floats:
    """`scores` is models by items, with NaN for none. `categories` numbers them from 0."""
    right, wrong = np.nan_to_num(scores).T, np.nan_to_num(1 - scores).T
    flawed = np.full((len(right), len(_LEVELS)), -np.inf)
    for lure in _LURES:
        lured = _likelihood(right, wrong, abilities, lambda finds, by=lure: by * (1 - finds))
        flawed = np.logaddexp(flawed, lured - np.log(len(_LURES)))
    return _posterior(_likelihood(right, wrong, abilities), flawed, categories)


def chances_from_answers(
    scores: Floats, abilities: Floats, categories: Integers, answers: Integers
) -> Floats:
    """`answers` numbers the wrong answers, alike for equal ones, and is -1 elsewhere.

    Mistakes attract each other, as in a Polya urn, so agreement counts only as far as it goes
    beyond what is usual among this benchmark's wrong answers.
    """
    right, wrong = np.nan_to_num(scores).T, np.nan_to_num(1 - scores).T
    rivals = _rivals(answers)
    sizes = rivals.givers.sum(axis=1)
    totals = np.bincount(rivals.items, sizes, len(right)).astype(float)
    strength = _concentration(rivals, sizes, totals)
    lured, astray = (each[rivals.items] * (1 - rivals.givers) for each in (right, wrong))
    # If a rival is the truth, the reference joins the mistakes and the rival leaves the urn.
    exchange = (
        np.log(rivals.commonness)
        + betaln(_LURE[0] + lured.sum(axis=1), _LURE[1] + astray.sum(axis=1))
        - betaln(*_LURE)
        - _rising(strength * rivals.commonness, sizes)
        + _rising(strength + totals[rivals.items] - sizes, sizes)
    )
    as_truth = _likelihood(rivals.givers, lured + astray, abilities) + exchange[:, None]
    flawed = np.full((len(right), len(_LEVELS)), -np.inf)
    np.logaddexp.at(flawed, rivals.items, as_truth)
    return _posterior(_likelihood(right, wrong, abilities), flawed, categories)


def _likelihood(
    hits: Floats,
    misses: Floats,
    abilities: Floats,
    of_a_hit: Callable[..., Floats] = lambda finds: finds,
) -> Floats:
    """Its log, up to a constant, for each row and each level of difficulty."""
    total = np.full((len(hits), len(_LEVELS)), -np.inf)
    for slope in _SLOPES:
        chances = of_a_hit(logistic(slope * abilities[:, None] - _LEVELS)).clip(1e-9, 1 - 1e-9)
        total = np.logaddexp(total, hits @ np.log(chances) + misses @ np.log1p(-chances))
    return total


def _posterior(sound: Floats, flawed: Floats, categories: Integers) -> Floats:
    sound, flawed = softmax(np.array([sound, flawed]), axis=(0, 2))
    sizes = np.bincount(categories) + _PRIOR_ITEMS
    means, variance = np.zeros(len(sizes)), 9.0
    shares = np.full(len(sizes), _USUAL_SHARE)
    for _ in range(_ROUNDS):
        distances = (_LEVELS - means[categories, None]) ** 2
        prior, share = np.exp(-distances / (2 * variance)), shares[categories, None]
        if_flawed = prior * share * flawed
        joint = if_flawed + prior * (1 - share) * sound
        total = joint.sum(axis=1)
        chances: Floats = if_flawed.sum(axis=1) / total
        levels = joint @ _LEVELS / total
        variance = max(1.0, float(((joint * distances).sum(axis=1) / total).mean()))
        means = (np.bincount(categories, levels) + _PRIOR_ITEMS * levels.mean()) / sizes
        shares = (np.bincount(categories, chances) + _PRIOR_ITEMS * _USUAL_SHARE) / sizes
    return chances


def _rivals(answers: Integers) -> _Rivals:
    models, items = np.nonzero(answers >= 0)
    given = answers[models, items]
    kinds = given.max() + 1
    pairs, rows = np.unique(items * kinds + given, return_inverse=True)
    givers = np.zeros((len(pairs), len(answers)))
    givers[rows, models] = 1
    return _Rivals(pairs // kinds, givers, np.bincount(pairs % kinds)[pairs % kinds] / len(pairs))


def _concentration(rivals: _Rivals, sizes: Floats, totals: Floats) -> float:
    """The urn's most likely parameter. It is small where models tend to make the same mistake."""

    def fit(strength: float) -> float:
        return float(
            _rising(strength * rivals.commonness, sizes).sum() - _rising(strength, totals).sum()
        )

    return float(max(_CONCENTRATIONS, key=fit))


def _rising(start: Floats | float, steps: Floats) -> Floats:
    """The log of the rising factorial."""
    found: Floats = gammaln(start + steps) - gammaln(start)
    return found
