"""Runs the researcher, an agent that revises the automatic pick of items.

The agent only proposes. A test that it cannot see decides whether its pick is used.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import combinations
from math import isfinite
from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from benchledger.compact.new_items import ItemCommissioner, ResearchBudget, UnusableCommissionError
from benchledger.compact.problem import SelectionProblem, find_item_columns
from benchledger.compact.rank_agreement import pairwise
from benchledger.compact.report import Research
from benchledger.compact.subset_choice import Limit, SubsetChoice, choose, random_subsets, scores_on
from benchledger.compact.subsets import Pool, Subset
from benchledger.domain.errors import InputError
from benchledger.domain.values import FrozenModel, Text
from benchledger.llm.base import StopRequested
from benchledger.llm.event_loop import wait_for
from benchledger.llm.registry import build_model
from benchledger.sessions.agents import Agent, AgentSession, NoReplyError
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import read_items

_MOST_PICKED, _MOST_OFFERED, _MOST_NEW = 100, 60, 60
_QUESTION_LENGTH = 200

ROLE = METHOD = "researcher"
TURNS = 8
_TEST_GROUPS = 6
"""This makes at most 21 fits, each of which leaves out about a third of the test's models."""


def prompt_material(
    source: Reader, problem: SelectionProblem, shown: Integers, subset: Subset, steps: Sequence[str]
) -> dict[str, str]:
    """Build the material for the researcher's prompt: its pick, other items, checks and history.

    Every score in it is of the `shown` models alone.
    """
    pool = problem.table.pool.of_models(shown)
    separation = _separation(pool.imputed_scores, pool.targets)
    cut_off = np.nan_to_num(problem.expenses.cut_off[shown]).mean(axis=0)
    costs = problem.limit.costs

    def format_items(items: Iterable[int]) -> str:
        columns = {item: problem.table.columns[item] for item in items}
        lines = []
        for item, column in columns.items():
            content = read_items(source, [column.entry]).get(column.entry.id)
            facts = {
                "id": f"{column.target.name}/{column.entry.id}",
                "category": column.entry.category,
                "mean": round(float(pool.imputed_scores[:, item].mean()), 2),
                "separation": round(float(separation[item]), 2),
                "cut_off": round(float(cut_off[item]), 2) or None,
                "cost_usd": None if costs is None else float(f"{costs[item]:.3g}"),
                "question": content and content.question[:_QUESTION_LENGTH],
            }
            given = {key: value for key, value in facts.items() if value is not None}
            lines.append(json.dumps(given, ensure_ascii=False))
        return "\n".join(lines) or "(none)"

    def best_first(items: Integers) -> list[int]:
        return sorted(items.tolist(), key=lambda item: (cut_off[item], -separation[item]))

    others = np.setdiff1d(pool.candidates, subset.items)
    new = np.setdiff1d(np.flatnonzero(pool.shares == 0), subset.items)
    return {
        "pick": format_items(best_first(subset.items)[::-1][:_MOST_PICKED]),
        "candidates": format_items(
            best_first(new)[:_MOST_NEW] + best_first(others)[:_MOST_OFFERED]
        ),
        "pilot": _describe_pick_results(source, problem, shown, subset),
        "history": "\n".join(steps) or "(none)",
    }


def _describe_pick_results(
    source: Reader, problem: SelectionProblem, shown: Integers, subset: Subset
) -> str:
    """Describe how the pick does on the stored results: its agreement and its checks."""
    agreement = problem.agreement(shown, subset)
    figure = f"{agreement:.1%}" if isfinite(agreement) else "unknown"
    lines = [f"{len(subset.items)} items. Pairwise agreement on {len(shown)} models: {figure}."]
    lines += [f"{c.name}: {c.status}. {c.detail}" for c in problem.checks(source, shown, subset)]
    return "\n".join(lines)


def _separation(scores: Floats, targets: Floats) -> Floats:
    """Each item's correlation with the target, and 0 where either does not vary."""
    spread = scores.std(axis=0) * targets.std()
    covariance = (targets - targets.mean()) @ (scores - scores.mean(axis=0)) / len(targets)
    correlations: Floats = covariance / np.where(spread > 1e-12, spread, np.inf)
    return correlations


