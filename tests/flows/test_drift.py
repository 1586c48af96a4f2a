"""A provider swaps its model at an equal score: what the nights pay for, and what they send."""

import json
import re
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection, Trigger
from benchledger.services.nightly.summary import format_plain
from tests.flows import support
from tests.flows.support import a_night, costly_after, promoted_night, served, whole_night
from tests.support.cli import write_rows
from tests.support.preferences import contest  # noqa: F401
from tests.support.server import add_up, sums

ITEMS = 20
HAS_A_WEAKNESS = """
import re
def f(question):
    a, b = map(int, re.findall(r"\\d+", question))
    return "0" if a % 4 == int(open("weak").read()) else str(a + b)
"""


def configure(server, models, **sections):
    support.configure(server, models, **sections)
    write_rows("sums.jsonl", sums(ITEMS))


def weak_in(*parts):
    """A model that fails these quarters of the items."""

    def answer(body):
        first = int(re.search(r"What is (\d+)", str(body))[1])
        return "ANSWER: 0" if first % 4 in parts else add_up(body)

    return answer


@pytest.fixture
def nights(server, hook):
    """`nights(model, ...)` runs a night of each, and returns its runs and its alerts' kinds."""

    def nights(*models):
        found = []
        for model in models:
            server.requests.clear()
            server.script = model if callable(model) else weak_in(model)
            nights.last = whole_night()
            nights.told = hook.take()
            kinds = [re.match(r"benchledger: ([\w, ]+) \(", each)[1] for each in nights.told]
            found.append((len(server.requests) // ITEMS, *kinds))
        return found

    def begin(*, promoted, **sections):
        configure(server, {"m": "m"}, **sections)
        server.script = weak_in(0)
        a_night()
        (promoted_night if promoted else a_night)()

    nights.begin = begin
    return nights


def at_first(server, first, then):
    return lambda body: (first if len(server.requests) <= ITEMS else then)(body)


def marks(cli):
    return [
        (each["run"], each["confirmed"]) for each in cli("trend", "sums", "--json").json["drifts"]
    ]


@pytest.mark.parametrize("promoted", [True, False])
def test_each_swap_is_confirmed_and_told_once(cli, nights, promoted):
    nights.begin(promoted=promoted)
    assert nights(1) == [(2, "drift")]
    (found,), (message,) = nights.last.drift, nights.told
    assert nights.last.outcome == ("pass" if promoted else "ungated")
    assert message.split("\n")[1] == "DRIFT  sums:m"
    assert f"A fresh run, {found.confirmation}, confirms it." in message
    assert format_plain(nights.last).count("confirms it") == 1
    assert marks(cli) == [(found.run, True)]
    assert nights(0) == [(2, "drift")]
    back = nights.last.drift[0].run
    assert nights(0) == [(1,)]
    # A search alone would take the one night for an odd run.
    assert marks(cli) == [(found.run, True), (back, True)]
    assert cli("verify").code == 0


def test_a_night_that_the_fresh_run_contradicts_is_quiet(nights, server):
    nights.begin(promoted=False)
    assert nights(at_first(server, weak_in(1), weak_in(0))) == [(2,)]
    assert "NO DRIFT  sums:m" in format_plain(nights.last)
    assert nights(0) == [(1,)]


def test_without_a_fresh_run_the_next_night_confirms_it(nights):
    nights.begin(promoted=False, nightly={"confirm": False})
    assert nights(1) == [(1,)]
    assert "POSSIBLE DRIFT  sums:m" in format_plain(nights.last)
    assert nights(1, 1) == [(1, "drift"), (1,)]


def test_a_fresh_run_that_the_budget_stops_changes_no_outcome(nights, server):
    nights.begin(promoted=True)
    configure(server, {"m": served(server, "m", concurrency=1)}, nightly={"budget_tokens": 10**6})
    assert nights(costly_after(server, ITEMS, weak_in(1))) == [(1,)]
    assert (nights.last.outcome, nights.last.drift[0].drift.confirmed) == ("pass", None)
    assert nights(1) == [(1, "drift")]


def test_a_new_address_is_not_told_but_a_swap_after_it_is(cli, nights, server):
    nights.begin(promoted=True)
    configure(server, {"m": served(server, "m", api_base=f"{server.url}/")})
    assert nights(1, 1) == [(1,), (1,)]
    drift = nights.last.gate.comparisons[0].drift
    assert (drift.same_version, marks(cli)) == (False, [])
    assert drift.message.startswith("The model's address was changed")
    assert nights(2) == [(2, "drift")]


def test_code_at_another_commit_is_a_change_of_ours(repo, server, hook):
    configure(server, {"m": {"id": "python:weakness:f"}})
    repo.commit({".gitignore": ".*\n__pycache__\n", "weakness.py": HAS_A_WEAKNESS, "weak": "0"})
    a_night()
    promoted_night()
    repo.commit({"weak": "1"})
    night = whole_night()
    assert night.gate.comparisons[0].drift.changed
    assert (night.drift, hook.take()) == ((), [])
    a_night()
    Path("weak").write_text("2")
    repo.git("update-index", "--assume-unchanged", "weak")  # as if the provider had changed
    assert [each.drift.confirmed for each in whole_night().drift] == [True]


def test_a_regressions_alert_carries_the_drift(nights):
    nights.begin(promoted=True)
    assert nights(weak_in(0, 1, 2)) == [(2, "regression")]
    assert nights.told[0].count("The model answers differently") == 1
    assert nights(weak_in(0, 1, 3)) == [(2, "regression, change point")]
    assert nights.told[0].count("The model answers differently") == 1


def test_a_failed_check_of_drift_is_told_once_and_again_when_it_returns(nights):
    nights.begin(promoted=True, gate={"drift": True})
    assert nights(1, 1) == [(2, "regression"), (2,)]
    assert nights(0, 0) == [(2, "drift"), (1,)]
    assert nights(1) == [(2, "regression")]
    assert "REGRESSION  sums:m in drift." in nights.told[0]


def test_the_drift_of_a_killed_night_outlasts_a_retry_and_is_told(
    nights, server, hook, monkeypatch
):
    nights.begin(promoted=False)
    server.script = weak_in(1)
    with monkeypatch.context() as killed:
        killed.delenv("BENCHLEDGER_ALERTS")
        killed.setattr(Night, "_record_end", lambda _: None)
        first, retried = (whole_night(Trigger(flow_run="one")) for _ in range(2))
    (found,) = first.drift
    assert retried.drift == first.drift
    with Night(Project.find(), Selection(), trigger=Trigger(fresh=True)):
        (message,) = hook.take()
    assert f"DRIFT  sums:m\n  {found.drift.message.partition(' A fresh')[0]}" in message


def test_the_judge_is_asked_of_both_runs_and_its_failed_check_is_told_once(cli, contest, hook):  # noqa: F811
    contest.run()
    cli("promote", "tips:old")
    contest.configure({"preference": {"judge": "strict"}}, models=["new"])
    told = []
    for word in ("poor", "poor", "good", "poor"):
        contest.answers["new"] = lambda n, word=word: f"{word} {n} {len(contest.server.requests)}"
        night = whole_night()
        told.append((night.outcome, *("prefers the baseline" in each for each in hook.take())))
    assert told == [("regression", True), ("regression",), ("pass",), ("regression", True)]
    # On the night of ties, five controls in both orders show that the judge reads the answers.
    assert len(contest.asked) == 7 * 16 + 5 * 2


def test_the_judge_keeps_to_the_nights_budget(cli, contest):  # noqa: F811
    contest.run()
    cli("promote", "tips:old")
    contest.configure({"preference": {"judge": "strict"}}, models=["new"])
    file = Path("benchledger.yaml")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"nightly": {"budget_tokens": 500}}))
    night = whole_night()
    assert (night.outcome, len(contest.asked) < 16) == ("incomplete", True)
    assert "budget" in night.warnings[0]
