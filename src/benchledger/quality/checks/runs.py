"""Checks a version's stored runs: difficulty, spread, reproducibility, truncation and dominance.

Most checks read the latest complete run of each model version. Difficulty and spread matter where a
benchmark ranks models. One that guards a product may rightly score 95%.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from shlex import quote
from statistics import fmean
from typing import Any

import numpy as np

from benchledger.domain.audits import Calibration, Measurement
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.runs import Result, Run, is_answered, latest_by_model_version
from benchledger.domain.thresholds import Expectation
from benchledger.quality.context import ITEMS_NAMED, AuditContext, RowMeasurement, skipped
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.extraction import ExtractorNeededError
from benchledger.sessions.model_session import score_without_judges
from benchledger.storage.results import read_responses, read_results, scores_by_item
from benchledger.storage.runs import first_run_arguments, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.texts import stored_hashes
from benchledger.storage.versions import list_versions

_RUNS_RESCORED = 5
_SAME_SCORE = Expectation(
    table="results",
    type="expect_column_pair_values_to_be_equal",
    arguments={"column_A": "score", "column_B": "score_again"},
)
_NOT_CUT_OFF = Expectation(
    table="results",
    type="expect_column_values_to_not_be_in_set",
    arguments={"column": "finish_reason", "value_set": ["length"]},
)

_LEAST_MODELS, _MOST_MODELS = 3, 30


def difficulty(context: AuditContext) -> Measurement:
    """Measure the score of the strongest model."""
    if not context.latest_runs:
        return skipped(
            "difficulty",
            f"No model has a complete run on this version. {how_to_run('one', context)}",
        )
    best = max(context.latest_runs, key=_score)
    finding = f"The strongest model is {_describe_run(best)}."
    return Measurement(name="difficulty", value=best.score, interval=best.interval, finding=finding)


def spread(context: AuditContext) -> Measurement:
    """Measure the strongest model's lead over the weakest."""
    if len(context.latest_runs) < 2:
        return skipped(
            "spread",
            "It takes complete runs of two model versions, and this version has "
            f"{len(context.latest_runs)}. {how_to_run('a stronger or weaker model', context)}",
        )
    weakest, *_, strongest = sorted(context.latest_runs, key=_score)
    gap = _score(strongest) - _score(weakest)
    finding = (
        f"{100 * gap:.1f} points separate {_describe_run(strongest)} from {_describe_run(weakest)}."
    )
    return Measurement(name="spread", value=gap, finding=finding)


def calibration_history(source: Reader, benchmark: str) -> tuple[Calibration, ...]:
    """List a benchmark's versions, oldest first, each with its strongest and weakest score."""
    runs = [run for run in list_runs(source, benchmark) if not run.trial]
    found = []
    for each in list_versions(source, benchmark):
        on_it = latest_by_model_version(
            [run for run in runs if run.benchmark_version == each.version]
        )
        scores = list(map(_score, on_it))
        found.append(
            Calibration(
                version=each.version,
                time=each.time,
                reason=each.reason,
                items=each.items,
                models=len(scores),
                strongest=max(scores, default=None),
                weakest=min(scores, default=None),
            )
        )
    return tuple(found)


def how_to_run(what: str, context: AuditContext) -> str:
    return f"Run {what}: benchledger run {quote(context.name)} --model MODEL"


def _score(run: Run) -> float:
    return run.score or 0.0


def _describe_run(run: Run) -> str:
    return f"{run.model} (version {short(run.model_version)}) at {run.score:.1%}"


def reproducible(context: AuditContext) -> Measurement:
    """Measure the share of recent results whose response is stored and gets the same score again.

    No extractor or paid function is asked again here, nor a judge: `judge_consistency` does that.
    """
    here = (run for run in context.runs if not run.imported or _was_scored_here(context, run))
    runs = [run for run in here if run.scored][-_RUNS_RESCORED:]
    if not runs:
        return skipped(
            "reproducible", f"No answers were scored here yet. {how_to_run('a model', context)}"
        )
    missing: list[str] = []
    changed: list[str] = []
    columns: dict[str, list[Any]] = defaultdict(list)
    for run in runs:
        results = [r for r in read_results(context.source, run.run) if r.score is not None]
        texts = [{r.answer, *filter(None, (r.passages, r.data))} for r in results]
        stored = stored_hashes(context.source, (each for hashes in texts for each in hashes))
        new_scores = _rescore(context, results)
        for result, hashes in zip(results, texts, strict=True):
            again = new_scores.get((result.item, result.repeat), result.score)
            if not all(each in stored for each in hashes):
                again = None
                missing.append(result.item)
            elif again != result.score:
                changed.append(result.item)
            row = {"run": run.run, "model": run.model, "item": result.item, "repeat": result.repeat}
            for name, value in (row | {"score": result.score, "score_again": again}).items():
                columns[name].append(value)
    checked = len(columns["run"])
    faults = {"Without their response": missing, "Scored differently now": changed}
    found = [
        f"{what}: {format_list(dict.fromkeys(ids), ITEMS_NAMED)}."
        for what, ids in faults.items()
        if ids
    ]
    rescored = _is_free(context.scorer)
    what = "have their response" + (", and get the same score again" if rescored else "")
    if rescored and context.scorer and context.scorer.judges:
        what += " unless the extractor was asked"
    if context.scorer and context.scorer.is_paid:
        what += ". They were not scored again, since the scorer costs money"
    if context.scorer and context.scorer.spec.environment:
        what = "have their trace, and the score that their episode ended with"
    reproduced = checked - len(missing) - len(changed)
    return RowMeasurement(
        name="reproducible",
        value=reproduced / checked,
        finding=" ".join(
            [
                f"{reproduced} of {checked} results in {format_count(len(runs), 'run')} {what}.",
                *found,
            ]
        ),
        items=tuple(dict.fromkeys(missing + changed)),
        expectation=_SAME_SCORE,
        columns=columns,
    )


