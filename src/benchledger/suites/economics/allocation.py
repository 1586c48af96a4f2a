"""Poses problems of resource allocation: a linear programme and two integer programmes."""

from itertools import accumulate
from random import Random

from benchledger.suites.economics.problems import (
    EssentialFact,
    Part,
    Problem,
    bullets,
    by_level,
    decimal,
    maximise,
    numbers,
    series,
    template,
)
from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level

_PLANTS = (
    ("blends paints", "barrel", ("resin", "pigment", "solvent", "filler", "drier")),
    ("mixes animal feeds", "tonne", ("barley", "soy", "maize", "bran", "lime")),
    ("casts alloys", "tonne", ("copper", "tin", "zinc", "nickel", "coke")),
    ("makes juices", "vat", ("apples", "pears", "plums", "quinces", "sugar")),
)
_PORTFOLIOS = (
    ("The council of {} is choosing public works", "benefit"),
    ("The {} Foundation is choosing research projects", "benefit"),
    ("The port of {} is choosing upgrades", "net gain"),
)
_MONTHS = "January February March April May June July August September October November December"


@template
def product_mix(random: Random, level: Level) -> Problem | None:
    """Asks for the optimum of a linear programme and, beyond the easy level, a shadow price."""
    width, height = by_level(level, 2, 3, 6), by_level(level, 2, 3, 5)
    uses = [numbers(random, width, 1, 12) for _ in range(height)]
    # Gains and stocks roughly follow the uses, or one product and one input would decide all.
    gains = [sum(column) * 3 + random.randint(-9, 9) + 10 for column in zip(*uses, strict=True)]
    stocks = [sum(row) * 20 + random.randint(0, 60) for row in uses]
    if (solved := maximise(gains, uses, stocks)) is None:
        return None
    amounts, prices = solved
    if sum(map(bool, amounts)) < by_level(level, 2, 2, 4):
        return None
    trade, unit, inputs = random.choice(_PLANTS)
    owner, *products = names(random, width + 1)
    scarce = random.choice([row for row in range(height) if prices[row]])
    recipes = (
        f"{product}: {series(f'{uses[row][at]} of {inputs[row]}' for row in range(height))}"
        for at, product in enumerate(products)
    )
    margins = series(f"{gain} for {name}" for gain, name in zip(gains, products, strict=True))
    story: list[str | EssentialFact] = [
        f"{owner} & Co. {trade}. It can make and sell any amount, fractions included, and wants "
        f"the largest profit. One {unit} of each product takes these units of its inputs:",
        bullets(recipes),
        f"It has {series(f'{stocks[row]} units of {inputs[row]}' for row in range(height))}, "
        "already paid for, and can get no more.",
        EssentialFact(
            "gains",
            f"The profit per {unit}, in {{money}}, is {margins}.",
            f"The profit per {unit} differs between the products and has not been disclosed.",
        ),
    ]
    profit = sum(gain * amount for gain, amount in zip(gains, amounts, strict=True))
    parts = [Part("profit", "the largest total profit", profit)]
    if level != "easy":
        meaning = f"the rate at which that profit would rise per extra unit of {inputs[scarce]}"
        parts.append(Part("shadow price", meaning, prices[scarce]))
    plan = series(f"{decimal(a)} of {name}" for a, name in zip(amounts, products, strict=True))
    reasoning = (
        f"The best plan makes {plan}. Shadow prices of {series(map(decimal, prices))} prove it: at "
        "those, no product earns more than its inputs are worth."
    )
    facts = {"gains": gains, "uses": uses, "stocks": stocks, "scarce": scarce}
    return Problem(story, parts, reasoning, facts)


