"""Defines a run, which is one model version's answers to one benchmark version, and its results."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from json import loads
from typing import Literal, NamedTuple, TypeVar

from pydantic import Field

from benchledger.domain.classes import ClassScore
from benchledger.domain.measures import COST_PER_ANSWER
from benchledger.domain.responses import FILTERED
from benchledger.domain.values import FrozenModel, Interval, Name, Text

Status = Literal["running", "complete", "stopped"]

INCOMPLETE = "incomplete"
"""The `stop_reason` of a run that ended with results still missing, and has no other reason."""

DIED = "died"
"""The `stop_reason` that commands give a run which is `running` with no process left to end it."""

COMPACTED_FROM = "compacted_from"
"""The tag that lists the runs whose scores `compact` copied into a run."""
CONFIRMS = "confirms"
"""The tag of a fresh run that names the run whose regression or drift it is to confirm."""

TOOL_CALLS = "tool_calls"
"""The name of the one metric of a result that is a count. All others are scores from 0 to 1."""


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
    """Whether `--limit` left some of the benchmark's items out, as for a smoke test."""
    stop_early: bool = False
    """Whether it was tested for a regression as it ran, which spends part of the gate's alpha."""
    imported: bool = False
    sampled: bool = False
    """Whether its items are a sample of live traffic, so that each run has other items."""
    derived_from: str | None = None
    """The run whose answers were scored again. A rescored run keeps that run's time."""
    replaces: str | None = None
    """The run of an earlier import of the same day's answers, which trends then leave out."""
    night: str | None = None
    git_commit: str | None = None
    tags: dict[Name, Text] = Field(default_factory=dict)

    @property
    def original(self) -> str:
        """The id of the run that asked for these answers, which differs if they were rescored."""
        return self.derived_from or self.run


_Header = TypeVar("_Header", bound=RunHeader)


def without_partial(runs: Sequence[_Header]) -> Sequence[_Header]:
    """Drop the partial runs, unless all are partial. The latest run is chosen from the rest."""
    return [run for run in runs if not run.partial] or runs


class CategoryScore(FrozenModel):
    category: str
    items: int
    score: float
    interval: Interval


class Summary(FrozenModel):
    """The aggregate figures of a run. Every count except `items` counts each repeat separately."""

    score: float | None
    """The weighted mean over the items that have a score, or None if no item has one."""
    interval: Interval | None
    """The two-sided 95% confidence interval of the score."""
    items: int
    scored: int
    errors: int
    pending: int
    truncated: int
    filtered: int = 0
    """The answers that a content filter refused. They are among `scored`, not among `errors`."""
    unreadable: int
    reused: int = 0
    cost_usd: float | None
    """What this run spent. Answers taken from another run add no cost, and no tokens either."""
    input_tokens: int | None
    output_tokens: int | None
    latency_s: float | None
    """The median latency of the answers that were not reused."""
    steps: float | None = None
    """The mean number of calls to the model in an episode."""
    tool_calls: float | None = None
    """The mean number of tool calls per answer, where the items offer tools."""
    measures: dict[str, float] = Field(default_factory=dict)
    """The figure of each measure in `domain.measures` that has no attribute here."""
    measure_intervals: dict[str, Interval] = Field(default_factory=dict)
    """The 95% interval of each measure's figure, if answers have values of their own for it."""
    served_models: tuple[str, ...]
    served_judges: tuple[str, ...] = ()
    judge_cost_usd: float | None = 0
    """The part of `cost_usd` that went to judges. The tokens are the model's alone."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """The mean of each further score, such as a judge's dimensions, and each of `run_metrics`."""
    metric_intervals: dict[str, Interval] = Field(default_factory=dict)
    """The 95% interval of each metric."""
    run_metrics: tuple[str, ...] = ()
    """The metrics that the run has only as a whole, such as `macro_f1`."""
    run_metric_errors: dict[str, str] = Field(default_factory=dict)
    """Why a metric of the whole run has no value, or no interval."""
    classes: tuple[ClassScore, ...] = ()
    """The figures of each class, if `label` is among the scorers."""
    metric_errors: dict[str, int] = Field(default_factory=dict)
    """How many answers each secondary scorer failed on. Its mean leaves them out."""
    failure_modes: dict[str, int] = Field(default_factory=dict)
    """How many answers had each failure mode, the commonest first."""
    categories: tuple[CategoryScore, ...]

    @property
    def is_unscored(self) -> bool:
        """Whether its scorer is `none`, so that a result's score only says if there was a reply."""
        return self.score is None and self.scored > 0

    def as_shown(self, results: Iterable["Result"]) -> list["Result"]:
        """Return its results as a reader is shown them, which is without any such score."""
        return [each._replace(score=None) for each in results] if self.is_unscored else [*results]

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def cost_per_answer(self) -> float | None:
        """The mean cost of a fresh answer, without judges. It is None if none has a known cost.

        Reuse and repeats do not move it. A rescored run has its original's.
        """
        return self.measures.get(COST_PER_ANSWER)

    @property
    def error_rate(self) -> float:
        return self.errors / (self.scored + self.errors + self.pending)

    def errors_of(self, metric: str) -> int:
        """Count the answers that lack `metric` because its scorer failed.

        A scorer that fails gives neither its own metric nor those named SCORER.PART.
        """
        return sum(n for name, n in self.metric_errors.items() if is_part_of(metric, name))


