"""Analyses stored runs: finds facts by rule, and can add a model's findings and opinions."""

from benchledger.analysis.findings import analyze
from benchledger.analysis.narrative import ROLE, narrate
from benchledger.analysis.report import Analysis, Claim, Fact, Narrative, Proposal, briefing

__all__ = [
    "ROLE",
    "Analysis",
    "Claim",
    "Fact",
    "Narrative",
    "Proposal",
    "analyze",
    "briefing",
    "narrate",
]
