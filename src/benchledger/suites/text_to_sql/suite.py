"""Assembles the `text_to_sql` suite from questions that its database answers in exactly one way.

The scorer's settings hold the database's script, so a stored version needs no file.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial, wraps
from pathlib import Path
from random import Random

from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.scoring.sql.comparison import difference, run_reference
from benchledger.scoring.sql.sandbox import QueryResult
from benchledger.scoring.sql.scorer import Sql, SqlSettings, open_databases
from benchledger.scoring.sql.syntax import outer_ordering
from benchledger.suites.sampling import Draw, Level, Suite, Template, draw_items
from benchledger.suites.text_to_sql import questions
from benchledger.suites.text_to_sql.business import SCHEMA, business_script
from benchledger.suites.text_to_sql.questions import Question, QuestionValues

PROMPT = """\
{{ input }}

Answer with one SQLite query in a ```sql block. Return only the columns that are asked for, and \
do not round. A period includes its first and last day. If the database does not hold the \
information, write no query, and reply "ANSWER: cannot be determined"."""

QuestionTemplate = Callable[[QuestionValues, Level], Question]

CATEGORIES: dict[str, tuple[QuestionTemplate, ...]] = {
    "filters": (questions.order_search, questions.deliveries),
    "joins": (questions.buyers, questions.staff),
    "aggregates": (questions.sales, questions.order_counts),
    "windows": (questions.ranks, questions.sequences),
}

# By category: what the database lacks, and a question that needs it.
_LACKING = {
    "filters": (
        ("payment methods", "Which orders placed {period} were paid by card? Return their ids."),
        ("damage", "Which orders shipped {period} arrived damaged? Return their ids."),
    ),
    "joins": (
        (
            "suppliers",
            "Which suppliers made the {category} products ordered {period}? Return each name once.",
        ),
        (
            "carriers",
            "Which carriers delivered the orders placed {period} by customers in the {region} "
            "region? Return each name once.",
        ),
    ),
    "aggregates": (
        (
            "what products cost the business",
            "What did the business pay its suppliers for the {category} products in the orders "
            "placed {period}? Return one number.",
        ),
        (
            "ratings",
            "For each region, what is the average star rating that customers gave to the orders "
            "placed {period}? Return the region and the average.",
        ),
    ),
    "windows": (
        (
            "working hours",
            "Rank the employees by the hours that they worked {period}, with rank 1 for the most. "
            "Return the name and the rank.",
        ),
        (
            "advertising",
            "What was spent on advertising {category} products {period}? Return each month as "
            "YYYY-MM and the running total up to its end, earliest month first.",
        ),
    ),
}
_UNANSWERABLE_SHARE = 0.05
_TOLERANCE = 0.005  # So that rounding to cents does no harm.
_TRIES = 200

_Execute = Callable[[str], QueryResult]


def generate(draw: Draw) -> Suite:
    script = business_script(draw.seed)
    # Only our own SQL runs here, so it needs no sandbox.
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"{script} CREATE INDEX by_order ON order_lines (order_id);")
        execute = partial(_execute, connection)
        templates = {
            category: [_template(ask, category, execute) for ask in question_templates]
            for category, question_templates in CATEGORIES.items()
        }
        items = draw_items("text_to_sql", templates, draw)
    settings = SqlSettings(script=script, absolute_tolerance=_TOLERANCE)
    scorer = Sql(settings, open_databases(settings, Path()))
    return Suite(items, scorer.spec, PROMPT)


def _template(ask: QuestionTemplate, category: str, execute: _Execute) -> Template:
    @wraps(ask)
    def template(random: Random, level: Level) -> Item | None:
        if random.random() < _UNANSWERABLE_SHARE:
            return _unanswerable(random, category)
        # Tried again here, or each rejection would be another chance of an unanswerable item.
        questions = (ask(QuestionValues.drawn(random), level) for _ in range(_TRIES))
        found = next(
            (question for question in questions if _is_discriminating(question, execute)), None
        )
        if found is None:
            return None
        return Item(
            input=found.text, context=SCHEMA, target=(found.sql,), reasoning=found.reasoning
        )

    return template


def _unanswerable(random: Random, category: str) -> Item:
    lacking, text = random.choice(_LACKING[category])
    values = QuestionValues.drawn(random)
    return Item(
        input=text.format(period=values.period, region=values.region, category=values.category),
        context=SCHEMA,
        target=(UNANSWERABLE,),
        reasoning=f"No table records {lacking}.",
    )


def _is_discriminating(question: Question, execute: _Execute) -> bool:
    """Whether the question's result tells a right query from the plausible wrong ones.

    The result must not be empty or have a tie in its order. Each mistake must change it, and no
    other fair reading may.
    """
    expected = run_reference(question.sql, execute)
    rows = expected.result.rows
    is_sorted = outer_ordering(question.sql) is not None
    if expected.is_empty or (
        is_sorted and sum(len(t.rows) == 1 for t in expected.ties) < len(rows)
    ):
        return False

    def differs(change: tuple[str, str]) -> bool:
        return difference(expected, execute(question.sql.replace(*change)), _TOLERANCE) is not None

    return all(map(differs, question.mistakes)) and not any(map(differs, question.same))


def _execute(connection: sqlite3.Connection, sql: str) -> QueryResult:
    cursor = connection.execute(sql)
    return QueryResult(tuple(column[0] for column in cursor.description), cursor.fetchall())
