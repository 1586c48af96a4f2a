"""Baselines that a release promoted. When one of these fails, mend the code, not the fixture."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import benchledger.scoring
from tests.compatibility.usage import BENCHMARKS, RELEASES, copy_project

JUDGED = {"judge", "several", "several_judged"}


@pytest.fixture(params=RELEASES, autouse=True)
def _project(request):
    copy_project(request.param)


@pytest.fixture
def raise_revisions(monkeypatch):
    """Raises the revision of every built-in scorer by one, as a later release might."""

    def call():
        found = pkgutil.walk_packages(benchledger.scoring.__path__, "benchledger.scoring.")
        for module in (import_module(each.name) for each in found):
            for kind in vars(module).values():
                is_own = isinstance(kind, type) and kind.__module__ == module.__name__
                if is_own and isinstance(vars(kind).get("revision"), int):
                    monkeypatch.setattr(kind, "revision", kind.revision + 1)

    return call


def gated(cli, benchmark, model):
    outcome = cli("run", benchmark, "--model", model, "--as", "app", "--gate", "--json")
    [comparison] = outcome.json["comparisons"]
    codes = {reason["code"] for reason in outcome.json["reasons"]}
    return outcome.code, comparison | {"reasons": codes}


def revisions(cli, benchmark):
    versions = cli("benchmarks", "--json").json
    return [each["scorer"]["revision"] for each in versions if each["benchmark"] == benchmark]


def assert_gates_and_trends(cli, benchmark):
    code, same = gated(cli, benchmark, "app")
    assert (code, same["verdict"], same["delta"]) == (0, "pass", 0), same
    code, broken = gated(cli, benchmark, "broken")
    assert (code, broken["verdict"], broken["baselines"]) == (1, "regression", same["baselines"])

    points = cli("trend", benchmark, "--model", "app", "--json").json["points"]
    assert [point["run"] for point in points[-3:]] == [
        *same["baselines"],
        same["candidate"],
        broken["candidate"],
    ]
    assert [point["line_break"] for point in points] == [None] * len(points)
    assert {point["linked_to"] for point in points} == {points[0]["benchmark_version"]}
    steady = [points[0]["score"]] * (len(points) - 1)
    assert [point["linked_score"] for point in points] == pytest.approx([*steady, 0])
    return same


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_it_gets_a_verdict_and_an_unbroken_trend(cli, benchmark):
    assert_gates_and_trends(cli, benchmark)


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_it_does_so_after_the_scorers_revisions_rise(cli, benchmark, raise_revisions):
    raise_revisions()
    same = assert_gates_and_trends(cli, benchmark)
    assert len(set(revisions(cli, benchmark))) == 2
    assert ("old_verdicts" in same["reasons"]) == (benchmark in JUDGED)


def test_a_second_rise_leaves_the_trend_unbroken(cli, raise_revisions):
    for _ in range(2):
        raise_revisions()
        assert gated(cli, "exact", "app")[0] == 0
    points = cli("trend", "exact", "--json").json["points"]
    assert len({point["benchmark_version"] for point in points}) == 3
    assert len({point["linked_to"] for point in points}) == 1


def test_a_trend_over_two_old_versions_stays_linked(cli, raise_revisions):
    raise_revisions()
    old, new = cli("trend", "contains", "--json").json["points"]
    assert (new["line_break"], new["linked_to"]) == (None, old["benchmark_version"])
    assert new["split"] == {"model": 0, "benchmark": 0, "shared_items": 12}


def test_the_leaderboard_ranks_old_runs_beside_a_new_one(cli, raise_revisions):
    before = {
        row["model"]: row["score"] for row in cli("leaderboard", "choice", "--json").json["models"]
    }
    raise_revisions()
    assert cli("run", "choice", "--model", "app").code == 0
    board = cli("leaderboard", "choice", "--json").json
    assert ({row["model"]: row["score"] for row in board["models"]}, len(before)) == (before, 5)


def test_an_audit_keeps_its_models_by_rescoring_them_once(cli, raise_revisions):
    raise_revisions()
    first, second = cli("audit", "choice", "--json"), cli("audit", "choice", "--json")
    assert ("Rescored 5 runs" in first.err, "Rescored" in second.err) == (True, False)
    assert first.json["item_analysis"]["models"] == second.json["item_analysis"]["models"] == 5
    assert gated(cli, "choice", "app")[0] == 0


def test_an_audit_pays_no_judge_to_rescore(cli, raise_revisions):
    raise_revisions()
    before = cli("runs", "--json").json
    cli("audit", "judge")
    assert cli("runs", "--json").json == before


def test_a_failed_audit_outlasts_an_upgrade(cli, raise_revisions):
    assert cli("audit", "exact", "--strict").code == 1
    raise_revisions()
    code, comparison = gated(cli, "exact", "app")
    assert (code, "quality" in comparison["reasons"]) == (3, True)
    assert cli("audit", "exact").code == 0
    assert gated(cli, "exact", "app")[0] == 0


def test_rescoring_replaces_a_judges_old_verdicts(cli, raise_revisions):
    raise_revisions()
    assert cli("rescore", "judge:app").code == 0
    code, same = gated(cli, "judge", "app")
    assert code == 0
    assert {"rescored", "old_verdicts"} & same["reasons"] == {"rescored"}


@pytest.mark.parametrize(
    ("benchmark", "old", "new"),
    [
        ("judge", "model: scripted}}", "model: scripted, rubric: Be strict.}}"),
        ("environment", "max_steps: 4", "max_steps: 5"),
    ],
)
def test_a_rise_does_not_hide_a_change_by_the_user(cli, raise_revisions, benchmark, old, new):
    raise_revisions()
    project = Path("benchledger.yaml")
    project.write_text(project.read_text().replace(old, new))
    code, comparison = gated(cli, benchmark, "app")
    assert (code, comparison["verdict"]) == (3, "inconclusive")
    assert cli("trend", benchmark, "--json").json["points"][-1]["line_break"]


def test_a_pinned_version_gets_a_new_hash_under_another_revision(cli, raise_revisions):
    version = cli("show", "exact:app", "--json").json["benchmark_version"]
    raise_revisions()
    carried = cli("run", f"exact@{version}", "--model", "app", "--json")
    assert carried.json["benchmark_version"] != version
    assert f"exact@{version[:8]} are carried over" in carried.err


@pytest.mark.parametrize("benchmark", sorted(JUDGED))
def test_an_old_verdict_does_not_stand_for_another_reference(cli, raise_revisions, benchmark):
    raise_revisions()
    dataset = Path("sums.csv")
    dataset.write_text(re.sub(r"\?,(\d+),", r"?,\1.0,", dataset.read_text()))
    Path("benchledger.yaml").write_text(
        Path("benchledger.yaml").read_text().replace("[exact, judge]", "[judge]")
        + "quality: {reference_answer: {blocks: false}}\n"
    )
    code, comparison = gated(cli, benchmark, "app")
    assert (code, comparison["verdict"]) == (3, "inconclusive")
