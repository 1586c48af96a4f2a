"""Reports the runs that a command made, gates them if asked, and chooses the exit code."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from benchledger.cli.exits import OF_VERDICT, Exit, leave
from benchledger.domain.errors import InputError

if TYPE_CHECKING:
    from benchledger.cli.report_files import ReportFiles
    from benchledger.project.project import Project
    from benchledger.running.sitting import Ending
    from benchledger.storage.store import Source


def report_runs(
    project: "Project",
    endings: Sequence["Ending"],
    *,
    gated: bool,
    json: bool,
    files: "ReportFiles | None" = None,
    listed: bool = False,
) -> typer.Exit:
    """The runs are gated as one release. If `listed`, the JSON has them under `runs`."""
    from benchledger.cli.output import note, print_json
    from benchledger.cli.views.runs import print_run
    from benchledger.cli.views.variants import print_effects
    from benchledger.variants.report import variant_effects

    runs = [run for run, _ in endings]
    refusals = [
        stop.message for run, stop in endings if stop and stop.needs_user and not run.scored
    ]
    if len(refusals) == len(endings):
        raise InputError("\n".join(dict.fromkeys(refusals)))
    with project.open() as store:
        decision = None
        if gated:
            from benchledger.gating.gate import gate

            decision = gate(store, project, [run.run for run in runs])
        effects = [variant_effects(store, run) for run in runs]
        warnings = [line for ending in endings for line in _warnings(store, ending)]
    if decision and files:
        files.write(decision, project.settings.dashboard.url)
    if json:
        made = [
            dict(r) | ({"variants": e} if e else {}) for r, e in zip(runs, effects, strict=True)
        ]
        print_json(({"runs": made} if listed else made[0]) | dict(decision or {}))
    else:
        for run, own in zip(runs, effects, strict=True):
            print_run(run)
            print_effects(own)
        if decision:
            from benchledger.cli.views.decisions import print_decision

            print_decision(decision, project.settings.dashboard.url)
    for line in warnings:
        note(line, "yellow")
    codes = [code for ending in endings for code in _codes(project, ending)]
    return leave([*codes, *([OF_VERDICT[decision.outcome]] if decision else [])])


def _warnings(source: "Source", ending: "Ending") -> Iterator[str]:
    from benchledger.cli.views.runs import error_lines
    from benchledger.gating.cases import CERTAIN_REGRESSION
    from benchledger.history.answers import read_answers
    from benchledger.quality.spelling import spelling_doubts

    run, stop = ending
    yield from spelling_doubts(source, run)
    if (run.errors or run.metric_errors) and not stop:
        yield from error_lines(read_answers(source, run))
        if run.errors and not run.derived_from:
            yield f"To try them again: benchledger resume {run.run}"
    if stop and stop.reason != CERTAIN_REGRESSION:
        more = " with a higher --budget or --budget-tokens" if stop.reason == "budget" else ""
        yield f"{stop.message} To go on{more}: benchledger resume {run.run}"


def _codes(project: "Project", ending: "Ending") -> Iterator[Exit]:
    from benchledger.gating.cases import CERTAIN_REGRESSION
    from benchledger.gating.policies import configured_policy

    run, stop = ending
    if stop and stop.reason != CERTAIN_REGRESSION:
        yield Exit.BAD_INPUT if stop.needs_user else Exit.INCONCLUSIVE
    if run.error_rate > configured_policy(project, run.benchmark).max_error_rate:
        yield Exit.INCONCLUSIVE
