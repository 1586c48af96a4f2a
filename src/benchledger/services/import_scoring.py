"""Scores the answers in logs and tables, and stores them as runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.scorers import reference_columns, scorer_builder
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, MissingLedgerError, format_count, format_list
from benchledger.domain.items import Item
from benchledger.domain.measures import dollars
from benchledger.domain.responses import Response
from benchledger.domain.runs import Run, RunHeader
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.domain.values import drop_none, validate_as, validate_benchmark_name
from benchledger.formats.datasets import dataset_name
from benchledger.gating.policy import configured_policy
from benchledger.importing.dataset_answers import with_dataset_items
from benchledger.importing.days import DayOptions, DayPlan, plan_days
from benchledger.importing.importers import refuse_tool_logs
from benchledger.importing.logged_answers import LoggedAnswer, read_logged_answers, short_hash
from benchledger.importing.recording import record_day
from benchledger.importing.stored_days import read_stored_days
from benchledger.llm.base import StopReason
from benchledger.llm.budget import require_prices
from benchledger.llm.catalog import model_warnings
from benchledger.llm.event_loop import wait_for
from benchledger.quality.run_warnings import run_warnings
from benchledger.running.controls import require_controls
from benchledger.running.estimates import ScoringEstimate as ScoringEstimate
from benchledger.running.estimates import estimate_scoring
from benchledger.running.executor import pending_samples
from benchledger.running.job import RunOptions, ScoringJob
from benchledger.running.runner import RunResult, acquire_run_lease
from benchledger.running.stored_answers import ScoringQueue
from benchledger.scoring.base import Scorer
from benchledger.scoring.grading import open_judges
from benchledger.scoring.item_rules import primary_scorer
from benchledger.scoring.registry import load_scorer, scorer_settings
from benchledger.services.outcomes import Notify, Outcome, ignore
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, Store, Writer
from benchledger.storage.texts import read_texts
from benchledger.storage.usage import spent
from benchledger.storage.versions import read_entries, read_items

_WITHOUT_TARGETS = (
    "Name the column of expected answers with --column target=COLUMN. Or choose a scorer that "
    "needs none: judge with a `rubric`, grounded, json with a `schema`, or a python: function that "
    "takes no target."
)


@dataclass(frozen=True, kw_only=True)
class ScoringRequest:
    """Which answers to score. A setting that is not None overrides the project file."""

    paths: Sequence[Path]
    benchmark: str | None = None
    name: str | None = None
    scorer: Any = None
    columns: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    budget_usd: float | None = None
    budget_tokens: int | None = None
    progress: bool = False


class ScoredImport(NamedTuple):
    runs: list[Run]
    new: int
    notes: list[str]
    outcome: Outcome
    stop: StopReason | None


@dataclass(frozen=True)
class _Work:
    """What an import is to do, checked before anything is stored or spent."""

    plan: DayPlan
    jobs: list[tuple[ScoringJob, RunHeader]]
    """The new runs and the stored ones that are unfinished, newest first."""
    unscored: dict[str, list[tuple[Item, Response]]]
    """By run id."""
    finished: list[Run]
    seen: set[str]
    """The ids of the benchmark's imported runs when the plan was made."""
    benchmark: str
    scorer: Scorer
    cap: BudgetLimit


def score_files(project: Project, request: ScoringRequest, notify: Notify = ignore) -> ScoredImport:
    """Store the files' answers as runs, all or none, and then score them within the budget."""
    work = _prepare(project, request, notify, dry_run=False)
    results, used = wait_for(_store_and_score(project, work)) if work.jobs else ([], Usage())
    stop = next((result.stop for result in results if result.stop), None)
    runs = sorted([*work.finished, *(result.run for result in results)], key=lambda r: r.time)
    limit = configured_policy(project, work.benchmark).max_error_rate
    with project.open() as store:
        failures = {run.run: _scorer_failures(store, run) for run in runs}
        warnings = [
            *_error_warnings(runs, failures),
            *(run_warnings(store, results[0].run) if results else ()),
        ]
    if any(used):
        cost = f" and {dollars(used.usd)}" if used.usd else ""
        warnings.append(f"Scoring took {format_count(used.tokens, 'token')}{cost}.")
    # A logged error is a fact about the application. Only the scorer's leave the work undone.
    is_short = any(len(failures[run.run]) > limit * run.items for run in runs)
    is_empty = not any(run.scored for run in runs)
    outcome: Outcome = "incomplete" if stop or is_short or is_empty else "done"
    outcome = "bad_input" if stop and stop.needs_user else outcome
    return ScoredImport(runs, len(work.plan.new), warnings, outcome, stop)


