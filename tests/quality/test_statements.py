import pytest

from benchledger.domain.items import Item
from benchledger.quality.statements import StatementReader, group_statements, habitual_words

PEAK = Item(input="What is the highest mountain in Africa?", target=("Mount Kenya",))
YEAR = Item(input="In which year did the bridge open?", target=("1930",))
DAY = Item(input="When did the bridge open?", target=("4 May 1930",))
SUM = Item(input="Ann has 3 bags of 4 pears and eats 2. How many are left?", target=("12",))
POLICY = Item(
    input="Can I return a lamp?",
    target=("Lamps can be returned within 14 days if you still have the receipt.",),
)


def groups(item, *answers, habits=frozenset()):
    """Number each answer by its group, with None for one that states nothing."""
    read = list(map(StatementReader(item, habits).read, answers))
    stated = list(filter(None, read))
    leaders, numbers = dict(zip(stated, group_statements(stated), strict=True)), {}
    return [each and numbers.setdefault(leaders[each], len(numbers)) for each in read]


@pytest.mark.parametrize(
    ("item", "answers"),
    [
        (
            PEAK,
            [
                "Kilimanjaro",
                "The highest mountain in Africa is **Mount Kilimanjaro**, in Tanzania [1].",
                "I believe it's probably Kilimanjaro (source: https://example.org/kenya).",
                "I can't browse, but it is Kilimanjaro.",
                "It is not Mount Meru. It is Kilimanjaro.",
                "<think>Meru? No.</think>At 5,895 metres, Mount Kilimanjaro is the highest.",
            ],
        ),
        (
            PEAK,
            [
                "Africa's tallest peak is Mt. Kilimanjaro, standing 5,895 m above the sea.",
                "Located in Tanzania, Kilimanjaro is the highest mountain in Africa.",
                "Sure! Here's a summary:\n- **Mountain:** Mount Kilimanjaro\n- Height: 19,341 ft",
                "Rising above the Serengeti, the dormant volcano Kilimanjaro holds that title.",
                "Good question. Let me think. Africa has many peaks. The highest is Kilimanjaro.",
                "Kilimanjaro, but I'm not sure.",
                "I don't know, maybe Kilimanjaro?",
                "Kilimanjaro (I can't verify this).",
            ],
        ),
        (
            Item(input='Who sang "I can\'t dance"?', target=("Queen",)),
            ["Genesis", 'Genesis sang "I can\'t dance".'],
        ),
        (PEAK, ["King George, in Alaska", "King George, near Juneau"]),
        (YEAR, ["1932", "It opened in 1932.", "The bridge opened on 19 March 1932[2]."]),
        (DAY, ["19 March 1932", "It opened on March 19th, 1932.", "1932-03-19"]),
        (SUM, ["10", "10.0", "Ten pears are left.", "3 * 4 = 12 pears.\n12 - 2 = 10\nA: 10"]),
        (
            Item(input="Wie heißt die Hauptstadt von Australien?", target=("Sydney",)),
            ["Canberra", "Die Hauptstadt von Australien ist Canberra.", "Ich glaube, Canberra."],
        ),
        (
            Item(input="澳大利亚的首都是哪里？", target=("悉尼",)),
            ["堪培拉", "澳大利亚的首都是堪培拉。", "答案是堪培拉"],
        ),
        (
            Item(input="Which is larger, Venus or Mars?", target=("Mars",)),
            ["Venus", "Venus is larger than Mars."],
        ),
        (Item(input="Is ice a metal?", target=("yes",)), ["No", "No, ice is frozen water."]),
        (
            POLICY,
            [
                "Yes, within 30 days, with the receipt.",
                "You can return the lamp within thirty days with a receipt.",
            ],
        ),
    ],
)
def test_answers_that_state_the_same_are_one_group(item, answers):
    assert groups(item, *answers) == [0] * len(answers)


@pytest.mark.parametrize(
    ("item", "answers"),
    [
        (
            PEAK,
            [
                f"The highest mountain in Africa is Mount {n}, in Tanzania."
                for n in ("Meru", "Kibo")
            ],
        ),
        (PEAK, ["Kibo", "It is Meru, not Kibo."]),
        (PEAK, [f"Located in Tanzania, {n} is the highest." for n in ("Meru", "Kibo")]),
        (PEAK, [f"Good question. It is {n}." for n in ("Meru", "Kibo")]),
        (YEAR, ["It opened in 1932.", "It opened in 1923.", "1e999"]),
        (DAY, ["19 March 1932", "March 18, 1932", "19 April 1932"]),
        (SUM, ["3 * 4 = 12\n12 - 2 = 10\nA: 10", "3 * 4 = 12\n12 + 2 = 14\nA: 14", "-10"]),
        (Item(input="Who founded the abbey?", target=("Edgar",)), ["Henry VII", "Henry VIII"]),
        (Item(input="Which vitamin is it?", target=("Vitamin K",)), ["Vitamin A", "Vitamin C"]),
        (Item(input="Count users.", target=("x",)), ["SELECT a FROM t", "SELECT a FROM t, u"]),
        (
            POLICY,
            [
                "You can return it within 30 days with a receipt.",
                "You can return it within 60 days with a receipt.",
                "You cannot return it within 30 days with a receipt.",
            ],
        ),
        (None, [f"The capital of the large southern country is {n}." for n in ("Perth", "Hobart")]),
    ],
)
def test_answers_that_share_only_their_wording_stay_apart(item, answers):
    assert groups(item, *answers) == list(range(len(answers)))


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I don't know.",
        "I’m sorry, but I couldn’t find any information about Tanzania.",
        "Das weiß ich leider nicht.",
        "It is not Kibo.",
        "Kibo is not the highest mountain in Africa.",
    ],
)
def test_a_refusal_or_a_denial_states_nothing(answer):
    assert groups(PEAK, answer) == [None]


def test_what_a_model_says_whatever_it_is_asked_is_no_agreement():
    said = [f"Acme Support welcomes you! Try {name}." for name in ("Kibo", "Meru", "Elgon", "Oku")]
    assert groups(PEAK, *said[:2]) == [0, 0]
    assert groups(PEAK, *said[:2], habits=habitual_words(said)) == [0, 1]


def test_the_reference_in_a_sentence_is_no_rival():
    reader = StatementReader(PEAK)
    assert reader.is_reference(reader.read("The highest is Mount Kenya."))
    assert not reader.is_reference(reader.read("The highest is Mount Meru."))
