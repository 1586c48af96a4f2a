"""What must hold on a real `mlflow server` as well as in the local store."""

import json
import os
import secrets
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import psutil
import pytest
import requests
from mlflow import MlflowClient

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.quality.audit import audit_benchmark
from benchledger.storage.versions import list_versions, read_benchmark
from benchledger.tracking import mlflow_requests
from benchledger.tracking.mlflow_mirror import sync
from benchledger.tracking.mlflow_target import MlflowTarget, server_command, server_environment
from tests.dashboards import ledgers
from tests.flows.support import a_night, closed_url, configure
from tests.support.browser import free_port
from tests.support.cli import finish, start, write_rows
from tests.support.recorded_answers import SECRET, rag, record_answers
from tests.support.server import Reply, add_up, sums
from tests.support.waiting import wait_until
from tests.tracking.hosts import FOLDER, TOKEN, front
from tests.tracking.test_mirror import copies, table

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_environment"


@pytest.fixture(scope="module")
def mlflow_server(empty_mirror, tmp_path_factory):
    """Its URL and its folder."""
    target = MlflowTarget(
        shutil.copytree(empty_mirror, tmp_path_factory.mktemp("team") / "m"), None
    )
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None
        with suppress(requests.RequestException):
            return requests.get(f"{url}/health", timeout=5).ok

    process = psutil.Popen(
        server_command("127.0.0.1", port),
        env=os.environ | server_environment(target),
        cwd=target.folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until(answers, 240)
        yield url, target.folder
    finally:
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@pytest.fixture(params=["local", "server"])
def client(request, workspace, monkeypatch):
    if request.param == "server":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("mlflow_server")[0])
    return MlflowClient(MlflowTarget.find(workspace).uri)


on_the_server = pytest.mark.parametrize("client", ["server"], indirect=True)
locally = pytest.mark.parametrize("client", ["local"], indirect=True)


@pytest.fixture
def name():
    """A benchmark of this test's own, since the server is shared."""
    return f"sums-{secrets.token_hex(3)}"


def traces(client, copy):
    """By item. Fails on a double."""
    found = client.search_traces(locations=[copy.info.experiment_id], run_id=copy.info.run_id)
    by_item = {trace.info.tags["benchledger.item"]: trace for trace in found}
    assert len(by_item) == len(found)
    return by_item


def artifact(client, copy, path):
    return json.loads(Path(client.download_artifacts(copy.info.run_id, path, ".")).read_text())


@contextmanager
def failing_link(url):
    """A proxy that passes on `link.requests` more requests, and loses the reply to the last.

    After that it stays down, or with `link.recovers` works again.
    """

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            # MLflow asks for this once in a process, and remembers a failure.
            link.requests -= self.path != "/version"
            if link.requests >= 0:
                headers = {k: v for k, v in self.headers.items() if k != "Host"}
                reply = requests.request(self.command, url + self.path, data=body, headers=headers)
            if link.requests > 0:
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)
            elif link.recovers:
                link.requests = 1000

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as link:
        link.recovers = False
        threading.Thread(target=link.serve_forever, args=(0.01,), daemon=True).start()
        yield link
        link.shutdown()


def test_everything_arrives_and_so_do_a_later_verdict_and_audit(
    run, ledger, store, workspace, client, name
):
    good, bad = (run(model, name, scorer="numeric") for model in ("acc100", "acc30"))
    assert sync(store, workspace).runs == 2
    (comparison,) = ledger.gate(bad, baseline=good).comparisons
    [version] = list_versions(store)
    audit = audit_benchmark(store, Project.find(), read_benchmark(store, version))
    assert [sync(store, workspace).runs for _ in range(2)] == [2, 0]

    copy = copies(client, name)[bad.run]
    times = [int(each.timestamp() * 1000) for each in (bad.time, bad.finished)]
    assert [copy.info.start_time, copy.info.end_time] == times
    assert copy.data.params["scorer"] == "numeric"
    carry, metrics = bad.categories[0], copy.data.metrics
    assert (metrics["score_low"], metrics["score_high"]) == bad.interval
    assert [metrics[f"category.carry.{end}"] for end in ("score_low", "score_high", "items")] == [
        *carry.interval,
        carry.items,
    ]
    assert metrics["failure_mode.wrong_answer"] == round(30 * (1 - bad.score))
    [used] = copy.inputs.dataset_inputs
    assert f"{name}@{bad.benchmark_version}" in used.dataset.source
    assert table(client, copy)["score"].mean() == pytest.approx(bad.score)
    assert float(copy.data.tags["benchledger.delta_high"]) == comparison.interval[1]
    assert artifact(client, copy, "verdict.json") == comparison.model_dump(mode="json")
    assert artifact(client, copy, "audit.json") == audit.model_dump(mode="json")
    assert not traces(client, copy)


