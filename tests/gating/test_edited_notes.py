"""An edit to metadata that a scorer reads is the benchmark's change, and not the model's."""

from pathlib import Path

import pytest

from tests.gating.conftest import codes, first
from tests.support.cli import write_rows
from tests.support.server import sums

SCORERS = """
def by_item(answer, item):
    return item.target[0] in answer and item.metadata["mode"] == "lax"

def by_target(answer, target):
    return target in answer
"""


def edit(strict, items=40):
    rows = [
        row | {"mode": "strict" if 5 <= n < 5 + strict else "lax"}
        for n, row in enumerate(sums(items))
    ]
    write_rows("sums.jsonl", rows)


@pytest.fixture
def baseline(run, cli):
    def promote(function):
        Path("marks.py").write_text(SCORERS)
        Path("benchledger.yaml").write_text(
            f"benchmarks: {{sums: {{dataset: sums.jsonl, scorer: 'python:marks:{function}'}}}}\n"
            "quality: {reference_answer: {blocks: false}}"
        )
        edit(0)
        made = run("m").json
        cli("promote", made["run"])
        return made

    return promote


@pytest.mark.parametrize("items", [40, 41])
def test_the_baseline_is_scored_anew(run, cli, baseline, items):
    old = baseline("by_item")
    edit(15, items)
    outcome = run("m", "--gate")
    assert (outcome.code, first(outcome)["baseline_score"]) == (0, 25 / 40)
    assert "rescored" in codes(outcome, notes=True)
    new = outcome.json
    assert run("m").json["benchmark_version"] == new["benchmark_version"]
    assert "benchmark version" in cli("compare", old["run"], new["run"]).out
    assert "'mode': 'strict'" in cli("diff", f"sums@{old['benchmark_version']}", "sums").out
    assert cli("rescore", old["run"], "--json").json["score"] == 25 / 40
    assert cli("verify").code == 0
    edit(0)
    assert run("m").json["benchmark_version"] == old["benchmark_version"]


def test_each_further_edit_is_noticed_too(run, cli, baseline):
    baseline("by_item")
    edit(5)
    cli("promote", run("m").json["run"])
    for strict in (20, 0):
        edit(strict)
        seen = first(run("m", "--gate"))
        assert (seen["verdict"], seen["baseline_score"]) == ("pass", (40 - strict) / 40)


def test_notes_that_no_scorer_reads_make_no_version(run, baseline):
    old = baseline("by_target")
    edit(15)
    assert run("m").json["benchmark_version"] == old["benchmark_version"]