class _Move(FrozenModel):
    reason: Text = Field(default="", max_length=1000)
    action: Literal["revise", "commission", "finish"]
    add: tuple[Text, ...] = Field(default=(), max_length=1000)
    remove: tuple[Text, ...] = Field(default=(), max_length=1000)
    focus: Text = Field(default="", max_length=1000)
    count: int = 0


def cross_fitted_agreement(
    pool: Pool, limit: Limit, method: str, seen: Integers, tested: Integers, random: Generator
) -> float:
    """Estimate how well a method's pick from the `seen` models orders the `tested` ones among them.

    That pick itself has seen their scores, and would look too good. So each pair is ordered by a
    pick that was fitted without the pair's groups: leave-pair-out cross-validation, in blocks.
    """
    groups = np.arange(len(tested)) % _TEST_GROUPS

    @cache
    def scores_without(left_out: frozenset[int]) -> Floats:
        rest = np.setdiff1d(seen, tested[np.isin(groups, list(left_out))])
        return scores_on(
            pool, choose(pool.of_models(rest), limit, random, method).subset.normalised()
        )

    credits, targets = [], pool.targets
    for pair in map(list, combinations(range(len(tested)), 2)):
        rows, scores = tested[pair], scores_without(frozenset(groups[pair].tolist()))
        credits.append(pairwise(scores[rows], targets[rows]))
    return float(np.nanmean(credits)) if np.isfinite(credits).any() else np.nan


