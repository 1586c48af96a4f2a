"""Reads the state of a whole project: its last nights, its failed audits, and each pair."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import islice, pairwise
from typing import NamedTuple, get_args

from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import draft_name
from benchledger.domain.events import AUTHORING_TAG
from benchledger.domain.nights import DriftSeen, Pair
from benchledger.domain.runs import Run
from benchledger.domain.schedules import scheduled_times
from benchledger.queries.answers import REDACTED
from benchledger.queries.nights import NightRecord, read_nights
from benchledger.queries.standings import Expectations, PairStatus, StandingReader, State
from benchledger.storage.changes import list_run_starts
from benchledger.storage.decisions import current_baselines, gated_runs, last_audited, latest_audit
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
    failed_audits: list[Audit]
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
    starts = {each.run: each.seq for each in list_run_starts(source, head(source).seq)}
    failing = _failing_benchmarks(source, originals, starts)
    reader = _standing_reader(source, expected, starts, failing)
    standings = [
        reader.read(pair, series[pair], last_night.get(pair))._replace(
            spend_usd=_recent_spend(series[pair], now)
        )
        for pair in pairs
    ]
    standings.sort(key=_worst_first_key)
    telling = {night.seq: night for night in (*last_night.values(), *_newest(nights))}
    hashes = [problem.message for night in telling.values() for problem in night.problems]
    texts = read_texts(source, hashes)
    nightly = (run for run in originals if run.night and run.tags.get(AUTHORING_TAG) != run.night)
    return Overview(
        _nights_to_show(list(telling.values()), _newest(nights), standings),
        {digest: texts.get(digest, REDACTED) for digest in hashes},
        _failed_audits(failing, standings),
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


def _standing_reader(
    source: Reader, expected: Expectations, starts: Mapping[str, int], failing: Mapping[str, Audit]
) -> StandingReader:
    baselines, audit = current_baselines(source), cache(partial(latest_audit, source))
    seen = (event for *_, event in read_indexed_events(source, DriftSeen))
    return StandingReader(
        source,
        expected,
        starts,
        gated=gated_runs(source),
        baselines=baselines,
        promoted={run for pool in baselines.values() for run in pool},
        drift={run: each for each in seen for run in (each.run, each.confirmation) if run},
        audit_of=lambda name, version: failing.get(name) or (audit(name, version) if version else None),
    )


def _failing_benchmarks(
    source: Reader, runs: Sequence[Run], starts: Mapping[str, int]
) -> dict[str, Audit]:
    """Find the benchmarks whose current version, the one last run or audited, failed its audit.

    A version whose scorer fails its controls is never run, so the runs alone would not show it.
    """
    current = last_audited(source)
    for run in runs:
        if run.benchmark in current and not run.partial:
            newer = starts[run.run], run.benchmark_version
            current[run.benchmark] = max(current[run.benchmark], newer)
    audits = (latest_audit(source, name, version) for name, (_, version) in current.items())
    return {
        each.benchmark: each
        for each in audits
        if each and not each.passed and each.benchmark != draft_name(each.benchmark)
    }


def _failed_audits(failing: Mapping[str, Audit], standings: Sequence[PairStatus]) -> list[Audit]:
    """List those of current versions and of the shown runs, apart from retired benchmarks'."""
    active = [each for each in standings if not each.is_retired]
    retired = {each.benchmark for each in standings} - {each.benchmark for each in active}
    audits = [*failing.values(), *(each.audit for each in active if each.audit)]
    failed = {(a.benchmark, a.benchmark_version): a for a in audits if not a.passed}
    return [failed[name, version] for name, version in sorted(failed) if name not in retired]


def _newest(nights: Sequence[NightRecord]) -> list[NightRecord]:
    """Return the last night that started, and the last failed start if none has started since."""
    started = [night for night in nights if night.night]
    return [*started[-1:], *(night for night in nights[-1:] if not night.night)]


def _nights_to_show(
    nights: Sequence[NightRecord], newest: Sequence[NightRecord], standings: Sequence[PairStatus]
) -> list[NightStanding]:
    shown, by_pair = [], {(each.benchmark, each.model): each for each in standings}
    for record in sorted(nights, key=lambda each: each.seq, reverse=True):
        planned = [by_pair[pair] for pair in record.pairs if pair in by_pair]
        own = [each for each in planned if each.night is record]
        night = NightStanding(record, own, [each for each in planned if each.night is not record])
        stands = any(not (each.is_settled or each.is_retired) for each in own)
        if record in newest or (stands and not night.went_well):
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
    rank = _STATES.index(standing.state)
    if standing.unanswered:
        rank = min(rank, _STATES.index("failed_audit"))
    elif standing.has_drifted or (standing.state == "ungated" and standing.has_baseline):
        rank = min(rank, _STATES.index("stale"))
    delta = standing.gate.delta or 0 if standing.gate else 0
    return standing.is_retired, rank, delta, standing.benchmark, standing.model
