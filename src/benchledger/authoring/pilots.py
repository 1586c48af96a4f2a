"""Records the designer's score predictions for a draft, runs models on it, and audits it."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from benchledger.authoring.citations import is_closed_book, with_passage
from benchledger.authoring.context import AuthoringContext, Phase, no_reply_reason
from benchledger.authoring.designer import examples
from benchledger.authoring.drafts import (
    assemble_draft,
    measure_standing,
    read_piloted_drafts,
)
from benchledger.domain.audits import Prediction
from benchledger.domain.benchmarks import Benchmark, draft_name
from benchledger.domain.events import AUTHORING_TAG, RoundPiloted
from benchledger.domain.models import CALLABLE
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel, Interval, Text
from benchledger.llm.base import Deadline, Model, StopReason, StopRequested
from benchledger.quality.audit import audit_benchmark
from benchledger.quality.predictions import grade_predictions, record_predictions
from benchledger.running.job import RunArguments, prepare
from benchledger.running.runner import INTERRUPTED, run_job
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.runs import runs_of_night
from benchledger.storage.store import Batch

_HELD_OUT_REPEATS = 2
"""The score to be believed is also checked for repeatability. A pilot answers once."""
_MOST_ERRORS = 0.1
_EXAMPLES, _EXAMPLE_LENGTH = 5, 400


class _Postponed(Deadline):
    """Allows no call, so that an audit skips the checks that cost money, and says why."""

    def seconds_left(self) -> float:
        raise StopRequested(StopReason("time", "Only a draft that may be frozen pays for this."))


class _Range(FrozenModel):
    model: Text
    low: float = Field(ge=0, le=1)
    high: float = Field(ge=0, le=1)


class _Forecast(FrozenModel):
    predictions: tuple[_Range, ...] = Field(max_length=100)

    def of(self, names: Sequence[str]) -> list[Interval]:
        ranges = {p.model: (min(p.low, p.high), max(p.low, p.high)) for p in self.predictions}
        for name in (name for name in names if name not in ranges):
            raise ValueError(f"it has no prediction for {name}")
        return [ranges[name] for name in names]


def predict(
    context: AuthoringContext, benchmark: Benchmark, models: Sequence[Model], phase: Phase
) -> None:
    """Records the designer's predicted score range for each model that has none yet.

    If the designer gives no usable reply, the difficulty target, if any, is the prediction.
    """
    known = {
        each.model for each in grade_predictions(context.store, benchmark.name, benchmark.version)
    }
    models = [model for model in models if model.spec.name not in known]
    if not (names := [model.spec.name for model in models]):
        return
    listed = "\n".join(f"- {model.spec.name} ({model.spec.id})" for model in models)
    try:
        ranges = context.ask(
            ["designer"],
            phase,
            lambda session: session.ask(
                "designer",
                _Forecast,
                {"questions": examples(benchmark.items, _EXAMPLES, _EXAMPLE_LENGTH)},
                brief=f"Capability: {context.spec.capability}\nModels:\n{listed}",
                prompt="predictor",
                check=lambda forecast: forecast.of(names),
            ),
        ).of(names)
    except NoReplyError as error:
        no_reply_reason(error)
        if not (target := context.spec.target):
            return
        ranges = [(target.low, target.high)] * len(names)
    unseen = phase == "ending" and context.resolved.is_held_out_unseen
    predictions = [
        Prediction(model=name, low=low, high=high, held_out=unseen)
        for name, (low, high) in zip(names, ranges, strict=True)
    ]
    record_predictions(context.store, benchmark, predictions)


def pilot(context: AuthoringContext, number: int) -> None:
    """Runs the pilot models on the current draft, audits it and records the round as piloted.

    It does nothing if there is no draft, or if this round has already piloted the same one.
    """
    draft, done = assemble_draft(context), context.state.pilots.get(number)
    if draft is None or (done and done.version == draft.version):
        return
    shown, earlier = as_answered(draft), read_piloted_drafts(context)
    known = {item.id for each in earlier for item in each.draft.items}
    # Once the pilots have met some of the items, a prediction would only be graded as late.
    if not (is_repeat := any(item.id in known for item in draft.items)):
        predict(context, shown, context.resolved.pilots, "piloting")
    runs = [
        _ensure_run(context, shown, model, "piloting", reuse=is_repeat)
        for model in context.resolved.pilots
    ]
    standing = measure_standing(context, draft, runs, [e for e in earlier if e.round < number])
    # A judge's audit takes hundreds of calls, so a draft that will change does without it.
    audit(context, draft, "piloting", paid=not (standing.shortfall or standing.harder))
    if shown is not draft:
        audit(context, shown, "piloting", paid=False)
    batch, ids = Batch(), tuple(run.run for run in runs)
    batch.add(RoundPiloted(work=context.work, round=number, version=draft.version, runs=ids))
    context.commit(batch)


def as_answered(benchmark: Benchmark) -> Benchmark:
    """Returns the benchmark as the pilots and the held-out model answer it.

    They have no documents to search, so a closed-book item is shown with its passage, and without
    the metrics of a search. That is another version, which stays a draft and out of any trend.
    """
    if not any(map(is_closed_book, benchmark.items)):
        return benchmark
    items = tuple(map(with_passage, benchmark.items))
    return Benchmark(draft_name(benchmark.name), items, benchmark.scorer.primary, benchmark.prompt)


def run_held_out(context: AuthoringContext, frozen: Benchmark) -> None:
    """Records a prediction for the held-out model, and runs it on the frozen benchmark."""
    shown = as_answered(frozen)
    predict(context, shown, [context.resolved.held_out], "ending")
    _ensure_run(context, shown, context.resolved.held_out, "ending")


def audit(
    context: AuthoringContext, benchmark: Benchmark, phase: Phase, *, paid: bool = True
) -> None:
    """Audits `benchmark`. Checks that would ask a judge take `paid`, and time that is left."""
    project = context.resolved.project
    cap, deadline = context.cap(phase), context.deadline(phase) if paid else _Postponed(0)
    audit_benchmark(
        context.store, project, benchmark, cap=cap, night=context.work, deadline=deadline
    )


def run_of(context: AuthoringContext, benchmark: Benchmark, model: Model) -> Run | None:
    """Returns this authoring's latest run of `model` on `benchmark`, if there is one."""
    wanted = benchmark.name, benchmark.version, model.spec.name, model.version.hash()
    return next(
        (
            run
            for run in reversed(runs_of_night(context.store, context.work))
            if (run.benchmark, run.benchmark_version, run.model, run.model_version) == wanted
        ),
        None,
    )


