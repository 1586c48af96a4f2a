import re
import shlex
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
ROW = re.compile(r"^\| \[(\w+)\].*`benchledger (run .*)` \|$", re.MULTILINE)
COMMANDS = dict(ROW.findall((EXAMPLES / "README.md").read_text()))


def test_the_readme_lists_every_example():
    assert COMMANDS.keys() == {path.name for path in EXAMPLES.iterdir() if path.is_dir()}


@pytest.mark.parametrize("folder", COMMANDS)
def test_it_runs_as_the_readme_says(folder, cli, monkeypatch):
    ignored = shutil.ignore_patterns(".benchledger")
    monkeypatch.chdir(shutil.copytree(EXAMPLES / folder, folder, ignore=ignored))
    outcome = cli(*shlex.split(COMMANDS[folder]), "--json")
    assert outcome.code == 0, outcome.err
    assert (outcome.json["score"], outcome.json["errors"]) == (pytest.approx(5 / 6), 0)


def test_the_manual_shows_the_example_environment():
    source = (EXAMPLES / "custom_environment" / "thermostat.py").read_text()
    manual = (EXAMPLES.parent / "docs" / "extending.md").read_text()
    assert source[source.index("class Thermostat") :] in manual
