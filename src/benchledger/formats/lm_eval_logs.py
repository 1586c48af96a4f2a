"""Results of lm-eval (EleutherAI's evaluation harness), as a run for each task."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.imports import ImportedRun, ImportedSetup
from benchledger.formats.lm_eval_files import Evaluation, TaskFile, time_in_name
from benchledger.formats.lm_eval_samples import Json, gather, rows_by_metric
from benchledger.formats.metrics import Reading, choice_notes, foreign_scorer
from benchledger.formats.tool_runs import RunBuilder, benchmark_name, one_line, reading_at
from benchledger.formats.tool_settings import as_text, generation_settings, without_keys

_PROMPT_PARTS = ("description", "doc_to_text", "doc_to_choice", "gen_prefix")


def read_evaluation(evaluation: Evaluation, reading: Reading) -> list[ImportedRun]:
    tasks = sorted(evaluation.tasks, key=lambda each: each.task)
    with reading_at(evaluation.path):
        return [
            _run(evaluation, together, reading)
            for together in ([tasks] if reading.one_benchmark else [[task] for task in tasks])
        ]


def _run(evaluation: Evaluation, tasks: list[TaskFile], reading: Reading) -> ImportedRun:
    summary, results = evaluation.summary, RunBuilder()
    notes, scoring = list(_absences(evaluation)), {}
    for task in tasks:
        metric, remarks = _add(results, summary, task, reading, alone=len(tasks) == 1)
        scoring[metric] = _metric_settings(_config(summary, task), metric)
        notes += remarks
    date = summary.get("date")
    return results.run(
        evaluation.path,
        benchmark_name(tasks[0].task),
        one_line(without_keys(_model(summary))),
        datetime.fromtimestamp(date, UTC) if date else time_in_name(evaluation.path),
        scorer=foreign_scorer(
            "lm-eval", "+".join(scoring), scoring if len(scoring) > 1 else scoring[metric]
        ),
        setup=_setup(summary, tasks),
        notes=tuple(notes),
    )


def _add(
    results: RunBuilder, summary: Json, task: TaskFile, reading: Reading, *, alone: bool
) -> tuple[str, list[str]]:
    """Gather a task's results. Returns its metric, and notes."""
    filters = [each["name"] for each in _config(summary, task).get("filter_list") or ()]
    rows = rows_by_metric(task.path, task.rows, filters)
    if not rows:
        raise InputError(f"{task.path} has no scores. Run lm-eval without --predict_only.")
    reported = summary.get("results", {}).get(task.task, {})
    # Metrics of a whole corpus, such as BLEU, have a list in each row and no score.
    metrics = sorted(
        {name: None for name in reported if name in rows} | rows,
        key=lambda name: isinstance(rows[name][0][1].get(name.partition(",")[0]), list),
    )
    metric = reading.choose(task.path, metrics)
    name, chosen = metric.partition(",")[0], rows[metric]
    gather(results, task.path, chosen, name, reading.scale, None if alone else task.task)
    notes = choice_notes(metric, metrics)
    cause = "it does not take the plain mean of this metric"
    expected = summary.get("n-samples", {}).get(task.task, {}).get("effective", 0)
    documents = len({str(row["doc_id"]) for _, row in task.rows})
    if len(chosen) < documents:
        notes.append(f"Only {len(chosen):,} of {documents:,} documents have {one_line(metric)}.")
    if documents < expected:
        cause = "its figure covers all documents"
        notes.append(
            f"The samples file of {task.task} is cut short: it has {documents:,} of "
            f"{expected:,} documents, and only those are imported."
        )
    if alone:
        notes += results.disagreement("lm-eval", reported.get(metric), reading.scale, cause)
    return metric, notes


def _absences(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.summary:
        yield "No results file was found, so the model is unknown. Name it with --as."
    present = {each.task for each in evaluation.tasks}
    if absent := [task for task in evaluation.summary.get("configs", ()) if task not in present]:
        yield f"Left out, as no samples file was named or found: {format_list(map(one_line, absent))}."


def _config(summary: Json, task: TaskFile) -> Json:
    return dict(summary.get("configs", {}).get(task.task, {}))


def _metric_settings(config: Json, metric: str) -> Json:
    name, _, its_filter = metric.partition(",")
    settings: Json = {}
    for each in config.get("metric_list") or ():
        if each.get("metric") == name:
            settings |= each
    for each in config.get("filter_list") or ():
        if each["name"] == its_filter:
            settings["filter"] = each.get("filter")
    return {
        k: v for k, v in settings.items() if k not in ("metric", "aggregation", "higher_is_better")
    }


def _arguments(given: Any) -> Json:
    """Older releases write `name=value,name=value`."""
    if isinstance(given, str):
        return {k.strip(): v for k, _, v in (pair.partition("=") for pair in given.split(","))}
    return dict(given or {})


def _model(summary: Json) -> Any:
    config = summary.get("config", {})
    arguments = _arguments(config.get("model_args"))
    names = summary.get("model_name"), arguments.get("pretrained"), arguments.get("model")
    return next(filter(None, names), config.get("model") or "unknown")


def _setup(summary: Json, tasks: list[TaskFile]) -> ImportedSetup:
    config, configs = summary.get("config", {}), [_config(summary, task) for task in tasks]
    prompts = [{part: each[part] for part in _PROMPT_PARTS if each.get(part)} for each in configs]
    return ImportedSetup(
        generation_settings(
            _arguments(config.get("model_args")),
            {"fewshot_seed": config.get("fewshot_seed")},
            summary,
            *configs,
            *(each.get("generation_kwargs") for each in configs),
        ),
        system=as_text(summary.get("system_instruction") or "") or None,
        prompt=as_text(without_keys(prompts)) if any(prompts) else None,
    )
