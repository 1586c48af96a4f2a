"""Reads the results of lm-eval (EleutherAI's evaluation harness), as a run for each task.

One invocation writes a results file of totals and settings and, with --log_samples, a samples file
for each task. Either kind of file finds the other in its folder.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.imports import ImportedAnswer, ImportedRun, ImportedSetup
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.formats.files import read_bytes, split_name
from benchledger.formats.item_fields import Options, format_options, read_options
from benchledger.formats.json_files import json_text, parse_first_value, read_json_rows
from benchledger.importing.log_common import (
    ImportOptions,
    RunBuilder,
    Scale,
    as_text,
    benchmark_name,
    category_in,
    foreign_scorer,
    generation_settings,
    locate_errors,
    metric_notes,
    one_line,
    without_secrets,
)

Json = dict[str, Any]
Rows = list[tuple[str, Json]]
"""Rows, each with its place in the file for error messages."""

_NON_METRIC_KEYS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
_QUESTIONS = ("question", "input", "problem", "query", "prompt", "goal")
_CONTEXTS = ("context", "passage", "article")
_CHOICES = ("choices", "options")

_STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_NAME = re.compile(rf"(?:results|samples_(?P<task>.+))_(?P<stamp>{_STAMP})")

_PROMPT_PARTS = ("description", "doc_to_text", "doc_to_choice", "gen_prefix")


def is_lm_eval_sample(document: Json) -> bool:
    return {"doc_id", "doc", "filtered_resps"} <= document.keys()


def rows_by_metric(path: Path, rows: Rows, filters: list[str]) -> dict[str, Rows]:
    """Groups the rows by metric, under lm-eval's own names, `METRIC,FILTER`.

    Rows from old releases name no filter, but a document's rows come in the order of `filters`.
    """
    by_metric: dict[str, Rows] = defaultdict(list)
    seen: Counter[tuple[str, str | None]] = Counter()
    for place, row in rows:
        with locate_errors(path, place):
            key = str(row["doc_id"]), row.get("filter")
            occurrence, seen[key] = seen[key], seen[key] + 1
            if occurrence and (key[1] or 0 < len(filters) <= occurrence):
                raise ValueError(f"the document {key[0]} is there twice. Keep one")
            unnamed = (
                filters[occurrence]
                if occurrence < len(filters)
                else str(occurrence + 1)
                if occurrence
                else "none"
            )
            others = [name for name in row if name not in _NON_METRIC_KEYS and name[-5:] != "_hash"]
            for metric in row.get("metrics") or others:
                by_metric[f"{metric},{key[1] or unnamed}"].append((place, row))
    return dict(by_metric)


def add_rows(
    results: RunBuilder, path: Path, rows: Rows, metric: str, scale: Scale, task: str | None
) -> None:
    """Adds the rows to `results`, as a category of their own if `task` names one."""
    for place, row in rows:
        with locate_errors(path, place):
            score = scale.score(row[metric])
            ranked = _log_likelihoods(row)
            options = _options(row, ranked)
            answer = (
                _likeliest_answer(ranked, options, metric) if ranked else _generated_answer(row)
            )
            if score is None:
                answer = answer._replace(error="lm-eval did not score it.", error_kind="scorer")
            results.add(_item(row, options, bool(ranked), task), score, answer)


def _item(row: Json, options: Options, ranked: bool, task: str | None) -> Item:
    """Builds an item from the row's document.

    The prompt is not used, because its few-shot examples and template belong to the model version.
    """
    doc = row["doc"]
    question = _field(doc, _QUESTIONS) or as_text(doc)
    targets = [*map(as_text, target if isinstance(target := row["target"], list) else [target])]
    if ranked:
        letters = {text: letter for letter, text in options.items()}
        letters |= {str(index): letter for index, letter in enumerate(options)}
        targets = [letters.get(each.strip(), each) for each in targets]
    return Item(
        id=f"{task}/{row['doc_id']}" if task else str(row["doc_id"]),
        input=f"{question}\n\n{format_options(options)}" if options else question,
        context=_field(doc, _CONTEXTS),
        target=tuple(targets),
        category=task or category_in(doc),
    )


def _field(doc: Json, names: tuple[str, ...]) -> str | None:
    texts = {name.lower(): value for name, value in doc.items() if isinstance(value, str)}
    return next((texts[name] for name in names if texts.get(name)), None)


def _requests(row: Json) -> list[list[Any]]:
    """Returns the row's requests: a prompt, then generation settings or a continuation to score."""
    requests = row.get("arguments") or []
    return [list(r.values()) for r in requests.values()] if type(requests) is dict else requests