def estimate_files(
    project: Project, request: ScoringRequest, notify: Notify = ignore
) -> list[ScoringEstimate]:
    """Estimate what scoring the files' answers would take, oldest run first, and store nothing."""
    work = _prepare(project, request, notify, dry_run=True)
    if work.scorer.is_paid:
        notify("The estimate leaves out the paid scorer, which is called for each answer.", "info")
    return [estimate_scoring(job, run, work.unscored[run.run]) for job, run in work.jobs[::-1]]


def _benchmark_name(request: ScoringRequest) -> str:
    return validate_benchmark_name(request.benchmark or dataset_name(request.paths[0].absolute()))


def _prepare(project: Project, request: ScoringRequest, notify: Notify, *, dry_run: bool) -> _Work:
    refuse_tool_logs(request.paths)
    name = _benchmark_name(request)
    if not request.benchmark and len({dataset_name(path) for path in request.paths}) > 1:
        notify(f"All the files count for {name}. To name it otherwise: --benchmark NAME", "info")
    settings, is_for_logs = _settings(project, name, request)
    read = _read_traffic if is_for_logs else _read_answers_to_dataset
    benchmark, answers = read(project, name, settings, request, notify)
    scorer = load_scorer(benchmark.scorer, project.folder)
    judges = [judge for judge, _ in scorer.judges]
    require_prices(settings, judges)
    options = DayOptions(
        benchmark=benchmark,
        name=request.name,
        limit=settings.limit if is_for_logs else request.limit,
        files=short_hash(sorted(path.name for path in request.paths)),
        columns=short_hash(sorted((settings.columns if is_for_logs else request.columns).items())),
        reads_notes=scorer.reads_notes,
    )
    with _ledger_if_any(project) as store:
        plan = plan_days(answers, read_stored_days(store, name) if store else [], options)
        runs = list_runs(store, name, with_replaced=True) if store else []
        _refuse_mixing(plan, runs)
        unfinished = [each.run for each in plan.known if each.run.status != "complete"]
        resumed = [(run, *_unfinished(store, run, benchmark)) for run in unfinished if store]
    if answered := [row for day in plan.new for row in day.rows if row.response]:
        _require_scorable(scorer, answered)
    for note in dict.fromkeys(plan.notes):
        notify(note, "info")
    todo = [(day.header, day.benchmark, day.unscored) for day in plan.new] + resumed
    todo.sort(key=lambda each: each[0].time, reverse=True)
    run_options = RunOptions(progress=request.progress)
    jobs = [(ScoringJob(benchmark=b, scorer=scorer, options=run_options), h) for h, b, _ in todo]
    for warning in model_warnings(judge.spec for judge in judges):
        notify(f"Warning. {warning}", "warning")
    if any(unscored for *_, unscored in todo):
        # Days are alike, and a user's function may be slow, so the fullest stands for them all.
        fullest = max((b for _, b, unscored in todo if unscored), key=lambda b: len(b.items))
        items = tuple(item for item in fullest.items if not scorer.validate_item(item))
        tried = replace(jobs[0][0], benchmark=replace(benchmark, items=items))
        for warning in require_controls(project, tried, remember=not dry_run):
            notify(f"Warning, {warning}", "warning")
    return _Work(
        plan,
        jobs,
        unscored={header.run: unscored for header, _, unscored in todo},
        finished=[each.run for each in plan.known if each.run.status == "complete"],
        seen={run.run for run in runs if run.imported},
        benchmark=name,
        scorer=scorer,
        cap=settings,
    )


