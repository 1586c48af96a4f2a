"""The commands of the README and the tutorial, run as they are shown."""

import csv
import re
import shlex
import sys
from pathlib import Path
from urllib.request import urlopen

from tests.docs.test_reference import ROOT, blocks
from tests.support.browser import free_port, running
from tests.support.server import add_up, sums

README = (ROOT / "README.md").read_text()
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()


def commands(block):
    lines = [shlex.split(line, comments=True) for line in block.splitlines()]
    assert all(words[0] == "benchledger" for words in lines if words)
    return [words[1:] for words in lines if words]


def normalized(output):
    """Without what differs between two readers: ids, dates and the terminal's width."""
    varying = r"\d{4}-\d\d-\d\d(-[0-9a-f]{6}| \d\d:\d\d)|\b[0-9a-f]{12}\b"
    return " ".join(re.sub(varying, "*", output).split())


def replay(session, cli):
    """Runs each `$ command`, and checks the output after it, in which `...` skips lines."""
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d)\n)?", session, re.MULTILINE)
    for command, shown, code in steps:
        outcome = cli(*commands(command)[0])
        assert outcome.code == int(code or 0), outcome.err
        pattern = ".*".join(re.escape(normalized(part)) for part in shown.split("...\n"))
        assert re.fullmatch(pattern, normalized(outcome.out)), f"{command} printed:\n{outcome.out}"
    return len(steps)


def test_the_readme_blocks_a_worse_prompt(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "a-test-key")
    with Path("support.csv").open("w") as file:
        rows = [(row["input"], row["target"]) for row in sums(20)]
        csv.writer(file).writerows([("question", "answer"), *rows])
    server.script = lambda body: "No." if "Refuse" in str(body["messages"]) else add_up(body)
    *before, after = commands(blocks(README, "sh")[0])

    Path("prompt.txt").write_text("Add up.")
    assert [cli(*words).code for words in before] == [0] * len(before)
    assert cli(*after).code == 0
    Path("prompt.txt").write_text("Refuse.")
    blocked = cli(*after)

    assert blocked.code == 1
    assert "REGRESSION  support:production  100.0% -> 0.0%" in blocked.out


def test_the_tutorial_prints_what_it_shows(cli, prefect_home, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    names = re.findall(r"Save\s+this\s+as\s+`(.*?)`", TUTORIAL)
    for name, content in zip(names, blocks(TUTORIAL, "csv|python|yaml"), strict=True):
        Path(name).write_text(content)

    replayed = 0
    for block in blocks(TUTORIAL, "console|diff"):
        if block.startswith("$"):
            replayed += replay(block, cli)
        else:
            old, new = (line[1:] for line in block.splitlines())
            Path("bot.py").write_text(Path("bot.py").read_text().replace(old, new))
    assert replayed == TUTORIAL.count("$ benchledger")

    servers = commands(blocks(TUTORIAL, "sh")[0])
    for words, title in zip(servers, (b"Streamlit", b"MLflow"), strict=True):
        command = [sys.executable, "-m", "benchledger", *words, f"--port={free_port()}"]
        with running(command) as (_, url):
            assert title in urlopen(url).read()
