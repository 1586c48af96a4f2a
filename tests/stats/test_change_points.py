from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import stats

from benchledger.stats.change_points import find_shifts, partition, student_p
from benchledger.stats.linking import ItemScores
from benchledger.stats.panels import FigurePanel, LatencyPanel, NightFigure, Panel


def panel(scores, group=1):
    """Nights by items. NaN stands for an item that a night did not have."""
    nights = []
    for night in np.asarray(scores, dtype=float):
        items = np.flatnonzero(~np.isnan(night))
        nights.append(ItemScores(items, night[items], np.ones(len(items)), items // group))
    return Panel(nights, [1] * len(nights))


def exactly(*right, items=100):
    return (np.arange(items) < np.array(right)[:, None]).astype(float)


def steps(scores, **options):
    return [(s.after, round(s.delta, 6)) for s in find_shifts(panel(scores, **options))[0]]


def test_a_short_series_without_noise_shows_its_step():
    assert steps(exactly(*[16] * 4, *[12] * 4, items=20)) == [(4, -0.2)]


def test_several_steps_are_found_even_a_dip_and_its_recovery():
    assert steps(exactly(*[80] * 4, *[60] * 3, *[80] * 4, *[90] * 3)) == [
        (4, -0.2),
        (7, 0.2),
        (11, 0.1),
    ]


@pytest.mark.parametrize("night", range(8))
def test_one_bad_night_anywhere_is_an_outlier(night):
    right = [80, 81, 79, 80, 80, 81, 80, 79]
    right[night] = 40
    assert find_shifts(panel(exactly(*right))) == ([], [night])


def test_a_second_bad_night_makes_a_change():
    assert steps(exactly(*[80] * 8, 60, 60)) == [(8, -0.2)]


def test_an_outlier_does_not_bend_a_step():
    assert steps(exactly(80, 80, 10, 80, 80, 80, 60, 60, 60, 60)) == [(6, -0.2)]


def test_one_group_that_flips_weighs_as_one_item():
    scores = exactly(*[80] * 4, *[70] * 4)
    assert steps(scores) == [(4, -0.1)]
    assert steps(scores, group=10) == []


def test_swapping_the_items_that_an_earlier_step_hit_is_no_second_step():
    scores = exactly(*[80] * 5, *[60] * 10, items=120)
    scores[:10, 100:] = scores[10:, 60:80] = np.nan
    assert steps(scores) == [(5, -0.2)]


def test_nights_with_no_item_in_common_are_not_compared():
    scores = exactly(*[50] * 8)
    scores[:4, 50:] = scores[4:, :50] = np.nan
    assert find_shifts(panel(scores)) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(("nights", "common"), [(8, 0), (8, 0.015), (30, 0), (30, 0.03)])
def test_flat_series_rarely_get_a_change_even_with_common_noise(nights, common):
    random = np.random.default_rng(1)

    def flat():
        needed = random.random(200) + random.normal(0, 0.1, (nights, 200))
        return needed < 0.7 + random.normal(0, common, (nights, 1))

    assert np.mean([bool(steps(flat())) for _ in range(200)]) <= 0.05


def test_the_partition_is_the_best_of_all():
    random = np.random.default_rng(2)
    values, weights, penalties = random.normal(0, 2, 11), random.random(11) + 0.5, random.random(11)

    def cost(cuts):
        parts = zip(np.split(values, cuts), np.split(weights, cuts), strict=True)
        squares = sum(w @ (v - np.average(v, weights=w)) ** 2 for v, w in parts)
        return squares + penalties[cuts].sum()

    every = [list(cuts) for n in range(5) for cuts in combinations(range(1, 11), n)]
    allowed = [cuts for cuts in every if all(b - a > 1 for a, b in pairwise([0, *cuts, 11]))]
    assert partition(values, weights, penalties) == min(allowed, key=cost)


@pytest.mark.parametrize(("t", "freedom"), [(4, 3), (4.5, 7), (3.5, 60), (1, 10)])
def test_the_t_distribution_is_close_to_scipys(t, freedom):
    assert student_p(t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=0.1)


def test_a_step_in_a_figure_has_the_t_statistic_of_scipy():
    values = np.random.default_rng(0).normal(0.5, 0.05, 12)
    figures = FigurePanel([NightFigure(value, 0, 1000, "") for value in values])
    rows = np.arange(12)
    step = figures.step(rows[:5], rows[5:], figures.noise(rows))
    t = step.delta * np.sqrt(step.information * 10 / step.squares)
    assert t == pytest.approx(stats.ttest_ind(values[5:], values[:5]).statistic)


def test_one_item_that_flips_for_a_while_is_no_step_in_a_steady_figure():
    def found(later):
        values = [0.8] * 10 + [later] * 3
        return find_shifts(FigurePanel([NightFigure(each, 0.02, 100, "") for each in values]))[0]

    assert (found(0.79), len(found(0.74))) == ([], 1)


def test_load_that_lasts_for_days_seldom_passes_for_a_step_in_latency():
    loads = np.random.default_rng(0).normal(0, 0.15, (60, 30))
    for night in range(1, 30):
        loads[:, night] = 0.6 * loads[:, night - 1] + 0.8 * loads[:, night]

    def alarms(kind, times):
        panels = (kind([NightFigure(each, 0, 100, "") for each in series]) for series in times)
        return sum(bool(find_shifts(each)[0]) for each in panels)

    assert alarms(LatencyPanel, np.exp(loads)) <= 3 < alarms(FigurePanel, np.exp(loads))
    assert alarms(LatencyPanel, np.exp(loads + (np.arange(30) >= 15))) >= 57


def nights_found(scores, expected=()):
    shifts, outliers = find_shifts(panel(scores), expected)
    return [(shift.before, shift.after) for shift in shifts], outliers


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("right", "found"),
    [
        ([*[80] * 8, 52, *[60] * 8], ([(7, 8)], [])),
        ([*[80] * 8, 52, 60], ([(7, 8)], [])),
        ([*[80] * 8, 60, 52], ([(7, 8)], [])),
        ([*[80] * 8, 52, 60, *[80] * 8], ([(7, 8), (9, 10)], [])),
        ([*[80] * 8, *[60] * 6, 52, *[80] * 8], ([(7, 8), (14, 15)], [14])),
        ([*[80] * 8, 10, *[60] * 8], ([(7, 8)], [8])),
        ([*[80] * 8, 95, *[60] * 8], ([(8, 9)], [8])),
        ([*[80] * 8, 30, 80, *[60] * 8], ([(9, 10)], [8])),
        ([*[80] * 8, 60, 30, *[60] * 8], ([(7, 8)], [9])),
        ([*[80] * 8, 60, 95, *[60] * 8], ([(7, 8)], [9])),
    ],
)
def test_a_night_that_stands_out_at_a_step_goes_to_its_own_side(right, found, mirrored):
    scores = exactly(*right)
    assert nights_found(1 - scores if mirrored else scores) == found


def test_a_worst_first_night_is_left_out_of_the_size_of_the_step():
    assert steps(exactly(*[80] * 8, 52, *[60] * 8)) == [(8, -0.2)]


def test_an_outage_on_the_night_before_a_step_is_told_by_its_items():
    scores = exactly(*[80] * 9, *[60] * 8)
    scores[8, ::2] = 0
    assert nights_found(scores) == ([(8, 9)], [8])
    scores[8, 60:] = 0
    assert nights_found(scores) == ([(7, 8)], [8])


@pytest.mark.parametrize("night", [8, 9])
def test_a_step_that_only_levels_place_goes_to_the_night_of_a_new_model(night):
    values = [*[0.8] * 8, 0.5, *[0.6] * 8]
    figures = FigurePanel([NightFigure(each, 0.02, 100, "") for each in values])
    assert [shift.after for shift in find_shifts(figures, [night])[0]] == [night]


def test_a_drop_in_noisy_scores_is_dated_to_its_worst_first_night():
    random = np.random.default_rng(0)
    rates = np.array([*[0.85] * 10, 0.7, *[0.75] * 9])[:, None]
    found = [steps(random.random((20, 1000)) < rates)[0][0] for _ in range(40)]
    assert found.count(10) >= 38


@pytest.mark.parametrize("order", [1, -1])
def test_the_end_of_a_steps_worst_night_is_no_step_of_its_own(order):
    def sizes(*values):
        figures = [NightFigure(each, 0.03, 100, "") for each in values[::order]]
        return [round(order * each.delta, 2) for each in find_shifts(FigurePanel(figures))[0]][
            ::order
        ]

    assert sizes(*[0.8] * 15, 0.655, 0.675, *[0.7] * 13) == [-0.1]
    assert sizes(*[0.8] * 15, 0.645, 0.655, *[0.7] * 13) == [-0.15, 0.05]
