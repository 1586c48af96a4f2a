import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from benchledger.stats.contrasts import contrasts
from benchledger.stats.graded import graded_share_of_repeats
from benchledger.stats.linking import ItemScores, link
from benchledger.stats.means import estimate_score
from benchledger.stats.paired import PairedTest, difference_interval

SHAPES = {"tight": (160, 35), "wide": (2, 2), "skewed left": (8, 1), "skewed right": (0.7, 6)}


def draw(shape, size, seed=0):
    return np.random.default_rng(seed).beta(*SHAPES[shape], size)


def run_interval(scores, **options):
    return estimate_score(scores, np.ones(len(scores)), range(len(scores)), **options)[1]


def paired(before, after):
    n = len(before)
    sides = (np.reshape(side, (n, -1)).tolist() for side in (before, after))
    return PairedTest(*sides, [1] * n, range(n))


def assert_fits_students(found, values, level):
    low, high = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert found[0] <= low
    assert high <= found[1]
    assert np.ptp(found) <= 1.2 * (high - low)


@pytest.mark.parametrize("level", [0.9, 0.95, 0.9998])
@pytest.mark.parametrize("size", [60, 1000])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_interval_holds_students_and_is_little_wider(shape, size, level):
    before, after = draw(shape, (2, size))
    assert_fits_students(run_interval(before, level=level), before, level)
    assert_fits_students(paired(before, after).interval((1 - level) / 2), after - before, level)


def test_small_changes_to_widely_spread_scores_get_a_narrow_interval():
    before = 0.1 + 0.8 * draw("wide", 60)
    changes = np.random.default_rng(1).normal(0, 0.003, 60)
    assert_fits_students(paired(before, before + changes).interval(0.05), changes, 0.9)


def test_the_longer_arm_is_on_the_side_of_the_tail():
    scores = draw("skewed left", 60)
    low, high = run_interval(scores)
    assert scores.mean() - low > 1.1 * (high - scores.mean())


@pytest.mark.parametrize("size", [30, 60])
@pytest.mark.parametrize("zeros", [0, 0.1])
def test_skewed_scores_are_covered(size, zeros):
    runs = draw("skewed left", (1000, size))
    runs *= np.random.default_rng(1).random(runs.shape) >= zeros
    lows, highs = np.transpose([run_interval(run) for run in runs])
    truth = 8 / 9 * (1 - zeros)
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.93


@pytest.mark.parametrize("scores", [draw("tight", 60), draw("wide", 60), np.arange(60) % 3 / 2])
def test_identical_graded_runs_rule_out_a_drop_of_two_points(scores):
    low, high = paired(scores, scores).interval(0.02)
    assert -0.02 <= low < 0 < high


@pytest.mark.parametrize("jitter", [0, 0.002])
def test_one_collapse_among_unchanged_items_leaves_room_for_more(jitter):
    before = draw("tight", 60)
    after = before + np.random.default_rng(1).normal(0, jitter, 60)
    after[0] = 0
    share = proportion_confint(1, 60, alpha=0.1, method="wilson")[1]
    assert paired(before, after).interval(0.05)[0] < -0.9 * share * before[0]


@pytest.mark.parametrize(
    "scores",
    [
        [0.5] * 60,
        [0.5] * 57 + [0.75] * 3,
        [1.0] * 55 + [0.9, 0.8, 0.7, 0.8, 0.9],
        np.linspace(0.996, 1, 60),
        [[1, 1, 0], [1, 0, 0], [1, 1, 1]] * 20,
        draw("tight", 15),
    ],
    ids=["alike", "nearly alike", "nearly all 1", "all nearly 1", "repeats", "few"],
)
def test_scores_that_do_not_show_themselves_graded_keep_tangos_interval(scores):
    n = len(scores)
    tango = difference_interval(np.zeros(n), np.full(n, 1 / n), 0.9)
    assert tango[0] < -0.04
    assert paired(scores, scores).interval(0.05) == pytest.approx(tango)


