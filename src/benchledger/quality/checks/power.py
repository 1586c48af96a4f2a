"""Measures the smallest drop that the gate would detect on a benchmark that guards a product.

The drop is taken to come as whole lost items, or groups of items, which is the hardest kind to
detect. The noise is that between a model's own repeats and runs.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.alpha import divide_alpha
from benchledger.domain.audits import Measurement
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import format_count
from benchledger.domain.runs import Run, is_usable, latest_by_model_name
from benchledger.domain.thresholds import DETECTABLE_DROP
from benchledger.quality.checks.runs import how_to_run
from benchledger.quality.context import AuditContext, skipped
from benchledger.queries.drift import SHARE_OF_ALPHA
from benchledger.queries.pairing import ItemOutcome, Pair, outcomes_of, paired_test, shared_pairs
from benchledger.queries.rescoring import ScoredResults
from benchledger.queries.samples import unpaired_test
from benchledger.stats.paired import POWER, PairedTest
from benchledger.storage.decisions import current_baselines
from benchledger.storage.results import read_results

_STEPS = 1000
_NO_DROP = 1.0
"""The value where even the loss of most of the score could pass for chance."""


class _Power(NamedTuple):
    drop: float
    finding: str


def benchmark_policy(project: Project, benchmark: str) -> Policy:
    own = project.settings.benchmarks.get(benchmark)
    rules = own.gate.model_dump(exclude_unset=True) if own else {}
    return Policy(**project.settings.gate.model_dump() | rules)


def detectable_drop(context: AuditContext, project: Project, wanted: float) -> Measurement:
    """Measure the drop that the gate detects with `POWER`, for the model where that is largest.

    If it is more than `wanted`, the finding says what would bring it there.
    """
    alpha = _alpha(context, project)
    found = [_measure(context, run, alpha, wanted) for run in _guarded_runs(context, project)]
    if not found:
        perfect = [ItemOutcome(entry, entry.weight, [1.0]) for entry in context.entries]
        best = _paired([Pair(each, each) for each in perfect], "a perfect model", alpha, wanted)
        if best.drop <= wanted:
            why = f"It depends on a model's score and noise. {how_to_run('one', context)}"
            return skipped(DETECTABLE_DROP, why)
        found = [best]
    worst = max(found, key=lambda each: each.drop)
    return Measurement(name=DETECTABLE_DROP, value=worst.drop, finding=worst.finding)


def _alpha(context: AuditContext, project: Project) -> float:
    """Return the level of the gate's test of the score, in a night of the whole project."""
    policy, pairs = benchmark_policy(project, context.name), project.settings.pairs()
    share = 1 / len(pairs) if context.name in dict(pairs) else 1.0
    if policy.drift:
        share *= 1 - SHARE_OF_ALPHA
    clusters = defaultdict(set)
    for entry in context.entries:
        clusters[entry.category].add(entry.cluster)
    sizes = {name: len(own) for name, own in clusters.items() if name and len(clusters) > 1}
    measures = len(policy.metrics) + len(policy.max_growth)
    return policy.alpha * divide_alpha(policy, policy.alpha, share, measures, sizes).overall


def _guarded_runs(context: AuditContext, project: Project) -> list[Run]:
    """Return the run that each guarded model's next one would be compared with.

    That is its baseline, or else its latest run. Models are guarded if they have a baseline or a
    night runs them. If none is, the strongest model stands in.
    """
    runs = list(filter(is_usable, context.runs))
    latest = latest_by_model_name(runs)
    nightly = {model for name, model in project.settings.pairs() if name == context.name}
    guarded = {run.model: run for run in latest if run.model in nightly}
    for (benchmark, model), pool in current_baselines(context.source).items():
        if benchmark == context.name and (pooled := [run for run in runs if run.run in pool]):
            guarded[model] = pooled[-1]
    return list(guarded.values()) or sorted(latest, key=lambda run: run.score or 0)[-1:]


