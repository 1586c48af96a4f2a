from fractions import Fraction
from itertools import product
from pathlib import Path
from random import Random

import pytest

from benchledger.authoring.ground_truth import Programme, Query, TruthError, Variable, evaluate

SHOP = """CREATE TABLE sales (region TEXT, amount REAL);
INSERT INTO sales VALUES ('north', 0.1), ('north', 0.2), ('south', 5);"""


def solved(objective, *constraints, goal="max", report="objective", **kind):
    variables = [Variable(name=name, **kind) for name in "xy"]
    given = {"objective": objective, "constraints": constraints, "report": report}
    return evaluate(Programme(variables=variables, goal=goal, **given))


def test_a_vertex_is_exact():
    limits = "2 * x + y <= 4", "x + 2 * y <= 4"
    assert solved("x + y", *limits).value == Fraction(8, 3)
    assert solved("x + y", *limits, report="3 * x").text == "4"


def test_equalities_chains_and_negative_values():
    found = solved("x + 10", "-3 <= y <= 5", "x / 2 = y", goal="min", may_be_negative=True)
    assert found.text == "4"


@pytest.mark.parametrize("seed", range(8))
def test_integer_programmes_agree_with_enumeration(seed):
    p, q, a, b, c, d = Random(seed).choices(range(1, 12), k=6)
    points = product(range(41), repeat=2)
    best = max(p * x + q * y for x, y in points if a * x + b * y <= 40 and c * x + d * y <= 37)
    limits = f"{a} * x + y * {b} <= 40", f"37 >= {c} * x + {d} * y"
    assert solved(f"{p} * x + {q} * y", *limits, integer=True).value == best


def test_a_tie_is_refused_only_if_it_changes_the_answer():
    assert solved("x + y", "x + y <= 4").text == "4"
    with pytest.raises(TruthError, match="not unique"):
        solved("x + y", "x + y <= 4", report="x")


@pytest.mark.parametrize(
    ("objective", "constraint", "why"),
    [
        ("x", "x <= -1", "infeasible"),
        ("x", "y <= 1", "unbounded"),
        ("x * y", "x <= 1", "not linear"),
        ("x.real", "x <= 1", "not linear"),
        ("x", "x < 1", "must compare"),
        ("x", "x <= z", "z is not defined"),
        ("x", "x <= 10 ** 400", "too large"),
    ],
)
def test_a_programme_without_one_answer_is_refused(objective, constraint, why):
    with pytest.raises(TruthError, match=why):
        solved(objective, constraint)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT sum(amount) FROM sales WHERE region = 'north'", "0.3"),
        ("SELECT region FROM sales ORDER BY amount DESC LIMIT 1", "south"),
    ],
)
def test_a_query_gives_its_one_value(query, expected):
    assert evaluate(Query(setup=SHOP, query=query)).text == expected


@pytest.mark.parametrize(
    ("setup", "query", "why"),
    [
        (SHOP, "DELETE FROM sales", "only read"),
        (SHOP, "ATTACH 'made.db' AS other", "only read"),
        ("ATTACH '{file}' AS other; CREATE TABLE other.t (a);", "SELECT 1", "SQL fails"),
        (SHOP + "VACUUM INTO '{file}';", "SELECT 1", "SQL fails"),
        (SHOP, "SELECT amount FROM sales", "one value, not 3 rows"),
        (SHOP, "SELECT max(amount) FROM sales WHERE 0", "NULL"),
        (SHOP, "SELECT random()", "SQL fails"),
        (SHOP, "SELECT date('now')", "reads the clock"),
        (
            SHOP,
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
            "it took",
        ),
    ],
)
def test_sql_only_reads_ends_and_gives_one_lasting_value(setup, query, why):
    file = Path("made.db").absolute()
    with pytest.raises(TruthError, match=why):
        evaluate(Query(setup=setup, query=query), {"file": str(file)})
    assert not file.exists()
    assert evaluate(Query(setup=SHOP, query="SELECT count(*) FROM sales")).text == "3"