def test_one_side_that_is_all_alike_keeps_the_caution():
    assert paired(draw("tight", 60), [0.82] * 60).interval(0.05)[0] < -0.04


def test_a_run_whose_scores_are_all_alike_keeps_its_width():
    assert np.ptp(run_interval([0.5] * 60)) > 0.05


def test_means_of_right_or_wrong_answers_allow_for_items_that_always_fail():
    repeats = [[1] * right + [0] * (10 - right) for right in (8, 9, 10) * 20]
    means, graded = np.mean(repeats, axis=1), graded_share_of_repeats(repeats, np.ones(60))
    assert run_interval(means, graded=graded)[0] < 0.85 < run_interval(means)[0]


def test_groups_of_right_or_wrong_items_are_not_graded():
    scores = np.ravel([[1] * right + [0] * (10 - right) for right in (8, 9, 10) * 20])
    assert estimate_score(scores, np.ones(600), np.arange(600) // 10)[1][0] < 0.85


def test_copies_of_graded_items_in_a_cluster_add_no_certainty():
    scores = draw("tight", 40)
    copied = estimate_score(np.tile(scores, 3), np.ones(120), list(range(40)) * 3)[1]
    assert copied == pytest.approx(run_interval(scores))


def test_a_few_heavy_items_are_a_small_sample():
    weights = [1000] * 3 + [1] * 97
    assert np.ptp(estimate_score(draw("tight", 100), weights, range(100))[1]) > 0.4


def test_no_single_item_or_score_makes_the_width_jump():
    scores = 0.1 + draw("tight", 200)
    by_size = [np.ptp(run_interval(scores[:n])) for n in range(10, 80)]
    by_share = [np.ptp(run_interval([*scores[:n], *[1] * (200 - n)])) for n in range(80)]
    for widths in (by_size, by_share):
        assert widths[-1] < 0.7 * widths[0]
        assert np.abs(np.diff(np.log(widths))).max() < 0.12


@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_a_graded_interval_never_contradicts_the_test(alpha):
    before, after = draw("tight", (2, 60))
    tests = [paired(before, after - drop) for drop in np.linspace(-0.01, 0.04, 60)]
    rejected = [test.p_value <= alpha for test in tests]
    assert [test.interval(alpha)[1] < 0 for test in tests] == rejected
    assert 0 < sum(rejected) < len(tests)


def test_the_advised_size_for_graded_scores_is_that_of_a_t_test():
    before, after = draw("tight", (2, 100))
    items, _ = paired(before, after).required_sample_size(0.005, 0.05)
    effect = 0.005 / np.std(after - before) * np.sqrt(items)
    power = stats.nct.sf(stats.t.ppf(0.95, items - 1), items - 1, effect)
    assert power == pytest.approx(0.8, abs=0.01)


def test_the_size_advised_to_a_small_graded_run_decides_it():
    scores = draw("tight", 1000)
    small = paired(scores[:20], scores[:20])
    items, repeats = small.required_sample_size(0.02, 0.05)
    assert (items, repeats) == (60, None)
    assert (
        small.interval(0.05)[0] < -0.02 < paired(scores[:items], scores[:items]).interval(0.05)[0]
    )


def test_a_link_between_graded_runs_is_about_as_sure_as_their_spread_allows():
    scores = draw("tight", 180)
    before, after = (
        ItemScores(items, scores[items], np.ones(120), items)
        for items in (np.arange(120), np.arange(60, 180))
    )
    assert link(before, after).variance == pytest.approx(scores.var() / 120, rel=0.3)


def test_a_contrast_of_tight_scores_agrees_with_a_t_test():
    scores = draw("tight", 400)
    scores[:30] -= 0.02
    [found] = contrasts(scores, np.zeros(400, int), [np.arange(30)])
    assert stats.ttest_ind(scores[:30], scores[30:]).pvalue < found.p_value < 0.01
