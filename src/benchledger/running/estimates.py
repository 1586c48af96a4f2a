"""What a job would take, worked out without calling the model or writing anything."""

from contextlib import suppress
from json import dumps
from statistics import fmean
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import MissingLedgerError
from benchledger.domain.values import FrozenModel
from benchledger.llm.budget import output_limit, request_bytes
from benchledger.running.executor import Sample
from benchledger.running.job import Job
from benchledger.running.response_cache import ResponseCache
from benchledger.scoring.item_rules import environment_of
from benchledger.scoring.judge.prompt import judge_prompt
from benchledger.scoring.registry import rubric_of
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader

_BYTES_PER_TOKEN = 4
_USUAL_ANSWER_TOKENS = 256
_USUAL_VERDICT_TOKENS = 120
_USUAL_STEPS = 6
_USUAL_STEP_TOKENS = 64
_USUAL_RESULT_TOKENS = 100


class _Precedent(NamedTuple):
    """Means for one item, over all the steps of an episode."""

    run: str | None
    asked: float | None
    said: float
    steps: float = 1


class Estimate(FrozenModel):
    """The attributes are the keys of `benchledger run --dry-run --json`."""

    benchmark: str
    benchmark_version: str
    model: str
    model_version: str
    items: int
    calls: int
    """Of episodes, the steps that they are expected to take."""
    reused: int
    input_tokens: int
    output_tokens: int
    judge_calls: int
    """If every judge is asked once about every answer. The tokens are the model's alone."""
    judge_cost_usd: float | None
    cost_usd: float | None
    """With the judges'. None when a price is unknown."""
    max_cost_usd: float | None
    """If every answer took all of `max_tokens`. None without that limit, with a judge, or in
    episodes, where nothing limits the length of a tool's result."""
    based_on: str | None
    """The run whose token counts were used."""


def estimate(project: Project, job: Job) -> Estimate:
    every = [Sample(item, n) for n in range(job.options.repeats) for item in job.benchmark.items]
    slots, precedent = every, None
    with suppress(MissingLedgerError), project.open(create=False) as store:
        precedent = _precedent(store, job)
        if job.options.reuse:
            offered = ResponseCache(store, job, before=None).offer(every)
            slots = [slot for slot in offered if not slot.reused_from]
    answers, price, limit = len(slots), job.model.price, output_limit(job.model.spec)
    size = sum(request_bytes(job.requests[slot.item.id]) for slot in slots)
    run, asked, said, steps = precedent or _guess(job)
    if environment := environment_of(job.scorer):
        steps = min(steps, environment.max_steps)
        size += answers * len(dumps(environment.usual_tools, default=str).encode())
    said = min(said, limit * steps) if limit else said
    # Each step is sent the opening again, and all that the earlier steps added to it.
    history = (said / steps + _USUAL_RESULT_TOKENS) * steps * (steps - 1) / 2
    guessed = size / _BYTES_PER_TOKEN * steps + history * answers
    input_tokens = round(guessed if asked is None else asked * answers)
    output_tokens, calls = round(said * answers), round(steps * answers)
    judging = _judging_cost(job, said / steps)
    cost = price.of(input_tokens, output_tokens) if price else None
    most = price.of(max(size, input_tokens), limit * calls) if price and limit else None
    return Estimate(
        benchmark=job.benchmark.name,
        benchmark_version=job.benchmark.version,
        model=job.model.spec.name,
        model_version=job.model.version.hash(),
        items=len(job.benchmark.items),
        calls=calls,
        reused=len(every) - answers,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        judge_calls=len(every) * len(job.scorer.judges),
        judge_cost_usd=judging,
        cost_usd=None if cost is None or judging is None else cost + judging,
        max_cost_usd=None if job.scorer.judges or environment else most,
        based_on=run,
    )


def _guess(job: Job) -> _Precedent:
    if environment := environment_of(job.scorer):
        steps = min(_USUAL_STEPS, environment.max_steps)
        return _Precedent(None, None, _USUAL_STEP_TOKENS * steps, steps)
    return _Precedent(None, None, _USUAL_ANSWER_TOKENS)


def _judging_cost(job: Job, answer_tokens: float) -> float | None:
    """Reused answers are judged too."""
    prices = [judge.price for judge, _ in job.scorer.judges]
    if not prices or None in prices:
        return None if prices else 0.0
    items, rubric = job.benchmark.items, rubric_of(job.scorer.spec)
    size = sum(len(judge_prompt(item, "", rubric).encode()) for item in items)
    asked = round(size / _BYTES_PER_TOKEN + answer_tokens * len(items))
    said = _USUAL_VERDICT_TOKENS * len(items)
    return job.options.repeats * sum(price.of(asked, said) for price in prices if price)


def _precedent(source: Reader, job: Job) -> _Precedent | None:
    """The model's last run with token counts, and its mean input and output.

    Another model version may have a prompt of another length, so its input does not count.
    """
    for run in reversed(list_runs(source, job.benchmark.name, job.model.spec.name)):
        results = [] if run.imported else read_results(source, run.run)
        asked = [result.input_tokens for result in results if result.input_tokens is not None]
        said = [result.output_tokens for result in results if result.output_tokens is not None]
        episodes = environment_of(job.scorer) is not None
        if asked and said and (run.steps or not episodes):
            same = run.model_version == job.model.version.hash()
            steps = run.steps if episodes and run.steps else 1
            return _Precedent(run.run, fmean(asked) if same else None, fmean(said), steps)
    return None
