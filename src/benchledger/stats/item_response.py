"""Fits item response models to a table of models by items, and measures its reliability.

Scores run from 0 to 1, with NaN for none. Partial credit and the mean of repeats enter the
Bernoulli likelihood as fractions. A cell counts once however many repeats it has, since one model's
repeats are far from independent.
"""

from typing import NamedTuple

import numpy as np

from benchledger.stats.means import Floats

_LOCATION_PRECISION = 1 / 3**2
_SLOPE_PRECISION = 1 / 0.5**2
_MOST_STEPS, _CONVERGED = 100, 1e-4
_ROUNDS, _ROUNDS_WITH_FIXED_PRIOR = 10, 3
_TINY = 1e-9


class ItemResponse(NamedTuple):
    """The parameters of a fitted two-parameter logistic (2PL) model.

    The log-odds of a right answer are discrimination * ability - difficulty. So an item's
    difficulty is the log-odds that an average model fails it. Its discrimination is 1 if it is
    typical, and negative if weaker models do better on it.
    """

    abilities: Floats
    """Each model's ability. Their mean is 0."""
    difficulties: Floats
    discriminations: Floats


class _Prior(NamedTuple):
    """Independent normal priors on an item's intercept and slope."""

    mean: Floats
    precision: Floats


def fit_item_response(scores: Floats) -> ItemResponse:
    """Fit a 2PL model, in two stages so that few models cannot make it diverge.

    Abilities come from a Rasch model. Each item is then a logistic regression on them, with normal
    priors that hold its slope near 1 and its difficulty near the mean until the data say otherwise.
    """
    seen, values = ~np.isnan(scores), np.nan_to_num(scores)
    abilities, difficulties = _fit_rasch(values, seen.astype(float))
    prior = _Prior(
        mean=np.array([-difficulties.mean(), 1.0]),
        precision=np.array([_LOCATION_PRECISION, _SLOPE_PRECISION]),
    )
    curves = np.column_stack([-difficulties, np.ones_like(difficulties)])
    for _ in range(_MOST_STEPS):
        chances = logistic(_design_terms(abilities)[0] @ curves.T)
        errors, variances = seen * (values - chances), seen * chances * (1 - chances)
        steps = _newton_step(curves, abilities, errors, variances, prior)[0]
        # A full Newton step can overshoot.
        steps /= np.maximum(1, 2 * np.abs(steps).max(axis=1, keepdims=True))
        curves += steps
        if np.abs(steps).max() < _CONVERGED:
            break
    return ItemResponse(abilities, -curves[:, 0], curves[:, 1])


class PredictiveCurves:
    """A 2PL model that is fitted to predict scores from given abilities. No score may be missing.

    `fit_item_response` fixes its priors, so that an item's parameters can be reported. Here the
    prior is learnt from all the items (empirical Bayes), and predictions allow for the fit's error.
    """

    def __init__(self, scores: Floats, abilities: Floats) -> None:
        prior = _Prior(mean=np.array([0.0, 1.0]), precision=np.array([0.1, 1.0]))
        self._curves = np.zeros((scores.shape[1], 2))
        self._dispersion = 1.0  # Below 1 where a score is a mean of repeats, or partial credit.
        for number in range(_ROUNDS):
            learning = number >= _ROUNDS_WITH_FIXED_PRIOR
            chances = logistic(_design_terms(abilities)[0] @ self._curves.T)
            errors, variances = scores - chances, chances * (1 - chances)
            if learning:
                observed = (errors**2).sum() / (variances.sum() + _TINY)
                self._dispersion = float(
                    np.clip(observed * len(scores) / (len(scores) - 1), 0.05, 1)
                )
            steps, self._covariances = _newton_step(
                self._curves, abilities, errors, variances, prior, self._dispersion
            )
            self._curves += np.clip(steps, -2, 2)
            if learning:
                spread = self._curves.var(axis=0) + self._covariances[:, [0, 3]].mean(axis=0)
                prior = _Prior(self._curves.mean(axis=0), 1 / spread)

    def predict(self, abilities: Floats) -> Floats:
        """Predict each item's score at these abilities.

        A curve is flatter where its fit is uncertain (MacKay's approximation).
        """
        design, squares = _design_terms(abilities)
        flattening = np.sqrt(1 + np.pi / 8 * squares @ self._covariances.T)
        return logistic(design @ self._curves.T / flattening)

    def variance(self, chances: Floats) -> Floats:
        """The variance of scores that have these means."""
        return self._dispersion * chances * (1 - chances) + _TINY


