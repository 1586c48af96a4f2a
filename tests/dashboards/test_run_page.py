import json
import re
from html import escape
from pathlib import Path

import pytest

from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.items import Item
from tests.dashboards.answered import HOSTILE, ask, blocks, figures, markdown, table, texts
from tests.dashboards.compared import prose
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.dashboards.releases import release
from tests.support import server as chat
from tests.support.cli import write_rows
from tests.support.recorded_answers import rag, record_answers

AGENT = """
import json

def answer(prompt):
    calls = [{"name": "order", "arguments": "7"}, {"name": "policy", "arguments": ""}]
    trace = [
        {"role": "assistant", "content": "Looking.", "tool_calls": calls},
        {"role": "tool", "content": "delivered"},
        {"role": "tool", "content": "30 days"},
        {"role": "assistant", "content": "Refunded."},
    ]
    return {"text": "Refunded.", "trace": trace}

def judge(prompt):
    return json.dumps({"reason": "It is **too late**.", "verdict": "incorrect"})
"""


def html(app):
    return "\n".join(each.proto.body for each in app.get("html"))


def listed(**parameters):
    return table(open_page("run", **parameters), "Item")["Item"].tolist()


def test_an_empty_ledger_names_the_command():
    assert "benchledger run" in blocks(open_page("run"))[0]


def test_the_latest_run_opens_on_a_wrong_item_with_its_history(store):
    record(store, 0, 35), record(store, 1, 20, name="other")
    last = record(store, 2, 30)
    app = open_page("run")
    assert (figures(app)["Score"], figures(app)["Cost"]) == ("75.0%", "unknown")
    assert [box.value for box in app.selectbox if box.value] == [last.run, "30"]
    assert blocks(app) == ["30 + 1?", "31"]
    assert table(app, "Run")["Outcome"].tolist() == ["wrong", "wrong", "right"]


def test_history_follows_the_question_and_not_its_row_number(store):
    def version(*questions):
        items = (Item(id=str(n), input=q, target=t) for n, (q, t) in enumerate(questions))
        return Benchmark("quiz", tuple(items), ScorerSpec(name="exact", revision=1))

    for day, questions in enumerate(
        [
            [("x?", "1"), ("y?", "2")],
            [("x?", "1"), ("a?", "9")],
            [("x?", "1"), ("a?", "1")],
            [("a?", "1"), ("x?", "1")],
        ]
    ):
        record(store, day, 1, benchmark=version(*questions))
    history = table(open_page("run", item="0"), "Run")
    assert history["Score"].tolist() == [1, 0, 0, 1]
    assert history["Notes"].fillna("").tolist() == ["", "", "another reference", "another question"]


@pytest.mark.slow
def test_filters_and_search_narrow_the_items_and_live_in_the_url(cli, server):
    replies = {
        "What is 11": chat.Reply("Refused", status=400),
        "What is 12": chat.Reply("Let me", finish_reason="length"),
        "What is 13": "GRÖSSE: 0",
        "What is 20": chat.Reply("", finish_reason="content_filter"),
    }
    server.script = lambda body: replies.get(
        body["messages"][-1]["content"][:10], chat.add_up(body)
    )
    rows = chat.sums(10)
    ask(cli, server, "mixed", rows=rows)
    assert listed(state="error") == ["sum-0000"]
    assert listed(state="cut_off") == listed(failure_mode="cut_off") == ["sum-0001"]
    assert listed(score="wrong") == ["sum-0001", "sum-0002", "sum-0009"]
    assert listed(state="filtered") == listed(failure_mode="filtered") == ["sum-0009"]
    assert listed(search="größe what") == ["sum-0002"]
    carried = [row["id"] for row in rows[3:9] if row["category"] == "carry"]
    assert carried
    assert listed(category="carry", score="right") == carried

    app = open_page("run")
    assert "Refused" in blocks(app)[-1]
    assert figures(app)["Errors"] == figures(app)["Filtered"] == "1"
    app.selectbox(key="score").select("right").run()
    assert app.selectbox(key="item").value == "sum-0003"
    assert "not here" not in texts(app)
    app.text_input(key="search").input("nowhere").run()
    assert "No item passes" in markdown(app)
    assert {"score", "search"} <= set(app.query_params)


