"""What an answer adds to the metrics of a whole run, whatever stands around its scorer."""

import pytest

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.domain.responses import FILTERED, Response
from benchledger.llm.event_loop import wait_for
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.registry import build_scorer, load_scorer
from benchledger.scoring.run_metrics import run_metrics

LABEL = {"name": "label", "labels": ["billing", "refund", "spam"]}
ITEM = Item(id="a", input="q", target="refund")
WITHHELD = Response(text="refund", finish_reason=FILTERED)


def spec_of(*scorers):
    return build_scorer("several", {"scorers": list(scorers)}).spec


@pytest.mark.parametrize("scorers", [(LABEL, "chrf"), ("chrf", LABEL)])
def test_a_withheld_answer_counts_as_an_empty_one(scorers):
    scorer = load_scorer(spec_of(*scorers))
    empty = scorer.score(ITEM, Response(text="")).statistics
    assert (empty["macro_f1"], empty["corpus_chrf"][:3]) == (["refund", None], [0, 6, 0])
    assert scorer.score(ITEM, WITHHELD).statistics == empty
    assert wait_for(scorer.grade(ITEM, WITHHELD, None)).statistics == empty


def test_a_broken_constraint_leaves_the_given_class_as_it_is():
    item = Item(input="q", target="refund", constraints={"max_words": 1})
    score = load_scorer(spec_of(LABEL)).score(item, Response(text="It is a refund."))
    assert (score.value, score.statistics) == (0, {"macro_f1": ["refund", "refund"]})


@pytest.mark.parametrize("response", [WITHHELD, Response(text="spam")])
def test_an_unanswerable_item_has_no_class(response):
    item = Item(input="q", target=UNANSWERABLE)
    assert load_scorer(spec_of(LABEL)).score(item, response).statistics == {}


@pytest.mark.parametrize(("said", "expected"), [("Refund", "refund"), ("spam", "billing")])
def test_of_several_targets_the_given_one_is_expected_or_else_the_first_by_name(said, expected):
    item = Item(input="q", target=["refund", "Billing"])
    statistics = load_scorer(spec_of(LABEL)).score(item, Response(text=said)).statistics
    assert statistics == {"macro_f1": [expected, said.lower()]}


def test_under_per_item_a_metric_covers_the_items_of_its_scorer():
    spec = PerItem.spec_of({"a": spec_of(LABEL), "b": spec_of("exact")})
    scorer, other = load_scorer(spec), ITEM.model_copy(update={"id": "b"})
    assert list(run_metrics(spec)) == list(scorer.metrics([ITEM, other])) == ["macro_f1"]
    assert scorer.score(ITEM, WITHHELD).statistics == {"macro_f1": ["refund", None]}
    assert scorer.score(other, WITHHELD).statistics == {}


def test_another_tools_scorer_has_none():
    assert run_metrics(ScorerSpec(name="inspect/label", revision=1)) == {}