def test_traces_come_on_request_and_once(run, cli, server, client, name):
    server.script = lambda body: Reply("No.", status=400) if "13 +" in str(body) else add_up(body)
    asked, other = run("acc100", name, sums(4)), run("acc50", name, sums(4))
    written = [
        cli("mlflow", "sync", "--traces", asked.run, "--json").json["runs"] for _ in range(2)
    ]
    assert (written, cli("mlflow", "sync", asked.run).code) == ([2, 0], 2)
    found = traces(client, copies(client, name)[asked.run])
    assert [each.info.state for _, each in sorted(found.items())] == ["OK", "OK", "ERROR", "OK"]
    info, (span,) = found["sum-0000"].info, found["sum-0000"].data.spans
    assert (span.inputs, span.outputs["answer"]) == ({"input": "What is 11 + 2?"}, "ANSWER: 13")
    assert {each.name: each.value for each in info.assessments} == {"score": 1, "target": ["13"]}
    assert [each.name for each in found["sum-0002"].info.assessments] == ["target"]
    assert (info.request_time, info.token_usage["output_tokens"]) == (
        int(asked.time.timestamp() * 1000),
        2,
    )
    assert not traces(client, copies(client, name)[other.run])
    assert cli("mlflow", "sync", "--traces", "--json").json["runs"] == 1


@locally
def test_an_episode_has_its_turns_and_its_further_metrics(cli, client):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    with Path("benchledger.yaml").open("a") as settings:
        settings.write("    constraints: {max_words: 50}\n")
    made = cli("run", "heating", "--model", "bot", "--json").json
    assert cli("mlflow", "sync", "--traces").code == 0
    copy = copies(client, "heating")[made["run"]]
    assert made["metrics"]
    assert {name: copy.data.metrics[f"metric.{name}"] for name in made["metrics"]} == made[
        "metrics"
    ]
    assert copy.data.metrics["steps"] == made["steps"]
    spans = max((each.data.spans for each in traces(client, copy).values()), key=len)
    assert [span.span_type for span in spans[:3]] == ["AGENT", "LLM", "TOOL"]


def test_redacted_text_leaves_tables_and_traces_even_of_deleted_runs(
    request, run, cli, server, workspace, client, name
):
    secret = "Mrs Jones owes 400"
    server.script = lambda body: secret if "12 +" in str(body) else add_up(body)
    kept, deleted = (run(model, name, sums(3)) for model in ("a", "b"))
    cli("mlflow", "sync", "--traces")
    client.delete_run(copies(client, name)[deleted.run].info.run_id)
    is_local = client.tracking_uri.startswith("sqlite")
    folder = workspace / "mlflow" if is_local else request.getfixturevalue("mlflow_server")[1]

    def holders():
        files = (path for path in folder.rglob("*") if path.is_file())
        names = [path.name for path in files if secret.encode() in path.read_bytes()]
        database = {name.removesuffix("-wal") for name in names if name != "items.json"}
        return [name for name in names if name == "items.json"] + sorted(database)

    assert holders() == ["items.json", "items.json", "mlflow.db"]
    assert cli("redact", "--containing", secret, "--yes", "--reason", "Private").code == 0
    assert cli("mlflow", "sync").code == 0
    # A server's own database keeps deleted rows until it is vacuumed.
    assert holders() in ([[]] if is_local else [[], ["mlflow.db"]])
    found = {run: traces(client, copy) for run, copy in copies(client, name).items()}
    assert found[kept.run]["sum-0001"].data.spans[0].outputs["answer"] == "[redacted]"
    assert secret not in "".join(each.to_json() for each in found[kept.run].values())
    assert not found[deleted.run]


