"""Poses forecasting problems: Bayes' rule, Markov chains and the value of information."""

from collections.abc import Sequence
from fractions import Fraction
from math import prod
from random import Random

from benchledger.suites.economics.problems import (
    EssentialFact,
    Part,
    Problem,
    bullets,
    by_level,
    chances,
    decimal,
    numbers,
    percentages,
    series,
    template,
)
from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level

_STATES = (
    ("the economy", ("booming", "shrinking", "steady", "stagnant", "overheating")),
    ("the freight market", ("tight", "slack", "balanced", "volatile", "frozen")),
    ("the housing market", ("hot", "cold", "flat", "patchy", "frozen")),
)


def _dot(left: Sequence[int], right: Sequence[int]) -> int:
    return sum(one * other for one, other in zip(left, right, strict=True))


@template
def indicators(random: Random, level: Level) -> Problem | None:
    """Asks for a posterior probability, given signals that are conditionally independent."""
    count, signals = by_level(level, 2, 3, 5), by_level(level, 1, 3, 6)
    priors, sales = percentages(random, count), numbers(random, count, 200, 990)
    rates = [numbers(random, count, 8, 92) for _ in range(signals)]
    fired = [random.random() < 0.6 for _ in rates]
    weights = [
        prior * prod(row[at] if on else 100 - row[at] for row, on in zip(rates, fired, strict=True))
        for at, prior in enumerate(priors)
    ]
    chance = Fraction(weights[0], sum(weights))
    if not Fraction(3, 100) < chance < Fraction(97, 100):
        return None

    subject, all_states = random.choice(_STATES)
    states, (place, *indexes) = all_states[:count], names(random, signals + 1)
    copied = f"The {place} Bulletin always repeats the {indexes[0]} index, and did so today."
    story: list[str | EssentialFact] = [
        f"In {place}, {subject} is in exactly one of these states: {', '.join(states)}.",
        EssentialFact(
            "priors",
            f"Before today's news, the chances were: {chances(priors, states)}.",
            "Their chances before today's news were unequal, and are not on record.",
        ),
        "An index either rises or falls. Given the state, it does so independently of any other.",
        bullets(
            f"The {index} index rises with a chance of "
            + series(f"{rate}% if {state}" for rate, state in zip(rates[at], states, strict=True))
            + f". Today it {'rose' if fired[at] else 'fell'}."
            for at, index in enumerate(indexes)
        ),
        *([copied] if level == "hard" else []),
        f"{firms(random, 1)[0]} has sales that depend on that state: "
        f"{series(f'{n} units if {state}' for n, state in zip(sales, states, strict=True))}.",
    ]
    parts = [
        Part(
            "probability", f"the chance now, from 0 to 1, that {subject} is {states[0]}", chance, 3
        )
    ]
    if level != "easy":
        expected = Fraction(_dot(weights, sales), sum(weights))
        parts.append(Part("sales", "the units that the firm now expects to sell", expected, 1))
    posterior = series(decimal(Fraction(weight, sum(weights)), 4) for weight in weights)
    reasoning = f"Prior times the likelihood of each index's move, normalised, gives {posterior}."
    facts = {"priors": priors, "rates": rates, "fired": fired, "sales": sales}
    return Problem(story, parts, reasoning, facts)


