"""Which of a file's measurements is the score, and on what scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.formats.cells import number, quoted
from benchledger.formats.tool_settings import without_keys


class Scale(NamedTuple):
    worst: float = 0.0
    best: float = 1.0

    @classmethod
    def parse(cls, spelling: str) -> Self:
        worst, dots, best = spelling.partition("..")
        scale = cls(number(worst), number(best)) if dots else cls(0.0, number(worst))
        if not 0 < scale.best - scale.worst < math.inf:
            raise InputError(
                f"{quoted(spelling)} is not a scale. Give the top score, as in --scale 100, or "
                "the lowest and the top, as in --scale 1..5."
            )
        return scale

    def share(self, value: float) -> float:
        """`value` as a score from 0 to 1."""
        if not self.worst <= value <= self.best:
            raise ValueError(
                f"{value:g} is not a score from {self.worst:g} to {self.best:g}. State the scale "
                "that it is on, as in --scale 100 or --scale 1..5"
            )
        return abs((value - self.worst) / (self.best - self.worst))

    def score(self, value: Any) -> float | None:
        """A JSON value as a score. Null and NaN are none."""
        if value is None or value != value:
            return None
        if isinstance(value, bool):
            return float(value)
        if not isinstance(value, int | float):
            raise ValueError(
                f"{quoted(str(value))} is not a score. Choose another metric with --metric"
            )
        return self.share(value)


@dataclass(frozen=True)
class Reading:
    """What the user said about how to read the files."""

    metric: str | None = None
    scale: Scale = Scale()  # noqa: RUF009  (a tuple)
    one_benchmark: bool = False
    """The tasks of one lm-eval run are the categories of one benchmark."""

    def choose(self, path: Path, metrics: Sequence[str], separator: str = ",") -> str:
        """The user's metric, by its whole name or a part. By default the first."""
        if self.metric is None:
            return metrics[0]
        if self.metric in metrics:
            return self.metric
        for metric in metrics:
            if self.metric in metric.split(separator):
                return metric
        raise InputError(
            f"{path} has no metric {quoted(self.metric)}. Give --metric one of: "
            f"{format_list(map(quoted, metrics), most=20) or '(it has none)'}."
        )


def choice_notes(metric: str, metrics: Sequence[str]) -> list[str]:
    others = format_list(quoted(other) for other in metrics if other != metric)
    return [f"Scored by {quoted(metric)}. --metric can also be {others}."] if others else []


def foreign_scorer(tool: str, metric: str, arguments: Any = None) -> ScorerSpec:
    return ScorerSpec(name=f"{tool}/{metric}", revision=0, arguments=without_keys(arguments or {}))
