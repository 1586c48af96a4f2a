"""Has shards filled by the workers of a Dask cluster, each shard as a Prefect task."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from time import monotonic, sleep
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect_dask.task_runners import DaskTaskRunner

from benchledger.domain.errors import BenchledgerError
from benchledger.llm.keys import quotable
from benchledger.running.sharding import Shard, fill_shard
from benchledger.services.nightly.summary import error_message

_PATIENCE_S = 20
_POLL_S = 0.1


@task(
    name="shard", task_run_name="shard {shard.title}", cache_policy=NO_CACHE, persist_result=False
)
def _fill(shard: Shard) -> None:
    try:
        fill_shard(shard)
    except Exception as error:  # Prefect stores the message, and another's might hold a key.
        raise BenchledgerError(error_message(error)) from None


class Cluster:
    def __init__(self, runner: DaskTaskRunner) -> None:
        self._runner = runner

    def threads(self) -> int:
        """How many shards can run at once."""
        client: Any = self._runner.client
        return int(sum(client.nthreads().values()))

    def fill(self, shards: Sequence[Shard]) -> list[str]:
        """Returns what went wrong. Dask itself gives a dead worker's shards to another."""
        futures: list[Any] = [self._runner.submit(_fill, {"shard": shard}) for shard in shards]
        last_staffed = monotonic()
        while not all(future.wrapped_future.done() for future in futures):
            if self.threads():
                last_staffed = monotonic()
            elif monotonic() - last_staffed > _PATIENCE_S:
                return [f"The cluster had no worker for {_PATIENCE_S} s."]
            sleep(_POLL_S)
        troubles = []
        for future in futures:
            try:
                future.result()
            except Exception as error:
                troubles.append(error_message(error))
        return list(dict.fromkeys(troubles))


@contextmanager
def cluster_at(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _PATIENCE_S})
        try:
            client: Any = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=_PATIENCE_S)
        except (OSError, ValueError, RuntimeError) as error:
            raise BenchledgerError(
                f"No Dask worker was found through {address} ({quotable(str(error))})."
            ) from None
        yield Cluster(runner)
