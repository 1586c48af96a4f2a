"""Composes alerts as plain text, and sends them to their destinations through Apprise.

A destination's URL holds a secret, so nothing here shows, stores or logs one.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, get_args

from benchledger.config.settings import AlertSettings, FromEnvironment
from benchledger.domain.alerts import AlertText, Kind
from benchledger.domain.errors import BenchledgerError, InputError

if TYPE_CHECKING:
    from apprise import NotifyBase


ALERTS_VARIABLE = "BENCHLEDGER_ALERTS"
_TIMEOUT_S = 30
# A comma can also stand within a URL, between recipients.
_SEPARATOR = re.compile(r"[,;]?\s+|[,;](?=\w+://)")

_KINDS_BY_SEVERITY: tuple[Kind, ...] = get_args(Kind)
_TONES = {"change_point": "warning", "incomplete_night": "warning", "summary": "info"}
_LONGEST_LINE = 500
# Discord, Mattermost and others act on mentions and Markdown links even in plain text.
_ACTS_IN_CHAT = re.compile(r"(?<![\w/])@(?=\S)|@(?=everyone|here)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


class DeliveryError(BenchledgerError):
    """A message could not be delivered to a destination."""


@dataclass(frozen=True)
class Destination:
    """A service that receives alerts. The ledger knows it only by `fingerprint`, a URL's hash."""

    name: str
    """Safe to print: the service, and where its URL was given."""
    fingerprint: str
    service: "NotifyBase" = field(repr=False)

    @property
    def max_body_length(self) -> int:
        """How many characters the service takes in a message's body."""
        return int(self.service.body_maxlen)

    def send(self, message: "AlertMessage") -> None:
        from apprise import Apprise

        # Declared as text, it is escaped for services that take HTML or Markdown.
        result = Apprise(self.service).notify(
            message.body, message.title, message.tone, body_format="text", timeout=_TIMEOUT_S
        )
        if not result:
            # Apprise's own words can quote a part of the URL.
            status = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
            cause = f"it answered HTTP {status[1]}" if status else "it is unreachable or refused"
            raise DeliveryError(f"No alert could be sent to {self.name}: {cause}.")


def destinations(settings: AlertSettings) -> list[Destination]:
    """Return the configured destinations. Raises `InputError` if any is given wrongly."""
    usable, problems = read_destinations(settings)
    if problems:
        raise InputError("\n".join(problems))
    return usable


def read_destinations(settings: AlertSettings) -> tuple[list[Destination], list[str]]:
    """Return the usable destinations, and a message for each that is given wrongly."""
    given, problems = dict(_urls_in(ALERTS_VARIABLE)), []
    for number, entry in enumerate(settings.to, 1):
        place = f"entry {number} of alerts.to"
        if not isinstance(entry, FromEnvironment):
            given[entry.strip()] = place
        elif found := dict(_urls_in(entry.env)):
            given |= found
        else:
            problems.append(f"{entry.env} is not set, and {place} names it. Set it.")
    usable = []
    for url, place in given.items():
        if service := _service(url):
            usable.append(
                Destination(f"{service.service_name} ({place})", _fingerprint(url), service)
            )
        else:
            problems.append(f"Alerts cannot go to {place}: {_advice(url)}")
    return usable, problems


def _urls_in(variable: str) -> Iterator[tuple[str, str]]:
    """Yield each URL in an environment variable, with a printable description of its place.

    Quotes are stripped, since Docker's env files leave them in a value.
    """
    words = (word.strip("\"'") for word in _SEPARATOR.split(os.environ.get(variable, "")))
    for number, url in enumerate(filter(None, words), 1):
        yield url, f"URL {number} of {variable}"


def _service(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    logger = logging.getLogger("apprise")
    logger.propagate = False
    # Without these, a chat client would fetch Apprise's logo from the internet.
    asset = AppriseAsset(
        app_id="benchledger", app_desc="benchledger", image_url_mask="", image_url_logo=""
    )
    try:
        return Apprise.instantiate(url, asset)
    except Exception:  # A service's parser may raise anything, and quote the URL.
        return None


def _advice(url: str) -> str:
    if url.lower().startswith(("http://", "https://")):
        return "for a webhook, write json:// in place of http://, or jsons:// for https://."
    return (
        "it is not a complete Apprise URL, such as slack://TOKEN_A/TOKEN_B/TOKEN_C, "
        "mailtos://USER:PASSWORD@example.com or jsons://example.com/hook."
    )


@cache
def _fingerprint(url: str) -> str:
    """Hash a URL slowly and keep 32 bits, so that the ledger does not give away a weak password."""
    secret = url.encode(errors="replace")
    return hashlib.scrypt(secret, salt=b"benchledger", n=2**14, r=8, p=1, dklen=4).hex()


class AlertMessage(NamedTuple):
    title: str
    """It becomes a header, so it holds nothing that a user or a model wrote."""
    body: str
    tone: str = "info"


def compose(alerts: Sequence[tuple[Kind, AlertText]], max_length: int) -> AlertMessage:
    """Compose one message from `alerts`, which are oldest first, with the most severe on top.

    If the body is too long, details are dropped first, and then the least severe alerts.
    """
    nights = list(dict.fromkeys(wording.night for _, wording in alerts))
    ordered = sorted(
        alerts,
        key=lambda alert: (_KINDS_BY_SEVERITY.index(alert[0]), -nights.index(alert[1].night)),
    )
    kinds = list(dict.fromkeys(kind for kind, _ in ordered))
    title = f"benchledger: {', '.join(kind.replace('_', ' ') for kind in kinds)}"
    if len(nights) == 1 and nights[0]:
        title += f" (night {nights[0]})"
    bodies = _candidate_bodies([wording for _, wording in ordered], dated=len(nights) > 1)
    body = next((body for body in bodies if len(body) <= max_length), ordered[0][1].url)
    return AlertMessage(title, body, _TONES.get(kinds[0], "failure"))


def _candidate_bodies(wordings: Sequence[AlertText], *, dated: bool) -> Iterator[str]:
    """Yield ever shorter versions of a message's body, starting with the whole."""
    for details in (None, 10, 3):
        yield "\n\n".join(_format_alert(each, details, dated=dated) for each in wordings)
    blocks = [_format_alert(each, 0, dated=dated) for each in wordings]
    yield "\n\n".join(blocks)
    for kept in range(len(blocks) - 1, 0, -1):
        yield "\n\n".join([*blocks[:kept], f"And {len(blocks) - kept} more."])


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
