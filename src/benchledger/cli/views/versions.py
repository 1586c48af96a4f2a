"""Benchmark versions and their differences."""

from collections.abc import Mapping, Sequence
from difflib import unified_diff

from benchledger.cli.output import excerpt, moment, print_table, say
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.history.versions import Change, VersionDiff

_SAMPLE = 20


def print_versions(
    versions: Sequence[BenchmarkVersion], runs: Mapping[tuple[str, str], int]
) -> None:
    print_table(
        ["version", "registered (UTC)", ">items", "scorer", ">runs", "reason"],
        (
            [
                str(each),
                moment(each.time),
                str(each.items),
                each.scorer.label if each.scorer else "(imported)",
                str(runs[each.benchmark, each.version]),
                excerpt(each.reason),
            ]
            for each in versions
        ),
    )


def print_diff(diff: VersionDiff) -> None:
    say(
        f"{diff.before} -> {diff.after}: {len(diff.added)} added, {len(diff.removed)} removed, "
        f"{len(diff.changed)} changed, {diff.unchanged} unchanged",
        "bold",
    )
    for change in filter(None, (diff.prompt, diff.scorer)):
        print_change(change)
    groups = (("+", "green", diff.added), ("-", "red", diff.removed), ("~", "", diff.changed))
    for sign, style, items in groups:
        for item in items[:_SAMPLE]:
            say(f"{sign} {item.id}  {excerpt(item.input)}", style)
            for change in item.changes:
                print_change(change, "    ")
        if len(items) > _SAMPLE:
            say(f"{sign} and {len(items) - _SAMPLE} more; --json lists all", style)


def print_change(change: Change, indent: str = "") -> None:
    before, after = change.before or "", change.after or ""
    if len(before + after) < 100 and "\n" not in before + after:
        say(f"{indent}{change.field}: {before or '(none)'} -> {after or '(none)'}")
        return
    say(f"{indent}{change.field}:")
    for line in list(unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]:
        if line[0] in "+-":
            say(f"{indent}  {line[0]} {line[1:]}", "green" if line[0] == "+" else "red")
