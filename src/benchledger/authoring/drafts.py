"""Assembles a draft benchmark from the accepted candidates, and picks the best piloted draft.

A draft is stored as `NAME.draft` and its pilot runs as trials, so neither enters a trend.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Literal

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.coverage import (
    Coverage,
    OrderedItem,
    covering_items,
    free_places,
    measure_coverage,
    ordered_items,
)
from benchledger.authoring.resolved_spec import interleave
from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import Benchmark, draft_name
from benchledger.domain.items import Item
from benchledger.domain.runs import Run
from benchledger.scoring.base import Scorer
from benchledger.scoring.defaults import choose_scorer
from benchledger.scoring.item_rules import ItemRules
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.registry import build_scorer, scorer_class
from benchledger.scoring.text import Contains
from benchledger.storage.decisions import latest_audit
from benchledger.storage.runs import find_run
from benchledger.storage.versions import get_version, read_benchmark

Weakness = Literal["cut_off", "unreadable", "guessing"]
"""Why a run's score says nothing about the items."""

_NEAR_ZERO = 0.1
_GAP_COST, _THIN_COST = 0.2, 0.3
"""What a missing category or edge case, and items that all share one scenario, count against a
draft. Both are on the scale of the distance between a score and its target."""


@dataclass(frozen=True)
class DraftStanding:
    """How a draft and its pilot runs compare with what the spec asks for."""

    coverage: Coverage
    gaps: int
    """How many edge cases it lacks, and categories for which its size has room."""
    shortfall: float
    """The share of the spec's size that is missing."""
    miss: float
    """How far the strongest pilot's score is above (positive) or below (negative) the target."""
    weakness: Weakness | None
    """Why the pilots tell nothing, or None if they do tell something."""

    @property
    def is_complete(self) -> bool:
        """Whether the draft has the spec's size and coverage, and meets its difficulty target."""
        return not (self.miss or self.shortfall or self.gaps)

    @property
    def harder(self) -> int:
        """1 if the draft is known to be too easy, -1 if too hard, and otherwise 0."""
        return 0 if self.weakness and self.miss < 0 else (self.miss > 0) - (self.miss < 0)


@dataclass(frozen=True)
class PilotedDraft:
    """A round's draft, with its pilot runs and its audit."""

    round: int
    draft: Benchmark
    runs: list[Run]
    audit: Audit
    audit_of_runs: Audit
    """The audit of the version that the pilots answered, which for closed-book items is another."""
    standing: DraftStanding

    @property
    def strongest(self) -> Run:
        return max(self.runs, key=lambda run: run.score or 0)


def default_scorer(items: Sequence[Item]) -> Scorer:
    """Returns the scorer that the targets call for, among those of questions with short answers."""
    name = choose_scorer(items).name
    return Contains() if scorer_class(name).traits.needs else build_scorer(name)


def usable_items(context: AuthoringContext) -> tuple[Scorer, set[str]]:
    """Returns the scorer for the accepted items, and the ids of those that it can score.

    A scorer that is chosen from nearly all targets may not suit a few, which are then replaced.
    """
    items = context.state.accepted_items()
    scorer = context.resolved.scorer or ItemRules(default_scorer(items))
    return scorer, _scorable(scorer, items)


def _scorable(scorer: Scorer, items: Sequence[Item]) -> set[str]:
    filled = scorer.for_items(items) if items else scorer
    return {item.id for item in items if not filled.validate_item(item)}


def assemble_draft(context: AuthoringContext) -> Benchmark | None:
    """Builds a draft from the anchor items and the accepted ones, or None if none is accepted."""
    resolved, (scorer, usable) = context.resolved, usable_items(context)
    if not (accepted := ordered_items(context.state.accepted(), usable)):
        return None
    off_target = [e for e in context.state.in_order() if e.retired_as in ("too_easy", "too_hard")]
    scorable = _scorable(scorer, [item for entry in off_target for item in entry.items])
    ranked = _rank(context, accepted, ordered_items(off_target, scorable))
    new = ranked[: context.spec.size - len(resolved.anchors)]
    items = (*resolved.anchors, *sorted(new, key=lambda item: item.id))
    scorer = scorer.for_items(items)
    prompt = resolved.prompt_for(scorer, items)
    return Benchmark(draft_name(resolved.name), items, scorer.spec, prompt)


