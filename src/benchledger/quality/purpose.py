"""Decides whether a benchmark guards a product or ranks models, which chooses its checks."""

from benchledger.config.project import Project
from benchledger.domain.audits import Purpose
from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion, draft_name
from benchledger.domain.events import AuthoringStarted, BenchmarkCompacted
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.suites.sampling import SUITES


def find_purpose(source: Reader, project: Project, target: Benchmark | BenchmarkVersion) -> Purpose:
    """Return the purpose that the project file gives, or else the one that the origin implies.

    A dataset and a sample of traffic guard. Suites, compact benchmarks and imported results rank.
    An authored benchmark has the purpose that it was written for.
    """
    name = target.name if isinstance(target, Benchmark) else target.benchmark
    reading = target.reading if isinstance(target, Benchmark) else None
    if reading and name not in project.settings.benchmarks:
        return _recorded_purpose(source, name) or "guard"
    return purpose_by_name(source, project, name)


def stated_purpose(project: Project, name: str) -> Purpose | None:
    settings = project.settings.benchmarks.get(name)
    return settings.purpose if settings else None


def purpose_by_name(source: Reader, project: Project, name: str) -> Purpose:
    """Return the purpose of a benchmark of the project file or the ledger."""
    if name == draft_name(name) and _recorded_purpose(source, name.removesuffix(".draft")):
        name = name.removesuffix(".draft")
    if stated := stated_purpose(project, name):
        return stated
    settings = project.settings.benchmarks.get(name)
    if settings and settings.stored:
        name = settings.stored_name
        settings = project.settings.benchmarks.get(name)
    if settings is None or settings.stored:
        return stated_purpose(project, name) or _purpose_in_ledger(source, name)
    if settings.purpose or settings.suite:
        return settings.purpose or "rank"
    return _recorded_purpose(source, name) or "guard"


def _recorded_purpose(source: Reader, name: str) -> Purpose | None:
    """Return the purpose of a benchmark that `author` or `compact` made."""
    if authorings := read_indexed_events(source, AuthoringStarted, name):
        return authorings[-1].event.purpose
    return "rank" if read_indexed_events(source, BenchmarkCompacted, name) else None


def _purpose_in_ledger(source: Reader, name: str) -> Purpose:
    if recorded := _recorded_purpose(source, name):
        return recorded
    if name in SUITES:
        return "rank"
    runs = list_runs(source, name)
    imported = {run.model for run in runs if run.imported and not run.sampled}
    # One model's imported results are a product's history. Those of several are a leaderboard.
    return "rank" if len(imported) > 1 else "guard"
