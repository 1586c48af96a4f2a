"""The validator role: recomputes a candidate's answer, and solves it without seeing that answer.

It also checks that each item is plausible, exercises its edge case and rests on its passage.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import Field, create_model

from benchledger.authoring.citations import find_quote, quote_of, shown, with_passage
from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.generator import is_right
from benchledger.authoring.generator_requests import (
    EDGE_CASE_MISSED,
    Answer,
    kind_of_answers,
    only_fields,
)
from benchledger.authoring.ground_truth import (
    Computation,
    Expression,
    GroundTruth,
    Programme,
    Query,
    TruthError,
    evaluate,
)
from benchledger.authoring.passage_search import PassageSearch
from benchledger.authoring.state import Candidate, Entry, Review, item_text
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Text
from benchledger.scoring.base import Scorer
from benchledger.scoring.numeric import target_number
from benchledger.sessions.agents import AgentSession, NoReplyError

_OTHER_PASSAGES = 3
_SCREENED_AT_ONCE = 20
_IMPLAUSIBLE = "implausible"
_VERDICTS = {
    "not_standalone": "it makes no sense from a user who has never seen the passages, since it "
    "refers to them or leaves open what it is about.",
    "contradicted": "the passages give different answers.",
    _IMPLAUSIBLE: "it could not happen or breaks its own rules, as when someone pays more than "
    "they have or a count is negative. Invented or simplified is no fault.",
    EDGE_CASE_MISSED: 'the situation in "edge_case" does not arise in it, or makes no difference. '
    "That text is no fact of the question.",
    "underspecified": "a fact that is needed is missing. Do not assume it.",
    "ambiguous": "careful readers could understand it in ways that lead to different answers.",
    "answerable": "it has one right answer.",
}
_FAULTS_OF_VALUES = (_IMPLAUSIBLE, EDGE_CASE_MISSED)
"""These can be the fault of one draw, in a template whose other instances are sound."""
_COMPUTATIONS = {"programme": Expression | Programme, "sql": Expression | Query}
"""What the validator may compute with, by the kind of computation that the generator needed."""

_Fault = tuple[str, str]
"""A fault's code, and the reason in words."""


class _Solution(FrozenModel):
    reasoning: Text | None = None
    evidence: tuple[Text, ...] = Field(
        default=(), description="Each sentence or row on which the answer rests, copied exactly"
    )
    sufficient: tuple[int, ...] = Field(
        default=(), description="The number of each passage that alone gives the whole answer"
    )
    computation: Computation | None = None
    answer: Answer = ""
    verdict: str
    problem: Text | None = Field(default=None, max_length=4000)


class _Form(NamedTuple):
    """Which parts of a solution are asked for."""

    verdicts: tuple[str, ...]
    computation: Any
    """The type of the computation, or None if there is nothing to calculate."""
    passages: int
    is_closed_book: bool


@cache
def _reply_form(form: _Form, is_list: bool) -> type[FrozenModel]:
    solution: Any = only_fields(
        _Solution,
        evidence=bool(form.passages),
        sufficient=form.passages > 1,
        computation=bool(form.computation) and (form.computation | None, None),
        verdict=(Literal[form.verdicts], ...),
    )
    several = (tuple[solution, ...], Field(description="One for each question, in order"))
    return (
        create_model("Solutions", __base__=FrozenModel, solutions=several) if is_list else solution
    )


class _Finding(FrozenModel):
    number: int
    fault: Literal["implausible", "edge_case_missed"]
    problem: Text = Field(max_length=4000)


class _Screening(FrozenModel):
    faulty: tuple[_Finding, ...]


def validate(context: AuthoringContext) -> None:
    """Passes or rejects each new candidate, and records the verdicts."""
    search = PassageSearch(context.resolved.passages if context.spec.closed_book else ())

    async def review(session: AgentSession, waiting: tuple[Entry, Candidate]) -> None:
        entry, candidate = waiting
        passages = _passages_to_show(candidate, search)
        try:
            verdict = await _review(session, context.resolved.scorer, candidate, passages)
        except NoReplyError as error:
            verdict = Review("validator", "rejected", "no_verdict", no_reply_reason(error))
        context.record_review(entry.id, verdict)

    context.ask_each(["validator"], review, context.state.awaiting("validator"))


