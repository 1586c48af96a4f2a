from datetime import date, timedelta
from itertools import count
from pathlib import Path

import pytest

import benchledger
from benchledger.config.project import Project
from benchledger.domain.decisions import Drift
from benchledger.domain.runs import CONFIRMS
from benchledger.gating.baselines import promote
from benchledger.gating.gate import evaluate_gate
from benchledger.queries.drift import confirm_drift, read_drift
from benchledger.storage.runs import find_run, list_runs
from tests.dashboards import ledgers
from tests.gating.conftest import codes, first, statuses
from tests.support.cli import write_rows
from tests.support.recorded_answers import record_answers
from tests.support.server import Reply, add_up, sums

ITEMS = 60
BENCHMARK = ledgers.sums(ITEMS)
WRONG = {"a": range(12), "b": range(12, 24), "c": range(24, 36), "z": range(45)}
"""The items that each model fails. All but z score the same."""


@pytest.fixture
def nights(cli):
    """`nights("aab")` imports a night of each model as b:prod, and returns the runs' ids."""

    def call(models, version=lambda night: "prod"):
        for name in dict.fromkeys(map(version, range(len(models)))):
            rows = [
                {
                    "model": name,
                    "date": str(date(2025, 1, 1) + timedelta(night)),
                    "item_id": f"q{n}",
                    "score": int(n not in WRONG[model] and n != ITEMS - 1 - night),
                }
                for night, model in enumerate(models)
                for n in range(ITEMS)
                if version(night) == name
            ]
            assert cli("import", write_rows("b.jsonl", rows), "--as", "prod").code == 0
        with Project.find().open() as store:
            return [run.run for run in list_runs(store)]

    return call


def block():
    Path("benchledger.yaml").write_text("gate: {drift: true}")


def test_a_swap_at_an_equal_score_is_a_note_and_blocks_if_the_policy_asks(cli, nights):
    runs = nights("aaaab")
    cli("promote", runs[0])
    noted = cli("gate", "b:prod", "--json")
    drift = first(noted)["drift"]
    assert (noted.code, codes(noted, notes=True)) == (0, ["drift"])
    assert (drift["changed"], drift["same_version"], drift["reference"]) == (True, True, runs[:4])
    assert (drift["disagreeing"], drift["usual"], drift["confirmed"]) == (25, 1, None)
    assert "25 of 60 items disagree with the 4 reference runs" in cli("gate", "b:prod").out
    assert "drift" not in statuses(noted)
    block()
    blocked = cli("gate", "b:prod", "--json")
    assert (blocked.code, codes(blocked), statuses(blocked)["drift"]) == (1, ["drift"], "failed")
    assert first(blocked)["level"] == pytest.approx(1 - 2 * 0.05 * 0.9)
    held = cli("gate", runs[3], "--json")
    assert (held.code, statuses(held)["drift"], codes(held, notes=True)) == (0, "held", [])


@pytest.mark.parametrize(
    ("models", "baseline", "changed", "reference"),
    [
        ("aaabbbb", [0], True, [0, 1, 2]),
        ("abb", [0], True, [0]),
        ("abbbb", [0], True, [0]),
        ("aaabaa", [0], False, [0, 1, 2, 4]),
        ("aaaabbb", [4], False, [4, 5]),
        ("aaaabbb", [0, 1, 2, 3, 4, 5], False, [4, 5]),
        ("aaabbbc", [0, 1, 2, 3, 4, 5], True, [3, 4, 5]),
        ("a" * 16, [0], False, list(range(12))),
        ("aaab", [], True, [0, 1, 2]),
        ("aaabbb", [], False, [3, 4]),
        ("aa", [0], None, None),
        ("aaaabb", [4], None, None),
    ],
)
def test_the_reference_is_the_period_of_the_baseline(nights, models, baseline, changed, reference):
    runs = nights(models)
    with Project.find().open() as store:
        drift = read_drift(
            store, find_run(store, runs[-1]), [find_run(store, runs[n]) for n in baseline]
        )
    seen = (drift.changed, list(map(runs.index, drift.reference))) if drift else (None, None)
    assert seen == (changed, reference)


