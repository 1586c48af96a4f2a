import krippendorff
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.api import OLS

from benchledger.stats.agreement import alpha, kappa, leniency, trait_bias
from perf.judge_agreement import TOLERANCE, llmbar, summeval


def ratings(random, answers, raters, grades, noise):
    truth = random.integers(grades, size=(answers, 1))
    guesses = random.integers(grades, size=(answers, raters))
    return np.where(random.random(guesses.shape) < noise, guesses, truth)


@pytest.mark.parametrize(("grades", "weights"), [(2, None), (5, "quadratic")])
def test_kappa_equals_scikit_learns(grades, weights):
    pairs = ratings(np.random.default_rng(1), 200, 2, grades, 0.3)
    expected = cohen_kappa_score(*pairs.T, weights=weights)
    assert kappa(pairs / (grades - 1), range(200)).value == pytest.approx(expected)


def test_alpha_equals_the_krippendorff_packages_with_missing_ratings():
    random = np.random.default_rng(2)
    table = np.where(random.random((200, 4)) < 0.4, np.nan, ratings(random, 200, 4, 3, 0.3))
    expected = krippendorff.alpha(table.T, level_of_measurement="interval")
    assert alpha(table, range(200)).value == pytest.approx(expected)


def test_ratings_that_are_all_alike_have_no_coefficient():
    assert kappa([(1, 1)] * 30, range(30)) is None
    assert alpha([(0.1, 0.1, 0.1)] * 30, range(30)) is None


def test_perfect_agreement_on_few_answers_keeps_a_wide_interval():
    value, (low, high) = kappa([(0, 0), (1, 1)] * 5, range(10))
    assert value == high == 1
    assert low < 0.6


def test_copies_within_a_cluster_do_not_narrow_the_interval():
    pairs = ratings(np.random.default_rng(3), 80, 2, 2, 0.3)
    once = kappa(pairs, range(80)).interval
    copied = kappa(np.tile(pairs, (10, 1)), [*range(80)] * 10).interval
    assert copied == pytest.approx(once, abs=0.04)


@pytest.mark.parametrize("statistic", [kappa, alpha])
def test_intervals_cover_the_true_agreement(statistic):
    random, noise = np.random.default_rng(4), 0.15
    found = [statistic(ratings(random, 40, 2, 2, noise), range(40)).interval for _ in range(150)]
    assert 0.9 <= np.mean([low <= (1 - noise) ** 2 <= high for low, high in found]) < 1


def test_lean_is_the_least_squares_coefficient():
    random = np.random.default_rng(5)
    trait, merit = random.random(100) < 0.4, random.random(100)
    given = 0.6 * merit + 0.2 * trait + 0.2 * random.random(100)
    expected = OLS(given, np.column_stack([trait, merit, np.ones(100)])).fit().params[0]
    assert trait_bias(given, merit, trait, range(100)).value == pytest.approx(expected)
    assert trait_bias(given, trait, trait, range(100)) is None


@pytest.mark.parametrize("count", [5, 6, 12, 100])
def test_the_interval_of_leniency_has_scipys_t_quantile(count):
    given = np.random.default_rng(7).random(count)
    value, (_, high) = leniency(given, np.zeros(count), range(count))
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(given)
    assert high - value == pytest.approx(np.hypot(margin, 3 / count))


def test_a_fair_but_noisy_judge_is_seldom_called_biased_though_the_trait_goes_with_merit():
    random, alarms = np.random.default_rng(6), []
    for _ in range(1500):
        trait = np.arange(100) % 2 == 0
        merit = random.random(100) < np.where(trait, 0.8, 0.2)
        given, items = merit ^ (random.random(100) < 0.15), list(np.arange(100) // 2)
        found = trait_bias(given, merit, trait, items), leniency(given, merit, items)
        alarms.append([not low <= 0 <= high for _, (low, high) in found])
    assert np.mean(alarms, axis=0).max() < 0.08


@pytest.mark.realdata
def test_figures_on_llmbar_and_summeval_equal_the_libraries(real_data):
    figures = [*llmbar(real_data), *summeval(real_data)]
    assert len(figures) == 14
    assert max(figure.gap for figure in figures) < TOLERANCE
