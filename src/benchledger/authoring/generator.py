"""The generator role: writes a candidate for each order, and revises those that are returned."""

import re
from collections.abc import Iterator
from contextlib import suppress

from benchledger.authoring.citations import cite, find_quote, shown, without_passage
from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.drafts import default_scorer
from benchledger.authoring.generator_requests import (
    Answer,
    GeneratorTask,
    WrittenCandidate,
    WrittenItem,
    instructions,
    kind_of_answers,
    reply_form,
)
from benchledger.authoring.ground_truth import Template, evaluate, instances
from benchledger.authoring.history import history_for
from benchledger.authoring.state import Candidate, Entry, Order, Review, item_text
from benchledger.domain.events import CandidateProposed
from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.domain.passages import DocumentPassage
from benchledger.domain.responses import Response
from benchledger.domain.values import FrozenModel
from benchledger.formats import item_fields
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.item_rules import ItemRules, primary_scorer
from benchledger.scoring.number_parsing import NUMBER_WORDS
from benchledger.scoring.phrases import has_phrase, normalize_answer, normalize_text
from benchledger.scoring.profile import profile_of
from benchledger.sessions.agents import AgentSession, NoReplyError
from benchledger.storage.store import Batch

__all__ = ["Answer", "generate", "is_right", "strengthen"]

_UNROUNDED = "the answer has endless decimals: say in the question how to round, and use round()"
_LONGEST_QUOTE = 500
"""In characters. A longer one may be in no single chunk of a service."""
_NAMES_THE_PASSAGE = re.compile(
    r"\b(?:according to|based on|in|from|per|does) (?:the|this) (?:above |given |provided )?"
    r"(?:passage|excerpt)\b(?! (?:of|to|from|between)\b)|\b(?:passage|text|table|section) above\b",
    re.IGNORECASE,
)
# Not "one", which a reply may well have without meaning a number.
_OTHER_SPELLING = {
    one: other
    for word, number in NUMBER_WORDS.items()
    if number > 1
    for one, other in ((word, str(number)), (str(number), word))
}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*")


def generate(context: AuthoringContext) -> None:
    """Writes and records a candidate for each open order."""

    async def write(session: AgentSession, order: Order) -> None:
        await _write_candidate(context, session, order, history_for(context, order), None)

    context.ask_each(["generator"], write, context.state.open_orders())


def strengthen(context: AuthoringContext) -> None:
    """Writes and records a revision of each candidate that the adversary returned."""

    async def revise(session: AgentSession, returned: tuple[Entry, Candidate]) -> None:
        entry, candidate = returned
        material = {"cracked": candidate.written, "weakness": entry.verdicts[-1].reason or ""}
        await _write_candidate(context, session, candidate.order, material, entry.id)

    context.ask_each(["generator"], revise, context.state.awaiting("generator"))


async def _write_candidate(
    context: AuthoringContext,
    session: AgentSession,
    order: Order,
    material: dict[str, str],
    revises: str | None,
) -> None:
    """Asks the generator for one candidate and records it, as rejected if no reply is usable."""
    name, failure = f"{revises}b" if revises else order.id, None
    made = [Candidate(order=order, written="")]
    task, passage = (
        GeneratorTask.of(context.resolved, order),
        context.resolved.passage(order.passage),
    )
    asked = {
        "passage": passage and shown(passage),
        "category": f"{order.category.name}: {order.category.description}",
        "variation": order.variation,
        "edge_case": order.edge_case,
        "guidance": order.guidance,
    }
    given = {tag: text for tag, text in (asked | material).items() if text}
    rules = "\n".join(instructions(task, context.spec.closed_book, given))
    try:
        reply = await session.ask(
            "generator",
            reply_form(task),
            given,
            brief=f"{rules}\n\n{context.spec.brief(edge_cases=False)}\n"
            f"Candidate: {name}\nDifficulty: {order.level}",
            prompt="passage_generator" if passage else None,
            check=lambda reply: made.append(_build_candidate(context, name, order, _whole(reply))),
        )
        if not made[-1].items:
            written = _whole(reply)
            failure = Review("generator", "rejected", written.declined, written.why or None)
    except NoReplyError as error:
        failure = Review("generator", "rejected", "invalid_output", no_reply_reason(error))
    batch, place = Batch(), {"work": context.work, "candidate": name, "revises": revises}
    content = batch.text(made[-1].model_dump_json(exclude_defaults=True))
    batch.add(CandidateProposed(**place, round=max(context.state.plans), content=content))
    if failure:
        context.record_review(name, failure, batch)
    context.commit(batch)


def _whole(reply: FrozenModel) -> WrittenCandidate:
    return WrittenCandidate.model_validate(reply.model_dump())