@pytest.mark.parametrize(("models", "is_silent"), [("aaabbbb", False), ("aaabbbc", True)])
def test_a_change_of_ours_is_told_from_a_swap_that_follows_it(cli, nights, models, is_silent):
    runs = nights(models, lambda night: "v1" if night < 3 else "v2")
    drift = first(cli("gate", "b:prod", "--baseline", runs[0], "--json"))["drift"]
    assert (drift["changed"], drift["same_version"]) == (True, is_silent)
    assert ("version was changed" in drift["message"]) != is_silent


def test_the_trend_marks_a_swap_once_on_its_first_night(cli, nights):
    runs = nights("aaaabaaabbbbc")
    marks = cli("trend", "b", "--json").json["drifts"]
    assert [(m["run"], m["confirmed"]) for m in marks] == [(runs[8], True), (runs[12], None)]
    shown = " ".join(cli("trend", "b").out.split())
    assert f"Drift at run {runs[8]} (2025-01-09 00:00). The model answers differently" in shown
    assert "which no later run has confirmed yet" in shown
    with benchledger.open() as ledger:
        notebook = ledger.trend("b")._repr_html_()
    assert "2 drift marks" in notebook
    assert ">drift, unconfirmed" in notebook
    assert f"Drift at run {runs[8]}. The model" in notebook


def test_the_trend_does_not_call_a_new_version_drift(cli, nights):
    nights("aaabbb", lambda night: "v1" if night < 3 else "v2")
    assert cli("trend", "b", "--json").json["drifts"] == []


def test_the_advice_for_an_untested_candidate_works(cli, run, server):
    block()
    write_rows("few.jsonl", sums(12))

    def gated(*arguments):
        return cli(
            "gate", run("m", "--trial", *arguments, benchmark="few.jsonl").json["run"], "--json"
        )

    server.script = lambda body: f"It is {add_up(body)}"
    cli("promote", run("m", benchmark="few.jsonl").json["run"])
    untested = gated()
    assert (untested.code, first(untested)["drift"]) == (3, None)
    assert codes(untested) == ["drift_untested"]
    assert "--repeats 3" in untested.json["reasons"][0]["message"]
    assert gated("--repeats", "3").code == 0
    # The baseline is scored anew, so the lower score of a stricter scorer is no drift.
    assert first(gated("--repeats", "3", "--scorer", "exact"))["drift"]["disagreeing"] == 0
    server.script = add_up
    reworded = gated("--repeats", "3")
    assert (reworded.code, codes(reworded)) == (1, ["drift"])
    assert "in their answers" in first(reworded)["drift"]["message"]


@pytest.fixture
def store():
    with Project.find().open() as store:
        yield store


@pytest.fixture
def record(store):
    """`record("a")` stores the next night's answers of that model."""
    days = count()

    def call(model, /, **header):
        def answer(n):
            return {"value": float(n not in WRONG[model])}

        return record_answers(store, next(days), answer, benchmark=BENCHMARK, **header)

    return call


def test_only_fresh_answers_of_the_same_version_are_a_reference(store, record):
    baseline = record("a")
    record("a", origin=baseline.run)
    rescored = record("a", origin=baseline.run, derived_from=baseline.run)
    record("a", trial=True)
    record("a", model_id="another")
    record("a", model="staging")
    candidate = record("b")
    assert read_drift(store, candidate, [baseline, rescored]) is None
    pool = [baseline, record("a")]
    assert read_drift(store, candidate, pool).changed
    assert read_drift(store, record("b", origin=candidate.run), pool) is None