def _passages_to_show(candidate: Candidate, search: PassageSearch) -> list[str]:
    """Returns the candidate's passage among its nearest rivals, in an order that hides it."""
    if not candidate.order.passage:
        return []
    item = candidate.items[0]
    query = f"{item.question} {quote_of(item)}"
    others = search.nearest(query, _OTHER_PASSAGES, besides=candidate.order.passage)
    return sorted([_own_passage(item), *map(shown, others)])


def _own_passage(item: Item) -> str:
    return with_passage(item).context or ""


async def _review(
    session: AgentSession, scorer: Scorer | None, candidate: Candidate, passages: list[str]
) -> Review:
    """Solves the candidate's sample, and screens the values of its other instances.

    One wrong or unclear instance rejects a whole template. Instances with unfit values are dropped,
    unless they are the majority.
    """
    first, computed, sample = candidate.items[0], candidate.computed, candidate.sample
    if computed and not (
        _are_equal_numbers(computed, first.target[0])
        or await is_right(session, scorer, first, computed)
    ):
        reason = f"It claims {first.target[0]}, but its computation gives {computed}."
        return Review("validator", "rejected", "wrong_answer", reason)
    unfit: dict[str, _Fault] = {}
    for item, solution in zip(
        sample, await _solve(session, scorer, candidate, passages), strict=True
    ):
        if fault := await _disagreement(session, scorer, item, solution, passages):
            where = "" if item is first else f" (In its instance: {item_text(item)})"
            unfit[item.id] = fault[0], fault[1] + where
            if fault[0] not in _FAULTS_OF_VALUES:
                return Review("validator", "rejected", *unfit[item.id])
    if 2 * len(unfit) <= len(sample):
        for start in range(len(sample), len(candidate.items), _SCREENED_AT_ONCE):
            items = candidate.items[start : start + _SCREENED_AT_ONCE]
            unfit |= await _screen(session, items, candidate.order.edge_case)
        if 2 * len(unfit) <= len(candidate.items):
            code, why = next(iter(unfit.values()), (None, None))
            return Review("validator", "passed", code, why, tuple(unfit))
    return Review("validator", "rejected", *next(iter(unfit.values())))


def _are_equal_numbers(computed: str, stated: str) -> bool:
    """To a scorer of text, 3.6 is not "3.60 euros"."""
    one, other = target_number(computed), target_number(stated)
    return bool(one and other and one.value == other.value)


async def _solve(
    session: AgentSession, scorer: Scorer | None, candidate: Candidate, passages: list[str]
) -> list[_Solution]:
    """Has the validator's model solve the whole sample in one call."""
    sample, form = candidate.sample, _form_for(candidate, passages)
    questions = [item.question if passages else item_text(item) for item in sample]
    material = _numbered("passage", passages) | _numbered("question", questions)
    if candidate.order.edge_case:
        material["edge_case"] = candidate.order.edge_case

    def read(reply: FrozenModel) -> list[_Solution]:
        given = reply.model_dump()
        solutions = list(map(_Solution.model_validate, given.get("solutions", [given])))
        if len(solutions) != len(sample):
            raise ValueError(f"give {len(sample)} solutions, one for each question")
        for quote in (each for solution in solutions for each in solution.evidence):
            if not any(find_quote(quote, text) for text in (*passages, *questions)):
                raise ValueError(f"the evidence {quote[:80]!r} is not copied exactly, in one piece")
        return solutions

    brief = "\n".join(_instructions(form, kind_of_answers(scorer)))
    kind = _reply_form(form, len(sample) > 1)
    return read(await session.ask("validator", kind, material, brief=brief, check=read))


def _form_for(candidate: Candidate, passages: list[str]) -> _Form:
    item = candidate.items[0]
    is_closed_book = bool(passages) and not item.context
    applies = {
        "not_standalone": is_closed_book,
        "contradicted": len(passages) > 1,
        EDGE_CASE_MISSED: bool(candidate.order.edge_case),
    }
    computation: Any = None
    if item.metadata.get("computed") or target_number(item.target[0]):
        written = json.loads(candidate.written)
        used = (written.get("template") or written["item"]).get("computation", {})
        computation = _COMPUTATIONS.get(used.get("kind"), Expression)
    verdicts = tuple(each for each in _VERDICTS if applies.get(each, True))
    return _Form(verdicts, computation, len(passages), is_closed_book)