def _settings(
    project: Project, name: str, request: ScoringRequest
) -> tuple[BenchmarkSettings, bool]:
    """Return the benchmark's settings under the request's, and whether it has no fixed items."""
    own = project.settings.benchmarks.get(name)
    files = {path.resolve() for path in request.paths}
    is_dataset = bool(own and own.dataset and (project.folder / own.dataset).resolve() in files)
    is_for_logs = not own or (own.models == [] and not own.stored) or is_dataset
    given: dict[str, Any] = own.model_dump(exclude_unset=True) if own else {"dataset": ""}
    if is_for_logs:
        given["columns"] = given.get("columns", {}) | dict(request.columns)
    overrides = {key: getattr(request, key) for key in ("limit", "budget_usd", "budget_tokens")}
    given |= drop_none(overrides | {"scorer": scorer_settings(request.scorer, project.folder)})
    return validate_as(BenchmarkSettings, given, f"The benchmark {name}"), is_for_logs


def _read_traffic(
    project: Project,
    name: str,
    settings: BenchmarkSettings,
    request: ScoringRequest,
    notify: Notify,
) -> tuple[Benchmark, list[LoggedAnswer]]:
    """Read answers that bring their own items. The benchmark that is returned has none."""
    if not settings.scorer:
        raise InputError(
            f"Say how to score the answers, with --scorer or as the `scorer` of {name} in "
            f"{PROJECT_FILE}. --column, --limit, --dry-run and the budgets apply only to scoring."
        )
    scorer = scorer_builder(project).build(settings.scorer)
    needs = scorer.dataset_needs
    if settings.environment or (needs and needs.columns):
        raise InputError(_needs_dataset(name))
    references = reference_columns(settings, [scorer])
    listed = {"references": references, "model_variables": settings.variables}
    answers, notes = read_logged_answers(request.paths, settings.columns, listed)
    if name in project.settings.benchmarks and settings.models != [] and project.settings.models:
        notes.append(f"`nightly` would take the log for a dataset. Give {name} `models: []`.")
    for note in notes:
        notify(note, "info")
    for at, row in enumerate(answers):
        item = needs.prepare(row.item) if needs else row.item
        answers[at] = replace(row, item=item.with_constraints(settings.constraints))
    spec = scorer.for_items([row.item for row in answers]).spec
    return Benchmark(name, (), spec, reason=settings.reason), answers


def _read_answers_to_dataset(
    project: Project,
    name: str,
    settings: BenchmarkSettings,
    request: ScoringRequest,
    notify: Notify,
) -> tuple[Benchmark, list[LoggedAnswer]]:
    benchmark = resolve_benchmark(project, name, scorer=request.scorer)
    if benchmark.scorer.environment:
        raise InputError(_needs_dataset(name))
    answers, notes = read_logged_answers(request.paths, request.columns, {})
    answers = with_dataset_items(answers, benchmark)
    source = settings.dataset or settings.stored or f"the suite {settings.suite}"
    for note in (*notes, f"The rows answer items of {name}, whose targets come from {source}."):
        notify(note, "info")
    return benchmark, answers


def _needs_dataset(name: str) -> str:
    return (
        f"The scorer of {name} needs a database or an environment, which a log does not have. "
        "Choose another --scorer and --benchmark."
    )


