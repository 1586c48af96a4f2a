"""Reads the results of promptfoo, as a run for each provider and prompt.

promptfoo's first format and its JSON Lines output have no date and no provider settings, and the
first format names no provider either.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedAnswer, ImportedRun, ImportedSetup
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.formats.dates import read_date
from benchledger.importing.log_common import (
    ImportOptions,
    RunBuilder,
    Scale,
    as_text,
    benchmark_name,
    category_in,
    foreign_scorer,
    generation_settings,
    is_secret,
    locate_errors,
    mask_config_secrets,
    metric_notes,
    one_line,
    without_secrets,
)

Json = dict[str, Any]
Rows = list[tuple[str, Json]]
"""Rows, each with its place in the file for error messages."""

_ERROR = 2
"""The `failureReason` of a call that failed. A wrong answer has 1, and an `error` text too."""
_WITH_TARGET = ("equals", "contains", "icontains", "starts-with", "similar", "factuality")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LABEL = re.compile(r"[\w .-]{1,40}")


class _Column(NamedTuple):
    """A column of promptfoo's results table: one provider with one prompt."""

    provider: str
    label: str
    prompt: str
    position: int | None


def is_promptfoo_result(row: Any) -> bool:
    return isinstance(row, dict) and isinstance(row.get("prompt"), dict) and "success" in row


def is_promptfoo_log(document: Json) -> bool:
    summary = _summary(document)
    return isinstance(summary.get("results"), list) and {"version", "stats"} <= summary.keys()


def _summary(document: Json) -> Json:
    """Returns the object that holds the results, which in the first format is the document."""
    return results if isinstance(results := document.get("results"), dict) else document


def read_promptfoo_log(
    path: Path, document: Json, import_options: ImportOptions
) -> list[ImportedRun]:
    rows = [(f"result {n}", row) for n, row in enumerate(_summary(document)["results"], 1)]
    return read_promptfoo_rows(path, rows, document, import_options)


def read_promptfoo_rows(
    path: Path, rows: Rows, document: Json, import_options: ImportOptions
) -> list[ImportedRun]:
    columns: dict[_Column, Rows] = defaultdict(list)
    metrics = dict.fromkeys(["pass"])
    for place, row in rows:
        with locate_errors(path, place):
            columns[_column(row)].append((place, row))
            metrics |= dict.fromkeys(_metric_values(row))
    if not columns:
        raise InputError(f"{path} has no results. Run promptfoo eval with --output FILE.json.")
    metric = import_options.choose_metric(path, list(metrics))
    runs = []
    with locate_errors(path):
        config, summary = document.get("config") or {}, _summary(document)
        time = read_date(summary.get("timestamp") or document.get("createdAt") or "", None)
        ordered = sorted(columns, key=lambda column: column.position or 0)
        for column in ordered:
            results = _collect_results(path, columns[column], metric, import_options.scale, config)
            duplicates = [other for other in ordered if other[:3] == column[:3]]
            settings = _provider_config(config, column, duplicates.index(column))
            prompt = columns[column][0][1]["prompt"]
            name = _run_name(column, ordered, duplicates, prompt)
            run = results.build(
                path,
                benchmark_name(config.get("description")),
                column.provider,
                time,
                name=name,
                scorer=foreign_scorer("promptfoo", metric),
                setup=ImportedSetup(
                    generation_settings(settings, prompt.get("config")),
                    prompt=_template(summary, column),
                ),
                notes=(*metric_notes(metric, list(metrics)), *_notes(name, results, metric)),
            )
            runs.append(run)
    return runs


def _column(row: Json) -> _Column:
    provider, prompt = row.get("provider") or {}, row["prompt"]
    provider = {"id": provider} if isinstance(provider, str) else provider
    name = one_line(without_secrets(provider.get("id") or "unknown"))
    template = as_text(prompt.get("label") or prompt.get("display") or prompt["raw"])
    return _Column(name, one_line(provider.get("label") or ""), template, row.get("promptIdx"))


def _run_name(
    column: _Column, columns: list[_Column], duplicates: list[_Column], prompt: Json
) -> str:
    """Names a run after its provider and, if there are several prompts, its prompt.

    An example is `openai:gpt-4o/prompt-2`. Columns with the same provider and prompt are numbered.
    """
    name = (column.label or column.provider)[:140]
    if len(duplicates) > 1:
        name += f"/{duplicates.index(column) + 1}"
    prompts = list(dict.fromkeys(other.prompt for other in columns))
    if len(prompts) == 1:
        return name
    if _LABEL.fullmatch(column.prompt) and column.prompt != prompt["raw"]:
        return f"{name}/{column.prompt.strip()}"
    return f"{name}/prompt-{prompts.index(column.prompt) + 1}"


def _template(summary: Json, column: _Column) -> str:
    """Looks up the template of a column's prompt.

    A result has only its prompt's label, which is the template unless the user gave another.
    """
    listed = summary.get("prompts") or summary.get("table", {}).get("head", {}).get("prompts") or ()
    for each in listed:
        if isinstance(each, dict) and each.get("label", each.get("display")) == column.prompt:
            return as_text(each["raw"])
    return column.prompt