class Researcher:
    """Lets an agent revise a pick turn by turn, and then tests the result."""

    def __init__(
        self,
        store: Store,
        problem: SelectionProblem,
        shown: Integers,
        start: SubsetChoice,
        budget: ResearchBudget,
    ) -> None:
        self._store, self._shown, self._start, self._budget = store, shown, start, budget
        self._first_problem = self.problem = problem
        self.subset = start.subset
        self._steps: list[str] = []

    def run_turns(self, agent: Agent, commissioner: ItemCommissioner | None) -> str:
        """Run the agent's turns, and return why they ended.

        At a budget or time limit, the pick stays as the last turn left it.
        """
        self._budget.is_priced &= build_model(agent.spec).price is not None
        try:
            for turn in range(1, TURNS + 1):
                move = wait_for(
                    self._ask(agent, turn, commissioner.max_count if commissioner else 0)
                )
                if move.action == "finish":
                    return f"It finished. {move.reason}".strip()
                if commissioner and move.action == "commission":
                    outcome = self._commission(commissioner, move)
                else:
                    outcome = self._revise(move)
                self._steps.append(f"{turn}. {outcome} Its reason: {move.reason or 'none given'}")
        except StopRequested as stopped:
            if stopped.stop.needs_user:
                raise InputError(f"{stopped.stop.message} Nothing was frozen.") from None
            return stopped.stop.message
        except NoReplyError as error:
            return str(error)
        return f"It used all {TURNS} turns."

    def evaluate(
        self, ending: str, seen: Integers, tested: Integers, random: Generator
    ) -> Research:
        """Test the agent's pick on the `tested` models, against the automatic one.

        It must beat both the pick that it started from and the automatic method as fitted on all
        `seen` models, and must break no more checks. If it mends a check, it need only match a
        random sample.
        """
        measure, (method, start, _) = partial(self.problem.agreement, tested), self._start
        ours, to_beat = measure(self.subset), measure(start)
        if len(self._shown) < len(seen):
            pool, limit = self._first_problem.table.pool, self._first_problem.limit
            # A generator of its own leaves the draws of the automatic pick as they are.
            refitted = cross_fitted_agreement(pool, limit, method, seen, tested, random.spawn(1)[0])
            to_beat = max(to_beat, refitted)
        mended = self._count_broken_checks(seen, start) - self._count_broken_checks(
            seen, self.subset
        )
        if mended > 0:
            draws = random_subsets(self.problem.table.pool, len(self.subset.items), random)
            to_beat = min(to_beat, float(np.mean([measure(each) for each in draws])))
        used = self._budget.used
        return Research(
            kept=ours >= to_beat if mended > 0 else not mended and ours > to_beat,
            steps=tuple(self._steps),
            ending=ending,
            validation=ours if isfinite(ours) else None,
            to_beat=to_beat if isfinite(to_beat) else None,
            commissioned=tuple(str(extra.version) for extra in self.problem.table.extras),
            cost_usd=used.usd if self._budget.is_priced else None,
            tokens=used.tokens,
        )

    async def _ask(self, agent: Agent, turn: int, max_count: int) -> _Move:
        budget, limit = self._budget, self.problem.limit
        material = prompt_material(self._store, self.problem, self._shown, self.subset, self._steps)
        cost = f" that cost at most ${limit.max_cost:g} together" if limit.max_cost else ""
        brief = f"This is turn {turn} of {TURNS}. The pick may have {limit.size} items{cost}. " + (
            f"You may commission up to {max_count} items."
            if max_count
            else "You cannot commission."
        )
        # A new session each turn, since commissions spend from the same budget in between.
        session = AgentSession(
            self._store, budget.work_id, budget.cap(), [agent], deadline=budget.deadline, owner=ROLE
        )
        async with session:
            check = partial(self._validate_move, max_count)
            return await session.ask(ROLE, _Move, material, brief=brief, check=check)

    def _validate_move(self, max_count: int, move: _Move) -> None:
        if move.action == "revise":
            self._apply_move(move)
        elif move.action == "commission" and not max_count:
            raise ValueError("you cannot commission")
        elif move.action == "commission" and not (
            move.focus.strip() and 0 < move.count <= max_count
        ):
            raise ValueError(f"a commission needs a focus, and a count from 1 to {max_count}")

    def _apply_move(self, move: _Move) -> Subset:
        """Return the pick with the move applied. An added item gets the mean weight, 1.

        Raises `ValueError`, with a message for the agent, if the move is not allowed.
        """
        table, limit = self.problem.table, self.problem.limit
        weights = dict(zip(*(each.tolist() for each in self.subset), strict=True))
        before = set(weights)
        for item in find_item_columns(table, move.remove).tolist():
            weights.pop(item, None)
        for item in find_item_columns(table, move.add).tolist():
            weights.setdefault(item, 1.0)
        revised = Subset(np.array(list(weights), dtype=np.int64), np.array(list(weights.values())))
        if set(weights) == before:
            raise ValueError("it changes nothing; to keep the pick, finish")
        if not 0 < len(weights) <= limit.size:
            raise ValueError(f"the pick would have {len(weights)} items, not 1 to {limit.size}")
        if (excess := limit.cost_ratio(revised.items)) > 1:
            raise ValueError(f"the pick would cost {excess:.0%} of what it may")
        if len({table.columns[item].entry.hash for item in weights}) < len(weights):
            raise ValueError("the pick would hold the same item twice, from two benchmarks")
        return revised

    def _revise(self, move: _Move) -> str:
        before, self.subset = self.subset, self._apply_move(move)
        added = len(np.setdiff1d(self.subset.items, before.items))
        removed = len(np.setdiff1d(before.items, self.subset.items))
        old, new = (self.problem.agreement(self._shown, each) for each in (before, self.subset))
        change = f" Agreement went from {old:.1%} to {new:.1%}." if isfinite(old + new) else ""
        return f"Added {added} items and removed {removed}.{change}"

    def _commission(self, commissioner: ItemCommissioner, move: _Move) -> str:
        try:
            extra = commissioner.commission(move.focus, move.count)
        except UnusableCommissionError as error:
            return f"A commission gave no items. {error}"
        self.problem = self.problem.with_extra(self._store, extra)
        return f"Commissioned and piloted {len(extra.entries)} items, as {extra.name}."

    def _count_broken_checks(self, models: Integers, subset: Subset) -> int:
        checks = self.problem.checks(self._store, models, subset)
        return sum(check.status in ("warn", "fail") for check in checks)
