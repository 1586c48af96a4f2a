"""Whether an answer is an item's own, as the benchmark's scorer would see it."""

from contextlib import suppress

from benchledger.authoring.agents import AgentSession
from benchledger.authoring.candidates import shown
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.domain.values import FrozenModel
from benchledger.scoring.answers import bare
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.registry import build_scorer, default_scorer


class _Comparison(FrozenModel):
    agree: bool


async def is_right(team: AgentSession, scorer: Scorer | None, item: Item, answer: str) -> bool:
    """In place of a judge, the validator's model compares the two."""
    if bare(answer) == bare(item.target[0]):
        return True
    if scorer and scorer.judges and answer.strip():
        material = {"question": shown(item), "reference": item.target[0], "answer": answer}
        return (await team.ask("validator", _Comparison, material, prompt="comparer")).agree
    scorer = scorer or build_scorer(default_scorer([item]))
    with suppress(ScoringError):
        return scorer.score(item, Response(text=answer, finish_reason="stop")).value == 1
    return False
