"""News is written to the ledger before it is sent, so an outage or a crash loses none."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, sleep

from benchledger.domain.alerts import (
    Alert,
    AlertCleared,
    AlertRaised,
    AlertsDelivered,
    Topic,
    Wording,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import LeaseHeldError, acquire_lease, holding_leases
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.texts import read_texts
from benchledger.tracking.alerts.destinations import DeliveryError, Destination, compose
from benchledger.tracking.alerts.findings import Findings, news, recoveries

_PATIENCE_S = 40
_POLL_S = 0.2


def record(store: Store, destination: Destination, findings: Findings) -> None:
    """Note what is news to `destination`, and what has recovered."""
    to, batch = destination.fingerprint, Batch()
    with store.writing() as writer:
        heard = _heard(writer, to)
        for topic in recoveries(findings, heard):
            batch.add(AlertCleared(destination=to, topic=topic))
        for notice in news(findings, heard):
            text, name = batch.text(notice.wording.model_dump_json()), secrets.token_hex(6)
            batch.add(AlertRaised(destination=to, id=name, alert=notice.alert, wording=text))
        writer.write(batch)


def deliver(store: Store, destination: Destination, dashboard: str) -> bool:
    """Send all that `destination` is owed as one message. Returns whether there was any."""
    to = destination.fingerprint
    with _alone_with(store, destination):
        if not (owed := _owed(store, to)):
            return False
        summaries = [each for each in owed if each.alert.topic.kind == "summary"]
        worth_sending = [each for each in owed if each not in summaries[:-1]]
        texts = read_texts(store, (each.wording for each in worth_sending))
        alerts = [
            (each.alert.topic.kind, _wording(each.alert.topic, texts.get(each.wording), dashboard))
            for each in worth_sending
        ]
        destination.send(compose(alerts, destination.room))
        store.append(AlertsDelivered(destination=to, ids=tuple(each.id for each in owed)))
    return True


def send_unrecorded(destination: Destination, findings: Findings) -> bool:
    """For when the ledger is down, and cannot say what is news."""
    if alerts := [(each.alert.topic.kind, each.wording) for each in findings.notices]:
        destination.send(compose(alerts, destination.room))
    return bool(alerts)


def _heard(source: Reader, destination: str) -> dict[Topic, list[Alert]]:
    clearings = read_indexed_events(source, AlertCleared, destination)
    cleared = {filing.event.topic: filing.seq for filing in clearings}
    heard = defaultdict(list)
    for seq, _, event in read_indexed_events(source, AlertRaised, destination):
        if seq > cleared.get(event.alert.topic, 0):
            heard[event.alert.topic].append(event.alert)
    return heard


def _owed(source: Reader, destination: str) -> list[AlertRaised]:
    deliveries = read_indexed_events(source, AlertsDelivered, destination)
    delivered = {name for filing in deliveries for name in filing.event.ids}
    raised = read_indexed_events(source, AlertRaised, destination)
    return [filing.event for filing in raised if filing.event.id not in delivered]


def _wording(topic: Topic, stored: str | None, dashboard: str) -> Wording:
    if stored is not None:
        return Wording.model_validate_json(stored)
    heading = f"{topic.kind.replace('_', ' ').upper()}  {':'.join(topic.about)}"
    return Wording(heading=heading, url=dashboard, details=("[redacted]",))


@contextmanager
def _alone_with(store: Store, destination: Destination) -> Iterator[None]:
    """Nights of different benchmarks can end at once, and would both send what is owed."""
    deadline = monotonic() + _PATIENCE_S
    while True:
        try:
            with store.writing() as writer:
                claim = acquire_lease(writer, f"alerting {destination.fingerprint}")
            break
        except LeaseHeldError:
            if monotonic() > deadline:
                raise DeliveryError(
                    f"Another night is still alerting {destination.name}."
                ) from None
            sleep(_POLL_S)
    with holding_leases(store, [claim]):
        yield
