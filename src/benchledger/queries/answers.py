"""Reads results with their texts and prompts, for one run or for one item over many runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from json import dumps, loads
from statistics import fmean
from typing import Any, Final, Literal, NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, ItemEntry, Message
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Passage, read_trace, scorer_errors
from benchledger.domain.runs import Result, Run
from benchledger.domain.values import FrozenModel, Json, JsonObject
from benchledger.llm.prompts import PromptBuilder
from benchledger.storage.results import read_item_answers, read_matching_items, read_results
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import get_version, read_entries, read_items, read_model

_TEXTS = ("answer", "reasoning", "tool_calls", "extracted", "error")
_STRUCTURES = ("passages", "data")
REDACTED: Final = "[redacted]"
_REDACTED_DETAILS = {"redacted": True}
_LONGEST_ANSWER = 400
_DIFFERENCES = (None, "another reference", "another question")


class Answer(FrozenModel):
    """One repeat of one item, with its texts. An imported result may have nothing but a score."""

    item: str
    repeat: int
    category: str | None
    input: str | None
    target: tuple[str, ...]
    score: float | None
    answer: str | None
    extracted: str | None
    metrics: dict[str, float]
    details: JsonObject
    """What the scorer recorded beside the score, such as a judge's reasons."""
    reasoning: str | None
    tool_calls: str | None
    trace: tuple[Message, ...]
    failure_mode: str | None
    unreadable: bool
    truncated: bool
    filtered: bool
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    latency_s: float | None
    served_model: str | None
    reused: bool
    origin: str | None
    error_kind: str | None
    error: str | None
    passages: tuple[Passage, ...] | Literal["[redacted]"] | None = None
    """What was retrieved, best first. It is empty if nothing was found, and None if unreported."""
    data: Json = None
    """Whatever else the application returned, or `REDACTED`."""
    first_token_s: float | None = None


def read_answers(source: Reader, run: Run, only: Collection[str] | None = None) -> list[Answer]:
    """Read a run's answers in the order of the dataset. `only` limits them to these item ids."""
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    wanted = (entry for entry in entries if only is None or entry.id in only)
    return with_texts(source, wanted, run.as_shown(read_results(source, run.run)))


def with_texts(
    source: Reader, entries: Iterable[ItemEntry], all_results: Iterable[Result]
) -> list[Answer]:
    """Turn the results that belong to `entries` into answers with texts, in the entries' order."""
    wanted = {entry.id: entry for entry in entries}
    position = {item_id: n for n, item_id in enumerate(wanted)}
    results = [result for result in all_results if result.item in wanted]
    items = read_items(source, wanted.values())
    stored = (*_TEXTS, *_STRUCTURES, "details", "trace")
    texts = read_texts(source, (getattr(result, field) for result in results for field in stored))
    answers, names = [], set(Answer.model_fields)
    for result in sorted(results, key=lambda result: position[result.item]):
        item = items.get(result.item)
        fields = {k: v for k, v in result._asdict().items() if k in names}
        fields |= {f: texts.get(fields[f], REDACTED) for f in _TEXTS if fields[f]}
        for field in _STRUCTURES:
            if digest := fields[field]:
                fields[field] = loads(texts[digest]) if digest in texts else REDACTED
        fields["reused"] = bool(result.reused)
        fields["trace"] = read_trace(texts.get(result.trace))["trace"]
        fields["failure_mode"] = result.effective_failure_mode
        fields["metrics"] = loads(result.metrics or "{}")
        absent = _REDACTED_DETAILS if result.details else {}
        fields["details"] = loads(texts[result.details]) if result.details in texts else absent
        answers.append(
            Answer(
                **fields,
                category=wanted[result.item].category,
                input=item.question if item else wanted[result.item].text and REDACTED,
                target=item.target if item else (),
                truncated=result.truncated,
                filtered=result.filtered,
            )
        )
    return answers


def describe_passages(answer: Answer) -> str | None:
    """Write an answer's passages as a numbered list, or return None if it reported none."""
    if answer.passages is None or isinstance(answer.passages, str):
        return answer.passages
    lines = (
        _hang(f"{rank}. ", " ".join(filter(None, [each.id and f"[{each.id}]", each.text])))
        for rank, each in enumerate(answer.passages, 1)
    )
    return "\n".join(lines) or "(nothing was found)"


