"""Finds the drift that is new tonight, and remembers it so that later nights let it stand.

The gate goes on seeing a swap for as long as the baseline is from before it. So once one is
confirmed, a night compares with the runs since then.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Comparison, Decision, Drift
from benchledger.domain.nights import DriftSeen, NightDrift, pair_subject
from benchledger.domain.runs import Run, is_answered
from benchledger.gating.causes import RunChanges
from benchledger.queries.drift import (
    SHARE_OF_ALPHA,
    DrawTable,
    confirm_drift,
    drift_at,
    read_drift,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import get_version, read_entries

_MOST_RUNS = 12

_Test = Callable[[Reader, Run], Drift | None]


class _Sighting(NamedTuple):
    run: Run
    drift: Drift
    test: _Test | None
    """How to test a fresh run. None if the gate saw the drift, and so does that too."""
    since: str | None = None
    """Last night's run, if that showed it first. Tonight's is then the confirmation."""


class DriftWatch:
    """Tests a night's runs for new drift, whether or not they have a baseline."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._level = SHARE_OF_ALPHA * project.settings.gate.alpha
        self._seen: dict[str, _Sighting | None] = {}

    def look(self, source: Reader, runs: Sequence[Run], decision: Decision | None) -> list[str]:
        """Test the runs, each once, and return the ids of those whose drift needs confirming."""
        gated = _by_candidate(decision)
        for run in runs:
            if run.run not in self._seen and is_answered(run):
                self._seen[run.run] = self._find(source, run, gated.get(run.run))
        return [run for run, seen in self._seen.items() if seen and not seen.since]

    def settle(
        self, store: Store, decision: Decision | None, trials: Mapping[str, str | None]
    ) -> list[NightDrift]:
        """Confirm or withdraw what was seen, by the fresh run of each run, and record the rest."""
        found, gated = [], _by_candidate(decision)
        for run, drift, test, since in filter(None, self._seen.values()):
            trial, settled = trials.get(run.run), None
            if since:
                message = f"{drift.message} The night before, run {since} showed it too."
                trial, drift = run.run, drift.model_copy(update={"message": message})
                settled = drift.model_copy(update={"confirmed": True})
            elif test and run.run in trials:
                fresh = test(store, find_run(store, trial)) if trial else None
                settled = confirm_drift(drift, fresh, trial)
            elif not test and run.run in gated:
                settled = gated[run.run].drift
            drift = settled or drift
            names = {"benchmark": run.benchmark, "model": run.model, "run": since or run.run}
            found.append(NightDrift(**names, confirmation=trial, drift=drift))
            if drift.changed:
                seen = DriftSeen(
                    **names,
                    model_version=run.model_version,
                    reference=drift.reference,
                    confirmation=trial if drift.confirmed else None,
                )
                store.append(seen)
        return found

    def _find(self, source: Reader, run: Run, gated: Comparison | None) -> _Sighting | None:
        stored = read_indexed_events(source, DriftSeen, pair_subject(run.benchmark, run.model))
        earlier = [
            event
            for _, _, event in stored
            # An earlier attempt at this night is no history.
            if event.model_version == run.model_version
            and run.run not in (event.run, event.confirmation)
        ]
        if earlier and (again := self._seen_again(source, run, earlier[-1])):
            return again
        test: _Test | None
        if swaps := [each for each in earlier if each.confirmation]:
            test = partial(self._test, self._runs_since(source, run, swaps[-1]))
        else:
            test = None if gated else partial(read_drift, level=self._level)
        drift = test(source, run) if test else gated and gated.drift
        if not (drift and drift.changed and drift.same_version):
            return None
        reference = [find_run(source, each) for each in drift.reference]
        if (alike := self._alike(source, reference, run)) != reference:
            # The baseline is from before a change of ours. The nights since can still show a swap.
            since = [each for each in _nights(source, run) if each.time > reference[-1].time]
            alike += self._alike(source, since[-_MOST_RUNS:], run)
            test = partial(self._test, alike[-_MOST_RUNS:])
            drift = test(source, run)
        return _Sighting(run, drift, test) if drift and drift.changed else None

    def _seen_again(self, source: Reader, run: Run, last: DriftSeen) -> _Sighting | None:
        """Let a run confirm the drift of the night before, which had no fresh run to settle it."""
        if last.confirmation or [each.run for each in _nights(source, run)[-1:]] != [last.run]:
            return None
        reference = [find_run(source, each) for each in last.reference]
        drift = self._test(self._alike(source, reference, run), source, run)
        return _Sighting(run, drift, None, last.run) if drift and drift.changed else None

    def _runs_since(self, source: Reader, run: Run, swap: DriftSeen) -> list[Run]:
        first = [find_run(source, each) for each in (swap.run, swap.confirmation) if each]
        later = [each for each in _nights(source, run) if each.time > first[-1].time]
        return self._alike(source, [*first, *later][-_MOST_RUNS:], run)

    def _alike(self, source: Reader, runs: Sequence[Run], run: Run) -> list[Run]:
        """Keep the runs since which nothing changed on the user's side."""
        return [old for old in runs if RunChanges(source, self._project, old, run).is_nothing]

    def _test(self, reference: Sequence[Run], source: Reader, run: Run) -> Drift | None:
        """Test a run against just those of these runs that had its scorer."""
        name, version = run.benchmark, run.benchmark_version
        scorer = get_version(source, name, version).scorer
        kept = [
            r for r in reference if get_version(source, name, r.benchmark_version).scorer == scorer
        ]
        if not kept:
            return None
        table = DrawTable(source, {version: read_entries(source, name, version)})
        return drift_at([table.test(kept, run)], self._level)


def _nights(source: Reader, run: Run) -> list[Run]:
    """List the pair's whole runs before this one, oldest first."""
    return [
        each
        for each in list_runs(source, run.benchmark, run.model)
        if each.time < run.time
        and is_answered(each)
        and not (each.trial or each.derived_from or each.partial > run.partial)
    ]


def _by_candidate(decision: Decision | None) -> dict[str, Comparison]:
    return {each.candidate: each for each in decision.comparisons} if decision else {}
