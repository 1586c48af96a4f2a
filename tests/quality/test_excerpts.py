from random import Random

import pytest

from benchledger.domain.items import Item
from benchledger.quality.excerpts import excerpts
from tests.support.policy import LAYOUTS, MESSAGES, POLICY, QUESTION, under_policy


@pytest.mark.parametrize("count", [2, len(MESSAGES)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_excerpt_holds_what_differs(layout, count):
    shown = excerpts(under_policy(layout, MESSAGES[:count]), 400)
    for message, excerpt in zip(MESSAGES, shown.values(), strict=False):
        assert message in excerpt
        assert "…" in excerpt


def test_the_shared_text_is_left_out_and_a_short_question_kept():
    shown = excerpts(under_policy("message in the context", MESSAGES), 400)
    assert shown["i4"] == f"… {MESSAGES[4]} {QUESTION}"


def test_items_that_differ_only_in_a_number_show_it():
    messages = [f"I took out {n} pounds. {POLICY[:110]}" for n in (250, 900)]
    shown = excerpts(under_policy("message in the context", messages), 120)
    assert "250 pounds" in shown["i0"]
    assert "900 pounds" in shown["i1"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_item_alone_shows_what_it_asks(layout):
    assert MESSAGES[2] in excerpts(under_policy(layout, MESSAGES[2:3]), 400)["i0"]


def test_an_item_that_fits_is_whole_and_on_one_line():
    item = Item(id="a", context="Ann has\n3.5 kg", input="How much?", variables={"unit": "g"})
    assert excerpts([item], 100) == {"a": "Ann has 3.5 kg How much? g"}
    assert excerpts([], 100) == {}


def test_no_excerpt_is_too_long_or_empty():
    random = Random(0)
    parts = ["word ", "Ünï ", "長", ". ", "\n", '"', "?", "x" * 300, "7", "…"]
    items = [
        Item(id=str(n), input="".join(random.choices(parts, k=random.randint(1, 200))) + "!")
        for n in range(50)
    ]
    for characters in (1, 10, 80, 500):
        assert all(0 < len(each) <= characters for each in excerpts(items, characters).values())
