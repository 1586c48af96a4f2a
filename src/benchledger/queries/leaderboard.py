"""Ranks the latest run of each model on a benchmark, on the items that those runs share."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES, Unit
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel, Interval
from benchledger.queries.leaderboard_ranks import (
    Entrant,
    Placing,
    estimate_row,
    figure_of,
    place_by_intervals,
    place_entrants,
)
from benchledger.queries.leaderboard_runs import (
    ELSEWHERE,
    LEAST_SCORED,
    admit_runs,
    admit_samples,
    choose_runs,
    live_run,
    night_before_one_off,
    scored_under,
    with_original_costs,
)
from benchledger.queries.model_figures import AnswersOnBoard, unit_per_answer
from benchledger.queries.score_matrix import ScoreMatrix, ScoreVector
from benchledger.queries.trends import SCORE, Series, check_history, find_series
from benchledger.stats.means import estimate_score
from benchledger.stats.ranks import (
    pareto_optimal,
    pass_at_k,
    pass_hat_k,
)
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version

UNPAIRED_RANKS = (
    "Each model is ranked on its own latest sample of traffic. The samples are unpaired, so a "
    "difference may come from the traffic as well as from the models."
)
UNBEATEN = (
    "A model is unbeaten if no other is as good on both cost per answer and score, and better on "
    "one. The figures count as measured, so a lead within the noise counts too. The cost is that "
    "of a fresh answer, without judges."
)


class PassRates(FrozenModel):
    """A model's pass@k and pass^k for one k. A repeat passes if it gets full marks."""

    k: int
    items: int
    """The number of items with at least k scored repeats. Only they count."""
    pass_at_k: float
    pass_at_k_interval: Interval
    pass_hat_k: float
    pass_hat_k_interval: Interval


class LeaderboardRow(FrozenModel):
    """One model's row of the leaderboard."""

    rank: int
    rank_interval: tuple[int, int] | None
    """None if the ranking is by a metric of which some model has no interval."""
    tied: bool
    """Whether it is one of several at the top that the results do not tell apart from the first."""
    model: str
    run: str
    time: datetime
    score: float
    """The score on the leaderboard's items, which may differ from the run's own score."""
    interval: Interval
    items: int
    """How many of the board's items have a score."""
    errors: int
    cost_usd: float | None
    """The cost of the whole run, not only of the leaderboard's items."""
    repeats: int
    passes: tuple[PassRates, ...]
    """One for each k from 1 for which half of the items have k repeats. Empty without repeats."""
    value: float
    """What the model is ranked by: its score, a metric, or a measure of its answers."""
    value_interval: Interval | None
    value_errors: int
    latency_s: float | None
    """The median latency on the leaderboard's items."""
    answer_cost_usd: float | None
    """The mean cost of a fresh answer to those items, without judges."""
    pareto: bool | None
    """Whether no other model beats it on both that cost and the score. None if cost is unknown."""


class LeftOut(FrozenModel):
    """A model that is not ranked, and why."""

    model: str
    run: str
    benchmark_version: str
    """The version of that run."""
    reason: str


class Leaderboard(FrozenModel):
    benchmark: str
    benchmark_version: str
    items: int
    items_left_out: int
    """The number of this version's items that another ranked run's version lacks."""
    models: tuple[LeaderboardRow, ...]
    """Best first."""
    left_out: tuple[LeftOut, ...]
    metric: str
    """The name of what the models are ranked by."""
    unit: Unit
    notes: tuple[str, ...]
    """What a reader must know to read the ranks and the marks rightly."""
    unpaired: bool = False
    """Whether each model is ranked on its own sample of traffic. `items` is then their sum."""


