"""Poses problems of strategic interaction: an oligopoly, an auction and a matrix game."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations, pairwise
from random import Random

from benchledger.suites.economics.problems import (
    EssentialFact,
    Part,
    Problem,
    bullets,
    by_level,
    chances,
    clipped,
    decimal,
    find_zero,
    numbers,
    percentages,
    series,
    solve_linear,
    template,
)
from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level

_Moves = tuple[int, ...]
_Payoffs = Sequence[Sequence[int]]

_CONTESTS = (
    ("a region to advertise in", ("North", "South", "East", "West")),
    ("a season for its launch", ("Spring", "Summer", "Autumn", "Winter")),
    ("a sales channel", ("Online", "Retail", "Wholesale", "Catalogue")),
)


def sole_equilibrium(
    mine: _Payoffs, theirs: _Payoffs
) -> tuple[list[Fraction], list[Fraction]] | None:
    """Finds both players' mixed strategies in a game's only Nash equilibrium.

    Each square table has its owner's moves as rows. The method is support enumeration. Returns None
    if there are several equilibria, and for a degenerate game, in which a search of supports of
    equal size could miss one.
    """
    their_mixes = _mixes(mine)
    my_mixes = their_mixes and _mixes(theirs)
    if not their_mixes or not my_mixes:
        return None
    found = [
        (my_mixes[played, replies], mix)
        for (replies, played), mix in their_mixes.items()
        if (played, replies) in my_mixes
    ]
    return found[0] if len(found) == 1 else None


def has_pure_equilibrium(mine: _Payoffs, theirs: _Payoffs) -> bool:
    moves = range(len(mine))
    return any(
        mine[row][column] == max(each[column] for each in mine)
        and theirs[column][row] == max(each[row] for each in theirs)
        for row in moves
        for column in moves
    )


def _mixes(payoffs: _Payoffs) -> dict[tuple[_Moves, _Moves], list[Fraction]] | None:
    """Finds the opponent's mixes of k moves that have k best replies, for every k.

    They are keyed by those replies and moves. Returns None for a degenerate game.
    """
    moves, found = range(len(payoffs)), {}
    for size in range(1, len(payoffs) + 1):
        for replies in combinations(moves, size):
            for played in combinations(moves, size):
                solved = solve_linear([[*(payoffs[r][p] for p in played), 1] for r in replies])
                if solved is None or min(solved[0]) < 0:
                    continue
                weights, level = dict(zip(played, solved[0], strict=True)), solved[1]
                earned = [sum(row[p] * weight for p, weight in weights.items()) for row in payoffs]
                if max(earned) > level:
                    continue
                if earned.count(level) > size or 0 in solved[0]:
                    return None
                total = sum(solved[0])
                found[replies, played] = [Fraction(weights.get(p, 0), total) for p in moves]
    return found


@template
def cournot(random: Random, level: Level) -> Problem | None:
    """Asks for the price and one firm's profit in a Cournot equilibrium."""
    count, hard = by_level(level, 2, 4, 7), level == "hard"
    top, slope = random.randint(180, 420), random.randint(2, 5)
    costs = numbers(random, count, 10, top // by_level(level, 4, 2, 2))
    curves = numbers(random, count, 2, 5) if hard else [0] * count
    caps = [random.randint(4, 22) if hard else None for _ in costs]
    # A firm's best output has marginal revenue, price - slope * q, equal to its marginal cost.
    steepness = [slope + 2 * curve for curve in curves]
    rivals = list(zip(costs, steepness, caps, strict=True))

    def outputs(price: Fraction) -> list[Fraction]:
        return [clipped((price - cost) / steep, cap) for cost, steep, cap in rivals]

    kinks = [top, *costs, *(cost + steep * (cap or 0) for cost, steep, cap in rivals)]
    if (price := find_zero(lambda price: top - slope * sum(outputs(price)) - price, kinks)) is None:
        return None
    made = outputs(price)
    at_capacity = any(amount == cap for amount, cap in zip(made, caps, strict=True))
    if not made[0] or all(made) != (level == "easy") or at_capacity != hard:
        return None

    sellers = firms(random, count)
    story: list[str | EssentialFact] = [
        f"{series(sellers)} are the only sellers of "
        f"{random.choice(('glass', 'fertiliser', 'sugar', 'paper'))}. Each chooses its output q "
        "at the same time, to maximise its own profit (Cournot competition). Output may be any "
        "number of tonnes, including fractions and zero. Total costs, in {money}, are:",
        bullets(
            f"{seller}: {costs[at]}q" + (f" + {curves[at]}q^2, with q at most {caps[at]}" * hard)
            for at, seller in enumerate(sellers)
        ),
        EssentialFact(
            "top",
            f"With a total output of Q, the price is {top} - {slope}Q.",
            f"With a total output of Q, the price is A - {slope}Q, where A has not been disclosed.",
        ),
    ]
    profit = (price - costs[0] - curves[0] * made[0]) * made[0]
    parts = [
        Part("price", "the price in the Nash equilibrium", price),
        Part("profit", f"the profit of {sellers[0]} there", profit),
    ]
    reasoning = (
        "Each firm sets marginal revenue equal to marginal cost, unless zero or a capacity stops "
        f"it. The outputs that are best replies to each other are {series(map(decimal, made))}."
    )
    facts = {"top": top, "slope": slope, "costs": costs, "curves": curves, "caps": caps}
    return Problem(story, parts, reasoning, facts)


@template
def sealed_bids(random: Random, level: Level) -> Problem | None:
    """Asks for the expected revenue of a Vickrey auction of one or two lots, with a reserve."""
    count, kinds, lots = (
        by_level(level, 2, 3, 6),
        by_level(level, 2, 3, 3),
        by_level(level, 1, 1, 2),
    )
    values = [sorted(random.sample(range(20, 200), kinds)) for _ in range(count)]
    shares = [percentages(random, kinds, 10) for _ in values]
    reserve = random.randint(30, 100)
    steps = sorted({value for each in values for value in each if value >= reserve})
    if reserve in steps or len(steps) < count + 1:
        return None

    def reaching(bid: int) -> list[Fraction]:
        """Returns the chances that none, one, two... of the bidders bid this much or more."""
        ways = [1]
        for own, odds in zip(values, shares, strict=True):
            yes = sum(share for value, share in zip(own, odds, strict=True) if value >= bid)
            ways = [fewer * yes + same * (100 - yes) for fewer, same in pairwise([0, *ways, 0])]
        return [Fraction(each, 100**count) for each in ways]

    def sold(spread: list[Fraction]) -> Fraction:
        return Fraction(sum(min(bidders, lots) * chance for bidders, chance in enumerate(spread)))

    # An expectation is the sum, over the steps between possible bids, of the chance to pass each.
    base = revenue = worth = reserve * sold(reaching(reserve))
    for below, step in pairwise([reserve, *steps]):
        spread = reaching(step)
        revenue += (step - below) * lots * sum(spread[lots + 1 :])
        worth += (step - below) * sold(spread)

    owner, *bidders = names(random, count + 1)
    lot = random.choice(("fishing licence", "market stall", "landing slot", "mining permit"))
    rules = (
        f"one {lot} by sealed bids. The highest bid wins if it reaches the reserve, and pays the "
        "greater of the reserve and the second-highest bid"
        if lots == 1
        else f"two identical {lot}s by sealed bids, at most one to a bidder. The two highest bids "
        "win, each only if it reaches the reserve. Every winner pays the greater of the reserve "
        "and the third-highest bid"
    )
    story: list[str | EssentialFact] = [
        f"The town of {owner} sells {rules}. Ties are broken by lot, and everyone plays their "
        "weakly dominant strategy. Each bidder knows their own value. The values, in {money}, "
        "are independent, with these chances:",
        bullets(f"{name}: {chances(shares[at], values[at])}" for at, name in enumerate(bidders)),
        EssentialFact(
            "reserve", f"The reserve is {reserve}.", "There is a reserve, which is not on record."
        ),
    ]
    parts = [Part("revenue", "the town's expected revenue", revenue)]
    if level != "easy":
        meaning = "the expected sum, over all who win, of value minus payment"
        parts.append(Part("surplus", meaning, worth - revenue))
    reasoning = (
        f"Everyone bids their value. The reserve alone brings an expected {decimal(base)}, and "
        f"losing bids above it add {decimal(revenue - base)}. What is sold has an expected value "
        f"of {decimal(worth)} to those who win it."
    )
    facts = {"values": values, "shares": shares, "reserve": reserve, "lots": lots}
    return Problem(story, parts, reasoning, facts)


@template
def matrix_game(random: Random, level: Level) -> Problem | None:
    """Asks about the only Nash equilibrium, a mixed one, of a game between two firms."""
    count = by_level(level, 2, 3, 4)
    mine = [numbers(random, count, 10, 60) for _ in range(count)]
    # Partly opposed interests make a single, mixed equilibrium common enough to draw.
    theirs = [[random.randint(62, 95) - row[at] for row in mine] for at in range(count)]
    if has_pure_equilibrium(mine, theirs) or not (mixes := sole_equilibrium(mine, theirs)):
        return None
    my_mix, their_mix = mixes
    played = [at for at, chance in enumerate(my_mix) if chance]
    if len(played) < by_level(level, 2, 2, 3):
        return None

    me, rival = firms(random, 2)
    choice, moves = random.choice(_CONTESTS)
    move = random.choice(played)

    def table(owner: str, payoffs: list[list[int]]) -> str:
        return f"The profits of {owner}, in {{money}}:\n" + bullets(
            f"with {own}: " + series(f"{n} against {to}" for n, to in zip(row, moves, strict=False))
            for own, row in zip(moves, payoffs, strict=False)
        )

    story: list[str | EssentialFact] = [
        f"{me} and {rival} each pick {choice}, once and at the same time, and may randomise. "
        "Each maximises its own expected profit, which depends on both picks. The game need not "
        "be symmetric or zero-sum.",
        table(me, mine),
        EssentialFact("theirs", table(rival, theirs), f"The profits of {rival} are not on record."),
    ]
    profit = sum(payoff * chance for payoff, chance in zip(mine[move], their_mix, strict=True))
    meaning = f"the chance, from 0 to 1, that {me} picks {moves[move]} in the Nash equilibrium"
    parts = [
        Part("probability", meaning, my_mix[move], 3),
        Part("profit", f"the expected profit of {me} there", profit),
    ]
    reasoning = (
        "No pair of pure picks is stable. In the only equilibrium, each mix leaves the other firm "
        f"indifferent among the picks that it uses: {me} mixes {series(my_mix)}, and {rival} "
        f"mixes {series(their_mix)}."
    )
    return Problem(story, parts, reasoning, {"mine": mine, "theirs": theirs, "move": move})


TEMPLATES = (cournot, sealed_bids, matrix_game)
