"""Explanations of a drop in which each prompt fails a share of the lost items that is its own.

A small model obeys a harmful line fully in one prompt and hardly in the next. The answers to one
prompt then go together, and must not count as separate evidence about the other edits in it. So a
prompt's rate of failures is a random effect, whose distribution depends on one edit or on none.
"""

import numpy as np

from benchledger.stats.edit_explanations import Flags
from benchledger.stats.step_belief import Floats

_RATES = np.array([0.015, 0.1, 0.25, 0.45, 0.65, 0.85, 0.985])

# Each of these is a distribution over `_RATES`.
_GOOD_END = np.array([1, 0, 0, 0, 0, 0, 0])
_WITHOUT = np.array([0.38, 0.33, 0.2, 0.07, 0.016, 0.003, 0.001])
_WITH = np.array([0.015, 0.035, 0.09, 0.17, 0.22, 0.24, 0.23])
_BY_NO_RULE = np.array(
    [
        [0.3, 0.13, 0.06, 0.02, 0.06, 0.13, 0.3],  # As if a prompt were harmful by its length.
        [0.12, 0.2, 0.27, 0.22, 0.12, 0.05, 0.02],
        [0.02, 0.05, 0.12, 0.22, 0.27, 0.2, 0.12],
    ]
)
_PRIOR_OF_AN_EDIT, _PRIOR_OF_NO_RULE = 0.03, 0.01


def log_weights(subsets: Flags, counts: Floats) -> Floats:
    """Weigh an explanation for each edit, and after those a few that blame none.

    Without the last, the least wrong of all other explanations would seem certain. `counts` has
    the passes and failures of each subset.
    """
    edits, rules = len(subsets), len(_BY_NO_RULE)
    priors = np.repeat([_PRIOR_OF_AN_EDIT / edits, _PRIOR_OF_NO_RULE / rules], [edits, rules])
    logs: Floats = np.log(priors) + np.log(_joint(subsets, counts).sum(axis=2)).sum(axis=1)
    if edits <= 2:  # Whatever so few edits do, another explanation says it.
        logs[edits:] = -np.inf
    return logs


def failure_rates(subsets: Flags, counts: Floats) -> Floats:
    """Return how likely one more answer is to fail, by explanation and subset."""
    joint = _joint(subsets, counts)
    return np.asarray(joint @ _RATES / joint.sum(axis=2))


def _joint(subsets: Flags, counts: Floats) -> Floats:
    """The probability of a rate and of the answers, by explanation, subset and rate."""
    by_edit = np.where(subsets[:, :, None], _WITH, _WITHOUT)
    priors = np.concatenate([by_edit, _BY_NO_RULE[:, None].repeat(subsets.shape[1], axis=1)])
    priors[:, ~subsets.any(axis=0)] = _GOOD_END
    priors[:, subsets.all(axis=0)] = _GOOD_END[::-1]
    return np.asarray(priors * np.exp(counts @ np.log([1 - _RATES, _RATES])))
