from tests.gating.conftest import codes, first
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums


def test_the_last_runs_are_pooled_without_trials(run, cli):
    write_rows("sums.jsonl", sums(20))
    runs = [run("m").json["run"] for _ in range(4)]
    run("m", "--trial")
    run("m", "--limit", 10)
    assert cli("promote", "sums:prod", "--last", 3, "--json").json[0]["runs"] == runs[1:]
    assert first(run("m", "--gate"))["baselines"] == runs[1:]
    assert first(cli("gate", runs[-1], "--json"))["baselines"] == runs[1:-1]


def test_a_pool_is_the_mean_of_its_runs(run, cli, server):
    pool = []
    for answer in (add_up, lambda body: "0"):
        server.script = answer
        pool += ["--baseline", run("m").json["run"]]
    seen = first(cli("gate", run("m").json["run"], *pool, "--json"))
    assert (seen["baseline_score"], seen["verdict"]) == (0.5, "regression")


def test_a_pool_never_mixes_served_models_and_a_change_is_reported_on_a_pass(run, cli, server):
    old = run("m").json["run"]
    server.script = lambda body: Reply(add_up(body), served_model="m-2")
    new = run("m").json["run"]
    assert cli("promote", old, new).code == 2
    assert cli("gate", run("m").json["run"], "--baseline", old, "--baseline", new).code == 2
    assert cli("promote", new, "--last", 7, "--json").json[0]["runs"] == [new]
    outcome = cli("gate", new, "--baseline", old, "--json")
    assert outcome.code == 0
    assert "served_model_changed" in codes(outcome, notes=True)
