"""Solves the economics suite from an item's givens, by other methods than the suite's own."""

from itertools import combinations, product
from math import prod

import numpy as np
from scipy.optimize import LinearConstraint, brentq, linprog, milp

from benchledger.suites.sampling import Draw, generate

TO_THE_END = {"mip_rel_gap": 0}


def product_mix(gains, uses, stocks, scarce):
    def profit(extra):
        more = np.add(stocks, extra * (np.arange(len(stocks)) == scarce))
        return -linprog(np.negative(gains), uses, more).fun

    return {"profit": profit(0), "shadow price": (profit(1e-4) - profit(0)) / 1e-4}


def allowed_choices(costs, gains, staff, budget, crew, clashes, needs):
    """The gain and cost of every subset that keeps the rules."""
    taken = np.arange(2 ** len(costs))[:, None] >> np.arange(len(costs)) & 1
    fits = (taken @ costs <= budget) & (taken @ staff <= crew)
    for one, other in clashes:
        fits &= taken[:, one] + taken[:, other] <= 1
    for needed, needing in needs:
        fits &= taken[:, needed] >= taken[:, needing]
    return taken[fits] @ gains, taken[fits] @ costs


def project_choice(**facts):
    gains, costs = allowed_choices(**facts)
    return {"total": gains.max(), "spending": costs[gains.argmax()]}


def batch_plan(orders, setups, unit_costs, holding):
    """A mixed-integer programme in the units made, the stock carried and the set-ups."""
    n = len(orders)
    one, none = np.eye(n), np.zeros((n, n))
    balance = LinearConstraint(np.hstack([one, np.eye(n, k=-1) - one, none]), orders, orders)
    set_up = LinearConstraint(np.hstack([one, none, -sum(orders) * one]), ub=0)
    best = milp(
        [*unit_costs, *[holding] * n, *setups],
        constraints=[balance, set_up],
        integrality=[0] * 2 * n + [1] * n,
        options=TO_THE_END,
    )
    return {"cost": round(best.fun), "first batch": round(best.x[0])}


def demand_shock(buyers, sellers, caps, shift, duty, rate):
    def traded(kept):
        offers = zip(sellers, caps, strict=True)
        return sum(np.clip(slope * (kept - low), 0, cap) for (low, slope), cap in offers)

    def paid(kept):
        return (kept + duty) * (1 + rate / 100)

    def excess(kept):
        wanted = [most - slope * paid(kept) for most, slope in buyers]
        wanted[0] += shift
        return sum(max(0, each) for each in wanted) - traded(kept)

    kept = brentq(excess, -50, 5000)
    return {"price": paid(kept), "quantity": traded(kept)}


def linked_markets(demand, effects, supply, slopes, loss):
    """Prices grope their way: each rises with its market's excess demand."""

    def settled(lost):
        prices = np.zeros(len(demand))
        for _ in range(1000):
            excess = demand + np.dot(effects, prices) - supply - slopes * prices
            excess[0] += lost
            prices += excess / (slopes - np.diag(effects))
        return prices

    before, after = settled(0), settled(loss)
    return {"price": after[0], "change": after[-1] - before[-1]}


def matched_units(bids, asks, rush, floor, markup):
    """By price, from matching the order book unit by unit."""
    buyers = [10**6] * rush + [limit for limit, size in bids for _ in range(size)]
    sellers = [limit + markup for limit, size in asks for _ in range(size) if limit >= (floor or 0)]
    pairs = np.array(list(zip(sorted(buyers, reverse=True), sorted(sellers), strict=False)))
    return np.array([((pairs[:, 0] >= p) & (p >= pairs[:, 1])).sum() for p in range(150)])


def call_auction(**facts):
    volumes = matched_units(**facts)
    return {"volume": volumes.max(), "turnover": volumes.max() * volumes.argmax()}


def cournot(top, slope, costs, curves, caps):
    """The firms take turns to reply to each other."""
    made = [0.0] * len(costs)
    for _, (at, cap) in product(range(300), enumerate(caps)):
        reply = (top - slope * (sum(made) - made[at]) - costs[at]) / (2 * slope + 2 * curves[at])
        made[at] = max(0, min(reply, cap or top))
    price = top - slope * sum(made)
    return {"price": price, "profit": (price - costs[0]) * made[0] - curves[0] * made[0] ** 2}


