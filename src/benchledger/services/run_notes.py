"""Words what a user should know of a run besides its score. This module loads no library."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from benchledger.domain.errors import excerpt, format_count
from benchledger.domain.responses import scorer_errors
from benchledger.domain.runs import DIED, Run

if TYPE_CHECKING:
    from benchledger.queries.answers import Answer
    from benchledger.services.runs import RunReport


def report_warnings(report: "RunReport", *, see: str, resume: str, budget: str) -> Iterator[str]:
    """Yield the doubts about a run's score, its errors, and how to go on with it.

    `see` and `resume` are how the user lists the results and resumes the run, with {} for its id.
    `budget` names the settings of a budget.
    """
    run = report.run
    yield from report.doubts
    yield from error_lines(report.answers)
    if run.filtered:
        yield (
            f"A content filter refused {format_count(run.filtered, 'answer')}, which the score "
            f"counts as wrong. See: {see.format(run.run)}"
        )
    if stop := report.stop:
        more = f" with a higher {budget}" if stop.reason == "budget" else ""
        yield f"{stop.message} To go on{more}: {resume.format(run.run)}"
    elif report.answers and run.errors and not (run.derived_from or run.imported):
        yield f"To try them again: {resume.format(run.run)}"


def run_remarks(run: Run) -> list[str]:
    """Return short notes on what is unusual about a run, such as "trial" or "3 errors"."""
    remarks = {
        "trial": run.trial,
        "partial": run.partial,
        "imported": run.imported,
        f"replaces {run.replaces}": run.replaces,
        f"rescored from {run.derived_from}": run.derived_from,
        f"stopped ({run.stop_reason})": run.status == "stopped",
        DIED if run.stop_reason == DIED else "running": run.status == "running",
        f"{run.repeats} repeats": run.repeats > 1,
        f"{run.reused} reused": run.reused,
        f"{run.pending} not {'scored' if run.imported else 'asked'}": run.pending,
        f"{run.errors} error{'s' * (run.errors != 1)}": run.errors,
        **dict.fromkeys(metric_error_notes(run), True),
        f"{run.truncated} cut off": run.truncated,
        f"{run.filtered} filtered": run.filtered,
        f"{run.unreadable} unreadable": run.unreadable,
    }
    return [remark for remark, applies in remarks.items() if applies]


def metric_error_notes(run: Run) -> list[str]:
    """Word the secondary scorers' errors. One failure may take several metrics with it."""
    by_count = defaultdict(list)
    for name, errors in run.metric_errors.items():
        by_count[errors].append(name)
    return [f"{format_count(n, 'error')} of {'/'.join(each)}" for n, each in by_count.items()]


def error_lines(answers: Sequence["Answer"]) -> list[str]:
    """Return a line for each kind of error, commonest first, with its count and an example.

    Lines for the failures of secondary scorers follow.
    """
    failed = [answer for answer in answers if answer.error_kind]
    examples = {answer.error_kind: answer for answer in reversed(failed)}
    return [
        f"{count} failed ({kind}), such as item {examples[kind].item}: "
        + (excerpt(examples[kind].error, 300) or "the source has no score for it.")
        for kind, count in Counter(answer.error_kind for answer in failed).most_common()
    ] + list(_metric_error_lines(answers))


def _metric_error_lines(answers: Sequence["Answer"]) -> Iterator[str]:
    failures = defaultdict(list)
    for answer in answers:
        for name, cause in scorer_errors(answer.details).items():
            failures[name].append((answer.item, cause))
    for name, failed in failures.items():
        item, cause = failed[0]
        yield f"{name} failed on {len(failed)}, such as item {item}: {excerpt(cause, 300)}"
