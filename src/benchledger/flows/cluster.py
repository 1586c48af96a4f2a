"""Executes shards on the workers of a Dask cluster, each shard as a Prefect task."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from time import monotonic, sleep
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect_dask.task_runners import DaskTaskRunner

from benchledger.domain.errors import BenchledgerError
from benchledger.llm.keys import sanitize_message
from benchledger.running.sharding import Shard, execute_shard
from benchledger.services.nightly.summary import error_message

_WORKER_WAIT_S = 20
_POLL_S = 0.1


@task(
    name="shard", task_run_name="shard {shard.title}", cache_policy=NO_CACHE, persist_result=False
)
def _fill(shard: Shard) -> None:
    try:
        execute_shard(shard)
    except Exception as error:  # Prefect stores the message, and another's might hold a key.
        raise BenchledgerError(error_message(error)) from None


class Cluster:
    """A connected Dask cluster, as the `Workers` of a night."""

    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner = runner

    def threads(self) -> int:
        """How many shards can run at once."""
        client: Any = self._runner.client
        return int(sum(client.nthreads().values()))

    def execute_shards(self, shards: Sequence[Shard]) -> list[str]:
        """Execute the shards, and return their errors. Dask reassigns a dead worker's shards."""
        futures: list[Any] = [self._runner.submit(_fill, {"shard": shard}) for shard in shards]
        worker_last_seen = monotonic()
        while not all(future.wrapped_future.done() for future in futures):
            if self.threads():
                worker_last_seen = monotonic()
            elif monotonic() - worker_last_seen > _WORKER_WAIT_S:
                return [f"The cluster had no worker for {_WORKER_WAIT_S} s."]
            sleep(_POLL_S)
        errors = []
        for future in futures:
            try:
                future.result()
            except Exception as error:
                errors.append(error_message(error))
        return list(dict.fromkeys(errors))


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at `address`, and wait until it has a worker."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _WORKER_WAIT_S})
        try:
            client: Any = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
        except (OSError, ValueError, RuntimeError) as error:
            raise BenchledgerError(
                f"No Dask worker was found through {address} ({sanitize_message(str(error))})."
            ) from None
        yield Cluster(runner)
