"""Finds the runs at which a model's score took a lasting step, and what else changed then."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Literal

import numpy as np

from benchledger.domain.hashing import short
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel
from benchledger.queries.score_matrix import ScoreMatrix, ScoreVector
from benchledger.queries.trends import benchmark_changes, history_of
from benchledger.queries.versions import model_changes
from benchledger.stats.change_points import Panel, find_shifts
from benchledger.stats.linking import ItemScores
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_model


class Cause(FrozenModel):
    """Something that changed at the same run as the score. It is a lead, and no proof of cause."""

    kind: Literal["model_version", "benchmark_version", "git_commit", "served_model"]
    detail: str


class ChangePoint(FrozenModel):
    """A lasting step in one model's scores."""

    model: str
    run: str
    """The first run after the change."""
    previous_run: str
    time: datetime
    delta: float
    """The change between the levels on either side, on the items that they share."""
    p_value: float
    changed: tuple[Cause, ...]
    """What else changed at this run. It is empty if the ledger shows nothing."""

    @property
    def causes(self) -> str:
        if [cause.kind for cause in self.changed] == ["served_model"]:
            return f"only what the provider served ({self.changed[0].detail})"
        each = (f"{cause.kind.replace('_', ' ')} ({cause.detail})" for cause in self.changed)
        return "; ".join(each) or "nothing visible"


class Changes(FrozenModel):
    """The change points and outliers in a benchmark's history."""

    change_points: tuple[ChangePoint, ...]
    """Oldest first."""
    outliers: tuple[str, ...]
    """The ids of single runs far from the level around them.

    A step at the latest run is an outlier until another run confirms it.
    """


def read_changes(source: Reader, benchmark: str, models: Collection[str] = ()) -> Changes:
    """Find the change points and outliers of `models` on a benchmark, or of all its models.

    Only complete runs count, and reused answers are left out.
    """
    series: dict[str, list[Run]] = defaultdict(list)
    for run in filter(is_usable, history_of(source, benchmark, models)):
        series[run.model].append(run)
    matrix = ScoreMatrix(source)
    found = [_series_changes(source, matrix, runs) for runs in series.values()]
    points = (point for each in found for point in each.change_points)
    return Changes(
        change_points=tuple(sorted(points, key=lambda point: point.time)),
        outliers=tuple(run for each in found for run in each.outliers),
    )


def _series_changes(source: Reader, matrix: ScoreMatrix, runs: list[Run]) -> Changes:
    if len(runs) > 2:
        rows = matrix.rows(runs, fresh=True)
        runs = [run for run, row in zip(runs, rows, strict=True) if len(row.repeats)]
    if len(runs) <= 2:
        return Changes(change_points=(), outliers=())
    expected = [
        n
        for n, (old, new) in enumerate(pairwise(runs), 1)
        if (old.model_version, old.served_models) != (new.model_version, new.served_models)
    ]
    shifts, outliers = find_shifts(_build_panel(matrix, runs), expected)
    points = (
        ChangePoint(
            model=runs[after].model,
            run=runs[after].run,
            previous_run=runs[before].run,
            time=runs[after].time,
            delta=round(delta, 12),
            p_value=p_value,
            changed=tuple(_causes(source, runs[before], runs[after])),
        )
        for before, after, delta, p_value in shifts
    )
    return Changes(change_points=tuple(points), outliers=tuple(runs[n].run for n in outliers))


def _build_panel(matrix: ScoreMatrix, runs: Sequence[Run]) -> Panel:
    """Arrange the runs' scores as a panel of runs by items.

    The last run on a benchmark version is also scored under the next version, so that the runs on
    either side of a changed scorer or reference still have items in common.
    """
    rows = matrix.rows(runs, fresh=True)
    nights = [row.scored for row in rows]
    for n, (old, new) in enumerate(pairwise(runs)):
        if old.benchmark_version != new.benchmark_version:
            nights[n] = _add_rescored(nights[n], matrix.rescored_row(old, new, fresh=True))
    return Panel(nights, [float(row.repeats.mean()) for row in rows])


def _add_rescored(own: ItemScores, rescored: ScoreVector) -> ItemScores:
    """Add to a run's own scores those of the items that only its rescored row has."""
    new = ~np.isin(rescored.scored.items, own.items)
    columns = zip(own, rescored.scored, strict=True)
    return ItemScores._make(np.concatenate([kept, added[new]]) for kept, added in columns)


def _causes(source: Reader, old: Run, new: Run) -> Iterator[Cause]:
    if old.model_version != new.model_version:
        edits = model_changes(*(read_model(source, run.model_version) for run in (old, new)))
        yield Cause(kind="model_version", detail=", ".join(edits))
    if edits := benchmark_changes(
        source, new.benchmark, old.benchmark_version, new.benchmark_version
    ):
        yield Cause(kind="benchmark_version", detail=", ".join(edits))
    if old.git_commit and new.git_commit and old.git_commit != new.git_commit:
        yield Cause(kind="git_commit", detail=f"{short(old.git_commit)} → {short(new.git_commit)}")
    if old.served_models and new.served_models and old.served_models != new.served_models:
        served = " → ".join(", ".join(run.served_models) for run in (old, new))
        yield Cause(kind="served_model", detail=served)
