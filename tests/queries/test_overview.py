"""What the overview says of nights and pairs, from the ledger to its words."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.dashboards.overview_rows import as_table, fold_rows
from benchledger.domain.audits import Audit, Check
from benchledger.domain.decisions import Drift
from benchledger.domain.errors import InputError
from benchledger.domain.events import (
    GateDecided,
    NightEnded,
    NightStarted,
    QualityChecked,
)
from benchledger.domain.nights import DriftSeen, plan_hash
from benchledger.domain.preferences import Preference
from benchledger.queries.overview import missing_nights, read_overview
from benchledger.services.nightly.alerts import find_project
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection
from benchledger.storage.decisions import latest_decision
from benchledger.storage.versions import register_benchmark
from tests.dashboards.ledgers import START, record, sums
from tests.flows.support import a_night, configure, promoted_night, served
from tests.queries.overviews import Seen, again
from tests.support.server import Reply, add_up
from tests.support.server import sums as questions

FIXTURES = Path(__file__).parents[1] / "fixtures"


def audited(store, benchmark, status, pinned=False):
    check = Check(name="controls", value=1, status=status, detail="Lax.")
    names = {"benchmark": benchmark.name, "benchmark_version": benchmark.version}
    audit = Audit(**names, passed=status != "fail", checks=[check])
    with store.writing() as writer:
        register_benchmark(writer, benchmark)
        writer.append(QualityChecked(audit=audit, pinned=pinned))


def passing_nights(server, monkeypatch):
    """Two nights of `a`, and of `b`, which needs a key."""
    monkeypatch.setenv("B_KEY", "set")
    models = {"a": "acc90", "b": served(server, "acc90", api_key_env="B_KEY")}
    configure(server, models, items=10)
    promoted_night()
    a_night()
    return models


def test_the_worst_pair_comes_first_with_its_change_checks_and_history(store, cli):
    for name, right in (("fine", 30), ("bad", 15), ("worse", 5)):
        cli("promote", record(store, 0, 30, name=name).run)
        cli("gate", record(store, 1, right, name=name).run)
    record(store, 2, name="new")
    record(store, 2, name="only a trial", trial=True)
    seen = Seen()
    table = as_table(seen.listed)
    assert list(table["Model"]) == ["worse", "bad", "fine", "new"]
    assert list(table["Verdict"]) == ["Regression", "Regression", "Pass", "Not gated"]
    assert list(table["Change"].dropna()) == [-62.5, -37.5, 0]
    assert table["Recent scores"][0] == [75, 12.5]
    assert seen.notes("worse").startswith("Check score failed: ")
    assert seen.rows["worse"].url.startswith("./compare?baseline=")
    assert not seen.notices


def test_a_large_project_folds_only_the_rows_that_need_no_attention(store):
    run = record(store, 0)
    for n in range(29):
        again(store, run, f"run{n}", model=f"m{n}")
    assert fold_rows(Seen().listed)[1] == {}
    record(store, 0, name="halted", status="stopped")
    listed, folds = fold_rows(Seen().listed)
    assert [row.standing.model for row in listed] == ["halted"]
    assert {title: len(rows) for title, rows in folds.items()} == {"sums: 30 not gated": 30}


def test_a_regression_is_remembered_until_a_later_run_passes_or_is_promoted(store, cli):
    cli("promote", record(store, 0, 30).run)
    cli("gate", record(store, 1, 5).run)
    latest = record(store, 2, 5)
    seen = Seen()
    row = seen.rows["prod"]
    assert (row.state, row.change, row.url) == ("? Not gated", None, f"./run?run={latest.run}")
    assert "An earlier run was a regression" in seen.notes("prod")
    cli("promote", latest.run)
    assert (Seen().states, Seen().notes("prod")) == ({"prod": "baseline"}, "")


def test_a_pass_against_a_replaced_baseline_is_an_old_verdict(store, cli):
    better = record(store, 0, 40)
    cli("promote", record(store, 1, 30).run)
    cli("gate", record(store, 2, 30).run)
    assert Seen().rows["prod"].tone == "good"
    cli("promote", better.run)
    seen = Seen()
    assert (seen.states["prod"], seen.rows["prod"].change) == ("outdated", None)
    assert "Another baseline has been promoted" in seen.notes("prod")


def test_a_stopped_run_says_how_far_it_got_and_how_to_go_on(store, cli):
    cli("promote", record(store, 0).run)
    cli("gate", (run := record(store, 1, 10, status="stopped")).run)
    told = f"after 10 of 40 results (interrupted). To go on: benchledger resume {run.run}"
    seen = Seen()
    assert (seen.states["prod"], seen.rows["prod"].score) == ("stopped", "100.0% so far")
    assert told in seen.notes("prod")
    assert (seen.rows["prod"].tone, as_table(seen.listed)["Unfinished"][0]) == ("bad", "stopped")
    cli("gate", run.run, "--override", "It is urgent")
    assert "Check coverage undecided" in Seen().notes("prod")
    assert "Also: score undecided" in Seen().notes("prod")


def test_a_run_that_is_resumed_after_it_was_gated_has_an_old_verdict(server, cli):
    configure(server, {"a": served(server, "acc90", max_attempts=1)}, items=10)
    cli("promote", cli("run", "sums", "--model", "a", "--json").json["run"])
    first = questions(1)[0]["input"]
    server.script = lambda body: Reply("Busy", status=500) if first in str(body) else add_up(body)
    [problem] = (night := a_night()).problems
    run = night.runs[0].run
    assert problem.message.startswith("The run has 1 error (10.0%).")
    assert (Seen().notices[0].tone, Seen().rows["a"].tone) == ("bad", "bad")
    assert f"Run {run} has 1 error. " in cli("promote", run, "--as", "other").err
    server.script = add_up
    cli("resume", run)
    assert (Seen().states, Seen().rows["a"].change) == ({"a": "outdated"}, None)
    cli("gate", run)
    assert (Seen().states, Seen().notices[0].tone) == ({"a": "pass"}, "plain")


def test_a_row_tells_of_drift_and_of_a_judges_preference(server, store, cli):
    configure(server, {"prod": "acc90", "unrun": "acc90"})
    cli("promote", record(store, 0).run)
    cli("gate", (run := record(store, 1)).run)
    decision = latest_decision(store, run.run)
    counts = {"wins": 9, "losses": 1, "ties": 30, "win_rate": 0.6, "interval": (0.52, 0.68)}
    found = {
        "drift": Drift(
            changed=True, p_value=0, items=40, disagreeing=12, usual=1.2, same_version=True
        ),
        "preference": Preference(**counts, verdict="better"),
    }
    comparisons = (decision.comparisons[0].model_copy(update=found),)
    store.append(GateDecided(decision=decision.model_copy(update={"comparisons": comparisons})))
    ungated = record(store, 1, name="new")
    names = {"benchmark": "sums", "model": "new", "model_version": ungated.model_version}
    store.append(DriftSeen(**names, run=ungated.run, reference=(), confirmation="trial"))
    seen = Seen()
    assert next(iter(seen.states.values())) == "never_run"
    assert "Drift: 12 of 40 items differ" in seen.notes("prod")
    assert "better, win rate 60.0% (95% interval 52.0 to 68.0); 9 won" in seen.notes("prod")
    assert "earlier nights. A fresh run confirmed it." in seen.notes("new")


def test_a_failed_audit_without_runs_stands_until_another_version_is_current(ledger, store, cli):
    cli("promote", record(store, 0).run)
    cli("gate", record(store, 1).run)
    audited(store, sums(), "pass")
    for benchmark in (sums(scorer="contains"), sums(name="unrun"), sums(name="sums.draft")):
        audited(store, benchmark, "fail")
    seen = Seen()
    assert seen.states == {"prod": "failed_audit"}
    assert [heading.split("@")[0] for heading in seen.headings] == ["✕ sums", "✕ unrun"]
    assert seen.notices[0].findings == [("controls", "Lax.")]
    cli("gate", record(store, 2).run)
    assert (Seen().states, len(Seen().notices)) == ({"prod": "pass"}, 1)
    audited(store, sums(scorer="contains"), "fail", pinned=True)
    assert (Seen().states, len(Seen().notices)) == ({"prod": "pass"}, 1)


def test_a_pinned_audit_of_an_old_version_does_not_hide_the_current_ones_failure(store):
    record(store, 0)
    audited(store, sums(scorer="contains"), "fail")
    audited(store, sums(), "pass", pinned=True)
    assert Seen().states == {"prod": "failed_audit"}


def test_an_audit_is_said_to_pass_only_while_it_is_whole_and_up_to_date(store):
    record(store, 0)
    for status, words in (("skipped", "Audit incomplete"), ("pass", "Audit passed")):
        audited(store, sums(), status)
        assert words in Seen().rows["prod"].facts
    record(store, 1, name="later")
    assert "Audit out of date" in Seen().rows["prod"].facts
    audited(store, sums(), "fail")
    record(store, 2, name="last")
    [notice] = Seen().notices
    assert notice.lead == "The audit is out of date. It did not see 1 later run, of last."
    assert " UTC, " in notice.footer


def test_a_failed_audit_goes_when_its_benchmark_leaves_the_project_file_unrun(server, store):
    store.append(NightStarted(night="first", plan="", pairs=[("lax", "a")]))
    audited(store, sums(name="lax"), "fail")
    configure(server, {"a": "acc90"}, {"lax": "sums.jsonl"})
    assert "failed its audit" in Seen().headings[-1]
    configure(server, {"a": "acc90"})
    assert "failed its audit" not in Seen().headings[-1]


def test_a_pair_that_is_mended_by_hand_shows_that_run(server, monkeypatch, cli):
    passing_nights(server, monkeypatch)
    monkeypatch.delenv("B_KEY")
    a_night()
    seen = Seen()
    assert (seen.states, seen.notices[0].tone) == ({"a": "pass", "b": "not_run"}, "bad")
    assert seen.rows["b"].score is None
    monkeypatch.setenv("B_KEY", "set")
    cli("run", "sums", "--model", "b")
    assert (Seen().states["b"], Seen().notices[0].tone) == ("ungated", "bad")
    cli("gate", "sums:b")
    [notice] = (seen := Seen()).notices
    assert (seen.states["b"], notice.tone) == ("pass", "plain")
    assert notice.heading == "The last night ended: bad input"


def test_a_limited_night_does_not_hide_the_trouble_of_the_one_before(server, monkeypatch):
    passing_nights(server, monkeypatch)
    monkeypatch.delenv("B_KEY")
    a_night()
    with Night(Project.find(), Selection(["a"])) as night:
        for step in (each for each in night.steps() if each.kind in ("run", "gate")):
            night.run_step(step)
    seen = Seen()
    assert seen.headings == ["✓ The last night passed", "✕ An earlier night ended: bad input"]
    assert seen.states == {"a": "pass", "b": "not_run"}


def test_a_retry_that_leaves_a_pair_out_does_not_show_its_earlier_pass(server, monkeypatch):
    models = passing_nights(server, monkeypatch)
    configure(server, models | {"c": served(server, "c", api_key_env="UNSET_KEY")}, items=10)
    first = a_night()
    monkeypatch.delenv("B_KEY")
    assert a_night().night == first.night
    assert Seen().states == {"a": "pass", "b": "not_run", "c": "not_run"}


def test_a_run_by_hand_between_two_attempts_is_the_latest(server, monkeypatch, cli):
    configure(server, {"a": "acc90", "b": served(server, "acc90", api_key_env="B_KEY")}, items=10)
    first = a_night()
    by_hand = cli("run", "sums", "--model", "a", "--json").json["run"]
    monkeypatch.setenv("B_KEY", "set")
    assert a_night().night == first.night
    seen = Seen()
    assert seen.states == {"a": "ungated", "b": "ungated"}
    assert seen.rows["a"].standing.latest.run == by_hand


def test_a_pass_is_overdue_once_a_later_night_was_due(server, monkeypatch, store, cli):
    passing_nights(server, monkeypatch)
    cli("promote", record(store, 0, name="by hand").run)
    cli("gate", record(store, 1, name="by hand").run)
    seen = Seen(days_later=2)
    assert seen.states == {"a": "stale", "b": "stale", "by hand": "pass"}
    assert seen.notices[0].tone == "plain"


def test_the_project_file_adds_pairs_that_never_ran_and_retires_others(server, monkeypatch):
    passing_nights(server, monkeypatch)
    configure(server, {"b": "acc90", "c": "acc90"}, items=10)
    seen = Seen()
    assert list(seen.states.items()) == [("c", "never_run"), ("b", "pass"), ("a", "pass")]
    assert (seen.rows["a"].standing.is_retired, seen.rows["a"].tone) == (True, "plain")


def test_a_night_that_cannot_start_runs_none_of_its_pairs(server, monkeypatch, cli):
    models = passing_nights(server, monkeypatch)
    Path("sums.jsonl").unlink()
    assert cli("nightly").code == 2
    seen = Seen()
    assert seen.headings == ["✕ The last night could not start"]
    assert "sums.jsonl" in seen.notices[0].findings[0][1]
    assert seen.states == {"a": "not_run", "b": "not_run"}
    configure(server, models, items=10)
    a_night()
    assert Seen().headings == ["✓ The last night passed"]


def test_a_night_that_is_given_a_wrong_name_hides_nothing_of_the_one_before(server, cli):
    configure(server, {"a": "acc90"}, items=10)
    a_night()
    assert cli("nightly", "--model", "typo").code == 2
    seen = Seen()
    assert seen.headings == ["✕ The last night could not start", "An earlier night ended: ungated"]
    assert seen.states == {"a": "ungated"}


def test_a_night_that_found_the_project_file_broken_is_told_after_the_repair(store):
    Path("benchledger.yaml").write_text("modles: {}")
    with pytest.raises(InputError):
        find_project(print)
    Path("benchledger.yaml").write_text("models: {}")
    assert "modles" in Seen().notices[0].findings[0][1]


def test_a_failed_start_makes_no_ledger(cli):
    assert cli("nightly").code == 2
    assert not Path(".benchledger").exists()


@pytest.mark.parametrize(
    ("error", "heading"),
    [(KeyboardInterrupt, "✕ The last night was interrupted"), (OSError, "✕ The last night failed")],
)
def test_a_night_that_is_cut_short_says_how(server, monkeypatch, error, heading):
    passing_nights(server, monkeypatch)
    monkeypatch.delenv("B_KEY")

    def cut_short():
        with Night(Project.find(), Selection()):
            assert Seen().states == {"b": "not_run", "a": "waiting"}
            raise error

    with pytest.raises(error):
        cut_short()
    assert (Seen().headings, Seen().states["a"]) == ([heading], "not_run")
    monkeypatch.setenv("B_KEY", "set")
    a_night()
    assert Seen().headings == ["✓ The last night passed"]


def test_a_killed_night_does_not_live_on_the_lease_of_a_later_one(server, store):
    configure(server, {"a": "acc90", "b": "acc90"}, items=10)
    store.append(NightStarted(night="killed", plan="", pairs=[("sums", "a"), ("sums", "b")]))
    with Night(Project.find(), Selection(["a"])):
        seen = Seen()
    assert seen.headings == ["The last night is still going", "✕ An earlier night never finished"]
    assert seen.states == {"a": "waiting", "b": "not_run"}


def test_a_problem_is_stored_without_keys_and_can_be_redacted(server, monkeypatch, cli):
    key = "sk-proj-Zq81mVx02LpR7tYw45NcBd93"
    monkeypatch.setenv("SOME_API_KEY", key)
    configure(server, {"a": "acc90"}, items=10)
    with Night(Project.find(), Selection()) as night:
        night.record_error("sums:a", InputError(f"Alex Example sent {key}."))
    assert Seen().notices[0].findings == [("sums:a", "Alex Example sent [key].")]
    redacted = cli("redact", "--containing", "Alex Example", "--reason", "Asked", "--yes", "--json")
    assert (redacted.json["removed"], redacted.json["warnings"]) == (1, [])
    assert "redacted" in Seen().notes("a")
    assert cli("verify").code == 0


def test_a_night_of_an_earlier_release_says_what_is_unknown(server, store):
    configure(server, {"prod": "acc90", "b": "acc90"})
    store.append(NightStarted(night="old", plan=plan_hash([("sums", "b"), ("sums", "prod")])))
    again(store, record(store, 0), "its run", night="old", time=datetime.now(UTC))
    store.append(NightEnded(night="old", outcome="bad_input", problems=1))
    seen = Seen()
    assert seen.states == {"b": "not_run", "prod": "ungated"}
    assert "did not record why" in seen.notes("b")
    assert "stored only the number" in seen.notices[0].notes[0].text
    configure(server, {"prod": "acc90", "b": "acc90", "c": "acc90"})
    [notice] = Seen().notices
    assert "It ran 1 pair" in notice.lead
    assert "may have left pairs out" in notice.notes[1].text


def test_an_old_ledger_shows_what_its_night_found(monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", shutil.copy(FIXTURES / "ledger-0002b.db", "old.db"))
    seen = Seen()
    [row] = [row for row in seen.listed if row.standing.benchmark == "causes"]
    [note] = [note for note in row.notes if "bisection" in note.text]
    assert (note.text, note.link.url) == ("The bisection found several steps.", row.url)
    assert seen.headings[0] == "✕ The last night ended: regression"


def test_spend_counts_thirty_days_with_confirmation_runs(store):
    run = record(store, 0)
    again(store, run, "old", 100)
    again(store, run, "new", 2, time=START + timedelta(days=35))
    again(store, run, "confirmation", 0.5, time=START + timedelta(days=35), trial=True)
    overview = read_overview(store, START + timedelta(days=40))
    assert overview.spend_usd == overview.standings[0].spend_usd == 2.5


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
