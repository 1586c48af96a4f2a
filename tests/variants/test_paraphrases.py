import re
from pathlib import Path

import pytest
from sqlalchemy import select

from benchledger.config.project import Project
from benchledger.domain.items import Item
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection
from benchledger.storage.tables import events
from benchledger.variants.paraphrases import clean_reply, flaw_in
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

OLD = 'Kylar walks 10 miles to "the mill" and does not rest for 3 hours. What is the pace?'
NEW = 'Kylar covers 10 miles to "the mill" and doesn\'t rest for 3 hours. Find the pace.'


@pytest.mark.parametrize(
    ("old", "new", "flaw"),
    [
        ("", "", None),
        ("10", "11", "changed a number"),
        ("Find the", "Find half the", "changed a number"),
        ("10 miles", "3 miles, not 10,", "changed a number"),
        ("Kylar", "Someone", "changed a name"),
        ("the pace", "the pace in Paris", "changed a name"),
        ("the mill", "a mill", "changed code or a quotation"),
        ("doesn't", "does", "changed a negation"),
        ("miles", "kilometres", "changed a unit"),
        ("the pace", "the brisk pace", "gave the answer away"),
        ("pace.", "pace. The answer is fast.", "gave the answer away"),
        ("pace.", "pace" + ", and so on" * 20, "had another length"),
        (NEW, OLD, "repeated the original"),
    ],
)
def test_a_paraphrase_is_checked(old, new, flaw):
    assert flaw_in(NEW.replace(old, new), Item(input=OLD, target="brisk")) == flaw


def test_the_right_options_words_are_a_leak_and_a_tools_argument_must_stay():
    choice = Item(input="Which fruit is yellow?\nA. cherry\nB. banana", target="B")
    assert flaw_in("Which fruit has a yellow peel?", choice) is None
    assert flaw_in("Which fruit is banana yellow?", choice) == "gave the answer away"
    call = Item(input="Order a large pizza.", target='{"order": {"size": "large"}}')
    assert flaw_in("Order me a big pizza.", call) == "lost a word of the target"


def test_a_preamble_is_no_part_of_it():
    assert (
        clean_reply("<think>hm</think>Here is the reworded text:\n<text>\nWhy?\n</text>") == "Why?"
    )


def reword(body):
    if body["model"] != "writer":
        return add_up(body)
    text = re.search(r"<text>\n(.*)\n</text>", body["messages"][-1]["content"])[1]
    if text.startswith("What is 11 "):
        return "What is 12 + 2?"
    return Reply(f"Please tell me: {text}", "length" if text.startswith("What is 12 ") else "stop")


@pytest.fixture
def written(server):
    """Sets a project up, and returns how many paraphrases have been asked for."""
    server.script = reword
    write_rows("sums.jsonl", sums(8))
    Path("benchledger.yaml").write_text(f"""
models:
  app: {{id: endpoint/app, api_base: "{server.url}"}}
judges:
  writer: {{id: endpoint/writer, api_base: "{server.url}", concurrency: 1, max_attempts: 1,
           max_tokens: 20}}
benchmarks:
  sums: {{dataset: sums.jsonl, variants: {{kinds: [paraphrase], model: writer}}}}
""")
    return lambda: sum(request["model"] == "writer" for request in server.requests)


def test_paraphrases_are_paid_for_once_and_bad_ones_are_counted(cli, written):
    first = cli("run", "sums", "-m", "app", "--json")
    assert "6 made. Left out: 1 changed a number, 1 were cut off" in first.err
    assert [(e["pairs"], e["left_out"]) for e in first.json["variants"]] == [(6, 2)]
    second = cli("run", "sums", "-m", "app", "--json")
    assert second.json["benchmark_version"] == first.json["benchmark_version"]
    assert written() == 8
    write_rows("sums.jsonl", sums(9))
    assert cli("run", "sums", "-m", "app", "--json").json["items"] == 16
    assert written() == 9
    assert cli("verify").code == 0


def test_a_dry_run_spends_and_writes_nothing(cli, server, written):
    assert "leaves out 8 paraphrases" in cli("run", "sums", "-m", "app", "--dry-run").err
    assert not server.requests
    assert not Path(".benchledger").exists()


def test_the_budget_covers_them_and_what_was_written_is_kept(cli, written):
    stopped = cli("run", "sums", "-m", "app", "--budget-tokens", 700)
    assert (stopped.code, "budget of 700 tokens" in stopped.err) == (2, True)
    assert 0 < written() < 8
    assert cli("run", "sums", "-m", "app").code == 0
    assert written() == 8


def test_each_is_stored_with_its_cost_before_the_next_is_asked_for(cli, server, written):
    stored = []

    def count_and_reword(body):
        if body["model"] == "writer":
            with Project.find().open() as store:
                names = [name for (name,) in store.rows(select(events.c.name))]
            stored.append((names.count("paraphrase_recorded"), names.count("call_recorded")))
        return reword(body)

    server.script = count_and_reword
    assert cli("run", "sums", "-m", "app").code == 0
    assert stored == [(n, n) for n in range(8)]


def test_a_writer_that_never_answers_stops_the_run(cli, server, written):
    server.script = lambda _: Reply("no", status=400)
    failed = cli("run", "sums", "-m", "app")
    assert (failed.code, "writer" in failed.err) == (2, True)
    assert cli("runs", "--json").json == []


def test_a_redacted_paraphrase_is_not_written_again(cli, written):
    cli("run", "sums", "-m", "app")
    cli("redact", "--containing", "tell me: What is 13", "--yes", "--reason", "private")
    assert cli("run", "sums", "-m", "app", "--json").json["items"] == 13
    assert written() == 8


def test_a_night_writes_them_in_its_run_and_audits_the_version_that_ran(written):
    with Night(Project.find(), Selection()) as night:
        assert written() == 0
        steps = night.steps()
        assert [night.run_step(next(steps)) for _ in ("run", "audit")] == [None, None]
    (run,), (audit,) = night.summary().runs, night.summary().audits
    assert (run.items, audit.benchmark_version) == (14, run.benchmark_version)
