from pathlib import Path

import pytest

from tests.support.cli import start, write_rows
from tests.support.server import Reply, add_up, sums


def codes(outcome):
    return [reason["code"] for reason in outcome.json["reasons"] if reason["effect"] != "note"]


@pytest.fixture
def baseline(run, cli):
    found = run("acc80").json
    assert cli("promote", "sums:prod").code == 0
    return found


def test_a_real_drop_is_a_regression(run, cli, baseline):
    candidate = run("acc60").json
    outcome = cli("gate", "sums:prod", "--json")
    [comparison] = outcome.json["comparisons"]
    assert (outcome.code, outcome.json["verdict"]) == (1, "regression")
    assert (comparison["baseline"], comparison["candidate"]) == (baseline["run"], candidate["run"])
    assert comparison["delta"] == pytest.approx(candidate["score"] - baseline["score"])
    assert comparison["p_value"] == pytest.approx(0.5 ** round(-100 * comparison["delta"]))
    assert comparison["interval"][1] < 0
    assert cli("gate", "sums:prod").out.startswith("REGRESSION  sums:prod")


@pytest.mark.parametrize("model", ["acc79", "acc80", "acc95"])
def test_noise_and_gains_pass(run, baseline, model):
    outcome = run(model, "--gate")
    assert (outcome.code, outcome.json["verdict"], outcome.json["status"]) == (
        0,
        "pass",
        "complete",
    )


def test_the_baseline_stays_until_another_is_promoted(run, cli, baseline):
    run("acc60")
    assert run("acc60", "--gate").code == 1
    cli("promote", "sums:prod")
    assert run("acc60", "--gate").code == 0


def test_without_a_baseline_the_gate_cannot_vouch(run):
    outcome = run("acc80", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["no_baseline"])


def test_items_pair_by_content_whatever_their_ids(run, baseline):
    rows = [row | {"id": f"new-{n}"} for n, row in enumerate(reversed(sums(120)[10:]))]
    write_rows("sums.jsonl", rows)
    [comparison] = run("acc80", "--gate").json["comparisons"]
    assert (comparison["shared_items"], comparison["delta"]) == (90, 0)


def test_too_few_shared_items_are_inconclusive(run, baseline):
    outcome = run("acc80", "--gate", "--limit", 49)
    assert (outcome.code, codes(outcome)) == (3, ["few_shared_items"])


def test_errors_cannot_hide_a_drop(run, server, baseline):
    server.script = lambda b: (
        Reply("no", status=400) if len(server.requests) % 9 == 0 else add_up(b)
    )
    outcome = run("acc80", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["errors"])


def test_another_scorer_is_bridged_by_scoring_the_baselines_answers_anew(run, cli, server):
    server.script = lambda body: f"{add_up(body)}, I think"
    old = run("acc80", "--scorer", "exact").json
    cli("promote", old["run"])
    outcome = run("acc50", "--gate", "--scorer", "numeric")
    assert (old["score"], outcome.code) == (0, 1)
    assert outcome.json["comparisons"][0]["baseline_score"] > 0.7
    assert cli("compare", old["run"], "sums:prod", "--json").json["lost_items"]


def test_a_corrected_reference_applies_to_the_baseline_too(run, baseline):
    write_rows("sums.jsonl", [row | {"target": "0"} for row in sums(60)] + sums(100)[60:])
    [comparison] = run("acc80", "--gate").json["comparisons"]
    assert (comparison["shared_items"], comparison["delta"], comparison["left_out"]) == (100, 0, {})


def test_another_framing_is_not_compared(run, baseline):
    Path("benchledger.yaml").write_text(
        "benchmarks: {sums: {dataset: sums.jsonl, prompt: 'Q: {{ input }}'}}"
    )
    outcome = run("acc80", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["prompt_changed"])


