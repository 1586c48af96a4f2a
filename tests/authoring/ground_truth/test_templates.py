import re
from decimal import ROUND_HALF_UP, Decimal

import pytest

from benchledger.authoring.ground_truth import Template, TruthError, evaluate, instances, templates


def span(name, low, high, step=None):
    return {"name": name, "low": low, "high": high, "step": step}


def template(question="What is {a} times {b}?", formula="a * b", **more):
    given = {
        "parameters": [span("a", 2, 99), span("b", 2, 99)],
        "computation": {"kind": "expression", "formula": formula},
    }
    return Template.model_validate({"question": question} | given | more)


def numbers(text):
    return [Decimal(each) for each in re.findall(r"-?\d+(?:\.\d+)?", text)]


def test_answers_follow_from_the_text_alone():
    made = template(
        "Invest {sum} at {rate}% for {years} years. How much is there, in cents?",
        "round(sum * (1 + rate / 100) ** years, 2)",
        parameters=[span("sum", 100, 9000, 50), span("rate", 0.5, 9.5), span("years", 2, 6)],
        reasoning="It grows to {answer}.",
    )
    found = instances(made, 1, 50)
    assert len({each.question for each in found}) == 50
    for each in found:
        amount, rate, years = numbers(each.question)
        grown = (amount * (1 + rate / 100) ** years).quantize(Decimal("0.01"), ROUND_HALF_UP)
        assert (Decimal(each.answer), amount % 50, each.exact) == (grown, 0, True)
        assert each.reasoning == f"It grows to {each.answer}."


def test_a_programme_agrees_with_enumeration():
    computation = {
        "kind": "programme",
        "variables": [{"name": name, "integer": True} for name in "xy"],
        "goal": "max",
        "objective": "a * x + b * y",
        "constraints": ["3 * x + 5 * y <= 22"],
    }
    found = instances(template("Profits are {a} and {b}.", computation=computation), 1, 5)
    profits = [numbers(each.question) for each in found]
    best = [max(a * x + b * ((22 - 3 * x) // 5) for x in range(8)) for a, b in profits]
    assert [Decimal(each.answer) for each in found] == best != []


def test_values_stay_values_in_sql():
    computation = {
        "kind": "sql",
        "setup": "CREATE TABLE t (name, n); INSERT INTO t VALUES ('{who}', {a}), ('x', 1);",
        "query": "SELECT n-{b} FROM t WHERE name = '{who}'",
    }
    parameters = [span("a", 1, 9), span("b", -9, -1), {"name": "who", "choices": ["O'Neil", "{a}"]}]
    made = template("{who}: {a} less {b}?", parameters=parameters, computation=computation)
    found = instances(made, 1, 12)
    assert {each.question.split(":")[0] for each in found} == {"O'Neil", "{a}"}
    for each in found:
        a, b = numbers(each.question)
        assert Decimal(each.answer) == a - b


def test_a_seed_fixes_the_items_and_a_larger_count_adds_to_them():
    assert instances(template(), 1, 20)[:5] == instances(template(), 1, 5)
    assert instances(template(), 1, 5) != instances(template(), 2, 5)


def test_conditions_hold_and_a_small_template_gives_all_it_has():
    made = template(parameters=[span("a", 1, 3), span("b", 1, 3)], conditions=["a > b"])
    assert sorted(each.answer for each in instances(made, 1, 100)) == ["2", "3", "6"]


def test_a_hidden_value_may_be_what_is_asked_for():
    made = template("Solve {a} x = {c}.", "b", derived=[{"name": "c", "formula": "a * b"}])
    [found] = instances(made, 1, 1)
    a, c = numbers(found.question)
    assert a * Decimal(found.answer) == c


def test_latex_braces_are_left_alone():
    [found] = instances(template(r"Find {a} \text{kg} times {b}, as x^{n}."), 1, 1)
    assert re.fullmatch(r"Find \d+ \\text\{kg\} times \d+, as x\^\{n\}\.", found.question)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"question": "What is {a} times it?"}, "depends on b"),
        ({"question": "{a} {b} {c}"}, "no parameter"),
        ({"question": "{a} {b} {a.__class__}"}, "only a name"),
        ({"question": "{a} {b} is {answer}"}, "no parameter"),
        ({"conditions": ["a < 0"]}, "does not hold"),
        ({"formula": "a / (b - b)"}, "divides by zero"),
        ({"parameters": [span("a", 9, 1), span("b", 1, 2)]}, "not above its high"),
        ({"parameters": [span("a", 1, 2)] * 2}, "is taken"),
        ({"question": "{c}", "derived": [{"name": "c", "formula": "a + b"}]}, "different answers"),
    ],
)
def test_a_faulty_template_is_refused_with_what_to_mend(changes, why):
    with pytest.raises(TruthError, match=why):
        instances(template(**changes), 1, 100)


def test_an_underspecified_template_is_refused_even_for_one_item():
    made = template(
        "Two numbers add up to {c}. Their product?", derived=[{"name": "c", "formula": "a + b"}]
    )
    with pytest.raises(TruthError, match="different answers"):
        instances(made, 1, 1)


def test_values_that_were_drawn_before_are_not_computed_again(monkeypatch):
    computed = []
    monkeypatch.setattr(templates, "evaluate", lambda *a: computed.append(a) or evaluate(*a))
    found = instances(template(parameters=[span("a", 2, 3), span("b", 5, 5)]), 0, 3)
    assert len(found) == len(computed) == 2


def test_a_slow_template_gives_what_it_has_when_the_time_is_out(monkeypatch):
    monkeypatch.setattr(templates, "_SECONDS", -1)
    assert len(instances(template(), 0, 1000)) == 1


def test_values_cannot_blow_up_a_text():
    long = [{"name": "a", "choices": ["x" * 5000]}]
    with pytest.raises(TruthError, match="fill in more than 200,000 characters"):
        instances(template("{a}" * 5000, "1", parameters=long), 0, 1)


def test_a_simulation_can_have_a_value_for_each_trader_in_each_period():
    steps = [{"name": f"cash{n + 1}", "formula": f"cash{n} + b"} for n in range(120)]
    parameters = [span("cash0", 2, 99), span("b", 2, 99)]
    made = template("Add {b} to {cash0}, daily.", "cash120", parameters=parameters, derived=steps)
    (found,) = instances(made, 1, 1)
    income, start = numbers(found.question)
    assert Decimal(found.answer) == start + 120 * income
