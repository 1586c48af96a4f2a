"""Finds the runs of a trend at which a model began to answer differently under the same version."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial

from benchledger.domain.decisions import Drift
from benchledger.domain.nights import DriftSeen, NightDrift
from benchledger.queries.drift import DEFAULT_LEVEL, DrawTable, is_mostly_fresh, read_setups
from benchledger.queries.samples import scoring_method
from benchledger.queries.trends import Point
from benchledger.stats.drift import measure_disagreement
from benchledger.stats.swaps import WINDOW, find_periods
from benchledger.storage.decisions import latest_verdict
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

LASTING_LEVEL = 5e-5
"""The level of each test for a lasting swap. A year of nights has thousands of places to try."""
_MOST_RESULTS, _FEWEST_ITEMS = 50_000, 100
"""A trend with more results is searched on a sample of its items, so that it stays quick."""


class DriftMark(Drift):
    """The first run after a swap. Later runs that answer as it does confirm it too."""

    model: str
    run: str
    time: datetime


def read_drift_marks(source: Reader, points: Sequence[Point]) -> tuple[DriftMark, ...]:
    """Mark the swaps that a search of the runs finds, and those that a night confirmed.

    A night had all items and a fresh run, so it can see a swap that lasted for that night alone.
    """
    found: dict[str, Drift] = {}
    series = _series(source, points)
    results_per_item = sum(run.repeats for runs in series for run in runs)
    entries = cache(partial(read_entries, source))
    for runs in series:
        most = max(_MOST_RESULTS // results_per_item, _FEWEST_ITEMS)
        versions = {r.benchmark_version: entries(r.benchmark, r.benchmark_version) for r in runs}
        found |= _search(DrawTable(source, versions, most), runs)
    shown = {point.run for point in points}
    events = [event for *_, event in read_indexed_events(source, DriftSeen) if event.run in shown]
    others = found.keys() - {event.run for event in events if event.confirmation}
    for swap in read_confirmed_drift(source, events):
        # The search may place the same swap a few nights earlier or later.
        own = [point.run for point in points if point.model == swap.model]
        since = max((own.index(run) for run in swap.drift.reference if run in own), default=-1)
        nearby = own[since + 1 : own.index(swap.run) + WINDOW]
        if swap.run in found or others.isdisjoint(nearby):
            found[swap.run] = swap.drift
    return tuple(
        DriftMark(**dict(found[point.run]), model=point.model, run=point.run, time=point.time)
        for point in points
        if point.run in found
    )


def read_confirmed_drift(source: Reader, events: Iterable[DriftSeen]) -> Iterator[NightDrift]:
    """Yield the drift that nights recorded and confirmed, with its figures."""
    for event in (each for each in events if each.confirmation):
        gated = latest_verdict(source, event.run)
        drift = gated.drift if gated else None
        if not (drift and drift.confirmed and drift.reference == event.reference):
            *reference, run = (find_run(source, each) for each in (*event.reference, event.run))
            version = run.benchmark_version
            table = DrawTable(source, {version: read_entries(source, run.benchmark, version)})
            drift = table.test(reference, run).at(1.0).model_copy(update={"confirmed": True})
        names = event.model_dump(include={"benchmark", "model", "run", "confirmation"})
        yield NightDrift(**names, drift=drift)


def _series(source: Reader, points: Sequence[Point]) -> list[list[Point]]:
    """Gather the runs of each model name, version and address that were asked and scored alike."""
    series: dict[Hashable, list[Point]] = defaultdict(list)
    methods: dict[str, str] = {}
    setups = read_setups(source, points)
    for point in points:
        if is_mostly_fresh(point) and not point.unpaired:
            if point.benchmark_version not in methods:
                methods[point.benchmark_version] = scoring_method(source, point)
            series[point.model, setups[point.run], methods[point.benchmark_version]].append(point)
    return [runs for runs in series.values() if len(runs) > 1]


def _search(table: DrawTable, runs: Sequence[Point]) -> Iterator[tuple[str, Drift]]:
    """Yield each swap by its first run's id. The newest run is tested as the gate would."""
    draws, newest = table.draws(runs), len(runs) - 1
    periods = find_periods(draws, table.clusters, LASTING_LEVEL)
    starts = {each.runs[0]: (each.start, each.reference) for each in periods if each.start}
    if earlier := periods[-1].runs[-1 - WINDOW : -1]:
        found = measure_disagreement([draws[n] for n in earlier], draws[-1:], table.clusters)
        starts[newest] = found, earlier
    for at, (found, reference) in starts.items():
        gated = gate.drift if (gate := runs[at].gate) else None
        confirmed = True if at < newest else gated and gated.confirmed
        if found.is_drift(DEFAULT_LEVEL) and confirmed is not False:
            drift = table.explain(found, [runs[n] for n in reference], runs[at]).at(DEFAULT_LEVEL)
            yield runs[at].run, drift.model_copy(update={"confirmed": confirmed})
