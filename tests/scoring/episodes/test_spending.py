import pytest

from benchledger.config.project import Project
from benchledger.storage.usage import largest_call, spent
from tests.scoring.episodes.support import count_up, results
from tests.support.cli import finish, start
from tests.support.waiting import wait_until


def as_a_budget_counts(run):
    with Project.find().open(create=False) as store:
        return spent(store, run).tokens, largest_call(store, run).tokens


def test_each_step_counts_once(run, cli):
    found = run().json
    assert (found["input_tokens"], found["cost_usd"]) == (14 * 90, pytest.approx(14e-4))
    assert as_a_budget_counts(found["run"]) == (1400, 100)
    assert results(cli)["c4"]["input_tokens"] == 5 * 90


def test_a_budget_stops_within_an_episode(run, cli, server):
    stopped = run("--budget", 0.0012, "--concurrency", 1).json
    assert stopped["stop_reason"] == "budget"
    assert stopped["cost_usd"] == pytest.approx(len(server.requests) * 1e-4)
    assert 0 < stopped["cost_usd"] <= 0.0012
    done = cli("resume", "counts:agent", "--budget", 1, "--json").json
    assert (done["score"], done["cost_usd"]) == (1, pytest.approx(len(server.requests) * 1e-4))


def test_a_killed_episode_starts_again_and_its_steps_stay_paid(project, cli, server):
    def hanging(body):
        reply = count_up(body)
        reply.delay = 600 * (len(server.requests) == 8)  # The third step of the third episode.
        return reply

    server.script = hanging
    process = start("run", "counts", "--model", "agent", "--concurrency", 1)
    try:
        wait_until(lambda: len(server.requests) == 8)
        wait_until(lambda: cli("runs", "--json").json[0]["input_tokens"] == 7 * 90)
    finally:
        process.kill()
        finish(process)
    done = cli("resume", "counts:agent", "--json").json
    assert [message["content"] for message in server.requests[8]["messages"]] == ["Add 3."]
    assert (done["score"], done["steps"], done["input_tokens"]) == (1, 3.5, (14 + 2) * 90)
    assert as_a_budget_counts(done["run"])[0] == 1600
    assert cli("verify").code == 0


def test_a_dry_run_guesses_the_steps_and_then_goes_by_the_last_run(run, server):
    guess = run("--dry-run").json
    assert (guess["calls"], guess["max_cost_usd"], server.requests) == (24, None, [])
    assert guess["input_tokens"] > 24 * 100
    real, known = run().json, run("--dry-run").json
    assert (known["calls"], known["cost_usd"]) == (14, pytest.approx(real["cost_usd"]))
