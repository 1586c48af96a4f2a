"""Corrects a run's score for its scorer's errors, with the labels of a random sample."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from math import nan
from statistics import fmean

import numpy as np

from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.events import LabelRecorded
from benchledger.domain.runs import Run
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.label_order import (
    DrawnResult,
    latest_with_answers,
    population_hash,
    random_order,
)
from benchledger.quality.labels import (
    FEWEST_ANSWERS,
    answer_id,
    read_draws,
    read_labels,
    without_models,
)
from benchledger.stats.prediction_powered import (
    corrected_mean,
    could_be_random,
    sample_size,
    sample_weights,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.labels import read_answered
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries


def correct_run(source: Reader, run: Run) -> list[CorrectedScore]:
    """Correct a run's score and its secondary judges' metrics, as far as they were labelled.

    If a judged run has none of its benchmark's labels, the one entry says so.
    """
    if run.trial or not read_indexed_events(source, LabelRecorded, run.benchmark):
        return []
    labels = _Labels(source, run.benchmark, run.benchmark_version)
    samples = labels.samples(run)
    is_judged = bool((spec := samples[0].graded.spec) and spec.judge_ids)
    return [each.correct() for each in [s for s in samples if s.is_begun] or samples[:is_judged]]


def correct_models(source: Reader, benchmark: str, version: str) -> list[CorrectedScore]:
    """Correct each model's latest run on a version, or failing that its run with the most labels.

    A run without a labelled answer is left out.
    """
    runs = [r for r in list_runs(source, benchmark) if r.benchmark_version == version]
    if not (runs and read_indexed_events(source, LabelRecorded, benchmark)):
        return []
    labels = _Labels(source, benchmark, version)
    counts = labels.count_by_run(runs)
    found: list[CorrectedScore] = []
    for latest in latest_with_answers(source, runs):
        own = (run for run in reversed(runs) if run.model == latest.model and not run.trial)
        fullest = max(own, key=lambda run: counts[run.run])
        chosen: dict[str | None, CorrectedScore] = {}
        for run in {run.run: run for run in (latest, fullest) if counts[run.run]}.values():
            for each in (sample.correct() for sample in labels.samples(run) if sample.is_begun):
                known = chosen.setdefault(each.metric, each)
                if known.score is None and each.labels > known.labels:
                    chosen[each.metric] = each
        found += chosen.values()
    return found


class _Labels:
    """A benchmark's labels, as they bear on the runs of one version."""

    def __init__(self, source: Reader, benchmark: str, version: str) -> None:
        self._source, self.every = source, read_labels(source, benchmark)
        self._version = get_version(source, benchmark, version)
        self._graded = grade_sources(self._version.scorer)
        self._events = read_indexed_events(source, LabelRecorded, benchmark)
        self.of_people = without_models(source, self._version, self.every)
        people = {name.casefold(): name for given in self.of_people.values() for name in given}
        draws = read_draws(source, benchmark)
        self.draws = {people[name]: draws[name] for name in sorted(draws.keys() & people.keys())}
        self.older = {
            answer_id(label.item_hash, label.answer_hash)
            for _, time, label in self._events
            if time < self._version.time
        }
        """The answers that were labelled before the version was made."""

    def samples(self, run: Run) -> list["_Sample"]:
        order = random_order(self._source, run)
        return [_Sample(run, order, graded, self) for graded in self._graded]

    def count_by_run(self, runs: Sequence[Run]) -> Counter[str]:
        """Count each run's labelled answers, reading only the items that have labels."""
        items = {label.item_hash for *_, label in self._events}
        entries = read_entries(self._source, self._version.benchmark, self._version.version)
        hashes = {entry.id: entry.hash for entry in entries if entry.hash in items}
        return Counter(
            run.run
            for run, result in read_answered(self._source, runs, hashes)
            for graded in self._graded
            if answer_id(hashes[result.item], graded.answer_hash(result)) in self.every
        )


