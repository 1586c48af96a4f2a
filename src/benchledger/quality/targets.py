"""From a benchmark's name to what is audited."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchledger.config.benchmarks import configured_name, resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion
from benchledger.domain.errors import InputError, MissingLedgerError
from benchledger.quality.subject import AuditContext, Grade
from benchledger.queries.versions import find_version
from benchledger.scoring.registry import load_scorer
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions, read_entries, read_items


def find_target(project: Project, reference: str, **overrides: Any) -> Benchmark | BenchmarkVersion:
    """A benchmark that can be run, or else a stored version: imported, say, or partly redacted."""
    try:
        return resolve_benchmark(project, reference, **overrides)
    except InputError:
        if (
            configured_name(project, reference)
            or Path(reference).is_file()
            or any(overrides.values())
        ):
            raise
        with suppress(MissingLedgerError), project.open(create=False) as store:
            if list_versions(store, reference.partition("@")[0]):
                return find_version(store, reference)
        raise


def build_context(
    source: Reader, project: Project, target: Benchmark | BenchmarkVersion, account: ModelSession
) -> AuditContext:
    if isinstance(target, Benchmark):
        name, entries, items = (
            target.name,
            list(target.entries),
            {item.id: item for item in target.items},
        )
    else:
        name, entries = target.benchmark, read_entries(source, target.benchmark, target.version)
        items = read_items(source, entries)
    spec = target.scorer
    # Of several scorers, the audit is about the one that gives the score.
    scorer = load_scorer(spec.primary, project.folder) if spec and not spec.is_foreign else None
    grade: Grade = partial(account.grade, scorer) if scorer else lambda _: []
    return AuditContext(source, name, target.version, entries, items, target.prompt, scorer, grade)
