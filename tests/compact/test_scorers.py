"""A compact version keeps its sources' scorers, and outlasts moves, edits and upgrades."""

import shutil
from pathlib import Path

import pytest
import yaml

from benchledger.compact.freezing import Draft, obstacle_to_running
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.scoring.judge.case import shown_task
from benchledger.scoring.judge.scorer import Judge
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.sql.scorer import Sql
from tests.compatibility.usage import copy_project
from tests.support.cli import write_rows

CHECKS = """
def of_tenant(answer, target, variables):
    return answer == target and list(variables) == ["tenant"]

def share(results):
    assert results["input"].str.startswith("Whole").all()
    return results["score"].mean()
"""


def edit_project(**benchmarks):
    path = Path("benchledger.yaml")
    settings = yaml.safe_load(path.read_text())
    settings["benchmarks"] |= benchmarks
    path.write_text(yaml.safe_dump(settings))


def append(name, text):
    Path(name).write_text(Path(name).read_text() + text)


def run(cli, benchmark, *flags):
    return cli("run", benchmark, "-m", "app", "--json", *flags)


def compact(cli, *sources, name="mix"):
    done = cli("compact", *sources, "--size", 8, "--name", name, "--json")
    assert done.code == 0, done.err
    return done.json


def sums_named(word, **columns):
    rows = [{"input": f"{word} {n} + 1", "target": n + 1, **columns} for n in range(6)]
    return str(write_rows(f"{word}.jsonl", rows))


@pytest.fixture
def mixed(cli):
    """The report on `mix`, which has items of two databases and of a function."""
    copy_project()
    Path("other.sql").write_text(Path("numbers.sql").read_text() + "\nCREATE TABLE more (a);")
    Path("checks.py").write_text(CHECKS)
    own = {"variables": ["tenant"], "scorer": "python:checks:of_tenant"}
    edit_project(
        other={"dataset": "queries.jsonl", "scorer": {"name": "sql", "database": "other.sql"}},
        own={"dataset": sums_named("Own", tenant="a"), **own},
    )
    for name in ("sql", "other", "own"):
        run(cli, name)
    return compact(cli, "sql", "other", "own")


def test_it_scores_as_its_sources_did_after_its_databases_and_folder_moved(cli, mixed, monkeypatch):
    copied = cli("show", "mix:app", "--json").json
    shutil.copytree(".", moved := Path.cwd().with_name(f"{Path.cwd().name}-moved"))
    monkeypatch.chdir(moved)
    Path("data/old").mkdir(parents=True)
    Path("numbers.sql").rename("data/old/renamed.sql")
    outside = Path("other.sql").rename(moved.with_name(f"{moved.name}.sql"))
    assert "where it is found by its content" in run(cli, "mix").err
    edit_project(other={"dataset": "x.csv", "scorer": {"name": "sql", "database": str(outside)}})
    again = run(cli, "mix").json
    assert again["benchmark_version"] == mixed["benchmark_version"]
    assert again["categories"] == copied["categories"]
    assert all(each["score"] > 0 for each in again["categories"])


def test_a_new_revision_carries_items_weights_and_scores_over(cli, mixed, monkeypatch):
    before = resolve_benchmark(Project.find(), "mix")
    cli("promote", "mix:app")
    monkeypatch.setattr(Sql, "revision", Sql.revision + 1)
    pinned = f"mix@{before.version[:8]}"
    gated = run(cli, pinned, "--gate")
    after = resolve_benchmark(Project.find(), "mix")
    assert (after.entries, after.version == before.version) == (before.entries, False)
    assert f"The items and weights of {pinned} are carried over" in gated.err
    assert (gated.code, gated.json["comparisons"][0]["delta"]) == (0, 0)
    assert pinned in cli("benchmarks", "--json").json[1]["reason"]
    points = cli("trend", "mix", "--json").json["points"]
    assert [point["line_break"] for point in points] == [None, None]