def _rank(
    context: AuthoringContext, accepted: Sequence[OrderedItem], retired: Sequence[OrderedItem]
) -> list[Item]:
    """Ranks items by what they add to a draft, and then evenly by category and candidate.

    An edge case or a category adds most, then a section, then a scenario. A sound item that was
    `retired` for its difficulty is kept only if it is the last of its edge case or category.
    """
    categories: dict[str, dict[str, list[OrderedItem]]] = defaultdict(lambda: defaultdict(list))
    for each in accepted:
        categories[each.order.category.name][each.order.id].append(each)
    even = interleave(interleave(candidates.values()) for candidates in categories.values())
    ranked = {each.item.id: each for each in covering_items([*even, *retired])}
    sections = {passage.id: passage.section for passage in context.resolved.passages}
    for added in (
        lambda each: sections.get(each.order.passage or ""),
        lambda each: each.order.id,
        lambda each: each.item.id,
    ):
        seen = set(map(added, ranked.values()))
        for each, key in zip(even, map(added, even), strict=True):
            if key not in seen:
                seen.add(key)
                ranked[each.item.id] = each
    return [each.item for each in ranked.values()]


def new_items(context: AuthoringContext, draft: Benchmark) -> list[OrderedItem]:
    """Lists the items of `draft` that this authoring wrote, with their orders."""
    return ordered_items(context.state.in_order(), {item.id for item in draft.items})


def weakness_of(runs: Iterable[Run], items: Sequence[Item]) -> Weakness | None:
    """Returns why the best of `runs` tells nothing about `items`, or None if any run tells."""
    [(_, commonest)] = Counter(normalize_answer("".join(i.target[:1])) for i in items).most_common(
        1
    )
    # Always giving the commonest answer scores its share. Two items may share one by accident.
    chance = min(commonest / len(items), 0.5) if commonest > 2 else 0
    guessing = max(_NEAR_ZERO, chance + sqrt(chance * (1 - chance) / len(items)))
    found: Weakness | None = None
    for run in sorted(runs, key=lambda run: run.score or 0):
        score = run.score or 0
        if score < 0.5 and 2 * run.truncated > run.scored:
            found = "cut_off"
        elif score < 0.5 and 2 * run.unreadable > run.scored:
            found = "unreadable"
        elif score <= guessing:
            found = "guessing"
        else:
            return None
    return found


def measure_standing(
    context: AuthoringContext,
    draft: Benchmark,
    runs: Sequence[Run],
    earlier: Sequence[PilotedDraft],
) -> DraftStanding:
    """Compares a draft with the spec. `earlier` are the drafts of the rounds before it."""
    new, target = new_items(context, draft), context.spec.target
    coverage, weakness = measure_coverage(context, new), weakness_of(runs, draft.items)
    if weakness == "guessing" and any(not each.standing.weakness for each in earlier):
        weakness = None  # The pilots have shown that they can answer, so this draft is too hard.
    categories = min(len(coverage.missing_categories), free_places(context, new))
    return DraftStanding(
        coverage=coverage,
        gaps=len(coverage.missing_edge_cases) + categories,
        shortfall=1 - len(draft.items) / context.spec.size,
        miss=target.miss(max(run.score or 0 for run in runs)) if target else 0,
        weakness=weakness,
    )


def read_piloted_drafts(context: AuthoringContext) -> list[PilotedDraft]:
    """Reads each round's draft with its results, the earliest first."""
    store, name = context.store, draft_name(context.resolved.name)
    drafts: list[PilotedDraft] = []
    for number, event in sorted(context.state.pilots.items()):
        draft = read_benchmark(store, get_version(store, name, event.version))
        runs = [find_run(store, run) for run in event.runs]
        audit = latest_audit(store, name, event.version)
        of_runs = latest_audit(store, name, runs[0].benchmark_version)
        assert audit is not None
        assert of_runs is not None
        standing = measure_standing(context, draft, runs, drafts)
        drafts.append(PilotedDraft(number, draft, runs, audit, of_runs, standing))
    return drafts


def read_piloted_draft(context: AuthoringContext, number: int) -> PilotedDraft | None:
    """Reads the draft of round `number` and its results, or None if the round has no pilot."""
    return next((each for each in read_piloted_drafts(context) if each.round == number), None)


def best_draft(drafts: list[PilotedDraft]) -> PilotedDraft:
    """Returns the draft that is nearest to the spec, preferring those that passed their audit.

    That need not be the last one, since a later round can overshoot, thin out or be cut short.
    """
    # Among pilots that tell nothing, a higher score is luck, and must not decide.
    unknown = max((abs(d.standing.miss) for d in drafts if d.standing.weakness), default=0)

    def faults(piloted: PilotedDraft) -> tuple[bool, bool, int, float, int]:
        standing = piloted.standing
        thinness = 1 - standing.coverage.scenarios / len(piloted.draft.items)
        distance = (
            standing.shortfall
            + (unknown if standing.weakness else abs(standing.miss))
            + _GAP_COST * standing.gaps
            + _THIN_COST * thinness
        )
        suspects = len(piloted.audit_of_runs.suspects) * standing.is_complete
        failed = not piloted.audit.passed
        return failed, not standing.is_complete, suspects, round(distance, 9), -piloted.round

    return min(drafts, key=faults)
