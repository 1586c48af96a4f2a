"""Finds the verdicts in a trend that a reader would take for today's, and that no longer stand."""

from collections.abc import Mapping, Sequence

from benchledger.queries.trends import Point
from benchledger.queries.verdicts import last_verdict
from benchledger.storage.decision_history import status_changes
from benchledger.storage.store import Reader


def find_old_verdicts(
    source: Reader, points: Sequence[Point], borrowed: Mapping[str, str]
) -> frozenset[str]:
    """Return the runs whose verdict is out of date, among each model's last and the resumed.

    Any other verdict is the history of the score that is drawn. Each promotion of a baseline puts
    all of those out of date, so marking them would hide the few that mislead.
    """
    gated = [point for point in points if point.gate]
    last = {point.model: point.run for point in gated}
    doubtful = (p for p in gated if last[p.model] == p.run or _has_another_score(source, p))
    return frozenset(
        point.run
        for point in doubtful
        if (verdict := last_verdict(source, point, borrowed)) and verdict.outdated
    )


def _has_another_score(source: Reader, point: Point) -> bool:
    """Whether the run has ended more than once, and its score is not the one that was gated."""
    if point.gate and point.gate.candidate_score == point.score:
        return False
    return sum(status != "running" for _, status in status_changes(source, point.run)) > 1
