from pathlib import Path

from benchledger.config.project import Project
from benchledger.queries.confusions import read_confusions
from benchledger.storage.runs import find_run
from tests.dashboards.ledgers import record
from tests.support.cli import write_rows

MODEL = """
from collections import Counter

asked = Counter()

def answer(prompt):
    asked[prompt] += 1
    if prompt == "fails":
        raise ValueError
    return {"wavers": ["cat", "dog"][asked[prompt] % 2], "mumbles": "Hm."}.get(prompt, "cat")
"""


def test_each_answer_is_in_one_cell_or_counted_as_left_out(cli):
    Path("pets.py").write_text(MODEL)
    targets = {"knows": "cat", "wavers": "dog", "mumbles": "dog", "fails": "cat"}
    rows = [{"id": name, "input": name, "target": target} for name, target in targets.items()]
    options = "--model", "python:pets:answer", "--scorer", "label", "--repeats", 2, "--json"
    run = cli("run", write_rows("pets.jsonl", rows), *options).json["run"]
    with Project.find().open() as store:
        matrix = read_confusions(store, find_run(store, run))
        assert read_confusions(store, record(store, 0)) is None
    assert matrix.items == {
        ("cat", "cat"): ["knows", "knows"],
        ("dog", "cat"): ["wavers"],
        ("dog", "dog"): ["wavers"],
        ("dog", None): ["mumbles", "mumbles"],
    }
    assert (matrix.unscored, matrix.unknown) == (2, 0)
    assert matrix.expected_totals() == {"cat": 2, "dog": 4}
    assert list(map(str, matrix.mistakes())) == ["dog →", "dog → cat"]
