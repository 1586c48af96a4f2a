"""Explains a trend's change points and outliers, by what changed and by what bisections found."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchledger.domain.bisections import BisectionEnded, BisectionEndsChosen, BisectionStarted
from benchledger.domain.measures import format_value
from benchledger.domain.ranges import format_step
from benchledger.domain.runs import Run, is_usable
from benchledger.queries.change_points import Cause, ChangePoint, Changes, describe_causes
from benchledger.queries.linking import Split, split_change
from benchledger.queries.trends import Point, Series
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import get_run
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts


class Bisected(NamedTuple):
    """What a bisection found, and where in a model's series its two ends lie."""

    bisection: str
    message: str
    culprit: str | None
    good: int
    """The place of the last run that stands for the good end, or -1 if none does."""
    bad: int
    """The place of the first run after it that stands for the bad end, or -1."""
    drops: int = 1
    """How many of the series' drops it could be about."""

    @property
    def finding(self) -> str:
        doubt = f"\nIts ends span {self.drops} drops, so it may be about another of them."
        return self.message + doubt * (self.drops > 1)

    def __str__(self) -> str:
        return f"Bisection {self.bisection}: {self.finding}"


class Finding(NamedTuple):
    """A change point or an outlier."""

    point: Point
    before: Point | None
    """The run to compare it with. Only an outlier can be a model's first."""
    step: ChangePoint | None
    """None for an outlier."""
    causes: tuple[Cause, ...]
    split: Split | None
    """The parts of the change in raw score since `before`, if the benchmark changed too."""
    is_latest: bool
    """Whether no complete run follows, so that an outlier may yet be the start of a step."""
    bisections: tuple[Bisected, ...] = ()

    @property
    def what_changed(self) -> str:
        return self.step.causes if self.step else describe_causes(self.causes)

    def explanations(self) -> Iterator[str]:
        """Yield a sentence on each thing that is known beyond what changed."""
        revised = any(cause.kind == "benchmark_version" for cause in self.causes)
        if self.step and revised and not self.step.unpaired:
            yield (
                "The step is measured on the items that both versions of the benchmark share, "
                "scored alike. So it is the model's, and the revision does not explain it."
            )
        if self.split and self.before:
            scores = (format_value(each.score, "share") for each in (self.before, self.point))
            yield f"The raw score went from {' to '.join(scores)} at this run: {self.split}."
            if self.step and round(self.step.delta, 3) != round(self.split.model, 3):
                yield (
                    f"That compares just these two runs. The step of "
                    f"{format_step(self.step.delta, 'share')} compares the means of the runs on "
                    "either side."
                )
        if self.is_latest and not self.step:
            yield "It is the latest run, so the next may show it to be the start of a step."


def explain_changes(
    source: Reader, points: Sequence[Point], changes: Changes, series: Series
) -> tuple[Finding, ...]:
    """Return a finding for each change point and each outlier, in the order of the points."""
    steps = {step.run: step for step in changes.change_points}
    found = steps.keys() | changes.outliers
    findings = {}
    for model in {point.model for point in points if point.run in found}:
        own = [p for p in points if p.model == model and is_usable(p)]
        places = {point.run: n for n, point in enumerate(own)}
        # A bisection goes by the score, and says nothing of a change in anything else.
        bisected = list(_read_bisections(source, own)) if series.is_score else []
        for run in found & places.keys():
            at, step = places[run], steps.get(run)
            start = places[step.previous_run] if step else at - 1
            point, before = own[at], own[start] if at else None
            found_here = Finding(
                point,
                before,
                step,
                step.changed if step else changes.outlier_causes.get(run, ()),
                _split(source, before, point, start == at - 1) if series.is_score else None,
                is_latest=point is own[-1],
            )
            spanning = (each for each in bisected if _explains(each, found_here, own, start, at))
            findings[run] = found_here._replace(bisections=tuple(spanning))
    drops = Counter(each for finding in findings.values() for each in finding.bisections)
    return tuple(
        finding._replace(bisections=tuple(b._replace(drops=drops[b]) for b in finding.bisections))
        for point in points
        if (finding := findings.get(point.run))
    )


def _split(source: Reader, before: Point | None, point: Point, is_next: bool) -> Split | None:
    if before is None or point.unpaired or before.benchmark_version == point.benchmark_version:
        return None
    return point.split if is_next else split_change(source, before, point)


def _explains(
    found: Bisected, finding: Finding, series: Sequence[Point], start: int, at: int
) -> bool:
    """Whether a bisection is about the change between the runs at `start` and `at`.

    That must be a drop between its ends, and one that the bad end still had.
    """
    point, before = finding.point, finding.before
    change = finding.step.delta if finding.step else point.split and point.split.model
    if before is None or not change or change > 0:
        return False
    if found.culprit and found.culprit == point.git_commit != before.git_commit:
        return True
    if not (0 <= found.good < at and start < found.bad and (finding.step or found.bad == at)):
        return False
    if found.culprit in {each.git_commit for each in series} - {None}:
        return False  # It came in at another run.
    # Nothing of ours can be behind a drop at which nothing of ours changed.
    return not found.culprit or any(cause.kind != "served_model" for cause in finding.causes)


def _read_bisections(source: Reader, series: Sequence[Point]) -> Iterator[Bisected]:
    """Yield the bisections of one model's series. Of those with the same ends, the last counts."""
    pair = series[0].benchmark, series[0].model
    starts = (each.event for each in read_indexed_events(source, BisectionStarted))
    by_ends: dict[tuple[int, int], list[Bisected]] = defaultdict(list)
    for bisection in dict.fromkeys(e.bisection for e in starts if (e.benchmark, e.model) == pair):
        chosen = read_indexed_events(source, BisectionEndsChosen, bisection)
        if not (chosen and (endings := read_indexed_events(source, BisectionEnded, bisection))):
            continue
        ends, ended = chosen[-1].event, endings[-1].event
        texts = read_texts(source, [ended.message, ended.culprit])
        good = max(_places(source, ends.good, series), default=-1)
        bad = min((n for n in _places(source, ends.bad, series) if n > good), default=-1)
        message = texts.get(ended.message, "Its finding was redacted.")
        found = Bisected(bisection, message, texts.get(ended.culprit), good, bad)
        by_ends[good, bad].append(found)
    for attempts in by_ends.values():
        # A later attempt that was cut short does not undo a culprit.
        yield next((each for each in reversed(attempts) if each.culprit), attempts[-1])


def _places(source: Reader, end: Sequence[str], series: Sequence[Point]) -> list[int]:
    """Find the runs of a series that are among an end's, or else that are like its trials."""
    if own := [n for n, point in enumerate(series) if point.run in end]:
        return own
    trials: Iterator[Run] = filter(None, (get_run(source, run) for run in end))
    made = {(trial.model_version, trial.git_commit) for trial in trials}
    exact = [n for n, p in enumerate(series) if (p.model_version, p.git_commit) in made]
    versions = {version for version, _ in made}
    return exact or [n for n, point in enumerate(series) if point.model_version in versions]
