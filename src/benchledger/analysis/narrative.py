"""Asks a model which findings matter and what the failures share, and sorts out its reply.

The model is sent the facts and a sample of failed items. It returns typed claims, which `claims`
verifies and words, and opinions, which `opinions` admits as such.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from benchledger.analysis.claims import TypedClaim, verify
from benchledger.analysis.failed_items import sample_failed_items
from benchledger.analysis.opinions import Explanation, OpinionFilter, Suggestion
from benchledger.analysis.report import (
    Analysis,
    Claim,
    Fact,
    Narrative,
    Removal,
    format_names,
    quote_name,
)
from benchledger.analysis.tables import AnalysisTable, read_tables
from benchledger.domain.values import FrozenModel
from benchledger.sessions.agents import AgentSession
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader

ROLE = "analyst"
_NO_ITEMS = "No failed item can be shown, so give no opinion on items."


class _Report(FrozenModel):
    findings: tuple[TypedClaim, ...] = Field(default=(), max_length=30)
    opinions: tuple[Explanation, ...] = Field(default=(), max_length=30)
    proposals: tuple[Suggestion, ...] = Field(default=(), max_length=30)


async def narrate(session: AgentSession, source: Reader, analysis: Analysis) -> Analysis:
    """Returns `analysis` with the findings and opinions of the session's analyst, from one call.

    Raises what `AgentSession.ask` raises.
    """
    tables = list(read_tables(source, [find_run(source, run) for run in analysis.runs]))
    shown = sample_failed_items(source, tables)
    material = {"facts": "\n".join(line for t in tables for line in _fact_lines(t, analysis))}
    if shown:
        material["failed"] = "\n\n".join(map(str, shown))
    report = await session.ask(ROLE, _Report, material, brief="" if shown else _NO_ITEMS)
    opinion_filter = OpinionFilter(tables, analysis.facts, shown)
    findings = [verify(claim, tables, analysis.facts) for claim in dict.fromkeys(report.findings)]
    opinions = [opinion_filter.admit(each) for each in report.opinions]
    proposals = [opinion_filter.admit(each) for each in report.proposals]
    removed = (each for each in (*findings, *opinions, *proposals) if isinstance(each, Removal))
    narrative = Narrative(
        model=session.agents[ROLE].spec.id,
        findings=_kept(findings),
        opinions=_kept(opinions),
        proposals=_kept(proposals),
        removed=tuple(dict.fromkeys(removed)),
        items_shown=tuple(item.id for item in shown),
    )
    return analysis.model_copy(update={"narrative": narrative})


def _kept(outcomes: Sequence[Claim | Removal]) -> tuple[Claim, ...]:
    return tuple(dict.fromkeys(each for each in outcomes if isinstance(each, Claim)))


def _fact_lines(table: AnalysisTable, analysis: Analysis) -> Iterator[str]:
    """Yields a benchmark's main facts, and whether it misses its target of difficulty."""
    facts = [fact for fact in analysis.main_facts() if fact.benchmark == table.benchmark]
    yield f"Benchmark {quote_name(table.benchmark)}"
    for fact in facts:
        # The ids of items that it cannot read tell it nothing, and an opinion on them is refused.
        ids = f": {format_names(fact.items)}."
        yield f"{fact.id}: {fact.text.replace(f' Items{ids}', '').replace(ids, '.')}"
    yield from _scores_by_category(table, facts)
    for proposal in analysis.proposals:
        if proposal.benchmark == table.benchmark and proposal.action in ("harder", "easier"):
            yield f"Proposed already: {proposal.text}"


def _scores_by_category(table: AnalysisTable, facts: Sequence[Fact]) -> Iterator[str]:
    """Yields each model's score in each category, for those that `facts` give a score for."""
    models = [fact.models[0] for fact in facts if fact.kind == "score"]
    categories = [fact.categories[0] for fact in facts if fact.kind in ("category", "uneven")]
    if len(models) < 2 or len(categories) < 2:
        return
    yield f"Scores by category, of {', '.join(map(quote_name, models))}:"
    rows = table.scores[[table.models.index(model) for model in models]]
    for name in categories:
        members = table.categories[name]
        scores = (
            "none" if np.isnan(row[members]).all() else f"{table.estimate(row, members)[0]:.0%}"
            for row in rows
        )
        yield f"{quote_name(name)}: {', '.join(scores)}"
