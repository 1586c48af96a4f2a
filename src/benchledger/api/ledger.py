"""Defines `Ledger`, through which a program runs, gates and reads benchmarks."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchledger.api.calls import in_notebook, log, public
from benchledger.api.display import leaderboard_warnings
from benchledger.api.run_arguments import (
    BenchmarkArgument,
    ModelArgument,
    ScorerArgument,
    run_request,
)
from benchledger.api.values import (
    PublicAudit,
    PublicComparison,
    PublicDecision,
    PublicLeaderboard,
    PublicRun,
    PublicRuns,
    PublicTrend,
)
from benchledger.config.project import Project
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.runs import Run
from benchledger.services import gating, results, trends
from benchledger.services import runs as running
from benchledger.services.importing import import_files
from benchledger.services.run_notes import report_warnings

if TYPE_CHECKING:
    from pandas import DataFrame

_RunReference = str | Run
_Runs = _RunReference | Sequence[_RunReference]
_MetricLimits = Mapping[str, Mapping[str, float] | None]

LAMBDA = "lambda"
LAMBDA_ADVICE = (
    "Every lambda without a name has the same baseline, which may be another's. "
    'Give `ledger.run` one, such as name="bot".'
)


class Ledger:
    """A ledger, with the project file of the current folder. Get one from `benchledger.open`."""

    @public
    def __init__(self, location: str | PathLike[str] | None = None) -> None:
        project = Project.find(ledger=fspath(location) if location else None)
        self._folder, self._location, self._store = project.folder, project.ledger, project.open()

    @property
    def _project(self) -> Project:
        """The project as it is now. A notebook keeps a ledger open while its file is edited."""
        return Project.find(self._folder, self._location)

    @public
    def run(
        self,
        benchmark: BenchmarkArgument,
        *,
        model: ModelArgument,
        scorer: ScorerArgument | None = None,
        benchmark_name: str | None = None,
        columns: Mapping[str, str] | None = None,
        api_base: str | None = None,
        name: str | None = None,
        system: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        repeats: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        reuse: bool = False,
        trial: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> PublicRun:
        """Run a model on a benchmark, as `benchledger run` does. `name` is its `--as`."""
        request = run_request(
            benchmark,
            model,
            benchmark_settings={"name": benchmark_name, "scorer": scorer, "columns": columns},
            model_settings={
                "name": name,
                "api_base": api_base,
                "system": system,
                "parameters": dict(parameters or {}),
            },
            options={
                "repeats": repeats,
                "concurrency": concurrency,
                "budget_usd": budget_usd,
                "budget_tokens": budget_tokens,
                "reuse": reuse,
                "trial": trial,
                "tags": dict(tags or {}),
                "progress": in_notebook() or None,
            },
        )
        return _only_run(running.run(self._project, request, log))

    @public
    def resume(
        self,
        run: _RunReference,
        *,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> PublicRun:
        """Ask for what is missing or failed. A budget given here replaces the run's own."""
        options = {"budget_usd": budget_usd, "budget_tokens": budget_tokens}
        options["progress"] = in_notebook()
        return _only_run(running.resume(self._project, _reference(run), options=options))

    @public
    def rescore(
        self,
        run: _RunReference,
        *,
        to: str | PathLike[str] | None = None,
        scorer: ScorerArgument | None = None,
    ) -> PublicRun:
        """Score a run's stored answers under another benchmark version, as a new run."""
        given: dict[str, Any] = {"to": fspath(to) if to else None, "scorer": scorer}
        return _only_run(running.rescore(self._project, _reference(run), **given))

    @public
    def import_results(
        self,
        *files: str | PathLike[str],
        benchmark: str | None = None,
        name: str | None = None,
        metric: str | None = None,
        scale: str | float | None = None,
        scorer: "ScorerArgument | None" = None,
        columns: Mapping[str, str] | None = None,
        limit: int | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> PublicRuns:
        """Import results, or score logged answers with `scorer`. Returns the runs, oldest first.

        Notes on how the files were read are warnings of the logger `benchledger`.
        """
        paths = [Path(file) for file in files]
        imported = import_files(
            self._project,
            paths,
            benchmark,
            name,
            metric,
            scale,
            scorer=scorer,
            columns=columns,
            limit=limit,
            budget_usd=budget_usd,
            budget_tokens=budget_tokens,
            notify=lambda message, _: log(message),
        )
        for note in imported.notes:
            log(note)
        if imported.interrupted:
            raise KeyboardInterrupt
        if stop := imported.stop:
            if stop.needs_user:
                raise InputError(stop.message)
            log(f"{stop.message} To score the rest, make the same call again.")
        return PublicRuns(map(PublicRun._of, imported.runs))

    @public
    def runs(self, *, benchmark: str | None = None, model: str | None = None) -> PublicRuns:
        """List the runs of a benchmark and a model, or of all, oldest first."""
        return PublicRuns(map(PublicRun._of, results.list_runs(self._store, benchmark, model).runs))

    @public
    def results(self, *runs: _Runs) -> "DataFrame":
        """Return a row for each repeat of each item. An error or a pending result has no score."""
        from benchledger.services.result_tables import results_frame

        with self._store.reading() as snapshot:
            return results_frame(snapshot, _references(runs), log)

    @public
    def promote(self, *runs: _Runs, last: int | None = None, force: bool = False) -> None:
        """Make the runs, pooled, the baseline of their benchmark and model name.

        A run that `--limit` cut short is refused without `force`.
        """
        gating.promote(
            self._store, _references(runs), last=last, force=force, notify=lambda note, _: log(note)
        )

    @public
    def gate(
        self,
        *candidates: _Runs,
        baseline: _Runs | None = None,
        alpha: float | None = None,
        max_error_rate: float | None = None,
        tolerance: float | None = None,
        min_score: float | None = None,
        must_pass: str | Sequence[str] | None = None,
        max_growth: Mapping[str, float] | None = None,
        metrics: str | _MetricLimits | Sequence[str | _MetricLimits] | None = None,
        categories: bool | None = None,
        drift: bool | None = None,
        preference: str | Mapping[str, Any] | None = None,
        override: str | None = None,
    ) -> PublicDecision:
        """Decide whether the candidates are worse than `baseline`, or than the promoted ones.

        A key of the policy that is given replaces the project file's. `override` is a reason to
        let the release through, which is recorded.
        """
        __tracebackhide__ = True
        rules = {
            "alpha": alpha,
            "max_error_rate": max_error_rate,
            "tolerance": tolerance,
            "min_score": min_score,
            "must_pass": must_pass,
            "max_growth": max_growth,
            "metrics": metrics,
            "categories": categories,
            "drift": drift,
            "preference": preference,
        }
        runs = _references(candidates), _references([] if baseline is None else [baseline])
        decision = gating.gate(
            self._project, self._store, *runs, rules=rules, override=override, notify=log
        )
        if baseline is None and any(each.model == LAMBDA for each in decision.comparisons):
            log(LAMBDA_ADVICE)
        return self._conclude(decision)

    def _conclude(self, decision: Decision) -> PublicDecision:
        return PublicDecision._of(decision)

    @public
    def compare(
        self,
        baseline: _RunReference,
        candidate: _RunReference,
        *,
        metric: str | None = None,
        judge: str | Callable[..., Any] | None = None,
        rubric: str | Sequence[str] | Mapping[str, Any] | None = None,
        api_base: str | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> PublicComparison:
        """Set two runs side by side. With `metric`, the lost and gained items are its own.

        A `judge` chooses the better answer to each item, which gives the result a `preference`.
        It is a name, an id, or a callable that takes the prompt and returns "A", "B" or "tie". The
        arguments after it are the judge's.
        """
        pair = _reference(baseline), _reference(candidate)
        if judge is None:
            if any(each is not None for each in (rubric, api_base, budget_usd, budget_tokens)):
                raise InputError("A rubric, an address and a budget are a judge's. Add `judge`.")
            with self._store.reading() as snapshot:
                found = gating.compare_runs(self._project, snapshot, *pair, metric)
            return PublicComparison._of(found.sides)
        from benchledger.services.judging import compare_with_judge

        sides, _ = compare_with_judge(
            self._project,
            self._store,
            *pair,
            judge if callable(judge) else _name(judge, "judge"),
            metric=metric,
            rubric=rubric,
            access={"api_base": api_base},
            budget={"budget_usd": budget_usd, "budget_tokens": budget_tokens},
            notify=log,
        )
        for warning in sides.preference.warnings if sides.preference else ():
            log(warning)
        return PublicComparison._of(sides)

    @public
    def trend(
        self,
        benchmark: str,
        *,
        model: str | Sequence[str] | None = None,
        metric: str | None = None,
        category: str | None = None,
    ) -> PublicTrend:
        """Follow the score over time, or else `metric`, which may be a measure such as cost.

        With `category`, only its items count.
        """
        models = [model] if isinstance(model, str) else model or ()
        with self._store.reading() as snapshot:
            report = trends.report_trend(
                self._project, snapshot, _name(benchmark), models, metric, category
            )
        trend = PublicTrend._of_report(report)
        if trend.series == "score" and (breaks := [p.run for p in trend.points if p.line_break]):
            log(f"Scores before and after run {format_list(breaks)} are not comparable.")
        if trend.series != "score" and trend.not_compared:
            log(f"A step would be missed at run {format_list(trend.not_compared)}.")
        return trend

    @public
    def leaderboard(self, benchmark: str, *, metric: str | None = None) -> PublicLeaderboard:
        """Rank the latest run of each model by its score, or else by a metric or a measure."""
        with self._store.reading() as snapshot:
            board = trends.report_leaderboard(self._project, snapshot, _name(benchmark), metric)
        for warning in leaderboard_warnings(board):
            log(warning)
        return PublicLeaderboard._of(board)

    @public
    def audit(
        self,
        benchmark: str | PathLike[str],
        *,
        strict: bool = False,
        model: str | None = None,
        api_base: str | None = None,
        scorer: ScorerArgument | None = None,
        columns: Mapping[str, str] | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> PublicAudit:
        """Check a benchmark's scorer, items and difficulty, and record the audit.

        `model` is asked the questions without their context, to see whether they need it.
        """
        from benchledger.services import quality

        found = quality.audit(
            self._project,
            _name(benchmark),
            {"scorer": scorer, "columns": columns},
            strict=strict,
            model=None if model is None else _name(model, "model"),
            api_base=api_base,
            budget_usd=budget_usd,
            budget_tokens=budget_tokens,
            notify=log,
        )
        log(f"Data Docs: {found.data_docs}", "info")
        return PublicAudit._of(found.audit)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(location: str | PathLike[str] | None = None) -> Ledger:
    """Open a ledger, or start one. Without a location, it is the one that the commands use."""
    return Ledger(location)


@public
def score(
    scorer: ScorerArgument,
    *,
    answer: str,
    target: str | float | Sequence[str | Mapping[str, Any]] | Mapping[str, Any] = (),
    input: str = "",
) -> float:
    """Score one answer, from 0 to 1. `scorer` is a name, or a mapping as in benchledger.yaml.

    `input` is the question. A mapping as `target` stands for its JSON, as does a list of calls.
    """
    return running.score_answer(scorer, answer=answer, target=target, question=input)


def _only_run(result: running.RunsResult) -> PublicRun:
    """Return the one run. There is no exit code here, so an interrupt or a bad setting raises."""
    (report,) = result.reports
    if report.stop and report.stop.needs_user:
        raise InputError(report.stop.message)
    see, resume = 'ledger.results("{}")', 'ledger.resume("{}")'
    for each in report_warnings(
        report, see=see, resume=resume, budget="budget_usd or budget_tokens"
    ):
        log(each)
    if report.interrupted:
        raise KeyboardInterrupt
    return PublicRun._of(report.run)


def _references(given: Sequence[_Runs]) -> list[str]:
    """Return the references of runs, some of which may come in lists."""
    lists = (each if isinstance(each, list | tuple | set) else [each] for each in given)
    return [_reference(run) for runs in lists for run in runs]


def _reference(run: object) -> str:
    if not isinstance(run, str | Run):
        raise InputError(
            f"A run is given as a Run, as its id or as BENCHMARK:MODEL, and not as "
            f"{type(run).__name__}. `ledger.run` returns one, and `ledger.runs` lists them."
        )
    return run if isinstance(run, str) else run.run


def _name(given: object, kind: str = "benchmark") -> str:
    if not isinstance(given, str | PathLike):
        raise InputError(f"Give the {kind} by its name here, and not as {type(given).__name__}.")
    return str(fspath(given))