def _instructions(form: _Form, answers: str) -> Iterator[str]:
    yield from _described(form.verdicts)
    if answers in ("judge", "overlap"):
        yield "Answer in as many sentences as the question calls for."
    elif form.is_closed_book and answers == "phrase":
        yield "Answer in one short sentence, with the passages' own terms and figures."
    else:
        yield "Give the answer in the form that is asked for, and nothing else."
    if form.computation:
        yield (
            "If you calculate it, give the computation too, with numbers in place of names. A "
            "program works it out, so your arithmetic need not be perfect."
        )


def _described(verdicts: Sequence[str]) -> Iterator[str]:
    return (f'- "{each}": {_VERDICTS[each]}' for each in verdicts)


def _numbered(tag: str, texts: Sequence[str]) -> dict[str, str]:
    return {f"{tag}{n}" if texts[1:] else tag: text for n, text in enumerate(texts, 1)}


async def _screen(
    session: AgentSession, items: Sequence[Item], edge_case: str | None
) -> dict[str, _Fault]:
    """Returns the faults in the values of these instances of a template, by item id."""
    material = {f"question{n}": item_text(item) for n, item in enumerate(items, 1)}

    def check(screening: _Screening) -> None:
        if not all(1 <= each.number <= len(items) for each in screening.faulty):
            raise ValueError(f"the questions' numbers are 1 to {len(items)}")

    screening = await session.ask(
        "validator",
        _Screening,
        material | ({"edge_case": edge_case} if edge_case else {}),
        brief="\n".join(_described(_FAULTS_OF_VALUES if edge_case else [_IMPLAUSIBLE])),
        prompt="screener",
        check=check,
    )
    return {items[each.number - 1].id: (each.fault, each.problem) for each in screening.faulty}


async def _disagreement(
    session: AgentSession,
    scorer: Scorer | None,
    item: Item,
    solution: _Solution,
    passages: list[str],
) -> _Fault | None:
    if solution.verdict == "underspecified" and item.is_unanswerable:
        return None
    if solution.verdict != "answerable":
        lacks_support = passages and solution.verdict == "underspecified"
        code = "unsupported" if lacks_support else solution.verdict
        return code, solution.problem or "No reason was given."
    answer = _answer_of(solution)
    if item.is_unanswerable:
        return "answerable", f"It should lack a fact, but the validator answers: {answer}."
    if not await is_right(session, scorer, item, answer):
        return "wrong_answer", f"Its answer is {item.target[0]}, but the validator's is {answer!r}."
    return _citation_fault(item, solution, passages) if passages else None


def _citation_fault(item: Item, solution: _Solution, passages: list[str]) -> _Fault | None:
    """Checks that the validator's answer rests on the item's quotation, and on no other passage.

    A service that answered from another passage would lose its recall unfairly, unless that one has
    the same quotation.
    """
    own, quote = _own_passage(item), quote_of(item)
    sufficient = [text for n, text in enumerate(passages, 1) if n in solution.sufficient]
    if rival := next((text for text in sufficient if not find_quote(quote, text)), None):
        return "answered_elsewhere", f"This section answers it too: {rival.splitlines()[0]}."
    if passages[1:] and own not in sufficient:
        return "unsupported", "The passage does not give the whole answer."
    cited = find_quote(quote, own)
    for used in (find_quote(each, own) for each in solution.evidence):
        if cited and used and used.start < cited.stop and cited.start < used.stop:
            return None
    return "unsupported", f"The validator's answer does not rest on the quotation {quote!r}."


def _answer_of(solution: _Solution) -> str:
    """Returns the validator's answer, or its computation's result if the two disagree.

    The computation wins because two models can make the same slip in arithmetic.
    """
    if solution.computation:
        with suppress(TruthError):
            truth = evaluate(solution.computation)
            if _contradicts(truth, solution.answer):
                return truth.text
    return solution.answer


def _contradicts(truth: GroundTruth, stated: str) -> bool:
    """Whether the computed result should replace the answer that the model stated.

    It should not if the stated number is the computed one, rounded. Unless both are numbers, it
    replaces only an empty answer, since an answer in words may follow from a computed number.
    """
    number = target_number(stated)
    if not (isinstance(truth.value, Fraction) and number and number.value is not None):
        return not stated
    digits = Decimal(number.value.numerator) / number.value.denominator
    places = len(f"{digits:f}".partition(".")[2])
    meant = (truth.value, 100 * truth.value) if number.percent else (truth.value,)
    return all(abs(each - number.value) > Fraction(1, 2 * 10**places) for each in meant)
