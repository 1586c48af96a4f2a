"""Wraps a metric of autoevals, which asks a model about each answer."""

from autoevals import Factuality
from openai import OpenAI


def factuality(input, answer, target, model):
    # Without a client of its own, autoevals sends the texts to Braintrust's gateway.
    with OpenAI() as client:
        result = Factuality(model=model, client=client).eval(answer, target, input=input)
    return {"value": result.score, "reason": result.metadata.get("rationale")}
