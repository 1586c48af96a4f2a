"""Writes docs/reference/commands.md from the commands themselves: make reference"""

from pathlib import Path

import typer

from benchledger.cli.main import app

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"
INTRODUCTION = """\
# Commands

`make reference` writes this page from the commands' own help.

Results go to standard output, and progress to standard error. `--json` prints
[one JSON value](json.md) and nothing else.

| Exit code | Meaning |
|---|---|
| 0 | Done, or passed |
| 1 | A regression, a failed audit or a damaged ledger |
| 2 | Bad usage or input |
| 3 | Inconclusive: the run is incomplete, or the gate cannot vouch for it |
| 4 | Something unexpected, so that a crash never reads as a regression |

Where several apply, the order is 4, 2, 1, 3.
"""


def commands(group=None, prefix=""):
    """Each command by its words, such as `mlflow sync`."""
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, f"{name} ")
        else:
            found[prefix + name] = command
    return found


def section(name, command):
    context = typer.Context(command)
    parameters = [p for p in command.get_params(context) if p.name != "help" and not p.hidden]
    arguments = [p.metavar for p in parameters if p.param_type_name == "argument"]
    usage = " ".join(["benchledger", name, *arguments])
    lines = [f"## {name}", "", f"`{usage}`", "", command.help]
    if any(p.name == "json" for p in parameters):
        lines[-1] += " Takes `--json`."
    rows = [row(p) for p in parameters if p.name != "json"]
    if rows:
        lines += ["", "| Argument | Meaning |", "|---|---|", *rows]
    return "\n".join(lines) + "\n"


def row(parameter):
    spelling, meaning = parameter.metavar, parameter.help
    if parameter.param_type_name == "option":
        spelling = ", ".join([*parameter.opts, *parameter.secondary_opts])
        if not parameter.is_flag:
            spelling += f" {parameter.metavar or parameter.name.upper()}"
        if parameter.required:
            meaning += " Required."
        elif parameter.multiple and "epeat" not in meaning:
            meaning += " Can be repeated."
    if parameter.default not in (None, False, ""):
        meaning += f" Default: `{parameter.default}`."
    return "| " + " | ".join(c.replace("|", "\\|") for c in (f"`{spelling}`", meaning)) + " |"


def page():
    return "\n".join([INTRODUCTION, *(section(*each) for each in commands().items())])


if __name__ == "__main__":
    PAGE.write_text(page())
