"""Turns results that were measured elsewhere into runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from hashlib import sha256
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedItem, ImportedRun
from benchledger.domain.items import ItemEntry
from benchledger.domain.models import ModelSpec, ModelVersion
from benchledger.domain.runs import Run, RunHeader
from benchledger.domain.values import validate_as, validate_benchmark_name
from benchledger.formats.conversations.reader import holds_conversations
from benchledger.formats.datasets import dataset_name
from benchledger.formats.spool import Spool
from benchledger.importing.importers import read_result_files
from benchledger.importing.log_common import FURTHEST_TIME_ZONE, ImportOptions, NoScoresError, Scale
from benchledger.importing.recording import CompactVersionMatcher, record_imported_run, record_texts
from benchledger.importing.result_tables import SCORE_NAMES
from benchledger.importing.versions import ImportedVersion, VersionCache
from benchledger.llm.base import StopReason
from benchledger.services.outcomes import Notify, Outcome, ignore
from benchledger.storage.runs import find_run, get_run
from benchledger.storage.store import Writer
from benchledger.storage.versions import is_registered, register_model, register_version

if TYPE_CHECKING:
    from benchledger.services.import_scoring import ScoringEstimate

_LEAST_COVERAGE = 0.9
_HOW_TO_SCORE = (
    "score them with --scorer, as in: --scorer judge --scorer-arg model=MODEL --scorer-arg "
    'rubric="The reply solves the problem."'
)


@dataclass(frozen=True)
class ImportResult:
    runs: list[Run]
    """Oldest first."""
    new: int
    """How many of them the ledger did not have yet."""
    notes: list[str]
    """What the user should know of how the files were read or scored."""
    outcome: Outcome = "done"
    stop: StopReason | None = None
    """Why some answers have no score yet."""
    estimates: "Sequence[ScoringEstimate]" = ()
    """All that a dry run gives."""

    @property
    def interrupted(self) -> bool:
        return bool(self.stop and self.stop.reason == "interrupted")


def import_files(
    project: Project,
    paths: Sequence[Path],
    benchmark: str | None,
    name: str | None,
    metric: str | None = None,
    scale: str | float | None = None,
    *,
    scorer: Any = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    budget_usd: float | None = None,
    budget_tokens: int | None = None,
    dry_run: bool = False,
    progress: bool = False,
    notify: Notify = ignore,
) -> ImportResult:
    """Import the files' results, or score their answers, as runs: all, or none if one is at fault.

    `name` replaces the name of every model in them, so that their runs form one trend. Without a
    `scorer`, answers get that of their benchmark in the project file, if they have no scores or it
    has no dataset.
    """
    if not paths:
        raise InputError("Name a file to import.")
    amounts = (scorer, limit, budget_usd, budget_tokens)
    picks_scores = metric is not None or scale is not None
    asks_to_score = columns or dry_run or any(each is not None for each in amounts)
    own = project.settings.benchmarks.get(benchmark or dataset_name(paths[0]))
    # A log's own `score` or `success` is a vote or a status, and must not replace the scorer.
    is_for_logs = (
        own and own.scorer and not (own.dataset or own.suite or own.stored or picks_scores)
    )
    if not (asks_to_score or (is_for_logs and all(map(holds_conversations, paths)))):
        try:
            return _import_scores(project, paths, benchmark, name, metric, scale)
        except InputError as error:
            if picks_scores:
                raise
            _require_answers_to_score(paths, error, has_scorer=own is not None)
    if picks_scores:
        raise InputError(
            "--metric and --scale read a file's own scores, so they cannot go with --scorer or "
            "its options. Remove the one or the other."
        )
    from benchledger.services import import_scoring  # Only scoring needs the models' libraries.

    request = import_scoring.ScoringRequest(
        paths=paths,
        benchmark=benchmark,
        name=name,
        scorer=scorer,
        columns=columns or {},
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        progress=progress,
    )
    if dry_run:
        return ImportResult(
            [], 0, [], estimates=import_scoring.estimate_files(project, request, notify)
        )
    return ImportResult(*import_scoring.score_files(project, request, notify))


def _require_answers_to_score(
    paths: Sequence[Path], error: InputError, *, has_scorer: bool
) -> None:
    """Explain why files gave no scores, unless they hold answers for their benchmark's scorer."""
    if all(holds_conversations(path, without=SCORE_NAMES) for path in paths):
        if has_scorer:
            return
        raise InputError(
            f"{paths[0]} holds answers, but no scores. You can {_HOW_TO_SCORE}\n"
            "If a column does hold scores, name it with --metric COLUMN."
        ) from None
    if isinstance(error, NoScoresError):
        raise InputError(f"{error}\nOr, if it holds answers, {_HOW_TO_SCORE}") from None
    raise error