def _log_likelihoods(row: Json) -> list[tuple[str, float]]:
    """Returns each continuation with its log-likelihood, or [] unless the task compares several."""
    requests, replies = _requests(row), row["filtered_resps"]
    if len(requests) < 2 or not all(isinstance(request[-1], str) for request in requests):
        return []
    # The requests without a context that acc_mutual_info adds are no further choices.
    pairs = zip(requests, replies, strict=True)
    return [(request[1].strip(), float(reply[0])) for request, reply in pairs if request[0]]


def _options(row: Json, ranked: list[tuple[str, float]]) -> Options:
    for name in _CHOICES:
        with suppress(ValueError):
            options = read_options(row["doc"].get(name))
            if options and len(ranked) in (0, len(options)):
                return options
    return dict(zip(LETTERS, (text for text, _ in ranked), strict=False))


def _likeliest_answer(
    ranked: list[tuple[str, float]], options: Options, metric: str
) -> ImportedAnswer:
    """Answers with the letter of the likeliest choice, normalised by length for `acc_norm`."""
    likelihoods = [
        likelihood / max(len(text), 1) if metric == "acc_norm" else likelihood
        for text, likelihood in ranked
    ]
    best = likelihoods.index(max(likelihoods))
    return ImportedAnswer(Response(text=[*options][best] if best < len(options) else str(best)))


def _generated_answer(row: Json) -> ImportedAnswer:
    text, extracted = _first(row.get("resps")), _first(row["filtered_resps"])
    generated = all(any(type(part) is dict for part in request) for request in _requests(row))
    if not (generated and isinstance(text, str)):
        return ImportedAnswer()
    return ImportedAnswer(Response(text=text), None if extracted == text else as_text(extracted))


def _first(replies: Any) -> Any:
    while isinstance(replies, list) and replies:
        replies = replies[0]
    return replies


class TaskFile(NamedTuple):
    task: str
    path: Path
    rows: Rows


class Evaluation(NamedTuple):
    """One invocation of lm-eval."""

    path: Path
    summary: Json
    """The results file. Empty if there is none."""
    tasks: list[TaskFile]


def is_lm_eval_results(document: Json) -> bool:
    return isinstance(document.get("results"), dict) and {"versions", "config"} <= document.keys()


def find_evaluations(results: list[Path], samples: list[Path]) -> Iterator[Evaluation]:
    """Groups the files by invocation, adding from their folders the files that belong with them."""
    samples = _distinct(
        [*samples, *(s for path in results for s in _sibling_files(path, "samples_*"))]
    )
    needed = _distinct(
        [*results, *(r for path in samples for r in _sibling_files(path, "results"))]
    )
    found = [Evaluation(p, parse_first_value(p, json_text(p, read_bytes(p))), []) for p in needed]
    for path in samples:
        rows = read_json_rows(path)
        with locate_errors(path):
            owner, task = _match_evaluation(path, rows, found)
        if owner:
            owner.tasks.append(TaskFile(task, path, rows))
        else:
            yield Evaluation(path, {}, [TaskFile(task, path, rows)])
    for evaluation in found:
        if not evaluation.tasks:
            raise InputError(
                f"{evaluation.path} has only lm-eval's totals, and no samples file was found for "
                "it. Name that too, or run lm-eval with --log_samples."
            )
        yield evaluation


def time_in_name(path: Path) -> datetime | None:
    """Reads the timestamp in a file's name. It has no zone, and is taken as UTC."""
    if not (stamp := _parse_name(path).get("stamp")):
        return None
    return datetime.strptime(stamp[:19], "%Y-%m-%dT%H-%M-%S").replace(tzinfo=UTC)


def _parse_name(path: Path) -> dict[str, Any]:
    match = _NAME.fullmatch(split_name(path.name)[0])
    return match.groupdict() if match else {}


def _sibling_files(path: Path, kind: str) -> list[Path]:
    stamp = _parse_name(path).get("stamp")
    beside = path.parent.glob(f"{kind}_{stamp}.json*") if stamp else ()
    return sorted(filter(_parse_name, beside))


def _distinct(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())


