"""The command with which a person grades answers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli.options import Json
from benchledger.domain.errors import InputError

if TYPE_CHECKING:
    from benchledger.formats.labels import BlindAnswer
    from benchledger.storage.store import Store


def label(
    benchmark: Annotated[str, Argument(help="A name, or NAME@VERSION.")],
    size: Annotated[int, Option(min=1, metavar="N", help="How many answers to draw.")] = 50,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the sample as CSV.")
    ] = None,
    labels: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Record the labels of a graded sample.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who grades. By default, your user name.")
    ] = None,
    json: Json = False,
) -> None:
    """Grade a blind sample of answers, so that the audit can compare the scorer with you."""
    from benchledger.cli.output import note, print_json, say
    from benchledger.formats.labels import sheet, write_sheet
    from benchledger.project.project import Project
    from benchledger.quality.labels import draw_sample, record_labels

    if labels and output:
        raise InputError("--output draws a sample, and --from records one. Give one of them.")
    with Project.find().open(create=False) as store:
        if labels:
            done = record_labels(store, benchmark, labels, by)
            if json:
                print_json(done)
            else:
                say(f"Labels by {done.by}: {done.recorded} recorded, {done.unchanged} unchanged.")
            return
        sample = draw_sample(store, benchmark, size, by)
        if not sample:
            note("You have labelled every stored answer.")
        elif output:
            write_sheet(output, sample)
            note(
                f"Wrote {len(sample)} answers. Fill in the column 'label' with 1, 0 or partial, "
                f"then: benchledger label {benchmark} --from {output}{f' --by {by}' if by else ''}"
            )
        if json:
            print_json(sample)
        elif output is None and sys.stdin.isatty() and sys.stdout.isatty():
            _grade(store, benchmark, sample, by)
        elif output is None:
            sys.stdout.write(sheet(sample))
            if sample:
                note(f"Fill in the column 'label', then: benchledger label {benchmark} --from FILE")


def _grade(store: "Store", benchmark: str, sample: list["BlindAnswer"], by: str | None) -> None:
    """Each label is recorded at once, so that stopping loses none."""
    from benchledger.cli.output import say
    from benchledger.cli.views.runs import MARGIN, print_text
    from benchledger.quality.labels import record_labels

    for n, answer in enumerate(sample, 1):
        say(f"\n{n} of {len(sample)}", "dim")
        for heading, content in answer:
            if heading == "answer" or (content and heading != "id"):
                say(heading.capitalize(), "bold")
                print_text(MARGIN, content or "(blank)")
        try:
            value = _ask()
        except EOFError:
            return
        if value is not None:
            record_labels(store, benchmark, {answer.id: value}, by)


def _ask() -> float | None:
    from benchledger.cli.output import note
    from benchledger.formats.labels import label_value

    while (reply := input("Right? y, n, partial or 0 to 1 (Enter skips, q quits): ")) != "q":
        try:
            return label_value(reply)
        except ValueError as error:
            note(f"{error}.")
    raise EOFError
