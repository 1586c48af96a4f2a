import re
from pathlib import Path

import pytest

from benchledger.config.project import Project


def test_the_example_runs_and_its_advice_shows_a_regression(cli):
    assert "benchledger nightly" in cli("init").out
    assert 0.4 < cli("run", "example", "-m", "production", "--json").json["score"] < 0.6
    assert cli("promote", "example:production").code == 0
    app = Path("example_app.py")
    app.write_text(app.read_text().replace("(convert, ", "("))
    assert cli("run", "example", "-m", "production", "--gate").code == 1


def test_the_commented_settings_hold_when_uncommented(cli):
    cli("init")
    file = Path("benchledger.yaml")
    file.write_text(re.sub(r"(?m)^( +)# (?= *[a-z_]+:( |$))", r"\1", file.read_text()))
    assert list(Project.find().settings.models) == ["production", "hosted", "candidate", "small"]
    assert cli("run", "example", "-m", "production", "--json").json["repeats"] == 3


def test_a_new_folder_is_made_and_named_in_the_next_steps(cli):
    assert "cd 'my evals/a'" in cli("init", "my evals/a").out
    assert Path("my evals/a/benchledger.yaml").is_file()


@pytest.mark.parametrize("name", ["benchledger.yaml", "example.csv", "example_app.py"])
def test_nothing_is_written_where_a_file_is_in_the_way(cli, name):
    Path(name).write_text("mine")
    outcome = cli("init")
    assert outcome.code == 2
    assert name in outcome.err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "mine"}


def test_a_failure_half_way_leaves_nothing(cli):
    assert cli("init", f"new/{'x' * 300}").code == 2
    assert not list(Path().iterdir())
