"""Cuts runs down to the items of one category, so that a trend can follow it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchledger.domain.runs import Run, RunPart
from benchledger.queries.score_matrix import ScoreMatrix, ScoreVector
from benchledger.stats.graded import graded_share
from benchledger.stats.means import estimate_score
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader


def cut_to_category(
    source: Reader, runs: Sequence[Run], category: str, values: ScoreMatrix
) -> list[RunPart]:
    """Return the category's part of each run whose version has it, with any metric of `values`."""
    matrix = ScoreMatrix(source) if values.metric else values
    parts = [_as_if_whole(run, category) for run in runs]
    parts = [part for part in parts if matrix.index(part).positions]
    parts = [part.model_copy(update=_counts(source, matrix, part)) for part in parts]
    return list(_with_metric(values, parts, values.metric)) if values.metric else parts


def _as_if_whole(run: Run, category: str) -> RunPart:
    """Give the run the score that it recorded for the category. The counts are not yet cut."""
    own = next((each for each in run.categories if each.category == category), None)
    fields = {name: getattr(run, name) for name in Run.model_fields}
    fields |= {"score": own and own.score, "interval": own and own.interval}
    return RunPart.model_construct(**fields, category=category)


def _counts(source: Reader, matrix: ScoreMatrix, part: RunPart) -> dict[str, int]:
    """Count the category's results, and read no more of them than that takes."""
    ids = matrix.index(part).positions
    scored = answers = len(ids) * part.repeats
    errors = reused = 0
    if part.pending or part.reused:
        results = read_results(source, part.run, ids)
        scored = sum(result.score is not None for result in results)
        errors = sum(result.error_kind is not None for result in results)
        reused = sum(bool(result.reused) for result in results)
    elif part.errors:
        scored = int(matrix.rows([part])[0].repeats.sum())
        errors = answers - scored
    counts = {"items": len(ids), "scored": scored, "errors": errors, "reused": reused}
    return counts | {"pending": answers - scored - errors}


def _with_metric(values: ScoreMatrix, parts: Sequence[RunPart], metric: str) -> Iterator[RunPart]:
    for part, row in zip(parts, values.rows(parts), strict=True):
        # An answer may also lack a metric because that does not apply to it, which is no error.
        errors = min(part.errors_of(metric), part.scored - int(row.repeats.sum()))
        figures = {"metric_errors": {metric: errors} if errors > 0 else {}}
        yield part.model_copy(update=figures | _estimate(row, metric))


def _estimate(row: ScoreVector, metric: str) -> dict[str, Any]:
    _, means, weights, clusters = row.scored
    if not len(means):
        return {"metrics": {}, "metric_intervals": {}}
    # The mean of right and wrong repeats looks graded, and is not.
    single = np.where(np.isclose(means * row.repeats, row.passes), means.round(), means)
    graded = graded_share(single, weights)
    mean, interval = estimate_score(means, weights, clusters.tolist(), graded=graded)
    return {"metrics": {metric: mean}, "metric_intervals": {metric: interval}}
