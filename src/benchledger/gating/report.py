"""Words a decision as lines and table cells, which every report shares, and as JUnit XML."""

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from benchledger.domain.decisions import (
    CategoryChange,
    Comparison,
    Decision,
    FigureChange,
    GateCheck,
    Reason,
)
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.markup import escape_controls, page_url
from benchledger.domain.measures import MEASURES, Unit, format_amount
from benchledger.domain.nights import NightDrift
from benchledger.domain.ranges import format_level, format_step
from benchledger.gating.advice import is_local, without_stored_runs
from benchledger.gating.preference_report import preference_details, preference_headline

FIGURE_COLUMNS = ("baseline", "candidate", "change", "interval", "lost", "gained", "errors")
CATEGORY_COLUMNS = ("baseline", "candidate", "points", "interval", "items")
_ITEMS_NAMED = 10
_WORST_FIRST = ("failed", "undecided", "held")
_JUNIT_TAGS = {"regression": "failure", "inconclusive": "error"}
_ON_THE_CAUSE = ("confirmed", "drift", "nothing_changed", "bisect")
_BESIDE_THE_SCORE = ("preference", "drift")
_WARNINGS = ("benchmark_edited", "policy_edited")


def describe(decision: Decision, comparison: Comparison) -> list[str]:
    """Return the lines of one candidate's report: its verdict, its checks and the details."""
    return [
        headline(comparison, decision.reasons),
        *_premise_lines(decision, comparison),
        *check_lines(comparison),
        *remarks(decision, comparison),
    ]


def describe_drift(found: NightDrift) -> list[str]:
    """Return the lines on a night's new drift: a heading, what was seen, and how to look at it."""
    drift = found.drift
    word = "DRIFT" if drift.confirmed else "POSSIBLE DRIFT" if drift.changed else "NO DRIFT"
    lines = [f"{word}  {found.benchmark}:{found.model}", drift.message]
    if drift.changed:
        settle = "" if drift.confirmed else "The next night's run can confirm it. "
        lines.append(f"{settle}See: benchledger compare {drift.reference[-1]} {found.run}")
    return lines


def premises(decision: Decision) -> list[Reason]:
    """Return the reasons that say what a decision was judged by, the warnings first."""
    found = filter(_is_premise, decision.reasons)
    return sorted(found, key=lambda reason: not is_warning(reason))


def _is_premise(reason: Reason) -> bool:
    return reason.candidate is None or reason.code == "against" or is_warning(reason)


def is_warning(reason: Reason) -> bool:
    """Whether a reason says that the change under test also edits what it is judged by."""
    return reason.code in _WARNINGS


def _premise_lines(decision: Decision, comparison: Comparison) -> list[str]:
    return [
        "Warning. " * is_warning(reason) + reason.message
        for reason in premises(decision)
        if reason.candidate in (None, comparison.candidate)
    ]


def comparisons_worst_first(decision: Decision) -> list[Comparison]:
    order = ("regression", "inconclusive", "pass")
    return sorted(decision.comparisons, key=lambda c: (order.index(c.verdict), bool(c.override)))


def is_unpaired(c: Comparison, reasons: Iterable[Reason]) -> bool:
    """Whether two samples were compared as wholes. They may have some items in common even so."""
    is_noted = any((each.code, each.candidate) == ("unpaired", c.candidate) for each in reasons)
    return c.delta is not None and (is_noted or not c.shared_items)


def verdict_columns(decision: Decision) -> list[str]:
    has_samples = any(is_unpaired(each, decision.reasons) for each in decision.comparisons)
    return [
        "baseline",
        "candidate",
        "points",
        "interval",
        "items" if has_samples else "shared items",
    ]


def verdict_cells(decision: Decision, c: Comparison) -> list[str]:
    """Format a candidate's score and its change, as the cells under `verdict_columns`."""
    if c.delta is None or c.interval is None or c.level is None:
        own = "-" if c.score_without_errors is None else f"{c.score_without_errors:.1%}"
        return ["-", own, "-", "-", "-"]
    return [
        f"{c.baseline_score:.1%}",
        f"{c.candidate_score:.1%}",
        f"{100 * c.delta:+.1f}",
        f"{_format_points(c.interval)} ({format_level(c.level)})",
        "unpaired" if is_unpaired(c, decision.reasons) else f"{c.shared_items:,}",
    ]


def category_cells(category: CategoryChange) -> list[str]:
    """Format a category's change, as the cells under `CATEGORY_COLUMNS`."""
    return [
        f"{category.baseline_score:.1%}",
        f"{category.candidate_score:.1%}",
        f"{100 * category.delta:+.1f}",
        _format_points(category.interval),
        str(category.items),
    ]


