"""Compares two runs: the verdict, what differs in their settings, and the items that moved."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from pydantic import Field

from benchledger.config.project import Project
from benchledger.domain.classes import ClassChange, Confusion
from benchledger.domain.decisions import Comparison, Policy, Reason
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.hashing import short
from benchledger.domain.preferences import JudgedItem
from benchledger.domain.runs import Run, without_partial
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.flips import Flip, read_compared_items
from benchledger.gating.preferences import evaluate_with_choices, judged_items
from benchledger.gating.reading import read_gate_input
from benchledger.gating.unscored import has_scores
from benchledger.queries.answers import REDACTED
from benchledger.queries.classes import class_changes, grown_confusions
from benchledger.queries.linking import Split, split_change
from benchledger.queries.scorer_changes import scorer_changes
from benchledger.queries.versions import Change, field_change
from benchledger.storage.decisions import latest_verdict
from benchledger.storage.runs import oldest_first
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import get_version, read_model

if TYPE_CHECKING:
    from benchledger.scoring.judge.pairwise import PairwiseJudge


class SideBySide(Comparison):
    """The gate's comparison of two runs, with the settings and answers that differ."""

    reasons: tuple[Reason, ...]
    split: Split | None
    settings: tuple[Change, ...]
    failure_modes: dict[str, tuple[int, int]]
    """For each failure mode, the baseline's count and the candidate's."""
    lost_items: tuple[Flip, ...]
    gained_items: tuple[Flip, ...]
    metric: str | None = None
    """The metric or measure that `lost_items` and `gained_items` follow, if not the score."""
    lost_by_metric: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each of `figures`, the ids of the items that got worse, the worst first."""
    classes: tuple[ClassChange, ...] = ()
    """If a scorer is `label`, each class's precision and recall, the largest fall first."""
    confusions: tuple[Confusion, ...] = ()
    """The confusions of one class with another that grew, the largest growth first."""
    judged_items: tuple[JudgedItem, ...] = ()
    """If there is a judge, the pairs of answers that the candidate won or lost."""


def compare(
    source: Reader,
    project: Project,
    baseline: Run,
    candidate: Run,
    policy: Policy,
    metric: str | None = None,
    judge: "PairwiseJudge | None" = None,
) -> SideBySide:
    """Compare two runs, with the gate's verdict on this pair alone. Nothing is recorded.

    `judge` stands in for the one that the policy's preference names.
    """
    case = read_gate_input(source, candidate, [baseline], policy, project.folder)
    comparison, reasons = evaluate_with_choices(source, project, case, policy, 1, judge)
    names = [each.name for each in comparison.figures]
    if metric and metric not in names and not (case.is_measure(metric) and case.of_measure(metric)):
        raise InputError(
            f"These runs share no metric {metric}. {suggestion(metric, names)}".strip()
        )
    moved = case.moved_pairs(metric) if metric or has_scores(case) else []
    items = read_compared_items(source, case, moved, metric)
    return SideBySide(
        **vars(comparison),
        reasons=tuple(reasons),
        judged_items=tuple(judged_items(source, project, case, comparison.preference, judge)),
        split=split_change(source, baseline, candidate),
        settings=tuple(setting_changes(source, baseline, candidate)),
        failure_modes={
            mode: (baseline.failure_modes.get(mode, 0), candidate.failure_modes.get(mode, 0))
            for mode in candidate.failure_modes | baseline.failure_modes
        },
        lost_items=tuple(each.as_flip() for each in items if each.delta < 0),
        gained_items=tuple(each.as_flip() for each in items if each.delta > 0),
        metric=metric,
        classes=tuple(class_changes(case.classified)),
        confusions=tuple(grown_confusions(case.classified)),
        lost_by_metric={
            name: tuple(p.candidate.entry.id for p in case.moved_pairs(name) if p.delta < 0)
            for name in names
        },
    )


def setting_changes(source: Reader, baseline: Run, candidate: Run) -> list[Change]:
    """List what differs in two runs' models and benchmarks, apart from the items."""
    return list(filter(None, _setting_changes(source, baseline, candidate)))


def _setting_changes(source: Reader, baseline: Run, candidate: Run) -> Iterator[Change | None]:
    sides = baseline, candidate
    old, new = (read_model(source, run.model_version) for run in sides)
    before, after = (get_version(source, run.benchmark, run.benchmark_version) for run in sides)
    yield field_change("model id", old.id, new.id)
    yield _prompt_change(source, "system prompt", old.system, new.system)
    yield _prompt_change(source, "model prompt", old.prompt, new.prompt)
    yield field_change("benchmark prompt", before.prompt, after.prompt)
    yield from scorer_changes(before.scorer, after.scorer)
    yield field_change("revision", old.revision, new.revision)
    for name in sorted(old.parameters | new.parameters):
        yield field_change(name, old.parameters.get(name), new.parameters.get(name))
    for name in sorted(old.content | new.content):
        yield field_change(
            name, *(short(side.content.get(name, "")) or None for side in (old, new))
        )
    yield field_change("served model", *(list(run.served_models) for run in sides))
    yield field_change("benchmark version", *(short(run.benchmark_version) for run in sides))
    yield field_change("git commit", *(short(run.git_commit or "") or None for run in sides))


def _prompt_change(source: Reader, field: str, old: str | None, new: str | None) -> Change | None:
    """Compare two prompts by their hashes, which differ even where both texts are redacted."""
    if old == new:
        return None
    texts = read_texts(source, (old, new))
    before, after = (digest and texts.get(digest, REDACTED) for digest in (old, new))
    return Change(field=field, before=before, after=after)


def default_baseline(
    source: Reader, candidate: Run, runs: Sequence[Run], borrowed: Mapping[str, str]
) -> str | None:
    """Choose the run to compare a candidate with when the user names none.

    In order of preference, it is the run that the candidate was gated against, its promoted
    baseline, its model's previous run, or any model's previous run on the benchmark. `runs` are
    oldest first.
    """
    recorded = latest_verdict(source, candidate.run)
    gated = recorded.baselines if recorded else ()
    promoted = promoted_baseline(source, candidate.benchmark, candidate.model, borrowed)
    earlier = [
        run
        for run in takewhile(lambda each: each.run != candidate.run, runs)
        if run.benchmark == candidate.benchmark and run.status == "complete" and not run.trial
    ]
    own = [run for run in earlier if run.model == candidate.model]
    choices = (*earlier, *without_partial(own), *oldest_first(source, promoted))
    least_preferred_first = [run.run for run in choices]
    return next(
        (run for run in reversed([*least_preferred_first, *gated]) if run != candidate.run), None
    )
