"""Puts a model's runs on one scale across benchmark versions, and splits a change by its cause."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchledger.domain.errors import format_count
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel, Interval
from benchledger.queries.rescoring import with_current_scorer
from benchledger.queries.samples import are_unpaired
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.stats.linking import Link, link, shift_score
from benchledger.storage.store import Reader

_MAX_ERROR_RATE = 0.1
_UNLIKE_SAMPLES = {
    1: "only one of the two runs is a sample of traffic",
    2: "the scorer or judge differs",
}
"""Why a line breaks between two runs, by how many of them are unpaired samples."""


class Split(FrozenModel):
    """A change in raw score, split into the model's part and the benchmark's, which sum to it."""

    model: float
    """The change on the items that both runs share, scored alike. It includes sampling noise."""
    benchmark: float
    """The rest, from other items, weights, references or scorer. It is zero within a version."""
    shared_items: int

    def __str__(self) -> str:
        return (
            f"model {100 * self.model:+z.1f}, benchmark {100 * self.benchmark:+z.1f} points "
            f"({format_count(self.shared_items, 'shared item')})"
        )


def split_change(source: Reader, before: Run, after: Run) -> Split | None:
    """Split the change between two runs. Returns None if they share no scored item.

    The few questions that two unpaired samples share do not stand for the rest, so it is None too.
    """
    if are_unpaired(source, [before], [after]):
        return None
    found = split_with_variance(ScoreMatrix(source), before, after)
    return found[0] if found else None


def split_with_variance(matrix: ScoreMatrix, before: Run, after: Run) -> tuple[Split, float] | None:
    """Return what `split_change` does, together with the variance of the benchmark's part."""
    if before.score is None or after.score is None:
        return None
    raw = after.score - before.score
    if before.benchmark_version == after.benchmark_version and _are_fully_scored(before, after):
        found: Link | None = Link(raw, 0.0, len(matrix.index(after).items))
    else:
        found = _link(matrix, before, after)
    if found is None:
        return None
    if before.benchmark_version == after.benchmark_version:
        found = found._replace(delta=raw, variance=0.0)
    rest = round(raw - found.delta, 12) + 0.0  # Adding zero turns -0.0 into 0.0.
    return Split(model=raw - rest, benchmark=rest, shared_items=found.shared), found.variance


def _are_fully_scored(*runs: Run) -> bool:
    """Whether every item of these runs has a score, which their summaries alone can tell."""
    return not any(run.errors or run.pending for run in runs)


def _link(matrix: ScoreMatrix, before: Run, after: Run) -> Link | None:
    """Link two runs on their shared items.

    Both are scored under the later version if the earlier answers can be, and otherwise under the
    earlier version. If a scorer's revision is too old to be run, both get its current one.
    """
    versions = [matrix.index(run).version for run in (after, before)]
    if len({version.prompt_context for version in versions}) > 1:
        return None
    old, new = matrix.rows([before, after])
    found = link(matrix.rescored_row(before, after).scored, new.scored) or link(
        old.scored, matrix.rescored_row(after, before).scored
    )
    for stored in versions:
        if not found and (current := with_current_scorer(stored)) != stored:
            found = link(*(matrix.row_under(run, current).scored for run in (before, after)))
    return found


class LinkedScore(FrozenModel):
    """A run's score with the effects of changes to the benchmark taken out."""

    linked_score: float | None
    """The score on the scale of `linked_to`, or None if the run's version has no scale yet."""
    linked_interval: Interval | None
    """The 95% interval, which includes the error of every link on the way."""
    linked_to: str | None
    """The benchmark version that starts the line. Only scores with the same one are comparable."""
    line_break: str | None
    """Why the line does not continue from the previous complete run, where it does not."""
    split: Split | None
    """The change from the previous complete run."""


class _Scale(NamedTuple):
    """How to move a version's scores to the scale of `origin`: an offset, and its variance."""

    origin: str
    offset: float = 0.0
    variance: float = 0.0


def link_series(
    matrix: ScoreMatrix, runs: Sequence[Run], samples: Mapping[str, str]
) -> Iterator[LinkedScore]:
    """Yield the linked score of each run. The runs are of one model name, oldest first.

    `samples` has the scoring method of each unpaired sample. Those are not linked: each keeps its
    own score, on one line with the others of its method.
    """
    usable, paired = list(filter(is_usable, runs)), [r for r in runs if r.run not in samples]
    by_version = _scales(matrix, list(filter(is_usable, paired))) or {
        run.benchmark_version: _Scale(run.benchmark_version) for run in paired[:1]
    }
    by_method: dict[str, _Scale] = {}
    scales = {
        run.run: by_method.setdefault(samples[run.run], _Scale(run.benchmark_version))
        if run.run in samples
        else by_version.get(run.benchmark_version)
        for run in runs
    }
    previous = dict(zip((run.run for run in usable[1:]), usable, strict=False))
    for run in runs:
        scale, before = scales[run.run], previous.get(run.run)
        sampled = sum(each.run in samples for each in (before, run) if each)
        score = interval = line_break = None
        if scale and run.score is not None and run.interval:
            score, interval = shift_score(run.score, run.interval, scale.offset, scale.variance)
        if scale and before and (earlier := scales[before.run]) and earlier.origin != scale.origin:
            line_break = _UNLIKE_SAMPLES.get(sampled) or matrix.why_incomparable(before, run)
        split = split_with_variance(matrix, before, run) if before and not sampled else None
        yield LinkedScore(
            linked_score=score,
            linked_interval=interval,
            linked_to=scale.origin if scale else None,
            line_break=line_break,
            split=split[0] if split else None,
        )


def _scales(matrix: ScoreMatrix, runs: Sequence[Run]) -> dict[str, _Scale]:
    """Give each benchmark version a scale, by linking its first run to an earlier version's last.

    A version gets its scale once, so a return to it adds no error. A run with many errors is passed
    over if there is another.
    """
    scales: dict[str, _Scale] = {}
    anchors: dict[str, Run] = {}
    for n, run in enumerate(runs):
        version = run.benchmark_version
        if version not in scales:
            sound = (r for r in runs[n:] if r.benchmark_version == version and _has_few_errors(r))
            first = next(sound, run)
            scales[version] = _link_scale(matrix, first, [*anchors.values()], scales)
        held = anchors.pop(version, run)
        anchors[version] = held if _has_few_errors(held) and not _has_few_errors(run) else run
    return scales


def _link_scale(
    matrix: ScoreMatrix, run: Run, anchors: list[Run], scales: dict[str, _Scale]
) -> _Scale:
    """Return the scale of a run's version, linked through one of the earlier versions' `anchors`.

    It takes the version that shares most with this one, and in a tie the last used. If none can be
    linked, the version starts a scale of its own.
    """
    by_overlap = sorted(anchors, key=lambda anchor: matrix.overlap(run, anchor))
    for anchor in reversed(by_overlap):
        if found := split_with_variance(matrix, anchor, run):
            split, variance = found
            origin, offset, earlier = scales[anchor.benchmark_version]
            return _Scale(origin, offset - split.benchmark, earlier + variance)
    return _Scale(run.benchmark_version)


def _has_few_errors(run: Run) -> bool:
    """Whether a run has few enough errors to base a link on, which all later scores inherit."""
    return is_usable(run, _MAX_ERROR_RATE)
