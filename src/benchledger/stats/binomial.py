"""Computes the binomial distribution's upper tail without SciPy, which is slow to import."""

from math import exp, fsum, lgamma, log, log1p


def binomial_upper_tail(count: int, trials: int, chance: float) -> float:
    """The chance of `count` or more successes in `trials`."""
    if count <= 0 or chance >= 1:
        return float(count <= trials)
    if chance <= 0:
        return 0.0
    terms = (
        lgamma(trials + 1)
        - lgamma(k + 1)
        - lgamma(trials - k + 1)
        + k * log(chance)
        + (trials - k) * log1p(-chance)
        for k in range(count, trials + 1)
    )
    return min(1.0, fsum(map(exp, terms)))
