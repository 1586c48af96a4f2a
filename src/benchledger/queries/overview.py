"""Reads the state of a whole project: its last nights, its failed audits, and each pair."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple, get_args

from benchledger.domain.benchmarks import draft_name
from benchledger.domain.events import AUTHORING_TAG
from benchledger.domain.nights import DriftSeen, Pair
from benchledger.domain.runs import Run
from benchledger.domain.schedules import scheduled_times
from benchledger.queries.answers import REDACTED
from benchledger.queries.audits import DatedAudit, read_dated_audit
from benchledger.queries.nights import NightRecord, read_nights
from benchledger.queries.standings import Expectations, PairStatus, StandingReader, State
from benchledger.queries.versions import find_current_version
from benchledger.storage.changes import list_run_starts
from benchledger.storage.decisions import (
    benchmarks_with_failed_audits,
    current_baselines,
    gated_runs,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, head
from benchledger.storage.texts import read_texts

SPEND_DAYS = 30
NIGHTS_CHECKED = 7
_TIME_TO_START = timedelta(hours=1)
_STATES: Sequence[State] = get_args(State)


class NightStanding(NamedTuple):
    """A night, and how the pairs that it set out to run stand today."""

    record: NightRecord
    own: list[PairStatus]
    """Those that have had no later run or night."""
    others: list[PairStatus]

    @property
    def went_well(self) -> bool:
        return self.record.outcome in ("pass", "ungated")

    @property
    def is_mended(self) -> bool:
        """Whether it went wrong, but every pair that it had has a sound run by now."""
        record, standings = self.record, self.own + self.others
        if self.went_well or record.ending == "going" or not (record.knows_plan and record.pairs):
            return False
        # No run can vouch for a step that failed after all the night's own runs were made.
        if self.own and (record.untold or not all(each.pairs for each in record.problems)):
            return False
        return all(each.is_settled or each.is_retired for each in standings)


class Overview(NamedTuple):
    """The state of every model on every benchmark, with the project's recent spending."""

    nights: list[NightStanding]
    """The last night, and then those earlier ones whose trouble it has not superseded."""
    messages: Mapping[str, str]
    """The text of each problem of a night that is the last word on something, by its hash."""
    failed_audits: list[DatedAudit]
    standings: list[PairStatus]
    """Worst first."""
    spend_usd: float | None
    """The cost of the last `SPEND_DAYS` days, even of models that have only trials."""
    night_runs: list[datetime]
    """When each night began, and each run that belongs to one."""


def read_overview(source: Reader, now: datetime, expected: Expectations | None = None) -> Overview:
    expected, runs = expected or Expectations(), list_runs(source)
    nights = read_nights(source, runs, expected.pairs)
    last_night = {pair: night for night in nights for pair in night.pairs}
    series: dict[Pair, list[Run]] = defaultdict(list)
    for run in runs:
        series[run.benchmark, run.model].append(run)
    originals = [run for run in runs if not (run.trial or run.derived_from)]
    ran = {(run.benchmark, run.model) for run in originals}
    # A pair that never ran, and that the project file has lost, leaves nothing to show.
    pairs = {*ran, *(expected.pairs or last_night)}
    reader = _standing_reader(source, expected)
    standings = [
        reader.read(pair, series[pair], last_night.get(pair))._replace(
            spend_usd=_recent_spend(series[pair], now)
        )
        for pair in pairs
    ]
    standings.sort(key=_worst_first_key)
    newest_first = sorted(
        {night.seq: night for night in (*last_night.values(), *nights[-1:])}.values(),
        key=lambda night: -night.seq,
    )
    hashes = [problem.message for night in newest_first for problem in night.problems]
    texts = read_texts(source, hashes)
    # A benchmark that a night was to run, and that has left the project file, needs no mending.
    retired = {name for name, _ in last_night} - {
        e.benchmark for e in standings if not e.is_retired
    }
    nightly = (run for run in originals if run.night and run.tags.get(AUTHORING_TAG) != run.night)
    return Overview(
        _nights_to_show(newest_first, standings),
        {digest: texts.get(digest, REDACTED) for digest in hashes},
        _failed_audits(reader.failing, standings, retired),
        standings,
        _recent_spend(runs, now),
        [*(run.time for run in nightly), *(night.began for night in nights if night.night)],
    )


def last_due(cron: str, timezone: str, now: datetime) -> datetime | None:
    """Return the last scheduled time whose night has had time to start."""
    return next(scheduled_times(cron, timezone, now - _TIME_TO_START, reverse=True), None)