def _provider_config(config: Json, column: _Column, occurrence: int) -> Json:
    providers = config.get("providers") or []
    configs = []
    for each in providers if isinstance(providers, list) else [providers]:
        if isinstance(each, str):
            each = {"id": each}
        elif "id" not in each and len(each) == 1:
            [(name, options)] = each.items()
            each = {"id": name} | options
        # promptfoo shortens an id such as openai:chat:MODEL in its results.
        same = one_line(each.get("id")).split(":")[-1] == column.provider.split(":")[-1]
        if one_line(each.get("label") or "") == column.label and (same or column.label):
            configs.append(each.get("config") or {})
    return configs[occurrence] if occurrence < len(configs) else {}


def _metric_values(row: Json) -> Json:
    graded = {"score": row["score"]} if "score" in row else {}
    if not isinstance(row["success"], bool):
        raise ValueError("success should be true or false")
    return {"pass": row["success"]} | graded | (row.get("namedScores") or {})


def _collect_results(path: Path, rows: Rows, metric: str, scale: Scale, config: Json) -> RunBuilder:
    results = RunBuilder()
    for place, row in rows:
        with locate_errors(path, place):
            answer = _answer(row, config)
            score = None if answer.error else scale.score(_metric_values(row).get(metric))
            # A named metric belongs to some of the tests, and the others are no part of it.
            if score is not None or answer.error:
                results.add(_item(row), score, answer)
    if not results.scores:
        raise InputError(
            f"{path}, {rows[0][0]}: its prompt has no {metric}. Give another --metric."
        )
    return results


def _item(row: Json) -> Item:
    """Builds an item from a test's variables and assertions.

    The targets are the values of assertions such as `equals` and `contains`. A test has no id, so
    the item's hash serves as one.
    """
    test = row.get("testCase") or {}
    given = test.get("vars") or row.get("vars") or {}
    variables = {
        k: as_text(v) for k, v in sorted(given.items()) if not is_secret(k) and k[:2] != "__"
    }
    graded = (row.get("gradingResult") or {}).get("componentResults") or ()
    assertions = test.get("assert") or ([] if test else [each.get("assertion") for each in graded])
    assertions = [each for each in assertions if each]
    expected = [
        as_text(a["value"]) for a in assertions if a.get("type") in _WITH_TARGET and "value" in a
    ]
    references = {match[1] for each in expected if (match := _VARIABLE.fullmatch(each))}
    shown = {k: v for k, v in variables.items() if k not in references} or variables
    lines = shown.values() if len(shown) == 1 else (f"{k}: {v}" for k, v in shown.items())
    item = Item(
        input="\n".join(lines) or as_text(test.get("description") or ""),
        target=tuple(_VARIABLE.sub(lambda m: variables.get(m[1], m[0]), e) for e in expected),
        rubric={"assert": without_secrets(assertions)} if assertions else None,
        category=category_in(test.get("metadata")),
    )
    return item.model_copy(update={"id": item.entry().hash[:12]})


def _answer(row: Json, config: Json) -> ImportedAnswer:
    reply = row.get("response") or {}
    output, usage = reply.get("output"), reply.get("tokenUsage") or {}
    failed = row["failureReason"] == _ERROR if "failureReason" in row else output is None
    if reply.get("error") or (failed and not row["success"]):
        message = as_text(reply.get("error") or row.get("error") or "There was no answer.")
        return ImportedAnswer(
            error=mask_config_secrets(message, [config.get("providers"), row.get("vars")])
        )
    # Old formats mark a cached answer only by its tokens.
    cached = bool(reply.get("cached", usage.get("cached") and not usage.get("total")))
    latency = row.get("latencyMs")
    response = Response(
        text="" if output is None else as_text(output),
        finish_reason=reply.get("finishReason"),
        input_tokens=None if cached else usage.get("prompt"),
        output_tokens=None if cached else usage.get("completion"),
        # promptfoo writes 0 for a model whose price it does not know.
        cost_usd=reply.get("cost") or row.get("cost") or None,
        latency_s=None if latency is None else latency / 1000,
    )
    return ImportedAnswer(response, cached=cached)


def _notes(name: str, results: RunBuilder, metric: str) -> Iterator[str]:
    if results.errors:
        passed = sum(score.value or 0 for score in results.scores) / len(results.scores)
        rate = f", for a pass rate of {passed:.1%}" if metric == "pass" else ""
        yield (
            f"{name}: {results.errors} errors are left out of the score. promptfoo counts them as "
            f"failures{rate}."
        )
    if cached := sum(answer.cached for answer in results.answers.values()):
        yield (
            f"{name}: {cached} answers came from promptfoo's cache, and are no fresh evidence for "
            "the gate. For fresh ones, run it with --no-cache."
        )