def test_a_link_finds_its_item_among_thousands_and_a_stale_one_says_so(store):
    record(store, 0, 2500, benchmark=sums(2500))
    app = open_page("run", item="2100")
    assert blocks(app)[0] == "2100 + 1?"
    assert len(table(app, "Item")) == 500
    app.selectbox(key="page").select("2").run()
    assert blocks(app)[0] == "1000 + 1?"
    said = texts(open_page("run", run="gone", item="never"))
    assert "not here: gone" in said
    assert "not here: never" in said


def test_a_stopped_run_keeps_its_unasked_items_and_says_how_to_go_on(store):
    record(store, 0)
    stopped = record(store, 1, 10, status="stopped")
    app = open_page("run", state="pending")
    assert len(table(app, "Item")) == 30
    assert f"benchledger resume {stopped.run}" in texts(app)
    assert table(app, "Run")["Outcome"].tolist() == ["no score", "right"]


def test_the_worst_repeat_is_shown_first(cli, server):
    replies = iter(["13", "14"])
    server.script = lambda _: next(replies)
    ask(cli, server, "unsteady", "--repeats", 2, "--concurrency", 1, rows=chat.sums(1))
    app = open_page("run", state="repeats_differ")
    assert "14" in blocks(app)
    assert table(app, "Item")["Score"].tolist() == [0.5]
    app.selectbox(key="repeat").select("1").run()
    assert "14" not in blocks(app)


def test_an_episode_reads_in_order_with_the_judges_reason(cli):
    Path("refunding_agent.py").write_text(AGENT)
    write_rows("help.jsonl", [{"input": "Refund order 7", "target": "No"}])
    judge = "--scorer", "judge", "--scorer-arg", "model=python:refunding_agent:judge"
    cli("run", "help.jsonl", "--model", "python:refunding_agent:answer", *judge)
    app = open_page("run")
    turns = ["Looking.\n→ order(7)\n→ policy()", "← order\ndelivered", "← policy\n30 days"]
    assert blocks(app)[3:7] == [*turns, "Refunded."]
    assert blocks(app).count("Refunded.") == 1
    assert "It is **too late**." in blocks(app)[2]
    assert "too late" not in markdown(app)


def test_the_prompt_is_what_was_sent_and_all_stays_text_until_redacted(cli, server):
    write_rows("q.jsonl", [{"id": HOSTILE, "input": HOSTILE, "target": "1", "category": HOSTILE}])
    model = {
        "id": "endpoint/m",
        "api_base": server.url,
        "system": HOSTILE,
        "prompt": "Q: {{input}}",
    }
    benchmark = {"dataset": "q.jsonl", "scorer": "exact", "prompt": "{{ input }} Be brief."}
    project = {"models": {"prod": model}, "benchmarks": {"q": benchmark}}
    Path("benchledger.yaml").write_text(json.dumps(project))
    server.script = lambda _: f"Secret {HOSTILE}"
    run = cli("run", "q", "--model", "prod", "--tag", f"note={HOSTILE}", "--json").json["run"]
    app = open_page("run")
    assert blocks(app)[:2] == [message["content"] for message in server.requests[0]["messages"]]
    assert f"Secret {HOSTILE}" in blocks(app)
    assert "hostile" not in markdown(app)

    cli("redact", "--run", run, "--item", HOSTILE, "--reason", "private", "--yes")
    app = open_page("run")
    assert "secret" not in str([blocks(app), table(app, "Item").to_dict()]).lower()
    assert "No item passes" in markdown(open_page("run", search="secret"))


