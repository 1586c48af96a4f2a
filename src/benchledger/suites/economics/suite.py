"""Assembles the `economics` suite from the templates of its four categories."""

from benchledger.scoring.quantities import Quantities
from benchledger.suites.economics import allocation, forecasting, prices, strategy
from benchledger.suites.sampling import Draw, Suite, draw_items

CATEGORIES = {
    "resource_allocation": allocation.TEMPLATES,
    "price_discovery": prices.TEMPLATES,
    "strategic_interaction": strategy.TEMPLATES,
    "forecasting": forecasting.TEMPLATES,
}


def generate(draw: Draw) -> Suite:
    return Suite(draw_items("economics", CATEGORIES, draw), Quantities().spec)
