import numpy as np
import pytest

from benchledger.analysis import Claim
from benchledger.analysis.findings import find_facts
from benchledger.analysis.narrative import ClaimChecker
from benchledger.analysis.report import Fact, Figure
from perf.analysis_accuracy import KINDS, World, simulated


def fact(id_, kind, figures, text="", **more):
    owner = {"model": more.get("models", [None])[0], "category": more.get("categories", [None])[0]}
    made = [f if isinstance(f, Figure) else Figure(value=f[0], role=f[1], **owner) for f in figures]
    return Fact(id=id_, kind=kind, benchmark="support", text=text, figures=made, **more)


def scored(value):
    return [(value, "measured"), (value - 0.05, "bound"), (value + 0.04, "bound")]


def lean(id_, category, value, expected, direction):
    figures = [(value, "measured"), (expected, "expected")]
    return fact(id_, "bias", figures, models=["gpt-4"], categories=[category], direction=direction)


SIZE = Figure(value=40, unit="items", category="refunds")
UNSOLVED = [Figure(value=12, unit="items"), Figure(value=0.06)]
CHECKER = ClaimChecker(
    [
        fact("F1", "overview", [*scored(0.613), Figure(value=200, unit="items")]),
        fact("F2", "score", scored(0.792), models=["gpt-4"]),
        fact("F3", "score", scored(0.434), models=["gpt-4-mini"]),
        fact("F4", "uneven", [*scored(0.31), SIZE], categories=["refunds"], direction="lower"),
        fact("F5", "category", scored(0.66), categories=["order_status"]),
        lean("F6", "refunds", 0.2, 0.55, "lower"),
        lean("F7", "order_status", 0.98, 0.85, "higher"),
        fact("F8", "impossible", UNSOLVED, "Nobody solves `q-17`, `q-90`.", items=["q-17", "q-90"]),
    ]
)


def problem(facts, text, **options):
    return CHECKER.problem(Claim(text=text, facts=facts.split()), **options)


@pytest.mark.parametrize(
    ("facts", "text"),
    [
        ("F2", "`gpt-4` scores 79.2% (95% interval 74.2% to 83.2%)."),
        ("F2", "GPT-4 reaches about 79 percent (F2)."),
        ("F2", "gpt-4 has an accuracy of 0.79, between 74.2% and 83.2%."),
        ("F2", "`gpt-4` scores 79.2% (interval 74.2%–83.2%)."),
        ("F2 F3", "`gpt-4` scores 79.2%, while `gpt-4-mini` scores 43.4%."),
        ("F2 F3", "`gpt-4` (79.2%) clearly outperforms `gpt-4-mini` (43.4%)."),
        ("F2 F3", "`gpt-4-mini` is weaker than `gpt-4`."),
        ("F2", "The best model is `gpt-4`."),
        ("F1 F4", "The 40 items of `refunds` score 31.0%, below the overall 61.3%."),
        ("F4", "The hardest category is “refunds”."),
        ("F4 F5", "Order status is easier than refunds."),
        ("F6", "`gpt-4` scores 20.0% in `refunds` instead of the expected 55.0%."),
        ("F6", "In `refunds`, `gpt-4` gets 20%, against 55% expected."),
        ("F6 F7", "`refunds` is biased against `gpt-4`, but `order_status` favours it."),
        ("F8", "No model solves twelve items (6.0%), such as `q-17`."),
    ],
)
def test_true_claims_stand(facts, text):
    assert problem(facts, text) is None


FIGURE, NAME, WAY = "a figure in it", "it names", "the other way"


