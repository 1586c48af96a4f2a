"""The analyst: facts about runs from the ledger alone, and a model's checked account of them."""

from benchledger.analysis.analyzing import analyze
from benchledger.analysis.facts import Analysis, Claim, Fact, Narrative, Proposal
from benchledger.analysis.narrating import ROLE, narrate

__all__ = ["ROLE", "Analysis", "Claim", "Fact", "Narrative", "Proposal", "analyze", "narrate"]
