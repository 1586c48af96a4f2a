"""The commands of the README and the tutorial, run as they are shown."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.docs.test_reference import ROOT, blocks
from tests.support.server import add_up, sums

README = (ROOT / "README.md").read_text()
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()


def commands(block):
    lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]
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


@pytest.fixture
def worse_prompt(repo, server, monkeypatch):
    """A repository with a prompt and a CSV file, in which the prompt has just been made worse."""
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "a-test-key")
    server.script = lambda body: "No." if "Refuse" in str(body["messages"]) else add_up(body)
    rows = "".join(f"{row['input']},{row['target']}\n" for row in sums(20))
    repo.commit({"support.csv": f"question,answer\n{rows}", "prompt.txt": "Add up."})
    repo.write({"prompt.txt": "Refuse."})
    return repo


def test_the_readme_blocks_a_worse_prompt(cli, worse_prompt):
    [gate] = commands(blocks(README, "sh")[0])
    blocked = cli(*gate)
    assert blocked.code == 1
    assert "REGRESSION  support:openai/gpt-5.4-mini  100.0% -> 0.0%" in blocked.out

    worse_prompt.write({"prompt.txt": "Add them up."})
    assert cli(*gate).code == 0


def test_the_guide_gates_a_pull_request_by_hand_and_in_any_ci(cli, worse_prompt, monkeypatch):
    local, in_ci = blocks((ROOT / "docs/guides/gate-a-pull-request.md").read_text(), "sh")
    assert cli(*commands(local)[0]).code == 1
    assert "Refuse." in Path("gate.html").read_text()

    project = (
        "models: {production: {id: openai/gpt-5.4-mini, system: {file: prompt.txt}}}\n"
        "benchmarks: {support: {dataset: support.csv}}"
    )
    worse_prompt.commit({"benchledger.yaml": project, "prompt.txt": "Add up.", "gate.html": None})
    worse_prompt.git("checkout", "-b", "change")
    worse_prompt.commit({"prompt.txt": "Refuse."})
    worse_prompt.git("clone", "--depth=1", f"file://{worse_prompt.folder}", "../job")
    monkeypatch.chdir("../job")
    fetch, gate = in_ci.splitlines()
    subprocess.run(shlex.split(fetch), check=True)
    assert cli(*commands(gate)[0]).code == 1
    assert all(
        "regression" in Path(f"gate.{end}").read_text().lower() for end in ("md", "html", "xml")
    )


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

    # dashboards/test_server.py and tracking/test_commands.py start these, and visit their pages.
    assert commands(blocks(TUTORIAL, "sh")[0]) == [["dashboard"], ["mlflow", "ui"]]
