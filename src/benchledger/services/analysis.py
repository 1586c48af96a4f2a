"""Analyzes runs for clusters of failures, and has a model pick findings and give opinions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.analysis import ROLE, Analysis, findings, narrate
from benchledger.analysis.report import markdown, sections
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty, text_hash
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.domain.values import validate_as
from benchledger.llm.base import StopRequested
from benchledger.llm.catalog import model_warnings
from benchledger.llm.event_loop import wait_for
from benchledger.quality.purpose import purpose_by_name
from benchledger.services.outcomes import Notify, Outcome, ignore
from benchledger.services.reports import check_report_path, write_report
from benchledger.sessions.agents import AgentSession, NoReplyError, make_agent
from benchledger.storage.store import Store
from benchledger.storage.usage import spent

__all__ = ["AnalysisResult", "analyze", "sections"]


class AnalysisResult(NamedTuple):
    analysis: Analysis
    outcome: Outcome
    """Not `done` where the narrative was asked for and is missing."""
    usage: Usage
    """What writing the narrative has used, over all attempts at it."""


def analyze(
    project: Project,
    references: Sequence[str],
    *,
    model: str | None = None,
    model_settings: Mapping[str, Any] | None = None,
    budget_usd: float | None = None,
    budget_tokens: int | None = None,
    report_file: Path | None = None,
    notify: Notify = ignore,
) -> AnalysisResult:
    """Analyze the runs. A benchmark's name among `references` stands for each model's latest."""
    check_report_path(report_file)
    budgets = {"budget_usd": budget_usd, "budget_tokens": budget_tokens}
    cap = validate_as(BudgetLimit, budgets, "The analysis")
    settings = drop_empty(model_settings or {})
    if not model and (settings or cap.has_budget):
        raise InputError("--api-base, --price and budgets are for a model. Name one with --model.")
    outcome: Outcome = "done"
    usage = Usage()
    with project.open(create=False) as store:
        analyst = make_agent(project, ROLE, model, **settings) if model else None
        with store.reading() as source:
            chosen = [run for each in references for run in findings.find_runs(source, each)]
            names = {run.benchmark for run in chosen}
            purposes = {name: purpose_by_name(source, project, name) for name in names}
            targets = {
                name: findings.difficulty_target(project.quality(name), purpose)
                for name, purpose in purposes.items()
            }
            analysis = findings.analyze(source, chosen, own_targets=targets)
        if analyst:
            for warning in model_warnings([analyst.spec]):
                notify(f"Warning. {warning}", "warning")
            work = f"analysis-{text_hash(analysis.model_dump_json() + analyst.spec.id)[:12]}"
            try:
                session = AgentSession(store, work, cap, [analyst], owner="analysis")
                analysis = wait_for(_add_narrative(session, store, analysis))
            except (StopRequested, NoReplyError) as error:
                notify(f"The report has no narrative. {error}", "warning")
                needs_user = isinstance(error, StopRequested) and error.stop.needs_user
                outcome = "bad_input" if needs_user else "incomplete"
            usage = spent(store, work)
    if report_file:
        write_report(report_file, markdown(analysis))
    return AnalysisResult(analysis, outcome, usage)


async def _add_narrative(session: AgentSession, store: Store, analysis: Analysis) -> Analysis:
    async with session:
        return await narrate(session, store, analysis)
