"""The designer's plan, the adversary's shortcuts, and what the generator hears of earlier work."""

import re
from pathlib import Path

import pytest

from benchledger.authoring.designer import examples
from benchledger.authoring.history import history_for
from benchledger.authoring.outline import outline
from benchledger.domain.passages import DocumentPassage
from tests.authoring.studio import help_page, product, single, template, words
from tests.support.policy import MESSAGES, POLICY, under_policy


def plans(studio, *designs):
    """Scripts the designer's reply in each round. A category may be given by its name alone."""

    def reply(text):
        if "You design a benchmark" not in text:
            return None
        design = designs[-1 if "<categories-" in text else 0]
        listed = design.get("categories", ["stock"])
        named = ({"name": each} if isinstance(each, str) else each for each in listed)
        return design | {"categories": [{"description": "Jars."} | each for each in named]}

    studio.overrides["designer"] = reply


def material(prompt, tag):
    return re.search(rf"<{tag}-\w+>\n(.*?)\n</{tag}", prompt, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("by_spec", "by_designer", "code"),
    [
        (None, ["no_context"], None),
        (None, [], None),
        (None, None, "no_reasoning"),
        (["no_reasoning"], ["no_context"], "no_reasoning"),
        ([], ["no_reasoning"], None),
    ],
)
def test_the_spec_chooses_the_shortcuts_or_else_the_designer(studio, by_spec, by_designer, code):
    plans(studio, {"shortcuts": by_designer})
    studio.plants = {"r1-0001": single(1, "obvious")}
    studio.write(size=1, **({} if by_spec is None else {"shortcuts": by_spec}))
    assert studio.fate("r1-0001")[2] == code
    assert ("Unfit for reading" in studio.prompts("designer")[0]) == (by_spec is None)


def test_a_closed_book_item_that_general_knowledge_answers_is_returned(studio):
    Path("help.md").write_text(page := help_page("North"))
    studio.overrides["adversary"] = lambda _: {"answer": product(page)}
    studio.write(
        size=1, documents=["help.md"], closed_book=True, limits={"budget_usd": 5, "rounds": 1}
    )
    assert studio.fate("r1-0001") == ("adversary", "returned", "no_context")
    assert not any("crates" in text for text in studio.prompts("adversary"))
    assert "help.md > Depot North: It opens" in material(studio.prompts("designer")[0], "outline")


def test_a_yes_or_no_is_neither_guessed_nor_too_common(studio):
    studio.overrides["validator"] = lambda _: {"verdict": "answerable", "answer": "yes"}
    studio.overrides["adversary"] = lambda _: {"answer": "Yes"}
    studio.overrides["generator"] = lambda text: single(text, answer="yes")
    studio.write(size=3, per_template=1)
    assert (len(studio.record.accepted()) >= 3, studio.prompts("adversary")) == (True, [])


def test_a_template_takes_one_call_for_each_shortcut_that_could_work(studio):
    plans(studio, {"shortcuts": ["no_context", "no_reasoning"]})
    asked = template(2, question="How many jars are in the {a} crates?")
    studio.plants = {"r1-0001": template(1), "r1-0002": asked}
    studio.write(size=4)
    first, second = ([t for t in studio.prompts("adversary") if words(n) in t] for n in (1, 2))
    [bare] = [text for text in studio.prompts("adversary") if "depot" not in text]
    assert (len(first), len(second), bare.count("How many jars are in")) == (1, 1, 3)


def test_too_few_guesses_are_no_pass(studio):
    studio.overrides["adversary"] = lambda text: {"answers": [1]} if words(1) in text else None
    studio.plants = {"r1-0001": template(1)}
    studio.write(size=3)
    assert studio.fate("r1-0001") == ("adversary", "rejected", "no_verdict")


def test_a_plan_gets_the_edge_cases_and_named_categories_that_it_lacks(studio):
    cases = ["A crate is empty.", "A jar is returned twice.", "It is a holiday."]
    categories = [{"name": "Stock count", "edge_cases": [1, 9]}, "returns"]
    plans(studio, {"named": ["counting stock", "freight", "invented"], "categories": categories})
    result = studio.write(size=3, capability="Counting stock and freight.", edge_cases=cases)
    assert [(each.name, each.edge_cases) for each in studio.record.plans[1].categories] == [
        ("Stock count", (cases[0],)),
        ("returns", (cases[1],)),
        ("freight", (cases[2],)),
    ]
    [note] = [each for each in result.notes if "The designer" in each]
    assert [each in note for each in ("freight", *cases)] == [True, False, True, True]


def test_a_later_round_keeps_the_categories_and_the_shortcuts(studio):
    studio.overrides["validator"] = lambda _: {"verdict": "ambiguous"}
    first = {"categories": ["stock", {"name": "freight", "edge_cases": [1]}], "shortcuts": []}
    plans(studio, first, {"categories": ["STOCK"], "shortcuts": ["copied"]})
    limits = {"budget_usd": 5, "rounds": 2}
    studio.write(size=2, per_template=1, edge_cases=["A crate is empty."], limits=limits)
    plan = studio.record.plans[2]
    assert [(each.name, len(each.edge_cases)) for each in plan.categories] == [
        ("stock", 0),
        ("freight", 1),
    ]
    assert (plan.shortcuts, plan.note.endswith("were kept: freight.")) == (None, True)


def test_under_a_judge_the_designer_is_not_told_that_answers_are_short(studio):
    studio.write(size=1, scorer={"name": "judge", "model": "analyst"})
    asked = studio.prompts("designer")[0]
    assert ("A judge grades" in asked, "short answer" in asked) == (True, False)


def test_the_generator_hears_what_differs_and_what_failed_in_a_request_that_is_stable(studio):
    plans(studio, {"shortcuts": []})
    for n, mark in enumerate(("vague", "plain", "vague"), 1):
        facts = f"{MESSAGES[n]} The {mark} depot has {20 + n} crates of 7 jars."
        studio.plants[f"r1-000{n}"] = single(n, a=20 + n, b=7, context=f"{POLICY}\n{facts}")
    studio.write(size=2, per_template=1)
    assert studio.fate("r1-0002") == ("adversary", "passed", None)
    [asked] = [text for text in studio.prompts("generator") if "Candidate: r1-0004" in text]
    written, failed = material(asked, "written"), material(asked, "failed")
    assert [each in written for each in (*MESSAGES[1:4], "Harbour")] == [True, True, True, False]
    assert failed == "- 2 ambiguous, such as written 3: Jars could mean two things."

    class Resumed:
        state = studio.record

    first, later = (orders[0] for _, orders in studio.record.batches[:2])
    assert history_for(Resumed, first) == {"written": "", "failed": ""}
    assert history_for(Resumed, later) == {"written": written, "failed": failed}


def test_the_designers_examples_show_what_differs():
    shown = examples(under_policy("policy pasted before", MESSAGES), 3)
    assert [each in shown for each in (*MESSAGES[::3], "Harbour")] == [True, True, True, False]


def test_an_outline_is_bounded_names_every_document_and_says_what_it_leaves_out():
    sizes = {"manual.pdf": 3000, "note.md": 1, "terms.md": 40}
    passages = [
        DocumentPassage(id=f"{name}{n}", document=name, section=f"{name} > page {n}", text=POLICY)
        for name, size in sizes.items()
        for n in range(size)
    ]
    text = outline(passages)
    assert len(text) < 8200
    assert all(f"{name} > page 0: Customers" in text for name in sizes)
    assert text.endswith("of 3,041 passages.)")
    assert outline(passages[:5]).count("\n") == 4
