import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.models import ModelSpec
from benchledger.llm import prompts
from benchledger.llm.prompts import PromptBuilder, template_variables


def shown(item, task=None, **model):
    request = PromptBuilder(task, ModelSpec(name="bot", id="endpoint/bot", **model)).request(item)
    return [(message.role, message.content) for message in request.messages]


def test_variables_are_the_names_that_need_a_column():
    template = "{{ context }}{% for c in choices.split() %}{{ c }}{% endfor %}{{ input }}{{ tone }}"
    assert template_variables(template) == {"choices", "tone"}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (None, "Facts\n\nWhy?"),
        ("Q: {{ input }}", "Q: Facts\n\nWhy?"),
        ("{{ input }} <{{ context }}>", "Why? <Facts>"),
        ("Say {{ word }}", "Facts\n\nSay <b>"),
    ],
)
def test_the_context_is_shown_once(task, expected):
    item = Item(input="Why?", context="Facts", variables={"word": "<b>"})
    assert shown(item, task) == [("user", expected)]


def test_the_models_prompts_go_around_the_benchmarks():
    messages = shown(Item(input="Why?"), "Q: {{ input }}", prompt="[{{ input }}]", system="Hi.")
    assert messages == [("system", "Hi."), ("user", "[Q: Why?]")]


def test_a_conversation_is_framed_at_its_last_user_message():
    turns = [
        ("system", "Own."),
        ("user", "a"),
        ("assistant", "b"),
        ("user", "c"),
        ("assistant", "d"),
    ]
    item = Item(input=[{"role": role, "content": content} for role, content in turns])
    assert shown(item) == turns
    assert shown(item, "Q: {{ input }}", system="Hi.") == [
        ("system", "Hi.\n\nOwn."),
        *turns[1:3],
        ("user", "Q: c"),
        turns[4],
    ]


@given(st.lists(st.sampled_from(["{{", "}}", "{%", "%}", "{#", "7*7", "input", "\r\n", "<&"])))
def test_an_items_text_is_never_a_template(parts):
    text = "".join(parts)
    assert shown(Item(input=text), "({{ input }})", prompt="[{{ input }}]") == [
        ("user", f"[({text})]")
    ]


@pytest.mark.parametrize(
    ("task", "prompt", "message"),
    [
        ("Q: {input}", None, "never shows the question"),
        (None, "Be brief.", "never shows the question"),
        (None, "{{ question }}", r"add `variables: \[question\]`"),
        ("\n{{ input }", None, "line 2"),
        ("{{ input | shout }}", None, "shout"),
        ("{{ input | random }}", None, "random"),
        ("{{ inptu }}", None, "fails on item q1.*Did you mean input"),
        ("{{ input.__class__.__mro__ }}", None, "unsafe"),
        ("{% include 'secrets.txt' %}{{ input }}", None, "fails on item q1"),
        ("{{ " + "(" * 5000 + "input" + ")" * 5000 + " }}", None, "too deeply"),
    ],
    ids=range(10),
)
def test_a_broken_template_is_explained(task, prompt, message):
    with pytest.raises(InputError, match=message):
        shown(Item(id="q1", input="Why?"), task, prompt=prompt)


DOUBLED = (
    "{%% set n = namespace(s=input) %%}{%% for i in range(99) %%}{%% set n.s = %s %%}{%% endfor %%}"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "excess",
    [
        "{{ 9**(9**9) }}",
        "{{ 'a' * 10**10 }}",
        "{{ input * 10**6 }}",
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 'a' | center(2000000000) }}",
        "{{ '{:>2000000000}'.format(input) }}",
        "{{ '%2000000000s' % input }}",
        DOUBLED % "n.s ~ n.s",
        DOUBLED % "n.s.replace('?', '??')",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    ],
)
def test_a_template_that_computes_too_much_is_refused_and_the_next_one_works(excess):
    with pytest.raises(InputError, match=r"prompt fails.*Simplify it"):
        shown(Item(input="Why?"), excess + "{{ input }}")
    assert shown(Item(input="Why?"), "{{ input | upper }}{{ '-' * 2**2 }}") == [
        ("user", "WHY?----")
    ]


def test_what_a_template_adds_to_all_items_is_limited(monkeypatch):
    monkeypatch.setattr(prompts, "_MOST_ADDED_IN_ALL", 1500)
    template = prompts.JinjaTemplate("{{ input.ljust(1000) }}", "The prompt")
    assert len(template.render({"input": "a"}, "q1")) == 1000
    with pytest.raises(InputError, match="fails on item q2: it adds over"):
        template.render({"input": "a"}, "q2")
