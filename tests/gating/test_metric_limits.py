"""A metric or a measure has its own limits and tolerance, and its own place in the reports."""

from pathlib import Path

import pytest

from benchledger.domain.decisions import GateRules
from tests.gating.conftest import checks, codes, first, statuses
from tests.gating.test_metrics import configure, saying
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

RUDE = "[numeric, python:marks:rude]"


@pytest.fixture
def change(run, cli, server):
    """`change(gate, old, new)` gates a run under one script against a run under another."""

    def call(gate, old, new, *arguments, **settings):
        configure(gate, **settings)
        with Path("marks.py").open("a") as marks:
            marks.write("\ndef rude(answer):\n    return 'sloppy' in answer\n")
        server.script = old
        cli("promote", run("m", *arguments).json["run"])
        server.script = new
        return run("m", "--gate", *arguments)

    return call


@pytest.mark.parametrize(
    ("limits", "before", "after", "expected"),
    [
        ("{min: 0.8}", 10, 10, []),
        ("{min: 0.8}", 30, 30, ["metric_min"]),
        ("{min: 0.8}", 0, 15, ["metric_drop"]),
        ("{min: 0.5, max: 0.8}", 10, 10, ["metric_max"]),
        ("{tolerance: 0.25}", 0, 10, []),
        ("{tolerance: 0.05}", 0, 15, ["metric_drop"]),
        ("{tolerance: 0.02}", 0, 1, ["tolerance_not_shown"]),
    ],
)
def test_a_metric_has_its_own_limits(change, limits, before, after, expected):
    gate = f"{{metrics: {{precision: {limits}}}}}"
    outcome = change(gate, saying("sloppy", before), saying("sloppy", after))
    assert (codes(outcome), statuses(outcome)["score"]) == (expected, "held")


def test_a_limit_fails_without_a_baseline(run, server):
    configure("{metrics: {precision: {min: 0.8}}}")
    server.script = saying("sloppy", 50)
    outcome = run("m", "--gate")
    assert (outcome.code, codes(outcome)) == (1, ["metric_min", "no_baseline"])


def test_errors_may_not_hide_that_a_metric_is_below_its_minimum(change):
    outcome = change("{metrics: {precision: {min: 0.99}}}", add_up, saying("oops", 2))
    assert (outcome.code, codes(outcome)) == (3, ["metric_errors"])


@pytest.mark.parametrize(("before", "after", "expected"), [(20, 0, []), (0, 20, ["metric_drop"])])
def test_a_metric_with_only_a_maximum_must_not_rise(change, before, after, expected):
    scripts = saying("sloppy", before), saying("sloppy", after)
    outcome = change("{metrics: {rude: {max: 0.3}}}", *scripts, scorers=RUDE)
    check = checks(outcome)["rude"]
    assert codes(outcome) == expected
    assert (check["baseline"], check["candidate"]) == pytest.approx((before / 100, after / 100))
    assert check["interval"][0] < (after - before) / 100 < check["interval"][1]


def test_a_minimum_of_zero_leaves_less_as_better(change):
    outcome = change(
        "{metrics: {rude: {min: 0, max: 0.3}}}", add_up, saying("sloppy", 20), scorers=RUDE
    )
    assert codes(outcome) == ["metric_drop"]


def test_the_leaderboard_puts_the_least_first_where_less_is_better(change, run, cli, server):
    change("{metrics: {rude: {max: 0.3}}}", add_up, saying("sloppy", 50), scorers=RUDE)
    server.script = add_up
    run("m", "--as", "polite")
    board = cli("leaderboard", "sums", "--metric", "rude", "--json").json["models"]
    assert [(each["model"], each["value"]) for each in board] == [("polite", 0), ("prod", 0.5)]


def test_a_limit_covers_unanswerable_items(change):
    write_rows("sums.jsonl", [row | {"target": "UNANSWERABLE"} for row in sums(9)] + sums(40)[9:])
    outcome = change("{metrics: {rude: {max: 0}}}", *[saying("sloppy", 9)] * 2, scorers=RUDE)
    assert codes(outcome) == ["metric_max"]