@on_the_server
def test_a_sync_that_is_cut_off_at_any_request_is_made_good(
    run, store, workspace, client, name, monkeypatch
):
    made = run("acc50", name, sums(2))
    with failing_link(client.tracking_uri) as link, monkeypatch.context() as through:
        through.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{link.server_port}")
        for allowed in count(1):
            link.requests = allowed
            with suppress(BenchledgerError):
                sync(store, workspace, trace_new=True)
                break
            assert allowed < 40
        assert allowed > 12
        later = run("acc90", name, sums(2))
        link.requests, link.recovers = 5, True
        assert sync(store, workspace).runs == 1
    assert copies(client, name).keys() == {made.run, later.run}
    copy = copies(client, name)[made.run]
    assert (copy.info.status, copy.data.metrics["score"]) == ("FINISHED", made.score)
    assert len(client.get_metric_history(copy.info.run_id, "score")) == 1
    assert (len(copy.inputs.dataset_inputs), len(table(client, copy))) == (1, 2)
    assert [len(each.info.assessments) for each in traces(client, copy).values()] == [2, 2]


@on_the_server
def test_a_killed_run_shows_as_failed_until_it_is_resumed(cli, server, client, name):
    server.script = lambda body: Reply(add_up(body), delay=60 * (len(server.requests) > 2))
    dataset = write_rows(f"{name}.jsonl", sums(5))
    process = start(
        "run", dataset, "-m", "endpoint/a", "--api-base", server.url, "--concurrency", 1
    )
    wait_until(lambda: len(server.requests) == 3)
    assert cli("mlflow", "sync", "--json").json["runs"] == 0
    process.kill()
    finish(process)
    cli("mlflow", "sync", "--traces")
    [(run, before)] = copies(client, name).items()
    assert (before.info.status, before.data.metrics) == ("FAILED", {})

    server.script = add_up
    assert cli("resume", run).code == cli("mlflow", "sync").code == 0
    [after] = copies(client, name).values()
    assert (after.info.run_id, after.info.status) == (before.info.run_id, "FINISHED")
    assert (after.data.metrics["score"], len(traces(client, after))) == (1, 5)


@on_the_server
def test_the_night_after_an_outage_brings_both_nights(server, client, name, monkeypatch):
    configure(
        server,
        {"a": "acc90"},
        {name: {"dataset": "sums.jsonl", "limit": 3}},
        mlflow={"traces": True},
    )
    with monkeypatch.context() as outage:
        outage.setenv("MLFLOW_TRACKING_URI", closed_url())
        first = a_night("mirror")
    second = a_night("mirror")
    assert [(each.outcome, len(each.warnings)) for each in (first, second)] == [
        ("ungated", 1),
        ("ungated", 0),
    ]
    found = copies(client, name)
    assert found.keys() == {first.runs[0].run, second.runs[0].run}
    assert [len(traces(client, copy)) for copy in found.values()] == [3, 3]


@on_the_server
def test_a_rate_limit_is_waited_out_and_a_refused_run_holds_up_no_other(
    run, store, workspace, client, name, monkeypatch
):
    older, refused = (run(model, name, sums(2)) for model in ("acc50", "acc90"))
    pauses = []
    monkeypatch.setattr(mlflow_requests, "sleep", pauses.append)

    def limits(route, body):
        if len(host.routes) % 2 and route.startswith("/api/2.0/mlflow/"):
            return 429, {"error_code": "REQUEST_LIMIT_EXCEEDED", "message": "Slow down."}
        if route.endswith("log-batch") and "acc90" in body:
            return 400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "Too many metrics."}
        return None

    with front(client.tracking_uri) as host:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", host.url)
        host.refuse = limits
        result = sync(store, workspace)
        [problem] = result.problems
        assert f"run {refused.run} of {name} (INVALID_PARAMETER_VALUE: Too many" in problem
        assert (result.runs, result.pending, set(pauses)) == (1, 1, {0.25})
        host.refuse = lambda route, body: None
        assert sync(store, workspace).runs == 1
    found = copies(client, name)
    assert [found[each.run].info.status for each in (older, refused)] == ["FINISHED"] * 2


