"""Decides whether the researcher's pick displaces the automatic one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchledger.compact.problem import SelectionProblem
from benchledger.compact.rank_agreement import Agreement, agreement, margin_of_chance
from benchledger.compact.subset_choice import (
    FALLBACK,
    Fold,
    SubsetChoice,
    cross_validate,
    random_subsets,
    scores_on,
)
from benchledger.compact.subsets import Pool, Subset
from benchledger.domain.errors import format_list
from benchledger.stats.linking import Integers
from benchledger.storage.store import Reader


class ContestResult(NamedTuple):
    kept: bool
    reason: str
    validation: float | None
    to_beat: float | None

    @property
    def note(self) -> str:
        return f"The researcher's pick is {'used' if self.kept else 'not used'}: {self.reason}."


def judge_picks(
    source: Reader,
    problem: SelectionProblem,
    automatic: SubsetChoice,
    start: Subset,
    revised: Subset,
    seen: Integers,
    hidden: Integers,
    random: Generator,
) -> ContestResult:
    """Compare the pick that the researcher `revised` from `start` with the `automatic` one.

    The automatic pick is made from the `seen` models, and the researcher was not shown the `hidden`
    among them. The pick that does better on those is the likelier to do so on new models. No test
    of significance is asked for: it would refuse nearly every better pick, while a switch between
    equal picks costs nothing. If the automatic pick could not be frozen, there is nothing to
    displace, and the bar is a random sample.
    """
    pool, tested = problem.table.pool, hidden if len(hidden) else seen
    before, after = (
        {
            c.name: c.status
            for c in problem.checks(source, seen, each)
            if c.status in ("warn", "fail")
        }
        for each in (automatic.subset, revised)
    )
    if is_blocked := "fail" in before.values() and "fail" not in after.values():
        ours = _measure(pool, [Fold(tested, revised)])
        draws = random_subsets(pool, len(revised.items), random)
        scores = [scores_on(pool, each)[tested] for each in draws]
        rival, bar = "a random sample", agreement([(tested, scores)], pool.targets, pool.families)
    else:
        folds = _automatic_folds(problem, automatic, seen, hidden, random)
        ours = _measure(pool, [Fold(rows, revised) for rows, _ in folds])
        rival, bar = "the automatic pick", _measure(pool, folds)

    def result(kept: bool, reason: str) -> ContestResult:
        figures = (each.pairwise if each else None for each in (ours, bar))
        return ContestResult(kept, reason, *figures)

    if set(revised.items) == set(start.items) and not is_blocked:
        return result(False, "it changed nothing")
    if broken := sorted(after.keys() - before.keys()):
        return result(False, f"it breaks the check {format_list(broken)}")
    if ours is None or bar is None:
        return result(False, "too few models have different scores to test it")
    gains = ours.credits - bar.credits
    lead = round(float(np.nanmean(gains)), 9)
    models = f"{pool.count_models(tested)} models that it was {'not ' * bool(len(hidden))}shown"
    mended = format_list(sorted(before.keys() - after.keys()))
    advice = ""
    if mended and not is_blocked:
        advice = f". It mends {mended}: to insist on the checks, give --strict"
    if lead < 0:
        return result(False, f"it is behind {rival} on {models}{advice}")
    if len(hidden) and lead > margin_of_chance(gains):
        return result(True, f"it leads {rival} by more than chance on {models}")
    # A tie on a few hidden models says little, so a repair must hold on the others too.
    if mended and (is_blocked or _is_no_worse(pool, seen, revised, automatic.subset)):
        return result(True, f"it mends {mended}, and is not behind {rival} on {models}")
    if not len(hidden):
        return result(False, "it mends no check, and no models are left to show a lead on")
    if lead > 0:
        return result(True, f"it leads {rival} on {models}, though that could be chance")
    return result(False, f"it only ties with {rival} on {models}{advice}")


def _is_no_worse(pool: Pool, models: Integers, subset: Subset, other: Subset) -> bool:
    ours, theirs = (_measure(pool, [Fold(models, each)]) for each in (subset, other))
    return bool(ours and theirs and round(ours.pairwise - theirs.pairwise, 9) >= 0)


def _automatic_folds(
    problem: SelectionProblem,
    automatic: SubsetChoice,
    seen: Integers,
    hidden: Integers,
    random: Generator,
) -> list[Fold]:
    """Return the folds that measure the automatic pick on the same terms as the researcher's.

    A sample is measured as it is, and so is any pick where both have seen all the models. A fitted
    pick has seen the hidden models and would look too good on them, so it is fitted again without
    each pair, by the same method and on all the other models.
    """
    if automatic.method == FALLBACK or not len(hidden):
        return [Fold(hidden if len(hidden) else seen, automatic.subset)]
    return cross_validate(problem.table.pool, problem.limit, automatic.method, seen, hidden, random)


def _measure(pool: Pool, folds: Sequence[Fold]) -> Agreement | None:
    scores = [(rows, [scores_on(pool, subset)[rows]]) for rows, subset in folds]
    return agreement(scores, pool.targets, pool.families)