def describe_scorer_errors(details: Mapping[str, Any]) -> str | None:
    """Give a line for each secondary scorer that failed on an answer with these details."""
    return "\n".join(f"{name}: {text}" for name, text in scorer_errors(details).items()) or None


def describe_data(answer: Answer) -> str | None:
    """Write an answer's data as indented JSON, or return None if it has none."""
    if answer.data is None or answer.data == REDACTED:
        return None if answer.data is None else REDACTED
    return dumps(answer.data, ensure_ascii=False, indent=2)


def describe_details(answer: Answer) -> str | None:
    """Write a score's details as an outline, so that a judge's reasons read as prose."""
    if answer.details == _REDACTED_DETAILS:
        return REDACTED
    return "\n".join(_outline(answer.details)) or None


def _outline(details: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in details.items():
        parts = value if isinstance(value, list) else [value]
        if value is None or value == {} or not parts:
            continue
        if all(isinstance(part, dict) for part in parts):
            for part in parts:
                if lines := list(_outline(part, indent + "  ")):
                    yield from (f"{indent}{key}:", *lines)
        elif isinstance(value, list) and all(isinstance(part, str) for part in parts):
            yield f"{indent}{key}:"
            yield from (_hang(f"{indent}  - ", part) for part in parts)
        else:
            shown = value if isinstance(value, str) else dumps(value, ensure_ascii=False)
            yield f"{indent}{key}: " + shown.replace("\n", f"\n{indent}  ")


def _hang(marker: str, text: str) -> str:
    """Indent a text's later lines, so that none can pass for an entry of the list."""
    return marker + text.replace("\n", "\n" + " " * len(marker))


def read_prompt(source: Reader, run: Run, item: Item) -> tuple[Message, ...] | None:
    """Rebuild the messages that a run's model was sent for an item.

    They are not stored, since they follow from the templates and the item. Returns None where a
    template was redacted, or fails on this item.
    """
    model = read_model(source, run.model_version)
    texts = read_texts(source, (model.system, model.prompt))
    system, prompt = (each and texts.get(each, REDACTED) for each in (model.system, model.prompt))
    spec = ModelSpec(name=run.model, id=run.model, system=system, prompt=prompt)
    version = get_version(source, run.benchmark, run.benchmark_version)
    try:
        return PromptBuilder(version.prompt, spec).request(item).messages
    except InputError:
        return None


class ItemInRun(NamedTuple):
    """How one run did on an item."""

    run: Run
    item: str
    """The item's id in that run's benchmark version."""
    differs: str | None
    """How the item differs there, if it does."""
    score: float | None
    """The mean of the repeats. It is None after an error, or if the run has not reached it."""
    answer: str | None
    """The start of the worst repeat's answer."""


def item_history(source: Reader, entry: ItemEntry, runs: Sequence[Run]) -> list[ItemInRun]:
    """Return how each of `runs` did on an item, in their order. They must be of one benchmark.

    The item is matched across versions by content first, and by id only after that, since ids may
    be row numbers. A run whose version lacks the item is left out.
    """
    if not runs:
        return []
    candidates = defaultdict(list)
    for other in read_matching_items(source, runs[0].benchmark, entry):
        asks_the_same = entry.request is not None and other.request == entry.request
        distance = 0 if other.hash == entry.hash else 1 if asks_the_same else 2
        candidates[other.version].append((distance, other.id != entry.id, other.id))
    nearest = {version: min(found) for version, found in candidates.items()}
    runs_with_item = [run for run in runs if run.benchmark_version in nearest]
    ids, repeats = {item for *_, item in nearest.values()}, defaultdict(list)
    for given in read_item_answers(
        source, [run.run for run in runs_with_item], ids, _LONGEST_ANSWER
    ):
        repeats[given.run, given.item].append(given)
    history = []
    for run in runs_with_item:
        distance, _, item = nearest[run.benchmark_version]
        own = repeats[run.run, item]
        score = fmean(each.score for each in own) if own and not run.is_unscored else None
        answer = min(own, key=lambda each: each.score).answer if own else None
        history.append(ItemInRun(run, item, _DIFFERENCES[distance], score, answer))
    return history
