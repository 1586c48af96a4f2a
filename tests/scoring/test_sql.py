import random
from itertools import permutations

import pytest

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.sql.syntax import extract_sql
from perf.sql_accuracy import answers, defog

SHOP = """
CREATE TABLE t (id INTEGER, name TEXT, points INTEGER, price REAL, note TEXT);
INSERT INTO t VALUES (1, 'ann', 30, 0.1, NULL), (2, 'bob', 20, 0.2, 'a;b'),
  (3, 'cy', 20, 1.231, ''), (4, 'di', 10, 1.234, NULL);
CREATE TABLE other (id INTEGER);
"""
BY_POINTS = "SELECT name FROM t ORDER BY points DESC"


def scored(reference, answer, script=SHOP, **arguments):
    scorer = build_scorer("sql", {"script": script, **arguments})
    return scorer.score(Item(input="?", target=reference), Response(text=answer))


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        ("SELECT id, name FROM t", "SELECT name AS x, id FROM t ORDER BY id DESC"),
        ("SELECT id, id, points FROM t", "SELECT id, points, id FROM t"),
        ("SELECT points FROM t", "SELECT points * 1.0 FROM t"),
        ("SELECT 0.3 FROM t LIMIT 1", "SELECT sum(price) FROM t WHERE id < 3"),
        ("SELECT id FROM t", "SELECT CAST(id AS TEXT) FROM t"),
        ("SELECT note, 1e999, x'00' FROM t", "SELECT x'00', note, 1e999 FROM t"),
        (BY_POINTS, BY_POINTS + ", id"),
        (BY_POINTS + " -- best first", BY_POINTS + ", id DESC"),
        (BY_POINTS + " LIMIT 2", BY_POINTS + ", id DESC LIMIT 2"),
        (BY_POINTS + " LIMIT 2", BY_POINTS + " LIMIT 3"),
        (BY_POINTS + " LIMIT 1, 1", "SELECT name FROM t WHERE id = 3"),
        (f"SELECT * FROM ({BY_POINTS})", "SELECT name FROM t ORDER BY points"),
        ("SELECT rank() OVER (ORDER BY id) FROM t", "SELECT 5 - id FROM t"),
        ("SELECT name FROM t WHERE name <> 'ORDER BY'", "SELECT name FROM t ORDER BY id DESC"),
        ("SELECT id FROM t UNION SELECT 0 ORDER BY 1", "SELECT id - 1 FROM t UNION SELECT 4"),
        ("SELECT id FROM t WHERE note = 'a;b'; SELECT name FROM t;", "SELECT name FROM t"),
        (("SELECT id FROM t", "```sql\nSELECT name FROM t\n```"), "SELECT name FROM t"),
    ],
)
def test_the_same_result_is_right(reference, answer):
    assert scored(reference, answer).value == 1


@pytest.mark.parametrize(
    ("reference", "answer", "reason"),
    [
        ("SELECT name FROM t", "SELECT * FROM t", "Columns: 5"),
        ("SELECT points FROM t", "SELECT DISTINCT points FROM t", "Rows: 3"),
        ("SELECT id > 1 FROM t", "SELECT id > 3 FROM t", "values"),
        ("SELECT note FROM t", "SELECT coalesce(note, '') FROM t", "values"),
        ("SELECT id, name FROM t", "SELECT 5 - id, name FROM t", "values"),
        ("SELECT name FROM t", "SELECT upper(name) FROM t", "values"),
        ("SELECT id FROM t", "SELECT '00' || id FROM t", "values"),
        ("SELECT price FROM t", "SELECT round(price, 2) FROM t", "values"),
        ("SELECT max(id) << 50 FROM t", "SELECT (max(id) << 50) + 1 FROM t", "values"),
        (BY_POINTS, "SELECT name FROM t ORDER BY points", "another order"),
        (BY_POINTS + " LIMIT 2", "SELECT name FROM t WHERE id IN (2, 3)", "another order"),
        (BY_POINTS + " LIMIT 2", BY_POINTS, "Rows: 4"),
        ("SELECT count(*) FROM t", "SELECT 4", "reads none"),
        ("SELECT id FROM t; SELECT id FROM other", "SELECT id FROM other", "Rows: 0"),
    ],
)
def test_another_result_is_wrong_and_says_how(reference, answer, reason):
    score = scored(reference, answer)
    assert (score.value, score.failure_mode) == (0, None)
    assert reason in score.details["reason"]


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_orders_that_a_sort_could_give_are_right(seed):
    draw = random.Random(seed)
    rows = [(draw.choice("abc"), draw.randint(1, 3)) for _ in range(5)]
    script = f"CREATE TABLE t (name, key); INSERT INTO t VALUES {str(rows)[1:-1]};"
    skip = draw.randint(0, 2)
    item = Item(input="?", target=f"SELECT name FROM t ORDER BY key LIMIT 3 OFFSET {skip}")
    orders = {
        "".join(name for name, _ in order)[skip : skip + 3]: None for order in permutations(rows)
    }
    fair = {
        "".join(name for name, _ in sorted(order, key=lambda row: row[1]))[skip : skip + 3]
        for order in permutations(rows)
    }
    scorer = build_scorer("sql", {"script": script})
    for order in orders:
        sql = " UNION ALL ".join(f"SELECT DISTINCT '{name}' FROM t" for name in order)
        assert scorer.score(item, Response(text=sql)).value == (order in fair), order


