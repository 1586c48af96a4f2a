"""Estimates a job's calls, tokens and cost, without calling the model or writing anything."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from json import dumps, loads
from math import ceil
from statistics import fmean
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import MissingLedgerError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, total
from benchledger.domain.runs import RunHeader
from benchledger.domain.values import FrozenModel
from benchledger.llm.base import Model
from benchledger.llm.budget import output_limit, request_bytes
from benchledger.running.executor import Sample
from benchledger.running.job import Job, ScoringJob
from benchledger.running.response_cache import ResponseCache
from benchledger.scoring.extraction import EXTRACTOR, extractor_prompt
from benchledger.scoring.item_rules import environment_of
from benchledger.scoring.judge.case import shown_steps, shown_task
from benchledger.scoring.judge.pairwise import PairwiseJudge
from benchledger.scoring.judge.prompt import judge_prompt, shown_answer
from benchledger.scoring.registry import rubric_of
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts

_BYTES_PER_TOKEN = 4
_USUAL_ANSWER_TOKENS = 256
_USUAL_VERDICT_TOKENS = 120
_USUAL_STEPS = 6
_USUAL_STEP_TOKENS = 64
_USUAL_RESULT_TOKENS = 100


class _ItemUsage(NamedTuple):
    """The mean tokens and steps of one item, from a past run or assumed. Tokens cover all steps."""

    run: str | None
    tokens_in: float | None
    tokens_out: float
    steps: float = 1


class Estimate(FrozenModel):
    """A job's expected usage. The attributes are the keys of `benchledger run --dry-run --json`."""

    benchmark: str
    benchmark_version: str
    model: str
    model_version: str
    items: int
    calls: int
    """For episodes, this counts every step that they are expected to take."""
    reused: int
    input_tokens: int
    output_tokens: int
    judge_calls: int
    """If every judge is asked once about every answer, and an extractor about as many as were
    unreadable in the last run, or else about all. The judge of a gate's preference is asked twice.
    The tokens are the model's alone."""
    judge_cost_usd: float | None
    cost_usd: float | None
    """Includes the judges' cost. None when a price is unknown."""
    max_cost_usd: float | None
    """If every answer took all of `max_tokens`. None without that limit, with a judge or a paid
    scorer, or in episodes, where nothing limits the length of a tool's result."""
    based_on: str | None
    """The run whose token counts were used."""


def estimate(project: Project, job: Job, chooser: PairwiseJudge | None = None) -> Estimate:
    """Estimate the job from the model's last run on the benchmark, or else from typical sizes.

    `chooser` is the gate's judge, which is taken to see every answer in both orders.
    """
    all_samples = [
        Sample(item, n) for n in range(job.options.repeats) for item in job.benchmark.items
    ]
    samples, past, unreadable = all_samples, None, 1.0
    reported = None
    judges, extractors = _judges_and_extractors(job)
    with suppress(MissingLedgerError), project.open(create=False) as store:
        past = _past_usage(store, job)
        if job.model.spec.reports_cost:
            reported = _past_cost(store, job)
        if extractors:
            unreadable = _past_unreadable_share(store, job)
        if job.options.reuse:
            offered = ResponseCache(store, job, before=None).attach_answers(all_samples)
            samples = [sample for sample in offered if not sample.reused_from]
    answers, price, limit = len(samples), job.model.price, output_limit(job.model.spec)
    size = sum(request_bytes(job.requests[sample.item.id]) for sample in samples)
    run, tokens_in, tokens_out, steps = past or _default_usage(job)
    if environment := environment_of(job.scorer):
        steps = min(steps, environment.max_steps)
        size += answers * len(dumps(environment.class_tools, default=str).encode())
    tokens_out = min(tokens_out, limit * steps) if limit else tokens_out
    # Each step is sent the opening again, and all that the earlier steps added to it.
    history = (tokens_out / steps + _USUAL_RESULT_TOKENS) * steps * (steps - 1) / 2
    guessed = size / _BYTES_PER_TOKEN * steps + history * answers
    input_tokens = round(guessed if tokens_in is None else tokens_in * answers)
    output_tokens, calls = round(tokens_out * answers), round(steps * answers)
    items, rubric = job.benchmark.items, rubric_of(job.scorer.spec)
    judging = (judge_prompt(item, "", rubric) for item in items)
    extracting = (extractor_prompt(item, "") for item in items)
    choosers = [chooser.member.model] if chooser else []
    choosing = (chooser.prompt(item, shown_task(item), "", "") for item in items) if chooser else ()
    judge_cost = total(
        [
            _grading_cost(choosers, choosing, 2 * tokens_out / steps, 2 * job.options.repeats),
            _grading_cost(judges, judging, tokens_out / steps, job.options.repeats),
            _grading_cost(
                extractors, extracting, tokens_out / steps, job.options.repeats * unreadable
            ),
        ]
    )
    cost = price.of(input_tokens, output_tokens) if price else None
    if reported is not None:
        cost = reported * answers
    max_cost = price.of(max(size, input_tokens), limit * calls) if price and limit else None
    calls_per_answer = len(judges) + 2 * len(choosers) + len(extractors) * unreadable
    is_unbounded = job.scorer.judges or chooser or job.scorer.is_paid or environment
    return Estimate(
        benchmark=job.benchmark.name,
        benchmark_version=job.benchmark.version,
        model=job.model.spec.name,
        model_version=job.model.version.hash(),
        items=len(job.benchmark.items),
        calls=calls,
        reused=len(all_samples) - answers,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        judge_calls=ceil(len(all_samples) * calls_per_answer - 1e-9),
        judge_cost_usd=judge_cost,
        cost_usd=None if cost is None or judge_cost is None else cost + judge_cost,
        max_cost_usd=None if is_unbounded else max_cost,
        based_on=run,
    )


