"""The analyst: facts about runs from the ledger alone, and a model's checked account of them."""

from benchledger.analysis.findings import analyze
from benchledger.analysis.narrative import ROLE, narrate
from benchledger.analysis.report import Analysis, Claim, Fact, Narrative, Proposal

__all__ = ["ROLE", "Analysis", "Claim", "Fact", "Narrative", "Proposal", "analyze", "narrate"]
