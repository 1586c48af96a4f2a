"""Finds a stored run that can stand for a commit's model, so that it need not be run again."""

from datetime import UTC, datetime, timedelta

from benchledger.domain.runs import Run, is_answered
from benchledger.llm.registry import is_function
from benchledger.running.commits import commit_arguments
from benchledger.running.job import Job
from benchledger.running.runner import CommitArguments
from benchledger.storage.runs import find_run, headers_of_version, run_addresses
from benchledger.storage.store import Reader

MAX_AGE = timedelta(hours=24)
"""A hosted model drifts, and that would be blamed on the change. A nightly run is young enough."""


def stored_baseline(source: Reader, old: Job, new: Job, max_error_rate: float) -> Run | None:
    """Return the newest run that is as good as running `old`. `new` is the working tree's job."""
    now, wanted = datetime.now(UTC), (old.benchmark.name, old.benchmark.version)
    for header in headers_of_version(source, old.model.version.hash()):
        if (
            (header.benchmark, header.benchmark_version) == wanted
            and timedelta(0) <= now - header.time <= MAX_AGE
            and header.repeats >= old.options.repeats
            and not (header.imported or header.derived_from)
        ):
            run = find_run(source, header.run)
            is_whole = is_answered(run, max_error_rate) and not (run.reused or run.pending)
            if is_whole and _is_of_the_commit(source, run, old, new):
                return run
    return None


def _is_of_the_commit(source: Reader, run: Run, old: Job, new: Job) -> bool:
    """Whether a run of the same version is surely not one of a model that was edited since.

    A version leaves out the server's address, the files that a function reads, and all of a
    service's code but its `sources` and `revision`.
    """
    spec = old.model.spec
    if run_addresses(source, run.run) != {spec.access.address}:
        return False
    if is_function(spec.id):
        made = commit_arguments(source, run)
        assert isinstance(old.recipe, CommitArguments)
        return made is not None and (made.commit, made.start) == (
            old.recipe.commit,
            old.recipe.start,
        )
    return not (spec.is_http and _doubt_of_service(old, new))


def why_no_run_serves(old: Job, new: Job) -> str:
    """Say why `stored_baseline` finds no run of an `http` model."""
    return _doubt_of_service(old, new) or (
        "The ledger has no run of that version on today's benchmark from the last "
        f"{MAX_AGE / timedelta(hours=1):g} hours."
    )


def _doubt_of_service(old: Job, new: Job) -> str | None:
    before, after = ((job.model.version.content, job.model.version.revision) for job in (old, new))
    if not any(before):
        return "It has no `sources` or `revision` there, so no stored run is surely of that code."
    if before == after:
        return "Its `sources` and `revision` are unchanged, so a stored run may be of today's code."
    return None
