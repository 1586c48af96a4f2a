import subprocess
import sys
from pathlib import Path

import pytest

import benchledger
from benchledger.domain.decisions import GateRules
from benchledger.domain.measures import MEASURES, Measure, dollars
from benchledger.tracking.mlflow_records import metrics
from tests.support.cli import write_rows
from tests.support.server import sums


def test_a_trend_follows_a_measure_and_names_the_nearest_to_an_unknown_one(cli, server):
    write_rows("sums.jsonl", sums(4))
    for price in ("1000,1000", "3000,3000"):
        model = "--model", "endpoint/good", "--api-base", server.url, "--price", price
        assert cli("run", "sums.jsonl", *model).code == 0
    cheap, dear = cli("trend", "sums", "--measure", "cost", "--json").json["points"]
    assert 0 < cheap["value"] == cheap["cost_usd"] < dear["value"] == dear["cost_usd"]
    assert f"${cheap['value']:.4f}" in cli("trend", "sums", "--measure", "cost").out
    refused = cli("trend", "sums", "--measure", "latancy")
    assert (refused.code, "Did you mean latency?" in refused.err) == (2, True)


@pytest.fixture
def verbosity(monkeypatch):
    """One more entry in the table of measures, and no other change."""
    measure = Measure(
        "Output tokens per answer",
        "count",
        of_answer=lambda result: result.output_tokens,
        hint="The model must report its tokens.",
    )
    monkeypatch.setitem(MEASURES, "verbosity", measure)


def run_with(output_tokens):
    """Twenty right answers that each report so many tokens."""
    write_rows("sums.jsonl", [{"input": f"Say yes, {n}", "target": "yes"} for n in range(20)])
    Path("counted.py").write_text(
        "def answer(prompt, tokens=None):\n    return {'text': 'yes', 'output_tokens': tokens}\n"
    )
    parameters = {"tokens": output_tokens} if output_tokens else {}
    with benchledger.open() as ledger:
        return ledger.run("sums.jsonl", model="python:counted:answer", parameters=parameters)


def gate(cli, baseline, candidate):
    Path("benchledger.yaml").write_text("gate: {max_growth: {verbosity: 0.5}}")
    outcome = cli("gate", candidate.run, "--baseline", baseline.run, "--json")
    [check] = [c for c in outcome.json["comparisons"][0]["checks"] if c["name"] == "verbosity"]
    return outcome.json["verdict"], check


def test_one_entry_in_the_table_is_gated_trended_shown_and_tracked(cli, verbosity):
    brief, similar, wordy = (run_with(tokens) for tokens in (10, 12, 40))
    assert gate(cli, brief, similar)[0] == "pass"
    verdict, check = gate(cli, brief, wordy)
    assert (verdict, check["status"]) == ("regression", "failed")
    assert (check["baseline"], check["candidate"]) == (10, 40)

    points = cli("trend", "sums", "--measure", "verbosity", "--json").json["points"]
    assert [point["value"] for point in points] == [10, 12, 40]
    assert "output tokens per answer 40" in cli("show", wordy.run).out
    assert metrics(wordy)["measure.verbosity"] == 40


def test_a_measure_that_no_answer_has_is_unknown_and_not_zero(cli, verbosity):
    known, unknown = run_with(10), run_with(None)
    verdict, check = gate(cli, known, unknown)
    assert (verdict, check["status"]) == ("inconclusive", "undecided")
    assert "The model must report its tokens." in check["message"]
    points = cli("trend", "sums", "--measure", "verbosity", "--json").json["points"]
    assert [point["value"] for point in points] == [10, None]


def test_a_policy_limits_only_measures_that_single_answers_have():
    for name in ("verbosity", "errors"):
        with pytest.raises(ValueError, match=f"there is no measure {name}"):
            GateRules(max_growth={name: 0.5})


def test_a_new_measure_takes_limits_in_its_own_unit(verbosity):
    assert GateRules(metrics={"verbosity": {"max": 50}}).limits_of("verbosity").max == 50


def test_the_help_lists_a_new_measure_without_loading_pydantic():
    program = """
import sys
from benchledger.domain.measures import MEASURES, Measure
MEASURES["verbosity"] = Measure("Verbosity", "count", lambda result: result.output_tokens)
from benchledger.cli.main import main
assert "pydantic" not in sys.modules
main(["trend", "--help"])
"""
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "verbosity" in shown.stdout, shown.stderr


def test_a_run_records_only_the_measures_that_it_has_each_with_its_interval():
    run = run_with(10)
    low, high = run.measure_intervals["latency_p95"]
    assert list(run.measures) == ["latency_p95"]
    assert run.latency_s <= low <= run.measures["latency_p95"] <= high


@pytest.mark.parametrize(
    ("cost", "text"),
    [(None, "unknown"), (0, "$0.00"), (0.0123, "$0.0123"), (2e-5, "$0.000020"), (1e3, "$1,000.00")],
)
def test_dollars_keep_fractions_of_a_cent_only_in_small_sums(cost, text):
    assert dollars(cost) == text
