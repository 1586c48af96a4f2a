"""A run's results with their texts: what was asked, expected and answered."""

from collections.abc import Collection, Iterable
from json import loads

from benchledger.domain.items import ItemEntry, Message
from benchledger.domain.responses import read_trace
from benchledger.domain.runs import Result, Run
from benchledger.domain.values import FrozenModel, JsonObject
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_entries, read_items

_TEXTS = ("answer", "reasoning", "tool_calls", "extracted", "error")
REDACTED = "[redacted]"


class Answer(FrozenModel):
    """One repeat of one item. Imported results may have nothing but a score."""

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
    """Such as a judge's reasons."""
    reasoning: str | None
    tool_calls: str | None
    trace: tuple[Message, ...]
    failure_mode: str | None
    unreadable: bool
    truncated: bool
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


def read_answers(source: Reader, run: Run, only: Collection[str] | None = None) -> list[Answer]:
    """In the order of the dataset. `only` limits them to these item ids."""
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    wanted = (entry for entry in entries if only is None or entry.id in only)
    return with_texts(source, wanted, read_results(source, run.run))


def with_texts(
    source: Reader, entries: Iterable[ItemEntry], among: Iterable[Result]
) -> list[Answer]:
    """The results of these entries, in their order."""
    wanted = {entry.id: entry for entry in entries}
    position = {item_id: n for n, item_id in enumerate(wanted)}
    results = [result for result in among if result.item in wanted]
    items = read_items(source, wanted.values())
    texts = read_texts(
        source,
        (getattr(result, field) for result in results for field in (*_TEXTS, "details", "trace")),
    )
    answers = []
    for result in sorted(results, key=lambda result: position[result.item]):
        item = items.get(result.item)
        fields = {k: v for k, v in result._asdict().items() if k in Answer.model_fields}
        fields |= {f: texts.get(fields[f], REDACTED) for f in _TEXTS if fields[f]}
        fields["reused"] = bool(result.reused)
        fields["trace"] = read_trace(texts.get(result.trace))["trace"]
        fields["failure_mode"] = result.cause
        fields["metrics"] = loads(result.metrics or "{}")
        fields["details"] = loads(texts.get(result.details, "{}"))
        answers.append(
            Answer(
                **fields,
                category=wanted[result.item].category,
                input=item.question if item else wanted[result.item].text and REDACTED,
                target=item.target if item else (),
                truncated=result.truncated,
            )
        )
    return answers
