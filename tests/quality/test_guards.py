"""Benchmarks that guard a product: which they are, and what drop their gate can detect."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from benchledger.config.project import Project
from benchledger.domain.events import AuthoringStarted, BenchmarkCompacted
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import Limits, thresholds
from benchledger.gating.rules.outcome import LARGE_DROP, min_units_to_reject
from benchledger.quality.audit import build_contexts, find_target
from benchledger.quality.checks.power import detectable_drop
from benchledger.quality.purpose import purpose_by_name
from benchledger.sessions.model_session import ModelSession
from benchledger.stats.paired import PairedTest
from tests.support.cli import write_rows
from tests.support.server import sums


def configure(**settings):
    Path("benchledger.yaml").write_text(json.dumps(settings))


def imported(cli, scores, *, model="bot", day=1, group=1):
    rows = [
        {"model": model, "date": f"2025-01-0{day}", "item": f"q{n}", "score": score}
        | ({"group": f"g{n // group}"} if group > 1 else {})
        for n, score in enumerate(scores)
    ]
    assert cli("import", write_rows("support.jsonl", rows)).code == 0


def measured(reference="support"):
    project = Project.find()
    with project.open() as store:
        session = ModelSession(store, "test", BudgetLimit(), "audit", None)
        context = next(build_contexts(store, project, find_target(project, reference), session))
        return detectable_drop(context, project, LARGE_DROP)


def test_an_ordinary_bot_passes_as_a_guard_and_is_too_easy_for_a_ranking(cli, server):
    write_rows("support.jsonl", [{k: row[k] for k in ("input", "target")} for row in sums(60)])
    cli("run", "support.jsonl", "--model", "endpoint/acc90", "--api-base", server.url)
    found = cli("audit", "support.jsonl", "--json", "--strict").json
    checks = {check["name"]: check for check in found["checks"]}
    assert (found["purpose"], found["passed"]) == ("guard", True)
    assert "can detect a drop of 11.2 points" in checks["detectable_drop"]["detail"]
    assert "assumes steady answers" in checks["detectable_drop"]["detail"]

    configure(benchmarks={"support": {"dataset": "support.jsonl", "purpose": "rank"}})
    checks = cli("audit", "support", "--json").json["checks"]
    assert {c["name"] for c in checks if c["status"] == "warn"} == {"difficulty", "coverage"}
    assert "detectable_drop" not in {check["name"] for check in checks}


@pytest.mark.parametrize(
    ("scores", "group", "said"),
    [
        ([1] * 4, 1, "can detect no drop .* about 34 items"),
        ([1] * 20, 1, "a drop of 33.6 points .* about 34 items"),
        ([1] * 100, 10, "in 10 groups.* 340 items in 34 groups"),
        ([1] * 4 + [0] * 96, 1, "no drop .* at the floor"),
    ],
)
def test_a_guard_that_could_miss_a_drop_says_why(cli, scores, group, said):
    imported(cli, scores, group=group)
    found = measured()
    assert found.value > LARGE_DROP
    assert re.search(said, found.finding)


def test_noise_between_runs_hides_a_drop_and_repeats_would_help(cli):
    imported(cli, [1] * 45 + [0] * 15)
    assert measured().value < LARGE_DROP
    imported(cli, [0] * 15 + [1] * 45, day=2)
    assert measured().value > LARGE_DROP
    assert "times the repeats" in measured().finding


def test_the_policy_and_the_baseline_decide(cli):
    imported(cli, [1] * 50)
    usual = measured().value
    assert cli("promote", "support:bot").code == 0
    imported(cli, [0] * 50, model="broken", day=2)
    assert measured().value == usual
    configure(gate={"alpha": 0.001})
    assert measured().value > 1.5 * usual


def test_before_any_run_only_too_few_items_are_known():
    assert measured(str(write_rows("few.jsonl", sums(10)))).value > LARGE_DROP
    assert measured(str(write_rows("many.jsonl", sums(100)))).value is None


@pytest.mark.parametrize("alpha", [0.05, 0.03, 0.01, 0.002])
def test_the_drop_is_detected_four_times_in_five_by_the_exact_test(alpha):
    scores = np.ones((300, 1)).tolist()
    drop = PairedTest(scores, scores, [1] * 300, range(300)).detectable_drop(alpha)
    assert 0.78 < binom.sf(min_units_to_reject(alpha) - 1, 300, drop) < 0.82


def limits(measure, given=None, **options):
    overrides = {} if given is None else {measure: Limits(**given)}
    found = thresholds(overrides, judged=False, purpose="guard", **options)
    return {(each.at_least, each.at_most) for each in found if each.measure == measure}


def test_a_guard_has_a_rankings_limits_only_where_they_are_asked_for():
    assert limits("difficulty") == {(0.05, None)}
    assert limits("difficulty", {"at_most": 0.8}) == {(0.05, None), (0.4, None), (None, 0.8)}
    assert limits("difficulty", {"at_least": 0.7}) == {(0.7, None)}
    assert limits("difficulty", {"at_least": 0.7, "blocks": True}) == {(0.7, None)}
    assert (None, 0.6) in limits("difficulty", {"blocks": True})
    assert (None, 0.6) in limits("difficulty", {"at_least": 0.3, "blocks": True})
    assert (limits("spread"), limits("spread", {"at_least": 0.1})) == (set(), {(0.1, None)})


def test_a_guard_should_detect_a_drop_of_its_tolerance():
    assert limits("detectable_drop") == {(None, LARGE_DROP)}
    assert limits("detectable_drop", tolerance=0.02) == {(None, 0.02)}
    assert limits("detectable_drop", {"at_most": 0.1}, tolerance=0.02) == {(None, 0.1)}


def test_the_origin_gives_the_purpose_unless_the_project_file_does(cli):
    configure(
        benchmarks={
            "plain": "a.csv",
            "cheap": {"stored": "small"},
            "small": {"stored": "small"},
            "pinned": {"stored": "plain@ab12"},
            "drawn": {"suite": "economics"},
            "kept": {"suite": "economics", "purpose": "guard"},
        }
    )
    imported(cli, [1, 0])
    project = Project.find()
    with project.open() as store:
        assert purpose_by_name(store, project, "support") == "guard"
        imported(cli, [1, 1], model="rival")
        compacted = {"sources": {}, "method": "stratified", "seed": 0, "selection_runs": ()}
        store.append(
            AuthoringStarted(benchmark="written", work="a", spec="s"),
            AuthoringStarted(benchmark="help", work="b", spec="s", purpose="guard"),
            BenchmarkCompacted(benchmark="small", version="v", **compacted),
        )
        ranks = ["drawn", "economics", "support", "written", "written.draft", "small", "cheap"]
        guards = ["plain", "pinned", "kept", "help", "help.draft"]
        found = [purpose_by_name(store, project, name) for name in ranks + guards]
    assert found == ["rank"] * len(ranks) + ["guard"] * len(guards)