def _format_points(interval: tuple[float, float]) -> str:
    return " to ".join(f"{100 * end:+.1f}" for end in interval)


def check_lines(comparison: Comparison) -> Iterator[str]:
    """Yield a line for each check, the worst first, and one more for each further finding."""
    checks = checks_worst_first(comparison)
    rows = [(check.status, check.name, " -> ".join(check_values(check))) for check in checks]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for check, row in zip(checks, rows, strict=True):
        start = "  ".join(map(str.ljust, row, widths))
        for line in check.message.split("\n"):
            yield f"{start}  {line}"
            start = " " * len(start)


def checks_worst_first(comparison: Comparison) -> list[GateCheck]:
    return sorted(comparison.checks, key=lambda check: _WORST_FIRST.index(check.status))


def check_values(check: GateCheck) -> list[str]:
    """Format a check's baseline value and candidate value."""
    values = check.baseline, check.candidate
    return ["none" if each is None else format_amount(each, check_unit(check)) for each in values]


def check_unit(check: GateCheck) -> Unit:
    name = check.name.removeprefix("metrics.")
    return MEASURES[name].unit if name in MEASURES else "share"


def figure_cells(figure: FigureChange) -> list[str]:
    """Format a metric's or a measure's change, as the cells under `FIGURE_COLUMNS`."""
    each, unit = figure, figure.unit
    return [
        *(format_amount(value, unit) for value in (each.baseline, each.candidate)),
        format_change(each.candidate - each.baseline, unit),
        format_change_interval(each.interval, unit),
        *(
            "-" if count is None else f"{count:,}"
            for count in (each.lost, each.gained, each.errors)
        ),
    ]


def format_change(change: float, unit: Unit) -> str:
    """Format a change with its sign. That of a share is in points, without the word."""
    return format_step(change, unit).removesuffix(" points")


def format_change_interval(interval: tuple[float, float], unit: Unit) -> str:
    return " to ".join(format_change(end, unit) for end in interval)


def details(decision: Decision, comparison: Comparison) -> list[str]:
    """Return the lines of a candidate's report other than its headline and its checks."""
    return [*_premise_lines(decision, comparison), *remarks(decision, comparison)]


def remarks(decision: Decision, comparison: Comparison) -> list[str]:
    """Return the lines that follow the checks, leaving out any reason that a check has given."""
    check_messages = "\n".join(check.message for check in comparison.checks)
    reasons = [
        reason
        for reason in decision.reasons
        if reason.candidate == comparison.candidate
        and reason.message not in check_messages
        and not _is_premise(reason)
    ]
    notes = [reason for reason in reasons if reason.effect == "note"]
    return [
        *([f"Overridden: {comparison.override}"] if comparison.override else []),
        *(reason.message for reason in reasons if reason.effect != "note"),
        *_preference_lines(comparison),
        *_item_change_lines(comparison),
        *(reason.message for reason in notes if reason.code in _ON_THE_CAUSE),
        *_caveat_lines(comparison),
        *(reason.message for reason in notes if reason.code not in _ON_THE_CAUSE),
    ]


def split_command(line: str) -> tuple[str, str]:
    """Split off the `bisect` command that ends a remark, to be shown as code. It may be empty."""
    words, program, arguments = line.partition(": benchledger bisect ")
    return (f"{words}:", program[2:] + arguments) if program and line[:3] == "To " else (line, "")


def view_url(dashboard: str, c: Comparison) -> str:
    """Return the URL of the dashboard page that shows the answers behind a verdict."""
    if c.baseline:
        return page_url(dashboard, "compare", baseline=c.baseline, candidate=c.candidate)
    return page_url(dashboard, "run", run=c.candidate)


def shared_view_url(dashboard: str, comparison: Comparison) -> str | None:
    """Return `view_url` if a reader on another machine can open it."""
    return None if is_local(dashboard) else view_url(dashboard, comparison)


def link_line(url: str) -> str:
    return f"Dashboard: {url}"


def markdown_link(url: str) -> str:
    return f"[Open in the dashboard]({url})"


def provenance(decision: Decision) -> str:
    return f"Ledger head: {decision.head}"


