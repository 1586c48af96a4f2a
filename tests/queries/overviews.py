"""Reads what the overview would show, without a page."""

from datetime import UTC, datetime, timedelta

from benchledger.config.project import Project
from benchledger.dashboards.overview_nights import make_notices
from benchledger.dashboards.overview_rows import make_rows
from benchledger.domain.events import (
    RunFinished,
    RunStarted,
)
from benchledger.domain.runs import RunHeader, Summary
from benchledger.services.overview import read_project_state


class Seen:
    """The overview's notices, and its rows by their model."""

    def __init__(self, days_later=0):
        project, now = Project.find(), datetime.now(UTC) + timedelta(days=days_later)
        with project.open() as store:
            state = read_project_state(project, store, now)
        self.notices, self.listed = make_notices(state.overview, now), make_rows(state, now)
        self.rows = {row.standing.model: row for row in self.listed}
        self.states = {model: row.standing.state for model, row in self.rows.items()}
        self.headings = [notice.heading for notice in self.notices]

    def notes(self, model):
        return " ".join(f"{note.text} {note.command or ''}" for note in self.rows[model].notes)


def again(store, run, name, cost=None, **changes):
    """A copy of an imported-looking run, with a cost and another header."""
    header = {key: getattr(run, key) for key in RunHeader.model_fields}
    summary = {key: getattr(run, key) for key in Summary.model_fields}
    store.append(
        RunStarted(header=header | {"run": name, "imported": True} | changes),
        RunFinished(run=name, summary=summary | {"cost_usd": cost}),
    )
