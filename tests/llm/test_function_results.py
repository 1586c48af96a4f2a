"""What a function is given beside its prompt, and what it may return or raise."""

from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec
from benchledger.llm.registry import build_model
from tests.llm.support import ask, failure
from tests.support.cli import write_rows

CLASSES = """
import dataclasses, datetime, itertools, types
import numpy, pydantic
from benchledger import RetryLater, StopRun

def model(**fields):
    return pydantic.create_model("M", **dict.fromkeys(fields, object))(**fields)

def record(**fields):
    return dataclasses.make_dataclass("R", fields)(**fields)

class Broken:
    text = property(lambda self: 1 / 0)

loop = []
loop.append(loop)
"""


def bot(source, variables=(), **settings):
    Path("bot.py").write_text(CLASSES + source)
    return build_model(ModelSpec(name="b", id="python:bot:answer", variables=variables, **settings))


def returning(value):
    return bot(f"def answer(prompt): return {value}")


@pytest.mark.parametrize(
    ("parameters", "given"),
    [("k, tags=None", "[3, ['a']]"), ("**all", "[{'k': 3, 'tags': ['a']}]"), ("k=0", "[3]")],
)
def test_a_function_gets_the_variables_that_it_takes(parameters, given):
    variables = {"k": 3, "tags": ["a"], "question": "Why?"}
    source = f"def answer(question, {parameters}): return str(list(locals().values())[1:])"
    assert ask(bot(source, tuple(variables)), model_variables=variables).text == given


def test_a_parameter_that_nothing_fills_is_named():
    source = "def answer(prompt, tenant): return tenant"
    with pytest.raises(InputError, match=r"passes tenat. .* add `variables: \[tenant\]`"):
        bot(source, ("tenat",))
    assert failure(bot(source, None)).fatal
    with pytest.raises(InputError, match="two values for tenant"):
        bot(source, ("tenant",), parameters={"tenant": "a"})


def test_examples_are_never_dropped():
    prompt = "{% message user %}\n1\n{% message assistant %}\n2\n{% message user %}\n{{ input }}"
    with pytest.raises(InputError, match="Name its first parameter messages"):
        bot("def answer(prompt): return prompt", prompt=prompt)
    assert ask(bot("def answer(messages): return str(len(messages))", prompt=prompt)).text == "3"


@pytest.mark.parametrize("kind", ["model", "record"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("text='5', cost_usd=0.5", {"text": "5", "cost_usd": 0.5}),
        ("label='é', sure=True", {"text": '{"label": "é", "sure": true}'}),
        ("text='a', label='b'", {"text": '{"text": "a", "label": "b"}'}),
        ("day=datetime.date(2024, 1, 2)", {"text": '{"day": "2024-01-02"}'}),
        ("text='5', passages=[], sure=1", {"text": "5", "passages": (), "data": {"sure": 1}}),
        ("answer='5', passages=['p']", {"text": '{"answer": "5"}', "data": {"answer": "5"}}),
    ],
)
def test_an_object_is_a_response_or_a_structured_answer(kind, fields, expected):
    response = ask(returning(f"{kind}({fields})"))
    assert response.model_dump(include=set(expected)) == expected


def test_passages_and_data_may_be_a_librarys_objects():
    document = "types.SimpleNamespace(id=None, page_content='t', metadata={'id': 4})"
    passages = f"['a', {{'id': 'b', 'score': 1}}, numpy.int64(3), {document}, ({document}, 0.5)]"
    data = "{'p': numpy.array([0.5, numpy.nan]), 'm': model(a=(1,)), 's': '\\ud800'}"
    response = ask(returning(f"{{'text': '5', 'passages': iter({passages}), 'data': {data}}}"))
    found = [(each.id, each.text) for each in response.passages]
    assert found == [(None, "a"), ("b", None), ("3", None), ("4", "t"), ("4", "t")]
    assert response.data == {"p": [0.5, None], "m": {"a": [1]}, "s": "\\ud800"}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("{'text': '', 'passages': [{'doc': 1}]}", "needs an id or a text, and one has only doc"),
        ("{'text': '', 'passages': {'a', 'b'}}", "a set has no order"),
        ("{'text': '', 'passages': itertools.count()}", "over 10,000"),
        ("{'text': '', 'passages': [Broken()]}", "raised ZeroDivisionError"),
        ("{'text': '', 'data': object()}", "JSON cannot hold"),
        ("{'text': '', 'data': loop}", "nested more than 50"),
        ("{'text': '', 'data': 'x' * 2**25}", "over 16 MB"),
        ("{'text': '', 'pasages': []}", "Did you mean passages"),
        ("pydantic.create_model('Completion', __module__='openai.types')()", "returned Completion"),
    ],
)
def test_a_result_that_cannot_be_stored_is_the_items_error(value, message):
    error = failure(returning(value))
    assert (error.kind, error.fatal) == ("exception", False)
    assert message in str(error)


def test_a_function_can_ask_for_a_retry_or_a_stop(cli):
    bot("""
troubles = [None, RetryLater(), RetryLater("busy", seconds="0.01"), None, StopRun("No credit")]
def answer(prompt):
    if trouble := troubles.pop(0):
        raise trouble
    return prompt
""")
    write_rows("set.jsonl", [{"input": f"w{n}", "target": f"w{n}"} for n in range(9)])
    outcome = cli("run", "set.jsonl", "-m", "python:bot:answer", "--concurrency", 1, "--json")
    assert (outcome.code, outcome.json["scored"], outcome.json["score"]) == (2, 2, 1)
    assert "stopped the run (No credit)" in outcome.err


def test_a_retry_keeps_its_delay():
    error = failure(bot("def answer(prompt): raise RetryLater('busy', 30)"))
    assert (error.kind, error.retry_after) == ("rate_limit", 30)
