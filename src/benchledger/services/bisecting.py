"""Finds the commit, or the edit of a prompt, that caused a drop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchledger.bisecting.commits import bisect_commits
from benchledger.bisecting.prompts import bisect_prompt
from benchledger.bisecting.task import BisectionTask
from benchledger.config.project import Project
from benchledger.domain.bisections import Bisection
from benchledger.domain.errors import InputError
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import drop_none
from benchledger.llm.budget import require_prices
from benchledger.services.outcomes import Notify, Outcome, ignore
from benchledger.services.runs import RunRequest, load_jobs
from benchledger.stats.bisection import DEFAULT_CONFIDENCE, DEFAULT_MAX_CALLS

_HIGHEST_CONFIDENCE = 0.999


def bisect(
    project: Project,
    benchmark: str,
    model: str,
    *,
    good: str | None = None,
    bad: str | None = None,
    prompt: bool = False,
    confidence: float | None = None,
    max_calls: int | None = None,
    night: str | None = None,
    night_cap: BudgetLimit | None = None,
    benchmark_settings: Mapping[str, Any] | None = None,
    model_settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    notify: Notify = ignore,
) -> Bisection:
    """Search the commits from `good` to `bad`, or with `prompt` the edits since the baseline.

    `good` is by default the baseline's commit, and `bad` is HEAD. The settings and options are
    those of a run, but a budget among them covers the whole bisection. With `night`, all spending
    counts against `night_cap`. Work that a budget or Ctrl-C ends is `undecided`, and the same call
    goes on with it.
    """
    confidence = DEFAULT_CONFIDENCE if confidence is None else confidence
    if not 0.5 < confidence <= _HIGHEST_CONFIDENCE:
        raise InputError(
            f"--confidence is a probability above 0.5 and at most {_HIGHEST_CONFIDENCE}."
        )
    if max_calls is not None and max_calls < 1:
        raise InputError("--max-calls must be at least 1.")
    if prompt and (good is not None or bad is not None):
        raise InputError(
            "--prompt compares the baseline's prompt with today's, so it takes no --good or --bad."
        )
    given = drop_none(options)
    own = {"trial": True, "reuse": False, "stop_early": False, "night": night}
    request = RunRequest(
        benchmark, [model], benchmark_settings or {}, model_settings or {}, given | own
    )
    [job] = load_jobs(project, request)
    if not job.benchmark.scorer.gives_score:
        raise InputError(
            f"bisect follows the items whose score fell, and {job.benchmark.name} has no score. "
            "Give it a scorer, such as a judge with a rubric."
        )
    if night_cap:
        require_prices(night_cap, job.models)
    task = BisectionTask(
        project=project,
        job=replace(job, night_cap=night_cap),
        reference=benchmark,
        benchmark_settings=request.benchmark_settings,
        good=good,
        bad=bad,
        confidence=confidence,
        max_calls=max_calls or DEFAULT_MAX_CALLS,
        budget=BudgetLimit(
            **job.options.model_dump(include=given.keys() & BudgetLimit.model_fields)
        ),
        notify=notify,
    )
    return bisect_prompt(task) if prompt else bisect_commits(task)


def outcome_of(found: Bisection) -> Outcome:
    """A bisection that has an answer is done, whatever the answer is. It gates nothing."""
    return "inconclusive" if found.outcome == "undecided" else "done"