def missing_nights(
    night_runs: Sequence[datetime], cron: str, timezone: str, now: datetime
) -> list[datetime]:
    """Return the recent scheduled times at which no night ran, newest first.

    A time counts as kept if a night's run began before the next one was due. Nothing is due before
    the first night, so a project that runs none misses none.
    """
    if not night_runs:
        return []
    due = list(
        islice(scheduled_times(cron, timezone, now - _TIME_TO_START, reverse=True), NIGHTS_CHECKED)
    )
    first = min(night_runs)
    return [
        time
        for following, time in pairwise([now + _TIME_TO_START, *due])
        if time > first and not any(time <= began < following for began in night_runs)
    ]


def _standing_reader(source: Reader, expected: Expectations) -> StandingReader:
    @cache
    def audit_of(benchmark: str, version: str) -> DatedAudit | None:
        return read_dated_audit(
            source,
            benchmark,
            version,
            expected.quality(benchmark),
            expected.purposes.get(benchmark),
        )

    seen = (event for *_, event in read_indexed_events(source, DriftSeen))
    return StandingReader(
        source,
        expected,
        starts={each.run: each.seq for each in list_run_starts(source, head(source).seq)},
        gated=gated_runs(source),
        baselines=current_baselines(source),
        drift={run: each for each in seen for run in (each.run, each.confirmation) if run},
        failing=_failing_benchmarks(source, audit_of),
        audit_of=audit_of,
    )


def _failing_benchmarks(
    source: Reader, audit_of: Callable[[str, str], DatedAudit | None]
) -> dict[str, DatedAudit]:
    """Find the benchmarks whose current version failed its audit.

    A version whose scorer fails its controls is never run, so the runs alone would not show it.
    """
    names = (name for name in benchmarks_with_failed_audits(source) if name != draft_name(name))
    audits = {name: audit_of(name, find_current_version(source, name).version) for name in names}
    return {name: last for name, last in audits.items() if last and not last.audit.passed}


def _failed_audits(
    failing: Mapping[str, DatedAudit], standings: Sequence[PairStatus], retired: set[str]
) -> list[DatedAudit]:
    """List those of current versions and of the shown runs, apart from retired benchmarks'."""
    shown = (each.last_audit for each in standings if not each.is_retired)
    failed = {
        (last.audit.benchmark, last.audit.benchmark_version): last
        for last in (*failing.values(), *shown)
        if last and not last.audit.passed
    }
    return [failed[name, version] for name, version in sorted(failed) if name not in retired]


def _nights_to_show(
    nights: Sequence[NightRecord], standings: Sequence[PairStatus]
) -> list[NightStanding]:
    """Choose the last night, and the earlier ones whose trouble stands. Both go newest first.

    After a failed start, the night before it is shown too while it has the last word on a pair.
    """
    by_pair = {(each.benchmark, each.model): each for each in standings}
    last_started = next((night for night in nights if night.night), None)
    shown = []
    for record in nights:
        planned = [by_pair[pair] for pair in record.pairs if pair in by_pair]
        own = [each for each in planned if each.night is record]
        night = NightStanding(record, own, [each for each in planned if each.night is not record])
        stands = not (night.went_well or all(each.is_settled or each.is_retired for each in own))
        if record is nights[0] or stands or (own and record is last_started):
            shown.append(night)
    return shown


def _recent_spend(runs: Iterable[Run], now: datetime) -> float | None:
    """Sum the known costs of the runs of the last `SPEND_DAYS` days.

    Runs are dated by when they finished, since a rescored run has its original's start time but
    paid its judges later.
    """
    since = now - timedelta(days=SPEND_DAYS)
    recent = (run for run in runs if (run.finished or run.time) >= since)
    costs = [
        run.cost_usd if run.cost_usd is not None else run.judge_cost_usd or None for run in recent
    ]
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def _worst_first_key(standing: PairStatus) -> tuple[object, ...]:
    """Return the sort key that puts the worst state first, and then the largest drop."""
    rank: float = _STATES.index(standing.state)
    if standing.unanswered:
        rank = min(rank, _STATES.index("failed_audit"))
    elif standing.state == "ungated" and standing.has_baseline:
        rank = _STATES.index("stale")
    elif standing.has_drifted:
        rank = min(rank, _STATES.index("pass") - 0.5)
    delta = standing.gate.delta or 0 if standing.gate else 0
    return standing.is_retired, rank, delta, standing.benchmark, standing.model
