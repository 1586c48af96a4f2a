"""What a team hears, night after night."""

import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.domain.alerts import AlertsDelivered
from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.services.nightly import alerts as alerting
from benchledger.services.nightly.alerts import Alerter, find_project
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection, Trigger
from benchledger.storage.event_index import read_indexed_events
from tests.flows.support import a_night, closed_url, configure, promoted_night, served
from tests.support.cli import finish, start, write_rows
from tests.support.inboxes import Mailbox, Webhook
from tests.support.server import Reply, add_up, sums

FRESH = Trigger(fresh=True)


@pytest.fixture
def night(server, hook):
    """Runs a night of a model with this accuracy, and returns the regressions that it sent."""

    def night(accuracy, size=40, **sections):
        configure(server, {"production": f"acc{accuracy}"}, **sections)
        write_rows("sums.jsonl", sums(size))
        a_night("alert")
        return [message for message in hook.take() if "REGRESSION" in message]

    return night


def slipped(server, **sections):
    configure(server, {"production": "acc90"}, **sections)
    promoted_night()
    configure(server, {"production": "acc30"}, **sections)


def killed_night(monkeypatch):
    """It leaves in the ledger what a killed process does."""
    with monkeypatch.context() as silent:
        silent.delenv("BENCHLEDGER_ALERTS")
        with Night(Project.find(), Selection(), trigger=FRESH) as night:
            return night.id


def test_a_regression_is_one_message_with_its_link_at_each_destination(
    cli, server, hook, prefect_home, monkeypatch
):
    with Mailbox() as mailbox:
        monkeypatch.setenv("TEAM_MAIL", mailbox.url)
        slipped(server, alerts={"env": "TEAM_MAIL"}, dashboard={"url": "https://evals.example.com"})
        assert (hook.messages, mailbox.messages) == ([], [])
        outcome = cli("nightly", "--json")
    (comparison,) = outcome.json["gate"]["comparisons"]
    link = "https://evals.example.com/compare?baseline={baseline}&candidate={candidate}"
    (posted,), (mail,) = hook.messages, mailbox.messages
    assert (outcome.code, outcome.json["warnings"], posted["type"]) == (1, [], "failure")
    assert posted["title"] == f"benchledger: regression (night {outcome.json['night']})"
    assert (mail["Subject"], mail["To"]) == (posted["title"], "team@example.com")
    for text in (posted["message"], mail.get_content()):
        assert text.startswith("REGRESSION  sums:production")
        assert link.format(**comparison) in text
    assert cli("verify").code == 0
    files = [*Path().rglob("*"), *prefect_home.rglob("*")]
    assert not [path for path in files if path.is_file() and b"hook-secret" in path.read_bytes()]
    assert "hook-secret" not in outcome.out + outcome.err


def test_the_findings_of_a_night_share_a_message_and_a_retry_sends_none(server, hook, ledger):
    configure(server, {"a": "acc90", "b": "acc90"})
    promoted_night()
    configure(
        server, {"a": "acc30", "b": "acc20", "down": {"id": "endpoint/x", "api_base": closed_url()}}
    )
    first, retried = a_night("alert"), a_night("alert")
    (message,) = hook.take()
    assert first.night == retried.night
    assert message.startswith("benchledger: regression, incomplete night")
    for part in ("REGRESSION  sums:a", "REGRESSION  sums:b", "INCOMPLETE", "sums:down"):
        assert message.count(part) == 1


def test_a_lasting_regression_is_told_once_and_again_when_it_returns(server, night):
    slipped(server)
    assert [len(night(accuracy)) for accuracy in (30, 30, 35, 90, 30)] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(("passes", "told"), [(1, 0), (7, 1)])
def test_a_drop_that_only_just_passes_has_not_recovered_until_it_keeps_passing(
    server, night, passes, told
):
    def with_wrong(count):
        wrong = {row["input"] for row in sums(count)}
        server.script = lambda body: "0" if any(q in str(body) for q in wrong) else add_up(body)
        return len(night(100))

    configure(server, {"production": "acc100"})
    promoted_night()
    assert [with_wrong(count) for count in (8, *[3] * passes, 8)] == [1, *[0] * passes, told]


def test_a_regression_that_gets_clearly_worse_is_news(cli, night):
    night(95, size=200)
    cli("promote", "sums:production")
    assert [len(night(accuracy, size=200)) for accuracy in (75, 72, 30, 30)] == [1, 0, 1, 0]


