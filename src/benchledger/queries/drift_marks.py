"""Finds the runs of a trend at which a model began to answer differently under the same version."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial

from benchledger.domain.decisions import Drift
from benchledger.queries.drift import DEFAULT_LEVEL, DrawTable, DriftTest, is_mostly_fresh
from benchledger.queries.samples import scoring_method
from benchledger.queries.trends import Point
from benchledger.stats.drift import measure_disagreement
from benchledger.stats.swaps import WINDOW, find_periods
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

LASTING_LEVEL = 5e-5
"""The level of each test for a lasting swap. A year of nights has thousands of places to try."""
_MOST_RESULTS, _FEWEST_ITEMS = 20_000, 200
"""A series with more results is searched on a sample of its items."""


class DriftMark(Drift):
    """The first run after a swap. Later runs that answer as it does confirm it too."""

    model: str
    run: str
    time: datetime


def read_drift_marks(source: Reader, points: Sequence[Point]) -> tuple[DriftMark, ...]:
    """Search the runs of each model name and version that were asked and scored alike."""
    series: dict[Hashable, list[Point]] = defaultdict(list)
    methods: dict[str, str] = {}
    for point in points:
        if is_mostly_fresh(point) and not point.unpaired:
            if point.benchmark_version not in methods:
                methods[point.benchmark_version] = scoring_method(source, point)
            series[point.model, point.model_version, methods[point.benchmark_version]].append(point)
    entries, marks = cache(partial(read_entries, source)), []
    for runs in (each for each in series.values() if len(each) > 1):
        most = max(_MOST_RESULTS // sum(run.repeats for run in runs), _FEWEST_ITEMS)
        versions = {r.benchmark_version: entries(r.benchmark, r.benchmark_version) for r in runs}
        found = dict(_search(DrawTable(source, versions, most), runs))
        marks += [
            DriftMark(**dict(drift), model=runs[at].model, run=runs[at].run, time=runs[at].time)
            for at, drift in sorted((found | _seen_by_the_gate(runs, list(found))).items())
        ]
    order = {point.run: n for n, point in enumerate(points)}
    return tuple(sorted(marks, key=lambda mark: order[mark.run]))


def _search(table: DrawTable, runs: Sequence[Point]) -> Iterator[tuple[int, Drift]]:
    """Yield each swap by its first run's position. The newest run is tested as the gate would."""
    draws, newest = table.draws(runs), len(runs) - 1
    periods = find_periods(draws, table.clusters, LASTING_LEVEL)
    starts = {each.runs[0]: (each.start, each.reference) for each in periods if each.start}
    if earlier := periods[-1].runs[-1 - WINDOW : -1]:
        found = measure_disagreement([draws[n] for n in earlier], draws[-1:], table.clusters)
        starts[newest] = found, earlier
    for at, (found, reference) in starts.items():
        test = DriftTest(found, [runs[n] for n in reference], True, table.examples(found))
        confirmed = True if at < newest else (gated := _gated(runs[at])) and gated.confirmed
        if (drift := test.at(DEFAULT_LEVEL)).changed and confirmed is not False:
            yield at, drift.model_copy(update={"confirmed": confirmed})


def _seen_by_the_gate(runs: Sequence[Point], marked: Sequence[int]) -> dict[int, Drift]:
    """Return the first night of each confirmed drift that the search has not marked.

    The gate had all items and a fresh run, so it can see a swap that lasted a single night.
    """
    positions, seen, last = {run.run: n for n, run in enumerate(runs)}, {}, -WINDOW - 1
    for at, run in enumerate(runs):
        if not ((drift := _gated(run)) and drift.changed and drift.same_version):
            continue
        since = max((positions.get(each, -1) for each in drift.reference), default=-1)
        is_known = at - last <= WINDOW or any(since < n <= at + WINDOW for n in marked)
        if drift.confirmed and not is_known:
            seen[at] = drift
        last = at if drift.confirmed or is_known else last
    return seen


def _gated(run: Point) -> Drift | None:
    return run.gate.drift if run.gate else None
