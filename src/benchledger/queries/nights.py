"""Reads what each night set out to do, and how its last attempt ended."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from benchledger.domain.events import NightAbandoned, NightEnded, NightStarted
from benchledger.domain.nights import Pair, StoredProblem, night_lease, plan_hash
from benchledger.domain.runs import Run
from benchledger.storage.event_index import StoredEvent, read_indexed_events
from benchledger.storage.leases import live_holder
from benchledger.storage.store import Reader

Ending = Literal["ended", "going", "died", "interrupted", "cut_short", "could_not_start"]
_Close = StoredEvent[NightEnded] | StoredEvent[NightAbandoned]


class NightRecord(NamedTuple):
    """The last attempt at a night."""

    night: str | None
    """None if it could not start."""
    seq: int
    began: datetime
    ending: Ending
    pairs: tuple[Pair, ...]
    problems: tuple[StoredProblem, ...] = ()
    outcome: str | None = None
    """The outcome that `nightly` gave, if it went through all of its steps."""
    reported: tuple[str, ...] | None = None
    """The ids of the runs that it counted as its own, where that is known."""
    untold: int = 0
    """How many problems an earlier release counted, without storing what they were."""
    knows_plan: bool = True
    """Otherwise an earlier release made it, and `pairs` has only those that got a run."""


def read_nights(
    source: Reader, runs: Sequence[Run], configured: Sequence[Pair] = ()
) -> list[NightRecord]:
    """Read every night, in the order of their last attempts.

    Earlier releases stored only a hash of the plan. The project's `configured` pairs or those of
    the night's `runs` may fit it.
    """
    starts = {each.event.night: each for each in read_indexed_events(source, NightStarted)}
    abandoned = read_indexed_events(source, NightAbandoned)
    closes: list[_Close] = [*read_indexed_events(source, NightEnded), *abandoned]
    last_close = {each.event.night: each for each in sorted(closes, key=lambda each: each.seq)}
    ran: dict[str | None, dict[Pair, None]] = {}
    for run in (each for each in runs if not (each.trial or each.derived_from)):
        ran.setdefault(run.night, {})[run.benchmark, run.model] = None
    nights = [
        NightRecord(None, seq, time, "could_not_start", event.pairs, event.details)
        for seq, time, event in abandoned
        if event.night is None
    ]
    whole, taken_over = plan_hash(configured), set[str]()
    for start in sorted(starts.values(), key=lambda each: each.seq, reverse=True):
        seq, time, event = start
        pairs = event.pairs or tuple(configured if event.plan == whole else ran.get(event.night, ()))
        knows_plan = bool(event.pairs) or plan_hash(pairs) == event.plan
        night = NightRecord(
            event.night, seq, time, "died", pairs, event.details, knows_plan=knows_plan
        )
        benchmarks = {benchmark for benchmark, _ in pairs}
        if (close := last_close.get(event.night)) and close.seq > seq:
            night = _closed(night, close.event)
        # A later night of one of its benchmarks has the same lease, and so shows that it is over.
        elif taken_over.isdisjoint(benchmarks) and _is_leased(
            source, benchmarks or {benchmark for benchmark, _ in configured} - taken_over
        ):
            night = night._replace(ending="going")
        taken_over |= benchmarks
        nights.append(night)
    return sorted(nights, key=lambda each: each.seq)


def _closed(night: NightRecord, event: NightEnded | NightAbandoned) -> NightRecord:
    if isinstance(event, NightAbandoned):
        ending: Ending = "interrupted" if event.interrupted else "cut_short"
        return night._replace(ending=ending, problems=event.details)
    return night._replace(
        ending="ended",
        outcome=event.outcome,
        problems=event.details,
        reported=event.runs,
        untold=event.problems if event.runs is None else 0,
    )


def _is_leased(source: Reader, benchmarks: Iterable[str]) -> bool:
    return any(live_holder(source, night_lease(benchmark)) for benchmark in benchmarks)
