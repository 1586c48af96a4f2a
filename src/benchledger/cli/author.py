"""The commands that build a benchmark: author and compact."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from benchledger.cli.exits import exit_for
from benchledger.cli.nightly import interruptible
from benchledger.cli.options import Json, price_settings
from benchledger.cli.output import (
    STYLES,
    divert_stdout,
    excerpt,
    format_interval,
    notify,
    percent,
    plain,
    print_json,
    print_table,
    say,
)
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.measures import dollars

if TYPE_CHECKING:
    from benchledger.services.authoring import (
        AuthoringResult,
        Compaction,
        Cost,
        Fit,
        Research,
        TargetComparison,
    )

_SPEC_HELP = (
    "A YAML file with the keys capability, success, failure, size, roles, pilot and limits."
)
_OUTCOME_STYLES = {"done": STYLES["pass"], "failed_audit": STYLES["fail"]}


def author(
    spec: Annotated[Path, Argument(metavar="SPEC", help=_SPEC_HELP)],
    base: Annotated[
        str | None,
        Option("--from", metavar="BENCHMARK", help="Revise it, and keep items to link its trend."),
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where the dataset file and the card go.")
    ] = Path(),
    json: Json = False,
) -> None:
    """Have agents write, validate, attack and pilot a benchmark. Run it again to resume."""
    with interruptible(), divert_stdout():
        from benchledger.config.project import Project
        from benchledger.flows.orchestration import run_author

        result = run_author(Project.find(), spec, notify, base=base, out=out, notify=notify)
    (print_json if json else _print_authoring)(result)
    raise exit_for(result.outcome)


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


def _researcher_option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="The researcher")


def compact(
    benchmarks: Annotated[
        list[str], Argument(metavar="BENCHMARK...", help="Names, or NAME@VERSION, with results.")
    ],
    size: Annotated[int | None, _option("N", "At most so many items.")] = None,
    max_cost: Annotated[
        float | None, _option("USD", "At most this for a run of the most expensive model.")
    ] = None,
    sealed: Annotated[
        list[str] | None, _option("BENCHMARK", "A target that is read only after freezing.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="By default, BENCHMARK-compact.")
    ] = None,
    pick: Annotated[
        str | None, _option("IDS", "Your own pick, to compare: ids with commas, or a file.")
    ] = None,
    hold_out: Annotated[
        float | None, _option("SHARE", "Keep this share of the models out of the selection.")
    ] = None,
    ungrouped: Annotated[
        bool, Option("--ungrouped", help="Count the versions of one model as different models.")
    ] = False,
    method: Annotated[
        str | None, _option("NAME", "stratified, anchors or item_response; else cross-validated.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Freeze nothing if a check warns.")] = False,
    seed: Annotated[int, _option("N", "For the splits and samples.")] = 0,
    model: Annotated[
        str | None, _researcher_option("MODEL", "Let this model revise the pick.", "--model", "-m")
    ] = None,
    api_base: Annotated[str | None, _researcher_option("URL", "Its server's address.")] = None,
    price: Annotated[
        str | None, _researcher_option("IN,OUT", "Dollars per million input and output tokens.")
    ] = None,
    spec: Annotated[
        Path | None, _researcher_option("FILE", "A spec of `author`, to commission new items by.")
    ] = None,
    budget: Annotated[
        float | None, _researcher_option("USD", "For its turns, commissions and pilots together.")
    ] = None,
    budget_tokens: Annotated[int | None, _researcher_option("N", "The same, in tokens.")] = None,
    minutes: Annotated[float | None, _researcher_option("N", "Its time; 30 by default.")] = None,
    json: Json = False,
) -> None:
    """Build a small, weighted benchmark that ranks models as the large ones do."""
    from benchledger.config.project import Project
    from benchledger.services import authoring

    what = {"benchmarks": benchmarks, "size": size, "max_cost": max_cost, "sealed": sealed}
    how = {"pick": pick, "hold_out": hold_out, "method": method, "strict": strict, "seed": seed}
    with divert_stdout():
        project = Project.find()
        found, outcome = authoring.compact(
            project,
            {**what, **how, "name": name, "ungrouped": ungrouped},
            model=model,
            model_settings={"api_base": api_base, "price": price_settings(price)},
            limits={"budget_usd": budget, "budget_tokens": budget_tokens, "minutes": minutes},
            spec=spec,
            notify=notify,
        )
    (print_json if json else _print_compaction)(found)
    if found.frozen and found.runnable and not json:
        for line in authoring.lines_to_paste(project, found.benchmark, found.benchmark_version):
            say(line)
    raise exit_for(outcome)


def _print_authoring(result: "AuthoringResult") -> None:
    from benchledger.services import authoring

    headline = f"{result.headline}: {result.items} of {format_count(result.size, 'item')}"
    say(headline, _OUTCOME_STYLES.get(result.outcome, STYLES["warn"]))
    say(f"{authoring.OUTCOME_MEANINGS[result.outcome]}\n")
    if result.coverage:
        for line in (*result.coverage.describe(), ""):
            say(line)
    _print_funnel(result)
    if result.rounds:
        say(f"\n{result.describe_target()}")
        headings = ["round", ">items", "model", ">score", "interval", ">repeatable", "predicted"]
        print_table(headings, authoring.pilot_rows(result))
    if audit := result.audit:
        say(f"\nAudit {'passed' if audit.passed else 'FAILED'}")
        for check in (check for check in audit.checks if check.status in ("fail", "warn")):
            say(f"  {check.status} {check.name}: {check.detail}", STYLES[check.status])
    cost = dollars(result.cost_usd)
    say(f"\nCost: {cost}, {format_count(result.tokens, 'token')}, {result.minutes:.1f} min")
    if per_item := result.describe_cost_per_item():
        say(per_item)
    if result.dataset:
        say(f"Dataset: {result.dataset}")
    say(f"Card: {result.card}")
    for line in result.notes:
        say(line, STYLES["warn"])


def _print_funnel(result: "AuthoringResult") -> None:
    funnel = result.funnel
    print_table(["stage", ">candidates"], ([stage, str(n)] for stage, n in funnel.stages()))
    say(funnel.describe_rejected_share())
    for reason, count in funnel.reasons.items():
        say(f"  {count} {reason.replace('/', ': ').replace('_', ' ')}")
    if funnel.undecided:
        say(f"  {funnel.undecided} undecided")
    say(result.describe_shortcuts())
    if unusable := ", ".join(f"{role} {n}" for role, n in result.unusable_replies.items()):
        say(f"Unusable replies: {unusable}")


def _print_compaction(found: "Compaction") -> None:
    verdict, style = ("FROZEN", "pass") if found.frozen else ("NOT FROZEN", "fail")
    name = f"{found.benchmark}@{short(found.benchmark_version)}"
    sources = Counter(item.benchmark for item in found.items)
    counts = ", ".join(f"{count} of {source}" for source, count in sources.items())
    say(f"{verdict}  {name}: {format_count(len(found.items), 'item')} ({counts})", STYLES[style])
    tried = ", ".join(f"{method} {percent(each)}" for method, each in found.validation.items())
    models = len(found.selection_models)
    say(
        f"Method: {found.method}, from {format_count(models, 'model version')}."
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


def _print_targets(found: "Compaction") -> None:
    """Print how well the compact benchmark and its alternatives match each target's ranking."""
    rows = found.targets
    if found.tested_on is None:
        return
    tested_on = f"the {format_count(rows[0].models, 'held-out model')}"
    if found.tested_on == "folds":
        tested_on = f"unseen models, with {found.method} applied again without each pair"
    say(f"\nPairwise agreement (and score correlation) on {tested_on}:")
    columns = ("compact", "random", "pick", "all_items", "ceiling")
    filled = [column for column in columns if any(getattr(row, column) for row in rows)]
    headings = [f">{column.replace('_', ' ')}" for column in filled]
    print_table(
        ["target", ">models", *headings, ">over random (95% interval)"],
        (
            [
                _target_title(row),
                str(row.models),
                *(_format_fit(getattr(row, c)) for c in filled),
                _format_gain(row),
            ]
            for row in rows
        ),
    )


