"""What a team is told, and the events that keep it from being told twice.

Each destination has a record of its own, under a fingerprint of its URL.
"""

from typing import Literal

from pydantic import Field

from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.values import FrozenModel, Text

Kind = Literal["regression", "failed_audit", "incomplete_night", "change_point", "summary"]
"""Gravest first."""


class Topic(FrozenModel):
    kind: Kind
    about: tuple[str, ...]
    """Such as a benchmark and a model."""


class Alert(FrozenModel):
    topic: Topic
    marks: tuple[Text, ...] = ()
    """A later alert on this topic is news if it has a mark that no earlier one had."""
    floors: dict[Text, float] = Field(default_factory=dict)
    """It is news too if it shows one of these changes in score to be lower still."""
    goals: dict[Text, float] = Field(default_factory=dict)
    """A pass is a recovery only if it has these changes back up to here."""


class Wording(FrozenModel):
    heading: Text
    url: str
    details: tuple[Text, ...] = ()
    night: str | None = None


class _OfDestination(IndexedEvent):
    destination: str

    @property
    def subject(self) -> str:
        return self.destination


class AlertRaised(_OfDestination):
    """It is owed to the destination until it is delivered."""

    name = "alert_raised"
    text_fields = ("wording",)
    id: str
    alert: Alert
    wording: str


class AlertsDelivered(_OfDestination):
    """In one message."""

    name = "alerts_delivered"
    ids: tuple[str, ...]


class AlertCleared(_OfDestination):
    """The trouble is over, so that its return is news."""

    name = "alert_cleared"
    topic: Topic
