"""Compares two runs: the verdict, what differs in their settings, and the items that moved."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from benchledger.config.project import Project
from benchledger.domain.classes import ClassChange, Confusion
from benchledger.domain.decisions import Comparison, Decision, Policy, Reason
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.hashing import short
from benchledger.domain.preferences import JudgedItem
from benchledger.domain.runs import Run, without_partial
from benchledger.domain.values import FrozenModel
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.inputs import GateInput
from benchledger.gating.preferences import evaluate_with_choices, judged_items
from benchledger.gating.reading import read_gate_input
from benchledger.gating.unscored import has_scores
from benchledger.queries.answers import REDACTED, Answer, read_answers
from benchledger.queries.classes import class_changes, grown_confusions
from benchledger.queries.linking import Split, split_change
from benchledger.queries.pairing import ItemOutcome, Pair
from benchledger.queries.versions import Change, field_change
from benchledger.storage.decisions import latest_decision
from benchledger.storage.runs import oldest_first
from benchledger.storage.store import Reader, head
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import get_version, read_entries, read_model

if TYPE_CHECKING:
    from benchledger.scoring.judge.pairwise import PairwiseJudge


class Flip(FrozenModel):
    """An item whose score changed, with the repeat from each run that shows the change best."""

    item: str
    baseline_score: float
    candidate_score: float
    baseline: Answer
    candidate: Answer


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
    lost = {pair.candidate.entry.id for pair in moved if pair.delta < 0}
    flips = _flips(source, case, moved, metric)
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
        lost_items=tuple(f for f in flips if f.item in lost),
        gained_items=tuple(f for f in flips if f.item not in lost),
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
    yield field_change("scorer", *(v.scorer and str(v.scorer) for v in (before, after)))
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


def _flips(
    source: Reader, case: GateInput, moved: Sequence[Pair], metric: str | None
) -> list[Flip]:
    """Return the items that moved, each with its values of `metric`, or else its scores."""
    has_own_values = metric not in case.run_metrics
    is_inverted = has_own_values and case.rules.limits_of(metric or "").less_is_better

    def value(outcome: ItemOutcome) -> float:
        """Undo what made a loss negative."""
        if metric and case.is_measure(metric):
            return -outcome.score
        return 1 - outcome.score if is_inverted else outcome.score

    def rank(answer: Answer) -> float:
        own = answer.metrics.get(metric or "", answer.score or 0)
        return -own if is_inverted else own

    # The baseline may have been scored anew, so its own ids are found by what was asked.
    run = case.baseline[0]
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    ids = {entry.request or entry.hash: entry.id for entry in entries}
    own = {old.entry.hash: ids[old.entry.request or old.entry.hash] for old, _ in moved}
    before = _answers_by_item(source, run, set(own.values()), rank)
    after = _answers_by_item(
        source, case.candidate, {pair.candidate.entry.id for pair in moved}, rank
    )
    return [
        Flip(
            item=new.entry.id,
            baseline_score=value(old),
            candidate_score=value(new),
            baseline=before[own[old.entry.hash]][-1 if new.score < old.score else 0],
            candidate=after[new.entry.id][0 if new.score < old.score else -1],
        )
        for old, new in moved
        if own[old.entry.hash] in before and new.entry.id in after
    ]


def _answers_by_item(
    source: Reader, run: Run, items: set[str], rank: Callable[[Answer], float]
) -> dict[str, list[Answer]]:
    """Return each item's scored answers, worst first."""
    answers = defaultdict(list)
    for answer in sorted(read_answers(source, run, items), key=rank):
        if answer.score is not None or (run.is_unscored and not answer.error_kind):
            answers[answer.item].append(answer)
    return dict(answers)


class RecordedVerdict(NamedTuple):
    """One candidate's comparison, with the decision that it is part of."""

    decision: Decision
    comparison: Comparison

    @property
    def reasons(self) -> list[Reason]:
        return [r for r in self.decision.reasons if r.candidate == self.comparison.candidate]


def unrecorded_verdict(source: Reader, sides: SideBySide, policy: Policy) -> RecordedVerdict:
    """Wrap a comparison in an unrecorded decision, as if the gate had seen only this pair."""
    found = {"verdict": sides.verdict, "reasons": sides.reasons, "comparisons": (sides,)}
    return RecordedVerdict(Decision(**found, policy=policy, head=head(source).hash), sides)


def recorded_verdict(source: Reader, candidate: str) -> RecordedVerdict | None:
    """Return the gate's latest verdict on a run, or None if it was never gated."""
    decision = latest_decision(source, candidate)
    if decision is None:
        return None
    return RecordedVerdict(
        decision, next(c for c in decision.comparisons if c.candidate == candidate)
    )


def default_baseline(
    source: Reader, candidate: Run, runs: Sequence[Run], borrowed: Mapping[str, str]
) -> str | None:
    """Choose the run to compare a candidate with when the user names none.

    In order of preference, it is the run that the candidate was gated against, its promoted
    baseline, its model's previous run, or any model's previous run on the benchmark. `runs` are
    oldest first.
    """
    recorded = recorded_verdict(source, candidate.run)
    gated = recorded.comparison.baselines if recorded else ()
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
