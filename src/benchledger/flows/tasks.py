"""Makes a Prefect task of one stage of a flow."""

from collections.abc import Callable
from typing import TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

_Result = TypeVar("_Result")


def as_task(kind: str, subject: str, work: Callable[[], _Result]) -> "Task[[], _Result]":
    """Wrap `work` as a task without parameters, cache or stored result: the ledger is the state."""
    # Prefect reads the name as a format string.
    title = f"{kind} {subject}".replace("{", "{{").replace("}", "}}")

    @task(name=kind, task_run_name=title, cache_policy=NO_CACHE, persist_result=False)
    def take() -> _Result:
        return work()

    return take
