"""Plans a night before anything is spent, and decides whether it resumes an earlier one."""

import asyncio
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from typing import NamedTuple

from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.events import NightEnded, NightStarted
from benchledger.domain.models import ModelAccess
from benchledger.domain.nights import Pair, night_lease, pair_subject, plan_hash
from benchledger.domain.schedules import scheduled_times
from benchledger.llm.base import Model
from benchledger.llm.event_loop import wait_for
from benchledger.running.job import Job
from benchledger.services.nightly.records import store_problems
from benchledger.services.nightly.summary import NightProblem, error_message
from benchledger.services.runs import RunRequest, prepare_jobs
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import acquire_lease, hold_leases
from benchledger.storage.store import Batch, Reader, Store
from benchledger.tracking.alerts.destinations import destinations

# How long a night that crashed, or ended with problems, can be resumed.
# Both are short enough that yesterday's answers never pass for tonight's.
CRASH_WINDOW = timedelta(hours=12)
RETRY_WINDOW = timedelta(minutes=30)


@dataclass(frozen=True)
class Selection:
    """The models and benchmarks that a night is limited to. An empty list means all of them."""

    models: Sequence[str] = ()
    benchmarks: Sequence[str] = ()
    dask: str | None = None
    """A scheduler's address, in place of the project file's."""


class NightPlan(NamedTuple):
    pairs: list[tuple[str, str]]
    """Every chosen benchmark and model."""
    jobs: list[Job]
    refused: dict[NightProblem, list[Pair]]
    """Why the other pairs have no job, and the pairs that each problem leaves out."""


def plan(
    project: Project, selection: Selection, *, progress: bool, probe: bool = True
) -> NightPlan:
    """Prepare a job for each chosen benchmark and model.

    A pair that is set up wrongly is left out. If none is left, the first error is raised. With
    `probe`, it is also an error if no model's server can be reached.
    """
    destinations(project.settings.alerts)
    chosen, cap = pairs(project, selection), project.settings.nightly
    jobs, errors = [], {}
    for benchmark, model in chosen:
        request = RunRequest(benchmark, [model], options={"progress": progress}, gated=True)
        try:
            jobs += prepare_jobs(project, request, night_cap=cap)
        except Exception as error:
            errors[benchmark, model] = error
    if not jobs:
        raise next(iter(errors.values()))
    if probe:
        _require_a_server({job.model.spec.name: job.model for job in jobs}.values())
    return NightPlan(chosen, jobs, _group_by_cause(errors))


def _group_by_cause(errors: Mapping[Pair, Exception]) -> dict[NightProblem, list[Pair]]:
    """Make one problem of each distinct error, so a broken dataset is not reported per model."""
    pairs_by_message = defaultdict(list)
    for pair, error in errors.items():
        pairs_by_message[error_message(error)].append(pair)
    return {
        NightProblem.of(format_list(pair_subject(*pair) for pair in each), errors[each[0]]): each
        for each in pairs_by_message.values()
    }


def pairs(project: Project, selection: Selection) -> list[tuple[str, str]]:
    """List the chosen pairs of benchmark and model name, in the order of the project file."""
    path, settings = project.folder / PROJECT_FILE, project.settings
    if not path.is_file():
        raise InputError(
            f"There is no {PROJECT_FILE} in {project.folder} or above it. "
            "`benchledger init` writes one, with an example."
        )
    models = settings.with_members(selection.models)
    for kind, configured, asked, example in (
        ("model", settings.models, models, "production: openai/gpt-5.4-mini"),
        ("benchmark", settings.benchmarks, selection.benchmarks, "support: support.csv"),
    ):
        if not configured:
            raise InputError(f"{path} names no {kind}. Add one, as in: {kind}s: {{{example}}}")
        for name in asked:
            if name not in configured:
                raise InputError(f"{path} has no {kind} {name}. {suggestion(name, configured)}")
    chosen = [
        (name, model)
        for name, model in settings.pairs()
        if name in (selection.benchmarks or settings.benchmarks)
        and model in (models or settings.models)
    ]
    if not chosen:
        raise InputError(
            f"There is nothing to run: in {path}, no chosen benchmark has a chosen model among "
            "its `models`. Add the model there, or choose others."
        )
    return chosen