def test_an_outage_is_no_drift_and_settles_none(cli, run, server):
    server.script = lambda body: "-1" if len(str(body)) % 2 else add_up(body)
    cli("promote", run("m", "--repeats", "2").json["run"])
    answer, calls = server.script, count()
    server.script = lambda body: Reply("no", status=400) if next(calls) % 3 == 2 else answer(body)
    outage = Drift(**first(cli("gate", run("m").json["run"], "--json"))["drift"])
    assert (outage.changed, outage.disagreeing, outage.items < 70) == (False, 0, True)
    seen = Drift(changed=True, p_value=0.001, items=100)
    assert confirm_drift(seen, outage, "trial").confirmed is None


@pytest.mark.parametrize(
    ("blocks", "model", "fresh", "verdict", "confirmed"),
    [
        (False, "b", "b", "pass", True),
        (False, "b", "a", "pass", False),
        (False, "b", "z", "pass", True),
        (False, "b", None, "pass", None),
        (True, "b", "b", "regression", True),
        (True, "b", "a", "pass", False),
        (True, "b", None, "inconclusive", None),
        (False, "z", "z", "regression", True),
        (False, "z", "a", "pass", False),
        (False, "z", "b", "pass", True),
    ],
)
def test_a_fresh_run_confirms_or_withdraws_drift(
    store, record, blocks, model, fresh, verdict, confirmed
):
    promote(store, pool := [record("a"), record("a")])
    candidate = record(model).run
    trial = fresh and record(fresh, trial=True, tags={CONFIRMS: candidate})
    made = {candidate: trial and trial.run}
    decision = evaluate_gate(
        store, Project.find(), [candidate], (), {"drift": blocks}, confirmations=made
    )
    [comparison], found = decision.comparisons, [reason.code for reason in decision.reasons]
    assert (decision.verdict, comparison.drift.confirmed) == (verdict, confirmed)
    assert {comparison.candidate: comparison.confirmation} == made
    assert comparison.drift.changed == (confirmed is not False)
    assert found.count("drift") == comparison.drift.changed
    assert found.count("drift_not_confirmed") == (confirmed is False)
    if trial:
        assert read_drift(store, trial, pool).reference == comparison.drift.reference


def test_a_promoted_swap_has_the_run_that_confirmed_it_for_company(store, record):
    *_, swapped = map(record, "aaab")
    trial = record("b", trial=True, tags={CONFIRMS: swapped.run})
    drift = read_drift(store, record("b"), [swapped])
    assert (drift.changed, drift.reference) == (False, (swapped.run, trial.run))


def test_odd_nights_do_not_pass_for_the_noise_of_a_baseline_that_has_repeats(store, record):
    pool = [record("a", repeats=2)]
    record("b")
    drift = read_drift(store, record("c"), pool)
    assert (drift.changed, drift.reference) == (True, (pool[0].run,))


def test_a_drop_after_a_change_of_ours_has_no_note_on_drift(cli, nights):
    runs = nights("aaaz", lambda night: "v1" if night < 3 else "v2")
    dropped = cli("gate", "b:prod", "--baseline", runs[0], "--json")
    assert (dropped.code, first(dropped)["drift"]["changed"]) == (1, True)
    assert "drift" not in codes(dropped, notes=True)


def test_a_scorer_that_drifts_is_not_blamed_on_the_model(store):
    def record(day, wrong):
        def answer(n):
            return {"value": float(n not in WRONG[wrong]), "text": f"It is {n}."}

        return record_answers(store, day, answer, benchmark=BENCHMARK)

    *pool, run = map(record, count(), "aab")
    assert "Look at the judge or scorer" in read_drift(store, run, pool).message


def test_a_long_trend_is_searched_on_a_sample_of_items(cli, nights, monkeypatch):
    monkeypatch.setattr("benchledger.queries.drift_marks._MOST_RESULTS", 6 * 40)
    monkeypatch.setattr("benchledger.queries.drift_marks._FEWEST_ITEMS", 1)
    runs = nights("aaabbb")
    [mark] = cli("trend", "b", "--json").json["drifts"]
    assert (mark["run"], mark["items"]) == (runs[3], 40)
