"""Computes an item's answer from a formula, a linear programme or a query that a model wrote.

No Python that a model wrote is run.
"""

from benchledger.authoring.ground_truth.forms import (
    Computation,
    Derived,
    Expression,
    Parameter,
    Programme,
    Query,
    Template,
    TruthError,
    Variable,
)
from benchledger.authoring.ground_truth.templates import (
    GroundTruth,
    TemplateInstance,
    evaluate,
    instances,
)

__all__ = [
    "Computation",
    "Derived",
    "Expression",
    "GroundTruth",
    "Parameter",
    "Programme",
    "Query",
    "Template",
    "TemplateInstance",
    "TruthError",
    "Variable",
    "evaluate",
    "instances",
]
