"""Holds what the economics templates share: exact algebra, and turning a problem into an item."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import wraps
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.suites.names import names
from benchledger.suites.sampling import Level, Template

Table = list[list[int]]

_UNANSWERABLE_SHARE = 0.05
_FIGURE = re.compile(r"(\d+(?:\.\d+)?)(%?)")
_CURRENCIES = ("crowns", "florins", "marks", "ducats", "talers", "guilders")
_DISTRACTORS = (
    "The trade association of {place} has {number} members.",
    "A survey by the {place} Gazette reached {number} readers last year.",
    "A consultant's report, already paid for, cost {number} {money}.",
    "A similar business in distant {place} closed after {number} days.",
    "A decade ago the local trade fair drew {number} visitors.",
)
# Answerable items have gaps too, so that such words alone are no reason to decline.
_HARMLESS_GAPS = (
    "Last year's turnover is not on record.",
    "The number of people employed is not known.",
    "Prices in distant {place} have not been disclosed.",
)


def pivot(table: Table, row: int, column: int, scale: int) -> int:
    """Performs a Gauss-Jordan step in place, in integers (Bareiss's method).

    `scale` is the entries' common denominator before the step, and the new one is returned.
    """
    chosen = table[row]
    element = chosen[column]
    for index, other in enumerate(table):
        if index != row:
            factor = other[column]
            pairs = zip(other, chosen, strict=True)
            table[index] = [(mine * element - factor * theirs) // scale for mine, theirs in pairs]
    return element


def solve_linear(table: Table) -> tuple[list[int], int] | None:
    """Solves a square linear system exactly. Each row of `table` ends in its right-hand side.

    Returns the solution's numerators and their positive denominator, or None if it is not unique.
    """
    table, scale = list(table), 1
    for column in range(len(table)):
        row = next((row for row in range(column, len(table)) if table[row][column]), None)
        if row is None:
            return None
        table[row], table[column] = table[column], table[row]
        scale = pivot(table, column, column, scale)
    return [row[-1] if scale > 0 else -row[-1] for row in table], abs(scale)


def maximise(
    gains: Sequence[int], uses: Table, stocks: Sequence[int]
) -> tuple[list[Fraction], list[Fraction]] | None:
    """Solves a bounded linear programme by the simplex method, in exact fractions.

    It maximises `gains` · x, subject to `uses` · x <= `stocks` and x >= 0. Returns the amounts x
    and the shadow prices, or None if either might not be unique.
    """
    width, rows = len(gains), range(len(stocks))
    table = [[*uses[row], *(int(row == slack) for slack in rows), stocks[row]] for row in rows]
    table.append([-gain for gain in gains] + [0] * (len(stocks) + 1))
    basis, scale = [width + row for row in rows], 1
    while (lowest := min(table[-1][:-1])) < 0:
        column = table[-1].index(lowest)
        limits = [
            (Fraction(table[r][-1], table[r][column]), r) for r in rows if table[r][column] > 0
        ]
        row = min(limits)[1]
        scale, basis[row] = pivot(table, row, column, scale), column
        if not all(table[each][-1] for each in rows):
            return None  # A degenerate corner has several shadow prices, and could make this cycle.
    if table[-1][:-1].count(0) > len(basis):
        return None
    amounts = {column: Fraction(table[row][-1], scale) for row, column in enumerate(basis)}
    prices = [Fraction(table[-1][width + row], scale) for row in rows]
    return [amounts.get(column, Fraction(0)) for column in range(width)], prices


def find_zero(
    falling: Callable[[Fraction], Fraction], kinks: Iterable[Fraction | int]
) -> Fraction | None:
    """Finds where a function that is linear between `kinks` falls through zero.

    Returns None if it never does, or does so exactly at a kink.
    """
    points = ((Fraction(kink), falling(Fraction(kink))) for kink in sorted(set(kinks)))
    for (left, above), (right, below) in pairwise(points):
        if above > 0 > below:
            return left + (right - left) * above / (above - below)
    return None


def clipped(amount: Fraction, most: int | None = None) -> Fraction:
    return max(Fraction(0), amount if most is None else min(amount, Fraction(most)))


def decimal(value: Fraction | int, places: int = 2) -> str:
    """Formats an exact value, rounded to `places` decimals."""
    whole, part = divmod(round(abs(value) * 10**places), 10**places)
    return ("-" if value < 0 else "") + (f"{whole}.{part:0{places}d}" if places else str(whole))


class Part(NamedTuple):
    """One of the quantities that a problem asks for, with its exact value."""

    name: str
    meaning: str
    value: Fraction | int
    places: int = 2
    """The decimals asked for. With none, the answer is a whole number and must be exact."""

    @property
    def tolerance(self) -> Fraction:
        """The error allowed: one in the last place, which forgives rounding the other way."""
        return Fraction(1, 10**self.places) if self.places else Fraction(0)

    @property
    def target(self) -> str:
        if not self.places:
            return decimal(self.value, 0)
        return f"{decimal(self.value, self.places + 2)} ± {decimal(self.tolerance, self.places)}"


class EssentialFact(NamedTuple):
    """A fact on which every part of the answer depends, and which unanswerable items withhold."""

    fact: str
    """Its key among the facts."""
    stated: str
    withheld: str


@dataclass(frozen=True)
class Problem:
    """A solved problem: its text, the quantities that it asks for, and the reasoning."""

    story: Sequence[str | EssentialFact]
    """Paragraphs, of which one is the essential fact. `{money}` stands for the currency."""
    parts: Sequence[Part]
    reasoning: str
    facts: dict[str, Any]
    """The givens, from which the answer can be worked out again."""


def template(pose: Callable[[Random, Level], Problem | None]) -> Template:
    """Makes a template of a function that poses a problem, keeping its name for the items' ids."""

    @wraps(pose)
    def draw(random: Random, level: Level) -> Item | None:
        problem = pose(random, level)
        return as_item(problem, random, level) if problem else None

    return draw


def as_item(problem: Problem, random: Random, level: Level) -> Item | None:
    """Turns a problem into an item, with distracting figures at the medium and hard levels.

    About one item in twenty withholds the essential fact, and is unanswerable. Returns None if an
    answer is zero, or could be had by copying a figure from the question.
    """
    vital = next(each for each in problem.story if isinstance(each, EssentialFact))
    story = [vital.stated if each is vital else str(each) for each in problem.story]
    text = "\n".join(
        [*story, *_draw_distractors(random, level), "", _answer_instructions(problem.parts)]
    )
    money = random.choice(_CURRENCIES)
    if _can_be_copied(problem.parts, text):
        return None
    if random.random() < _UNANSWERABLE_SHARE:
        return Item(
            input=text.replace(vital.stated, vital.withheld).replace("{money}", money),
            target=(UNANSWERABLE,),
            reasoning=f"{vital.withheld} Every figure asked for depends on that.",
            metadata={"facts": problem.facts, "withheld": vital.fact},
        )
    results = "; ".join(f"{p.name} = {decimal(p.value, p.places)}" for p in problem.parts)
    return Item(
        input=text.replace("{money}", money),
        target=(json.dumps({p.name: p.target for p in problem.parts}, ensure_ascii=False),),
        reasoning=f"{problem.reasoning} So {results}.",
        metadata={"facts": problem.facts},
    )


def _draw_distractors(random: Random, level: Level) -> list[str]:
    chosen = random.sample(_DISTRACTORS, by_level(level, 0, 1, 2))
    if random.random() < 0.3:
        chosen.append(random.choice(_HARMLESS_GAPS))
    filled = [
        distractor.format(
            place=names(random, 1)[0], number=random.randint(120, 980), money="{money}"
        )
        for distractor in chosen
    ]
    return [" ".join(filled)] if filled else []


def _answer_instructions(parts: Sequence[Part]) -> str:
    wanted = [
        f"- {part.name}: {part.meaning} "
        + (
            f"(to the nearest {decimal(part.tolerance, part.places)})"
            if part.places
            else "(a whole number)"
        )
        for part in parts
    ]
    form = "; ".join(f"{part.name} = <number>" for part in parts)
    ending = (
        f'End your reply with the line "ANSWER: {form}". If the information given is not enough '
        f'to find these, end with "ANSWER: {UNANSWERABLE}".'
    )
    return "\n".join(["Find:", *wanted, ending])


def _can_be_copied(parts: Sequence[Part], text: str) -> bool:
    found = set(_FIGURE.findall(text))
    figures = {Fraction(0), *(Fraction(digits) for digits, _ in found)}
    figures |= {Fraction(digits) / 100 for digits, percent in found if percent}
    # Twice the tolerance leaves room for the target's own rounding.
    sizes = [(abs(Fraction(part.value)), 2 * part.tolerance) for part in parts]
    spans = [(size - margin, size + margin) for size, margin in sizes]
    return any(low <= figure <= high for low, high in spans for figure in figures)


def by_level(level: Level, easy: int, medium: int, hard: int) -> int:
    return {"easy": easy, "medium": medium, "hard": hard}[level]


def numbers(random: Random, count: int, low: int, high: int) -> list[int]:
    return [random.randint(low, high) for _ in range(count)]


def percentages(random: Random, count: int, step: int = 5) -> list[int]:
    """Draws `count` positive multiples of `step` that add up to 100."""
    cuts = sorted(random.sample(range(step, 100, step), count - 1))
    return [high - low for low, high in pairwise([0, *cuts, 100])]


def series(words: Iterable[object]) -> str:
    """Joins words as in "a, b and c"."""
    *first, last = map(str, words)
    return f"{', '.join(first)} and {last}" if first else last


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def chances(shares: Sequence[int], outcomes: Sequence[object]) -> str:
    """Lists outcomes with their percentages, as in "hot (30%) and cold (70%)"."""
    return series(f"{outcome} ({share}%)" for share, outcome in zip(shares, outcomes, strict=True))