def is_part_of(metric: str, scorer: str) -> bool:
    """Whether `metric` is the scorer's own metric, or one of its parts, named SCORER.PART."""
    return f"{metric}.".startswith(f"{scorer}.")


class Run(Summary, RunHeader):
    """A run with its score. The attributes are the keys of `benchledger show --json`."""

    status: Status
    stop_reason: str | None = None
    finished: datetime | None = None

    @property
    def cost_per_answer(self) -> float | None:
        """For a run that did not record this figure, it is derived where the totals fix it.

        They do not if an error may hide an answer that was paid for, or if another run paid.
        """
        if (recorded := super().cost_per_answer) is not None:
            return recorded
        if self.errors or self.pending or self.derived_from or self.scored <= self.reused:
            return None
        if self.cost_usd is None or self.judge_cost_usd is None:
            return None
        return max(self.cost_usd - self.judge_cost_usd, 0) / (self.scored - self.reused)


class RunPart(Run):
    """A run cut down to the items of one category.

    Its score, interval and counts of items, scores, errors and reused answers are the category's,
    and so is a metric that is being followed. All else is still the whole run's.
    """

    category: str


def is_answered(run: Run, max_error_rate: float = 1.0) -> bool:
    """Whether the run is complete and has results, with at most this share of errors."""
    return run.status == "complete" and run.scored > 0 and run.error_rate <= max_error_rate


def is_usable(run: Run, max_error_rate: float = 1.0) -> bool:
    """Whether the run `is_answered` and has a score, which one of the scorer `none` has not."""
    return run.score is not None and is_answered(run, max_error_rate)


def latest_by_model_version(runs: Sequence[Run]) -> list[Run]:
    """Return the latest usable run of each model version, given `runs` oldest first.

    The order is kept. Statistics over models use these, since a version under two names is one
    model.
    """
    latest = {run.model_version: run for run in runs if is_usable(run)}
    return [run for run in runs if latest.get(run.model_version) is run]


def latest_by_model_name(runs: Iterable[Run]) -> list[Run]:
    """Return the last of `runs` under each model name, even if it has no score.

    A report on the current state uses these, since an older run would hide that the last one
    failed.
    """
    return list({run.model: run for run in runs}.values())


class Result(NamedTuple):
    """The response, score or error of one repeat of one item. Texts appear as their hashes."""

    item: str
    repeat: int
    score: float | None = None
    unreadable: bool = False
    extracted: str | None = None
    details: str | None = None
    metrics: str | None = None
    """The metrics as a JSON object. After `with_metric_errors`, null marks a scorer's error."""
    failure_mode: str | None = None
    statistics: str | None = None
    """What it adds to each metric of the whole run, as a JSON object."""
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
    passages: str | None = None
    data: str | None = None
    first_token_s: float | None = None
    error_kind: str | None = None
    error: str | None = None

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"

    @property
    def filtered(self) -> bool:
        return self.finish_reason == FILTERED

    @property
    def awaits_score(self) -> bool:
        return self.answer is not None and self.score is None and self.error_kind is None

    def metric(self, name: str) -> float | None:
        return loads(self.metrics).get(name) if self.metrics else None

    @property
    def effective_failure_mode(self) -> str | None:
        """The failure mode of an answer without full marks, and otherwise None.

        If none is stored, as for results that were scored elsewhere, it is `cut_off`, `filtered`
        or `wrong_answer`.
        """
        if self.score == 1 or self.answer is None:
            return None
        if self.score is None:
            return self.failure_mode
        cause = "cut_off" if self.truncated else "filtered" if self.filtered else "wrong_answer"
        return self.failure_mode or cause
