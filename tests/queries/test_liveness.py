"""A run that never ended is alive only while a live process holds its lease."""

from time import time

import pytest

from benchledger.config.project import Project
from benchledger.domain.events import RunFinished
from benchledger.queries.liveness import has_died
from benchledger.running.runner import acquire_run_lease
from benchledger.running.sharding import run_in_shards
from benchledger.services.nightly.plan import Selection, plan
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.tables import claims
from tests.dashboards.ledgers import record, sums
from tests.flows.support import configure

ELSEWHERE = '{"host": "elsewhere", "namespace": "", "pid": 1, "started": 0}'


def lease(store, run, **changes):
    with store.writing() as writer:
        acquire_run_lease(writer, run.run)
        if changes:
            writer.connection.execute(claims.update().values(**changes))


def test_only_an_unfinished_run_without_a_lease_has_died(store):
    runs = [record(store, 0, status=status) for status in ("complete", "stopped", "running")]
    assert [has_died(store, run) for run in runs] == [False, False, True]
    lease(store, runs[-1])
    assert not has_died(store, runs[-1])


@pytest.mark.parametrize(("seconds_left", "died"), [(600, False), (-1, True)])
def test_a_run_on_another_machine_has_died_once_its_lease_expires(store, seconds_left, died):
    run = record(store, 0, status="running")
    lease(store, run, holder=ELSEWHERE, expires=time() + seconds_left)
    assert has_died(store, run) is died


def test_a_run_on_a_cluster_lives_before_any_worker_has_taken_a_shard(store, server):
    configure(server, {"a": "acc90"}, items=5)
    [job] = plan(Project.find(), Selection(), progress=False).jobs
    with run_in_shards(store, [(job, None)], workers=2) as [shard]:
        run = find_run(store, shard.run)
        assert (run.status, has_died(store, run)) == ("running", False)


def test_a_run_that_ended_after_it_was_read_has_not_died(store):
    run = record(store, 0, 40, status="running")
    store.append(RunFinished(run=run.run, summary=current_summary(store, run)))
    assert not has_died(store, run)


def test_an_imported_day_waits_while_another_of_its_benchmark_is_scored(store):
    first, second = (record(store, day, status="running", imported=True) for day in (0, 1))
    other = record(store, 0, benchmark=sums(name="other"), status="running", imported=True)
    lease(store, first)
    assert [has_died(store, run) for run in (first, second, other)] == [False, False, True]


def test_a_baseline_that_died_is_refused_with_the_way_to_go_on(store, cli):
    dead, candidate = record(store, 0, status="running"), record(store, 1)
    assert (
        f"benchledger resume {dead.run}" in cli("gate", candidate.run, "--baseline", dead.run).err
    )
