import json
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_recall_fscore_support

from benchledger.config.project import Project
from benchledger.queries.classes import class_changes, grown_confusions
from benchledger.queries.pairing import outcomes_of, shared_pairs
from benchledger.queries.rescoring import rescore_under
from benchledger.queries.run_metrics import (
    run_metric_test,
    with_class_statistics,
)
from benchledger.scoring.base import ScoringError
from benchledger.storage.runs import find_run
from benchledger.storage.versions import get_version
from tests.support.cli import write_rows

EXPECTED = ["billing"] * 36 + ["refund"] * 12 + ["outage"] * 12
NO_OUTAGE = ["billing" if each == "outage" else each for each in EXPECTED]
MODEL = """
import benchledger, json
def answer(prompt):
    reply = json.load(open("replies.json"))[int(prompt)]
    if reply is None:
        raise ValueError("down")
    if reply == "stop":
        raise benchledger.StopRun("no credit")
    return reply
"""
FUNCTIONS = """
import statistics, time
def balanced(results):
    scores, targets = results.score.to_numpy(), results.target.to_numpy()
    return statistics.fmean(scores[targets == each].mean() for each in set(targets))
def as_expected(results):
    return (results.extracted.to_numpy() == results.target.to_numpy()).mean()
def broken(results):
    return 1 / 0
def percent(results):
    return 80
def slow(results):
    time.sleep(0.02)
    return 0.5
async def keep(results):
    if results["item"].is_unique:
        results.to_json("seen.json", orient="records")
    return 1
def mixed(results, answer):
    return 1
"""


@pytest.fixture
def run(cli):
    """Runs a model that gives these replies, and returns what `show --json` has of the run."""
    Path("bot.py").write_text(MODEL)
    Path("whole.py").write_text(FUNCTIONS)

    def run(replies, scorers="[label]", *options, targets=EXPECTED, **columns):
        rows = [
            {"id": f"q{n}", "input": str(n), "target": target}
            | {name: values[n] for name, values in columns.items()}
            for n, target in enumerate(targets)
        ]
        write_rows("items.jsonl", rows)
        Path("replies.json").write_text(json.dumps(replies))
        Path("benchledger.yaml").write_text(
            f"benchmarks:\n  b: {{dataset: items.jsonl, scorers: {scorers}}}"
        )
        outcome = cli("run", "b", "--model", "python:bot:answer", "--json", *options)
        return cli("show", outcome.json["run"], "--json").json if outcome.out else outcome

    return run


@pytest.fixture
def paired():
    """Calls a function with the ledger, the candidate's version, and the pairs of some runs."""

    def paired(function, *runs, change=lambda result: result):
        with Project.find().open() as store:
            *pool, new = (find_run(store, each["run"]) for each in runs)
            version = get_version(store, "b", new.benchmark_version)
            *old, own = (rescore_under(store, each, version, metrics=True) for each in (*pool, new))
            old = [each._replace(results=list(map(change, each.results))) for each in old]
            return function(store, version, shared_pairs(outcomes_of(old), outcomes_of([own])))

    return paired


def change_in(name):
    return lambda store, version, pairs: run_metric_test(store, version, name, pairs)


def test_macro_f1_and_the_classes_are_scikit_learns(run):
    replies = ["no idea", "", "spam", "refund", None, *NO_OUTAGE[5:]]
    weights = np.resize([1, 2, 5], 60).tolist()
    labels = ["billing", "outage", "refund", "spam"]
    shown = run(replies, f"[{{name: label, labels: {[*labels, 'unused']}}}]", weight=weights)
    kept = [np.delete(each, 4).tolist() for each in (EXPECTED, replies, weights)]
    options = {"labels": labels, "sample_weight": kept[2]}
    wanted = f1_score(*kept[:2], average="macro", **options)
    assert shown["metrics"] == {"macro_f1": pytest.approx(wanted)}
    assert (shown["run_metrics"], shown["errors"]) == (["macro_f1"], 1)
    low, high = shown["metric_intervals"]["macro_f1"]
    assert 0 < low < wanted < high < 1
    figures = precision_recall_fscore_support(*kept[:2], zero_division=np.nan, **options)
    for key, column in zip(["precision", "recall"], figures, strict=False):
        got = np.array([each[key] for each in shown["classes"]], float)
        assert got == pytest.approx(column, nan_ok=True)
    assert [each["support"] for each in shown["classes"]] == [35, 12, 12, 0]


