"""The `benchledger` command: its subcommands, and how errors become exit codes."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from copy import copy
from typing import Annotated

import typer

from benchledger._environment import silence_telemetry
from benchledger.cli import (
    audit,
    author,
    bisect,
    collect,
    dashboard,
    gate,
    importing,
    maintenance,
    nightly,
    results,
    run,
    show,
    trend,
)
from benchledger.cli.exits import EXIT_CODES, Exit
from benchledger.cli.options import Command, Group
from benchledger.cli.output import print_error
from benchledger.domain.errors import BenchledgerError
from benchledger.services.outcomes import outcome_of_error

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _panel(title: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.rstrip("_"), cls=Command, rich_help_panel=title)(command)


_OVER_TIME = "Follow results over time"
_panel("Start here", nightly.init, run.run, gate.promote, gate.gate, nightly.nightly)
_panel(
    "Work with runs",
    show.runs,
    show.show,
    results.results,
    gate.compare,
    bisect.bisect,
    run.resume,
    run.rescore,
    importing.import_,
)
_panel(_OVER_TIME, trend.trend, trend.leaderboard, dashboard.dashboard, nightly.demo)
app.add_typer(nightly.alerts, name="alerts", rich_help_panel=_OVER_TIME)
app.add_typer(dashboard.mlflow, name="mlflow", rich_help_panel=_OVER_TIME)
_panel(
    "Check and build benchmarks",
    show.benchmarks,
    show.diff,
    collect.collect,
    audit.audit,
    audit.label,
    audit.predict,
    audit.analyze,
    author.author,
    author.compact,
)
_panel(
    "Maintain the ledger",
    maintenance.verify,
    maintenance.rebuild,
    maintenance.export,
    maintenance.restore,
    maintenance.redact,
)

_WITHOUT_USERS_CODE = ("-h", "--help", "--version", "dashboard")
_kept_modules: list[object] = []


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("benchledger"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            metavar="",
            help="Print the version.",
            callback=_print_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Run LLM benchmarks, keep every answer, and tell whether a release is really worse."""


def _reduce_garbage_collection() -> None:
    """Collect garbage rarely, since most objects here live until the process ends."""
    gc.set_threshold(300_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Python empties the modules that outlive its last collection. Keeping them all alive therefore
    # still closes a file that a user's model left open.
    _kept_modules.extend(sys.modules.values())
    gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. Given `arguments`, it runs without a supervisor process."""
    silence_telemetry()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may not be UTF-8.
    sys.exit(_as_process(sys.argv[1:]) if arguments is None else _exit_code(arguments))


def _as_process(arguments: list[str]) -> int:
    """Run the command under a supervisor, which guards its exit code from users' code."""
    _reduce_garbage_collection()
    if not arguments or arguments[0] in _WITHOUT_USERS_CODE:
        return _exit_code(arguments)
    from benchledger.cli.supervisor import reserve_stdout, supervise
    from benchledger.processes.lifetime import limit_exit

    report = supervise()
    # Served nights print their summaries from processes of their own.
    serving = arguments[0] == "nightly" and "--serve" in arguments
    with nullcontext(arguments) if serving else reserve_stdout(arguments) as given:
        code = _exit_code(given)
    report(code)
    limit_exit()
    return code


def _app_for(arguments: list[str]) -> typer.Typer:
    """Leave out the commands that are not named, since Typer builds all that it is given."""
    narrowed = copy(app)
    narrowed.registered_commands = [c for c in app.registered_commands if c.name in arguments[:1]]
    narrowed.registered_groups = []
    return narrowed if narrowed.registered_commands else app


def _exit_code(arguments: list[str]) -> int:
    try:
        _app_for(arguments)(arguments, prog_name="benchledger")
    except BaseException as error:
        # Typer exits while it handles the exception that holds the code. Any other exit is not
        # the command's own.
        if isinstance(error, SystemExit) and hasattr(error.__context__, "exit_code"):
            return int(error.code or 0)
        with suppress(OSError, ValueError):  # Standard error may be closed.
            _explain(error)
        return EXIT_CODES[outcome_of_error(error)]
    return Exit.UNEXPECTED


def _explain(error: BaseException) -> None:
    if isinstance(error, BenchledgerError):
        print_error(str(error))
    elif os.environ.get("BENCHLEDGER_DEBUG"):
        import traceback

        traceback.print_exception(error)
    elif not isinstance(error.__context__, BrokenPipeError):
        print(
            f"Unexpected {type(error).__name__}: {error}\n"
            "Set BENCHLEDGER_DEBUG=1 to see where it happened.",
            file=sys.stderr,
        )
