"""Places the runs of a leaderboard by the score, a metric or a measure, and finds the tied ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.domain.runs import Run
from benchledger.queries.leaderboard_runs import LEAST_SCORED, restrict_row
from benchledger.queries.model_figures import AnswersOnBoard, ModelFigure
from benchledger.queries.score_matrix import ScoreMatrix, ScoreVector
from benchledger.queries.trends import Series
from benchledger.stats.means import estimate_score
from benchledger.stats.ranks import rank_by_intervals, rank_models, trails


class Entrant(NamedTuple):
    """A run that shares enough items to be ranked, with its scores and its answers on those."""

    run: Run
    row: ScoreVector
    answers: AnswersOnBoard


class Placing(NamedTuple):
    figure: ModelFigure
    rank: int
    rank_interval: tuple[int, int] | None
    could_lead: bool
    """Whether it is first, or is not behind the first by more than chance explains."""


def place_entrants(
    matrix: ScoreMatrix,
    entrants: Sequence[Entrant],
    series: Series,
    reference_run: Run,
    kept: NDArray[np.bool_],
    least_first: bool,
) -> tuple[dict[str, Placing], dict[str, str]]:
    """Rank the entrants by `series`, whose values `matrix` reads if it is a metric of answers.

    Returns by run id each placing, and the reason why each of the others has none.
    """
    if series.is_score:
        return _place_by_items({each.run.run: each.row for each in entrants}), {}
    lacking = {each.run.run: f"it has no {series.name}" for each in entrants}
    if series.measure or series.of_whole_run:
        figures = {e.run.run: found for e in entrants if (found := figure_of(e, series))}
        placings = place_by_intervals(figures, sign=-1 if least_first else 1)
    else:
        index = matrix.index(reference_run)
        rows = {
            run.run: restrict_row(matrix.rescored_row(run, reference_run), index, kept)
            for run, *_ in entrants
        }
        # A metric may apply to only some items, so the best covered run sets the standard.
        counts = {run: len(row.repeats) for run, row in rows.items() if len(row.repeats)}
        least = LEAST_SCORED * max(counts.values(), default=0)
        lacking |= {run: f"it has {series.name} for only {n} items" for run, n in counts.items()}
        covered = {run: rows[run] for run, n in counts.items() if n >= least}
        placings = _place_by_items(covered, least_first)
    return placings, {run: reason for run, reason in lacking.items() if run not in placings}


def figure_of(entrant: Entrant, series: Series) -> ModelFigure | None:
    if series.measure:
        return entrant.answers.estimate(series.measure)
    if series.is_score:
        return estimate_row(entrant.row)
    run, name = entrant.run, series.metric or ""
    value = run.metrics.get(name)
    return None if value is None else ModelFigure(value, run.metric_intervals.get(name))


def _place_by_items(
    rows: Mapping[str, ScoreVector], least_first: bool = False
) -> dict[str, Placing]:
    scored = [row.scored for row in rows.values()]
    if least_first:
        scored = [each._replace(scores=1 - each.scores) for each in scored]
    ranks = rank_models(scored) if rows else []
    leaders = [each for each, (rank, _) in zip(scored, ranks, strict=True) if rank == 1]
    # Among many models, one may be first in few resamples and still be close to the leader.
    close = [not any(trails(each, leader) for leader in leaders) for each in scored]
    return {
        run: Placing(estimate_row(row), rank, places, is_close or places[0] == 1)
        for (run, row), (rank, places), is_close in zip(rows.items(), ranks, close, strict=True)
    }


def place_by_intervals(figures: Mapping[str, ModelFigure], sign: int) -> dict[str, Placing]:
    """Rank figures by their values times `sign`, with ranges of ranks if all have intervals."""
    values = [sign * each.value for each in figures.values()]
    ends = [sign * np.array(each.interval or [each.value] * 2) for each in figures.values()]
    ranks = rank_by_intervals(values, [(min(e), max(e)) for e in ends]) if figures else []
    has_ranges = all(each.interval for each in figures.values())
    return {
        run: Placing(figure, rank, places if has_ranges else None, places[0] == 1)
        for (run, figure), (rank, places) in zip(figures.items(), ranks, strict=True)
    }


def estimate_row(row: ScoreVector) -> ModelFigure:
    _, scores, weights, clusters = row.scored
    is_right_or_wrong = np.allclose(scores * row.repeats, row.passes)
    graded = 0 if is_right_or_wrong else 1
    return ModelFigure(*estimate_score(scores, weights, clusters.tolist(), graded=graded))
