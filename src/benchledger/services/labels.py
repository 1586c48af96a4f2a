"""Grades answers one at a time, and counts the labels towards what an audit needs."""

from collections import Counter
from shlex import quote
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.runs import Run
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.label_correction import correct_models, correct_run
from benchledger.quality.label_files import record_file
from benchledger.quality.label_queue import LabelQueue
from benchledger.quality.label_standing import LabelStanding, read_standing
from benchledger.quality.labels import (
    FEWEST_ANSWERS,
    FEWEST_UNUSUAL,
    StoredAnswer,
    find_labelled,
    read_labels,
    save_labels,
)
from benchledger.services.outcomes import Notify
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader

__all__ = [
    "GradeSource",
    "LabelCount",
    "LabelQueue",
    "LabelStanding",
    "StoredAnswer",
    "advise_one_model",
    "corrected_scores",
    "count_labels",
    "count_sample",
    "find_labelled",
    "grade_sources",
    "read_standing",
    "record_file",
    "report_standing",
    "save_labels",
]


class LabelCount(NamedTuple):
    """The labelled answers that an audit would count, whoever labelled them."""

    answers: int
    unusual: int
    """How many have a label other than the commonest. Scores play no part, as they are secret."""

    @property
    def share(self) -> float:
        return min(self.answers / FEWEST_ANSWERS, 1.0)  # To a progress bar, the integer 1 is 1%.

    def __str__(self) -> str:
        if self.answers < FEWEST_ANSWERS:
            return f"Labelled: {self.answers} of the {FEWEST_ANSWERS} answers that the audit needs."
        if self.unusual < FEWEST_UNUSUAL:
            return (
                f"Labelled: {self.answers:,} answers, but nearly all have one grade. The audit may "
                f"need {FEWEST_UNUSUAL} with another, so go on, or run a weaker model too."
            )
        return (
            f"Labelled: {self.answers:,} answers, and the audit needs {FEWEST_ANSWERS}. More make "
            "it more precise."
        )


def count_labels(source: Reader, standing: LabelStanding, graded: GradeSource) -> LabelCount:
    labels = read_labels(source, standing.version.benchmark)
    counted = (key for key, each in standing.counted.items() if each.graded == graded)
    given = [set(map(graded.compared, labels[key].values())) for key in counted]
    usual = {grade for grade, _ in Counter(g for each in given for g in each).most_common(1)}
    return LabelCount(len(given), sum(each != usual for each in given))


class SampleCount(NamedTuple):
    """The labelled answers in one run's random sample."""

    answers: int
    is_enough: bool

    @property
    def share(self) -> float:
        return 1.0 if self.is_enough else min(self.answers / FEWEST_ANSWERS, 1.0)

    def __str__(self) -> str:
        if self.is_enough:
            return f"This run's sample has {self.answers:,} labels. More narrow the interval."
        return f"This run's sample has {self.answers} of the {FEWEST_ANSWERS} labels that it needs."


def count_sample(source: Reader, run: Run, graded: GradeSource) -> SampleCount:
    found = (each for each in correct_run(source, run) if each.metric == graded.metric)
    return next((SampleCount(c.labels, c.score is not None) for c in found), SampleCount(0, False))


def corrected_scores(source: Reader, reference: str) -> list[CorrectedScore]:
    """Correct the score of the run that is named, or else each model's on the benchmark."""
    version, run = find_labelled(source, reference)
    if run:
        return correct_run(source, run)
    return correct_models(source, version.benchmark, version.version)


def advise_one_model(source: Reader, reference: str, notify: Notify) -> None:
    """Say that a sample is shared among several models, before anyone spends time on it."""
    version, run = find_labelled(source, reference)
    runs = (each for each in list_runs(source, version.benchmark) if not each.trial)
    models = {each.model for each in runs if each.benchmark_version == version.version}
    if run is None and len(models) > 1:
        notify(
            f"The sample is spread over {len(models)} models. To correct one model's score with "
            f"fewer labels: benchledger label {quote(f'{version.benchmark}:MODEL')}",
            "info",
        )


def report_standing(source: Reader, project: Project, reference: str, notify: Notify) -> None:
    """Warn of the labels that an audit would leave out, unless a version or a run is named."""
    if "@" not in reference and find_labelled(source, reference)[1] is None:
        standing = read_standing(source, project, reference)
        if lines := [*standing.notes(), *standing.commands()]:
            notify("\n".join(lines), "warning")
