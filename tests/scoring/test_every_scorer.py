import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchledger import plugins
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.base import LONGEST_EXTRACT, RuleScorer
from benchledger.scoring.registry import build_scorer, scorer_class

ANSWERS = {
    "exact": ("Paris", "Rome"),
    "contains": ("Paris", "Rome"),
    "numeric": ("18", "20"),
    "quantities": ("18", "20"),
    "choice": ("B", "C"),
    "regex": ("Paris", "Rome"),
    "short_answer": ("Paris", "Rome"),
    "yes_no": ("Yes", "No"),
    "label": ("refund", "invoice"),
    "math": ("18", "20"),
    "json": ('{"city": "Paris"}', '{"city": "Rome"}'),
    "tool_call": ('{"name": "fly", "arguments": {}}', '{"name": "drive", "arguments": {}}'),
}
PIECES = [
    *"0179 \n.,-/^e%$(){}=*:²½πİſ٣ABIa",
    *("\\boxed{", "\\frac{", "Answer:", "####", " or ", " million", "one ", "<think>", "</think>"),
]

# A program is not its own target, and overlap earns partial credit, so these have their own tests.
# So has `none`, which finds nothing right or wrong.
APART = ("code", "bleu", "chrf", "rouge_l", "none")
RULES = [
    name
    for name in plugins.built_in("scorers")
    if issubclass(scorer_class(name), RuleScorer) and name not in APART
]

pytestmark = pytest.mark.parametrize("name", RULES)


@pytest.mark.parametrize(
    "form",
    ["<think>{0}</think>{1}", "{0}</think>{1}", "{1}<think>{0}", "<THINKING>{0}</THINKING>{1}"],
)
def test_thinking_is_not_the_answer(score, name, form):
    thought, said = ANSWERS[name]
    assert score(name, form.format(thought, said), thought).value == 0
    assert score(name, form.format(thought, said), said).value == 1


@pytest.mark.parametrize("answer", ["", " \n", "<think>18 B Paris"])
def test_a_blank_answer_is_unreadable(score, name, answer):
    result = score(name, answer, [ANSWERS[name][0], "", ".*"])
    assert (result.value, result.unreadable) == (0, True)


def test_any_target_is_accepted(score, name):
    assert [score(name, answer, ANSWERS[name]).value for answer in ANSWERS[name]] == [1, 1]


@pytest.mark.parametrize("target", [(), " "])
def test_objects_to_an_item_without_a_target(name, target):
    assert "no target" in build_scorer(name).validate_item(Item(input="q", target=target))


def test_the_reference_gets_full_marks(score, name):
    item = Item(input="q", target=ANSWERS[name])
    scorer = build_scorer(name)
    assert scorer.validate_item(item) is None
    reference = scorer.reference(item)
    response = Response(text=reference) if isinstance(reference, str) else reference
    assert scorer.score(item, response).value == 1


@pytest.mark.parametrize("piece", ["9", "1e999999 ", "\\boxed{", "\u0301\u0316"])
def test_a_huge_answer_is_wrong_and_its_extract_short(score, name, piece):
    result = score(name, piece * (200_000 // len(piece)), ANSWERS[name][0])
    assert result.value == 0
    assert len(result.extracted or "") <= LONGEST_EXTRACT


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gets_a_score(score, name, answer):
    result = score(name, answer, ANSWERS[name][0])
    assert (result.value, result.unreadable) in {(1, False), (0, False), (0, True)}
