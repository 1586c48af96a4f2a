"""Finds the nights that were to add a point to a trend, and made no run."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from benchledger.domain.runs import Run
from benchledger.queries.nights import read_nights
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts


class MissedNight(NamedTuple):
    model: str
    time: datetime
    reason: str


def read_missed_nights(source: Reader, runs: Sequence[Run]) -> Iterator[MissedNight]:
    """Yield each night that left out one of these runs' pairs after its first run, in order."""
    firsts = {(run.benchmark, run.model): run.time for run in reversed(runs)}
    made = {(run.night, run.benchmark, run.model) for run in runs if run.night}
    for night in (each for each in read_nights(source, runs) if each.ending != "going"):
        for pair in (each for each in night.pairs if each in firsts):
            if (night.night, *pair) not in made and night.began > firsts[pair]:
                own = [p.message for p in night.problems if pair in p.pairs]
                hashes = own or [p.message for p in night.problems if not p.pairs]
                reason = " ".join(read_texts(source, hashes).values())
                yield MissedNight(pair[1], night.began, reason or "The ledger holds no reason.")
