"""Promotes baselines, gates candidates against them, and compares two runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Decision, Policy
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.events import BaselinePromoted
from benchledger.domain.spending import BudgetLimit
from benchledger.gating.baselines import promote_by_reference
from benchledger.gating.preference_report import preference_details, preference_headline
from benchledger.gating.report import (
    CATEGORY_COLUMNS,
    FIGURE_COLUMNS,
    category_cells,
    check_lines,
    describe,
    figure_cells,
    headline,
    link_line,
    provenance,
    view_url,
)
from benchledger.services.outcomes import Notify, ignore
from benchledger.services.reports import ReportFiles
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader, Store

if TYPE_CHECKING:
    from benchledger.gating.compare import SideBySide
    from benchledger.gating.flips import Flip

__all__ = [
    "CATEGORY_COLUMNS",
    "FIGURE_COLUMNS",
    "Flip",
    "RunComparison",
    "SideBySide",
    "category_cells",
    "check_lines",
    "compare_runs",
    "describe",
    "figure_cells",
    "gate",
    "headline",
    "link_line",
    "preference_details",
    "preference_headline",
    "promote",
    "provenance",
    "view_url",
]


class RunComparison(NamedTuple):
    sides: "SideBySide"
    policy: Policy
    """The policy that gates the candidate's benchmark."""


def promote(
    store: Store,
    references: Sequence[str],
    *,
    last: int | None = None,
    name: str | None = None,
    force: bool = False,
    notify: Notify = ignore,
) -> list[BaselinePromoted]:
    """Make the runs, pooled, the baselines of their benchmarks, and say what a baseline lacks.

    `last` pools so many runs that end with each one. `name` is the model name that they are the
    baseline of, if not their own. A partial run is refused without `force`.
    """
    promotions = promote_by_reference(store, references, last=last, name=name, force=force)
    for run in (find_run(store, run) for each in promotions for run in each.runs):
        if run.errors:
            retry = "" if run.imported else f" To try them again: benchledger resume {run.run}"
            lack = (
                f"Run {run.run} has {format_count(run.errors, 'error')}. Errors give no baseline."
            )
            notify(lack + retry, "info")
    for size in (len(each.runs) for each in promotions):
        if size < (last or 0):
            notify(f"Only {size} complete runs in a row were served and framed alike.", "info")
    return promotions


def gate(
    project: Project,
    store: Store,
    candidates: Sequence[str],
    baselines: Sequence[str] = (),
    *,
    rules: Mapping[str, Any] | None = None,
    override: str | None = None,
    files: ReportFiles | None = None,
    asks_judge: bool = True,
    cap: BudgetLimit | None = None,
    notify: Notify = ignore,
) -> Decision:
    """Decide on the candidates as one release, record the decision, and write it to `files`.

    `rules` that are not None replace those of the project file. With `asks_judge`, a policy's
    judge is first asked for the choices that are missing, within `cap`.
    """
    from benchledger.gating.gate import gate as decide
    from benchledger.gating.gate import require_reason
    from benchledger.gating.policy import has_judge

    if not candidates:
        raise InputError("Name at least one run to gate.")
    if asks_judge and has_judge(project, rules):
        from benchledger.services.judging import ask_judges

        require_reason(override)
        ask_judges(project, store, candidates, baselines, rules=rules, cap=cap, notify=notify)
    decision = decide(store, project, candidates, baselines, rules=rules, override=override)
    if files:
        files.write(project, store, decision)
    return decision


def compare_runs(
    project: Project, source: Reader, baseline: str, candidate: str, metric: str | None = None
) -> RunComparison:
    """Set two runs side by side under the candidate's policy. Nothing is recorded.

    With `metric`, the lost and gained items are those of that metric or measure.
    """
    from benchledger.gating.compare import compare
    from benchledger.gating.policy import policy_for

    old, new = find_run(source, baseline), find_run(source, candidate)
    policy = policy_for(source, project, new.benchmark, {})
    return RunComparison(compare(source, project, old, new, policy, metric), policy)