def test_a_changed_system_prompt_alone_is_a_version_that_the_gate_tests(cli, server):
    write_rows("sums.jsonl", sums(30))
    server.script = lambda b: add_up(b) if "carefully" in b["messages"][0]["content"] else "No."
    Path("benchledger.yaml").write_text(
        f"models:\n  prod: {{id: endpoint/m, api_base: '{server.url}', system: {{file: s.txt}}}}\n"
        "benchmarks:\n  sums: sums.jsonl\n"
    )
    Path("s.txt").write_text("Add carefully.\n")
    old = cli("run", "sums", "--model", "prod", "--json").json
    cli("promote", old["run"])
    Path("s.txt").write_text("Add.\n")
    new = cli("run", "sums", "--model", "prod", "--gate", "--json")
    assert (new.code, new.json["benchmark_version"]) == (1, old["benchmark_version"])
    assert new.json["model_version"] != old["model_version"]
    sides = cli("compare", old["run"], "sums:prod", "--json").json
    assert sides["settings"] == [
        {"field": "system prompt", "before": "Add carefully.", "after": "Add."}
    ]
    assert sides["lost_items"][0]["candidate"]["answer"] == "No."
    assert "Add carefully. -> Add." in cli("compare", old["run"], "sums:prod").out


def test_changed_code_alone_is_a_version_that_the_gate_tests(cli):
    write_rows("sums.jsonl", sums(30))
    code = "def ask(q):\n    a, b = map(int, q[:-1].split()[2::2])\n    return str(a + b)\n"
    Path("app.py").write_text(code)
    old = cli("run", "sums.jsonl", "--model", "python:app:ask", "--json").json
    cli("promote", "sums:python:app:ask")
    Path("app.py").write_text(code.replace("a + b", "a - b"))
    new = cli("run", "sums.jsonl", "--model", "python:app:ask", "--gate", "--json")
    assert (old["score"], new.json["score"], new.code) == (1, 0, 1)
    assert new.json["model_version"] != old["model_version"]


def test_a_model_borrows_another_models_baseline(cli, server, baseline):
    Path("benchledger.yaml").write_text(
        f"models:\n  next: {{id: endpoint/acc50, api_base: '{server.url}', baseline: prod}}\n"
    )
    outcome = cli("run", "sums.jsonl", "--model", "next", "--gate", "--json")
    assert (outcome.code, outcome.json["comparisons"][0]["baseline"]) == (1, baseline["run"])


def test_several_candidates_share_alpha(cli):
    """Five losses and no gain have p = 1/32: enough for one test, and not for two."""
    rows = [
        {"benchmark": name, "model": model, "item_id": n, "score": int(model == "old" or n >= 5)}
        for name in "ab"
        for model in ("old", "new")
        for n in range(40)
    ]
    cli("import", write_rows("results.jsonl", rows))
    assert cli("gate", "a:new", "--baseline", "a:old").code == 1
    both = cli("gate", "a:new", "b:new", "--baseline", "a:old", "--baseline", "b:old", "--json")
    assert both.code == 0
    assert [c["adjusted_p_value"] for c in both.json["comparisons"]] == [1 / 16] * 2


def test_an_unknown_run_names_the_nearest(cli, baseline):
    outcome = cli("gate", "sums:prd")
    assert outcome.code == 2
    assert "Did you mean sums:prod?" in outcome.err


@pytest.mark.realdata
def test_the_drift_of_gpt_4_on_primes_is_a_regression(cli, real_data):
    cli("import", real_data / "results" / "llmdrift_prime.csv.gz", "--benchmark", "p")
    outcome = cli("gate", "p:gpt-4-0613", "--baseline", "p:gpt-4-0314")
    assert outcome.code == 1
    assert "84.0% -> 51.1%" in outcome.out
    improved = ["gate", "p:gpt-3.5-turbo-0613", "--baseline", "p:gpt-3.5-turbo-0301"]
    assert cli(*improved, "--no-categories").code == 0
    assert codes(cli(*improved, "--json")) == ["category_drop"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_does_not_change_the_exit_code(baseline, run, flags):
    run("acc90")
    process = start("gate", "sums:prod", *flags)
    process.stdout.close()
    with process.stderr:
        assert (process.stderr.read(), process.wait()) == ("", 0)
