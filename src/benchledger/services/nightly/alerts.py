"""Decides what a night alerts on, and sends it. Nothing that goes wrong here fails the night."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from benchledger.config.project import Project
from benchledger.domain.alerts import Alert, Topic
from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.domain.events import NightEnded, NightStarted
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.nights import DriftSeen
from benchledger.gating.report import describe
from benchledger.queries.drift_marks import read_confirmed_drift
from benchledger.services.nightly.plan import CRASH_WINDOW
from benchledger.services.nightly.records import recording_failed_start
from benchledger.services.nightly.summary import NOT_RUN, NightSummary, brief_lines, error_message
from benchledger.storage.event_index import StoredEvent, read_indexed_events
from benchledger.storage.leases import LeaseHeldError
from benchledger.storage.store import Reader, Store
from benchledger.tracking.alerts.destinations import DeliveryError, Destination, read_destinations
from benchledger.tracking.alerts.findings import AlertCollector
from benchledger.tracking.alerts.outbox import deliver, record_findings, send_unrecorded
from benchledger.tracking.alerts.repeats import Findings

OnProgress = Callable[[str], None]


class Alerter:
    """Sends a night's alerts. A failed delivery is returned as a warning, never raised."""

    def __init__(self, project: Project, on_progress: OnProgress) -> None:
        self._project, self._on_progress = project, on_progress
        self._dashboard = project.settings.dashboard.url
        # Where one URL is wrong and stops the night, the others hear of it.
        self.destinations, _ = read_destinations(project.settings.alerts)

    def night_ended(self, summary: NightSummary, searching: Collection[str] = ()) -> list[str]:
        """Alert on what the night found or left undone, and return any warnings.

        `searching` has the runs whose regressions are still to be bisected.
        """
        collector, warnings = AlertCollector(summary.night, self._dashboard), []
        collector.read_decision(summary.gate, summary.drift, summary.bisections, searching)
        for audit in summary.audits:
            collector.read_audit(audit)
        if gaps := list(_describe_gaps(summary)):
            collector.add(
                _incomplete_alert(summary.night), f"INCOMPLETE  Night {summary.night}", *gaps
            )
        if self._project.settings.alerts.summary:
            topic = Topic(kind="summary", about=(summary.night,))
            alert = Alert(topic=topic, marks=(summary.outcome,))
            collector.add(alert, summary.headline, *brief_lines(summary))
        try:
            self._read_trends(collector, summary)
        except Exception as error:
            warnings.append(f"Change points were not looked for. {error_message(error)}")
        return warnings + self._announce(collector.findings)

    def night_began(self, source: Reader, night: str) -> list[str]:
        """Alert if the previous night crashed, and return any warnings.

        This comes before the runs, since this night may well crash too.
        """
        if not (self.destinations and (crashed := _find_crashed_night(source, night))):
            return []
        start, name = crashed.seq, crashed.event.night
        collector = AlertCollector(name, self._dashboard)
        cause = "It never finished: its process was killed, or its machine went down."
        collector.add(_incomplete_alert(name), f"INCOMPLETE  Night {name}", cause)
        # A regression shows again tonight. Drift that it confirmed is new to no later night.
        seen = (event for seq, _, event in read_indexed_events(source, DriftSeen) if seq > start)
        collector.read_decision(None, list(read_confirmed_drift(source, seen)))
        return self._announce(collector.findings)

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Alert on any error in this block as a night that could not start, and raise it again."""
        try:
            yield
        except Exception as error:
            if self.destinations and not self._is_harmless_overlap(error):
                self._alert_failed_start(error_message(error))
            raise

    def _alert_failed_start(self, cause: str) -> None:
        collector = AlertCollector(None, self._dashboard)
        # It has no id, so a retry is known by its day and its cause.
        alert = _incomplete_alert(f"{datetime.now(UTC):%Y-%m-%d}", short(text_hash(cause)))
        heading = f"INCOMPLETE  The night of {self._project.folder.name} could not start."
        collector.add(alert, heading, *cause.splitlines())
        for warning in self._announce(collector.findings):
            self._on_progress(warning)

    def _is_harmless_overlap(self, error: Exception) -> bool:
        """Whether the error is only that another night is running, and has not hung.

        That night will report for itself.
        """
        if isinstance(error, LeaseHeldError):
            with suppress(BenchledgerError), self._project.open() as store:
                starts = read_indexed_events(store, NightStarted)
                ended = {stored.event.night for stored in read_indexed_events(store, NightEnded)}
                under_way = [start.time for start in starts if start.event.night not in ended]
                return not under_way or datetime.now(UTC) - under_way[-1] < CRASH_WINDOW
        return False

    def _read_trends(self, collector: AlertCollector, summary: NightSummary) -> None:
        if summary.interrupted or not summary.runs:
            return
        with self._project.open() as store, store.reading() as snapshot:
            for benchmark in dict.fromkeys(run.benchmark for run in summary.runs):
                models = [run.model for run in summary.runs if run.benchmark == benchmark]
                collector.read_trends(snapshot, benchmark, models)

    def _announce(self, findings: Findings) -> list[str]:
        warnings, store = [], None
        with ExitStack() as stack:
            with suppress(BenchledgerError):
                store = stack.enter_context(self._project.open())
            for destination in self.destinations:
                try:
                    if self._send(store, destination, findings):
                        self._on_progress(f"Sent an alert to {destination.name}")
                except DeliveryError as error:
                    later = " The next night tries again." if store else ""
                    warnings.append(f"{error}{later} To check it: benchledger alerts test")
                except Exception as error:
                    warnings.append(
                        f"Alerting {destination.name} went wrong. {error_message(error)}"
                    )
        return warnings

    def _send(self, store: Store | None, destination: Destination, findings: Findings) -> bool:
        if store is None:
            return send_unrecorded(destination, findings)
        try:
            record_findings(store, destination, findings)
        except BenchledgerError:
            return send_unrecorded(destination, findings)
        return deliver(store, destination, self._dashboard)


def find_project(on_progress: OnProgress, folder: Path | None = None) -> Project:
    """Find the project as `Project.find` does, but send an alert if its file is broken."""
    try:
        return Project.find(folder)
    except InputError:
        project = _read_valid_sections(folder)
        with Alerter(project, on_progress).starting(), recording_failed_start(project):
            raise


def _read_valid_sections(folder: Path | None) -> Project:
    """Read as much of a broken project file as alerts need and as is still valid."""
    for sections in (("alerts", "dashboard"), ("alerts",), ("dashboard",)):
        with suppress(InputError):
            return Project.find(folder, sections=sections)
    return Project.find(folder, sections=())


def _incomplete_alert(night: str, *marks: str) -> Alert:
    return Alert(topic=Topic(kind="incomplete_night", about=(night,)), marks=marks)


def _describe_gaps(summary: NightSummary) -> Iterator[str]:
    """Yield a line for each thing that the night could not measure or decide."""
    if summary.interrupted:
        yield "It was interrupted."
    # A benchmark that fails its controls is not run, and its audit has said so.
    explained = not summary.interrupted and not all(audit.passed for audit in summary.audits)
    if not (explained and all(problem.subject == NOT_RUN for problem in summary.problems)):
        yield from (f"{problem.subject}: {problem.message}" for problem in summary.problems)
    if decision := summary.gate:
        for each in decision.comparisons:
            if each.verdict == "inconclusive" and each.override is None:
                yield from describe(decision, each)[:2]


def _find_crashed_night(source: Reader, night: str) -> StoredEvent[NightStarted] | None:
    """Return the start of the previous night if it never ended.

    A recent night of another plan is passed over, since it may still be running.
    """
    starts = read_indexed_events(source, NightStarted)
    own = next(start for start in starts if start.event.night == night)
    earlier = [
        start
        for start in starts
        if start.seq < own.seq
        and (start.event.plan == own.event.plan or own.time - start.time > CRASH_WINDOW)
    ]
    if earlier and not read_indexed_events(source, NightEnded, earlier[-1].event.night):
        return next(start for start in earlier if start.event.night == earlier[-1].event.night)
    return None
