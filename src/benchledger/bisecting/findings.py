"""Words what both kinds of bisection can find, and picks the answers that show it."""

from collections.abc import Iterable, Mapping, Sequence
from math import floor
from operator import attrgetter
from typing import Any

from benchledger.bisecting.probes import Probes
from benchledger.domain.bisections import AnswerChange
from benchledger.domain.errors import format_count
from benchledger.domain.runs import Result
from benchledger.gating.answer_texts import NO_TEXT, main_texts
from benchledger.queries.answers import with_texts
from benchledger.running.runner import INTERRUPTED
from benchledger.stats.bisection import SearchResult

_ANSWERS_SHOWN = 3
_SCORE = attrgetter("score")

STOPPED: SearchResult[Any] = SearchResult("undecided", 0.0, (), obstacle="budget")
"""The result of a bisection that stopped before its search began."""


def format_confidence(probability: float) -> str:
    """Format a probability, rounding down so that it never claims more than is known."""
    return f"{min(floor(probability * 1000 + 1e-9), 999) / 10:g}%"


def why_undecided(probes: Probes, search: SearchResult[Any]) -> str:
    """Say what ended a search before it was sure, and what to do about it."""
    again = "the same command goes on from here."
    if probes.stop == INTERRUPTED:
        return f"It was interrupted, and {again}"
    if probes.stop:
        is_budget = probes.stop.reason == "budget" and not probes.task.job.options.night
        when = "With a larger --budget or --budget-tokens" if is_budget else "Later"
        return f"{probes.stop.message} {when}, {again}"
    if search.obstacle == "budget":
        calls = format_count(probes.task.max_calls, "call")
        return f"The limit of {calls} is reached. With a larger --max-calls, {again}"
    if search.obstacle == "too_few_items":
        return "Too few items flipped to tell more. Add items, or repeats at both ends."
    if search.obstacle == "skipped":
        return f"Some versions cannot be run. Once they can, {again}"
    first = next(iter([*probes.skipped.values(), *probes.errors.values()]), "")
    return f"Too many calls failed. {first.rstrip('.')}. Once that is mended, {again}"


def answer_changes(
    probes: Probes,
    items: Iterable[str],
    before: Sequence[Result],
    after: Sequence[Result],
) -> list[AnswerChange]:
    """Pair the best answer from before with the worst from after, for the first items that fell.

    The results are under today's ids, as those of `Probes.results` and `EndScores` are.
    """
    best = {result.item: result for result in sorted(before, key=_SCORE)}
    worst = {result.item: result for result in sorted(after, key=_SCORE, reverse=True)}
    fallen = [i for i in items if i in best and i in worst and _SCORE(best[i]) > _SCORE(worst[i])]
    questions = {item.id: item.question for item in probes.task.job.benchmark.items}
    return [
        AnswerChange(
            item=item,
            input=questions[item],
            before=_text(probes, best, item),
            after=_text(probes, worst, item),
        )
        for item in fallen[:_ANSWERS_SHOWN]
    ]


def _text(probes: Probes, results: Mapping[str, Result], item: str) -> str:
    entries = [entry for entry in probes.task.job.benchmark.entries if entry.id == item]
    [answer] = with_texts(probes.store, entries, [results[item]])
    texts = main_texts(answer)
    return "\n".join(texts.values()) if texts else NO_TEXT