def _import_scores(
    project: Project,
    paths: Sequence[Path],
    benchmark: str | None,
    name: str | None,
    metric: str | None,
    scale: str | float | None,
) -> ImportResult:
    given_scale = Scale.parse("1" if scale is None else str(scale))
    with closing(Spool()) as spool:
        reading = ImportOptions(metric, given_scale, bool(benchmark), spool)
        found = _read_runs(paths, benchmark, reading)
        # All that needs no ledger is done first, as other writers wait while the lock is held.
        versions = VersionCache(spool)
        prepared = [_prepare(*each, name, versions) for each in found]
        with project.open() as store, store.writing() as writer:
            importer = _Importer(project, writer, versions)
            ids = dict.fromkeys(map(importer.add, prepared))
            runs = [find_run(writer, run) for run in ids]
    notes = dict.fromkeys(f"{run.file.name}: {note}" for _, run in found for note in run.notes)
    return ImportResult(sorted(runs, key=lambda run: run.time), importer.new, list(notes))


def _read_runs(
    paths: Sequence[Path], benchmark: str | None, reading: ImportOptions
) -> list[tuple[str, ImportedRun]]:
    """Read and check all the files' runs, and return each with the name of its benchmark."""
    found = [
        (validate_benchmark_name(benchmark or run.benchmark or dataset_name(run.file)), run)
        for run in _with_missing_items(read_result_files(*paths, import_options=reading))
    ]
    for _, run in found:
        if run.time and run.time > datetime.now(UTC) + FURTHEST_TIME_ZONE:
            raise InputError(
                f"{run.file} dates the results of {run.model} {run.time:%Y-%m-%d %H:%M} UTC, which "
                "is in the future. Correct the date, or this machine's clock."
            )
    # Oldest first, so that a cached answer finds the run that asked for it.
    return sorted(found, key=lambda each: (each[1].time is not None, each[1].time))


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
        yield replace(run, items={**items, **run.items}) if missed and not run.content else run


class _PreparedRun(NamedTuple):
    benchmark: str
    run: ImportedRun
    name: str
    spec: ModelSpec
    model: ModelVersion
    version: ImportedVersion
    run_id: str
    """The version and the id hold unless the ledger shows that the benchmark is a compact one."""


def _prepare(
    benchmark: str, run: ImportedRun, name: str | None, versions: VersionCache
) -> _PreparedRun:
    name = name or run.name or run.model
    definition = {"name": name, "id": run.model, **run.setup._asdict()}
    spec = validate_as(ModelSpec, definition, f"The model of {run.file}")
    model, version = spec.version({}), versions.version_of(benchmark, run)
    run_id = _run_id(benchmark, run, name, version.hash, model.hash())
    return _PreparedRun(benchmark, run, name, spec, model, version, run_id)


class _Importer:
    def __init__(self, project: Project, writer: Writer, versions: VersionCache) -> None:
        self._stored = {key: each.stored for key, each in project.settings.benchmarks.items()}
        self._writer = writer
        self._now = datetime.now(UTC)
        self._versions = versions
        self._frozen = cache(partial(CompactVersionMatcher, writer))
        self.new = 0

    def add(self, prepared: _PreparedRun) -> str:
        """Store the run unless the ledger has it, and return its id."""
        benchmark, run, name, spec, model, own_version, run_id = prepared
        version = own_version.hash
        if frozen := self._frozen(benchmark, self._stored.get(benchmark)).match(run):
            run, compact, entries = frozen
            version = compact.version
            run_id = _run_id(f"{benchmark}@{version}", run, name, version, model.hash())
        if get_run(self._writer, run_id):
            return run_id
        if frozen:  # Under another key than its name, the version may be new.
            register_version(
                self._writer,
                benchmark,
                version,
                prompt=compact.prompt,
                scorer=compact.scorer,
                entries=entries,
                content=(),
            )
        else:
            entries = self._versions.entries(own_version)
            self._register(prepared, entries)
        register_model(self._writer, model, (spec.system, spec.prompt))
        run = replace(run, scores=list(run.scores))  # Built once, as they are read several times.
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

    def _register(self, prepared: _PreparedRun, entries: tuple[ItemEntry, ...]) -> None:
        key = prepared.benchmark, prepared.version.hash
        if not is_registered(self._writer, *key):
            record_texts(self._writer, prepared.version.texts)
            scorer = prepared.run.scorer
            register_version(
                self._writer, *key, prompt=None, scorer=scorer, entries=entries, content=()
            )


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
    if not run.answers:
        return sha256(dumps(content).encode()).hexdigest()[:12]
    # The list of answers is the last element of `content`, but is hashed one answer at a time.
    digest, separator = sha256(f"{dumps(content)[:-1]}, [".encode()), ""
    for key in sorted(run.answers):
        if response := run.answers[key].response:
            digest.update(f"{separator}{dumps((key, response.text))}".encode())
            separator = ", "
    digest.update(b"]]")
    return digest.hexdigest()[:12]
