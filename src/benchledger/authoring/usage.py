"""Says with which settings the dataset file of an authored benchmark gives the frozen version."""

from collections.abc import Iterator
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import Any

from benchledger.authoring.resolved_spec import ResolvedSpec, closed_book_scorer
from benchledger.config.answer_format import prompt_with_format
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import Benchmark, ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.values import JsonObject
from benchledger.scoring.composite import listed_scorers
from benchledger.scoring.registry import build_scorer, rebuild_scorer, users_code


def project_settings(resolved: ResolvedSpec, frozen: Benchmark) -> JsonObject:
    """Returns the benchmark's settings for the project file, apart from its dataset."""
    scorer = rebuild_scorer(frozen.scorer, resolved.project.folder)
    own = resolved.project.settings.benchmarks.get(frozen.name)
    settings: dict[str, Any] = {}
    others = frozen.scorer.others
    parts = [frozen.scorer.primary, *others.values()]
    has_usual_names = all(name == part.metric_name for name, part in others.items())
    if has_usual_names and all(map(_is_stored_as_written, parts)):
        listed = [{"name": p.name, **p.arguments} if p.arguments else p.name for p in parts]
        settings |= {"scorers": listed} if others else {"scorer": listed[0]}
    elif written := _written_scorer(resolved) or (own.scorer if own else None):
        is_list = listed_scorers(written) != [written]
        settings |= written.arguments if is_list else {"scorer": written.model_dump(mode="json")}
    if frozen.prompt and frozen.prompt == prompt_with_format(None, scorer, frozen.items):
        settings["answer_format"] = True
    elif frozen.prompt:
        settings["prompt"] = frozen.prompt
    return settings


def _written_scorer(resolved: ResolvedSpec) -> ScorerSettings | None:
    spec = resolved.spec
    return closed_book_scorer(spec) if spec.closed_book and spec.scorer else spec.scorer


def _is_stored_as_written(spec: ScorerSpec) -> bool:
    """Whether a stored scorer's name and arguments can serve as its settings."""
    try:
        return not users_code(spec) and build_scorer(spec.name, spec.arguments).spec == spec
    except InputError:
        return False


def project_snippet(name: str, dataset: str, settings: JsonObject) -> list[str]:
    """Returns the lines of YAML that add the benchmark to a project file."""
    entries = {"dataset": dataset, **settings}.items()
    # JSON is YAML too, and keeps any text on one line.
    lines = (f"    {key}: {dumps(value, ensure_ascii=False)}" for key, value in entries)
    return ["benchmarks:", f"  {dumps(name, ensure_ascii=False)}:", *lines]


def usage_notes(
    project: Project, frozen: Benchmark, path: Path, settings: JsonObject
) -> Iterator[str]:
    """Yields notes on what it takes for the dataset file to reproduce the frozen version."""
    if not _gives_version(project, frozen, path, settings):
        yield (
            f"Read from {path} with the card's settings, the benchmark has another version: some "
            "kept items change, or this project lacks its scorer."
        )
    own = project.settings.benchmarks.get(frozen.name)
    if own and (project.folder / (own.dataset or "")).resolve() != path.resolve():
        yield f"To use it, make {path} the dataset of {frozen.name} in {PROJECT_FILE}."
    given = own.model_dump(include={"scorer", "prompt", "answer_format"}) if own else {}
    if not _gives_version(project, frozen, path, given):
        yield (
            f"The file holds only items. To run it or an edited copy, give {frozen.name} the "
            f"card's settings in {PROJECT_FILE}."
        )


def _gives_version(project: Project, frozen: Benchmark, path: Path, settings: JsonObject) -> bool:
    entry = BenchmarkSettings.model_validate({**settings, "dataset": str(path.absolute())})
    changed = project.settings.model_copy(update={"benchmarks": {frozen.name: entry}})
    try:
        return resolve_benchmark(replace(project, settings=changed), frozen.name).version == (
            frozen.version
        )
    except InputError:
        return False
