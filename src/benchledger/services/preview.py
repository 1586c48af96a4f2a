"""Says what was understood of a benchmark, before anything is spent on a misread one."""

from collections.abc import Iterator
from contextlib import suppress
from json import dumps

from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import MissingLedgerError, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.values import JsonObject
from benchledger.running.job import Job
from benchledger.storage.versions import is_registered

_LONGEST_MESSAGE = 4000
_LONGEST_TARGET = 300
_MOST_COLUMNS = 20


def is_new_version(project: Project, job: Job) -> bool:
    with suppress(MissingLedgerError), project.open(create=False) as store:
        return not is_registered(store, job.benchmark.name, job.benchmark.version)
    return True


def preview(job: Job) -> str:
    """Describe the first request, its target, the scorer, and how the dataset was read."""
    return "\n".join([*_first_request(job), *_reading(job.benchmark)])


def _first_request(job: Job) -> Iterator[str]:
    benchmark = job.benchmark
    item = benchmark.items[0]
    request = job.requests[item.id]
    yield (
        f"{benchmark.name}@{short(benchmark.version)} has "
        f"{format_count(len(benchmark.items), 'item')}. The first request:"
    )
    for message in request.messages:
        yield f"[{message.role}]"
        yield from _quote(message.content, _LONGEST_MESSAGE)
    if request.tools:
        yield f"[tools] {format_list(str(tool.get('name')) for tool in request.tools)}"
    if benchmark.scorer.environment:
        yield "[tools] those of the environment"
    yield from _columns("Variable", item.model_variables)
    yield from _columns("Reference", item.references)
    if item.target:
        target = " or ".join(dumps(each, ensure_ascii=False) for each in item.target)
        yield f"Target: {_cut(target, _LONGEST_TARGET)}"


def _columns(kind: str, values: JsonObject) -> Iterator[str]:
    """Show values as JSON, so that a list can be told from a text that looks like one."""
    for name, value in values.items():
        yield f"{kind} {name}: {_cut(dumps(value, ensure_ascii=False), _LONGEST_TARGET)}"


def _reading(benchmark: Benchmark) -> Iterator[str]:
    reading, stored = benchmark.reading, benchmark.from_ledger
    reason = (reading and reading.scorer_reason) or (stored and stored.scorer_reason)
    yield f"Scorer: {benchmark.scorer.label}, because {reason or 'the benchmark names it'}."
    if reading:
        if reading.source:
            yield f"Source: {reading.source}"
        if reading.unused:
            yield f"Filled columns that are not used: {format_list(reading.unused, _MOST_COLUMNS)}."
        yield from reading.notes
    if stored:
        yield from stored.notes


def reading_warnings(job: Job) -> list[str]:
    """Return the signs that the dataset was misread, or the warnings about a stored version."""
    reading = job.benchmark.reading or job.benchmark.from_ledger
    return [f"{job.benchmark.name}: {each}" for each in (reading.warnings if reading else ())]


def _quote(text: str, most: int) -> list[str]:
    return [f"| {line}".rstrip() for line in _cut(text, most).split("\n")]


def _cut(text: str, most: int) -> str:
    """Shorten a text in its middle, since the question and its options stand at the end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [{len(text) - most:,} more characters] {text[-most // 2 :]}"
