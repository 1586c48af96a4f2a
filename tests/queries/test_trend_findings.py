"""What a trend says of its steps, its versions and its missing nights."""

import pytest

from benchledger.config.project import Project
from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.events import RunFinished, ScoresImported
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from benchledger.queries.trend_notes import describe_total, describe_versions, doubt_about
from benchledger.queries.trends import LINKED, SCORE
from benchledger.storage.runs import current_summary
from tests.dashboards.ledgers import record, sums
from tests.support.trends import halves, night, record_bisection, record_night, report


def judged(model):
    return ScorerSpec(name="judge", revision=1, arguments={"model": {"id": model}})


def history(store, levels, commits=None):
    """A run for each level, in which so many items are right. Each commit is a model version."""
    return [
        night(store, day, lambda n, level=level: n < level, git_commit=commit, model_id=commit)
        for day, (level, commit) in enumerate(zip(levels, commits or "a" * 99, strict=False))
    ]


def bisected(store, measure=None):
    return {f.point.run: [b.finding for b in f.bisections] for f in report(store, measure).findings}


def test_a_drop_on_the_night_of_a_revision_is_put_down_to_the_model(cli, store):
    for day in range(8):
        worse = (lambda n: n < 40, halves(100)) if day >= 4 else ()
        night(store, day, *worse)
    shown = " ".join(cli("trend", "sums").out.split())
    assert "-30.0 points. What changed then: benchmark version (20 items added)." in shown
    assert "So it is the model's, and the revision does not explain it." in shown
    assert "from 80.0% to 40.0% at this run: model -30.0, benchmark -10.0 points (80 sh" in shown
    assert "compares the means" not in shown


def test_a_split_that_differs_from_its_step_says_why(store):
    for day, right in enumerate([64, 64, 64, 64, 42, 40, 40, 38]):
        night(store, day, lambda n, right=right: n < right, halves(100 if day >= 4 else 80))
    *_, split, why = report(store).findings[0].explanations()
    assert "model -27.5" in split
    assert why.startswith("That compares just these two runs. The step of -30.0 points compares")


def test_the_verdict_on_a_score_that_a_resumed_run_no_longer_has_is_old(store):
    promote(store, [record(store, 0)])
    resumed, later = record(store, 1, status="stopped"), record(store, 2)
    for run in (resumed, later):
        gate(store, Project.find(), [run.run])
    assert not report(store).old_verdicts
    store.append(ScoresImported(run=resumed.run, scores=[(str(n), 0, 0) for n in range(30, 40)]))
    store.append(RunFinished(run=resumed.run, summary=current_summary(store, resumed)))
    assert report(store).old_verdicts == {resumed.run}


def test_the_command_says_that_a_run_has_died(cli, store):
    record(store, 0, status="running")
    assert "died, so a partial score" in cli("trend", "sums").out
    assert cli("trend", "sums", "--json").json["points"][0]["stop_reason"] == "died"


def test_a_step_within_one_version_has_no_split(store):
    history(store, [64] * 4 + [30] * 4)
    [finding] = report(store).findings
    assert (finding.split, list(finding.explanations())) == (None, [])


@pytest.mark.parametrize(
    ("before", "after", "obstacle"),
    [
        ({}, {"items": 100}, None),
        ({}, {"targets": {0: "other"}}, None),
        ({}, {"scorer": ScorerSpec(name="contains", revision=1)}, None),
        ({}, {"prompt": "Add: {{ input }}"}, "the benchmark's prompt differs"),
        ({}, {"scorer": judged("a/judge")}, None),
        ({"scorer": judged("a/judge")}, {"scorer": judged("b/judge")}, "the scorer differs"),
        ({"scorer": judged("a/judge")}, {"scorer": judged("a/judge"), "items": 100}, None),
    ],
)
def test_a_bridge_is_claimed_only_where_the_linked_score_makes_one(store, before, after, obstacle):
    night(store, 0, benchmark=halves(**before)), night(store, 1, benchmark=halves(**after))
    old, new = points = report(store).trend.points
    assert (old.linked_to == new.linked_to) == (obstacle is None)
    said = describe_versions(points, SCORE)
    assert ("The linked score bridges each change" in said) == (obstacle is None)
    assert (f"makes no bridge where {obstacle}" in said) == (obstacle is not None)
    assert (describe_versions(points, LINKED) is None) == (obstacle is None)


