"""The analyst's own words. Only claims that hold against the facts are kept."""

import re

from pydantic import Field

from benchledger.analysis.checking import Checker
from benchledger.analysis.facts import Analysis, Claim, Narrative, Removal
from benchledger.domain.values import FrozenModel, Text
from benchledger.sessions.agents import AgentSession

ROLE = "analyst"


class _Statement(FrozenModel):
    # The facts come first, so that the text is written after them and can follow from them.
    facts: tuple[str | int, ...] = Field(default=(), max_length=30, description="Such as F3")
    text: Text = Field(min_length=1, max_length=1000)


class _Report(FrozenModel):
    findings: tuple[_Statement, ...] = Field(max_length=30)
    proposals: tuple[_Statement, ...] = Field(default=(), max_length=30)


async def narrate(team: AgentSession, analysis: Analysis) -> Analysis:
    """With a narrative by the team's analyst. Raises what `AgentSession.ask` does."""
    shown = analysis.main_facts()
    lines = "\n".join(f"{fact.id} ({fact.benchmark}): {fact.text}" for fact in shown)
    report = await team.ask(ROLE, _Report, {"facts": lines})
    checker = Checker(analysis.facts)
    removed = []

    def supported(statements: tuple[_Statement, ...], *, proposal: bool) -> tuple[Claim, ...]:
        kept = []
        for claim in dict.fromkeys(map(_claim, statements)):
            if problem := checker.problem(claim, proposal=proposal):
                removed.append(Removal(text=claim.text, reason=problem))
            else:
                kept.append(claim)
        return tuple(kept)

    narrative = Narrative(
        model=team.agents[ROLE].spec.id,
        findings=supported(report.findings, proposal=False),
        proposals=supported(report.proposals, proposal=True),
        removed=tuple(removed),
    )
    return analysis.model_copy(update={"narrative": narrative})


def _claim(statement: _Statement) -> Claim:
    numbers = re.findall(r"\d+", " ".join(map(str, statement.facts)))
    text = "".join(filter(str.isprintable, " ".join(statement.text.split())))
    return Claim(text=text, facts=tuple(dict.fromkeys(f"F{n}" for n in numbers)))
