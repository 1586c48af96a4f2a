"""Runs the researcher, an agent that revises the automatic pick of items.

The agent only proposes. A test that it cannot see decides whether its pick is used.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import isfinite
from typing import Literal

import numpy as np
from pydantic import Field

from benchledger.compact.new_items import ItemCommissioner, ResearchBudget, UnusableCommissionError
from benchledger.compact.problem import SelectionProblem, find_item_columns
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetTable
from benchledger.domain.errors import InputError, excerpt, format_list
from benchledger.domain.values import FrozenModel, Text
from benchledger.llm.base import StopRequested
from benchledger.llm.event_loop import wait_for
from benchledger.llm.registry import build_model
from benchledger.quality.excerpts import excerpts
from benchledger.sessions.agents import Agent, AgentSession, NoReplyError
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import read_items

_MOST_PICKED, _MOST_OFFERED, _MOST_NEW = 100, 30, 60
_QUESTION_LENGTH, _KEY_LENGTH = 600, 60
_REMOVALS_NAMED = 20

ROLE = METHOD = "researcher"
TURNS = 8


def read_item_texts(source: Reader, table: TargetTable) -> dict[int, dict[str, str]]:
    """Read what the researcher is shown of each column's question and key, where these are stored.

    A question is cut down to what tells it from the other items of its benchmark.
    """
    texts = {}
    for part in table.parts:
        items = read_items(source, part.entries)
        for name, question in excerpts(items.values(), _QUESTION_LENGTH).items():
            key = excerpt(" | ".join(items[name].target), _KEY_LENGTH)
            texts[part.name, name] = {"question": question, "key": key}
    return {n: texts.get((c.target.name, c.entry.id), {}) for n, c in enumerate(table.columns)}


def prompt_material(
    source: Reader,
    problem: SelectionProblem,
    texts: Mapping[int, Mapping[str, str]],
    shown: Integers,
    subset: Subset,
    steps: Sequence[str],
) -> dict[str, str]:
    """Build the material for the researcher's prompt: its pick, other items, checks and history.

    Every score in it is of the `shown` models alone.
    """
    table, costs = problem.table, problem.limit.costs
    pool = table.pool.of_models(shown).by_family()
    means = pool.imputed_scores.mean(axis=0)
    separation = _separation(pool.imputed_scores, pool.targets).round(2)
    cut_off = np.nan_to_num(problem.expenses.cut_off[shown]).mean(axis=0)

    def format_item(item: int) -> str:
        part, entry, *_ = table.columns[item]
        facts = {
            "id": f"{part.name}/{entry.id}" if len(table.parts) > 1 else entry.id,
            "category": None if (entry.category or "") in entry.id else entry.category,
            "mean": round(float(means[item]), 2),
            "separation": float(separation[item]),
            "cut_off": round(float(cut_off[item]), 2) or None,
            "cost_usd": None if costs is None else float(f"{costs[item]:.3g}"),
            **texts[item],
        }
        given = {key: value for key, value in facts.items() if value not in (None, "")}
        return json.dumps(given, ensure_ascii=False, separators=(",", ":"))

    def best_first(items: Iterable[int]) -> list[int]:
        """Of equal items the shortest comes first, since it can be read whole."""
        return sorted(
            items, key=lambda i: (cut_off[i], -separation[i], len(texts[i].get("question", "")))
        )

    # The best items of all would have one pattern of scores, so each band of difficulty offers one.
    others = best_first(np.setdiff1d(pool.candidates, subset.items).tolist())
    good = sum(separation[item] > 0 and not cut_off[item] for item in others)
    easy_first = sorted(others[: max(good, _MOST_OFFERED)], key=lambda item: -means[item])
    bands = np.array_split(np.array(easy_first, dtype=np.int64), _MOST_OFFERED)
    offered = [best_first(band.tolist())[0] for band in bands if len(band)]
    new = best_first(np.setdiff1d(np.flatnonzero(pool.shares == 0), subset.items).tolist())
    weakest = best_first(subset.items.tolist())[::-1][:_MOST_PICKED]
    return {
        "pick": "\n".join(map(format_item, weakest)),
        "candidates": "\n".join(map(format_item, new[:_MOST_NEW] + offered)) or "(none)",
        "pilot": _describe_pick_results(source, problem, shown, subset),
        "history": "\n".join(steps) or "(none)",
    }


def _describe_pick_results(
    source: Reader, problem: SelectionProblem, shown: Integers, subset: Subset
) -> str:
    """Describe how the pick does on the stored results: its agreement and its checks."""
    agreement = problem.agreement(shown, subset)
    figure = f"{agreement:.1%}" if isfinite(agreement) else "unknown"
    models = problem.table.pool.count_models(shown)
    lines = [f"{len(subset.items)} items. Pairwise agreement on {models} models: {figure}."]
    checks = problem.checks(source, shown, subset)
    lines += [f"{c.name}: {c.status}. {c.detail}" for c in checks if c.value is not None]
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


class Researcher:
    """Lets an agent revise a pick turn by turn, from the scores of the `shown` models."""

    def __init__(
        self,
        store: Store,
        problem: SelectionProblem,
        shown: Integers,
        start: Subset,
        budget: ResearchBudget,
        *,
        is_tested: bool,
    ) -> None:
        """`is_tested` says whether there are other models, on which its pick could show a lead."""
        self._store, self._shown, self._budget, self._is_tested = store, shown, budget, is_tested
        self.problem, self.subset = problem, start
        self.steps: list[str] = []
        self._texts = read_item_texts(store, problem.table)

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
                self.steps.append(f"{turn}. {outcome} Its reason: {move.reason or 'none given'}")
        except StopRequested as stopped:
            if stopped.stop.needs_user:
                raise InputError(f"{stopped.stop.message} Nothing was frozen.") from None
            return stopped.stop.message
        except NoReplyError as error:
            return str(error)
        return f"It used all {TURNS} turns."

    async def _ask(self, agent: Agent, turn: int, max_count: int) -> _Move:
        budget, limit = self._budget, self.problem.limit
        material = prompt_material(
            self._store, self.problem, self._texts, self._shown, self.subset, self.steps
        )
        cost = f" that cost at most ${limit.max_cost:g} together" if limit.max_cost else ""
        brief = f"This is turn {turn} of {TURNS}. The pick may have {limit.size} items{cost}. " + (
            f"You may commission up to {max_count} items."
            if max_count
            else "You cannot commission."
        )
        if not self._is_tested:
            brief += " No models are left to test it on, so it is used only if it mends a check."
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
        gone = f" ({format_list(move.remove, _REMOVALS_NAMED)})" if removed else ""
        return f"Added {added} items and removed {removed}{gone}.{change}"

    def _commission(self, commissioner: ItemCommissioner, move: _Move) -> str:
        try:
            extra = commissioner.commission(move.focus, move.count)
        except UnusableCommissionError as error:
            return f"A commission gave no items. {error}"
        self.problem = self.problem.with_extra(self._store, extra)
        self._texts = read_item_texts(self._store, self.problem.table)
        return f"Commissioned and piloted {len(extra.entries)} items, as {extra.name}."