def test_edits_are_refused_until_the_project_file_takes_them_on_and_new_tables_always(cli, mixed):
    edits = {"checks.py": "# Edited", "numbers.sql": "\nINSERT INTO numbers VALUES (-1);"}
    originals = {name: Path(name).read_text() for name in edits}
    for name, edit in edits.items():
        append(name, edit)
        refused = run(cli, "mix")
        assert (refused.code, "`stored: NAME@VERSION`" in refused.err) == (2, True)
        Path(name).write_text(originals[name])

    edit_project(mix={"stored": f"mix@{mixed['benchmark_version']}"})
    append("numbers.sql", "\nCREATE TABLE extra (a);")
    assert "has other tables than the questions show" in run(cli, "mix").err
    Path("copy.sql").write_text(originals["numbers.sql"])
    assert run(cli, "mix").json["benchmark_version"] == mixed["benchmark_version"]
    Path("copy.sql").replace("numbers.sql")

    for name, edit in edits.items():
        append(name, edit)
        assert "its scorer has changed" in run(cli, "mix").err
    again = run(cli, "mix")
    assert "its scorer has changed" not in again.err
    assert again.json["benchmark_version"] != mixed["benchmark_version"]


def test_only_what_loads_and_scores_is_runnable(cli, mixed):
    stored = resolve_benchmark(Project.find(), "mix")
    # The release stored such a scorer without the paths of its databases.
    scorer = stored.scorer.model_copy(update={"access": {}})
    draft = Draft("draft", stored.entries, stored.items, stored.prompt, scorer)
    assert obstacle_to_running(Project.find(), draft) is None
    no_items = PerItem.spec_of({"a": stored.scorer, "b": scorer.model_copy(update={"revision": 0})})
    unlisted = Draft("draft", stored.entries, stored.items, stored.prompt, no_items)
    assert "cannot score item" in obstacle_to_running(Project.find(), unlisted)
    Path("other.sql").unlink()
    assert "is missing" in obstacle_to_running(Project.find(), draft)


def test_metrics_of_a_whole_run_cover_their_own_items_also_when_compacted_again(cli):
    copy_project()
    Path("checks.py").write_text(CHECKS)
    edit_project(
        whole={"dataset": sums_named("Whole"), "scorers": ["numeric", "python:checks:share"]},
        named={"dataset": sums_named("Named"), "scorers": ["exact", {"name": "label", "as": "n"}]},
    )
    for name in ("whole", "named", "json"):
        run(cli, name)
    compact(cli, "whole", "named", name="first")
    compact(cli, "whole", "json", name="second")
    first = run(cli, "first").json
    scores = {each["category"]: each["score"] for each in first["categories"]}
    assert first["metrics"]["share"] == pytest.approx(scores["whole"])
    assert first["metrics"]["n.macro_f1"] > 0
    compact(cli, "first", "second")
    assert {"share", "n.macro_f1"} <= run(cli, "mix").json["metrics"].keys()


def test_a_judge_is_reached_where_its_source_now_has_it(cli, server):
    copy_project()
    server.script = lambda _: '{"reason": "It is the sum.", "verdict": "correct"}'

    def judged_at(address):
        model = {"id": "endpoint/judge", "api_base": address}
        edit_project(
            judge={"dataset": sums_named("Is"), "scorer": {"name": "judge", "model": model}}
        )

    judged_at(server.url)
    run(cli, "judge")
    version = compact(cli, "judge")["benchmark_version"]
    judged_at(moved := f"{server.url}/moved")
    found = resolve_benchmark(Project.find(), "mix")
    assert (found.version, moved in str(found.scorer.access)) == (version, True)


def test_a_judge_is_carried_over_to_a_new_prompt_and_sees_each_question_once(cli, monkeypatch):
    copy_project()
    judge = {"name": "judge", "model": "scripted"}
    edit_project(asked={"dataset": sums_named("Is"), "scorer": judge, "prompt": "Q: {{ input }}"})
    for name in ("judge", "asked"):
        run(cli, name)
    version = compact(cli, "judge", "asked")["benchmark_version"]
    item = resolve_benchmark(Project.find(), "mix").items[0]
    assert shown_task(item) == item.question
    monkeypatch.setattr(Judge, "revision", Judge.revision + 1)
    monkeypatch.setattr(Judge, "wording", ["Another prompt"])
    assert run(cli, f"mix@{version}").json["benchmark_version"] != version
    append("app.py", "# Edited")
    assert "`stored: NAME@VERSION`" in run(cli, "mix").err
    edit_project(mix={"stored": "mix"})
    assert run(cli, "mix").code == 0
