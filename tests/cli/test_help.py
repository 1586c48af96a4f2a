import re
from typing import get_args

import typer

from benchledger.cli.exits import EXIT_CODES
from benchledger.cli.main import app
from benchledger.services.outcomes import Outcome


def groups(text):
    """The commands in each panel of the help, by the panel's title, in the order shown."""
    panels = re.findall(r"╭─ (.+?) ─+╮\n(.*?)╰", re.sub(r"\x1b\[[\d;]*m", "", text), re.DOTALL)
    return {
        title: re.findall(r"(?m)^│ (\w+)", body) for title, body in panels if title != "Options"
    }


def test_help_leads_with_five_commands_and_has_every_other_in_a_named_group(cli):
    found = groups(cli("--help").out)
    assert list(found) == [
        "Start here",
        "Work with runs",
        "Follow results over time",
        "Check and build benchmarks",
        "Maintain the ledger",
    ]
    assert found["Start here"] == ["init", "run", "promote", "gate", "nightly"]
    shown = [name for names in found.values() for name in names]
    assert sorted(shown) == sorted(typer.main.get_command(app).commands)


def test_every_outcome_has_an_exit_code_and_the_gravest_come_first():
    codes = [EXIT_CODES[outcome] for outcome in get_args(Outcome)]
    assert codes == sorted(codes, key=[4, 2, 1, 3, 0].index)
