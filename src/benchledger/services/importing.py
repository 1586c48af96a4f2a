"""Turns results that were measured elsewhere into runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from hashlib import sha256
from json import dumps
from pathlib import Path

from benchledger.config.project import Project
from benchledger.domain.benchmarks import benchmark_hash
from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedItem, ImportedRun
from benchledger.domain.items import ItemEntry, contentless_hash
from benchledger.domain.models import ModelSpec
from benchledger.domain.runs import Run, RunHeader
from benchledger.domain.values import validate_as, validate_benchmark_name
from benchledger.formats.datasets import dataset_name
from benchledger.importing.importers import read_result_files
from benchledger.importing.log_common import ImportOptions, Scale
from benchledger.importing.recording import CompactVersionMatcher, record_imported_run
from benchledger.storage.runs import find_run, get_run
from benchledger.storage.store import Writer
from benchledger.storage.versions import register_model, register_version

_LEAST_COVERAGE = 0.9
_FURTHEST_TIME_ZONE = timedelta(hours=14)
"""A time without a zone is read as UTC, so it may seem this far ahead."""


@dataclass(frozen=True)
class ImportResult:
    runs: list[Run]
    """Oldest first."""
    new: int
    """How many of them the ledger did not have yet."""
    notes: list[str]
    """What the user should know of how the files were read."""


def import_files(
    project: Project,
    paths: Sequence[Path],
    benchmark: str | None,
    name: str | None,
    metric: str | None = None,
    scale: str | float | None = None,
) -> ImportResult:
    """Import the files' results as runs: all of them, or none if one is at fault.

    `name` replaces the name of every model in them, so that their runs form one trend.
    """
    reading = ImportOptions(
        metric, Scale.parse("1" if scale is None else str(scale)), bool(benchmark)
    )
    found = [
        (validate_benchmark_name(benchmark or run.benchmark or dataset_name(run.file)), run)
        for run in _with_missing_items(read_result_files(*paths, import_options=reading))
    ]
    for _, run in found:
        if run.time and run.time > datetime.now(UTC) + _FURTHEST_TIME_ZONE:
            raise InputError(
                f"{run.file} dates the results of {run.model} {run.time:%Y-%m-%d %H:%M} UTC, which "
                "is in the future. Correct the date, or this machine's clock."
            )
    # Oldest first, so that a cached answer finds the run that asked for it.
    found.sort(key=lambda each: (each[1].time is not None, each[1].time))
    notes = dict.fromkeys(f"{run.file.name}: {note}" for _, run in found for note in run.notes)
    with project.open() as store, store.writing() as writer:
        importer = _Importer(writer)
        ids = dict.fromkeys(importer.add(*each, name) for each in found)
        runs = [find_run(writer, run) for run in ids]
    return ImportResult(sorted(runs, key=lambda run: run.time), importer.new, list(notes))


def _with_missing_items(runs: list[ImportedRun]) -> Iterator[ImportedRun]:
    """Add to each run the few items that it lacks and that others of its file and date have.

    Those become errors. Any other difference between runs is another version of the benchmark.
    """
    fullest: dict[object, dict[str, ImportedItem]] = {}
    for run in runs:
        fullest.setdefault((run.file, run.benchmark, run.time), {}).update(run.items)
    for run in runs:
        items = fullest[run.file, run.benchmark, run.time]
        missed = len(items) > len(run.items) >= _LEAST_COVERAGE * len(items)
        yield replace(run, items=items | run.items) if missed and not run.content else run


class _Importer:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._now = datetime.now(UTC)
        self._versions: dict[object, tuple[str, tuple[ItemEntry, ...]]] = {}
        self._frozen = cache(partial(CompactVersionMatcher, writer))
        self.new = 0

    def add(self, benchmark: str, run: ImportedRun, name: str | None) -> str:
        """Store the run unless the ledger has it, and return its id."""
        setup, name = run.setup, name or run.name or run.model
        definition = {"name": name, "id": run.model, **setup._asdict()}
        spec = validate_as(ModelSpec, definition, f"The model of {run.file}")
        model = spec.version({})
        frozen = self._frozen(benchmark).match(run)
        run, version, entries = frozen or (run, *self._compute_version(benchmark, run))
        place = f"{benchmark}@{version}" if frozen else benchmark
        run_id = _run_id(place, run, name, version, model.hash())
        if get_run(self._writer, run_id):
            return run_id
        self._register(benchmark, version, entries, run)
        register_model(self._writer, model, (spec.system, spec.prompt))
        header = RunHeader(
            run=run_id,
            benchmark=benchmark,
            benchmark_version=version,
            model=name,
            model_version=model.hash(),
            time=run.time or self._now,
            repeats=max(score.repeat for score in run.scores) + 1,
            imported=True,
        )
        record_imported_run(self._writer, header, run, entries)
        self.new += 1
        return run_id

    def _compute_version(
        self, benchmark: str, run: ImportedRun
    ) -> tuple[str, tuple[ItemEntry, ...]]:
        content = frozenset(item.stored() for item in run.content.values())
        key = benchmark, frozenset(run.items.values()), content, str(run.scorer)
        if key not in self._versions:
            entries = tuple(_item_entry(benchmark, item, run) for item in run.items.values())
            self._versions[key] = benchmark_hash(entries, None, run.scorer), entries
        return self._versions[key]

    def _register(
        self, benchmark: str, version: str, entries: tuple[ItemEntry, ...], run: ImportedRun
    ) -> None:
        register_version(
            self._writer,
            benchmark,
            version,
            prompt=None,
            scorer=run.scorer,
            entries=entries,
            content=run.content.values(),
        )


def _item_entry(benchmark: str, item: ImportedItem, run: ImportedRun) -> ItemEntry:
    if item.id in run.content:
        return run.content[item.id].entry()
    fields = item._asdict() | {"hash": contentless_hash(benchmark, item.id)}
    return validate_as(ItemEntry, fields, f"An item of {run.file}")


def _run_id(benchmark: str, run: ImportedRun, name: str, *versions: str) -> str:
    """Hash a run's content into its id, so that importing twice adds nothing."""
    time = run.time.isoformat() if run.time else None
    content: list[object] = [
        benchmark,
        name,
        run.model,
        time,
        sorted(run.scores, key=lambda score: score[:2]),
    ]
    if run.scorer:
        content += versions
    if run.answers:
        content.append(sorted((k, a.response.text) for k, a in run.answers.items() if a.response))
    return sha256(dumps(content).encode()).hexdigest()[:12]
