"""The adversary: tries to get a candidate right without the skill, and looks for repeats."""

from benchledger.authoring.agents import AgentSession, NoReplyError
from benchledger.authoring.candidates import Candidate, Verdict, shown
from benchledger.authoring.desk import AuthoringContext, together, unless_outage
from benchledger.authoring.generator import Answer
from benchledger.authoring.matching import is_right
from benchledger.authoring.record import Entry
from benchledger.authoring.shortcuts import Flaw, free_flaws
from benchledger.authoring.spec import Shortcut
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel

_GUESSES: dict[Shortcut, str] = {
    "no_context": "without the context",
    "no_reasoning": "at once, without reasoning",
}
_BEYOND_MENDING = ("duplicate", "public_overlap", "no_verdict")


class _Guess(FrozenModel):
    answer: Answer


def attack(desk: AuthoringContext) -> None:
    waiting = desk.record.awaiting("adversary")
    flaws = free_flaws(desk, [entry for entry, _ in waiting])

    async def one(team: AgentSession, each: tuple[Entry, Candidate]) -> None:
        entry, candidate = each
        flaw = flaws.get(entry.id)
        try:
            if not flaw or flaw.items:
                flaw = await _guessed(desk, team, candidate) or flaw
        except NoReplyError as error:
            flaw = Flaw("no_verdict", unless_outage(error))
        desk.judge(entry.id, _verdict(entry, flaw))

    desk.ask_each(["adversary", "validator"], one, waiting)


def _verdict(entry: Entry, flaw: Flaw | None) -> Verdict:
    """A candidate goes back once."""
    if flaw is None:
        return Verdict("adversary", "passed")
    if flaw.items:
        return Verdict("adversary", "passed", *flaw)
    is_final = entry.revises or flaw.code in _BEYOND_MENDING
    return Verdict("adversary", "rejected" if is_final else "returned", *flaw)


async def _guessed(desk: AuthoringContext, team: AgentSession, candidate: Candidate) -> Flaw | None:
    """A template is cracked if most of its sample is."""

    async def hits(item: Item, shortcut: Shortcut) -> bool:
        question = item.question if shortcut == "no_context" else shown(item)
        guess = await team.ask("adversary", _Guess, {"question": question})
        return await is_right(team, desk.commission.scorer, item, guess.answer)

    sample = candidate.sample
    for shortcut, how in _GUESSES.items():
        applies = shortcut != "no_context" or sample[0].context
        if shortcut in desk.spec.shortcuts and applies and not sample[0].is_unanswerable:
            right = sum(await together(hits(item, shortcut) for item in sample))
            if 2 * right > len(sample):
                return Flaw(shortcut, f"The adversary got {right} of {len(sample)} right {how}.")
    return None
