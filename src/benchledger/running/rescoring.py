"""Scores a run's stored answers under another benchmark version, as a run of their own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from benchledger.config.benchmarks import apply_overrides, resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.events import AttemptFailed, RunResumed, RunStarted
from benchledger.domain.hashing import text_hash
from benchledger.domain.runs import Result, Run, RunHeader, latest_by_model_version
from benchledger.domain.values import drop_none, validate_as
from benchledger.llm.budget import require_prices
from benchledger.llm.event_loop import wait_for
from benchledger.queries.rescoring import earlier_revisions, results_for_entries
from benchledger.running.job import RunOptions, ScoringJob, load_checked_scorer
from benchledger.running.runner import RunContext, RunResult, acquire_run_lease, execute_run
from benchledger.scoring.grading import open_judges
from benchledger.scoring.registry import scorer_settings, traits_of
from benchledger.storage.results import add_response, read_responses, read_results
from benchledger.storage.runs import find_run, get_run, list_runs
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.versions import get_version, read_benchmark, register_benchmark

_MOST_CARRIED = 30


def rescore(
    project: Project,
    reference: str,
    *,
    to: str | None = None,
    scorer: Any = None,
    options: Mapping[str, Any] | None = None,
) -> RunResult:
    """Score a complete run's answers again, as a derived run that keeps the original's date.

    Without `to` or `scorer`, the target is the run's benchmark as it is now. Answers are matched to
    items by request, so ids and targets may change, but the prompt may not. Items that the original
    was never asked stay `pending`, even though the new run is complete.
    """
    with project.open(create=False) as store:
        chosen = find_run(store, reference)
        original = find_run(store, chosen.derived_from) if chosen.derived_from else chosen
        target = _resolve_target(
            project, store, chosen, to, scorer_settings(scorer, project.folder)
        )
        series = list_runs(store, target.name, original.model, with_replaced=True)
        last = [original, *(run for run in series if run.derived_from == original.run)][-1]
        if _is_on_version(original, target) and last is original:
            raise InputError(
                f"Run {original.run} was scored with this very version of {target.name}. Name "
                "another scorer with --scorer, or another version or dataset with --to."
            )
        results = _reusable_results(store, original, target)
        header = _derived_header(original, target, results)
        known = get_run(store, header.run)
        if known and known.run != last.run:
            # The last rescoring is the one that stands, so going back to a version makes a run too.
            header = header.model_copy(update={"run": text_hash(header.run + last.run)[:12]})
            known = last if _is_on_version(last, target) else None
        if known:
            return score_again(project, store, known, target, drop_none(options))
        work = _prepare_scoring(
            project, target, drop_none(options), results if original.imported else ()
        )
        batch = _copy_answers(store, original, header, results)
        return wait_for(_score(store, work, header, batch))


def rescore_after_upgrade(project: Project, store: Store, target: Benchmark) -> list[Run]:
    """Rescore, where that is free, the models that ran only under the scorer's earlier revisions.

    Each model version's latest run is rescored, of the last `_MOST_CARRIED` model versions.
    """
    earlier = earlier_revisions(store, target.name, target.entries, target.prompt, target.scorer)
    if not earlier or traits_of(target.scorer).asks_judges:
        return []
    work = _prepare_scoring(project, target, {})
    runs = [run for run in list_runs(store, target.name) if not run.trial]
    present = {run.model_version for run in runs if run.benchmark_version == target.version}
    old = latest_by_model_version([run for run in runs if run.benchmark_version in earlier])
    rescored = []
    for run in () if work.scorer.judges or work.scorer.is_paid else old[-_MOST_CARRIED:]:
        if run.model_version not in present:
            original = find_run(store, run.original)
            with suppress(InputError):  # It may hold no answers, as after a redaction.
                results = _reusable_results(store, original, target)
                header = _derived_header(original, target, results)
                batch = _copy_answers(store, original, header, results)
                rescored.append(wait_for(_score(store, work, header, batch)).run)
    return rescored


def score_again(
    project: Project, store: Store, run: Run, benchmark: Benchmark, options: Mapping[str, Any]
) -> RunResult:
    """Score those answers of a rescored or imported run that have no score yet."""
    results = read_results(store, run.run)
    if run.status == "complete" and all(r.score is not None for r in results if r.answer):
        return RunResult(run, None)
    work = _prepare_scoring(project, benchmark, options, results)
    batch = Batch()
    batch.add(RunResumed(run=run.run))
    return wait_for(_score(store, work, run, batch))


async def _score(store: Store, work: ScoringJob, header: RunHeader, opening: Batch) -> RunResult:
    async with open_judges(work.scorer):
        with store.writing() as writer:
            lease = acquire_run_lease(writer, header.run)
            register_benchmark(writer, work.benchmark)
            writer.write(opening)
        return await execute_run(store, work, header, lease, RunContext())


def _prepare_scoring(
    project: Project,
    benchmark: Benchmark,
    options: Mapping[str, Any],
    results: Sequence[Result] = (),
) -> ScoringJob:
    """Load the scorer. An item that has no answer among `results` may lack what it needs."""
    chosen = validate_as(RunOptions, options, "The run")
    unanswered = {r.item for r in results} - {r.item for r in results if r.answer}
    items = tuple(item for item in benchmark.items if item.id not in unanswered)
    scorer = load_checked_scorer(project, replace(benchmark, items=items))
    require_prices(chosen, [judge for judge, _ in scorer.judges])
    return ScoringJob(benchmark=benchmark, scorer=scorer, options=chosen)


def _resolve_target(
    project: Project, source: Reader, run: Run, to: str | None, scorer: Any
) -> Benchmark:
    if run.sampled and not (to or scorer):  # The benchmark's latest version is another day's.
        settings = project.settings.benchmarks.get(run.benchmark)
        if not (scorer := settings and settings.scorer):
            raise InputError(f"Run {run.run} is a sample of traffic. Name a scorer with --scorer.")
    if to or not scorer:
        return resolve_benchmark(project, to or run.benchmark, scorer=scorer)
    version = get_version(source, run.benchmark, run.benchmark_version)
    return apply_overrides(project, read_benchmark(source, version), {"scorer": scorer})


def _is_on_version(run: Run, target: Benchmark) -> bool:
    return (run.benchmark, run.benchmark_version) == (target.name, target.version)


def _reusable_results(source: Reader, run: Run, target: Benchmark) -> list[Result]:
    """Return the run's results that answer the target's items, or raise `InputError`."""
    if run.status != "complete":
        raise InputError(f"Run {run.run} is not complete. First: benchledger resume {run.run}")
    setting = get_version(source, run.benchmark, run.benchmark_version).prompt_context
    if setting.environment != target.prompt_context.environment:
        raise InputError(
            f"{target.name} has another environment or step limit than run {run.run} had, so its "
            "episodes could have gone otherwise. Run the model on it instead."
        )
    if setting.prompt != target.prompt:
        raise InputError(
            f"{target.name} frames its questions with another prompt than run {run.run} did, so "
            "the stored answers are not answers to it. Run the model on it instead."
        )
    results = results_for_entries(source, run, target.entries)
    if not any(result.answer for result in results):
        raise InputError(
            f"Run {run.run} has no stored answer to any question of {target.name}. Run the model "
            "on it instead."
        )
    return results


def _derived_header(original: Run, target: Benchmark, results: list[Result]) -> RunHeader:
    """Make the derived run's header. Its id is a content hash, so rescoring twice adds nothing."""
    answers = sum(result.answer is not None for result in results)
    kept = {name: getattr(original, name) for name in RunHeader.model_fields}
    changed = {
        "run": text_hash(f"{original.run} {answers} {target.version} {target.name}")[:12],
        "benchmark": target.name,
        "benchmark_version": target.version,
        "derived_from": original.run,
        "imported": False,
        "replaces": None,
        "night": None,
    }
    return RunHeader(**kept | changed)


def _copy_answers(source: Reader, original: Run, header: RunHeader, results: list[Result]) -> Batch:
    """Make the events that start the derived run: a copy of each answer, or else a failure."""
    batch = Batch()
    batch.add(RunStarted(header=header))
    for result, response in zip(results, read_responses(source, results), strict=True):
        if response:
            origin, reused = result.origin or original.run, bool(result.reused)
            add_response(batch, header.run, *result[:2], response, origin, reused=reused)
        else:
            batch.add(
                AttemptFailed(
                    run=header.run,
                    item=result.item,
                    repeat=result.repeat,
                    attempt=1,
                    kind="missing",
                    message=batch.text(f"Run {original.run} holds no answer to this item."),
                    final=True,
                )
            )
    return batch