def test_a_class_that_is_all_wrong_on_a_few_items_is_not_taken_as_certain(run, paired):
    targets = EXPECTED[::3]
    shown = run(NO_OUTAGE[::3], targets=targets)
    assert shown["metric_intervals"]["macro_f1"][1] > shown["metrics"]["macro_f1"] + 0.06
    assert paired(change_in("macro_f1"), shown, shown).interval(0.05)[0] < -0.05


def test_secondary_scorers_give_plain_names_unless_they_are_renamed(run):
    targets = [f"the {word} is late again today" for word in ("bus", "train", "mail")]
    replies = [targets[0], "the train is late today", ""]
    shown = run(replies, "[contains, chrf, bleu, {name: chrf, as: mine}]", targets=targets)
    assert shown["run_metrics"] == ["corpus_bleu", "corpus_chrf", "mine.corpus_chrf"]
    for name in ("bleu", "chrf"):
        wanted = getattr(sacrebleu, f"corpus_{name}")(replies, [targets]).score / 100
        assert shown["metrics"][f"corpus_{name}"] == pytest.approx(wanted)


def test_a_rescored_run_has_them_too(run, cli):
    first = run(NO_OUTAGE, "[exact]")
    assert (first["run_metrics"], first["classes"]) == ([], [])
    again = cli("rescore", first["run"], "--scorer", "label", "--json").json
    assert again["metrics"]["macro_f1"] == pytest.approx(
        f1_score(EXPECTED, NO_OUTAGE, average="macro")
    )


def test_a_lost_class_is_a_drop_against_a_pool_and_its_confusion_is_named(run, paired):
    runs = run(EXPECTED), run(EXPECTED, "[label]", "--repeats", 2), run(["?", *NO_OUTAGE[1:]])
    test = paired(change_in("macro_f1"), *runs)
    assert (test.baseline_score, test.units) == (1, 60)
    assert test.candidate_score == pytest.approx(runs[-1]["metrics"]["macro_f1"])
    assert test.interval(0.0005)[1] < 0
    assert paired(change_in("corpus_bleu"), *runs) is None
    worst = paired(lambda *given: class_changes(given[2]), *runs)[0]
    assert list(dict(worst).values()) == ["outage", 12, 1, None, 1, 0]
    grown = paired(lambda *given: grown_confusions(given[2]), *runs)
    assert [tuple(dict(each).values()) for each in grown] == [
        ("outage", "billing", 0, 12, tuple(f"q{n}" for n in range(48, 60))),
        ("billing", None, 0, 1, ("q0",)),
    ]


def test_a_baseline_stored_without_statistics_is_scored_again(run, paired):
    runs = run(["", *EXPECTED[1:]]), run(NO_OUTAGE)

    def old(result):
        return result._replace(statistics=None)

    test = change_in("macro_f1")
    assert paired(test, *runs, change=old) == paired(test, *runs)
    assert paired(lambda *given: grown_confusions(given[2]), *runs, change=old) == []
    assert grown_confusions(paired(with_class_statistics, *runs, change=old))[0].after == 12
    with pytest.raises(ScoringError, match="lacks 60 of 60 shared items"):
        paired(test, *runs, change=lambda result: old(result)._replace(answer="redacted"))


def test_a_function_of_all_results_is_a_metric_and_never_the_primary(run, paired):
    before = run(EXPECTED, "[exact]")
    after = run(NO_OUTAGE, "['python:whole:balanced', label]")
    wanted = balanced_accuracy_score(EXPECTED, NO_OUTAGE)
    assert (after["score"], after["metrics"]["balanced"]) == pytest.approx((0.8, wanted))
    assert after["run_metrics"] == sorted(after["metric_intervals"]) == ["balanced", "macro_f1"]
    test = paired(change_in("balanced"), before, after)
    assert test.delta == pytest.approx(wanted - 1)
    assert test.p_value < 0.005
    Path("whole.py").write_text("")
    with pytest.raises(ScoringError, match="has changed"):
        paired(change_in("balanced"), before, after)