def test_filtered_answers_may_not_hide_that_a_metric_is_below_its_minimum(change):
    def filtering(body):
        is_struck = saying("x", 50)(body) != add_up(body)
        return Reply("", finish_reason="content_filter") if is_struck else add_up(body)

    outcome = change("{metrics: {precision: {min: 0.9}}}", filtering, filtering)
    assert codes(outcome) == ["metric_errors"]


def test_the_report_says_when_a_benchmarks_metrics_replace_the_general_ones(change):
    own = "[numeric, python:marks:precision], gate: {metrics: []}"
    outcome = change("{metrics: [precision]}", add_up, add_up, scorers=own)
    assert "metrics_replaced" in codes(outcome, notes=True)


def test_a_users_metric_may_have_the_name_of_a_count():
    assert GateRules(metrics=["filtered"]).metrics == ("filtered",)


def test_the_primary_scorers_name_stands_for_the_score(run, cli):
    configure("{metrics: {numeric: {min: 0.9}}}")
    cli("promote", run("acc70").json["run"])
    assert codes(run("acc70", "--gate")) == ["metric_min"]


def test_the_reports_name_the_metric_and_its_lost_items(change, cli):
    outcome = change("{metrics: [precision]}", add_up, saying("sloppy", 12))
    runs = first(outcome)["baseline"], first(outcome)["candidate"]
    text = cli("gate", runs[1]).out
    assert text.startswith("REGRESSION  sums:prod in precision.")
    assert "Lost: sum-0000" in text
    plain = cli("compare", *runs, "--json").json
    assert (plain["lost_items"], len(plain["lost_by_metric"]["precision"])) == ([], 12)
    assert "Lost on precision: sum-0000" in cli("compare", *runs).out
    [worst, *rest] = cli("compare", *runs, "--metric", "precision", "--json").json["lost_items"]
    assert (worst["baseline_score"], worst["candidate_score"], len(rest)) == (1, 0, 11)
    assert worst["candidate"]["answer"].startswith("sloppy")
    assert "Did you mean precision?" in cli("compare", *runs, "--metric", "precison").err


def test_a_metric_that_is_not_gated_has_a_row_in_the_comment(change, cli):
    outcome = change("{}", add_up, saying("sloppy", 12), "--price", "1,2")
    cli("gate", first(outcome)["candidate"], "--markdown", "comment.md")
    rows = [line for line in Path("comment.md").read_text().splitlines() if "not gated |" in line]
    names = [row.split("|")[2].strip(" `") for row in rows]
    assert names == ["precision", "latency_p50", "latency_p95", "cost"]
    assert "| 100.0% | 88.0% | -12.0 | -18.4 to -7.6 | 12 | 0 | 0 |" in rows[0]


@pytest.fixture
def timed(cli):
    """`timed(gate, old, new)` gates promptfoo's results for answers that took these seconds."""

    def call(gate, old, new):
        rows = [
            {
                "provider": model,
                "prompt": {"raw": f"Question {n}", "label": "Question {{ n }}"},
                "vars": {"n": n},
                "response": {"output": "Yes."},
                "success": True,
                "latencyMs": each and 1000 * each,
            }
            for model, seconds in (("old", old), ("new", new))
            for n, each in enumerate(seconds)
        ]
        assert cli("import", write_rows("b.jsonl", rows), "--benchmark", "b").code == 0
        Path("benchledger.yaml").write_text(f"gate: {{metrics: {gate}}}")
        return cli("gate", "b:new", "--baseline", "b:old", "--json")

    return call


USUAL = [1 + n / 200 for n in range(100)]
SLOW = [each + 1 for each in USUAL]
SLOW_TAIL = USUAL[:75] + [5.0] * 25