def read_leaderboard(
    source: Reader, reference: str, metric: str | None = None, *, least_first: bool = False
) -> Leaderboard:
    """Rank the models on the benchmark that `reference` names, as NAME@VERSION or NAME.

    A NAME alone means the version that most models were last scored on, unless the live model has
    moved to another and could not be ranked there. A rescored run takes its original's place and
    keeps its cost, until the next rescoring or a new run on the original's version.

    `metric` names a metric or a measure to rank by in place of the score. Less is better in
    a measure, and in a metric with `least_first`.
    """
    benchmark, _, prefix = reference.partition("@")
    check_history(source, benchmark)
    version = get_version(source, benchmark, prefix).version if prefix else None
    runs = with_original_costs([run for run in list_runs(source, benchmark) if not run.trial])
    matrix = ScoreMatrix(source)
    series = SCORE if metric in (None, SCORE.name) else find_series(runs, metric or "")
    least_first = bool(series.measure or (least_first and series.metric))
    reference_run, latest = choose_runs(matrix, runs, version, reference)
    live = None if version else live_run(runs, latest, reference_run)
    moved = []
    if live and (series.of_whole_run or not admit_runs(matrix, [live], reference_run)[1]):
        if nightly := night_before_one_off(runs, live, reference_run):
            moved = [
                f"{live.model} is ranked by its last night. It has since been run once by hand on "
                f"version {short(live.benchmark_version)}, which does not compare (run {live.run})."
            ]
            latest, live = [nightly if run == live else run for run in latest], nightly
        else:
            moved = [
                f"This is the version that {live.model} was last run on. It cannot be ranked on "
                f"{short(reference_run.benchmark_version)}, which other models used."
            ]
            reference_run, latest = live, scored_under(live.benchmark_version, latest, runs)
    # The first to be admitted loses no place to another run that lacks some items.
    usable = sorted(filter(is_usable, latest), key=lambda run: run != live)
    samples, unlike = (
        admit_samples(source, usable) if not version and reference_run.sampled else ([], {})
    )
    if samples:
        return _rank_samples(source, matrix, samples, series, least_first, latest, unlike)
    # A metric of a whole run cannot be restricted to some of its items.
    apart = {
        run.run: f"{ELSEWHERE} {short(run.benchmark_version)}, and {metric} is of a whole run"
        for run in usable
        if series.of_whole_run and run.benchmark_version != reference_run.benchmark_version
    }
    index = matrix.index(reference_run)
    kept, admitted, reasons = admit_runs(
        matrix, [run for run in usable if run.run not in apart], reference_run
    )
    entrants = [
        Entrant(run, row, AnswersOnBoard(source, run, matrix.index(run), index.questions[kept]))
        for run, row in admitted
    ]
    placings, lacking = place_entrants(
        ScoreMatrix(source, series.metric), entrants, series, reference_run, kept, least_first
    )
    reasons |= apart | lacking
    rows = sorted(_standings(entrants, placings, series), key=lambda each: (each.rank, each.model))
    return Leaderboard(
        benchmark=benchmark,
        benchmark_version=reference_run.benchmark_version,
        items=int(kept.sum()),
        items_left_out=int((~kept).sum()),
        metric=series.name,
        unit=unit_per_answer(series.measure) if series.measure else "share",
        notes=(*moved, *_notes(rows, series, least_first), *_reuse_notes(rows, usable)),
        models=tuple(rows),
        left_out=_left_out(latest, reasons),
    )


def _rank_samples(
    source: Reader,
    matrix: ScoreMatrix,
    samples: Sequence[Run],
    series: Series,
    least_first: bool,
    latest: Sequence[Run],
    reasons: Mapping[str, str],
) -> Leaderboard:
    """Rank unpaired samples by their own figures and intervals, since they share no items."""
    entrants = [
        Entrant(run, row, AnswersOnBoard(source, run, index, index.questions))
        for run, row in zip(samples, matrix.rows(samples), strict=True)
        for index in [matrix.index(run)]
    ]
    figures = {e.run.run: found for e in entrants if (found := figure_of(e, series))}
    placings = place_by_intervals(figures, sign=-1 if least_first else 1)
    lacking = {run.run: "" if run.run in figures else f"it has no {series.name}" for run in samples}
    rows = sorted(_standings(entrants, placings, series), key=lambda each: (each.rank, each.model))
    return Leaderboard(
        benchmark=samples[0].benchmark,
        benchmark_version=samples[0].benchmark_version,
        items=sum(each.items for each in rows),
        items_left_out=0,
        metric=series.name,
        unit=unit_per_answer(series.measure) if series.measure else "share",
        notes=(UNPAIRED_RANKS, *_notes(rows, series, least_first)),
        models=tuple(rows),
        left_out=_left_out(latest, {**reasons, **lacking}),
        unpaired=True,
    )


def _left_out(latest: Sequence[Run], reasons: Mapping[str, str]) -> tuple[LeftOut, ...]:
    return tuple(
        LeftOut(**run.model_dump(include={"model", "run", "benchmark_version"}), reason=reason)
        for run in latest
        if (reason := reasons.get(run.run, "it has no complete run with a score"))
    )


