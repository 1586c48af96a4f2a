from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.random import default_rng
from scipy.special import expit
from scipy.stats import pearsonr, somersd

from benchledger.compact import subsets
from benchledger.compact.rank_agreement import agreement, interval, pairwise
from benchledger.compact.subset_choice import (
    METHODS,
    Limit,
    best_method,
    choose,
    cross_validate,
    scores_on,
)
from benchledger.compact.subsets import Pool


def pool_of(scores, shares=None, strata=None):
    items = scores.shape[1]
    shares = np.ones(items) if shares is None else shares
    strata = np.zeros(items, dtype=int) if strata is None else strata
    return Pool(scores.astype(float), shares / shares.sum(), strata, np.ones(items, dtype=bool))


def population(random, models, items=150):
    """The first third of the items tell models apart. The others are nearly coin tosses."""
    slopes = np.where(np.arange(items) < items // 3, 2.5, 0.2)
    chances = expit(slopes * (random.normal(size=(models, 1)) - random.normal(size=items)))
    return pool_of(random.random(chances.shape) < chances)


def test_agreement_matches_scipy_and_a_count_of_pairs():
    ours, theirs = default_rng(0).integers(0, 6, (2, 30)).astype(float)
    signs = [
        np.sign(ours[a] - ours[b]) * np.sign(theirs[a] - theirs[b])
        for a, b in combinations(range(30), 2)
        if theirs[a] != theirs[b]
    ]
    found = agreement([(np.arange(30), [ours])], theirs)
    assert found.pairwise == pytest.approx((signs.count(1) + signs.count(0) / 2) / len(signs))
    assert found.pairwise == pytest.approx((1 + somersd(theirs, ours).statistic) / 2)
    assert found.correlation == pytest.approx(pearsonr(ours, theirs).statistic)


def test_ties_and_missing_scores():
    assert pairwise(np.array([0.1 + 0.2, 0.3]), np.array([1.0, 0.0])) == 0.5
    assert pairwise(np.array([1, 2, np.nan, 0]), np.array([1, 2, 3, np.nan])) == 1
    assert np.isnan(pairwise(np.array([1.0, 2.0]), np.ones(2)))
    assert agreement([(np.arange(3), [np.arange(3.0)])], np.ones(3)) is None


def test_pairs_are_formed_within_folds_only():
    folds = [(np.arange(3), [np.array([7.0, 8, 9])]), (np.arange(3, 6), [np.array([1.0, 3, 2])])]
    assert agreement(folds, np.arange(6.0)).pairwise == pytest.approx(5 / 6)


@pytest.mark.parametrize("models", [9, 30, 90])
def test_intervals_cover_the_agreement_and_the_gain_of_the_population(models):
    random, covered = default_rng(1), []
    truths = 1 - np.arctan([0.3, 0.45]) / np.pi
    for _ in range(300):
        target = random.normal(size=models)
        ours, other = (
            agreement([(np.arange(models), [scores])], target).credits
            for scores in (target + noise * random.normal(size=models) for noise in (0.3, 0.45))
        )
        (low, high), (least, most) = interval(ours), interval(ours - other, lowest=-1)
        covered.append([low <= truths[0] <= high, least <= truths[0] - truths[1] <= most])
    assert np.mean(covered, axis=0).min() >= 0.93
    assert high - low < 3 / np.sqrt(models) / 2


@pytest.mark.parametrize("models", [4, 5, 8, 9, 20])
def test_every_pair_of_models_is_set_aside_in_turn(models):
    pool, everyone = population(default_rng(0), models), np.arange(models)
    folds = cross_validate(pool, Limit(5), "stratified", everyone, everyone, default_rng(0))
    pairs = {pair for fold in folds for pair in combinations(fold.unseen, 2)}
    assert pairs == set(combinations(everyone, 2))
    assert all(len(fold.unseen) <= models / 2 for fold in folds)


def test_a_stratified_sample_is_unbiased_and_spread_over_strata():
    random = default_rng(2)
    shares = np.r_[30.0, random.uniform(0.5, 2, 59)]
    pool = pool_of(random.random((4, 60)), shares, np.arange(60) % 3)
    samples = [subsets.stratified(pool, 9, random) for _ in range(1500)]
    means = np.mean([scores_on(pool, each) for each in samples], axis=0)
    assert means == pytest.approx(pool.targets, abs=0.01)
    assert all(0 in each.items and len(set(pool.strata[each.items])) == 3 for each in samples)


def test_anchors_weigh_each_kind_of_item_by_its_number():
    kinds = np.array([[1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 0]]).T
    pool = pool_of(np.repeat(kinds, [20, 10, 10], axis=1))
    pool = replace(pool, strata=np.repeat([0, 1, 2], [20, 10, 10]))
    scores = scores_on(pool, subsets.anchors(pool, 4, default_rng(0)))
    assert scores == pytest.approx(pool.targets, abs=0.06)


def test_selection_finds_the_telling_items_and_beats_random_on_unseen_models():
    random = default_rng(3)
    whole = population(random, 340)
    seen, unseen = whole.of_models(np.arange(40)), whole.of_models(np.arange(40, 340))
    method, subset, validation = choose(seen, Limit(20), random)
    draws = (subsets.at_random(seen, 20, random) for _ in range(30))
    chance = np.mean([pairwise(scores_on(unseen, each), unseen.targets) for each in draws])
    assert method == "item_response" == max(validation, key=validation.get)
    assert (subset.items < 50).mean() >= 0.75
    assert pairwise(scores_on(unseen, subset), unseen.targets) > chance + 0.04


@pytest.mark.parametrize(
    ("sample", "anchors", "curves", "expected"),
    [
        (0.80, 0.80, 0.90, "item_response"),
        (0.90, 0.85, 0.80, "stratified"),
        (0.85, 0.90, 0.80, "anchors"),
        (0.801, 0.70, 0.80, "item_response"),
    ],
)
def test_a_method_needs_a_lead_beyond_the_noise_of_the_splits(sample, anchors, curves, expected):
    noise = np.tile([0.02, -0.02], 8)
    results = sample + noise, anchors + noise, np.full(16, curves)
    assert best_method(dict(zip(METHODS, results, strict=True))) == expected


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("models", "items", "size"), [(2, 5, 1), (3, 9, 8), (7, 3300, 120)])
def test_each_method_gives_distinct_items_and_even_weights(method, models, items, size):
    random = default_rng(4)
    scores = np.where(random.random((models, items)) < 0.1, np.nan, random.random((models, items)))
    scores[:, 0], scores[:, 1] = np.nan, 1
    with np.errstate(all="raise", under="ignore"):
        subset = choose(pool_of(scores), Limit(size), random, method).subset.normalised()
    assert len(set(subset.items)) == size
    assert subset.weights.mean() == pytest.approx(1, abs=1e-3)
    assert subset.weights.max() <= 4.01 * subset.weights.min()


@pytest.mark.parametrize("method", METHODS)
def test_a_cost_limit_holds_and_one_dear_item_crowds_out_none(method):
    random = default_rng(5)
    costs = np.r_[np.full(20, 15.0), random.uniform(0.5, 1.5, 130)]
    subset = choose(population(random, 12), Limit(150, costs, 20), random, method).subset
    assert 15 < costs[subset.items].sum() <= 20
    assert len(subset.items) >= 15


def test_with_few_or_equal_models_it_samples():
    random = default_rng(6)
    for pool in (population(random, 5), pool_of(np.ones((12, 40)))):
        method, _, validation = choose(pool, Limit(10), random)
        assert (method, validation) == ("stratified", {})