def sealed_bids(values, shares, reserve, lots):
    """Holds the auction for every combination of values."""
    revenue = surplus = 0
    for bids, odds in zip(product(*values), product(*shares), strict=True):
        chance, ranked = prod(each / 100 for each in odds), sorted(bids, reverse=True)
        price = max(reserve, ranked[lots])
        for bid in ranked[:lots]:
            if bid >= reserve:
                revenue += chance * price
                surplus += chance * (bid - price)
    return {"revenue": revenue, "surplus": surplus}


def nash_equilibria(mine, theirs):
    """All extreme equilibria: pairs of vertices of the best-reply polytopes with every label."""
    n = len(mine)

    def vertices(payoffs):
        faces, bounds = np.vstack([-np.eye(n), payoffs]), np.repeat([0.0, 1.0], n)
        for tight in map(list, combinations(range(2 * n), n)):
            if abs(np.linalg.det(faces[tight])) > 1e-6:
                point = np.linalg.solve(faces[tight], bounds[tight])
                slack = bounds - faces @ point
                if slack.min() > -1e-10 and point.sum() > 1e-10:
                    yield tuple((point / point.sum()).round(9)), slack < 1e-10

    pairs = product(vertices(theirs), vertices(mine))
    return sorted({(x, y) for (x, own), (y, other) in pairs if all(own | np.roll(other, n))})


def matrix_game(mine, theirs, move):
    my_mix, their_mix = nash_equilibria(mine, theirs)[0]
    return {"probability": my_mix[move], "profit": my_mix @ np.array(mine) @ their_mix}


def indicators(priors, rates, fired, sales):
    """Updates on one index at a time."""
    belief = np.divide(priors, 100)
    for row, rose in zip(np.divide(rates, 100), fired, strict=True):
        belief = belief * (row if rose else 1 - row)
        belief /= belief.sum()
    return {"probability": belief[0], "sales": belief @ sales}


def regimes(moves, profits, horizon, ruled_out):
    """Lists every path."""
    paths = np.array([(0, *path) for path in product(range(len(moves)), repeat=horizon)])
    if ruled_out:
        paths = paths[paths[:, ruled_out[0]] != ruled_out[1]]
    chance = np.divide(moves, 100)[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return {
        "probability": np.average(paths[:, -1] == len(moves) - 1, weights=chance),
        "earnings": np.average(np.take(profits, paths[:, 1:]).sum(axis=1), weights=chance),
    }


def stock_order(demands, shares, cost, price, salvage, penalty, hopes):
    """Tries every size of order, after every result of the survey."""
    orders, chance = np.arange(500)[:, None], np.divide(shares, 100)
    left, short = np.maximum(orders - demands, 0), np.maximum(demands - orders, 0)
    profits = (price - cost) * orders - (price - salvage) * left - penalty * short
    results = np.array([hopes, np.subtract(100, hopes)]) / 100 if hopes else np.eye(len(demands))
    blind = (profits @ chance).max()
    informed = sum((profits @ (chance * result)).max() for result in results)
    return {"profit": blind, "survey value": informed - blind}


METHODS = {
    method.__name__: method
    for method in (
        *(product_mix, project_choice, batch_plan, demand_shock, linked_markets, call_auction),
        *(cournot, sealed_bids, matrix_game, indicators, regimes, stock_order),
    )
}


def solved(item, **changed):
    """The parts that the item's question asks for."""
    found = METHODS[item.id.partition("-")[0]](**item.metadata["facts"] | changed)
    return {name: float(value) for name, value in found.items() if f"\n- {name}: " in item.input}


def solver(**draw):
    """A script for the chat server that gets full marks on the suite drawn with these settings."""
    items = generate("economics", Draw(**draw)).items

    def reply(body):
        asked = body["messages"][-1]["content"]
        item = next((item for item in items if item.input in asked), None)
        if item is None or "withheld" in item.metadata:
            return "A figure is missing.\nANSWER: UNANSWERABLE"
        parts = "; ".join(f"{name} = {round(value, 3):,}" for name, value in solved(item).items())
        return f"I solved it numerically.\n\n**ANSWER:** {parts}"

    return reply
