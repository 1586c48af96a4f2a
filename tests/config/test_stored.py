"""Benchmarks of the project file that say `stored`."""

from pathlib import Path

import pytest
import yaml

import benchledger
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.config.stored_benchmarks import lines_to_paste
from benchledger.domain.errors import InputError
from benchledger.domain.events import AuthoringEnded, AuthoringStarted
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection
from benchledger.storage.store import Batch
from benchledger.storage.versions import register_benchmark
from tests.compatibility.usage import copy_project
from tests.support.cli import write_rows

COMPACT = "per_item"
"""The release compacted it from two benchmarks, and promoted a baseline of `app` on it."""


def configure(**benchmarks):
    path = Path("benchledger.yaml")
    settings = yaml.safe_load(path.read_text())
    path.write_text(yaml.safe_dump(settings | {"benchmarks": benchmarks}))


def resolved(name):
    return resolve_benchmark(Project.find(), name)


def compacted(cli, size):
    return cli("compact", "numeric", "--size", size, "--name", "few", "--json").json


@pytest.fixture
def released():
    copy_project("2177c2f")


@pytest.mark.usefixtures("released")
def test_it_has_a_policy_and_repeats_and_keeps_its_baseline(cli):
    configure(per_item={"stored": COMPACT, "repeats": 2})
    assert cli("run", COMPACT, "-m", "app", "--gate").code == 0
    assert cli("show", f"{COMPACT}:app", "--json").json["repeats"] == 2
    assert cli("run", COMPACT, "-m", "broken", "--as", "app", "--gate").code == 1
    configure(per_item={"stored": COMPACT, "gate": {"must_pass": ["absent"]}})
    assert "absent" in cli("run", COMPACT, "-m", "app", "--gate").out


@pytest.mark.usefixtures("released")
def test_another_key_is_told_what_it_leaves_behind_and_how_to_take_it_over(cli):
    configure(quick={"stored": COMPACT})
    first = cli("run", "quick", "-m", "app", "--json")
    assert first.json["benchmark"] == "quick"
    assert f"none of the scores and baselines of {COMPACT}" in first.err
    command = first.err.split("benchledger rescore ")[1].split(",")[0].split()
    cli("promote", cli("rescore", *command, "--json").json["run"])
    again = cli("run", "quick", "-m", "broken", "--as", "app", "--gate")
    assert (again.code, "Warning" in again.err) == (1, False)


@pytest.mark.usefixtures("released")
def test_it_follows_the_version_last_made_unless_it_is_pinned(cli):
    old = compacted(cli, 4)["benchmark_version"]
    configure(few={"stored": "few"}, quick={"stored": "few"}, fixed={"stored": f"few@{old[:8]}"})
    cli("run", "quick", "-m", "app")
    compacted(cli, 6)
    cli("run", f"few@{old}", "-m", "app")
    assert [len(resolved(name).items) for name in ("quick", "fixed")] == [6, 4]
    assert "The newest version is" in cli("run", "fixed", "-m", "app", "--dry-run").err
    moved_on = ["made after its last run" in cli("run", "quick", "-m", "app").err for _ in range(2)]
    assert moved_on == [True, False]


@pytest.mark.usefixtures("released")
def test_scores_that_are_imported_under_another_key_get_the_pinned_versions_weights(cli):
    old, new = (compacted(cli, size)["benchmark_version"] for size in (4, 6))
    configure(quick={"stored": "few"}, fixed={"stored": f"few@{old[:8]}"})
    ids = {item.id for name in ("quick", "fixed") for item in resolved(name).items}
    file = write_rows("s.jsonl", [{"model": "m", "item_id": each, "score": 1} for each in ids])
    for key, version in {"quick": new, "fixed": old}.items():
        cli("import", file, "--benchmark", key)
        assert cli("show", f"{key}:m", "--json").json["benchmark_version"] == version


@pytest.mark.usefixtures("released")
def test_an_authored_version_stands_whatever_was_run_since(cli):
    frozen = resolved("exact")
    with Project.find().open() as store, store.writing() as writer:
        register_benchmark(writer, frozen)
        batch = Batch()
        batch.add(AuthoringStarted(benchmark="exact", work="w", spec=batch.text("{}")))
        card = batch.text("A card")
        batch.add(AuthoringEnded(work="w", outcome="done", version=frozen.version, card=card))
        writer.write(batch)
    cli("run", "exact", "-m", "app", "--scorer", "contains")
    configure(exact={"stored": "exact"})
    assert resolved("exact").version == frozen.version


