"""Chooses the runs that a leaderboard ranks, and the items that they share."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchledger.domain.errors import InputError
from benchledger.domain.hashing import short
from benchledger.domain.runs import Run, is_usable, without_partial
from benchledger.queries.rescoring import with_current_scorer
from benchledger.queries.samples import unpaired_samples
from benchledger.queries.score_matrix import ItemIndex, ScoreMatrix, ScoreVector
from benchledger.stats.linking import ItemScores
from benchledger.storage.store import Reader

_LEAST_KEPT = 0.75
"""The share of a version's items that must remain when runs on other versions are let in."""
LEAST_SCORED = 0.5
"""The share of the items that a run must have scored to be ranked, or to have a pass@k."""
ELSEWHERE = "it ran on version"
"""How the reason begins for which a run on another version is left out."""


def choose_runs(
    matrix: ScoreMatrix, runs: Sequence[Run], version: str | None, reference: str
) -> tuple[Run, list[Run]]:
    """Return a run on the leaderboard's version, and each model's latest run, newest first."""
    latest = _latest_per_model(runs if version else _without_abandoned(runs), version)
    reference_run = _reference_run([run for run in latest if is_usable(run)], version, reference)
    if not version:
        reference_run = _after_upgrade(matrix, reference_run, latest)
    return reference_run, scored_under(reference_run.benchmark_version, latest, runs)


def live_run(runs: Sequence[Run], latest: Sequence[Run], reference_run: Run) -> Run | None:
    """Return the latest run of the live model, if that has left the version of `reference_run`.

    The live model is the one that was last run in full. One that was only imported once does not
    count. Nor does one that was tried once on a version of its own, while another is followed.
    """
    whole = [run for run in runs if is_usable(run) and not (run.partial or run.derived_from)]
    of_model, on_version = (
        Counter(r.model for r in whole),
        Counter(r.benchmark_version for r in whole),
    )
    followed = {run.model for run in whole if run.night or of_model[run.model] > 1}
    any_followed = any(run.model in followed and not run.imported for run in whole)
    for run in reversed(whole):
        if run.sampled:
            break
        is_try = run.imported or (any_followed and on_version[run.benchmark_version] == 1)
        if run.model in followed or not is_try:
            own = next(each for each in latest if each.model == run.model)
            versions = run.benchmark_version, own.benchmark_version
            return None if reference_run.benchmark_version in versions else own
    return None


def night_before_one_off(runs: Sequence[Run], live: Run, reference_run: Run) -> Run | None:
    """Return the nightly run on the version of `reference_run` that a run by hand has followed."""
    own = [run for run in runs if run.model == live.model and is_usable(run) and not run.partial]
    if live.night or own[-1:] != [live] or len(own) < 2:
        return None
    before = own[-2]
    is_on_board = before.benchmark_version == reference_run.benchmark_version
    return before if before.night and is_on_board else None


def _latest_per_model(runs: Sequence[Run], version: str | None) -> list[Run]:
    """Choose each model's latest run, and return them newest first.

    It prefers a complete run, then one on `version`, then one that is not partial.
    """
    preferred = sorted(
        runs, key=lambda r: (is_usable(r), r.benchmark_version == version, not r.partial)
    )
    chosen = {run.model: run.run for run in preferred}
    return [run for run in reversed(runs) if chosen[run.model] == run.run]


def with_original_costs(runs: Sequence[Run]) -> list[Run]:
    """Give each rescored run its original's cost, so that its model does not look free."""
    costs: dict[str | None, float | None] = {run.run: run.cost_usd for run in runs}
    return [
        run.model_copy(update={"cost_usd": costs.get(run.derived_from)})
        if run.derived_from
        else run
        for run in runs
    ]


def _without_abandoned(runs: Sequence[Run]) -> list[Run]:
    """Drop each rescoring after which a model was run on the original's version again."""
    versions: dict[str | None, str] = {run.run: run.benchmark_version for run in runs}
    live = [run for run in runs if not (run.derived_from or run.imported or run.partial)]
    return [
        run
        for run in runs
        if not (live and versions.get(run.derived_from) == live[-1].benchmark_version)
        or (run.finished or run.time) > live[-1].time
    ]


