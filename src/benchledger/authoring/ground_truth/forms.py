"""Defines the computations and templates that a model may write.

The docstrings and field descriptions of these models are part of the prompt, whose
hash keys the stored replies. Changing one makes those replies be paid for again.
"""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from benchledger.domain.values import FrozenModel, Text

Formula = Annotated[Text, BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]
Symbol = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]


class TruthError(ValueError):
    """A computation or template gives no single answer. The message tells its author why."""


class TooSlowError(TruthError):
    """A limit on work was reached, so drawing other values would only take as long again."""


class Expression(FrozenModel):
    kind: Literal["expression"] = "expression"
    formula: Formula = Field(
        description="Such as round(price * (1 + rate / 100) ** years, 2). Allowed: arithmetic, "
        "comparisons, and, or, not, `a if test else b`, quoted text, pi, abs, min, max, sum, "
        "mean, median, round, floor, ceil, sqrt, exp, log, log2, log10, gcd, lcm, comb, perm, "
        "factorial."
    )


class Variable(FrozenModel):
    name: Symbol
    integer: bool = False
    may_be_negative: bool = False


class Programme(FrozenModel):
    """A linear or integer programme."""

    kind: Literal["programme"] = "programme"
    variables: tuple[Variable, ...] = Field(min_length=1, max_length=30)
    goal: Literal["max", "min"]
    objective: Formula = Field(description="Such as 3 * x + 2 * y")
    constraints: tuple[Formula, ...] = Field(
        max_length=60, description="Such as x + 2 * y <= 14, with <=, >= or =="
    )
    report: Formula = Field(
        default="objective",
        description="What is asked for: objective, a variable, or a formula of these",
    )


class Query(FrozenModel):
    """A SQLite query with one value as its result."""

    kind: Literal["sql"] = "sql"
    setup: Text = Field(max_length=100_000, description="CREATE TABLE and INSERT statements")
    query: Text = Field(max_length=10_000)


Computation = Annotated[Expression | Programme | Query, Field(discriminator="kind")]


class Parameter(FrozenModel):
    """A number from low to high in steps, or else one of the choices."""

    name: Symbol
    low: float | None = None
    high: float | None = None
    step: float | None = None
    choices: tuple[Formula, ...] = Field(default=(), max_length=200)


class Derived(FrozenModel):
    name: Symbol
    formula: Formula


class Template(FrozenModel):
    """Texts and SQL show a value as {name}. Formulas use the bare name."""

    parameters: tuple[Parameter, ...] = Field(min_length=1, max_length=40)
    derived: tuple[Derived, ...] = Field(default=(), max_length=400)
    conditions: tuple[Formula, ...] = Field(
        default=(), max_length=20, description="What drawn values must meet, such as price > cost"
    )
    context: Text = Field(
        default="", max_length=20_000, description="With SQL, {setup} shows the statements"
    )
    question: Text = Field(min_length=1, max_length=20_000)
    computation: Computation
    reasoning: Text = Field(default="", max_length=20_000, description="May show {answer} too")
