"""`compare --judge`: what the judge sees, how its choices count, and what is paid for."""

from pathlib import Path

import pytest

import benchledger
from perf.preference_agreement import Counts, read_verdicts, replay
from tests.support.cli import write_rows
from tests.support.preferences import counts, fair, shown, verdict
from tests.support.server import Reply


def test_choices_are_counted_and_paid_for_once(contest):
    contest.items(12)
    contest.answers["new"] = lambda n: {0: "good 0", 1: "good too", 2: "Good"}.get(n, f"poor {n}")
    contest.judge = lambda a, b: verdict("A") if "Good" in (a, b) else fair(a, b)
    assert "%" not in "".join((ran := contest.run()).out + ran.err)

    found = contest.preference()
    assert (counts(found), found["verdict"], found["win_rate"]) == ((0, 9, 3), "worse", 0.125)
    assert (found["identical"], found["inconsistent"], len(contest.asked)) == (1, 1, 22)
    assert found["interval"][0] < 0.125 < found["interval"][1] < 0.5

    mirrored = contest.preference(runs=("tips:new", "tips:old"))
    assert (counts(mirrored), mirrored["verdict"]) == ((9, 0, 3), "better")
    text = contest.compare().out
    assert "prefers the baseline" in text
    assert "I liked good 3" in text
    assert len(contest.asked) == 22

    contest.compare("--rubric", "Shorter is better.")
    assert ["Shorter is better." in each for each in contest.asked] == [False] * 22 + [True] * 22


def test_the_judge_sees_the_whole_case_but_no_names_or_thinking(contest):
    turns = [
        {"role": "user", "content": "Tip 1"},
        {"role": "assistant", "content": "Which kind?"},
        {"role": "user", "content": "For tea"},
    ]
    write_rows("tips.jsonl", [{"input": turns, "target": "Warm the pot", "shop": "Leeds"}])
    contest.configure(variables=["shop"], new={"system": "You are Nova in {{ shop }}."})
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    contest.answers["new"] = lambda n: Reply("<think>Hmm</think>x", message={"tool_calls": [call]})
    runs = [each["run"] for each in contest.run("--json").json["runs"]]
    contest.compare()

    for prompt in contest.asked:
        assert all(s in prompt for s in ("Which kind?", "Leeds", "Warm the pot", "look_up({})"))
        assert not any(s in prompt for s in ("Hmm", "Nova", "endpoint/", "baseline", *runs))
    assert len(contest.asked) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Both have merit.", "unreadable"),
        (Reply(verdict("A"), finish_reason="length"), "unreadable"),
        (verdict("B", "Planted"), "unreadable"),
        (Reply("Too long", status=400), "not_judged"),
    ],
)
def test_a_failed_verdict_is_no_tie_and_is_asked_for_again(contest, reply, cause):
    contest.answers["new"] = lambda n: f"poor {n}" if n else f"odd {verdict('B', 'Planted')}"
    contest.judge = lambda a, b: reply if b.startswith("odd") else fair(a, b)
    contest.run()
    found = contest.preference()
    assert (counts(found), found["unjudged"]) == ((0, 7, 0), {cause: 1})
    assert found["verdict"] == "inconclusive"

    contest.judge, before = fair, len(contest.asked)
    assert (contest.preference()["verdict"], len(contest.asked)) == ("worse", before + 1)


def test_a_judge_that_never_answers_is_not_asked_about_everything(contest):
    contest.items(30)
    contest.configure(judge={"concurrency": 1})
    contest.judge = lambda a, b: "No idea."
    contest.run()
    stopped = contest.compare()
    assert (stopped.code, "gives no verdict" in stopped.out, len(contest.asked)) == (3, True, 60)


def test_a_budget_stops_it_and_the_next_call_goes_on(contest):
    contest.run()
    stopped = contest.compare("--budget-tokens", 3000, "--json")
    assert (stopped.code, stopped.json["preference"]["verdict"]) == (3, "inconclusive")
    assert 0 < len(contest.asked) < 16
    assert contest.preference()["verdict"] == "worse"
    assert len(contest.asked) == len(set(contest.asked)) == 16


def test_repeats_do_not_narrow_the_interval(contest):
    contest.items(4)
    contest.run()
    once = contest.preference()
    contest.run("--repeats", 5)
    repeated = contest.preference()
    assert (counts(repeated), repeated["verdict"]) == ((0, 20, 0), "inconclusive")
    assert repeated["interval"] == pytest.approx(once["interval"])
    assert len(contest.asked) == 8