def _match_evaluation(
    path: Path, rows: Rows, found: list[Evaluation]
) -> tuple[Evaluation | None, str]:
    """Finds the evaluation that a samples file belongs to, if any, and the name of its task.

    Files are matched by the timestamp in their names. Renamed ones are matched by the hash of the
    task, by the task's name at the end of theirs, or because only one task is possible.
    """
    named = _parse_name(path)
    task = named.get("task") or split_name(path.name)[0]
    near = [each for each in found if each.path.resolve().parent == path.resolve().parent]
    for each in (*near, *found) if named else ():
        if _parse_name(each.path).get("stamp") == named["stamp"]:
            return each, task
    possible = [
        (each, name)
        for each in found
        if not (named and _parse_name(each.path))
        for name in each.summary.get("configs") or each.summary["results"]
        if not named or name == task
    ]
    hashes = (
        row.get(f"{part}_hash", "") for _, row in rows for part in ("doc", "prompt", "target")
    )
    digest = sha256("".join(hashes).encode()).hexdigest()
    same = [
        (e, name) for e, name in possible if e.summary.get("task_hashes", {}).get(name) == digest
    ]
    # Early releases named a samples file MODEL_ARGUMENTS_TASK.
    suffixed = [(each, name) for each, name in possible if task.endswith(f"_{name}")]
    for candidates in (same, suffixed, possible):
        if nearest := [pair for pair in candidates if pair[0] in near] or candidates:
            if len(nearest) > 1:
                raise ValueError(
                    "these samples could belong to several tasks or results files. Give the files "
                    "the names that lm-eval gave them, or import one pair at a time"
                )
            return nearest[0]
    return None, task


def read_evaluation(evaluation: Evaluation, import_options: ImportOptions) -> list[ImportedRun]:
    tasks = sorted(evaluation.tasks, key=lambda each: each.task)
    with locate_errors(evaluation.path):
        return [
            _build_run(evaluation, together, import_options)
            for together in (
                [tasks] if import_options.one_benchmark else [[task] for task in tasks]
            )
        ]


def _build_run(
    evaluation: Evaluation, tasks: list[TaskFile], import_options: ImportOptions
) -> ImportedRun:
    summary, results = evaluation.summary, RunBuilder()
    notes, scoring = list(_missing_file_notes(evaluation)), {}
    for task in tasks:
        metric, task_notes = _add_task(
            results, summary, task, import_options, is_only_task=len(tasks) == 1
        )
        scoring[metric] = _metric_settings(_config(summary, task), metric)
        notes += task_notes
    date = summary.get("date")
    return results.build(
        evaluation.path,
        benchmark_name(tasks[0].task),
        one_line(without_secrets(_model(summary))),
        datetime.fromtimestamp(date, UTC) if date else time_in_name(evaluation.path),
        scorer=foreign_scorer(
            "lm-eval", "+".join(scoring), scoring if len(scoring) > 1 else scoring[metric]
        ),
        setup=_setup(summary, tasks),
        notes=tuple(notes),
    )


def _add_task(
    results: RunBuilder,
    summary: Json,
    task: TaskFile,
    import_options: ImportOptions,
    *,
    is_only_task: bool,
) -> tuple[str, list[str]]:
    """Adds a task's rows to `results`, and returns the chosen metric and notes for the user."""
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
    metric = import_options.choose_metric(task.path, metrics)
    name, chosen = metric.partition(",")[0], rows[metric]
    add_rows(
        results, task.path, chosen, name, import_options.scale, None if is_only_task else task.task
    )
    notes = metric_notes(metric, metrics)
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
    if is_only_task:
        notes += results.mismatch_notes(
            "lm-eval", reported.get(metric), import_options.scale, cause
        )
    return metric, notes


def _missing_file_notes(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.summary:
        yield "No results file was found, so the model is unknown. Name it with --as."
    present = {each.task for each in evaluation.tasks}
    if absent := [task for task in evaluation.summary.get("configs", ()) if task not in present]:
        names = format_list(map(one_line, absent))
        yield f"Left out, as no samples file was named or found: {names}."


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


def _parse_arguments(given: Any) -> Json:
    """Reads model arguments, which older releases write as `name=value,name=value`."""
    if isinstance(given, str):
        return {k.strip(): v for k, _, v in (pair.partition("=") for pair in given.split(","))}
    return dict(given or {})


def _model(summary: Json) -> Any:
    config = summary.get("config", {})
    arguments = _parse_arguments(config.get("model_args"))
    names = summary.get("model_name"), arguments.get("pretrained"), arguments.get("model")
    return next(filter(None, names), config.get("model") or "unknown")


def _setup(summary: Json, tasks: list[TaskFile]) -> ImportedSetup:
    config, configs = summary.get("config", {}), [_config(summary, task) for task in tasks]
    prompts = [{part: each[part] for part in _PROMPT_PARTS if each.get(part)} for each in configs]
    return ImportedSetup(
        generation_settings(
            _parse_arguments(config.get("model_args")),
            {"fewshot_seed": config.get("fewshot_seed")},
            summary,
            *configs,
            *(each.get("generation_kwargs") for each in configs),
        ),
        system=as_text(summary.get("system_instruction") or "") or None,
        prompt=as_text(without_secrets(prompts)) if any(prompts) else None,
    )
