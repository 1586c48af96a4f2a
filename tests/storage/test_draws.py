import numpy as np
import pytest

from benchledger.storage.draws import FreshResults, read_fresh_results
from benchledger.storage.results import read_results
from benchledger.storage.store import Store
from tests.dashboards.ledgers import record
from tests.support.recorded_answers import record_answers


@pytest.fixture
def store(ledger):
    with Store(ledger) as opened:
        yield opened


def by_item(results):
    return results.values[:, np.argsort(results.items.split("\n"))]


def test_many_runs_are_read_as_each_would_be_without_reused_answers(store):
    live = record_answers(store, 0, lambda n: {"value": n % 5 / 4, "text": f"answer {n % 3}"}).run
    reused, imported = record_answers(store, 1, lambda n: {}, origin=live).run, record(store, 2).run
    found = dict(read_fresh_results(store, [live, reused, imported]))
    assert found.keys() == {live, imported}
    for run, results in found.items():
        np.testing.assert_array_equal(
            by_item(results), by_item(FreshResults.of(read_results(store, run)))
        )
    assert len(set(found[live].values[2])) == 3
    assert np.isnan(found[imported].values[1:]).all()
    [(_, some)] = read_fresh_results(store, [live], {"1", "7"})
    assert list(by_item(some)[0]) == [0.25, 0.5]
