from benchledger.config.project import Project
from benchledger.domain.audits import Audit
from benchledger.domain.events import QualityChecked
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from benchledger.queries.verdicts import last_verdict, verdict_history
from benchledger.storage.runs import find_run
from tests.cli.conftest import run  # noqa: F401
from tests.dashboards.ledgers import record
from tests.support.server import Reply, add_up


def outdated(store, reference, **borrowed):
    return " ".join(last_verdict(store, find_run(store, reference), borrowed).outdated)


def test_a_verdict_stands_until_its_runs_are_resumed_or_rescored(run, cli, server, store):  # noqa: F811
    server.script = lambda body: Reply("no", status=400) if "11 +" in str(body) else add_up(body)
    old = run("m").json["run"]
    cli("promote", old)
    new = run("m", "--budget-tokens", 200, "--param", "max_tokens=5").json["run"]
    assert last_verdict(store, find_run(store, new), {}) is None
    cli("gate", new)
    assert outdated(store, new) == ""
    cli("resume", new, "--budget-tokens", 100_000)
    assert outdated(store, new) == "The run has been resumed."

    cli("gate", new)
    server.script = add_up
    cli("resume", old)
    assert outdated(store, new) == f"Baseline run {old} has been resumed, to try its errors again."

    cli("gate", new)
    again = cli("rescore", new, "--scorer", "contains", "--json").json["run"]
    assert outdated(store, new) == f"The run's answers have been scored anew, as run {again}."


def test_only_a_promotion_that_changes_the_runs_own_baseline_outdates_a_verdict(store):
    old, other, new = record(store, 0), record(store, 1, name="next"), record(store, 2)
    promote(store, [old])
    gate(store, Project.find(), [new.run])
    promote(store, [old, other])
    assert outdated(store, new.run) == ""
    assert outdated(store, new.run, prod="next") == (
        f"Another baseline has been promoted: {other.run}."
    )
    promote(store, [new])
    assert outdated(store, new.run) == "The run has been promoted to the baseline."


def test_a_verdict_on_a_run_that_had_not_ended_never_stands(store):
    old, new = record(store, 0), record(store, 1, status="running")
    gate(store, Project.find(), [new.run], [old.run])
    assert outdated(store, new.run) == "The run had not ended when it was gated."


def test_an_audit_outdates_a_verdict_if_its_outcome_is_another(store):
    def audit(passed):
        version = {"benchmark": "sums", "benchmark_version": new.benchmark_version}
        store.append(QualityChecked(audit=Audit(**version, passed=passed, checks=())))
        return outdated(store, new.run)

    old, new = record(store, 0), record(store, 1)
    gate(store, Project.find(), [new.run], [old.run])
    assert audit(True) == ""
    assert audit(False) == "The benchmark has failed a later audit."
    gate(store, Project.find(), [new.run], [old.run])
    assert audit(False) == ""
    assert audit(True) == "The benchmark has passed a later audit."


def test_an_override_replaces_the_verdict_before_it(store):
    old, new = record(store, 0), record(store, 1, 10)
    gate(store, Project.find(), [new.run], [old.run])
    gate(store, Project.find(), [new.run], [old.run], override="For the launch")
    assert [(each.state, each.outdated) for each in verdict_history(store, new, {})] == [
        ("overridden", ()),
        ("regression", ("The gate has decided on this run again.",)),
    ]
