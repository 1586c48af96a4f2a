import json
from pathlib import Path

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import benchledger
from benchledger.compact.targets import read_target
from benchledger.quality.item_analysis import analyse_items
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.storage.store import Store
from benchledger.storage.versions import get_version
from tests.support.cli import write_rows

LEDGER = Path("ledger.db")
SCRIPTED = """
import json, pathlib

def answer(prompt):
    path = pathlib.Path("replies.json")
    replies = json.loads(path.read_text())
    reply, _, replies[prompt] = replies[prompt].partition(" ")
    path.write_text(json.dumps(replies))
    if reply == "error":
        raise ValueError("The model failed.")
    return reply
"""


def run(questions, replies, name="bot", **options):
    """`questions` is by id. `replies` has each question's answers in turn, and yes is right."""
    rows = [{"id": id_, "input": text, "target": "yes"} for id_, text in questions.items()]
    Path("scripted.py").write_text(SCRIPTED)
    Path("replies.json").write_text(json.dumps(replies))
    model = {"model": "python:scripted:answer", "name": name, "concurrency": 1}
    with benchledger.open(LEDGER) as ledger:
        return ledger.run(write_rows("b.jsonl", rows), **model, **options)


@pytest.fixture
def store():
    with Store(LEDGER) as opened:
        yield opened


def test_versions_align_by_content_whatever_the_ids_and_the_order(store):
    old = run({"1": "A", "2": "B", "3": "C"}, {"A": "yes", "B": "no", "C": "yes"})
    new = run({"1": "B", "3": "edited", "9": "A"}, {"A": "no", "B": "yes", "edited": "yes"})
    matrix = ScoreMatrix(store)
    assert_array_equal(matrix.dense([old, new], matrix.index(new)).means, [[0, nan, 1], [1, 1, 0]])
    assert_array_equal(matrix.dense([new, old], matrix.index(old)).means, [[0, 1, nan], [1, 0, 1]])
    assert matrix.shared_positions(matrix.index(old), matrix.index(new)) == {"1": 2, "2": 0}


def test_scores_under_another_scorer_share_no_column(store):
    exact, contains = (run({"1": "A"}, {"A": "yes"}, scorer=s) for s in ("exact", "contains"))
    matrix = ScoreMatrix(store)
    assert_array_equal(matrix.dense([exact, contains], matrix.index(exact)).means, [[1], [nan]])


def test_an_error_is_an_empty_cell_and_a_wrong_answer_is_zero(store):
    questions = {"1": "A", "2": "B"}
    some = run(questions, {"A": "error", "B": "no"}, "some")
    none = run(questions, {"A": "error", "B": "error"}, "none")
    matrix = ScoreMatrix(store)
    dense = matrix.dense([some, none], matrix.index(some))
    assert_array_equal(dense.means, [[nan, 0], [nan, nan]])
    assert dense.repeats.tolist() == [[0, 1], [0, 0]]
    assert_array_equal(dense.pooled_means(), [nan, 0])
    assert [row.scored.scores.tolist() for row in matrix.rows([some, none])] == [[0], []]


def test_pooled_runs_count_each_repeat_once(store):
    thrice = run({"1": "A"}, {"A": "yes yes yes"}, repeats=3)
    once = run({"1": "A"}, {"A": "no"}, "other")
    matrix = ScoreMatrix(store)
    assert matrix.dense([thrice, once], matrix.index(once)).pooled_means().tolist() == [0.75]


def test_copies_of_an_item_are_its_repeats_in_every_feature(cli, store, monkeypatch):
    """Keyed by id, one copy would be solved by all and the other by none."""
    made = run({"a": "A", "copy": "A", "b": "B", "c": "C"}, {"A": "yes no", "B": "yes", "C": "no"})
    monkeypatch.setenv("BENCHLEDGER_LEDGER", str(LEDGER))
    facts = {fact["kind"]: fact["items"] for fact in cli("analyze", "b", "--json").json["facts"]}
    assert (facts["saturated"], facts["impossible"]) == (["b"], ["c"])

    assert analyse_items(store, "b", made.benchmark_version).scores.tolist() == [[0.5, 0.5, 1, 0]]
    target = read_target(store, get_version(store, "b", made.benchmark_version))
    assert target.scores([made.model_version]).tolist() == [[0.5, 1, 0]]
    assert np.allclose(target.totals([made.model_version]), made.score)
