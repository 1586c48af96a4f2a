"""Checks the preconditions of the gate's tests. If one fails, the tests' results do not count."""

from collections.abc import Iterator
from shlex import quote
from typing import NamedTuple

from benchledger.domain.errors import format_list
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.coverage import error_findings, left_out_scores
from benchledger.gating.rules.outcome import GateFinding
from benchledger.gating.rules.samples import small_sample_findings
from benchledger.llm.prompts import template_variables

_ONE_IS_A_SAMPLE = "A sample of traffic is compared without pairs only with other such samples."


class FailedPreconditions(NamedTuple):
    """The preconditions that failed, grouped by the check that reports them."""

    score: list[GateFinding]
    coverage: list[GateFinding]
    run_is_sound: bool
    """Whether the candidate's own score can be trusted, even if it cannot be compared."""

    @property
    def is_empty(self) -> bool:
        return not (self.score or self.coverage)


def check_preconditions(case: GateInput) -> FailedPreconditions:
    gaps, quality = list(_gaps_in_the_run(case)), list(_failed_audit(case))
    baseline_problems = list(_baseline_problems(case))
    too_many_errors = any(each.code == "errors" for each in gaps)  # They leave few shared items.
    few = list(_few_shared_items(case)) if case.baseline and not too_many_errors else []
    return FailedPreconditions(
        quality + baseline_problems, gaps + few, run_is_sound=not (gaps or quality)
    )


def can_be_compared(case: GateInput) -> bool:
    """Whether the tests will count once the run has ended, unless it has too many errors."""
    return not any((*_failed_audit(case), *_baseline_problems(case), *_few_shared_items(case)))


def incomplete_finding(case: GateInput) -> GateFinding:
    """Return the finding that the candidate lacks some results, with how to get them."""
    run = case.candidate
    if run.derived_from and run.status == "complete":
        message = f"The original run has no answer for {run.pending} of these results."
        return GateFinding("incomplete", f"{message} Run the model on {case.version_name}.")
    unfinished = "not finished, since its process died" if case.has_died else "not finished"
    state = f"stopped ({run.stop_reason})" if run.status == "stopped" else unfinished
    return GateFinding(
        "incomplete",
        f"The run is {state}, with {run.pending} results still to come. To go on: "
        f"benchledger resume {run.run}",
    )


def _gaps_in_the_run(case: GateInput) -> Iterator[GateFinding]:
    run = case.candidate
    if (run.status != "complete" or run.pending) and not case.stopped_early:
        yield incomplete_finding(case)
    if run.error_rate > case.rules.max_error_rate:
        yield from error_findings(case)
    elif run.sampled and not (case.pairs or run.pending):
        yield from small_sample_findings("The run", [o for o in case.after.values() if o.scores])


def _failed_audit(case: GateInput) -> Iterator[GateFinding]:
    if case.audit and not case.audit.passed:
        failed = format_list(check.name for check in case.audit.checks if check.status == "fail")
        strictly = (
            " It was audited with --strict; an audit without may pass." if case.audit.strict else ""
        )
        again = (
            " That was under an earlier revision of its scorer. To check it again: benchledger "
            f"audit {quote(case.candidate.benchmark)}"
        ) * (case.audit.benchmark_version != case.candidate.benchmark_version)
        yield GateFinding(
            "quality", f"The benchmark failed its quality checks: {failed}.{strictly}{again}"
        )


def _baseline_problems(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if the baseline is missing, is the candidate itself, or is not comparable."""
    run = case.candidate
    if not case.baseline:
        force = " --force" if run.partial else ""
        yield GateFinding(
            "no_baseline",
            f"There is no baseline. To make this run it: benchledger promote {run.run}{force}",
        )
    elif case.baseline[-1].original == run.original:
        yield GateFinding(
            "own_baseline",
            "This run is its own baseline, so nothing was put to the test. Make a new run, and "
            "give a trial or a partial run by its id.",
        )
    elif case.overlaps:
        yield GateFinding(
            "own_baseline",
            "The baseline is an earlier import of the same day, so its answers are this run's own. "
            "Promote an earlier day.",
        )
    if "prompt" in case.incomparable.values():
        yield GateFinding(
            "prompt_changed",
            "The benchmark's prompt or environment differs from the baseline's, so the scores "
            f"measure different things. {_how_to_gate_a_template(case)}{case.how_to_rebase}",
        )
    if case.unpaired and case.incomparable:
        yield GateFinding(
            "scorer_changed",
            f"The baseline ({format_list(case.incomparable)}) has another scorer or judge, so the "
            f"two samples measure different things. {case.how_to_rebase}",
        )
        return
    for old in case.baseline:
        if case.unpaired and old.status != "complete":
            message = f"The baseline {old.run} is not finished, so it may not be a fair sample."
            yield GateFinding("incomplete", message)
        elif case.incomparable.get(old.run) == "scorer" and (
            old.imported or _shares_requests(case)
        ):
            bridge = f"To bridge it: benchledger rescore {old.run} --to {case.version_name}"
            yield GateFinding(
                "scorer_changed",
                f"The baseline {old.run} has another scorer or judge, and its answers cannot be "
                f"scored anew for free. {case.how_to_rebase if old.imported else bridge}",
            )


def _how_to_gate_a_template(case: GateInput) -> str:
    """Return advice to lead with, since a new baseline would accept an edit without a test."""
    if case.edited_prompt is None:
        return ""
    columns = ", ".join(sorted(template_variables(case.edited_prompt)))
    variables = f", and give the benchmark `variables: [{columns}]`" if columns else ""
    return (
        "If that template is part of your application, make it the model's, so that its edits are "
        f"gated: move `prompt` from the benchmark to the model{variables}. Promote a run with the "
        "old text, and then gate the edit. If it is only how the benchmark asks, a new baseline "
        "accepts it untested. "
    )


def _shares_requests(case: GateInput) -> bool:
    """Whether any answer of the baseline is to a question that the candidate is asked too."""
    requests = {old.entry.request for old in case.before.values()}
    return any(new.entry.request in requests for new in case.after.values())


def _few_shared_items(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if under half of the baseline's items have a fresh score to compare with."""
    if case.unpaired:
        if not case.incomparable:
            yield from small_sample_findings("The baseline", case.sides[0])
        return
    run, shared = case.candidate, len(case.pairs)
    if run.status != "complete":  # Items that it has yet to ask still count as shared.
        shared = sum(bool(old.scores) for key, old in case.before.items() if key in case.after)
    if 2 * shared >= len(case.before):
        return
    if run.reused:
        yield GateFinding(
            "reused_answers",
            f"{run.reused} answers were reused, and show nothing of the model as it is now. Run it "
            "without --reuse, or without the cache of the tool that made it.",
        )
    else:
        sentences = (
            f"Only {shared} of the baseline's {len(case.before)} items have a score in both.",
            *[_ONE_IS_A_SAMPLE] * (len({each.sampled for each in (run, *case.baseline)}) > 1),
            *([] if case.incomparable or case.rereading else left_out_scores(case)),
            "Run the whole benchmark." if run.partial else case.how_to_rebase,
        )
        yield GateFinding("few_shared_items", " ".join(sentences))
