"""The designer's predictions, recorded before the runs that grade them."""

from collections.abc import Sequence

from pydantic import Field

from benchledger.authoring.agents import NoReplyError
from benchledger.authoring.designer import examples
from benchledger.authoring.desk import AuthoringContext, Phase, unless_outage
from benchledger.domain.audits import Prediction
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.values import FrozenModel, Interval, Text
from benchledger.llm.base import Model
from benchledger.quality.predictions import grade_predictions, record_predictions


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
    """If the designer gives none, the spec's target is the prediction."""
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
            lambda team: team.ask(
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
