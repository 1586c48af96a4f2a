"""Finds the smallest set of a prompt's edits that loses items, with few calls to a noisy model."""

from collections.abc import Sequence

import numpy as np

from benchledger.stats.bisection import (
    FAILURES_TO_STOP,
    SUREST,
    Ask,
    CannotRunError,
    FlippedItems,
    Obstacle,
    OutOfBudgetError,
    ScoresAtEnds,
    SearchResult,
)
from benchledger.stats.edit_belief import (
    ITEMS_A_ROUND,
    EditBelief,
    HarmfulEdits,
    SubsetAnswers,
    evidence_of_drop,
)

_CALLS_TO_GROW = 25
"""A long search asks one more item a round after so many calls, so that it needs few rounds."""
_CHEAP_CALLS = 250
_SUSPECTS = 8


def find_edits(
    edits: int,
    items: Sequence[ScoresAtEnds],
    ask: Ask[frozenset[int]],
    *,
    confidence: float,
    max_calls: int,
) -> SearchResult[HarmfulEdits]:
    """Find which of `edits` lose items. The good end has none of them, and the bad end has all.

    `items` has all items that both ends scored. The same answers always lead to the same questions,
    so a search resumes by being replayed.
    """
    flipped = FlippedItems(items)
    if not flipped.positions:
        return SearchResult("no_drop", SUREST, ())
    confidence, random = min(confidence, SUREST), np.random.default_rng(0)
    answers, evidence = SubsetAnswers(edits, flipped), evidence_of_drop(items)
    belief = EditBelief(answers, evidence, range(min(edits, _SUSPECTS)))
    question, calls = answers.of_good_end(), 0
    while question and calls < max_calls and answers.failures_in_a_row < FAILURES_TO_STOP:
        subset, asked = question[0], question[1][: max_calls - calls]
        try:
            answers.add(subset, asked, ask(subset, [flipped.positions[item] for item in asked]))
            calls += len(asked)
        except CannotRunError:
            answers.give_up(subset)
        except OutOfBudgetError:
            break
        belief = EditBelief(answers, evidence, belief.likeliest_edits(_SUSPECTS))
        if not answers.has_good_end:
            question = answers.of_good_end()
        elif belief.result().confidence < _aim(confidence, calls):
            question = belief.next_question(random, ITEMS_A_ROUND + calls // _CALLS_TO_GROW)
        else:
            question = belief.next_check()
    result = belief.result()
    if answers.has_good_end and result.confidence >= confidence:
        return result
    obstacle: Obstacle = "budget" if question else "too_few_items"
    if answers.failures_in_a_row >= FAILURES_TO_STOP or not (question or answers.has_good_end):
        obstacle = "failed_calls"
    elif answers.broken and not question:
        obstacle = "skipped"
    return result._replace(outcome="undecided", obstacle=obstacle)


def _aim(confidence: float, calls: int) -> float:
    """Return the confidence to stop at, which is above the one asked for while calls are few."""
    return min(1 - (1 - confidence) * float(np.clip(calls / _CHEAP_CALLS, 0.45, 1)) ** 2, SUREST)
