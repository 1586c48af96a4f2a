"""Chooses the items, and the models on which the choice can be tested."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchledger.compact.rank_agreement import LEAST_TO_COMPARE
from benchledger.compact.subset_choice import Limit, choose, k_fold
from benchledger.compact.subsets import Pool, Subset
from benchledger.domain.errors import InputError
from benchledger.stats.linking import Integers


class Fold(NamedTuple):
    unseen: Integers
    subset: Subset
    """It was chosen without the scores of these models."""


def cross_validate(pool: Pool, limit: Limit, method: str | None, random: Generator) -> list[Fold]:
    """The whole selection, the choice of method included, without each part of the models."""
    folds = []
    for unseen in k_fold(len(pool.scores), random):
        seen = pool.of_models(np.setdiff1d(np.arange(len(pool.scores)), unseen))
        folds.append(Fold(unseen, choose(seen, limit, random, method).subset.settled()))
    return folds


def train_test_split(
    rows: Integers, share: float, known: Collection[int], random: Generator
) -> tuple[Integers, Integers]:
    """The rows that stay, and those that are set aside, of which none is `known`.

    Nothing is set aside unless both sides get enough models to compare.
    """
    free = random.permutation(np.setdiff1d(rows, list(known)))
    wanted = max(LEAST_TO_COMPARE, round(share * len(rows)))
    count = min(wanted, len(free), len(rows) - LEAST_TO_COMPARE)
    aside = np.sort(free[: count if count >= LEAST_TO_COMPARE else 0])
    return np.setdiff1d(rows, aside), aside


def hold_out(
    models: int, share: float, known: Collection[int], random: Generator
) -> tuple[Integers, Integers]:
    seen, unseen = train_test_split(np.arange(models), share, known, random)
    if not len(unseen):
        pilots = ", and the spec's pilot models cannot be held out" if known else ""
        raise InputError(
            f"--hold-out and a researcher need {LEAST_TO_COMPARE} models to hold out and as many "
            f"to learn from. There are {models} with results{pilots}. Run more models, or do "
            "without these options."
        )
    return seen, unseen
