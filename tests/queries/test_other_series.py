"""`show`, `trend` and `leaderboard` on metrics and measures."""

import pytest

from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.classes import ClassScore
from benchledger.storage.store import Store
from tests.dashboards.ledgers import sums
from tests.support.recorded_answers import rag, record_answers, whole_run


def trend(cli, name):
    return cli("trend", "sums", "--metric", name, "--json").json


def steps(found):
    return [(each["run"], pytest.approx(each["delta"], rel=0.1)) for each in found["change_points"]]


def board(cli, *options):
    return cli("leaderboard", "sums", "--json", *options).json


def column(found, key):
    return {each["model"]: each[key] for each in found["models"]}


def recall(found, **more):
    return lambda n: {"metrics": {"recall": float(n < found)}, **more}


def failing(n):
    details = {"scorers": {"retrieval": {"error": "No passages.", "metrics": ["recall"]}}}
    return rag(n) if n < 37 else {"details": details}


def test_show_gives_each_figure_its_interval_even_in_a_run_stored_without(cli, store):
    new = record_answers(store, 0, failing)
    lacking = {"metric_intervals": {}, "measure_intervals": {}, "measures": {}}
    old = record_answers(store, 1, failing, summary=lacking)
    low, high = (f"{100 * end:.1f}" for end in new.metric_intervals["recall"])
    for run in (new, old):
        shown = " ".join(cli("show", run.run).out.split())
        assert f"recall 93.2% {low} to {high} 3" in shown
        assert "p95 latency 0.842 s (95% interval" in shown
        assert "time to first token 0.118 s" in shown
        assert "retrieval failed on 3, such as item 37: No passages." in shown


def test_a_metric_has_change_points_of_its_own(cli, ledger):
    with Store(ledger) as store:
        runs = [record_answers(store, day, recall(36)) for day in range(4)]
        runs += [record_answers(store, day, recall(16), model_id="new") for day in range(4, 8)]
    found = trend(cli, "recall")
    assert (found["series"], steps(found)) == ("recall", [(runs[4].run, -0.5)])
    assert found["change_points"][0]["changed"][0]["kind"] == "model_version"
    assert found["points"][0]["value_interval"] == list(runs[0].metric_intervals["recall"])
    of_score = cli("trend", "sums", "--json").json
    assert (of_score["series"], of_score["change_points"]) == ("score", [])


def test_harder_items_and_a_scorers_errors_are_no_step_in_a_metric(cli, store):
    def hard_ones_fail(n):
        error = {"details": {"scorers": {"recall": {"error": "Down."}}}}
        return recall(36)(n) if n < 36 else error

    for day in range(9):
        answer = hard_ones_fail if day > 5 else recall(36)
        record_answers(store, day, answer, benchmark=sums(40 if day < 3 else 80))
    found = trend(cli, "recall")
    assert [each["value"] for each in found["points"][::3]] == [0.9, 0.45, 1]
    assert [each["value_errors"] for each in found["points"][::3]] == [0, 0, 44]
    assert found["change_points"] == found["outliers"] == found["not_compared"] == []


def test_a_step_in_latency_is_told_from_a_slow_night(cli, store):
    def night(day, load):
        timing = {"first_token_s": 0.2, "cost_usd": 0.001}
        model = "big" if day >= 8 else "small"
        answer = lambda n: timing | {"latency_s": load * (1 + n / 40)}  # noqa: E731
        return record_answers(store, day, answer, model_id=model, git_commit=f"{day:040}").run

    loads = [1, 1.1, 0.9, 4, 1.05, 0.95, 1.1, 0.9, 3, 3.2, 2.9, 3.1, 2.8]
    runs = [night(day, load) for day, load in enumerate(loads)]
    for name, size in (("latency", 2.97), ("latency_p50", 2.97), ("latency_p95", 3.85)):
        found = trend(cli, name)
        assert (steps(found), found["outliers"]) == ([(runs[8], size)], [runs[3]])
        assert found["outlier_causes"][runs[3]][0]["kind"] == "git_commit"
    assert steps(trend(cli, "time_to_first_token")) == steps(trend(cli, "cost")) == []
    assert "+2.98 s. What changed then: model version" in (
        cli("trend", "sums", "--measure", "latency").out
    )


def test_repeats_reuse_and_other_items_are_no_step_in_cost_but_a_price_is(cli, store):
    def nights(cost, **options):
        answer = lambda n: {"cost_usd": cost * (1 if n < 40 else 5)}  # noqa: E731
        return [record_answers(store, 0, answer, **options).run for _ in range(3)]

    first = nights(0.01)
    nights(0.01, repeats=3)
    reused = nights(0.01, origin=first[0])
    longer, dearer = nights(0.01, benchmark=sums(60)), nights(0.02, benchmark=sums(60))
    found = trend(cli, "cost")
    assert (steps(found), found["outliers"]) == ([(dearer[0], 1.4)], [])
    assert found["not_compared"] == [*reused, longer[0]]
    assert f"A step would be missed at {reused[0]}" in cli("trend", "sums", "--metric", "cost").out


def test_a_metric_of_the_whole_run_steps_only_within_a_version(cli, store):
    def nights(values, **options):
        made = (
            record_answers(store, 0, lambda _: {}, summary=whole_run("macro_f1", each), **options)
            for each in values
        )
        return [run.run for run in made]

    nights([0.8, 0.81, 0.8])
    nights([0.7, 0.7, 0.71], repeats=2)
    later = nights([0.6, 0.61, 0.6, 0.4, 0.41, 0.4], benchmark=sums(50))
    assert steps(trend(cli, "macro_f1")) == [(later[3], -0.2)]


