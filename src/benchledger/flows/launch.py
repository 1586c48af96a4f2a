"""Starts the flows in this process. Prefect is loaded only once their input has been checked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchledger._environment import environment
from benchledger.config.project import Project
from benchledger.flows.orchestration import API_VARIABLE, orchestration, prefect_server
from benchledger.services.nightly.alerts import find_project
from benchledger.services.nightly.demo import run_releases
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection, Trigger
from benchledger.services.nightly.summary import NightSummary

if TYPE_CHECKING:
    from benchledger.services.authoring import Authored, ResolvedSpec
    from benchledger.storage.store import Store


def run_night(selection: Selection, tell: Callable[[str], None], *, fresh: bool) -> NightSummary:
    """Run a night of the current folder's project, or go on with an unfinished one."""
    project = find_project(tell)
    with (
        Night(project, selection, tell, Trigger(fresh=fresh)) as night,
        _start_prefect(tell, project.make_workspace()) as run,
    ):
        return run(night)


def run_demo(
    folder: Path, releases: Sequence[str], tell: Callable[[str], None]
) -> Iterator[tuple[str, NightSummary]]:
    """Run a night for each release, on a temporary Prefect server and never on the user's."""
    with environment({API_VARIABLE: None}):
        yield from run_releases(folder, releases, partial(_start_prefect, tell), tell)


def run_author(
    project: Project, spec: Path, tell: Callable[[str], None], *, base: str | None, out: Path
) -> "Authored":
    """Have agents write a benchmark, with each of their stages as a task."""
    from benchledger.services.authoring import author

    def run_stages(store: "Store", commission: "ResolvedSpec") -> "Authored":
        tell("Starting Prefect")
        with prefect_server(project.make_workspace()):
            from benchledger.flows.authoring import run_authoring

            return run_authoring(store, commission, tell)

    return author(project, spec, run_stages, base=base, out=out)


def _start_prefect(
    tell: Callable[[str], None], workspace: Path
) -> AbstractContextManager[Callable[[Night], NightSummary]]:
    tell("Starting Prefect")
    return orchestration(workspace)
