"""Holds a project's ledger against what its project file asks for."""

from datetime import datetime
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.gating.policy import configured_policy
from benchledger.queries.overview import Overview, last_due, missing_nights, read_overview
from benchledger.queries.standings import Expectations
from benchledger.services.bisection_history import BisectionRecord, read_bisections
from benchledger.storage.decisions import latest_decision
from benchledger.storage.store import Reader

_MOST_CAUSES = 20
"""Only so many of the worst regressions have their bisections looked up, which takes a moment."""


class ProjectState(NamedTuple):
    overview: Overview
    causes: dict[str, BisectionRecord]
    """What the search for the cause of a regression found, by the id of the run."""
    missing_nights: list[datetime]
    schedule_error: str | None
    """Why it is not known which nights were due."""


def read_project_state(project: Project, source: Reader, now: datetime) -> ProjectState:
    cron, timezone = project.settings.nightly.cron, project.settings.nightly.timezone
    try:
        due, schedule_error = last_due(cron, timezone, now), None
    except InputError as error:
        due, schedule_error = None, str(error)
    rules = cache(partial(configured_policy, project))
    pairs, borrowed = project.settings.pairs(), project.baseline_names()
    purposes = {name: each.purpose for name, each in project.settings.benchmarks.items()}
    expected = Expectations(pairs, borrowed, rules, project.quality, due, purposes)
    overview = read_overview(source, now, expected)
    missing = missing_nights(overview.night_runs, cron, timezone, now) if due else []
    return ProjectState(overview, _read_causes(source, overview), missing, schedule_error)


def _read_causes(source: Reader, overview: Overview) -> dict[str, BisectionRecord]:
    """Find each regression's culprit, or else what its last search came to."""
    gates = (each.gate for each in overview.standings)
    causes = {}
    for c in islice((c for c in gates if c and c.verdict == "regression"), _MOST_CAUSES):
        decision = latest_decision(source, c.candidate)
        if found := decision and read_bisections(source, decision, c):
            causes[c.candidate] = next((each for each in found if each.culprit), found[0])
    return causes
