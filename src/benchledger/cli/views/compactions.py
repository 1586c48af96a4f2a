"""A compact benchmark, and how far it can be believed."""

from collections import Counter

from benchledger.authoring.compacting.report import Compaction, Comparison, Cost, Fit, Research
from benchledger.cli.output import STYLES, excerpt, percent, plain, print_table, say, span
from benchledger.domain.hashing import short
from benchledger.domain.measures import dollars


def print_compaction(found: Compaction) -> None:
    verdict, style = ("FROZEN", "pass") if found.frozen else ("NOT FROZEN", "fail")
    name = f"{found.benchmark}@{short(found.benchmark_version)}"
    sources = Counter(item.benchmark for item in found.items)
    counts = ", ".join(f"{count} of {source}" for source, count in sources.items())
    say(f"{verdict}  {name}: {len(found.items)} items ({counts})", STYLES[style])
    tried = ", ".join(f"{method} {percent(each)}" for method, each in found.validation.items())
    models = len(found.selection_models)
    say(
        f"Method: {found.method}, from {models} model{'s' * (models > 1)}."
        + (f" In cross-validation: {tried}." if tried else "")
    )
    _print_targets(found)
    _print_costs(found)
    if found.researcher:
        _print_research(found.researcher)
    say()
    print_table(
        ["check", "status", "finding"],
        ([c.name, plain(c.status, STYLES.get(c.status, "dim")), c.detail] for c in found.checks),
    )
    say()
    for line in found.notes:
        say(line, "yellow")
    say(_next_step(found, name))


def _print_targets(found: Compaction) -> None:
    rows = found.targets
    if found.tested_on is None:
        return
    how = f"the {len(found.held_out_models)} held-out models"
    if found.tested_on == "folds":
        how = "unseen models, with the selection done again without each part of them"
    say(f"\nPairwise agreement (and score correlation) on {how}:")
    columns = ("compact", "random", "pick", "all_items", "ceiling")
    given = [column for column in columns if any(getattr(row, column) for row in rows)]
    headings = [f">{column.replace('_', ' ')}" for column in given]
    print_table(
        ["target", ">models", *headings, ">over random (95% interval)"],
        (
            [_title(row), str(row.models), *(_fit(getattr(row, c)) for c in given), _gain(row)]
            for row in rows
        ),
    )


def _title(row: Comparison) -> str:
    return f"{row.target} (sealed, look {row.looks})" if row.kind == "sealed" else row.target


def _fit(fit: Fit | None) -> str:
    return f"{percent(fit.pairwise)} ({fit.correlation:.2f})" if fit else "-"


def _gain(row: Comparison) -> str:
    if row.gain is None:
        return "-"
    return f"{100 * row.gain:+.1f}" + (f" ({span(row.gain_interval)})" if row.gain_interval else "")


def _print_costs(found: Compaction) -> None:
    others = {"your pick": found.pick_cost_usd, "all items": found.full_cost_usd}
    beside = "".join(f"; {title} {_cost(cost)}" for title, cost in others.items() if cost)
    say(f"\nCost per run: {_cost(found.cost_usd)}{beside}.")


def _cost(cost: Cost | None) -> str:
    return f"{dollars(cost.mean)} (at most {dollars(cost.most)})" if cost else "unknown"


def _print_research(research: Research) -> None:
    figures = f"{percent(research.validation)} against {percent(research.to_beat)}"
    outcome = f"is {'used' if research.kept else 'not used'} ({figures})"
    spent = f"{research.tokens:,} tokens, cost {dollars(research.cost_usd)}"
    say(f"\nThe researcher's pick {outcome}. It took {spent}.")
    for line in (*research.steps, research.ending):
        say(f"  {excerpt(line, 300)}")


def _next_step(found: Compaction, name: str) -> str:
    if not found.frozen:
        return "A blocking check failed, so no version was stored and no sealed target was read."
    if found.runnable:
        return f"Next: benchledger run {name} --model MODEL"
    return (
        "It cannot be run here: the ledger lacks its questions or their scorer. --json lists the "
        f"items. Run them elsewhere, then: benchledger import FILE --benchmark {found.benchmark}"
    )
