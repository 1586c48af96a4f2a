"""Finds out which labels an audit would count, and how to bring back those that it would not.

An audit compares a label with the score that the audited version gave the same answer. A new
rubric makes a new version, which has not scored the labelled answers until they are rescored.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.config.scorers import scorer_builder
from benchledger.domain.benchmarks import BenchmarkVersion, PromptContext, ScorerSettings
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.events import LabelRecorded
from benchledger.domain.hashing import short
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run, without_partial
from benchledger.domain.values import validate_as
from benchledger.quality.context import AuditContext
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.labels import StoredAnswer, answer_id
from benchledger.queries.versions import find_version
from benchledger.scoring.judge.member import read_rubric
from benchledger.scoring.judge.prompt import rubric_text
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.labels import locate_answers
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions, read_entries


class LabelledAnswer(NamedTuple):
    answer: StoredAnswer
    graded: GradeSource
    run: Run


_Found = dict[str, LabelledAnswer]


class LabelStanding(NamedTuple):
    """A benchmark's labelled answers, by id, as the next audit would find them."""

    version: BenchmarkVersion
    is_edited: bool
    """The project file has a rubric that no run was scored by, so `version` has an older one."""
    counted: _Found
    to_rescore: _Found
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
            yield "The rubric was edited. You see the old one until a run is scored by the new."
        if self.to_rescore:
            yield _explain_rescoring(self.to_rescore)

    def commands(self) -> Iterator[str]:
        return _rescore_commands(self.to_rescore)


def read_standing(source: Reader, project: Project, benchmark: str) -> LabelStanding:
    runs = [run for run in list_runs(source, benchmark) if not run.trial]
    audited = _audited_version(source, project, benchmark, runs)
    version = audited or find_version(source, benchmark)
    search = _Search(source, benchmark, grade_sources(version.scorer))
    entries = read_entries(source, benchmark, version.version) if search.missing else []
    counted, to_rescore = search.sort_out(
        runs, audited.version if audited else None, entries, version.prompt_context
    )
    return LabelStanding(version, not audited, counted, to_rescore, len(search.missing))


def advise_rescoring(context: AuditContext) -> str | None:
    """Say how to bring back the labels that an audit leaves out, if rescoring would."""
    runs = [run for run in list_runs(context.source, context.name) if not run.trial]
    _, found = _Search(context.source, context.name, [context.graded]).sort_out(
        runs,
        context.version,
        context.entries,
        PromptContext.of(context.prompt, context.graded.spec),
    )
    commands = _rescore_commands(found, "--to", f"{context.name}@{short(context.version)}")
    return f"{_explain_rescoring(found)} {' && '.join(commands)}" if found else None


def _explain_rescoring(answers: _Found) -> str:
    count = format_count(len(answers), "labelled answer")
    return f"Today's scorer and rubric have not scored {count}. Rescoring brings the labels back:"


def _rescore_commands(answers: _Found, *options: str) -> Iterator[str]:
    for run in {each.run.run: each.run for each in answers.values()}.values():
        if run.status != "complete":
            yield f"benchledger resume {run.run}"
        yield shlex.join(["benchledger", "rescore", run.run, *options])


class _Search:
    """Looks for the labelled answers run by run, reading only the items that are still missing."""

    def __init__(self, source: Reader, benchmark: str, graded: Sequence[GradeSource]) -> None:
        self._source, self._benchmark, self._graded = source, benchmark, graded
        self._entries: dict[str, dict[str, list[ItemEntry]]] = {}
        labels = [label for *_, label in read_indexed_events(source, LabelRecorded, benchmark)]
        self.missing = {answer_id(e.item_hash, e.answer_hash): e.item_hash for e in labels}
        # Where a label's hash is that of the answer's text, one query says where to look.
        is_plain = all(each.answer_hash(Result("", 0, answer="a")) == "a" for each in graded)
        texts = {label.answer_hash for label in labels}
        self._places = locate_answers(source, benchmark, texts) if is_plain and texts else None

    def sort_out(
        self,
        runs: Sequence[Run],
        version: str | None,
        entries: Sequence[ItemEntry],
        asked: PromptContext,
    ) -> tuple[_Found, _Found]:
        """Find the answers that `version` has scored, and those that `rescore` could add to it."""
        items = {entry.hash for entry in entries}
        current = [run for run in reversed(runs) if run.benchmark_version == version]
        counted = self._take(current, items, scored_only=True)
        versions = list_versions(self._source, self._benchmark)
        alike = {each.version for each in versions if each.prompt_context == asked} - {version}
        others = [run for run in reversed(runs) if run.benchmark_version in alike]
        others.sort(key=lambda run: run.status != "complete")  # Those need no `resume`.
        return counted, self._take(others, items, scored_only=False)

    def _take(self, runs: Sequence[Run], items: set[str], *, scored_only: bool) -> _Found:
        found = {}
        for run in runs:
            for key, labelled in self._labelled_in(run, items):
                if not scored_only or labelled.graded.grade(labelled.answer.result) is not None:
                    found[key] = labelled
                    del self.missing[key]
        return found

    def _labelled_in(self, run: Run, items: set[str]) -> Iterator[tuple[str, LabelledAnswer]]:
        if self._places is not None and run.run not in self._places:
            return
        entries = {
            entry.id: entry
            for digest in items.intersection(self.missing.values())
            for entry in self._items(run.benchmark_version).get(digest, ())
            if self._places is None or entry.id in self._places[run.run]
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
            for entry in read_entries(self._source, self._benchmark, version):
                by_hash.setdefault(entry.hash, []).append(entry)
        return self._entries[version]


def _audited_version(
    source: Reader,
    project: Project,
    benchmark: str,
    runs: Sequence[Run],
) -> BenchmarkVersion | None:
    """Return the latest run's version of those with the project file's rubrics, if there is one.

    The file's own version is not built, since that would read datasets and run the user's code.
    """
    rubrics = []
    with suppress(InputError):  # A rubric that cannot be read stops the audit, but not the grading.
        rubrics = _configured_rubrics(project, benchmark)
    if not runs or not rubrics:
        return find_version(source, benchmark)
    versions = {each.version: each for each in list_versions(source, benchmark)}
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