@pytest.mark.parametrize(
    ("gate", "new", "expected"),
    [
        ("{latency_p95: {max: 2}}", SLOW_TAIL, ["metric_max"]),
        ("{latency_p50: {max: 2}}", SLOW_TAIL, []),
        ("{latency_p95: {max: 3}}", SLOW, []),
        ("[latency_p50]", SLOW, ["latency_p50_growth"]),
        ("[latency_p50, latency_p95]", USUAL[::-1], []),
        ("{latency_p95: {tolerance: 0.5}}", SLOW_TAIL, ["latency_p95_growth"]),
        ("{latency_p95: {tolerance: 1.5}}", SLOW, []),
        ("{latency_p95: {tolerance: 0.5}}", USUAL[:93] + [5.0] * 7, ["tolerance_not_shown"]),
        ("[latency_p95]", USUAL[:93] + [5.0] * 7, ["large_growth"]),
        ("{latency_p95: {max: 2}}", USUAL[:50] + [None] * 50, ["not_measured"]),
        ("{time_to_first_token: {max: 2}}", USUAL, ["not_measured"]),
        ("{cost: {max: 2}}", USUAL, ["not_measured"]),
    ],
)
def test_a_measure_has_its_own_limits(timed, gate, new, expected):
    assert codes(timed(gate, USUAL, new)) == expected


@pytest.mark.parametrize(
    ("limits", "expected"),
    [("{}", ["cost_growth"]), ("{tolerance: 1}", []), ("{max: 0.00005}", ["metric_max"])],
)
def test_cost_is_limited_for_an_answer(change, limits, expected):
    write_rows("sums.jsonl", sums(20))
    gate = f"{{metrics: {{cost: {limits}}}}}"
    assert codes(change(gate, add_up, saying("um " * 99, 20), "--price", "1,2")) == expected


def test_calls_that_failed_may_have_been_the_slowest(change):
    def failing(body):
        return Reply("no", status=400) if saying("x", 10)(body) != add_up(body) else add_up(body)

    gate = "{max_error_rate: 0.2, metrics: {latency_p95: {max: 100}}}"
    assert statuses(change(gate, add_up, failing))["latency_p95"] == "undecided"


@pytest.mark.parametrize("limits", ["{max: 100}", "{tolerance: 100}"])
def test_a_retry_may_not_hide_a_time_out(run, cli, server, limits):
    write_rows("sums.jsonl", sums(10))
    configure(f"{{metrics: {{latency_p95: {limits}}}}}")
    cli("promote", run("m").json["run"])
    server.requests.clear()
    server.script = lambda body: Reply(add_up(body), delay=3 * (len(server.requests) == 5))
    outcome = run("m", "--gate", "--timeout", 1, "--concurrency", 1)
    assert (outcome.json["errors"], codes(outcome)) == (0, ["metric_errors"])


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ({"recall": 0.8}, r"recall: \{min: 0.8\}"),
        ({"recall": {"min": 80}}, "write 80% as 0.8"),
        ({"recall": {"minimum": 0.8}}, "Did you mean min"),
        ({"recall": {"min": 0.9, "max": 0.1}}, "above its max"),
        ({"latency_p99": {"max": 2}}, "Did you mean latency_p95"),
        ([3], r"write \[recall"),
    ],
)
def test_a_mistaken_limit_says_what_to_write(written, hint):
    with pytest.raises(ValueError, match=hint):
        GateRules(metrics=written)


def test_a_list_stays_a_list_and_may_hold_limits():
    assert GateRules(metrics=["a", "b", "a"]).model_dump(mode="json")["metrics"] == ["a", "b"]
    mixed = GateRules(metrics=["a", {"b": {"min": 0.5}}, {"c": None}])
    assert (list(mixed.metrics), mixed.limits_of("b").min) == (["a", "b", "c"], 0.5)
    assert GateRules.model_validate_json(mixed.model_dump_json(exclude_defaults=True)) == mixed


def test_an_edit_to_the_benchmarks_template_says_how_to_have_it_gated(run, cli):
    write_rows("sums.jsonl", [row | {"product": "kettle"} for row in sums(20)])
    settings = "benchmarks: {sums: {dataset: sums.jsonl, prompt: '%s {{ product }}: {{ input }}'}}"
    Path("benchledger.yaml").write_text(settings % "About our")
    cli("promote", run("m").json["run"])
    Path("benchledger.yaml").write_text(settings % "On the")
    message = checks(run("m", "--gate"))["score"]["message"]
    assert "to the model, and give the benchmark `variables: [product]`" in message