def headline(comparison: Comparison, reasons: Iterable[Reason] = ()) -> str:
    """Return a report's first line: the verdict, both scores, and the change with its interval."""
    c = comparison
    start = f"{c.verdict.upper()}  {c.benchmark}:{c.model}"
    if c.delta is None or c.interval is None or c.level is None:
        rate = c.preference and c.preference.win_rate
        return start if rate is None else f"{start}  win rate {rate:.1%}"
    worse = [each.name for each in c.figures if each.status == "failed"]
    worse += (k.name for k in c.checks if k.name in _BESIDE_THE_SCORE and k.status == "failed")
    if c.interval[1] >= 0:
        worse += (f'"{each.category}"' for each in c.categories if each.regressed)
    elif worse and any((each.name, each.status) == ("score", "failed") for each in c.checks):
        worse.append("the score")
    if worse:
        start += f" in {format_list(worse)}.  Overall:"
    pooled = f", {len(c.baselines)} runs pooled" if len(c.baselines) > 1 else ""
    items = "unpaired samples" if is_unpaired(c, reasons) else f"{c.shared_items} shared items"
    return (
        f"{start}  {c.baseline_score:.1%} -> {c.candidate_score:.1%} ({100 * c.delta:+.1f} points, "
        f"{format_level(c.level)} interval {_format_points(c.interval)}, {items}{pooled})"
    )


def _preference_lines(c: Comparison) -> Iterator[str]:
    """Yield the win rate and the judge's leanings. The check has said why there is no verdict."""
    if (found := c.preference) and found.win_rate is not None and not found.problem:
        yield preference_headline(found)
        yield from preference_details(found)


def _item_change_lines(c: Comparison) -> Iterator[str]:
    """Yield lines on the items that were lost, gained, broken, cut off or filtered."""
    if c.lost or c.gained:
        losses = Counter({each.category: each.lost for each in c.categories}).most_common(1)
        most = [
            f'; {n} of the {c.lost} are in "{name}"'
            for name, n in losses
            if c.lost > n > c.lost / 2
        ]
        yield (
            f"{format_count(c.lost, 'item')} lost, {c.gained} gained{''.join(most)}. "
            f"See: benchledger compare {c.baseline} {c.candidate}"
        )
    if c.broken:
        flaky = f" Known to be flaky: {len(c.flaky)} more." if c.flaky else ""
        where = "the baseline run"
        if len(c.baselines) > 1:
            where = f"each of the {len(c.baselines)} baseline runs that scored them"
        broken = format_list(c.broken, _ITEMS_NAMED)
        yield f"Passed in {where}, and not in this one: {broken}.{flaky}"
    if c.delta is not None and c.delta < 0 and c.truncated_delta < 0:
        yield f"Cut-off answers account for {100 * c.truncated_delta:+.1f} points."
    if c.filtered_delta:
        yield f"Filtered answers account for {100 * c.filtered_delta:+.1f} points."


def _caveat_lines(c: Comparison) -> Iterator[str]:
    """Yield lines on what the comparison could not see: errors, left-out items and small drops."""
    if (
        c.score_without_errors is not None
        and c.score_without_errors != c.score_with_errors_as_wrong
    ):
        yield (
            f"The run scores {c.score_without_errors:.1%} with its errors left out, and "
            f"{c.score_with_errors_as_wrong:.1%} with them as wrong."
        )
    for cause, ids in c.left_out.items():
        yield f"Left out, {cause.replace('_', ' ')}: {format_list(ids)}."
    if c.verdict != "regression" and (s := c.sensitivity):
        unseen = f"A drop of up to {100 * s.drop_not_ruled_out:.1f} points is not ruled out."
        repeats = f", or {s.repeats_needed} repeats of these" if s.repeats_needed else ""
        yield (
            f"{unseen if s.drop_not_ruled_out else 'Any drop is ruled out.'} To detect one of "
            f"{100 * s.smaller_drop:.2g} points takes about {s.items_needed:,} items{repeats}."
        )


def junit(decision: Decision, dashboard: str) -> str:
    """Format a decision as JUnit XML, with a test case for each candidate.

    A regression is a failure, an inconclusive verdict is an error, and an override is skipped.
    """
    suite = ElementTree.Element("testsuite", name="benchledger gate")
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="ledger_head", value=decision.head)
    tags: Counter[str] = Counter()
    for each in decision.comparisons:
        lines = [without_stored_runs(line, each) for line in describe(decision, each)]
        if url := shared_view_url(dashboard, each):
            lines.append(link_line(url))
        case = ElementTree.SubElement(suite, "testcase", classname=each.benchmark, name=each.model)
        if tag := "skipped" if each.override else _JUNIT_TAGS.get(each.verdict):
            tags[tag] += 1
            ElementTree.SubElement(case, tag, message=lines[0]).text = "\n".join(lines)
        else:
            ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    counts = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    for name, count in {"tests": len(decision.comparisons), **counts}.items():
        suite.set(name, str(count))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{escape_controls(text)}\n'