def scored_under(version: str, chosen: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Replace each chosen run by the one that has its answers as scored under `version`, if any."""
    scored = {r.original: r for r in runs if r.benchmark_version == version and is_usable(r)}
    return [scored.get(run.original, run) for run in chosen]


def _reference_run(runs: Sequence[Run], version: str | None, reference: str) -> Run:
    """Choose the leaderboard's benchmark version, and return a run on it.

    Unless `version` is given, it is the one that most of the runs are on. In a tie, a version that
    was run is preferred to one that was only rescored to.
    """
    counts = Counter(run.benchmark_version for run in runs)
    fitting = [run for run in runs if version in (None, run.benchmark_version)]
    if not fitting:
        raise InputError(
            f"{reference} has no complete run with a score to rank. See `benchledger runs`."
        )
    fitting.sort(key=lambda run: run.derived_from is not None)
    return max(without_partial(fitting), key=lambda run: counts[run.benchmark_version])


def _after_upgrade(matrix: ScoreMatrix, reference_run: Run, runs: Sequence[Run]) -> Run:
    """Prefer a version with the same questions, if this one's scorer is too old to be run.

    Otherwise every model that ran since an upgrade of benchledger would be left out.
    """

    def is_outdated(run: Run) -> bool:
        version = matrix.index(run).version
        return with_current_scorer(version) != version

    if not is_outdated(reference_run):
        return reference_run
    questions = len(matrix.index(reference_run).questions)
    alike = (
        run
        for run in runs
        if is_usable(run) and not (run.imported or is_outdated(run))
        if matrix.overlap(reference_run, run) == questions
    )
    return next(alike, reference_run)


def admit_runs(
    matrix: ScoreMatrix, runs: Sequence[Run], reference_run: Run
) -> tuple[NDArray[np.bool_], list[tuple[Run, ScoreVector]], dict[str, str]]:
    """Choose the runs to rank, admitting each in turn while enough items stay common to all.

    Returns which items are common, the admitted runs with their scores on those, and by run id the
    reason why a run is left out, which is empty for an admitted one.
    """
    index = matrix.index(reference_run)
    kept = np.ones(len(index.items), dtype=bool)
    admitted, reasons = [], {}
    matrix.rows(runs)
    for run in runs:
        row = matrix.rescored_row(run, reference_run)
        scored = np.isin(index.items, row.scored.items)
        has = scored | np.isin(index.items, matrix.index(run).items)
        elsewhere = f"{ELSEWHERE} {short(run.benchmark_version)}"
        if not has.any():
            reasons[run.run] = f"{elsewhere}: {matrix.why_incomparable(run, reference_run)}"
        elif (kept & has).mean() < _LEAST_KEPT:
            reasons[run.run] = f"{elsewhere}, which has {(kept & has).sum()} of these items"
        elif scored.mean() < LEAST_SCORED:
            reasons[run.run] = f"it has a score for only {scored.sum()} of these items"
        else:
            reasons[run.run] = ""
            admitted.append((run, row))
            kept &= has
    return kept, [(run, restrict_row(row, index, kept)) for run, row in admitted], reasons


def admit_samples(source: Reader, runs: Sequence[Run]) -> tuple[list[Run], dict[str, str]]:
    """Choose the unpaired samples to rank: those that were scored as the newest run was.

    There are none unless that run, which is the first, is such a sample. Returns also the reason
    why each other run is left out, by its id.
    """
    methods = unpaired_samples(source, runs)
    if not runs or runs[0].run not in methods:
        return [], {}
    reasons = {
        run.run: "its sample has another scorer or judge"
        if run.sampled
        else "it is no sample of traffic"
        for run in runs
        if methods.get(run.run) != methods[runs[0].run]
    }
    return [run for run in runs if run.run not in reasons], reasons


def restrict_row(row: ScoreVector, index: ItemIndex, kept: NDArray[np.bool_]) -> ScoreVector:
    """Restrict a row to the kept items of `index`, and give them its weights and clusters."""
    items, weights, clusters = index.items[kept], index.weights[kept], index.clusters[kept]
    common, own, theirs = np.intersect1d(row.scored.items, items, return_indices=True)
    scored = ItemScores(common, row.scored.scores[own], weights[theirs], clusters[theirs])
    return ScoreVector(scored, row.repeats[own], row.passes[own])
