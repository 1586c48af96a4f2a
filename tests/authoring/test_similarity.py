from itertools import combinations, pairwise
from random import Random

import pytest

from benchledger.authoring import similarity
from benchledger.authoring.similarity import PublicSets, near_duplicates
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.quality.checks.items import duplicates
from benchledger.quality.differences import ComparedItems
from tests.support.cli import write_rows
from tests.support.policy import LAYOUTS, MESSAGES, POLICY, under_policy

BAKER = (
    "A baker sells 12 loaves each morning and 30 rolls each afternoon at the market by the river. "
    "How many things does she sell in a week of six working days?"
)
TRAIN = "A train leaves the coast at noon and climbs for 3 hours. When does it reach the pass?"
WORDS = [a + b + c for a in "bcdfg" for b in "aeiou" for c in "klmnprst"]


def items(*texts, **more):
    return [Item(id=f"i{n}", input=text, target=("1",), **more) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (BAKER.upper().replace(" ", "  "), "copy"),
        (BAKER.replace("12", "1,400.5"), "other numbers"),
        (BAKER.replace("river", "church"), "reworded"),
    ],
)
def test_a_repeat_is_named_with_its_original(text, kind):
    assert near_duplicates(items(BAKER, TRAIN, text)) == [("i2", "i0", kind)]


def test_one_templates_items_count_only_as_copies():
    found = near_duplicates(items(BAKER, BAKER.replace("12", "13"), BAKER, group="t"))
    assert found == [("i2", "i0", "copy")]


def test_different_questions_on_one_passage_are_no_repeats():
    passage = " ".join(Random(0).choices(WORDS, k=300))
    assert near_duplicates(items("Who came first?", "Why did it rain?", context=passage)) == []


def test_texts_without_words_do_no_harm():
    assert near_duplicates(items("…", TRAIN)) == near_duplicates([]) == []
    assert PublicSets({"p": items("…", BAKER)}).overlaps(items("?", TRAIN)) == []


def test_the_index_misses_no_repeat_that_comparing_all_would_find():
    random = Random(0)
    texts = [random.choices(WORDS[:30], k=20) for _ in range(40)]
    for text in random.choices(texts, k=30):
        texts.append([word if random.random() > 0.1 else "other" for word in text])
    many = items(*map(" ".join, texts))
    compared = ComparedItems(many)
    pairs = combinations(range(len(many)), 2)
    naive = {many[j].id for i, j in pairs if similarity._is_reworded(compared, i, j)}
    assert {each.item for each in near_duplicates(many)} == naive != set()


@pytest.mark.parametrize("templates", [500, 2])
def test_the_comparisons_grow_with_the_items_and_not_their_square(templates):
    random = Random(0)
    texts = [" ".join(random.choices(WORDS, k=20)) for _ in range(templates)]
    many = [
        Item(id=str(n), input=f"{TRAIN} {texts[n % templates]} {n}", group=str(n % templates))
        for n in range(500)
    ]
    assert near_duplicates(many) == []
    assert len(list(ComparedItems(many).likely_pairs(range(500)))) < 5 * len(many)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_different_messages_under_one_policy_are_no_repeats(layout):
    every = under_policy(layout, MESSAGES)
    for some in (every, *pairwise(every)):
        assert near_duplicates(some) == []
        assert duplicates(some).items == ()


@pytest.mark.parametrize("others", [1, len(MESSAGES)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "changes",
    [
        {"2": "11"},
        {"Anna": "Boris"},
        {"Hi": "Hello", "Can": "Could", "was": "got"},
        {"?": "? Thanks!"},
    ],
    ids=["number", "name", "words", "greeting"],
)
def test_a_repeated_message_is_caught_under_a_policy(layout, others, changes):
    repeat = MESSAGES[0]
    for old, new in changes.items():
        repeat = repeat.replace(old, new)
    found = near_duplicates(under_policy(layout, [*MESSAGES[:others], repeat]))
    assert [each[:2] for each in found] == [(f"i{others}", "i0")]


@pytest.mark.parametrize("layout", [each for each in LAYOUTS if "reworded" not in each])
def test_the_audit_finds_an_added_word_under_a_policy(layout):
    polite = MESSAGES[1].replace("gave", "only gave")
    assert duplicates(under_policy(layout, [*MESSAGES, polite])).items == (f"i{len(MESSAGES)}",)


def test_the_audit_finds_a_copy_among_many_items_with_one_answer():
    random = Random(0)
    texts = [" ".join(random.choices(WORDS, k=15)) for _ in range(250)]
    assert duplicates(items(*texts, f"Please {texts[-1]}")).items == ("i250",)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is the capital of Peru?", "What is the capital of Chile?"),
        (f"{POLICY} When did she leave?", f"{POLICY} Why did she leave?"),
        (f"{POLICY} Is a Gold card free?", f"{POLICY} Is a spare card free?"),
        (f"{BAKER} {MESSAGES[2]}", f"{TRAIN} {MESSAGES[2]}"),
        (f"{' '.join(WORDS)} {MESSAGES[2]}", f"{' '.join(WORDS)} {MESSAGES[7]}"),
        (
            "退货须在三十天内办理。商品必须完好。我的卡丢了怎么办",
            "退货须在三十天内办理。商品必须完好。转账要多久才能到账",
        ),
    ],
    ids=["short", "one word", "a name and a word", "other passage", "no full stop", "no spaces"],
)
def test_a_small_difference_can_be_the_whole_question(first, second):
    assert near_duplicates(items(first, second)) == []


def test_another_name_is_no_repeat_if_it_changes_the_answer():
    question = "We are a team of five. What does the {} plan cost? We would pay each month."
    basic, pro = items(question.format("Basic"), question.format("Pro"))
    assert near_duplicates([basic, pro]) == [("i1", "i0", "reworded")]
    assert near_duplicates([basic, pro.model_copy(update={"target": ("40",)})]) == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_public_set_overlaps_by_its_messages_and_not_by_its_policy(layout):
    new = under_policy(layout, MESSAGES[:5])
    for public in (under_policy(layout, MESSAGES[3:], "p"), items(*MESSAGES[3:])):
        found = PublicSets({"p": public}).overlaps(new)
        assert [each[::2] for each in found] == [("i3", public[0].id), ("i4", public[1].id)]
    alone = PublicSets({"p": under_policy(layout, MESSAGES[1:2], "p")})
    assert (len(alone.overlaps(new[:1])), len(alone.overlaps(new[1:2]))) == (0, 1)


@pytest.mark.parametrize(
    "text",
    [BAKER, BAKER.replace("12", "15"), f"{' '.join(WORDS)}. {BAKER}"],
    ids=["copied", "other numbers", "wrapped"],
)
def test_overlap_names_the_public_set_and_item(text):
    path = write_rows("public.jsonl", [{"id": "p7", "input": BAKER, "target": "252"}])
    [found] = PublicSets.read([path]).overlaps(items(TRAIN, text))
    assert found[:3] == ("i1", "public.jsonl", "p7")
    assert "item p7 of public.jsonl" in found.reason


def test_a_stock_phrase_is_no_overlap():
    stock = " Give your final answer as a whole number without units."
    assert PublicSets({"p": items(BAKER + stock)}).overlaps(items(TRAIN + stock)) == []


def test_a_missing_public_set_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"gone\.jsonl"):
        PublicSets.read([tmp_path / "gone.jsonl"])
