"""Carries a run's results over to another version of its benchmark."""

from collections import defaultdict
from collections.abc import Sequence

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, RunHeader
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries


def carried_over(source: Reader, run: RunHeader, entries: Sequence[ItemEntry]) -> list[Result]:
    """The results for the requests that `entries` make too, under their ids. None is used twice."""
    asked = get_version(source, run.benchmark, run.benchmark_version).setting.asked
    waiting: dict[str | None, list[str]] = defaultdict(list)
    for entry in reversed(entries):
        waiting[asked(entry)].append(entry.id)
    renamed = {
        entry.id: waiting[asked(entry)].pop()
        for entry in read_entries(source, run.benchmark, run.benchmark_version)
        if entry.request and waiting[asked(entry)]
    }
    results = read_results(source, run.run)
    return [
        result._replace(item=renamed[result.item]) for result in results if result.item in renamed
    ]