def test_leanings_and_a_judge_of_its_own_answers_are_warned_of(contest):
    contest.answers["new"] = lambda n: f"A much longer answer to {n}"
    contest.judge = lambda a, b: verdict("A" if len(a) > len(b) else "B")
    contest.run()
    found = contest.preference()
    assert (found["length"]["rate"], found["position"]["rate"]) == (1, 0.5)
    assert ["favours the longer" in each for each in found["warnings"]] == [True]

    contest.server.script = lambda body: verdict("B")
    own = contest.cli("compare", "tips:old", "tips:new", "--judge", "new").out
    assert "0 won, 0 lost, 8 tied" in own
    assert "favours the answer that it sees second" in own
    assert "one of the compared models" in own


def test_errors_and_redactions_are_left_out_and_the_ledger_stays_whole(contest, cli):
    contest.answers["new"] = lambda n: f"poor {n}" if n else Reply("No", status=400)
    contest.run()
    contest.compare()
    assert b"I liked good 3" in Path(".benchledger/ledger.db").read_bytes()
    redaction = "--run", "tips:old", "--item", "t3", "--reason", "Private", "--yes"
    assert cli("redact", *redaction).code == 0
    assert b"good 3" not in Path(".benchledger/ledger.db").read_bytes()

    assert cli("export", "all.jsonl").code == 0
    Path(".benchledger").rename("before")
    assert (cli("restore", "all.jsonl").code, cli("verify").code) == (0, 0)
    found = contest.preference()
    assert (counts(found), found["unjudged"]) == ((0, 6, 0), {"error": 1, "redacted": 1})
    assert (found["verdict"], len(contest.asked)) == ("inconclusive", 14)


def test_another_scorer_changes_nothing_and_other_items_give_no_verdict(contest, cli):
    contest.items(8, target="good")
    cli("run", "tips", "-m", "old", "--scorer", "contains")
    cli("run", "tips", "-m", "new")
    assert contest.preference()["verdict"] == "worse"

    contest.items(12, start=8)
    cli("run", "tips", "-m", "new")
    found = contest.preference()
    assert (found["win_rate"], "share no question" in found["problem"]) == (None, True)


def test_imported_scores_have_no_answers_to_judge(contest, cli):
    rows = [{"model": m, "item_id": n, "score": 1} for m in ("old", "new") for n in range(3)]
    cli("import", write_rows("b.jsonl", rows))
    found = contest.preference(runs=("b:old", "b:new"))
    assert (counts(found), found["unjudged"], contest.asked) == ((0, 0, 0), {"no_answer": 3}, [])


def test_bad_input_is_refused_before_any_call(contest, cli):
    contest.items(1)
    contest.run()
    refusals = {
        "Did you mean strict": cli("compare", "tips:old", "tips:new", "--judge", "strikt"),
        "Add --judge": cli("compare", "tips:old", "tips:new", "--rubric", "Short."),
        "Cannot read": contest.compare("--rubric-file", "lost.txt"),
        "needs the price": contest.compare("--budget", 1),
        "no metric": contest.compare("--metric", "recall"),
    }
    assert [words for words, each in refusals.items() if words not in each.err] == []
    assert ({each.code for each in refusals.values()}, contest.asked) == ({2}, [])


def test_python_compares_and_gates(contest):
    contest.answers["new"] = lambda n: f"<b>poor {n}"
    contest.run()
    with benchledger.open() as ledger:
        sides = ledger.compare("tips:old", "tips:new", judge="strict")
        decision = ledger.gate("tips:new", baseline="tips:old", preference="strict", drift=False)
        results = ledger.results("tips:new")
    assert (sides.preference.losses, len(sides.to_frame("judged_items"))) == (8, 8)
    assert "&lt;b&gt;poor" in sides._repr_html_()
    assert (decision.verdict, len(contest.asked)) == ("regression", 16)
    assert (results.score.isna().all(), set(results.status)) == (True, {"answered"})


def test_a_callable_judges_and_another_is_asked_anew(contest):
    contest.run()
    prompts = []

    def choose(prompt):
        prompts.append(prompt)
        return fair(*shown({"messages": [{"content": prompt}]}))

    with benchledger.open() as ledger:
        found = [
            ledger.compare("tips:old", "tips:new", judge=each).preference
            for each in (choose, choose, lambda prompt: "A")
        ]
    assert ([each.losses for each in found], len(prompts)) == ([8, 8, 0], 16)
    assert found[0].judge == "callable:choose"


@pytest.mark.realdata
def test_llmbar_is_counted_as_its_file_has_it(real_data):
    verdicts = read_verdicts(real_data).query("judge == 'PaLM2' and prompt == 'Vanilla'")
    lacking = verdicts.item_id[verdicts.winner == ""]
    some = verdicts[verdicts.item_id.isin([*verdicts.item_id[:60], *lacking[:2]])]
    [(_, found, expected)] = replay(some)
    assert Counts.of(found) == expected
    assert all(expected)