def _require_scorable(scorer: Scorer, answers: Sequence[LoggedAnswer]) -> None:
    """Raise `InputError` if the scorer lacks what it needs, such as a target for every row."""
    primary = primary_scorer(scorer)
    name = primary.spec.rule.name
    if flawed := [(row, why) for row in answers if (why := scorer.validate_item(row.item))]:
        row, why = flawed[0]
        others = f" and {len(flawed) - 1:,} more of {len(answers):,} rows" * (len(flawed) > 1)
        advice = "Mend the row, or choose another scorer." if row.item.target else _WITHOUT_TARGETS
        raise InputError(
            f"The {name} scorer cannot score {row.place}{others}: {why.rstrip('.')}. {advice}"
        )
    if primary.needs_target and not any(row.item.target or row.item.rubric for row in answers):
        raise InputError(f"The {name} scorer needs targets, and no row has one. {_WITHOUT_TARGETS}")
    reads_passages = primary.traits.checks_claims or primary.traits.checks_retrieval
    found = (row.item.context or (row.response and row.response.passages) for row in answers)
    if reads_passages and all(each is None for each in found):
        raise InputError(
            f"The {name} scorer needs the passages that were retrieved, and no row has any. Name "
            "their column with --column context=COLUMN."
        )


@contextmanager
def _ledger_if_any(project: Project) -> Iterator[Store | None]:
    store = None
    with suppress(MissingLedgerError):
        store = project.open(create=False)
    try:
        yield store
    finally:
        if store:
            store.close()


def _refuse_mixing(plan: DayPlan, runs: Sequence[Run]) -> None:
    """Keep traffic out of the trend of a dataset that models are run on."""
    live = [run for run in runs if not (run.imported or run.derived_from or run.trial)]
    is_new = not any(run.sampled for run in runs)
    if live and is_new and any(day.header.sampled for day in plan.new):
        raise InputError(
            f"{live[0].benchmark} has runs on fixed questions, such as {live[-1].run}, and these "
            "answers are to others. Import them under another name: --benchmark NAME"
        )


def _unfinished(
    source: Reader, run: Run, like: Benchmark
) -> tuple[Benchmark, list[tuple[Item, Response]]]:
    """Read a stored run's benchmark, and its answers that have no score yet."""
    items = read_items(source, read_entries(source, run.benchmark, run.benchmark_version))
    samples = pending_samples(source, read_results(source, run.run), list(items.values()), 1)
    unscored = [(sample.item, sample.response) for sample in samples if sample.response]
    return replace(like, items=tuple(items.values())), unscored


async def _store_and_score(project: Project, work: _Work) -> tuple[list[RunResult], Usage]:
    """Return the runs as they then stand, and what this command spent on them."""
    async with open_judges(work.scorer):
        with project.open() as store:
            with store.writing() as writer:
                _store(writer, work)
            before = _spent(store, work)
            results = await ScoringQueue(store, work.cap).score(work.jobs)
            return results, _spent(store, work).minus(before)


def _spent(source: Reader, work: _Work) -> Usage:
    return reduce(Usage.plus, (spent(source, header.run) for _, header in work.jobs))


def _store(writer: Writer, work: _Work) -> None:
    runs = list_runs(writer, work.benchmark, with_replaced=True)
    if {run.run for run in runs if run.imported} != work.seen:
        raise InputError(
            f"Another import into {work.benchmark} began meanwhile, so nothing was stored. Give "
            "the command again when it has ended."
        )
    for day in work.plan.new:
        if day.header.replaces:  # It must not be replaced while another process pays for it.
            acquire_run_lease(writer, day.header.replaces).release(writer)
        record_day(writer, day)


def _scorer_failures(source: Reader, run: Run) -> list[str]:
    """Return the message of each answer that the scorer failed on."""
    results = read_results(source, run.run) if run.errors else []
    failed = [result for result in results if result.error_kind == "scorer"]
    texts = read_texts(source, (result.error for result in failed))
    return [f"item {result.item}: {texts.get(result.error, 'redacted')}" for result in failed]


def _error_warnings(runs: Sequence[Run], failures: Mapping[str, list[str]]) -> Iterator[str]:
    failed = [message for messages in failures.values() for message in messages]
    if logged := sum(run.errors for run in runs) - len(failed):
        yield (
            f"The log has no answer in {format_count(logged, 'row')}. Those count as errors, and "
            "are left out of the score."
        )
    if failed:
        which = [run for run, messages in failures.items() if messages]
        yield f"The scorer failed on {format_count(len(failed), 'answer')}, such as {failed[-1]}"
        yield f"To try them again: benchledger resume RUN, for {format_list(which)}"
