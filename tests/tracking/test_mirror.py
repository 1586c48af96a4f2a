import math
import shutil
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from sqlalchemy import Engine, event

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.domain.events import RunFinished, RunStarted
from benchledger.domain.runs import RunHeader, Summary
from benchledger.quality.audit import audit_benchmark
from benchledger.running.runner import acquire_run_lease
from benchledger.storage.store import head
from benchledger.storage.versions import list_versions, read_benchmark
from benchledger.tracking.mlflow_mirror import sync
from benchledger.tracking.mlflow_target import MlflowTarget
from tests.support.browser import free_port
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums


def copies(client, benchmark="sums"):
    """By the ledger's id. Fails on a double."""
    experiment = client.get_experiment_by_name(benchmark).experiment_id
    found = client.search_runs([experiment], run_view_type=ViewType.ALL)
    by_id = {copy.data.tags["benchledger.run"]: copy for copy in found}
    assert len(by_id) == len(found)
    return by_id


def table(client, copy):
    return client.load_table(copy.info.experiment_id, "items.json", [copy.info.run_id])


def part(kind, run, /, **changes):
    return kind(**{name: getattr(run, name) for name in kind.model_fields} | changes)


def test_a_run_arrives_with_its_times_parameters_metrics_dataset_and_items(
    run, store, workspace, client, capfd
):
    made = run("acc70", name="prod", parameters={"temperature": 0.5}, tags={"pr": "7"}, trial=True)
    run("acc70", "other")
    capfd.readouterr()
    assert sync(store, workspace).runs == 2
    assert capfd.readouterr() == ("", "")
    [copy] = copies(client).values()
    info, data = copy.info, copy.data
    assert (info.run_name, info.status) == ("prod", "FINISHED")
    assert info.start_time == int(made.time.timestamp() * 1000)
    assert info.end_time == int(made.finished.timestamp() * 1000)
    assert data.params["model_id"] == "endpoint/acc70"
    assert data.params["model_version"] == made.model_version
    assert data.params["request.temperature"] == "0.5"
    assert data.metrics["score"] == made.score
    assert (data.metrics["score_low"], data.metrics["score_high"]) == made.interval
    assert data.metrics["category.carry.score"] == made.categories[0].score
    assert data.metrics["output_tokens"] == 60
    assert "cost_usd" not in data.metrics
    assert (data.tags["pr"], data.tags["benchledger.trial"]) == ("7", "true")
    assert data.tags["benchledger.ledger_head"] == head(store).hash
    [used] = copy.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("sums", made.benchmark_version[:36])
    items = table(client, copy)
    assert list(items["input"]) == [row["input"] for row in sums(30)]
    assert items["score"].mean() == pytest.approx(made.score)
    assert {path.name for path in Path().iterdir()} == {".benchledger", "sums.jsonl", "other.jsonl"}


def test_with_nothing_new_nothing_is_written_and_no_run_is_read(run, store, workspace, client):
    made = {run(model).run for model in ("acc50", "acc90")}
    sync(store, workspace)
    statements = []

    def listen(connection, cursor, statement, *_):
        if connection.engine.url.database.endswith("mlflow.db"):
            statements.append(statement)

    event.listen(Engine, "before_cursor_execute", listen)
    try:
        assert sync(store, workspace).runs == 0
    finally:
        event.remove(Engine, "before_cursor_execute", listen)
    assert any("experiments" in statement for statement in statements)
    assert not any("run_uuid" in statement for statement in statements)
    made.add(run("acc70").run)
    assert sync(store, workspace).runs == 1
    assert copies(client).keys() == made


def test_later_verdicts_promotions_and_audits_are_picked_up(run, ledger, store, workspace, client):
    good, bad = run("acc100"), run("acc30")
    sync(store, workspace)
    ledger.gate(bad, baseline=good)
    assert sync(store, workspace).runs == 1
    ledger.promote(good)
    audit_benchmark(store, Project.find(), read_benchmark(store, list_versions(store)[0]))
    assert sync(store, workspace).runs == 2
    tags = {run: copy.data.tags for run, copy in copies(client).items()}
    assert tags[bad.run]["benchledger.verdict"] == "regression"
    assert tags[bad.run]["benchledger.baseline"] == good.run
    assert tags[bad.run]["benchledger.audit"] == "pass"
    assert tags[bad.run]["benchledger.audit.difficulty"] == "pass"
    assert [tags[each.run]["benchledger.promoted"] for each in (good, bad)] == ["true", "false"]


def test_a_stopped_run_that_completes_is_updated_in_place(
    run, ledger, server, store, workspace, client
):
    server.script = lambda body: add_up(body) if len(server.requests) < 6 else Reply(status=401)
    with pytest.raises(InputError):
        run("acc100", concurrency=1)
    [stopped] = ledger.runs()
    with store.writing() as writer:
        acquire_run_lease(writer, "still-running")
        writer.append(RunStarted(header=part(RunHeader, stopped, run="still-running")))
    assert sync(store, workspace).runs == 1
    before = copies(client)[stopped.run]
    assert before.info.status == "KILLED"
    assert before.data.tags["benchledger.stop_reason"] == "authentication"
    summary = part(Summary, stopped, score=0.25, output_tokens=None, pending=0)
    store.append(RunFinished(run=stopped.run, summary=summary))
    assert sync(store, workspace).runs == 1
    after = copies(client)[stopped.run]
    assert (after.info.run_id, after.info.status) == (before.info.run_id, "FINISHED")
    assert "benchledger.stop_reason" not in after.data.tags
    assert after.data.metrics["score"] == 0.25
    assert math.isnan(after.data.metrics["output_tokens"])
    assert not table(client, after)["item"].duplicated().any()


