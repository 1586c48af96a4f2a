"""The command that finds the cause of a drop: bisect."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli import options as opt
from benchledger.cli.exits import exit_for
from benchledger.cli.output import divert_stdout, excerpt, notify, print_json, say
from benchledger.domain.errors import format_count

if TYPE_CHECKING:
    from benchledger.domain.bisections import Bisection

_HEADINGS = {
    "culprit": ("CULPRIT", "bold red"),
    "several_steps": ("SEVERAL STEPS", "bold red"),
    "outside": ("OUTSIDE", "yellow"),
    "no_drop": ("NO DROP", "yellow"),
    "undecided": ("UNDECIDED", "yellow"),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_LONGEST_ANSWER = 300


def bisect(
    benchmark: Annotated[
        str,
        Argument(help="A name from benchledger.yaml, a dataset file, a suite, or NAME@VERSION."),
    ],
    model: Annotated[
        str, Option("--model", "-m", metavar="MODEL", help="A name or an id, as for run.")
    ],
    good: Annotated[
        str | None,
        Option(metavar="REF", help="A commit from before the drop. By default, the baseline's."),
    ] = None,
    bad: Annotated[
        str | None, Option(metavar="REF", help="A commit that has the drop. By default, HEAD.")
    ] = None,
    prompt: Annotated[
        bool, Option("--prompt", help="Search the edits from the baseline's prompt to today's.")
    ] = False,
    confidence: Annotated[
        float | None, Option(metavar="P", help="How sure it must be; 0.95 by default.")
    ] = None,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Ask for no more answers, beyond the two ends' runs.")
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="USD", help="Stop before it all costs more.")
    ] = None,
    budget_tokens: Annotated[
        int | None, Option(metavar="N", help="Stop before it all uses more tokens.")
    ] = None,
    api_base: opt.ApiBase = None,
    name: opt.Alias = None,
    system: opt.System = None,
    system_file: opt.SystemFile = None,
    param: opt.Parameters = None,
    price: opt.PricePair = None,
    scorer: opt.ScorerName = None,
    scorer_arg: opt.ScorerArguments = None,
    column: opt.Columns = None,
    json: opt.Json = False,
) -> None:
    """Find the commit, or the edit of a prompt, that made a model worse."""
    with _ending_on_signal(), divert_stdout():
        from benchledger.config.project import Project
        from benchledger.services import bisecting

        found = bisecting.bisect(
            Project.find(),
            benchmark,
            model,
            good=good,
            bad=bad,
            prompt=prompt,
            confidence=confidence,
            max_calls=max_calls,
            benchmark_settings={
                "scorer": opt.scorer_settings(scorer, scorer_arg),
                "columns": opt.key_values("--column", column),
            },
            model_settings={
                "name": name,
                "api_base": api_base,
                "system": opt.system_settings(system, system_file),
                "parameters": opt.typed_key_values("--param", param),
                "price": opt.price_settings(price),
            },
            options={"budget_usd": budget, "budget_tokens": budget_tokens, "progress": True},
            notify=notify,
        )
    if json:
        print_json(found)
    else:
        _print_bisection(found)
    raise exit_for(bisecting.outcome_of(found))


@contextmanager
def _ending_on_signal() -> Iterator[None]:
    """Say that a signal came where the bisection could give no finding, as before it began."""
    from benchledger.processes.signals import raising_on_signal

    try:
        with raising_on_signal():
            yield
    except KeyboardInterrupt:
        notify("It was interrupted. The same command goes on with what was stored.", "warning")
        raise exit_for("stopped") from None


def _print_bisection(found: "Bisection") -> None:
    heading, style = _HEADINGS[found.outcome]
    say(f"{heading}  {found.benchmark}:{found.model}, {format_count(found.calls, 'call')}", style)
    for line in found.message.split("\n"):
        say(line)
    if found.diff:
        say()
        for line in found.diff.split("\n"):
            say(f"  {line}", _DIFF_STYLES.get(line[:1], ""))
    for change in found.answers:
        say(f"\n{change.item}  {excerpt(change.input, _LONGEST_ANSWER)}", "bold")
        say(f"  before: {excerpt(change.before, _LONGEST_ANSWER)}")
        say(f"  after:  {excerpt(change.after, _LONGEST_ANSWER)}")
    if found.notes:
        say()
    for note in found.notes:
        say(note, "yellow")
