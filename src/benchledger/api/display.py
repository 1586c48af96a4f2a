"""Shows results in a notebook: each as a line of text, and as HTML in which all text is escaped.

The HTML sets no background and inherits the colour of its text, so that it suits any theme.
"""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import takewhile

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import excerpt, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.markup import escape_controls
from benchledger.domain.measures import Unit, dollars, format_amount, format_value
from benchledger.domain.ranges import format_range, format_step
from benchledger.domain.runs import DIED, Run
from benchledger.services import gating
from benchledger.services.comparisons import Flip, SideBySide
from benchledger.services.run_notes import run_remarks
from benchledger.services.trends import Changes, Leaderboard, Point

_ROWS_SHOWN = 20
_FLIPS_SHOWN = 5
_LONGEST_TEXT = 300
_COLOURS = {
    **dict.fromkeys(("pass", "passed", "held"), "#1a7f37"),
    **dict.fromkeys(("regression", "fail", "failed"), "#cf222e"),
    **dict.fromkeys(("inconclusive", "undecided", "warn"), "#9a6700"),
}
_AUDIT_ORDER = ("fail", "warn", "pass", "skipped")
_CELL = "padding:3px 10px;vertical-align:top;border-bottom:1px solid #8884"


class _Html(str):
    """Markup that was made here, and so is not escaped again."""


def run_line(run: Run) -> str:
    return _line(f"Run {run.run}  {_run_title(run)}, {_run_facts(run)}")


def run_html(run: Run) -> str:
    metrics = [
        [
            name,
            _percent(run.metrics.get(name)),
            format_range(run.metric_intervals.get(name), "share"),
            f"{run.errors + run.errors_of(name):,}",
        ]
        for name in sorted(run.metrics | run.metric_errors)
    ]
    categories = [
        [each.category, _percent(each.score), format_range(each.interval, "share"), str(each.items)]
        for each in run.categories
    ]
    cost = "" if run.imported else f", cost {dollars(run.cost_usd)}"
    status = DIED if run.stop_reason == DIED else run.status
    return _page(
        _title(_run_title(run), None if status == "complete" else status),
        _text(f"Run {run.run}, {_run_facts(run)}{cost}"),
        _table(["metric", ">value", ">95% interval", ">errors"], metrics),
        *(_text(f"{name}: {why}") for name, why in run.run_metric_errors.items()),
        _table(["category", ">score", ">95% interval", ">items"], categories),
    )


def _run_title(run: Run) -> str:
    score = f"{_percent(run.score)} (95% interval {format_range(run.interval, 'share')})"
    return f"{run.benchmark}:{run.model}  {'no score' if run.score is None else score}"


def _run_facts(run: Run) -> str:
    return ", ".join([format_count(run.items, "item"), *run_remarks(run)])


def runs_html(runs: Sequence[Run]) -> str:
    headings = ["run", "time (UTC)", "benchmark", "model", ">score", ">95% interval", ">items"]
    rows = [
        [
            run.run,
            f"{run.time:%Y-%m-%d %H:%M}",
            f"{run.benchmark}@{short(run.benchmark_version)}",
            f"{run.model}@{short(run.model_version)}",
            _percent(run.score),
            format_range(run.interval, "share"),
            str(run.items),
            ", ".join(run_remarks(run)),
        ]
        for run in runs
    ]
    return _page(_table([*headings, "notes"], rows, newest=True) or _text("No runs."))


def decision_line(decision: Decision) -> str:
    return _line(
        "; ".join(
            gating.headline(each, decision.reasons) + ", overridden" * bool(each.override)
            for each in decision.comparisons
        )
    )


def decision_text(decision: Decision) -> str:
    """Return the report that `benchledger gate` prints, without its link to the dashboard."""
    reports = (gating.describe(decision, each) for each in decision.comparisons)
    lines = ["\n  ".join(map(_one_line, report)) for report in reports]
    return "\n".join([*lines, gating.provenance(decision)])


def comparison_line(sides: SideBySide) -> str:
    moved = f", {sides.lost} lost, {sides.gained} gained" if sides.lost or sides.gained else ""
    judged = f"  {gating.preference_headline(sides.preference)}" if sides.preference else ""
    return _line(gating.headline(sides, sides.reasons) + moved + judged)


def comparison_html(sides: SideBySide) -> str:
    checks = [[_badge(each.status), each.name, each.message] for each in sides.checks]
    settings = [[each.field, *_differing(each.before, each.after)] for each in sides.settings]
    categories = [[each.category, *gating.category_cells(each)] for each in sides.categories]
    on = f" on {sides.metric}" if sides.metric else ""
    return _page(
        _title(
            gating.headline(sides, sides.reasons).removeprefix(sides.verdict.upper()), sides.verdict
        ),
        _table(["status", "check", "finding"], checks),
        *(_text(each.message) for each in sides.reasons if each.effect == "note"),
        *_preference(sides),
        _table(["what differs", "baseline", "candidate"], settings),
        _table(
            ["metric", *(f">{title}" for title in gating.FIGURE_COLUMNS)],
            [[each.name, *gating.figure_cells(each)] for each in sides.figures],
        ),
        _table(["category", *(f">{title}" for title in gating.CATEGORY_COLUMNS)], categories),
        _flips(f"lost{on}", sides.lost_items),
        _flips(f"gained{on}", sides.gained_items),
    )


