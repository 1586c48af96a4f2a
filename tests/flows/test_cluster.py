"""Nights whose runs are spread over Dask workers."""

import asyncio
from collections import Counter

import pytest

from benchledger.config.project import Project
from benchledger.domain.errors import InputError, LedgerError
from benchledger.running.sharding import execute_shard, run_in_shards
from benchledger.services.nightly.plan import Selection, plan
from benchledger.storage.runs import list_runs
from tests.flows.support import configure, served
from tests.support.cli import finish, start, write_rows
from tests.support.dask import dask_cluster
from tests.support.prefect import recorded
from tests.support.server import add_up, sums
from tests.support.waiting import wait_until


def large(server, items, model=None, **sections):
    configure(server, {"a": served(server, "acc70", concurrency=4, **model or {})}, **sections)
    write_rows("sums.jsonl", sums(items))


def test_a_killed_worker_changes_no_score_and_doubles_no_result(
    cli, server, postgres_url, prefect_home, monkeypatch
):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", postgres_url)
    large(server, 400)
    alone = cli("run", "sums", "-m", "a", "--trial", "--json").json
    server.requests.clear()
    killed = []

    async def held_halfway(body):
        while not killed and Counter(map(half, server.requests))[half(body)] > 100:
            await asyncio.sleep(0.05)
        return add_up(body)

    def half(body):
        return int(body["messages"][-1]["content"].split()[2]) % 2

    server.script = held_halfway
    with dask_cluster(2) as (address, workers):
        night = start("nightly", "--dask", address, "--json")
        wait_until(lambda: len(server.requests) == 208 or night.poll() is not None)
        wait_until(lambda: cli("runs", "--json").json[-1]["scored"] == 200)
        workers[0].kill()
        killed.append(True)
        summary = finish(night).json

    (run,) = summary["runs"]
    assert (summary["outcome"], summary["warnings"]) == ("ungated", [])
    assert (run["score"], run["scored"], run["errors"]) == (alone["score"], 400, 0)
    compared = cli("compare", alone["run"], run["run"], "--json").json
    assert (compared["lost"], compared["gained"], compared["shared_items"]) == (0, 0, 400)
    assert len(server.requests) == 404  # Only the calls in flight were made again.
    assert cli("verify").code == 0
    query = "SELECT name FROM task_run WHERE name LIKE 'shard%' AND state_type = 'COMPLETED'"
    wait_until(lambda: len(recorded(prefect_home, query)) == 2)
    assert postgres_url not in str(recorded(prefect_home, "SELECT * FROM task_run, flow_run"))


def test_a_cluster_that_cannot_help_costs_only_a_warning(cli, server, prefect_home, monkeypatch):
    large(server, 40)
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "other.db")
    Project.find().open().close()
    with dask_cluster(1) as (address, _):
        monkeypatch.delenv("BENCHLEDGER_LEDGER")
        summary = cli("nightly", "--dask", address, "--json").json
    assert [(run["status"], run["scored"]) for run in summary["runs"]] == [("complete", 40)]
    assert "the same BENCHLEDGER_LEDGER" in summary["warnings"][0]


def shards_of(store, workers):
    (job,) = plan(Project.find(), Selection(), progress=False).jobs
    return run_in_shards(store, [(job, None)], workers)


def test_shards_share_the_rate_limit_and_the_budget_even_when_repeated(server):
    benchmarks = {"sums": {"dataset": "sums.jsonl", "budget_tokens": 1500}}
    large(server, 300, {"requests_per_minute": 90_000}, benchmarks=benchmarks)
    with Project.find().open() as store:
        with shards_of(store, 8) as shards:
            assert [shard.requests_per_minute for shard in shards] == [30_000] * 3
            for shard in shards * 2:
                execute_shard(shard)
        (run,) = list_runs(store)
    assert run.status == "stopped"
    assert 1200 < run.input_tokens + run.output_tokens <= 1500


def test_a_shard_cannot_write_once_its_run_has_been_ended(server):
    large(server, 40)
    with Project.find().open() as store, shards_of(store, 2) as (shard,):
        pass
    with pytest.raises(LedgerError, match="let go"):
        execute_shard(shard)
    assert server.requests == []


def test_an_address_without_a_port_is_refused_before_anything_runs(server):
    from benchledger.services.nightly.night import Night

    large(server, 40)
    with pytest.raises(InputError, match="with its port"):
        Night(Project.find(), Selection(dask="scheduler"))
