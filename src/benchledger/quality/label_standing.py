"""Finds out which labels an audit would count, and how to bring back those that it would not.

An audit compares a label with the score that the audited version gave the same answer. A new
rubric makes a new version, which has not scored the labelled answers until they are rescored.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.config.scorers import scorer_builder
from benchledger.domain.benchmarks import BenchmarkVersion, ScorerSettings
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.events import LabelRecorded
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run, without_partial
from benchledger.domain.values import validate_as
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.labels import StoredAnswer, answer_id
from benchledger.queries.versions import find_version
from benchledger.scoring.judge.member import read_rubric
from benchledger.scoring.judge.prompt import rubric_text
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions, read_entries


class LabelledAnswer(NamedTuple):
    answer: StoredAnswer
    graded: GradeSource
    run: Run


class LabelStanding(NamedTuple):
    """A benchmark's labelled answers, by id, as the next audit would find them."""

    version: BenchmarkVersion
    is_edited: bool
    """The project file has a rubric that no run was scored by, so `version` has an older one."""
    counted: dict[str, LabelledAnswer]
    to_rescore: dict[str, LabelledAnswer]
    lapsed: int
    """How many are of items that have changed since, or have no score."""

    def notes(self) -> Iterator[str]:
        """Explain why labels do not count. The last sentence leads to `commands`."""
        if self.lapsed:
            yield (
                f"The audit leaves out {format_count(self.lapsed, 'labelled answer')}. A label "
                "needs a score to compare with, and lapses when the prompt or its item changes, "
                "as by an edit of the item's own rubric."
            )
        if self.is_edited:
            yield "The rubric was edited. Until a run or a rescore, answers come with the old one."
        if self.to_rescore:
            yield (
                f"The current scorer and rubric have not scored "
                f"{format_count(len(self.to_rescore), 'labelled answer')}, which the audit "
                "therefore leaves out. Rescoring brings the labels back:"
            )

    def commands(self) -> Iterator[str]:
        for run in {each.run.run: each.run for each in self.to_rescore.values()}.values():
            if run.status != "complete":
                yield f"benchledger resume {run.run}"
            yield f"benchledger rescore {run.run}"


def read_standing(source: Reader, project: Project, benchmark: str) -> LabelStanding:
    runs = [run for run in list_runs(source, benchmark) if not run.trial]
    versions = {each.version: each for each in list_versions(source, benchmark)}
    audited = _audited_version(source, project, benchmark, runs, versions)
    version = audited or find_version(source, benchmark)
    search = _Search(source, version)
    current = [run for run in runs if audited and run.benchmark_version == version.version]
    counted = search.take(current[::-1], scored_only=True)
    # These are the runs that `rescore` accepts, at best without a `resume`.
    others = [
        run
        for run in reversed(runs)
        if not audited or run.benchmark_version != version.version
        if versions[run.benchmark_version].prompt_context == version.prompt_context
    ]
    to_rescore = search.take(sorted(others, key=lambda run: run.status != "complete"))
    return LabelStanding(version, not audited, counted, to_rescore, len(search.missing))


class _Search:
    """Looks for the labelled answers run by run, reading only the items that are still missing."""

    def __init__(self, source: Reader, version: BenchmarkVersion) -> None:
        self._source, self._version = source, version
        self._graded = grade_sources(version.scorer)
        self._entries: dict[str, dict[str, list[ItemEntry]]] = {}
        events = read_indexed_events(source, LabelRecorded, version.benchmark)
        self.missing = {answer_id(e.item_hash, e.answer_hash): e.item_hash for *_, e in events}

    def take(self, runs: Sequence[Run], *, scored_only: bool = False) -> dict[str, LabelledAnswer]:
        found = {}
        for run in runs:
            for key, labelled in self._labelled_in(run):
                if not scored_only or labelled.graded.grade(labelled.answer.result) is not None:
                    found[key] = labelled
                    del self.missing[key]
        return found

    def _labelled_in(self, run: Run) -> Iterator[tuple[str, LabelledAnswer]]:
        entries = {
            entry.id: entry
            for digest in self.missing.values()
            if digest in self._items(self._version.version)
            for entry in self._items(run.benchmark_version).get(digest, ())
        }
        for result in run.as_shown(read_results(self._source, run.run, entries) if entries else ()):
            for graded in self._graded if result.answer else ():
                entry, digest = entries[result.item], graded.answer_hash(result)
                if (key := answer_id(entry.hash, digest)) in self.missing:
                    answer = StoredAnswer(entry, digest, result, frozenset([run.model_version]))
                    yield key, LabelledAnswer(answer, graded, run)

    def _items(self, version: str) -> dict[str, list[ItemEntry]]:
        """Return a version's entries by their hash, which an item's copies share."""
        if version not in self._entries:
            by_hash = self._entries[version] = {}
            for entry in read_entries(self._source, self._version.benchmark, version):
                by_hash.setdefault(entry.hash, []).append(entry)
        return self._entries[version]


def _audited_version(
    source: Reader,
    project: Project,
    benchmark: str,
    runs: Sequence[Run],
    versions: dict[str, BenchmarkVersion],
) -> BenchmarkVersion | None:
    """Return the latest run's version of those with the project file's rubrics, if there is one.

    The file's own version is not built, since that would read datasets and run the user's code.
    """
    rubrics = []
    with suppress(InputError):  # A rubric that cannot be read stops the audit, but not the grading.
        rubrics = _configured_rubrics(project, benchmark)
    if not runs or not rubrics:
        return find_version(source, benchmark)
    used = dict.fromkeys(run.benchmark_version for run in reversed(without_partial(runs)))
    return next((versions[v] for v in used if _stored_rubrics(versions[v]) == rubrics), None)


def _configured_rubrics(project: Project, benchmark: str) -> list[str]:
    """List the rubrics of the benchmark's judges in the project file."""
    settings = project.settings.benchmarks.get(benchmark)
    if not (scorer := settings and settings.scorer):
        return []
    listed = scorer.arguments.get("scorers")
    parts = (
        [validate_as(ScorerSettings, each, benchmark) for each in listed]
        if isinstance(listed, list)
        else [scorer]
    )
    lookup = scorer_builder(project).project
    return sorted(
        rubric_text(read_rubric(part.arguments.get("rubric"), lookup, "The judge's rubric"))
        for part in parts
        if part.name == "judge"
    )


def _stored_rubrics(version: BenchmarkVersion) -> list[str]:
    specs = (each.spec for each in grade_sources(version.scorer) if each.spec)
    return sorted(rubric_text(s.arguments.get("rubric")) for s in specs if s.name == "judge")
