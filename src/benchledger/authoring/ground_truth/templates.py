"""Evaluates a computation, and draws items from a template by filling it with random values."""

import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from random import Random
from time import monotonic
from typing import NamedTuple

from benchledger.authoring.ground_truth.forms import (
    Computation,
    Expression,
    Parameter,
    Query,
    Template,
    TooSlowError,
    TruthError,
)
from benchledger.authoring.ground_truth.formulas import (
    Value,
    calculate,
    fill_placeholders,
    is_exact,
    names_in,
    parse,
    placeholders,
    to_fraction,
    value_text,
)
from benchledger.scoring.sql.sandbox import QueryError, read_only_query

_LONGEST_ANSWER = 1000
_CLOCK = re.compile(
    r"""[(,]\s*['"]now['"]\s*[,)]|\bcurrent_(?:date|time|timestamp)\b"""
    r"|\b(?:date|time|datetime|julianday|unixepoch)\s*\(\s*\)",
    re.IGNORECASE,
)

_MOST_IDLE_DRAWS = 500
_FAILURES_IN_A_ROW = 25
_TRIAL_DRAWS = 100
_SECONDS = 20
"""After this long, a slow template gives the instances that it has so far."""
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,12})?")
_RESERVED = ("answer", "setup", "objective")
# Braces of LaTeX, as in \text{kg} or x^{n}, need not name a value.
_LATEX = re.compile(r"(\\[A-Za-z]+|[_^])(\{[^{}]*\})+")


class GroundTruth(NamedTuple):
    """The result of a computation."""

    text: str
    """The result as an item's target. True and false are written as yes and no."""
    value: Value
    exact: bool
    """False if the text is rounded, as for 1/3: then the question should say how to round."""


def evaluate(computation: Computation, values: Mapping[str, Value] | None = None) -> GroundTruth:
    """Computes the answer, or raises `TruthError`. `values` are a template's drawn values."""
    values = values or {}
    if isinstance(computation, Expression):
        value = calculate(computation.formula, values)
    elif isinstance(computation, Query):
        value = _run_query(computation, values)
    else:
        from benchledger.authoring.ground_truth.programmes import solve

        value = solve(computation, values)
    if not 0 < len(text := value_text(value).strip()) <= _LONGEST_ANSWER:
        raise TruthError(f"the answer must have 1 to {_LONGEST_ANSWER:,} characters")
    return GroundTruth(text, value, is_exact(value))


def fill_sql(text: str, values: Mapping[str, Value]) -> str:
    """Fills the placeholders in SQL, escaping the quotes in each value."""
    # After a minus, a negative number would begin a comment.
    return fill_placeholders(text, values, lambda v: " " * v.startswith("-") + v.replace("'", "''"))


def _run_query(query: Query, values: Mapping[str, Value]) -> Value:
    """Runs a query in the SQL sandbox, and returns the single value that it must give."""
    setup, sql = fill_sql(query.setup, values), fill_sql(query.query, values)
    if _CLOCK.search(setup) or _CLOCK.search(sql):
        raise TruthError("the SQL reads the clock, so its answer would not last: state a date")
    try:
        result = read_only_query(setup, sql)
    except QueryError as error:
        slow = str(error).startswith(("it took", "it needs more", "it returns more"))
        raise (TooSlowError if slow else TruthError)(f"the SQL fails: {error}") from None
    if len(result.rows) != 1 or len(result.columns) != 1:
        shape = f"{len(result.rows)} rows of {len(result.columns)} columns"
        raise TruthError(f"the query must return one value, not {shape}")
    [[cell]] = result.rows
    if cell is None or isinstance(cell, bytes):
        raise TruthError("the query returns NULL or a blob, not a number or text")
    if isinstance(cell, float):
        cell = float(f"{cell:.14g}")  # Sums of floats are off in their last digits.
    return cell if isinstance(cell, str) else to_fraction(cell)


class TemplateInstance(NamedTuple):
    context: str
    question: str
    answer: str
    reasoning: str
    values: dict[str, str]
    exact: bool
    """False if the answer is rounded, though the computation did not ask for that."""


