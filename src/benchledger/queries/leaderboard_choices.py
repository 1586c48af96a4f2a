"""Lists the versions that a benchmark's models can be ranked on, and what they can be ranked by."""

from collections.abc import Sequence
from typing import NamedTuple

from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES, run_figure
from benchledger.domain.runs import Run, is_usable
from benchledger.queries.trends import FAULT_COUNTS, SCORE, Series, series_of
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader


class LeaderboardChoices(NamedTuple):
    versions: dict[str, str]
    """A description of each version that has a complete run, by short hash, the last used first."""
    titles: dict[str, str]
    """The titles of the score, the metrics and the measures that a run has. Some share a title."""


def read_choices(source: Reader, benchmark: str) -> LeaderboardChoices:
    runs = [run for run in list_runs(source, benchmark) if is_usable(run) and not run.trial]
    by_version: dict[str, list[Run]] = {}
    for run in reversed(runs):
        by_version.setdefault(short(run.benchmark_version), []).append(run)
    known = [each for each in series_of(runs).values() if _is_known(each, runs)]
    known.sort(key=lambda each: each.measure is not None)
    return LeaderboardChoices(
        {version: _describe_version(version, own) for version, own in by_version.items()},
        {SCORE.name: "Score"} | {each.name: _title(each) for each in known},
    )


def _describe_version(version: str, runs: Sequence[Run]) -> str:
    models = format_count(len({run.model for run in runs}), "model")
    return f"{version} · {models} · {runs[0].time:%Y-%m-%d}"


def _is_known(series: Series, runs: Sequence[Run]) -> bool:
    if series.metric:
        return any(series.metric in run.metrics for run in runs)
    figures = [run_figure(series.measure or "", run) for run in runs]
    # Where nothing ever failed, a ranking by faults would be one long tie.
    return any(figures) if series.measure in FAULT_COUNTS else figures.count(None) < len(runs)


def _title(series: Series) -> str:
    """A leaderboard has a total of a run for each answer, so that repeats do not move it."""
    if not series.measure:
        return series.name
    measure = MEASURES[series.measure]
    if series.measure in FAULT_COUNTS:
        return f"{measure.title}, share of all"
    return measure.title.removesuffix(" of the run") + " per answer" * measure.is_total
