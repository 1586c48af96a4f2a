"""A model's own prompts: their variables, and lists of chat messages."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item, Message
from benchledger.llm.chat_prompts import read_chat_prompt, write_chat_prompt
from benchledger.llm.prompts import PromptBuilder
from benchledger.queries.answers import read_prompt
from benchledger.storage.runs import find_run
from tests.llm.test_prompts import shown
from tests.support.cli import write_rows

ITEM = Item(id="q", input="Why?", model_variables={"product": "{{ x }}", "tags": ["a", True]})
CHAT = [
    {"role": "system", "content": "Sell {{ product }}."},
    {"role": "user", "content": "2 + 2?"},
    {"role": "assistant", "content": 4},
    {"role": "user", "content": "Q: {{ input }}"},
]


def resolve(benchmarks=None, **model):
    project = {"models": {"bot": {"id": "endpoint/m", **model}}, "benchmarks": benchmarks}
    Path("benchledger.yaml").write_text(yaml.safe_dump(project))
    return resolve_model(Project.find(), "bot")


def warnings(item, **model):
    return " ".join(PromptBuilder(None, resolve(**model)).check([item]))


def test_variables_reach_the_prompt_and_the_system_prompt():
    prompt = "{{ tags }}{% for tag in tags[:1] %} #{{ tag }}{% endfor %} {{ input }}"
    assert shown(ITEM, system="Sell {{ product }}.", prompt=prompt) == [
        ("system", "Sell {{ x }}."),
        ("user", '["a", true] #a Why?'),
    ]


@pytest.mark.parametrize("system", ['Reply {{"a": 1}}', "Hi {{ name }}", "{% if", "{# a #}\r\n."])
def test_without_variables_a_system_prompt_keeps_its_text_and_hash(system):
    assert shown(Item(input="Why?"), system=system)[0] == ("system", system)
    assert resolve(system=system).version({}).system == text_hash(system)


def test_an_example_of_json_is_no_template():
    assert shown(ITEM, system='Reply {{"a": 1}}')[0][1] == 'Reply {{"a": 1}}'


@pytest.mark.parametrize("setting", ["system", "prompt"])
def test_a_misspelt_variable_is_refused(setting):
    with pytest.raises(InputError, match=r"Did you mean product\? .*`variables: \[prodcut\]`"):
        shown(ITEM, **{setting: "{% if prodcut %}{{ prodcut }}{% endif %}"})


def test_a_system_prompts_placeholder_never_goes_out_in_silence():
    item = Item(input="Why?", metadata={"product": "a"})
    assert "sent with {{ prodcut }} as it stands" in warnings(item, system="{{ prodcut }}")
    assert "add `variables: [product]`" in warnings(item, system="{{ product }}")
    assert "write {{ product }}" in warnings(ITEM, prompt="{product}: {{ input }}")
    assert not warnings(ITEM, system="{{ product }}")


def test_a_prompt_without_the_question_gets_a_warning():
    assert "hides the question" in warnings(ITEM, prompt="About {{ product }}")
    assert not warnings(Item(input="a", model_variables={"q": "a"}), prompt="{{ q }}")


def test_a_models_prompt_can_place_the_context():
    prompt = "{{ input }} <doc>{{ context }}</doc>"
    item = Item(input="Why?", context="So.")
    assert shown(item, "Q: {{ input }}", prompt=prompt) == [("user", "Q: Why? <doc>So.</doc>")]
    with pytest.raises(InputError, match="no item has one"):
        warnings(ITEM, prompt=prompt)


def test_examples_come_before_the_items_own_conversation():
    turns = [("system", "S"), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Why?")]
    item = ITEM.model_copy(update={"input": tuple(Message(role=r, content=c) for r, c in turns)})
    prompt = resolve(prompt=[*CHAT, {"role": "assistant", "content": "A:"}]).prompt
    assert shown(item, system="Be kind.", prompt=prompt) == [
        ("system", "Be kind.\n\nSell {{ x }}.\n\nS"),
        *[("user", "2 + 2?"), ("assistant", "4"), ("user", "Hi"), ("assistant", "Yes?")],
        *[("user", "Q: Why?"), ("assistant", "A:")],
    ]


def test_messages_have_one_version_wherever_they_are_written():
    Path("chat.yaml").write_text("# Examples\n" + yaml.safe_dump(CHAT))
    Path("chat.json").write_text(json.dumps(CHAT, indent="\t"))
    Path("last.txt").write_text("Q: {{ input }}\n")
    last = {"role": "user", "content": {"file": "last.txt"}}
    forms = [CHAT, {"file": "chat.yaml"}, {"file": "chat.json"}, [*CHAT[:-1], last]]
    assert len({resolve(prompt=form).version({}).hash() for form in forms}) == 1
    assert resolve(prompt=CHAT[1:]).version({}) != resolve(prompt=CHAT).version({})


@given(st.lists(st.text("\n {%}message"), min_size=1))
def test_stored_messages_are_read_back_as_they_were(contents):
    messages = [Message(role="user", content=content) for content in contents]
    assert read_chat_prompt(write_chat_prompt(messages)) == messages


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([{"role": "user"}], "message 1: the key content is missing"),
        ([CHAT[1], {"role": "bot", "content": "a"}], "message 2: role is not valid"),
        ([{"role": "user", "content": False}], "put it in quotes"),
        (CHAT[:1], "no message has `role: user`"),
        ([{"role": "user", "content": "a\n{% message user %}"}], "cannot have the line"),
        ({"file": "bad.yaml"}, "bad.yaml, line 2"),
    ],
)
def test_a_broken_list_of_messages_is_explained(prompt, message):
    Path("bad.yaml").write_text("- role: user\n  content: {{ input }}\n")
    with pytest.raises(InputError, match=message):
        resolve(prompt=prompt)


def test_an_edited_example_is_shown_and_the_messages_are_rebuilt(cli, server):
    write_rows("set.jsonl", [{"id": "a", "input": "What is 1 + 2?", "target": 3, "product": "tea"}])
    benchmarks = {"set": {"dataset": "set.jsonl", "variables": ["product"]}}
    runs = []
    for example in ("four", "IV"):
        chat = [*CHAT[:2], {"role": "assistant", "content": example}, CHAT[3]]
        resolve(benchmarks, prompt=chat, api_base=server.url)
        runs.append(cli("run", "set", "-m", "bot", "--json").json["run"])
    sent = [each["content"] for each in server.requests[1]["messages"]]
    assert sent == ["Sell tea.", "2 + 2?", "IV", "Q: What is 1 + 2?"]
    assert "IV" in cli("compare", *runs).out
    item = Item(input="What is 1 + 2?", model_variables={"product": "tea"})
    with Project.find().open() as store:
        rebuilt = read_prompt(store, find_run(store, runs[1]), item)
    assert [each.content for each in rebuilt] == sent
