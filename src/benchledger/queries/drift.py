"""Chooses the earlier runs that a run is to agree with, and tests it against them for drift."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from benchledger.domain.decisions import Drift, Policy
from benchledger.domain.errors import format_list
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import CONFIRMS, Run
from benchledger.queries.rescoring import ScoredResults, rescore_under
from benchledger.queries.samples import are_unpaired
from benchledger.stats.drift import Disagreement, Draws, measure_disagreement
from benchledger.stats.swaps import find_periods
from benchledger.storage.draws import FreshResults, read_fresh_results
from benchledger.storage.runs import get_run, list_runs, oldest_first, read_addresses
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, list_versions, read_entries

SHARE_OF_ALPHA = 0.1
"""Drift is tested at this part of the policy's alpha."""
DEFAULT_LEVEL = SHARE_OF_ALPHA * Policy.model_fields["alpha"].default
REFERENCE_LEVEL = 0.002
"""The level at which earlier runs are found to be of another period, and so no reference."""
_MOST_RUNS, _FEWEST_RUNS, _MOST_RESULTS = 12, 2, 200_000
"""Bound the history that is read. The more items there are, the fewer runs it takes."""
_MOST_REPEATS = 20
_MOST_IDS = 10_000  # that one query may name
_EXAMPLES = 5
_MOSTLY = 0.9
_SILENT = "The model answers differently, though its version is the same. That is drift"
_SILENT_OR_JUDGE = (
    "The model answers differently, or its judge scores differently, though their versions are the "
    "same. That is drift"
)
_OF_SCORER = (
    "The same answers now get other scores. Look at the judge or scorer, and at any passages or "
    "actions that it reads. That is drift"
)
_OURS = "The model's {} was changed, which can explain this drift"


def read_setups(source: Reader, runs: Sequence[Run]) -> dict[str, Hashable]:
    """Map runs' ids to their model's version and address. Another server may have other weights."""
    addresses = read_addresses(source, (run.original for run in runs))
    return {run.run: (run.model_version, frozenset(addresses[run.original])) for run in runs}


