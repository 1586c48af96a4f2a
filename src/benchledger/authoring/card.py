"""The benchmark card: what was asked for, what survived, how it was checked and what it cost."""

from collections.abc import Iterable, Iterator, Sequence

from benchledger.analysis.report import sections
from benchledger.authoring.result import MEANINGS, Authored, PilotScore
from benchledger.authoring.spec import Spec
from benchledger.domain.markup import literal, literal_cell
from benchledger.domain.measures import dollars

_ORDER = ("fail", "warn", "pass", "skipped")


def card(spec: Spec, result: Authored) -> str:
    """Markdown, in which no text of a model or a user acts as markup."""
    parts = (_funnel, _pilots, _audit, _analysis, _cost)
    blocks = [*_overview(spec, result), *(block for part in parts for block in part(result))]
    return "\n\n".join(blocks) + "\n"


def pilot_rows(result: Authored) -> Iterator[list[str]]:
    """Round, items, model, score, interval, repeatable, predicted."""
    for each in result.rounds:
        frozen = " (frozen)" * (each.benchmark_version == result.benchmark_version)
        yield from ([f"{each.round}{frozen}", str(each.items), *_scores(p)] for p in each.pilots)
    if result.held_out:
        yield ["held out", str(result.items), *_scores(result.held_out)]


def _scores(pilot: PilotScore) -> list[str]:
    said, (low, high) = pilot.prediction, pilot.interval or (0, 1)
    return [
        pilot.model,
        f"{pilot.score:.1%}",
        f"{100 * low:.1f} to {100 * high:.1f}",
        "-" if pilot.repeatable is None else f"{pilot.repeatable:.0%}",
        f"{said.low:.0%} to {said.high:.0%}: {said.status}" if said else "-",
    ]


def _overview(spec: Spec, result: Authored) -> Iterator[str]:
    yield f"# Benchmark card: {literal(result.benchmark)}"
    yield f"**{result.outcome.replace('_', ' ').upper()}.** {MEANINGS[result.outcome]}"
    if result.notes:
        yield _list(map(literal, result.notes))
    yield "## What it measures"
    described = {"Capability": spec.capability, "Success": spec.success, "Failure": spec.failure}
    lines = [*described.items(), *(("Edge case", case) for case in spec.edge_cases)]
    yield _list(f"{name}: {literal(text)}" for name, text in lines)
    if result.benchmark_version:
        yield "## Items"
        yield (
            f"Version `{result.benchmark_version}` has {result.items} of the {result.size} items "
            f"asked for, scored by {literal(result.scorer or '')}. The "
            f"{result.items - result.kept} new ones are model-written and model-validated, each "
            f"template on up to three instances. A tool computed {result.computed} of the answers."
        )
        if result.revises:
            yield f"{result.kept} items are kept from `{result.revises[:8]}`, to link the trend."
        counts = ([literal_cell(name), str(n)] for name, n in result.categories.items())
        yield _table(["Category", "Items"], counts)


def _funnel(result: Authored) -> Iterator[str]:
    funnel = result.funnel
    yield "## Funnel"
    yield funnel.reading()
    yield _table(["Stage", "Candidates"], ([stage, str(n)] for stage, n in funnel.stages()))
    yield (
        f"Sent back to be strengthened: {funnel.returned}. Replaced after a pilot: "
        f"{funnel.retired}. Undecided: {funnel.undecided}."
    )
    if funnel.reasons:
        rows = ([*key.replace("_", " ").split("/"), str(n)] for key, n in funnel.reasons.items())
        yield _table(["Role", "Fault", "Candidates"], rows)


def _pilots(result: Authored) -> Iterator[str]:
    if result.rounds:
        low, high = result.target
        yield "## Pilots"
        yield (
            f"The target for the strongest pilot, {low:.0%} to {high:.0%}, was "
            f"{'met' if result.target_met else 'not met'}. Each model answered each item twice; "
            "Repeatable is the share that scored the same both times. A prediction is late if the "
            "model had met some of the items before."
        )
        headings = ["Round", "Items", "Model", "Score", "95% interval", "Repeatable", "Predicted"]
        rows = ([*row[:2], literal_cell(row[2]), *row[3:]] for row in pilot_rows(result))
        yield _table(headings, rows)


def _audit(result: Authored) -> Iterator[str]:
    yield "## Audit"
    if not (audit := result.audit):
        yield "There is no version to audit."
        return
    yield "Passed." if audit.passed else "**Failed.**"
    checks = sorted(audit.checks, key=lambda check: _ORDER.index(check.status))
    rows = ([check.name, check.status, literal_cell(check.detail)] for check in checks)
    yield _table(["Check", "Status", "Finding"], rows)


def _analysis(result: Authored) -> Iterator[str]:
    if result.analysis:
        yield "## Analysis"
        for heading, lines in sections(result.analysis, literal):
            yield f"### {heading}\n\n{_list(lines)}"


def _cost(result: Authored) -> Iterator[str]:
    yield "## Cost"
    parts = [[each.part, f"{each.tokens:,}", dollars(each.cost_usd)] for each in result.spending]
    total = ["**total**", f"{result.tokens:,}", dollars(result.cost_usd)]
    yield _table(["Part", "Tokens", "Cost"], [*parts, total])
    yield f"It took {result.minutes:.1f} minutes."
    roles = (
        [role, literal_cell(model), str(result.unusable_replies.get(role, 0))]
        for role, model in result.roles.items()
    )
    yield _table(["Role", "Model", "Unusable replies"], roles)


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
