"""What a night finds of a regression's cause, and when the team hears of it."""

import signal
from contextlib import nullcontext

import psutil
import pytest

from benchledger.services.nightly import bisection_process, bisections
from benchledger.services.nightly.plan import Trigger
from benchledger.services.nightly.summary import format_plain
from tests.flows.support import configure, costly_after, promoted_night, served, whole_night
from tests.queries.overviews import Seen
from tests.support.server import add_up

HARM = "Answer in haste."
ITEMS = 10
HANGS = """
import os, re, time
if not os.path.exists(".git"):
    time.sleep(600)
def f(question):
    return str(sum(map(int, re.findall(r"\\d+", question))) + int(open("off").read()))
"""


def configure_night(server, model, **nightly):
    nightly = {"bisect": True, "confirm": False, **nightly}
    configure(server, {"m": model}, items=ITEMS, nightly=nightly)


@pytest.fixture
def team(repo, server, hook):
    """`team(**nightly)` commits those settings. The first is the baseline's commit."""
    server.script = lambda body: "ANSWER: 0" if HARM in str(body) else add_up(body)

    def commit(concurrency=8, **nightly):
        model = served(server, "m", concurrency=concurrency, system={"file": "system.txt"})
        configure_night(server, model, **nightly)
        return repo.commit()

    repo.write({".gitignore": ".benchledger\n", "system.txt": "Add.\n"})
    commit()
    promoted_night()
    return commit


def search_in_this_process(monkeypatch):
    """Save the second that a process takes to start."""

    def bisecting(project, arguments):
        return nullcontext(lambda _: bisection_process._bisect(project, arguments))

    monkeypatch.setattr(bisections, "bisecting", bisecting)


def calls_of(server, night=whole_night):
    server.requests.clear()
    return night(), len(server.requests)


def test_the_culprit_is_in_the_alert_and_is_paid_for_once_while_it_stands(
    cli, team, repo, server, hook, monkeypatch
):
    repo.commit({"system.txt": "Be kind.\nAdd.\n"})
    culprit = repo.commit({"system.txt": f"Be kind.\nAdd.\n{HARM}\n"})
    first, calls = calls_of(server)
    (found,), (message,) = first.bisections, hook.take()
    assert (first.outcome, found.culprit, calls) == ("regression", culprit, ITEMS + found.calls)
    assert message.split("\n")[2].startswith(f"  Commit {culprit[:8]} ")
    assert "benchledger bisect sums --model m --good " in message

    repo.commit({"README": "Sums"})
    later, calls = calls_of(server)
    assert (later.bisections, calls, hook.take()) == ((found,), ITEMS, [])
    assert f"BISECTION: CULPRIT  sums:m, from night {first.night}" in format_plain(later)
    assert f"The bisection's culprit: {culprit}" in Seen().notes("m")

    search_in_this_process(monkeypatch)
    repo.commit({"system.txt": "Add.\n"})
    assert whole_night().bisections == ()
    repo.write({"system.txt": f"Add.\n{HARM}\nBe brief.\n"})
    repo.git("reset", "--soft", first.runs[0].git_commit + "~2")
    (again,) = whole_night().bisections
    assert again.culprit == HARM
    assert f"+{HARM}" in hook.take()[0]
    assert cli("verify").code == 0


def test_a_culprit_that_the_budget_left_to_a_later_night_is_told_once(
    team, repo, server, hook, monkeypatch
):
    search_in_this_process(monkeypatch)
    repo.write({"system.txt": HARM})
    culprit, script = team(1, budget_tokens=10**6), server.script
    server.script = costly_after(server, len(server.requests) + ITEMS, script)
    poor = whole_night()
    assert (poor.outcome, poor.problems) == ("regression", ())
    assert poor.bisections[0].outcome == "undecided"
    assert "budget" in hook.take()[0]
    server.script = script
    assert [whole_night().bisections[0].culprit for _ in range(2)] == [culprit] * 2
    (message,) = hook.take()
    assert culprit[:8] in message.split("\n")[2]


@pytest.fixture
def hanging(repo, server, hook):
    """The model hangs at every commit but the working tree, and has regressed."""
    configure_night(server, {"id": "python:hangs:f"})
    repo.commit({".gitignore": ".benchledger\n__pycache__\n", "hangs.py": HANGS, "off": "0"})
    promoted_night()
    repo.commit({"off": "1"})
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_search_that_hangs_delays_no_alert_and_is_given_up(hanging, hook, monkeypatch):
    monkeypatch.setattr(bisections, "PATIENCE_S", 0)
    monkeypatch.setattr(bisections, "LONGEST_S", 0.05)
    monkeypatch.setattr(bisections, "_MOST_ATTEMPTS", 2)
    nights = [whole_night() for _ in range(3)]
    assert {(each.outcome, each.problems) for each in nights} == {("regression", ())}
    early, late = hook.take()
    assert "REGRESSION" in early
    assert "is looking for the cause" in early
    assert "may hang" in late
    assert [each.bisections[0].night for each in nights[1:]] == [nights[1].night] * 2


def test_ctrl_c_during_a_search_keeps_the_alert_and_the_night_goes_on(hanging, hook, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(bisections.Bisector, "_wait", lambda *_: signal.raise_signal(signal.SIGINT))
        whole_night()
    (message,) = hook.take()
    assert "REGRESSION" in message
    assert "The bisection was interrupted" in message
    monkeypatch.setattr(bisections, "LONGEST_S", 0.05)
    resumed = whole_night()
    assert resumed.night in message
    assert "may hang" in resumed.bisections[0].message


def test_a_search_that_fails_says_why_and_fails_no_night(team, repo, server, hook, monkeypatch):
    search_in_this_process(monkeypatch)
    repo.git("checkout", "--orphan", "rewritten")
    model = served(server, "acc0", system={"file": "system.txt"})
    configure_night(server, model)
    repo.commit()
    night = whole_night()
    assert (night.outcome, night.problems) == ("regression", ())
    assert "The bisection failed. " in hook.take()[0]
    assert "share no history" in night.bisections[0].message


def test_nothing_is_asked_if_nothing_changed_or_the_regression_is_accepted(
    cli, team, repo, server, hook
):
    server.script = lambda _: "ANSWER: 0"
    retried = Trigger(flow_run="one")
    first, calls = calls_of(server, lambda: whole_night(retried))
    assert (first.bisections[0].outcome, calls) == ("outside", ITEMS)
    assert "Nothing changed on your side" in hook.take()[0]
    cli("gate", first.runs[0].run, "--override", "Known")
    assert whole_night(retried).bisections == ()
    repo.commit({"README": "Sums"})
    later, calls = calls_of(server)
    assert (later.bisections, calls, hook.take()) == (first.bisections, ITEMS, [])