@template
def project_choice(random: Random, level: Level) -> Problem | None:
    """Poses a knapsack problem, with exclusions, prerequisites and staff at higher levels."""
    count = by_level(level, 5, 9, 14)
    costs = numbers(random, count, 20, 95)
    gains = [cost * 2 + random.randint(-15, 25) for cost in costs]
    staff = numbers(random, count, 2, 15) if level == "hard" else [0] * count
    budget, crew = (sum(each) * random.randint(40, 52) // 100 for each in (costs, staff))
    linked = random.sample(range(count), by_level(level, 0, 2, 8))
    pairs = [sorted(linked[at : at + 2]) for at in range(0, len(linked), 2)]
    clashes, needs = pairs[::2], pairs[1::2]

    plans = [(0, 0, 0, 0)]  # Gain, cost, staff, and the chosen projects as bits.
    for at in range(count):
        barred = sum(1 << first for first, second in clashes if second == at)
        needed = sum(1 << first for first, second in needs if second == at)
        plans += [
            (gain + gains[at], cost + costs[at], busy + staff[at], chosen | 1 << at)
            for gain, cost, busy, chosen in plans
            if cost + costs[at] <= budget
            and busy + staff[at] <= crew
            and chosen & (barred | needed) == needed
        ]
    (second_best, *_), (best, spent, _, chosen) = sorted(plans)[-2:]
    if best == second_best:
        return None

    owner, *projects = names(random, count + 1)
    opening, worth = random.choice(_PORTFOLIOS)
    story: list[str | EssentialFact] = [
        f"{opening.format(owner)}, for the largest total {worth}. Each is done once in full, or "
        "not at all. Unspent money is worth nothing. Amounts are in {money}.",
        bullets(
            f"{name}: cost {costs[at]}, {worth} {gains[at]}"
            + (f", needs {staff[at]} specialists" if crew else "")
            for at, name in enumerate(projects)
        ),
        EssentialFact(
            "budget", f"The budget is {budget}.", "The budget is tight, but is not on record."
        ),
        *([f"There are {crew} specialists, and each can work on one project."] if crew else []),
        *(f"{projects[one]} and {projects[other]} cannot both be done." for one, other in clashes),
        *(f"{projects[other]} can be done only if {projects[one]} is." for one, other in needs),
    ]
    parts = [
        Part("total", f"the largest total {worth}", best, 0),
        Part("spending", "what that choice costs", spent, 0),
    ]
    taken = series(name for at, name in enumerate(projects) if chosen >> at & 1)
    reasoning = f"Of {len(plans)} allowed choices, {taken} is best. The next gives {second_best}."
    facts = {"costs": costs, "gains": gains, "staff": staff, "budget": budget, "crew": crew}
    return Problem(story, parts, reasoning, facts | {"clashes": clashes, "needs": needs})


@template
def batch_plan(random: Random, level: Level) -> Problem | None:
    """Poses a lot-sizing problem: in which months to produce, given set-up and carrying costs."""
    count = by_level(level, 3, 6, 12)
    orders, holding = numbers(random, count, 15, 90), random.randint(1, 4)
    setups = [holding * each for each in numbers(random, count, 70, 220)]
    unit_costs = numbers(random, count, 8, 14)
    if level != "hard":
        unit_costs = unit_costs[:1] * count
    if level == "easy":
        setups = setups[:1] * count

    # Wagner and Whitin (1958): a batch is made only when stock is out, and covers whole months.
    best: dict[int, tuple[int, list[int], bool]] = {count: (0, [], False)}
    for start in reversed(range(count)):
        running = accumulate(
            orders[at] * (unit_costs[start] + holding * (at - start)) for at in range(start, count)
        )
        options = sorted(
            (setups[start] + cost + best[end][0], end)
            for end, cost in enumerate(running, start + 1)
        )
        cost, end = options[0]
        tied = best[end][2] or any(other == cost for other, _ in options[1:])
        best[start] = cost, [start, *best[end][1]], tied
    cost, starts, tied = best[0]
    if tied or len(starts) < 2:
        return None

    months = _MONTHS.split()[:count]
    goods = random.choice(("pumps", "looms", "stoves", "bicycles", "lanterns"))
    story: list[str | EssentialFact] = [
        f"{firms(random, 1)[0]} makes {goods} in batches of any size, at most one a month. It "
        "starts with no stock, and must deliver each month's orders in that month, from that "
        f"month's batch or from stock. Carrying one unit into the next month costs {holding}. "
        "Costs are in {money}:",
        bullets(
            f"{month}: {setups[at]} to set up a batch, plus {unit_costs[at]} per unit made"
            for at, month in enumerate(months)
        ),
        EssentialFact(
            "orders",
            f"The orders are {series(f'{n} in {m}' for n, m in zip(orders, months, strict=True))}.",
            "There are orders in every month, but their sizes are not on record.",
        ),
    ]
    parts = [
        Part("cost", "the lowest total cost of set-ups, units and carrying", cost, 0),
        Part(
            "first batch", "the units made in January under that plan", sum(orders[: starts[1]]), 0
        ),
    ]
    reasoning = (
        "A batch is worth making only when stock has run out. Working back from the last month, "
        f"the cheapest plan has batches in {series(months[at] for at in starts)}."
    )
    facts = {"orders": orders, "setups": setups, "unit_costs": unit_costs, "holding": holding}
    return Problem(story, parts, reasoning, facts)


TEMPLATES = (product_mix, project_choice, batch_plan)
