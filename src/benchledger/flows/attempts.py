"""Which night an invocation is an attempt at, and that only one attempt runs at a time."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from json import dumps

from benchledger.domain.events import NightEnded, NightStarted
from benchledger.domain.hashing import text_hash
from benchledger.storage.claims import take_claim
from benchledger.storage.filings import read_filings
from benchledger.storage.holding import holding
from benchledger.storage.store import Source, Store

# Both are short enough that yesterday's answers never pass for tonight's.
CRASH_WINDOW = timedelta(hours=12)
RETRY_WINDOW = timedelta(minutes=30)


@dataclass(frozen=True)
class Occasion:
    """Why the night is being run."""

    fresh: bool = False
    """A new night is wanted, whatever became of the last."""
    flow_run: str | None = None
    """That of a served deployment. Prefect keeps its id when it retries it."""


@contextmanager
def attempt(
    store: Store, pairs: Sequence[tuple[str, str]], occasion: Occasion
) -> Iterator[tuple[str, bool]]:
    """The night's id, and whether it was attempted before.

    Raises `ClaimedError` while another night is running one of these benchmarks.
    """
    plan, now = text_hash(dumps(sorted(pairs))), datetime.now(UTC)
    with store.writing() as writer:
        names = sorted({benchmark for benchmark, _ in pairs})
        claims = [take_claim(writer, f"a night of {name}") for name in names]
        earlier = None if occasion.fresh else unfinished(writer, plan, occasion.flow_run, now)
        night = earlier or f"{now:%Y-%m-%d}-{secrets.token_hex(3)}"
        writer.append(NightStarted(night=night, plan=plan, flow_run=occasion.flow_run))
    with holding(store, claims):
        yield night, earlier is not None


def unfinished(source: Source, plan: str, flow_run: str | None, now: datetime) -> str | None:
    """The night to go on with, if there is one."""
    starts = read_filings(source, NightStarted, plan)
    retried = [start.event.night for start in starts if start.event.flow_run == flow_run]
    if flow_run and retried:
        return retried[-1]
    if not starts:
        return None
    night = starts[-1].event.night
    ends = read_filings(source, NightEnded, night)
    if not ends or ends[-1].seq < starts[-1].seq:
        began = next(start.time for start in starts if start.event.night == night)
        return night if abs(now - began) < CRASH_WINDOW else None
    # The schedule's next firing is a night of its own, however soon it comes.
    is_retry = not flow_run and ends[-1].event.problems
    return night if is_retry and abs(now - ends[0].time) < RETRY_WINDOW else None