def test_a_second_category_that_drops_is_news(cli, server, night):
    def failing(*categories):
        rows = [row | {"category": f"c{n % 8}"} for n, row in enumerate(sums(160))]
        broken = {row["input"] for row in rows if row["category"] in categories}
        server.script = lambda body: (
            "ANSWER: 0"
            if body["messages"][-1]["content"].split("\n")[0] in broken
            else add_up(body)
        )
        write_rows("parts.jsonl", rows)
        return len(night(100, benchmarks={"sums": {"dataset": "parts.jsonl", "scorer": "numeric"}}))

    failing()
    cli("promote", "sums:production")
    assert [failing("c0"), failing("c0"), failing("c1"), failing("c1")] == [1, 0, 1, 0]


def test_a_new_baseline_or_a_newly_broken_rule_is_news(cli, server, night):
    slipped(server)
    first = cli("runs", "--json").json[0]["run"]
    assert len(night(30)) == 1
    assert [len(night(30, gate={"min_score": 0.8})) for _ in range(2)] == [1, 0]
    again = cli("run", "sums", "-m", "endpoint/acc91", "--api-base", server.url, "--json").json
    assert cli("promote", again["run"], "--as", "production").code == 0
    assert again["run"] != first
    assert len(night(30)) == 1


def test_an_inconclusive_night_is_no_recovery(server, hook, night):
    slipped(server)
    assert len(night(30)) == 1
    server.script = lambda body: Reply("No.", status=400)
    a_night("alert")
    assert "INCOMPLETE" in hook.take()[0]
    server.script = add_up
    assert a_night("alert", occasion=FRESH).outcome == "regression"
    assert not [message for message in hook.take() if "REGRESSION" in message]


def test_a_failed_audit_is_told_once_and_again_when_it_returns(server, hook):
    def audited(scorer):
        configure(server, {"a": "acc90"}, {"sums": {"dataset": "sums.jsonl", "scorer": scorer}})
        a_night("audit", "alert", occasion=FRESH)
        return hook.take()

    broken = {"name": "regex", "pattern": r"ANSWER: (\d\d)"}
    (message,), *later = (audited(each) for each in (broken, broken, "numeric", broken))
    assert message.startswith("benchledger: failed audit (")
    assert "/benchmark?benchmark=sums&version=" in message
    assert list(map(len, later)) == [0, 0, 1]


def test_a_change_point_is_told_once_though_every_later_night_finds_it(server, hook):
    heard = []
    for number, accuracy in enumerate([90] * 3 + [40] * 4 + [90] * 3):
        configure(server, {"production": f"acc{accuracy}"})
        a_night("alert")
        heard += [(number, message) for message in hook.take()]
    (first, down), (second, up) = heard
    assert 3 < first < 7 < second
    assert "CHANGE POINT  sums:production  -" in down
    assert "CHANGE POINT  sums:production  +" in up
    assert "/trends?benchmark=sums&model=production" in down


def test_a_summary_comes_once_a_night_within_the_same_message(server, hook):
    slipped(server, alerts={"summary": True})
    (quiet,) = hook.take()
    assert quiet.startswith("benchledger: summary")
    assert "UNGATED  sums:production" in quiet
    for _ in range(2):
        a_night("alert", occasion=Trigger(flow_run="one"))
    (loud,) = hook.take()
    assert loud.startswith("benchledger: regression, summary")


def test_a_failed_delivery_is_a_warning_and_is_made_good_there_alone(
    server, hook, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    with Webhook() as flaky:
        monkeypatch.setenv("BENCHLEDGER_ALERTS", f"{flaky.url}\n{hook.url}")
        slipped(server)
        flaky.status = 503
        summary = a_night("alert")
        (warning,) = summary.warnings
        assert (summary.outcome, summary.problems, flaky.refused) == ("regression", (), 1)
        assert "URL 1 of BENCHLEDGER_ALERTS): it answered HTTP 503" in warning
        assert len(hook.take()) == 1

        flaky.status = 200
        configure(server, {"production": "acc90"})
        assert [a_night("alert").warnings for _ in range(2)] == [(), ()]
        (late,) = flaky.take()
    assert f"regression (night {summary.night})" in late
    assert hook.take() == []
    assert "hook-secret" not in warning + caplog.text
    with Project.find().open() as store:
        assert len(read_indexed_events(store, AlertsDelivered)) == 2


def test_what_was_redacted_while_it_was_owed_is_not_sent(cli, server, hook):
    slipped(server)
    hook.status = 500
    a_night("alert")
    cli("redact", "--containing", "items lost", "--yes", "--reason", "Asked for")
    hook.status = 200
    a_night("alert")
    (message,) = hook.take()
    assert "REGRESSION  sums:production\n  [redacted]" in message


def test_nights_that_end_together_send_what_is_owed_once(server, hook):
    slipped(server)
    hook.status = 500
    summary = a_night("alert")
    hook.status = 200
    alerters = [Alerter(Project.find(), print) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: each.night_ended(summary), alerters)) == [[]] * 4
    assert len(hook.take()) == 1