def _measure(context: AuditContext, run: Run, alpha: float, wanted: float) -> _Power:
    own, name = _outcomes(context, run), f"{run.model} at {run.score:.1%}"
    if run.sampled:
        return _unpaired([each for each in own.values() if each.scores], name, alpha, wanted)
    pairs = shared_pairs(own, own)
    if other := _another_run(context, run):
        # An item that the other run lacks still counts, though it shows no noise.
        again = _outcomes(context, other)
        pairs = shared_pairs(own, own | {key: each for key, each in again.items() if each.scores})
    found = _paired(pairs, name, alpha, wanted)
    if other or run.repeats > 1 or found.drop > wanted:
        return found
    caveat = "That assumes steady answers. A second run will show how much they vary."
    return found._replace(finding=f"{found.finding} {caveat}")


def _outcomes(context: AuditContext, run: Run) -> dict[str, ItemOutcome]:
    return outcomes_of(
        [ScoredResults(run.run, context.entries, read_results(context.source, run.run))]
    )


def _another_run(context: AuditContext, run: Run) -> Run | None:
    """Return the run of the same model version that is nearest in time, with answers of its own."""
    alike = (
        each
        for each in context.runs
        if (each.model_version, each.served_models) == (run.model_version, run.served_models)
        and each.original != run.original
        and is_usable(each)
        and not (each.reused or (run.reused and each.time <= run.time))
    )
    return min(alike, key=lambda each: abs(each.time - run.time), default=None)


def _paired(pairs: Sequence[Pair], name: str, alpha: float, wanted: float) -> _Power:
    test = paired_test(pairs)
    size = format_count(len(pairs), "item")
    if test.units < len(pairs):
        size += f" in {format_count(test.units, 'group')}"
    drop, score = test.detectable_drop(alpha), test.baseline_score
    if drop > score:
        wrong = (Pair(old, replace(new, scores=[0.0] * len(new.scores))) for old, new in pairs)
        most = "only a near total loss" if paired_test(wrong).p_value <= alpha else "no drop"
        found = f"With {size}, the gate can detect {most} for {name}."
        return _Power(_NO_DROP, f"{found} {_advise(test, len(pairs), alpha, wanted)}")
    finding = _describe(drop, size, name, alpha)
    if drop > wanted:
        finding += f" {_advise(test, len(pairs), alpha, wanted)}"
    return _Power(drop, finding)


def _advise(test: PairedTest, items: int, alpha: float, wanted: float) -> str:
    """Say how many items or repeats would detect the drop that is `wanted`."""
    if test.baseline_score < wanted:
        return "The score is at the floor. Add items that the model gets right."
    if wanted <= 0:
        return ""
    units = bisect_left(
        range(1, 10**9), True, key=lambda n: test.detectable_drop(alpha, units=n) <= wanted
    )
    advice = format_count(ceil((units + 1) * items / test.units), "item")
    if test.units < items:
        advice += f" in {units + 1:,} groups"
    counts = (n for n in (2, 3, 5, 10) if test.detectable_drop(alpha, times=n) <= wanted)
    if times := next(counts, None):
        advice += f", or {times} times the repeats, since the answers vary"
    return f"To detect {100 * wanted:g} points takes about {advice}."


def _unpaired(outcomes: Sequence[ItemOutcome], name: str, alpha: float, wanted: float) -> _Power:
    """Measure what the gate detects between two samples of traffic that are like this one."""
    test, size = unpaired_test(outcomes, outcomes), f"samples of {len(outcomes):,}"
    drops = [step / _STEPS for step in range(1, int(_STEPS * test.baseline_score) + 1)]
    found = bisect_left(
        drops, True, key=lambda drop: test.required_sample_size(drop, alpha)[0] <= len(outcomes)
    )
    if found < len(drops):
        drop, finding = drops[found], _describe(drops[found], size, name, alpha)
    else:
        drop, finding = _NO_DROP, f"With {size}, the gate can detect no drop for {name}."
    if drop > wanted and test.baseline_score < wanted:
        finding += " The score is at the floor. Check the scorer."
    elif drop > wanted > 0:
        needed = test.required_sample_size(wanted, alpha)[0]
        finding += f" To detect {100 * wanted:g} points takes samples of about {needed:,}."
    return _Power(drop, finding)


def _describe(drop: float, size: str, name: str, alpha: float) -> str:
    return (
        f"With {size}, the gate can detect a drop of {100 * drop:.1f} points or more for {name} "
        f"({POWER:.0%} of the time, at a level of {alpha:.2g})."
    )
