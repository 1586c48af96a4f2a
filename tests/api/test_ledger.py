import inspect
import json
import pickle
from pathlib import Path

import pytest

import benchledger
from benchledger.domain.decisions import Policy
from tests.api.conftest import PROJECT
from tests.support.cli import write_rows
from tests.support.server import sums


def test_each_method_returns_what_its_command_prints(ledger, runs, cli):
    old, new = runs
    pairs = {
        ("show", new.run): new,
        ("compare", old.run, new.run): ledger.compare(old, new),
        ("trend", "support"): ledger.trend("support"),
        ("trend", "support", "--metric", "contains"): ledger.trend("support", metric="contains"),
        ("leaderboard", "support"): ledger.leaderboard("support"),
    }
    for words, value in pairs.items():
        assert json.loads(value.model_dump_json()) == cli(*words, "--json").json, words


@pytest.mark.slow
def test_an_audit_is_true_only_if_it_passed(ledger, cli):
    audit = ledger.audit("support")
    assert audit
    assert audit.model_dump(mode="json") == cli("audit", "support", "--json").json
    assert list(audit.to_frame().name) == [check.name for check in audit.checks]
    failed = ledger.audit("support", scorer=lambda answer: True)
    assert not failed
    assert "fail (blank_answer" in repr(failed)


def test_tables_come_as_frames(ledger, runs):
    comparison = ledger.compare(*runs)
    lost = comparison.to_frame()
    assert len(lost) == comparison.lost > 0
    assert lost["candidate.answer"].str.startswith("<img").all()
    gained = comparison.to_frame("gained_items")
    assert gained.empty
    assert "item" in gained
    scores = [run.score for run in runs]
    assert list(ledger.runs().to_frame().score) == scores
    assert list(ledger.trend("support", model="bot").to_frame().score) == scores
    assert list(ledger.trend("support", metric="errors").to_frame().value) == [0, 0]
    assert list(ledger.leaderboard("support").to_frame().score) == scores[1:]
    with pytest.raises(benchledger.InputError, match="Did you mean categories"):
        comparison.to_frame("category")


def test_the_gate_takes_every_key_of_the_policy_and_no_other(ledger, runs):
    old, new = runs
    rules = {
        "alpha": 0.01,
        "max_error_rate": 0.5,
        "tolerance": 0.02,
        "min_score": 0.1,
        "must_pass": ["sum-0001"],
        "max_growth": {"latency": 100},
        "metrics": {"contains": {"min": 0.2}},
        "categories": False,
        "drift": True,
        "preference": {"judge": "python:own_judge:choose"},
    }
    Path("own_judge.py").write_text("def choose(prompt):\n    return 'tie'")
    assert rules.keys() == Policy.model_fields.keys()
    assert rules.keys() <= inspect.signature(ledger.gate).parameters.keys()
    assert ledger.gate(new, baseline=old, **rules).policy == Policy(**rules)
    assert ledger.gate(new, baseline=old, tolerance=0.9).verdict == "pass"
    with pytest.raises(TypeError, match="tolerence"):
        ledger.gate(new, tolerence=0.02)
    with pytest.raises(benchledger.InputError, match="tolerance is not valid"):
        ledger.gate(new, tolerance=2)
    assert ledger.gate(old, baseline=new, metrics="contians").verdict == "inconclusive"


def test_a_decision_is_true_only_if_the_release_may_go_ahead(ledger, runs, caplog):
    old, new = runs
    passed = ledger.gate(old, baseline=new)
    assert passed
    passed.assert_passed()
    assert "is not None" not in caplog.text
    for decision in (ledger.gate(new, baseline=old), ledger.gate(new)):
        assert not decision
        with pytest.raises(AssertionError, match=f"^{decision.verdict.upper()}  support:bot"):
            decision.assert_passed()
    assert "is not None" in caplog.text

    ledger.gate(new, baseline=old, override="Accepted")
    overridden = ledger.gate(new, baseline=old)
    assert (overridden.verdict, bool(overridden)) == ("regression", True)
    overridden.assert_passed()


def test_results_survive_pickling_and_json(ledger, runs):
    decision = ledger.gate(runs[1], baseline=runs[0])
    assert benchledger.Run.model_validate_json(runs[0].model_dump_json()) == runs[0]
    assert benchledger.Decision.model_validate_json(decision.model_dump_json()) == decision
    assert pickle.loads(pickle.dumps([decision, ledger.runs()])) == [decision, runs]


