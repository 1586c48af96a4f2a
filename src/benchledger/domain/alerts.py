"""Defines alerts, and the events that keep one from being sent twice.

Each destination has its own history of events, under a fingerprint of its URL.
"""

from typing import Literal

from pydantic import Field

from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.values import FrozenModel, Text

Kind = Literal["regression", "failed_audit", "incomplete_night", "drift", "change_point", "summary"]
"""The kinds of alert, the most severe first."""


class Topic(FrozenModel):
    """What an alert is about. An alert is compared with earlier ones on the same topic."""

    kind: Kind
    about: tuple[str, ...]
    """The names of what it concerns, such as a benchmark and a model."""


class Alert(FrozenModel):
    """The part of an alert that decides whether a later one on its topic is a duplicate."""

    topic: Topic
    marks: tuple[Text, ...] = ()
    """Labels for what was found. A later alert is sent if it has one that no earlier alert had."""
    floors: dict[Text, float] = Field(default_factory=dict)
    """Lower bounds on changes in score. A later alert that falls below one is sent too."""
    goals: dict[Text, float] = Field(default_factory=dict)
    """The values that these changes in score must regain before a pass counts as a recovery."""


class AlertText(FrozenModel):
    """The text of an alert, and its link to the dashboard."""

    heading: Text
    url: str
    details: tuple[Text, ...] = ()
    night: str | None = None


class _DestinationEvent(IndexedEvent):
    destination: str

    @property
    def subject(self) -> str:
        return self.destination


class AlertRaised(_DestinationEvent):
    """An alert was queued for a destination. It stays pending until it is delivered."""

    name = "alert_raised"
    text_fields = ("wording",)
    id: str
    alert: Alert
    wording: str


class AlertsDelivered(_DestinationEvent):
    """These alerts were delivered to the destination, together in one message."""

    name = "alerts_delivered"
    ids: tuple[str, ...]


class AlertCleared(_DestinationEvent):
    """The problem on a topic has ended, so an alert is sent again if it returns."""

    name = "alert_cleared"
    topic: Topic