class DrawTable:
    """Lines up runs' fresh results by their items' content. Of an item's copies, one counts."""

    def __init__(
        self, source: Reader, entries: Mapping[str, Sequence[ItemEntry]], most: int | None = None
    ) -> None:
        """`entries` has the benchmark versions whose items are wanted, by their hashes.

        `most` limits each to the items with the lowest hashes, which are a fair sample.
        """
        self._source, self._entries = source, dict(entries)
        wanted = [sorted(each, key=attrgetter("hash"))[:most] for each in entries.values()]
        distinct = {e.hash: e for each in wanted for e in reversed(each)}
        is_sample = sum(map(len, wanted)) < sum(map(len, entries.values()))
        ids = {e.id for each in entries.values() if is_sample for e in each if e.hash in distinct}
        self._only = ids if 0 < len(ids) <= _MOST_IDS else None
        self.items = [distinct[content] for content in sorted(distinct)]
        self._rows = {entry.hash: n for n, entry in enumerate(self.items)}
        numbers: dict[str, int] = {}
        self.clusters = np.array([numbers.setdefault(e.cluster, len(numbers)) for e in self.items])
        self._places: dict[tuple[str, str], tuple[np.ndarray, ...]] = {}
        self._draws: dict[str, Draws] = {}

    def add(self, run: Run, scored: ScoredResults) -> None:
        """Use results that are at hand, and may have been scored anew, in place of stored ones."""
        version = run.run if scored.rescored else run.benchmark_version
        self._entries.setdefault(version, scored.entries)
        self._draws[run.run] = self._arrange(version, FreshResults.of(scored.results))

    def draws(self, runs: Sequence[Run]) -> list[Draws]:
        unread = {run.run: run for run in runs if run.run not in self._draws}
        found = dict(read_fresh_results(self._source, unread, self._only))
        for name, run in unread.items():
            if (version := run.benchmark_version) not in self._entries:
                self._entries[version] = read_entries(self._source, run.benchmark, version)
            results = found.pop(name) if name in found else FreshResults.of(())
            self._draws[name] = self._arrange(version, results)
        return [self._draws[run.run] for run in runs]

    def test(self, reference: Sequence[Run], run: Run, alike: Sequence[Run] = ()) -> "DriftTest":
        """Test a run, or else all of the runs `alike`, against a reference."""
        sides = self.draws(reference), self.draws(alike or [run])
        return self.explain(measure_disagreement(*sides, self.clusters), reference, run)

    def explain(self, found: Disagreement, reference: Sequence[Run], run: Run) -> "DriftTest":
        """Say what a run's disagreement with a reference can be put down to."""
        runs = [*reference, run]
        same_version = len(set(read_setups(self._source, runs).values())) == 1
        if not found.by_answers and self._has_same_answers(runs, found.disagreeing):
            cause = _OF_SCORER
        elif same_version:
            cause = _SILENT_OR_JUDGE if run.served_judges and not found.by_answers else _SILENT
        else:
            is_moved = all(each.model_version == run.model_version for each in reference)
            cause = _OURS.format("address" if is_moved else "version")
        examples = tuple(self.items[row].id for row in found.disagreeing[:_EXAMPLES])
        return DriftTest(found, reference, same_version, cause, examples)

    def _has_same_answers(self, runs: Sequence[Run], rows: np.ndarray) -> bool:
        """Whether most of these items have one answer throughout, as far as answers are stored."""
        *old, new = (draws[-1, rows] for draws in self.draws(runs))
        if not old:
            return False
        sides = np.concatenate(old, axis=1), new
        lowest, highest = ([f.reduce(side, axis=1) for side in sides] for f in (np.fmin, np.fmax))
        return bool(2 * (np.minimum(*lowest) == np.maximum(*highest)).sum() > len(rows))

    def _arrange(self, version: str, results: FreshResults) -> Draws:
        key = version, results.items
        if key not in self._places:  # Most runs of a version list the same ids.
            self._places[key] = self._locate(self._entries[version], results.items)
        kept, rows, repeats = self._places[key]
        draws = np.full((len(results.values), len(self.items), repeats.max(initial=0) + 1), np.nan)
        draws[:, rows, repeats] = results.values[:, kept]
        return draws

    def _locate(self, entries: Sequence[ItemEntry], ids: str) -> tuple[np.ndarray, ...]:
        """Return the positions of the results that count, and the row and the repeat of each."""
        first = {entry.hash: entry.id for entry in reversed(entries)}
        row_of = {item: self._rows.get(content, -1) for content, item in first.items()}
        rows = np.array([row_of.get(item, -1) for item in ids.split("\n")])
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        repeats = np.arange(len(rows)) - np.searchsorted(rows, rows)
        counts = (rows >= 0) & (repeats < _MOST_REPEATS)
        return order[counts], rows[counts], repeats[counts]


class DriftTest(NamedTuple):
    """A run's disagreement with one reference."""

    found: Disagreement
    reference: Sequence[Run]
    same_version: bool
    cause: str
    """What drift would mean here, as the start of a sentence."""
    examples: tuple[str, ...]
    is_against_baseline: bool = False

    def at(self, level: float) -> Drift:
        found, changed = self.found, self.found.is_drift(level)
        runs = f"{len(self.reference)} reference runs" if self.reference[1:] else "reference run"
        counts = (
            f"{len(found.disagreeing):,} of {found.items:,} items disagree with the {runs} in "
            f"their {'answers' if found.by_answers else 'scores'}, where about "
            f"{round(found.usual):,} would be usual"
        )
        message = f"No drift is seen: {counts}."
        if changed:
            message = f"{self.cause}: {counts}. Among them: {format_list(self.examples)}."
        return Drift(
            changed=changed,
            p_value=found.p_value,
            items=found.items,
            disagreeing=len(found.disagreeing),
            usual=round(found.usual, 1),
            examples=self.examples if changed else (),
            reference=tuple(run.run for run in self.reference),
            same_version=self.same_version,
            message=message,
        )


