import asyncio
import json

import pytest

from benchledger.domain.items import Message, ToolCall
from benchledger.domain.responses import Request
from tests.llm.support import build
from tests.llm.test_local import REPOSITORY

pytestmark = pytest.mark.slow


def test_a_local_model_is_shown_its_calls_and_their_results():
    model = build(f"local/{REPOSITORY}", {"max_tokens": 1})

    async def length(argument, result):
        call = ToolCall(name="find", arguments=json.dumps({"query": argument}))
        turns = (
            Message(role="user", content="Look."),
            Message(role="assistant", content="", tool_calls=(call,)),
            Message(role="tool", content=result),
        )
        return (await model.complete(Request(messages=turns))).input_tokens

    async def lengths():
        await model.open()
        try:
            return [await length(*each) for each in (("a", "a"), ("a b c", "a"), ("a", "a b c"))]
        finally:
            await model.close()

    short, longer_call, longer_result = asyncio.run(lengths())
    assert longer_call == longer_result == short + 2
