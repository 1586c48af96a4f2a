"""Defines the five invented services, each with its tools and a generator of tasks.

An easy task states its values, a medium one needs a conversion, and a hard one several steps.
"""

from datetime import date, timedelta
from random import Random

from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level
from benchledger.suites.tool_calling.tasks import Service, ToolTask, parameter

# Not from `strftime`, whose names follow the locale.
_MONTHS = "January February March April May June July August September October November December"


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
    draw_task=_shipment,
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
    draw_task=_payment,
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
    draw_task=_order,
)


def _format_date(day: date) -> str:
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"


def _hh_mm(minutes: int) -> str:
    return f"{minutes // 60:02d}:{minutes % 60:02d}"


def _time_pm(minutes: int) -> str:
    return f"{minutes // 60 - 12}:{minutes % 60:02d} pm"


def _meeting(random: Random, level: Level) -> ToolTask:
    people = names(random, random.randint(2, 4))
    day = date(2031, 1, 1) + timedelta(random.randrange(1400))
    start, length = random.randrange(13 * 60, 17 * 60, 5), random.randrange(25, 150, 5)
    ahead, end = random.randint(9, 45), _time_pm(start + length)
    on, at = {
        "easy": (day.isoformat(), f"It starts at {_hh_mm(start)} and lasts {length} minutes."),
        "medium": (_format_date(day), f"It runs from {_time_pm(start)} to {end}."),
        "hard": (
            f"the date {ahead} days after {_format_date(day - timedelta(ahead))}",
            f"It lasts {length} minutes and ends at {end}.",
        ),
    }[level]
    invitation = f"Book a meeting for {', '.join(people[:-1])} and {people[-1]}"
    return ToolTask(
        request=f"{invitation} on {on}. {at}",
        arguments={
            "attendees": {"$any_order": people},
            "date": day.isoformat(),
            "start": _hh_mm(start),
            "minutes": length,
        },
        reasoning=f"On {day}, {_hh_mm(start)} to {_hh_mm(start + length)} is {length} minutes.",
        size=length,
        incomplete=f"{invitation}. {at}",
        lacking="date",
    )


def _watering(random: Random, level: Level) -> ToolTask:
    [bed] = names(random, 1)
    width, length, rate = random.randint(2, 9), random.randint(10, 30), random.randint(2, 7)
    litres, weeks = width * length * rate, random.randint(1, 3)
    days = weeks * 7
    interval = f"every {days} days" if level == "easy" else f"every {weeks} weeks"
    amount, steps = {
        "easy": (f"Use {litres} litres each time.", "The amount is stated."),
        "medium": (
            f"It covers {width * length} square metres, and each needs {rate} litres each time.",
            f"{width * length} x {rate} = {litres} litres.",
        ),
        "hard": (
            f"It is a rectangle of {width * 100} cm by {length} m, and each square metre needs "
            f"{rate * 1000} ml each time.",
            f"{width} m x {length} m x {rate} litres = {litres} litres.",
        ),
    }[level]
    return ToolTask(
        request=f"Have the bed {bed} watered {interval.replace(' 1 weeks', ' week')}. {amount}",
        arguments={"bed": bed, "plan": {"litres": litres, "every_days": days}},
        reasoning=f"{steps} The interval is {days} days.",
        size=litres,
        incomplete=f"Have the bed {bed} watered regularly. {amount}",
        lacking="every_days",
    )


MEETING = Service(
    action="book_meeting",
    purpose="Books a new meeting.",
    parameters={
        "attendees": parameter("array", "The names of those invited.", items={"type": "string"}),
        "date": parameter("string", "As YYYY-MM-DD."),
        "start": parameter("string", "As HH:MM, on the 24-hour clock."),
        "minutes": parameter("integer", "How long it lasts."),
    },
    optional=(),
    limit="meetings of {} minutes",
    neighbours={
        "cancel_meeting": "Removes a meeting from the calendar.",
        "fetch_transcript": "Fetches what was said in a past meeting.",
    },
    draw_task=_meeting,
)
WATERING = Service(
    action="start_watering",
    purpose="Starts watering a garden bed at regular intervals.",
    parameters={
        "bed": parameter("string", "The bed's name alone, in one word."),
        "plan": parameter(
            "object",
            "How much, and how often.",
            properties={
                "litres": parameter("integer", "For the whole bed, each time."),
                "every_days": parameter("integer", "The interval, in days."),
            },
            required=["litres", "every_days"],
        ),
    },
    optional=(),
    limit="plans of {} litres each time",
    neighbours={
        "stop_watering": "Ends a watering plan that is running.",
        "start_draining": "Starts pumping water out of a bed at regular intervals.",
    },
    draw_task=_watering,
)