def test_imported_runs_keep_their_dates(ledger, store, workspace, client):
    rows = [{"model": "m", "item": n, "score": n % 2, "date": "2023-03-14"} for n in range(4)]
    [made] = ledger.import_results(write_rows("old.jsonl", rows))
    sync(store, workspace)
    info = copies(client, "old")[made.run].info
    assert info.start_time == info.end_time == datetime(2023, 3, 14, tzinfo=UTC).timestamp() * 1000


def test_any_name_becomes_a_legal_one_of_its_own(run, store, workspace, client):
    names = ["C++", "C##", "pass@1", "../up", "日本語", "x" * 200]
    rows = [row | {"category": name} for row, name in zip(sums(6), names, strict=True)]
    tags = {"benchledger.run": "mine", "mlflow.runName": "mine", "..": "1", "a@b": "x" * 9000}
    made = run("acc50", rows=rows, tags=tags)
    sync(store, workspace)
    copy = copies(client)[made.run]
    assert sum(name.endswith(".score") for name in copy.data.metrics) == len(names)
    assert copy.info.run_name == "endpoint/acc50"
    assert copy.data.tags["user.benchledger.run"] == "mine"


@pytest.mark.parametrize("step", ["INSERT ON metrics", "INSERT ON inputs", "UPDATE ON runs"])
def test_a_failure_midway_is_made_good_without_doubles(run, store, workspace, client, step):
    made = run("acc50")
    with closing(sqlite3.connect(workspace / "mlflow" / "mlflow.db")) as database:
        database.execute(f"CREATE TRIGGER fault BEFORE {step} BEGIN SELECT missing(); END")
        with pytest.raises(BenchledgerError, match="catches up"):
            sync(store, workspace)
        database.execute("DROP TRIGGER fault")
    assert copies(client)[made.run].info.status == "RUNNING"
    assert sync(store, workspace).runs == 1
    [copy] = copies(client).values()
    assert copy.info.status == "FINISHED"
    assert len(client.get_metric_history(copy.info.run_id, "score")) == 1
    assert len(copy.inputs.dataset_inputs) == 1
    assert len(table(client, copy)) == 30


def test_a_store_whose_creation_was_cut_short_is_made_again(run, store):
    made = run("acc50")
    workspace = Path("100% odd?")
    (workspace / "mlflow").mkdir(parents=True)
    with closing(sqlite3.connect(workspace / "mlflow" / "mlflow.db")) as database:
        database.execute("CREATE TABLE experiments (half_made)")
    sync(store, workspace)
    assert list(copies(MlflowClient(MlflowTarget.find(workspace).uri))) == [made.run]


def test_syncs_at_the_same_time_make_no_doubles(run, store, workspace, client):
    made = {run(model).run for model in ("acc50", "acc90")}
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda _: sync(store, workspace).runs, range(3))) == 2
    assert copies(client).keys() == made


def test_a_deleted_experiment_returns_and_a_deleted_run_stays_away(run, store, workspace, client):
    first = run("acc50")
    client.delete_experiment(sync(store, workspace).experiments["sums"])
    second = run("acc70")
    assert sync(store, workspace).runs == 1
    client.delete_run(copies(client)[second.run].info.run_id)
    third = run("acc90")
    assert sync(store, workspace).runs == 1
    stages = {run: copy.info.lifecycle_stage for run, copy in copies(client).items()}
    assert stages == {first.run: "active", second.run: "deleted", third.run: "active"}


def test_a_copied_project_keeps_its_items_in_its_own_folder(run, store, workspace):
    run("acc50")
    sync(store, workspace)
    elsewhere = shutil.copytree(workspace / "mlflow", Path("copy/mlflow").absolute()).parent
    assert [sync(store, elsewhere).runs for _ in range(2)] == [1, 0]
    [copy] = copies(MlflowClient(MlflowTarget.find(elsewhere).uri)).values()
    assert copy.info.artifact_uri.startswith(elsewhere.as_uri())


def test_a_configured_database_is_used_and_leaves_no_mlruns(run, store, workspace, monkeypatch):
    made = run("acc50")
    uri = f"sqlite:///{shutil.copy(workspace / 'mlflow' / 'mlflow.db', workspace / 'team.db')}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert sync(store, workspace).location == uri
    assert list(copies(MlflowClient(uri))) == [made.run]
    assert not Path("mlruns").exists()


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_an_absent_server_is_an_error_without_the_password(
    store, workspace, monkeypatch, capfd, scheme
):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:hunter2@{address}")
    with pytest.raises(BenchledgerError, match=f"MLflow at {scheme}://{address}: ") as raised:
        sync(store, workspace)
    assert "hunter2" not in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_a_server_that_never_answers_is_given_up_on(store, workspace, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        with pytest.raises(BenchledgerError, match="timed out"):
            sync(store, workspace)


def test_a_folder_as_the_uri_is_refused(store, workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    with pytest.raises(InputError, match="must be a server"):
        sync(store, workspace)
