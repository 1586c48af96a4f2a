"""The adversary role: looks for duplicates, and for shortcuts to a candidate's answer.

A shortcut gets the answer without the skill under test. Rules find the flaws that need no model,
and the adversary's model then tries to guess the answer.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from benchledger.authoring.citations import with_passage
from benchledger.authoring.context import AuthoringContext, gather_all, no_reply_reason
from benchledger.authoring.generator import is_right
from benchledger.authoring.generator_requests import Answer
from benchledger.authoring.shortcuts import ShortcutChoice, chosen_shortcuts
from benchledger.authoring.similarity import near_duplicates
from benchledger.authoring.spec import Shortcut
from benchledger.authoring.state import Candidate, Entry, Review, item_text
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel
from benchledger.quality.checks.items import leaks_answer
from benchledger.scoring.number_parsing import NUMBER, plain_notation, quantity
from benchledger.scoring.numeric import target_number
from benchledger.scoring.phrases import normalize_answer
from benchledger.sessions.agents import AgentSession, NoReplyError

_COMMONEST_SHARE = 0.1
_ALWAYS_ALLOWED = 2
_FOR_COMPARISON = 20

_GUESSES: dict[Shortcut, str] = {
    "no_context": "without the context",
    "no_reasoning": "at once, without reasoning",
}
_UNFIXABLE = ("duplicate", "public_overlap", "no_verdict")


class Flaw(NamedTuple):
    code: str
    reason: str
    items: tuple[str, ...] = ()
    """The ids of the items at fault, if the candidate can be kept without them."""


def _is_tried(choice: ShortcutChoice, shortcut: Shortcut, item: Item) -> bool:
    """Whether a shortcut is tried on an item.

    Chance alone gets yes or no right half of the time, so only the spec can ask to try that.
    """
    is_toss = _normalised_answer(item) in ("yes", "no") and choice.chosen_by != "spec"
    return shortcut in choice.shortcuts and not (item.is_unanswerable or is_toss)


def find_flaws_by_rule(context: AuthoringContext, waiting: Sequence[Entry]) -> dict[str, Flaw]:
    """Finds the flaws that need no model call, and returns them by candidate id.

    Of two candidates that are alike, the later one has the flaw.
    """
    repeats = _find_repeats(context, [item for entry in waiting for item in entry.items])
    answers = Counter(
        map(_normalised_answer, [*context.resolved.anchors, *context.state.accepted_items()])
    )
    found = {}
    for entry in waiting:
        if repeat := next((repeats[item.id] for item in entry.items if item.id in repeats), None):
            found[entry.id] = repeat
        elif flaw := _find_guessable(context, entry.items, answers):
            found[entry.id] = flaw
    return found


def _find_repeats(context: AuthoringContext, items: list[Item]) -> dict[str, Flaw]:
    """Finds the items that repeat an earlier item or overlap a public set, by item id.

    Candidates that the analyst retired count too, or a round could write again what proved too
    easy.
    """
    base = context.resolved.base
    earlier = [
        item
        for entry in context.state.in_order()
        if entry.is_accepted or any(verdict.role == "analyst" for verdict in entry.verdicts)
        for item in entry.items
    ]
    copies = near_duplicates([*(base.items if base else ()), *earlier, *items])
    found = {each.item: Flaw("duplicate", each.reason) for each in copies}
    # Earlier items show which text is shared context, even if only one candidate waits.
    for each in context.resolved.public_sets.overlaps([*earlier[-_FOR_COMPARISON:], *items]):
        named = each._replace(dataset=Path(each.dataset).name)
        found[each.item] = Flaw("public_overlap", named.reason)
    return found


def _find_guessable(
    context: AuthoringContext, items: list[Item], answers: Counter[object]
) -> Flaw | None:
    """Finds items whose answer can be copied from the text, or is too common in the benchmark.

    If more than half of the items are at fault, the whole candidate is. Otherwise the flaw lists
    them, and the answers of the rest are added to `answers`.
    """
    allowed = max(_ALWAYS_ALLOWED, ceil(_COMMONEST_SHARE * context.spec.size))
    choice, own = chosen_shortcuts(context), Counter[object]()
    faults: dict[str, tuple[str, str]] = {}
    for item in (item for item in items if not item.is_unanswerable):
        answer = _normalised_answer(item)
        if _is_tried(choice, "copied", item) and _can_be_copied(item):
            faults[item.id] = "copied", f"The answer {item.target[0]} can be copied from the text."
        elif (
            _is_tried(choice, "commonest_answer", item) and answers[answer] + own[answer] >= allowed
        ):
            reason = (
                f"Always answering {item.target[0]} would pay: {allowed} items have it already."
            )
            faults[item.id] = "commonest_answer", reason
        else:
            own[answer] += 1
    if 2 * len(faults) > len(items):
        return Flaw(*next(iter(faults.values())))
    answers.update(own)
    return Flaw(*next(iter(faults.values())), tuple(faults)) if faults else None


def _normalised_answer(item: Item) -> object:
    answer = item.target[0] if item.target else ""
    number = target_number(answer)
    return number.value if number else normalize_answer(answer)


def _can_be_copied(item: Item) -> bool:
    """Whether the answer is a number in the item's text, or words in its question.

    The context may hold an answer in words, since finding it there can be the skill under test.
    """
    if number := target_number(item.target[0]):
        given = NUMBER.finditer(plain_notation(item_text(item)))
        return any(quantity(each).value == number.value for each in given)
    return leaks_answer(item)


class _Guess(FrozenModel):
    answer: Answer


class _Guesses(FrozenModel):
    answers: tuple[Answer, ...] = Field(description="One for each question, in order")


def attack(context: AuthoringContext) -> None:
    """Reviews each candidate that has passed the validator, and records the verdicts."""
    waiting = context.state.awaiting("adversary")
    flaws = find_flaws_by_rule(context, [entry for entry, _ in waiting])

    async def review(session: AgentSession, each: tuple[Entry, Candidate]) -> None:
        entry, candidate = each
        flaw = flaws.get(entry.id)
        try:
            if not flaw or flaw.items:
                flaw = await _try_shortcuts(context, session, candidate) or flaw
        except NoReplyError as error:
            flaw = Flaw("no_verdict", no_reply_reason(error))
        context.record_review(entry.id, _verdict(entry, flaw))

    context.ask_each(["adversary", "validator"], review, waiting)


def _verdict(entry: Entry, flaw: Flaw | None) -> Review:
    """Turns a flaw into a review. A candidate is returned to the generator at most once."""
    if flaw is None:
        return Review("adversary", "passed")
    if flaw.items:
        return Review("adversary", "passed", *flaw)
    is_final = entry.revises or flaw.code in _UNFIXABLE
    return Review("adversary", "rejected" if is_final else "returned", *flaw)


async def _try_shortcuts(
    context: AuthoringContext, session: AgentSession, candidate: Candidate
) -> Flaw | None:
    """Has the adversary's model try each shortcut, and returns the first that works, as a flaw.

    A shortcut works if it gets more than half of the candidate's sample right.
    """
    choice, scorer = chosen_shortcuts(context), context.resolved.scorer
    for shortcut, how in _GUESSES.items():
        sample = [item for item in candidate.sample if _is_tried(choice, shortcut, item)]
        shown = [_as_shown(item, shortcut) for item in sample]
        has_context = any(with_passage(item).context for item in sample)
        if (has_context or shortcut != "no_context") and _can_be_guessed(shown):
            guesses = await _guess(session, shown)
            pairs = zip(sample, guesses, strict=True)
            right = sum(await gather_all(is_right(session, scorer, *pair) for pair in pairs))
            if 2 * right > len(sample):
                return Flaw(shortcut, f"The adversary got {right} of {len(sample)} right {how}.")
    return None


def _as_shown(item: Item, shortcut: Shortcut) -> Item:
    if shortcut == "no_context":
        return item.model_copy(update={"context": None})
    return with_passage(item)


def _can_be_guessed(shown: Sequence[Item]) -> bool:
    """Whether the best guesses could be right for most of the items.

    A template's instances often look the same without their context, and one guess cannot give
    their different answers. No call is needed to find that out.
    """
    answers: dict[str, Counter[object]] = defaultdict(Counter)
    for item in shown:
        answers[item_text(item)][_normalised_answer(item)] += 1
    return 2 * sum(max(each.values()) for each in answers.values()) > len(shown)


async def _guess(session: AgentSession, shown: Sequence[Item]) -> list[str]:
    """Returns the adversary's guess for each item, from one call that holds no text twice."""
    distinct = {item_text(item): item for item in shown}
    if len(distinct) == 1:
        guess = await session.ask("adversary", _Guess, {"question": next(iter(distinct))})
        return [guess.answer] * len(shown)

    def check(reply: _Guesses) -> None:
        if len(reply.answers) != len(distinct):
            raise ValueError(f"give {len(distinct)} answers, not {len(reply.answers)}")

    shared = shown[0].context if len({item.context for item in shown}) == 1 else None
    material = {"context": shared} if shared else {}
    for number, (text, item) in enumerate(distinct.items(), 1):
        material[f"question{number}"] = item.question if shared else text
    reply = await session.ask("adversary", _Guesses, material, check=check)
    guesses = dict(zip(distinct, reply.answers, strict=True))
    return [guesses[item_text(item)] for item in shown]
