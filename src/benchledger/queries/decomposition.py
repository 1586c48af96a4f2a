"""The change between two runs, as a part due to the model and a part due to the benchmark."""

from benchledger.domain.runs import Run
from benchledger.domain.values import FrozenModel
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.stats.linking import Link, link
from benchledger.storage.store import Reader


class Split(FrozenModel):
    """The two parts sum to the change in raw score."""

    model: float
    """The change on the items that both runs share, scored alike."""
    benchmark: float
    """The rest: other items, weights, references or scorer. Zero within one version."""
    shared_items: int


def split_change(source: Reader, before: Run, after: Run) -> Split | None:
    """None with nothing shared."""
    found = split_with_variance(ScoreMatrix(source), before, after)
    return found[0] if found else None


def split_with_variance(matrix: ScoreMatrix, before: Run, after: Run) -> tuple[Split, float] | None:
    """The split, and the variance of the benchmark's part."""
    if before.score is None or after.score is None:
        return None
    raw = after.score - before.score
    if before.benchmark_version == after.benchmark_version and _is_whole(before, after):
        found: Link | None = Link(raw, 0.0, len(matrix.index(after).items))
    else:
        found = _link(matrix, before, after)
    if found is None:
        return None
    if before.benchmark_version == after.benchmark_version:
        found = found._replace(delta=raw, variance=0.0)
    rest = round(raw - found.delta, 12) + 0.0  # Adding zero turns -0.0 into 0.0.
    return Split(model=raw - rest, benchmark=rest, shared_items=found.shared), found.variance


def _is_whole(*runs: Run) -> bool:
    """Then every item has a score, and none need be read to tell."""
    return not any(run.errors or run.pending for run in runs)


def _link(matrix: ScoreMatrix, before: Run, after: Run) -> Link | None:
    """Under the later version if the earlier answers can be scored by it, else the other way."""
    old, new = matrix.rows([before, after])
    return link(matrix.rescored_row(before, after).scored, new.scored) or link(
        old.scored, matrix.rescored_row(after, before).scored
    )
