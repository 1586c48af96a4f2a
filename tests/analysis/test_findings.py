import numpy as np
import pytest

from benchledger.analysis.findings import find_facts
from benchledger.analysis.proposals import propose
from perf.analysis_accuracy import KINDS, World, rates, simulated


def facts_of(world, kind=None):
    found = find_facts(simulated(world, np.random.default_rng(0)))
    return [fact for fact in found if kind in (None, fact.kind)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_pattern_is_found(kind):
    assert rates(World(items=400, planted=kind, effect=2), trials=10)["planted"] >= 0.8


@pytest.mark.parametrize(
    "world", [World(items=150), World(items=200, group=5)], ids=["plain", "groups"]
)
def test_chance_is_seldom_reported(world):
    assert max(rates(world, trials=40).values()) <= 0.05


def test_hard_categories_are_not_taken_for_bias_or_wording():
    found = rates(World(items=150, category_spread=1.5), trials=30)
    assert found["uneven"] > 0.7
    assert max(found["bias"], found["wording"]) <= 0.075


def test_a_bias_gives_the_models_own_score_in_the_category():
    table = simulated(World(planted="bias", effect=3), np.random.default_rng(0))
    first = next(fact for fact in find_facts(table) if fact.kind == "bias")
    measured, expected = first.figures
    assert measured.value == pytest.approx(table.scores[0, ::5].mean())
    assert expected.value > measured.value + 0.1


def test_one_model_gives_no_bias_and_a_proposal_to_add_another():
    facts = facts_of(World(models=1, planted="bias", effect=4))
    assert {"bias", "failed_together"}.isdisjoint(fact.kind for fact in facts)
    assert "measure" in [each.action for each in propose(facts, (0, 1))]


@pytest.mark.parametrize(
    ("target", "actions"), [((0, 0.1), ["harder"]), ((0.99, 1), ["easier"]), ((0, 1), [])]
)
def test_the_best_score_is_held_against_the_target(target, actions):
    assert [each.action for each in propose(facts_of(World(), "score"), target)] == actions
