"""Tells work that is still going from work whose process has died.

A killed process records nothing, so the events say "running" for good. Its lease tells the truth:
at once on the process's own machine, and within `LEASE_S` seconds on any other.
"""

from benchledger.domain.runs import DIED, Run
from benchledger.storage.changes import is_under_way, runs_under_way
from benchledger.storage.leases import leased_work, live_holder
from benchledger.storage.runs import get_run, recorded_status
from benchledger.storage.store import Reader


def has_died(source: Reader, run: Run) -> bool:
    """Whether the run has not ended, and no process is left to end it. It can be resumed.

    A run on a cluster lives as long as the night that handed it out, which holds its lease.
    """
    if run.status != "running" or is_under_way(source, run.run):
        return False
    if run.imported and _waits_for_its_turn(source, run):
        return False
    # It may have ended, and given up its lease, since the caller read it.
    return recorded_status(source, run.run) == "running"


def noting_death(source: Reader, run: Run) -> Run:
    """Return the run, with `DIED` as its `stop_reason` if it has. Its status stays as recorded."""
    return run.model_copy(update={"stop_reason": DIED}) if has_died(source, run) else run


def work_under_way(source: Reader) -> set[str]:
    """Name all that live processes are doing. It changes when one dies, and the events do not."""
    return {work for work in leased_work(source) if live_holder(source, work)}


def _waits_for_its_turn(source: Reader, run: Run) -> bool:
    """Whether an import is scoring another day. It starts all its runs, and leases each in turn."""
    others = filter(None, (get_run(source, each) for each in runs_under_way(source)))
    return any(other.imported and other.benchmark == run.benchmark for other in others)
