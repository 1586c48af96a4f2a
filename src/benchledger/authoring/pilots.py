"""Records the designer's score predictions for a draft, runs models on it, and audits it."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from benchledger.authoring.context import AuthoringContext, Phase, unless_outage
from benchledger.authoring.designer import examples
from benchledger.authoring.drafts import assemble
from benchledger.domain.audits import Prediction
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.events import AUTHORING_TAG, RoundPiloted
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel, Interval, Text
from benchledger.llm.base import Model, StopReason, StopRequested
from benchledger.quality.audit import audit_benchmark
from benchledger.quality.predictions import grade_predictions, record_predictions
from benchledger.running.job import RunArguments, prepare
from benchledger.running.runner import INTERRUPTED, run_job
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.runs import runs_of_night
from benchledger.storage.store import Batch

REPEATS = 2
_MOST_ERRORS = 0.1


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
    desk: AuthoringContext, benchmark: Benchmark, models: Sequence[Model], phase: Phase
) -> None:
    """Records the designer's predicted score range for each model that has none yet.

    If the designer gives no usable reply, the spec's difficulty target serves as the prediction.
    """
    known = {
        each.model for each in grade_predictions(desk.store, benchmark.name, benchmark.version)
    }
    models = [model for model in models if model.spec.name not in known]
    if not (names := [model.spec.name for model in models]):
        return
    listed = "\n".join(f"- {model.spec.name} ({model.spec.id})" for model in models)
    try:
        ranges = desk.ask(
            ["designer"],
            phase,
            lambda session: session.ask(
                "designer",
                _Forecast,
                {"questions": examples(benchmark.items)},
                brief=f"{desk.spec.brief()}\nModels:\n{listed}",
                prompt="predictor",
                check=lambda forecast: forecast.of(names),
            ),
        ).of(names)
    except NoReplyError as error:
        unless_outage(error)
        ranges = [(desk.spec.difficulty.low, desk.spec.difficulty.high)] * len(names)
    unseen = phase == "ending" and desk.commission.is_held_out_unseen
    predictions = [
        Prediction(model=name, low=low, high=high, held_out=unseen)
        for name, (low, high) in zip(names, ranges, strict=True)
    ]
    record_predictions(desk.store, benchmark, predictions)


def pilot(desk: AuthoringContext, number: int) -> None:
    """Runs the pilot models on the current draft, audits it and records the round as piloted.

    It does nothing if there is no draft, or if this round has already piloted the same one.
    """
    draft, done = assemble(desk), desk.record.pilots.get(number)
    if draft is None or (done and done.version == draft.version):
        return
    predict(desk, draft, desk.commission.pilots, "piloting")
    runs = tuple(
        _ensure_run(desk, draft, model, "piloting").run for model in desk.commission.pilots
    )
    audit(desk, draft, "piloting")
    batch = Batch()
    batch.add(RoundPiloted(work=desk.work, round=number, version=draft.version, runs=runs))
    desk.commit(batch)


def hold_out(desk: AuthoringContext, frozen: Benchmark) -> None:
    """Records a prediction for the held-out model, and runs it on the frozen benchmark."""
    predict(desk, frozen, [desk.commission.held_out], "ending")
    _ensure_run(desk, frozen, desk.commission.held_out, "ending")


def audit(desk: AuthoringContext, benchmark: Benchmark, phase: Phase) -> None:
    """Audits `benchmark`. Once the time has run out, checks that would ask a judge are skipped."""
    project, cap, deadline = desk.commission.project, desk.cap(phase), desk.deadline(phase)
    audit_benchmark(desk.store, project, benchmark, cap=cap, night=desk.work, deadline=deadline)


def run_of(desk: AuthoringContext, benchmark: Benchmark, model: Model) -> Run | None:
    """Returns this authoring's latest run of `model` on `benchmark`, if there is one."""
    wanted = benchmark.name, benchmark.version, model.spec.name, model.version.hash()
    return next(
        (
            run
            for run in reversed(runs_of_night(desk.store, desk.work))
            if (run.benchmark, run.benchmark_version, run.model, run.model_version) == wanted
        ),
        None,
    )


def is_measured(run: Run) -> bool:
    """Whether a run has a score, and few enough errors for that score to be relied on."""
    return is_usable(run, _MOST_ERRORS)


def _ensure_run(context: AuthoringContext, benchmark: Benchmark, model: Model, phase: Phase) -> Run:
    """Returns a usable run of `model` on `benchmark`, starting or resuming one if need be.

    Raises `StopRequested` if the run stops early or has too many errors.
    """
    earlier = run_of(context, benchmark, model)
    if earlier and is_measured(earlier):
        return earlier
    seconds = context.deadline(phase).seconds_left()
    project = context.commission.project
    # Filing the run under the work id, as if that were a night, makes it share the work's budget.
    options = {"repeats": REPEATS, "trial": phase != "ending", "night": context.work}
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
    if not is_measured(run):
        failed = f"{run.errors} answers of {run.model} failed. See: benchledger show {run.run}"
        raise StopRequested(StopReason("outage", failed))
    return run
