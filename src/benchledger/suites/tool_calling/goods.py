"""Jobs about goods and money. An easy one states its values, and the others must be worked out."""

from random import Random

from benchledger.suites.drawing import Level
from benchledger.suites.names import firms, names
from benchledger.suites.tool_calling.jobs import Service, ToolTask, parameter


def _shipment(random: Random, level: Level) -> ToolTask:
    [town] = names(random, 1)
    count, each, box = random.randint(3, 14), random.randint(120, 890), random.randint(150, 480)
    grams = count * each + box
    weight, steps = {
        "easy": (f"It weighs {grams} g.", "The weight is stated."),
        "medium": (f"It weighs {grams / 1000} kg.", f"{grams / 1000} kg is {grams} g."),
        "hard": (
            f"It holds {count} jars of {each} g each, and the packaging adds {box / 1000} kg.",
            f"It weighs {count} x {each} + {box} = {grams} g.",
        ),
    }[level]
    speed = random.choice(("", " It must go by express.", " Express is not wanted."))
    express = True if "must" in speed else {"$optional": False}
    return ToolTask(
        request=f"Send a parcel to {town}. {weight}{speed}",
        arguments={"town": town, "weight_grams": grams, "express": express},
        reasoning=steps,
        size=grams,
        incomplete=f"Send a parcel to {town}.{speed}",
        lacking="weight_grams",
    )


def _payment(random: Random, level: Level) -> ToolTask:
    [firm], invoice = firms(random, 1), f"INV-{random.randint(10_000, 99_999)}"
    euros, discount = random.randint(90, 2400), random.choice((2, 3, 4, 6, 8, 12, 15))
    credit = random.randint(500, 4000)
    cents = euros * (100 - discount) - credit
    amount, steps = {
        "easy": (f"The amount is {cents} euro cents.", "The amount is stated."),
        "medium": (f"The amount is {cents / 100:,.2f} euros.", f"That is {cents} cents."),
        "hard": (
            f"It is for {euros} euros. Take off our {discount}% discount first, "
            f"and then a credit of {credit / 100:.2f} euros.",
            f"In cents, {euros} x {100 - discount} - {credit} = {cents}.",
        ),
    }[level]
    return ToolTask(
        request=f"Pay invoice {invoice}, issued by {firm}. {amount}",
        arguments={"payee": firm, "invoice": invoice, "amount_cents": cents},
        reasoning=steps,
        size=cents,
        incomplete=f"Pay the latest invoice issued by {firm}. {amount}",
        lacking="invoice",
    )


def _order(random: Random, level: Level) -> ToolTask:
    code = f"{''.join(random.sample('BDFHKMPRTVX', 2))}-{random.randint(1000, 9999)}"
    cartons, per_carton = random.randint(4, 45), random.choice((6, 8, 12, 18, 24, 36))
    stock = random.randint(11, 90)
    wanted = stock + cartons * per_carton - random.randint(1, per_carton - 1)
    amount, steps = {
        "easy": (f"We need {cartons} cartons.", "The number of cartons is stated."),
        "medium": (
            f"We need {cartons * per_carton} more pieces, and a carton holds {per_carton}.",
            f"{cartons * per_carton} / {per_carton} = {cartons} cartons.",
        ),
        "hard": (
            f"We have {stock} pieces and must reach at least {wanted}, with as few cartons as "
            f"possible. A carton holds {per_carton}.",
            f"({wanted} - {stock}) / {per_carton}, rounded up, is {cartons} cartons.",
        ),
    }[level]
    return ToolTask(
        request=f"Order article {code}. {amount}",
        arguments={"article": code, "cartons": cartons},
        reasoning=steps,
        size=cartons,
        incomplete=f"Order the article that is running low. {amount}",
        lacking="article",
    )


SHIPPING = Service(
    action="send_parcel",
    purpose="Sends a parcel to a town.",
    parameters={
        "town": parameter("string", "Where it goes."),
        "weight_grams": parameter("integer", "The total weight, in grams."),
        "express": parameter("boolean", "Whether it goes by express.", default=False),
    },
    optional=("express",),
    limit="parcels of {} grams",
    neighbours={
        "track_parcel": "Finds a parcel that is already on its way.",
        "cancel_parcel": "Calls back a parcel that was sent earlier.",
    },
    job=_shipment,
)
PAYING = Service(
    action="pay_invoice",
    purpose="Pays a supplier's invoice.",
    parameters={
        "payee": parameter("string", "The supplier's full name."),
        "invoice": parameter("string", "The invoice's number, with its prefix."),
        "amount_cents": parameter("integer", "The amount, in euro cents."),
    },
    optional=(),
    limit="payments of {} cents",
    neighbours={
        "dispute_invoice": "Contests an invoice, so that it is not paid.",
        "reverse_payment": "Takes back a payment that was made earlier.",
    },
    job=_payment,
)
ORDERING = Service(
    action="order_stock",
    purpose="Orders whole cartons of an article.",
    parameters={
        "article": parameter("string", "The article's code."),
        "cartons": parameter("integer", "How many cartons."),
    },
    optional=(),
    limit="orders of {} cartons",
    neighbours={
        "return_stock": "Sends cartons back to the supplier.",
        "write_off_stock": "Records cartons as damaged or lost.",
    },
    job=_order,
)
