"""What a regression's report says of its cause. Each command is run as it is printed."""

import re
import shlex
from html import unescape
from pathlib import Path

import pytest

from tests.flows.support import configure, served
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

HARM = "Answer in haste."
FILES = {"--junit": "gate.xml", "--markdown": "gate.md", "--html": "gate.html"}
REPORTS = [word for pair in FILES.items() for word in pair]


@pytest.fixture
def hasty(repo, server):
    """A model that fails if its system prompt has the harmful line."""
    server.script = lambda body: "ANSWER: 0" if HARM in str(body) else add_up(body)
    repo.write({".gitignore": ".benchledger*\ngate.*\n", "it's.txt": "Add.\n"})
    return repo


def commands(text):
    return re.findall(r"benchledger (bisect [^\n<]*)", text)


def follow(cli, command):
    return cli(*shlex.split(command), "--json").json


def notes(outcome):
    return [each["code"] for each in outcome.json["reasons"] if each["effect"] == "note"]


def test_every_report_gives_commands_that_find_the_commit_and_the_line(cli, hasty, server):
    configure(server, {"a b": served(server, "m", system={"file": "it's.txt"})})
    good = hasty.commit()
    cli("promote", cli("run", "sums", "-m", "a b", "--json").json["run"])
    culprit = hasty.commit({"it's.txt": f"Add.\n{HARM}\n"})
    bad = hasty.commit({"it's.txt": f"Be kind.\nAdd.\n{HARM}\n"})
    outcome = cli("run", "sums", "-m", "a b", *REPORTS)
    start = "bisect sums --model 'a b'"
    expected = [f"{start} --good {good[:12]} --bad {bad[:12]}", f"{start} --prompt"]
    assert commands(outcome.out) == expected
    for file in FILES.values():
        assert commands(unescape(Path(file).read_text())) == expected
    assert f"```sh\n  benchledger {expected[0]}\n" in Path("gate.md").read_text()
    assert [follow(cli, each)["culprit"] for each in expected] == [culprit, HARM]


def test_a_pull_requests_command_works_in_another_clone_without_its_ledger(
    cli, hasty, server, monkeypatch
):
    write_rows("my sums.jsonl", [{"q": row["input"], "a": row["target"]} for row in sums(20)])
    hasty.commit()
    hasty.git("checkout", "-b", "change")
    hasty.commit({"it's.txt": "Be kind.\nAdd.\n"})
    culprit = hasty.commit({"it's.txt": f"Be kind.\nAdd.\n{HARM}\n"})
    hasty.git("checkout", "main")
    hasty.commit({"README": "Sums"})
    hasty.git("clone", "--no-local", ".", "../clone")
    hasty.git("remote", "add", "origin", "../clone")
    hasty.git("checkout", "--detach")
    hasty.git("merge", "change", "--no-edit")
    flags = ["-m", "endpoint/m", "--api-base", server.url, "--system-file", "it's.txt", "--as", "x"]
    flags += ["--param", "stop=a b", "--scorer", "numeric", "--price", "1,2"]
    flags += ["--column", "input=q", "--column", "target=a"]
    assert cli("run", "my sums.jsonl", *flags, "--against", "main", *REPORTS).code == 1
    comment = Path("gate.md").read_text()
    (command,), (fetch,) = commands(comment), re.findall(r"git (fetch origin \w+)", comment)
    assert str(hasty.folder) not in command
    monkeypatch.chdir(clone := hasty.folder.with_name("clone"))
    hasty.git("-C", clone, *fetch.split())
    server.requests.clear()
    assert follow(cli, command)["culprit"] == culprit
    assert {each["stop"] for each in server.requests} == {"a b"}


