from itertools import combinations

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar

from benchledger.stats.linking import ItemScores, link, shift_score
from benchledger.stats.means import estimate_score
from benchledger.stats.ranks import pass_at_k, pass_hat_k, rank_models, trails


def scored(scores, first=0, group=1):
    items = first + np.arange(len(scores))
    return ItemScores(items, np.asarray(scores, float), np.ones(len(items)), items // group)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_pass_rates_are_the_mean_over_all_choices_of_k_repeats(k):
    items = [[1, 0, 0], [1, 1, 0, 1, 0], [0] * 4, [1] * 3]
    counts = np.array([sum(each) for each in items]), np.array([len(each) for each in items])
    for estimator, rule in ((pass_at_k, any), (pass_hat_k, all)):
        naive = [np.mean([rule(some) for some in combinations(each, k)]) for each in items]
        assert estimator(*counts, k) == pytest.approx(naive)


def test_pairing_separates_close_models_unless_one_group_makes_the_gap():
    scores = [np.arange(400) < right for right in (200, 210)]
    assert rank_models([scored(each) for each in scores]) == [(2, (2, 2)), (1, (1, 1))]
    assert rank_models([scored(each, group=10) for each in scores]) == [(2, (1, 2)), (1, (1, 2))]


def test_equal_models_share_a_rank_and_span_both_places():
    models = [scored(np.arange(100) < right) for right in (50, 50, 10)]
    assert rank_models(models) == [(1, (1, 2)), (1, (1, 2)), (3, (3, 3))]


@pytest.mark.parametrize(("shared", "group"), [(5, 1), (150, 1), (100, 10)])
def test_linked_intervals_hold_the_score_on_the_first_versions_scale(shared, group):
    random, held = np.random.default_rng(3), []
    easy = np.arange(400 - shared) < 200
    for _ in range(300):
        luck = random.random((2, 400 // group)).repeat(group, axis=1)[:, : len(easy)]
        old = scored((luck[0] < 0.7)[:200], group=group)
        new = scored((luck[1] < np.where(easy, 0.6, 0.2))[-200:], 200 - shared, group)
        found = link(old, new)
        raw, interval = estimate_score(*new[1:])
        offset = old.scores.mean() + found.delta - raw
        low, high = shift_score(raw, interval, offset, found.variance)[1]
        held.append(low <= 0.6 <= high)
    assert np.mean(held) >= 0.92


def paired(lost, gained, group=1):
    """A model and a leader, on 100 items of which only one gets the first `lost + gained` right."""
    items = np.arange(100)
    leader, model = np.ones((2, 100))
    model[:lost] = leader[lost : lost + gained] = 0
    return (ItemScores(items, each, np.ones(100), items // group) for each in (model, leader))


def test_a_model_trails_where_mcnemars_test_says_so():
    for lost in range(1, 30):
        for gained in range(lost + 1):
            p_value = mcnemar([[0, lost], [gained, 0]], exact=False, correction=False).pvalue
            assert trails(*paired(lost, gained)) == (p_value < 0.05)


def test_a_model_that_loses_one_cluster_or_none_does_not_trail():
    cases = (10, 0), (10, 0, 10), (0, 0), (0, 10)
    assert [trails(*paired(*case)) for case in cases] == [True, False, False, False]