def has_usable_score(run: Run) -> bool:
    """Whether a run has a score, and few enough errors for that score to be relied on."""
    return is_usable(run, _MOST_ERRORS)


def _ensure_run(
    context: AuthoringContext,
    benchmark: Benchmark,
    model: Model,
    phase: Phase,
    *,
    reuse: bool = False,
) -> Run:
    """Returns a usable run of `model` on `benchmark`, starting or resuming one if need be.

    With `reuse`, the model's answers to an earlier draft stand for the items that are still there.
    Raises `StopRequested` if the run stops early or has too many errors.
    """
    earlier = run_of(context, benchmark, model)
    if earlier and has_usable_score(earlier):
        return earlier
    seconds = context.deadline(phase).seconds_left()
    project = context.resolved.project
    # Filing the run under the work id, as if that were a night, makes it share the work's budget.
    options = {
        "night": context.work,
        "repeats": _HELD_OUT_REPEATS if phase == "ending" else 1,
        "trial": benchmark.name == draft_name(benchmark.name),
    }
    if reuse and not model.spec.id.startswith(("python:", CALLABLE)):  # Those refuse it.
        options["reuse"] = True
    arguments = RunArguments.model_validate(
        {
            "folder": str(project.folder),
            "model": model.spec.name,
            "options": options | {"tags": {AUTHORING_TAG: context.work}},
            "scorer_access": benchmark.scorer.access,
        }
    )
    job = prepare(project, benchmark, arguments, None)
    job = replace(job, night_cap=context.cap(phase), seconds=seconds)
    run, stop = run_job(project, job, earlier)
    if stop == INTERRUPTED:
        raise KeyboardInterrupt
    if stop:
        raise StopRequested(stop)
    if not has_usable_score(run):
        failed = f"{run.errors} answers of {run.model} failed. See: benchledger show {run.run}"
        raise StopRequested(StopReason("outage", failed))
    return run
