"""Finds the items that a model has failed and later passed, which the gate reports as flaky.

The order of the results matters here, whereas item analysis asks only whether they are mixed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from benchledger.domain.runs import RunHeader
from benchledger.storage.results import read_item_scores
from benchledger.storage.runs import headers_of_version
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

_RUNS_LOOKED_AT = 30


def find_recovered_items(
    source: Reader, reference_run: RunHeader, hashes: Collection[str], excluded_run: str
) -> set[str]:
    """Return those of the item hashes that a run's model version has failed and later passed.

    It looks at that version's latest runs on the benchmark, without trials, rescorings or the run
    `excluded_run`. An item that passed and has failed ever since is broken, not flaky.
    """
    runs = [
        run
        for run in headers_of_version(source, reference_run.model_version)
        if run.benchmark == reference_run.benchmark
        and not (run.trial or run.derived_from or run.run == excluded_run)
    ][:_RUNS_LOOKED_AT]
    ids = {
        version: {
            entry.id: entry.hash
            for entry in read_entries(source, reference_run.benchmark, version)
            if entry.hash in hashes
        }
        for version in {run.benchmark_version for run in runs}
    }
    every_id = {item for known in ids.values() for item in known}
    scores = read_item_scores(source, [run.run for run in runs], every_id)
    histories: dict[str, list[float]] = defaultdict(list)
    for run in reversed(runs):
        for item, content in ids[run.benchmark_version].items():
            histories[content] += sorted(scores.get((run.run, item), ()))
    return {content for content, history in histories.items() if _recovers(history)}


def _recovers(scores: Iterable[float]) -> bool:
    failed = False
    for score in scores:
        if failed and score == 1:
            return True
        failed |= score < 1
    return False
