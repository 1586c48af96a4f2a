"""The summary of a night, and of the demo's nights."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from benchledger.cli.output import STYLES, percent, print_table, say, span
from benchledger.domain.measures import dollars
from benchledger.flows.demo import USERS_STORES, worked
from benchledger.flows.summary import NightSummary, findings
from benchledger.gating.report import link_line


def print_night(summary: NightSummary) -> None:
    if summary.runs:
        print_table(
            ["run", "benchmark", "model", ">score", ">95% interval", ">items", ">errors", ">cost"],
            (
                [
                    run.run,
                    run.benchmark,
                    run.model,
                    percent(run.score),
                    span(run.interval),
                    str(run.items) + f" ({run.pending} not asked)" * bool(run.pending),
                    str(run.errors),
                    dollars(run.cost_usd),
                ]
                for run in summary.runs
            ),
        )
        say()
    print_findings(summary)
    say(f"\n{summary.headline}", "bold")


def print_findings(summary: NightSummary) -> None:
    for status, (heading, *details), url in findings(summary):
        say(heading, STYLES.get(status, ""))
        for line in details:
            say(f"  {line}")
        if url:
            say(f"  {link_line(url)}")


def print_releases(nights: Sequence[tuple[str, NightSummary]]) -> None:
    """The demo's nights by model id. The first is the baseline of the others."""
    for number, (model, summary) in enumerate(nights, 1):
        say(f"\nRelease {number}: {model}", "bold")
        for run in summary.runs:
            say(f"{percent(run.score)} of {run.items} right (95% interval {span(run.interval)})")
        if not worked(summary):
            print_findings(summary)
        elif number == 1:
            say(f"BASELINE  Run {summary.runs[0].run} is promoted.", "green")
        else:
            # The last night's audit covers all the releases, so the earlier ones add nothing.
            last = number == len(nights)
            print_findings(summary if last else summary.model_copy(update={"audits": ()}))


def print_ways_in(folder: Path) -> None:
    """Commands that work as pasted, whatever is on the PATH or in the environment."""
    script = Path(sys.executable).with_name("benchledger")
    program = [str(script)] if script.is_file() else [sys.executable, "-m", "benchledger"]
    if unset := [word for name in USERS_STORES if name in os.environ for word in ("-u", name)]:
        program = ["env", *unset, *program]
    say("\nLook further:", "bold")
    for command in ("dashboard", "mlflow ui", "runs"):
        say(f"  (cd {shlex.quote(str(folder.absolute()))} && {shlex.join(program)} {command})")
