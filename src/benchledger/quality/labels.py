"""Draws blind samples of stored answers for people to grade, and records their labels.

A label belongs to the item's content and the answer's text. So it still counts when the judge
changes, and lapses when the item does. A label for a secondary judge's metric counts only for that
metric, and one for groundedness only with the same passages.
"""

import getpass
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import inf
from typing import NamedTuple

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.corrections import RandomDraw
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.events import LabelRecorded
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.responses import Response
from benchledger.domain.runs import Result, Run
from benchledger.domain.values import FrozenModel, validate_as
from benchledger.formats.labels import BlindAnswer, read_sheet
from benchledger.formats.tables import Table
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.label_order import latest_with_answers, random_order
from benchledger.queries.versions import find_version
from benchledger.scoring.base import ScoringError
from benchledger.scoring.judge.case import CaseView
from benchledger.scoring.judge.grounded import grounded_case
from benchledger.scoring.judge.prompt import rubric_text, shown_answer
from benchledger.scoring.registry import rubric_of
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.labels import has_answers
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.runs import find_run, list_runs, list_series
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import get_version, read_entries, read_items

RECENT_RESULTS = 10_000
FEWEST_ANSWERS = 20
FEWEST_UNUSUAL = 3
"""How many answers must have another grade than the commonest, for kappa to mean anything."""
_GROUNDED_RUBRIC = (
    "Yes if the passages support every claim of the answer, and no if one is unsupported, even if "
    "it is true. An answer without claims is right only if the passages do not hold the answer."
)


class StoredAnswer(NamedTuple):
    """One distinct answer to one item, however often it was given."""

    entry: ItemEntry
    hash: str
    result: Result
    """The latest result with this answer that has a grade, or the first if none has."""
    model_versions: frozenset[str]


class RecordedLabels(FrozenModel):
    """How many labels were recorded. Its attributes are the keys of `label --from FILE --json`."""

    benchmark: str
    by: str
    recorded: int
    unchanged: int


def find_labelled(source: Reader, reference: str) -> tuple[BenchmarkVersion, Run | None]:
    """Find the benchmark version that is to be labelled, and the run if `reference` names one."""
    try:
        return find_version(source, reference), None
    except InputError:
        if not re.fullmatch(r"[0-9a-fA-F]{4,}|.+:.+", reference):
            raise
    run = find_run(source, reference)
    if run.trial:
        raise InputError(f"Run {run.run} is a trial, whose answers are not labelled. Name another.")
    return get_version(source, run.benchmark, run.benchmark_version), run


def draw_sample(
    source: Reader,
    benchmark: str,
    size: int,
    by: str | None = None,
    *,
    metric: str | None = None,
) -> list[BlindAnswer]:
    """Draw up to `size` answers that `by` has not labelled, at random and without model or score.

    The sample stays the same until they label some. If `benchmark` names a run, only its answers
    are drawn, and first those that nobody has labelled, so that people can share the work.
    `metric` names a secondary judge to label for.
    """
    version, run = find_labelled(source, benchmark)
    every = [run] if run else list_runs(source, version.benchmark)
    runs = [each for each in every if each.benchmark_version == version.version]
    graded = labelled_grades(version, metric)[0]
    stored = stored_answers(source, runs, graded)
    readable, problem = blind_answers(source, version, graded, stored)
    if not readable:
        raise nothing_to_grade(version, problem)
    own = read_own_labels(source, version.benchmark, labeller(by))
    order = in_labelling_order(source, runs, graded, readable.keys() - own.keys())
    if run:
        done = without_models(source, version, read_labels(source, version.benchmark))
        order.sort(key=done.__contains__)
    return [readable[key] for key in order[:size]]


def in_labelling_order(
    source: Reader, runs: Sequence[Run], graded: GradeSource, answers: Iterable[str]
) -> list[str]:
    """Sort answer ids so that wherever one stops, each model's latest run has a random sample.

    The answers that only older runs gave follow, shuffled.
    """
    times: dict[str, float] = {}
    for run in latest_with_answers(source, runs):
        for time, entry, result in random_order(source, run):
            if result.answer is not None:
                key = answer_id(entry.hash, graded.answer_hash(result))
                times[key] = min(time, times.get(key, inf))
    return sorted(answers, key=lambda key: (times.get(key, inf), key))


