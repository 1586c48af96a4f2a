"""Whether the stored runs of a version can be relied on."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.runs import Result, Run
from benchledger.domain.thresholds import Expectation
from benchledger.quality.calibration import how_to_run
from benchledger.quality.subject import ITEMS_NAMED, AuditContext, RowMeasurement, skipped
from benchledger.scoring.base import ScoringError
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.texts import stored_hashes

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


def reproducible(subject: AuditContext) -> Measurement:
    """Of the newest runs. A judge is not asked again here: `judge_consistency` does that."""
    runs = [run for run in subject.runs if run.scored and not run.imported][-_RUNS_RESCORED:]
    if not runs:
        return skipped(
            "reproducible", f"No answers were scored here yet. {how_to_run('a model', subject)}"
        )
    missing: list[str] = []
    changed: list[str] = []
    columns: dict[str, list[Any]] = defaultdict(list)
    for run in runs:
        results = [r for r in read_results(subject.source, run.run) if r.score is not None]
        stored = stored_hashes(subject.source, (result.answer for result in results))
        new_scores = _scored_again(subject, results)
        for result in results:
            again = new_scores.get((result.item, result.repeat), result.score)
            if result.answer not in stored:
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
    rescored = subject.scorer is not None and not subject.scorer.judges
    what = "have their response" + (", and get the same score again" if rescored else "")
    if subject.scorer and subject.scorer.spec.environment:
        what = "have their trace, and the score that their episode ended with"
    sound = checked - len(missing) - len(changed)
    return RowMeasurement(
        name="reproducible",
        value=sound / checked,
        finding=" ".join([f"{sound} of {checked} results in {len(runs)} runs {what}.", *found]),
        items=tuple(dict.fromkeys(missing + changed)),
        expectation=_SAME_SCORE,
        columns=columns,
    )


def truncation(subject: AuditContext) -> Measurement:
    runs = [run for run in subject.standings if not run.imported or run.truncated]
    if not runs:
        return skipped(
            "truncation", f"No run says how its answers ended. {how_to_run('a model', subject)}"
        )
    worst = max(runs, key=lambda run: run.truncated / run.scored)
    results = read_results(subject.source, worst.run) if worst.truncated else []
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


def budget(subject: AuditContext) -> Measurement:
    nothing = f"Nothing was run here yet. {how_to_run('a model', subject)}"
    return stopped_by_budget(subject.runs) or skipped("budget", nothing)


def stopped_by_budget(runs: Sequence[Run]) -> Measurement | None:
    """The share of models whose last run a budget stopped. None if nothing was run here."""
    latest = {run.model: run for run in runs if not run.imported and run.status != "running"}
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


def _scored_again(
    subject: AuditContext, results: Sequence[Result]
) -> dict[tuple[str, int], float | None]:
    """The score that each stored answer gets today, by item and repeat. None if scoring fails."""
    if subject.scorer is None or subject.scorer.judges:
        return {}
    answered = [
        (result, response)
        for result, response in zip(results, read_responses(subject.source, results), strict=True)
        if response and result.item in subject.items
    ]
    scores = subject.grade(
        [(subject.items[result.item], response) for result, response in answered]
    )
    return {
        (result.item, result.repeat): None if isinstance(score, ScoringError) else score.value
        for (result, _), score in zip(answered, scores, strict=True)
    }