def test_an_interrupted_night_is_told_once(server, hook):
    configure(server, {"production": "acc90"})
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), Night(Project.find(), Selection()):
            raise KeyboardInterrupt
    a_night("alert", occasion=FRESH)
    (message,) = hook.take()
    assert "It was interrupted.\n  runs: Not run: sums:production." in message


def test_a_crash_is_told_as_the_next_night_starts_unless_that_completes_it(
    server, hook, monkeypatch
):
    configure(server, {"production": "acc90"})
    assert killed_night(monkeypatch) == a_night("alert").night
    assert hook.take() == []
    crashed = killed_night(monkeypatch)
    with Night(Project.find(), Selection(), trigger=FRESH):
        (message,) = hook.take()
    assert f"INCOMPLETE  Night {crashed}\n  It never finished" in message


def test_an_overlap_is_quiet_unless_the_other_night_hangs(cli, server, hook, monkeypatch):
    configure(server, {"production": "acc90"})
    with Night(Project.find(), Selection()):
        assert (cli("nightly").code, hook.take()) == (2, [])
        monkeypatch.setattr(alerting, "CRASH_WINDOW", timedelta(0))
        assert cli("nightly").code == 2
        assert "is in progress" in hook.take()[0]


@pytest.mark.parametrize("broken", ["dataset", "servers", "prefect"])
def test_a_night_that_cannot_start_is_told_once(cli, server, hook, monkeypatch, broken):
    model = served(server, "acc90") | ({"api_base": closed_url()} if broken == "servers" else {})
    configure(server, {"a": model}, {"sums": "absent.csv" if broken == "dataset" else "sums.jsonl"})
    monkeypatch.setenv("PREFECT_API_URL", closed_url())
    assert [cli("nightly").code for _ in range(2)] == [2, 2]
    (message,) = hook.take()
    assert message.startswith("benchledger: incomplete night")
    assert {"dataset": "absent.csv", "servers": "Cannot reach", "prefect": "Prefect"}[
        broken
    ] in message


def test_a_ledger_that_is_down_is_told_without_its_password(server, hook, monkeypatch):
    address = closed_url().removeprefix("http://")
    monkeypatch.setenv("BENCHLEDGER_LEDGER", f"postgresql://me:hunter22@{address}")
    configure(server, {"production": "acc90"})
    with pytest.raises(BenchledgerError):
        a_night()
    (message,) = hook.take()
    assert "could not start" in message
    assert "hunter22" not in message


@pytest.mark.parametrize(("text", "reached"), [("modles: {}", 1), ("models: [", 0)])
def test_a_broken_project_file_is_told_where_that_can_be_known(hook, text, reached):
    with Webhook() as in_file:
        Path("benchledger.yaml").write_text(f"alerts: {in_file.url}\n{text}\n")
        with pytest.raises(InputError):
            find_project(print)
    assert "benchledger.yaml" in hook.take()[0]
    assert len(in_file.messages) == reached


def test_a_bad_url_stops_the_night_before_any_call(cli, server, hook):
    configure(server, {"production": "acc90"}, alerts=["slak://my-token/b/c"])
    outcome = cli("nightly")
    (message,) = hook.take()
    assert (outcome.code, server.requests) == (2, [])
    for said in (outcome.err, message):
        assert "entry 1 of alerts.to" in said
        assert "my-token" not in said


def test_run_and_gate_neither_alert_nor_load_apprise(server, hook, monkeypatch):
    slipped(server)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    outcome = finish(start("run", "sums", "--model", "production", "--gate"))
    assert (outcome.code, hook.messages) == (1, [])
    assert "benchledger.cli.nightly" in outcome.err
    assert "apprise" not in outcome.err