def instances(template: Template, seed: int | str, count: int) -> list[TemplateInstance]:
    """Draws up to `count` instances with distinct texts, or fewer if it runs out of them or time.

    With the same seed, a larger count gives the same first instances. Draws that miss a condition
    or have no single answer are skipped. Raises `TruthError` if no draw is left, or if the template
    itself is at fault.
    """
    _check_names(template)
    random = Random(seed)
    # Only by comparing many draws does it show that a derived value hides what the answer needs.
    may_hide_values = template.derived and isinstance(template.computation, Expression)
    wanted = max(count, _TRIAL_DRAWS) if may_hide_values else count
    found: dict[tuple[str, str], TemplateInstance] = {}
    problems: Counter[str] = Counter()
    tried: set[tuple[Value, ...]] = set()
    idle, failures, deadline = 0, 0, monotonic() + _SECONDS
    while len(found) < wanted and idle < _MOST_IDLE_DRAWS and failures < _FAILURES_IN_A_ROW:
        idle += 1
        values = {each.name: _draw(each, random) for each in template.parameters}
        if (drawn := tuple(values.values())) in tried:
            continue
        if tried and monotonic() > deadline:
            break
        tried.add(drawn)
        try:
            for derived in template.derived:
                values[derived.name] = calculate(derived.formula, values)
            if unmet := next((c for c in template.conditions if not calculate(c, values)), None):
                problems[f"the condition `{unmet[:80]}` does not hold"] += 1
                continue
            instance = _instance(template, values)
        except TooSlowError:
            raise
        except TruthError as error:
            problems[str(error)] += 1
            failures += 1
            continue
        failures = 0
        first = found.setdefault((instance.context, instance.question), instance)
        if first.answer != instance.answer:
            raise TruthError("the same text has different answers, so it leaves out a value")
        idle *= first is not instance
    if problems and not found:
        raise TruthError(f"no draw gives an item: {problems.most_common(1)[0][0]}")
    return list(found.values())[:count]


def _instance(template: Template, values: Mapping[str, Value]) -> TemplateInstance:
    truth = evaluate(template.computation, values)
    showable = dict(values)
    if isinstance(template.computation, Query):
        showable["setup"] = fill_sql(template.computation.setup, values)
    return TemplateInstance(
        context=fill_placeholders(template.context, showable),
        question=fill_placeholders(template.question, showable),
        answer=truth.text,
        reasoning=fill_placeholders(template.reasoning, showable | {"answer": truth.text}),
        values={name: value_text(value) for name, value in values.items()},
        exact=truth.exact,
    )


def _draw(parameter: Parameter, random: Random) -> Value:
    if parameter.choices:
        choice = random.choice(parameter.choices)
        return Fraction(choice) if _DECIMAL.fullmatch(choice) else choice
    if parameter.low is None or parameter.high is None or parameter.low > parameter.high:
        raise TruthError(f"{parameter.name} needs choices, or a low that is not above its high")
    low, high = to_fraction(parameter.low), to_fraction(parameter.high)
    places = max(len(value_text(end).partition(".")[2]) for end in (low, high))
    step = abs(to_fraction(parameter.step or 0)) or Fraction(1, 10**places)
    return low + step * random.randint(0, (high - low) // step)


def _check_names(template: Template) -> None:
    """Checks that names are unique and defined, and that the text shows what the answer needs."""
    names = [each.name for each in template.parameters] + [each.name for each in template.derived]
    if twice := [name for name, n in Counter([*names, *_RESERVED]).items() if n > 1]:
        raise TruthError(f"the name {twice[0]} is taken")
    text = f"{template.context}\n{template.question}"
    setup = template.computation.setup if isinstance(template.computation, Query) else None
    known = {*names, "setup"} if setup is not None else set(names)
    if unknown := sorted(placeholders(_LATEX.sub("", text)) - known):
        raise TruthError(f"the text shows {{{unknown[0]}}}, which is no parameter")
    for inside in re.findall(r"\{([A-Za-z]\w*)[^\w{}][^{}]*\}", _LATEX.sub("", text)):
        if inside in names:
            raise TruthError(f"braces hold only a name, as in {{{inside}}}: derive other values")
    visible = placeholders(text)
    if "setup" in visible:
        visible |= placeholders(setup or "")
    # A hidden value may be what is asked for, if a value that is shown follows from it.
    needed, traced = _inputs(template), set(visible)
    for derived in reversed(template.derived):
        sources = names_in(parse(derived.formula))
        if derived.name in traced:
            traced |= sources
        elif derived.name in needed:
            needed |= sources
    varying = (p for p in template.parameters if len(p.choices) > 1 or p.low != p.high)
    if hidden := [each.name for each in varying if each.name in needed - traced]:
        raise TruthError(f"the answer depends on {hidden[0]}, which the text never shows")


def _inputs(template: Template) -> set[str]:
    """Returns the names that the template's computation uses."""
    computation = template.computation
    if isinstance(computation, Query):
        return placeholders(f"{computation.setup}\n{computation.query}")
    if isinstance(computation, Expression):
        formulas = [computation.formula]
    else:
        formulas = [computation.objective, computation.report, *computation.constraints]
    return {name for formula in formulas for name in names_in(parse(formula))}
