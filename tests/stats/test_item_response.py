import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from benchledger.stats.dawid_skene import (
    label_error_chances_from_answers,
    label_error_chances_from_scores,
)
from benchledger.stats.item_response import fit_item_response, reliability


def simulated(models, items, seed=0, mean=-0.5):
    random = np.random.default_rng(seed)
    abilities = np.linspace(-1.5, 1.5, models)
    difficulties, slopes = random.normal(mean, 1.5, items), random.lognormal(0, 0.4, items)
    chances = expit(np.outer(abilities, slopes) - difficulties)
    return (random.random(chances.shape) < chances).astype(float), abilities, difficulties, slopes


def quiz(models, options, wrong_keys, seed=0, mean=-1.0):
    """Answer 0 is true, and each item has distractors that attract unequally."""
    random = np.random.default_rng(seed)
    finds, *_ = simulated(models, 400, seed, mean)
    appeal = random.dirichlet(np.ones(options - 1), 400)
    mistakes = np.array([1 + random.choice(options - 1, models, p=each) for each in appeal]).T
    answers = np.where(finds, 0, mistakes)
    scores = (answers == (np.arange(400) < wrong_keys)).astype(float)
    labels = (answers + np.arange(400)) % 4 if options == 4 else answers + options * np.arange(400)
    return scores, np.where(scores, -1, labels)


def chances(scores, answers, categories=None):
    categories = np.zeros(scores.shape[1], int) if categories is None else categories
    given = scores, fit_item_response(scores).abilities, categories
    return label_error_chances_from_scores(*given), label_error_chances_from_answers(
        *given, answers
    )


def test_many_models_recover_the_parameters_despite_missing_cells():
    scores, *truth = simulated(134, 500)
    scores[np.random.default_rng(1).random(scores.shape) < 0.2] = np.nan
    for found, true, least in zip(fit_item_response(scores), truth, (0.98, 0.97, 0.7), strict=True):
        assert np.corrcoef(found, true)[0, 1] > least


def test_four_models_give_bounded_estimates_even_for_separable_items():
    scores, _, difficulties, _ = simulated(4, 300)
    fit = fit_item_response(scores)
    assert np.abs(fit.difficulties).max() < 5
    assert 0 < fit.discriminations.min() < fit.discriminations.max() < 2
    assert np.corrcoef(fit.difficulties, difficulties)[0, 1] > 0.7


def test_an_item_with_partial_credit_is_at_the_optimum_that_scipy_finds():
    scores, *_ = simulated(12, 200)
    scores[:, 0] = given = np.linspace(0.9, 0.2, 12)
    fit = fit_item_response(scores)

    def loss(point):
        odds = point[0] * fit.abilities - point[1]
        prior = (point[0] - 1) ** 2 / 0.5 + (point[1] - fit.difficulties.mean()) ** 2 / 18
        return prior - given @ log_expit(odds) - (1 - given) @ log_expit(-odds)

    expected = minimize(loss, [1, 0]).x
    assert [fit.discriminations[0], fit.difficulties[0]] == pytest.approx(expected, abs=0.01)


def test_reliability_is_cronbachs_alpha_and_undefined_for_tied_models():
    scores, *_ = simulated(8, 40)
    alpha = 40 / 39 * (1 - scores.var(axis=0).sum() / scores.sum(axis=1).var())
    assert reliability(scores)[0] == pytest.approx(alpha)
    assert reliability(np.ones((4, 10))) is None


@pytest.mark.parametrize("models", [4, 30])
def test_the_interval_of_reliability_covers_the_truth(models):
    random = np.random.default_rng(0)
    difficulties = random.normal(0, 1, 40)

    def draw(count):
        return 1.0 * (
            random.random((count, 40)) < expit(random.normal(0, 0.7, (count, 1)) - difficulties)
        )

    truth = reliability(draw(20_000))[0]
    found = filter(None, (reliability(draw(models)) for _ in range(400)))
    assert np.mean([low <= truth <= high for _, (low, high) in found]) > 0.92


@pytest.mark.parametrize("options", [4, 50])
def test_wrong_keys_lead_the_list_and_answers_find_more_of_them(options):
    by_scores, by_answers = chances(*quiz(12, options, wrong_keys=20))
    found = [(np.argsort(-each)[:20] < 20).sum() for each in (by_scores, by_answers)]
    assert 8 <= found[0] < found[1]
    assert found[1] >= 15


@pytest.mark.slow
@pytest.mark.parametrize("mean", [-2, 0, 2])
@pytest.mark.parametrize("options", [4, 50])
@pytest.mark.parametrize("models", [4, 12, 60])
def test_a_sound_benchmark_has_few_suspects_however_hard(models, options, mean):
    for each in chances(*quiz(models, options, wrong_keys=0, mean=mean)):
        assert (each > 0.5).mean() <= 0.02


def test_a_hard_category_is_not_taken_for_a_flawed_one():
    easy, hard = quiz(12, 4, 0, mean=-2), quiz(12, 4, 0, seed=1, mean=2)
    both = (np.hstack([one, two[:, :100]]) for one, two in zip(easy, hard, strict=True))
    for each in chances(*both, np.repeat([0, 1], [400, 100])):
        assert (each[400:] > 0.5).sum() <= 5
