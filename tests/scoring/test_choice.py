import pytest

from benchledger.domain.items import Item, Message
from benchledger.scoring.registry import build_scorer

CAPITALS = "Capital of France?\nA. Rome\nB. Paris\nC. New York\nD. York"


@pytest.mark.parametrize("question", ["Pick one.", CAPITALS])
@pytest.mark.parametrize(
    "answer",
    [
        *("B", "b", "(B)", "**B**", "B.", "[b]", "B) Paris", "B. Paris", "b. Paris", "Option B"),
        "Answer: b",
        "**Answer:** (B) Paris",
        "Answer:\n\nB",
        "The answer is B because A is in Italy.",
        "The answer is B, and A is in Italy.",
        "The answer is B. A city on the Seine.",
        "The answer is a city on the Seine, so B.",
        "The correct option is B. Option C lies in America.",
        "Answer: B. Paris, unlike C or D",
        r"\boxed{B}",
        r"$\boxed{\text{(B)}}$",
        "I think B",
        "I would choose B over C.",
        "A good guess is B.",
        "A is wrong, so B.",
        "A is tempting, but B is correct.",
        "B, not C",
        "B\n\nA is in Italy and C is in America.",
        "B. Paris\n\nA. Rome is in Italy.\nC. New York is in America.",
        "A. Rome: no\nB. Paris: yes\nC. New York: no\n\nSo B",
        "Answer: A\nNo, wait.\nAnswer: B",
        "答案是B",
    ],
)
def test_reads_the_letter_as_models_write_it(score, answer, question):
    result = score("choice", answer, "B", question)
    assert (result.value, result.extracted) == (1, "B")
    assert score("choice", answer, "A", question).value == 0


@pytest.mark.parametrize(
    "answer", ["A", "Answer: a", "The answer is A because B is far.", "A. Rome"]
)
def test_the_letter_a_can_be_chosen(score, answer):
    assert score("choice", answer, "A").value == 1


@pytest.mark.parametrize(
    "answer",
    [
        "A city in France.",
        "I do not know.",
        "I'm not sure.",
        "The answer is a mystery.",
        "Answer: I cannot say",
        "A or B",
        "Answer: A, B",
        "The answer is either (A) or (B).",
        "The answer is B or maybe C",
        "It is A or B.",
        "It is not B.",
        "A. Rome\nB. Paris\nC. New York",
        "Washington, D.C.",
        "Z",
    ],
)
def test_articles_pronouns_and_hedges_are_unreadable(score, answer):
    result = score("choice", answer, ["A", "B", "C", "I"])
    assert (result.value, result.unreadable) == (0, True)


@pytest.mark.parametrize(
    ("answer", "letter"),
    [
        ("paris.", "B"),
        ("The answer is Paris", "B"),
        ("It is Paris, not Rome.", "B"),
        ("Surely New York.", "C"),
        ("Paris or Rome", None),
    ],
)
def test_an_options_words_count_as_its_letter(score, answer, letter):
    assert score("choice", answer, "B", CAPITALS).extracted == letter


@pytest.mark.parametrize("answer", ["Vitamin C", "The answer is vitamin C.", "It is vitamin C."])
def test_a_letter_inside_an_options_words_is_not_a_choice(score, answer):
    question = "Which?\n(A) Vitamin C\n(B) Vitamin A\n(C) Iron"
    assert score("choice", answer, "A", question).value == 1


def test_the_options_are_those_of_the_last_question(score):
    assert score("choice", "Paris", "B", f"Example\nA. Paris\nB. Oslo\n\n{CAPITALS}").value == 1
    assert score("choice", "Paris", "B", (Message(role="user", content=CAPITALS),)).value == 1


@pytest.mark.parametrize("target", ["b", "(B)", "Paris", "B. Paris"])
def test_a_target_names_an_option_by_letter_or_words(score, target):
    assert score("choice", "B", target, CAPITALS).value == 1


@pytest.mark.parametrize("target", ["E", "Oslo", "1"])
def test_objects_to_a_target_that_is_no_option(target):
    assert target in build_scorer("choice").validate_item(Item(input=CAPITALS, target=target))
