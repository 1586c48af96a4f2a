"""The answers that `compare` shows have the scores that it compared."""

from tests.scoring.test_judge_runs import configure, judge  # noqa: F401
from tests.support.cli import write_rows
from tests.support.server import add_up, sums


def corrected(cli, server, ask):
    """The first reference is wrong for the baseline, which answers rightly. The candidate errs."""
    rows = sums(6)
    write_rows("sums.jsonl", [rows[0] | {"target": "99"}, *rows[1:]])
    server.script = lambda body: add_up(body | {"model": "m"})
    old = ask()
    write_rows("sums.jsonl", rows[::-1])
    server.script = lambda body: "99" if "11 + 2" in str(body) else add_up(body | {"model": "m"})
    return old, ask()


def lost(cli, *runs):
    found = cli("compare", *runs, "--json").json["lost_items"]
    keys = "target", "answer", "score", "failure_mode"
    return [
        [each[side][key] for key in keys] for each in found for side in ("baseline", "candidate")
    ]


SIDES = [[["13"], "ANSWER: 13", 1, None], [["13"], "99", 0, "wrong_answer"]]


def test_a_corrected_reference_scores_every_repeat_of_the_baseline(run, cli, server):
    runs = corrected(cli, server, lambda: run("m", "--repeats", 2).json["run"])
    assert lost(cli, *runs) == SIDES


def test_a_changed_scorer_scores_the_baseline(run, cli, server):
    write_rows("sums.jsonl", sums(1))
    server.script = lambda _: "It is 13, surely"
    old = run("m", "--scorer", "exact").json
    server.script = lambda _: "99"
    new = run("m", "--scorer", "contains").json
    assert old["score"] == 0
    [flip] = cli("compare", old["run"], new["run"], "--json").json["lost_items"]
    assert (flip["baseline"]["score"], flip["baseline"]["failure_mode"]) == (1, None)
    assert flip["baseline"]["extracted"] != "[redacted]"


def test_a_judges_verdict_by_an_old_reference_is_never_shown(configure, cli, server):  # noqa: F811
    old, new = corrected(cli, server, lambda: cli("run", "sums", "-m", "bot", "--json").json["run"])
    assert lost(cli, old, new) == []
    cli("rescore", old)
    assert lost(cli, old, new) == SIDES


def test_the_repeat_that_is_shown_is_the_worst_on_the_chosen_measure(run, cli, server):
    write_rows("sums.jsonl", sums(1))
    old, lengths = run("m", "--repeats", 3).json["run"], iter([1, 30, 2])
    server.script = lambda _: "so " * next(lengths, 1) + "ANSWER: 13"
    new = run("m", "--repeats", 3).json["run"]
    [flip] = cli("compare", old, new, "--metric", "tokens", "--json").json["lost_items"]
    assert flip["candidate"]["output_tokens"] == 32
