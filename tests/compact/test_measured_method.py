"""The figures of a report are those of the method that it freezes."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng

from benchledger.compact import pipeline, subset_choice
from benchledger.compact.problem import CompactRequest, SelectionProblem
from benchledger.compact.subset_choice import METHODS, Limit, cross_validate
from benchledger.compact.subsets import Subset
from tests.compact.field import load, results
from tests.compact.test_subsets import pool_of, population

MARKS = {"stratified": [60, 61], "anchors": [62, 63], "item_response": list(range(20))}


def test_naming_the_chosen_method_gives_the_same_items_and_figures(cli):
    load(cli, "big", results(models=7, items=40))
    chosen = cli("compact", "big", "--size", 8, "--json").json
    named = cli("compact", "big", "--size", 8, "--method", "item_response", "--json").json
    assert chosen["method"] == "item_response"
    assert (chosen["items"], chosen["targets"]) == (named["items"], named["targets"])


@pytest.mark.parametrize("hold_out", [None, 0.4])
@pytest.mark.parametrize("method", [None, "item_response"])
def test_every_fold_is_picked_by_the_frozen_method(monkeypatch, method, hold_out):
    """Each method is replaced by one that always picks the same items, which give it away."""
    marked = {n: lambda *_, i=i: Subset(np.array(i), np.ones(len(i))) for n, i in MARKS.items()}
    assert marked.keys() == METHODS.keys()
    monkeypatch.setattr(subset_choice, "METHODS", marked)
    for models in range(6 if hold_out else 4, 13):
        table = SimpleNamespace(pool=population(default_rng(models), models), models=range(models))
        request = CompactRequest(benchmarks=("big",), size=20, method=method, hold_out=hold_out)
        problem = SelectionProblem(request, table, None, Limit(20), [])
        found = pipeline._select_automatically(problem, default_rng(0))
        measured = {tuple(fold.subset.items) for fold in found.folds}
        assert measured == {tuple(MARKS[found.choice.method])}, models
        assert found.choice.method == (method or found.choice.method)


def test_a_fold_with_nothing_to_learn_from_is_not_measured_by_a_sample():
    scores = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]])
    everyone = np.arange(4)
    folds = cross_validate(pool_of(scores), Limit(2), "anchors", everyone, everyone, default_rng(0))
    assert len(folds) == 5
    assert [2, 3] not in [fold.unseen.tolist() for fold in folds]