@pytest.mark.parametrize(
    ("facts", "text", "reason"),
    [
        ("", "All is well.", "cites no fact"),
        ("F99", "All is well.", "does not exist"),
        ("F2", "`gpt-4` scores 81.5%.", FIGURE),
        ("F2", "`gpt-4` scores ８１.５％.", FIGURE),
        ("F2", "`gpt-4` scores -79.2%.", FIGURE),
        ("F2", "`gpt-4` scores 79.9%.", FIGURE),
        ("F2", "`gpt-4` scores ninety percent.", "cannot be checked"),
        ("F2", "`gpt-4` answered a billion questions.", "cannot be checked"),
        ("F2 F3", "`gpt-4` gets twice the score of `gpt-4-mini`.", "cannot be checked"),
        ("F2 F3", "`gpt-4` leads by 35.8 points.", FIGURE),
        ("F2 F3", "`gpt-4-mini` scores 79.2%.", FIGURE),
        ("F2 F3", "`gpt-4` scores 43.4%, and `gpt-4-mini` 79.2%.", FIGURE),
        ("F2 F3", "`gpt-4` and `gpt-4-mini` score 79.2%.", FIGURE),
        ("F2 F4", "`gpt-4` scores 79.2% in `refunds`.", FIGURE),
        ("F2 F6", "`gpt-4` scores 20.0% overall.", FIGURE),
        ("F1 F4", "`refunds` has 200 items.", FIGURE),
        ("F4", "`refunds` scores 40%.", FIGURE),
        ("F4", "`refunds` defeats 40 models.", FIGURE),
        ("F2", "`gpt-4` scores 83.2% (interval 74.2% to 83.2%).", FIGURE),
        ("F2", "`gpt-4` fails on 79.2% of the items.", FIGURE),
        ("F2", "`gpt-4` has an error rate of 79.2%.", FIGURE),
        ("F6", "`gpt-4` scores 55.0% in `refunds` instead of the expected 20.0%.", FIGURE),
        ("F1 F8", "The mean score is 6.0%.", FIGURE),
        ("F2", "`gpt-4-mini` does well.", "not about the model gpt-4-mini"),
        ("F2", "gpt-5 would do well.", NAME),
        ("F8", "Nobody solves q-18.", NAME),
        ("F8", "Nobody solves item 7.", FIGURE),
        ("F4", "`shipping` is hard.", NAME),
        ("F4", "Models struggle with 'shipping'.", NAME),
        ("F4", "The shipping category is hard.", NAME),
        ("F4", "`refunds` is easy.", WAY),
        ("F2 F3", "`gpt-4-mini` outperforms `gpt-4`.", WAY),
        ("F3", "`gpt-4-mini` is the best.", WAY),
        ("F5", "`order_status` is the hardest.", WAY),
        ("F6 F7", "`refunds` favours `gpt-4`.", WAY),
        ("F2", "The benchmark is biased towards `gpt-4`.", "no bias"),
    ],
)
def test_unsupported_claims_fail_for_their_reason(facts, text, reason):
    assert reason in (problem(facts, text) or "it stands")


def test_a_proposal_may_ask_for_the_opposite_but_invents_no_figure():
    assert problem("F4", "Make `refunds` easier.", proposal=True) is None
    assert FIGURE in problem("F4", "Raise `refunds` from its 12%.", proposal=True)


@pytest.mark.parametrize("planted", KINDS)
def test_each_fact_supports_its_own_text_and_not_another_figure(planted):
    table = simulated(World(planted=planted, effect=3), np.random.default_rng(1))
    table.causes["refusal"] = [("m0", "i0"), ("m0", "i5"), ("m1", "i10")]
    table.unscored["m2"] = 7
    facts = [f.model_copy(update={"id": f"F{n}"}) for n, f in enumerate(find_facts(table))]
    assert planted in {each.kind for each in facts}
    checker = ClaimChecker(facts)
    for each in facts:
        assert checker.problem(Claim(text=each.text, facts=[each.id])) is None, each.text
        first = each.figures[0]
        other = first.model_copy(update={"value": first.value + 0.003 + (first.unit != "share")})
        changed = f" {each.text}".replace(f" {first}", f" {other}").replace(
            f"({first}", f"({other}"
        )
        assert checker.problem(Claim(text=changed, facts=[each.id])), changed
