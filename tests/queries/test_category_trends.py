"""A trend that follows one category."""

import pytest

import benchledger
from benchledger.domain.errors import InputError
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums
from tests.support.traffic import record_day, rows
from tests.support.trends import halves, night, report


def steps(found):
    return [(step.run, round(step.delta, 3)) for step in found.changes.change_points]


def swapped(store):
    """From day 4, even items lose as much as odd ones gain."""
    return [night(store, d, lambda n, d=d: n < (60 if n % 2 == (d >= 4) else 20)) for d in range(8)]


def test_a_category_has_steps_that_the_whole_score_hides(cli, store):
    runs = swapped(store)
    assert steps(report(store)) == []
    assert steps(report(store, category="even")) == [(runs[4].run, -0.5)]
    assert steps(report(store, category="odd")) == [(runs[4].run, 0.5)]

    found = cli("trend", "sums", "--category", "even", "--json").json
    assert [step["delta"] for step in found["change_points"]] == [-0.5]
    last = found["points"][-1]
    assert (last["category"], last["score"], last["items"]) == ("even", 0.25, 40)
    assert "category" not in cli("trend", "sums", "--json").json["points"][-1]
    assert "sums:prod  in even, on the scale" in cli("trend", "sums", "--category", "even").out
    with benchledger.open() as ledger:
        followed = ledger.trend("sums", category="even", metric="linked")
    assert (followed.points[-1].category, followed.points[-1].value) == ("even", 0.25)


def test_a_category_is_linked_on_its_own_shared_items(store):
    night(store, 0), night(store, 1, benchmark=halves(160, targets={1: "other"}))
    even, odd = (report(store, category=name).trend.points[-1] for name in ("even", "odd"))
    assert (even.score, even.linked_score) == (0.4, pytest.approx(0.8))
    assert (even.split.model, even.split.shared_items) == (0, 40)
    # Its answer to item 1 is stored as right, while the first run's is now scored as wrong.
    assert odd.split.model == pytest.approx(1 / 40)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_metric_in_a_category_is_estimated_as_its_score_is(store, repeats):
    def each(n):
        return {"metrics": {"recall": float(n < 30)}}

    run = night(store, 0, lambda n: n < 30, each=each, repeats=repeats)
    [point] = report(store, "recall", "odd").trend.points
    assert point.metrics["recall"] == pytest.approx(run.categories[1].score)
    assert point.metric_intervals["recall"] == pytest.approx(run.categories[1].interval)


def test_a_metric_has_steps_in_one_category_alone(store):
    def each(day):
        return lambda n: {"metrics": {"recall": float(n % 2 or day < 4 or n < 40)}}

    runs = [night(store, day, each=each(day)) for day in range(8)]
    assert steps(report(store, "recall", "even")) == [(runs[4].run, -0.5)]
    assert steps(report(store, "recall", "odd")) == []


def test_errors_and_reused_answers_are_counted_within_the_category(cli, server, store):
    def run(items, *options):
        write_rows("sums.jsonl", [r | {"category": "ab"[n % 2]} for n, r in enumerate(sums(items))])
        cli("run", "sums.jsonl", "--model", "endpoint/good", "--api-base", server.url, *options)

    server.script = lambda body: Reply(status=400) if "12 +" in str(body) else add_up(body)
    run(8), run(12, "--reuse")
    counts = {
        name: [
            (p.items, p.scored, p.errors, p.reused) for p in report(store, None, name).trend.points
        ]
        for name in "ab"
    }
    assert counts == {"a": [(4, 4, 0, 0), (6, 6, 0, 4)], "b": [(4, 3, 1, 0), (6, 5, 1, 3)]}


def test_runs_on_a_version_without_the_category_are_left_out(store):
    runs = [night(store, d, benchmark=halves(names=("even", name))) for d, name in enumerate("aba")]
    assert [p.run for p in report(store, category="a").trend.points] == [runs[0].run, runs[2].run]


def test_samples_of_traffic_are_searched_by_category(store):
    for day in range(8):
        record_day(store, day, rows(95 if day < 4 else 45, 100, category="a") + rows(9, 10))
    with benchledger.open() as ledger:
        [step] = ledger.trend("live", category="a").change_points
    assert (step.delta, step.unpaired) == (pytest.approx(-0.5), True)


@pytest.mark.parametrize(
    ("measure", "category", "message"),
    [(None, "evn", "Did you mean even?"), ("errors", "even", "known only for a whole run")],
)
def test_a_choice_that_cannot_be_followed_is_refused(store, measure, category, message):
    night(store, 0)
    with pytest.raises(InputError, match=message):
        report(store, measure, category)
