"""Stores a compact version, and under it the scores that models already have on its items."""

from collections import defaultdict
from collections.abc import Collection

from benchledger.compact.assembling import Draft
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import Column, TargetTable
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.hashing import text_hash
from benchledger.domain.imports import ImportedRun, ImportedScore
from benchledger.domain.runs import RunHeader
from benchledger.importing.recording import record
from benchledger.storage.results import read_item_scores
from benchledger.storage.runs import get_run
from benchledger.storage.store import Store, Writer
from benchledger.storage.versions import register_version


def freeze(
    store: Store, table: TargetTable, subset: Subset, draft: Draft, event: BenchmarkCompacted
) -> None:
    """All of it is stored, or none."""
    columns = [table.columns[item] for item in subset.items]
    with store.writing() as writer:
        register_version(
            writer,
            draft.name,
            draft.version,
            prompt=draft.prompt,
            scorer=draft.scorer,
            entries=draft.entries,
            content=draft.items,
        )
        writer.append(event)
        for model in table.models:
            _carry(writer, draft, columns, model, event.selection_runs)


def _carry(
    writer: Writer, draft: Draft, columns: list[Column], model: str, seen: Collection[str]
) -> None:
    """As an imported run: it has scores and their original date, and neither answers nor cost."""
    parts = {column.target.name: column.target for column in columns}
    if any(model not in part.runs for part in parts.values()):
        return
    runs = {name: part.runs[model] for name, part in parts.items()}
    origins = sorted(run.run for run in runs.values())
    run_id = text_hash(" ".join([draft.name, draft.version, *origins]))[:12]
    if get_run(writer, run_id):
        return
    scores = []
    for name, run in runs.items():
        chosen = {column.place: column.id for column in columns if column.target.name == name}
        places = parts[name].places[run.benchmark_version]
        ids = {item: chosen[place] for item, place in places.items() if place in chosen}
        found: dict[str, list[float]] = defaultdict(
            list
        )  # The scores of an item's copies become its repeats.
        for (_, item), values in read_item_scores(writer, [run.run], ids).items():
            found[ids[item]] += values
        for item, values in found.items():
            scores += [ImportedScore(item, *each) for each in enumerate(values)]
    if not scores:
        return
    latest = max(runs.values(), key=lambda run: run.time)
    header = RunHeader(
        run=run_id,
        benchmark=draft.name,
        benchmark_version=draft.version,
        model=latest.model,
        model_version=model,
        time=latest.time,
        repeats=max(score.repeat for score in scores) + 1,
        imported=True,
        git_commit=latest.git_commit,
        tags={
            "compacted_from": " ".join(origins),
            "selection": "seen" if any(run in seen for run in origins) else "held out",
        },
    )
    results = ImportedRun(draft.name, latest.model, latest.time, {}, scores)
    record(writer, header, results, draft.entries)
