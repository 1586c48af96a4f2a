"""Analyses stored runs: finds facts by rule, and can add a model's checked account of them."""

from benchledger.analysis.findings import analyze
from benchledger.analysis.narrative import ROLE, narrate
from benchledger.analysis.report import Analysis, Claim, Fact, Narrative, Proposal

__all__ = ["ROLE", "Analysis", "Claim", "Fact", "Narrative", "Proposal", "analyze", "narrate"]