def is_mostly_fresh(run: Run) -> bool:
    """Whether a run is complete, and not mainly errors or reused answers."""
    return run.status == "complete" and 2 * (run.scored - run.reused) >= run.items * run.repeats


def drift_at(tests: Sequence[DriftTest], level: float) -> Drift | None:
    """Report the first test that finds drift, or else the last. None if none could find any."""
    able = [test for test in tests if test.found.smallest_p_value <= level]
    results = [test.at(level / len(able)) for test in able]
    return next((each for each in results if each.changed), results[-1] if results else None)


def read_drift(
    source: Reader, run: Run, baseline: Sequence[Run] = (), level: float = DEFAULT_LEVEL
) -> Drift | None:
    """Test a run for drift from its baseline, or without one from the nights just before it."""
    if are_unpaired(source, baseline, [run]):
        return None
    version = get_version(source, run.benchmark, run.benchmark_version)
    pool = [(old, rescore_under(source, old, version)) for old in oldest_first(source, baseline)]
    return drift_at(read_drift_tests(source, run, rescore_under(source, run, version), pool), level)


def confirm_drift(first: Drift | None, second: Drift | None, trial: str | None) -> Drift | None:
    """Confirm or withdraw the drift of a run by that of `trial`, the fresh run made to check it.

    A fresh run that is missing, or lacks many of the items, settles nothing.
    """
    if not (first and first.changed):
        return first
    if second and second.changed:
        # If the fresh run differs only from another version, no more than that is confirmed.
        seen = second if first.same_version and not second.same_version else first
        message = f"{seen.message} A fresh run, {trial}, confirms it."
        return seen.model_copy(update={"confirmed": True, "message": message})
    if second and second.items >= _MOSTLY * first.items:
        message = (
            f"The run seemed to have drifted, with {first.disagreeing:,} items that disagree where "
            f"about {round(first.usual):,} would be usual. A fresh run, {trial}, did not "
            "confirm it."
        )
        update = {"changed": False, "confirmed": False, "examples": (), "message": message}
        return first.model_copy(update=update | {"p_value": max(first.p_value, second.p_value)})
    return first.model_copy(update={"message": f"{first.message} No fresh run could settle it."})


def read_drift_tests(
    source: Reader, run: Run, scored: ScoredResults, pool: Sequence[tuple[Run, ScoredResults]]
) -> list[DriftTest]:
    """Test a run against the nights before it, against its baseline, or both.

    `pool` has the baseline's runs, oldest first, as the run's benchmark version scores them. The
    nights before count on their own only if the baseline is of another model version or address,
    or missing. Otherwise a swap that follows a change of ours would pass for that change.
    """
    if run.scored <= run.reused:
        return []
    history = _History(source, run, scored)
    baseline = history.baseline(pool)
    tests = []
    if not baseline or len(set(read_setups(source, [baseline[-1], run]).values())) > 1:
        nights = history.of_version(run)[-history.most :]
        if nights and not are_unpaired(source, nights[-1:], [run]):
            tests.append(history.test(history.period(nights, nights[-1])))
    if baseline:
        tests.append(history.test_against_baseline(baseline)._replace(is_against_baseline=True))
    return tests