def blind_answers(
    source: Reader,
    version: BenchmarkVersion,
    graded: GradeSource,
    stored: Mapping[str, StoredAnswer],
) -> tuple[dict[str, BlindAnswer], str | None]:
    """Read those of the answers that can be graded, and what kept a judge from one of the rest."""
    items = read_items(source, {answer.entry for answer in stored.values()})
    responses = read_responses(source, [answer.result for answer in stored.values()])
    view = CaseView(graded.show, version.prompt)
    readable, problem = {}, None
    for (key, answer), response in zip(stored.items(), responses, strict=True):
        if response and (item := items.get(answer.entry.id)):
            try:
                view.extras(item, response)  # What no judge could be shown, no person can.
                readable[key] = _as_blind_answer(graded, view, key, item, response)
            except ScoringError as error:
                problem = str(error)
    return readable, problem


def nothing_to_grade(version: BenchmarkVersion, problem: str | None) -> InputError:
    remedy = problem or "Run a model on it, or import a full log."
    return InputError(f"The ledger holds no answers to {version} that can be graded. {remedy}")


def record_labels(
    store: Store,
    benchmark: str,
    labels: Mapping[str, float] | Table,
    by: str | None = None,
    *,
    metric: str | None = None,
) -> RecordedLabels:
    """Record a person's labels, given as grades from 0 to 1 by answer id, or as a sheet of them.

    All are recorded, or none. A person's new grade for an answer replaces their old one. An id
    says which metric it was drawn for, and `metric` refuses those of any other.
    """
    version, person = find_labelled(store, benchmark)[0], labeller(by)
    name, sources = version.benchmark, labelled_grades(version, metric)
    runs = list_runs(store, name)
    stored = stored_answers(store, recent_runs(store, runs), sources[0])
    if isinstance(labels, Table) or labels.keys() - stored.keys():
        for graded in sources:
            stored |= stored_answers(store, runs, graded)
    if isinstance(labels, Table):
        labels = read_sheet(labels, stored.__contains__)
    for key, value in labels.items():
        if key not in stored or not 0 <= value <= 1:
            raise InputError(
                f"Cannot label {key!r} with {value}. Give an id from a sample of {name}, and a "
                "number from 0 to 1."
            )
    return save_labels(store, name, {stored[key]: value for key, value in labels.items()}, person)


def save_labels(
    store: Store,
    benchmark: str,
    grades: Mapping[StoredAnswer, float],
    person: str,
    draws: Sequence[tuple[StoredAnswer, RandomDraw]] = (),
) -> RecordedLabels:
    """Record those of a person's grades, and of their `draws`, that differ from their latest."""
    events = {}
    for answer, value in grades.items():
        content = {"item_hash": answer.entry.hash, "answer_hash": answer.hash}
        fields = {"benchmark": benchmark, "value": value, "by": person, **content}
        events[answer_id(**content)] = validate_as(LabelRecorded, fields, "The label")
    with store.writing() as writer:
        known = read_own_labels(writer, benchmark, person)
        stated = read_draws(writer, benchmark).get(person.casefold(), set())
        new: dict[str, list[LabelRecorded]] = {}
        for answer, draw in (pair for pair in draws if pair[1] not in stated):
            key = answer_id(answer.entry.hash, answer.hash)
            new.setdefault(key, []).append(events[key].model_copy(update={"drawn": draw}))
        new = {key: [each] for key, each in events.items() if known.get(key) != each.value} | new
        writer.append(*chain(*new.values()))
    return RecordedLabels(
        benchmark=benchmark, by=person, recorded=len(new), unchanged=len(events) - len(new)
    )


def read_labels(source: Reader, benchmark: str) -> dict[str, dict[str, float]]:
    """Read each person's latest grade, by answer id and then by person.

    Names that differ only in case are one person's, since a phone capitalises what is typed.
    """
    labels: dict[str, dict[str, float]] = {}
    spellings: dict[str, str] = {}
    for *_, label in read_indexed_events(source, LabelRecorded, benchmark):
        person = spellings.setdefault(label.by.casefold(), label.by)
        labels.setdefault(answer_id(label.item_hash, label.answer_hash), {})[person] = label.value
    return labels


def read_draws(source: Reader, benchmark: str) -> dict[str, set[RandomDraw]]:
    """Read each person's latest stated sample of each population, by their name in lower case."""
    samples: dict[tuple[str, str], tuple[str, set[RandomDraw]]] = {}
    for *_, label in read_indexed_events(source, LabelRecorded, benchmark):
        if draw := label.drawn:
            key = label.by.casefold(), draw.population
            if key not in samples or samples[key][0] != draw.sample:
                samples[key] = draw.sample, set()
            samples[key][1].add(draw)
    draws: dict[str, set[RandomDraw]] = {}
    for (person, _), (_, sample) in samples.items():
        draws.setdefault(person, set()).update(sample)
    return draws