def reliability(scores: Floats) -> tuple[float, tuple[float, float]] | None:
    """Return Cronbach's alpha with Feldt's (1965) 95% interval, both cut off at 0.

    It is computed by Hoyt's (1941) analysis of variance, which allows for missing cells. Returns
    None if all models tie, or if there are too few scores.
    """
    from scipy.special import fdtri

    scores = scores[:, (~np.isnan(scores)).sum(axis=0) > 1]
    scores = scores[~np.isnan(scores).all(axis=1)]
    counts = (~np.isnan(scores)).sum(axis=1)
    between, within = len(scores) - 1, int(counts.sum()) - sum(scores.shape) + 1
    if between < 1 or within < 1:
        return None
    centred = scores - np.nanmean(scores, axis=0)
    effects = np.nanmean(centred, axis=1)
    signal = counts @ effects**2 / between
    if signal < 1e-12:
        return None
    noise = np.nansum((centred - effects[:, None]) ** 2) / within
    factors = np.array([1, *fdtri(between, within, [0.975, 0.025])])
    alpha, low, high = np.maximum(0, 1 - factors * noise / signal).tolist()
    return alpha, (low, high)


def logistic(log_odds: Floats) -> Floats:
    chances: Floats = (1 + np.tanh(log_odds / 2)) / 2
    return chances


def _newton_step(
    curves: Floats,
    abilities: Floats,
    errors: Floats,
    variances: Floats,
    prior: _Prior,
    dispersion: float = 1.0,
) -> tuple[Floats, Floats]:
    """One step of every item's logistic regression on ability, and the covariance of its fit.

    `curves` and the step hold an intercept and a slope for each item. A covariance is a flattened
    2 by 2 matrix. `errors` and `variances` are models by items, and 0 where a score is missing.
    """
    design, squares = _design_terms(abilities)
    gradient = errors.T @ design / dispersion - prior.precision * (curves - prior.mean)
    hessian = (variances.T @ squares / dispersion + np.diag(prior.precision).ravel()).T
    determinant = hessian[0] * hessian[3] - hessian[1] * hessian[2]
    covariances = (np.array([hessian[3], -hessian[1], -hessian[2], hessian[0]]) / determinant).T
    return (covariances.reshape(-1, 2, 2) * gradient[:, None]).sum(axis=2), covariances


def _design_terms(abilities: Floats) -> tuple[Floats, Floats]:
    """The design matrix, and each row's flattened outer product with itself."""
    design = np.column_stack([np.ones_like(abilities), abilities])
    return design, (design[:, :, None] * design[:, None, :]).reshape(-1, 4)


def _fit_rasch(values: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Fit a Rasch model by alternating Newton steps, and return the abilities and difficulties."""
    abilities, difficulties = np.zeros(len(values)), np.zeros(values.shape[1])
    for _ in range(_MOST_STEPS):
        chances = logistic(abilities[:, None] - difficulties)
        difficulty_step = _rasch_step(chances - values, chances, seen, difficulties, axis=0)
        difficulties += difficulty_step
        chances = logistic(abilities[:, None] - difficulties)
        ability_step = _rasch_step(values - chances, chances, seen, abilities, axis=1)
        abilities += ability_step
        if max(np.abs(difficulty_step).max(), np.abs(ability_step).max()) < _CONVERGED:
            break
    return abilities - abilities.mean(), difficulties - abilities.mean()


def _rasch_step(
    errors: Floats, chances: Floats, seen: Floats, current: Floats, axis: int
) -> Floats:
    """Return a clipped Newton step for the Rasch difficulties (axis 0) or abilities (axis 1)."""
    gradient = (seen * errors).sum(axis) - _LOCATION_PRECISION * (current - current.mean())
    curvature = (seen * chances * (1 - chances)).sum(axis) + _LOCATION_PRECISION
    step: Floats = np.clip(gradient / curvature, -1, 1)
    return step