def test_a_users_metric_keeps_a_name_that_a_measure_now_has(cli, store):
    record_answers(store, 0, lambda _: {"metrics": {"latency_p95": 0.25}, "latency_s": 2})
    for name, value in (("latency_p95", 0.25), ("measures.latency_p95", 2), ("latency_p50", 2)):
        assert trend(cli, name)["points"][0]["value"] == value
        assert column(board(cli, "--metric", name), "value") == {"prod": value}
    refused = cli("trend", "sums", "--metric", "time_to_first_token")
    assert (refused.code, "streamed replies" in refused.err) == (2, True)


def priced(right, cost, latency=1):
    return lambda n: {"value": float(n < right), "cost_usd": cost, "latency_s": latency + n / 100}


def test_only_what_an_answer_cost_decides_which_models_are_unbeaten(cli, store):
    paid = record_answers(store, 0, priced(30, 0.05), model="reused")
    record_answers(store, 1, priced(30, 0.05), model="reused", origin=paid.run)
    record_answers(store, 1, priced(35, 0.02), model="repeated", repeats=5)
    judged = {"cost_usd": 90, "judge_cost_usd": 89.6}
    record_answers(store, 1, priced(20, 0.01), model="judged", summary=judged)
    record_answers(store, 1, priced(20, 0.01), model="twin")
    record_answers(store, 1, priced(19, 0.01), model="worse")
    record_answers(store, 1, priced(40, None), model="unpriced")
    found = board(cli)
    marks = {"repeated": True, "judged": True, "twin": True, "reused": False, "worse": False}
    assert column(found, "pareto") == marks | {"unpriced": None}
    assert column(found, "latency_s")["reused"] == pytest.approx(1.195)
    by_cost = board(cli, "--metric", "cost")
    assert list(column(by_cost, "rank").values()) == [1, 1, 1, 4, 5]
    assert column(by_cost, "value")["reused"] == pytest.approx(0.05)
    assert [(e["model"], e["reason"]) for e in by_cost["left_out"]] == [
        ("unpriced", "it has no cost")
    ]
    assert "a lead within the noise counts" in cli("leaderboard", "sums").out


def test_the_lowest_latency_ranks_first_and_near_ones_share_places(cli, store):
    for model, latency in (("slow", 3), ("quick", 1), ("near", 1.02)):
        record_answers(store, 0, priced(30, None, latency), model=model)
    ranges = column(board(cli, "--metric", "latency_p50"), "rank_interval")
    assert list(ranges.items()) == [("quick", [1, 2]), ("near", [1, 2]), ("slow", [3, 3])]


def test_a_metric_ranks_on_shared_items_and_says_who_lacks_it(cli, store):
    record_answers(store, 0, recall(10), model="poor")
    record_answers(store, 0, recall(30, value=0), model="good")
    record_answers(store, 0, recall(20), model="longer", benchmark=sums(80))
    record_answers(store, 0, lambda _: {}, model="plain")
    record_answers(store, 0, lambda n: recall(40)(n) if n < 3 else {}, model="patchy")
    found = board(cli, "--metric", "recall")
    assert list(column(found, "value").items()) == [("good", 0.75), ("longer", 0.5), ("poor", 0.25)]
    assert (column(found, "score")["good"], column(found, "rank_interval")["good"]) == (0, [1, 1])
    assert {each["model"]: each["reason"] for each in found["left_out"]} == {
        "plain": "it has no recall",
        "patchy": "it has recall for only 3 items",
    }
    assert "Did you mean recall?" in cli("leaderboard", "sums", "--metric", "recal").err


def test_a_metric_of_the_whole_run_ranks_only_runs_on_one_version(cli, store):
    other = Benchmark("sums", sums(41).items, ScorerSpec(name="exact", revision=1))
    for model, value, benchmark in (("c", 0.9, other), ("a", 0.5, None), ("b", 0.7, None)):
        figures = whole_run("macro_f1", value)
        record_answers(store, 0, lambda _: {}, model=model, summary=figures, benchmark=benchmark)
    found = board(cli, "--metric", "macro_f1")
    assert column(found, "rank_interval") == {"b": [1, 1], "a": [2, 2]}
    assert [each["model"] for each in found["left_out"]] == ["c"]
    record_answers(store, 1, lambda _: {}, model="a", summary=whole_run("macro_f1", 0.5, None))
    assert column(board(cli, "--metric", "macro_f1"), "rank_interval") == {"b": None, "a": None}


def test_show_lists_the_weakest_classes_first_and_a_failed_metric_with_its_cause(cli, store):
    figures = {"fine": (1, 1), "shaky": (0.9, 0.5), "lost": (None, 0)}
    summary = {
        "classes": tuple(
            ClassScore(label=label, precision=precision, recall=recall, support=4)
            for label, (precision, recall) in figures.items()
        ),
        "metric_errors": {"kappa": 40},
        "run_metric_errors": {"kappa": "It divided by zero."},
    }
    shown = cli("show", record_answers(store, 0, lambda _: {}, summary=summary).run).out
    assert "recall items lost - 0.0% 4 shaky 90.0% 50.0% 4" in " ".join(shown.split())
    assert "fine" not in shown
    assert "kappa has no value: It divided by zero." in shown
