"""Finds out which labels an audit would count, and how to bring back those that it would not.

An audit compares a label with the score that the audited version gave the same answer. A new
rubric makes a new version, which has not scored the labelled answers until they are rescored.
"""

import shlex
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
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
from benchledger.queries.versions import find_current_version, find_version
from benchledger.scoring.judge.case import CaseView
from benchledger.scoring.judge.member import read_panel
from benchledger.scoring.judge.prompt import rubric_text
from benchledger.scoring.registry import scorer_class
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.labels import read_answered
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, split_into_chunks
from benchledger.storage.versions import list_versions, read_entries


class LabelledAnswer(NamedTuple):
    answer: StoredAnswer
    graded: GradeSource
    run: Run


_Found = dict[str, LabelledAnswer]
_Judge = tuple[list[str], str, tuple[str, ...], bool]
"""A panel's models, its rubric, what else it is shown, and whether it gives ratings."""
_RUNS_AT_ONCE = 25


class LabelStanding(NamedTuple):
    """A benchmark's labelled answers, by id, as the next audit would find them."""

    version: BenchmarkVersion
    is_edited: bool
    """No run was scored by today's items, judges and rubrics, so `version` is an older one."""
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
            yield (
                "The benchmark, its judge or its rubric was edited. You see the old version until "
                "a run is scored by the new."
            )
        if self.to_rescore:
            yield _explain_rescoring(self.to_rescore)

    def commands(self) -> Iterator[str]:
        return _rescore_commands(self.to_rescore)


def read_standing(source: Reader, project: Project, benchmark: str) -> LabelStanding:
    runs = [run for run in list_runs(source, benchmark) if not run.trial]
    audited = _audited_version(source, project, benchmark, runs)
    has_runs = not runs or any(audited and r.benchmark_version == audited.version for r in runs)
    version = audited if audited and has_runs else find_version(source, benchmark)
    target = audited or version
    search = _Search(source, benchmark, grade_sources(version.scorer))
    entries = read_entries(source, benchmark, target.version) if search.missing else []
    counted, to_rescore = search.sort_out(
        runs, audited.version if audited else None, entries, target.prompt_context
    )
    return LabelStanding(version, version != audited, counted, to_rescore, len(search.missing))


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
    """Looks for the labelled answers from the newest run back, among the items still missing."""

    def __init__(self, source: Reader, benchmark: str, graded: Sequence[GradeSource]) -> None:
        self._source, self._benchmark, self._graded = source, benchmark, graded
        labels = [label for *_, label in read_indexed_events(source, LabelRecorded, benchmark)]
        self.missing = {(label.item_hash, label.answer_hash) for label in labels}
        self._entries = cache(partial(read_entries, source, benchmark))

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
        found: _Found = {}
        for version, alike in groupby(runs, key=lambda run: run.benchmark_version):
            for chunk in split_into_chunks(alike, _RUNS_AT_ONCE):
                if not (wanted := items.intersection(item for item, _ in self.missing)):
                    return found
                entries = {e.id: e for e in self._entries(version) if e.hash in wanted}
                for run, result in read_answered(self._source, chunk, entries):
                    found |= self._take_result(run, entries[result.item], result, scored_only)
        return found

    def _take_result(self, run: Run, entry: ItemEntry, result: Result, scored_only: bool) -> _Found:
        found = {}
        for graded in self._graded:
            key = entry.hash, graded.answer_hash(result)
            if key in self.missing and not (scored_only and graded.grade(result) is None):
                self.missing.remove(key)
                answer = StoredAnswer(entry, key[1], result, frozenset([run.model_version]))
                found[answer_id(*key)] = LabelledAnswer(answer, graded, run)
        return found


def _audited_version(
    source: Reader, project: Project, benchmark: str, runs: Sequence[Run]
) -> BenchmarkVersion | None:
    """Return the version that an audit would check now, or None if the ledger lacks it.

    The project file's own version is not built, since that would read datasets and run the user's
    code. It is taken to be the one last used of those that have the file's judges.
    """
    settings = project.settings.benchmarks.get(benchmark)
    if not (runs and settings):
        return find_version(source, benchmark)
    last = (find_version if settings.is_for_logs else find_current_version)(source, benchmark)
    try:
        judges = settings.scorer and _configured_judges(project, settings.scorer)
    except InputError:  # A judge that cannot be read stops the audit, but not the grading.
        return last
    if judges is None:
        return last
    versions = {each.version: each for each in list_versions(source, benchmark)}
    used = dict.fromkeys(run.benchmark_version for run in reversed(without_partial(runs)))
    known = last, *(versions[each] for each in used)
    return next((v for v in known if _stored_judges(v) == judges), None)


def _configured_judges(project: Project, scorer: ScorerSettings) -> list[_Judge]:
    listed = scorer.arguments.get("scorers")
    parts = (
        [validate_as(ScorerSettings, each, "A scorer") for each in listed]
        if isinstance(listed, list)
        else [scorer]
    )
    lookup, judges = scorer_builder(project).project, []
    for part in parts:
        if scorer_class(part.name).traits.asks_judges:
            own = {k: v for k, v in part.arguments.items() if k not in ("as", "primary")}
            members, rubric, _, view, ratings = read_panel(own, lookup, part.name)
            ids = [each.spec.id for each in members]
            judges.append((ids, rubric_text(rubric), view.show, ratings))
    return sorted(judges)


def _stored_judges(version: BenchmarkVersion) -> list[_Judge]:
    specs = (each.spec for each in grade_sources(version.scorer))
    return sorted(
        (
            spec.judge_ids,
            rubric_text(spec.arguments.get("rubric")),
            CaseView.of(spec).show,
            spec.arguments.get("ratings") is not False,
        )
        for spec in specs
        if spec and spec.judge_ids
    )