def scheduler_address(project: Project, selection: Selection) -> str | None:
    address = selection.dask or project.settings.nightly.dask
    if address and not re.fullmatch(r"((tcp|tls)://)?[\w.:\[\]-]+:\d{1,5}", address):
        raise InputError("Give a Dask scheduler's address with its port: tcp://127.0.0.1:8786")
    if address and find_spec("prefect_dask") is None:
        raise InputError('Dask is not installed. In the checkout, run: pip install ".[dask]"')
    return address


def schedule_warnings(project: Project) -> list[str]:
    """Warn of a schedule that cannot be read. The night can run, but none is noticed as missed."""
    nights = project.settings.nightly
    try:
        next(scheduled_times(nights.cron, nights.timezone, datetime.now(UTC)), None)
    except InputError as error:
        return [str(error)]
    return []


def _require_a_server(models: Collection[Model]) -> None:
    """Raise `InputError` if every model has a server of the user's, and none can be reached.

    One model that is down must not cost the others their night, but all of them is a mistake.
    """
    if all(model.spec.access.address for model in models):
        servers = {_address(model): model.spec.access for model in models}
        errors = wait_for(_probe_servers(dict(sorted(servers.items()))))
        if all(errors):
            raise InputError("\n".join(errors))


def _address(model: Model) -> str:
    return (model.server if model.spec.is_http else model.spec.access.api_base) or ""


async def _probe_servers(servers: Mapping[str, ModelAccess]) -> list[str]:
    """Return why each address cannot be reached, or an empty string where it can."""
    from benchledger.llm.network import check_reachable

    async def probe(address: str) -> str:
        try:
            await check_reachable(address, servers[address])
        except InputError as error:
            return str(error)
        return ""

    return await asyncio.gather(*map(probe, servers))


@dataclass(frozen=True)
class Trigger:
    """Why the night is being run."""

    fresh: bool = False
    """A new night is wanted, whatever became of the last."""
    flow_run: str | None = None
    """That of a served deployment. Prefect keeps its id when it retries it."""


@contextmanager
def attempt_night(store: Store, planned: NightPlan, trigger: Trigger) -> Iterator[tuple[str, bool]]:
    """Start or resume a night, and hold the leases on its benchmarks within the block.

    Yields the night's id, and whether it was attempted before. Raises `LeaseHeldError` while
    another night is running one of these benchmarks.
    """
    plan, now = plan_hash(planned.pairs), datetime.now(UTC)
    with store.writing() as writer:
        names = sorted({benchmark for benchmark, _ in planned.pairs})
        leases = [acquire_lease(writer, night_lease(name)) for name in names]
        earlier = (
            None if trigger.fresh else find_unfinished_night(writer, plan, trigger.flow_run, now)
        )
        night = earlier or f"{now:%Y-%m-%d}-{secrets.token_hex(3)}"
        batch = Batch()
        started = NightStarted(
            night=night,
            plan=plan,
            flow_run=trigger.flow_run,
            pairs=tuple(planned.pairs),
            details=store_problems(batch, planned.refused.items()),
        )
        batch.add(started)
        writer.write(batch)
    with hold_leases(store, leases):
        yield night, earlier is not None


def find_unfinished_night(
    source: Reader, plan: str, flow_run: str | None, now: datetime
) -> str | None:
    """Return the id of the night that this attempt should resume, if there is one."""
    starts = read_indexed_events(source, NightStarted, plan)
    retried = [start.event.night for start in starts if start.event.flow_run == flow_run]
    if flow_run and retried:
        return retried[-1]
    if not starts:
        return None
    night = starts[-1].event.night
    ends = read_indexed_events(source, NightEnded, night)
    if not ends or ends[-1].seq < starts[-1].seq:
        began = next(start.time for start in starts if start.event.night == night)
        return night if abs(now - began) < CRASH_WINDOW else None
    # The schedule's next firing is a night of its own, however soon it comes.
    is_retry = not flow_run and ends[-1].event.problems
    return night if is_retry and abs(now - ends[0].time) < RETRY_WINDOW else None
