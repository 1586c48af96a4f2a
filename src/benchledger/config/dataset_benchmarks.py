"""Builds a benchmark from a dataset, in a file, on the Hub or in memory, and settles its scorer."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.scorers import (
    build_environment,
    override_scorer,
    reference_columns,
    scorer_builder,
)
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import Benchmark, DatasetReading, ScorerSpec
from benchledger.domain.errors import InputError, format_count, format_list
from benchledger.formats.cells import quoted
from benchledger.formats.columns import TargetNeed, Wanted
from benchledger.formats.datasets import Dataset, load_dataset
from benchledger.formats.hints import NoTargetError
from benchledger.formats.hub import fetch_dataset, is_hub_address
from benchledger.formats.tables import Table, name_key
from benchledger.llm.prompts import template_variables
from benchledger.scoring.base import DatasetNeeds, Scorer
from benchledger.scoring.item_rules import primary_scorer
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.regex_match import ANY_TEXT, Regex
from benchledger.scoring.registry import build_scorer, traits_of
from benchledger.scoring.text import Contains

_WITHOUT_TARGETS = (
    "Or name a scorer that needs no expected answer: judge with a `rubric`, grounded, retrieval, "
    "json with a `schema`, or a python: function that takes no target.\n"
    "If there is no right answer, use --scorer none, and let a judge choose between two runs: "
    "benchledger compare BASELINE CANDIDATE --judge MODEL"
)


def benchmark_from_dataset(
    project: Project, name: str, settings: BenchmarkSettings, table: Table | None = None
) -> Benchmark:
    """Builds the benchmark. A program's own `table` takes the place of the settings' dataset."""
    load = partial(_load, project, settings, table)
    prompt = project.text(settings.prompt)
    variables = template_variables(prompt) if prompt else set()
    environment = build_environment(project, settings)
    scorer = scorer_builder(project).build(settings.scorer) if settings.scorer else None
    wanted = _wanted(settings, [each for each in (environment, scorer) if each])
    for shown in sorted(variables):
        if name_key(shown) in map(name_key, wanted.references):
            raise InputError(
                f"The prompt of {name} shows {{{{ {shown} }}}}, but that column is a reference, "
                "which only scorers may read. Remove it from the prompt or from `references`."
            )
    reason = None
    if environment:
        columns = variables.union(environment.columns)
        dataset, source = load(columns, environment.spec, wanted)
        spec = override_scorer(project, environment.spec, settings, dataset.items)
    elif scorer:
        needs = scorer.dataset_needs or DatasetNeeds()
        dataset, source = load(variables | needs.columns, scorer.spec, wanted)
        dataset = replace(dataset, items=tuple(map(needs.prepare, dataset.items)))
        spec, prompt = scorer.for_items(dataset.items).spec, prompt or needs.prompt
    else:
        dataset, source = _load_without_scorer(load, settings, variables, wanted)
        # Chosen from all items, so that a slice is scored as the whole would be.
        spec, reason, notes = (
            _own_scorer(project, dataset)
            or _scorer_of_constraints(settings, dataset)
            or _default_scorer(dataset)
        )
        dataset = replace(dataset, notes=(*dataset.notes, *notes))
    reading = DatasetReading(reason, dataset.unused, dataset.notes, dataset.warnings, source)
    return Benchmark(name, dataset.items, spec, prompt, reading=reading)


def _wanted(settings: BenchmarkSettings, scorers: Sequence[Scorer]) -> Wanted:
    """Returns what the settings and `scorers` want of the dataset. The first gives the score."""
    references = reference_columns(settings, scorers)
    specs = [spec for each in scorers for spec in (each.spec.primary, *each.spec.others.values())]
    reads_passages = any(t.checks_retrieval or t.checks_claims for t in map(traits_of, specs))
    if not scorers or primary_scorer(scorers[0]).needs_target:
        need = TargetNeed.EVERY_ITEM
    elif any(each.needs_target for each in scorers):
        need = TargetNeed.SOME_ITEM
    elif settings.variables or references or reads_passages:
        need = TargetNeed.ONLY_IF_NAMED
    else:
        # Stored versions of such benchmarks have a guessed target in their hashes.
        need = TargetNeed.OPTIONAL
    return Wanted(sorted(set(settings.variables)), references, need)


def _load(
    project: Project,
    settings: BenchmarkSettings,
    table: Table | None,
    variables: Collection[str],
    scorer: ScorerSpec | None,
    wanted: Wanted,
) -> tuple[Dataset, str | None]:
    """Reads the dataset. Of one on the Hub, it also returns the address with the commit."""
    reference, name = str(settings.dataset), scorer.primary.name if scorer else None

    def load(source: Sequence[Path] | Table) -> Dataset:
        try:
            return load_dataset(source, settings.columns, variables, name, wanted)
        except NoTargetError as error:
            advice = _advice_without_targets(scorer, wanted)
            raise NoTargetError(f"{error}\n{advice}".rstrip()) from None

    if table:
        try:
            return load(table), None
        except InputError as error:
            raise type(error)(_in_python(str(error))) from None
    if not is_hub_address(reference):
        return load([project.folder / reference]), None
    files = fetch_dataset(reference)
    try:
        dataset = load(files.paths)
    except InputError as error:
        kind = NoTargetError if isinstance(error, NoTargetError) else InputError
        raise kind(str(error).replace(str(files.folder), files.repository)) from error
    return replace(dataset, warnings=(*files.warnings, *dataset.warnings)), files.source


def _in_python(message: str) -> str:
    """Rewrites advice on `columns` for a program, which may have no project file."""
    import yaml

    def as_argument(advice: re.Match[str]) -> str:
        with suppress(yaml.YAMLError):
            given = yaml.load(advice[1], yaml.BaseLoader)
            return f"columns={json.dumps(given, ensure_ascii=False)}"
        return advice[0]

    rewritten = re.sub(r"columns: (\{.*?\})", as_argument, message)
    return rewritten.replace(f"in {PROJECT_FILE}: columns=", "with columns=")


def _load_without_scorer(
    load: Callable[..., tuple[Dataset, str | None]],
    settings: BenchmarkSettings,
    variables: Collection[str],
    wanted: Wanted,
) -> tuple[Dataset, str | None]:
    """Reads a dataset that has targets, or else one in which constraints are all there is."""
    try:
        return load(variables, None, wanted)
    except NoTargetError as error:
        without = wanted._replace(target=TargetNeed.ONLY_IF_NAMED)
        try:
            dataset, source = load(variables, None, without)
        except InputError:
            raise error from None
        if not _has_only_constraints(settings, dataset):
            raise
        # An unused column may hold the answers, and a wrong reply would then pass unnoticed.
        if dataset.unused and settings.columns.get("target") != "":
            raise InputError(
                f'{error}\nTo score the constraints alone, set columns: {{target: ""}}'
            ) from None
        return dataset, source


def _has_only_constraints(settings: BenchmarkSettings, dataset: Dataset) -> bool:
    return all(
        not (item.target or item.rubric)
        and any(
            each and each.restrict_the_answer for each in (item.constraints, settings.constraints)
        )
        for item in dataset.items
    )


def _scorer_of_constraints(
    settings: BenchmarkSettings, dataset: Dataset
) -> tuple[ScorerSpec, str, list[str]] | None:
    if not _has_only_constraints(settings, dataset):
        return None
    reason = "there are no targets, so any reply that keeps the constraints is right"
    return Regex(pattern=ANY_TEXT).spec, reason, []


def _advice_without_targets(scorer: ScorerSpec | None, wanted: Wanted) -> str:
    if scorer is None:
        return _WITHOUT_TARGETS
    if wanted.target is TargetNeed.SOME_ITEM:
        return "Only a secondary scorer needs it. To do without it, remove that scorer."
    return "Or give the judge a `rubric`." if traits_of(scorer.primary).asks_judges else ""


def _own_scorer(project: Project, dataset: Dataset) -> tuple[ScorerSpec, str, list[str]] | None:
    """Returns the scorer that the file itself gives each item, if it does."""
    if not dataset.scorers:
        return None
    build = scorer_builder(project).build
    specs = {item: build(settings).spec for item, settings in dataset.scorers.items()}
    return PerItem.spec_of(specs), "the file's assertions say so", []


def _default_scorer(dataset: Dataset) -> tuple[ScorerSpec, str, list[str]]:
    """Returns the scorer that suits the targets, why, and notes on the targets that are odd."""
    from benchledger.scoring.defaults import choose_scorer  # It compiles every scorer's patterns.

    choice = choose_scorer(dataset.items)
    scorer = build_scorer(choice.name).for_items(dataset.items)
    unfit = {item.id for item in choice.odd if scorer.validate_item(item)}
    odd = {
        Contains.name: [item for item in choice.odd if item.id in unfit],
        choice.name: [item for item in choice.odd if item.id not in unfit],
    }
    notes = [
        f"{format_count(len(items), 'target')} of another kind, scored by {name}: "
        + format_list(f"{quoted(item.target[0])} (item {item.id})" for item in items)
        + "."
        for name, items in odd.items()
        if items
    ]
    spec = PerItem.first_fitting([scorer.spec, Contains().spec]) if unfit else scorer.spec
    return spec, choice.reason, notes
