import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import finish, start
from tests.support.server import Reply

EXAMPLES = Path(__file__).parents[1] / "examples"
ROW = re.compile(r"^\| \[(\w+)\].*`benchledger (run .*)` \|$", re.MULTILINE)
COMMANDS = dict(ROW.findall((EXAMPLES / "README.md").read_text()))


def test_the_readme_lists_every_example():
    assert COMMANDS.keys() | {"paid_scorer", "plugin_package", "rag"} == {
        path.name for path in EXAMPLES.iterdir() if path.is_dir()
    }


@pytest.mark.parametrize("folder", COMMANDS)
def test_it_runs_as_the_readme_says(folder, cli, monkeypatch):
    ignored = shutil.ignore_patterns(".benchledger")
    monkeypatch.chdir(shutil.copytree(EXAMPLES / folder, folder, ignore=ignored))
    outcome = cli(*shlex.split(COMMANDS[folder]), "--json")
    assert outcome.code == 0, outcome.err
    assert (outcome.json["score"], outcome.json["errors"]) == (pytest.approx(5 / 6), 0)


def test_a_metric_of_autoevals_is_paid_for_once_for_each_answer(cli, server, monkeypatch):
    def choose(body):
        choice = "D" if "is free" in body["messages"][0]["content"] else "C"
        arguments = json.dumps({"choice": choice, "reasons": "I compared them."})
        call = {"name": "select_choice", "arguments": arguments}
        return Reply(message={"tool_calls": [{"id": "1", "type": "function", "function": call}]})

    server.script = choose
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-test")
    ignored = shutil.ignore_patterns(".benchledger")
    monkeypatch.chdir(shutil.copytree(EXAMPLES / "paid_scorer", "paid_scorer", ignore=ignored))
    run = cli("run", "faq", "--model", "bot", "--json").json
    assert (run["score"], run["errors"], len(server.requests)) == (pytest.approx(5 / 6), 0, 6)


def test_the_manual_shows_the_example_paid_scorer():
    source = (EXAMPLES / "paid_scorer" / "facts.py").read_text()
    manual = (EXAMPLES.parent / "docs" / "extending.md").read_text()
    assert source[source.index("def factuality") :] in manual


def test_the_manual_shows_the_example_environment():
    source = (EXAMPLES / "custom_environment" / "thermostat.py").read_text()
    manual = (EXAMPLES.parent / "docs" / "extending.md").read_text()
    assert source[source.index("class Thermostat") :] in manual


def test_the_manual_shows_the_example_entry_points():
    source = (EXAMPLES / "plugin_package" / "pyproject.toml").read_text()
    manual = (EXAMPLES.parent / "docs" / "extending.md").read_text()
    assert source[source.index("[project.entry") : source.index("\n[tool")] in manual


@pytest.mark.slow
def test_the_installed_package_adds_a_scorer_a_model_an_importer_and_a_check(tmp_path):
    ignored = shutil.ignore_patterns(".benchledger")
    folder = shutil.copytree(EXAMPLES / "plugin_package", tmp_path / "project", ignore=ignored)
    site = tmp_path / "site"

    def benchledger(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return finish(start(*arguments, "--json", cwd=folder, env=environment))

    assert benchledger("run", "faq", "--model", "bot").code == 2

    install = ["pip", "install", "--quiet", "--python", sys.executable, "--target", site, folder]
    subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    (folder / "acme_evals.py").unlink()  # Only the installed copy is left.

    run = benchledger("run", "faq", "--model", "bot").json
    assert (run["score"], run["errors"]) == (pytest.approx(5 / 6), 0)

    audit = benchledger("audit", "faq")
    check = next(each for each in audit.json["checks"] if each["name"] == "no_placeholders")
    assert (audit.code, check["status"], check["items"]) == (1, "fail", ["pay"])

    assert benchledger("import", "report.xml", "--benchmark", "tests").code == 0
    imported = benchledger("show", "tests:bot").json
    assert (imported["score"], imported["errors"]) == (0.5, 1)