def _target_title(row: "TargetComparison") -> str:
    state = "not sealed" if row.seen_items else "sealed"
    return f"{row.target} ({state}, look {row.looks})" if row.kind == "sealed" else row.target


def _format_fit(fit: "Fit | None") -> str:
    return f"{percent(fit.pairwise)} ({fit.correlation:.2f})" if fit else "-"


def _format_gain(row: "TargetComparison") -> str:
    if row.gain is None:
        return "-"
    return f"{100 * row.gain:+.1f}" + (
        f" ({format_interval(row.gain_interval)})" if row.gain_interval else ""
    )


def _print_costs(found: "Compaction") -> None:
    others = {"your pick": found.pick_cost_usd, "all items": found.full_cost_usd}
    other_costs = "".join(
        f"; {title} {_format_cost(cost)}" for title, cost in others.items() if cost
    )
    say(f"\nCost per run: {_format_cost(found.cost_usd)}{other_costs}.")


def _format_cost(cost: "Cost | None") -> str:
    return f"{dollars(cost.mean)} (at most {dollars(cost.most)})" if cost else "unknown"


def _print_research(research: "Research") -> None:
    figures = f"{percent(research.validation)} against {percent(research.to_beat)}"
    spent = f"{format_count(research.tokens, 'token')}, cost {dollars(research.cost_usd)}"
    say(f"\nThe researcher's pick scored {figures} in its test. It took {spent}.")
    for line in (*research.steps, research.ending):
        say(f"  {excerpt(line, 300)}")


def _next_step(found: "Compaction", name: str) -> str:
    if not found.frozen:
        return "A blocking check failed, so no version was stored and no sealed target was read."
    if found.runnable:
        return f"Next: benchledger run {name} --model MODEL"
    return (
        "--json lists the items. To run them elsewhere, bring their results back with: "
        f"benchledger import FILE --benchmark {found.benchmark}"
    )
