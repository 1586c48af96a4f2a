"""A night that is attempted again makes no run twice."""

from datetime import UTC, datetime, timedelta

import pytest

from benchledger.config.project import Project
from benchledger.domain.events import NightStarted
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection, Trigger, find_unfinished_night
from benchledger.services.nightly.summary import format_plain
from benchledger.storage.event_index import read_indexed_events
from tests.flows.support import a_night, closed_url, configure, promoted_night, served
from tests.support.server import Reply, add_up


def crash_after(count):
    """A night that takes only its first runs."""
    with Night(Project.find(), Selection()) as night:
        for step, _ in zip(night.steps(), range(count), strict=False):
            night.run_step(step)
    return night.id


def test_a_finished_night_is_not_taken_up_again(server):
    configure(server, {"a": "acc90"})
    first, second = a_night(), a_night()
    assert first.night != second.night
    assert len(server.requests) == 80


def test_a_crashed_night_keeps_its_runs_and_makes_the_rest(cli, server, ledger):
    configure(server, {"a": "acc90", "b": "acc90"})
    crashed = crash_after(1)
    summary = a_night()
    assert (summary.night, summary.outcome) == (crashed, "ungated")
    assert [run["model"] for run in cli("runs", "--json").json] == ["a", "b"]
    assert len(server.requests) == 80


def test_a_model_that_changed_since_the_crash_gets_a_new_run(server):
    configure(server, {"a": "acc90", "b": "acc90"})
    crash_after(1)
    configure(server, {"a": "acc30", "b": "acc90"})
    assert a_night().runs[0].score < 0.5


def test_a_retry_says_which_runs_are_the_earlier_ones(server):
    configure(server, {"a": "acc90"})
    promoted_night()
    configure(server, {"a": "acc90", "b": served(server, "b", api_key_env="UNSET_KEY")})
    first, second = a_night(), a_night()
    [run], made = second.runs, f"{first.runs[0].time:%Y-%m-%d %H:%M} UTC"
    assert "earlier" not in format_plain(first)
    assert f"Run {run.run} is the earlier attempt's, made at {made}" in format_plain(second)
    assert f"sums:a at {made}" in second.warnings[0]


def test_a_retry_asks_only_for_what_failed(server):
    configure(server, {"a": "acc90", "b": served(server, "b", max_attempts=1)})
    server.script = lambda body: (
        Reply("down", status=500) if body["model"] == "b" and "is 2" in str(body) else add_up(body)
    )
    first = a_night()
    assert (first.outcome, first.runs[1].errors) == ("incomplete", 10)
    server.script = add_up
    server.requests.clear()
    second = a_night()
    assert [run.run for run in second.runs] == [run.run for run in first.runs]
    assert (second.outcome, len(server.requests)) == ("ungated", 10)
    assert a_night(occasion=Trigger(fresh=True)).night != first.night


def test_the_budget_holds_across_attempts(server):
    configure(server, {"a": "acc90", "b": "acc90"}, nightly={"budget_tokens": 400})
    first = a_night()
    asked = len(server.requests)
    second = a_night()
    assert (second.night, second.outcome) == (first.night, "incomplete")
    assert 40 <= asked == len(server.requests) < 80


def test_prefects_retry_of_a_regression_decides_again_without_new_runs(server):
    configure(server, {"a": "acc90"})
    promoted_night()
    configure(server, {"a": "acc30"})
    first = a_night("screen", "confirm", occasion=Trigger(flow_run="one"))
    server.requests.clear()
    second = a_night("screen", "confirm", occasion=Trigger(flow_run="one"))
    assert (second.outcome, server.requests) == ("regression", [])
    assert second.gate.comparisons == first.gate.comparisons


def test_the_next_firing_is_a_new_night_even_after_problems(server):
    configure(server, {"a": "acc90", "down": served(server, "b") | {"api_base": closed_url()}})
    first, second = (a_night(occasion=Trigger(flow_run=each)) for each in ("one", "two"))
    assert first.problems
    assert first.night != second.night


@pytest.mark.parametrize(("crashed", "still", "gone"), [(True, 11 * 60, 13 * 60), (False, 29, 31)])
def test_old_answers_never_pass_for_tonights(server, crashed, still, gone):
    configure(server, {"a": "acc90", "down": served(server, "b") | {"api_base": closed_url()}})
    night = crash_after(1) if crashed else a_night().night
    with Project.find().open() as store:
        plan, now = read_indexed_events(store, NightStarted)[0].event.plan, datetime.now(UTC)
        found = [
            find_unfinished_night(store, plan, None, now + timedelta(minutes=m))
            for m in (still, gone)
        ]
    assert found == [night, None]


def test_two_nights_cannot_overlap_on_a_benchmark(cli, server, ledger):
    configure(server, {"a": "acc90", "b": "acc90"}, {"one": "sums.jsonl", "two": "sums.jsonl"})
    with Night(Project.find(), Selection(["a"], ["one"])):
        refused = cli("nightly", "--model", "b")
        assert (refused.code, server.requests) == (2, [])
        assert "A night of one is in progress" in refused.err
        with Night(Project.find(), Selection(benchmarks=["two"])) as other:
            assert other.id
    assert a_night().outcome == "ungated"
