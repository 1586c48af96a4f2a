"""The rows of an lm-eval samples file: one for each document and filter."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from benchledger.domain.imports import ImportedAnswer
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.formats.choices import Options, lettered, options_in
from benchledger.formats.metrics import Scale
from benchledger.formats.tool_runs import RunBuilder, category_in, reading_at
from benchledger.formats.tool_settings import as_text

Json = dict[str, Any]
Rows = list[tuple[str, Json]]
"""Each with its place in the file."""

_NO_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
_QUESTIONS = ("question", "input", "problem", "query", "prompt", "goal")
_CONTEXTS = ("context", "passage", "article")
_CHOICES = ("choices", "options")


def is_lm_eval_sample(document: Json) -> bool:
    return {"doc_id", "doc", "filtered_resps"} <= document.keys()


def rows_by_metric(path: Path, rows: Rows, filters: list[str]) -> dict[str, Rows]:
    """Under lm-eval's own names, `METRIC,FILTER`. Old rows name no filter, but come in order."""
    by_metric: dict[str, Rows] = defaultdict(list)
    seen: Counter[tuple[str, str | None]] = Counter()
    for place, row in rows:
        with reading_at(path, place):
            key = str(row["doc_id"]), row.get("filter")
            turn, seen[key] = seen[key], seen[key] + 1
            if turn and (key[1] or 0 < len(filters) <= turn):
                raise ValueError(f"the document {key[0]} is there twice. Keep one")
            unnamed = filters[turn] if turn < len(filters) else str(turn + 1) if turn else "none"
            others = [name for name in row if name not in _NO_METRICS and name[-5:] != "_hash"]
            for metric in row.get("metrics") or others:
                by_metric[f"{metric},{key[1] or unnamed}"].append((place, row))
    return dict(by_metric)


def gather(
    results: RunBuilder, path: Path, rows: Rows, metric: str, scale: Scale, task: str | None
) -> None:
    """Add the rows to `results`: as a category of their own, if `task` names one."""
    for place, row in rows:
        with reading_at(path, place):
            score = scale.score(row[metric])
            ranked = _ranked(row)
            options = _options(row, ranked)
            answer = _likeliest(ranked, options, metric) if ranked else _generated(row)
            if score is None:
                answer = answer._replace(error="lm-eval did not score it.", error_kind="scorer")
            results.add(_item(row, options, bool(ranked), task), score, answer)


def _item(row: Json, options: Options, ranked: bool, task: str | None) -> Item:
    """From the document and not the prompt, whose examples and template belong to the model."""
    doc = row["doc"]
    question = _field(doc, _QUESTIONS) or as_text(doc)
    targets = [*map(as_text, target if isinstance(target := row["target"], list) else [target])]
    if ranked:
        letters = {text: letter for letter, text in options.items()}
        letters |= {str(index): letter for index, letter in enumerate(options)}
        targets = [letters.get(each.strip(), each) for each in targets]
    return Item(
        id=f"{task}/{row['doc_id']}" if task else str(row["doc_id"]),
        input=f"{question}\n\n{lettered(options)}" if options else question,
        context=_field(doc, _CONTEXTS),
        target=tuple(targets),
        category=task or category_in(doc),
    )


def _field(doc: Json, names: tuple[str, ...]) -> str | None:
    texts = {name.lower(): value for name, value in doc.items() if isinstance(value, str)}
    return next((texts[name] for name in names if texts.get(name)), None)


def _requests(row: Json) -> list[list[Any]]:
    """Each a prompt, then generation settings or a continuation whose likelihood was asked."""
    requests = row.get("arguments") or []
    return [list(r.values()) for r in requests.values()] if type(requests) is dict else requests


def _ranked(row: Json) -> list[tuple[str, float]]:
    """Each continuation with its log-likelihood, for a task that compares several."""
    requests, replies = _requests(row), row["filtered_resps"]
    if len(requests) < 2 or not all(isinstance(request[-1], str) for request in requests):
        return []
    # The requests without a context that acc_mutual_info adds are no further choices.
    pairs = zip(requests, replies, strict=True)
    return [(request[1].strip(), float(reply[0])) for request, reply in pairs if request[0]]


def _options(row: Json, ranked: list[tuple[str, float]]) -> Options:
    for name in _CHOICES:
        with suppress(ValueError):
            options = options_in(row["doc"].get(name))
            if options and len(ranked) in (0, len(options)):
                return options
    return dict(zip(LETTERS, (text for text, _ in ranked), strict=False))


def _likeliest(ranked: list[tuple[str, float]], options: Options, metric: str) -> ImportedAnswer:
    likelihoods = [
        likelihood / max(len(text), 1) if metric == "acc_norm" else likelihood
        for text, likelihood in ranked
    ]
    best = likelihoods.index(max(likelihoods))
    return ImportedAnswer(Response(text=[*options][best] if best < len(options) else str(best)))


def _generated(row: Json) -> ImportedAnswer:
    text, extracted = _first(row.get("resps")), _first(row["filtered_resps"])
    generated = all(any(type(part) is dict for part in request) for request in _requests(row))
    if not (generated and isinstance(text, str)):
        return ImportedAnswer()
    return ImportedAnswer(Response(text=text), None if extracted == text else as_text(extracted))


def _first(replies: Any) -> Any:
    while isinstance(replies, list) and replies:
        replies = replies[0]
    return replies