def test_the_function_gets_a_row_for_each_scored_answer(run):
    run(["It is a refund.", None], "[label, 'python:whole:keep']", targets=["refund", "billing"])
    assert json.loads(Path("seen.json").read_text()) == [
        {"item": "q0", "repeat": 0, "input": "0", "answer": "It is a refund."}
        | {"target": "refund", "targets": ["refund"], "extracted": "refund", "category": ""}
        | {"passages": None, "data": None, "variables": {}, "references": {}}
        | {"score": 1, "weight": 1}
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [("broken", "ZeroDivisionError: division by zero (whole.py"), ("percent", "from 0 to 1")],
)
def test_a_functions_failure_is_an_error_of_its_metric(run, paired, cli, name, words):
    shown = run(EXPECTED, f"[label, 'python:whole:{name}']")
    assert (shown["status"], shown["metrics"]) == ("complete", {"macro_f1": 1})
    assert shown["metric_errors"] == {name: 60}
    assert words in " ".join(cli("show", shown["run"]).out.split())
    with pytest.raises(ScoringError, match=f"{name} has no value"):
        paired(change_in(name), shown, shown)


def test_resampling_ends_with_the_timeout_of_the_latest_run(run, paired):
    runs = [
        run(EXPECTED, f"[label, {{name: 'python:whole:slow', timeout: {s}}}]") for s in (0.4, 0.5)
    ]
    assert (runs[0]["metrics"]["slow"], runs[0]["metric_errors"]) == (0.5, {})
    assert "slow" not in runs[0]["metric_intervals"]
    assert "Raise its timeout" in runs[0]["run_metric_errors"]["slow"]
    with pytest.raises(ScoringError, match=r"within 0\.5 s"):
        paired(change_in("slow"), *runs)


@pytest.mark.parametrize(
    ("scorers", "words"),
    [
        ("['python:whole:balanced']", "measures a whole run"),
        ("[label, {name: 'python:whole:balanced', primary: true}]", "measures a whole run"),
        ("[label, {name: 'python:whole:balanced', paid: true}]", "cannot be paid"),
        ("[label, {name: 'python:whole:balanced', as: macro_f1}]", "give the metric macro_f1"),
        ("[label, 'python:whole:mixed']", "nothing of a single answer"),
    ],
)
def test_a_function_that_cannot_serve_is_refused_before_the_run(run, scorers, words):
    outcome = run(EXPECTED, scorers)
    assert outcome.code == 2
    assert words in " ".join(outcome.err.split())


def test_an_extractors_class_counts_and_is_never_left_out_in_silence(run, paired):
    Path("copier.py").write_text(
        "def copy(prompt):\n"
        """    return '{"quote": "I go with billing.", "answer": "billing", "found": "one"}'"""
    )
    replies = ["I go with billing.\nAs for the tip, the answer is refund or outage.", *EXPECTED[1:]]
    shown = run(replies, "[exact, {name: label, extractor: 'python:copier:copy'}]")
    assert shown["metrics"]["macro_f1"] == 1
    assert run(replies)["metrics"]["macro_f1"] < 1
    with pytest.raises(ScoringError, match="without its extractor"):
        paired(change_in("macro_f1"), shown, shown, change=lambda r: r._replace(statistics=None))


def test_a_stopped_run_has_the_metrics_of_what_it_scored(run):
    shown = run([*EXPECTED[:40], *["stop"] * 20], "[label]", "--concurrency", 1)
    assert (shown["status"], shown["metrics"]) == ("stopped", {"macro_f1": 1})
    assert sum(each["support"] for each in shown["classes"]) == shown["scored"] == 40


def test_a_baseline_that_is_scored_anew_gives_the_function_its_new_extracts(run, paired):
    replies = [f"This is about {each}." for each in EXPECTED]
    before = run([each.upper() for each in replies], "[exact]")
    after = run(replies, "[label, 'python:whole:as_expected']")
    assert paired(change_in("as_expected"), before, after).baseline_score == 1