def _build_candidate(
    context: AuthoringContext, name: str, order: Order, written: WrittenCandidate
) -> Candidate:
    """Builds a candidate from the generator's reply. It has no items if the generator declined.

    Raises `ValueError` with a message that tells the generator what to fix.
    """
    resolved, template, computed = context.resolved, written.template, None
    task, reply_json = GeneratorTask.of(resolved, order), written.model_dump_json(exclude_none=True)
    if template:
        singles = list(
            _draw_instances(template, f"{context.spec.seed} {name}", context.spec.per_template)
        )
    elif written.item:
        single, computed = _check_single(written.item, order)
        singles = [single]
    elif written.declined:
        return Candidate(order=order, written=reply_json)
    else:
        raise ValueError(
            "give an item or decline" if order.passage else "give a template or an item"
        )
    if task.answers == "judge" and not (written.rubric or order.unanswerable):
        raise ValueError("the judge needs a rubric")
    # Ids must differ from those of an earlier authoring, whose items a revision keeps.
    stem = f"{context.work[-6:]}-{name}"
    items = tuple(
        Item(
            id=f"{stem}-{n}" if template else stem,
            input=single.question,
            target=(single.answer,),
            context=item_fields.read_context(single.context) or None,
            rubric=(written.rubric and item_fields.read_rubric(written.rubric)) or None,
            category=order.category.name,
            group=stem if template else None,
            difficulty=written.difficulty or order.level,
            reasoning=single.reasoning or None,
            metadata={"candidate": name, "computed": bool(template or computed)},
        )
        for n, single in enumerate(singles, 1)
    )
    if passage := resolved.passage(order.passage):
        items = (_with_citation(context, items[0], passage, singles[0].quote),)
    scorer = resolved.scorer
    for problem in filter(None, map(scorer.validate_item, items) if scorer else ()):
        raise ValueError(f"it cannot be scored: {problem}")
    return Candidate(order=order, written=reply_json, items=items, computed=computed)


def _with_citation(
    context: AuthoringContext, item: Item, passage: DocumentPassage, quote: str
) -> Item:
    """Checks the quotation, and cites it in the passage's own spelling."""
    if not item.is_unanswerable:
        if not (place := find_quote(quote, passage.text)):
            raise ValueError("the quote is not in the passage: copy it exactly, in one piece")
        quote = passage.text[place]
        is_sentence = len(quote.split()) > 2 or (len(quote) > 12 and not quote.isascii())
        if not is_sentence or len(quote) > _LONGEST_QUOTE:
            raise ValueError(f"quote a whole sentence or row, of up to {_LONGEST_QUOTE} characters")
    if kind_of_answers(context.resolved.scorer) == "phrase":
        item = item.model_copy(update={"target": _spellings(item.target[0])})
        question = normalize_text(item.question)
        if any(has_phrase(question, normalize_text(each)) for each in item.target):
            raise ValueError(
                "the answer stands in the question, so a wrong reply that repeats it would pass"
            )
    cited = cite(item, passage, quote)
    if not context.spec.closed_book:
        return cited
    if _NAMES_THE_PASSAGE.search(item.question):
        raise ValueError("the question is sent without the passage, so it must not refer to it")
    return without_passage(cited, context.resolved.passages)


def _spellings(answer: str) -> tuple[str, ...]:
    """Returns an answer with its other spellings, if it begins with a small number or an amount.

    Documents write "four", 3.60 or 1,250 where a reply may have 4, 3.6 or 1250, and the reverse.
    """
    first, space, rest = answer.partition(" ")
    other = _OTHER_SPELLING.get(first.lower())
    if re.fullmatch(r"\d+\.[1-9]0?", first):
        other = first.removesuffix("0") if first.endswith("0") else f"{first}0"
    elif re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d{3,14}", first):
        other = first.replace(",", "") if "," in first else f"{int(first):,}"
    return (answer, other + space + rest) if other else (answer,)


def _draw_instances(template: Template, seed: str, count: int) -> Iterator[WrittenItem]:
    for each in instances(template, seed, count):
        if not each.exact:
            raise ValueError(_UNROUNDED)
        texts = {"context": each.context, "question": each.question, "reasoning": each.reasoning}
        yield _require_complete(WrittenItem(**texts, answer=each.answer))


def _check_single(single: WrittenItem, order: Order) -> tuple[WrittenItem, str | None]:
    """Checks a single item, and returns it with the result of its computation, if it has one.

    Whether that result agrees with the stated answer is left to the validator.
    """
    if order.unanswerable:
        return _require_complete(single.model_copy(update={"answer": UNANSWERABLE})), None
    truth = evaluate(single.computation) if single.computation else None
    if truth and not truth.exact:
        raise ValueError(_UNROUNDED)
    if single.answer.upper() == UNANSWERABLE:
        raise ValueError("this question must have an answer")
    return _require_complete(single), truth.text if truth else None


def _require_complete(single: WrittenItem) -> WrittenItem:
    if not (single.question and single.answer):
        raise ValueError("neither the question nor the answer may be empty")
    return single


class _Comparison(FrozenModel):
    agree: bool


async def is_right(session: AgentSession, scorer: Scorer | None, item: Item, answer: str) -> bool:
    """Whether `answer` matches the item's target under the scorer that gives the score.

    If that scorer costs money, or gives full marks only to the same words, the validator's model
    compares the two instead, unless they plainly agree or differ.
    """
    given, target = normalize_answer(answer), normalize_answer(item.target[0])
    if given == target:
        return True
    primary = primary_scorer(scorer) if scorer else default_scorer([item])
    if primary.needs_judge or primary.is_paid or profile_of(primary).is_overlap:
        are_numbers = _WHOLE_NUMBER.fullmatch(given) and _WHOLE_NUMBER.fullmatch(target)
        if not given or are_numbers or {given, target} == {"yes", "no"}:
            return False
        material = {"question": item_text(item), "reference": item.target[0], "answer": answer}
        if "section" in item.metadata:  # Comparing two answers takes no passage.
            material["question"] = item.question
        return (await session.ask("validator", _Comparison, material, prompt="comparer")).agree
    with suppress(ScoringError):
        rule = ItemRules(primary.without_extractors())
        return rule.score(item, Response(text=answer, finish_reason="stop")).value == 1
    return False
