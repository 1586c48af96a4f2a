"""Prints an audit and its predictions."""

from collections.abc import Sequence

from benchledger.cli.output import (
    STYLES,
    excerpt,
    format_interval,
    format_time,
    percent,
    plain,
    print_table,
    say,
)
from benchledger.domain.audits import Audit, Check, FailedItem, GradedPrediction, ItemSummary
from benchledger.domain.errors import format_list
from benchledger.domain.hashing import short

_STATUS_ORDER = ("fail", "warn", "pass", "skipped")
_RESULTS_SHOWN = 5
_FAILURES_SHOWN, _LONGEST_ANSWER = 10, 200


def print_predictions(predictions: Sequence[GradedPrediction]) -> None:
    print_table(
        ["model", "predicted (UTC)", ">expected", ">score", "grade", "rank"],
        (
            [
                each.model + (" (held out)" if each.held_out else ""),
                format_time(each.time),
                format_interval((each.low, each.high)),
                percent(each.score),
                _format_grade(each),
                _format_rank(each),
            ]
            for each in predictions
        ),
    )


def _format_grade(prediction: GradedPrediction) -> str:
    if prediction.preceded_by:
        return f"late: run {prediction.preceded_by} came first"
    return prediction.status + (" (imported result)" if prediction.imported else "")


def _format_rank(prediction: GradedPrediction) -> str:
    if prediction.rank is None:
        return "-"
    actual = f", is {prediction.actual_rank}" if prediction.actual_rank else ""
    return f"{prediction.rank_status}: expected {prediction.rank}{actual}"


def print_audit(audit: Audit) -> None:
    verdict, style = ("PASSED", "pass") if audit.passed else ("FAILED", "fail")
    unmeasured = [check.name for check in audit.unmeasured]
    style = "warn" if audit.passed and unmeasured else style
    say(f"AUDIT {verdict}  {audit.benchmark}@{short(audit.benchmark_version)}", STYLES[style])
    if unmeasured:
        say(f"Not measured, for lack of data: {', '.join(unmeasured)}.")
    say()
    print_table(
        ["check", "status", "finding"],
        (
            [check.name, plain(check.status, STYLES.get(check.status, "dim")), check.detail]
            for check in sorted(audit.checks, key=lambda check: _STATUS_ORDER.index(check.status))
        ),
    )
    for check in audit.checks:
        _print_results_at_fault(check)
    _print_item_analysis(audit.item_analysis, ranks=audit.purpose == "rank")
    say(f"\n{audit.state_of_references}")
    _print_suspects(audit)
    _print_failures(audit.item_analysis.failures)
    for corrected in audit.corrected:
        say(f"\n{corrected.with_its_run}")
    if audit.predictions:
        say()
        print_predictions(audit.predictions)
    if len(audit.history) > 1 or any(each.reason for each in audit.history):
        say()
        print_table(
            [
                "version",
                "registered (UTC)",
                ">items",
                ">models",
                ">strongest",
                ">weakest",
                "reason",
            ],
            (
                [
                    short(each.version),
                    format_time(each.time),
                    str(each.items),
                    str(each.models),
                    percent(each.strongest),
                    percent(each.weakest),
                    excerpt(each.reason),
                ]
                for each in audit.history
            ),
        )


def _print_results_at_fault(check: Check) -> None:
    """List the first results (run, model, item and repeat) that made a check fail or warn."""
    keys = ("run", "model", "item", "repeat")
    rows = [row for row in check.evidence if row.keys() >= set(keys)]
    if check.status not in ("fail", "warn") or not rows:
        return
    say(f"\nResults at fault in {check.name}:")
    print_table(list(keys), ([str(row[key]) for key in keys] for row in rows[:_RESULTS_SHOWN]))
    if more := len(rows[_RESULTS_SHOWN:]):
        say(f"--json lists {more} more.", "dim")


def _print_item_analysis(found: ItemSummary, *, ranks: bool) -> None:
    if found.skipped:
        say(f"\nItem analysis skipped. {found.skipped}", "dim")
    elif ranks and found.reliability_interval:
        low, high = found.reliability_interval
        figure = f"{found.reliability:.2f} (95% interval {low:.2f} to {high:.2f})"
        say(f"\nOver {found.models} models, reliability is {figure}.")
    elif ranks:
        say(f"\nThe items do not tell the {found.models} models apart.")
    for kind, ids in (
        ("saturated (every model gets full marks)", found.saturated if ranks else ()),
        ("flaky (a model's repeats disagree)", found.flaky),
    ):
        if ids:
            say(f"{len(ids)} {kind}: {format_list(ids, most=5)}")


def _print_suspects(audit: Audit) -> None:
    found = audit.item_analysis
    if not audit.suspects:
        return
    say(f"\nCheck these references, suspect from the models' {found.suspects_from}:")
    print_table(
        ["item", ">chance", "reason"],
        ([each.item, f"{min(each.chance, 0.99):.0%}", each.reason] for each in found.suspicions),
    )
    if more := len(audit.suspects) - len(found.suspicions):
        say(f"--json lists {more} more.", "dim")


def _print_failures(failures: Sequence[FailedItem]) -> None:
    if not failures:
        return
    say("\nItems that every model fails:")
    rows = []
    for each in failures[:_FAILURES_SHOWN]:
        said = [("(reference)", " | ".join(each.reference))] if each.reference else []
        said += each.answers.items() or [("", "No answer is stored.")]
        rows += [
            ["" if n else each.item, who, excerpt(text, _LONGEST_ANSWER)]
            for n, (who, text) in enumerate(said)
        ]
    print_table(["item", "model", "answer"], rows)
    if more := len(failures[_FAILURES_SHOWN:]):
        say(f"--json lists {more} more.", "dim")
