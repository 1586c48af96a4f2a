"""Gives each run's answers a fixed random order, in which people are asked to label them.

The order follows from the model's name and the items alone. So the ledger need not record how a
label was drawn: those that fill the start of the order are a random sample, whoever gave them and
by whatever way. A rescored run has the same order, and so keeps its sample.
"""

from collections.abc import Sequence
from json import dumps
from typing import NamedTuple

from benchledger.domain.hashing import text_hash
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run, without_partial
from benchledger.quality.grades import GradeSource
from benchledger.stats.prediction_powered import arrival_times
from benchledger.storage.labels import has_answers
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

_DIGITS = 13


class DrawnResult(NamedTuple):
    time: float
    """Its place in the order. Heavier items tend to come earlier."""
    entry: ItemEntry
    result: Result


def random_order(source: Reader, run: Run) -> list[DrawnResult]:
    """Read the results that have an answer or a score, in the run's order.

    An answer that the judge failed on is among them, since such answers may be unlike the rest.
    """
    entries = {e.id: e for e in read_entries(source, run.benchmark, run.benchmark_version)}
    every = run.as_shown(read_results(source, run.run))
    if not (results := [r for r in every if r.answer is not None or r.score is not None]):
        return []
    # A change here would leave every sample that was labelled without a corrected score.
    digests = (text_hash(dumps(["label", run.model, r.item, r.repeat])) for r in results)
    chances = [int(digest[:_DIGITS], 16) / 16**_DIGITS for digest in digests]
    times = arrival_times(chances, [entries[r.item].weight for r in results]).tolist()
    drawn = (DrawnResult(time, entries[r.item], r) for time, r in zip(times, results, strict=True))
    return sorted(drawn, key=lambda each: each.time)


def population_hash(run: Run, order: Sequence[DrawnResult], graded: GradeSource) -> str:
    """Hash what a sample is drawn from. Rescoring keeps it, and any other answer changes it."""
    results = (
        (entry.id, result.repeat, entry.hash, graded.answer_hash(result) if result.answer else "")
        for _, entry, result in order
    )
    return text_hash(dumps([run.model, sorted(results)]))[:16]


def latest_with_answers(source: Reader, runs: Sequence[Run]) -> list[Run]:
    """Choose each model's latest run that people could label, given runs oldest first."""
    latest: list[Run] = []
    for model in dict.fromkeys(run.model for run in runs):
        own = without_partial([run for run in runs if run.model == model and not run.trial])
        finished_last = sorted(own, key=lambda run: run.status == "complete")
        answered = (run for run in reversed(finished_last) if has_answers(source, run.run))
        latest += filter(None, [next(answered, None)])
    return latest
