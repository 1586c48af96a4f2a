"""Records alerts in the ledger and then delivers them, so that an outage or a crash loses none.

Delivery is at least once: a message is sent again if the process dies before recording that it was
delivered.
"""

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
    AlertText,
    Topic,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import LeaseHeldError, acquire_lease, hold_leases
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.texts import read_texts
from benchledger.tracking.alerts.destinations import DeliveryError, Destination
from benchledger.tracking.alerts.messages import compose
from benchledger.tracking.alerts.repeats import Findings, new_notices, recoveries

_LEASE_WAIT_S = 40
_POLL_S = 0.2


def record_findings(store: Store, destination: Destination, findings: Findings) -> None:
    """Record the findings that are new to `destination`, and the topics that have recovered."""
    fingerprint, batch = destination.fingerprint, Batch()
    with store.writing() as writer:
        open_alerts = _read_open_alerts(writer, fingerprint)
        for topic in recoveries(findings, open_alerts):
            batch.add(AlertCleared(destination=fingerprint, topic=topic))
        for notice in new_notices(findings, open_alerts):
            text, name = batch.text(notice.wording.model_dump_json()), secrets.token_hex(6)
            batch.add(
                AlertRaised(destination=fingerprint, id=name, alert=notice.alert, wording=text)
            )
        writer.write(batch)


def deliver(store: Store, destination: Destination, dashboard: str) -> bool:
    """Send a destination's undelivered alerts as one message, and return whether there were any.

    Of several undelivered summaries, only the last is sent.
    """
    fingerprint = destination.fingerprint
    with _delivery_lease(store, destination):
        if not (undelivered := _read_undelivered(store, fingerprint)):
            return False
        summaries = [each for each in undelivered if each.alert.topic.kind == "summary"]
        worth_sending = [each for each in undelivered if each not in summaries[:-1]]
        texts = read_texts(store, (each.wording for each in worth_sending))
        alerts = [
            (each.alert.topic.kind, _wording(each.alert.topic, texts.get(each.wording), dashboard))
            for each in worth_sending
        ]
        destination.send(compose(alerts, destination.fits))
        store.append(
            AlertsDelivered(destination=fingerprint, ids=tuple(each.id for each in undelivered))
        )
    return True


def send_unrecorded(destination: Destination, findings: Findings) -> bool:
    """Send every notice without recording it, and return whether there were any.

    This is for when the ledger is down, and so cannot say which notices are new.
    """
    if alerts := [(each.alert.topic.kind, each.wording) for each in findings.notices]:
        destination.send(compose(alerts, destination.fits))
    return bool(alerts)


def _read_open_alerts(source: Reader, destination: str) -> dict[Topic, list[Alert]]:
    """Read the alerts raised for a destination on each topic since that topic last recovered."""
    clearings = read_indexed_events(source, AlertCleared, destination)
    cleared = {stored.event.topic: stored.seq for stored in clearings}
    open_alerts = defaultdict(list)
    for seq, _, event in read_indexed_events(source, AlertRaised, destination):
        if seq > cleared.get(event.alert.topic, 0):
            open_alerts[event.alert.topic].append(event.alert)
    return open_alerts


def _read_undelivered(source: Reader, destination: str) -> list[AlertRaised]:
    deliveries = read_indexed_events(source, AlertsDelivered, destination)
    delivered = {name for stored in deliveries for name in stored.event.ids}
    raised = read_indexed_events(source, AlertRaised, destination)
    return [stored.event for stored in raised if stored.event.id not in delivered]


def _wording(topic: Topic, stored: str | None, dashboard: str) -> AlertText:
    if stored is not None:
        return AlertText.model_validate_json(stored)
    heading = f"{topic.kind.replace('_', ' ').upper()}  {':'.join(topic.about)}"
    return AlertText(heading=heading, url=dashboard, details=("[redacted]",))


@contextmanager
def _delivery_lease(store: Store, destination: Destination) -> Iterator[None]:
    """Hold a lease on sending to a destination, waiting a while if another night has it.

    Nights of different benchmarks can end at once, and would both send the undelivered alerts.
    """
    deadline = monotonic() + _LEASE_WAIT_S
    while True:
        try:
            with store.writing() as writer:
                lease = acquire_lease(writer, f"alerting {destination.fingerprint}")
            break
        except LeaseHeldError:
            if monotonic() > deadline:
                raise DeliveryError(
                    f"Another night is still alerting {destination.name}."
                ) from None
            sleep(_POLL_S)
    with hold_leases(store, [lease]):
        yield
