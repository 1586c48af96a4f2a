"""Gate decisions and comparisons."""

from collections.abc import Sequence

from benchledger.cli.output import STYLES, excerpt, percent, print_table, say
from benchledger.cli.views.versions import print_change
from benchledger.domain.decisions import Decision
from benchledger.gating.compare import Flip, SideBySide
from benchledger.gating.report import (
    check_lines,
    describe,
    headline,
    link_line,
    provenance,
    view_url,
)


def print_decision(decision: Decision, dashboard: str) -> None:
    for comparison in decision.comparisons:
        first, *rest = describe(decision, comparison)
        say(first, STYLES[comparison.verdict])
        for line in (*rest, link_line(view_url(dashboard, comparison))):
            say(f"  {line}")
    say(provenance(decision), "dim")


def print_side_by_side(sides: SideBySide, most: int) -> None:
    say(headline(sides), STYLES[sides.verdict])
    notes = (reason.message for reason in sides.reasons if reason.effect == "note")
    for line in (*check_lines(sides), *notes):
        say(f"  {line}")
    if sides.split and sides.split.benchmark:
        model, benchmark = 100 * sides.split.model, 100 * sides.split.benchmark
        say(
            f"  Of the raw change, {model:+.1f} points are the model's and "
            f"{benchmark:+.1f} the benchmark's."
        )
    say("\nWhat differs" if sides.settings else "\nThe settings are the same.", "bold")
    for change in sides.settings:
        print_change(change, "  ")
    if sides.categories:
        say()
        print_table(
            ["category", ">baseline", ">candidate", ">points", ">interval", ">items"],
            (
                [
                    each.category,
                    percent(each.baseline_score),
                    percent(each.candidate_score),
                    f"{100 * each.delta:+.1f}",
                    " to ".join(f"{100 * end:+.1f}" for end in each.interval),
                    str(each.items),
                ]
                for each in sides.categories
            ),
        )
    if sides.failure_modes:
        say()
        rows = (
            [mode.replace("_", " "), *map(str, counts)]
            for mode, counts in sides.failure_modes.items()
        )
        print_table(["failure mode", ">baseline", ">candidate"], rows)
    _print_flips("lost", sides.lost_items, most)
    _print_flips("gained", sides.gained_items, most)


def _print_flips(how: str, flips: Sequence[Flip], most: int) -> None:
    if not flips:
        return
    shown = f" (the first {most}; --limit shows more)" if len(flips) > most else ""
    say(f"\n{len(flips)} {how}{shown}", "bold")
    for flip in flips[:most]:
        old, new = flip.baseline, flip.candidate
        scores = f"{flip.baseline_score:.2g} -> {flip.candidate_score:.2g}"
        say(f"  {flip.item}  {scores}  {excerpt(new.input)}".rstrip())
        if new.answer is not None:
            say(f"      target     {excerpt(' | '.join(new.target), end=True)}")
            say(f"      baseline   {excerpt(old.answer, end=True)}")
            say(f"      candidate  {excerpt(new.answer, end=True)}")