class _Sample:
    """The labelled start of a run's random order, and what people say they drew at random."""

    def __init__(
        self, run: Run, order: Sequence[DrawnResult], graded: GradeSource, labels: _Labels
    ) -> None:
        self._run, self._order, self.graded, self._labels = run, order, graded, labels
        self._keys = [
            answer_id(entry.hash, graded.answer_hash(result)) if result.answer else ""
            for _, entry, result in order
        ]
        self._size = sample_size([key in labels.of_people for key in self._keys])
        self._grades = [graded.grade(each.result) for each in order]
        self._stated: dict[str, list[int]] = {}
        self._denials: list[str] = []
        if labels.draws:
            self._weigh_statements()
        self._drawn = sorted({index for own in self._stated.values() for index in own})
        self._places = [*range(self._size), *(n for n in self._drawn if n >= self._size)]
        self._answers, self._sampled = set(self._keys), {self._keys[n] for n in self._places}
        self._used = labels.of_people.keys() & self._sampled
        self._people = sorted({name for key in self._used for name in labels.of_people[key]})
        self.is_begun = not self._answers.isdisjoint(labels.every)

    def _weigh_statements(self) -> None:
        """Accept each person's own sample of this run, unless its grades show it to be picked."""
        population = population_hash(self._run, self._order, self.graded)
        places = {(each.entry.id, each.result.repeat): n for n, each in enumerate(self._order)}
        grades = {n: grade for n, grade in enumerate(self._grades) if grade is not None}
        for person, draws in self._labels.draws.items():
            own = [places[d.item, d.repeat] for d in draws if d.population == population]
            if all(index < self._size for index in own):
                continue  # The run's own order vouches for them.
            seen = {n: grades[n] for n in own if n in grades}
            clusters = [self._order[n].entry.cluster for n in seen]
            if not seen or could_be_random([*seen.values()], clusters, fmean(grades.values())):
                self._stated[person] = own
            else:
                self._denials.append(
                    f"The sample that {person} stated to be random is not used: the scorer gives "
                    f"its answers {fmean(seen.values()):.1%} and all answers "
                    f"{fmean(grades.values()):.1%}, which chance does not explain."
                )

    @property
    def _command(self) -> str:
        metric = ["--metric", self.graded.metric] if self.graded.metric else []
        return shlex.join(["benchledger", "label", self._run.run, *metric])

    def correct(self) -> CorrectedScore:
        needed = min(FEWEST_ANSWERS, len(self._answers)) or FEWEST_ANSWERS
        score = interval = None
        if self._run.status == "running":
            notes = ["The run has not ended, so its answers cannot be sampled yet."]
        elif len(self._used) < needed:
            notes = [*self._explain_lack(needed)]
        else:
            score, interval = self._estimate()
            notes = [*self._cautions()]
        return CorrectedScore(
            run=self._run.run,
            model=self._run.model,
            metric=self.graded.metric,
            score=score,
            interval=interval,
            labels=len(self._used),
            by=tuple(self._people),
            notes=tuple(notes),
        )

    def _estimate(self) -> tuple[float, tuple[float, float]]:
        times, entries, _ = zip(*self._order, strict=True)
        repeats = Counter(entry.id for entry in entries)
        shares = np.array([1 / repeats[entry.id] for entry in entries])
        weights = np.array([entry.weight for entry in entries])
        given = (self._labels.of_people.get(self._keys[n]) for n in self._places)
        sample_first = [*dict.fromkeys([*self._places, *range(len(entries))])]
        found = corrected_mean(
            np.array(self._grades, float)[sample_first],
            (weights * shares)[sample_first],
            [entries[n].cluster for n in sample_first],
            [fmean(map(self.graded.compared, each.values())) if each else nan for each in given],
            sample_weights(weights, np.array(times), self._size, self._drawn)
            * shares[self._places],
        )
        return found.value, found.interval

    def _explain_lack(self, needed: int) -> Iterator[str]:
        if self.is_begun:
            yield f"Its random sample has {len(self._used)} of the {needed} labels that it takes."
        else:
            yield "The labels are of answers that this run did not give."
        yield from self._left_out()
        yield f"To label its sample: {self._command}"

    def _cautions(self) -> Iterator[str]:
        from benchledger.quality.checks.judges import looks_like_a_model

        if self._stated:
            yield f"It rests on the word of {format_list(self._stated)} that the sample is random."
        if self.graded.is_grounded:
            yield "It is the share of answers whose every claim is supported."
        if suspects := list(filter(looks_like_a_model, self._people)):
            yield f"If {format_list(suspects)} is a model, this is its opinion and not people's."
        if older := len(self._used & self._labels.older):
            yield (
                f"This benchmark version is newer than {older} of the labels. If its scorer was "
                "tuned to them, the correction is too small and the interval too narrow."
            )
        ungraded = self._grades.count(None)
        if ungraded and not self._run.is_unscored:
            yield f"It takes in {format_count(ungraded, 'answer')} that the scorer did not grade."
        if absent := self._run.items * self._run.repeats - len(self._order):
            yield f"It leaves out {format_count(absent, 'result')} without an answer."
        yield from self._left_out()
        if skipped := len(self._sampled - self._used):
            yield (
                f"The interval allows for any label on {format_count(skipped, 'skipped answer')}. "
                f"Skipped answers come first in: {self._command}"
            )

    def _left_out(self) -> Iterator[str]:
        every, of_people = self._labels.every, self._labels.of_people
        yield from self._denials
        unused = len((self._answers & of_people.keys()) - self._used)
        if unused and not self._denials:
            yield (
                f"Left out: {format_count(unused, 'labelled answer')} that came from another "
                "sample, or after too many that were skipped."
            )
            if unused >= FEWEST_ANSWERS and not self._stated:
                yield (
                    "If you drew them at random from this run's answers, record them again with "
                    "`--from FILE --random`."
                )
        labelled = self._answers & every.keys()
        if models := {n for key in labelled for n in every[key] if n not in of_people.get(key, ())}:
            yield f"Left out: the labels by {format_list(sorted(models))}, a model or judge here."
