"""The commands that check a benchmark: audit, predict, label and analyze."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli import options as opt
from benchledger.cli.exits import exit_for
from benchledger.cli.options import RUN_HELP, Json, key_values
from benchledger.cli.output import divert_stdout, note, notify, print_json, say
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.measures import dollars

if TYPE_CHECKING:
    from benchledger.domain.corrections import CorrectedScore
    from benchledger.services.quality import BlindAnswer

_RUNS_HELP = f"{RUN_HELP} A benchmark's name stands for each model's latest."


def audit(
    benchmark: Annotated[str, Argument(help="A name, a dataset file, or NAME@VERSION.")],
    strict: Annotated[
        bool, Option("--strict", help="Make every check block, as for publishing.")
    ] = False,
    model: Annotated[
        str | None,
        Option(
            "--model", "-m", metavar="MODEL", help="Ask it without the items' context or tools."
        ),
    ] = None,
    api_base: opt.ApiBase = None,
    scorer: opt.ScorerName = None,
    scorer_arg: opt.ScorerArguments = None,
    column: opt.Columns = None,
    reason: opt.Reason = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    json: Json = False,
) -> None:
    """Check a benchmark's scorer, items and difficulty. Exits 1 if a blocking check fails."""
    from benchledger.cli.audit_views import print_audit
    from benchledger.config.project import Project
    from benchledger.services import quality

    project = Project.find()
    chosen, columns = opt.scorer_settings(scorer, scorer_arg), key_values("--column", column)
    with divert_stdout():
        result = quality.audit(
            project,
            benchmark,
            {"scorer": chosen, "columns": columns, "reason": reason},
            strict=strict,
            model=model,
            api_base=api_base,
            budget_usd=budget,
            budget_tokens=budget_tokens,
            notify=notify,
        )
    (print_json if json else print_audit)(result.audit)
    note(f"Data Docs: {result.data_docs}", "dim")
    raise exit_for(result.outcome)


def predict(
    benchmark: Annotated[str, Argument(help="A name, a dataset file, or NAME@VERSION.")],
    model: Annotated[
        str | None, Option("--model", "-m", metavar="MODEL", help="The model's name or id.")
    ] = None,
    low: Annotated[
        str | None, Option(metavar="SCORE", help="The lowest score expected: 0.4 or 40%.")
    ] = None,
    high: Annotated[str | None, Option(metavar="SCORE", help="The highest.")] = None,
    rank: Annotated[int | None, Option(help="Its expected place; 1 is the strongest.")] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="The model played no part in making the benchmark.")
    ] = False,
    file: Annotated[
        Path | None,
        Option("--file", metavar="FILE", help="A table of model, low, high, rank and held_out."),
    ] = None,
    scorer: opt.ScorerName = None,
    scorer_arg: opt.ScorerArguments = None,
    column: opt.Columns = None,
    json: Json = False,
) -> None:
    """Record the scores and ranks that you expect, before the runs. `audit` grades them."""
    from benchledger.cli.audit_views import print_predictions
    from benchledger.config.project import Project
    from benchledger.services import quality

    if file and not held_out and {model, low, high, rank} == {None}:
        predictions = quality.read_predictions(file)
    elif not file and model is not None and low is not None and high is not None:
        predictions = [quality.parse_prediction(model, low, high, rank, held_out)]
    else:
        raise InputError("Give --model, --low and --high, or else --file without them.")
    project = Project.find()
    chosen, columns = opt.scorer_settings(scorer, scorer_arg), key_values("--column", column)
    with divert_stdout():
        recorded = quality.predict(
            project, benchmark, predictions, {"scorer": chosen, "columns": columns}
        )
    (print_json if json else print_predictions)(recorded)
    if late := [each.model for each in recorded if each.status == "late"]:
        note(f"Recorded as late: {', '.join(late)} already ran on these items.", "yellow")


