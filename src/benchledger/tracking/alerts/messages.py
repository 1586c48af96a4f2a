"""Composes alerts as one plain-text message, which is as full as its destination allows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import get_args

from benchledger.domain.alerts import AlertText, Kind
from benchledger.tracking.alerts.destinations import AlertMessage

_KINDS_BY_SEVERITY: tuple[Kind, ...] = get_args(Kind)
_TONES = {
    "drift": "warning",
    "change_point": "warning",
    "incomplete_night": "warning",
    "summary": "info",
}
_LONGEST_LINE = 500
# Discord, Mattermost and others act on mentions and Markdown links even in plain text.
_ACTS_IN_CHAT = re.compile(r"(?<![\w/])@(?=\S)|@(?=everyone|here)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_SHORTEST_HEADING = 10

Fits = Callable[[AlertMessage], bool]


def compose(alerts: Sequence[tuple[Kind, AlertText]], fits: Fits) -> AlertMessage:
    """Compose one message from `alerts`, which are oldest first, with the most severe on top.

    Until it fits, details are dropped first, and then the least severe alerts. The heading and the
    link of the most severe are kept longest.
    """
    nights = list(dict.fromkeys(wording.night for _, wording in alerts))
    ordered = sorted(
        alerts,
        key=lambda alert: (_KINDS_BY_SEVERITY.index(alert[0]), -nights.index(alert[1].night)),
    )
    wordings, tone = [wording for _, wording in ordered], _TONES.get(ordered[0][0], "failure")
    kinds = list(dict.fromkeys(kind.replace("_", " ") for kind, _ in ordered))
    night = f" (night {nights[0]})" if len(nights) == 1 and nights[0] else ""
    titles = [f"benchledger: {', '.join(kinds)}{night}", f"benchledger: {kinds[0]}"]
    whole = (
        AlertMessage(title, body, tone)
        for body in _candidate_bodies(wordings, dated=len(nights) > 1)
        for title in titles
    )
    return _first_that_fits(chain(whole, _one_liners(wordings, titles[-1], tone)), fits)


def compose_test(dashboard: str, fits: Fits) -> AlertMessage:
    """Compose the message that shows a destination to work."""
    wording = AlertText(heading="The nights' alerts will arrive here.", url=dashboard)
    whole = AlertMessage("benchledger: test", _format_alert(wording, None, dated=False))
    return _first_that_fits([whole, *_one_liners([wording], whole.title, whole.tone)], fits)


def _first_that_fits(messages: Iterable[AlertMessage], fits: Fits) -> AlertMessage:
    """If none fits, the last and shortest is returned, for the service to take or refuse."""
    for message in messages:
        if fits(message):
            break
    return message


def _candidate_bodies(wordings: Sequence[AlertText], *, dated: bool) -> Iterator[str]:
    """Yield ever shorter versions of a message's body, starting with the whole."""
    for of_first, of_others in ((None, None), (10, 10), (3, 3), (3, 1), (3, 0), (1, 0), (0, 0)):
        blocks = [
            _format_alert(each, of_others if place else of_first, dated=dated)
            for place, each in enumerate(wordings)
        ]
        yield "\n\n".join(blocks)
    for kept in range(len(blocks) - 1, 0, -1):
        yield "\n\n".join([*blocks[:kept], f"And {len(blocks) - kept} more."])


def _one_liners(wordings: Sequence[AlertText], title: str, tone: str) -> Iterator[AlertMessage]:
    """Yield ever shorter lines on the first alert, for a text message or a desktop notification.

    A link is never cut. If it is too long by itself, the heading goes without it.
    """
    heading, url = _sanitise(wordings[0].heading), wordings[0].url
    more = f" (+{len(wordings) - 1} more)" if wordings[1:] else ""
    cuts = (f"{heading[:end]}..." for end in range(len(heading) - 4, _SHORTEST_HEADING - 1, -4))
    lines = [f"{text}{more}" for text in (heading, *cuts)]
    yield AlertMessage(title, f"{lines[0]} {url}", tone)
    for body in (*(f"{line} {url}" for line in lines), url, *lines):
        yield AlertMessage("", body, tone)


def _format_alert(wording: AlertText, most: int | None, *, dated: bool) -> str:
    night = [f"Night {wording.night}"] if dated and wording.night else []
    details = [f"  {_sanitise(line)}" for line in (*night, *wording.details[:most])]
    if most and len(wording.details) > most:
        details.append("  ...")
    return "\n".join([_sanitise(wording.heading), *details, f"  Dashboard: {wording.url}"])


def _sanitise(text: str) -> str:
    """Make a text safe to send: one printable line, whose mentions and links do nothing in chat.

    With a line break, a text could pass for a finding of its own.
    """
    line = "".join(filter(str.isprintable, re.sub(r"\s", " ", text)))
    if len(line) > _LONGEST_LINE:
        line = line[:_LONGEST_LINE] + "..."
    return _ACTS_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line)