def _standings(
    entrants: Sequence[Entrant], placings: Mapping[str, Placing], series: Series
) -> Iterator[LeaderboardRow]:
    """Yield a row for each entrant that has a placing. The others can still beat it on cost."""
    scores = {run.run: estimate_row(row) for run, row, _ in entrants}
    usage = {run.run: answers.cost_and_latency() for run, _, answers in entrants}
    costs = {run: cost for run, (cost, _) in usage.items() if cost is not None}
    marks = pareto_optimal(list(costs.values()), [scores[run].value for run in costs])
    unbeaten = dict(zip(costs, marks, strict=True))
    has_tie = sum(each.could_lead for each in placings.values()) > 1
    for run, row, _ in entrants:
        if placing := placings.get(run.run):
            yield LeaderboardRow(
                **run.model_dump(include={"model", "run", "time", "errors", "cost_usd", "repeats"}),
                rank=placing.rank,
                rank_interval=placing.rank_interval,
                tied=has_tie and placing.could_lead,
                score=scores[run.run].value,
                interval=scores[run.run].interval,
                items=len(row.repeats),
                passes=tuple(_pass_rates(row, run.repeats)) if run.repeats > 1 else (),
                value=placing.figure.value,
                value_interval=placing.figure.interval,
                value_errors=series.errors(run),
                latency_s=usage[run.run][1],
                answer_cost_usd=costs.get(run.run),
                pareto=unbeaten.get(run.run),
            )


def ranked_elsewhere(board: Leaderboard) -> dict[str, list[str]]:
    """The models that are left out for running on another version, by that version's short hash."""
    models: dict[str, list[str]] = {}
    for each in board.left_out:
        if each.reason.startswith(ELSEWHERE):
            models.setdefault(short(each.benchmark_version), []).append(each.model)
    return models


def describe_lead(rows: Sequence[LeaderboardRow]) -> str | None:
    """Say whether the first of several models is ahead of the others, or tied with some."""
    if len(rows) < 2:
        return None
    if not all(each.rank_interval for each in rows):
        return "Some of these values have no interval, so their order may be chance."
    if tied := sum(each.tied for each in rows):
        return f"{tied} models are tied at the top: chance could explain their order."
    return f"{rows[0].model} leads every other ranked model by more than chance explains."


def _describe_errors(rows: Sequence[LeaderboardRow]) -> str | None:
    failed = [
        f"{e.model} ({format_count(e.value_errors, 'error')})" for e in rows if e.value_errors
    ]
    if not failed:
        return None
    return (
        "An answer that failed is not scored, so the ranks of these models rest on fewer answers: "
        f"{format_list(failed, most=3)}."
    )


def _reuse_notes(rows: Sequence[LeaderboardRow], runs: Sequence[Run]) -> Iterator[str]:
    """Say whose cost rests on only some of its answers, or on those of an earlier run."""
    priced = {each.run for each in rows if each.answer_cost_usd is not None}
    reusing = [run for run in runs if run.reused and run.run in priced]
    if some := [f"{r.model} ({r.reused:,} reused)" for r in reusing if r.reused < r.scored]:
        yield f"Reused answers do not count in the cost of {format_list(some, most=3)}."
    if wholly := [run.model for run in reusing if run.reused >= run.scored]:
        yield (
            f"The run of {format_list(wholly, most=3)} has no fresh answer, so the cost is what "
            "its answers cost when they were first asked."
        )


def _notes(rows: Sequence[LeaderboardRow], series: Series, least_first: bool) -> Iterator[str]:
    measure = MEASURES[series.measure] if series.measure else None
    if lead := describe_lead(rows):
        yield lead
    if not measure and (errors := _describe_errors(rows)):
        yield errors
    if not rows and not series.is_score:
        yield f"No model can be ranked by {series.name}. {measure.hint if measure else ''}".strip()
    elif measure:
        yield f"Less is better.{' Each value is the mean of an answer.' * measure.is_total}"
    elif least_first:
        yield "Less is better, since the gate's policy gives this metric only a maximum."
    elif series.metric:
        yield "More is better. For the reverse, give this metric only a `max` in the gate's policy."
    if rows and series.unit == "seconds":
        yield "The intervals do not cover what slowed a whole run, such as a provider's load."
    if any(each.pareto is not None for each in rows):
        yield UNBEATEN


def _pass_rates(row: ScoreVector, repeats: int) -> Iterator[PassRates]:
    for k in range(1, repeats + 1):
        enough = row.repeats >= k
        if enough.mean() < LEAST_SCORED:
            return
        counts = row.passes[enough], row.repeats[enough], k
        design = row.scored.weights[enough], row.scored.clusters[enough].tolist()
        once, always = (
            estimate_score(each(*counts), *design, graded=0) for each in (pass_at_k, pass_hat_k)
        )
        yield PassRates(
            k=k,
            items=int(enough.sum()),
            pass_at_k=once[0],
            pass_at_k_interval=once[1],
            pass_hat_k=always[0],
            pass_hat_k_interval=always[1],
        )
