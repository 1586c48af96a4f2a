import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from benchledger.dashboards.overview import _points
from benchledger.domain.errors import InputError
from benchledger.domain.events import RunFinished, RunStarted
from benchledger.domain.runs import RunHeader, Summary
from benchledger.queries.overview import missing_nights, read_overview
from tests.dashboards.ledgers import START, record
from tests.dashboards.pages import open_page


def again(store, run, name, cost=None, **changes):
    """A copy of an imported-looking run, with a cost and another header."""
    header = {key: getattr(run, key) for key in RunHeader.model_fields}
    summary = {key: getattr(run, key) for key in Summary.model_fields}
    store.append(
        RunStarted(header=header | {"run": name, "imported": True} | changes),
        RunFinished(run=name, summary=summary | {"cost_usd": cost}),
    )


def test_an_empty_overview_names_the_commands_that_fill_it():
    assert "benchledger run" in open_page("overview").code[0].value


def test_the_worst_series_comes_first_with_its_change_and_history(store, cli):
    for name, right in (("fine", 30), ("bad", 15), ("worse", 5)):
        cli("promote", record(store, 0, 30, name=name).run)
        cli("gate", record(store, 1, right, name=name).run)
    record(store, 2, name="new")
    record(store, 2, name="only a trial", trial=True)
    app = open_page("overview")
    rows = app.dataframe[0].value
    assert list(rows["Model"]) == ["worse", "bad", "fine", "new"]
    assert list(rows["Verdict"]) == ["✕ Regression", "✕ Regression", "✓ Pass", "Not gated"]
    assert list(rows["Change"][:3]) == [-62.5, -37.5, 0]
    assert list(rows["Recent scores"][0]) == [75, 12.5]
    assert {each.label: each.value for each in app.metric}["Passed"] == "1"
    assert not app.warning


def test_a_regression_stays_until_a_later_run_is_gated_or_promoted(store, cli):
    cli("promote", record(store, 0, 30).run)
    cli("gate", record(store, 1, 5).run)
    latest = record(store, 2, 5)
    assert open_page("overview").dataframe[0].value["Verdict"][0] == "✕ Regression (earlier run)"
    cli("promote", latest.run)
    assert open_page("overview").dataframe[0].value["Verdict"][0] == "★ Baseline"


def test_spend_counts_thirty_days_with_confirmation_runs(store):
    run = record(store, 0)
    again(store, run, "old", 100)
    again(store, run, "new", 2, time=START + timedelta(days=35))
    again(store, run, "confirmation", 0.5, time=START + timedelta(days=35), trial=True)
    overview = read_overview(store, START + timedelta(days=40))
    assert overview.spend_usd == overview.standings[0].spend_usd == 2.5


def test_a_project_whose_nights_have_stopped_is_warned(store):
    again(store, record(store, 0), "nightly", night="2025-03-01-abcdef")
    assert "7 of the last 7" in open_page("overview").warning[0].value
    Path("benchledger.yaml").write_text("nightly: {cron: at two}")
    app = open_page("overview")
    assert "Cannot read the schedule" in app.text[0].value
    assert app.dataframe


def test_nights_are_due_in_their_time_zone_from_the_first_one_on():
    def march(day, hour, minute=0):
        return datetime(2025, 3, day, hour, minute, tzinfo=UTC)

    def missing(now):
        return missing_nights(
            [march(7, 9, 1), march(10, 8, 1)], "0 4 * * *", "America/New_York", now
        )

    # The clocks went forward on the 9th.
    assert missing(march(11, 8, 30)) == [march(9, 8), march(8, 9)]
    assert missing(march(11, 9, 30))[0] == march(11, 8)
    with pytest.raises(InputError, match="Mars"):
        missing_nights([START], "0 2 * * *", "Mars", START)


def test_a_score_is_rounded_once_and_errors_are_whole(store):
    record(store, 0, 30)
    table = open_page("overview").dataframe[0]
    assert json.loads(table.proto.columns)["Errors"]["type_config"]["format"] == "%d"
    assert _points(42 / 61) == 68.9
