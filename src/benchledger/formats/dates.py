"""Parses a column of dates in the usual spellings, as UTC.

ISO 8601, `4 March 2024`, `04.03.2024` and Unix time are read. A date that could be misread is
refused: a partial one, a zone's name other than UTC or GMT, a spreadsheet's day number, and
`03/04/2024` unless other dates in the column settle the order of day and month.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

from benchledger.formats.cells import quoted

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_UNIX_TIME = re.compile(r"(\d{10})(?:\.(\d+)|(\d{3}|\d{6}|\d{9}))?")
# dateutil reads UTC+2 the POSIX way, as two hours behind.
_NAME_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")
_ADVICE = "Write dates as 2024-01-31 or 2024-01-31T14:00:00Z"


def day_comes_first(spellings: Iterable[str]) -> bool | None:
    """Infers from dates such as 31/01/2024 whether a column puts the day before the month.

    Returns None if no date shows the order, or if they disagree.
    """
    orders = set()
    for parts in filter(None, map(_YEAR_LAST.search, spellings)):
        if (order := _shows_day_first(parts)) is not None:
            orders.add(order)
    return orders.pop() if len(orders) == 1 else None


def _shows_day_first(parts: re.Match[str]) -> bool | None:
    first, second = int(parts[1]), int(parts[3])
    return first > 12 if (first > 12) != (second > 12) else None


def read_date(spelling: str, day_first: bool | None) -> datetime | None:
    """Parses a date, or returns None for an empty text. A time without a zone is UTC."""
    if not spelling:
        return None
    if unix := _UNIX_TIME.fullmatch(spelling):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or unix[3] or 0}"), UTC)
    parts = _YEAR_LAST.search(spelling)
    day_first = _decide_day_first(spelling, parts, day_first) if parts else False
    try:
        moment = _parse(spelling, day_first)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError) as error:
        problem = "is not a full date with a known time zone or none"
        raise ValueError(f"{quoted(spelling)} {problem}. {_ADVICE}") from error


def _decide_day_first(spelling: str, parts: re.Match[str], column_day_first: bool | None) -> bool:
    if parts[2] == "-" and len(parts[4]) == 2:
        raise ValueError(f"{quoted(spelling)} could start or end with its year. {_ADVICE}")
    for order in (_shows_day_first(parts), column_day_first):
        if order is not None:
            return order
    # Wherever dates are written with full stops, the day comes first.
    if parts[2] == "." or int(parts[1]) == int(parts[3]) or int(parts[1]) > 12:
        return True
    raise ValueError(
        f"{quoted(spelling)} could have the day or the month first, and the other dates do not "
        f"settle which. {_ADVICE}"
    )


def _parse(spelling: str, day_first: bool) -> datetime:
    try:
        return datetime.fromisoformat(spelling)
    except ValueError:
        if len(spelling) > 80 or spelling.isdigit():
            raise
    spelling = _NAME_BEFORE_OFFSET.sub("", spelling)
    # dateutil fills a missing year, month or day from its default: two defaults show that.
    one, other = (
        parser.parse(spelling, default=default, dayfirst=day_first, tzinfos=_zone)
        for default in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
    )
    if one != other:
        raise ValueError("part of the date is missing")
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise ValueError("names such as CST stand for several time zones")
    return timezone(timedelta(seconds=offset or 0))