def _preference(sides: SideBySide) -> list[str]:
    if not (found := sides.preference):
        return []
    rows = [
        [
            each.item,
            each.winner,
            *(
                excerpt(text, _LONGEST_TEXT)
                for text in (each.input, each.baseline, each.candidate, each.reason)
            ),
        ]
        for each in sorted(sides.judged_items, key=lambda each: each.winner)
    ]
    headings = ["item", "winner", "input", "baseline (A)", "candidate (B)", "judge's reason"]
    lines = gating.preference_headline(found), *gating.preference_details(found)
    return [*map(_text, lines), _table(headings, rows, most=_FLIPS_SHOWN)]


def _differing(before: str | None, after: str | None) -> list[str]:
    """Shorten two texts, from just before the place where they begin to differ."""
    texts = [before or "-", after or "-"]
    start = 0
    if max(map(len, texts)) > _LONGEST_TEXT:
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False))
        start = max(len(list(shared)) - _LONGEST_TEXT // 5, 0)
    return ["…" * bool(start) + excerpt(text[start:], _LONGEST_TEXT) for text in texts]


def _flips(direction: str, flips: Sequence[Flip]) -> str:
    rows = [
        [
            flip.item,
            f"{flip.baseline_score:.2g} → {flip.candidate_score:.2g}",
            excerpt(flip.candidate.input, _LONGEST_TEXT),
            excerpt(" | ".join(flip.candidate.target), _LONGEST_TEXT),
            *(
                excerpt(side.answer or side.tool_calls, _LONGEST_TEXT, end=True)
                for side in (flip.baseline, flip.candidate)
            ),
        ]
        for flip in flips
    ]
    headings = [direction, ">score", "input", "target", "baseline", "candidate"]
    return _table(headings, rows, most=_FLIPS_SHOWN)


def trend_line(points: Sequence[Point], changes: Changes) -> str:
    counts = {
        "run": points,
        "model": {point.model for point in points},
        "change point": changes.change_points,
        "outlier": changes.outliers,
    }
    counts |= {"drift mark": changes.drifts} if changes.drifts else {}
    facts = ", ".join(format_count(len(each), noun) for noun, each in counts.items())
    return _line(
        f"Trend of {changes.series}{f' on {points[0].benchmark}' if points else ''}: {facts}"
    )


def trend_html(points: Sequence[Point], changes: Changes, unit: Unit) -> str:
    """Lay out each model's latest runs. If the series is not the score, points have a `value`."""
    is_score = changes.series == "score"
    marks = dict.fromkeys(changes.not_compared, "not compared")
    marks |= dict.fromkeys(changes.outliers, "outlier")
    marks |= {each.run: "change point" for each in changes.change_points}
    drifts = {each.run: "drift" + ", unconfirmed" * (not each.confirmed) for each in changes.drifts}

    def row(point: Point) -> list[str]:
        if is_score:
            figures = [_percent(point.score), _percent(point.linked_score)]
            figures.append(format_range(point.linked_interval, unit))
        else:
            value, interval = vars(point)["value"], vars(point)["value_interval"]
            figures = [format_value(value, unit), format_range(interval, unit)]
        notes = [marks.get(point.run), drifts.get(point.run), "baseline" * point.is_baseline]
        notes += [*run_remarks(point), *point.model_changes, *point.benchmark_changes]
        if point.line_break and is_score:
            notes.append(f"not comparable with earlier runs: {point.line_break}")
        time = f"{point.time:%Y-%m-%d %H:%M}"
        return [point.run, time, *figures, "; ".join(filter(None, notes))]

    values = [">raw", ">linked"] if is_score else [f">{changes.series}"]
    headings = ["run", "time (UTC)", *values, ">95% interval", "notes"]
    parts = [_title(trend_line(points, changes)[1:-1])]
    for model in dict.fromkeys(point.model for point in points):
        rows = [row(point) for point in points if point.model == model]
        parts += [_title(model), _table(headings, rows, newest=True)]
        parts += (
            _text(
                f"Change point at run {step.run}: {format_step(step.delta, unit)}. What "
                f"changed then: {step.causes}."
            )
            for step in changes.change_points
            if step.model == model
        )
        parts += (
            _text(f"Drift at run {mark.run}. {mark.message}")
            for mark in changes.drifts
            if mark.model == model
        )
    return _page(*parts)


def leaderboard_line(board: Leaderboard) -> str:
    ranks = (f"{r.rank}. {r.model} {format_amount(r.value, board.unit)}" for r in board.models)
    left_out = f"; {len(board.left_out)} left out" * bool(board.left_out)
    return _line(f"{_leaderboard_title(board)}: {format_list(ranks) or 'no model'}{left_out}")


def leaderboard_html(board: Leaderboard) -> str:
    headings = [">rank", ">95% ranks", "model", f">{board.metric}", ">95% interval", ">items"]
    rows = [
        [
            f"{'tied ' * each.tied}{each.rank}",
            " to ".join(map(str, dict.fromkeys(each.rank_interval or "-"))),
            each.model,
            format_amount(each.value, board.unit),
            format_range(each.value_interval, board.unit, format_amount),
            str(each.items),
            str(each.value_errors),
            format_value(each.latency_s, "seconds"),
            dollars(each.answer_cost_usd),
        ]
        for each in board.models
    ]
    return _page(
        _title(_leaderboard_title(board)),
        _table([*headings, ">errors", ">median latency", ">cost per answer"], rows),
        *map(_text, (*board.notes, *leaderboard_warnings(board))),
    )


def _leaderboard_title(board: Leaderboard) -> str:
    version, items = short(board.benchmark_version), format_count(board.items, "item")
    return f"Leaderboard of {board.benchmark}@{version} by {board.metric}, on {items}"


def leaderboard_warnings(board: Leaderboard) -> Iterator[str]:
    if board.items_left_out:
        yield f"Left out: {format_count(board.items_left_out, 'item')} that not every model ran."
    for each in board.left_out:
        yield f"Left out: {each.model} (run {each.run}), because {each.reason}."


def audit_line(audit: Audit) -> str:
    found = {s: [check.name for check in audit.checks if check.status == s] for s in _AUDIT_ORDER}
    counts = (
        f"{len(names)} {status}" + f" ({format_list(names)})" * (status in ("fail", "warn"))
        for status, names in found.items()
        if names
    )
    verdict = "PASSED" if audit.passed else "FAILED"
    return _line(f"AUDIT {verdict}  {_audited(audit)}: {', '.join(counts)}")


def audit_html(audit: Audit) -> str:
    checks = sorted(audit.checks, key=lambda check: _AUDIT_ORDER.index(check.status))
    analysis = audit.item_analysis
    kinds = {
        "Every model fails": [each.item for each in analysis.failures],
        "Saturated (every model gets full marks)": analysis.saturated
        if audit.purpose == "rank"
        else (),
        "Flaky (a model's repeats disagree)": analysis.flaky,
        "Check the references of": audit.suspects,
    }
    return _page(
        _title(f"Audit of {_audited(audit)}", "passed" if audit.passed else "failed"),
        _table(
            ["status", "check", "finding"],
            [[_badge(check.status), check.name, check.detail] for check in checks],
            most=len(checks),
        ),
        _text(f"Item analysis skipped. {analysis.skipped}") if analysis.skipped else "",
        _text(audit.state_of_references),
        *(_text(f"{kind}: {format_list(ids)}") for kind, ids in kinds.items() if ids),
    )


def _audited(audit: Audit) -> str:
    return f"{audit.benchmark}@{short(audit.benchmark_version)}"


def _percent(score: float | None) -> str:
    return format_value(score, "share")


def _one_line(text: str) -> str:
    return escape_controls(text).replace("\n", r"\n")


def _line(text: str) -> str:
    return f"<{_one_line(text)}>"


def _escape(text: str) -> str:
    return text if isinstance(text, _Html) else escape(escape_controls(text))


def _page(*parts: str) -> str:
    # The classes keep Jupyter from typesetting what stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _badge(status: str) -> _Html:
    style = f"background:{_COLOURS.get(status, '#656d76')};color:#fff;border-radius:4px"
    return _Html(f'<span style="{style};padding:1px 6px;white-space:nowrap">{status}</span>')


def _title(text: str, status: str | None = None) -> str:
    badge = f"{_badge(status)} " if status else ""
    return f'<p style="margin:8px 0 4px;font-weight:600">{badge}{_escape(text)}</p>'


def _text(text: str) -> str:
    return f'<p style="margin:4px 0">{_escape(text)}</p>'


def _table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    most: int = _ROWS_SHOWN,
    *,
    newest: bool = False,
) -> str:
    """Lay out the first `most` rows, or the `newest`. A heading with > aligns its column right."""
    if not rows:
        return ""
    styles = [
        "text-align:right;white-space:nowrap"
        if heading.startswith(">")
        else "text-align:left;white-space:pre-line;overflow-wrap:break-word;max-width:50em"
        for heading in headings
    ]

    def line(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(styles, map(_escape, cells), strict=True)
        return (
            f"""<tr>{"".join(f'<{tag} style="{_CELL};{s}">{c}</{tag}>' for s, c in pairs)}</tr>"""
        )

    head = line("th", (heading.removeprefix(">") for heading in headings))
    body = "".join(line("td", row) for row in (rows[-most:] if newest else rows[:most]))
    rest = f"The {'last' if newest else 'first'} {most} of {len(rows):,}. to_frame gives all."
    return (
        '<table style="border-collapse:collapse;table-layout:auto;margin:8px 0;color:inherit">'
        f"<thead>{head}</thead><tbody>{body}</tbody></table>{_text(rest) * (len(rows) > most)}"
    )
