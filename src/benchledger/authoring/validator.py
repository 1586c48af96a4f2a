"""The validator: recomputes a candidate's answer, and solves it without seeing that answer."""

from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from pydantic import Field

from benchledger.authoring.context import AuthoringContext, unless_outage
from benchledger.authoring.generator import Answer, is_right
from benchledger.authoring.ground_truth import Computation, GroundTruth, TruthError, evaluate
from benchledger.authoring.state import Candidate, Entry, Review, shown
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Text
from benchledger.scoring.base import Scorer
from benchledger.scoring.numeric import target_number
from benchledger.sessions.agents import AgentSession, NoReplyError

_Fault = tuple[str, str]


class _Solution(FrozenModel):
    reasoning: Text | None = None
    verdict: Literal["answerable", "ambiguous", "underspecified"]
    problem: Text | None = Field(default=None, max_length=4000)
    computation: Computation | None = None
    answer: Answer = ""


def validate(desk: AuthoringContext) -> None:
    async def one(team: AgentSession, waiting: tuple[Entry, Candidate]) -> None:
        entry, candidate = waiting
        try:
            fault = await _fault(team, desk.commission.scorer, candidate)
        except NoReplyError as error:
            fault = "no_verdict", unless_outage(error)
        desk.judge(entry.id, Review("validator", "rejected" if fault else "passed", *fault or ()))

    desk.ask_each(["validator"], one, desk.record.awaiting("validator"))


async def _fault(team: AgentSession, scorer: Scorer | None, candidate: Candidate) -> _Fault | None:
    """One faulty instance condemns a template, so the next is not paid for."""
    first, computed = candidate.items[0], candidate.computed
    if computed and not await is_right(team, scorer, first, computed):
        return "wrong_answer", f"It claims {first.target[0]}, but its computation gives {computed}."
    for item in candidate.sample:
        solution = await team.ask("validator", _Solution, {"question": shown(item)})
        if fault := await _disagreement(team, scorer, item, solution):
            where = "" if item is first else f" (In its instance: {shown(item)})"
            return fault[0], fault[1] + where
    return None


async def _disagreement(
    team: AgentSession, scorer: Scorer | None, item: Item, solution: _Solution
) -> _Fault | None:
    if solution.verdict != "answerable":
        wanted = item.is_unanswerable and solution.verdict == "underspecified"
        return None if wanted else (solution.verdict, solution.problem or "No reason was given.")
    answer = _answer_of(solution)
    if item.is_unanswerable:
        return "answerable", f"It should lack a fact, but the validator answers: {answer}."
    if await is_right(team, scorer, item, answer):
        return None
    return "wrong_answer", f"Its answer is {item.target[0]}, but the validator's is {answer!r}."


def _answer_of(solution: _Solution) -> str:
    """The tool outranks the model's arithmetic, in which two models can make the same slip."""
    if solution.computation:
        with suppress(TruthError):
            truth = evaluate(solution.computation)
            if _contradicts(truth, solution.answer):
                return truth.text
    return solution.answer


def _contradicts(truth: GroundTruth, stated: str) -> bool:
    """Not if the stated number is the computed one, rounded; nor if words follow from a number."""
    number = target_number(stated)
    if not (isinstance(truth.value, Fraction) and number and number.value is not None):
        return not stated
    digits = Decimal(number.value.numerator) / number.value.denominator
    places = len(f"{digits:f}".partition(".")[2])
    meant = (truth.value, 100 * truth.value) if number.percent else (truth.value,)
    return all(abs(each - number.value) > Fraction(1, 2 * 10**places) for each in meant)