def test_an_edit_of_the_project_file_counts_while_the_ledger_is_open(ledger, runs):
    assert ledger.gate(runs[1], baseline=runs[0]).verdict == "regression"
    Path("benchledger.yaml").write_text(PROJECT + "gate: {tolerance: 0.9, categories: false}")
    assert ledger.gate(runs[1], baseline=runs[0]).verdict == "pass"


def test_a_run_of_a_wrong_type_is_refused(ledger, runs):
    calls = (
        ledger.results,
        ledger.gate,
        ledger.promote,
        ledger.resume,
        ledger.rescore,
        ledger.trend,
        ledger.leaderboard,
        ledger.audit,
        lambda given: ledger.compare(runs[0], given),
        lambda given: ledger.gate(runs[0], baseline=[given]),
    )
    for given in (0, None, b"ab", {"run": "x"}, [[1]], ledger.gate(runs[0]), ledger.results(runs)):
        for call in calls:
            with pytest.raises(benchledger.InputError, match="and not as"):
                call(given)


def test_a_matrix_is_refused_with_its_members(ledger):
    matrix = "models: {both: {id: ['python:bots:good', 'python:bots:bad']}}"
    Path("benchledger.yaml").write_text(PROJECT + matrix)
    with pytest.raises(benchledger.InputError, match=r"both is a matrix.* both--\S*good, both--"):
        ledger.run("support", model="both")


def test_the_commands_warnings_are_logged(ledger, server, caplog):
    failing = ledger.run("support", model="python:bots:failing")
    assert "no odd sums" in caplog.text
    assert f'To try them again: ledger.resume("{failing.run}")' in caplog.text
    ledger.promote(failing)
    assert "give no baseline" in caplog.text

    where = {"model": "endpoint/m", "api_base": server.url, "parameters": {"max_tokens": 10}}
    stopped = ledger.run("support", **where, budget_tokens=300, concurrency=1)
    assert f'budget_tokens: ledger.resume("{stopped.run}")' in caplog.text
    ledger.leaderboard("support")
    assert f"(run {stopped.run}), because" in caplog.text


def test_a_frame_gives_no_score_to_an_error_or_a_pending_result(ledger, server, caplog):
    failing = ledger.run("support", model="python:bots:failing", repeats=2)
    where = {"model": "endpoint/m", "api_base": server.url, "parameters": {"max_tokens": 10}}
    stopped = ledger.run(write_rows("s.jsonl", sums(40)), **where, budget_tokens=300, concurrency=1)

    frame = ledger.results(failing, stopped)

    assert f"Run {stopped.run} is unfinished (budget)" in caplog.text
    assert frame.status.value_counts().to_dict() == {
        "scored": failing.scored + stopped.scored,
        "error": failing.errors,
        "pending": stopped.pending,
    }
    assert (frame.score.notna() == (frame.status == "scored")).all()
    assert (frame.error.notna() == (frame.status == "error")).all()
    assert (frame.contains.notna() == (frame.score.notna() & (frame.run == failing.run))).all()
    assert frame.groupby("run").score.mean().to_dict() == {failing.run: 1, stopped.run: 1}
    assert list(frame.repeat[:4]) == [0, 1, 0, 1]
    assert list(frame.input[-40:]) == [row["input"] for row in sums(40)]


def test_a_comparison_shows_where_a_long_prompt_was_edited(ledger, server):
    where = {"model": "endpoint/m", "api_base": server.url}
    runs = (ledger.run("support", **where, system="Think. " * 99 + end) for end in ("Yes!", "No!"))
    shown = ledger.compare(*runs)._repr_html_()
    assert ("Yes!" in shown, "No!" in shown) == (True, True)


def test_what_is_shown_is_short_and_holds_no_markup_of_a_model(ledger, runs):
    old, new = runs
    comparison = ledger.compare(old, new)
    shown = [new, ledger.gate(new, baseline=old), comparison, ledger.leaderboard("support")]
    shown += [ledger.trend("support"), ledger.trend("support", metric="latency"), ledger.runs()]
    for each in shown:
        assert len(repr(each)) < 250
        assert not any(text in each._repr_html_() for text in ("<img", "<b>0", "\x1b"))
    assert "&lt;img src=x" in comparison._repr_html_()
    assert "&lt;b&gt;0" in new._repr_html_()
    assert "No runs" in ledger.runs(model="absent")._repr_html_()
