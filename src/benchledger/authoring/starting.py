"""Finds out whether a commission is new or resumes earlier work, and records its start."""

from dataclasses import replace

from benchledger.authoring.base import anchors_of
from benchledger.authoring.commission import ResolvedSpec
from benchledger.domain.errors import InputError
from benchledger.domain.events import AuthoringEnded, AuthoringStarted, RoundPiloted, RoundPlanned
from benchledger.llm.event_loop import wait_for
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.usage import last_payment
from benchledger.storage.versions import (
    get_version,
    list_versions,
    read_benchmark,
    register_benchmark,
)
from benchledger.suites.sampling import SUITES


def resumed(source: Reader, commission: ResolvedSpec) -> ResolvedSpec:
    """The commission as it was first given. Raises `InputError` if it cannot be carried out."""
    starts = [
        filing.event for filing in read_indexed_events(source, AuthoringStarted, commission.name)
    ]
    if commission.base:
        commission = _with_first_base(source, commission, starts)
    elif not starts:
        _check_name_is_free(source, commission)
    if not read_indexed_events(source, RoundPlanned, _work(commission)):
        wait_for(commission.reach())
    return commission


def announce(store: Store, commission: ResolvedSpec) -> tuple[str, float]:
    """The work's id, and the seconds that earlier processes spent on it."""
    work, base, batch = _work(commission), commission.base, Batch()
    elapsed_s = _elapsed_s(store, commission.name, work)
    batch.add(
        AuthoringStarted(
            benchmark=commission.name,
            work=work,
            spec=batch.text(commission.spec.model_dump_json(exclude_defaults=True)),
            revises=base.version if base else None,
            elapsed_s=elapsed_s,
        )
    )
    with store.writing() as writer:
        if base:
            register_benchmark(writer, base)
        writer.write(batch)
    return work, elapsed_s


def _work(commission: ResolvedSpec) -> str:
    return commission.work(commission.base.version if commission.base else None)


def _with_first_base(
    source: Reader, commission: ResolvedSpec, starts: list[AuthoringStarted]
) -> ResolvedSpec:
    """Once a revision is frozen the name stands for it, but the same command must not revise it."""
    assert commission.base is not None
    for start in starts:
        if start.revises and start.work == commission.work(start.revises):
            made = {
                each.event.version for each in read_indexed_events(source, RoundPiloted, start.work)
            }
            if commission.base.version in made:
                first = read_benchmark(source, get_version(source, commission.name, start.revises))
                return replace(commission, base=first, anchors=anchors_of(first, commission.spec))
    return commission


def _check_name_is_free(source: Reader, commission: ResolvedSpec) -> None:
    name = commission.name
    if name in (*SUITES, *commission.project.settings.benchmarks) or list_versions(source, name):
        raise InputError(
            f"There is a benchmark {name} already. Give the spec another `name`, or revise that "
            f"one with --from {name}."
        )


def _elapsed_s(source: Reader, name: str, work: str) -> float:
    """A process that was killed counts until the last reply of a role."""
    starts = [
        f for f in read_indexed_events(source, AuthoringStarted, name) if f.event.work == work
    ]
    if not starts:
        return 0.0
    began = starts[-1].time
    endings = [filing.time for filing in read_indexed_events(source, AuthoringEnded, work)]
    ended = max(began, last_payment(source, work) or began, *endings)
    return starts[-1].event.elapsed_s + (ended - began).total_seconds()