def test_passages_and_data_are_shown_as_plain_text(store):
    record_answers(store, 0, lambda n: rag(n) | {"passages": [HOSTILE], "data": [HOSTILE]})
    app = open_page("run", item="0")
    assert f'[\n  "{HOSTILE}"\n]' in blocks(app)
    assert escape(HOSTILE) in html(app)
    assert "<b>**" not in html(app)
    assert "hostile" not in markdown(app)
    assert "first token after 0.10 s" in texts(app)


def test_a_link_to_the_errors_of_a_run_without_any_lists_nothing(store):
    record(store, 0, 38)
    assert "No item passes" in markdown(open_page("run", outcome="error"))
    assert listed(outcome="wrong") == ["38", "39"]
    assert "outcome is not here: eror" in texts(open_page("run", outcome="eror"))
    app = open_page("run", outcome="error")
    app.selectbox(key="state").select("").run()
    assert len(table(app, "Item")) == 40
    assert "outcome" not in app.query_params


def test_every_metric_is_in_view_with_what_it_lacks(store):
    summary = {
        "metrics": {"recall": 0.5, "judge.tone": 0.25},
        "metric_intervals": {"recall": (0.4, 0.6)},
        "metric_errors": {"judge": 3, "auc": 40},
        "run_metric_errors": {"auc": "It raised <KeyError>."},
    }
    record_answers(store, 0, rag, summary=summary)
    shown = " ".join(re.sub("<.*?>", " ", html(open_page("run"))).split())
    assert "auc It raised &lt;KeyError&gt;. no value -" in shown
    assert "judge.tone Its scorer failed on 3 answers, which it leaves out. 25.0% -" in shown
    assert "recall 50.0% 40.0% to 60.0%" in shown
    assert shown.count("Median latency") == shown.count("p95 latency") == 1


def test_repeats_and_reuse_do_not_pass_for_a_price(store):
    first = record_answers(store, 0, lambda _: {"cost_usd": 0.002}, repeats=3)
    shown = figures(open_page("run"))
    assert (shown["Cost"], shown["Cost per answer"]) == ("$0.2400", "$0.0020")
    record_answers(store, 1, lambda _: {"cost_usd": 0.002}, origin=first.run)
    shown = figures(open_page("run"))
    assert (shown["Reused"], shown["Cost per answer"]) == ("40", "all reused")


def test_a_secondary_scorers_errors_are_shown_and_lead_to_their_text(store):
    def answer(n):
        failed = {"details": {"scorers": {"grounded": {"error": "No <b>verdict</b>."}}}}
        return failed if n == 7 else {"metrics": {"grounded": 1}}

    record_answers(store, 0, lambda _: {})
    record_answers(store, 1, answer, repeats=2)
    app = open_page("run", outcome="error")
    assert "secondary scorer failed" in app.warning[0].value
    assert "2 errors of grounded" in texts(app)
    [row] = table(app, "Item").to_dict("records")
    assert (row["Item"], row["Error"]) == ("7", "grounded: No <b>verdict</b>.")
    assert blocks(app).count(row["Error"]) == 2
    assert "80 answers. Its metrics leave out 2 errors of grounded" in prose(open_page("compare"))


def test_a_verdict_is_green_only_while_it_stands(cli):
    release(cli)
    cli("promote", "sums:prod")
    release(cli)
    cli("gate", "sums:prod")
    assert "Gate: :green-badge[pass]" in markdown(open_page("run"))
    cli("promote", "sums:prod")
    said = markdown(open_page("run"))
    assert "[out of date] It said pass" in said
    assert "The run has been promoted to the baseline." in said
    assert "green-badge[pass]" not in said


def test_a_run_that_no_process_holds_has_died(store):
    run = record(store, 0, 10, status="running")
    app = open_page("run", state="pending")
    assert "This run died with 30 answers to come" in markdown(app)
    assert "Still running" not in markdown(app)
    assert "Not answered yet" not in markdown(app)
    assert f"benchledger resume {run.run}" in texts(app)