def _was_scored_here(context: AuditContext, run: Run) -> bool:
    """Whether an imported run's scores are ours. Only then does its start name the log's rows."""
    return first_run_arguments(context.source, run.run) is not None


def truncation(context: AuditContext) -> Measurement:
    """Measure the share of answers that were cut off, for the model with the largest share."""
    latest = {run.model_version: run for run in context.runs if is_answered(run)}
    runs = [run for run in latest.values() if not run.imported or run.truncated]
    if not runs:
        return skipped(
            "truncation", f"No run says how its answers ended. {how_to_run('a model', context)}"
        )
    worst = max(runs, key=lambda run: run.truncated / run.scored)
    results = read_results(context.source, worst.run) if worst.truncated else []
    ids = tuple(dict.fromkeys(result.item for result in results if result.truncated))
    finding = (
        f"{worst.truncated} answers of {worst.model} are cut off: {format_list(ids, ITEMS_NAMED)}."
    )
    return RowMeasurement(
        name="truncation",
        value=min(1.0, worst.truncated / worst.scored),
        finding=finding if ids else "No answer is cut off.",
        items=ids,
        expectation=_NOT_CUT_OFF,
    )


def budget(context: AuditContext) -> Measurement:
    nothing = f"Nothing was run here yet. {how_to_run('a model', context)}"
    return stopped_by_budget(context.runs) or skipped("budget", nothing)


def stopped_by_budget(runs: Sequence[Run]) -> Measurement | None:
    """Measure the share of models whose last run a budget stopped. None if none was run here."""
    here = (run for run in runs if not run.imported or run.stop_reason or run.judge_cost_usd)
    latest = {run.model: run for run in here if run.status != "running"}
    if not latest:
        return None
    stopped = [
        f"{run.model} (run {run.run})" for run in latest.values() if run.stop_reason == "budget"
    ]
    finding = (
        f"Stopped by a budget: {format_list(stopped)}."
        if stopped
        else "No budget stopped a model's last run."
    )
    return Measurement(name="budget", value=len(stopped) / len(latest), finding=finding)


def _is_free(scorer: Scorer | None) -> bool:
    return scorer is not None and not (scorer.needs_judge or scorer.is_paid)


def _rescore(
    context: AuditContext, results: Sequence[Result]
) -> dict[tuple[str, int], float | None]:
    """Score each stored answer again, by item and repeat. The score is None if scoring fails."""
    if context.scorer is None or not _is_free(context.scorer):
        return {}
    answered = [
        (result, response)
        for result, response in zip(results, read_responses(context.source, results), strict=True)
        if response and result.item in context.items
    ]
    scores = score_without_judges(
        context.scorer, [(context.items[result.item], response) for result, response in answered]
    )
    return {
        (result.item, result.repeat): None if isinstance(score, ScoringError) else score.value
        for (result, _), score in zip(answered, scores, strict=True)
        if not isinstance(score, ExtractorNeededError)
    }


def dominance(context: AuditContext) -> Measurement:
    """Measure whether a few items dominate the score, or the differences between models.

    The value is the effective number of items by weight.
    """
    weights = {entry.id: entry.weight for entry in context.entries}
    sets: dict[str, dict[str, float]] = defaultdict(dict, {"the benchmark": weights})
    for entry in context.entries:
        if entry.category is not None:
            sets[f'"{entry.category}"'][entry.id] = entry.weight
    name, least_even = min(sets.items(), key=lambda each: effective_count(each[1]) / len(each[1]))
    by_weight = effective_count(least_even)
    parts = {"evenness": by_weight / len(least_even)}
    finding = f"By weight, the {len(least_even)} items of {name} count as {by_weight:.1f}."
    heavy = _heaviest(least_even)
    if variances := _variances(context, weights):
        parts["by_variance"] = count = effective_count(variances)
        finding += f" The differences between models rest on {count:.1f} items, in effect."
        heavy = heavy or _heaviest(variances)
    return Measurement(
        name="dominance",
        value=effective_count(weights),
        finding=f"{finding} Most on: {format_list(heavy, ITEMS_NAMED)}." if heavy else finding,
        parts=parts,
        items=heavy,
    )


def effective_count(shares: Mapping[str, float]) -> float:
    """Kish's effective sample size: how many equally weighted items these are worth."""
    return sum(shares.values()) ** 2 / sum(share**2 for share in shares.values())


def _heaviest(shares: Mapping[str, float]) -> tuple[str, ...]:
    """The ids of the items with more than twice the mean share, largest first."""
    limit = 2 * fmean(shares.values())
    heavy = [item for item, share in shares.items() if share > limit]
    return tuple(sorted(heavy, key=lambda item: -shares[item])[:ITEMS_NAMED])


def _variances(context: AuditContext, weights: Mapping[str, float]) -> dict[str, float]:
    """Each item's weighted variance across models. Empty unless there are models that differ."""
    runs = context.latest_runs[-_MOST_MODELS:]
    scores: dict[str, list[float]] = defaultdict(list)
    for run in runs if len(runs) >= _LEAST_MODELS else ():
        for item, repeats in scores_by_item(read_results(context.source, run.run)).items():
            scores[item].append(fmean(repeats))
    found = {item: weights[item] ** 2 * float(np.var(each)) for item, each in scores.items()}
    return found if any(found.values()) else {}
