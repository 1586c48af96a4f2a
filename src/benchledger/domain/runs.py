"""A run: one model version on one benchmark version."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from json import loads
from typing import Literal, NamedTuple, TypeVar

from pydantic import Field

from benchledger.domain.errors import counted
from benchledger.domain.values import FrozenModel, Interval, Name, Text

Status = Literal["running", "complete", "stopped"]

INCOMPLETE = "incomplete"
"""The `stop_reason` of a run that ended, for no other reason, with results still to come."""

TOOL_CALLS = "tool_calls"
"""A count that is stored among a result's metrics. All others are scores from 0 to 1."""


class RunHeader(FrozenModel):
    """What is known when a run starts."""

    run: str
    benchmark: Name
    benchmark_version: str
    model: Name
    model_version: str
    time: datetime
    repeats: int = 1
    trial: bool = False
    partial: bool = False
    """`--limit` left some of the benchmark's items out, as for a smoke test."""
    stop_early: bool = False
    """It was watched for a regression as it ran, which spends part of the gate's alpha."""
    imported: bool = False
    derived_from: str | None = None
    """The run whose answers were scored again. A rescored run keeps that run's time."""
    night: str | None = None
    git_commit: str | None = None
    tags: dict[Name, Text] = Field(default_factory=dict)

    @property
    def original(self) -> str:
        """The id of the run that asked for these answers, which differs if they were rescored."""
        return self.derived_from or self.run


_Header = TypeVar("_Header", bound=RunHeader)


def without_partial(runs: Sequence[_Header]) -> Sequence[_Header]:
    """The runs among which to look for the latest: the full ones, or all if there is none."""
    return [run for run in runs if not run.partial] or runs


class CategoryScore(FrozenModel):
    category: str
    items: int
    score: float
    interval: Interval


class Summary(FrozenModel):
    """A run's results in figures. Apart from `items`, counts take each repeat on its own."""

    score: float | None
    """The weighted mean of the items that have a score. None when none has."""
    interval: Interval | None
    """95%, two-sided."""
    items: int
    scored: int
    errors: int
    pending: int
    truncated: int
    unreadable: int
    reused: int = 0
    cost_usd: float | None
    """What this run spent, so nothing for answers that came from another. Tokens count likewise."""
    input_tokens: int | None
    output_tokens: int | None
    latency_s: float | None
    """The median."""
    steps: float | None = None
    """The mean number of calls to the model in an episode."""
    tool_calls: float | None = None
    """Their mean number in an answer, where the items offer tools."""
    measures: dict[str, float] = Field(default_factory=dict)
    """The mean of each measure in `domain.measures` that has no attribute here."""
    served_models: tuple[str, ...]
    served_judges: tuple[str, ...] = ()
    judge_cost_usd: float | None = 0
    """The part of `cost_usd` that went to judges. The tokens are the model's alone."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """The mean of each further score, such as a judge's dimensions."""
    metric_errors: dict[str, int] = Field(default_factory=dict)
    """How many answers each further scorer failed on. Its mean leaves them out."""
    failure_modes: dict[str, int] = Field(default_factory=dict)
    """How many answers without full marks had each cause, the commonest first."""
    categories: tuple[CategoryScore, ...]

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def error_rate(self) -> float:
        return self.errors / (self.scored + self.errors + self.pending)

    def errors_of(self, metric: str) -> int:
        """A scorer that fails gives neither its own metric nor those named SCORER.PART."""
        return sum(n for name, n in self.metric_errors.items() if is_part_of(metric, name))

    def metrics_in_words(self) -> str:
        parts = []
        for name in sorted(self.metrics | self.metric_errors):
            mean = f"{self.metrics[name]:.1%}" if name in self.metrics else "no value"
            errors = self.errors_of(name)
            lacking = f" ({counted(errors, 'error')})" if errors else ""
            parts.append(f"{name} {mean}{lacking}")
        return ", ".join(parts)


def is_part_of(metric: str, scorer: str) -> bool:
    return f"{metric}.".startswith(f"{scorer}.")


class Run(Summary, RunHeader):
    """A run with its score. The attributes are the keys of `benchledger show --json`."""

    status: Status
    stop_reason: str | None = None
    finished: datetime | None = None


def is_usable(run: Run, max_error_rate: float = 1.0) -> bool:
    """Whether the run is complete and has a score, with at most this share of errors."""
    return run.status == "complete" and run.score is not None and run.error_rate <= max_error_rate


def latest_by_model_version(runs: Sequence[Run]) -> list[Run]:
    """The latest usable run of each model version, in the order of `runs`, which is oldest first.

    Statistics over models take these, since a version under two names is one model.
    """
    latest = {run.model_version: run for run in runs if is_usable(run)}
    return [run for run in runs if latest.get(run.model_version) is run]


def latest_by_model_name(runs: Iterable[Run]) -> list[Run]:
    """The last of `runs` under each model name, even one without a score.

    A report on the present takes these, since an older run would hide that the last one failed.
    """
    return list({run.model: run for run in runs}.values())


class Result(NamedTuple):
    """What became of one repeat of one item. Texts appear as their hashes."""

    item: str
    repeat: int
    score: float | None = None
    unreadable: bool = False
    extracted: str | None = None
    details: str | None = None
    metrics: str | None = None
    """JSON: further figures by name. After `with_metric_errors`, null marks a scorer's error."""
    failure_mode: str | None = None
    answer: str | None = None
    reasoning: str | None = None
    tool_calls: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    served_model: str | None = None
    trace: str | None = None
    steps: int | None = None
    origin: str | None = None
    reused: bool | None = None
    error_kind: str | None = None
    error: str | None = None

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"

    @property
    def awaits_score(self) -> bool:
        return self.answer is not None and self.score is None and self.error_kind is None

    def metric(self, name: str) -> float | None:
        return loads(self.metrics).get(name) if self.metrics else None

    @property
    def cause(self) -> str | None:
        """The failure mode. Results that were scored elsewhere have none stored."""
        if self.score is None or self.score == 1 or self.answer is None:
            return None
        return self.failure_mode or ("cut_off" if self.truncated else "wrong_answer")