def label(
    benchmark: Annotated[
        str, Argument(help="A name or NAME@VERSION, or one run: its id, or BENCHMARK:MODEL.")
    ],
    size: Annotated[int, Option(min=1, metavar="N", help="How many answers to draw.")] = 50,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the sample as CSV.")
    ] = None,
    labels: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Record the labels of a graded sample.")
    ] = None,
    is_random: Annotated[
        bool, Option("--random", help="State that you drew the rows of --from at random yourself.")
    ] = False,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who grades. By default, your user name.")
    ] = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="Grade for a secondary judge, such as grounded."),
    ] = None,
    json: Json = False,
) -> None:
    """Grade a blind, random sample of answers, to check the scorer and correct its scores."""
    from benchledger.config.project import Project
    from benchledger.services.labels import (
        advise_one_model,
        corrected_scores,
        record_file,
        report_standing,
    )
    from benchledger.services.quality import draw_sample, format_sheet, record_labels, write_sheet

    if labels and output:
        raise InputError("--output draws a sample, and --from records one. Give one of them.")
    if is_random and not labels:
        raise InputError("--random is for --from FILE. A sample that is drawn here is random.")
    project = Project.find()
    with project.open(create=False) as store:
        if labels:
            done = record_file(store, benchmark, labels, by, metric=metric, is_random=is_random)
            corrected = corrected_scores(store, benchmark)
            if json:
                print_json(dict(done) | {"corrected": corrected})
            else:
                say(f"Labels by {done.by}: {done.recorded} recorded, {done.unchanged} unchanged.")
                _print_corrected(corrected)
            report_standing(store, project, benchmark, notify)
            return
        report_standing(store, project, benchmark, notify)
        sample = draw_sample(store, benchmark, size, by, metric=metric)
        advise_one_model(store, benchmark, notify)
        if not sample:
            note("You have labelled every stored answer.")
        elif output:
            write_sheet(output, sample)
            note(
                f"Wrote {format_count(len(sample), 'answer')}. "
                "Fill in the column 'label' with 1, 0 or partial, "
                f"then: benchledger label {benchmark} --from {output}{f' --by {by}' if by else ''}"
            )
        if json:
            print_json(sample)
        elif output is None and sys.stdin.isatty() and sys.stdout.isatty():
            for answer, value in _ask_for_labels(sample):
                record_labels(store, benchmark, {answer.id: value}, by, metric=metric)
            _print_corrected(corrected_scores(store, benchmark))
        elif output is None:
            sys.stdout.write(format_sheet(sample))
            if sample:
                note(f"Fill in the column 'label', then: benchledger label {benchmark} --from FILE")


def _print_corrected(corrected: list["CorrectedScore"]) -> None:
    for each in corrected:
        say(each.with_its_run)


def _ask_for_labels(sample: list["BlindAnswer"]) -> Iterator[tuple["BlindAnswer", float]]:
    """Show each answer in the terminal, and yield it with the label that the user types.

    Labels are yielded one at a time so that each is recorded at once, and quitting loses none.
    """
    from benchledger.cli.run_views import MARGIN, print_text

    for n, answer in enumerate(sample, 1):
        say(f"\n{n} of {len(sample)}", "dim")
        for heading, content in answer:
            if heading == "answer" or (content and heading != "id"):
                say(heading.capitalize(), "bold")
                print_text(MARGIN, content or "(blank)")
        try:
            value = _read_label()
        except EOFError:
            return
        if value is not None:
            yield answer, value


def _read_label() -> float | None:
    """Prompt until the reply is a valid label. Return None to skip, and raise EOFError to quit."""
    from benchledger.services.quality import label_value

    while (reply := input("Right? y, n, partial or 0 to 1 (Enter skips, q quits): ")) != "q":
        try:
            return label_value(reply)
        except ValueError as error:
            note(f"{error}.")
    raise EOFError


def analyze(
    runs: Annotated[list[str], Argument(metavar="RUN...", help=_RUNS_HELP)],
    model: Annotated[
        str | None,
        Option("--model", "-m", metavar="MODEL", help="Add its checked findings and its opinions."),
    ] = None,
    api_base: opt.ApiBase = None,
    price: opt.PricePair = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write the report as Markdown.")
    ] = None,
    json: Json = False,
) -> None:
    """Find clusters of failures, uneven or biased categories, and what to change next."""
    from benchledger.config.project import Project
    from benchledger.services import analysis

    with divert_stdout():
        found, outcome, used = analysis.analyze(
            Project.find(),
            runs,
            model=model,
            model_settings={"api_base": api_base, "price": opt.price_settings(price)},
            budget_usd=budget,
            budget_tokens=budget_tokens,
            report_file=markdown,
            notify=notify,
        )
    if used.tokens:
        cost = f" ({dollars(used.usd)})" if used.usd else ""
        note(f"This analysis has used {format_count(used.tokens, 'token')}{cost} in all.")
    if json:
        print_json(found)
    else:
        for number, (heading, lines) in enumerate(analysis.sections(found)):
            say("\n" * bool(number) + heading, "bold")
            for line in lines:
                say(f"  {line}")
    raise exit_for(outcome)
