from pathlib import Path

from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.audits import Audit, Prediction
from benchledger.domain.events import BundleRestored, LabelRecorded, QualityChecked
from benchledger.domain.thresholds import Limits, settings_hash
from benchledger.quality.predictions import record_predictions
from benchledger.queries.audits import read_dated_audit
from benchledger.queries.versions import find_current_version, find_version
from benchledger.storage.versions import register_benchmark
from tests.dashboards.ledgers import record, sums

OLD, NEW = sums(4), sums(5)


def audit(store, benchmark, *others, **fields):
    key = {"benchmark": benchmark.name, "benchmark_version": benchmark.version}
    found = Audit(**key, passed=True, checks=(), settings_hash=settings_hash({}))
    with store.writing() as writer:
        register_benchmark(writer, benchmark)
        writer.append(QualityChecked(audit=found, **fields), *others)


def current(store):
    return find_current_version(store, "sums").version


def test_a_version_without_a_run_is_current_until_an_earlier_one_is_used_again(store):
    record(store, 0, benchmark=OLD)
    with store.writing() as writer:
        register_benchmark(writer, NEW)
    assert current(store) == NEW.version
    assert resolve_benchmark(Project.find(), "sums").items == OLD.items
    assert find_version(store, "sums").version == OLD.version
    record(store, 1, benchmark=OLD)
    assert current(store) == OLD.version
    audit(store, NEW)
    assert current(store) == NEW.version
    audit(store, OLD)
    assert current(store) == OLD.version
    assert find_current_version(store, f"sums@{NEW.version[:6]}").version == NEW.version


def test_a_look_at_another_version_does_not_make_it_current(store):
    record(store, 9, benchmark=NEW)
    record(store, 10, benchmark=sums(6), trial=True)
    record(store, 0, benchmark=OLD, imported=True)
    audit(store, OLD, pinned=True)
    audit(store, OLD, BundleRestored(source_head="0" * 64))
    assert current(store) == NEW.version


def test_a_trial_does_not_take_away_a_version_that_was_put_forward(store):
    record(store, 0, benchmark=OLD)
    record_predictions(store, NEW, [Prediction(model="prod", low=0, high=1)])
    record(store, 1, benchmark=NEW, trial=True)
    assert current(store) == NEW.version


def test_a_name_runs_as_before_an_audit_and_diffs_with_what_came_last(cli, store):
    Path("bots.py").write_text("def two(prompt):\n    return '2'\n")
    Path("sums.csv").write_text("question,answer\n1 + 1?,2\n")

    def run(reference, *options):
        return cli("run", reference, "--model", "python:bots:two", "--json", *options).json

    def diff(*references):
        found = cli("diff", *references, "--json").json
        return found["before"]["version"], found["after"]["version"]

    first, _ = run("sums.csv"), run("sums.csv")
    old = first["benchmark_version"]
    audit(store, NEW)
    assert diff("sums", f"sums@{NEW.version}") == (old, NEW.version)
    assert run(f"sums@{old}")["benchmark_version"] == old
    assert diff(f"sums@{old}", "sums") == (old, NEW.version)
    assert run("sums")["benchmark_version"] == old == current(store)
    # A rescoring keeps its original's date, so it is not the latest run.
    new = cli("rescore", first["run"], "--scorer", "exact", "--json").json["benchmark_version"]
    assert diff(f"sums@{old}", "sums") == (old, new) != (old, old)


def test_an_audit_is_put_out_of_date_by_runs_labels_and_settings(store):
    def reasons(**settings):
        return read_dated_audit(store, "sums", OLD.version, settings).outdated_by

    record(store, 0, benchmark=OLD)
    assert read_dated_audit(store, "sums", OLD.version, {}) is None
    audit(store, OLD)
    record(store, 1, benchmark=OLD, trial=True), record(store, 2, benchmark=NEW)
    record(store, 3, 2, benchmark=OLD, status="running")
    assert reasons() == ()
    record(store, 4, benchmark=OLD, name="a"), record(store, 5, benchmark=OLD, name="b")
    with store.writing() as writer:
        writer.append(
            LabelRecorded(benchmark="sums", item_hash="1", answer_hash="2", value=1, by="ann")
        )
    assert reasons(spread=Limits(at_least=0)) == (
        "It did not see 2 later runs, of a, b.",
        "It did not see 1 later label.",
        "The `quality` settings have changed since.",
    )
    audit(store, OLD)
    assert reasons() == ()