class ScoringEstimate(FrozenModel):
    """What scoring one run's stored answers would take, as `import --dry-run --json` lists it."""

    benchmark: str
    model: str
    time: datetime
    items: int
    pending: int
    """The answers that have no score yet."""
    judge_calls: int
    """If every judge and extractor is asked once about each of those."""
    judge_tokens: int
    judge_cost_usd: float | None
    """None when a price is unknown."""


def estimate_scoring(
    job: ScoringJob, header: RunHeader, answers: Sequence[tuple[Item, Response]]
) -> ScoringEstimate:
    """Estimate the judges' work on `answers`, which are those of the run that lack a score."""
    models, rubric = [model for model, _ in job.scorer.judges], rubric_of(job.scorer.spec)
    prompts = (
        judge_prompt(item, shown_answer(response), rubric)
        + shown_steps(response)
        + (response.passages_json() or "")
        for item, response in (answers if models else ())
    )
    tokens_in = sum(len(prompt.encode()) for prompt in prompts) // _BYTES_PER_TOKEN
    tokens_out = _USUAL_VERDICT_TOKENS * len(answers)
    return ScoringEstimate(
        benchmark=header.benchmark,
        model=header.model,
        time=header.time,
        items=len(job.benchmark.items),
        pending=len(answers),
        judge_calls=len(models) * len(answers),
        judge_tokens=len(models) * (tokens_in + tokens_out),
        judge_cost_usd=total(
            [m.price.of(tokens_in, tokens_out) if m.price else None for m in models]
        ),
    )


def _default_usage(job: Job) -> _ItemUsage:
    if environment := environment_of(job.scorer):
        steps = min(_USUAL_STEPS, environment.max_steps)
        return _ItemUsage(None, None, _USUAL_STEP_TOKENS * steps, steps)
    return _ItemUsage(None, None, _USUAL_ANSWER_TOKENS)


def _judges_and_extractors(job: Job) -> tuple[list[Model], list[Model]]:
    judges = [model for model, _ in job.scorer.without_extractors().judges]
    return judges, [model for model, _ in job.scorer.judges if model not in judges]


def _grading_cost(
    models: Sequence[Model], prompts: Iterable[str], answer_tokens: float, times: float
) -> float | None:
    """Estimate the cost of sending each model each prompt `times` times, with an answer in it.

    Reused answers are graded too. None if a price is unknown.
    """
    prices = [model.price for model in models]
    if not prices or None in prices:
        return None if prices else 0.0
    sizes = [len(prompt.encode()) for prompt in prompts]
    tokens_in = round(sum(sizes) / _BYTES_PER_TOKEN + answer_tokens * len(sizes))
    tokens_out = _USUAL_VERDICT_TOKENS * len(sizes)
    return times * sum(price.of(tokens_in, tokens_out) for price in prices if price)


def _past_unreadable_share(source: Reader, job: Job) -> float:
    """Read the share of answers that the rule alone could not read in the model's last run.

    Without such a run, or if the extractor is on another than the primary scorer, it is 1.
    """
    spec, runs = job.benchmark.scorer, list_runs(source, job.benchmark.name, job.model.spec.name)
    last = next((run for run in reversed(runs) if run.scored and not run.imported), None)
    if last is None or any(other.extractor for other in spec.others.values()):
        return 1
    results = read_results(source, last.run)
    details = read_texts(source, (result.details for result in results))
    asked = {digest for digest, text in details.items() if EXTRACTOR in loads(text)}
    return sum(result.unreadable or result.details in asked for result in results) / last.scored


def _past_cost(source: Reader, job: Job) -> float | None:
    """Read the mean cost of an answer in the model's last run that has costs."""
    for run in reversed(list_runs(source, job.benchmark.name, job.model.spec.name)):
        results = [] if run.imported else read_results(source, run.run)
        if costs := [each.cost_usd for each in results if each.cost_usd is not None]:
            return fmean(costs)
    return None


def _past_usage(source: Reader, job: Job) -> _ItemUsage | None:
    """Read the mean usage per item from the model's last run that has token counts.

    Another model version may have a prompt of another length, so its input is not used.
    """
    for run in reversed(list_runs(source, job.benchmark.name, job.model.spec.name)):
        results = [] if run.imported else read_results(source, run.run)
        tokens_in = [result.input_tokens for result in results if result.input_tokens is not None]
        tokens_out = [
            result.output_tokens for result in results if result.output_tokens is not None
        ]
        episodes = environment_of(job.scorer) is not None
        if tokens_in and tokens_out and (run.steps or not episodes):
            same = run.model_version == job.model.version.hash()
            steps = run.steps if episodes and run.steps else 1
            return _ItemUsage(run.run, fmean(tokens_in) if same else None, fmean(tokens_out), steps)
    return None