def test_a_tie_that_runs_far_past_the_limit_still_accepts_the_reference():
    script = """CREATE TABLE t AS WITH RECURSIVE n(i) AS
        (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) SELECT (i + 2500) % 5000 AS i FROM n"""
    reference = "SELECT i FROM t ORDER BY i < 0 LIMIT 2"
    assert scored(reference, reference, script).value == 1
    assert scored(reference, "SELECT i FROM t ORDER BY i DESC LIMIT 2", script).value == 1


def test_extra_columns_and_rounding_can_be_allowed():
    assert scored("SELECT name, id FROM t", "SELECT * FROM t", extra_columns=True).value == 1
    assert scored("SELECT name, id FROM t", "SELECT name FROM t", extra_columns=True).value == 0
    rounded = "SELECT round(price, 2) FROM t"
    assert scored("SELECT price FROM t", rounded, absolute_tolerance=0.005).value == 1
    backwards = "SELECT name, 5 - id FROM t"
    assert scored("SELECT name, id FROM t", backwards, absolute_tolerance=1).value == 0


@pytest.mark.parametrize("nothing", ["SELECT id FROM other", "SELECT sum(id) FROM other"])
def test_a_reference_that_returns_nothing_is_refused_unless_allowed(nothing):
    with pytest.raises(ScoringError, match="returns nothing"):
        scored(nothing, nothing)
    allowed = scored(nothing, nothing, allow_empty=True)
    assert allowed.value == 1
    assert "returns nothing" in allowed.details["reason"]
    assert scored(nothing, nothing.replace("other", "t WHERE 0"), allow_empty=True).value == 0


def test_a_failing_reference_is_an_objection_and_never_a_zero():
    scorer = build_scorer("sql", {"script": SHOP})
    item = Item(input="?", target="SELECT nmae FROM t")
    assert "no such column: nmae" in scorer.validate_item(item)
    with pytest.raises(ScoringError):
        scorer.score(item, Response(text=""))


@pytest.mark.parametrize(
    "answer",
    ["DROP TABLE t", "SELECT nmae FROM t", "SELECT id FROM t; SELECT name FROM t", "SELECT 'a"],
)
def test_sql_that_does_not_run_is_an_sql_error(answer):
    score = scored("SELECT id FROM t", answer)
    assert (score.value, score.failure_mode) == (0, "sql_error")


def test_an_answer_without_sql_is_unreadable():
    assert scored("SELECT id FROM t", "<think>SELECT id FROM t</think>With pleasure.").unreadable


@pytest.mark.parametrize("query", ["SELECT a\nFROM t", "with x as (\nSELECT 1)\n\nSELECT * FROM x"])
@pytest.mark.parametrize(
    "answer",
    [
        "{}",
        "```sql\n{}\n```",
        "```{}```",
        "```SQLite\r\n{}",
        "<sql>{}</sql>",
        "<answer>\n```sql\n{}\n```\n</answer>",
        "```sql\nSELECT 0\n```\nNo, rather:\n```\n{}\n```\nIt gives\n```\n3\n```",
        "Select the rows with `{}`, where `SELECT` picks.",
        "Use a SELECT with care:\n\n{}\n\nIt's that simple.",
        "**Answer:** {};\nSelect what you need.",
        "The query is {}.",
        "{}\nThis gives the rows.",
    ],
)
def test_the_query_is_found_in_fences_and_prose(answer, query):
    assert extract_sql(answer.format(query)).rstrip(";") == query


@pytest.mark.parametrize("unit", ["`", "```\n", "with a ", "SELECT \n", ":", "<sql>", "/*", "\n"])
def test_a_huge_answer_is_read_without_a_hang(unit):
    assert scored("SELECT id FROM t", "SELECT x" + unit * 20_000 + "x").value == 0


@pytest.mark.realdata
def test_defog_references_are_right_and_swapped_ones_are_not(real_data):
    folder = real_data / "datasets/defog_sql"
    scorer = build_scorer("sql", {"database": ".", "database_column": "db"}, folder)
    *right, swapped = (
        [scorer.score(item, Response(text=text)).value for item, text in pairs]
        for pairs in answers(defog(folder)).values()
    )
    assert len(right[0]) == 130
    assert all(map(all, right))
    assert sum(swapped) / len(swapped) < 0.01