def test_a_branch_that_is_behind_starts_from_where_it_parted(cli, hasty, server):
    configure(server, {"m": served(server, "m", system={"file": "it's.txt"})})
    fork = hasty.commit()
    hasty.commit({"README": "Sums"})
    hasty.git("checkout", "-b", "change", fork)
    bad = hasty.commit({"it's.txt": HARM})
    assert commands(cli("run", "sums", "-m", "m", "--against", "main").out) == [
        f"bisect sums --model m --good {fork[:12]} --bad {bad[:12]}"
    ]


def test_uncommitted_edits_get_the_search_that_can_see_them(cli, hasty, server):
    configure(server, {"m": served(server, "m", system={"file": "it's.txt"})})
    head = hasty.commit()
    baseline = cli("run", "sums", "-m", "m", "--json").json["run"]
    hasty.write({"it's.txt": HARM})
    unpromoted = cli("run", "sums", "-m", "m", "--against", "main").out
    assert "first commit the edits" in unpromoted
    assert commands(unpromoted) == [f"bisect sums --model m --good {head[:12]}"]
    cli("promote", baseline)
    assert commands(cli("run", "sums", "-m", "m", "--gate").out) == [
        "bisect sums --model m --prompt"
    ]


def test_a_typed_prompt_stays_out_of_the_decision_and_a_limit_holds(cli, hasty, server):
    configure(server, {"m": "m"})
    run = "run", "sums", "-m", "m", "--limit", "20", "--system"
    cli("promote", cli(*run, "Add.", "--json").json["run"], "--force")
    outcome = cli(*run, f"Add.\n{HARM}", "--junit", "gate.xml")
    (command,) = commands(outcome.out)
    assert "with the run's own --system added: benchledger bisect sums@" in outcome.out
    assert "where the same run has been made" in Path("gate.xml").read_text()
    assert HARM not in command
    assert follow(cli, f"{command} --system 'Add.\n{HARM}'")["culprit"] == HARM


def test_an_unchanged_model_is_said_to_be_so_and_only_lost_items_are_bisected(cli, hasty, server):
    configure(server, {"m": "m"}, gate={"max_growth": {"tokens": 0.1}})
    hasty.commit()
    cli("promote", cli("run", "sums", "-m", "m", "--json").json["run"])

    def gated(script):
        server.script = script
        outcome = cli("run", "sums", "-m", "m", "--gate")
        assert outcome.code == 1
        assert "Nothing changed on your side" in outcome.out
        return commands(outcome.out)

    assert gated(lambda _: "ANSWER: 0") == []
    hasty.commit({"README": "Sums"})
    assert gated(lambda body: Reply("Well, " * 99 + add_up(body))) == []
    (command,) = gated(lambda _: "ANSWER: 0")
    assert follow(cli, command)["outcome"] == "outside"


def test_edited_code_that_no_version_covers_is_not_called_unchanged(cli, hasty):
    source = "def f(q):\n    return open('reply.txt').read()\n"
    write_rows("b.jsonl", [{"input": f"Q{n}", "target": "yes"} for n in range(12)])
    hasty.commit({"reads_a_reply.py": source, "reply.txt": "yes"})
    run = "run", "b.jsonl", "-m", "python:reads_a_reply:f"
    cli("promote", cli(*run, "--json").json["run"])
    hasty.write({"reply.txt": "no"})
    out = cli(*run, "--gate").out
    assert "Nothing changed" not in out
    assert "first commit the edits" in out


def test_models_that_differ_by_their_flags_get_no_search_of_commits(cli, hasty, server):
    write_rows("sums.jsonl", sums(20))
    run = "run", "sums.jsonl", "--api-base", server.url, "--as", "x", "-m"
    hasty.commit()
    cli("promote", cli(*run, "endpoint/acc100", "--json").json["run"])
    hasty.commit()
    outcome = cli(*run, "endpoint/acc0", "--gate")
    assert (outcome.code, commands(outcome.out)) == (1, [])
    assert "Nothing changed" not in outcome.out


def test_imported_runs_get_no_advice(gate):
    outcome = gate([1] * 30, [0] * 30)
    assert (outcome.code, notes(outcome)) == (1, [])