@pytest.mark.usefixtures("released")
def test_settings_make_a_version_that_removing_them_undoes(cli):
    plain = len(resolved(COMPACT).items)
    own = {"limit": 3, "prompt": "Now: {{ input }}", "variants": ["format"]}
    configure(per_item={"stored": COMPACT, **own})
    run = cli("run", COMPACT, "-m", "app", "--json").json
    assert (run["items"] > 3, run["errors"], run["partial"]) == (True, 0, False)
    configure(per_item={"stored": COMPACT})
    assert len(resolved(COMPACT).items) == plain

    configure(exact={"stored": "exact", "limit": 3})
    with pytest.raises(InputError, match="Pin the version: stored: exact@") as refusal:
        resolved("exact")
    configure(exact={"stored": str(refusal.value).split()[-1], "limit": 3})
    assert len(resolved("exact").items) == 3


@pytest.mark.usefixtures("released")
def test_a_night_reports_what_cannot_be_run_and_runs_the_rest(cli):
    cli("import", write_rows("scores.jsonl", [{"model": "m", "item_id": "a", "score": 1}]))
    cli("redact", "--containing", "JSON", "--yes", "--reason", "A test")
    faults = {
        "per_itme": "Did you mean per_item?",
        "per_item@ffff": "has no version ffff",
        "scores": "cannot be run",
        "json": "cannot be run",
    }
    broken = {f"b{n}": {"stored": each} for n, each in enumerate(faults)}
    configure(good={"stored": "sql"}, **broken)
    with Night(Project.find(), Selection(models=["app"])) as night:
        night.run_step(next(night.steps()))
        summary = night.summary()
    assert [(run.benchmark, run.status) for run in summary.runs] == [("good", "complete")]
    for problem, (stored, hint) in zip(summary.problems, faults.items(), strict=True):
        assert f"`stored: {stored}`" in problem.message
        assert hint in problem.message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "a.csv"}, "give either a dataset"),
        ({"suite": "economics"}, "give either a dataset"),
        ({"columns": {"input": "q"}}, "Remove `columns`"),
        ({"variables": ["tenant"]}, "Remove `variables`"),
        ({"environment": "python:app:Till"}, "Remove `environment`"),
        ({"size": 5}, "only a suite has a size"),
        ({"stored": "few@"}, "give NAME or NAME@VERSION"),
        ({"stored": " "}, "give NAME or NAME@VERSION"),
        ({}, "there is no ledger here"),
    ],
)
def test_a_faulty_entry_is_refused(settings, message):
    copy_project()
    configure(quick={"stored": "few", **settings})
    with pytest.raises(InputError, match=message):
        resolved("quick")


@pytest.mark.usefixtures("released")
def test_the_lines_to_paste_work_even_for_a_name_that_yaml_would_misread(cli):
    name = "2024"
    made = cli("compact", "numeric", "--size", 4, "--name", name, "--json").json
    _, *lines = lines_to_paste(Project.find(), name, made["benchmark_version"])
    with Path("benchledger.yaml").open("a") as file:
        file.write("\n".join(lines))
    assert len(resolved(name).items) == 4
    assert "runs this version" in lines_to_paste(Project.find(), name, made["benchmark_version"])[0]
    assert "runs another version" in lines_to_paste(Project.find(), name, "f" * 64)[0]


@pytest.mark.usefixtures("released")
def test_a_program_runs_it_and_cannot_put_its_own_rows_in_its_place():
    configure(quick={"stored": COMPACT})
    with benchledger.open() as ledger:
        run = ledger.run("quick", model=lambda prompt: "none", name="bot")
        assert (run.benchmark, run.score) == ("quick", 0)
        with pytest.raises(InputError, match="quick is a stored benchmark"):
            ledger.run([{"input": "1 + 1", "target": "2"}], benchmark_name="quick", model="app")


@pytest.mark.slow
def test_a_pull_request_is_gated_on_it_and_cannot_swap_its_version_unseen(cli, repo):
    copy_project("2177c2f")
    large, small = (compacted(cli, size)["benchmark_version"] for size in (10, 3))
    configure(few={"stored": f"few@{large}"})
    repo.commit({".gitignore": ".benchledger\n__pycache__"})
    configure(few={"stored": f"few@{small}"})
    repo.write(
        {"benchledger.yaml": Path("benchledger.yaml").read_text().replace("skill: 90", "skill: 91")}
    )
    swapped = cli("run", "few", "-m", "app", "--against", "main", "--json").json
    assert "benchmark_loosened" in {reason["code"] for reason in swapped["reasons"]}
