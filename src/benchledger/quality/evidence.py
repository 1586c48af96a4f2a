"""Reads the items and answers behind a check, of which an audit stores only the ids."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchledger.domain.audits import Check
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.runs import Result
from benchledger.quality.checks.judges import is_disputed
from benchledger.quality.context import runs_on
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.labels import answer_id, read_labels
from benchledger.queries.answers import (
    REDACTED,
    Answer,
    describe_data,
    describe_details,
    describe_passages,
    with_texts,
)
from benchledger.scoring.judge.prompt import rubric_text
from benchledger.storage.labels import read_answered
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_entries, read_items


class Exhibit(NamedTuple):
    """An item at fault, or one answer to it."""

    item: str
    facts: dict[str, Any]
    """Short values, such as a score or a model's name."""
    texts: dict[str, str | None]
    run: str | None = None


def read_exhibits(
    source: Reader, version: BenchmarkVersion, check: Check, items: Sequence[str]
) -> list[Exhibit]:
    """Read the exhibits for `items`, which are some or all of `items_at_fault`, in their order."""
    found: dict[str, list[Exhibit]] = {item: [] for item in items}
    rows = [row for row in check.evidence if row.get("item") in found]
    named = {*found, *(row.get("duplicate_of") for row in rows)}
    every = read_entries(source, version.benchmark, version.version)
    entries = {entry.id: entry for entry in every if entry.id in named}
    content = read_items(source, entries.values())
    texts = {name: _item_texts(entry, content.get(name)) for name, entry in entries.items()}
    for graded in grade_sources(version.scorer):
        if check.name == f"{graded.prefix}judge_agreement":
            for each in _disputes(source, version, graded, entries):
                found[each.item].append(each)
    for row in rows:
        found[str(row["item"])].append(_from_row(source, row, entries, texts))
    return [
        each._replace(texts=texts.get(item, {}) | each.texts)
        for item, own in found.items()
        for each in own or [Exhibit(item, {}, {})]
    ]


def items_at_fault(check: Check) -> list[str]:
    in_rows = (str(row["item"]) for row in check.evidence if "item" in row)
    return list(dict.fromkeys([*check.items, *in_rows]))


def _item_texts(entry: ItemEntry, item: Item | None) -> dict[str, str | None]:
    if item is None:
        return {"question": REDACTED if entry.text else None}
    return {
        "question": item.question,
        "context": item.context,
        "reference": " | ".join(item.target) or None,
        "rubric": rubric_text(item.rubric) or None,
    }


def _from_row(
    source: Reader,
    row: Mapping[str, Any],
    entries: Mapping[str, ItemEntry],
    texts: Mapping[str, Mapping[str, str | None]],
) -> Exhibit:
    facts = {key: value for key, value in row.items() if key not in ("item", "run", "repeat")}
    digest = facts.pop("answer_hash", None)
    exhibit = Exhibit(row["item"], facts, {}, row.get("run"))
    if digest:
        exhibit.texts["answer"] = read_texts(source, [digest]).get(digest, REDACTED)
    if original := texts.get(row.get("duplicate_of", "")):
        exhibit.texts["original"] = original["question"]
    if exhibit.run and exhibit.item in entries:
        results = read_results(source, exhibit.run, [exhibit.item])
        own = (result for result in results if result.repeat == row["repeat"])
        for answer in with_texts(source, [entries[exhibit.item]], own):
            exhibit.texts.update(_answer_texts(answer))
    return exhibit


def _answer_texts(answer: Answer) -> dict[str, str | None]:
    return {
        "answer": answer.answer,
        "tool_calls": answer.tool_calls,
        "passages": describe_passages(answer),
        "data": describe_data(answer),
        "error": answer.error,
    }


def _disputes(
    source: Reader, version: BenchmarkVersion, graded: GradeSource, entries: Mapping[str, ItemEntry]
) -> Iterator[Exhibit]:
    """Yield the answers on which the scorer and a person differ, or the judges of a panel do."""
    labels = read_labels(source, version.benchmark)
    answers = _graded_answers(source, version, graded, entries)
    details = read_texts(source, (result.details for *_, result in answers.values()))
    for key, (run, model, result) in answers.items():
        verdict = graded.grade(result)
        assert verdict is not None
        people = {person: graded.compared(label) for person, label in labels.get(key, {}).items()}
        judges = graded.verdicts(details.get(result.details, "{}"))
        if _any_disputed(verdict, people.values(), judges.values()):
            facts: dict[str, Any] = {"model": model, "verdict": verdict}
            facts |= {f"label by {person}": label for person, label in people.items()}
            facts |= {f"verdict of {j}": grade for j, grade in judges.items() if len(judges) > 1}
            [answer] = with_texts(source, [entries[result.item]], [result])
            texts = _answer_texts(answer) | {"reasons": describe_details(answer)}
            yield Exhibit(result.item, facts, texts, run)


def _any_disputed(verdict: float, labels: Collection[float], judges: Collection[float]) -> bool:
    return is_disputed(judges) or any(is_disputed([verdict, label]) for label in labels)


def _graded_answers(
    source: Reader, version: BenchmarkVersion, graded: GradeSource, entries: Mapping[str, ItemEntry]
) -> dict[str, tuple[str, str, Result]]:
    """Read the latest graded result of each distinct answer, with its run and model, by its id."""
    runs = [run for run in runs_on(source, version.benchmark, version.version) if not run.trial]
    answers = {}
    for run, result in read_answered(source, runs, entries):
        if graded.grade(result) is not None:
            key = answer_id(entries[result.item].hash, graded.answer_hash(result))
            answers[key] = run.run, run.model, result
    return answers
