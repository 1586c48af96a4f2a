"""Splitting a diff into edits, and applying some of them."""

import random

import pytest

from benchledger.bisecting.prompt_edits import PromptEdits, Prompts
from benchledger.bisecting.text_edits import Edit, TextEdits
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, Message
from benchledger.domain.models import ModelSpec
from benchledger.llm.chat_prompts import write_chat_prompt
from benchledger.llm.prompts import PromptBuilder


def split(before, after):
    return TextEdits(before, after, "The prompt")


def added(text):
    return Edit("added", "", text)


def test_adjacent_lines_are_separate_edits_and_a_rewording_is_one():
    found = split(
        "Answer in English.\nCite sources.\nEnd.",
        "Be kind.\nAlways answer in English.\nUse no digits. Not one.\nEnd.",
    )
    assert found.edits == [
        added("Be kind."),
        Edit("reworded", "Answer in English.", "Always answer in English."),
        Edit("removed", "Cite sources."),
        added("Use no digits. Not one."),
    ]
    assert found.apply({3}) == "Answer in English.\nCite sources.\nUse no digits. Not one.\nEnd."


@pytest.mark.parametrize(
    ("before", "after", "second_alone"),
    [
        ("Add. Stop.", "Add. Use e.g. Latin. Why not? Stop.", "Add. Why not? Stop."),
        ("加法。", "加法。要简短。不要数字。", "加法。不要数字。"),
        ("", "Be kind. Be brief.", "Be brief."),
        ("Add.\nStop.", "Add. Be kind. Be brief.\nStop.", "Add. Be brief.\nStop."),
    ],
)
def test_a_paragraph_is_split_by_sentence(before, after, second_alone):
    found = split(before, after)
    assert len(found.edits) == 2
    assert found.apply({1}) == second_alone


def test_a_moved_line_is_one_edit_and_is_never_lost_or_doubled():
    found = split("A.\nB.\nC.\nD.", "B.\nC.\nNew.\nD.\nA.")
    assert found.edits == [added("New."), Edit("moved", "A.", "A.")]
    assert found.apply({0}) == "A.\nB.\nC.\nNew.\nD."
    assert found.apply({1}) == "B.\nC.\nD.\nA."


def test_line_endings_spaces_and_numbers_are_one_edit():
    found = split(
        "1. Add\n2. Check\n3. Stop", "1. Add  \r\n2. Guess\r\n3. Check\r\n\r\n4. Stop\r\n"
    )
    assert found.edits == [added("2. Guess"), Edit("layout")]
    assert "\r" not in found.apply({0})
    assert found.apply({1}) == "1. Add\r\n3. Check\r\n\r\n4. Stop\r\n"


def test_wrapping_a_paragraph_anew_does_not_hide_the_added_sentence():
    found = split(
        "You answer the questions of customers who write\nto the shop. Be kind to them.",
        "Never apologise. You answer the questions of\ncustomers who write to the shop. "
        "Be kind to\nthem.",
    )
    assert found.edits == [added("Never apologise."), Edit("layout")]


def test_all_edits_give_the_new_text_none_the_old_and_each_subset_just_its_own():
    rng = random.Random(0)
    words = [
        "Be kind.",
        "Be very kind.",
        "Stop!",
        "no dot",
        "好。",
        "1.",
        "{{ x }}",
        "w " * 30 + "w",
    ]
    spaces = [" ", " ", "\n", "\n", "\r\n", "\n\n", "  \n\t", "\u00a0", ""]

    def text():
        pieces = (rng.choice(spaces) + rng.choice(words) for _ in range(rng.randrange(8)))
        return "".join(pieces) + rng.choice(spaces)

    def letters(each):
        return sum(map(str.isalpha, each))

    for _ in range(400):
        before, after = text(), text()
        found = split(before, after)
        assert (found.apply(()), found.apply(range(len(found.edits)))) == (before, after)
        chosen = {n for n in range(len(found.edits)) if rng.random() < 0.5}
        growth = sum(letters(found.edits[n].after) - letters(found.edits[n].before) for n in chosen)
        assert letters(found.apply(chosen)) == letters(before) + growth


@pytest.mark.parametrize("after", ["Go.\n" * 2001, "".join(f"Rule {n}. " for n in range(601))])
def test_too_much_text_is_refused(after):
    with pytest.raises(InputError, match=r"The prompt .* too much to bisect"):
        split("Add.", after)


def renders(prompts):
    spec = ModelSpec(name="m", id="endpoint/m", system=prompts.system, prompt=prompts.prompt)
    try:
        PromptBuilder(prompts.benchmark_prompt, spec).request(Item(id="1", input="Why?"))
    except InputError:
        return False
    return True


def of_templates(before, after):
    return PromptEdits(Prompts(None, before, None), Prompts(None, after, None), renders)


def chat(*messages):
    return write_chat_prompt(Message(role=role, content=text) for role, text in messages)


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        ("{{ input }}", "{% if input %}\nYes.\n{% else %}\nNo.\n{% endif %}\n{{ input }}", 3),
        ("{% if input %}\nYes.\n{% endif %}\n{{ input }}", "Yes.\n{{ input }}\nGo.", 2),
        ("Q: {{ input }}\nThink.", "Think.\nGo.\nSolve this puzzle now: {{input}}", 2),
        (None, "Think.\nThe question that you must answer is {{ input }}", 2),
    ],
)
def test_changes_that_break_a_template_alone_are_joined(before, after, count):
    found = of_templates(before, after)
    assert len(found) == count
    assert all(renders(found.apply([edit])) for edit in range(count))
    assert (found.apply([]).prompt, found.apply(range(count)).prompt) == (before, after)


def test_messages_are_split_each_on_its_own_and_an_example_is_one_edit():
    question, example = ("user", "Q: {{ input }}"), [("user", "Q: 1 + 1"), ("assistant", "2")]
    found = of_templates("Q: {{ input }}", chat(("system", "Add.\nStop."), *example, question))
    assert [found.apply([edit]).prompt for edit in range(len(found))] == [
        chat(("system", "Add."), question),
        chat(("system", "Stop."), question),
        chat(*example, question),
    ]
