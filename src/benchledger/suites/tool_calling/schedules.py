"""Jobs about dates and times, with a list and a nested object among their arguments."""

from datetime import date, timedelta
from random import Random

from benchledger.suites.drawing import Level
from benchledger.suites.names import names
from benchledger.suites.tool_calling.jobs import Service, ToolTask, parameter

# Not from `strftime`, whose names follow the locale.
_MONTHS = "January February March April May June July August September October November December"


def _spoken(day: date) -> str:
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"


def _clock(minutes: int) -> str:
    return f"{minutes // 60:02d}:{minutes % 60:02d}"


def _afternoon(minutes: int) -> str:
    return f"{minutes // 60 - 12}:{minutes % 60:02d} pm"


def _meeting(random: Random, level: Level) -> ToolTask:
    people = names(random, random.randint(2, 4))
    day = date(2031, 1, 1) + timedelta(random.randrange(1400))
    start, length = random.randrange(13 * 60, 17 * 60, 5), random.randrange(25, 150, 5)
    ahead, end = random.randint(9, 45), _afternoon(start + length)
    on, at = {
        "easy": (day.isoformat(), f"It starts at {_clock(start)} and lasts {length} minutes."),
        "medium": (_spoken(day), f"It runs from {_afternoon(start)} to {end}."),
        "hard": (
            f"the date {ahead} days after {_spoken(day - timedelta(ahead))}",
            f"It lasts {length} minutes and ends at {end}.",
        ),
    }[level]
    invitation = f"Book a meeting for {', '.join(people[:-1])} and {people[-1]}"
    return ToolTask(
        request=f"{invitation} on {on}. {at}",
        arguments={
            "attendees": {"$any_order": people},
            "date": day.isoformat(),
            "start": _clock(start),
            "minutes": length,
        },
        reasoning=f"On {day}, {_clock(start)} to {_clock(start + length)} is {length} minutes.",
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
    job=_meeting,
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
    job=_watering,
)