class _History:
    """The runs that one run can be compared with. Each holds answers that no other does."""

    def __init__(self, source: Reader, run: Run, scored: ScoredResults) -> None:
        self._source, self._run = source, run
        self._table = DrawTable(source, {run.benchmark_version: scored.entries})
        self._table.add(run, scored)
        # A fresh run has the reference of the run that it is to confirm.
        self._now = get_run(source, run.tags[CONFIRMS]) or run if CONFIRMS in run.tags else run
        self._own = {run.original, self._now.original}
        self._series: dict[str, list[Run]] = {}
        methods = {v.version: (v.prompt, v.scorer) for v in list_versions(source, run.benchmark)}
        self._versions = {v for v, m in methods.items() if m == methods[run.benchmark_version]}
        self.most = min(max(_MOST_RESULTS // (run.items * run.repeats), _FEWEST_RUNS), _MOST_RUNS)

    def baseline(self, pool: Sequence[tuple[Run, ScoredResults]]) -> list[Run]:
        """Return those of the baseline's runs that have fresh answers to compare."""
        distinct = {}
        for run, scored in pool:
            is_replaced = run.sampled and run.run not in {r.run for r in self._runs(run.model)}
            if not (scored.incomparable or is_replaced or run.original in self._own):
                self._table.add(run, scored)
                distinct[run.original] = run
        return list(distinct.values())

    def of_version(self, like: Run, pool: Iterable[Run] = ()) -> list[Run]:
        """List the earlier runs with the name and setup of `like`, and `pool`, oldest first."""
        pooled, now = {run.original: run for run in pool}, self._now
        series = self._runs(like.model)
        if all(run.run != now.run for run in series):
            series = oldest_first(self._source, [*series, now])
        earlier = {
            run.original: run
            for run in takewhile(lambda each: each.original not in self._own, series)
            if run.model_version == like.model_version
            and run.benchmark_version in self._versions
            and is_mostly_fresh(run)
            and run.partial <= now.partial
            # Any other trial may have run code that was being tried out.
            and (not run.trial or CONFIRMS in run.tags)
        }
        setups = read_setups(self._source, [*earlier.values(), like])
        earlier = {key: run for key, run in earlier.items() if setups[run.run] == setups[like.run]}
        runs = list((earlier | pooled).values())
        return oldest_first(self._source, runs) if pooled.keys() - earlier.keys() else runs

    def period(self, runs: Sequence[Run], member: Run) -> list[Run]:
        """Return those of `runs` that are in one period with `member`, and so answer alike."""
        periods = find_periods(self._table.draws(runs), self._table.clusters, REFERENCE_LEVEL)
        at = runs.index(member)
        return next(([runs[n] for n in each.runs] for each in periods if at in each.runs), [member])

    def test_against_baseline(self, pool: Sequence[Run]) -> DriftTest:
        """Test against the baseline, and the runs around it that answered as its newest did.

        The reference thus stays the same on the nights after a swap.
        """
        newest = pool[-1]
        alike = [run for run in pool if run.model_version == newest.model_version]
        runs = self.of_version(newest, alike)
        runs = runs if len(runs) > 1 else list(pool)
        at, pooled = runs.index(newest), {run.run for run in pool}
        nearest = sorted(range(len(runs)), key=lambda n: (runs[n].run not in pooled, abs(n - at)))
        chosen = sorted(nearest[: max(self.most, min(len(pool), _MOST_RUNS))])
        reference = self.period([runs[n] for n in chosen], newest)
        if len(reference) == 2 and not pooled.issuperset(run.run for run in reference):
            # It takes a third run to show that two differ.
            reference = [r for r in self.period([*reference, self._run], newest) if r in reference]
        # Runs that all differ from each other look like one noisy period. The baseline's own
        # repeats, if it has any, show which of them are unlike it.
        if own := [run for run in reference if run.run in pooled]:
            reference = [run for run in reference if run in own or not self._differs(own, run)]
        test = self.test(reference)
        if test.found.items:
            return test
        # A single answer on each side says nothing, but the nights before may repeat this run's.
        nights = [r for r in self.of_version(self._run)[-self.most :] if r not in reference]
        return self.test(reference, self.period([*nights, self._run], self._run))

    def test(self, reference: Sequence[Run], candidates: Sequence[Run] = ()) -> DriftTest:
        reference = [each for each in reference if each.scored > each.reused] or reference
        return self._table.test(reference, self._run, candidates)

    def _differs(self, reference: Sequence[Run], run: Run) -> bool:
        sides = self._table.draws(reference), self._table.draws([run])
        return measure_disagreement(*sides, self._table.clusters).is_drift(REFERENCE_LEVEL)

    def _runs(self, model: str) -> list[Run]:
        if model not in self._series:
            self._series[model] = list_runs(self._source, self._run.benchmark, model)
        return self._series[model]