def test_only_some_changes_may_be_bridged_and_no_other_series_is(store):
    for day, version in enumerate([halves(), halves(90), halves(90, prompt="Add: {{ input }}")]):
        night(store, day, benchmark=version)
    found = report(store, "errors")
    assert "bridges 1 of the 2 changes" in describe_versions(found.trend.points, SCORE)
    assert "linked" not in describe_versions(found.trend.points, found.series)


def test_nothing_bridges_two_models_on_a_version_each_or_a_run_that_stopped(store):
    record(store, 0), record(store, 1, benchmark=sums(50), status="stopped")
    assert "bridges" not in describe_versions(report(store).trend.points, SCORE)
    record(store, 2, name="other", benchmark=sums(60))
    said = describe_versions(report(store).trend.points, SCORE)
    assert ("bridges" in said, "not all linked scores compare" in said) == (False, True)


def test_a_culprit_stands_beside_the_drop_that_it_explains_and_no_other(cli, store):
    runs = history(store, [70] * 4 + [50] * 4 + [20] * 4 + [70] * 4, "aaaabbbbccccdddd")
    record_bisection(store, runs[0], runs[5], "Commit x caused the drop.", "x")
    record_bisection(store, runs[0], runs[5], "It ran out of budget.", name="b2")
    record_bisection(store, runs[7], runs[8], "Another model's.", "y", name="b3", model="other")
    expected = {runs[4].run: ["Commit x caused the drop."], runs[8].run: [], runs[12].run: []}
    assert bisected(store) == expected
    assert "Bisection b1: Commit x caused the drop." in cli("trend", "sums").out


def test_a_bisection_over_two_drops_says_so_unless_its_commit_settles_it(store):
    runs = history(store, [70] * 4 + [50] * 4 + [20] * 4, "aaaabbbbcccc")
    record_bisection(store, runs[0], runs[-1], "Commit x.", "x")
    assert all("span 2 drops" in each for [each] in bisected(store).values())
    record_bisection(store, runs[0], runs[-1], "Commit c.", "c", name="b2")
    assert bisected(store) == {runs[4].run: [], runs[8].run: ["Commit c."]}


def test_no_commit_is_blamed_for_a_drop_at_which_nothing_changed(store):
    runs = history(store, [70] * 4 + [30] * 4, "aaaaaabb")
    record_bisection(store, runs[0], runs[-1], "Commit x.", "x")
    assert bisected(store) == {runs[4].run: []}


def test_last_nights_drop_is_an_outlier_with_its_culprit_found_through_trials(store):
    runs = history(store, [70] * 6 + [30], "aaaaaab")
    good, bad = (night(store, 8, model_id=each, git_commit=each, trial=True) for each in "ab")
    record_bisection(store, good, bad, "The edit.", "Be brief.")
    [finding] = report(store).findings
    assert (finding.point.run, finding.step) == (runs[-1].run, None)
    assert [each.culprit for each in finding.bisections] == ["Be brief."]
    assert "may show it to be the start of a step" in next(finding.explanations())


def test_a_night_that_left_a_model_out_is_listed_with_its_reason(cli, store):
    record_night(store, "first")
    night(store, 0, night="first")
    assert report(store).missed == ()
    record_night(store, "second", "OPENAI_API_KEY is not set.")
    assert [each.reason for each in report(store).missed] == ["OPENAI_API_KEY is not set."]
    assert "1 night made no run" in cli("trend", "sums").out


def test_a_total_says_what_else_moves_it(store):
    first = night(store, 0, each=lambda _: {"cost_usd": 0.01})
    found = report(store, "cost")
    assert describe_total(found.trend.points, found.series) is None
    night(store, 1, each=lambda _: {"cost_usd": 0.01}, repeats=3)
    night(store, 2, each=lambda _: {"cost_usd": 0.01}, origin=first.run)
    total, each = report(store, "cost"), report(store, "cost_per_answer")
    assert "repeats, reused answers. Cost per" in describe_total(total.trend.points, total.series)
    assert describe_total(each.trend.points, each.series) is None
    assert [doubt_about(p, total.series, 0) for p in total.trend.points] == [None, None, "reused"]
    assert doubt_about(each.trend.points[-1], each.series, 0) == "unmeasured"
