import json
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from benchledger.sessions.agents import agent_prompt
from benchledger.sessions.reply_forms import reply_outline, reply_schema


class Price(BaseModel):
    """In euros."""

    amount: float = Field(ge=0)


class Line(BaseModel):
    description: str = Field(default="", max_length=9, description="What was sold")
    price: Price


class Bill(BaseModel):
    state: Literal["paid", "due"]
    lines: list[Line] = []
    tip: Price | None = None


BILL = {"state": "due", "lines": [{"description": "tea", "price": {"amount": 2}}], "tip": None}


def test_the_outline_gives_each_key_type_and_description_once():
    assert reply_outline(Bill).splitlines() == [
        '{"state": "paid"|"due", "lines": [{"description": string /* What was sold */, '
        '"price": Price}], "tip": Price|null}',
        'Price = {"amount": number} /* In euros. */',
    ]


def test_the_prompt_and_the_schema_do_not_repeat_each_other():
    prompt, schema = agent_prompt("analyst", "", {}, Bill), json.dumps(reply_schema(Bill))
    assert "What was sold" in prompt
    assert "additionalProperties" not in prompt
    assert [word for word in ("What was sold", "maxLength", "title") if word in schema] == []
    assert list(reply_schema(Bill)["$defs"]) == ["Price"]


@pytest.mark.parametrize(
    "wrong",
    [
        BILL | {"state": "lost"},
        BILL | {"further": 1},
        BILL | {"tip": {"amount": "two"}},
        BILL | {"lines": [{"price": {"amount": 2}}]},
    ],
)
def test_the_schema_requires_every_key_and_allows_no_other(wrong):
    validator = jsonschema.Draft202012Validator(reply_schema(Bill))
    assert validator.is_valid(BILL)
    assert not validator.is_valid(wrong)


def test_a_mapping_is_refused_since_providers_cannot_enforce_one():
    class Open(BaseModel):
        scores: dict[str, int]

    with pytest.raises(TypeError, match="holds a dict"):
        reply_schema(Open)