def without_models(
    source: Reader, version: BenchmarkVersion, labels: Mapping[str, Mapping[str, float]]
) -> dict[str, dict[str, float]]:
    """Drop the labels that were given under the name of one of the benchmark's models or judges."""
    ids = [model for benchmark, model in list_series(source) if benchmark == version.benchmark]
    for graded in grade_sources(version.scorer):
        ids += graded.spec.judge_ids if graded.spec else ()
    models = {name.casefold() for id_ in ids for name in (id_, id_.rpartition("/")[2])}
    kept = (
        (key, {name: value for name, value in given.items() if name.casefold() not in models})
        for key, given in labels.items()
    )
    return {key: given for key, given in kept if given}


def read_own_labels(source: Reader, benchmark: str, person: str) -> dict[str, float]:
    """Read one person's latest grades by answer id, in the order in which they first gave them."""
    return {
        answer_id(label.item_hash, label.answer_hash): label.value
        for *_, label in read_indexed_events(source, LabelRecorded, benchmark)
        if label.by.casefold() == person.casefold()
    }


def stored_answers(
    source: Reader, runs: Iterable[Run], graded: GradeSource
) -> dict[str, StoredAnswer]:
    """Read the distinct answers of `runs`, by answer id, leaving out trials.

    The runs must be of one benchmark, oldest first.
    """
    entries: dict[str, dict[str, ItemEntry]] = {}
    answers: dict[str, StoredAnswer] = {}
    for run in (run for run in runs if not run.trial):
        if (version := run.benchmark_version) not in entries:
            entries[version] = {e.id: e for e in read_entries(source, run.benchmark, version)}
        for result in run.as_shown(read_results(source, run.run)):
            if result.answer is None:
                continue
            entry, digest = entries[version][result.item], graded.answer_hash(result)
            key, models = answer_id(entry.hash, digest), frozenset([run.model_version])
            if earlier := answers.get(key):
                models |= earlier.model_versions
                result = earlier.result if graded.grade(result) is None else result
            answers[key] = StoredAnswer(entry, digest, result, models)
    return answers


def labelled_grades(version: BenchmarkVersion, metric: str | None) -> list[GradeSource]:
    """List the grades that can be labelled, the score first, or only the one that is named."""
    sources = grade_sources(version.scorer)
    if metric is None:
        return sources
    named = {each.metric or each.spec.rule.name: each for each in sources if each.spec}
    if metric not in named:
        raise InputError(
            f"{version} has no judge whose metric is {metric}. {suggestion(metric, named)} "
            "Without --metric, the score is labelled."
        )
    return [named[metric]]


def recent_runs(source: Reader, runs: Sequence[Run]) -> list[Run]:
    """Take the latest runs with answers until they hold `RECENT_RESULTS`, oldest first."""
    latest: list[Run] = []
    results = 0
    for run in reversed(runs):
        if results < RECENT_RESULTS and not run.trial and has_answers(source, run.run):
            latest.append(run)
            results += run.scored
    return latest[::-1]


def answer_id(item_hash: str, answer_hash: str) -> str:
    """Derive an answer's id. The prefix keeps a spreadsheet from reading it as a number."""
    return f"ans-{text_hash(item_hash + answer_hash)[:14]}"


def _as_blind_answer(
    graded: GradeSource, view: CaseView, key: str, item: Item, response: Response
) -> BlindAnswer:
    """Present an answer as a judge is shown it, so that a person grades the same thing."""
    if graded.is_grounded:
        (_, task), *parts = grounded_case(view, item, response)
        reference, rubric = "", _GROUNDED_RUBRIC
    else:
        task, parts = view.task(item), view.extras(item, response)
        rubrics = rubric_of(graded.spec) if graded.spec else None, item.rubric
        reference = " | ".join(item.target)
        rubric = "\n".join(filter(None, map(rubric_text, rubrics)))
    return BlindAnswer(
        id=key,
        question="\n\n".join([task, *(f"{name.capitalize()}:\n{text}" for name, text in parts)]),
        reference=reference,
        rubric=rubric,
        answer=shown_answer(response),
    )


def labeller(name: str | None) -> str:
    try:
        return (name or "").strip() or getpass.getuser()
    except (KeyError, OSError) as error:
        raise InputError("This account has no user name. Say who labels: --by NAME") from error