@pytest.fixture(params=["databricks", "databricks://team"])
def databricks(request, client, monkeypatch):
    """A workspace, with its credentials in the environment or in a profile."""
    for variable in [each for each in os.environ if each.startswith("DATABRICKS_")]:
        monkeypatch.delenv(variable)
    with front(client.tracking_uri, databricks=True) as host:
        profiles = Path("databrickscfg").absolute()
        profiles.write_text(f"[team]\nhost = {host.url}\ntoken = {TOKEN}\n")
        variables = {"CONFIG_FILE": str(profiles), "AUTH_TYPE": "pat"}
        if request.param == "databricks":
            variables |= {"HOST": host.url, "TOKEN": TOKEN}
        for variable, value in variables.items():
            monkeypatch.setenv(f"DATABRICKS_{variable}", value)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.param)
        yield host


@on_the_server
def test_databricks_gets_runs_files_and_traces_in_a_folder(run, cli, client, databricks, name):
    made = run("acc100", name, sums(2))
    Path("benchledger.yaml").write_text("mlflow: {experiment_prefix: /Shared/absent}")
    outcome = cli("mlflow", "sync")
    assert outcome.code == 2
    assert "Check that its folder exists" in outcome.err

    Path("benchledger.yaml").write_text(f"mlflow: {{experiment_prefix: {FOLDER}}}")
    outcome = cli("mlflow", "sync", "--traces", "--json")
    assert (outcome.code, outcome.json["runs"]) == (0, 1)
    copy, files = copies(client, f"{FOLDER}/{name}")[made.run], databricks.files
    assert (copy.info.status, copy.data.metrics["score"]) == ("FINISHED", 1)
    assert len(json.loads(files.pop(f"{copy.info.run_id}/items.json"))["data"]) == 2
    spans = [span["name"] for each in files.values() for span in json.loads(each)["spans"]]
    assert spans == ["sum-0000", "sum-0001"]
    assert f"{databricks.url}/ml/experiments/{copy.info.experiment_id}" in cli("mlflow", "ui").out
    assert not any(route.endswith("experiments/search") for route in databricks.routes)


def test_passages_and_data_arrive_and_leave_when_redacted(cli, store, client, name):
    made = record_answers(store, 0, rag, benchmark=ledgers.sums(4, name))
    assert cli("mlflow", "sync", "--traces").code == 0
    copy = copies(client, name)[made.run]
    figures = copy.data.metrics
    assert figures["metric_low.recall"] == made.metric_intervals["recall"][0]
    assert figures["measure.latency_p95"] == made.measures["latency_p95"]
    assert figures["measure.time_to_first_token_high"] == pytest.approx(0.103)
    found = traces(client, copy)
    root, retriever = found["0"].data.spans
    assert root.outputs["data"] == {"customer": {"address": SECRET}}
    assert (retriever.span_type, retriever.outputs[0]["id"]) == ("RETRIEVER", "crm-1")
    assert [len(found[item].data.spans) for item in "13"] == [2, 1]
    assert "Elm Road" in str(artifact(client, copy, "items.json"))

    assert cli("redact", "--containing", SECRET, "--yes", "--reason", "Private").code == 0
    assert cli("mlflow", "sync").code == 0
    trace = traces(client, copy)["0"]
    assert trace.data.spans[1].outputs == [{"page_content": "[redacted]"}]
    assert "Elm Road" not in trace.to_json() + str(artifact(client, copy, "items.json"))
