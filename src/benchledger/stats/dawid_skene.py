"""Estimates the chance that an item's reference is wrong (Dawid and Skene, 1979).

In this latent-class model, a model finds an item's true answer with a chance that rises with its
ability. Under a sound reference, those are the models that scored. Under a wrong one they are among
those that did not, and a model scores only by making the reference's mistake. An item's difficulty
and slope are integrated out. Each category has its own mean difficulty and its own share of wrong
references, both fitted by EM, since the items of a category tend to have one source.

Models are treated as independent. Related models are not, so the chances run high, and a
misconception that all models share looks the same as a wrong reference.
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
"""A category's priors weigh as much as this many items."""
_MATCH_PRIOR = (2 / 3, 4 / 3)
"""Beta prior on the share of mistakes that match a wrong reference: a third, but it varies."""
_MATCH_RATES = betaincinv(*_MATCH_PRIOR, (np.arange(8) + 0.5) / 8)
_DIFFICULTIES, _SLOPES = np.linspace(-10, 10, 41), (0.5, 1, 1.5)
_CONCENTRATIONS = np.geomspace(0.25, 256, 21)
_ROUNDS = 30


class _Rivals(NamedTuple):
    """The distinct wrong answers to each item, each of which might be the true answer."""

    items: Integers
    givers: Floats
    """Rivals by models: 1 where the model gave it."""
    commonness: Floats
    """How often the same answer occurs among the rivals of all items, as a share."""


def label_error_chances_from_scores(
    scores: Floats, abilities: Floats, categories: Integers
) -> Floats:
    """Estimate for each item the chance that its reference is wrong, from the scores alone.

    `scores` is models by items, with NaN for none. `categories` numbers the items' categories from
    0.
    """
    right, wrong = np.nan_to_num(scores).T, np.nan_to_num(1 - scores).T
    flawed = np.full((len(right), len(_DIFFICULTIES)), -np.inf)
    for match_rate in _MATCH_RATES:
        at_this_rate = _log_likelihood(
            right, wrong, abilities, lambda finds, rate=match_rate: rate * (1 - finds)
        )
        flawed = np.logaddexp(flawed, at_this_rate - np.log(len(_MATCH_RATES)))
    return _posterior(_log_likelihood(right, wrong, abilities), flawed, categories)


def label_error_chances_from_answers(
    scores: Floats, abilities: Floats, categories: Integers, answers: Integers
) -> Floats:
    """Estimate for each item the chance that its reference is wrong, using the wrong answers too.

    `answers` is models by items. It gives equal wrong answers the same number, and is -1 elsewhere.
    Mistakes attract each other, as in a Polya urn, so agreement counts only as far as it goes
    beyond what is usual among this benchmark's wrong answers.
    """
    right, wrong = np.nan_to_num(scores).T, np.nan_to_num(1 - scores).T
    rivals = _rivals(answers)
    sizes = rivals.givers.sum(axis=1)
    totals = np.bincount(rivals.items, sizes, len(right)).astype(float)
    concentration = _concentration(rivals, sizes, totals)
    gave_reference, gave_other = (
        each[rivals.items] * (1 - rivals.givers) for each in (right, wrong)
    )
    # If a rival is the truth, the reference joins the mistakes and the rival leaves the urn.
    exchange = (
        np.log(rivals.commonness)
        + betaln(
            _MATCH_PRIOR[0] + gave_reference.sum(axis=1), _MATCH_PRIOR[1] + gave_other.sum(axis=1)
        )
        - betaln(*_MATCH_PRIOR)
        - _log_rising_factorial(concentration * rivals.commonness, sizes)
        + _log_rising_factorial(concentration + totals[rivals.items] - sizes, sizes)
    )
    as_truth = (
        _log_likelihood(rivals.givers, gave_reference + gave_other, abilities) + exchange[:, None]
    )
    flawed = np.full((len(right), len(_DIFFICULTIES)), -np.inf)
    np.logaddexp.at(flawed, rivals.items, as_truth)
    return _posterior(_log_likelihood(right, wrong, abilities), flawed, categories)


def _log_likelihood(
    hits: Floats,
    misses: Floats,
    abilities: Floats,
    hit_chance: Callable[..., Floats] = lambda finds: finds,
) -> Floats:
    """Return the log-likelihood, up to a constant, of each row at each level of difficulty.

    `hit_chance` turns the chance of finding the true answer into the chance of a hit.
    """
    total = np.full((len(hits), len(_DIFFICULTIES)), -np.inf)
    for slope in _SLOPES:
        chances = hit_chance(logistic(slope * abilities[:, None] - _DIFFICULTIES)).clip(
            1e-9, 1 - 1e-9
        )
        total = np.logaddexp(total, hits @ np.log(chances) + misses @ np.log1p(-chances))
    return total


def _posterior(sound: Floats, flawed: Floats, categories: Integers) -> Floats:
    """Return each item's posterior chance of a wrong reference, fitting the priors by EM.

    `sound` and `flawed` are its log-likelihoods under a right and a wrong reference.
    """
    sound, flawed = softmax(np.array([sound, flawed]), axis=(0, 2))
    sizes = np.bincount(categories) + _PRIOR_ITEMS
    means, variance = np.zeros(len(sizes)), 9.0
    shares = np.full(len(sizes), _USUAL_SHARE)
    for _ in range(_ROUNDS):
        distances = (_DIFFICULTIES - means[categories, None]) ** 2
        prior, share = np.exp(-distances / (2 * variance)), shares[categories, None]
        if_flawed = prior * share * flawed
        joint = if_flawed + prior * (1 - share) * sound
        total = joint.sum(axis=1)
        chances: Floats = if_flawed.sum(axis=1) / total
        levels = joint @ _DIFFICULTIES / total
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
    """Fit the urn's concentration, which is small where models tend to make the same mistake."""

    def log_likelihood(concentration: float) -> float:
        return float(
            _log_rising_factorial(concentration * rivals.commonness, sizes).sum()
            - _log_rising_factorial(concentration, totals).sum()
        )

    return float(max(_CONCENTRATIONS, key=log_likelihood))


def _log_rising_factorial(start: Floats | float, steps: Floats) -> Floats:
    found: Floats = gammaln(start + steps) - gammaln(start)
    return found
