"""Asking a model as the runner does."""

import asyncio

import pytest

from benchledger.domain.items import Item
from benchledger.domain.models import ModelAccess, ModelSpec
from benchledger.llm.base import CallError
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model


def build(model_id, parameters=None, system=None, revision=None, **access):
    spec = ModelSpec(
        name="bot",
        id=model_id,
        parameters=parameters or {},
        system=system,
        revision=revision,
        access=ModelAccess(**access),
    )
    return build_model(spec)


def ask_all(model, questions, **fields):
    framing = PromptBuilder(None, model.spec)

    async def session():
        await model.open()
        try:
            requests = [framing.request(Item(input=text, **fields)) for text in questions]
            return await asyncio.gather(*map(model.complete, requests))
        finally:
            await model.close()

    return asyncio.run(session())


def ask(model, question="What is 2 + 3?", **fields):
    return ask_all(model, [question], **fields)[0]


def failure(model, **fields):
    with pytest.raises(CallError) as raised:
        ask(model, **fields)
    return raised.value