@template
def regimes(random: Random, level: Level) -> Problem | None:
    """Asks for a later state's probability and the expected earnings in a Markov chain."""
    count, horizon = by_level(level, 2, 3, 4), by_level(level, 2, 4, 6)
    moves = [percentages(random, count) for _ in range(count)]
    profits = numbers(random, count, 20, 400)
    ruled_out = [random.randint(2, 4), random.randrange(count)] if level == "hard" else None

    # By final state: the weight of the paths that fit the evidence, and their weighted earnings.
    weights, earned = [1] + [0] * (count - 1), [0] * count
    for quarter in range(1, horizon + 1):
        columns = [
            [0] * count if ruled_out == [quarter, to] else [row[to] for row in moves]
            for to in range(count)
        ]
        weights = [_dot(weights, column) for column in columns]
        earned = [_dot(earned, columns[to]) + weights[to] * profits[to] for to in range(count)]

    subject, all_states = random.choice(_STATES)
    states, firm = all_states[:count], firms(random, 1)[0]
    rules = bullets(f"after {states[at]}: {chances(row, states)}" for at, row in enumerate(moves))
    story: list[str | EssentialFact] = [
        f"In {names(random, 1)[0]}, {subject} is in one state each quarter, which depends only on "
        f"its state in the quarter before. Now, in quarter 0, it is {states[0]}.",
        EssentialFact(
            "moves",
            f"The chances for the next state are:\n{rules}",
            "The chances of moving between the states have not been disclosed.",
        ),
        f"In a quarter, {firm} earns these {{money}}, by state: "
        f"{series(f'{n} if {state}' for n, state in zip(profits, states, strict=True))}.",
    ]
    if ruled_out:
        story.append(
            f"Condition both forecasts on the event that {subject} is not {states[ruled_out[1]]} "
            f"in quarter {ruled_out[0]}."
        )
    total = sum(weights)
    meaning = f"the chance, from 0 to 1, that {subject} is {states[-1]} in quarter {horizon}"
    span = f"the firm's expected total for quarters 1 to {horizon}, undiscounted"
    parts = [
        Part("probability", meaning, Fraction(weights[-1], total), 3),
        Part("earnings", span, Fraction(sum(earned), total), 1),
    ]
    reasoning = (
        "Carry each state's chance and expected earnings forward a quarter at a time"
        + (", drop the paths that the condition rules out, and rescale" if ruled_out else "")
        + f". The final chances are {series(decimal(Fraction(w, total), 4) for w in weights)}."
    )
    facts = {"moves": moves, "profits": profits, "horizon": horizon, "ruled_out": ruled_out}
    return Problem(story, parts, reasoning, facts)


@template
def stock_order(random: Random, level: Level) -> Problem | None:
    """Poses a newsvendor problem, and asks what a survey of the demand is worth."""
    count = by_level(level, 2, 4, 7)
    demands, shares = sorted(random.sample(range(40, 400), count)), percentages(random, count)
    cost = random.randint(8, 30)
    price = cost + random.randint(5, 30)
    salvage = 0 if level == "easy" else random.randint(1, cost - 3)
    penalty = random.randint(2, 9) if level == "hard" else 0
    hopes = sorted(numbers(random, count, 5, 95)) if level == "hard" else None

    def profit(order: int, demand: int) -> int:
        sold = min(order, demand)
        return price * sold + salvage * (order - sold) - penalty * (demand - sold) - cost * order

    def best(weights: Sequence[int]) -> tuple[int, int]:
        """Returns the highest weighted profit, and the order that earns it.

        Expected profit is linear between the levels of demand, so one of them is the best order.
        """
        return max((_dot(weights, [profit(n, demand) for demand in demands]), n) for n in demands)

    blind, order = best(shares)
    if hopes:
        cases = [
            [share * rate for share, rate in zip(shares, rates, strict=True)]
            for rates in (hopes, [100 - hope for hope in hopes])
        ]
        informed = Fraction(sum(best(case)[0] for case in cases), 100 * 100)
        odds = series(f"{hope}% if demand is {n}" for hope, n in zip(hopes, demands, strict=True))
        survey = f"comes out good or bad. It is good with a chance of {odds}"
    else:
        informed = Fraction(_dot(shares, [profit(demand, demand) for demand in demands]), 100)
        survey = "reveals the demand exactly"

    goods = random.choice(("calendars", "festival tents", "winter coats", "seedling trays"))
    story: list[str | EssentialFact] = [
        f"{firms(random, 1)[0]} orders {goods} once, before the season, in any number, and "
        f"maximises expected profit. Each costs it {cost} {{money}}.",
        EssentialFact(
            "price", f"Each sells for {price}.", "The selling price has not been disclosed."
        ),
        f"Unsold ones fetch {salvage} each." if salvage else "Unsold ones are worthless.",
        *([f"Each unit of unmet demand costs {penalty} in compensation."] if penalty else []),
        f"Demand will be one of these, with its chance: {chances(shares, demands)}.",
        f"Before ordering, the firm could buy a survey that {survey}.",
    ]
    expected = Fraction(blind, 100)
    parts = [
        Part("profit", "the highest expected profit without the survey", expected),
        Part("survey value", "the most that the survey is worth paying for", informed - expected),
    ]
    reasoning = (
        f"Without the survey, ordering {order} is best. Choosing the order after each result "
        f"gives an expected {decimal(informed)}, and the survey is worth the difference."
    )
    facts = {"demands": demands, "shares": shares, "cost": cost, "price": price, "hopes": hopes}
    return Problem(story, parts, reasoning, facts | {"salvage": salvage, "penalty": penalty})


TEMPLATES = (indicators, regimes, stock_order)
